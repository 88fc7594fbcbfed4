/* The compile of one source for the cpu device, which compile.c and object.c share. */
#ifndef KL_CPU_COMPILE_JOB_H
#define KL_CPU_COMPILE_JOB_H

#include "base/process.h"
#include "compile/compile.h"
#include "cpu/compile/headers.h"
#include "cpu/compile/log.h"
#include "cpu/compile/options.h"
#include "cpu/compile/rewrite.h"

typedef struct kl_host_job {
    kl_request request;          /* for this source alone */
    const kl_strings *all_names; /* of the whole request, which number the source's own */
    const kl_strings *compiler;
    kl_host_options options;
    kl_arena arena;
    char *dir;
    const char *include_dir;
    bool has_volatile;     /* GCC needs the runtime's hooks for that */
    bool has_math_outputs; /* those get hooks too */
    bool like_nvcc;        /* compiled with the C library's headers */
    bool folds_null;       /* the compiler may take it that an address is not null */
    bool hides_rounding;   /* the compiler is not told what floor and its kind do */
    bool had_initializers;
    kl_process_result preprocessed;
    kl_tokens tokens;
    kl_rewrite_options rewrite;
    kl_buf log;
} kl_host_job;

static inline bool has_hooks(const kl_host_job *j) {
    return j->has_volatile || j->request.check != KL_CHECK_NOTHING;
}

static inline const char *path_of(kl_host_job *j, const char *name) {
    return kl_arena_printf(&j->arena, "%s/%s", j->dir, name);
}

static inline void add_words(kl_strings *command, const char *words) {
    kl_strings_split(command, words, ' ');
}

static inline kl_strings begin_command(const kl_host_job *j) {
    kl_strings command = {0};
    kl_strings_add_all(&command, kl_strings_argv(j->compiler));
    kl_strings_add_all(&command, kl_strings_argv(&j->options.flags));
    if (j->request.typed_in)
        kl_strings_addf(&command, "-fmacro-prefix-map=%s/=", j->request.typed_in);
    return command;
}

/* Frees command. */
static inline kl_error *run(kl_host_job *j, kl_strings *command, kl_process_result *result) {
    static const char *const env[] = {"DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", NULL};
    *result = (kl_process_result){0};
    kl_error *err = command->failed || j->arena.failed
                        ? kl_error_no_memory()
                        : kl_process_run(kl_strings_argv(command), env, result);
    kl_strings_free(command);
    if (!err && result->status && !result->err.size)
        kl_buf_printf(&result->err, "error: %s ended with status %d\n", j->compiler->items[0],
                      result->status);
    return err;
}

/* Runs a step that prints only diagnostics, and adds them to the log. */
static inline kl_error *run_step(kl_host_job *j, kl_strings *command, bool *ok) {
    kl_process_result result;
    kl_error *err = run(j, command, &result);
    kl_host_log_add(&j->request, j->dir, kl_buf_text(&result.err), &j->log);
    *ok = !err && result.status == 0;
    kl_process_result_free(&result);
    return err;
}

static inline kl_error *write_text(const char *dir, const char *name, kl_buf *text) {
    kl_error *err =
        text->failed ? kl_error_no_memory() : kl_host_write(dir, name, kl_buf_text(text));
    kl_buf_free(text);
    return err;
}

/* object.c. Compiles the job's tokens, with their edits, to unit.o. If the compiler refuses them,
 * *ok is false and the log says why. */
kl_error *kl_host_compile_tokens(kl_host_job *j, bool *ok);

#endif
