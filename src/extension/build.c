/* The cache's value for sources that need torch's own builder is the files that they include, the
 * name that kernlink lacks, and the error. */
#include "extension/build.h"

#include "base/text.h"
#include "cache/cache.h"
#include "compile/cached.h"
#include "extension/lacking.h"
#include "library/build/glue.h"
#include "library/build/thunks.h"

static kl_digest make_key(const kl_extension_opts *opts, const kl_recipe *recipe) {
    kl_buf text = {0};
    kl_buf_add_string(&text, "lacking " KL_VERSION);
    kl_buf_add_string(&text, kl_builder_files_digest);
    kl_buf_add_string(&text, opts->torch_include_dir);
    kl_buf_add_u64(&text, recipe->extension.with_cuda);
    kl_recipe_add_key(recipe, &text);
    kl_digest key = kl_sha256(kl_buf_text(&text), text.size);
    kl_buf_free(&text);
    return key;
}

static bool recall(const kl_digest *key, kl_built_extension *out) {
    kl_buf storage = {0};
    kl_reader value;
    if (kl_cache_get_unchanged(key, &storage, &value)) {
        out->lacking = kl_strdup(kl_read_blob(&value, NULL));
        kl_buf_puts(&out->built.log, kl_read_blob(&value, NULL));
    }
    kl_buf_free(&storage);
    return out->lacking != NULL;
}

/* A compiler that fails lists no headers, so this follows the sources' own directives. */
static void remember(const kl_digest *key, kl_deps *deps, const kl_built_extension *extension) {
    const kl_recipe *recipe = &extension->recipe;
    size_t failures = kl_alloc_failures();
    deps->unlisted = true;
    kl_strings_add_all(&deps->user_dirs, kl_strings_argv(&recipe->extension.cxx_include_dirs));
    kl_strings_add_all(&deps->user_dirs, kl_strings_argv(&recipe->request.include_dirs));
    kl_strings_add(&deps->system_dirs, recipe->extension.headers);
    kl_strings_add_all(&deps->stamped, kl_strings_argv(&recipe->inputs));
    for (size_t i = 0; i < recipe->source_count; i++)
        kl_deps_scan_source(deps, recipe->sources[i].text, recipe->sources[i].path);
    kl_deps_scan_headers(deps);
    kl_buf value = {0};
    kl_deps_write(deps, &value);
    kl_buf_add_string(&value, extension->lacking);
    kl_buf_add_string(&value, extension->built.log.data);
    if (!deps->uncacheable && kl_alloc_failures() == failures)
        kl_cache_put(key, value.data, value.size);
    kl_buf_free(&value);
}

/* Takes over a compile error. Returns NULL if torch's own builder is to take over. */
static kl_error *explain(const kl_extension_opts *opts, kl_error *err, kl_built_extension *out) {
    const kl_recipe *recipe = &out->recipe;
    char *lacking = kl_extension_find_lacking(recipe, opts->torch_include_dir, kl_error_log(err));
    err = kl_extension_reword(recipe, err, lacking != NULL);
    if (lacking && !recipe->is_cpu) {
        out->lacking = lacking;
        kl_buf_truncate(&out->built.log, 0);
        kl_buf_puts(&out->built.log, kl_error_message(err));
        kl_error_free(err);
        return NULL;
    }
    if (lacking)
        err = kl_error_wrap(
            err, "kernlink lacks %s, and torch's own builder cannot build for the cpu device",
            lacking);
    if (recipe->fallback)
        err = kl_error_append(err, "\nThis build is for the cpu device, because %s.",
                              recipe->fallback);
    kl_free(lacking);
    return err;
}

static kl_error *build(const kl_extension_opts *opts, kl_built_extension *out) {
    kl_digest key = make_key(opts, &out->recipe);
    if (recall(&key, out))
        return NULL;
    kl_deps deps = {0};
    clock_gettime(CLOCK_REALTIME, &deps.start); /* kl_deps_begin would make a cached build wait */
    kl_error *err = kl_build_run(&out->recipe, &out->built);
    const kl_buf *bytes = &out->built.bytes;
    if (!err && kl_glue_may_deadlock(kl_reader_over(bytes->data, bytes->size)))
        err = kl_error_compile(
            "link: error: kernlink lacks a way to run threads beside calls of Python's C API\n",
            "cannot build %s", opts->name);
    if (kl_error_code(err) == KL_ERROR_COMPILE)
        err = explain(opts, err, out);
    if (out->lacking)
        remember(&key, &deps, out);
    kl_deps_free(&deps);
    return err;
}

kl_error *kl_extension_build(const kl_extension_opts *opts, kl_built_extension *out) {
    size_t failures = kl_alloc_failures();
    kl_error *err = kl_extension_recipe_fill(opts, &out->recipe);
    if (!(err = kl_error_if_alloc_failed(err, failures)))
        err = build(opts, out);
    const kl_buf *bytes = &out->built.bytes;
    out->uses_python = bytes->size && kl_glue_uses_python(kl_reader_over(bytes->data, bytes->size));
    return kl_error_if_alloc_failed(err, failures);
}

void kl_built_extension_free(kl_built_extension *extension) {
    kl_recipe_free(&extension->recipe);
    kl_built_free(&extension->built);
    kl_free(extension->lacking);
}
