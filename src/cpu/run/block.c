/* Each thread runs until it returns or must wait. The scheduler goes round the warps, runs the
 * lanes that are ready in order, and releases those whose partners have all arrived. No thread
 * waits for one that has returned, as on a GPU. A round in which nothing can move is a deadlock. */
#include "cpu/run/block.h"

#include "base/text.h"

enum {
    TURNS_PER_WARP = 64, /* before the next warp runs, in case this one is waiting for it */
    MAX_CONVERGE_WAIT = 256,
};

#define FOR_EACH_LANE(lane, mask)                                                                  \
    for (uint32_t rest_ = (mask), (lane); rest_ && ((lane) = __builtin_ctz(rest_), true);          \
         rest_ &= rest_ - 1)

static unsigned warp_count(const kl_cpu_block *block) {
    return (block->size + KL_CPU_WARP - 1) / KL_CPU_WARP;
}

static kl_cpu_thread *lanes_of(kl_cpu_block *block, const kl_cpu_warp *warp) {
    return &block->threads[(warp - block->warps) * KL_CPU_WARP];
}

static bool same_text(const char *a, const char *b) {
    return a == b || (a && b && kl_equal(a, b));
}

static bool same_place(const kl_cpu_request *a, const kl_cpu_request *b) {
    return a->line == b->line && same_text(a->file, b->file);
}

/* Reports */

static void add_thread(kl_cpu_block *block, unsigned rank) {
    const unsigned *size = block->context.block;
    kl_buf_printf(&block->fault, "thread (%u, %u, %u)", rank % size[0], rank / size[0] % size[1],
                  rank / size[0] / size[1]);
}

static void add_culprit(kl_cpu_block *block, unsigned rank) {
    const unsigned *index = block->context.block_index;
    kl_buf_printf(&block->fault, " in block (%u, %u, %u), ", index[0], index[1], index[2]);
    add_thread(block, rank);
}

static void add_place(kl_cpu_block *block, const kl_cpu_request *request) {
    if (request->line)
        kl_buf_printf(&block->fault, " at %s:%u", request->file, request->line);
}

static void add_wait(kl_cpu_block *block, const kl_cpu_request *request) {
    kl_buf_puts(&block->fault, "\n  ");
    add_thread(block, request->thread);
    kl_buf_printf(&block->fault, " waits in %s", request->what);
    if (request->kind == KL_CPU_EXCHANGE)
        kl_buf_printf(&block->fault, " with mask 0x%08x", request->group);
    add_place(block, request);
}

static bool report_fault(kl_cpu_block *block, const kl_cpu_request *request) {
    kl_buf_puts(&block->fault, request->what ? request->what : "invalid memory access");
    add_place(block, request);
    add_culprit(block, request->thread);
    const char *detail = request->what ? request->detail : kl_buf_text(&block->access);
    if (detail)
        kl_buf_printf(&block->fault, ": %s", detail);
    return false;
}

static bool report_stuck(kl_cpu_block *block, const kl_cpu_request *one,
                         const kl_cpu_request *other, const char *fix) {
    kl_buf_puts(&block->fault, "a barrier can never complete");
    add_culprit(block, one->thread);
    add_wait(block, one);
    if (other)
        add_wait(block, other);
    kl_buf_printf(&block->fault, "\n  fix: %s", fix);
    return false;
}

/* Running threads */

/* Records what the thread that has just suspended itself waits for. */
static bool record_wait(kl_cpu_block *block) {
    const kl_cpu_request *request = &block->context.request;
    if (request->kind == KL_CPU_FAULT)
        return report_fault(block, request);
    kl_cpu_thread *thread = &block->threads[request->thread];
    kl_cpu_warp *warp = &block->warps[request->thread / KL_CPU_WARP];
    uint32_t lane = 1u << request->thread % KL_CPU_WARP;
    thread->request = *request;
    if (request->kind == KL_CPU_EXCHANGE && !(request->group & lane)) {
        kl_buf_puts(&block->fault, "a mask leaves out the lane that uses it");
        add_culprit(block, request->thread);
        add_wait(block, request);
        return false;
    }
    *(request->kind == KL_CPU_EXCHANGE   ? &warp->exchanging
      : request->kind == KL_CPU_CONVERGE ? &warp->converging
      : request->kind == KL_CPU_YIELD    ? &warp->yielded
                                         : &warp->at_barrier) |= lane;
    block->fault.failed |= !kl_fiber_save(&block->stack, &thread->fiber);
    return !block->fault.failed;
}

