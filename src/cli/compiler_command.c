/* The arguments that `kernlink build` and `kernlink compile` share. */
#include "base/text.h"
#include "cli/cli.h"
#include "compile/options.h"

static const struct {
    const char *name;
    kl_cli_list list;
    const char *command; /* the only one that takes it, or NULL */
} flags[] = {{"-o", KL_CLI_OUTPUT, NULL},          {"--arch", KL_CLI_ARCHS, NULL},
             {"--name", KL_CLI_NAMES, NULL},       {"-I", KL_CLI_DIRS, NULL},
             {"-D", KL_CLI_DEFINES, NULL},         {"-L", KL_CLI_LIBRARY_DIRS, "build"},
             {"-l", KL_CLI_LIBRARIES, "build"},    {"--rpath", KL_CLI_RUN_PATHS, "build"},
             {"--device", KL_CLI_DEVICE, "build"}, {"--compiler", KL_CLI_COMPILER, "compile"}};

/* Whether the argument is one of nvcc's flags that only start like -l, as -lineinfo does. */
static bool is_no_library(const char *argument) {
    const char *const *at = (const char *[]){argument, "value", NULL};
    kl_option option;
    kl_option_next(&at, &option);
    return kl_starts_with(argument, "-l") && option.entry->kind != KL_OPT_LIBRARY;
}

static int take_flag(const char *command, char ***argument, kl_cli_args *out) {
    const char *text = **argument, *value;
    for (size_t i = 0; i < KL_COUNT(flags) && !is_no_library(text); i++) {
        if ((flags[i].command && !kl_equal(flags[i].command, command)) ||
            !kl_cli_is_option(flags[i].name, argument, &value))
            continue;
        if (!value)
            return kl_cli_misuse(command, "%s needs a value", text);
        if (flags[i].list == KL_CLI_ARCHS)
            kl_strings_split(&out->lists[KL_CLI_ARCHS], value, ',');
        else
            kl_strings_add(&out->lists[flags[i].list], value);
        return KL_EXIT_OK;
    }
    return kl_cli_misuse(command, "unknown option '%s'; the compiler's own go after --", text);
}

uint64_t kl_cli_check_flag(const char *argument) {
    return kl_equal(argument, "--check")      ? KL_BUILD_CHECK
           : kl_equal(argument, "--no-check") ? KL_BUILD_UNCHECKED
                                              : 0;
}

const char *kl_cli_last(const kl_cli_args *args, kl_cli_list list) {
    const kl_strings *values = &args->lists[list];
    return values->count ? values->items[values->count - 1] : NULL;
}

int kl_cli_run_compiler(const char *command, const char *help, char **argv,
                        int (*run)(kl_cli_args *args)) {
    kl_cli_args args = {0};
    bool wants_help = false, failed = false;
    int status = KL_EXIT_OK;
    for (; !status && *argv && !kl_equal(*argv, "--"); argv++) {
        if (**argv != '-')
            kl_strings_add(&args.lists[KL_CLI_SOURCES], *argv);
        else if (kl_cli_is_help(*argv))
            wants_help = true;
        else if (kl_equal(*argv, "--verbose"))
            args.is_verbose = true;
        else if (kl_equal(command, "build") && kl_cli_check_flag(*argv))
            args.check = kl_cli_check_flag(*argv);
        else
            status = take_flag(command, &argv, &args);
    }
    if (!status && *argv)
        kl_strings_add_all(&args.lists[KL_CLI_OPTIONS], (const char *const *)argv + 1);
    for (size_t i = 0; i < KL_CLI_LIST_COUNT; i++)
        failed |= args.lists[i].failed;
    bool is_complete = args.lists[KL_CLI_SOURCES].count && args.lists[KL_CLI_OUTPUT].count;
    if (!status)
        status = wants_help ? kl_cli_help(help)
                 : failed   ? kl_cli_fail(kl_error_no_memory())
                 : is_complete
                     ? run(&args)
                     : kl_cli_misuse(command, "expected a source, and an output after -o");
    for (size_t i = 0; i < KL_CLI_LIST_COUNT; i++)
        kl_strings_free(&args.lists[i]);
    return status;
}
