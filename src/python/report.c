/* A model's report and its scores, as dicts of numbers, lists of strings, and arrays. */
#include "binding.h"

#include <math.h>
#include <string.h>

static PyObject *numbers_to_python(const purelin_field *field)
{
    if (strcmp(field->name, "has_bias") == 0)
        return PyBool_FromLong(*field->numbers != 0);
    if (!field->dimensions && field->whole && isnan(*field->numbers))
        Py_RETURN_NONE;
    if (!field->dimensions)
        return field->whole ? PyLong_FromDouble(*field->numbers)
                            : PyFloat_FromDouble(*field->numbers);
    size_t count = 1;
    for (size_t i = 0; i < field->dimensions; i++)
        count *= field->shape[i];
    void *cells = nullptr;
    PyObject *array =
        create_array(field->dimensions, field->shape, field->whole ? "int64" : nullptr, &cells);
    for (size_t i = 0; array && field->whole && i < count; i++)
        ((int64_t *)cells)[i] = (int64_t)field->numbers[i];
    if (array && !field->whole)
        memcpy(cells, field->numbers, count * sizeof(double));
    return array;
}

static PyObject *field_to_python(const purelin_field *field)
{
    if (!field->texts)
        return numbers_to_python(field);
    return field->dimensions ? strings_to_python(field->texts, field->shape[0])
                             : PyUnicode_FromString(*field->texts);
}

/* Frees the dict on failure. */
static PyObject *add_field(PyObject *dict, const purelin_field *field)
{
    PyObject *value = dict ? field_to_python(field) : nullptr;
    if (!value || PyDict_SetItemString(dict, field->name, value))
        Py_CLEAR(dict);
    Py_XDECREF(value);
    return dict;
}

/* (model[, name]): a dict of that field if it applies, or else of all but the effects, which
 * may be millions. */
static PyObject *model_report(PyObject *, PyObject *arguments)
{
    purelin_model *model = nullptr;
    const char *name = nullptr;
    PyObject *dict =
        PyArg_ParseTuple(arguments, "O&|s", unwrap_model, &model, &name) ? PyDict_New() : nullptr;
    purelin_field field;
    for (size_t i = 0; dict && purelin_model_field(model, i, &field); i++)
        if (!name && strcmp(field.name, "effects") != 0)
            dict = add_field(dict, &field);
        else if (name && strcmp(field.name, name) == 0)
            return add_field(dict, &field);
    return dict;
}

static PyObject *scores_to_python(const purelin_scores *scores, const purelin_report *report)
{
    size_t k = report->output_count, classes = report->class_count;
    const purelin_field fields[] = {
        {"mse", 1, {k}, .numbers = scores->mse},
        {"r2", 1, {k}, .numbers = scores->r2},
        {"accuracy", .numbers = &scores->accuracy},
        {"confusion", 2, {classes, classes}, .numbers = scores->confusion, .whole = true},
    };
    PyObject *dict = Py_BuildValue("{snsn}", "rows", (Py_ssize_t)scores->rows, "dropped_rows",
                                   (Py_ssize_t)scores->dropped_rows);
    for (size_t i = 0; i < (scores->confusion ? 4 : classes ? 3 : 2); i++)
        dict = add_field(dict, &fields[i]);
    return dict;
}

static PyObject *score(PyObject *, PyObject *arguments)
{
    SCOPED_CALL;
    purelin_model *model = nullptr;
    purelin_scores *scores = nullptr;
    bool scored = PyArg_ParseTuple(arguments, "O&O&O&", unwrap_model, &model, read_data, &call,
                                   read_options, &call) &&
                  CALL_WITHOUT_GIL(
                      &call, purelin_score(model, &call.data, &call.options, &scores, &call.error));
    PyObject *result = scored ? scores_to_python(scores, purelin_model_report(model)) : nullptr;
    purelin_free(scores);
    return result;
}

PyMethodDef report_functions[] = {
    {"model_report", model_report, METH_VARARGS, nullptr},
    {"score", score, METH_VARARGS, nullptr},
    {},
};
