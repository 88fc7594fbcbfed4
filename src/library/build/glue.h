/* What the link of a PyTorch extension has that a library's has not.
 *
 * Python's functions stay undefined, as in any module of Python's. So do those of the CUDA
 * libraries that torch is linked to, since an extension gets their handles from torch and must use
 * the same copy. torch loads those out of the global scope. An extension that calls one therefore
 * lists KL_TORCH_CUDA_LIBRARY as needed, which brings them into its own scope. */
#ifndef KL_LIBRARY_BUILD_GLUE_H
#define KL_LIBRARY_BUILD_GLUE_H

#include "library/build/link.h"

#define KL_TORCH_CUDA_LIBRARY "libtorch_cuda.so"

/* Keeps every C++ name private, since libtorch has many of the same. */
#define KL_GLUE_VERSION_SCRIPT "{ global: *; local: _Z*; };\n"

/* Appends the C source of what kernlink/torch/table.h says that the builder defines. */
void kl_glue_write_source(const kl_recipe *recipe, const kl_task *tasks, size_t count,
                          const kl_libraries *libraries, kl_buf *out);

typedef struct kl_unresolved {
    bool has_torchs; /* a symbol of one of the CUDA libraries that torch is linked to */
    bool has_others; /* one that is neither that nor Python's */
} kl_unresolved;

/* Reads the log of a link that only warns of undefined symbols. It takes out the warnings of those
 * that may stay undefined, and makes errors of the rest. */
kl_unresolved kl_glue_read_log(kl_buf *log, bool may_use_torchs);

/* Whether a linked extension calls more of Python's functions than the generated source does. */
bool kl_glue_uses_python(kl_reader extension);
/* Whether its bound functions must keep the GIL for Python's C interface, while threads that they
 * start may need it to call torch. */
bool kl_glue_may_deadlock(kl_reader extension);

#endif
