/* Makes a recipe that compiles each source as torch's builder would, with kernlink's headers in
 * place of torch's and of pybind11's. */
#include "extension/build.h"

#include "base/file.h"
#include "base/text.h"
#include "compile/options.h"
#include "cxx/lexer.h"
#include "library/build/home.h"

#include <stdlib.h>

#define ABI_FLAG "-D_GLIBCXX_USE_CXX11_ABI"

typedef struct job {
    const kl_extension_opts *opts;
    kl_recipe *recipe;
    kl_arena *arena;
    kl_strings cxx_words, cuda_words, link_words;
    kl_strings cuda_options;
} job;

/* torch runs the compilers in the build folder, so a relative path in a flag starts there. One that
 * leads nowhere from there can only have meant the working folder. */
static const char *resolve(job *j, const char *path) {
    const char *dir = j->opts->build_dir;
    const char *there = dir ? kl_arena_take(j->arena, kl_path_join(dir, path)) : "";
    return kl_arena_take(j->arena,
                         kl_path_absolute(kl_is_dir(there) || kl_is_file(there) ? there : path));
}

static bool has_file(job *j, const char *dir, const char *name) {
    return kl_is_file(kl_arena_printf(j->arena, "%s/%s", dir, name));
}

/* Returns the value of a flag such as -Idir or -I dir, and steps to its last word. */
static const char *take_value(const char *const **at, const char *flag) {
    if (!kl_starts_with(**at, flag))
        return NULL;
    return (**at)[strlen(flag)] ? **at + strlen(flag) : (*at)[1] ? *++*at : NULL;
}

/* Compiling */

static bool is_only_torchs(const char *dir) {
    static const char *const marks[] = {"/torch/include/", "/libtorch/include/",
                                        "/pybind11/include/", "/torch/csrc/api/include/"};
    char *ended = kl_format("%s/", dir);
    bool is = false;
    for (size_t i = 0; ended && i < KL_COUNT(marks); i++)
        is |= strstr(ended, marks[i]) != NULL;
    kl_free(ended);
    return is;
}

/* A folder that has the real headers among others, as conda's does, is searched after kernlink's.
 */
static void add_include_dir(job *j, const char *flag, const char *dir, kl_strings *out) {
    if (is_only_torchs(dir))
        return;
    bool has_real = has_file(j, dir, "ATen/ATen.h") || has_file(j, dir, "pybind11/pybind11.h");
    bool is_plain = kl_equal(flag, "-I") && !has_real;
    if (is_plain && out == &j->recipe->extension.cxx_options)
        kl_strings_add(&j->recipe->extension.cxx_include_dirs, dir);
    else
        kl_strings_add_all(out, (const char *[]){is_plain ? "-I" : "-isystem", dir, NULL});
}

static bool is_old_standard(const char *value) {
    const char *year = strstr(value, "++");
    return year && kl_is_one_of(year + 2, strlen(year + 2), "98 03 0x 11 1y 14");
}

/* Both kinds of source must agree on what a std::string is, whichever of them the flag was for. */
static void add_common(job *j, kl_strings *out) {
    kl_strings_addf(out, "-DTORCH_EXTENSION_NAME=%s", j->opts->name);
    kl_strings_add_all(out, (const char *[]){"-DTORCH_API_INCLUDE_EXTENSION_H", "-std=c++17",
                                             "-isystem", j->recipe->extension.headers, "-isystem",
                                             j->opts->python_include_dir, NULL});
    for (const char *const *dir = j->opts->include_dirs; dir && *dir; dir++)
        add_include_dir(j, "-I", kl_arena_take(j->arena, kl_path_absolute(*dir)), out);
    const kl_strings *lists[] = {&j->cxx_words, &j->cuda_words};
    for (size_t i = 0; i < KL_COUNT(lists); i++)
        for (const char *const *at = kl_strings_argv(lists[i]); *at; at++)
            if (kl_starts_with(*at, ABI_FLAG))
                kl_strings_add_once(out, *at);
}

/* torch's link is not strict, so an extension may leave the runtime of such a flag to the process.
 */
