/* Fits and summaries. purelin.Summary holds a lock around each call on a summary. */
#include "binding.h"

static PyObject *fit(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    purelin_model *model = nullptr;
    if (PyArg_ParseTuple(arguments, "O&O&|O&", read_data, &call, read_options, &call,
                         unwrap_summary, &call.options.keep))
        CALL_WITHOUT_GIL(&call, purelin_fit(&call.data, &call.options, &model, &call.error));
    return wrap_model(model);
}

static PyObject *summary_new(PyObject *, PyObject *)
{
    purelin_summary *summary = nullptr;
    return purelin_summary_new(&summary, nullptr) ? PyErr_NoMemory() : wrap_summary(summary);
}

static PyObject *summary_add(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    purelin_summary *self = nullptr;
    if (PyArg_ParseTuple(arguments, "O&O&O&", unwrap_summary, &self, read_data, &call, read_options,
                         &call))
        CALL_WITHOUT_GIL(&call, purelin_summary_add(self, &call.data, &call.options, &call.error));
    return PyErr_Occurred() ? nullptr : Py_NewRef(Py_None);
}

static PyObject *summary_merge(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    purelin_summary *self = nullptr, *other = nullptr;
    if (PyArg_ParseTuple(arguments, "O&O&", unwrap_summary, &self, unwrap_summary, &other))
        CALL_WITHOUT_GIL(&call, purelin_summary_merge(self, other, &call.error));
    return PyErr_Occurred() ? nullptr : Py_NewRef(Py_None);
}

static PyObject *summary_solve(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    purelin_summary *self = nullptr;
    purelin_model *model = nullptr;
    if (PyArg_ParseTuple(arguments, "O&O&", unwrap_summary, &self, read_options, &call))
        CALL_WITHOUT_GIL(&call, purelin_summary_solve(self, &call.options, &model, &call.error));
    return wrap_model(model);
}

static PyObject *summary_select(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    PyObject *names = nullptr;
    purelin_summary *self = nullptr, *selected = nullptr;
    const char **inputs = nullptr;
    size_t count = 0;
    if (PyArg_ParseTuple(arguments, "O&O", unwrap_summary, &self, &names) &&
        (inputs = read_strings(&call, names, &count)))
        CALL_WITHOUT_GIL(&call,
                         purelin_summary_select(self, inputs, count, &selected, &call.error));
    return wrap_summary(selected);
}

static PyObject *summary_rows(PyObject *, PyObject *capsule)
{
    purelin_summary *self = nullptr;
    return unwrap_summary(capsule, &self) ? PyLong_FromSize_t(purelin_summary_rows(self)) : nullptr;
}

PyMethodDef train_functions[] = {
    {"fit", fit, METH_VARARGS, nullptr},
    {"summary_new", summary_new, METH_NOARGS, nullptr},
    {"summary_add", summary_add, METH_VARARGS, nullptr},
    {"summary_merge", summary_merge, METH_VARARGS, nullptr},
    {"summary_solve", summary_solve, METH_VARARGS, nullptr},
    {"summary_select", summary_select, METH_VARARGS, nullptr},
    {"summary_rows", summary_rows, METH_O, nullptr},
    {},
};
