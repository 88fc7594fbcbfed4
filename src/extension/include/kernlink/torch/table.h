/* All that a built extension and kernlink know of each other. It is C, and names no type of torch's
 * or Python's, so one file works under every release of both.
 *
 * This is a stored format. Add only at the end of an enum or of the table, and then raise
 * KL_TORCH_FORMAT. The names that `call` resolves, in kernlink/_torch_host.py, belong to it too. */
#ifndef KL_TORCH_TABLE_H
#define KL_TORCH_TABLE_H

#include <stddef.h>
#include <stdint.h>

#define KL_TORCH_FORMAT 1

/* The capsule holds a kl_torch_connector. */
#define KL_TORCH_CAPSULE "kernlink._core._torch_connector"

enum {
    KL_TORCH_USES_PYTHON = 1, /* its own code calls Python's C interface */
    KL_TORCH_HAS_THREADS = 2, /* it may wait for another thread, which may need the GIL */
};

/* The builder writes one of these into each extension. */
typedef struct kl_torch_extension {
    uint32_t format, flags;
    struct kl_launches *launches;       /* null if it has no kernels */
    struct kl_device_code *device_code; /* null unless its kernels are for the cpu device */
} kl_torch_extension;

/* Holds a Python object. Its count changes atomically, so that copies need no GIL. */
typedef struct kl_torch_ref {
    void *object;
    int32_t count;
    int32_t is_on_host; /* on the cpu device, this tensor does not stand for one on a GPU */
} kl_torch_ref;

typedef enum kl_torch_kind {
    KL_TORCH_ABSENT, /* an argument that is left out */
    KL_TORCH_NONE,
    KL_TORCH_BOOL, /* these five are in `integer`, and the last three have c10's numbers */
    KL_TORCH_INT,
    KL_TORCH_DTYPE,
    KL_TORCH_LAYOUT,
    KL_TORCH_MEMORY_FORMAT,
    KL_TORCH_UINT,    /* in the bits of `integer` */
    KL_TORCH_DEVICE,  /* in `device` */
    KL_TORCH_FLOAT,   /* in real[0] */
    KL_TORCH_COMPLEX, /* in `real` */
    KL_TORCH_TEXT,    /* `items` is UTF-8 */
    KL_TORCH_INTS,    /* `items` is an array of int64_t */
    KL_TORCH_FLOATS,  /* `items` is an array of double */
    KL_TORCH_LIST,    /* `items` is an array of pointers to refs, in which null is None */
    KL_TORCH_TUPLE,   /* like a list */
    KL_TORCH_OBJECT,  /* in `ref`, where null is None */
    KL_TORCH_TENSOR,  /* only to read: an object that is a tensor */
} kl_torch_kind;

typedef struct kl_torch_device {
    int32_t type, index; /* c10's number; -1 for the current one */
} kl_torch_device;

typedef struct kl_torch_array {
    const void *items;
    size_t count;
} kl_torch_array;

typedef struct kl_torch_value {
    kl_torch_kind kind;
    const char *keyword; /* null, or text that lasts as long as the process */
    union {
        int64_t integer;
        double real[2];
        kl_torch_device device;
        kl_torch_array array;
        kl_torch_ref *ref;
    };
} kl_torch_value;

/* What `describe` tells of a tensor, and the type that it writes. */
typedef enum kl_torch_field {
    KL_TORCH_DIM,            /* int64_t */
    KL_TORCH_NUMEL,          /* int64_t */
    KL_TORCH_STORAGE_OFFSET, /* int64_t */
    KL_TORCH_SIZES,          /* const int64_t *, into the tensor itself */
    KL_TORCH_STRIDES,        /* const int64_t *, into the tensor itself */
    KL_TORCH_DATA,           /* void * */
    KL_TORCH_SCALAR_TYPE,    /* int32_t */
    KL_TORCH_PLACE,          /* kl_torch_device */
} kl_torch_field;

typedef enum kl_torch_status {
    KL_TORCH_OK,
    KL_TORCH_RAISED,   /* the result is the exception, or null if there was no memory for it */
    KL_TORCH_MISMATCH, /* the arguments do not fit this overload */
} kl_torch_status;

/* A C++ function for Python to call. The table copies what it needs. */
typedef struct kl_torch_function {
    const char *name, *signature, *doc;
    const kl_torch_value *params; /* each has its name or null, and its default or ABSENT */
    size_t param_count, positional_count;
    int32_t takes_host_tensors;
    /* Runs with the GIL. args are borrowed. Without `convert`, only exact types fit. */
    kl_torch_status (*run)(void *data, kl_torch_ref *const *args, int convert,
                           kl_torch_ref **result);
    void (*destroy)(void *data);
    void *data;
} kl_torch_function;

/* torch's Python functions release the GIL, and its C++ functions do not. So code that would hold
 * the GIL throughout under pybind11 holds a lock of kernlink's as well. */
enum { KL_TORCH_GIL = 1, KL_TORCH_EXCLUSIVE = 2 };

typedef struct kl_torch_locks {
    void *thread;
    int32_t gil_state, was_exclusive;
} kl_torch_locks;

/* Any thread may call these, with or without the GIL. The caller owns a ref that it is given. */
typedef struct kl_torch_table {
    /* Calls the function of this name, which lasts as long as the process. A null name gives the
     * one argument as an object. */
    kl_torch_status (*call)(const kl_torch_extension *extension, const char *name,
                            const kl_torch_value *args, size_t count, kl_torch_ref **result);
    /* Returns whether the object is of the kind in *value, which it fills. Text is borrowed from
     * the object. A LIST is any sequence but text, and gets only its count. */
    int (*read)(const kl_torch_ref *ref, int convert, kl_torch_value *value);
    kl_torch_status (*item)(const kl_torch_ref *sequence, size_t index, kl_torch_ref **result);
    /* Frees a ref whose count has reached zero. */
    void (*release)(kl_torch_ref *ref);
    /* Reads the tensor as it is now, and for a GPU never takes the GIL. Returns 0 if it lacks the
     * field. */
    int (*describe)(const kl_torch_extension *extension, const kl_torch_ref *tensor,
                    kl_torch_field field, void *out);
    /* Makes a Python function, which owns the data even if this fails. If `earlier` is one that
     * this made under the same name, it gains an overload and is the result. */
    kl_torch_status (*define)(const kl_torch_extension *extension,
                              const kl_torch_function *function, const kl_torch_ref *earlier,
                              kl_torch_ref **result);
    /* Makes a module and calls `fill` on it. Returns what PyInit_NAME must return. */
    void *(*create_module)(const char *name, const kl_torch_ref *fill);
    void (*change_locks)(int taken, int dropped, kl_torch_locks *before);
    void (*restore_locks)(const kl_torch_locks *before);
} kl_torch_table;

/* Needs the GIL. Returns null with a Python exception set if it cannot serve this extension. */
typedef const kl_torch_table *kl_torch_connector(const kl_torch_extension *extension);

#ifdef __cplusplus
/* The builder defines these. The function takes the GIL, and calls the capsule's connector. */
extern "C" {
extern const kl_torch_extension __kl_torch_extension __attribute__((visibility("hidden")));
__attribute__((visibility("hidden"))) const kl_torch_table *__kl_torch_connect(void);
}
#endif

#endif
