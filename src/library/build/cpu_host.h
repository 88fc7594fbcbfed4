/* What compiling a source's host code needs, in a build for the cpu device. */
#ifndef KL_LIBRARY_BUILD_CPU_HOST_H
#define KL_LIBRARY_BUILD_CPU_HOST_H

#include "library/build/source.h"

/* Appends the flags that make the host compiler preprocess a CUDA source. With is_for_reading,
 * CUDA's keywords become attributes, as nvcc's do. */
void kl_cpu_host_add_flags(const kl_recipe *recipe, const char *include_dir, bool is_for_reading,
                           kl_strings *command);

/* Calls kl_host_headers_update for the preprocessor's output as text. */
kl_error *kl_cpu_host_add_headers(const char *include_dir, const char *text, const char *log,
                                  bool *added);

/* Appends the C++ that the host compiler gets for a preprocessed CUDA source, which it changes. */
void kl_cpu_host_rewrite(char *preprocessed, const char *include_dir, const kl_task *task,
                         kl_buf *out);

#endif
