/* Builds a PyTorch extension from the arguments that torch.utils.cpp_extension takes.
 *
 *   flags.c         makes a recipe of them; words.c splits flags, and archs.c names GPUs
 *   build.c         runs the library builder, and remembers which sources it cannot serve
 *   diagnostics.c   reads the errors in a failed build's log
 *   lacking.c       decides whether they come of a name that kernlink's headers lack, for which
 *                   header_text.c searches those headers and torch's
 *   quote.c         finds the line of source that an error is about, and rewords the error */
#ifndef KL_EXTENSION_BUILD_H
#define KL_EXTENSION_BUILD_H

#include "library/build/build.h"

/* A source that is given as text has a path in this folder, which does not exist. */
#define KL_INLINE_DIR "/load_inline"

/* Everything is borrowed. Lists end with NULL. */
typedef struct kl_extension_opts {
    const char *name;
    const char *const *files;
    const char *cxx_text, *cuda_text; /* the sources of load_inline; either may be NULL */
    const char *const *cxx_flags, *const *cuda_flags, *const *link_flags; /* for a shell to split */
    const char *const *include_dirs;
    const char *build_dir; /* or NULL */
    const char *python_include_dir, *torch_include_dir;
    bool with_cuda;
    bool is_portable; /* it is for a wheel, and so for a GPU unless KERNLINK_DEVICE says cpu */
    uint64_t flags;   /* as kl_build_opts has */
} kl_extension_opts;

/* Starts zeroed. */
typedef struct kl_built_extension {
    kl_recipe recipe;
    kl_built built;
    bool uses_python; /* its own code calls Python's C interface */
    /* If this is set, nothing was built. It is what the sources need that only torch's own builder
     * has, and the log then has the whole error. */
    char *lacking;
} kl_built_extension;

/* Free *out whatever the outcome. */
kl_error *kl_extension_build(const kl_extension_opts *opts, kl_built_extension *out);
void kl_built_extension_free(kl_built_extension *extension);

/* flags.c. *out starts zeroed. Free it whatever the outcome. */
kl_error *kl_extension_recipe_fill(const kl_extension_opts *opts, kl_recipe *out);

/* words.c. Appends the words that a shell would make of the flags, after ninja has read them. It
 * expands nothing, and refuses a flag that would need that. */
kl_error *kl_extension_split_flags(const char *const *flags, kl_strings *out);

/* archs.c. Appends nvcc's options for a value of TORCH_CUDA_ARCH_LIST. */
kl_error *kl_extension_add_archs(const char *list, kl_strings *out);

#endif
