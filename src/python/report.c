/* The reports, for kernlink/_doctor.py and _inspect.py. */
#include "python/core.h"

#include "doctor/report.h"

/* Returns (the JSON, the text, the text of each member of a group). */
static PyObject *wrap_report(const kl_report *report) {
    PyObject *members = PyList_New(0);
    for (size_t i = 0; members && i < report->report_count; i++)
        members = kl_py_append(members, kl_py_text(kl_report_text(report->reports[i])));
    return Py_BuildValue("ssN", kl_report_json(report), kl_report_text(report), members);
}

PyObject *kl_py_run_doctor(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *paths, *module, *error, *python, *after, *result = NULL;
    double timeout;
    if (!PyArg_ParseTuple(args, "OOOOOdO&", &paths, &module, &error, &python, &after, &timeout,
                          kl_py_take_package_dirs, NULL))
        return NULL;
    kl_arena arena = {0};
    kl_doctor_opts opts = {.size = sizeof opts,
                           .paths = kl_py_argv(&arena, paths),
                           .module = *kl_py_argv(&arena, module),
                           .error = *kl_py_argv(&arena, error),
                           .python = *kl_py_argv(&arena, python),
                           .after = kl_py_argv(&arena, after),
                           .timeout = timeout};
    if (!PyErr_Occurred()) {
        kl_report *report = NULL;
        kl_error *err;
        KL_INTERRUPTIBLY(err = kl_doctor_run(&opts, &report));
        result = err ? kl_py_raise(err) : wrap_report(report);
        kl_report_free(report);
    }
    kl_arena_free(&arena);
    return result;
}

/* Returns (the JSON, the text). */
PyObject *kl_py_run_inspect(PyObject *Py_UNUSED(self), PyObject *args) {
    const char *path;
    kl_inspect_opts opts = {.size = sizeof opts};
    if (!PyArg_ParseTuple(args, "yzz", &path, &opts.name, &opts.arch))
        return NULL;
    kl_report *report = NULL;
    kl_error *err;
    KL_WITHOUT_GIL(err = kl_inspect(path, &opts, &report));
    PyObject *result = err ? kl_py_raise(err)
                           : Py_BuildValue("ss", kl_report_json(report), kl_report_text(report));
    kl_report_free(report);
    return result;
}
