#include "cpu/check/order.h"

#include <string.h>

typedef struct kl_turn {
    uint64_t start, block;
} kl_turn;

/* The times up to which a block's signalled fences have covered its own accesses, each warp's and
 * each thread's. */
typedef struct kl_fences {
    uint64_t block, warps[KL_CPU_WARPS], threads[];
} kl_fences;

static void raise_to(uint64_t *time, uint64_t other) {
    *time = other > *time ? other : *time;
}

/* Turns */

static void note_turn(kl_order *order) {
    kl_timeline *t = order->timeline;
    order->resumed = ++t->now;
    t->arena.failed |= !KL_APPEND(t->turns, t->turn_count, ((kl_turn){t->now, order->block}));
}

void kl_order_take_turn(kl_order *order) {
    kl_timeline *t = order->timeline;
    pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&t->lock);
    order->wake = &wake;
    order->next = NULL;
    *(t->first ? &t->last->next : &t->first) = order;
    t->last = order;
    while (t->first != order)
        pthread_cond_wait(&wake, &t->lock);
    order->wake = NULL;
    pthread_mutex_unlock(&t->lock);
    pthread_cond_destroy(&wake);
    order->has_turn = true;
    if (order->began && t->turn_count && t->turns[t->turn_count - 1].block != order->block)
        note_turn(order);
}

void kl_order_end_turn(kl_order *order) {
    kl_timeline *t = order->timeline;
    if (!order->has_turn)
        return;
    order->has_turn = false;
    pthread_mutex_lock(&t->lock);
    if ((t->first = order->next))
        pthread_cond_signal(t->first->wake);
    pthread_mutex_unlock(&t->lock);
}

uint64_t kl_order_block_at(const kl_order *order, uint64_t time) {
    const kl_timeline *t = order->timeline;
    size_t low = 0, high = t->turn_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(t->turns[middle].start <= time ? &low : &high) = middle;
    }
    return high ? t->turns[low].block : 0;
}

static bool is_in_block(const kl_order *order, uint64_t time) {
    return time >= order->resumed ||
           (time >= order->began && kl_order_block_at(order, time) == order->block);
}

void kl_order_begin_block(kl_order *order, uint64_t block, unsigned size) {
    order->block = block;
    order->size = size;
    order->fences = NULL;
    order->unsignalled = 0;
    note_turn(order);
    order->began = order->resumed;
    if (!order->news_in_block)
        return;
    order->news_in_block = order->news_of_block = 0;
    memset(order->news_in_warp, 0, sizeof order->news_in_warp);
    memset(order->news_of_warp, 0, sizeof order->news_of_warp);
    memset(order->news, 0, size * sizeof *order->news);
}

/* Barriers */

void kl_order_join_lanes(kl_order *order, unsigned warp, uint32_t lanes) {
    uint64_t now = ++order->timeline->now, known[KL_CPU_WARP] = {0};
    order->news_of_warp[warp] = order->news_in_warp[warp];
    if (lanes == ~0u) {
        order->warps[warp][warp] = now;
        return;
    }
    uint64_t(*rows)[KL_CPU_WARP] = &order->lanes[(size_t)warp * KL_CPU_WARP];
    for (uint32_t rest = lanes; rest; rest &= rest - 1) {
        for (unsigned other = 0; other < KL_CPU_WARP; other++)
            raise_to(&known[other], rows[__builtin_ctz(rest)][other]);
        known[__builtin_ctz(rest)] = now;
    }
    for (uint32_t rest = lanes; rest; rest &= rest - 1)
        memcpy(rows[__builtin_ctz(rest)], known, sizeof known);
}

void kl_order_join_warps(kl_order *order, unsigned first, unsigned end) {
    uint64_t now = ++order->timeline->now;
    if ((end - first) * KL_CPU_WARP >= order->size) {
        order->barrier = now;
        order->news_of_block = order->news_in_block;
        return;
    }
    for (unsigned warp = first; warp < end; warp++) {
        order->news_of_warp[warp] = order->news_in_warp[warp] = order->news_in_block;
        for (unsigned other = first; other < end; other++)
            order->warps[warp][other] = now;
    }
}

