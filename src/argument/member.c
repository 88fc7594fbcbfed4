#include "argument/member.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdatomic.h>

/* Bytes of no known meaning have their size as a last axis. */
static int32_t count_axes(const kl_field *field) {
    return field->ndim - (kl_field_is_bytes(field) && field->ndim);
}

static const char *spell_bounds(kl_arena *arena, const kl_field *field) {
    const char *text = "";
    for (int32_t i = 0; i < count_axes(field); i++)
        text = kl_arena_printf(arena, "%s[%" PRId64 "]", text, field->shape[i]);
    return text;
}

const char *kl_member_spell(kl_arena *arena, const kl_field *field, const kl_member *member) {
    const char *bounds = spell_bounds(arena, field), *type = member->type;
    if (!member->is_pointer)
        return kl_arena_printf(arena, "%s%s", type, bounds);
    if (kl_equal(type, "function"))
        return kl_arena_printf(arena, "void (*%s)()", bounds);
    const char *qualifiers = kl_arena_printf(arena, "%s%s", member->is_const ? "const " : "",
                                             member->is_volatile ? "volatile " : "");
    if (kl_ends_with(type, "*"))
        return kl_arena_printf(arena, "%s%s*%s", type, member->is_const ? " const" : "", bounds);
    if (!count_axes(&member->target))
        return kl_arena_printf(arena, "%s%s*%s", qualifiers, type, bounds);
    return kl_arena_printf(arena, "%s%s (*%s) %s", qualifiers, type, bounds,
                           spell_bounds(arena, &member->target));
}

/* Debug information gives no namespaces, so the number types of CUTLASS and PyTorch are known by
 * their name together with that of their one member. Returns zeros for any other struct. */
static kl_dtype number_of_record(kl_arena *arena, const kl_record *record) {
    const char *only = record->count == 1 ? record->fields[0].name : NULL;
    const char *space = !only || !record->name      ? NULL
                        : kl_equal(only, "storage") ? "cutlass::"
                        : kl_equal(only, "x")       ? "c10::"
                        : kl_equal(only, "__x")     ? ""
                                                    : NULL;
    kl_dtype dtype;
    bool is_number =
        space && kl_dtype_of_cuda_type(kl_arena_printf(arena, "%s%s", space, record->name), &dtype);
    return is_number && kl_dtype_size(dtype) == record->size ? dtype : (kl_dtype){0};
}

static kl_class class_of(const kl_field *element, const char *type) {
    kl_dtype dtype = element->dtype;
    if (kl_ends_with(type, "*"))
        return KL_CLASS_POINTER;
    if (element->record || dtype.lanes > 1 || !kl_dtype_is_integer_or_bool(dtype))
        return KL_CLASS_RECORD;
    if (element->flags & KL_FIELD_ANY_SIGN)
        return KL_CLASS_CHAR;
    return dtype.code == KL_DTYPE_BOOL  ? KL_CLASS_BOOL
           : dtype.code == KL_DTYPE_INT ? KL_CLASS_INT
                                        : KL_CLASS_UINT;
}

/* Debug information gives no alignments, so only those of numbers and vectors are known. */
static size_t align_of(kl_dtype dtype) {
    enum { LARGEST = 16 };
    size_t size = kl_dtype_size(dtype) / (dtype.code == KL_DTYPE_COMPLEX ? 2 : 1);
    size &= -size;
    return size < LARGEST ? size : LARGEST;
}

/* The sign of an enum is not known, so it takes the values of both. */
static void narrow_range(const kl_field *field, const char *type, kl_slot *slot) {
    bool is_enum = field->flags & KL_FIELD_ANY_SIGN && !kl_equal(type, "char");
    if (slot->dtype.code == KL_DTYPE_BOOL || (!is_enum && !field->bit_count))
        return;
    unsigned bits = field->bit_count ? field->bit_count : slot->dtype.bits;
    uint64_t all = UINT64_MAX >> (64 - bits);
    bool is_signed = slot->min < 0;
    slot->max = is_signed && !is_enum ? all / 2 : all;
    slot->min = is_signed || is_enum ? -(int64_t)(all / 2) - 1 : 0;
}

void kl_member_plan(kl_arena *arena, const kl_field *field, const kl_member *member,
                    kl_param *param, kl_slot *slot) {
    bool is_array = count_axes(field) > 0, is_pointer = member->is_pointer && !is_array;
    kl_field *element = kl_arena_alloc(arena, 1, sizeof *element);
    if (!element)
        return;
    const kl_field *whole = is_pointer ? &member->target : field;
    int32_t axes = count_axes(whole);
    *element = (kl_field){.dtype = whole->dtype,
                          .flags = whole->flags & KL_FIELD_ANY_SIGN,
                          .record = whole->record,
                          .shape = whole->ndim > axes ? whole->shape + axes : NULL,
                          .ndim = whole->ndim - axes};
    kl_dtype number = element->record              ? number_of_record(arena, element->record)
                      : kl_field_is_bytes(element) ? (kl_dtype){0}
                                                   : element->dtype;
    const char *type = member->is_pointer && is_array ? "void*" : member->type;
    size_t size = kl_field_size(element);
    *param = (kl_param){.size = is_pointer ? sizeof(void *) : size,
                        .is_pointer = is_pointer || is_array,
                        .is_const = is_array || member->is_const,
                        .element = size ? class_of(element, type) : KL_CLASS_VOID,
                        .element_size = size,
                        .element_align = is_array ? 1 : align_of(number)};
    /* An array member is planned as a pointer to all of it, for the rules about shapes. */
    param->type = is_array ? kl_arena_printf(arena, "T (*) %s", spell_bounds(arena, field))
                           : kl_member_spell(arena, field, member);
    kl_slot_plan_as(param, number, slot);
    atomic_init(&slot->type, element);
    if (slot->kind == KL_SLOT_INTEGER)
        narrow_range(field, type, slot);
    if (is_array) {
        param->type = kl_member_spell(arena, field, member);
        param->is_pointer = false;
        slot->size = param->size = kl_field_size(field);
        slot->kind = KL_SLOT_STRUCT;
    }
}
