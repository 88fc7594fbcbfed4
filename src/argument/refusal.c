/* The messages that refuse an argument. Each has this shape:
 *
 *     cannot launch scale(float*, int): argument 1 has the wrong element type
 *       expected: float32 array, for a parameter of type float*
 *       received: float64 array of shape (1024,) on cuda:0
 *       fix: convert the array to float32                                        */
#include "argument/packing.h"

#include <inttypes.h>
#include <stdio.h>

kl_argument_name kl_name_argument(const kl_slot *slot, size_t index) {
    kl_argument_name name;
    const kl_leaf *leaf = slot->leaf;
    size_t number = (leaf ? leaf->param : index) + 1;
    if (leaf && *leaf->path)
        snprintf(name.text, sizeof name.text, "field %.200s of argument %zu", leaf->path, number);
    else
        snprintf(name.text, sizeof name.text, "argument %zu", number);
    return name;
}

static bool is_array_member(const kl_slot *slot) {
    return slot->leaf && slot->leaf->is_array;
}

static const char *verb_for(const kl_callee *callee) {
    return callee->is_function ? "call" : "launch";
}

static void add_expected_array(kl_buf *out, const kl_slot *slot) {
    switch (slot->target) {
    case KL_TARGET_ANY:
        kl_buf_puts(out, "an array");
        return;
    case KL_TARGET_RECORD:
        if (slot->element_size)
            kl_buf_printf(out, "an array whose structured dtype has %zu bytes", slot->element_size);
        else
            kl_buf_puts(out, "an array with a structured dtype");
        return;
    case KL_TARGET_INTEGER:
        kl_buf_printf(out, "int%d or uint%d array", slot->dtype.bits, slot->dtype.bits);
        return;
    case KL_TARGET_GROUP:
        if (slot->lanes == 2 && slot->dtype.code == KL_DTYPE_FLOAT && slot->dtype.bits >= 32)
            kl_buf_printf(out, "complex%d array, or ", slot->dtype.bits * 2);
        kl_dtype_add_name(out, slot->dtype);
        kl_buf_printf(out, " array in whole groups of %d", slot->lanes);
        return;
    case KL_TARGET_EXACT:
        kl_dtype_add_name(out, slot->dtype);
        kl_buf_puts(out, " array");
        return;
    }
}

static void add_expected_rows(kl_buf *out, const kl_slot *slot, kl_dtype dtype) {
    int64_t shape[KL_MAX_ROW_SIZES];
    int32_t count = 0;
    uint64_t inner = kl_dtype_size(dtype);
    for (size_t i = 0; i < KL_MAX_ROW_SIZES && slot->row_sizes[i]; inner = slot->row_sizes[i++])
        if (slot->row_sizes[i] > inner)
            shape[KL_MAX_ROW_SIZES - ++count] = (int64_t)(slot->row_sizes[i] / inner);
    kl_buf_puts(out, "a flat array, or one whose shape ends in ");
    kl_shape_add_text(out, shape + KL_MAX_ROW_SIZES - count, count);
    kl_buf_puts(out, slot->takes_wider_rows ? " or a multiple of that" : "");
}

