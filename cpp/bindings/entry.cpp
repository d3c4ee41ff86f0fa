// Gives the bindings, which are compiled once, the name of one instruction set's module.
#include <Python.h>

extern "C" PyObject* PyInit__core();

PyMODINIT_FUNC GRAMIAN_MODULE_INIT() { return PyInit__core(); }