static bool run_ready_lanes(kl_cpu_block *block, kl_cpu_warp *warp) {
    kl_cpu_thread *lanes = lanes_of(block, warp);
    uint32_t ready = warp->ready, fresh = warp->fresh;
    warp->ready = warp->fresh = 0;
    FOR_EACH_LANE(lane, ready) {
        block->context.reply = lanes[lane].reply;
        bool returned = fresh >> lane & 1
                            ? kl_fiber_start(&block->stack, block->function, block->closure,
                                             (unsigned)(&lanes[lane] - block->threads))
                            : kl_fiber_resume(&block->stack, &lanes[lane].fiber);
        if (returned) {
            warp->live &= ~(1u << lane);
            block->live--;
        } else if (!record_wait(block)) {
            return false;
        }
    }
    return true;
}

/* Warp operations */

static void release_lanes(kl_cpu_block *block, kl_cpu_warp *warp, uint32_t members) {
    kl_cpu_thread *lanes = lanes_of(block, warp);
    uint32_t votes = 0;
    FOR_EACH_LANE(lane, members) {
        block->context.values[lanes[lane].request.thread] = lanes[lane].request.value;
        votes |= (uint32_t)(lanes[lane].request.value != 0) << lane;
    }
    FOR_EACH_LANE(lane, members) {
        lanes[lane].reply = (kl_cpu_reply){members, votes};
    }
    warp->exchanging &= ~members;
    warp->converging &= ~members;
    warp->ready |= members;
}

/* Returns the lanes that wait in the same operation as request, with the same mask. */
static uint32_t partners(kl_cpu_block *block, kl_cpu_warp *warp, const kl_cpu_request *request) {
    const kl_cpu_thread *lanes = lanes_of(block, warp);
    uint32_t found = 0;
    FOR_EACH_LANE(lane, warp->exchanging & request->group) {
        const kl_cpu_request *other = &lanes[lane].request;
        if (other->group == request->group && same_text(other->what, request->what))
            found |= 1u << lane;
    }
    return found;
}

static void complete_exchanges(kl_cpu_block *block, kl_cpu_warp *warp) {
    for (uint32_t left = warp->exchanging; left;) {
        const kl_cpu_request *request = &lanes_of(block, warp)[__builtin_ctz(left)].request;
        uint32_t arrived = partners(block, warp, request);
        if (arrived == (request->group & warp->live))
            release_lanes(block, warp, arrived);
        block->meetings += (warp->ready & arrived) != 0;
        left &= ~arrived;
    }
}

/* Releases the converging lanes at the earliest place in the code, so that lanes inside a branch
 * catch up with those after it. */
static void converge(kl_cpu_block *block, kl_cpu_warp *warp) {
    const kl_cpu_thread *lanes = lanes_of(block, warp);
    const kl_cpu_request *earliest = &lanes[__builtin_ctz(warp->converging)].request;
    FOR_EACH_LANE(lane, warp->converging) {
        if (lanes[lane].request.line < earliest->line)
            earliest = &lanes[lane].request;
    }
    uint32_t members = 0;
    FOR_EACH_LANE(lane, warp->converging) {
        members |= (uint32_t)same_place(&lanes[lane].request, earliest) << lane;
    }
    warp->converge_wait = 0;
    release_lanes(block, warp, members);
}

static bool take_turn(kl_cpu_block *block, kl_cpu_warp *warp) {
    if (!run_ready_lanes(block, warp))
        return false;
    complete_exchanges(block, warp);
    if (warp->converging &&
        (!(warp->ready | warp->yielded) || ++warp->converge_wait > MAX_CONVERGE_WAIT))
        converge(block, warp);
    return true;
}

static bool run_warp(kl_cpu_block *block, kl_cpu_warp *warp) {
    for (int turn = 0; turn < TURNS_PER_WARP && (warp->ready | warp->yielded); turn++) {
        warp->ready |= warp->yielded;
        warp->yielded = 0;
        if (!take_turn(block, warp))
            return false;
    }
    return true;
}

/* Barriers */

static bool is_live(const kl_cpu_block *block, unsigned rank) {
    return block->warps[rank / KL_CPU_WARP].live >> rank % KL_CPU_WARP & 1;
}

/* Finds the warps that a barrier joins: those from *first up to the one returned. */
static unsigned barrier_span(const kl_cpu_block *block, const kl_cpu_request *request,
                             unsigned *first) {
    unsigned warps = (request->group + KL_CPU_WARP - 1) / KL_CPU_WARP;
    *first = request->thread / KL_CPU_WARP / warps * warps;
    return *first + warps < warp_count(block) ? *first + warps : warp_count(block);
}

/* Returns the request of a live thread that the barrier needs and that is not at it, or NULL. */
static const kl_cpu_request *find_missing_thread(kl_cpu_block *block,
                                                 const kl_cpu_request *request) {
    for (unsigned w, end = barrier_span(block, request, &w); w < end; w++) {
        const kl_cpu_warp *warp = &block->warps[w];
        FOR_EACH_LANE(lane, warp->live) {
            const kl_cpu_request *other = &lanes_of(block, warp)[lane].request;
            if (!(warp->at_barrier >> lane & 1) || other->group != request->group ||
                (other->kind == KL_CPU_SYNC_GRID) != (request->kind == KL_CPU_SYNC_GRID))
                return other;
        }
    }
    return NULL;
}

