/* Capsules that own a model or a summary, and what the two share: a schema and serialization. */
#include "binding.h"

static const char MODEL[] = "purelin_model", SUMMARY[] = "purelin_summary";

static void free_model(PyObject *capsule)
{
    purelin_model_free(PyCapsule_GetPointer(capsule, MODEL));
}

static void free_summary(PyObject *capsule)
{
    purelin_summary_free(PyCapsule_GetPointer(capsule, SUMMARY));
}

PyObject *wrap_model(purelin_model *model)
{
    PyObject *capsule = PyErr_Occurred() ? nullptr : PyCapsule_New(model, MODEL, free_model);
    if (!capsule)
        purelin_model_free(model);
    return capsule;
}

PyObject *wrap_summary(purelin_summary *summary)
{
    PyObject *capsule = summary ? PyCapsule_New(summary, SUMMARY, free_summary) : nullptr;
    if (!capsule)
        purelin_summary_free(summary);
    return capsule;
}

int unwrap_model(PyObject *capsule, void *model)
{
    return (*(void **)model = PyCapsule_GetPointer(capsule, MODEL)) != nullptr;
}

int unwrap_summary(PyObject *capsule, void *summary)
{
    return (*(void **)summary = PyCapsule_GetPointer(capsule, SUMMARY)) != nullptr;
}

/* One of the two is set. */
typedef struct {
    purelin_model *model;
    purelin_summary *summary;
} model_or_summary;

static int unwrap_either(PyObject *capsule, void *result)
{
    model_or_summary *self = result;
    return PyCapsule_IsValid(capsule, MODEL) ? unwrap_model(capsule, &self->model)
                                             : unwrap_summary(capsule, &self->summary);
}

int unwrap_schema(PyObject *capsule, void *schema)
{
    model_or_summary self = {};
    if (!unwrap_either(capsule, &self))
        return false;
    *(const purelin_schema **)schema =
        self.model ? purelin_model_schema(self.model) : purelin_summary_schema(self.summary);
    return true;
}

static PyObject *save(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    model_or_summary self = {};
    const char *path = nullptr;
    bool saved =
        PyArg_ParseTuple(arguments, "O&y", unwrap_either, &self, &path) &&
        CALL_WITHOUT_GIL(&call, self.model ? purelin_model_save(self.model, path, &call.error)
                                           : purelin_summary_save(self.summary, path, &call.error));
    return saved ? Py_NewRef(Py_None) : nullptr;
}

static PyObject *load(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    model_or_summary self = {};
    const char *path = nullptr;
    int is_model = 0;
    if (PyArg_ParseTuple(arguments, "yp", &path, &is_model))
        CALL_WITHOUT_GIL(&call, is_model ? purelin_model_load(path, &self.model, &call.error)
                                         : purelin_summary_load(path, &self.summary, &call.error));
    return is_model ? wrap_model(self.model) : wrap_summary(self.summary);
}

static PyObject *encode(PyObject *, PyObject *capsule)
{
    SCOPED_CALL;
    model_or_summary self = {};
    void *bytes = nullptr;
    size_t size = 0;
    if (unwrap_either(capsule, &self))
        CALL_WITHOUT_GIL(
            &call, self.model ? purelin_model_encode(self.model, &bytes, &size, &call.error)
                              : purelin_summary_encode(self.summary, &bytes, &size, &call.error));
    return wrap_bytes((purelin_bytes){bytes, size});
}

static PyObject *decode(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    model_or_summary self = {};
    purelin_bytes bytes;
    int is_model = 0;
    if (PyArg_ParseTuple(arguments, "O&p", unwrap_bytes, &bytes, &is_model))
        CALL_WITHOUT_GIL(
            &call,
            is_model ? purelin_model_decode(bytes.data, bytes.size, &self.model, &call.error)
                     : purelin_summary_decode(bytes.data, bytes.size, &self.summary, &call.error));
    return is_model ? wrap_model(self.model) : wrap_summary(self.summary);
}

PyMethodDef handle_functions[] = {
    {"save", save, METH_VARARGS, nullptr},
    {"load", load, METH_VARARGS, nullptr},
    {"encode", encode, METH_O, nullptr},
    {"decode", decode, METH_VARARGS, nullptr},
    {},
};
