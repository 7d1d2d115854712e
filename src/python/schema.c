/* Schemas, to and from tuples. Strings are borrowed from the tuples, which are immutable. */
#include "binding.h"

void *allocate_items(call_context *call, PyObject *tuple, size_t size, size_t *count)
{
    Py_ssize_t length = PyTuple_Size(tuple);
    *count = (size_t)length;
    return length < 0 ? nullptr : allocate_for_call(call, *count, size);
}

const char **read_strings(call_context *call, PyObject *tuple, size_t *count)
{
    const char **strings = allocate_items(call, tuple, sizeof *strings, count);
    for (size_t i = 0; strings && i < *count; i++)
        if (!PyArg_Parse(PyTuple_GetItem(tuple, (Py_ssize_t)i), "s", &strings[i]))
            return nullptr;
    return strings;
}

bool read_schema(call_context *call, PyObject *object, purelin_schema *schema)
{
    PyObject *ignored = nullptr, *delays = nullptr, *codes = nullptr;
    Py_ssize_t degree = 0;
    int target_axis = 0;
    if (!PyArg_ParseTuple(object, "OOnOOp", &ignored, &ignored, &degree, &delays, &codes,
                          &target_axis))
        return false;
    *schema = (purelin_schema){.degree = (size_t)degree, .target_axis = target_axis};
    size_t *taps = allocate_items(call, delays, sizeof *taps, &schema->delay_count);
    for (size_t i = 0; taps && i < schema->delay_count && !PyErr_Occurred(); i++)
        taps[i] = PyLong_AsSize_t(PyTuple_GetItem(delays, (Py_ssize_t)i));
    schema->delays = taps;
    return !PyErr_Occurred() &&
           (schema->missing_codes = read_strings(call, codes, &schema->missing_code_count));
}

/* Takes both references. On failure, releases the tuple and returns nullptr. */
static PyObject *set_item(PyObject *tuple, size_t index, PyObject *item)
{
    if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)index, item))
        Py_CLEAR(tuple);
    return tuple;
}

PyObject *sizes_to_python(const size_t *sizes, size_t count)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++)
        tuple = set_item(tuple, i, PyLong_FromSize_t(sizes[i]));
    return tuple;
}

PyObject *strings_to_python(const char *const *strings, size_t count)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *text = PyUnicode_FromString(strings[i]);
        if (!text || PyList_SetItem(list, (Py_ssize_t)i, text))
            Py_CLEAR(list);
    }
    return list;
}

bool has_categorical_column(const purelin_column *columns, size_t count)
{
    while (columns && count && !columns[count - 1].categorical)
        count--;
    return columns && count > 0;
}

/* (handle): its input count, whether it has missing codes, and target_axis; None for a new summary.
 */
static PyObject *describe_columns(PyObject *, PyObject *handle)
{
    const purelin_schema *schema = nullptr;
    if (!unwrap_schema(handle, &schema))
        return nullptr;
    return schema ? Py_BuildValue("nNN", (Py_ssize_t)schema->input_count,
                                  PyBool_FromLong(schema->missing_code_count > 0),
                                  PyBool_FromLong(schema->target_axis))
                  : Py_NewRef(Py_None);
}

/* (handle with columns): whether any is categorical. */
static PyObject *has_levels(PyObject *, PyObject *handle)
{
    const purelin_schema *schema = nullptr;
    return unwrap_schema(handle, &schema)
               ? PyBool_FromLong(has_categorical_column(schema->inputs, schema->input_count) ||
                                 has_categorical_column(schema->targets, schema->target_count))
               : nullptr;
}

/* (handle with columns, role): the names of its raw inputs or targets. */
static PyObject *get_names(PyObject *, PyObject *arguments)
{
    const purelin_schema *schema = nullptr;
    int role = 0;
    if (!PyArg_ParseTuple(arguments, "O&i", unwrap_schema, &schema, &role))
        return nullptr;
    const purelin_column *columns = role == PURELIN_INPUT ? schema->inputs : schema->targets;
    size_t count = role == PURELIN_INPUT ? schema->input_count : schema->target_count;
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t j = 0; tuple && j < count; j++)
        tuple = set_item(tuple, j, PyUnicode_FromString(columns[j].name));
    return tuple;
}

/* (expected, role, names): the index in `names` of each expected name. */
static PyObject *match_columns(PyObject *, PyObject *arguments)
{
    PyObject *expected_tuple = nullptr, *name_tuple = nullptr;
    int role = 0;
    size_t count = 0, name_count = 0, *indices = nullptr;
    SCOPED_CALL;
    if (!PyArg_ParseTuple(arguments, "OiO", &expected_tuple, &role, &name_tuple))
        return nullptr;
    const char **expected = read_strings(&call, expected_tuple, &count);
    const char **names = expected ? read_strings(&call, name_tuple, &name_count) : nullptr;
    purelin_column *columns = names ? allocate_for_call(&call, count, sizeof *columns) : nullptr;
    if (!columns || !(indices = allocate_for_call(&call, count, sizeof *indices)))
        return nullptr;
    for (size_t j = 0; j < count; j++)
        columns[j].name = expected[j];
    purelin_schema schema = {
        .inputs = columns, .targets = columns, .input_count = count, .target_count = count};
    bool matched = check_status(&call, purelin_match_columns(&schema, (purelin_role)role, names,
                                                             name_count, indices, &call.error));
    return matched ? sizes_to_python(indices, count) : nullptr;
}

PyMethodDef schema_functions[] = {
    {"describe_columns", describe_columns, METH_O, nullptr},
    {"has_levels", has_levels, METH_O, nullptr},
    {"get_names", get_names, METH_VARARGS, nullptr},
    {"match_columns", match_columns, METH_VARARGS, nullptr},
    {},
};
