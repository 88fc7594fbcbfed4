/* The host compiler, and what a request's options mean to it. */
#ifndef KL_CPU_COMPILE_OPTIONS_H
#define KL_CPU_COMPILE_OPTIONS_H

#include "base/error.h"

/* Appends the words of CXX, or else the first C++ compiler on PATH, to command. Appends to identity
 * what distinguishes that compiler. Starts no process. The error says that `user` needs one. */
kl_error *kl_host_find_compiler(const char *user, kl_strings *command, kl_buf *identity);

/* The commands that the cpu device tries in turn. second may be empty. Starts zeroed. */
typedef struct kl_cpu_compilers {
    kl_strings first, second;
} kl_cpu_compilers;

/* Finds the words of forced unless it is NULL, or those of CXX, or else clang++ and then g++.
 * Appends to identity all that the code depends on besides a request. Starts no process. Free *out
 * whatever the outcome. */
kl_error *kl_cpu_compilers_find(const char *const *forced, kl_cpu_compilers *out, kl_buf *identity);
void kl_cpu_compilers_free(kl_cpu_compilers *compilers);

/* Returns the static words of the compiler that made this shared object, to be forced on code that
 * will share its variables. Returns NULL if CXX chooses, or that compiler is not installed. */
const char *const *kl_cpu_compiler_of(const char *code, size_t size);

/* Whether this processor can fuse a product with a sum. Code that is compiled here then needs that.
 */
bool kl_cpu_has_fma(void);

/* Starts zeroed. */
typedef struct kl_host_options {
    const char *standard;     /* "-std=c++17" */
    kl_strings include_dirs;  /* beyond the request's */
    kl_strings undefined;     /* macros */
    kl_strings includes;      /* files that come before the source */
    kl_strings flags;         /* for every command */
    bool takes_machine_flags; /* set it first, if a host pass must see the same macros */
    bool is_quiet;
    bool has_debug_info;
    bool forbids_fusing; /* --fmad=false */
} kl_host_options;

/* options are spelled as nvcc and NVRTC spell them. Free *out whatever the outcome. */
kl_error *kl_host_options_read(const kl_strings *options, kl_host_options *out);
void kl_host_options_free(kl_host_options *options);

#endif
