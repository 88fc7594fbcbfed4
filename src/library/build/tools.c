#include "library/build/tools.h"

#include "base/file.h"
#include "base/text.h"
#include "compile/cached.h"
#include "compile/nearest.h"
#include "compile/nvcc.h"
#include "cpu/compile/compile.h"
#include "cpu/compile/options.h"
#include "image/binary.h"
#include "toolkit/driver.h"
#include "toolkit/toolkit.h"

#include <stdio.h>

/* nvcc and the link must agree on the host compiler, so nvcc's setting chooses it for both. */
static const char *named_for_nvcc(const kl_recipe *recipe) {
    return recipe->host_compiler ? recipe->host_compiler : kl_env("NVCC_CCBIN");
}

static kl_error *find_host(kl_tools *t) {
    const char *named = named_for_nvcc(t->recipe);
    if (!named)
        return kl_host_find_compiler("building a library", &t->host, &t->identity);
    const char *program = kl_is_dir(named) ? kl_arena_printf(&t->arena, "%s/g++", named) : named;
    char *found = kl_program_find(program);
    if (!found)
        return kl_error_new(KL_ERROR_COMPILE,
                            "the host compiler %s is not a program\n  fix: name a g++ or clang++",
                            program);
    kl_strings_adopt(&t->host, found);
    kl_identity_add_program(&t->identity, program);
    kl_identity_add_variables(
        &t->identity, (const char *[]){"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
                                       "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", NULL});
    return NULL;
}

kl_error *kl_tools_find(const kl_recipe *recipe, kl_tools *tools) {
    tools->recipe = recipe;
    kl_error *err = find_host(tools);
    if (err || tools->host.failed)
        return err ? err : kl_error_no_memory();
    tools->is_clang = strstr(kl_buf_text(&tools->identity), "clang") != NULL;
    kl_identity_add_variables(&tools->identity, (const char *[]){"C_INCLUDE_PATH", NULL});
    if (recipe->is_cpu) /* the device pass may have another compiler */
        err = kl_cpu_add_identity(&tools->identity);
    else if (!recipe->is_extension || recipe->extension.with_cuda)
        kl_toolkit_list_nvcc(&tools->every_nvcc);
    for (size_t i = 0; i < tools->every_nvcc.count; i++)
        kl_nvcc_add_identity(&tools->identity, tools->every_nvcc.items[i]);
    tools->home = kl_home_find(&tools->arena);
    kl_buf_printf(&tools->identity, "driver %d, headers in %s\n",
                  tools->every_nvcc.count ? kl_driver_major() : 0,
                  tools->home.archive ? tools->home.include_dir : "");
    bool failed = tools->identity.failed || tools->every_nvcc.failed || tools->arena.failed;
    return !err && failed ? kl_error_no_memory() : err;
}

/* Returns the first of the folders below root that has the file, or NULL. */
static const char *find_folder(kl_tools *t, const char *root, const char *const *folders,
                               const char *file) {
    for (; *folders; folders++)
        if (kl_is_file(kl_arena_printf(&t->arena, "%s/%s/%s", root, *folders, file)))
            return kl_arena_take(&t->arena,
                                 kl_path_real(kl_arena_printf(&t->arena, "%s/%s", root, *folders)));
    return NULL;
}

/* The wheels have lib where nvcc itself looks for lib64. */
static void find_folders(kl_tools *t, const char *nvcc) {
    static const char *const libraries[] = {"lib64",
                                            "lib",
                                            "targets/x86_64-linux/lib",
                                            "targets/sbsa-linux/lib",
                                            "targets/aarch64-linux/lib",
                                            "lib/x86_64-linux-gnu",
                                            "lib/aarch64-linux-gnu",
                                            NULL};
    static const char *const headers[] = {"include", "targets/x86_64-linux/include",
                                          "targets/sbsa-linux/include",
                                          "targets/aarch64-linux/include", NULL};
    /* Debian keeps the real nvcc apart, and these beside the script that runs it. */
    const char *roots[] = {kl_arena_take(&t->arena, kl_toolkit_nvcc_root(nvcc)),
                           kl_arena_take(&t->arena, kl_program_prefix(nvcc))};
    t->cuda_library_dir = t->cuda_include_dir = NULL;
    for (size_t i = 0; i < KL_COUNT(roots) && !t->cuda_library_dir; i++) {
        t->cuda_library_dir = find_folder(t, roots[i], libraries, "libcudart_static.a");
        t->cuda_include_dir = find_folder(t, roots[i], headers, "cuda_runtime.h");
    }
}

