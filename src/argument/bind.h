/* Checks one argument against its parameter, and gives it the parameter's representation. */
#ifndef KL_ARGUMENT_BIND_H
#define KL_ARGUMENT_BIND_H

#include "argument/rules.h"
#include "base/error.h"
#include "device/device.h"
#include "tensor/tensor.h"

#include <alloca.h>
#include <string.h>

/* A launch with no more arguments than this does not touch the heap. */
enum { KL_STACK_ARGS = 64 };

/* Allocates room for each of a launch's arguments, until the calling function returns. It takes no
 * more stack than it needs, because a launch's cost is mostly the cache lines and pages that it
 * touches. */
#define KL_SCRATCH(count, size)                                                                    \
    ((count) <= KL_STACK_ARGS ? alloca((count) * (size) + 1) : kl_calloc(count, size))

static inline void kl_scratch_free(size_t count, void *scratch) {
    if (count > KL_STACK_ARGS)
        kl_free(scratch);
}

/* A language binding gives this kind to an argument that it could not convert. as.pointer is then a
 * kl_foreign. */
enum { KL_ARG_FOREIGN = 0x100 };

/* A tensor argument with this flag points to a kl_mapped_tensor. The kernel gets the map, and the
 * tensor says where the launch belongs and what it may write. */
enum { KL_ARG_MAPPED = 0x200 };

typedef struct kl_mapped_tensor {
    kl_tensor tensor;
    const kl_tensor_map *map;
} kl_mapped_tensor;

typedef struct kl_foreign {
    const char *problem;  /* "is not an array"; NULL for "has the wrong type" */
    const char *received; /* "a str" */
    const char *fix;      /* or NULL */
} kl_foreign;

/* Points *param at the bytes to pass, which are in *value or the argument's own. *extent is the
 * memory of an array. */
kl_fault kl_bind(const kl_slot *slot, const kl_arg *arg, kl_value *value, void **param,
                 kl_extent *extent);

static inline bool kl_arg_has_public_flags(const kl_arg *arg) {
    return arg->flags % (1U << KL_ARG_RECORD_SHIFT) <= (KL_ARG_READ_ONLY | KL_ARG_STRIDED);
}

/* Returns whether a C caller's argument is a leaf whose kind and flags are public. */
static inline bool kl_arg_is_plain(const kl_arg *arg) {
    return arg->kind >= KL_ARG_TENSOR && arg->kind <= KL_ARG_BYTES && kl_arg_has_public_flags(arg);
}

static inline bool kl_args_are_plain(const kl_arg *args, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!kl_arg_is_plain(&args[i]))
            return false;
    return true;
}

/* refusal.c */

typedef struct kl_argument_name {
    char text[256];
} kl_argument_name;

/* Returns "argument 2", or for a leaf "field x of argument 1". index is the slot's own. */
kl_argument_name kl_name_argument(const kl_slot *slot, size_t index);

/* Describes the kernel or host function whose arguments are checked. */
typedef struct kl_callee {
    const char *title;
    const kl_signature *signature;
    const kl_slot *slots;
    bool is_function;
} kl_callee;

KL_MAKES_ERROR kl_error *kl_callee_refuse_argument(const kl_callee *callee, size_t index,
                                                   const kl_arg *arg, kl_fault fault);
/* note follows the expected count, and may be "". */
KL_MAKES_ERROR kl_error *kl_callee_refuse_count(const kl_callee *callee, const char *note,
                                                size_t count);
/* Refuses a C caller's argument that is not plain: "cannot <verb> <name>: ...". */
KL_MAKES_ERROR kl_error *kl_refuse_unknown_kind(const char *verb, const char *name, size_t index);
void kl_arg_add_text(kl_buf *out, const kl_arg *arg);
KL_MAKES_ERROR kl_error *kl_refuse_count(const char *title, size_t expected, size_t count);
/* Refuses an array that is in the wrong memory. */
KL_MAKES_ERROR kl_error *kl_refuse_place(const char *title, const char *name, const kl_arg *arg,
                                         const char *expected, const char *fix);

#endif
