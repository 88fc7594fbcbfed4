#include "python/form.h"

#include "library/library.h"
#include "module/flat.h"
#include "python/route.h"

static bool is_tree(PyObject *object) {
    return PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_DICT_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS |
                                                  Py_TPFLAGS_TUPLE_SUBCLASS);
}

bool kl_py_needs_packing(const kl_slot *slots, PyObject *const *objects, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (kl_slot_takes_tree(&slots[i]) && (slots[i].is_view || is_tree(objects[i])))
            return true;
    return false;
}

static int add_leaf(kl_py_tree *tree, PyObject *object) {
    if (PyList_Append(tree->leaves, object))
        return -1;
    bool is_number = PyLong_CheckExact(object) || PyFloat_CheckExact(object);
    kl_route_kind kind = is_number ? KL_ROUTE_OTHER : kl_py_route(Py_TYPE(object))->kind;
    bool is_bytes = kind == KL_ROUTE_BYTES || kind == KL_ROUTE_NUMPY_RECORD;
    char plain = object == Py_Ellipsis ? KL_FORM_CONST : KL_FORM_LEAF;
    kl_buf_putc(&tree->form, (char)(is_bytes ? KL_FORM_BYTES : plain));
    return 0;
}

static int add_name(kl_py_tree *tree, PyObject *key) {
    Py_ssize_t size = 0;
    const char *name = PyUnicode_Check(key) ? PyUnicode_AsUTF8AndSize(key, &size) : NULL;
    if (name && strlen(name) == (size_t)size) {
        kl_form_add_name(&tree->form, name);
        return 0;
    }
    PyErr_Clear();
    PyErr_Format(kl_py_argument_error,
                 "a dict for a struct has the key %.80R\n  expected: the name of a field, as a str",
                 key);
    return -1;
}

static int add_item(kl_py_tree *tree, PyObject *object, unsigned depth) {
    if (!is_tree(object))
        return add_leaf(tree, object);
    if (depth == KL_MAX_FORM_DEPTH) {
        PyErr_SetString(kl_py_argument_error,
                        "an argument is nested more deeply than any struct\n  fix: check that no "
                        "dict or list contains itself");
        return -1;
    }
    int status = 0;
    bool is_dict = PyDict_Check(object);
    PyObject *key, *value;
    Py_INCREF(object);
    kl_buf_putc(&tree->form, is_dict ? '{' : '[');
    for (Py_ssize_t at = 0; is_dict && status == 0 && PyDict_Next(object, &at, &key, &value);)
        status = add_name(tree, key) ? -1 : add_item(tree, value, depth + 1);
    for (Py_ssize_t i = 0; !is_dict && status == 0 && i < PySequence_Fast_GET_SIZE(object); i++)
        status = add_item(tree, PySequence_Fast_GET_ITEM(object, i), depth + 1);
    kl_buf_putc(&tree->form, is_dict ? '}' : ']');
    Py_DECREF(object);
    return status;
}

int kl_py_tree_read(PyObject *const *objects, size_t count, const kl_slot *slots, kl_py_tree *out) {
    *out = (kl_py_tree){.leaves = PyList_New(0)};
    int status = out->leaves ? 0 : -1;
    for (size_t i = 0; status == 0 && i < count; i++)
        status = !slots || kl_slot_takes_tree(&slots[i]) ? add_item(out, objects[i], 0)
                                                         : add_leaf(out, objects[i]);
    return status == 0 && out->form.failed && !PyErr_NoMemory() ? -1 : status;
}

void kl_py_tree_release(kl_py_tree *tree) {
    kl_buf_free(&tree->form);
    Py_CLEAR(tree->leaves);
}

int kl_py_flatten_kernel(kl_kernel **kernel, const kl_buf *form) {
    kl_kernel *flat = kl_kernel_recall_flat(*kernel, form);
    kl_error *err = form->failed ? kl_error_no_memory() : NULL;
    if (!flat && !err)
        KL_INTERRUPTIBLY(err = kl_kernel_flatten(*kernel, form, &flat));
    *kernel = err ? *kernel : flat;
    return kl_py_check(err);
}

int kl_py_flatten_function(kl_host_function **function, const kl_buf *form) {
    kl_host_function *flat = kl_packings_find(&(*function)->packings, form);
    kl_error *err = form->failed ? kl_error_no_memory() : NULL;
    if (!flat && !err)
        KL_INTERRUPTIBLY(err = kl_host_function_flatten(*function, form, &flat));
    *function = err ? *function : flat;
    return kl_py_check(err);
}
