#include "module/dispatch.h"

#include "argument/bind.h"
#include "base/text.h"
#include "compile/built.h"
#include "resolve/instance.h"

static kl_dtype dtype_of(const kl_arg *arg) {
    return arg->kind == KL_ARG_TENSOR && arg->as.tensor ? arg->as.tensor->dtype : (kl_dtype){0};
}

kl_slot kl_slot_of_view(kl_arena *arena, const char *type) {
    const char *element = strchr(type, '<') + 1;
    kl_signature parsed = {0};
    kl_slot slot = {.kind = KL_SLOT_POINTER, .is_written = true};
    kl_strings items = {0};
    kl_split_list(element, (size_t)(strrchr(type, '>') - element), &items);
    const char *pointer = kl_arena_printf(arena, "%s*", items.count ? items.items[0] : "void");
    arena->failed |= items.failed;
    kl_strings_free(&items);
    if (kl_signature_parse(arena, pointer, &parsed) && parsed.count == 1) {
        kl_param_complete(parsed.params);
        arena->failed |= !kl_slot_plan(parsed.params, &slot);
    }
    return slot;
}

/* Rates how closely a parameter fits an array of this dtype. Returns -1 if it refuses the array. */
static int rate_array(const kl_slot *slot, kl_dtype dtype) {
    if (slot->kind != KL_SLOT_POINTER)
        return slot->kind == KL_SLOT_UNKNOWN || slot->kind == KL_SLOT_STRUCT ? 0 : -1;
    if (kl_bind_dtype(slot, dtype, 0))
        return -1;
    if (slot->target == KL_TARGET_EXACT && kl_is_bool_for_bytes(slot, dtype))
        return 1;
    if (slot->target == KL_TARGET_GROUP)
        return dtype.code != KL_DTYPE_COMPLEX && dtype.lanes == 1 ? 1 : 2 + slot->is_complex;
    return slot->target == KL_TARGET_ANY ? 0 : slot->target == KL_TARGET_EXACT ? 3 : 2;
}

static int rate(const kl_kernel *kernel, const kl_arg *args, size_t count) {
    int total = kernel->signature.count == count ? 0 : -1;
    kl_arena arena = {0};
    for (size_t i = 0; total >= 0 && i < count; i++) {
        kl_slot view;
        const kl_slot *slot = &kernel->slots[i];
        if (slot->is_view) {
            view = kl_slot_of_view(&arena, kernel->signature.params[i].type);
            slot = &view;
        }
        int own = dtype_of(&args[i]).bits ? rate_array(slot, dtype_of(&args[i])) : 0;
        total = own < 0 ? own : total + own;
    }
    kl_arena_free(&arena);
    return total;
}

static kl_error *refuse(const kl_dispatch *dispatch, const kl_arg *args, size_t count,
                        kl_candidates listed, bool is_ambiguous) {
    kl_buf text = {0};
    kl_buf_printf(&text, "cannot launch %s: %s", dispatch->name,
                  is_ambiguous ? "these arguments leave its name ambiguous"
                               : "none of its instantiations takes these arguments");
    kl_candidates_add_text(&text, is_ambiguous ? "it may be" : "expected one of", listed);
    kl_buf_printf(&text, "\n  received: %zu argument%s", count, count == 1 ? "" : "s");
    for (size_t i = 0; i < count; i++) {
        if (args[i].kind != KL_ARG_TENSOR && args[i].kind != KL_ARG_FOREIGN)
            continue;
        kl_buf_printf(&text, "\n    argument %zu: ", i + 1);
        kl_arg_add_text(&text, &args[i]);
    }
    kl_buf_puts(&text, is_ambiguous ? "\n  fix: look the kernel up with all its template arguments"
                                    : "\n  fix: pass arrays of the types that one of them takes, "
                                      "or build the instantiation that you need");
    return kl_error_from_buf(is_ambiguous ? KL_ERROR_NOT_FOUND : KL_ERROR_ARGUMENT, &text);
}

