/* Turns the caller's options into a compile request, and refuses those that make no sense. */
#include "base/file.h"
#include "base/text.h"
#include "compile/overwrite.h"
#include "module/module.h"
#include "symbol/check.h"

static void add_include_dir(kl_request *request, const char *dir) {
    kl_strings_adopt(&request->include_dirs, kl_path_absolute(dir));
}

kl_error *kl_request_add_define(kl_request *request, const char *define) {
    size_t length = kl_word_length(define);
    if (!length || kl_is_digit(*define) || !strchr("=(", define[length]) || strpbrk(define, "\r\n"))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot define '%s'; expected a macro's name, and a value on one line",
                            define);
    kl_strings_add(&request->defines, define);
    return NULL;
}

/* Whether a later -D defines the macro of this -U again. */
static bool is_defined_again(const kl_option *undefine) {
    kl_option later;
    for (const char *const *at = undefine->items; kl_option_next(&at, &later);)
        if (later.entry->kind == KL_OPT_DEFINE && kl_define_is_of(later.value, undefine->value))
            return true;
    return false;
}

/* The options keep their spelling, since saved modules store it and tuning winners are keyed by it.
 * The compilers apply each -U that remains after all of the defines. */
kl_error *kl_request_add_option(kl_request *request, const kl_option *option) {
    kl_option_kind kind = option->entry->kind;
    const char *item = *option->items, *value = option->value;
    if (kind == KL_OPT_DEFINE)
        return kl_request_add_define(request, value);
    if (kind == KL_OPT_ARCH)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "the architecture is not an option; give it as arch=\"%s\"", value);
    if (kind == KL_OPT_PCH || (kind == KL_OPT_OTHER && strstr(value, "--pch")))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "%s is not supported: a precompiled header hides edits to the "
                            "headers in it. The cache already skips repeated compiles",
                            item);
    if (kind == KL_OPT_RDC && option->entry->traits & KL_TAKES_VALUE && !kl_equal(value, "true") &&
        !kl_equal(value, "false"))
        return kl_error_new(KL_ERROR_ARGUMENT, "-rdc is '%s'; expected true or false", value);
    if (kind == KL_OPT_WERROR && !*value)
        return kl_error_new(KL_ERROR_COMPILE,
                            "the option -Werror needs a value, such as all-warnings");
    if (kind == KL_OPT_RDC)
        request->relocatable = !kl_equal(value, "false");
    else if (kind == KL_OPT_LTO)
        request->lto = true;
    else if (kind == KL_OPT_INCLUDE_DIR)
        add_include_dir(request, value);
    else if (kind == KL_OPT_STANDARD && option->count == 2)
        kl_strings_addf(&request->options, "-std=%s", value);
    else if (kind != KL_OPT_UNDEFINE || !is_defined_again(option))
        kl_option_add_items(option, &request->options);
    return NULL;
}

static kl_error *choose_check(uint64_t flags, kl_check_level *out) {
    if (flags & KL_COMPILE_CHECK && flags & KL_COMPILE_UNCHECKED)
        return kl_error_new(KL_ERROR_ARGUMENT, "the flags ask for both all checks and none");
    const char *setting = flags ? (flags & KL_COMPILE_CHECK ? "1" : "0") : kl_env("KERNLINK_CHECK");
    if (setting && !kl_equal(setting, "0") && !kl_equal(setting, "1"))
        return kl_error_new(KL_ERROR_ARGUMENT, "KERNLINK_CHECK is '%s'; expected 1 or 0", setting);
    *out = !setting ? KL_CHECK_BOUNDS : *setting == '1' ? KL_CHECK_ALL : KL_CHECK_NOTHING;
    return NULL;
}

void kl_request_suit_gpu_checks(kl_request *request) {
    if (request->check != KL_CHECK_ALL) {
        request->check = KL_CHECK_BOUNDS;
        return;
    }
    kl_strings kept = {.failed = request->options.failed};
    kl_option option;
    for (const char *const *at = kl_strings_argv(&request->options); kl_option_next(&at, &option);)
        if (option.entry->kind != KL_OPT_DEVICE_DEBUG && option.entry->kind != KL_OPT_LINE_INFO)
            kl_option_add_items(&option, &kept);
    kl_strings_add(&kept, "--generate-line-info");
    kl_strings_free(&request->options);
    request->options = kept;
    request->relocatable |= request->lto;
    request->lto = false;
}

kl_error *kl_request_fill(const kl_compile_opts *opts, kl_request *request, kl_strings *names) {
    if (opts->flags & ~(uint64_t)(KL_COMPILE_CHECK | KL_COMPILE_UNCHECKED))
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_compile_opts.flags has an unknown flag");
    static const char *const compilers[] = {
        [KL_COMPILER_AUTO] = "auto", [KL_COMPILER_NVRTC] = "nvrtc", [KL_COMPILER_NVCC] = "nvcc"};
    while (opts->compiler && !kl_equal(opts->compiler, compilers[request->compiler]))
        if (++request->compiler == KL_COUNT(compilers))
            return kl_error_new(
                KL_ERROR_ARGUMENT,
                "cannot compile with '%s'; expected the compiler \"auto\", \"nvrtc\" or \"nvcc\"",
                opts->compiler);
    request->any_driver = opts->arch != NULL;
    kl_error *err = choose_check(opts->flags, &request->check);
    for (const char *const *dir = opts->include_dirs; dir && *dir; dir++)
        add_include_dir(request, *dir);
    for (const char *const *define = opts->defines; !err && define && *define; define++)
        err = kl_request_add_define(request, *define);
    for (const char *const *name = opts->names; !err && name && *name; name++) {
        err = kl_name_check(*name);
        kl_strings_add_once(names, *name);
    }
    kl_strings options = {0};
    if (!err)
        err = kl_options_split(opts->options, &options);
    if (!err)
        err = kl_overwrite_check_options(kl_strings_argv(&options));
    kl_option option;
    for (const char *const *at = kl_strings_argv(&options); !err && kl_option_next(&at, &option);)
        err = kl_request_add_option(request, &option);
    kl_strings_free(&options);
    return err;
}

bool kl_request_owns_header(const void *context, const char *path) {
    static const char *const installed[] = {"-packages/", "/targets/", "/sysroot/", "/lib/gcc/"};
    const kl_request *request = context;
    for (size_t i = 0; i < request->include_dirs.count; i++)
        if (kl_path_is_below(path, request->include_dirs.items[i]))
            return true;
    bool is_beside_source = false;
    for (size_t i = 0; !is_beside_source && i < request->piece_count; i++) {
        char *dir = kl_path_dir(request->pieces[i].path);
        is_beside_source = dir && kl_path_is_below(path, dir);
        if (is_beside_source)
            path += strlen(dir);
        kl_free(dir);
    }
    bool is_owned = is_beside_source || !kl_starts_with_any(path, "/usr/ /opt/");
    for (size_t i = 0; is_owned && i < KL_COUNT(installed); i++)
        is_owned = !strstr(path, installed[i]);
    return is_owned;
}

void kl_request_free(kl_request *request) {
    kl_free((void *)request->pieces);
    kl_strings_free(&request->options);
    kl_strings_free(&request->include_dirs);
    kl_strings_free(&request->defines);
}
