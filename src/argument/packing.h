/* A call whose arguments are trees (argument/form.h), or are arrays for views, goes to a flat
 * variant of its kernel or function. That has a parameter for each leaf, so leaves are checked,
 * placed, ordered and kept alive as any argument is. Its packing then puts them into the real
 * parameters. A variant is planned at the first call of each form, and lasts as its callee does. */
#ifndef KL_ARGUMENT_PACKING_H
#define KL_ARGUMENT_PACKING_H

#include "argument/bind.h"
#include "argument/form.h"
#include "argument/view.h"

typedef struct kl_leaf {
    size_t param;     /* the real parameter that it is, or is in */
    const char *path; /* such as "x" or "layers[2].w"; "" if it is no field */
    bool is_whole;    /* it is the parameter, and needs no packing */
    bool is_array;    /* an array member, whose elements come as one host array */
    size_t offset;    /* of the member, or of the view */
    uint16_t bit_offset, bit_count;
    const kl_view *view; /* or NULL */
} kl_leaf;

typedef struct kl_packing {
    const char *form;
    size_t form_size;
    kl_callee whole;
    kl_signature signature; /* of the leaves */
    kl_slot *slots;
    void *variant; /* the kl_kernel or kl_host_function */
    const struct kl_packing *next;
} kl_packing;

/* The packings of one callee. The list only grows, so it is read with no lock. */
typedef _Atomic(const kl_packing *) kl_packings;

/* packing_plan.c. The callee's slots must have their types (argument/fields.h). *out lives in
 * arena, and has no variant yet. */
kl_error *kl_packing_plan(kl_arena *arena, const kl_callee *whole, const kl_buf *form,
                          kl_packing **out);

/* packing.c */

/* Returns whether a call of this form needs a flat variant. */
bool kl_callee_needs_packing(const kl_callee *callee, const kl_buf *form);
/* Returns the variant for this form, or NULL. */
void *kl_packings_find(kl_packings *list, const kl_buf *form);
/* Needs the lock of the callee's module or library. */
void kl_packings_add(kl_packings *list, kl_packing *packing, void *variant);

/* As kl_bind, for any slot. Only this applies the rules of views and of array members. */
kl_fault kl_bind_leaf(const kl_slot *slot, const kl_arg *arg, kl_value *value, void **param,
                      kl_extent *extent);

/* Returns the real parameters, for leaves that are bound, or NULL without memory. They live in
 * arena, or are the leaves' own. */
void **kl_pack(kl_arena *arena, const kl_packing *packing, const kl_arg *args, void *const *leaves);

/* Returns where in its parameter the address of a leaf that is a pointer lies. */
static inline size_t kl_leaf_address_offset(const kl_leaf *leaf) {
    return leaf->offset + (leaf->view ? leaf->view->pointer_offset : 0);
}

#endif
