/* The memory that a launch may use, and which part of it an access lies in or was meant for. */
#ifndef KL_CPU_CHECK_REGIONS_H
#define KL_CPU_CHECK_REGIONS_H

#include "cpu/host/host.h"
#include "cpu/host/image.h"

typedef enum kl_region_kind {
    KL_REGION_NONE,
    KL_REGION_ARRAY, /* an argument, or memory that host code was lent or has allocated */
    KL_REGION_VARIABLE,
    KL_REGION_SHARED,
    KL_REGION_LOCAL,
    KL_REGION_FREED,     /* a pointer into device memory that is not allocated; it has no size */
    KL_REGION_FOREIGN,   /* a pointer leads to it, and its true size is not known */
    KL_REGION_CONSTANTS, /* the module's strings and tables, which have no symbols */
    KL_REGION_RUNTIME,
} kl_region_kind;

typedef struct kl_region {
    kl_extent extent;
    kl_region_kind kind;
    bool is_const;    /* the kernel has only pointers to const for it */
    const char *name; /* a variable's symbol, or a local one's name; may be NULL */
} kl_region;

/* What all the workers of a launch know. */
typedef struct kl_launch_memory {
    const kl_cpu_entry *entry;
    const kl_launch *launch;
    const kl_loans *loans; /* may be NULL */
    kl_cpu_heap *heap;     /* may be NULL */
} kl_launch_memory;

enum { KL_REGIONS_KEPT = 32, KL_REGIONS_PAGES = 1024 };

/* What one worker has found out during a launch. */
typedef struct kl_regions {
    const kl_launch_memory *memory;
    const kl_cpu_context *context;
    kl_extent closure, thread_locals;
    size_t found_count;
    uintptr_t harmless_origin; /* the latest that was outside its region, but began no other */
    bool follows_pointers;     /* it has found foreign memory, and `foreign` is in use */
    kl_region found[KL_REGIONS_KEPT];    /* the latest; this and the next need no clearing */
    kl_extent foreign[KL_REGIONS_PAGES]; /* by the number of a page */
} kl_regions;

static inline bool kl_extent_holds(kl_extent extent, uintptr_t address, size_t size) {
    return address - extent.start <= extent.size && size <= extent.size - (address - extent.start);
}

/* Returns the region that allows the access. If there is none it returns NULL, and *meant is the
 * one that the access has most likely missed. */
const kl_region *kl_regions_find(kl_regions *regions, const kl_cpu_access *access,
                                 kl_region *meant);

/* Returns the array that holds an address, or a region of no kind. */
kl_region kl_regions_array_at(const kl_regions *regions, uintptr_t address);
size_t kl_regions_largest_array(const kl_regions *regions);

/* Returns the parameter, from 1, that points into these bytes or holds such a pointer, or 0. In the
 * second case it sets *inner, if the pointer was given as an array. */
size_t kl_regions_parameter_for(const kl_launch_memory *memory, kl_extent extent, bool is_write,
                                const kl_inner_array **inner);

#endif
