/* What the files behind kl_torch_table share. torch_table.c has the table and its calls into torch,
 * torch_value.c converts values, torch_binding.c calls the extension's functions, and torch_locks.c
 * has the locks. _torch_host.py knows the running torch. */
#ifndef KL_PYTHON_TORCH_TABLE_H
#define KL_PYTHON_TORCH_TABLE_H

#include "python/core.h"

#include "cpu/host/host.h"
#include "extension/include/kernlink/torch/table.h"
#include "library/build/runtime/launches.h"

enum { KL_TORCH_CPU = 0, KL_TORCH_CUDA = 1 };

/* The attributes of _torch_host.py with these names, from the first connection on. */
typedef struct kl_py_torch_host {
    PyObject *Tensor, *Parameter, *device, *choices, *resolve, *has_modes, *call_plainly;
    PyObject *make_device, *read_device, *set_eval_frame;
} kl_py_torch_host;

/* Whether the extension's kernels are held to the bounds of tensors. */
static inline bool kl_py_torch_is_lent_to(const kl_torch_extension *extension) {
    return extension->device_code || (extension->launches && extension->launches->is_checked);
}

/* The tensors of one call of such an extension. The latest stay alive until it ends, because on a
 * GPU a kernel may still use a temporary that was freed just before its launch. */
typedef struct kl_py_torch_loans {
    kl_loans arrays;
    kl_torch_ref *kept[16];
    size_t kept_count;
    struct kl_py_torch_loans *outer;
} kl_py_torch_loans;

/* torch_loans.c. The first two go around a call, and need the GIL. */
void kl_py_torch_loans_begin(kl_py_torch_loans *loans);
void kl_py_torch_loans_end(void);
void kl_py_torch_lend(kl_torch_ref *tensor, kl_extent array);

/* torch_value.c */
extern kl_py_torch_host kl_py_host;
/* Makes the object of a value. The result is new, or NULL with an exception set. */
PyObject *kl_py_torch_make(const kl_torch_extension *extension, const kl_torch_value *value);
/* Takes over the object, and returns NULL if there is no memory. */
kl_torch_ref *kl_py_torch_hold(PyObject *object, bool is_on_host);
/* Takes over the result of a Python call, or if that is NULL the exception that is set. */
kl_torch_status kl_py_torch_give(PyObject *object, bool is_on_host, kl_torch_ref **result);
/* Drops one count of a ref, which may be NULL. */
void kl_py_torch_drop(kl_torch_ref *ref);
/* Like PyObject_Vectorcall, but torch.compile does not see a Python function that it calls. */
PyObject *kl_py_torch_call(PyObject *function, PyObject *const *args, size_t count,
                           PyObject *keywords);
/* The same with a tuple of arguments, which it takes over and which may be NULL. */
PyObject *kl_py_torch_ask(PyObject *function, PyObject *tuple);
/* These three implement the table's read, item and release. */
int kl_py_torch_read(const kl_torch_ref *ref, int convert, kl_torch_value *value);
kl_torch_status kl_py_torch_item(const kl_torch_ref *sequence, size_t index, kl_torch_ref **result);
void kl_py_torch_release(kl_torch_ref *ref);

/* torch_binding.c. The last two implement the table's define and create_module. */
void kl_py_torch_watch_kernels(const kl_torch_extension *extension);
kl_torch_status kl_py_torch_define(const kl_torch_extension *extension,
                                   const kl_torch_function *function, const kl_torch_ref *earlier,
                                   kl_torch_ref **result);
void *kl_py_torch_create_module(const char *name, const kl_torch_ref *fill);

#define KL_WITH_GIL(statement)                                                                     \
    do {                                                                                           \
        PyGILState_STATE state = PyGILState_Ensure();                                              \
        statement;                                                                                 \
        PyGILState_Release(state);                                                                 \
    } while (0)

/* torch_locks.c. The last two implement the table's change_locks and restore_locks. */
bool kl_py_torch_watch_process(void); /* false with an exception set */
void kl_py_torch_change_locks(int taken, int dropped, kl_torch_locks *before);
void kl_py_torch_restore_locks(const kl_torch_locks *before);

#endif