static void add_expected(kl_buf *out, const char *noun, const kl_slot *slot, kl_fault fault) {
    if (fault == KL_FAULT_STRIDES)
        kl_buf_puts(out, "a C-contiguous array");
    else if (is_array_member(slot))
        kl_buf_printf(out, "a list, or a host array of that type and shape");
    else if (slot->leaf &&
             (fault == KL_FAULT_EXTENTS || fault == KL_FAULT_LAYOUT || fault == KL_FAULT_INDEX))
        kl_view_add_expected(out, slot->leaf->view, fault);
    else if (fault == KL_FAULT_FIELDS)
        kl_buf_puts(out, "the fields of the C++ type");
    else if (fault == KL_FAULT_ALIGNMENT)
        kl_buf_printf(out, "an array that starts at a multiple of %zu bytes", slot->element_align);
    else if (fault == KL_FAULT_READ_ONLY)
        kl_buf_printf(out, "an array that the %s may write", noun);
    else if (slot->kind == KL_SLOT_POINTER)
        add_expected_array(out, slot);
    else if (slot->kind == KL_SLOT_INTEGER && slot->dtype.code == KL_DTYPE_BOOL)
        kl_buf_puts(out, "a bool, 0 or 1");
    else if (slot->kind == KL_SLOT_INTEGER)
        kl_buf_printf(out, "an integer from %" PRId64 " to %" PRIu64, slot->min, slot->max);
    else if (slot->kind == KL_SLOT_REAL)
        kl_buf_puts(out, "a real number");
    else if (slot->kind == KL_SLOT_COMPLEX)
        kl_buf_puts(out, "a number");
    else if (slot->kind == KL_SLOT_STRUCT && slot->leaf && !slot->leaf->is_whole &&
             kl_field_is_bytes(atomic_load(&slot->type)))
        kl_buf_printf(out, "its %zu bytes", slot->size);
    else if (slot->kind == KL_SLOT_STRUCT)
        kl_buf_printf(out, "a %s, or a NumPy record, ctypes.Structure or bytes of %zu bytes",
                      slot->target == KL_TARGET_GROUP ? "list" : "dict", slot->size);
    else
        kl_buf_printf(out, "%sa NumPy or ctypes scalar of %zu bytes",
                      slot->size == sizeof(void *) ? "an array, or " : "", slot->size);
}

static void add_float(kl_buf *out, double number) {
    size_t start = out->size;
    kl_buf_printf(out, "%.15g", number);
    if (!strpbrk(kl_buf_text(out) + start, ".,en"))
        kl_buf_puts(out, ".0");
}

static void add_received(kl_buf *out, const kl_arg *arg, kl_fault fault) {
    kl_layout layout;
    switch (arg->kind) {
    case KL_ARG_TENSOR:
        kl_buf_puts(out, arg->flags & KL_ARG_MAPPED ? "a tensor map of a " : "");
        kl_buf_puts(out, arg->flags & KL_ARG_READ_ONLY ? "read-only " : "");
        kl_tensor_add_text(out, arg->as.tensor);
        if (fault == KL_FAULT_ALIGNMENT && kl_tensor_layout(arg->as.tensor, &layout))
            kl_buf_printf(out, ", at address %#" PRIxPTR, layout.first);
        return;
    case KL_ARG_POINTER:
        kl_buf_puts(out, arg->as.pointer ? "a pointer" : "None, the null pointer");
        return;
    case KL_ARG_INT:
        kl_buf_printf(out, "the integer %" PRId64, arg->as.i);
        return;
    case KL_ARG_UINT:
        kl_buf_printf(out, "the integer %" PRIu64, arg->as.u);
        return;
    case KL_ARG_FLOAT:
        kl_buf_puts(out, arg->flags & KL_ARG_WIDE ? "an integer near " : "the float ");
        add_float(out, arg->as.f);
        return;
    case KL_ARG_COMPLEX:
        kl_buf_printf(out, "the complex number %g%+gj", arg->as.c.real, arg->as.c.imag);
        return;
    case KL_ARG_BYTES:
        kl_buf_printf(out, "%zu bytes%s", arg->as.bytes.size, arg->as.bytes.data ? "" : " at NULL");
        return;
    case KL_ARG_FIELDS:
        kl_buf_puts(out, "the fields of a struct");
        return;
    case KL_ARG_FOREIGN:
        kl_buf_puts(out, ((const kl_foreign *)arg->as.pointer)->received);
        return;
    default:
        kl_buf_printf(out, "a kl_arg of unknown kind %" PRIu32, arg->kind);
    }
}

void kl_arg_add_text(kl_buf *out, const kl_arg *arg) {
    add_received(out, arg, KL_FAULT_NONE);
}

