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
/* Returns the array that the access came from and has left, or a region of no kind. */
kl_region kl_locals_find_missed(const kl_locals *locals, const kl_cpu_access *access);

#endif