/* Returns an architecture that this nvcc lacks, or NULL. Before CUDA 11.1 nvcc cannot list them. */
static const char *find_unsupported(kl_tools *t, const char *nvcc) {
    const kl_strings *archs = &t->recipe->archs;
    const char *unsupported = NULL;
    kl_process_result result = {0};
    if (archs->count && t->every_nvcc.count > 1)
        kl_error_free(
            kl_process_run((const char *[]){nvcc, "--list-gpu-code", NULL}, NULL, &result));
    for (size_t i = 0; result.out.size && !result.status && i < archs->count; i++)
        if (!strstr(result.out.data,
                    kl_arena_printf(&t->arena, "sm_%u\n", kl_arch_number(archs->items[i]))))
            unsupported = archs->items[i];
    kl_process_result_free(&result);
    return unsupported;
}

/* Returns the reason why this nvcc cannot be used, or NULL. */
static const char *judge_nvcc(kl_tools *t, const char *nvcc, int newest_major, bool takes_older) {
    kl_error *err = kl_nvcc_version(nvcc, &t->nvcc_version);
    kl_error_free(err);
    if (err)
        return "does not run";
    if (newest_major && t->nvcc_version / 100 > newest_major)
        return "is of a newer major version than the driver";
    find_folders(t, nvcc);
    if (!t->cuda_library_dir)
        return "has no libcudart_static.a";
    const char *unsupported = takes_older ? NULL : find_unsupported(t, nvcc);
    return unsupported ? kl_arena_printf(&t->arena, "does not support %s", unsupported) : NULL;
}

/* As a last resort, a build for given architectures may use an nvcc newer than the driver. */
static kl_error *choose_nvcc(kl_tools *t) {
    const kl_strings *found = &t->every_nvcc;
    int newest = found->count ? kl_driver_major() : 0;
    kl_buf reasons = {0};
    kl_buf_puts(&reasons, "there is no nvcc to compile CUDA sources with\n");
    for (size_t i = 0; !t->nvcc && i < found->count; i++) {
        const char *reason = judge_nvcc(t, found->items[i], newest, false);
        if (reason)
            kl_buf_printf(&reasons, "  %s %s\n", found->items[i], reason);
        t->nvcc = reason ? NULL : found->items[i];
    }
    for (size_t i = 0; !t->nvcc && newest && t->recipe->archs_are_given && i < found->count; i++)
        t->nvcc = judge_nvcc(t, found->items[i], 0, false) ? NULL : found->items[i];
    for (size_t i = 0; !t->nvcc && !t->recipe->archs_are_given && i < found->count; i++)
        t->nvcc = judge_nvcc(t, found->items[i], newest, true) ? NULL : found->items[i];
    if (!t->nvcc && t->recipe->cuda_count) {
        kl_nvcc_add_fix(found, &reasons);
        return kl_error_from_buf(KL_ERROR_COMPILE, &reasons);
    }
    if (!t->nvcc)
        t->cuda_include_dir = t->cuda_library_dir = NULL;
    kl_buf_free(&reasons);
    return NULL;
}

static bool limits_threads(const kl_recipe *recipe) {
    bool limits = recipe->most_jobs != 0;
    for (const char *const *option = kl_strings_argv(&recipe->request.options); *option; option++)
        limits |= kl_starts_with(*option, "--threads=");
    return limits;
}

/* Each architecture gets machine code, and the newest that later GPUs can run gets PTX too. */
static void add_architectures(kl_tools *t) {
    const kl_recipe *recipe = t->recipe;
    kl_strings archs = {0};
    kl_strings_add_all(&archs, kl_strings_argv(&recipe->archs));
    kl_nearest nearest = {.gpu = archs.count ? kl_arch_number(archs.items[0]) : 0};
    if (nearest.gpu && !recipe->archs_are_given && t->nvcc) /* the GPU may be newer than nvcc */
        kl_nearest_ask_nvcc(&nearest, t->nvcc);
    if (nearest.sm) {
        kl_strings_free(&archs);
        kl_strings_add(&archs, nearest.arch);
    }
    if (!archs.count && !recipe->has_gencode)
        kl_strings_split(&archs,
                         t->nvcc_version < 1100   ? "sm_53,sm_62,sm_72,sm_75"
                         : t->nvcc_version < 1108 ? "sm_75,sm_80"
                                                  : "sm_75,sm_80,sm_90",
                         ',');
    unsigned newest = 0;
    for (size_t i = 0; i < archs.count; i++) {
        const char *number = archs.items[i] + strlen("sm_");
        kl_strings_addf(&t->nvcc_options, "-gencode=arch=compute_%s,code=sm_%s", number, number);
        if (kl_is_digit(number[strlen(number) - 1]) && kl_arch_number(archs.items[i]) > newest)
            newest = kl_arch_number(archs.items[i]);
    }
    if (newest && !recipe->request.lto)
        kl_strings_addf(&t->nvcc_options, "-gencode=arch=compute_%u,code=compute_%u", newest,
                        newest);
    /* With one architecture too, nvcc then runs its two preprocessors side by side. */
    if ((recipe->is_extension || archs.count > 1) && !limits_threads(recipe) &&
        t->nvcc_version >= 1102)
        kl_strings_add(&t->nvcc_options, "--threads=0");
    t->nvcc_options.failed |= archs.failed;
    kl_strings_free(&archs);
}

