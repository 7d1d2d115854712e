/* Distributed passes, with a Python function that transports the requests and results. */
#include "binding.h"

typedef struct {
    call_context *call;
    PyObject *function, *response;
} cluster_context;

/* On failure, the function's own exception is raised. */
static purelin_status run_pass(void *context, purelin_bytes request, purelin_bytes *result,
                               purelin_error *)
{
    cluster_context *self = context;
    acquire_gil(self->call);
    Py_XDECREF(self->response);
    self->response =
        PyObject_CallFunction(self->function, "y#", request.data, (Py_ssize_t)request.size);
    bool succeeded = self->response && unwrap_bytes(self->response, result);
    release_gil(self->call);
    return succeeded ? PURELIN_OK : PURELIN_CANCELLED;
}

static PyObject *fit_cluster(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    purelin_model *model = nullptr;
    cluster_context context = {.call = &call};
    purelin_cluster cluster = {&context, true, run_pass};
    if (PyArg_ParseTuple(arguments, "OO&", &context.function, read_options, &call))
        CALL_WITHOUT_GIL(&call, purelin_fit_cluster(&cluster, &call.options, &model, &call.error));
    Py_XDECREF(context.response);
    return wrap_model(model);
}

/* (request, options[, data]): a part without data has no rows. */
static PyObject *pass_run(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    purelin_bytes request, result = {};
    const purelin_data *part = PyTuple_Size(arguments) > 2 ? &call.data : nullptr;
    if (PyArg_ParseTuple(arguments, "O&O&|O&", unwrap_bytes, &request, read_options, &call,
                         read_data, &call))
        CALL_WITHOUT_GIL(
            &call, purelin_pass_run(request, nullptr, part, &call.options, &result, &call.error));
    return wrap_bytes(result);
}

static PyObject *pass_merge(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    purelin_bytes request, first, second, result = {};
    if (PyArg_ParseTuple(arguments, "O&O&O&", unwrap_bytes, &request, unwrap_bytes, &first,
                         unwrap_bytes, &second))
        CALL_WITHOUT_GIL(&call, purelin_pass_merge(request, first, second, &result, &call.error));
    return wrap_bytes(result);
}

PyMethodDef cluster_functions[] = {
    {"fit_cluster", fit_cluster, METH_VARARGS, nullptr},
    {"pass_run", pass_run, METH_VARARGS, nullptr},
    {"pass_merge", pass_merge, METH_VARARGS, nullptr},
    {},
};
