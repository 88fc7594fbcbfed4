/* Reads arguments that are dicts, lists and tuples as a form and its leaves (argument/form.h). */
#ifndef KL_PYTHON_FORM_H
#define KL_PYTHON_FORM_H

#include "python/core.h"

#include "argument/packing.h"

typedef struct kl_py_tree {
    kl_buf form;
    PyObject *leaves; /* a list, which keeps them while another thread may change a dict */
} kl_py_tree;

/* Returns whether these arguments need a flat variant. There is a slot for each. */
bool kl_py_needs_packing(const kl_slot *slots, PyObject *const *objects, size_t count);

/* Reads the arguments. One whose slot takes no tree is a leaf, whatever it is. slots may be NULL.
 * Returns 0, or -1 with an exception set. Release *out either way. */
int kl_py_tree_read(PyObject *const *objects, size_t count, const kl_slot *slots, kl_py_tree *out);
void kl_py_tree_release(kl_py_tree *tree);

static inline PyObject *const *kl_py_tree_leaves(const kl_py_tree *tree) {
    return PySequence_Fast_ITEMS(tree->leaves);
}

static inline size_t kl_py_tree_count(const kl_py_tree *tree) {
    return (size_t)PyList_GET_SIZE(tree->leaves);
}

/* These replace a kernel or a function with its variant for the form. The first call of a form may
 * compile. They return 0 or -1. */
int kl_py_flatten_kernel(kl_kernel **kernel, const kl_buf *form);
int kl_py_flatten_function(kl_host_function **function, const kl_buf *form);

#endif