static kl_error *list_nvcc_options(kl_tools *t) {
    kl_strings *options = &t->nvcc_options;
    add_architectures(t);
    kl_strings_add(options, "-Wno-deprecated-gpu-targets");
    if (t->host.count == 1 && (named_for_nvcc(t->recipe) || kl_env("CXX")))
        kl_strings_addf(options, "-ccbin=%s", t->host.items[0]);
    kl_strings_add_all(options, kl_strings_argv(&t->recipe->request.options));
    const char *unsafe = kl_nvcc_find_unsafe(options);
    return unsafe ? kl_error_new(KL_ERROR_ARGUMENT, "nvcc would hand %s to a shell", unsafe) : NULL;
}

/* A compiler drops a static variable that nothing reads, but a template that is instantiated later
 * may read it. gcc from 9 on and clang from 17 on can be told not to. */
static void probe_host(kl_tools *t) {
    const char *flag =
        t->is_clang ? "-fkeep-persistent-storage-variables" : "-fno-ipa-reference-addressable";
    kl_strings command = {0};
    kl_process_result result = {0};
    kl_strings_add_all(&command, kl_strings_argv(&t->host));
    kl_strings_add_all(&command, (const char *[]){flag, "-E", "-x", "c", "/dev/null", NULL});
    kl_error *err = command.failed ? kl_error_no_memory()
                                   : kl_process_run(kl_strings_argv(&command), NULL, &result);
    t->keep_variables = err || result.status ? NULL : flag;
    kl_error_free(err);
    kl_process_result_free(&result);
    kl_strings_free(&command);
}

kl_error *kl_tools_start(kl_tools *tools) {
    if (kl_recipe_is_library(tools->recipe))
        probe_host(tools);
    if (tools->recipe->is_cpu && !tools->home.library_dir)
        return kl_error_new(KL_ERROR_NOT_FOUND,
                            "the cpu device's runtime, libkernlink_cpu.a, is not installed beside "
                            "kernlink\n  fix: install kernlink with pip, or with cmake --install");
    kl_error *err = tools->recipe->is_cpu ? NULL : choose_nvcc(tools);
    if (!err && tools->nvcc)
        err = list_nvcc_options(tools);
    if (!err && (tools->arena.failed || tools->nvcc_options.failed))
        err = kl_error_no_memory();
    if (!err && !(err = kl_dir_make_plain_temporary(&tools->dir)))
        kl_tools_remark(tools->recipe, "the files of these commands stay in %s", tools->dir);
    return err;
}

void kl_tools_free(kl_tools *tools) {
    if (tools->dir && !(tools->recipe->flags & KL_BUILD_VERBOSE))
        kl_dir_remove(tools->dir);
    kl_free(tools->dir);
    kl_strings_free(&tools->host);
    kl_strings_free(&tools->every_nvcc);
    kl_strings_free(&tools->nvcc_options);
    kl_buf_free(&tools->identity);
    kl_arena_free(&tools->arena);
}

/* Prints and frees line. One write keeps the lines of several threads apart. */
static void print_line(kl_buf *line) {
    kl_buf clean = {0};
    kl_text_add_clean(&clean, kl_buf_text(line), line->size);
    kl_buf_putc(&clean, '\n');
    fputs(kl_buf_text(&clean), stderr);
    kl_buf_free(&clean);
    kl_buf_free(line);
}

void kl_tools_remark(const kl_recipe *recipe, const char *format, ...) {
    if (!(recipe->flags & KL_BUILD_VERBOSE))
        return;
    va_list args;
    va_start(args, format);
    char *text = kl_vformat(format, args);
    va_end(args);
    kl_buf line = {0};
    kl_buf_puts(&line, "# ");
    kl_text_add_replaced(&line, text ? text : "", "\n", "\n# ");
    print_line(&line);
    kl_free(text);
}

kl_error *kl_tools_run(const kl_tools *tools, const char *dir, kl_strings *command,
                       kl_process_result *result) {
    if (tools->recipe->flags & KL_BUILD_VERBOSE) {
        kl_buf line = {0};
        for (size_t i = 0; i < command->count; i++) {
            kl_buf_puts(&line, i ? " " : "");
            kl_text_add_quoted(&line, command->items[i]);
        }
        print_line(&line);
    }
    char *temporary = kl_format("TMPDIR=%s", dir);
    const char *env[] = {temporary, "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "LD_RUN_PATH",
                         NULL};
    *result = (kl_process_result){0};
    kl_error *err = temporary && !command->failed
                        ? kl_process_run(kl_strings_argv(command), env, result)
                        : kl_error_no_memory();
    kl_free(temporary);
    kl_strings_free(command);
    return err;
}
