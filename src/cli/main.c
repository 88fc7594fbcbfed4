/* The `kernlink` command: finds the subcommand, and holds what the subcommands share. */
#include "base/interrupt.h"
#include "base/text.h"
#include "cli/cli.h"

#include <errno.h>
#include <stdio.h>

static const struct {
    const char *name, *summary;
    int (*run)(char **argv);
} commands[] = {
    {"build", "build a shared library with host code, which will load", kl_cli_build},
    {"cache", "show or clear the cache of compiled kernels", kl_cli_cache},
    {"compile", "compile kernels to a cubin, PTX or fatbin that keeps names and types",
     kl_cli_compile},
    {"config", "print the flags for kl_gemm in another build system", kl_cli_config},
    {"inspect", "list the kernels in a built file", kl_cli_inspect},
    {"run", "build and run a CUDA program, on the CPU if there is no GPU", kl_cli_run},
    {"doctor", "say why a native library will not load, and what to do", kl_cli_doctor},
};

int kl_cli_fail(kl_error *error) {
    if (!kl_is_interrupted())
        fprintf(stderr, "kernlink: %s\n", kl_error_message(error));
    bool is_misuse = kl_error_code(error) == KL_ERROR_ARGUMENT;
    kl_error_free(error);
    return is_misuse ? KL_EXIT_USAGE : KL_EXIT_FAILURE;
}

int kl_cli_misuse(const char *command, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *problem = kl_vformat(format, args);
    va_end(args);
    kl_cli_fail(kl_error_new(KL_ERROR_ARGUMENT, "%s\nTry 'kernlink %s%s--help'.",
                             problem ? problem : "wrong usage", command, *command ? " " : ""));
    kl_free(problem);
    return KL_EXIT_USAGE;
}

void kl_cli_note_fallback(const char *action, const char *reason) {
    fprintf(stderr, "kernlink: %s the cpu device, because %.*s\n", action,
            (int)strcspn(reason, "\n"), reason);
}

int kl_cli_print(kl_buf *text) {
    kl_error *err = text->failed ? kl_error_no_memory() : NULL;
    if (!err && (fputs(kl_buf_text(text), stdout) == EOF || fflush(stdout) != 0))
        err = kl_error_from_errno(errno, "cannot write to standard output");
    kl_buf_free(text);
    return err ? kl_cli_fail(err) : KL_EXIT_OK;
}

bool kl_cli_is_help(const char *argument) {
    return kl_equal(argument, "--help") || kl_equal(argument, "-h");
}

bool kl_cli_is_option(const char *name, char ***argument, const char **value) {
    size_t length = strlen(name);
    const char *text = **argument;
    bool is_long = name[1] == '-';
    if (!kl_starts_with(text, name) || (is_long && text[length] && text[length] != '='))
        return false;
    *value = text[length] ? text + length + (text[length] == '=') : *++*argument;
    return true;
}

int kl_cli_help(const char *help) {
    kl_buf text = {0};
    kl_buf_puts(&text, help);
    return kl_cli_print(&text);
}

int main(int argc, char **argv) {
    if (argc < 2)
        return kl_cli_misuse("", "expected a command");
    for (size_t i = 0; i < KL_COUNT(commands); i++) {
        if (kl_equal(argv[1], commands[i].name)) {
            kl_interrupt_watch();
            int status = commands[i].run(argv + 2);
            kl_interrupt_unwatch();
            return status;
        }
    }

    kl_buf text = {0};
    if (kl_equal(argv[1], "--version")) {
        kl_buf_printf(&text, "kernlink %s\n", kl_version());
    } else if (kl_cli_is_help(argv[1])) {
        kl_buf_puts(&text, "usage: kernlink COMMAND [ARGUMENTS]\n\n");
        for (size_t i = 0; i < KL_COUNT(commands); i++)
            kl_buf_printf(&text, "  %-10s %s\n", commands[i].name, commands[i].summary);
        kl_buf_puts(&text, "  --version  print the version\n\nEach command has its own --help.\n");
    } else {
        return kl_cli_misuse("", "unknown command '%s'", argv[1]);
    }
    return kl_cli_print(&text);
}
