/* kernlink.Module. */
#include "python/core.h"

#include "module/module.h"

/* Kernels refer to the handle and not to this object, so there is no cycle to collect. */
typedef struct py_module {
    PyObject ob_base;
    PyObject *handle;
    kl_module *module;
    PyObject *kernels; /* by the name that found each, and by the address of its kl_kernel */
} py_module;

static void close_handle(PyObject *handle) {
    kl_module_close(PyCapsule_GetPointer(handle, NULL));
}

static void module_free(PyObject *object) {
    py_module *self = (py_module *)object;
    self->module->binding = NULL;
    Py_XDECREF(self->kernels);
    Py_XDECREF(self->handle);
    PyObject_Free(self);
}

/* Another thread may hold the module while it compiles, so whatever asks it waits without the GIL.
 */
const char *kl_py_log_of(PyObject *handle) {
    const char *name = PyCapsule_GetName(handle), *log;
    void *owner = PyCapsule_GetPointer(handle, name);
    KL_WITHOUT_GIL(log = name ? kl_library_log(owner) : kl_module_log(owner));
    return log;
}

static kl_kernel *kernel_at(const py_module *self, size_t index) {
    kl_kernel *kernel;
    KL_WITHOUT_GIL(kernel = kl_module_kernel_at(self->module, index));
    return kernel;
}

/* The handle's context is how much of the log has been passed on. */
int kl_py_warn_of_log(PyObject *handle, int stack_level) {
    const char *log = kl_py_log_of(handle);
    size_t warned = (uintptr_t)PyCapsule_GetContext(handle);
    if (strlen(log) <= warned)
        return 0;
    const char *news = log + warned;
    PyCapsule_SetContext(handle, (void *)(uintptr_t)strlen(log));
    news += strspn(news, "\n");
    if (!*news)
        return 0;
    PyObject *text = PyUnicode_DecodeUTF8(news, (Py_ssize_t)strlen(news) - 1, "replace");
    int status = text ? PyErr_WarnFormat(kl_py_compile_warning, stack_level, "%U", text) : -1;
    Py_XDECREF(text);
    return status;
}

int kl_py_warn_of_fallback(const char *reason, int stack_level) {
    static bool has_warned;
    if (!reason || has_warned)
        return 0;
    int status =
        PyErr_WarnFormat(kl_py_device_warning, stack_level,
                         "kernels will run on the CPU, because %s. Pass device=\"cpu\" or "
                         "set KERNLINK_DEVICE=cpu to choose that, or \"cuda\" to forbid it",
                         reason);
    has_warned = status == 0;
    return status;
}

static PyObject *new_handle(kl_module *module) {
    PyObject *handle = PyCapsule_New(module, NULL, close_handle);
    if (!handle)
        kl_module_close(module);
    return handle;
}

/* A pickle holds a module once, however many of its kernels are in it, if they name one object. */
PyObject *kl_py_module_of(PyObject *given, kl_module *module) {
    PyObject *handle = given ? Py_NewRef(given) : new_handle(module);
    PyObject *kernels = handle ? PyDict_New() : NULL;
    py_module *self =
        kernels && !module->binding ? PyObject_New(py_module, &kl_py_module_type) : NULL;
    if (self) {
        *self = (py_module){self->ob_base, handle, module, kernels};
        return module->binding = self;
    }
    PyObject *known = kernels ? Py_XNewRef(module->binding) : NULL;
    Py_XDECREF(kernels);
    Py_XDECREF(handle);
    return known;
}

kl_module *kl_py_module_inside(PyObject *module) {
    return ((py_module *)module)->module;
}

static PyObject *wrap_module(kl_module *module) {
    enum { CALLER_OF_COMPILE = 3 };
    PyObject *self = kl_py_module_of(NULL, module);
    if (self && (kl_py_warn_of_fallback(kl_module_fallback(module), CALLER_OF_COMPILE) ||
                 kl_py_warn_of_log(((py_module *)self)->handle, CALLER_OF_COMPILE)))
        Py_CLEAR(self);
    return self;
}

