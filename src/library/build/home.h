/* Where kernlink's own headers and archive are installed. */
#ifndef KL_LIBRARY_BUILD_HOME_H
#define KL_LIBRARY_BUILD_HOME_H

#include "base/alloc.h"

typedef struct kl_home {
    const char *include_dir, *library_dir;
    const char *archive;       /* libkernlink_gemm.a */
    const char *extension_dir; /* the headers that stand in for PyTorch's */
} kl_home;

/* Looks around the file that holds this code. The paths live in arena, and are NULL if there is no
 * installation. */
kl_home kl_home_find(kl_arena *arena);

#endif
