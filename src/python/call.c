/* What every call of the library needs: borrowed buffers, the GIL, Ctrl-C and exceptions. */
#include "binding.h"

#include <errno.h>

/* The library names an option by its C field. */
static const struct {
    const char *field, *keyword;
} OPTION_NAMES[] = {
    {"`missing_codes`", "na="},
    {"`categorical`", "categorical="},
    {"`absorb`", "absorb="},
    {"`classify`", "classify=True"},
    {"`has_missing`", "missing=\"drop\""},
    {" (`ignore`)", ""},
    {"say which with `decimal=,` or `decimal=.`", "convert the column to numbers"},
};

typedef struct buffer_node {
    struct buffer_node *next;
    Py_buffer buffer;
} buffer_node;

static PyObject *numpy_empty, *unsolved_error;

static PyObject *import_from(const char *module_name, const char *name)
{
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *object = module ? PyObject_GetAttrString(module, name) : nullptr;
    Py_XDECREF(module);
    return object;
}

bool import_numpy(void)
{
    return (numpy_empty = import_from("numpy", "empty")) &&
           (unsolved_error = import_from("numpy.linalg", "LinAlgError"));
}

PyObject *create_array(size_t dimensions, const size_t *shape, const char *dtype, void *cells)
{
    PyObject *sizes =
        dimensions == 1 ? PyLong_FromSize_t(*shape) : sizes_to_python(shape, dimensions);
    PyObject *array = !sizes  ? nullptr
                      : dtype ? PyObject_CallFunction(numpy_empty, "Os", sizes, dtype)
                              : PyObject_CallFunctionObjArgs(numpy_empty, sizes, nullptr);
    Py_XDECREF(sizes);
    Py_buffer buffer;
    if (!array || PyObject_GetBuffer(array, &buffer, PyBUF_WRITABLE)) {
        Py_XDECREF(array);
        return nullptr;
    }
    *(void **)cells = buffer.buf; /* the array has no other reference, so it cannot be resized */
    PyBuffer_Release(&buffer);
    return array;
}

/* The first report comes at once, and acquiring the GIL for it could dominate a short call. */
static bool report_progress(void *context, size_t pass, size_t rows)
{
    call_context *call = context;
    bool first = !call->has_reported;
    call->has_reported = true;
    if (!call->thread || (first && !call->progress))
        return true;
    acquire_gil(call);
    if (!PyErr_CheckSignals() && call->progress) {
        PyObject *ignored =
            PyObject_CallFunction(call->progress, "nn", (Py_ssize_t)pass, (Py_ssize_t)rows);
        Py_XDECREF(ignored);
    }
    bool raised = PyErr_Occurred() != nullptr;
    release_gil(call);
    return !raised;
}

void begin_call(call_context *call)
{
    call->options = (purelin_options){.progress = report_progress, .progress_context = call};
    call->error.message[0] = '\0';
    call->max_batch_rows = SIZE_MAX;
    call->arena = (pl_arena){};
    call->buffers = nullptr;
    call->thread = nullptr;
    call->progress = nullptr;
    call->has_reported = false;
}

void end_call(call_context *call)
{
    for (buffer_node *node = call->buffers; node; node = node->next)
        PyBuffer_Release(&node->buffer);
    pl_arena_free(&call->arena);
}

void *allocate_for_call(call_context *call, size_t count, size_t size)
{
    void *memory = pl_arena_calloc(&call->arena, count, size);
    return memory ? memory : PyErr_NoMemory();
}

const Py_buffer *acquire_buffer(call_context *call, PyObject *array)
{
    buffer_node *node = allocate_for_call(call, 1, sizeof *node);
    if (!node || PyObject_GetBuffer(array, &node->buffer, PyBUF_RECORDS_RO))
        return nullptr;
    node->next = call->buffers;
    call->buffers = node;
    return &node->buffer;
}

void release_gil(call_context *call)
{
    call->thread = PyEval_SaveThread();
}

void release_gil_if_large(call_context *call, size_t rows, size_t work_per_row)
{
    constexpr size_t MIN_WORK_FOR_RELEASE = 1 << 14; /* multiplications: some microseconds */
    if (rows > MIN_WORK_FOR_RELEASE / (work_per_row + 1))
        release_gil(call);
}

void acquire_gil(call_context *call)
{
    if (call->thread)
        PyEval_RestoreThread(call->thread);
    call->thread = nullptr;
}

static PyObject *get_exception_type(purelin_status status)
{
    return status == PURELIN_UNSOLVED                                     ? unsolved_error
           : status == PURELIN_NO_MEMORY                                  ? PyExc_MemoryError
           : status == PURELIN_IO                                         ? PyExc_OSError
           : status == PURELIN_CANCELLED || status == PURELIN_UNAVAILABLE ? PyExc_RuntimeError
                                                                          : PyExc_ValueError;
}

static PyObject *format_message(const purelin_error *error)
{
    PyObject *message = PyUnicode_FromFormat("%s", error->message);
    for (size_t i = 0; message && i < sizeof OPTION_NAMES / sizeof *OPTION_NAMES; i++) {
        PyObject *previous = message;
        message = PyObject_CallMethod(previous, "replace", "ss", OPTION_NAMES[i].field,
                                      OPTION_NAMES[i].keyword);
        Py_DECREF(previous);
    }
    return message;
}

bool check_status(call_context *call, purelin_status status)
{
    int error_number = errno;
    acquire_gil(call);
    if (PyErr_Occurred()) /* raised by a callback */
        return false;
    if (!status)
        return true;
    PyObject *message = format_message(&call->error);
    /* With its errno, an OSError becomes a subclass such as FileNotFoundError. */
    PyObject *arguments = status == PURELIN_IO ? Py_BuildValue("iN", error_number, message)
                                               : Py_BuildValue("(N)", message);
    if (arguments)
        PyErr_SetObject(get_exception_type(status), arguments);
    Py_XDECREF(arguments);
    return false;
}

PyObject *discard_on_error(PyObject *result)
{
    if (PyErr_Occurred())
        Py_CLEAR(result);
    return result;
}

PyObject *wrap_bytes(purelin_bytes bytes)
{
    PyObject *copy =
        PyErr_Occurred() ? nullptr : PyBytes_FromStringAndSize(bytes.data, (Py_ssize_t)bytes.size);
    purelin_free(bytes.data);
    return copy;
}

int unwrap_bytes(PyObject *object, void *bytes)
{
    const char *data = PyBytes_AsString(object);
    *(purelin_bytes *)bytes = (purelin_bytes){data, data ? (size_t)PyBytes_Size(object) : 0};
    return data != nullptr;
}
