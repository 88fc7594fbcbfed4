#include "argument/fields.h"

#include "argument/packing.h"

static const kl_field any_bytes = {.dtype = {KL_DTYPE_RECORD, 8, 1}};

/* The compiler need not be asked about CUDA's vector and complex types. */
static bool is_users_struct(const kl_slot *slot) {
    return slot->target == KL_TARGET_RECORD;
}

/* A record of the wrong size is refused anyway, but its message shows the layouts too. */
static bool is_about_fields(const kl_slot *slot, const kl_arg *arg, kl_fault fault) {
    return kl_arg_record_number(arg) && kl_slot_has_fields(slot) &&
           (fault == KL_FAULT_FIELDS || fault == KL_FAULT_DTYPE || fault == KL_FAULT_SIZE);
}

/* Returns how many of an array's last axes are as large as the struct, or 0. */
static int32_t count_row_axes(const kl_slot *slot, const kl_tensor *tensor) {
    int64_t count = 1, wanted = (int64_t)(slot->element_size / kl_dtype_size(tensor->dtype));
    for (int32_t d = tensor->ndim - 1; d >= 0 && tensor->shape[d] <= wanted / count; d--) {
        bool is_dense = !tensor->strides || tensor->strides[d] == count || tensor->shape[d] == 1;
        if (!tensor->shape[d] || (!is_dense && tensor->shape[0]))
            break;
        if ((count *= tensor->shape[d]) * kl_dtype_size(tensor->dtype) == slot->element_size)
            return tensor->ndim - d;
    }
    return 0;
}

/* Returns whether the argument is an array of numbers with such axes. An array of any shape may
 * stand for structs of one number. */
static bool may_be_rows(const kl_slot *slot, const kl_arg *arg, kl_fault fault) {
    if (fault != KL_FAULT_DTYPE || slot->kind != KL_SLOT_POINTER || !is_users_struct(slot) ||
        !slot->takes_wider_rows || arg->as.tensor->dtype.code == KL_DTYPE_RECORD)
        return false;
    size_t size = kl_dtype_size(arg->as.tensor->dtype);
    return size == slot->element_size || (size && count_row_axes(slot, arg->as.tensor));
}

/* A row has one axis, or those of the struct's only member. A view gives all but one to its shape.
 */
static bool has_axes_of(const kl_slot *slot, const kl_field *type, const kl_tensor *tensor) {
    int32_t count = count_row_axes(slot, tensor);
    const kl_field *only = type->record && type->record->count == 1 ? type->record->fields : NULL;
    return count <= 1 || (only && only->ndim == count && !(slot->leaf && slot->leaf->view) &&
                          !memcmp(only->shape, tensor->shape + tensor->ndim - count,
                                  (size_t)count * sizeof *only->shape));
}

/* Returns whether all of a type's bytes are numbers of this dtype. */
static bool is_all(const kl_field *type, kl_dtype dtype) {
    if (!type->record)
        return !type->bit_count && type->dtype.code == dtype.code &&
               type->dtype.bits == dtype.bits && !(type->flags & KL_FIELD_ANY_SIGN);
    uint64_t size = 0;
    for (size_t i = 0; i < type->record->count; i++) {
        const kl_field *field = &type->record->fields[i];
        if (field->offset > size || !is_all(field, dtype))
            return false;
        uint64_t end = field->offset + kl_field_size(field);
        size = end > size ? end : size;
    }
    return size == type->record->size;
}

/* Applies the rules that kl_bind did not reach, as to an array of the structs. A view has checked
 * the strides itself. */
static kl_fault bind_rows(const kl_slot *slot, const kl_arg *arg) {
    kl_layout layout;
    kl_dtype dtype;
    if (!kl_tensor_layout(arg->as.tensor, &layout) || !kl_dtype_record(slot->element_size, &dtype))
        return KL_FAULT_DTYPE;
    bool is_contiguous = layout.is_contiguous || (slot->leaf && slot->leaf->view);
    kl_array_facts array = {layout.first, layout.count, dtype, arg->flags, is_contiguous, 0, NULL};
    return kl_bind_array(slot, &array, &(kl_value){0});
}

static bool lacks_type(const kl_slot *slot) {
    return is_users_struct(slot) && !atomic_load(&slot->type);
}

bool kl_slot_needs_type(const kl_slot *slot, const kl_arg *arg, kl_fault fault) {
    return lacks_type(slot) && (is_about_fields(slot, arg, fault) || may_be_rows(slot, arg, fault));
}