static const char *fix_for_kind(const kl_slot *slot, const kl_arg *arg) {
    bool is_integer = arg->kind == KL_ARG_INT || arg->kind == KL_ARG_UINT;
    if (arg->flags & KL_ARG_MAPPED)
        return "declare the parameter as const __grid_constant__ CUtensorMap, or pass the map's "
               ".array";
    if (slot->kind == KL_SLOT_STRUCT && slot->size == sizeof(kl_tensor_map) &&
        arg->kind == KL_ARG_TENSOR)
        return "for a CUtensorMap, pass kl.tensor_map(array, box); else one record, or the array's "
               ".tobytes()";
    if (slot->kind == KL_SLOT_UNKNOWN)
        return "give the kernel's types with module.kernel(name, signature=\"...\"), or pass a "
               "typed scalar such as numpy.int32(1)";
    if (slot->kind == KL_SLOT_POINTER && is_integer)
        return "check the order of the arguments; pass None for null, or kl.pointer(address) for "
               "an address";
    if (slot->kind == KL_SLOT_INTEGER && arg->kind == KL_ARG_FLOAT)
        return "round it to an integer first, as int(x) or // does";
    if (slot->kind == KL_SLOT_STRUCT && arg->kind == KL_ARG_TENSOR)
        return "pass a dict of its fields, one record, or the array's .tobytes()";
    if (slot->kind != KL_SLOT_POINTER && arg->kind == KL_ARG_TENSOR)
        return "check the order of the arguments; for an array of one number, pass its .item()";
    return "check the order of the arguments, and pass what the parameter takes";
}

static bool is_in_fortran_order(const kl_tensor *tensor) {
    uint64_t stride = 1;
    for (int32_t i = 0; i < tensor->ndim; stride *= (uint64_t)tensor->shape[i++])
        if (!tensor->strides || (tensor->shape[i] != 1 && (uint64_t)tensor->strides[i] != stride))
            return false;
    return true;
}

static void add_fix(kl_buf *out, const char *noun, const kl_slot *slot, const kl_arg *arg,
                    kl_fault fault) {
    static const char *const fixes[] = {
        [KL_FAULT_RANGE] = "pass a value in that range, or give the parameter a wider type",
        [KL_FAULT_SIZE] = "match the C++ type's fields and padding; a NumPy dtype needs align=True",
        [KL_FAULT_INVALID] = "pass an ordinary dense array, whose elements are in memory",
        [KL_FAULT_PARTIAL] = "pad the array, or pass only its whole groups",
        [KL_FAULT_ROWS] = "pass that shape, or a .reshape(-1) if the code runs across the rows",
        [KL_FAULT_FIELDS] = "use the dtype below; if the bytes are right, pass a view as that",
        [KL_FAULT_STRIDES] = "pass a contiguous copy, or opt out with kl.strided(array)",
        [KL_FAULT_ALIGNMENT] = "pass a copy, or slice the array at a multiple of the element",
        [KL_FAULT_READ_ONLY] = "pass a writable array, or make the parameter a pointer to const",
    };
    const kl_view *view = slot->leaf ? slot->leaf->view : NULL;
    if (is_array_member(slot)) {
        kl_buf_puts(out, "pass a list of its elements, such as an array's .tolist()");
    } else if (view && kl_view_fix(view, fault)) {
        kl_buf_puts(out, kl_view_fix(view, fault));
    } else if (fault == KL_FAULT_STRIDES && is_in_fortran_order(arg->as.tensor)) {
        kl_buf_printf(out,
                      "it is in Fortran order, so pass array.T if the %s reads it column by "
                      "column; otherwise pass a contiguous copy, or opt out with kl.strided(array)",
                      noun);
    } else if (fault == KL_FAULT_KIND) {
        kl_buf_puts(out, fix_for_kind(slot, arg));
    } else if (fault != KL_FAULT_DTYPE) {
        kl_buf_puts(out, fixes[fault]);
    } else if (slot->target == KL_TARGET_RECORD && !slot->element_size) {
        kl_buf_puts(out,
                    "view the array with such a dtype; if the type is an enum or wraps a number, "
                    "say which with signature=\"...\"");
    } else if (slot->target == KL_TARGET_RECORD) {
        kl_buf_puts(out,
                    "view the array with such a dtype (NumPy needs align=True), or pass "
                    "kl.pointer(address); a struct of like numbers also takes rows of as many");
    } else if (slot->target == KL_TARGET_GROUP && !slot->is_complex) {
        kl_buf_printf(
            out, "if the %s only loads the bytes as vectors, pass the array's .view() as ", noun);
        kl_dtype_add_name(out, slot->dtype);
        kl_buf_puts(out, "; otherwise convert it");
    } else {
        kl_buf_puts(out, "convert the array to ");
        kl_dtype_add_name(out, slot->is_complex
                                   ? (kl_dtype){KL_DTYPE_COMPLEX, slot->dtype.bits * 2, 1}
                                   : slot->dtype);
        kl_buf_printf(out, ", or compile the %s for the array's type", noun);
    }
}

