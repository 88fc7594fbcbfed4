/* The exception classes, and the one place where a kl_error becomes one of them. */
#include "python/core.h"

PyObject *kl_py_argument_error, *kl_py_compile_warning, *kl_py_device_warning;
static PyObject *classes[KL_ERROR_FUNCTION + 1]; /* by kl_error_kind */

/* Returns the class, or NULL with an exception set. It does nothing once one is set, so a run of
 * calls needs one check. other_base may be NULL. */
static PyObject *add_class(PyObject *module, const char *name, PyObject *base, PyObject *other_base,
                           const char *doc) {
    if (PyErr_Occurred())
        return NULL;
    PyObject *bases = PyTuple_Pack(other_base ? 2 : 1, base, other_base);
    PyObject *class = bases ? PyErr_NewExceptionWithDoc(name, doc, bases, NULL) : NULL;
    Py_XDECREF(bases);
    return PyModule_AddObjectRef(module, strchr(name, '.') + 1, class) == 0 ? class : NULL;
}

int kl_py_add_errors(PyObject *module) {
    PyObject *base = add_class(module, "kernlink.Error", PyExc_Exception, NULL,
                               "The base of kernlink's exceptions.");
    classes[KL_ERROR_SYSTEM] = base;
    classes[KL_ERROR_NO_MEMORY] = PyExc_MemoryError;
    classes[KL_ERROR_COMPILE] =
        add_class(module, "kernlink.CompileError", base, NULL,
                  "The source did not compile. `log` is the compiler's output.");
    classes[KL_ERROR_ARGUMENT] = add_class(module, "kernlink.ArgumentError", base, PyExc_TypeError,
                                           "A call was refused before anything ran.");
    classes[KL_ERROR_NOT_FOUND] =
        add_class(module, "kernlink.NotFoundError", base, PyExc_LookupError,
                  "There is no such kernel, variable or file.");
    classes[KL_ERROR_FORMAT] = add_class(module, "kernlink.FormatError", base, NULL,
                                         "A file is damaged or of the wrong kind.");
    classes[KL_ERROR_DEVICE] = add_class(module, "kernlink.DeviceError", base, NULL,
                                         "The driver, the GPU or a running kernel failed.");
    classes[KL_ERROR_FUNCTION] =
        add_class(module, "kernlink.FunctionError", base, PyExc_RuntimeError,
                  "A host function threw a C++ exception.");
    kl_py_argument_error = classes[KL_ERROR_ARGUMENT];
    kl_py_compile_warning = add_class(module, "kernlink.CompileWarning", PyExc_UserWarning, NULL,
                                      "The compiler warned about the source.");
    kl_py_device_warning = add_class(module, "kernlink.DeviceWarning", PyExc_UserWarning, NULL,
                                     "There is no GPU, so kernels run on the CPU.");
    return PyErr_Occurred() ? -1 : 0;
}

PyObject *kl_py_raise(kl_error *error) {
    if (!PyErr_Occurred() && kl_py_check_signals() != 0) { /* the error is Ctrl-C's doing */
        kl_error_free(error);
        return NULL;
    }
    size_t kind = kl_error_code(error);
    PyObject *class = classes[kind < KL_COUNT(classes) ? kind : KL_ERROR_SYSTEM];
    PyObject *message = kl_py_text(kl_error_message(error));
    PyObject *log = message ? kl_py_text(kl_error_log(error)) : NULL;
    PyObject *exception = log ? PyObject_CallOneArg(class, message) : NULL;
    if (exception &&
        (kind != KL_ERROR_COMPILE || PyObject_SetAttrString(exception, "log", log) == 0))
        PyErr_SetObject(class, exception);
    Py_XDECREF(exception);
    Py_XDECREF(log);
    Py_XDECREF(message);
    kl_error_free(error);
    return NULL;
}

int kl_py_check(kl_error *error) {
    if (error)
        kl_py_raise(error);
    return error ? -1 : 0;
}
