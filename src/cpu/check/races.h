/* Finds races, and reads of shared memory that nothing wrote, from the history of each cell. */
#ifndef KL_CPU_CHECK_RACES_H
#define KL_CPU_CHECK_RACES_H

#include "cpu/check/finding.h"
#include "cpu/check/shadow.h"

enum { KL_RACE_SITES = 1 << 14 };

/* One for a launch. Starts zeroed, but for the timeline's lock. */
typedef struct kl_races {
    kl_timeline timeline;
    kl_shadow shadow;
    kl_calls sites[KL_RACE_SITES]; /* a hash table of the places that have made an access */
    bool peeks[KL_RACE_SITES];     /* a read there has led to an atomicMax or its kind */
    size_t site_count;
} kl_races;

/* A write that is a race only if it changes the value. */
typedef struct kl_doubt {
    uintptr_t address;
    unsigned char size, before[16];
    uint64_t earlier; /* a mark */
} kl_doubt;

/* One for a worker. Starts zeroed, but for `races` and the order's timeline. */
typedef struct kl_race_watch {
    kl_races *races;
    kl_order order;
    struct {
        uint64_t sites_written; /* a bit for each site, modulo 64 */
        uintptr_t polled;       /* the address of its latest volatile read */
        uint64_t seen;          /* the mark of the write that it read there */
    } threads[KL_CPU_MAX_THREADS];
    kl_doubt *doubts; /* all about one access, which `doubtful` describes */
    size_t doubt_count, doubt_room;
    kl_kernel_finding doubtful;
    kl_kernel_finding unset; /* a read of what nothing wrote, which is not reported yet */
    uint64_t unset_at, patience;
} kl_race_watch;

void kl_races_begin_block(kl_race_watch *watch, uint64_t block, unsigned size);

/* Records an access to a region. Returns false, and fills *found, if there is a bug. */
bool kl_races_record(kl_race_watch *watch, const kl_cpu_access *access, const kl_calls *calls,
                     const kl_region *region, kl_kernel_finding *found);
/* Judges the latest write, now that it has happened. Call it before another block runs. */
bool kl_races_settle(kl_race_watch *watch, kl_kernel_finding *found);

/* Call it when a block has ended, however it did. A read of garbage explains most that follows. */
void kl_races_conclude(const kl_race_watch *watch, kl_kernel_finding *found);

void kl_races_free(kl_races *races);

#endif