/* Of kernels that fit equally, C++ takes the one that is no template. */
static void break_tie(kl_candidates *tied) {
    const kl_candidate *winner = NULL;
    size_t count = 0;
    for (size_t i = 0; i < tied->count; i++) {
        if (!kl_ends_with(tied->items[i]->name, ">")) {
            winner = tied->items[i];
            count++;
        }
    }
    if (count == 1) {
        tied->items[0] = winner;
        tied->count = 1;
    }
}

/* Picks the kernel that the arrays fit best. If only one takes this many arguments, it is picked,
 * and its launch reports any misfit. A kernel never wins only because its types are unknown. */
static kl_error *pick(const kl_dispatch *dispatch, kl_kernels kernels, const kl_arg *args,
                      size_t count, kl_kernel **out) {
    kl_candidates all = {kl_calloc(2 * kernels.count + 1, sizeof(kl_candidate *)), kernels.count};
    if (!all.items)
        return kl_error_no_memory();
    kl_candidates best = {all.items + all.count, 0};
    int top = 0;
    size_t rivals = 0;
    for (size_t i = 0; i < kernels.count; i++) {
        kl_kernel *kernel = kernels.items[i];
        all.items[i] = &kernel->candidate;
        if (kernel->signature.count == count) {
            rivals++;
            *out = kernel;
        }
        int rating = rate(kernel, args, count);
        best.count = rating > top ? 0 : best.count;
        top = rating > top ? rating : top;
        if (rating == top)
            best.items[best.count++] = &kernel->candidate;
    }
    kl_error *err =
        dispatch->template_count
            ? NULL
            : kl_instances_keep_settled(&best, (kl_clues){dispatch->name, false, args, all});
    if (top)
        break_tie(&best);
    if (best.count == 1 && top)
        *out = best.items[0]->object;
    else if (!err && rivals != 1)
        err = refuse(dispatch, args, count, best.count > 1 ? best : all, best.count > 1);
    kl_free(all.items);
    return err;
}

static kl_error *try_types(const kl_dispatch *dispatch, const kl_template *template,
                           const kl_arg *args, const kl_type_weight *weights, kl_kernel **out) {
    kl_buf name = {0}, params = {0};
    kl_error *err = kl_deduce(dispatch, template, args, weights, &name, &params);
    if (!err)
        err = kl_module_find_whole(dispatch->module, name.data, params.data, out);
    kl_buf_free(&name);
    kl_buf_free(&params);
    return err;
}

/* A type that the template is not specialised for is only a preference. If the compiler refuses it,
 * as atomicAdd does unsigned long, the usual type is tried. The first error is the one to show. */
static kl_error *instantiate(const kl_dispatch *dispatch, const kl_template *template,
                             const kl_arg *args, const kl_type_weight *weights, kl_kernel **out) {
    kl_type_weight firm[KL_CXX_COUNT];
    for (size_t i = 0; i < KL_CXX_COUNT; i++)
        firm[i] = weights[i] == KL_WEIGHT_SPECIALISED ? weights[i] : KL_WEIGHT_UNUSED;
    kl_error *err = try_types(dispatch, template, args, weights, out);
    if ((kl_error_code(err) == KL_ERROR_COMPILE || kl_error_code(err) == KL_ERROR_NOT_FOUND) &&
        memcmp(firm, weights, sizeof firm) != 0) {
        kl_error *second = try_types(dispatch, template, args, firm, out);
        kl_error_free(second ? second : err);
        err = second ? err : NULL;
    }
    if (kl_error_code(err) == KL_ERROR_NOT_FOUND) {
        kl_error *refusal =
            kl_error_new(KL_ERROR_ARGUMENT, "cannot launch %s with these arrays: %s",
                         dispatch->name, kl_error_message(err));
        kl_error_free(err);
        err = refusal;
    }
    return err;
}

