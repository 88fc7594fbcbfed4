/* Headers that stand in for others. Every compiler gets those for CuPy's and PyCUDA's. NVRTC has no
 * C or C++ library, so it also gets some for that. They are brought in only for a source that does
 * not compile without them. */
#ifndef KL_COMPILE_STAND_INS_H
#define KL_COMPILE_STAND_INS_H

#include "base/embedded.h"
#include "base/error.h"

/* The build makes these from compile/include. */
extern const kl_embedded_file kl_peer_headers[];
extern const char kl_peer_headers_digest[];

/* Writes kl_peer_headers below dir. */
kl_error *kl_peer_headers_write(const char *dir);

/* Returns one of NVRTC's stand-ins, or NULL for the index after the last. There are at most 32. */
const kl_embedded_file *kl_stand_in(size_t index);

/* The stand-in for what nvcc declares with no #include, such as INFINITY and int64_t. */
#define KL_IMPLICIT_HEADER "kernlink_implicit.h"

/* Whether KL_IMPLICIT_HEADER declares this name. */
bool kl_implicit_header_declares(const char *name, size_t length);

#endif
