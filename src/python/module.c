#include "binding.h"

static PyObject *about(PyObject *, PyObject *)
{
    purelin_build build = purelin_about();
    return Py_BuildValue("{sssssssn}", "version", build.version, "blas", build.blas, "kernel",
                         build.kernel, "threads", (Py_ssize_t)build.threads);
}

static PyObject *solvers(PyObject *, PyObject *)
{
    PyObject *dict = PyDict_New();
    const purelin_solver *solver = nullptr;
    for (size_t i = 0; dict && (solver = purelin_solver_at(i)); i++) {
        PyObject *description = PyUnicode_FromString(solver->description);
        if (!description || PyDict_SetItemString(dict, solver->name, description))
            Py_CLEAR(dict);
        Py_XDECREF(description);
    }
    return dict;
}

/* threadpoolctl recognises a library by a symbol that it exports, and calls it through ctypes. */
[[gnu::visibility("default")]] size_t purelin_python_set_threads(size_t count)
{
    return purelin_set_default_threads(count);
}

static PyMethodDef functions[] = {
    {"about", about, METH_NOARGS, "The version, the BLAS, the instruction set and the cores."},
    {"solvers", solvers, METH_NOARGS, "Each solver's name and description."},
    {},
};

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "purelin._core", .m_size = -1,
                                     .m_methods = functions};
    PyMethodDef *tables[] = {handle_functions, predict_functions, report_functions,
                             train_functions,  filter_functions,  cluster_functions,
                             schema_functions, level_functions};
    PyObject *module = import_numpy() ? PyModule_Create(&definition) : nullptr;
    for (size_t i = 0; module && i < sizeof tables / sizeof(PyMethodDef *); i++)
        if (PyModule_AddFunctions(module, tables[i]))
            Py_CLEAR(module);
    if (module && (PyModule_AddIntConstant(module, "MAX_DEGREE", PURELIN_MAX_DEGREE) ||
                   PyModule_AddIntConstant(module, "MAX_DELAY", PURELIN_MAX_DELAY)))
        Py_CLEAR(module);
    return module;
}
