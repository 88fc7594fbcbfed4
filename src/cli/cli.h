/* The subcommands of `kernlink`. Each gets the arguments after its name, which end with NULL, and
 * returns an exit status. */
#ifndef KL_CLI_CLI_H
#define KL_CLI_CLI_H

#include "base/error.h"

enum { KL_EXIT_OK = 0, KL_EXIT_FAILURE = 1, KL_EXIT_USAGE = 2 };

int kl_cli_build(char **argv);
int kl_cli_cache(char **argv);
int kl_cli_compile(char **argv);
int kl_cli_config(char **argv);
int kl_cli_doctor(char **argv);
int kl_cli_inspect(char **argv);
int kl_cli_run(char **argv);

/* Prints the error, frees it, and returns the exit status for its kind. */
int kl_cli_fail(kl_error *error);
/* Prints the problem and where to find help, and returns KL_EXIT_USAGE. command may be "". */
int kl_cli_misuse(const char *command, const char *format, ...) KL_PRINTF(2, 3);
/* Writes text to standard output, frees it, and returns an exit status. */
int kl_cli_print(kl_buf *text);
/* Says in one line that the cpu device was chosen. action is "running on" or the like. */
void kl_cli_note_fallback(const char *action, const char *reason);
int kl_cli_help(const char *help);
bool kl_cli_is_help(const char *argument);
/* Reads NAME VALUE or NAME=VALUE, or for a name like -X also -XVALUE. *value is NULL if the value
 * is missing. */
bool kl_cli_is_option(const char *name, char ***argument, const char **value);

/* compiler_command.c */

typedef enum kl_cli_list {
    KL_CLI_SOURCES,
    KL_CLI_OUTPUT,
    KL_CLI_ARCHS,
    KL_CLI_NAMES,
    KL_CLI_DIRS,
    KL_CLI_DEFINES,
    KL_CLI_LIBRARY_DIRS,
    KL_CLI_LIBRARIES,
    KL_CLI_RUN_PATHS,
    KL_CLI_COMPILER,
    KL_CLI_DEVICE,
    KL_CLI_OPTIONS, /* all that follows -- */
    KL_CLI_LIST_COUNT
} kl_cli_list;

typedef struct kl_cli_args {
    kl_strings lists[KL_CLI_LIST_COUNT];
    bool is_verbose;
    uint64_t check; /* a KL_BUILD_ flag, or 0 */
} kl_cli_args;

/* Reads the arguments of "build" or "compile", and calls run if they have a source and an output.
 */
int kl_cli_run_compiler(const char *command, const char *help, char **argv,
                        int (*run)(kl_cli_args *args));
/* Returns the last value in the list, or NULL. */
const char *kl_cli_last(const kl_cli_args *args, kl_cli_list list);
/* Returns the KL_BUILD_ flag that --check or --no-check stands for, or 0. */
uint64_t kl_cli_check_flag(const char *argument);

#endif