void kl_order_join_grid(kl_order *order) {
    order->timeline->grid_barrier = ++order->timeline->now;
}

/* Fences */

void kl_order_fence(kl_order *order, unsigned thread) {
    unsigned warp = thread / KL_CPU_WARP;
    order->fenced_block = order->barrier;
    for (unsigned other = 0; other < KL_CPU_WARPS; other++)
        raise_to(&order->fenced_warps[other], order->warps[warp][other]);
    for (unsigned lane = 0; lane < KL_CPU_WARP; lane++)
        raise_to(&order->fenced[warp * KL_CPU_WARP + lane], order->lanes[thread][lane]);
    order->fenced[thread] = ++order->timeline->now;
    order->unsignalled |= 1u << warp;
}

void kl_order_signal(kl_order *order) {
    kl_timeline *t = order->timeline;
    if (!order->unsignalled)
        return;
    if (!order->fences) {
        void **slot = kl_map_slot(&t->fences, &t->arena, &order->block, sizeof order->block);
        size_t size = sizeof(kl_fences) + (order->size + KL_CPU_WARP) * sizeof(uint64_t);
        if (!slot || !(order->fences = *slot = kl_arena_alloc(&t->arena, 1, size)))
            return;
    }
    order->fences->block = order->fenced_block;
    memcpy(order->fences->warps, order->fenced_warps, sizeof order->fenced_warps);
    for (; order->unsignalled; order->unsignalled &= order->unsignalled - 1) {
        size_t first = (size_t)__builtin_ctz(order->unsignalled) * KL_CPU_WARP;
        memcpy(&order->fences->threads[first], &order->fenced[first],
               KL_CPU_WARP * sizeof(uint64_t));
    }
}

bool kl_order_has_fenced(const kl_order *order, unsigned thread) {
    return order->fenced[thread] > order->began;
}

void kl_order_hear(kl_order *order, unsigned thread, uint64_t time, unsigned writer) {
    if (writer == thread && is_in_block(order, time))
        return;
    raise_to(&order->news[thread], time);
    raise_to(&order->news_in_warp[thread / KL_CPU_WARP], time);
    raise_to(&order->news_in_block, time);
}

static bool has_heard_of(const kl_order *order, unsigned thread, uint64_t time, unsigned other) {
    if (time >= order->news[thread] && time >= order->news_of_warp[thread / KL_CPU_WARP] &&
        time >= order->news_of_block)
        return false;
    uint64_t block = kl_order_block_at(order, time);
    const kl_fences *fences = kl_map_get(&order->timeline->fences, &block, sizeof block);
    return fences && (time < fences->block || time < fences->warps[other / KL_CPU_WARP] ||
                      time < fences->threads[other]);
}

kl_distance kl_order_distance(const kl_order *order, unsigned thread, uint64_t time,
                              unsigned other) {
    unsigned warp = thread / KL_CPU_WARP, other_warp = other / KL_CPU_WARP;
    kl_distance distance = !is_in_block(order, time) ? KL_OTHER_BLOCK
                           : warp == other_warp      ? KL_OTHER_LANE
                                                     : KL_OTHER_WARP;
    if (distance != KL_OTHER_BLOCK &&
        (other == thread || time < order->barrier || time < order->warps[warp][other_warp]))
        return KL_ORDERED;
    if (distance == KL_OTHER_LANE && time < order->lanes[thread][other % KL_CPU_WARP])
        return KL_ORDERED;
    return time < order->timeline->grid_barrier || has_heard_of(order, thread, time, other)
               ? KL_ORDERED
               : distance;
}

void kl_timeline_free(kl_timeline *timeline) {
    kl_free(timeline->turns);
    kl_arena_free(&timeline->arena);
    pthread_mutex_destroy(&timeline->lock);
}
