/* A library as a scope for the resolver. Its candidates are the host functions in its table and the
 * kernels in its device code. What it merely exports is a second scope, in foreign.c. */
#include "library/library.h"

#include "base/text.h"
#include "module/lookup.h"
#include "resolve/instance.h"

typedef struct lookup {
    kl_library *library;
    bool wants_function, wants_kernel;
    kl_error *module_error; /* why the device code could not be read */
    bool is_checked;        /* a build has chosen the source for this spelling */
} lookup;

static kl_error *find_whole(void *library, const char *name, const char *types, kl_kernel **out);

static bool is_wanted(const lookup *l, const kl_host_function *f) {
    return f->entry && (f->entry->is_kernel ? l->wants_kernel : l->wants_function);
}

static bool has_entry_named(const kl_query *q, bool is_kernel) {
    const lookup *l = q->scope.context;
    for (size_t i = 0; i < l->library->function_count; i++) {
        const kl_host_function *f = l->library->functions[i];
        if (is_wanted(l, f) && f->entry->is_kernel == is_kernel &&
            (kl_equal(f->symbol, q->spelling) ||
             (strstr(f->name, q->identifier) && kl_canonical_compare_start(q->name, f->name))))
            return true;
    }
    return false;
}

static const kl_strings *table_names(const kl_query *q, kl_table_names list) {
    return &((const lookup *)q->scope.context)->library->dso->table.names[list];
}

static bool is_declared(const kl_query *q, kl_table_names list) {
    const kl_strings *names = table_names(q, list);
    for (size_t i = 0; i < names->count; i++)
        if (kl_names_share_identifier(names->items[i], q->name))
            return true;
    return false;
}

/* Only the table knows by which names the kernels were asked for. */
static void list_kernels(kl_query *q, kl_library *library) {
    kl_module *module = library->module;
    kl_module_lock(module);
    for (size_t i = 0; i < library->function_count; i++) {
        const kl_table_entry *entry = library->functions[i]->entry;
        if (!entry || !entry->is_kernel || !*entry->asked || !strstr(entry->asked, q->identifier))
            continue;
        kl_kernel *kernel = kl_module_kernel_of_symbol(module, module->kernel_count, entry->symbol);
        if (kernel && kl_ends_with(kernel->name, ">"))
            kl_candidate_note_asked(&module->arena, &kernel->candidate, entry->asked);
    }
    for (size_t i = 0; i < module->kernel_count; i++)
        kl_query_add(q, &module->kernels[i]->candidate);
    kl_module_unlock(module);
}

/* Reading the device code starts CUDA, so it is skipped if only host functions have the name. */
static kl_error *list(kl_query *q) {
    lookup *l = q->scope.context;
    kl_library *library = l->library;
    for (size_t i = 0; l->wants_function && i < library->function_count; i++) {
        const kl_host_function *f = library->functions[i];
        if (f->original == f && f->entry && !f->entry->is_kernel)
            kl_query_add(q, &f->candidate);
    }
    bool is_kernel = has_entry_named(q, true);
    bool may_be_instance = q->types && is_declared(q, KL_TEMPLATES);
    if (!l->wants_kernel || !(library->module || kl_dso_has_device_code(library->dso)) ||
        (!is_kernel && !may_be_instance && has_entry_named(q, false)))
        return NULL;
    kl_error *err = kl_library_open_module(library);
    if (!err)
        list_kernels(q, library);
    if (is_kernel)
        return err;
    l->module_error = err;
    return NULL;
}

/* The table has only the names of templates. Dispatch needs their declarations too, so the module
 * gets the sources' live text. */
static kl_error *scan_kernel_templates(kl_query *q, kl_library *library) {
    kl_module *module = library->module;
    kl_buf text = {0};
    kl_error *err = library->has_live_text ? NULL : kl_dso_check_headers(library->dso);
    if (!err && !library->has_live_text)
        err = kl_build_live_text(library->recipe, &library->compiler_ran, &text);
    kl_module_lock(module);
    if (!err && !library->has_live_text) {
        module->live_text = kl_arena_strdup(&module->arena, kl_buf_text(&text));
        library->has_live_text = module->live_text != NULL;
    }
    const char *live = library->has_live_text ? module->live_text : "";
    kl_module_unlock(module);
    kl_query_scan_templates(q, live);
    kl_buf_free(&text);
    return err;
}

