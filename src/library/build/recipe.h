/* What a library is built from: the caller's options, sorted by the tool that needs each. */
#ifndef KL_LIBRARY_BUILD_RECIPE_H
#define KL_LIBRARY_BUILD_RECIPE_H

#include "base/hash.h"
#include "compile/compile.h"
#include "image/elf.h"

typedef enum kl_language { KL_LANGUAGE_CUDA, KL_LANGUAGE_CXX, KL_LANGUAGE_C } kl_language;

/* The text is kept, so a later instantiation is of the source as it was. */
typedef struct kl_source_file {
    const char *path, *text;
    kl_language language;
} kl_source_file;

typedef enum kl_device_link { KL_LINK_IF_NEEDED, KL_LINK_ALWAYS, KL_LINK_NEVER } kl_device_link;

typedef struct kl_earlier_file {
    const kl_elf *elf;
    kl_digest digest;
} kl_earlier_file;

/* A PyTorch extension has no thunks, and takes the options of its C++ sources apart from nvcc's. */
typedef struct kl_extension_recipe {
    const char *headers; /* the folder of those that stand in for PyTorch's */
    kl_strings cxx_options, cxx_include_dirs;
    bool with_cuda;   /* its C++ sources get CUDA's headers and runtime */
    bool is_portable; /* it is for other machines, and so gets no run paths of this one's */
} kl_extension_recipe;

/* Paths are absolute. Starts zeroed. */
typedef struct kl_recipe {
    kl_arena arena;
    kl_source_file *sources;
    size_t source_count, cuda_count;
    kl_strings inputs;  /* objects, archives and shared libraries */
    kl_request request; /* its options are nvcc's alone; also the folders, the macros and lto */
    kl_strings host_options, link_options;
    kl_strings shared_options; /* those that the request lacks, and a cpu device pass needs */
    kl_strings first_headers;  /* from -include */
    const char *language;      /* of every source, from -x; or NULL */
    const char *cxx_standard, *c_standard; /* "c++20", or NULL */
    const char *host_compiler;             /* from -ccbin, or NULL */
    kl_device_link device_link;
    bool is_program; /* an executable, with no thunks and no table */
    bool is_extension;
    kl_extension_recipe extension;
    bool is_cpu;          /* it is built for the cpu device */
    int ordinal;          /* the GPU that was asked for, or KL_CURRENT_GPU */
    const char *fallback; /* why it is for the cpu device, if nobody asked for that; else NULL */
    bool has_gencode;     /* the options choose the architectures */
    bool archs_are_given;
    kl_strings archs; /* empty for the default set */
    kl_strings names, library_dirs, libraries, run_paths;
    const char *output; /* or NULL */
    const char *title;  /* the file's name, for messages */
    uint64_t flags;
    size_t most_jobs; /* of compilers at once, or 0 for one on each core */
    /* With earlier files, which are the library and its additions so far, the build makes an
     * addition for the last name. The library itself was built with the first built_names. */
    const kl_earlier_file *earlier;
    size_t earlier_count, built_names;
} kl_recipe;

static inline bool kl_recipe_is_library(const kl_recipe *recipe) {
    return !recipe->is_program && !recipe->is_extension;
}

static inline bool kl_recipe_checks_on_gpu(const kl_recipe *recipe) {
    return !recipe->is_cpu && recipe->request.check == KL_CHECK_ALL;
}

/* Reads the sources too. *out starts zeroed, but for is_program. Free *out whatever the outcome. */
kl_error *kl_recipe_fill(const char *const *sources, const kl_build_opts *opts, kl_recipe *out);
/* Copies the source's path and text. Returns false without memory. */
bool kl_recipe_add_source(kl_recipe *recipe, kl_source_file source);
kl_error *kl_recipe_read_source(kl_recipe *r, const char *path, kl_language language);
void kl_recipe_free(kl_recipe *recipe);

/* Appends all that decides what a source compiles to, but for the source and its names. */
void kl_recipe_add_compile_key(const kl_recipe *recipe, kl_buf *key);
/* Appends all that decides what the library is. */
void kl_recipe_add_key(const kl_recipe *recipe, kl_buf *key);

/* options.c */
kl_error *kl_recipe_take_options(kl_recipe *r, const kl_build_opts *opts);
/* Refuses an unknown option if there is no CUDA source, since nvcc would never see it. */
kl_error *kl_recipe_check_options(const kl_recipe *r);

/* placement.c. Chooses the device and the architectures, by the rules in docs/devices.md. */
kl_error *kl_recipe_place(kl_recipe *r, const kl_build_opts *opts);

/* gpu_arch.c. Adds the architecture of the current GPU, if there is one. */
void kl_add_gpu_arch(kl_strings *out);

#endif
