/* The cuda and cpu devices behind one table. A device takes built code and never compiles. */
#ifndef KL_DEVICE_DEVICE_H
#define KL_DEVICE_DEVICE_H

#include "image/import.h"

#include <string.h>

typedef struct kl_device kl_device;

/* Of a kernel with checks in it, on a GPU. Both are zero for any other. */
typedef struct kl_function_checks {
    const struct kl_checked_kernel *kernel;
    uintptr_t table;
} kl_function_checks;

/* A kernel that is ready to run on one device. */
typedef struct kl_function {
    void *handle;
    kl_device *device;                 /* set by the caller */
    const char *name;                  /* for errors; set by the caller, and never freed */
    uint32_t max_threads;              /* per block, after __launch_bounds__ and register use */
    uint32_t static_shared;            /* bytes */
    const kl_variable_import *imports; /* those that have a copy get it filled before each launch */
    size_t import_count;
    kl_function_checks checks;
} kl_function;

/* The memory of one argument. Both are 0 for a value or a null pointer. For a pointer that the user
 * vouches for, start is its address and size is SIZE_MAX. */
typedef struct kl_extent {
    uintptr_t start;
    size_t size;
} kl_extent;

/* An array whose address lies inside a parameter, as a struct's field or a span's data. */
typedef struct kl_inner_array {
    size_t param, offset; /* where that address is */
    size_t before, size;  /* the array starts this many bytes before the address */
    size_t element_size;  /* of the C++ type; 0 for void */
    bool is_written;
    const char *path; /* of the field, such as "x" or "layers[2].w"; "" for a span's own data */
} kl_inner_array;

/* A launch that has passed every check. No size in it is zero, but for a cluster that is absent. */
typedef struct kl_launch {
    uint32_t grid[3], block[3], cluster[3];
    uint32_t shared;
    bool cooperative, dependent;
    bool is_entered; /* the GPU has just come from kl_cuda_if_plain, on this thread */
    void *stream;
    void *const *other_streams;
    size_t other_stream_count;
    void **params; /* where each parameter's bytes are; they may be unaligned */
    size_t param_count;
    /* One per parameter on the cpu device and for a checked kernel, else NULL. An array may be
     * moved to a GPU, so there a start counts back from the pointer, and all but arrays have
     * SIZE_MAX. */
    const kl_extent *extents;
    const kl_inner_array *inner_arrays;
    size_t inner_count;
} kl_launch;

/* Returns the memory of an inner array. It reads the address, which staging may have changed. */
static inline kl_extent kl_inner_extent(void *const *params, const kl_inner_array *array) {
    uintptr_t address;
    memcpy(&address, (const char *)params[array->param] + array->offset, sizeof address);
    return (kl_extent){address - array->before, array->size};
}

/* Any thread may call these, several at once. */
typedef struct kl_device_ops {
    /* Each load has variables of its own. code need not outlive the call. */
    kl_error *(*load)(kl_device *device, const void *code, size_t size, void **loaded);
    /* Launches already made still finish. */
    void (*unload)(kl_device *device, void *loaded);
    kl_error *(*function)(kl_device *device, void *loaded, const char *symbol, kl_function *out);
    /* occurrence chooses among static variables of one symbol, in the order of their sources. */
    kl_error *(*variable)(kl_device *device, void *loaded, const char *symbol, size_t occurrence,
                          void **address);
    /* Waits for all earlier work, then copies between host or device memory, and waits for that. */
    kl_error *(*copy)(kl_device *device, void *to, const void *from, size_t size);
    /* Copies without waiting for other work, so another library may be capturing a graph. */
    kl_error *(*copy_now)(kl_device *device, void *to, const void *from, size_t size);
    kl_error *(*launch)(kl_device *device, kl_function *function, const kl_launch *launch);
} kl_device_ops;

/* The cpu, or one context on a GPU. Devices live as long as the process. */
struct kl_device {
    const kl_device_ops *ops;
    int ordinal;         /* which GPU; -1 for the cpu */
    uint32_t index;      /* in tables by device. A later device takes over that of an ended one. */
    uint32_t serial;     /* never shared with another device */
    char name[16];       /* "cuda:0" or "cpu" */
    char arch[16];       /* "sm_90" or "cpu" */
    uint32_t max_shared; /* static and dynamic bytes per block */
};

#endif