static bool needs_runtime(const char *flag) {
    return kl_starts_with_any(flag, "-fopenmp -pthread -fsanitize --coverage -fprofile- -stdlib=");
}

static void take_cxx_flags(job *j) {
    kl_strings *out = &j->recipe->extension.cxx_options;
    add_common(j, out);
    for (const char *const *at = kl_strings_argv(&j->cxx_words); *at; at++) {
        const char *flag = *at, *value;
        if ((value = take_value(&at, "-I")))
            add_include_dir(j, "-I", resolve(j, value), out);
        else if ((value = take_value(&at, "-isystem")))
            add_include_dir(j, "-isystem", resolve(j, value), out);
        else if ((value = take_value(&at, "-iquote")))
            kl_strings_add_all(out, (const char *[]){"-iquote", resolve(j, value), NULL});
        else if (kl_equal(flag, "-include") && at[1] && kl_is_file(resolve(j, at[1])))
            kl_strings_add_all(out, (const char *[]){flag, resolve(j, *++at), NULL});
        else if (!kl_starts_with_any(flag, "-std= --std=") || !is_old_standard(flag))
            kl_strings_add(out, flag);
        if (needs_runtime(flag))
            kl_strings_add_once(&j->recipe->link_options, flag);
    }
}

static bool is_torchs_library(const char *name) {
    return kl_is_one_of(name, strlen(name),
                        "c10 c10_cuda torch torch_cpu torch_cuda torch_python torch_cuda_cu "
                        "torch_cuda_cpp torch_global_deps caffe2_nvrtc shm");
}

/* nvcc gives what it forwards to a shell of its own, so that may have a second layer of quotes. */
static void add_unquoted(job *j, const kl_option *option, kl_strings *out) {
    bool keeps = option->entry->traits & KL_VALUE_IS_TEXT || option->entry->kind == KL_OPT_GENCODE;
    for (size_t i = 0; i < option->count; i++) {
        const char *item = option->items[i];
        if (!keeps)
            item = kl_arena_replace(j->arena, kl_arena_replace(j->arena, item, "'", ""), "\"", "");
        kl_strings_add(out, item);
    }
}

/* Returns whether the option chooses the architectures. */
static bool take_cuda_option(job *j, const kl_option *option) {
    kl_option_kind kind = option->entry->kind;
    const char *value = option->value;
    kl_strings *out = &j->cuda_options;
    if (kind == KL_OPT_INCLUDE_DIR || kind == KL_OPT_SYSTEM_DIR) {
        add_include_dir(j, kind == KL_OPT_INCLUDE_DIR ? "-I" : "-isystem", resolve(j, value), out);
    } else if (kind == KL_OPT_ARCH && !kl_starts_with(value, "sm_") && !kl_equal(value, "native")) {
        kl_strings_addf(&j->recipe->request.options, "-arch=%s", value); /* as compute_80 or all */
        j->recipe->has_gencode = true;
    } else if (!(kind == KL_OPT_STANDARD && is_old_standard(value)) &&
               !(kind == KL_OPT_LIBRARY && is_torchs_library(value))) {
        add_unquoted(j, option, out);
    }
    return kind == KL_OPT_ARCH || kind == KL_OPT_GENCODE;
}

static kl_error *take_cuda_flags(job *j) {
    kl_strings *out = &j->cuda_options, split = {0};
    add_common(j, out);
    kl_strings_split(out,
                     "-D__CUDA_NO_HALF_OPERATORS__ -D__CUDA_NO_HALF_CONVERSIONS__ "
                     "-D__CUDA_NO_BFLOAT16_CONVERSIONS__ -D__CUDA_NO_HALF2_OPERATORS__ "
                     "--expt-relaxed-constexpr",
                     ' ');
    kl_error *err = kl_options_split(kl_strings_argv(&j->cuda_words), &split);
    bool has_archs = false;
    kl_option option;
    for (const char *const *at = kl_strings_argv(&split); kl_option_next(&at, &option);)
        has_archs |= take_cuda_option(j, &option);
    kl_strings_free(&split);
    const char *archs = kl_env("TORCH_CUDA_ARCH_LIST");
    if (!err && !has_archs && archs && !kl_equal(archs, "native"))
        err = kl_extension_add_archs(archs, out);
    return err ? err
               : kl_recipe_take_options(j->recipe,
                                        &(kl_build_opts){.options = kl_strings_argv(out)});
}