/* Of overloaded templates, those that cannot take the arguments are passed over. */
static kl_error *choose_from_templates(const kl_dispatch *dispatch, const kl_arg *args,
                                       size_t count, kl_kernel **out) {
    kl_type_weight weights[KL_CXX_COUNT];
    kl_error *first = kl_deduce_weights(dispatch, args, count, weights);
    if (first)
        return first;
    kl_kernels made = {
        kl_calloc(dispatch->instances.count + dispatch->template_count, sizeof(kl_kernel *)), 0};
    if (!made.items)
        return kl_error_no_memory();
    for (size_t i = 0; i < dispatch->instances.count; i++)
        if (rate(dispatch->instances.items[i], args, count) >= 0)
            made.items[made.count++] = dispatch->instances.items[i];
    for (size_t i = 0; i < dispatch->template_count; i++) {
        const kl_template *template = &dispatch->templates[i];
        if (template->use_count != count || template->param_count < dispatch->given_count)
            continue;
        kl_kernel *kernel = NULL;
        kl_error *err = instantiate(dispatch, template, args, weights, &kernel);
        if (first)
            kl_error_free(err);
        first = first ? first : err;
        if (!err && !(made.count && made.items[made.count - 1] == kernel))
            made.items[made.count++] = kernel;
    }
    kl_error *err = made.count ? pick(dispatch, made, args, count, out)
                    : first
                        ? first
                        : kl_refuse_count(dispatch->name, dispatch->templates->use_count, count);
    if (made.count)
        kl_error_free(first);
    kl_free(made.items);
    return err;
}

/* Templates that were read from the written text are first looked up again in the live text. */
static kl_error *choose(const kl_dispatch *dispatch, const kl_arg *args, size_t count,
                        kl_kernel **out) {
    if (!dispatch->template_count)
        return pick(dispatch, dispatch->instances, args, count, out);
    kl_dispatch confirmed = *dispatch;
    kl_query q = {0};
    kl_error *err = dispatch->is_provisional
                        ? kl_module_find_templates(dispatch->module, dispatch->name, &q)
                        : NULL;
    if (q.template_count) {
        confirmed.templates = q.templates;
        confirmed.template_count = q.template_count;
    }
    if (!err)
        err = choose_from_templates(&confirmed, args, count, out);
    kl_query_free(&q);
    return err;
}

kl_kernel *kl_dispatch_recall_args(const kl_dispatch *dispatch, const kl_arg *args, size_t count) {
    kl_dtype *dtypes = KL_SCRATCH(count, sizeof *dtypes);
    for (size_t i = 0; dtypes && i < count; i++)
        dtypes[i] = dtype_of(&args[i]);
    kl_kernel *kernel = dtypes ? kl_dispatch_recall(dispatch, dtypes, count) : NULL;
    kl_scratch_free(count, dtypes);
    return kernel;
}

/* Without memory the choice is simply made again next time. */
static void remember(kl_dispatch *dispatch, const kl_arg *args, size_t count, kl_kernel *kernel) {
    kl_choice *choice =
        kl_arena_alloc(&dispatch->module->arena, 1, sizeof *choice + count * sizeof(kl_dtype));
    if (!choice)
        return;
    *choice = (kl_choice){atomic_load(&dispatch->choices), kernel, count};
    for (size_t i = 0; i < count; i++)
        choice->dtypes[i] = dtype_of(&args[i]);
    atomic_store_explicit(&dispatch->choices, choice, memory_order_release);
}

kl_error *kl_dispatch_choose(kl_dispatch *dispatch, const kl_arg *args, size_t count,
                             kl_kernel **out) {
    kl_kernel *kernel = kl_dispatch_recall_args(dispatch, args, count);
    kl_error *err = NULL;
    if (!kernel) {
        size_t failures = kl_alloc_failures();
        kl_module_lock(dispatch->module);
        err = choose(dispatch, args, count, &kernel);
        if (!(err = kl_error_if_alloc_failed(err, failures)))
            remember(dispatch, args, count, kernel);
        kl_module_unlock(dispatch->module);
    }
    if (!err)
        *out = kernel;
    return err;
}
