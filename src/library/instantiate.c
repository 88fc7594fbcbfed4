/* Compiles one more name, as an addition to the library. If that cannot share what it must, and the
 * library has not run, the whole library is built again instead. */
#include "library/library.h"

#include "base/text.h"
#include "compile/live_text.h"

kl_error *kl_library_open_module(kl_library *library) {
    if (library->module)
        return NULL;
    kl_error *err = kl_dso_open_module(library->dso, &library->module);
    if (!err)
        library->module->library = (kl_library_link){library, kl_library_debug_types, NULL};
    return err;
}

static bool is_relocatable(const kl_dso *dso) {
    kl_elf_section section;
    return kl_elf_section_named(&dso->elf, "__nv_relfatbin", &section);
}

static bool has_run(const kl_library *library) {
    bool is_loaded = atomic_load(&library->dso->handle);
    for (const kl_code_unit *p = library->module ? library->module->units : NULL; p; p = p->next)
        for (size_t i = 0; p->first.program.variable_count && i < KL_MAX_DEVICES; i++)
            is_loaded |= p->loads[i].device != NULL;
    return is_loaded;
}

static bool has_several_gpus(void) {
    kl_device *second = NULL;
    kl_error_free(kl_cuda_device(1, &second));
    return second != NULL;
}

/* Shared variables tie an addition to one GPU, which a library that has not run can still avoid. */
static kl_error *check_device_code(kl_library *library, kl_dso *addition, kl_module *later) {
    if (library->is_cpu) /* its runtime shares the variables */
        return NULL;
    size_t imported = 0;
    kl_error *err = kl_module_check_later(library->module, later, &imported);
    addition->imports_variables = imported != 0;
    if (!err && imported && is_relocatable(addition) && !is_relocatable(library->dso))
        err = kl_error_new(KL_ERROR_COMPILE, "it needs a device link, and the library has none");
    if (!err && imported && !has_run(library) && has_several_gpus())
        err = kl_error_new(KL_ERROR_COMPILE, "it would be tied to one GPU");
    return err ? err : kl_dso_check_launches(addition);
}

/* It is no error here if the library has no code for this GPU. Its launches fail later. */
static kl_error *add_device_code(kl_library *library, kl_dso *addition) {
    if (!kl_dso_has_device_code(addition))
        return NULL;
    kl_module *later = NULL;
    kl_error *err = kl_library_open_module(library);
    if (kl_error_code(err) == KL_ERROR_DEVICE) {
        kl_error_free(err);
        return NULL;
    }
    if (err || (err = kl_dso_open_module(addition, &later)))
        return err;
    kl_module_lock(library->module);
    if (!(err = check_device_code(library, addition, later))) {
        addition->unit = later->units;
        err = kl_module_take_later(library->module, later, false);
    }
    kl_module_unlock(library->module);
    kl_module_close(later);
    return err;
}

/* The compiler's search can change with the environment, as through CPATH. A type in the name may
 * bring in libcu++'s headers, whose names are common ones. */
static kl_error *check_same_headers(const kl_dso *first, const kl_dso *addition) {
    kl_strings before = {0}, now = {0};
    kl_deps_list_files(kl_reader_over(first->built.deps.data, first->built.deps.size), &before);
    kl_deps_list_files(kl_reader_over(addition->built.deps.data, addition->built.deps.size), &now);
    kl_error *err = before.failed || now.failed ? kl_error_no_memory() : NULL;
    for (size_t i = 0; !err && i < now.count; i++) {
        const char *name = kl_path_base(now.items[i]), *other = NULL;
        for (size_t n = 0; n < before.count; n++)
            other = kl_equal(name, kl_path_base(before.items[n])) ? before.items[n] : other;
        if (other && !kl_is_library_header(now.items[i]) &&
            !kl_strings_has(&before, now.items[i]) && !kl_strings_has(&now, other))
            err = kl_error_new(KL_ERROR_COMPILE, "the compiler now finds %s in place of %s",
                               now.items[i], other);
    }
    kl_strings_free(&before);
    kl_strings_free(&now);
    return err;
}

static kl_error *add(kl_library *library, kl_dso **out) {
    kl_recipe *recipe = library->recipe;
    size_t count = library->latest->number + 1;
    kl_earlier_file *files = kl_calloc(count, sizeof *files);
    if (!files)
        return kl_error_no_memory();
    for (const kl_dso *e = library->latest; e; e = e->earlier)
        files[e->number] = (kl_earlier_file){&e->elf, e->built.digest};
    recipe->earlier = files;
    recipe->earlier_count = count;
    kl_error *err = kl_dso_build(library, recipe, library->path, out);
    recipe->earlier_count = 0;
    kl_free(files);
    if (err || (err = check_same_headers(library->dso, *out)))
        return err;
    (*out)->earlier = library->latest;
    (*out)->number = count;
    return add_device_code(library, *out);
}

/* Rebuilds the whole library. The two locks keep launches and calls from loading it meanwhile. */
static kl_error *replace(kl_library *library, kl_dso **out, bool *is_too_late) {
    kl_module *module = library->module, *later = NULL;
    kl_error *err = kl_dso_build(library, library->recipe, library->path, out);
    if (!err && module)
        err = kl_dso_open_module(*out, &later);
    if (!err && module) {
        kl_module_lock(module);
        if (!(*is_too_late = has_run(library)))
            err = kl_module_take_later(module, later, true);
        kl_module_unlock(module);
    }
    kl_module_close(later);
    if (!err && !*is_too_late) {
        library->dso = *out;
        library->recipe->built_names = library->recipe->names.count;
    }
    return err;
}

static bool may_replace(kl_library *library) {
    if (library->module)
        kl_module_lock(library->module);
    bool may = !has_run(library);
    if (library->module)
        kl_module_unlock(library->module);
    return may;
}

static kl_error *make_dso(kl_library *library, const char *name, kl_dso **out) {
    kl_error *refusal = add(library, out);
    bool is_in_source = *kl_error_log(refusal);
    if (kl_error_code(refusal) != KL_ERROR_COMPILE || is_in_source)
        return refusal;
    bool is_too_late = !may_replace(library);
    kl_error *err = is_too_late ? NULL : replace(library, out, &is_too_late);
    if (is_too_late)
        return kl_error_append(
            kl_error_wrap(refusal, "cannot instantiate %s in a library that has run", name),
            "\n  fix: instantiate the template up front with names=, "
            "or look it up before the library's first call");
    kl_error_free(refusal);
    return err;
}

/* A later build repeats the warnings of earlier ones, so a log that is there is skipped. */
static void add_to_log(kl_library *library, const char *log) {
    if (strstr(library->log, log))
        return;
    const char *joined = kl_arena_printf(&library->arena, "%s%s", library->log, log);
    library->log = *joined ? joined : library->log;
}

kl_error *kl_library_instantiate(kl_library *library, const char *name) {
    kl_error *err = kl_dso_check_headers(library->dso);
    if (err)
        return err;
    kl_strings *names = &library->recipe->names;
    kl_strings_add(names, name);
    if (names->failed)
        return kl_error_no_memory();
    kl_dso *dso = NULL;
    err = make_dso(library, name, &dso);
    if (err) {
        kl_free(names->items[--names->count]);
        names->items[names->count] = NULL;
        return err;
    }
    library->latest = dso;
    add_to_log(library, kl_buf_text(&dso->built.log));
    return kl_library_list_entries(library);
}
