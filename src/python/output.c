/* Sends what kernels print on the cpu device to sys.stdout, and lets Ctrl-C stop them. */
#include "python/core.h"

#include "cpu/host/host.h"
#include "cpu/run/stop.h"

/* Clears the current exception, and keeps it in *kept unless that has one. */
static void keep_exception(PyObject **kept) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (!*kept)
        *kept = Py_XNewRef(exception);
    Py_XDECREF(type);
    Py_XDECREF(exception);
    Py_XDECREF(traceback);
}

static int raise_kept(void *exception) {
    PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_DECREF(exception);
    return -1;
}

/* Takes over the result of a call to a stream, and returns whether the call succeeded. */
static bool succeeded(PyObject *result, PyObject **kept) {
    if (!result && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        keep_exception(kept);
    PyErr_Clear();
    Py_XDECREF(result);
    return result != NULL;
}

/* A pending Ctrl-C would cut the write short, and a launch cannot pass on an exception. So signals
 * are handled first, and Python raises their exception once the launch has returned. */
static bool write_to(PyObject *stream, const char *text, size_t size) {
    PyObject *kept = NULL;
    if (kl_py_check_signals() != 0)
        keep_exception(&kept);
    PyObject *decoded = PyUnicode_DecodeUTF8(text, (Py_ssize_t)size, "backslashreplace");
    bool is_written =
        succeeded(decoded ? PyObject_CallMethod(stream, "write", "O", decoded) : NULL, &kept);
    Py_XDECREF(decoded);
    succeeded(PyObject_CallMethod(stream, "flush", NULL), &kept);
    if (kept && Py_AddPendingCall(raise_kept, kept) != 0)
        Py_DECREF(kept);
    return is_written;
}

int kl_py_check_signals(void) {
    return PyErr_CheckSignals() != 0 ? -1 : Py_MakePendingCalls();
}

/* Implements kl_cpu_host.write. */
static int write_output(const char *text, unsigned long size) {
    if (!Py_IsInitialized())
        return 0;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *stream = PyErr_Occurred() ? NULL : Py_XNewRef(PySys_GetObject("stdout"));
    bool is_written = stream && write_to(stream, text, size);
    Py_XDECREF(stream);
    PyGILState_Release(state);
    return is_written;
}

void kl_py_serve_cpu_device(void) {
    static const kl_cpu_host host = {write_output, kl_cpu_run_stoppably, kl_loans_get};
    kl_cpu_host_set(&host);
}

int kl_py_flush_stdout(void) {
    PyObject *stream = Py_XNewRef(PySys_GetObject("__stdout__"));
    PyObject *kept = NULL;
    if (stream)
        succeeded(PyObject_CallMethod(stream, "flush", NULL), &kept);
    Py_XDECREF(stream);
    return kept ? raise_kept(kept) : 0;
}
