/* Building, opening and closing libraries. */
#include "library/library.h"

#include "base/dl.h"
#include "check/rewrite.h"
#include "compile/overwrite.h"

#include <unistd.h>

static kl_library *library_new(void) {
    kl_library *library = kl_calloc(1, sizeof *library);
    if (!library)
        return NULL;
    pthread_mutex_init(&library->lock, NULL);
    library->log = "";
    return library;
}

/* Stores the library in *out, or closes it and returns the error. */
static kl_error *finish(kl_error *err, size_t failures, kl_library *library, kl_library **out) {
    library->latest = library->dso;
    library->is_cpu = !err && kl_dso_is_for_cpu(library->dso);
    library->is_lent_to = library->is_cpu || (!err && library->dso->has_table &&
                                              kl_code_is_checked(library->dso->elf.file));
    if (!err)
        err = library->arena.failed ? kl_error_no_memory() : kl_library_list_entries(library);
    err = kl_error_if_alloc_failed(err, failures);
    if (err)
        kl_library_close(library);
    else
        *out = library;
    return err;
}

/* With no output and no cache, the library is a file in memory, which lasts as long as the process.
 */
static kl_error *give_path(kl_library *library, const kl_built *built, int *fd) {
    const char *output = library->recipe->output;
    kl_error *err = output ? kl_file_publish(output, built->bytes.data, built->bytes.size, true)
                    : built->cache_path
                        ? NULL
                        : kl_memory_file_new(built->bytes.data, built->bytes.size, fd);
    char *cached = built->cache_path ? kl_path_absolute(built->cache_path) : NULL;
    library->path = *fd >= 0 ? kl_arena_printf(&library->arena, "/proc/%d/fd/%d", getpid(), *fd)
                             : kl_arena_strdup(&library->arena, output ? output : cached);
    kl_free(cached);
    return err || library->path ? err : kl_error_no_memory();
}

/* Refuses an output that would replace a file of the user's, as far as is known before the build.
 */
static kl_error *check_output(const kl_build_opts *opts) {
    kl_strings linked = {0};
    for (const char *const *dir = opts->library_dirs; dir && *dir; dir++)
        for (const char *const *name = opts->libraries; name && *name; name++)
            kl_strings_addf(&linked, "%s/lib%s.so", *dir, *name);
    kl_error *err = linked.failed ? kl_error_no_memory()
                                  : kl_overwrite_check_kind(opts->output, KL_PRODUCT_LIBRARY);
    if (!err)
        err = kl_overwrite_check_inputs(opts->output, kl_strings_argv(&linked), opts->options,
                                        (kl_reader){0});
    kl_strings_free(&linked);
    return err;
}

kl_error *kl_library_build(const char *const *sources, const kl_build_opts *given,
                           kl_library **out) {
    if (!sources || !*sources || !out)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "kl_library_build needs at least one source, and an out");
    kl_build_opts opts;
    kl_error *err = kl_opts_copy(given, "kl_build_opts", sizeof opts, &opts);
    if (err)
        return err;
    size_t failures = kl_alloc_failures();
    kl_library *library = library_new();
    if (!library)
        return kl_error_no_memory();
    library->recipe = kl_arena_alloc(&library->arena, 1, sizeof *library->recipe);
    if (!library->recipe)
        return finish(kl_error_no_memory(), failures, library, out);
    kl_built built = {0};
    int fd = -1;
    if (!(err = kl_recipe_fill(sources, &opts, library->recipe)) && !(err = check_output(&opts)) &&
        !(err = kl_build_run(library->recipe, &built)) &&
        !(err = kl_overwrite_check_inputs(opts.output, sources, NULL,
                                          kl_reader_over(built.deps.data, built.deps.size))) &&
        !(err = give_path(library, &built, &fd))) {
        library->log = kl_arena_strdup(&library->arena, kl_buf_text(&built.log));
        err = kl_dso_of_build(library, &built, library->path, &library->dso);
    }
    if (kl_error_code(err) == KL_ERROR_COMPILE && library->recipe->fallback)
        err = kl_error_append(err,
                              "\nThis build is for the cpu device, because %s. To build for a GPU "
                              "all the same, give its arch, or \"cuda\" as the device.",
                              library->recipe->fallback);
    kl_built_free(&built);
    if ((err = finish(err, failures, library, out)) && fd >= 0)
        close(fd);
    return err;
}

kl_error *kl_library_open(const char *path, kl_library **out) {
    if (!path || !out)
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_library_open needs a path and an out");
    size_t failures = kl_alloc_failures();
    kl_library *library = library_new();
    if (!library)
        return kl_error_no_memory();
    library->path = kl_arena_take(&library->arena, kl_path_absolute(path));
    kl_error *err = kl_dso_of_file(library, library->path, &library->dso);
    return finish(err ? err : kl_dso_load(library->dso), failures, library, out);
}

void kl_library_close(kl_library *library) {
    if (!library)
        return;
    kl_module_close(library->module);
    kl_dso_unload_all(library->latest, library->has_given_address);
    kl_dso_free(library->dsos);
    if (library->recipe)
        kl_recipe_free(library->recipe);
    kl_free(library->functions);
    kl_buf_free(&library->contested);
    kl_arena_free(&library->arena);
    pthread_mutex_destroy(&library->lock);
    kl_free(library);
}

const char *kl_library_path(const kl_library *library) {
    return library ? library->path : NULL;
}

const char *kl_library_device(const kl_library *library) {
    return !library ? NULL : library->is_cpu ? "cpu" : "cuda";
}

const char *kl_library_fallback(const kl_library *library) {
    return library && library->recipe ? library->recipe->fallback : NULL;
}

bool kl_library_from_cache(kl_library *library) {
    if (!library)
        return false;
    pthread_mutex_lock(&library->lock);
    bool compiler_ran = library->compiler_ran;
    pthread_mutex_unlock(&library->lock);
    return !compiler_ran;
}

const char *kl_library_log(kl_library *library) {
    if (!library)
        return "";
    pthread_mutex_lock(&library->lock);
    const char *log = library->log;
    pthread_mutex_unlock(&library->lock);
    return log;
}

kl_host_function *kl_library_function_at(kl_library *library, size_t index) {
    if (!library)
        return NULL;
    kl_host_function *found = NULL;
    pthread_mutex_lock(&library->lock);
    for (size_t i = 0; !found && i < library->function_count; i++) {
        kl_host_function *function = library->functions[i];
        if (function->original == function && !(function->entry && function->entry->is_kernel) &&
            !index--)
            found = function;
    }
    pthread_mutex_unlock(&library->lock);
    return found;
}
