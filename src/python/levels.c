/* Dictionaries of levels, to and from Python, without an object for each level where possible. */
#include "binding.h"

#include <stdckdint.h>

#include "util/matrix.h"
#include "util/string_view.h"

constexpr size_t INTEGER_TEXT_SIZE = sizeof "-9223372036854775808";

static int64_t load_integer(const purelin_matrix *vector, size_t index)
{
    int64_t value = 0;
    memcpy(&value, pl_element_address(vector, index, 0), sizeof value);
    return value;
}

/* Writes the text so that its terminator is at end[-1], and returns its start. */
static char *format_integer(int64_t value, char *end)
{
    *--end = '\0';
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--end = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (value < 0)
        *--end = '-';
    return end;
}

/* False unless format_integer would write this text. */
static bool parse_integer(const char *text, int64_t *value)
{
    int sign = *text == '-' ? -1 : 1;
    const char *digit = text + (sign < 0);
    if (*digit == '0' && (sign < 0 || digit[1]))
        return false;
    *value = 0;
    do
        if (!pl_is_digit(*digit) || ckd_mul(value, *value, 10) ||
            ckd_add(value, *value, sign * (*digit - '0')))
            return false;
    while (*++digit);
    return true;
}

static const char **format_integers(call_context *call, const purelin_matrix *integers)
{
    size_t count = integers->rows;
    const char **strings = allocate_for_call(call, count, sizeof *strings);
    char *text = strings ? allocate_for_call(call, count, INTEGER_TEXT_SIZE) : nullptr;
    for (size_t i = 0; text && i < count; i++)
        strings[i] = format_integer(load_integer(integers, i), text + (i + 1) * INTEGER_TEXT_SIZE);
    return text ? strings : nullptr;
}

/* String i is bytes offsets[i] to offsets[i + 1], as in Arrow. */
static const char **unpack_strings(call_context *call, const purelin_matrix *offsets,
                                   const purelin_matrix *bytes)
{
    size_t count = offsets->rows - 1, start = (size_t)load_integer(offsets, 0),
           size = (size_t)load_integer(offsets, count) - start;
    const char *source = (const char *)bytes->data + start;
    if (memchr(source, '\0', size)) {
        PyErr_SetString(PyExc_ValueError, "embedded null character");
        return nullptr;
    }
    const char **strings = allocate_for_call(call, count, sizeof *strings);
    char *text = strings ? allocate_for_call(call, size + count, 1) : nullptr;
    for (size_t i = 0; text && i < count; i++) {
        size_t length = (size_t)(load_integer(offsets, i + 1) - load_integer(offsets, i));
        strings[i] = memcpy(text, source, length);
        source += length;
        text += length + 1;
    }
    return text ? strings : nullptr;
}

const char **read_dictionary(call_context *call, PyObject *dictionary, size_t *count)
{
    if (PyTuple_CheckExact(dictionary))
        return read_strings(call, dictionary, count);
    bool is_packed = PyTuple_Check(dictionary);
    purelin_matrix integers = {}, bytes = {};
    if (!read_matrix(call, is_packed ? PyTuple_GetItem(dictionary, 0) : dictionary, &integers) ||
        (is_packed && !read_matrix(call, PyTuple_GetItem(dictionary, 1), &bytes)))
        return nullptr;
    *count = integers.rows - is_packed;
    return is_packed ? unpack_strings(call, &integers, &bytes) : format_integers(call, &integers);
}

/* An int64 array if every level is an integer, unless `is_text`; otherwise a list of strings. */
static PyObject *levels_to_python(const purelin_column *column, bool is_text)
{
    size_t count = column->level_count, parsed_count = 0;
    if (!is_text) {
        int64_t *integers = nullptr;
        PyObject *array = create_array(1, &count, "int64", &integers);
        while (array && parsed_count < count &&
               parse_integer(column->levels[parsed_count], &integers[parsed_count]))
            parsed_count++;
        if (!array || parsed_count == count)
            return array;
        Py_DECREF(array);
    }
    return strings_to_python(column->levels, count);
}

/* (model, names of text columns): a dict of the levels of each absorbed input. */
static PyObject *get_absorbed_levels(PyObject *, PyObject *arguments)
{
    purelin_model *model = nullptr;
    PyObject *text_columns = nullptr;
    if (!PyArg_ParseTuple(arguments, "O&O", unwrap_model, &model, &text_columns))
        return nullptr;
    const purelin_schema *schema = purelin_model_schema(model);
    PyObject *dict = PyDict_New();
    for (size_t j = 0; schema->inputs && j < schema->input_count && !PyErr_Occurred(); j++) {
        const purelin_column *column = &schema->inputs[j];
        PyObject *name = column->absorbed ? PyUnicode_FromString(column->name) : nullptr,
                 *levels = name ? levels_to_python(column, PySet_Contains(text_columns, name) > 0)
                                : nullptr;
        if (levels)
            PyDict_SetItem(dict, name, levels);
        Py_XDECREF(name);
        Py_XDECREF(levels);
    }
    return discard_on_error(dict);
}

PyMethodDef level_functions[] = {
    {"get_absorbed_levels", get_absorbed_levels, METH_VARARGS, nullptr}, {}};
