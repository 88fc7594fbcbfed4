/* The device code of a program or library, as its host code names it: a kernel by the address of
 * its stub, and a device variable by the address of the host's copy. Any thread may call these. */
#ifndef KL_CPU_RUNTIME_CODE_H
#define KL_CPU_RUNTIME_CODE_H

#include "cpu/include/device_code_abi.h"
#include "cpu/run/grid.h"

typedef struct kl_runtime_kernel {
    kl_function function; /* its handle is a kl_cpu_entry */
    size_t param_count;
} kl_runtime_kernel;

/* Implements kl_device_calls.add. earlier is NULL for a program or library itself. */
void kl_runtime_add_code(kl_device_code *code, kl_device_code *earlier);

/* Unloads a program's module, so that its variables start afresh. No kernel may be running. */
void kl_runtime_unload_program(void);

/* Gives the kernel at this index of the code's symbols. */
kl_error *kl_runtime_kernel_at(kl_device_code *code, size_t index, kl_runtime_kernel **out);

/* Returns the stub that an address of code is in, given that it is in one. */
const void *kl_runtime_stub_around(const void *address);

/* Returns NULL if the address is not a kernel's. */
kl_runtime_kernel *kl_runtime_find_kernel(const void *stub);

/* Returns the memory of a __device__, __constant__ or __managed__ variable. Its size is 0 if the
 * address is not the start of such a variable in host code. */
kl_extent kl_runtime_find_variable(const void *symbol);

/* Returns the memory of the device variable that a device address lies in. Its size is 0 if there
 * is none. */
kl_extent kl_runtime_variable_around(const void *address);

/* Whether this is a whole program. In a library, the caller's arrays stand for device memory. */
bool kl_runtime_is_program(void);
/* Whether the null stream is each thread's own, as --default-stream=per-thread makes it. */
bool kl_runtime_is_per_thread(void);
/* Whether it was built with check=False. */
bool kl_runtime_is_unchecked(void);
/* Whether it is a program that was built with --check. */
bool kl_runtime_ends_at_finding(void);

#endif
