/* The rules that decide whether a parameter takes a number, an address or an array, and which bytes
 * it then gets. Each rule is stated here and nowhere else.
 *
 * Two callers apply them: kl_bind, and the fast launch in python/shortcut.c. The rules are inline
 * so that the compiler drops the cases that the fast launch never meets. */
#ifndef KL_ARGUMENT_RULES_H
#define KL_ARGUMENT_RULES_H

#include "argument/slot.h"

#include <stdatomic.h>

#define KL_INLINE static inline __attribute__((always_inline))

/* A language binding sets this flag on a KL_ARG_FLOAT that stands for an integer beyond 64 bits. */
enum { KL_ARG_WIDE = 0x100 };

typedef enum kl_fault {
    KL_FAULT_NONE,
    KL_FAULT_KIND, /* a number for a pointer, an array for a number, and so on */
    KL_FAULT_RANGE,
    KL_FAULT_SIZE,
    KL_FAULT_INVALID,
    KL_FAULT_DTYPE,
    KL_FAULT_PARTIAL, /* the array is not a whole number of vectors */
    KL_FAULT_ROWS,    /* the array's last axes are not those of the vector or array type */
    KL_FAULT_STRIDES,
    KL_FAULT_ALIGNMENT,
    KL_FAULT_READ_ONLY,
    KL_FAULT_EXTENTS, /* these three are a span's or an mdspan's */
    KL_FAULT_LAYOUT,
    KL_FAULT_INDEX,
    KL_FAULT_FIELDS, /* the argument is bound, but argument/fields.h must still check its fields */
} kl_fault;

/* Holds the bytes that a parameter gets. */
typedef union kl_value {
    uintptr_t address;
    uint64_t words[2];
    uint16_t narrow[2];
    float floats[2];
    double doubles[2];
} kl_value;

/* Numbers */

/* The machine is little-endian, so a narrower type is the first bytes of the words. */
KL_INLINE kl_fault kl_bind_integer(const kl_slot *slot, const kl_arg *arg, kl_value *value) {
    if (arg->kind == KL_ARG_FLOAT && arg->flags & KL_ARG_WIDE)
        return KL_FAULT_RANGE;
    if (arg->kind != KL_ARG_INT && arg->kind != KL_ARG_UINT)
        return KL_FAULT_KIND;
    bool is_negative = arg->kind == KL_ARG_INT && arg->as.i < 0;
    if (KL_UNLIKELY(is_negative ? arg->as.i < slot->min : arg->as.u > slot->max))
        return KL_FAULT_RANGE;
    value->words[0] = arg->as.u;
    value->words[1] = is_negative ? UINT64_MAX : 0;
    return KL_FAULT_NONE;
}

KL_INLINE void kl_store_real(kl_dtype dtype, double number, size_t lane, kl_value *value) {
    if (dtype.bits == 32)
        value->floats[lane] = (float)number;
    else if (KL_UNLIKELY(dtype.bits != 64))
        kl_dtype_narrow(dtype, number, &value->narrow[lane]);
    else
        value->doubles[lane] = number;
}

/* An integer is converted straight to float, since going through double would round twice. */
KL_INLINE kl_fault kl_bind_real(const kl_slot *slot, const kl_arg *arg, kl_value *value) {
    bool is_float = slot->dtype.bits == 32;
    double number;
    if (arg->kind == KL_ARG_FLOAT)
        number = arg->as.f;
    else if (arg->kind == KL_ARG_INT)
        number = is_float ? (float)arg->as.i : (double)arg->as.i;
    else if (arg->kind == KL_ARG_UINT)
        number = is_float ? (float)arg->as.u : (double)arg->as.u;
    else
        return KL_FAULT_KIND;
    kl_store_real(slot->dtype, number, 0, value);
    return KL_FAULT_NONE;
}

/* Addresses and arrays */

/* A pointer takes any bare address, and null too. */
KL_INLINE kl_fault kl_bind_address(const kl_arg *arg, kl_value *value) {
    if (arg->kind != KL_ARG_POINTER)
        return KL_FAULT_KIND;
    value->address = (uintptr_t)arg->as.pointer;
    return KL_FAULT_NONE;
}

/* Holds all that the rules know of an array. Both callers list its fields in order and by no name,
 * so that the compiler reports a new field that either leaves out. */