/* The cpu device still refuses an option that nvcc does not have either. */
static void drop_gpu_options(kl_recipe *r) {
    kl_strings kept = {0};
    kl_option option;
    for (const char *const *at = kl_strings_argv(&r->request.options);
         kl_option_next(&at, &option);) {
        kl_option_kind kind = option.entry->kind;
        bool is_gpus = kind == KL_OPT_ARCH || kind == KL_OPT_GENCODE ||
                       (kind == KL_OPT_OTHER && !(option.entry->traits & KL_CPU_ACCEPTS));
        if (!is_gpus)
            kl_option_add_items(&option, &kept);
    }
    kl_strings_free(&r->request.options);
    kl_strings_free(&r->archs);
    r->request.options = kept;
}

/* Linking */

static bool is_linker_input(const char *path) {
    return kl_ends_with(path, ".o") || kl_ends_with(path, ".a") || kl_ends_with(path, ".so") ||
           strstr(kl_path_base(path), ".so.");
}

static void add_input(job *j, const char *path) {
    const char *base = kl_path_base(path);
    const char *name = kl_starts_with(base, "lib") ? base + strlen("lib") : "";
    if (!is_torchs_library(kl_arena_printf(j->arena, "%.*s", (int)strcspn(name, "."), name)))
        kl_strings_add(&j->recipe->inputs, path);
}

/* The builder puts inputs after all flags, so this sees to the two flags that act on those that
 * follow them. */
static void take_link_flags(job *j) {
    kl_recipe *r = j->recipe;
    bool is_whole = false, is_static = false;
    for (const char *const *at = kl_strings_argv(&j->link_words); *at; at++) {
        const char *flag = *at, *value;
        if (strstr(flag, "-whole-archive"))
            is_whole = !strstr(flag, "-no-whole-archive");
        if (strstr(flag, "-Bstatic") || strstr(flag, "-Bdynamic"))
            is_static = !strstr(flag, "-Bdynamic");
        if ((value = take_value(&at, "-L"))) {
            const char *dir = resolve(j, value);
            if (is_whole)
                kl_strings_addf(&r->link_options, "-L%s", dir);
            if (!kl_ends_with(dir, "/torch/lib"))
                kl_strings_add(&r->library_dirs, dir);
        } else if ((value = take_value(&at, "-l"))) {
            if (is_torchs_library(value))
                continue;
            kl_strings_addf(&r->libraries, is_static && *value != ':' ? ":lib%s.a" : "%s", value);
            if (is_whole)
                kl_strings_addf(&r->link_options, "-l%s", value);
        } else if (kl_equal(flag, "-Xlinker") && at[1]) {
            kl_strings_add_all(&r->link_options, (const char *[]){flag, *++at, NULL});
        } else if (*flag != '-' && is_linker_input(flag)) {
            add_input(j, resolve(j, flag));
            if (is_whole && kl_ends_with(flag, ".a"))
                kl_strings_add(&r->link_options, resolve(j, flag));
        } else {
            kl_strings_add(&r->link_options, flag);
        }
    }
}

/* Sources */

/* Whether the text may include a header from this folder by its name in quotes. */
static bool includes_from(job *j, const char *dir, const char *text) {
    kl_lexer lexer = kl_lexer_over(text, strlen(text));
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind != KL_TOKEN_END;) {
        if (token.kind != KL_TOKEN_DIRECTIVE)
            continue;
        kl_lexer inside = kl_lexer_in_directive(token);
        bool is_include = kl_token_is(kl_lexer_next(&inside), "include");
        kl_token next = kl_lexer_next(&inside);
        if (is_include && next.kind == KL_TOKEN_WORD) /* a macro names it */
            return true;
        for (; next.kind != KL_TOKEN_END; next = kl_lexer_next(&inside))
            if (*next.text == '"' && next.length > 2 &&
                has_file(j, dir,
                         kl_arena_printf(j->arena, "%.*s", (int)next.length - 2, next.text + 1)))
                return true;
    }
    return false;
}

