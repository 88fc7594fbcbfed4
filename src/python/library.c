/* kernlink.Library. */
#include "python/core.h"

#include "library/library.h"

/* Kernels and functions refer to the handle and not to this object, so there is no cycle to
 * collect. */
typedef struct py_library {
    PyObject ob_base;
    PyObject *handle;
    kl_library *library;
    PyObject *found; /* by the name that found each, and by its address */
} py_library;

static void close_handle(PyObject *handle) {
    kl_library_close(PyCapsule_GetPointer(handle, KL_PY_LIBRARY_HANDLE));
}

static void library_free(PyObject *object) {
    py_library *self = (py_library *)object;
    Py_XDECREF(self->found);
    Py_XDECREF(self->handle);
    PyObject_Free(self);
}

static PyObject *wrap_library(kl_library *library) {
    enum { CALLER_OF_BUILD = 2 };
    PyObject *handle = PyCapsule_New(library, KL_PY_LIBRARY_HANDLE, close_handle);
    if (!handle) {
        kl_library_close(library);
        return NULL;
    }
    py_library *self = PyObject_New(py_library, &kl_py_library_type);
    if (!self) {
        Py_DECREF(handle);
        return NULL;
    }
    *self = (py_library){self->ob_base, handle, library, PyDict_New()};
    if (!self->found || kl_py_warn_of_fallback(kl_library_fallback(library), CALLER_OF_BUILD) ||
        kl_py_warn_of_log(handle, CALLER_OF_BUILD))
        Py_CLEAR(self);
    return (PyObject *)self;
}

PyObject *kl_py_build_library(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *sources, *output, *archs, *options, *dirs, *defines, *names;
    PyObject *library_dirs, *libraries, *run_paths, *device, *result = NULL;
    int progress, verbose;
    uint64_t check;
    if (!PyArg_ParseTuple(args, "(OOOOOOOOOOO)ppO&O&", &sources, &output, &archs, &options, &dirs,
                          &defines, &names, &library_dirs, &libraries, &run_paths, &device,
                          &progress, &verbose, kl_py_read_check, &check, kl_py_take_package_dirs,
                          NULL))
        return NULL;
    kl_arena arena = {0};
    const char *const *files = kl_py_argv(&arena, sources);
    kl_build_opts opts = {.size = sizeof opts,
                          .output = *kl_py_argv(&arena, output),
                          .archs = kl_py_argv(&arena, archs),
                          .options = kl_py_argv(&arena, options),
                          .include_dirs = kl_py_argv(&arena, dirs),
                          .defines = kl_py_argv(&arena, defines),
                          .names = kl_py_argv(&arena, names),
                          .library_dirs = kl_py_argv(&arena, library_dirs),
                          .libraries = kl_py_argv(&arena, libraries),
                          .run_paths = kl_py_argv(&arena, run_paths),
                          .flags = (progress ? KL_BUILD_PROGRESS : 0) |
                                   (verbose ? KL_BUILD_VERBOSE : 0) |
                                   (check == KL_COMPILE_CHECK ? KL_BUILD_CHECK
                                    : check                   ? KL_BUILD_UNCHECKED
                                                              : 0),
                          .device = *kl_py_argv(&arena, device)};
    if (!PyErr_Occurred()) {
        kl_library *library = NULL;
        kl_error *err;
        KL_INTERRUPTIBLY(err = kl_library_build(files, &opts, &library));
        result = err ? kl_py_raise(err) : wrap_library(library);
    }
    kl_arena_free(&arena);
    return result;
}

PyObject *kl_py_open_library(PyObject *Py_UNUSED(self), PyObject *args) {
    const char *path;
    if (!PyArg_ParseTuple(args, "yO&", &path, kl_py_take_package_dirs, NULL))
        return NULL;
    kl_library *library = NULL;
    kl_error *err;
    KL_WITHOUT_GIL(err = kl_library_open(path, &library));
    return err ? kl_py_raise(err) : wrap_library(library);
}

