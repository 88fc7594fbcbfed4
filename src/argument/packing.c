#include "argument/packing.h"

bool kl_callee_needs_packing(const kl_callee *callee, const kl_buf *form) {
    return kl_slots_have_view(callee->slots, callee->signature->count) || !kl_form_is_flat(form);
}

void *kl_packings_find(kl_packings *list, const kl_buf *form) {
    const kl_packing *packing = atomic_load_explicit(list, memory_order_acquire);
    while (packing && (packing->form_size != form->size ||
                       memcmp(packing->form, kl_buf_text(form), form->size) != 0))
        packing = packing->next;
    return packing ? packing->variant : NULL;
}

void kl_packings_add(kl_packings *list, kl_packing *packing, void *variant) {
    packing->variant = variant;
    packing->next = atomic_load(list);
    atomic_store_explicit(list, packing, memory_order_release);
}

static kl_fault bind_array_member(const kl_slot *slot, const kl_arg *arg, void **param) {
    const kl_tensor *tensor = arg->as.tensor;
    kl_layout layout;
    if (!kl_tensor_layout(tensor, &layout) || tensor->device.type != KL_MEMORY_HOST ||
        arg->flags & KL_ARG_MAPPED)
        return KL_FAULT_KIND;
    kl_array_facts array = {
        layout.first,         layout.count, tensor->dtype, arg->flags & ~(uint32_t)KL_ARG_STRIDED,
        layout.is_contiguous, tensor->ndim, tensor->shape};
    kl_fault fault = kl_bind_array(slot, &array, &(kl_value){0});
    *param = (void *)layout.first;
    return layout.size == slot->size || (fault && fault != KL_FAULT_FIELDS) ? fault : KL_FAULT_SIZE;
}

/* The view's own rules take the place of those for strides. They go before a fault that
 * argument/fields.h may overrule. */
static kl_fault bind_view(const kl_slot *slot, kl_arg arg, kl_value *value, void **param,
                          kl_extent *extent) {
    const kl_view *view = slot->leaf->view;
    arg.flags &= ~(uint32_t)KL_ARG_STRIDED;
    arg.flags |= view->layout == KL_VIEW_SPAN ? 0 : KL_ARG_STRIDED;
    kl_fault fault = kl_bind(slot, &arg, value, param, extent);
    bool may_pass =
        !fault || fault == KL_FAULT_FIELDS ||
        (fault == KL_FAULT_DTYPE && slot->target == KL_TARGET_RECORD &&
         kl_dtype_size(arg.as.tensor->dtype) && arg.as.tensor->dtype.code != KL_DTYPE_RECORD);
    int64_t integers[2 * KL_MAX_VIEW_RANK];
    kl_fault own = may_pass ? kl_view_fit(view, &arg, integers) : KL_FAULT_NONE;
    return own ? own : fault;
}

kl_fault kl_bind_leaf(const kl_slot *slot, const kl_arg *arg, kl_value *value, void **param,
                      kl_extent *extent) {
    const kl_leaf *leaf = slot->leaf;
    if (leaf && leaf->view)
        return bind_view(slot, *arg, value, param, extent);
    if (!leaf || !leaf->is_array || arg->kind == KL_ARG_BYTES)
        return kl_bind(slot, arg, value, param, extent);
    *extent = (kl_extent){0, 0};
    return arg->kind == KL_ARG_TENSOR ? bind_array_member(slot, arg, param) : KL_FAULT_KIND;
}

/* The machine is little-endian, so a narrower integer is the first bytes of a wider one. */
static void pack_leaf(const kl_slot *slot, const kl_arg *arg, const char *from, char *param) {
    const kl_leaf *leaf = slot->leaf;
    char *to = param + leaf->offset;
    if (leaf->view) {
        int64_t integers[2 * KL_MAX_VIEW_RANK];
        kl_view_fit(leaf->view, arg, integers);
        for (size_t i = 0; i < leaf->view->count; i++)
            memcpy(to + leaf->view->offsets[i], &integers[i], kl_dtype_size(leaf->view->index));
        to += leaf->view->pointer_offset;
    }
    if (!leaf->bit_count)
        memcpy(to, from, slot->size);
    for (unsigned i = 0, bit = leaf->bit_offset; i < leaf->bit_count; i++, bit++)
        to[bit / 8] = (char)(to[bit / 8] | (from[i / 8] >> i % 8 & 1) << bit % 8);
}

/* A reference is passed as the address of its struct, which follows the parameters. */
void **kl_pack(kl_arena *arena, const kl_packing *packing, const kl_arg *args,
               void *const *leaves) {
    size_t count = packing->whole.signature->count;
    void **params = kl_arena_alloc(arena, 2 * count, sizeof *params);
    if (!params)
        return NULL;
    void **data = params + count;
    for (size_t i = 0; i < packing->signature.count; i++)
        if (packing->slots[i].leaf->is_whole)
            params[packing->slots[i].leaf->param] = leaves[i];
    for (size_t i = 0; i < count; i++) {
        const kl_slot *slot = &packing->whole.slots[i];
        if (params[i])
            continue;
        size_t size = slot->is_reference ? slot->element_size : slot->size;
        char *room = kl_arena_alloc(arena, 1, size + slot->element_align);
        if (!room)
            return NULL;
        data[i] = room + -(uintptr_t)room % slot->element_align;
        params[i] = slot->is_reference ? &data[i] : data[i];
    }
    for (size_t i = 0; i < packing->signature.count; i++) {
        const kl_slot *slot = &packing->slots[i];
        if (!slot->leaf->is_whole)
            pack_leaf(slot, &args[i], leaves[i], data[slot->leaf->param]);
    }
    return params;
}
