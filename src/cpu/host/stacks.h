/* A stack for each thread of a block, KL_CPU_STACK_STRIDE apart, with inaccessible gaps between.
 * Only the pages in use take memory. */
#ifndef KL_CPU_HOST_STACKS_H
#define KL_CPU_HOST_STACKS_H

#include "cpu/include/cpu_abi.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    KL_STACK_SIZE = 2 << 20,
    /* Each stack takes two mappings. Linux by default allows a process 65,530, and stacks are
     * refused if it would then have more than this many. */
    KL_STACKS_MAX_MAPPINGS = 40000,
};

/* Starts zeroed. */
typedef struct kl_stacks {
    char *mapping;
    unsigned count;
} kl_stacks;

/* Replaces the stacks by `count` new ones. Returns false, and keeps the old, if the process cannot
 * spare them. */
bool kl_stacks_grow(kl_stacks *stacks, unsigned count);
void kl_stacks_free(kl_stacks *stacks);

/* Returns the lowest address of a stack. */
static inline char *kl_stacks_bottom(const kl_stacks *stacks, uintptr_t index) {
    return stacks->mapping + (index + 1) * KL_CPU_STACK_STRIDE - KL_STACK_SIZE;
}

/* Returns the number of the stack at or above address, which is at least `count` if there is
 * none. */
static inline uintptr_t kl_stacks_find(const kl_stacks *stacks, uintptr_t address) {
    return (address - (uintptr_t)stacks->mapping) / KL_CPU_STACK_STRIDE;
}

/* Returns whether address lies just below a stack. */
bool kl_stacks_is_overflow(const kl_stacks *stacks, uintptr_t address);

#endif
