/* Sorts options, which are spelled as for nvcc, by the tool that needs each. */
#include "library/build/recipe.h"

#include "base/file.h"
#include "base/text.h"
#include "compile/nvcc.h"
#include "compile/option_files.h"
#include "compile/overwrite.h"
#include "module/module.h"

/* nvcc takes a list of codes in quotes or in brackets, and only brackets are safe in a shell. */
static void add_gencode(kl_recipe *r, const char *value) {
    char *option = kl_format("-gencode=%s", value);
    size_t count = 0;
    for (char *quote = option; quote && (quote = strchr(quote, '"'));)
        *quote = count++ % 2 ? ']' : '[';
    kl_strings_adopt(&r->request.options, option);
    r->has_gencode = true;
}

/* nvcc and gcc each have -Werror, with kinds of their own. Returns whether nvcc has this kind. */
static bool take_werror(kl_recipe *r, const char *kind) {
    bool is_shared = kl_starts_with_any(kind, "reorder deprecated-declarations");
    bool is_nvccs_alone =
        strchr(kind, ',') || kl_starts_with_any(kind, "all-warnings cross-execution-space-call "
                                                      "default-stream-launch missing-launch-bounds "
                                                      "ext-lambda-captures-this");
    if (!is_nvccs_alone)
        kl_strings_addf(&r->host_options, "-Werror%s%s", *kind ? "=" : "", kind);
    return is_shared || is_nvccs_alone;
}

/* Returns whether the request, which holds nvcc's options, needs the option too. */
static bool take_option(kl_recipe *r, const kl_option *option) {
    const char *value = option->value;
    if (option->entry->host)
        kl_strings_addf(&r->host_options, "%s%s", option->entry->host, value);
    kl_option_kind kind = option->entry->kind;
    if (kind == KL_OPT_HOST_FLAGS || (kind == KL_OPT_STANDARD && strstr(value, "++")) ||
        (kind >= KL_OPT_SYSTEM_DIR && kind <= KL_OPT_PRE_INCLUDE))
        kl_option_add_items(option, &r->shared_options);
    switch (kind) {
    case KL_OPT_HOST_ONLY:
        if (option->entry->traits & KL_NAME_IS_PREFIX) {
            kl_option_add_items(option, &r->host_options);
            kl_strings_addf(&r->shared_options, "--compiler-options=%s", *option->items);
        }
        return false;
    case KL_OPT_HOST_FLAGS:
        kl_option_add_forwarded(option, "", &r->host_options);
        return false;
    case KL_OPT_HOST_COMPILER:
        r->host_compiler = kl_arena_strdup(&r->arena, value);
        return false;
    case KL_OPT_SYSTEM_DIR:
    case KL_OPT_QUOTE_DIR:
        kl_strings_add(&r->host_options, kind == KL_OPT_QUOTE_DIR ? "-iquote" : "-isystem");
        kl_strings_adopt(&r->host_options, kl_path_absolute(value));
        return false;
    case KL_OPT_PRE_INCLUDE:
        kl_strings_adopt(&r->first_headers,
                         kl_is_file(value) ? kl_path_absolute(value) : kl_strdup(value));
        return false;
    case KL_OPT_STANDARD:
        *(strstr(value, "++") ? &r->cxx_standard : &r->c_standard) =
            kl_arena_strdup(&r->arena, value);
        return false;
    case KL_OPT_LANGUAGE:
        r->language = kl_arena_strdup(&r->arena, value);
        return !kl_equal(value, "cu") && !kl_equal(value, "c++") && !kl_equal(value, "c");
    case KL_OPT_WERROR:
        return take_werror(r, value);
    case KL_OPT_ARCH:
        if (!kl_equal(value, "native"))
            kl_strings_add(&r->archs, value);
        return false;
    case KL_OPT_GENCODE:
        add_gencode(r, value);
        return false;
    case KL_OPT_RDC:
        r->device_link = KL_LINK_NEVER; /* unless the request ends up relocatable */
        return true;
    case KL_OPT_LINKER_FLAGS:
        kl_strings_addf(&r->link_options, "-Wl,%s", value);
        return false;
    case KL_OPT_LIBRARY:
        kl_strings_add(&r->libraries, value);
        return false;
    case KL_OPT_LIBRARY_DIR:
        kl_strings_adopt(&r->library_dirs, kl_path_absolute(value));
        return false;
    case KL_OPT_CUDART:
        if (kl_equal(value, "shared"))
            kl_strings_add(&r->libraries, "cudart");
        return false;
    default:
        return true;
    }
}

