/* Making operations, and registering replacements. _operations.py has checked the arguments. */
#include "python/operation.h"

#include "ops/job.h"
#include "python/own_array.h"

PyObject *kl_py_labels;

static PyTypeObject operation_type;

/* One text names a built-in operation, three make an elementwise one, and five a reduction. */
static kl_error *make(const char *const *texts, const kl_op_opts *opts, kl_op **out) {
    if (!texts[0] || !texts[1])
        return kl_op_builtin(texts[0], opts, out);
    if (!texts[2] || !texts[3])
        return kl_op_elementwise(texts[0], texts[1], texts[2], opts, out);
    return kl_op_reduction(texts[0], texts[1], texts[2], texts[3], texts[4], opts, out);
}

static PyObject *wrap(kl_op *op) {
    kl_py_operation *self = PyObject_New(kl_py_operation, &operation_type);
    if (self)
        *self = (kl_py_operation){self->ob_base, kl_py_operation_call, op, kl_op_log(op)};
    else
        kl_op_free(op);
    return (PyObject *)self;
}

static PyObject *make_operation(PyObject *Py_UNUSED(self), PyObject *args) {
    kl_op_opts opts = {.size = sizeof opts};
    PyObject *list, *finish, *accumulator, *options, *dirs, *result = NULL;
    if (!PyArg_ParseTuple(args, "OzyOOzOOO&", &list, &opts.name, &opts.preamble, &finish,
                          &accumulator, &opts.device, &options, &dirs, kl_py_read_check,
                          &opts.flags))
        return NULL;
    kl_arena arena = {0};
    const char *const *texts = kl_py_argv(&arena, list);
    opts.finish = finish == Py_None ? NULL : PyBytes_AsString(finish);
    opts.accumulator = accumulator == Py_None ? NULL : PyBytes_AsString(accumulator);
    opts.options = kl_py_argv(&arena, options);
    opts.include_dirs = kl_py_argv(&arena, dirs);
    if (!PyErr_Occurred()) {
        kl_op *op = NULL;
        kl_error *err = make(texts, &opts, &op);
        result = err ? kl_py_raise(err) : wrap(op);
    }
    kl_arena_free(&arena);
    return result;
}

static PyObject *set_package_dirs(PyObject *Py_UNUSED(self), PyObject *list) {
    return kl_py_take_package_dirs(list, NULL) ? Py_NewRef(Py_None) : NULL;
}

/* The registry owns a reference to the Kernel or function. None removes it. */
static PyObject *register_replacement(PyObject *Py_UNUSED(self), PyObject *args) {
    const char *operation, *label;
    PyObject *object;
    int is_kernel;
    if (!PyArg_ParseTuple(args, "syOp", &operation, &label, &object, &is_kernel))
        return NULL;
    kl_replacement replacement = {is_kernel ? ((kl_py_kernel *)object)->kernel : NULL,
                                  object == Py_None ? NULL : Py_NewRef(object)};
    kl_error *err = kl_replacement_swap(operation, label, &replacement);
    Py_XDECREF((PyObject *)replacement.owner);
    return err ? kl_py_raise(err) : Py_NewRef(Py_None);
}

static PyObject *check_label(PyObject *Py_UNUSED(self), PyObject *label) {
    const char *text = PyBytes_AsString(label);
    kl_error *err = text ? kl_label_check(text) : NULL;
    return err ? kl_py_raise(err) : text ? Py_NewRef(Py_None) : NULL;
}

/* Gives the text itself if it names no dtype. */
static PyObject *dtype_name(PyObject *Py_UNUSED(self), PyObject *spelling) {
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(spelling, &size);
    if (!text)
        return NULL;
    kl_dtype dtype;
    bool is_known = strlen(text) == (size_t)size && kl_dtype_parse_spelling(text, &dtype);
    return is_known ? kl_py_text(kl_words_of_dtype(dtype).text) : Py_NewRef(spelling);
}

static void operation_free(PyObject *self) {
    kl_op_free(((kl_py_operation *)self)->op);
    PyObject_Free(self);
}

static PyObject *operation_repr(PyObject *self) {
    const kl_op *op = ((kl_py_operation *)self)->op;
    kl_buf text = {0};
    kl_buf_printf(&text, "<kernlink.Operation %s(", op->name);
    for (size_t k = 0; k < op->param_count; k++) {
        const kl_op_param *param = &op->params[k];
        kl_buf_puts(&text, k == op->input_count ? ") -> (" : k ? ", " : "");
        kl_buf_puts(&text, param->is_const && op->input_count == op->param_count ? "const " : "");
        if (param->placeholder)
            kl_buf_puts(&text, param->placeholder);
        else
            kl_dtype_add_name(&text, param->dtype);
        kl_buf_printf(&text, " %s%s", param->role == KL_ROLE_POINTER ? "*" : "", param->name);
    }
    kl_buf_puts(&text, ")>");
    PyObject *result = text.failed ? PyErr_NoMemory() : kl_py_text(text.data);
    kl_buf_free(&text);
    return result;
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure)) {
    return kl_py_text(((kl_py_operation *)self)->op->name);
}

static PyGetSetDef attributes[] = {
    {"name", get_name, NULL, "What errors call it. Profilers show it after kernlink_.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyTypeObject operation_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kernlink.Operation",
    .tp_doc = "An array operation. Call it with its inputs, and optionally out=.\n\nA reduction "
              "also takes axis= and keepdims=, and one from kl.elementwise takes size=.",
    .tp_basicsize = sizeof(kl_py_operation),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(kl_py_operation, call),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = operation_free,
    .tp_repr = operation_repr,
    .tp_getset = attributes,
};

int kl_py_add_operations(PyObject *module) {
    static PyMethodDef functions[] = {
        {"make_operation", make_operation, METH_VARARGS, NULL},
        {"set_package_dirs", set_package_dirs, METH_O, NULL},
        {"register", register_replacement, METH_VARARGS, NULL},
        {"dtype_name", dtype_name, METH_O, NULL},
        {"check_label", check_label, METH_O, NULL},
        {NULL, NULL, 0, NULL},
    };
    PyObject *none = PyTuple_New(0);
    kl_py_labels = none ? PyContextVar_New("kernlink.use", none) : NULL;
    Py_XDECREF(none);
    if (PyModule_AddObjectRef(module, "_labels", kl_py_labels) ||
        PyModule_AddFunctions(module, functions) || PyModule_AddType(module, &operation_type))
        return -1;
    return PyModule_AddType(module, &kl_py_own_array_type);
}
