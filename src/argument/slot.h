/* Describes what each parameter accepts. A slot is planned once, so that a launch parses
 * nothing. */
#ifndef KL_ARGUMENT_SLOT_H
#define KL_ARGUMENT_SLOT_H

#include "symbol/signature.h"
#include "tensor/record.h"

typedef enum kl_slot_kind {
    KL_SLOT_POINTER,
    KL_SLOT_INTEGER, /* also bool, char and enums */
    KL_SLOT_REAL,
    KL_SLOT_COMPLEX,
    KL_SLOT_STRUCT,
    KL_SLOT_UNKNOWN,
} kl_slot_kind;

/* Says which arrays a pointer takes. */
typedef enum kl_target {
    KL_TARGET_ANY,     /* void, or a type that is not known */
    KL_TARGET_EXACT,   /* the dtype */
    KL_TARGET_INTEGER, /* the dtype, signed or not: char, and the addresses in a T** */
    KL_TARGET_GROUP,   /* a vector or complex type: `lanes` of the dtype make an element */
    KL_TARGET_RECORD,
} kl_target;

enum { KL_MAX_ROW_SIZES = 4 };

typedef struct kl_slot {
    kl_slot_kind kind;
    kl_target target;
    kl_dtype dtype; /* of the number, or of a component of the element; it has one lane */
    uint16_t lanes;
    bool is_complex; /* the element is a complex type, rather than a vector of two */
    bool is_written; /* a pointer to something that is not const */
    size_t size;
    size_t element_size; /* 0 if unknown */
    size_t element_align;
    int64_t min; /* the range of an integer */
    uint64_t max;
    /* The bytes that an array's last axes must span, innermost first, up to a 0: 16 and 48 for
     * float (*)[3][4] and for float4 (*)[3]. The last is that of all that the pointer points to. */
    uint32_t row_sizes[KL_MAX_ROW_SIZES];
    bool takes_wider_rows; /* a vector that kernels use to load any array in larger steps */
    bool is_view;          /* a span or an mdspan, which a flat variant takes an array for */
    bool is_reference;     /* to a struct, and not const */

    /* Only record_taken and type change after the slot is planned; argument/fields.h says how. */
    _Atomic uint32_t record_taken;  /* the number of the latest record that fitted */
    _Atomic(const kl_field *) type; /* of the element; NULL until the compiler has been asked */

    const struct kl_leaf *leaf; /* NULL outside a flat variant; see argument/packing.h */
} kl_slot;

/* Returns whether the parameter takes records: it is a struct or a vector, or points to one. */
static inline bool kl_slot_has_fields(const kl_slot *slot) {
    return slot->kind == KL_SLOT_STRUCT || slot->target == KL_TARGET_RECORD ||
           slot->target == KL_TARGET_GROUP;
}

/* Returns whether an argument for the parameter may be a tree. */
static inline bool kl_slot_takes_tree(const kl_slot *slot) {
    return slot->kind == KL_SLOT_STRUCT || slot->kind == KL_SLOT_UNKNOWN || slot->is_reference;
}

static inline bool kl_slots_have_view(const kl_slot *slots, size_t count) {
    bool has = false;
    for (size_t i = 0; i < count; i++)
        has |= slots[i].is_view;
    return has;
}

/* Returns the size of the vector or array type that the parameter points to, or 0 for any other. */
static inline uint32_t kl_slot_row_size(const kl_slot *slot) {
    size_t last = 0;
    while (last + 1 < KL_MAX_ROW_SIZES && slot->row_sizes[last + 1])
        last++;
    return slot->row_sizes[last];
}

/* Works out what a parameter accepts. Returns false without memory. */
bool kl_slot_plan(const kl_param *param, kl_slot *out);
/* The same, with no regard for the element's name. If the element is a record, dtype is the number
 * or vector that it stands for, or zeros. */
void kl_slot_plan_as(const kl_param *param, kl_dtype dtype, kl_slot *out);
/* Makes the slot of a number of this dtype. */
void kl_slot_of_dtype(kl_dtype dtype, kl_slot *out);

#endif
