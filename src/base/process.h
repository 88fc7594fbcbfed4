/* Child processes. Each starts from an argv, never a shell, and by posix_spawn. A fork would run
 * other libraries' fork handlers, and OpenBLAS's hangs while another thread is in a product. */
#ifndef KL_BASE_PROCESS_H
#define KL_BASE_PROCESS_H

#include "base/embedded.h"
#include "base/error.h"

typedef struct kl_process_result {
    int status; /* the exit status, or 128 plus the signal that ended it */
    kl_buf out, err;
    bool timed_out;
} kl_process_result;

/* Runs argv[0], looked up on PATH, with no input and in the C locale, and waits for it. A status
 * other than zero is not an error, but Ctrl-C is. env, which may be NULL, lists changes to the
 * environment: "NAME=VALUE" sets and "NAME" removes. Free *result whatever the outcome. */
kl_error *kl_process_run(const char *const *argv, const char *const *env,
                         kl_process_result *result);
/* The same for a user's code. It is killed, with its children, after so many seconds, and of a
 * flood on standard error only the end is kept. */
kl_error *kl_process_run_limited(const char *const *argv, const char *const *env, double seconds,
                                 kl_process_result *result);
/* The same for a program that the build put into the library. Its input is a regular file with
 * these bytes. */
kl_error *kl_process_run_embedded(const kl_embedded_file *program, size_t size, const kl_buf *input,
                                  kl_process_result *result);
void kl_process_result_free(kl_process_result *result);

/* The path of an executable, given as a path or a name on PATH, or NULL. The caller owns it. */
char *kl_program_find(const char *name);

/* The folder above the one that really holds a program: /opt/x for a link to /opt/x/bin/y. NULL if
 * path is NULL or names no file. The caller owns it. */
char *kl_program_prefix(const char *path);

#endif
