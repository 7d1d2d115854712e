/* Prediction. One row costs the library less than a Python function call, so plain arrays have a
 * separate fast path. */
#include "binding.h"

#include <stdlib.h>

#include "util/error.h"
#include "util/hash_map.h"
#include "util/matrix.h"

/* The distinct levels of one input that the model lacks. */
typedef struct {
    pl_string_list names;
    pl_hash_map keys;
} unseen_column;

typedef struct {
    const purelin_schema *schema;
    unseen_column *columns; /* one for each input, allocated for the first unseen level */
    bool out_of_memory;
} unseen_levels;

/* Runs on any thread, without the GIL. */
static void record_unseen_level(void *context, size_t input, const char *level)
{
    unseen_levels *unseen = context;
    if (!unseen->columns)
        unseen->columns = calloc(unseen->schema->input_count, sizeof *unseen->columns);
    unseen_column *column = unseen->columns ? &unseen->columns[input] : nullptr;
    purelin_string_view name = pl_string_from(level);
    unseen->out_of_memory |= !column || (!pl_hash_map_find(&column->keys, name) &&
                                         !(pl_hash_map_insert(&column->keys, name, 0) &&
                                           pl_string_list_append(&column->names, name)));
}

/* Frees the levels too. The warning filters may turn a warning into an exception. */
static void warn_of_unseen_levels(unseen_levels *unseen)
{
    if (unseen->out_of_memory)
        PyErr_NoMemory();
    for (size_t j = 0; unseen->columns && j < unseen->schema->input_count; j++) {
        unseen_column *column = &unseen->columns[j];
        if (column->names.count && !PyErr_Occurred()) {
            purelin_error list = {};
            pl_append_names(&list, column->names.items, column->names.count);
            PyErr_WarnFormat(PyExc_UserWarning, 2,
                             "the model has not seen %s in column '%s'; those rows predict NaN",
                             list.message, unseen->schema->inputs[j].name);
        }
        pl_string_list_free(&column->names);
        pl_hash_map_free(&column->keys);
    }
    free(unseen->columns);
}

PyObject *create_outputs(const purelin_model *model, size_t rows, double **cells)
{
    size_t k = purelin_model_report(model)->output_count;
    bool output_axis = k > 1 || purelin_model_schema(model)->target_axis;
    return create_array(1 + output_axis, (size_t[]){rows, k}, nullptr, cells);
}

static void release_gil_for_prediction(call_context *call, const purelin_model *model)
{
    const purelin_report *report = purelin_model_report(model);
    release_gil_if_large(call, call->rows,
                         (report->input_count + report->absorbed_count) * report->output_count);
}

static bool run_prediction(call_context *call, const purelin_model *model, double *cells)
{
    release_gil_for_prediction(call, model);
    return check_status(call,
                        purelin_predict(model, &call->data, &call->options, cells, &call->error));
}

static PyObject *predict_outputs(call_context *call, const purelin_model *model)
{
    double *cells = nullptr;
    PyObject *outputs = create_outputs(model, call->rows, &cells);
    if (outputs)
        run_prediction(call, model, cells);
    return outputs;
}

/* A sink that reduces each chunk's outputs to class indices. */
typedef struct {
    const purelin_model *model;
    pl_vector *chunks; /* each worker's indices, until they are committed */
    char *next;        /* in the result */
} class_sink;

static purelin_status choose_classes(void *context, size_t worker, const double *outputs,
                                     size_t rows, purelin_error *error)
{
    const class_sink *sink = context;
    pl_vector *chunk = &sink->chunks[worker];
    if (!pl_vector_reserve(chunk, rows, sizeof(ptrdiff_t)))
        return PL_NO_MEMORY(error);
    size_t k = purelin_model_report(sink->model)->output_count;
    for (size_t i = 0; i < rows; i++)
        ((ptrdiff_t *)chunk->data)[i] = purelin_class_of(sink->model, outputs + i * k);
    chunk->size = rows * sizeof(ptrdiff_t);
    return PURELIN_OK;
}

static purelin_status commit_classes(void *context, size_t worker, purelin_error *)
{
    class_sink *sink = context;
    sink->next = mempcpy(sink->next, sink->chunks[worker].data, sink->chunks[worker].size);
    return PURELIN_OK;
}

static PyObject *predict_classes(call_context *call, const purelin_model *model)
{
    if (!call->options.threads)
        call->options.threads = purelin_about().threads;
    size_t max_workers = pl_min(call->options.threads, call->rows);
    class_sink sink = {model, allocate_for_call(call, max_workers, sizeof *sink.chunks), nullptr};
    PyObject *classes = sink.chunks ? create_array(1, &call->rows, "intp", &sink.next) : nullptr;
    if (!classes)
        return nullptr;
    release_gil_for_prediction(call, model);
    check_status(call, purelin_predict_source(
                           model, &(purelin_source){.resident = &call->data}, &call->options,
                           &(purelin_sink){&sink, choose_classes, commit_classes}, &call->error));
    for (size_t w = 0; w < max_workers; w++)
        pl_vector_free(&sink.chunks[w]);
    return classes;
}

