/* Online filters. purelin.Filter holds a lock around each of these calls. */
#include "binding.h"

static const char FILTER[] = "purelin_filter";

typedef struct {
    purelin_filter *filter;
    purelin_model *initial; /* for its shape */
    call_context call;      /* reused, because the filter keeps the progress callback's context */
} filter_handle;

static void free_filter(PyObject *capsule)
{
    filter_handle *self = PyCapsule_GetPointer(capsule, FILTER);
    purelin_filter_free(self->filter);
    purelin_model_free(self->initial);
    PyMem_Free(self);
}

static purelin_status open_filter(filter_handle *self, const purelin_model *start)
{
    call_context *call = &self->call;
    purelin_schema *schema = nullptr;
    purelin_status status =
        start ? PURELIN_OK : purelin_schema_infer(&call->data, &schema, &call->error);
    if (!status)
        status = purelin_filter_new(schema, start, &call->options, &self->filter, &call->error);
    purelin_schema_free(schema);
    return status ? status : purelin_filter_model(self->filter, &self->initial, &call->error);
}

/* From data, which gives only the columns, or from a model. */
static PyObject *filter_new(PyObject *, PyObject *arguments)
{
    filter_handle *self = PyMem_Calloc(1, sizeof *self);
    PyObject *origin = nullptr,
             *capsule = self ? PyCapsule_New(self, FILTER, free_filter) : nullptr;
    if (!capsule) {
        PyMem_Free(self);
        return PyErr_NoMemory();
    }
    purelin_model *start = nullptr;
    begin_call(&self->call);
    if (PyArg_ParseTuple(arguments, "OO&", &origin, read_options, &self->call) &&
        (PyTuple_Check(origin) ? read_data(origin, &self->call) : unwrap_model(origin, &start)))
        CALL_WITHOUT_GIL(&self->call, open_filter(self, start));
    end_call(&self->call);
    return discard_on_error(capsule);
}

static PyObject *filter_process(PyObject *, PyObject *arguments)
{
    PyObject *capsule = nullptr, *data = nullptr;
    filter_handle *self = nullptr;
    if (!PyArg_ParseTuple(arguments, "OO", &capsule, &data) ||
        !(self = PyCapsule_GetPointer(capsule, FILTER)))
        return nullptr;
    call_context *call = &self->call;
    const purelin_report *report = purelin_model_report(self->initial);
    double *cells = nullptr;
    begin_call(call);
    PyObject *outputs =
        read_data(data, call) ? create_outputs(self->initial, call->rows, &cells) : nullptr;
    if (outputs) {
        size_t m = report->input_count;
        release_gil_if_large(call, call->rows, m * (m + report->output_count));
        check_status(call, purelin_filter_process(self->filter, &call->data, cells, &call->error));
    }
    end_call(call);
    return discard_on_error(outputs);
}

static PyObject *filter_model(PyObject *, PyObject *capsule)
{
    SCOPED_CALL;
    filter_handle *self = PyCapsule_GetPointer(capsule, FILTER);
    purelin_model *model = nullptr;
    if (self)
        CALL_WITHOUT_GIL(&call, purelin_filter_model(self->filter, &model, &call.error));
    return wrap_model(model);
}

PyMethodDef filter_functions[] = {
    {"filter_new", filter_new, METH_VARARGS, nullptr},
    {"filter_process", filter_process, METH_VARARGS, nullptr},
    {"filter_model", filter_model, METH_O, nullptr},
    {},
};