static void add_opening(kl_buf *out, const kl_callee *callee, const char *name,
                        const char *problem) {
    kl_buf_printf(out, "cannot %s %s: %s %s\n  expected: ", verb_for(callee), callee->title, name,
                  problem);
}

kl_error *kl_callee_refuse_argument(const kl_callee *callee, size_t index, const kl_arg *arg,
                                    kl_fault fault) {
    static const char *const problems[] = {
        [KL_FAULT_KIND] = "has the wrong type",
        [KL_FAULT_RANGE] = "is out of range",
        [KL_FAULT_SIZE] = "has the wrong size",
        [KL_FAULT_INVALID] = "is not a usable array",
        [KL_FAULT_DTYPE] = "has the wrong element type",
        [KL_FAULT_PARTIAL] = "is not a whole number of elements",
        [KL_FAULT_ROWS] = "has the wrong shape",
        [KL_FAULT_FIELDS] = "has the wrong fields",
        [KL_FAULT_STRIDES] = "is not contiguous",
        [KL_FAULT_ALIGNMENT] = "is misaligned",
        [KL_FAULT_READ_ONLY] = "is read-only",
        [KL_FAULT_EXTENTS] = "has the wrong shape",
        [KL_FAULT_LAYOUT] = "has the wrong strides",
        [KL_FAULT_INDEX] = "is too large",
    };
    const kl_slot *slot = &callee->slots[index];
    const kl_leaf *leaf = slot->leaf;
    const char *type =
        leaf && leaf->view ? leaf->view->type : callee->signature->params[index].type;
    const char *noun = callee->is_function ? "function" : "kernel";
    const kl_foreign *foreign = arg->kind == KL_ARG_FOREIGN ? arg->as.pointer : &(kl_foreign){0};
    kl_buf text = {0};
    add_opening(&text, callee, kl_name_argument(slot, index).text,
                foreign->problem ? foreign->problem : problems[fault]);
    if (fault == KL_FAULT_ROWS && !is_array_member(slot))
        add_expected_rows(&text, slot, arg->as.tensor->dtype);
    else
        add_expected(&text, noun, slot, fault);
    kl_buf_printf(&text, ", for a %s of %stype%s%s\n  received: ",
                  leaf && *leaf->path ? "field" : "parameter", type ? "" : "unknown ",
                  type ? " " : "", type ? type : "");
    add_received(&text, arg, fault);
    kl_buf_puts(&text, "\n  fix: ");
    if (foreign->fix)
        kl_buf_puts(&text, foreign->fix);
    else
        add_fix(&text, noun, slot, arg, fault);
    return kl_error_from_buf(KL_ERROR_ARGUMENT, &text);
}

kl_error *kl_refuse_place(const char *title, const char *name, const kl_arg *arg,
                          const char *expected, const char *fix) {
    kl_buf text = {0};
    add_opening(&text, &(kl_callee){.title = title}, name, "is on the wrong device");
    kl_buf_printf(&text, "%s\n  received: ", expected);
    kl_tensor_add_text(&text, arg->as.tensor);
    kl_buf_printf(&text, "\n  fix: %s", fix);
    return kl_error_from_buf(KL_ERROR_ARGUMENT, &text);
}

kl_error *kl_callee_refuse_count(const kl_callee *callee, const char *note, size_t count) {
    size_t expected = callee->signature->count;
    return kl_error_new(
        KL_ERROR_ARGUMENT,
        "cannot %s %s: wrong number of arguments\n  expected: %zu argument%s%s\n"
        "  received: %zu\n  fix: pass one for each parameter, in order and not in a tuple",
        verb_for(callee), callee->title, expected, expected == 1 ? "" : "s", note, count);
}

kl_error *kl_refuse_unknown_kind(const char *verb, const char *name, size_t index) {
    return kl_error_new(KL_ERROR_ARGUMENT,
                        "cannot %s %s: argument %zu has an unknown kind or flag; make it "
                        "with one of the kl_arg_ functions",
                        verb, name, index + 1);
}

kl_error *kl_refuse_count(const char *title, size_t expected, size_t count) {
    kl_callee callee = {.title = title, .signature = &(kl_signature){.count = expected}};
    return kl_callee_refuse_count(&callee, "", count);
}
