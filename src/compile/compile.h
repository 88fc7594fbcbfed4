/* One request and one result for every compiler. */
#ifndef KL_COMPILE_COMPILE_H
#define KL_COMPILE_COMPILE_H

#include "base/error.h"
#include "base/reader.h"
#include "symbol/signature.h"

#define KL_ARCH_CPU "cpu"

/* Diagnostics give this name to source that came from no file. */
#define KL_SOURCE_NAME "<source>"

typedef enum kl_compiler { KL_COMPILER_AUTO, KL_COMPILER_NVRTC, KL_COMPILER_NVCC } kl_compiler;
/* KL_OUTPUT_TEXT is for one source, and gives only code: the text that live_text.h describes. */
typedef enum kl_output { KL_OUTPUT_CUBIN, KL_OUTPUT_PTX, KL_OUTPUT_LTO, KL_OUTPUT_TEXT } kl_output;

/* What is checked inside kernels. A GPU checks only under KL_CHECK_ALL. */
typedef enum kl_check_level { KL_CHECK_BOUNDS, KL_CHECK_ALL, KL_CHECK_NOTHING } kl_check_level;

/* One of the files that are linked into a program. */
typedef struct kl_piece {
    const char *path;
    const char *data; /* source, PTX, a relocatable cubin or a fatbin, with a NUL after it */
    size_t size;
    bool is_source;
    bool needs_lto; /* it holds nothing but input for the link-time optimiser */
} kl_piece;

typedef struct kl_request {
    const char *source;     /* UTF-8 or any superset of ASCII, with no byte order mark */
    const char *path;       /* absolute, or KL_SOURCE_NAME; "..." includes look beside it */
    const kl_piece *pieces; /* what to link, if source is NULL; path then names them all */
    size_t piece_count;
    const char *arch; /* "sm_90", or KL_ARCH_CPU */
    kl_compiler compiler;
    kl_output output;
    bool relocatable;   /* compile for a device link, as -rdc=true does */
    bool lto;           /* optimise across the pieces, as -dlto does */
    kl_strings options; /* as nvcc spells them, less those that became include_dirs or defines */
    kl_strings include_dirs; /* absolute */
    kl_strings defines;      /* "NAME" or "NAME=VALUE" */
    kl_strings names;        /* expressions that each name one kernel, on one line */
    kl_check_level check;
    bool imports; /* for the cpu device: the code will use the variables of earlier code */
    /* For the cpu device: a host pass compiles the same sources, so no host code may be left out.
     */
    bool has_host_pass;
    const char *typed_in;            /* the folder that __FILE__ leaves out, or NULL */
    const char *const *cpu_compiler; /* the words that start it, or NULL for the usual one */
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

/* Why a compiler made no code. The cache remembers these too, so that a hit loads no compiler. */
typedef enum kl_refusal {
    KL_REFUSAL_NONE,
    KL_REFUSAL_TOOLKIT,  /* this installation lacks the architecture or a header */
    KL_REFUSAL_SOURCE,   /* the log has the errors */
    KL_REFUSAL_NAME,     /* one of the names means no kernel */
    KL_REFUSAL_UNLINKED, /* the source needs a device link */
} kl_refusal;

/* Compiled code and what is in it. Everything it points to lives in its arena. */
typedef struct kl_program {
    kl_arena arena;
    const char *code; /* as asked for, or a shared object for the cpu device; a NUL follows it */
    size_t code_size;
    const char *log;         /* the compiler's warnings as clean text, or "" */
    kl_kernel_info *kernels; /* all that are instantiated, asked for by name or not */
    size_t kernel_count;
    kl_variable_info *variables; /* __device__ and __constant__ ones, and static locals */
    size_t variable_count;
    const char **resolved; /* the symbol of the kernel that each of the request's names means */
    kl_compiler compiler;  /* the compiler that made it; AUTO if it was linked */
    kl_refusal refusal;    /* only a back end's result has one */
    const char *reason;    /* describes the refusal, for messages only */
    kl_reader deps;        /* for kl_program_changed_header */
    bool from_cache;
} kl_program;

/* Compiles for a GPU, or reads the cache. Unless any_driver is set, a GPU that no compiler knows
 * gets code for an older one, which may be PTX though a cubin was asked for. The result may be the
 * refusal of a name. *out starts zeroed; free it whatever the outcome. Any failed allocation voids
 * the outcome, so check it with kl_error_if_alloc_failed. */
kl_error *kl_gpu_compile(const kl_request *request, kl_program *out);
/* Compiles one source and does not link it, or links pieces of which none is source. Never changes
 * the architecture. *out starts zeroed, and may become the refusal of a name or for lack of a link.
 * Sets *compiler_ran unless the cache had every answer. */
kl_error *kl_compile_source(const kl_request *request, bool *compiler_ran, kl_program *out);
/* Returns the kernel with this symbol, from this compile or another of the same source, or NULL. */
kl_kernel_info *kl_program_kernel(const kl_program *program, const char *symbol);
/* Implements kl_check_source.signature for a kl_program. */
const kl_signature *kl_program_signature(const void *program, const char *symbol);
/* Returns a header that has changed since this program was compiled, or NULL. */
const char *kl_program_changed_header(const kl_program *program);
/* Lists the headers that the compile read. */
void kl_program_list_headers(const kl_program *program, kl_strings *out);
void kl_program_free(kl_program *program);

#endif
