/* Each thread runs until it returns or must wait. The scheduler goes round the warps, runs the
 * lanes that are ready in order, and releases those whose partners have all arrived. No thread
 * waits for one that has returned, as on a GPU. A round in which nothing can move is a deadlock.
 *
 * It handles lanes in bulk. It starts a batch of consecutive threads, and sees them again only when
 * the last one waits, or one waits for something else than the first did. */
#include "cpu/run/block.h"

#include "base/text.h"
#include "cpu/check/lines.h"

enum {
    TURNS_PER_WARP = 64, /* before the next warp runs, in case this one is waiting for it */
    MAX_CONVERGE_WAIT = 256,
    POLLS_PER_TURN = 64, /* rounds in which a thread has yielded */
};

#define FOR_EACH_LANE(lane, mask)                                                                  \
    for (uint32_t rest_ = (mask), (lane); rest_ && ((lane) = __builtin_ctz(rest_), true);          \
         rest_ &= rest_ - 1)

static unsigned warp_count(const kl_cpu_block *block) {
    return (block->size + KL_CPU_WARP - 1) / KL_CPU_WARP;
}

static unsigned first_rank(const kl_cpu_block *block, const kl_cpu_warp *warp) {
    return (unsigned)(warp - block->warps) * KL_CPU_WARP;
}

/* Returns the lanes of a warp whose ranks are from first up to end. There must be one. */
static uint32_t lanes_between(unsigned warp, unsigned first, unsigned end) {
    uint32_t from = first / KL_CPU_WARP == warp ? ~0u << first % KL_CPU_WARP : ~0u;
    return end / KL_CPU_WARP == warp ? from & ~(~0u << end % KL_CPU_WARP) : from;
}

