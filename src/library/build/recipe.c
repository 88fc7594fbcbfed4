#include "library/build/recipe.h"

#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "compile/cached.h"
#include "module/module.h"

bool kl_recipe_add_source(kl_recipe *recipe, kl_source_file source) {
    source.path = kl_arena_strdup(&recipe->arena, source.path);
    source.text = kl_arena_strdup(&recipe->arena, source.text);
    if (recipe->arena.failed || !KL_APPEND(recipe->sources, recipe->source_count, source))
        return false;
    recipe->cuda_count += source.language == KL_LANGUAGE_CUDA;
    return true;
}

kl_error *kl_recipe_read_source(kl_recipe *r, const char *path, kl_language language) {
    kl_buf text = {0};
    kl_mapping bytes = {0};
    kl_error *err = kl_file_map(path, &bytes);
    if (!err && (err = kl_limit_check("its size", bytes.size, KL_MAX_SOURCE_SIZE)))
        err = kl_error_wrap(err, "cannot compile %s", path);
    if (!err && !kl_text_add_decoded(&text, bytes.data, bytes.size))
        err = kl_error_new(KL_ERROR_FORMAT,
                           "%s is not text: it has NUL bytes, as UTF-32 and UTF-16 without a byte "
                           "order mark do\n  fix: save it as UTF-8",
                           path);
    if (!err && (text.failed ||
                 !kl_recipe_add_source(r, (kl_source_file){path, kl_buf_text(&text), language})))
        err = kl_error_no_memory();
    kl_file_unmap(&bytes);
    kl_buf_free(&text);
    return err;
}

static kl_error *take_file(kl_recipe *r, const char *path) {
    static const struct {
        const char *suffix;
        kl_language language;
    } kinds[] = {{".cu", KL_LANGUAGE_CUDA}, {".cpp", KL_LANGUAGE_CXX}, {".cc", KL_LANGUAGE_CXX},
                 {".cxx", KL_LANGUAGE_CXX}, {".C", KL_LANGUAGE_CXX},   {".c", KL_LANGUAGE_C}};
    kl_language given = !r->language || kl_equal(r->language, "cu") ? KL_LANGUAGE_CUDA
                        : kl_equal(r->language, "c")                ? KL_LANGUAGE_C
                                                                    : KL_LANGUAGE_CXX;
    for (size_t i = 0; i < KL_COUNT(kinds); i++)
        if (kl_ends_with(path, kinds[i].suffix))
            return kl_recipe_read_source(r, path, r->language ? given : kinds[i].language);
    if (!kl_ends_with(path, ".o") && !kl_ends_with(path, ".a") && !kl_ends_with(path, ".so") &&
        !strstr(kl_path_base(path), ".so."))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot build from %s: expected a .cu, .cpp, .cc, .cxx, .c, .o, .a or "
                            ".so file\n  fix: a header is not listed, but included by a source",
                            path);
    kl_mapping mapping = {0};
    kl_error *err = kl_file_map(path, &mapping);
    kl_file_unmap(&mapping);
    kl_strings_add(&r->inputs, path);
    return err;
}

/* A file that is listed twice counts once. */
static kl_error *take_files(kl_recipe *r, const char *const *sources) {
    kl_strings seen = {0};
    char *output = r->output ? kl_path_real(r->output) : NULL;
    kl_error *err = NULL;
    for (; !err && *sources; sources++) {
        char *path = kl_path_absolute(*sources), *real = kl_path_real(*sources);
        if (real && output && kl_equal(real, output))
            err = kl_error_new(KL_ERROR_ARGUMENT, "%s is both an input and the output", *sources);
        else if (!real || !kl_strings_has(&seen, real))
            err = path ? take_file(r, path) : kl_error_no_memory();
        kl_strings_add(&seen, real ? real : "");
        kl_free(real);
        kl_free(path);
    }
    kl_free(output);
    kl_strings_free(&seen);
    return err;
}

static kl_error *take_output(kl_recipe *r, const char *output) {
    char *path = output ? kl_path_absolute(output) : NULL, *dir = path ? kl_path_dir(path) : NULL;
    kl_error *err = output && !dir ? kl_error_no_memory() : NULL;
    if (dir && (!kl_is_dir(dir) || kl_is_dir(path)))
        err = kl_error_new(KL_ERROR_NOT_FOUND,
                           "cannot write %s: expected the name of a file in a folder that exists",
                           path);
    r->output = kl_arena_strdup(&r->arena, path);
    r->title = r->output ? kl_path_base(r->output) : r->is_program ? "the program" : "the library";
    kl_free(dir);
    kl_free(path);
    return err;
}

/* A program prints __FILE__ as its source was typed. The flag has no way to spell an = in a path.
 */