bool kl_callee_needs_types(const kl_callee *callee) {
    bool needs = false;
    for (size_t i = 0; i < callee->signature->count; i++)
        needs |= lacks_type(&callee->slots[i]);
    return needs;
}

static bool has_size_of(const kl_slot *slot, const kl_field *type) {
    return !slot->element_size || kl_field_size(type) == slot->element_size;
}

void kl_callee_take_types(const kl_callee *callee, kl_debug_types types) {
    for (size_t i = 0; i < callee->signature->count; i++) {
        kl_slot *slot = (kl_slot *)&callee->slots[i];
        bool is_known =
            types.count == callee->signature->count && has_size_of(slot, &types.items[i]);
        atomic_store(&slot->type, is_known ? &types.items[i] : &any_bytes);
    }
}

static kl_field type_of(const kl_slot *slot) {
    if (is_users_struct(slot)) {
        const kl_field *type = atomic_load(&slot->type);
        return type ? *type : any_bytes;
    }
    kl_dtype dtype = slot->dtype;
    if (dtype.bits < 8) /* no field is narrower than a byte */
        return (kl_field){.dtype = {KL_DTYPE_UINT, (uint8_t)(dtype.bits * slot->lanes), 1}};
    if (slot->is_complex)
        return (kl_field){.dtype = {KL_DTYPE_COMPLEX, (uint8_t)(dtype.bits * 2), 1}};
    return (kl_field){.dtype = {dtype.code, dtype.bits, slot->lanes}};
}

void kl_type_add_advice(kl_buf *out, const kl_field *wanted, const kl_field *given,
                        const char *difference) {
    if (!kl_field_is_bytes(wanted)) {
        kl_buf_puts(out, "\n  in C++: ");
        kl_type_add_layout(out, wanted);
    }
    if (given->record) {
        kl_buf_puts(out, "\n  given:  ");
        kl_type_add_layout(out, given);
    }
    if (*difference)
        kl_buf_printf(out, "\n  difference: %s", difference);
    if (!kl_field_is_bytes(wanted)) {
        kl_buf_puts(out, "\n  dtype that fits: numpy.dtype(");
        kl_type_add_numpy(out, wanted);
        kl_buf_putc(out, ')');
    }
}

static uint64_t element_size_of(const kl_arg *arg) {
    return arg->kind == KL_ARG_TENSOR ? kl_dtype_size(arg->as.tensor->dtype) : arg->as.bytes.size;
}

kl_error *kl_callee_judge(const kl_callee *callee, size_t index, const kl_arg *arg, kl_fault fault,
                          kl_error *unknown) {
    kl_slot *slot = (kl_slot *)&callee->slots[index];
    bool has_rows = may_be_rows(slot, arg, fault);
    if (unknown && (fault == KL_FAULT_FIELDS || has_rows))
        return kl_error_append(kl_error_wrap(unknown, "cannot compare the fields of %s of %s",
                                             kl_name_argument(slot, index).text, callee->title),
                               "\n  Bytes, or a view of dtype V%zu, are passed without that.",
                               slot->element_size);
    kl_error_free(unknown);
    kl_field wanted = type_of(slot);
    if (has_rows && is_all(&wanted, arg->as.tensor->dtype) &&
        has_axes_of(slot, &wanted, arg->as.tensor) && !(fault = bind_rows(slot, arg)))
        return NULL;
    if (!is_about_fields(slot, arg, fault))
        return kl_callee_refuse_argument(callee, index, arg, fault);
    const kl_record *record = kl_record_of_number(kl_arg_record_number(arg));
    if (!record || record->size != element_size_of(arg))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "%s of %s comes with a kl_record that is not of its size\n"
                            "  fix: define the record with the size of one element",
                            kl_name_argument(slot, index).text, callee->title);
    kl_field given = {.record = record};
    kl_buf difference = {0}, advice = {0};
    bool fits = kl_type_fits(&wanted, &given, record->size, false, &difference) &&
                fault == KL_FAULT_FIELDS &&
                (kl_field_is_bytes(&wanted) || kl_field_size(&wanted) == record->size);
    kl_error *err = NULL;
    if (fits) {
        atomic_store(&slot->record_taken, record->number);
    } else {
        kl_type_add_advice(&advice, &wanted, &given, kl_buf_text(&difference));
        err = kl_callee_refuse_argument(callee, index, arg, fault);
        err = kl_error_append(err, "%s", kl_buf_text(&advice));
    }
    kl_buf_free(&difference);
    kl_buf_free(&advice);
    return err;
}