/* torch writes the text into the build folder. That folder is often new for each run, so it is in
 * the source's path, and thus in the cache's key, only if the text has a use for it. */
static kl_error *add_text(job *j, const char *text, const char *name, kl_language language) {
    if (!text)
        return NULL;
    const char *dir = j->opts->build_dir;
    dir = dir && includes_from(j, dir, text) ? kl_arena_take(j->arena, kl_path_absolute(dir))
                                             : KL_INLINE_DIR;
    kl_source_file source = {kl_arena_printf(j->arena, "%s/%s", dir, name), text, language};
    return kl_recipe_add_source(j->recipe, source) ? NULL : kl_error_no_memory();
}

/* As under torch, whatever is not CUDA is C++, a .c file too. */
static kl_error *take_sources(job *j) {
    kl_error *err = add_text(j, j->opts->cuda_text, "cuda.cu", KL_LANGUAGE_CUDA);
    if (!err)
        err = add_text(j, j->opts->cxx_text, "main.cpp", KL_LANGUAGE_CXX);
    kl_strings seen = {0};
    for (const char *const *file = j->opts->files; !err && file && *file; file++) {
        const char *path = kl_arena_take(j->arena, kl_path_absolute(*file));
        bool is_cuda = kl_ends_with(path, ".cu") || kl_ends_with(path, ".cuh");
        if (is_linker_input(path))
            add_input(j, path);
        else if (!kl_strings_has(&seen, path))
            err = kl_recipe_read_source(j->recipe, path,
                                        is_cuda ? KL_LANGUAGE_CUDA : KL_LANGUAGE_CXX);
        kl_strings_add(&seen, path);
    }
    kl_strings_free(&seen);
    return err;
}

/* One with no CUDA source is for no device. */
static kl_error *place(job *j) {
    kl_recipe *r = j->recipe;
    const char *asked = kl_env("KERNLINK_DEVICE");
    kl_build_opts opts = {.device = j->opts->is_portable && !asked ? "cuda" : NULL};
    kl_error *err = r->cuda_count ? kl_recipe_place(r, &opts) : NULL;
    if (r->is_cpu)
        drop_gpu_options(r);
    return err;
}

static kl_error *fill(job *j) {
    const kl_extension_opts *opts = j->opts;
    kl_recipe *r = j->recipe;
    kl_error *err = kl_extension_split_flags(opts->cxx_flags, &j->cxx_words);
    if (!err)
        err = kl_extension_split_flags(opts->cuda_flags, &j->cuda_words);
    if (!err)
        err = kl_extension_split_flags(opts->link_flags, &j->link_words);
    if (!err)
        err = take_sources(j);
    if (!err && r->cuda_count)
        err = take_cuda_flags(j);
    if (err)
        return err;
    take_cxx_flags(j);
    take_link_flags(j);
    r->extension.with_cuda = opts->with_cuda || r->cuda_count || r->inputs.count;
    if (r->device_link == KL_LINK_IF_NEEDED)
        r->device_link = KL_LINK_NEVER;
    return place(j);
}

kl_error *kl_extension_recipe_fill(const kl_extension_opts *opts, kl_recipe *out) {
    const char *jobs = kl_env("MAX_JOBS");
    out->is_extension = true;
    out->title = kl_arena_printf(&out->arena, "the extension %s", opts->name);
    out->flags = opts->flags;
    out->most_jobs = jobs && kl_is_digit(*jobs) ? strtoul(jobs, NULL, 10) : 0;
    out->extension.is_portable = opts->is_portable;
    out->extension.headers = kl_home_find(&out->arena).extension_dir;
    if (!out->extension.headers)
        return kl_error_new(KL_ERROR_NOT_FOUND,
                            "the headers for PyTorch extensions are not installed "
                            "beside kernlink\n  fix: install kernlink with pip");
    job j = {opts, out, .arena = &out->arena};
    kl_error *err = fill(&j);
    kl_strings *lists[] = {&j.cxx_words, &j.cuda_words, &j.link_words, &j.cuda_options};
    for (size_t i = 0; i < KL_COUNT(lists); i++)
        kl_strings_free(lists[i]);
    return err;
}
