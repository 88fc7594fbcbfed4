/* What NVRTC and nvcc share: which runs it takes to make a program with names and types. */
#ifndef KL_COMPILE_RUNNER_H
#define KL_COMPILE_RUNNER_H

#include "compile/compile.h"
#include "compile/deps.h"

/* What diagnostics call the list of name expressions. NVRTC chose it. */
#define KL_NAME_FILE "__nv_name_map"

/* One run of a compiler, which fills in the second part. */
typedef struct kl_run {
    const kl_request *request;
    kl_strings names; /* expressions for kernels, or for the addresses of variables */
    bool with_probe;  /* append the probe's prelude to the source */
    bool names_only;  /* stop before making code, and report no headers */

    bool ok;
    kl_buf log;         /* clean text */
    kl_buf code;        /* if ok */
    kl_strings lowered; /* if ok, the symbol of each name */
} kl_run;

/* The start of a back end's own struct. */
typedef struct kl_runner {
    /* Source that does not compile is no error here: it leaves `ok` false. */
    kl_error *(*run)(struct kl_runner *runner, kl_run *run);
    /* Changes the settings of later runs if that may cure this one's failure, and says whether.
     * It may be NULL. */
    bool (*adapt)(struct kl_runner *runner, const kl_run *failed);
    kl_deps *deps;
} kl_runner;

/* Makes the program, or a refusal of the source, of a name, or for lack of a link. */
kl_error *kl_runner_build(kl_runner *runner, const kl_request *request, kl_program *out);

/* Appends a compiler's output to the run's log. */
void kl_run_add_log(kl_run *run, const char *text, size_t size);

/* The first line of a log that is an error at a place in the source, or NULL. */
const char *kl_log_first_error(const char *log);

#endif
