/* Keywords to purelin_options. None means the default, which is 0 in the library. */
#include "binding.h"

static bool raise_invalid_option(const char *name, const char *expected, PyObject *value)
{
    PyErr_Clear();
    PyErr_Format(PyExc_ValueError, "%s must be %s, not %R", name, expected, value);
    return false;
}

static bool read_count(const char *name, PyObject *value, size_t *count)
{
    if (value == Py_None)
        return true;
    Py_ssize_t number = PyNumber_AsSsize_t(value, nullptr);
    *count = (size_t)number;
    return number > 0 || raise_invalid_option(name, "a positive integer", value);
}

static bool read_real(const char *name, PyObject *value, bool may_be_zero, double *real)
{
    if (value == Py_None)
        return true;
    *real = PyFloat_AsDouble(value);
    return *real > 0 || (may_be_zero && *real == 0) ||
           raise_invalid_option(name, may_be_zero ? "a non-negative number" : "a positive number",
                                value);
}

static bool read_ridges(call_context *call, const char *name, PyObject *value)
{
    PyObject *items = PySequence_Tuple(value);
    Py_ssize_t count = items ? PyTuple_Size(items) : 0;
    double *ridges = count ? allocate_for_call(call, (size_t)count, sizeof *ridges) : nullptr;
    for (Py_ssize_t i = 0; ridges && i < count && !PyErr_Occurred(); i++)
        ridges[i] = PyFloat_AsDouble(PyTuple_GetItem(items, i));
    Py_XDECREF(items);
    call->options.ridges = ridges;
    call->options.ridge_count = (size_t)count;
    return (ridges && !PyErr_Occurred()) ||
           raise_invalid_option(name, "one or more numbers", value);
}

static bool read_ridge(call_context *call, PyObject *ridge, PyObject *grid)
{
    purelin_options *options = &call->options;
    if (PyUnicode_Check(ridge)) {
        bool gcv = PyUnicode_CompareWithASCIIString(ridge, "gcv") == 0;
        if (!gcv && PyUnicode_CompareWithASCIIString(ridge, "loo") != 0)
            return raise_invalid_option("ridge", "a number, one for each output, 'gcv' or 'loo'",
                                        ridge);
        options->ridge_choice = gcv ? PURELIN_RIDGE_GCV : PURELIN_RIDGE_LOO;
        return grid == Py_None || read_ridges(call, "ridge_grid", grid);
    }
    if (grid != Py_None || options->ridge_shared) {
        PyErr_SetString(PyExc_ValueError, "ridge_grid and ridge_shared need ridge='gcv' or 'loo'");
        return false;
    }
    if (PySequence_Check(ridge) && PySequence_Size(ridge) >= 0)
        return read_ridges(call, "ridge", ridge);
    PyErr_Clear(); /* an array of no dimensions has no size */
    return read_real("ridge", ridge, true, &options->ridge);
}

int read_options(PyObject *keywords, void *context)
{
    /* The search stops at the last keyword that was given, so the most common come first. */
    static char *names[] = {"threads",      "bias",     "ridge",    "solver",
                            "stats",        "refine",   "rate",     "epochs",
                            "goal",         "forget",   "device",   "ridge_grid",
                            "ridge_shared", "progress", "accuracy", nullptr};
    if (PyDict_Size(keywords) == 0)
        return true;
    call_context *call = context;
    purelin_options *options = &call->options;
    int bias = 1, stats = 0, refine = 0, shared = 0, accuracy = 1;
    PyObject *ridge = Py_None, *rate = Py_None, *epochs = Py_None, *goal = Py_None,
             *forget = Py_None, *threads = Py_None, *grid = Py_None, *progress = Py_None;
    PyObject *no_arguments = PyTuple_New(0);
    bool parsed =
        no_arguments && PyArg_ParseTupleAndKeywords(
                            no_arguments, keywords, "|$OpOzppOOOOzOpOp:fit", names, &threads, &bias,
                            &ridge, &options->solver, &stats, &refine, &rate, &epochs, &goal,
                            &forget, &options->device, &grid, &shared, &progress, &accuracy);
    Py_XDECREF(no_arguments);
    options->no_bias = !bias;
    options->skips_accuracy = !accuracy;
    options->stats = stats;
    options->refine = refine;
    options->ridge_shared = shared;
    call->progress = progress == Py_None ? nullptr : progress;
    return parsed && read_ridge(call, ridge, grid) &&
           read_real("rate", rate, false, &options->rate) &&
           read_real("goal", goal, true, &options->goal) &&
           read_real("forget", forget, false, &options->forget) &&
           read_count("epochs", epochs, &options->epochs) &&
           read_count("threads", threads, &options->threads);
}
