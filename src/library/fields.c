/* Learns the layout of structs. The library is built once more, with debug information, and that
 * build is read but never loaded. A kernel has a stub on the host with the same parameters. */
#include "library/library.h"

#include "base/text.h"
#include "compile/deps.h"
#include "library/build/tools.h"
#include "symbol/spelling.h"

/* One option, such as -Wl,-s,--gc-sections, may hold several linker flags. */
static void add_unless_it_strips(const char *option, kl_strings *out) {
    if (!kl_starts_with(option, "-Wl,")) {
        kl_strings_add(out, option);
        return;
    }
    kl_strings words = {0};
    kl_strings_split(&words, option + strlen("-Wl,"), ',');
    for (const char *const *word = kl_strings_argv(&words); *word; word++)
        if (!kl_equal(*word, "-s") && !kl_equal(*word, "-S") && !kl_starts_with(*word, "--strip-"))
            kl_strings_addf(out, "-Wl,%s", *word);
    kl_strings_free(&words);
}

/* -O1 keeps each function in one piece, and apart from others that have the same code. */
static kl_error *add_options(const kl_recipe *recipe, kl_recipe *debug) {
    kl_tools tools = {0};
    kl_error *err = kl_tools_find(recipe, &tools);
    kl_strings_add_all(&debug->host_options, kl_strings_argv(&recipe->host_options));
    kl_strings_split(&debug->host_options,
                     "-g2 -gdwarf-4 -gno-split-dwarf -fno-debug-types-section -O1 -fno-inline -w",
                     ' ');
    if (tools.is_clang)
        kl_strings_add(&debug->host_options, "-fstandalone-debug");
    kl_tools_free(&tools);
    for (const char *const *at = kl_strings_argv(&recipe->link_options); *at; at++)
        add_unless_it_strips(*at, &debug->link_options);
    kl_strings_add(&debug->link_options, "-Wl,--compress-debug-sections=none");
    return err;
}

/* Lists the names that a build needs to contain the symbol. An addition's name is built alone, so
 * that the cost does not grow with their number. A kernel with no entry needs all the names. */
static void add_names(const kl_library *library, const char *symbol, kl_strings *names) {
    const kl_recipe *recipe = library->recipe;
    size_t count = recipe->names.count;
    for (size_t i = 0; i < library->function_count; i++) {
        const kl_host_function *function = library->functions[i];
        if (!function->entry || !kl_symbol_same(function->symbol, symbol))
            continue;
        if (atomic_load(&function->binding)->dso->earlier && *function->entry->asked) {
            kl_strings_add(names, function->entry->asked);
            return;
        }
        count = recipe->built_names;
        break;
    }
    for (size_t i = 0; i < count; i++)
        kl_strings_add(names, recipe->names.items[i]);
}

static kl_error *build_for_debugging(kl_library *library, const char *symbol, kl_built *out) {
    const kl_buf *stored = &library->dso->built.deps;
    kl_reader deps = kl_reader_over(stored->data, stored->size);
    const char *changed = kl_deps_changed(&deps, true);
    if (changed && !kl_is_file(changed)) /* the source is no longer at hand */
        return NULL;
    if (changed)
        return kl_dso_check_headers(library->dso);
    kl_recipe debug = *library->recipe;
    debug.host_options = debug.link_options = debug.names = (kl_strings){0};
    add_names(library, symbol, &debug.names);
    kl_error *err = add_options(library->recipe, &debug);
    if (!err)
        err = kl_build_run(&debug, out);
    library->compiler_ran |= !err && !out->from_cache;
    kl_strings_free(&debug.host_options);
    kl_strings_free(&debug.link_options);
    kl_strings_free(&debug.names);
    return err;
}

kl_error *kl_library_debug_types(void *context, const char *symbol, kl_debug_types *out) {
    kl_library *library = context;
    *out = (kl_debug_types){0};
    if (!library->recipe)
        return NULL;
    size_t failures = kl_alloc_failures();
    kl_built built = {0};
    kl_arena arena = {0};
    pthread_mutex_lock(&library->lock);
    kl_error *err = build_for_debugging(library, symbol, &built);
    if (!err)
        *out = kl_debug_types_read(&arena, built.bytes.data, built.bytes.size, symbol);
    if (!(err = kl_error_if_alloc_failed(err, failures)))
        kl_arena_adopt(&library->arena, &arena);
    pthread_mutex_unlock(&library->lock);
    kl_arena_free(&arena);
    kl_built_free(&built);
    return err;
}

static kl_error *learn_types(kl_host_function *function) {
    kl_callee callee = kl_host_function_callee(function);
    kl_debug_types types;
    kl_error *err = kl_library_debug_types(function->library, function->symbol, &types);
    if (!err)
        kl_callee_take_types(&callee, types);
    return err;
}

kl_error *kl_host_function_judge(kl_host_function *function, size_t index, const kl_arg *arg,
                                 kl_fault fault) {
    kl_callee callee = kl_host_function_callee(function);
    bool needs_type = kl_slot_needs_type(&function->slots[index], arg, fault);
    return kl_callee_judge(&callee, index, arg, fault, needs_type ? learn_types(function) : NULL);
}

/* Needs the library's lock. A form that is refused leaves nothing behind. */
static kl_error *add_variant(kl_host_function *function, const kl_buf *form,
                             kl_host_function **out) {
    kl_callee callee = kl_host_function_callee(function);
    kl_arena arena = {0};
    kl_packing *packing = NULL;
    kl_error *err = kl_packing_plan(&arena, &callee, form, &packing);
    kl_host_function *flat = err ? NULL : kl_host_function_new_flat(&arena, function, packing);
    if (flat) {
        kl_arena_adopt(&function->library->arena, &arena);
        kl_packings_add(&function->packings, packing, flat);
        *out = flat;
    }
    kl_arena_free(&arena);
    return err || flat ? err : kl_error_no_memory();
}

kl_error *kl_host_function_flatten(kl_host_function *function, const kl_buf *form,
                                   kl_host_function **out) {
    kl_callee callee = kl_host_function_callee(function);
    kl_host_function *flat = kl_callee_needs_packing(&callee, form)
                                 ? kl_packings_find(&function->packings, form)
                                 : function;
    kl_error *err = !flat && kl_callee_needs_types(&callee) ? learn_types(function) : NULL;
    if (err)
        return kl_error_wrap(err, "cannot learn the members of the structs of %s", function->title);
    if (!flat) {
        pthread_mutex_lock(&function->library->lock);
        if (!(flat = kl_packings_find(&function->packings, form)))
            err = add_variant(function, form, &flat);
        pthread_mutex_unlock(&function->library->lock);
    }
    if (!err)
        *out = flat;
    return err;
}
