#include "module/flat.h"

#include "module/debug_types.h"
#include "module/dispatch.h"

kl_kernel *kl_kernel_recall_flat(kl_kernel *kernel, const kl_buf *form) {
    kl_callee callee = kl_kernel_callee(kernel);
    return kl_callee_needs_packing(&callee, form) ? kl_packings_find(&kernel->packings, form)
                                                  : kernel;
}

/* Needs the module's lock. A form that is refused leaves nothing behind. */
static kl_error *add_variant(kl_kernel *kernel, const kl_buf *form, kl_kernel **out) {
    kl_callee callee = kl_kernel_callee(kernel);
    kl_arena arena = {0};
    kl_packing *packing = NULL;
    kl_kernel *flat = kl_arena_alloc(&arena, 1, sizeof *flat);
    kl_error *err = flat ? kl_packing_plan(&arena, &callee, form, &packing) : kl_error_no_memory();
    if (!err) {
        *flat = (kl_kernel){.module = kernel->module,
                            .name = kernel->name,
                            .symbol = kernel->symbol,
                            .title = kernel->title,
                            .signature = packing->signature,
                            .slots = packing->slots,
                            .base = kernel->base,
                            .packing = packing};
        kl_arena_adopt(&kernel->module->arena, &arena);
        kl_packings_add(&kernel->packings, packing, flat);
        *out = flat;
    }
    kl_arena_free(&arena);
    return err;
}

kl_error *kl_kernel_flatten(kl_kernel *kernel, const kl_buf *form, kl_kernel **out) {
    kl_kernel *flat = kl_kernel_recall_flat(kernel, form);
    kl_callee callee = kl_kernel_callee(kernel);
    kl_error *err = !flat && kl_callee_needs_types(&callee) ? kl_kernel_learn_types(kernel) : NULL;
    if (err)
        return kl_error_wrap(err, "cannot learn the members of the structs of %s", kernel->title);
    if (!flat) {
        kl_module_lock(kernel->module);
        if (!(flat = kl_packings_find(&kernel->packings, form)))
            err = add_variant(kernel, form, &flat);
        kl_module_unlock(kernel->module);
    }
    if (!err)
        *out = flat;
    return err;
}

kl_error *kl_kernel_choose(kl_kernel *kernel, const kl_buf *form, const kl_arg *leaves,
                           kl_kernel **out) {
    if (!kernel->dispatch) {
        *out = kernel;
        return NULL;
    }
    kl_arg *args = KL_SCRATCH(form->size, sizeof *args);
    if (!args)
        return kl_error_no_memory();
    size_t count = 0, leaf = 0;
    for (const char *start = kl_buf_text(form), *at = start; at < start + form->size;) {
        args[count++] = kl_form_is_leaf(at) ? leaves[leaf] : kl_arg_fields(NULL, 0);
        at = kl_form_skip(at, &leaf);
    }
    kl_error *err = kl_dispatch_choose(kernel->dispatch, args, count, out);
    kl_scratch_free(form->size, args);
    return err;
}