static bool pass_barrier(kl_cpu_block *block, const kl_cpu_request *request) {
    unsigned first, end = barrier_span(block, request, &first);
    kl_cpu_reply reply = {0};
    block->meetings++;
    for (unsigned w = first; w < end; w++) {
        const kl_cpu_request *leader = NULL;
        FOR_EACH_LANE(lane, block->warps[w].live) {
            const kl_cpu_request *other = &block->threads[w * KL_CPU_WARP + lane].request;
            reply.members++;
            reply.votes += other->value != 0;
            if (other->kind != KL_CPU_SYNC_BLOCK)
                continue;
            if (leader && !same_place(leader, other))
                return report_stuck(block, leader, other,
                                    "the threads of a warp must reach the same __syncthreads; "
                                    "move it out of the branch or loop where they differ");
            leader = other;
        }
    }
    if (request->kind == KL_CPU_SYNC_GRID && !block->sync_grid(block))
        return !block->cancelled(block) &&
               report_stuck(block, request, NULL,
                            "another block has returned; every block must reach grid.sync()");
    for (unsigned w = first; w < end; w++) {
        kl_cpu_warp *warp = &block->warps[w];
        FOR_EACH_LANE(lane, warp->live) {
            lanes_of(block, warp)[lane].reply = reply;
        }
        warp->ready = warp->live;
        warp->at_barrier = 0;
    }
    return true;
}

static bool complete_barriers(kl_cpu_block *block) {
    for (unsigned w = 0; w < warp_count(block); w++) {
        const kl_cpu_warp *warp = &block->warps[w];
        if (!warp->live || warp->at_barrier != warp->live)
            continue;
        const kl_cpu_request *request = &lanes_of(block, warp)[__builtin_ctz(warp->live)].request;
        if (!find_missing_thread(block, request) && !pass_barrier(block, request))
            return false;
    }
    return true;
}

static bool report_deadlock(kl_cpu_block *block) {
    unsigned rank = 0;
    while (!is_live(block, rank))
        rank++;
    const kl_cpu_request *request = &block->threads[rank].request, *other;
    if (request->kind == KL_CPU_EXCHANGE) {
        kl_cpu_warp *warp = &block->warps[rank / KL_CPU_WARP];
        uint32_t missing = request->group & warp->live & ~partners(block, warp, request);
        other = &lanes_of(block, warp)[__builtin_ctz(missing)].request;
    } else {
        other = find_missing_thread(block, request);
    }
    return report_stuck(block, request, other,
                        "every thread that a barrier or a mask names must reach it, or return");
}

/* The threads before `waiting` have returned, and those after it have not begun. */
static void begin_interleaving(kl_cpu_block *block, unsigned waiting) {
    block->size = block->context.block[0] * block->context.block[1] * block->context.block[2];
    block->live = block->size - waiting;
    memset(block->warps, 0, warp_count(block) * sizeof *block->warps);
    for (unsigned rank = waiting; rank < block->size; rank++) {
        kl_cpu_warp *warp = &block->warps[rank / KL_CPU_WARP];
        warp->live |= 1u << rank % KL_CPU_WARP;
        warp->fresh |= (uint32_t)(rank != waiting) << rank % KL_CPU_WARP;
        warp->ready = warp->fresh;
    }
}

bool kl_cpu_block_run(kl_cpu_block *block) {
    if (kl_fiber_start(&block->stack, block->function, block->closure, 0))
        return true;
    unsigned waiting = block->context.request.thread;
    begin_interleaving(block, waiting);
    /* The rest of the waiting thread's warp runs before that thread goes on, which keeps the lanes
     * in step. */
    if (!record_wait(block) || !take_turn(block, &block->warps[waiting / KL_CPU_WARP]))
        return false;
    while (block->live) {
        bool spinning = false, can_move = false;
        for (unsigned w = 0; w < warp_count(block); w++) {
            if (!run_warp(block, &block->warps[w]))
                return false;
            spinning |= (block->warps[w].yielded | block->warps[w].ready) != 0;
        }
        if (!complete_barriers(block))
            return false;
        for (unsigned w = 0; w < warp_count(block); w++)
            can_move |= block->warps[w].ready != 0;
        if (block->live && !can_move && !spinning)
            return report_deadlock(block);
        if ((spinning || block->context.cooperative) && block->cancelled(block))
            return false;
        if (spinning && !can_move)
            block->stalled(block);
    }
    return true;
}

void kl_cpu_block_free(kl_cpu_block *block) {
    for (size_t i = 0; i < KL_CPU_MAX_THREADS; i++)
        kl_fiber_free(&block->threads[i].fiber);
    kl_buf_free(&block->fault);
    kl_buf_free(&block->access);
}