typedef struct kl_array_facts {
    uintptr_t first; /* the address of the element whose indices are all zero */
    size_t count;
    kl_dtype dtype;
    uint32_t flags; /* as in a kl_arg, with the number of the array's record */
    bool is_contiguous;
    int32_t ndim; /* the rules read ndim and shape only if kl_slot_needs_shape */
    const int64_t *shape;
} kl_array_facts;

/* A shape and a record's fields are costly to read from another library's array. These two
 * functions tell a language binding when the rules need them. */
KL_INLINE bool kl_slot_needs_shape(const kl_slot *slot) {
    return slot->row_sizes[0] != 0;
}

KL_INLINE bool kl_slot_needs_fields(const kl_slot *slot, kl_dtype dtype) {
    return dtype.code == KL_DTYPE_RECORD && slot->target != KL_TARGET_ANY;
}

/* The next two rules are in bind.c, since inline they would lengthen every launch's code. */

/* Implements kl_bind_dtype for a pointer to a struct, a vector or a complex type. */
kl_fault kl_bind_compound_dtype(const kl_slot *slot, kl_dtype dtype, size_t count);
/* Checks the last axes of a contiguous array, which has at least two, against the slot's rows. */
bool kl_rows_fit(const kl_slot *slot, kl_dtype dtype, const int64_t *shape, int32_t ndim);

/* A bool array serves for unsigned char. */
KL_INLINE bool kl_is_bool_for_bytes(const kl_slot *slot, kl_dtype dtype) {
    return kl_dtype_equal(dtype, (kl_dtype){KL_DTYPE_BOOL, 8, 1}) &&
           kl_dtype_equal(slot->dtype, (kl_dtype){KL_DTYPE_UINT, 8, 1});
}

/* Checks that a pointer takes count elements of this dtype. */
KL_INLINE kl_fault kl_bind_dtype(const kl_slot *slot, kl_dtype dtype, size_t count) {
    bool ok;
    if (__builtin_expect(slot->target == KL_TARGET_EXACT, 1))
        ok = __builtin_expect(kl_dtype_equal(dtype, slot->dtype), 1) ||
             kl_is_bool_for_bytes(slot, dtype);
    else if (slot->target == KL_TARGET_INTEGER)
        ok = kl_dtype_is_integer(dtype) && dtype.lanes == 1 &&
             kl_dtype_size(dtype) == slot->element_size;
    else if (slot->target == KL_TARGET_ANY)
        ok = true;
    else
        return kl_bind_compound_dtype(slot, dtype, count);
    return ok ? KL_FAULT_NONE : KL_FAULT_DTYPE;
}

/* Returns KL_FAULT_FIELDS if an argument's flags name a record other than the one that fitted last.
 */
KL_INLINE kl_fault kl_bind_fields(const kl_slot *slot, uint32_t flags) {
    uint32_t number = flags >> KL_ARG_RECORD_SHIFT;
    bool is_new = number && kl_slot_has_fields(slot) &&
                  number != atomic_load_explicit(&slot->record_taken, memory_order_relaxed);
    return KL_UNLIKELY(is_new) ? KL_FAULT_FIELDS : KL_FAULT_NONE;
}

KL_INLINE kl_fault kl_bind_array(const kl_slot *slot, const kl_array_facts *array,
                                 kl_value *value) {
    value->address = array->first; /* argument/fields.h may overrule a fault */
    bool is_strided = array->flags & KL_ARG_STRIDED;
    kl_fault fault = kl_bind_dtype(slot, array->dtype, array->count);
    if (KL_UNLIKELY(fault) && !(fault == KL_FAULT_PARTIAL && is_strided))
        return fault;
    if (!array->is_contiguous && !is_strided)
        return KL_FAULT_STRIDES;
    if (KL_UNLIKELY(kl_slot_needs_shape(slot)) && !is_strided && array->count && array->ndim > 1 &&
        !kl_rows_fit(slot, array->dtype, array->shape, array->ndim))
        return KL_FAULT_ROWS;
    if (KL_UNLIKELY(array->first & (slot->element_align - 1)) && array->count)
        return KL_FAULT_ALIGNMENT;
    if (array->flags & KL_ARG_READ_ONLY && slot->is_written)
        return KL_FAULT_READ_ONLY;
    return kl_bind_fields(slot, array->flags);
}

#endif
