/* The edits that only the host pass makes. A source with host code is compiled twice, as nvcc
 * compiles it: as a module for the device, and without its kernels' bodies for the host. */
#ifndef KL_CPU_COMPILE_HOST_PASS_H
#define KL_CPU_COMPILE_HOST_PASS_H

#include "cxx/declarations.h"

/* The function of the runtime that every stub calls, and that nothing else does. */
#define KL_STUB_CALLEE "kl_runtime_launch_stub"

/* Replaces a kernel's body with one that launches the device's kernel. */
void kl_host_pass_make_stub(kl_tokens *t, const kl_declaration *kernel);

/* Makes a launch record its configuration before it calls the stub. chevrons is from <<< to >>>. */
void kl_host_pass_configure(kl_tokens *t, kl_span chevrons);

#endif