/* A name without template arguments means a host function's template only if nothing else fits. */
static kl_error *declare(kl_query *q) {
    lookup *l = q->scope.context;
    const kl_strings *later = table_names(q, KL_LATER_FUNCTIONS);
    for (size_t i = 0; l->wants_function && i < later->count; i++)
        kl_query_add_uncompiled(q, later->items[i]);
    bool is_function = q->uncompiled || (q->named.count && !q->named.items[0]->is_kernel);
    if (is_function && !q->has_arguments)
        return NULL;
    kl_error *err = NULL;
    if (l->wants_kernel && l->library->recipe && l->library->module && is_declared(q, KL_TEMPLATES))
        err = scan_kernel_templates(q, l->library);
    const kl_strings *templates = table_names(q, KL_TEMPLATES);
    for (size_t i = 0; (q->has_arguments || !q->named.count) && i < templates->count; i++)
        kl_query_add_template(q, templates->items[i]);
    return err;
}

/* Gives what was compiled for just this spelling, or NULL. */
static kl_error *find_asked(lookup *l, const char *asked, const kl_candidate **out) {
    kl_library *library = l->library;
    const kl_host_function *f = NULL;
    for (size_t i = 0; !f && *asked && i < library->function_count; i++)
        if (is_wanted(l, library->functions[i]) &&
            kl_equal(library->functions[i]->entry->asked, asked))
            f = library->functions[i];
    l->is_checked = f != NULL;
    *out = f && !f->entry->is_kernel ? &f->original->candidate : NULL;
    if (!f || *out)
        return NULL;
    kl_error *err = kl_library_open_module(library);
    if (err)
        return err;
    kl_module_lock(library->module);
    const kl_kernel *kernel =
        kl_module_kernel_of_symbol(library->module, library->module->kernel_count, f->symbol);
    kl_module_unlock(library->module);
    *out = kernel ? &kernel->candidate : NULL;
    return NULL;
}

/* Whether the table says that the sources define something with the name's identifier. */
static bool is_in_table(const kl_query *q) {
    return is_declared(q, KL_TEMPLATES) || is_declared(q, KL_LATER_FUNCTIONS) ||
           has_entry_named(q, false) || has_entry_named(q, true);
}

/* The table lists every definition but the members of class templates. */
static kl_error *instantiate(kl_query *q, const char *name, const kl_candidate **out) {
    lookup *l = q->scope.context;
    const char *asked = q->types ? kl_arena_printf(&q->scratch, "%s(%s)", name, q->types) : name;
    kl_error *err = NULL;
    if (!kl_strings_has(&l->library->recipe->names, asked) &&
        (is_in_table(q) || strstr(name, "::")))
        err = kl_library_instantiate(l->library, asked);
    if (!err)
        err = find_asked(l, asked, out);
    if (err || *out)
        return err;
    return kl_error_because(KL_REASON_UNDEFINED,
                            kl_error_new(KL_ERROR_NOT_FOUND, "no source defines %s", asked));
}

static void explain(kl_query *q, kl_strings *templates, kl_buf *advice) {
    const lookup *l = q->scope.context;
    kl_strings_add_all(templates, kl_strings_argv(table_names(q, KL_TEMPLATES)));
    if (l->module_error)
        kl_buf_printf(advice, "\n  as for kernels: %s", kl_error_message(l->module_error));
    else if (l->wants_kernel && l->library->module)
        kl_module_add_left_out(l->library->module, advice);
}

static kl_query query_of(lookup *l, const char *name, const char *signature) {
    const kl_recipe *recipe = l->library->recipe;
    kl_scope scope = {.context = l,
                      .noun = !l->wants_kernel    ? "host function"
                              : l->wants_function ? "function or kernel"
                                                  : "kernel",
                      .path = recipe && !recipe->output ? "the library" : l->library->path,
                      .is_strict = recipe != NULL,
                      .list = list,
                      .declare = declare,
                      .instantiate = recipe ? instantiate : NULL,
                      .explain = explain};
    return (kl_query){.scope = scope, .spelling = name, .given_types = signature};
}

/* One source's own instantiation says nothing of what the others define. A name that the resolver
 * finds ambiguous is checked too, since only the sources can tell the files. Takes over err. */