/* (model, data, options, as_classes): the outputs, or a classifier's class indices. */
static PyObject *predict(PyObject *, PyObject *arguments)
{
    constexpr size_t BATCH_OUTPUTS = 1 << 19; /* 4 MB a worker, in place of rows * classes */
    constexpr size_t MIN_BATCH_ROWS = 256;    /* which amortize a pass over the weights */
    SCOPED_CALL;
    purelin_model *model = nullptr;
    PyObject *data = nullptr;
    int as_classes = 0;
    if (!PyArg_ParseTuple(arguments, "O&OO&p", unwrap_model, &model, &data, read_options, &call,
                          &as_classes))
        return nullptr;
    if (as_classes)
        call.max_batch_rows =
            pl_max(BATCH_OUTPUTS / purelin_model_report(model)->output_count, MIN_BATCH_ROWS);
    if (!read_data(data, &call))
        return nullptr;
    unseen_levels unseen = {.schema = purelin_model_schema(model)};
    call.options.unseen_level = record_unseen_level;
    call.options.unseen_level_context = &unseen;
    PyObject *result = as_classes ? predict_classes(&call, model) : predict_outputs(&call, model);
    warn_of_unseen_levels(&unseen);
    return discard_on_error(result);
}

static PyObject *predict_matrix(call_context *call, const purelin_model *model, bool is_vector,
                                bool output_axis)
{
    size_t m = purelin_model_schema(model)->input_count,
           k = purelin_model_report(model)->output_count;
    bool one_row = is_vector && m != 1;
    purelin_matrix *x = &call->data.x;
    if (one_row)
        *x = pl_transpose(*x);
    if (x->columns != m || !(call->rows = x->rows))
        Py_RETURN_NONE;
    double scalar = 0, *cells = &scalar;
    size_t shape[] = {x->rows, k}, dimensions = !one_row + (output_axis || k > 1);
    if (!dimensions)
        return run_prediction(call, model, cells) ? PyFloat_FromDouble(scalar) : nullptr;
    PyObject *outputs = create_array(dimensions, shape + one_row, nullptr, &cells);
    if (outputs && !run_prediction(call, model, cells))
        Py_CLEAR(outputs);
    return outputs;
}

/* (model, ndarray, output_axis or None for the model's, "drop" or None[, options]). Returns None
 * where `predict` is required. */
static PyObject *predict_array(PyObject *, PyObject *const *arguments, Py_ssize_t count)
{
    purelin_model *model = nullptr;
    if (count < 4 ? PyErr_BadArgument() == 0 : !unwrap_model(arguments[0], &model))
        return nullptr;
    const purelin_schema *schema = purelin_model_schema(model);
    Py_buffer buffer;
    /* In a plain matrix, a categorical column's numbers would be level indices. */
    if (has_categorical_column(schema->inputs, schema->input_count) ||
        PyObject_GetBuffer(arguments[1], &buffer, PyBUF_RECORDS_RO)) {
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    SCOPED_CALL;
    call.data =
        (purelin_data){.has_missing = arguments[3] != Py_None || schema->missing_code_count};
    bool output_axis = arguments[2] == Py_None ? schema->target_axis : arguments[2] == Py_True;
    PyObject *outputs = nullptr;
    if (count == 4 || read_options(arguments[4], &call))
        outputs = describe_buffer(&buffer, &call.data.x)
                      ? predict_matrix(&call, model, buffer.ndim == 1, output_axis)
                      : Py_NewRef(Py_None);
    PyBuffer_Release(&buffer);
    return outputs;
}

static bool equals_doubles(PyObject *object, const double *numbers, size_t count)
{
    if (PyFloat_Check(object)) {
        double number = PyFloat_AsDouble(object);
        while (count && numbers[count - 1] == number)
            count--;
        return !count;
    }
    Py_buffer buffer;
    if (PyObject_GetBuffer(object, &buffer, PyBUF_SIMPLE)) {
        PyErr_Clear();
        return false;
    }
    size_t size = count * sizeof *numbers;
    bool is_equal = (size_t)buffer.len == size && memcmp(buffer.buf, numbers, size) == 0;
    PyBuffer_Release(&buffer);
    return is_equal;
}

/* (model, weights, bias): whether they equal the model's. */
static PyObject *has_parameters(PyObject *, PyObject *const *arguments, Py_ssize_t count)
{
    purelin_model *model = nullptr;
    if (count != 3 ? PyErr_BadArgument() == 0 : !unwrap_model(arguments[0], &model))
        return nullptr;
    const purelin_report *report = purelin_model_report(model);
    size_t k = report->output_count;
    return PyBool_FromLong(equals_doubles(arguments[1], report->weights, k * report->input_count) &&
                           equals_doubles(arguments[2], report->bias, k));
}

PyMethodDef predict_functions[] = {
    {"predict", predict, METH_VARARGS, nullptr},
    {"predict_array", (PyCFunction)(void (*)(void))predict_array, METH_FASTCALL, nullptr},
    {"has_parameters", (PyCFunction)(void (*)(void))has_parameters, METH_FASTCALL, nullptr},
    {},
};
