#include "argument/slot.h"

#include "argument/view.h"
#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static kl_dtype plain_dtype(const kl_param *param) {
    static const uint8_t codes[] = {
        [KL_CLASS_BOOL] = KL_DTYPE_BOOL,
        [KL_CLASS_CHAR] = CHAR_MIN < 0 ? KL_DTYPE_INT : KL_DTYPE_UINT,
        [KL_CLASS_INT] = KL_DTYPE_INT,
        [KL_CLASS_UINT] = KL_DTYPE_UINT,
        [KL_CLASS_FLOAT] = KL_DTYPE_FLOAT,
        [KL_CLASS_POINTER] = KL_DTYPE_UINT,
    };
    return (kl_dtype){codes[param->element], (uint8_t)(param->element_size * 8), 1};
}

static void plan_plain(const kl_param *param, kl_slot *slot) {
    slot->dtype = plain_dtype(param);
    bool any_sign = param->element == KL_CLASS_CHAR || param->element == KL_CLASS_POINTER;
    slot->target = any_sign ? KL_TARGET_INTEGER : KL_TARGET_EXACT;
    slot->kind = param->element == KL_CLASS_FLOAT ? KL_SLOT_REAL : KL_SLOT_INTEGER;
    unsigned bits = slot->dtype.bits;
    bool is_signed = slot->dtype.code == KL_DTYPE_INT;
    unsigned value_bits = param->element == KL_CLASS_BOOL ? 1 : bits - is_signed;
    slot->max = value_bits >= 64 ? UINT64_MAX : ((uint64_t)1 << value_bits) - 1;
    slot->min = !is_signed ? 0 : bits >= 64 ? INT64_MIN : -(int64_t)slot->max - 1;
}

static void plan_cuda_type(kl_dtype dtype, kl_slot *slot) {
    slot->is_complex = dtype.code == KL_DTYPE_COMPLEX;
    if (slot->is_complex)
        dtype = (kl_dtype){KL_DTYPE_FLOAT, dtype.bits / 2, 2};
    slot->dtype = (kl_dtype){dtype.code, dtype.bits, 1};
    slot->lanes = dtype.lanes;
    slot->target = dtype.lanes > 1 ? KL_TARGET_GROUP : KL_TARGET_EXACT;
    if (slot->is_complex)
        slot->kind = KL_SLOT_COMPLEX;
    else if (dtype.lanes == 1 && !kl_dtype_is_integer(dtype) &&
             (dtype.bits > 16 || kl_dtype_narrow(dtype, 0, &(uint16_t){0})))
        slot->kind = KL_SLOT_REAL;
}

/* The compiler writes the bounds of what a pointer points to at the end: "float (*) [3][4]". */
static void plan_rows(const char *type, kl_slot *slot) {
    size_t count = 0;
    uint64_t size = slot->element_size;
    if (slot->lanes > 1)
        slot->row_sizes[count++] = (uint32_t)size;
    const char *bounds = strrchr(type, ')'), *end = type + strlen(type);
    bool has_bounds = bounds && kl_ends_with(bounds, "]") &&
                      bounds[1 + strspn(bounds + 1, " ")] == '[' && slot->target != KL_TARGET_ANY &&
                      !strstr(type, "**)");
    for (const char *open; has_bounds && (open = memrchr(bounds, '[', (size_t)(end - bounds)));
         end = open) {
        uint64_t length = strtoull(open + 1, NULL, 10);
        if (!length || !size || length > UINT32_MAX / size)
            break;
        size *= length;
        count -= count == KL_MAX_ROW_SIZES;
        slot->row_sizes[count++] = (uint32_t)size;
    }
    /* A struct takes rows of numbers too, and so needs an array's shape. */
    if (slot->target == KL_TARGET_RECORD && !has_bounds && size <= UINT32_MAX)
        slot->row_sizes[0] = (uint32_t)size;
    slot->takes_wider_rows = !has_bounds && slot->lanes != 3;
}

void kl_slot_plan_as(const kl_param *param, kl_dtype dtype, kl_slot *out) {
    kl_slot slot = {.kind = KL_SLOT_UNKNOWN,
                    .lanes = 1,
                    .is_written = !param->is_const,
                    .size = param->size,
                    .element_size = param->element_size,
                    .element_align = param->element_align ? param->element_align : 1};
    if (param->element == KL_CLASS_RECORD) {
        slot.kind = KL_SLOT_STRUCT;
        slot.target = KL_TARGET_RECORD;
        if (dtype.bits)
            plan_cuda_type(dtype, &slot);
    } else if (param->element != KL_CLASS_UNKNOWN && param->element != KL_CLASS_VOID) {
        plan_plain(param, &slot);
    }
    if (param->is_pointer) {
        slot.kind = KL_SLOT_POINTER;
        plan_rows(param->type ? param->type : "", &slot);
    }
    *out = slot;
}

bool kl_slot_plan(const kl_param *param, kl_slot *out) {
    kl_buf name = {0};
    if (param->element == KL_CLASS_RECORD && param->type)
        kl_type_add_element(&name, param->type);
    kl_dtype dtype;
    bool is_number = kl_dtype_of_cuda_type(kl_buf_text(&name), &dtype) &&
                     kl_dtype_size(dtype) == param->element_size;
    kl_slot_plan_as(param, is_number ? dtype : (kl_dtype){0}, out);
    out->is_view = !param->is_pointer && kl_is_view_type(kl_buf_text(&name));
    out->is_reference = param->is_pointer && out->target == KL_TARGET_RECORD && param->type &&
                        kl_ends_with(param->type, "&") && !kl_ends_with(param->type, "const&") &&
                        !kl_ends_with(param->type, "&&") && !kl_ends_with(param->type, "*&");
    bool ok = !name.failed;
    kl_buf_free(&name);
    return ok;
}

void kl_slot_of_dtype(kl_dtype dtype, kl_slot *out) {
    kl_param param = {.element = dtype.code == KL_DTYPE_BOOL  ? KL_CLASS_BOOL
                                 : dtype.code == KL_DTYPE_INT ? KL_CLASS_INT
                                                              : KL_CLASS_UINT,
                      .element_size = kl_dtype_size(dtype)};
    *out = (kl_slot){.lanes = 1, .size = param.element_size};
    if (dtype.code == KL_DTYPE_BOOL || kl_dtype_is_integer(dtype))
        plan_plain(&param, out);
    else
        plan_cuda_type(dtype, out);
}
