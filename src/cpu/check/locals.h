/* A thread's local arrays that are in scope, for the accesses that reach one through a pointer. */
#ifndef KL_CPU_CHECK_LOCALS_H
#define KL_CPU_CHECK_LOCALS_H

#include "cpu/check/regions.h"

enum { KL_LOCALS_KEPT = 16 };

/* Starts with a count of 0. It leaves out any array that it has no room for. */
typedef struct kl_locals {
    size_t count;
    struct {
        kl_extent extent;
        const char *name;
    } items[KL_LOCALS_KEPT];
} kl_locals;

/* An extent with no size ends the scope of the array that starts there. */
void kl_locals_note(kl_locals *locals, kl_extent extent, const char *name);
/* Returns the array that a pointer points into or to the end of, or a region of no kind.
 * instrument.c leaves room after each, so no end is another's start, and `a - 1` points into none.
 */
kl_region kl_locals_at(const kl_locals *locals, uintptr_t address);

#endif
