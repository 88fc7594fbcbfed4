/* Checks the memory accesses of a kernel that was compiled with check=True. */
#ifndef KL_CPU_RUN_CHECK_H
#define KL_CPU_RUN_CHECK_H

#include "cpu/include/cpu_abi.h"
#include "cpu/run/image.h"
#include "device/device.h"

/* Memory that any kernel may use. */
enum { KL_OWN_STACK, KL_OWN_CONTEXT, KL_OWN_CLOSURE, KL_OWN_MODULE, KL_OWN_COUNT };

enum { KL_CHECK_POINTERS = 4096, KL_CHECK_TRUSTED = 8 };

/* Each thread of the operating system has one of these, which is filled in for each launch. */
typedef struct kl_cpu_check {
    const kl_launch *launch;
    const kl_cpu_context *context;
    const unsigned long *param_sizes;
    const kl_cpu_image *image;
    bool is_active;    /* the kernel has asked about an access */
    kl_reason refusal; /* why an access was not allowed, if one was not */
    kl_extent own[KL_OWN_COUNT];
    kl_extent thread_locals; /* the module's; its __shared__ variables are among them */
    /* Holds the latest values that the kernel read or allocated and that may be addresses. */
    uintptr_t pointers[KL_CHECK_POINTERS];
    size_t pointer_count;
    /* Holds the latest variables that were found, and memory that those pointers lead to. */
    kl_extent trusted[KL_CHECK_TRUSTED];
    size_t trusted_count;
    bool follows_pointers; /* one of those pointers has accounted for an access */
} kl_cpu_check;

/* Returns whether an access is allowed, and if not describes it in why. flags are KL_CPU_WRITE and
 * KL_CPU_ALIGNED. */
bool kl_cpu_check_access(kl_cpu_check *check, uintptr_t address, size_t size, unsigned flags,
                         kl_buf *why);
void kl_cpu_check_note_pointer(kl_cpu_check *check, uintptr_t value);

#endif