/* A restored module gives no warning, since the process that compiled it gave those. */
PyObject *kl_py_restore_module(PyObject *self, PyObject *args) {
    const char *data;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#O&", &data, &size, kl_py_take_package_dirs, NULL))
        return NULL;
    kl_module *module = NULL;
    kl_error *err;
    KL_INTERRUPTIBLY(err = kl_module_restore(data, (size_t)size, &module));
    self = err ? kl_py_raise(err) : kl_py_module_of(NULL, module);
    if (self)
        PyCapsule_SetContext(((py_module *)self)->handle, (void *)(uintptr_t)strlen(module->log));
    return self;
}

/* Reads a list of tuples (is a path, bytes), one for each input. The result borrows from the
 * list. */
static kl_input *read_inputs(kl_arena *arena, PyObject *list) {
    kl_input *inputs = kl_arena_alloc(arena, (size_t)PyList_GET_SIZE(list), sizeof *inputs);
    for (Py_ssize_t i = 0; inputs && i < PyList_GET_SIZE(list); i++) {
        int is_path;
        const char *data;
        Py_ssize_t size;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(list, i), "py#", &is_path, &data, &size))
            return NULL;
        inputs[i] = is_path ? (kl_input){data, NULL, 0} : (kl_input){NULL, data, (size_t)size};
    }
    return inputs ? inputs : (kl_input *)PyErr_NoMemory();
}

int kl_py_read_check(PyObject *check, void *flags) {
    int is_true = check == Py_None ? 0 : PyObject_IsTrue(check);
    *(uint64_t *)flags = check == Py_None ? 0 : is_true ? KL_COMPILE_CHECK : KL_COMPILE_UNCHECKED;
    return is_true >= 0;
}

PyObject *kl_py_open_module(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *list, *options, *dirs, *defines, *names, *result = NULL;
    kl_compile_opts opts = {.size = sizeof opts};
    if (!PyArg_ParseTuple(args, "O!zzzOOOOO&O&", &PyList_Type, &list, &opts.compiler, &opts.arch,
                          &opts.device, &options, &dirs, &defines, &names, kl_py_read_check,
                          &opts.flags, kl_py_take_package_dirs, NULL))
        return NULL;
    kl_arena arena = {0};
    const kl_input *inputs = read_inputs(&arena, list);
    size_t count = (size_t)PyList_GET_SIZE(list);
    opts.options = kl_py_argv(&arena, options);
    opts.include_dirs = kl_py_argv(&arena, dirs);
    opts.defines = kl_py_argv(&arena, defines);
    opts.names = kl_py_argv(&arena, names);
    if (!PyErr_Occurred()) {
        kl_module *module = NULL;
        kl_error *err;
        KL_INTERRUPTIBLY(err = kl_module_open(inputs, count, &opts, &module));
        result = err ? kl_py_raise(err) : wrap_module(module);
    }
    kl_arena_free(&arena);
    return result;
}

PyObject *kl_py_keep_one(PyObject *dict, void *address, PyObject *fresh) {
    PyObject *key = fresh ? PyLong_FromVoidPtr(address) : NULL;
    PyObject *kept = key ? Py_XNewRef(PyDict_SetDefault(dict, key, fresh)) : NULL;
    Py_XDECREF(fresh);
    Py_XDECREF(key);
    return kept;
}

PyObject *kl_py_module_kernel(PyObject *module, kl_kernel *kernel) {
    const py_module *self = (py_module *)module;
    return kl_py_keep_one(self->kernels, kernel, kl_py_kernel_new(self->handle, kernel));
}

static PyObject *find_kernel(py_module *self, PyObject *name, PyObject *signature) {
    const char *name_text = kl_py_cxx_text(name, "a kernel's name"), *types = NULL;
    if (!name_text || (signature != Py_None && !(types = kl_py_cxx_text(signature, "signature"))))
        return NULL;
    kl_kernel *kernel = NULL;
    kl_error *err;
    KL_INTERRUPTIBLY(err = kl_module_kernel_typed(self->module, name_text, types, &kernel));
    if (err)
        return kl_py_raise(err);
    return kl_py_warn_of_log(self->handle, 1) ? NULL
                                              : kl_py_module_kernel((PyObject *)self, kernel);
}

