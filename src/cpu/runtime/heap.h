/* The memory and the handles that the runtime gives out. Any thread may call these. */
#ifndef KL_CPU_RUNTIME_HEAP_H
#define KL_CPU_RUNTIME_HEAP_H

#include "device/device.h"

typedef enum kl_heap_kind {
    KL_HEAP_UNKNOWN, /* the runtime has never heard of the address */
    KL_HEAP_UNUSED,  /* it lies in the heap, but was freed or never given out */
    KL_HEAP_DEVICE,
    KL_HEAP_MANAGED,
    KL_HEAP_PINNED,
    KL_HEAP_REGISTERED, /* the user's own memory, from cudaHostRegister */
    KL_HEAP_VARIABLE,   /* a device variable, other than a managed one */
    KL_HEAP_ARRAY,
    KL_HEAP_STREAM,
    KL_HEAP_EVENT,
    KL_HEAP_TEXTURE,
    KL_HEAP_SURFACE,
    KL_HEAP_GRAPH,
    KL_HEAP_EXECUTABLE_GRAPH,
    KL_HEAP_NODE,
    KL_HEAP_KINDS,
} kl_heap_kind;

typedef struct kl_heap_block {
    kl_heap_kind kind;
    unsigned flags; /* as given to kl_heap_alloc or kl_heap_register */
    char *start;
    size_t size;
} kl_heap_block;

/* Returns zeroed memory, or NULL if the device has too little. size is not 0. */
void *kl_heap_alloc(kl_heap_kind kind, size_t size, unsigned flags);
/* Makes memory of the user's a block. Fails, and sets *overlaps, if part of it is in one already.
 */
bool kl_heap_register(void *start, size_t size, unsigned flags, bool *overlaps);
/* Returns false, and does nothing, unless a block of this kind starts at the address. */
bool kl_heap_free(kl_heap_kind kind, const void *start);
void kl_heap_free_all(void);

/* Returns the block that an address lies in. Without one, only `kind` is set. */
kl_heap_block kl_heap_find(const void *address);
/* Is a kl_cpu_heap. */
bool kl_heap_locate(uintptr_t address, kl_extent *block);
/* Returns whether a block of this kind starts at the address. */
bool kl_heap_has(kl_heap_kind kind, const void *start);
/* Returns whether the block holds `size` bytes from an address in it. */
bool kl_heap_covers(kl_heap_block block, const void *address, size_t size);
/* Returns whether a kernel may use these bytes. In a library, unknown memory counts. */
bool kl_heap_is_on_device(const void *address, size_t size);

/* The bytes that the device has, and those of them that are free. */
size_t kl_heap_capacity(void);
size_t kl_heap_available(void);

#endif
