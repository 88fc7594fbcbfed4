/* The host's side of checked code on a GPU. check/table.h has what the two share.
 *
 * A module's kernels share one table, so checked launches take turns, and each waits for its
 * kernel. That also makes a finding the error of the very launch that caused it. */
#ifndef KL_DEVICE_CUDA_CHECK_H
#define KL_DEVICE_CUDA_CHECK_H

#include "check/finding.h"
#include "device/gpu.h"

typedef struct kl_checked_launch {
    kl_gpu *gpu; /* its context is current */
    kl_function_checks checks;
    void *const *params;
    CUstream stream;
    const kl_extent *reaches; /* NULL, or as kl_launch.extents */
    const kl_inner_array *inner_arrays;
    size_t inner_count;
    const kl_extent *arrays; /* others that its pointers may be in; a size may be SIZE_MAX */
    size_t array_count;
    const kl_extent *freed; /* allocations of host code that are gone */
    size_t freed_count;
    bool is_shared; /* host code may launch the same kernels where kernlink does not see it */
} kl_checked_launch;

/* cuda_check.c */

/* Finds a kernel's table and description. Leaves *out alone if the module has no checks. */
kl_error *kl_gpu_find_checks(kl_gpu *gpu, CUmodule module, const char *symbol,
                             kl_function_checks *out);
/* Fills the table. After a success, launch the kernel or fail to, and then call kl_gpu_end_check.
 */
kl_error *kl_gpu_begin_check(const kl_checked_launch *launch);
/* Waits for the kernel, unless its stream is captured. Returns what it found, and sets *result to
 * what the wait gave. */
kl_error *kl_gpu_end_check(const kl_checked_launch *launch, CUresult *result);
/* Returns what a kernel of a graph has found since the last call, or NULL. */
kl_error *kl_gpu_take_finding(void);

/* cuda_bounds.c */

/* Sets the slots and the arrays. Returns how many of the table's bytes are in use, or 0 without
 * memory. */
size_t kl_gpu_fill_table(const kl_checked_launch *launch, kl_check_table *table);
/* Returns the inner array whose address a word is, or NULL. */
const kl_inner_array *kl_gpu_inner_array(const kl_checked_launch *launch,
                                         const kl_checked_word *word);
/* Returns the allocation that holds an address. Its size is 0 if the driver knows none. */
kl_extent kl_gpu_allocation_at(const kl_driver *cu, uintptr_t address);

#endif
