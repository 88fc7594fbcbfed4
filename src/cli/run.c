/* kernlink run */
#include "base/dl.h"
#include "base/file.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/cli.h"
#include "compile/options.h"
#include "library/build/build.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char help[] =
    "usage: kernlink run [--device DEVICE] FILE... [OPTIONS] [-- ARGUMENTS]\n"
    "\n"
    "Builds a CUDA program from .cu, C++ and C files, and runs it: on a GPU if there\n"
    "is one, and else on the cpu device, which needs only g++. Only what has changed\n"
    "is compiled again. The standard streams and the exit status are the program's.\n"
    "\n"
    "  --device DEVICE  cpu, cuda or cuda:N; the default is KERNLINK_DEVICE\n"
    "  --check          find bad accesses in kernels, and on the cpu device races\n"
    "  --no-check       on the cpu device, do not even check bounds\n"
    "  --verbose        print each command, and keep the files that it needs\n"
    "  OPTIONS          as nvcc spells them: -O3 -I include -DN=64 -arch=sm_80\n"
    "  --               pass the rest to the program\n";

typedef struct run_args {
    kl_strings sources, options;
    const char *device;
    bool is_verbose, wants_help;
    uint64_t check; /* a KL_BUILD_ flag, or 0 */
    char **arguments;
} run_args;

/* Takes one of nvcc's options with its value, and leaves *argv at its last word. */
static int take_option(char ***argv, run_args *out) {
    const char *const *at = (const char *const *)*argv;
    kl_option option;
    kl_option_next(&at, &option);
    if (option.count == 2 && kl_equal(option.value, "--"))
        return kl_cli_misuse("run", "%s needs a value", **argv);
    if (kl_starts_with(option.name ? option.name : "", "output-file"))
        return kl_cli_misuse("run", "the program is kept in the cache, so leave out %s", **argv);
    kl_option_add_items(&option, &out->options);
    *argv += option.count - 1;
    return KL_EXIT_OK;
}

static int read_arguments(char **argv, run_args *out) {
    int status = KL_EXIT_OK;
    for (; !status && *argv && !kl_equal(*argv, "--"); argv++) {
        if (**argv != '-' && !kl_is_file(*argv) && out->sources.count)
            return kl_cli_misuse("run", "%s is not a file; the program's arguments go after --",
                                 *argv);
        if (**argv != '-')
            kl_strings_add(&out->sources, *argv);
        else if (kl_cli_is_help(*argv))
            out->wants_help = true;
        else if (kl_equal(*argv, "--verbose"))
            out->is_verbose = true;
        else if (kl_cli_check_flag(*argv))
            out->check = kl_cli_check_flag(*argv);
        else if (!kl_cli_is_option("--device", &argv, &out->device))
            status = take_option(&argv, out);
        else if (!out->device)
            return kl_cli_misuse("run", "--device needs a value");
    }
    out->arguments = argv + (*argv != NULL);
    return status;
}

/* The program then sees that GPU alone, as its device 0. */
static void select_gpu(int ordinal) {
    kl_strings visible = {0};
    const char *list = kl_env("CUDA_VISIBLE_DEVICES");
    kl_strings_split(&visible, list ? list : "", ',');
    char number[16];
    snprintf(number, sizeof number, "%d", ordinal);
    setenv("CUDA_VISIBLE_DEVICES",
           (size_t)ordinal < visible.count ? visible.items[ordinal] : number, 1);
    kl_strings_free(&visible);
}

/* Returns only if it fails. The program is named as if it had been built beside its first source,
 * where samples look for their data. */
static kl_error *execute(const kl_built *built, const run_args *args) {
    const char *source = args->sources.items[0];
    kl_strings argv = {0};
    kl_strings_addf(&argv, "%s%.*s", strchr(source, '/') ? "" : "./",
                    (int)(strrchr(source, '.') - source), source);
    kl_strings_add_all(&argv, (const char *const *)args->arguments);
    int fd = -1;
    kl_error *err = argv.failed ? kl_error_no_memory()
                                : kl_memory_file_new(built->bytes.data, built->bytes.size, &fd);
    kl_interrupt_unwatch();
    if (!err) {
        fexecve(fd, argv.items, environ);
        err = kl_error_from_errno(errno, "cannot start the program");
        close(fd);
    }
    kl_interrupt_watch();
    kl_strings_free(&argv);
    return err;
}

static kl_error *build_and_run(const run_args *args) {
    kl_build_opts opts = {.size = sizeof opts,
                          .options = kl_strings_argv(&args->options),
                          .flags = args->check |
                                   (args->is_verbose ? KL_BUILD_VERBOSE : KL_BUILD_PROGRESS),
                          .device = args->device};
    kl_recipe recipe = {.is_program = true};
    kl_built built = {0};
    kl_error *err = kl_recipe_fill(kl_strings_argv(&args->sources), &opts, &recipe);
    if (!err && recipe.fallback)
        kl_cli_note_fallback("running on", recipe.fallback);
    if (!err)
        err = kl_build_run(&recipe, &built);
    if (!err && !built.from_cache)
        fputs(kl_buf_text(&built.log), stderr);
    if (!err && recipe.ordinal >= 0)
        select_gpu(recipe.ordinal);
    if (!err)
        err = execute(&built, args);
    kl_built_free(&built);
    kl_recipe_free(&recipe);
    return err;
}

int kl_cli_run(char **argv) {
    run_args args = {0};
    int status = read_arguments(argv, &args);
    if (!status && args.wants_help)
        status = kl_cli_help(help);
    else if (!status && (args.sources.failed || args.options.failed))
        status = kl_cli_fail(kl_error_no_memory());
    else if (!status && !args.sources.count)
        status = kl_cli_misuse("run", "expected a source");
    else if (!status)
        status = kl_cli_fail(build_and_run(&args));
    kl_strings_free(&args.sources);
    kl_strings_free(&args.options);
    return status;
}
