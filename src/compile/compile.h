/* One request and one result for every compiler. */
#ifndef KL_COMPILE_COMPILE_H
#define KL_COMPILE_COMPILE_H

#include "base/error.h"
#include "base/reader.h"
#include "symbol/signature.h"

#define KL_ARCH_CPU "cpu"

/* What diagnostics call source that came from no file. */
#define KL_SOURCE_NAME "<source>"

typedef struct kl_request {
    const char *source; /* UTF-8 or any superset of ASCII, with no byte order mark */
    const char *path;   /* absolute, or KL_SOURCE_NAME; "..." includes look beside it */
    const char *arch;   /* "sm_90", or KL_ARCH_CPU */
    kl_strings options; /* as nvcc spells them, less those that became include_dirs or defines */
    kl_strings include_dirs; /* absolute */
    kl_strings defines;      /* "NAME" or "NAME=VALUE" */
    kl_strings names;        /* expressions that each name one kernel, on one line */
    bool check;
    bool any_driver; /* the code may be for another machine, whose driver may be newer */
} kl_request;

typedef struct kl_kernel_info {
    const char *symbol; /* as mangled; the device finds the kernel by it */
    kl_signature signature;
} kl_kernel_info;

typedef struct kl_variable_info {
    const char *symbol;
    size_t size;
} kl_variable_info;

/* Compiled code and what is in it. Everything it points to lives in its arena. */
typedef struct kl_program {
    kl_arena arena;
    const char *code; /* a cubin, or a shared object for the cpu device */
    size_t code_size;
    const char *log;         /* the compiler's warnings as clean text, or "" */
    kl_kernel_info *kernels; /* all that are instantiated, asked for by name or not */
    size_t kernel_count;
    kl_variable_info *variables; /* __device__ and __constant__ ones, and static locals */
    size_t variable_count;
    const char **resolved; /* the symbol of the kernel that each of the request's names means */
    /* If set, there is no code: why this compiler cannot serve the request, though another may. */
    const char *unsuitable;
    kl_reader deps; /* for kl_program_changed_header; empty if the result was not cacheable */
    bool from_cache;
} kl_program;

/* Compiles, or reads the cache. A name that means no kernel gives KL_ERROR_NOT_FOUND, with the
 * compiler's reason as its message. Any other fault in the source gives KL_ERROR_COMPILE. */
kl_error *kl_compile(const kl_request *request, kl_program *out);
/* A header that is no longer as it was for this program, or NULL. */
const char *kl_program_changed_header(const kl_program *program);
void kl_program_free(kl_program *program);

#endif
