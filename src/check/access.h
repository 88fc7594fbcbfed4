/* The accesses to memory that PTX instructions make. */
#ifndef KL_CHECK_ACCESS_H
#define KL_CHECK_ACCESS_H

#include "check/ptx.h"

/* The operands that hold the fields of a kl_check_bounds. The note has 32 bits. */
typedef struct kl_ptx_bounds {
    const char *start, *stop, *note;
} kl_ptx_bounds;

typedef struct kl_ptx_access {
    const char *base; /* a 32- or 64-bit register */
    int64_t offset;
    kl_check_manner manner;
    size_t size;
    bool encloses;        /* see KL_SITE_ENCLOSES */
    const char *sized_by; /* NULL, or a 32-bit register that holds the size in its place */
    const char *guard; /* NULL, or "p" or "!p": it happens only if so, besides its instruction's */
    kl_ptx_bounds bounds; /* from kl_bounds_add */
} kl_ptx_access;

/* Whether all the lanes of a warp must run the instruction together. */
bool kl_ptx_is_collective(const kl_ptx_statement *statement);

/* Lists the accesses of the statement at *link, and may put instructions before it that work out an
 * address or a size. One that is sure to be inside a variable is left out. Returns false if the
 * instruction uses memory in a way that is not understood. */
bool kl_ptx_find_accesses(kl_ptx_function *function, kl_ptx_statement **link);

/* Declares a register that nothing else uses, and returns its name. */
const char *kl_ptx_temporary(kl_ptx_function *function, const char *type);

#endif
