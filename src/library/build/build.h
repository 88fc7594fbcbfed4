/* Builds a shared library, a program or a PyTorch extension from a recipe.
 *
 *   recipe.c      reads the sources; options.c sorts the options
 *   placement.c   chooses the device; gpu_arch.c supplies the default architecture
 *   tools.c       finds the compilers; home.c finds kernlink's own headers
 *   build.c       asks the cache, and otherwise runs the steps below
 *   names.c       decides which source instantiates each name
 *   parallel.c    runs a step for several sources at once
 *   source.c      compiles one. thunks.c and c_types.c write a thunk for each of its functions,
 *                 thunk_errors.c handles those that fail, and object.c and state.c read the object
 *   source_job.c  gives the compilers their flags and files for one source, and runs them
 *   header_tiers.c  chooses how much of the stand-ins for PyTorch's headers a source gets
 *   cpu_host.c    stands in for nvcc's host pass on the cpu device, and cpu_device.c for its device
 *                 pass; cpu_symbols.c ties the two together
 *   libraries.c   finds what -l names
 *   link.c        links the device code and the host code, with the table that table.c writes
 *   glue.c        writes what an extension has in place of that table, and reads its link's log
 *   addition.c    edits the objects of a later name, so that they use the library that is loaded
 *   libc_names.c  keeps a program's own names from the cpu device's runtime
 *   lto.c         makes -dlto work with a toolkit from wheels */
#ifndef KL_LIBRARY_BUILD_BUILD_H
#define KL_LIBRARY_BUILD_BUILD_H

#include "library/build/recipe.h"

/* Starts zeroed. */
typedef struct kl_built {
    kl_buf bytes, log;
    kl_buf deps;      /* for kl_deps_changed; empty if they are not known */
    char *cache_path; /* a file with those bytes, or NULL */
    kl_digest digest; /* of the bytes */
    bool from_cache;
} kl_built;

/* A name that no source defines gives KL_ERROR_NOT_FOUND. Free *out whatever the outcome. */
kl_error *kl_build_run(const kl_recipe *recipe, kl_built *out);
/* Appends the live text of the CUDA sources, which compile/live_text.h describes. *compiler_ran is
 * set unless the cache had it. */
kl_error *kl_build_live_text(const kl_recipe *recipe, bool *compiler_ran, kl_buf *out);
void kl_built_free(kl_built *built);

#endif