static PyObject *wrap_function(py_library *self, kl_host_function *function) {
    return kl_py_keep_one(self->found, function, kl_py_function_new(self->handle, function));
}

static PyObject *find(py_library *self, PyObject *name, PyObject *signature, bool wants_kernel) {
    const char *name_text = kl_py_cxx_text(name, "a function's name"), *types = NULL;
    if (!name_text || (signature != Py_None && !(types = kl_py_cxx_text(signature, "signature"))))
        return NULL;
    kl_host_function *function = NULL;
    kl_kernel *kernel = NULL;
    kl_error *err;
    KL_INTERRUPTIBLY(err = kl_library_find(self->library, name_text, types, &function,
                                           wants_kernel ? &kernel : NULL));
    if (err)
        return kl_py_raise(err);
    if (kl_py_warn_of_log(self->handle, 1))
        return NULL;
    return function ? wrap_function(self, function)
                    : kl_py_keep_one(self->found, kernel, kl_py_kernel_new(self->handle, kernel));
}

static PyObject *library_subscript(PyObject *object, PyObject *name) {
    py_library *self = (py_library *)object;
    bool is_plain = PyUnicode_CheckExact(name);
    PyObject *found = is_plain ? Py_XNewRef(PyDict_GetItem(self->found, name)) : NULL;
    if (!found && (found = find(self, name, Py_None, true)) && is_plain &&
        PyDict_SetItem(self->found, name, found) != 0)
        Py_CLEAR(found);
    return found;
}

static PyObject *library_function(py_library *self, PyObject *args, PyObject *keywords) {
    PyObject *name, *signature = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|O:function",
                                     (char *[]){"name", "signature", NULL}, &name, &signature))
        return NULL;
    return find(self, name, signature, false);
}

static PyObject *get_functions(PyObject *object, void *Py_UNUSED(closure)) {
    py_library *self = (py_library *)object;
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list; i++) {
        kl_host_function *function;
        KL_WITHOUT_GIL(function = kl_library_function_at(self->library, i));
        if (!function)
            break;
        list = kl_py_append(list, wrap_function(self, function));
    }
    return list;
}

static PyObject *get_path(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_DecodeFSDefault(kl_library_path(((py_library *)self)->library));
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(kl_library_device(((py_library *)self)->library));
}

static PyObject *get_from_cache(PyObject *self, void *Py_UNUSED(closure)) {
    bool from_cache;
    KL_WITHOUT_GIL(from_cache = kl_library_from_cache(((py_library *)self)->library));
    return PyBool_FromLong(from_cache);
}

static PyObject *get_log(PyObject *self, void *Py_UNUSED(closure)) {
    return kl_py_text(kl_py_log_of(((py_library *)self)->handle));
}

static PyObject *library_repr(PyObject *self) {
    PyObject *path = get_path(self, NULL);
    PyObject *text = path ? PyUnicode_FromFormat("<kernlink.Library %R>", path) : NULL;
    Py_XDECREF(path);
    return text;
}

static PyMethodDef methods[] = {
    {"function", KL_METHOD(library_function), METH_VARARGS | METH_KEYWORDS,
     "function($self, name, signature=None)\n--\n\nThe host function of this name. A signature "
     "such as \"float(const float*, int)\"\nchooses among overloads, and gives types that the file "
     "lacks."},
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef attributes[] = {
    {"path", get_path, NULL, "The library's file.", NULL},
    {"device", get_device, NULL, "What it was built for: \"cpu\" or \"cuda\".", NULL},
    {"functions", get_functions, NULL, "The host functions whose types are known so far.", NULL},
    {"from_cache", get_from_cache, NULL, "Whether no compiler has run for this library.", NULL},
    {"log", get_log, NULL, "The output of the compilers and linkers.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

PyTypeObject kl_py_library_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kernlink.Library",
    .tp_doc = "A shared library. library[name] finds a host function or a kernel by its C++ name.",
    .tp_basicsize = sizeof(py_library),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = library_free,
    .tp_repr = library_repr,
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = library_subscript},
    .tp_methods = methods,
    .tp_getset = attributes,
};
