/* Says whether an earlier access is ordered before what a thread does now, so that the two cannot
 * race.
 *
 * Under check=True only one block runs at a time, and one clock serves the whole launch. It ticks
 * at each barrier and fence, and whenever another block gets its turn. So a time and a rank name
 * the thread that made an access, and a barrier is one number: all that has an earlier time is
 * ordered.
 *
 * An access is also ordered if a fence has covered it, an atomic or volatile write has followed in
 * its block, and this thread has read such a write that is later. That takes no account of which
 * variable carried the news, so it may miss a race but finds no false one. */
#ifndef KL_CPU_CHECK_ORDER_H
#define KL_CPU_CHECK_ORDER_H

#include "base/map.h"
#include "cpu/include/cpu_abi.h"

#include <pthread.h>
#include <stdint.h>

enum { KL_CPU_WARPS = KL_CPU_MAX_THREADS / KL_CPU_WARP };

typedef enum kl_distance { KL_ORDERED, KL_OTHER_LANE, KL_OTHER_WARP, KL_OTHER_BLOCK } kl_distance;

/* One for a launch. Starts zeroed but for the lock, which guards only the queue. */
typedef struct kl_timeline {
    uint64_t now, grid_barrier;
    struct kl_turn *turns; /* when each began, and whose it was */
    size_t turn_count;
    kl_map fences; /* from a block's number to what its fences have covered */
    kl_arena arena;
    pthread_mutex_t lock;
    struct kl_order *first, *last; /* the first has the turn, and the rest wait */
} kl_timeline;

/* One for a worker. Starts zeroed but for the timeline. A time from an earlier block orders nothing
 * in this one, so few are reset. */
typedef struct kl_order {
    kl_timeline *timeline;
    struct kl_order *next;
    pthread_cond_t *wake;
    bool has_turn;
    uint64_t block, began, resumed;
    unsigned size;
    struct kl_fences *fences; /* what is signalled, or NULL */
    /* What the block's fences have covered, and the warps in which that is not signalled yet. */
    uint64_t fenced_block, fenced_warps[KL_CPU_WARPS], fenced[KL_CPU_MAX_THREADS];
    uint32_t unsignalled;

    /* Each of these is the time up to which accesses are ordered: those of the block, of one warp
     * for another, and of a lane for a thread of its warp. */
    uint64_t barrier, warps[KL_CPU_WARPS][KL_CPU_WARPS], lanes[KL_CPU_MAX_THREADS][KL_CPU_WARP];
    /* The time of the latest news that has reached any of a group, and that has reached all. */
    uint64_t news_in_block, news_of_block;
    uint64_t news_in_warp[KL_CPU_WARPS], news_of_warp[KL_CPU_WARPS], news[KL_CPU_MAX_THREADS];
} kl_order;

/* Waits until the workers that asked earlier have had their turn. */
void kl_order_take_turn(kl_order *order);
/* Does nothing if it does not have the turn. */
void kl_order_end_turn(kl_order *order);

/* The rest need the turn. */
void kl_order_begin_block(kl_order *order, uint64_t block, unsigned size);
void kl_order_join_lanes(kl_order *order, unsigned warp, uint32_t lanes);
void kl_order_join_warps(kl_order *order, unsigned first, unsigned end);
void kl_order_join_grid(kl_order *order);

void kl_order_fence(kl_order *order, unsigned thread);
/* A thread of the block makes an atomic or volatile write, which may tell of its earlier fences. */
void kl_order_signal(kl_order *order);
bool kl_order_has_fenced(const kl_order *order, unsigned thread);
/* The thread has read an atomic or volatile write that `writer` made at that time. */
void kl_order_hear(kl_order *order, unsigned thread, uint64_t time, unsigned writer);

/* Relates the access that `other` made at that time to the present one of `thread`. */
kl_distance kl_order_distance(const kl_order *order, unsigned thread, uint64_t time,
                              unsigned other);
uint64_t kl_order_block_at(const kl_order *order, uint64_t time);

void kl_timeline_free(kl_timeline *timeline);

#endif
