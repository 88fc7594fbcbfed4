/* Links compiled sources into a library, and makes sure that it will load. A failed
 * allocation may not give an error here, so the caller checks kl_alloc_failures. */
#ifndef KL_LIBRARY_BUILD_LINK_H
#define KL_LIBRARY_BUILD_LINK_H

#include "compile/deps.h"
#include "library/build/source.h"

/* The files and flags for the libraries that a recipe names. Starts zeroed. */
typedef struct kl_libraries {
    kl_strings inputs;           /* paths, or -l flags for the linker to search by itself */
    kl_strings run_paths;        /* the user's, then the folders of the shared libraries */
    kl_strings with_device_code; /* the inputs that need a device link */
    bool has_kernels;            /* in those inputs or in the sources */
    bool has_users;              /* an input is neither CUDA's nor a part of the C library */
    char *torchs_input;          /* for an extension, one that has PyTorch's own types; or NULL */
} kl_libraries;

/* The CUDA libraries that an extension takes from the running torch. glue.h says why. */
#define KL_TORCHS_LIBRARIES "cublas cublasLt cusparse cufft curand cudnn nccl"

/* libraries.c. deps gets each place that was tried. */
void kl_libraries_find(const kl_tools *tools, kl_deps *deps, kl_libraries *out);
void kl_libraries_add_run_path(kl_libraries *libraries, const char *file);
/* Whether a file has this name of a symbol or section in it. */
bool kl_input_has_name(const char *path, const char *name);
void kl_libraries_free(kl_libraries *libraries);

/* libc_names.c. The first lists an object's variables and kernels that the C library has functions
 * of the same name for. The second gives those other names, in any of the program's objects. */
void kl_libc_names_find(kl_reader object, const kl_program *module, kl_strings *out);
kl_error *kl_libc_names_rename(const kl_strings *names, kl_buf *object);

/* lto.c. Changes *nvcc to a path in arena, if the toolkit's own cannot link with -dlto. */
kl_error *kl_nvcc_for_lto(const kl_tools *tools, kl_arena *arena, const char **nvcc);

/* imports.c. Edits the objects that `output` was linked from, if one of the linker's inputs has
 * some of its variables too. *is_edited then says that they must be linked again. */
kl_error *kl_import_shared_variables(const char *output, const kl_strings *inputs,
                                     const kl_strings *objects, bool *is_edited);

/* link.c. Appends the library's bytes, and the linkers' warnings to log. module is the
 * cpu device's code, if there is any. */
kl_error *kl_link_library(const kl_tools *tools, const kl_task *tasks, size_t count,
                          const kl_program *module, kl_libraries *libraries, kl_deps *deps,
                          kl_buf *log, kl_buf *out);

#endif
