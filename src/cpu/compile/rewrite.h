/* Turns the CUDA in a preprocessed source into C++ that uses the runtime. */
#ifndef KL_CPU_COMPILE_REWRITE_H
#define KL_CPU_COMPILE_REWRITE_H

#include "cxx/declarations.h"

/* The section whose pointers keep kernels and variables from being dropped by the linker. */
#define KL_ROOTS_SECTION "kl_roots"
/* In the host pass, the pointers to __managed__ variables go here instead. */
#define KL_MANAGED_SECTION "kl_managed"
/* These start the definition of a pointer in a section. */
#define KL_POINTER_IN(section) "__attribute__((used, section(\"" section "\"))) const void *"
#define KL_ROOT KL_POINTER_IN(KL_ROOTS_SECTION)

/* The rewriter replaces code that the device cannot run with a store to __kl::refused<N>, where N
 * is first_number plus the index of the code's first token. This is how that symbol starts. */
#define KL_REFUSED_PREFIX "_ZN4__kl7refusedILi"

typedef struct kl_rewrite_options {
    bool has_host_pass;         /* in either pass of a source whose host code runs */
    bool is_host_pass;          /* see host_pass.h; the versions below are then both 0 */
    bool is_linked;             /* with other sources */
    bool has_private_variables; /* each source has its own, as under nvcc without -rdc */
    size_t first_number;        /* added to a token's index, to number it among all the sources' */
    int gcc, clang;             /* the compiler's major version; the other is 0 */
} kl_rewrite_options;

/* Sets gcc or clang, from what the runtime's header has put in the preprocessed text. */
void kl_host_read_version(const kl_tokens *t, kl_rewrite_options *out);

/* Edits the tokens. It also changes directives in place, so their text must be writable. */
void kl_host_rewrite(kl_tokens *t, const kl_rewrite_options *options);

/* Finds the first __shared__ declaration that a GPU would not honour. Returns the name of a
 * variable that has an initializer, or the keyword of an anonymous union, or 0. */
size_t kl_host_find_bad_shared(const kl_tokens *t);

/* Whether the user's code has anything volatile, and so needs the runtime's hooks. */
bool kl_host_uses_volatile(const kl_tokens *t);

/* Whether it calls a function of the C library that gives a result through a pointer. */
bool kl_host_uses_math_outputs(const kl_tokens *t);

/* Whether the user's code has a name such as M_PI or int64_t that nothing declares. nvcc has those
 * without an #include. NVRTC does not, so other sources declare them for themselves. */
bool kl_host_lacks_headers(const kl_tokens *t);

/* Removes the declarations that neither are device code nor are named by it. Call it after
 * kl_host_rewrite. Returns whether there were any. */
bool kl_host_prune(kl_tokens *t);

#endif
