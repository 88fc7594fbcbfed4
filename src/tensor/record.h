/* The layout of a struct as data, and whether two layouts give the same bytes one meaning.
 *
 * A type is a kl_field with no name at offset 0. The compiler's types live in an arena. Those that
 * callers give come from kl_record_define, which keeps each once under a number, so an argument can
 * carry one in its flags and a warm launch compares only that number. */
#ifndef KL_TENSOR_RECORD_H
#define KL_TENSOR_RECORD_H

#include "tensor/dtype.h"

/* What the compiler says of a member, beyond its kl_field. */
typedef struct kl_member {
    /* The element's type, or what a pointer points to, with no namespace, qualifier or bounds.
     * NULL if it was too large to read. */
    const char *type;
    bool is_pointer;
    bool is_const, is_volatile; /* these and target describe what a pointer points to */
    kl_field target;
} kl_member;

/* The members of base classes and of anonymous unions count as the struct's own. */
struct kl_record {
    uint64_t size;
    const kl_field *fields;
    size_t count;
    uint32_t number; /* 0 unless it comes from kl_record_define */
    unsigned depth;  /* of the records inside it */
    bool has_big_endian;

    /* Only the compiler's types have these. Behind a member's pointer, members are zeroed. */
    const kl_member *members; /* one for each field */
    const char *name;         /* with no namespace */
    const char *mangled_base; /* the first base class, if NVIDIA's compilers describe it */
    bool is_polymorphic;      /* it has virtual functions or bases, for which it has no field */
};

enum {
    KL_FIELD_IN_UNION = 0x100, /* only the compiler's types have this flag */
    KL_MAX_RECORD_DEPTH = 32,
    KL_ARG_RECORD_SHIFT = 12, /* the flags of a kl_arg have its record's number from this bit on */
};

/* No type is larger, so sizes in bits cannot overflow. */
#define KL_MAX_RECORD_SIZE ((uint64_t)1 << 40)

static inline uint32_t kl_arg_record_number(const kl_arg *arg) {
    return arg->flags >> KL_ARG_RECORD_SHIFT;
}

/* NULL if no record has this number. */
const kl_record *kl_record_of_number(uint32_t number);

/* In bytes: one element of a field, and all of it. The second is over KL_MAX_RECORD_SIZE for a
 * shape that is negative or too large. */
uint64_t kl_field_item_size(const kl_field *field);
uint64_t kl_field_size(const kl_field *field);

/* Whether the field is bytes of no known meaning, which fit anything. */
static inline bool kl_field_is_bytes(const kl_field *field) {
    return !field->record && field->dtype.code == KL_DTYPE_RECORD;
}

/* record_fit.c */

/* Whether the first `size` bytes mean in `given` what they do in `wanted`. If they do
 * not, it appends the first difference to why. docs/structs.md has the rules. */
bool kl_type_fits(const kl_field *wanted, const kl_field *given, uint64_t size, bool is_sign_free,
                  kl_buf *why);

/* record_text.c */

/* Appends "float32[2][3]", or "{float32 x at 0, int32 id at 4} of 8 bytes". */
void kl_type_add_layout(kl_buf *out, const kl_field *type);
/* Appends what numpy.dtype takes to make one element of the type. */
void kl_type_add_numpy(kl_buf *out, const kl_field *type);

#endif
