/* The checks inside kernels on the cpu device.
 *
 *   check.c      judges each access that a module asks about, with the help of the rest
 *   regions.c    knows the arrays and variables that a launch may use
 *   locals.c     knows a thread's local arrays
 *   overflow.c   finds an index that has overflowed 32 bits
 *   races.c      finds races, and reads of shared memory that nothing wrote
 *   order.c      knows which accesses the barriers and fences have ordered
 *   shadow.c     keeps the history of each cell of memory
 *   report.c     puts a finding into words
 *   lines.c      finds the line of the source
 *
 * cpu/include/kl_access.h is the module's side. */
#ifndef KL_CPU_CHECK_CHECK_H
#define KL_CPU_CHECK_CHECK_H

#include "cpu/check/races.h"
#include "cpu/host/fiber.h"

/* Each worker has one of these, which starts zeroed. */
typedef struct kl_cpu_check {
    kl_cpu_context *context;
    const kl_fibers *fibers;
    uint64_t block;
    kl_extent stack; /* of the latest thread that asked */
    kl_kernel_finding finding;
    struct kl_thorough_check *thorough; /* NULL but under check=True */
    kl_regions regions;
} kl_cpu_check;

/* These go around a worker's part in a launch. races is NULL but under check=True, and then the
 * worker has the turn in between. The first returns false without memory. */
bool kl_cpu_check_begin(kl_cpu_check *check, const kl_launch_memory *memory, kl_races *races);
void kl_cpu_check_end(kl_cpu_check *check);

/* Returns NULL but under check=True. */
kl_order *kl_cpu_check_order(const kl_cpu_check *check);

void kl_cpu_check_begin_block(kl_cpu_check *check, uint64_t number, unsigned size);
/* Call it when a block ends, and before it gives up the turn. Returns false if it has a bug. */
bool kl_cpu_check_settle(kl_cpu_check *check);

/* Call it when a block has ended or failed, before looking at the finding. */
void kl_cpu_check_conclude(kl_cpu_check *check);

/* These implement kl_cpu_context.allows and kl_cpu_context.tell. */
bool kl_cpu_check_access(kl_cpu_check *check, const kl_cpu_access *access, kl_cpu_window *window);
void kl_cpu_check_tell(kl_cpu_check *check, unsigned thread, kl_cpu_event event,
                       const unsigned long values[3]);

#endif