static kl_error *check_sources(const lookup *l, kl_query *q, kl_error *err) {
    kl_library *library = l->library;
    if (!library->recipe || library->recipe->source_count < 2 || l->is_checked)
        return err;
    const kl_candidate *c = err ? NULL : q->found;
    bool may_have_rival = c &&
                          !(kl_starts_with(c->symbol, "_Z") && kl_equal(c->symbol, q->spelling)) &&
                          (is_declared(q, KL_TEMPLATES) || is_declared(q, KL_LATER_FUNCTIONS));
    bool are_twins = kl_error_reason(err) == KL_REASON_AMBIGUOUS && q->named.count > 1;
    if (!may_have_rival && !are_twins)
        return err;
    const char *name = c ? c->name : q->name;
    if (q->types)
        name = kl_arena_printf(&q->scratch, "%s(%s)", name, q->types);
    else if (c && q->is_whole) /* the arrays have chosen among the overloads */
        name = c->title;
    kl_error *other = kl_library_check_rivals(library, name);
    bool is_better = !err || kl_error_reason(other) == KL_REASON_AMBIGUOUS;
    kl_error_free(is_better ? err : other);
    return is_better ? other : err;
}

/* If a result type is given and the table lacks the name, the exports are searched first. */
static kl_error *search(lookup *l, kl_query *q, kl_host_function **exported) {
    kl_error *err = q->given_types ? kl_query_read(q) : find_asked(l, q->spelling, &q->found);
    if (!err && l->wants_function && q->result && !is_in_table(q))
        err = kl_library_find_exported(l->library, q->spelling, q->given_types, exported);
    if (err || q->found || *exported)
        return err;
    err = check_sources(l, q, kl_resolve(q));
    bool is_absent = kl_error_code(err) == KL_ERROR_NOT_FOUND && !kl_error_reason(err);
    if (!is_absent || !l->wants_function || (!q->result && (q->uncompiled || q->template_count)))
        return err;
    kl_error *other = kl_library_find_exported(l->library, q->spelling, q->given_types, exported);
    if (!other && !*exported)
        return err;
    kl_error_free(err);
    return other;
}

static kl_error *take_kernel(kl_module *module, kl_query *q, kl_kernel **out) {
    kl_module_lock(module);
    module->library.find_whole = find_whole;
    kl_error *err = kl_module_take_answer(module, q, out);
    if (!err && !q->is_whole)
        *out = kl_module_remember(module, q->spelling, q->given_types, *out);
    kl_module_unlock(module);
    return err;
}

static kl_error *find(kl_library *library, const char *name, const char *signature, bool is_whole,
                      kl_host_function **function_out, kl_kernel **kernel_out) {
    lookup l = {library, function_out != NULL, kernel_out != NULL, NULL, false};
    kl_host_function *function = NULL;
    kl_kernel *kernel = NULL;
    pthread_mutex_lock(&library->lock);
    size_t failures = kl_alloc_failures();
    kl_query q = query_of(&l, name, signature);
    q.is_whole = is_whole;
    kl_error *err = search(&l, &q, &function);
    if (!err && !function && q.found && !q.found->is_kernel)
        function = q.found->object;
    else if (!err && !function)
        err = take_kernel(library->module, &q, &kernel);
    err = kl_error_if_alloc_failed(err, failures);
    pthread_mutex_unlock(&library->lock);
    kl_query_free(&q);
    kl_error_free(l.module_error);
    if (!err && function_out)
        *function_out = function;
    if (!err && kernel_out)
        *kernel_out = kernel;
    return err;
}

static kl_error *find_whole(void *library, const char *name, const char *types, kl_kernel **out) {
    return find(library, name, types, true, NULL, out);
}

kl_error *kl_library_find(kl_library *library, const char *name, const char *signature,
                          kl_host_function **function, kl_kernel **kernel) {
    if (!library || !name || (!function && !kernel))
        return kl_error_new(KL_ERROR_ARGUMENT, "a lookup needs a library, a name and an out");
    return find(library, name, signature, false, function, kernel);
}

kl_error *kl_library_function(kl_library *library, const char *name, const char *signature,
                              kl_host_function **out) {
    return kl_library_find(library, name, signature, out, NULL);
}

kl_error *kl_library_kernel(kl_library *library, const char *name, kl_kernel **out) {
    return kl_library_find(library, name, NULL, NULL, out);
}
