/* Runs the compilers on one source, which has a folder:
 *
 *     source/NAME       the source and its thunks, alone so that it finds no header beside itself
 *     flags, macros.h   the host compiler's flags, and the user's macros
 *     include/          for the cpu device, the headers that stand for CUDA's
 *     NAME.ii           the source, preprocessed for the host
 *     NAME.o, *.d       the object, and the headers that each of the compiler's passes read
 *
 * nvcc splits its arguments at commas and runs its tools through a shell, so no path or macro of
 * the user's is on its command line. */
#ifndef KL_LIBRARY_BUILD_SOURCE_JOB_H
#define KL_LIBRARY_BUILD_SOURCE_JOB_H

#include "compile/deps.h"
#include "library/build/source.h"
#include "library/build/thunks.h"

typedef struct kl_source_job {
    kl_task *task;
    const kl_tools *tools;
    const kl_source_file *source;
    kl_request request; /* borrows all but its names */
    kl_deps *deps;      /* or NULL */
    kl_arena arena;
    const char *dir, *stem, *file;
    const char *cpu_headers; /* their folder, or NULL in a build for a GPU */
    bool is_reading;         /* the preprocessor's output is for kl_definitions_read */
    const char *wider_macro; /* gives an extension's source more of the headers; or NULL */
    char unit[16];           /* tells its entries from those of other sources */
    kl_thunk *thunks;
    size_t thunk_count;
    kl_buf log, object;
    bool ok; /* the last command succeeded */
} kl_source_job;

bool kl_task_is_in_extension(const kl_task *task);
/* These give the options that apply to the task's source. They borrow the recipe's lists. */
kl_request kl_task_request(const kl_task *task);
const char *const *kl_task_host_options(const kl_task *task);

/* Makes the folder, and writes the flags. Finish *j whatever the outcome. */
kl_error *kl_source_job_start(kl_task *task, kl_deps *deps, kl_source_job *j);
void kl_source_job_finish(kl_source_job *j);
kl_error *kl_source_job_write_flags(kl_source_job *j);

/* The path of NAME and the suffix, in the folder. */
const char *kl_source_job_path(kl_source_job *j, const char *suffix);
/* Appends the source, after a directive that gives diagnostics its own path. */
void kl_source_job_add_text(const kl_source_job *j, kl_buf *text);
/* Frees text. */
kl_error *kl_source_job_write(kl_source_job *j, const char *path, kl_buf *text);

bool kl_source_job_uses_nvcc(const kl_source_job *j, kl_language language);
/* Runs a compiler, and sets j->log, j->ok and, on success, *made. flags is a list with commas, for
 * the host compiler. */
kl_error *kl_source_job_run(kl_source_job *j, kl_language language, const char *phase,
                            const char *flags, const char *input, const char *output, kl_buf *made);
/* Preprocesses j->file. For the cpu device it does so again after each stand-in that it adds. */
kl_error *kl_source_job_preprocess(kl_source_job *j, const char *flags, kl_buf *out);
/* Compiles the host code of j->file, a CUDA source, for the cpu device. */
kl_error *kl_source_job_compile_host_pass(kl_source_job *j, kl_buf *object);
/* Makes the error for the command that failed last. */
kl_error *kl_source_job_explain(kl_source_job *j);

/* device_images.c. Completes the object, which nvcc has just made, and appends warnings. */
kl_error *kl_source_job_edit_images(kl_source_job *source, kl_buf *log);

#endif
