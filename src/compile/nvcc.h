/* The nvcc back end. */
#ifndef KL_COMPILE_NVCC_H
#define KL_COMPILE_NVCC_H

#include "compile/runner.h"

/* Compiles one source with the first nvcc that can. The result may be a refusal. If it is the
 * toolkit's, the reason has a line on each nvcc tried, and a fix. Sets *compiler_ran unless the
 * cache had every answer. */
kl_error *kl_compile_any_nvcc(const kl_request *request, bool *compiler_ran, kl_program *out);

/* nvcc_run.c */
typedef struct kl_nvcc_runner {
    kl_runner runner;
    const char *nvcc;
    char *dir; /* private, and safe in a shell command */
} kl_nvcc_runner;

kl_error *kl_nvcc_run(kl_runner *runner, kl_run *run);

#endif