/* Returns the request of the lowest of these lanes, which must be a leader. */
static const kl_cpu_request *first_request(const kl_cpu_warp *warp, uint32_t lanes) {
    return &warp->waits[__builtin_ctz(lanes)].request;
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

static void add_source(kl_cpu_block *block, const kl_cpu_request *request) {
    if (request->line)
        kl_lines_add_text(block->image, request->file, request->line, &block->fault);
}

static void add_wait(kl_cpu_block *block, const kl_cpu_request *request) {
    kl_buf_puts(&block->fault, "\n  ");
    add_thread(block, request->thread);
    kl_buf_printf(&block->fault, " waits in %s", request->what);
    if (request->kind == KL_CPU_EXCHANGE)
        kl_buf_printf(&block->fault, " with mask 0x%08x", request->group);
    add_place(block, request);
    add_source(block, request);
}

/* The checks describe an access that they have refused. */
static bool report_fault(kl_cpu_block *block, const kl_cpu_request *request) {
    if (!request->what)
        return false;
    kl_buf_puts(&block->fault, request->what);
    add_place(block, request);
    add_culprit(block, request->thread);
    const char *detail = block->context.fault_detail;
    if (!detail)
        return false;
    int length = (int)strcspn(detail, "\n");
    kl_buf_printf(&block->fault, ": %.*s", length, detail);
    if (detail[length])
        add_source(block, request);
    kl_buf_puts(&block->fault, detail + length);
    return false;
}

static bool report_waits(kl_cpu_block *block, const char *problem, const kl_cpu_request *one,
                         const kl_cpu_request *other, const char *fix) {
    kl_buf_puts(&block->fault, problem);
    add_culprit(block, one->thread);
    add_wait(block, one);
    if (other)
        add_wait(block, other);
    kl_buf_printf(&block->fault, "\n  fix: %s", fix);
    return false;
}

static bool report_stuck(kl_cpu_block *block, const kl_cpu_request *one,
                         const kl_cpu_request *other, const char *fix) {
    return report_waits(block, "a barrier can never complete", one, other, fix);
}

/* Running threads */

/* Records that some consecutive lanes have run, and now wait for the same thing. */
static bool record_lanes(kl_cpu_block *block, kl_cpu_warp *warp, uint32_t lanes,
                         const kl_cpu_request *request) {
    warp->ready &= ~lanes;
    warp->yielded &= ~lanes;
    if (request->kind == KL_CPU_RETURN) {
        warp->live &= ~lanes;
        block->live -= (unsigned)__builtin_popcount(lanes);
        return true;
    }
    if (request->kind == KL_CPU_YIELD) {
        warp->yielded |= lanes;
        block->has_yielded = true;
        return true;
    }
    unsigned leader = (unsigned)__builtin_ctz(lanes);
    kl_cpu_wait *wait = &warp->waits[leader];
    *wait = (kl_cpu_wait){*request, lanes};
    wait->request.thread = first_rank(block, warp) + leader;
    warp->leaders = (warp->leaders & ~lanes) | 1u << leader;
    *(request->kind == KL_CPU_EXCHANGE   ? &warp->exchanging
      : request->kind == KL_CPU_CONVERGE ? &warp->converging
                                         : &warp->at_barrier) |= lanes;
    uint32_t left_out = request->kind == KL_CPU_EXCHANGE ? lanes & ~request->group : 0;
    if (!left_out)
        return true;
    wait->request.thread = first_rank(block, warp) + (unsigned)__builtin_ctz(left_out);
    kl_buf_puts(&block->fault, "a mask leaves out the lane that uses it");
    add_culprit(block, wait->request.thread);
    add_wait(block, &wait->request);
    return false;
}

static bool record_threads(kl_cpu_block *block, unsigned first, unsigned end,
                           const kl_cpu_request *request) {
    if (request->kind == KL_CPU_FAULT)
        return report_fault(block, request);
    for (unsigned w = first / KL_CPU_WARP; w * KL_CPU_WARP < end; w++)
        if (!record_lanes(block, &block->warps[w], lanes_between(w, first, end), request))
            return false;
    return true;
}

/* Returns whether the latest request is the batch's. A module compares the same fields. */
static bool fits_batch(const kl_cpu_block *block) {
    const kl_cpu_request *own = &block->context.request, *batch = &block->batch_request;
    return own->kind == batch->kind && own->group == batch->group && own->line == batch->line &&
           own->file == batch->file && (own->kind != KL_CPU_EXCHANGE || own->what == batch->what);
}

/* Records what each thread of the batch that has just ended waits for. */
static bool record_batch(kl_cpu_block *block) {
    const kl_cpu_context *context = &block->context;
    unsigned first = block->batch_first, last = context->request.thread;
    if (first == last || fits_batch(block))
        return record_threads(block, first, last + 1, &context->request);
    return record_threads(block, first, last, &block->batch_request) &&
           record_threads(block, last, last + 1, &context->request);
}

/* Returns the rank after the consecutive ready threads that start at first. */
static unsigned end_of_ready(const kl_cpu_block *block, unsigned first) {
    uint64_t ready = block->warps[first / KL_CPU_WARP].ready >> first % KL_CPU_WARP;
    return first + (unsigned)__builtin_ctzll(~ready);
}

/* Returns where a batch ends if all its threads make this request. A batch goes on into the next
 * warp only after a whole warp that has nothing more to do by itself. */
static unsigned end_of_batch(const kl_cpu_block *block, const kl_cpu_request *request) {
    unsigned first = request->thread, end = end_of_ready(block, first);
    if (request->kind == KL_CPU_FAULT)
        return first + 1;
    if (request->kind == KL_CPU_EXCHANGE || request->kind == KL_CPU_CONVERGE ||
        request->kind == KL_CPU_YIELD)
        return end;
    while (end - first == KL_CPU_WARP && end < block->size) {
        first = end;
        end = end_of_ready(block, first);
    }
    return end;
}

/* Returns whether the batch goes on after the thread that has just made its request. */
static bool extend_batch(kl_cpu_block *block) {
    kl_cpu_context *context = &block->context;
    if (context->request.thread == block->batch_first) {
        block->batch_request = context->request;
        block->batch_end = end_of_batch(block, &context->request);
    }
    return context->request.thread + 1 < block->batch_end && fits_batch(block);
}

/* Returns whether the batch that has just ended is the whole block, at a barrier that joins it. */
static bool is_whole_barrier(const kl_cpu_block *block) {
    const kl_cpu_request *request = &block->context.request;
    return (request->kind == KL_CPU_SYNC_BLOCK || request->kind == KL_CPU_SYNC_THREADS) &&
           request->group >= block->size && block->batch_first == 0 &&
           request->thread + 1 == block->size && fits_batch(block);
}

/* Tells the warps from first up to end how their barrier came out. */
static void reply_to_barrier(kl_cpu_block *block, unsigned first, unsigned end, unsigned members) {
    kl_cpu_context *context = &block->context;
    kl_cpu_reply reply = {members, 0};
    block->meetings++;
    if (block->order)
        kl_order_join_warps(block->order, first, end);
    for (unsigned w = first; w < end; w++)
        if (context->votes[w])
            reply.votes += (unsigned)__builtin_popcount(context->votes[w]);
    for (unsigned w = first; w < end; w++) {
        context->barrier_replies[w] = reply;
        context->votes[w] = 0;
    }
}

/* Returns the rank of the thread that runs after the one that has just made its request. */
static unsigned choose_next(kl_cpu_block *block) {
    if (!block->is_interleaved)
        return KL_SCHEDULER;
    if (extend_batch(block))
        return block->context.request.thread + 1;
    /* The scheduler would only run the same batch again, unless it has to look for cancellation. */
    if (!is_whole_barrier(block) || block->context.cooperative)
        return KL_SCHEDULER;
    reply_to_barrier(block, 0, warp_count(block), block->size);
    return 0;
}

/* Implements kl_cpu_context.arrive, on the stack of the thread that waits. */
static kl_cpu_thread *arrive(kl_cpu_context *context) {
    kl_cpu_block *block = (kl_cpu_block *)context;
    unsigned next = choose_next(block);
    bool is_direct = block->fibers.has_own_stacks && next != KL_SCHEDULER && next != 0;
    context->batch_last = is_direct ? &context->threads[block->batch_end - 1] : NULL;
    return kl_fibers_pass(&block->fibers, next);
}

static bool run_batch(kl_cpu_block *block, unsigned first) {
    block->batch_first = first;
    block->fault.failed |= !kl_fibers_run(&block->fibers, first);
    return !block->fault.failed && record_batch(block);
}

/* Warp operations */

static void release_lanes(kl_cpu_block *block, kl_cpu_warp *warp, uint32_t members) {
    kl_cpu_context *context = &block->context;
    unsigned first = first_rank(block, warp);
    unsigned *votes = &context->votes[first / KL_CPU_WARP];
    kl_cpu_reply reply = {members, *votes & members};
    *votes &= ~members;
    if (members == ~0u) { /* the common case, in a form that compilers vectorise */
        memcpy(&context->values[first], &context->offers[first],
               KL_CPU_WARP * sizeof *context->values);
        for (size_t lane = 0; lane < KL_CPU_WARP; lane++)
            context->replies[first + lane] = reply;
    } else {
        FOR_EACH_LANE(lane, members) {
            context->values[first + lane] = context->offers[first + lane];
            context->replies[first + lane] = reply;
        }
    }
    warp->exchanging &= ~members;
    warp->converging &= ~members;
    warp->ready |= members;
}

/* Returns the lanes that wait in the same operation as request, with the same mask. */
static uint32_t partners(const kl_cpu_warp *warp, const kl_cpu_request *request) {
    uint32_t found = 0;
    FOR_EACH_LANE(leader, warp->leaders & warp->exchanging & request->group) {
        const kl_cpu_wait *other = &warp->waits[leader];
        if (other->request.group == request->group && same_text(other->request.what, request->what))
            found |= other->lanes;
    }
    return found;
}

static void complete_exchanges(kl_cpu_block *block, kl_cpu_warp *warp) {
    for (uint32_t left = warp->exchanging; left;) {
        const kl_cpu_request *request = first_request(warp, left);
        uint32_t arrived = partners(warp, request);
        if (arrived == (request->group & warp->live)) {
            release_lanes(block, warp, arrived);
            if (block->order)
                kl_order_join_lanes(block->order, first_rank(block, warp) / KL_CPU_WARP,
                                    arrived == warp->live ? ~0u : arrived);
            block->meetings++;
        }
        left &= ~arrived;
    }
}

/* Releases the converging lanes at the earliest place in the code, so that lanes inside a branch
 * catch up with those after it. */
static void converge(kl_cpu_block *block, kl_cpu_warp *warp) {
    const kl_cpu_request *earliest = first_request(warp, warp->converging);
    FOR_EACH_LANE(leader, warp->leaders & warp->converging) {
        if (warp->waits[leader].request.line < earliest->line)
            earliest = &warp->waits[leader].request;
    }
    uint32_t members = 0;
    FOR_EACH_LANE(leader, warp->leaders & warp->converging) {
        if (same_place(&warp->waits[leader].request, earliest))
            members |= warp->waits[leader].lanes;
    }
    warp->converge_wait = 0;
    release_lanes(block, warp, members);
}

/* A batch from an earlier warp may have begun this turn. */
static bool take_turn(kl_cpu_block *block, kl_cpu_warp *warp) {
    while (warp->ready)
        if (!run_batch(block, first_rank(block, warp) + (unsigned)__builtin_ctz(warp->ready)))
            return false;
    complete_exchanges(block, warp);
    warp->ready |= warp->yielded;
    if (warp->converging && (!warp->ready || ++warp->converge_wait > MAX_CONVERGE_WAIT))
        converge(block, warp);
    return true;
}

static bool run_warp(kl_cpu_block *block, kl_cpu_warp *warp) {
    for (int turn = 0; turn < TURNS_PER_WARP; turn++) {
        if (!take_turn(block, warp))
            return false;
        if (!warp->ready)
            break;
    }
    return true;
}

/* Barriers */

/* Finds the warps that a barrier joins: those from *first up to the one returned. */
static unsigned barrier_span(const kl_cpu_block *block, const kl_cpu_request *request,
                             unsigned *first) {
    unsigned warps = (request->group + KL_CPU_WARP - 1) / KL_CPU_WARP;
    *first = request->thread / KL_CPU_WARP / warps * warps;
    return *first + warps < warp_count(block) ? *first + warps : warp_count(block);
}

/* Returns the request of a live thread that the barrier needs and that is not at it, or NULL. The
 * request is out of date if that thread is ready. */
static const kl_cpu_request *find_missing_thread(const kl_cpu_block *block,
                                                 const kl_cpu_request *request) {
    for (unsigned w, end = barrier_span(block, request, &w); w < end; w++) {
        const kl_cpu_warp *warp = &block->warps[w];
        FOR_EACH_LANE(lane, warp->live & (warp->leaders | ~warp->at_barrier)) {
            const kl_cpu_request *other = &warp->waits[lane].request;
            if (!(warp->at_barrier >> lane & 1) || other->group != request->group ||
                (other->kind == KL_CPU_SYNC_GRID) != (request->kind == KL_CPU_SYNC_GRID))
                return other;
        }
    }
    return NULL;
}

static bool check_same_barrier(kl_cpu_block *block, const kl_cpu_warp *warp) {
    kl_cpu_request earlier = {.what = NULL};
    FOR_EACH_LANE(leader, warp->leaders & warp->at_barrier) {
        const kl_cpu_wait *wait = &warp->waits[leader];
        if (wait->request.kind != KL_CPU_SYNC_BLOCK)
            continue;
        if (earlier.what && !same_place(&earlier, &wait->request))
            return report_stuck(block, &earlier, &wait->request,
                                "the threads of a warp must reach the same __syncthreads; "
                                "move it out of the branch or loop where they differ");
        earlier = wait->request;
        earlier.thread += (unsigned)__builtin_popcount(wait->lanes) - 1; /* the nearest lane */
    }
    return true;
}

/* Warps that meet at different calls work on today's GPUs, but CUDA leaves that undefined. */
static bool check_warps_agree(kl_cpu_block *block) {
    const kl_cpu_request *first = NULL;
    for (const kl_cpu_warp *warp = block->warps; warp < block->warps + warp_count(block); warp++) {
        const kl_cpu_request *request = warp->live ? first_request(warp, warp->live) : NULL;
        if (!request || request->kind != KL_CPU_SYNC_BLOCK)
            continue;
        if (first && !same_place(first, request))
            return report_waits(block, "warps wait at different barriers", first, request,
                                "all the threads of a block must reach the same __syncthreads; "
                                "move it out of the branch or loop where they differ");
        first = request;
    }
    return true;
}

static bool pass_barrier(kl_cpu_block *block, const kl_cpu_request *request) {
    unsigned members = 0, first, end = barrier_span(block, request, &first);
    for (unsigned w = first; w < end; w++) {
        if (!check_same_barrier(block, &block->warps[w]))
            return false;
        members += (unsigned)__builtin_popcount(block->warps[w].live);
    }
    if (block->order && request->kind == KL_CPU_SYNC_BLOCK && !check_warps_agree(block))
        return false;
    if (request->kind == KL_CPU_SYNC_GRID && !block->sync_grid(block))
        return !block->cancelled(block) &&
               report_stuck(block, request, NULL,
                            "another block has returned; every block must reach grid.sync()");
    reply_to_barrier(block, first, end, members);
    for (unsigned w = first; w < end; w++) {
        block->warps[w].ready = block->warps[w].live;
        block->warps[w].at_barrier = 0;
    }
    return true;
}

static bool complete_barriers(kl_cpu_block *block) {
    for (unsigned w = 0; w < warp_count(block); w++) {
        const kl_cpu_warp *warp = &block->warps[w];
        if (!warp->live || warp->at_barrier != warp->live)
            continue;
        const kl_cpu_request *request = first_request(warp, warp->live);
        if (!find_missing_thread(block, request) && !pass_barrier(block, request))
            return false;
    }
    return true;
}

static bool report_deadlock(kl_cpu_block *block) {
    const kl_cpu_warp *warp = block->warps;
    while (!warp->live)
        warp++;
    const kl_cpu_request *request = first_request(warp, warp->live);
    const kl_cpu_request *other =
        request->kind == KL_CPU_EXCHANGE
            ? first_request(warp, request->group & warp->live & ~partners(warp, request))
            : find_missing_thread(block, request);
    return report_stuck(block, request, other,
                        "every thread that a barrier or a mask names must reach it, or return");
}

/* Blocks */

/* Prepares a fiber for each thread but the one that waits. */
static void make_fibers(kl_cpu_block *block, unsigned waiting) {
    const unsigned *size = block->context.block;
    for (unsigned rank = 0; rank < block->size; rank++) {
        kl_cpu_thread *thread = &block->context.threads[rank];
        thread->xy = (uint64_t)(rank / size[0] % size[1]) << 32 | rank % size[0];
        thread->z = rank / size[0] / size[1];
        thread->rank = rank;
        if (rank != waiting)
            kl_fibers_reset(&block->fibers, rank);
    }
    block->has_fibers = true;
}

/* The threads before `waiting` have returned, and those after it have not begun. */
static bool begin_interleaving(kl_cpu_block *block, unsigned waiting) {
    if (kl_fibers_choose_stacks(&block->fibers, block->size) || !block->has_fibers)
        make_fibers(block, waiting);
    block->is_interleaved = true;
    block->live = block->size - waiting;
    for (unsigned w = 0; w < warp_count(block); w++) {
        kl_cpu_warp *warp = &block->warps[w];
        memset(warp, 0, offsetof(kl_cpu_warp, waits));
        if (w >= waiting / KL_CPU_WARP)
            warp->ready = warp->live = lanes_between(w, waiting, block->size);
    }
    block->batch_first = waiting;
    block->fault.failed |= !kl_fibers_set_aside(&block->fibers);
    return !block->fault.failed && record_batch(block);
}

static bool run_rounds(kl_cpu_block *block) {
    for (unsigned polls = 0; block->live;) {
        block->has_yielded = false;
        bool spinning = false, can_move = false;
        for (unsigned w = 0; w < warp_count(block); w++) {
            if (!run_warp(block, &block->warps[w]))
                return false;
            spinning |= block->warps[w].ready != 0;
        }
        if (!complete_barriers(block))
            return false;
        for (unsigned w = 0; w < warp_count(block); w++)
            can_move |= (block->warps[w].ready & ~block->warps[w].yielded) != 0;
        if (block->live && !can_move && !spinning)
            return report_deadlock(block);
        /* A block that has the turn may also be waiting for another in a loop with barriers. */
        bool is_polling = block->order && block->has_yielded && ++polls % POLLS_PER_TURN == 0;
        if ((spinning || is_polling || block->context.cooperative) && block->cancelled(block))
            return false;
        if ((spinning && !can_move) || is_polling)
            block->stalled(block);
    }
    return true;
}

bool kl_cpu_block_run(kl_cpu_block *block) {
    block->is_interleaved = false;
    if (kl_fibers_start(&block->fibers))
        return true;
    unsigned waiting = block->context.request.thread;
    if (!begin_interleaving(block, waiting) || !run_rounds(block))
        return false;
    kl_fibers_reset(&block->fibers, waiting); /* the next block needs the stack that it was on */
    return true;
}

void kl_cpu_block_set_kernel(kl_cpu_block *block, kl_cpu_threads *function, const void *closure) {
    block->fibers.function = function;
    block->fibers.closure = closure;
    block->has_fibers = false;
    block->size = block->context.block[0] * block->context.block[1] * block->context.block[2];
    /* A launch that failed may have stopped anywhere. */
    memset(block->context.votes, 0, sizeof block->context.votes);
}

void kl_cpu_block_init(kl_cpu_block *block, char *stack) {
    block->context.arrive = arrive;
    block->fibers.context = &block->context;
    block->fibers.shared_stack = stack;
}

void kl_cpu_block_free(kl_cpu_block *block) {
    kl_fibers_free(&block->fibers);
    kl_buf_free(&block->fault);
}