kl_error *kl_recipe_take_options(kl_recipe *r, const kl_build_opts *opts) {
    kl_compile_opts shared = {.include_dirs = opts->include_dirs,
                              .defines = opts->defines,
                              .names = opts->names,
                              .flags =
                                  (opts->flags & KL_BUILD_CHECK ? KL_COMPILE_CHECK : 0) |
                                  (opts->flags & KL_BUILD_UNCHECKED ? KL_COMPILE_UNCHECKED : 0)};
    kl_strings split = {0}, options = {0};
    kl_error *err = kl_request_fill(&shared, &r->request, &r->names);
    if (!err)
        err = kl_options_split(opts->options, &split);
    if (!err)
        err = kl_overwrite_check_options(kl_strings_argv(&split));
    if (!err)
        err = kl_options_normalize(&split, &options);
    kl_option option;
    for (const char *const *at = kl_strings_argv(&options); !err && kl_option_next(&at, &option);)
        if (take_option(r, &option))
            err = kl_request_add_option(&r->request, &option);
    kl_strings_free(&split);
    kl_strings_free(&options);
    if (r->request.relocatable || r->request.lto)
        r->device_link = KL_LINK_ALWAYS;
    const char *unsafe = err ? NULL : kl_nvcc_find_unsafe(&r->request.options);
    if (unsafe)
        err = kl_error_new(KL_ERROR_ARGUMENT,
                           "nvcc would hand the option %s to a shell\n  fix: give folders with -I "
                           "and -L, and macros with -D, which may hold any text",
                           unsafe);
    return err;
}

/* Only nvcc reads a file of options, so the C++ and C files would go without its macros. */
static kl_error *check_options_file(const kl_option *file) {
    kl_option_words inside = {0};
    kl_option_words_add(&inside, (const char *[]){*file->items, NULL});
    kl_error *err = NULL;
    kl_option option;
    for (const char *const *at = kl_strings_argv(&inside.words);
         !err && kl_option_next(&at, &option);)
        if (option.entry->kind >= KL_OPT_DEFINE && option.entry->kind <= KL_OPT_STANDARD)
            err =
                kl_error_new(KL_ERROR_ARGUMENT,
                             "%s is in %s, so it would not reach the C++ and C files\n  fix: give "
                             "it as an option of its own",
                             *option.items, file->value);
    kl_option_words_free(&inside);
    return err;
}

kl_error *kl_recipe_check_options(const kl_recipe *r) {
    kl_error *err = NULL;
    const char *const *at = kl_strings_argv(&r->request.options);
    for (kl_option option; !err && kl_option_next(&at, &option);) {
        kl_option_kind kind = option.entry->kind;
        if (kind == KL_OPT_OPTIONS_FILE && r->source_count > r->cuda_count)
            err = check_options_file(&option);
        else if (!r->cuda_count && (kind == KL_OPT_UNKNOWN || kind == KL_OPT_LANGUAGE))
            err = kl_error_new(KL_ERROR_ARGUMENT,
                               "the option %s is not one of nvcc's, and would have no effect\n  "
                               "fix: check its spelling, or give it to the host compiler with "
                               "-Xcompiler",
                               *option.items);
    }
    return err;
}
