#include "module/operator_facts.h"

#include "compile/built.h"
#include "module/dispatch.h"

typedef struct outline {
    kl_arena *arena;
    kl_slot *slots; /* NULL before the first kernel */
    size_t count;
    bool differ;
} outline;

static void merge(outline *o, const kl_slot *slots, size_t count) {
    if (!o->slots) {
        o->slots = (void *)kl_arena_copy(o->arena, slots, count * sizeof *slots);
        o->count = count;
        return;
    }
    o->differ |= count != o->count;
    for (size_t i = 0; !o->differ && i < count; i++) {
        kl_slot *shared = &o->slots[i];
        bool is_pointer = shared->kind == KL_SLOT_POINTER;
        o->differ = is_pointer != (slots[i].kind == KL_SLOT_POINTER) ||
                    (is_pointer && shared->is_written != slots[i].is_written);
        if (shared->kind != slots[i].kind)
            shared->kind = KL_SLOT_UNKNOWN;
        if (!kl_dtype_equal(shared->dtype, slots[i].dtype))
            shared->dtype = (kl_dtype){0};
    }
}

static void merge_instance(outline *o, const kl_kernel *kernel) {
    size_t count = kernel->signature.count;
    kl_slot *slots = (void *)kl_arena_copy(o->arena, kernel->slots, count * sizeof *slots);
    for (size_t i = 0; slots && i < count; i++)
        if (slots[i].is_view)
            slots[i] = kl_slot_of_view(o->arena, kernel->signature.params[i].type);
    if (slots)
        merge(o, slots, count);
}

/* A declaration tells whether a parameter points to const, even if its type is not yet known. */
static kl_slot read_use(kl_arena *arena, const kl_template_use *use) {
    if (use->is_view)
        return kl_slot_of_view(arena, use->text);
    kl_slot slot = {.kind = KL_SLOT_UNKNOWN};
    kl_signature parsed = {0};
    if (kl_signature_parse(arena, use->text, &parsed) && parsed.count == 1) {
        kl_param_complete(parsed.params);
        arena->failed |= !kl_slot_plan(parsed.params, &slot);
    }
    if (use->deduction == KL_DEDUCES_POINTER)
        return (kl_slot){.kind = KL_SLOT_POINTER, .is_written = true};
    if (slot.kind == KL_SLOT_STRUCT)
        slot.kind = KL_SLOT_UNKNOWN;
    return slot;
}

static void merge_dispatch(outline *o, const kl_dispatch *dispatch) {
    for (size_t i = 0; i < dispatch->instances.count; i++)
        merge_instance(o, dispatch->instances.items[i]);
    for (const kl_choice *c = dispatch->choices; c && !dispatch->template_count; c = c->next)
        merge_instance(o, c->kernel);
    for (size_t i = 0; i < dispatch->template_count; i++) {
        const kl_template *template = &dispatch->templates[i];
        kl_slot *slots = kl_arena_alloc(o->arena, template->use_count, sizeof *slots);
        for (size_t n = 0; slots && n < template->use_count; n++)
            slots[n] = read_use(o->arena, &template->uses[n]);
        if (slots)
            merge(o, slots, template->use_count);
    }
}

kl_error *kl_kernel_outline(kl_kernel *kernel, kl_arena *arena, kl_slot **slots, size_t *count) {
    outline o = {.arena = arena};
    if (kernel->dispatch)
        merge_dispatch(&o, kernel->dispatch);
    else
        merge(&o, kernel->slots, kernel->signature.count);
    if (arena->failed)
        return kl_error_no_memory();
    if (o.differ || !o.slots)
        return kl_error_new(
            KL_ERROR_ARGUMENT,
            "the kernels named %s do not all take and write the same arrays\n  fix: "
            "look one up with all its template arguments",
            kernel->title);
    for (size_t i = 0; !kernel->dispatch && i < o.count; i++)
        if (o.slots[i].kind == KL_SLOT_UNKNOWN)
            return kl_error_new(
                KL_ERROR_ARGUMENT,
                "the type of parameter %zu of %s is unknown\n  fix: give the types, "
                "with module.kernel(name, signature=\"...\")",
                i + 1, kernel->title);
    *slots = o.slots;
    *count = o.count;
    return NULL;
}
