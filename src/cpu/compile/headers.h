/* The headers that the host compiler finds in place of CUDA's. */
#ifndef KL_CPU_COMPILE_HEADERS_H
#define KL_CPU_COMPILE_HEADERS_H

#include "base/embedded.h"
#include "base/error.h"
#include "cxx/tokens.h"

/* The build makes these from cpu/include. */
extern const kl_embedded_file kl_host_headers[];
extern const char kl_host_headers_digest[];

/* Writes a file below dir, and the folders on the way to it. */
kl_error *kl_host_write(const char *dir, const char *name, const char *text);

/* Writes the runtime, and the stand-ins that have fixed names. */
kl_error *kl_host_headers_write(const char *dir);

/* Lists the folders to search first. As under nvcc, the user's come before dir, but not a folder
 * that has NVIDIA's own headers. */
void kl_host_headers_list_dirs(const char *dir, const kl_strings *users, kl_strings *out);

/* Writes stand-ins for the CUDA libraries' headers that a run of the preprocessor missed, or found
 * in a toolkit, and then sets *added. t has its output, and log its errors. Most stand-ins are
 * empty, so that a file which uses the library only in its host code still compiles. */
kl_error *kl_host_headers_update(const char *dir, const kl_tokens *t, const char *log, bool *added);

#endif