static PyObject *module_subscript(PyObject *object, PyObject *name) {
    py_module *self = (py_module *)object;
    bool is_plain = PyUnicode_CheckExact(name);
    PyObject *kernel = is_plain ? Py_XNewRef(PyDict_GetItem(self->kernels, name)) : NULL;
    if (kernel)
        return kernel;
    kernel = find_kernel(self, name, Py_None);
    if (kernel && is_plain && PyDict_SetItem(self->kernels, name, kernel) != 0)
        Py_CLEAR(kernel);
    return kernel;
}

static PyObject *module_kernel(py_module *self, PyObject *args, PyObject *keywords) {
    PyObject *name, *signature = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|O:kernel",
                                     (char *[]){"name", "signature", NULL}, &name, &signature))
        return NULL;
    return find_kernel(self, name, signature);
}

static PyObject *module_variable(py_module *self, PyObject *args, PyObject *keywords) {
    PyObject *name;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:variable", (char *[]){"name", NULL}, &name))
        return NULL;
    const char *text = kl_py_cxx_text(name, "a variable's name");
    if (!text)
        return NULL;
    kl_variable *variable = NULL;
    kl_error *err;
    KL_WITHOUT_GIL(err = kl_module_variable(self->module, text, &variable));
    return err ? kl_py_raise(err) : kl_py_variable_new(self->handle, variable);
}

static PyObject *get_kernels(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *list = PyList_New(0);
    kl_kernel *kernel;
    for (size_t i = 0; list && (kernel = kernel_at((py_module *)self, i)); i++)
        list = kl_py_append(list, kl_py_module_kernel(self, kernel));
    return list;
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure)) {
    return kl_py_text(kl_module_device(((py_module *)self)->module));
}

static PyObject *get_from_cache(PyObject *self, void *Py_UNUSED(closure)) {
    bool from_cache;
    KL_WITHOUT_GIL(from_cache = kl_module_from_cache(((py_module *)self)->module));
    return PyBool_FromLong(from_cache);
}

static PyObject *get_log(PyObject *self, void *Py_UNUSED(closure)) {
    return kl_py_text(kl_py_log_of(((py_module *)self)->handle));
}

static PyObject *module_repr(PyObject *object) {
    kl_module *module = ((py_module *)object)->module;
    size_t count = 0;
    while (kernel_at((py_module *)object, count))
        count++;
    return PyUnicode_FromFormat("<kernlink.Module on %s with %zu kernel%s>",
                                kl_module_device(module), count, count == 1 ? "" : "s");
}

static PyMethodDef methods[] = {
    {"kernel", KL_METHOD(module_kernel), METH_VARARGS | METH_KEYWORDS,
     "kernel($self, name, signature=None)\n--\n\nThe kernel of this name. A signature such as "
     "\"float, const float*, int\"\nchooses among overloads, and gives types that the file lacks."},
    {"__reduce__", kl_py_reduce_module, METH_NOARGS, NULL},
    {"variable", KL_METHOD(module_variable), METH_VARARGS | METH_KEYWORDS,
     "variable($self, name)\n--\n\nThe __device__ or __constant__ variable of this name."},
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef attributes[] = {
    {"kernels", get_kernels, NULL, "The kernels instantiated so far.", NULL},
    {"device", get_device, NULL, "'cpu', 'cuda:N', or 'cuda' for the GPU that holds the arrays.",
     NULL},
    {"from_cache", get_from_cache, NULL, "Whether no compiler has run for this module.", NULL},
    {"log", get_log, NULL, "The compiler's output.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

PyTypeObject kl_py_module_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kernlink.Module",
    .tp_doc = "Compiled kernels. module[name] finds one by its C++, plain or mangled name.",
    .tp_basicsize = sizeof(py_module),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = module_free,
    .tp_repr = module_repr,
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = module_subscript},
    .tp_methods = methods,
    .tp_getset = attributes,
};
