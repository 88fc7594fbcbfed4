/* What the cpu device gets from the process around it. A language binding may print for it and stop
 * it. Without one, kernels print to the C library's stdout, and SIGINT is left to the program.
 *
 * A built library has a copy of cpu/run, and so a kl_cpu_host, of its own. Its loader passes
 * kl_cpu_host_get() to that copy's kl_cpu_host_set, and the library's kernels then print and stop
 * as all others do. So this struct is part of a library's stored format. */
#ifndef KL_CPU_HOST_HOST_H
#define KL_CPU_HOST_HOST_H

#include "device/loans.h"

/* Returns whether an address lies in device memory that host code allocates. If so *block is the
 * allocation that holds it, and has no size if there is none. */
typedef bool kl_cpu_heap(uintptr_t address, kl_extent *block);

typedef struct kl_cpu_host {
    /* Writes what kernels printed. Returns 0 if it could not, and the text then goes to stdout. Any
     * thread may call it, but never on a kernel's stack. */
    int (*write)(const char *text, unsigned long size);
    /* Calls run, which executes the module that is loaded at that address. After Ctrl-C it returns
     * 1, and then run was not called, or its threads may have faulted. Otherwise it returns 0. */
    int (*run_stoppably)(const void *module, void (*run)(void *), void *argument);
    const kl_loans *(*loans)(void); /* is kl_loans_get */
} kl_cpu_host;

/* Call it before the first launch. host must stay valid, and NULL means no binding. */
void kl_cpu_host_set(const kl_cpu_host *host);
const kl_cpu_host *kl_cpu_host_get(void);

#endif
