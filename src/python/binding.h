/* The extension module purelin._core, which converts between Python objects and purelin.h. It uses
 * CPython's stable ABI and the buffer protocol, so one build serves every Python and NumPy.
 * A function that returns false or nullptr has set a Python exception. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <purelin.h>

#include "util/arena.h"

/* ---- call.c: one call of the library ---- */

typedef struct {
    purelin_options options;
    purelin_data data; /* these three are set by read_data */
    purelin_schema schema;
    size_t rows;
    size_t max_batch_rows; /* read_data splits column groups into batches of at most this */
    purelin_error error;
    pl_arena arena; /* end_call releases these two */
    struct buffer_node *buffers;
    PyThreadState *thread; /* saved while the GIL is released */
    PyObject *progress;    /* the user's callback, or nullptr */
    bool has_reported;
} call_context;

void begin_call(call_context *call);
void end_call(call_context *call);
/* Declares `call`, which ends when it goes out of scope. */
#define SCOPED_CALL                                                                                \
    [[gnu::cleanup(end_call)]] call_context call;                                                  \
    begin_call(&call)
void *allocate_for_call(call_context *call, size_t count, size_t size); /* zeroed */
const Py_buffer *acquire_buffer(call_context *call, PyObject *array);
/* A new NumPy array, of float64 if `dtype` is nullptr. Sets the pointer at `cells` to its data. */
PyObject *create_array(size_t dimensions, const size_t *shape, const char *dtype, void *cells);

void release_gil(call_context *call);
/* Keeps the GIL if the work would take less time than reacquiring it. */
void release_gil_if_large(call_context *call, size_t rows, size_t work_per_row);
void acquire_gil(call_context *call);
/* Reacquires the GIL if it was released, and raises the exception for a failure. */
bool check_status(call_context *call, purelin_status status);
#define CALL_WITHOUT_GIL(call, expression) (release_gil(call), check_status(call, expression))
bool import_numpy(void);

/* ---- schema.c ---- */

/* A zeroed array with an item for each of the tuple's. */
void *allocate_items(call_context *call, PyObject *tuple, size_t size, size_t *count);
const char **read_strings(call_context *call, PyObject *tuple, size_t *count);
PyObject *strings_to_python(const char *const *strings, size_t count); /* a list */
PyObject *sizes_to_python(const size_t *sizes, size_t count);
/* From a _data.Schema. */
bool read_schema(call_context *call, PyObject *object, purelin_schema *schema);
bool has_categorical_column(const purelin_column *columns, size_t count);

/* ---- levels.c ---- */

/* From a tuple of strings, an int64 array, or a _columns.PackedStrings. */
const char **read_dictionary(call_context *call, PyObject *dictionary, size_t *count);

/* ---- Arguments and results. Those that return int are converters for "O&". ---- */

int read_options(PyObject *keywords, void *context); /* a dict of purelin.Options, into a call */
int read_data(PyObject *tuple, void *context); /* a _data.Data, whose buffers the call borrows */
/* False, with no exception, unless the buffer has native numbers in one or two dimensions. */
bool describe_buffer(const Py_buffer *buffer, purelin_matrix *matrix);
/* None leaves the matrix as it is. */
bool read_matrix(call_context *call, PyObject *array, purelin_matrix *matrix);
int unwrap_model(PyObject *capsule, void *model);
int unwrap_summary(PyObject *capsule, void *summary);
int unwrap_schema(PyObject *capsule,
                  void *schema); /* a model's, or a summary's, which may be NULL */
int unwrap_bytes(PyObject *object, void *bytes);
/* These take ownership, and return nullptr after a call that failed. */
PyObject *wrap_model(purelin_model *model);
PyObject *wrap_summary(purelin_summary *summary);
PyObject *wrap_bytes(purelin_bytes bytes);
PyObject *discard_on_error(PyObject *result);
/* An array for the model's outputs: [rows] or [rows, k]. */
PyObject *create_outputs(const purelin_model *model, size_t rows, double **cells);

/* ---- The module's functions, by file ---- */

extern PyMethodDef handle_functions[], predict_functions[], report_functions[], train_functions[],
    filter_functions[], cluster_functions[], schema_functions[], level_functions[];
