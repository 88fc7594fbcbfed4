/* The headers that the host compiler finds in place of CUDA's. */
#ifndef KL_CPU_COMPILE_HEADERS_H
#define KL_CPU_COMPILE_HEADERS_H

#include "base/embedded.h"
#include "base/error.h"

/* The build makes these from cpu/include. */
extern const kl_embedded_file kl_host_headers[];
extern const char kl_host_headers_digest[];

/* Writes a file below dir, and the folders on the way to it. */
kl_error *kl_host_write(const char *dir, const char *name, const char *text);

/* Writes the runtime, and the stand-ins that have fixed names. */
kl_error *kl_host_headers_write(const char *dir);

/* If name, as in #include <name>, belongs to a CUDA library and has no stand-in yet, writes one and
 * sets *added. It declares none of the library, but a file that uses the library only in its host
 * code still compiles. */
kl_error *kl_host_headers_add(const char *dir, const char *name, bool *added);

/* Lists the folders to search first. As under nvcc, the user's come before dir, but not a folder
 * that has NVIDIA's own headers. */
void kl_host_headers_list_dirs(const char *dir, const kl_strings *users, kl_strings *out);

/* If path is a CUDA library's real header, which cannot compile here, writes a stand-in that hides
 * it and sets *added. */
kl_error *kl_host_headers_hide(const char *dir, const char *path, const char *includer,
                               bool *added);

#endif
