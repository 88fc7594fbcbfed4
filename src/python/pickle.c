/* Pickles. Each names a function of kernlink._stored, which makes the object again. */
#include "python/call.h"

#include "module/module.h"

/* Takes over arguments, which is NULL with an exception set. */
static PyObject *reduce_to(const char *name, PyObject *arguments) {
    PyObject *module = arguments ? PyImport_ImportModule("kernlink._stored") : NULL;
    PyObject *function = module ? PyObject_GetAttrString(module, name) : NULL;
    PyObject *result = function ? PyTuple_Pack(2, function, arguments) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(module);
    Py_XDECREF(arguments);
    return result;
}

static void append(void *buf, const void *data, size_t size) {
    kl_buf_add(buf, data, size);
}

PyObject *kl_py_reduce_module(PyObject *self, PyObject *Py_UNUSED(args)) {
    kl_buf saved = {0};
    kl_error *err;
    KL_WITHOUT_GIL(err = kl_module_save(kl_py_module_inside(self), append, &saved));
    PyObject *arguments = err ? kl_py_raise(err)
                          : saved.failed
                              ? PyErr_NoMemory()
                              : Py_BuildValue("(y#)", saved.data, (Py_ssize_t)saved.size);
    kl_buf_free(&saved);
    return reduce_to("module", arguments);
}

/* A template dispatch, or a kernel that was given other types, is known by how it was looked up. */
static kl_alias identify(kl_kernel *kernel, size_t *index) {
    kl_module *module = kernel->module;
    kl_alias found = {0};
    kl_module_lock(module);
    *index = kl_kernel_index(kernel->base);
    for (size_t i = 0; (kernel->dispatch || kernel != kernel->base) && i < module->alias_count; i++)
        found = module->aliases[i].kernel == kernel ? module->aliases[i] : found;
    kl_module_unlock(module);
    return found;
}

PyObject *kl_py_reduce_kernel(PyObject *object, PyObject *Py_UNUSED(args)) {
    const kl_py_kernel *self = (kl_py_kernel *)object;
    size_t index;
    kl_alias alias;
    KL_WITHOUT_GIL(alias = identify(self->kernel, &index));
    if ((!alias.name && !index) || self->kernel->packing)
        return PyErr_Format(PyExc_TypeError, "cannot pickle %R: its module does not list it",
                            object);
    PyObject *module = kl_py_module_of(self->handle, self->kernel->module);
    if (!module)
        return NULL;
    return alias.name ? reduce_to("named_kernel",
                                  Py_BuildValue("(Nsz)", module, alias.name, alias.signature))
                      : reduce_to("kernel", Py_BuildValue("(Nn)", module, (Py_ssize_t)index - 1));
}

/* Returns the sizes as a tuple, or None if optional sizes were left out. */
static PyObject *pack_sizes(const uint64_t sizes[3], bool is_optional) {
    if (is_optional && !sizes[0])
        Py_RETURN_NONE;
    return Py_BuildValue("(KKK)", sizes[0], sizes[1] ? sizes[1] : 1, sizes[2] ? sizes[2] : 1);
}

PyObject *kl_py_reduce_launch(PyObject *object, PyObject *Py_UNUSED(args)) {
    const kl_py_launch *self = (kl_py_launch *)object;
    const kl_launch_opts *opts = &self->opts;
    if (self->stream)
        return PyErr_Format(kl_py_argument_error,
                            "cannot pickle a launch of %s: its stream means nothing in another "
                            "process\n  fix: pickle the kernel, or a launch with no stream",
                            self->kernel->kernel->title);
    return reduce_to("launch",
                     Py_BuildValue("(ONNKNK)", self->kernel, pack_sizes(opts->grid, false),
                                   pack_sizes(opts->block, opts->flags & KL_LAUNCH_OVER),
                                   opts->shared, pack_sizes(opts->cluster, true), opts->flags));
}
