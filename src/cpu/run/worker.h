/* What a thread of the operating system needs in order to run kernels: stacks for their threads,
 * dynamic shared memory, and the functions that their code calls. */
#ifndef KL_CPU_RUN_WORKER_H
#define KL_CPU_RUN_WORKER_H

#include "cpu/check/check.h"
#include "cpu/run/block.h"
#include "cpu/run/print_order.h"

enum { KL_CPU_MAX_SHARED = 227 * 1024 };

typedef struct kl_cpu_worker {
    kl_cpu_block block; /* first, so that the context's address is the worker's */
    kl_cpu_check check;
    struct kl_cpu_grid *grid; /* the launch that it is working on */
    kl_cpu_prints prints;     /* of its block; empty between launches */
    kl_buf assertion;         /* describes one that failed; empty between launches */
    char *mapping;
} kl_cpu_worker;

/* Returns the calling thread's worker, which lives until that thread ends, or NULL without
 * memory. */
kl_cpu_worker *kl_cpu_worker_get(void);

/* Describes a signal that ended the worker's block, as that block's fault. */
void kl_cpu_worker_report_signal(kl_cpu_worker *worker, int number, uintptr_t address);

#endif