static void keep_typed_paths(kl_recipe *r) {
    const char *here = kl_arena_take(&r->arena, kl_path_absolute("."));
    if (strchr(here, '='))
        return;
    r->request.typed_in = here;
    kl_strings_addf(&r->host_options, "-fmacro-prefix-map=%s/=", here);
}

kl_error *kl_recipe_fill(const char *const *sources, const kl_build_opts *opts, kl_recipe *out) {
    if (opts->flags &
        ~(uint64_t)(KL_BUILD_PROGRESS | KL_BUILD_VERBOSE | KL_BUILD_CHECK | KL_BUILD_UNCHECKED))
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_build_opts.flags has an unknown flag");
    size_t failures = kl_alloc_failures();
    out->flags = opts->flags;
    for (const char *const *dir = opts->library_dirs; dir && *dir; dir++)
        kl_strings_adopt(&out->library_dirs, kl_path_absolute(*dir));
    for (const char *const *dir = opts->run_paths; dir && *dir; dir++)
        kl_strings_adopt(&out->run_paths, **dir == '$' ? kl_strdup(*dir) : kl_path_absolute(*dir));
    kl_strings_add_all(&out->libraries, opts->libraries);
    kl_error *err = take_output(out, opts->output);
    if (!err)
        err = kl_recipe_take_options(out, opts);
    if (!err)
        err = take_files(out, sources);
    if (!err)
        err = kl_recipe_check_options(out);
    if (!err)
        err = kl_recipe_place(out, opts);
    if (out->is_program && *sources && **sources != '/')
        keep_typed_paths(out);
    out->built_names = out->names.count;
    return kl_error_if_alloc_failed(err, failures);
}

void kl_recipe_free(kl_recipe *recipe) {
    kl_strings *lists[] = {&recipe->inputs,
                           &recipe->host_options,
                           &recipe->link_options,
                           &recipe->archs,
                           &recipe->names,
                           &recipe->library_dirs,
                           &recipe->libraries,
                           &recipe->run_paths,
                           &recipe->first_headers,
                           &recipe->shared_options,
                           &recipe->extension.cxx_options,
                           &recipe->extension.cxx_include_dirs};
    for (size_t i = 0; i < KL_COUNT(lists); i++)
        kl_strings_free(lists[i]);
    kl_request_free(&recipe->request);
    kl_free(recipe->sources);
    kl_arena_free(&recipe->arena);
}

void kl_recipe_add_compile_key(const kl_recipe *recipe, kl_buf *key) {
    const kl_strings *lists[] = {&recipe->request.options,
                                 &recipe->request.include_dirs,
                                 &recipe->request.defines,
                                 &recipe->host_options,
                                 &recipe->archs,
                                 &recipe->first_headers,
                                 &recipe->extension.cxx_options,
                                 &recipe->extension.cxx_include_dirs};
    for (size_t i = 0; i < KL_COUNT(lists); i++)
        kl_buf_add_list(key, lists[i]);
    kl_identity_add_named_files(key, &recipe->request.options);
    kl_identity_add_named_files(key, &recipe->host_options);
    kl_identity_add_named_files(key, &recipe->extension.cxx_options);
    kl_buf_add_string(key, recipe->extension.headers);
    kl_buf_add_string(key, recipe->cxx_standard);
    kl_buf_add_string(key, recipe->c_standard);
    kl_buf_add_u64(key, recipe->request.lto);
    kl_buf_add_u64(key, recipe->is_program);
    kl_buf_add_u64(key, recipe->is_cpu);
    kl_buf_add_u64(key, kl_recipe_checks_on_gpu(recipe));
}

void kl_recipe_add_key(const kl_recipe *recipe, kl_buf *key) {
    const kl_strings *lists[] = {&recipe->inputs,       &recipe->link_options, &recipe->names,
                                 &recipe->library_dirs, &recipe->libraries,    &recipe->run_paths};
    kl_recipe_add_compile_key(recipe, key);
    for (size_t i = 0; i < KL_COUNT(lists); i++)
        kl_buf_add_list(key, lists[i]);
    kl_identity_add_named_files(key, &recipe->link_options);
    for (size_t i = 0; i < recipe->earlier_count; i++)
        kl_buf_add_blob(key, &recipe->earlier[i].digest, sizeof(kl_digest));
    kl_buf_add_u64(key, recipe->device_link);
    kl_buf_add_u64(key, recipe->request.check);
    kl_buf_add_u64(key, recipe->archs_are_given);
    kl_buf_add_u64(key, recipe->extension.is_portable);
    for (size_t i = 0; i < recipe->source_count; i++) {
        kl_buf_add_string(key, recipe->sources[i].path);
        kl_buf_add_string(key, recipe->sources[i].text);
        kl_buf_add_u64(key, recipe->sources[i].language);
    }
}
