/* Workers claim runs of blocks in rising order, so a block may wait for an earlier one. After a
 * fault the earlier blocks still finish, and the first fault in the grid is the one reported.
 *
 * In a cooperative launch every block has a thread of the operating system to itself. Any other
 * launch gains threads while its blocks spin, since a small grid would run all at once on a GPU.
 *
 * Under check=True a launch starts with one thread, and all that it gains take turns. */
#include "cpu/run/grid.h"

#include "base/interrupt.h"
#include "base/pool.h"
#include "cpu/host/host.h"
#include "cpu/run/format.h"
#include "cpu/run/print.h"
#include "cpu/run/signal.h"
#include "cpu/run/worker.h"

#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
    MAX_BLOCKS_AT_ONCE = 1024,
    LONGEST_RUN = 256,
    RUNS_PER_CORE = 32,
    STALL_NANOSECONDS = 2000000
};

#define NO_BLOCK UINT64_MAX

typedef struct kl_cpu_grid {
    const kl_cpu_entry *entry;
    const kl_launch *launch;
    const char *name;
    kl_launch_memory memory;
    kl_races *races; /* NULL but under check=True */
    uint64_t blocks, run_length;
    _Atomic uint64_t next, first_failed;
    kl_cpu_output output;

    pthread_mutex_t lock; /* of all that follows */
    kl_error *error;
    pthread_cond_t changed;
    uint64_t arrived, returned, barriers_passed;
    uint64_t stalled_since, stalled_next; /* when a block first spun, and `next` at that time */
    pthread_t *threads;                   /* those started for this launch alone */
    size_t thread_count;
} kl_cpu_grid;

/* Records a block's fault, and takes over error. That may be NULL until the block has described it.
 */
static void fail(kl_cpu_grid *grid, uint64_t block, kl_error *error) {
    pthread_mutex_lock(&grid->lock);
    if (block < grid->first_failed || (block == grid->first_failed && !grid->error)) {
        kl_error *later = grid->error;
        grid->error = error;
        grid->first_failed = block;
        error = later;
    }
    pthread_cond_broadcast(&grid->changed);
    pthread_mutex_unlock(&grid->lock);
    kl_error_free(error);
}

static bool cancelled(kl_cpu_block *block) {
    return ((kl_cpu_worker *)block)->grid->first_failed != NO_BLOCK;
}

/* Hands what the worker's block has printed so far to the grid. */
static void collect_output(kl_cpu_worker *worker) {
    if (!worker->prints.count && !worker->prints.text.data && !worker->prints.text.failed)
        return;
    kl_buf text = {0};
    kl_cpu_prints_take(&worker->prints, &text);
    kl_cpu_output_add(&worker->grid->output, worker->check.block, &text);
    kl_buf_free(&text);
}

static void end_turn(kl_cpu_block *block) {
    if (!block->order)
        return;
    kl_cpu_check_settle(&((kl_cpu_worker *)block)->check);
    kl_order_end_turn(block->order);
}

static void take_turn(kl_cpu_block *block) {
    if (block->order)
        kl_order_take_turn(block->order);
}

static bool sync_grid(kl_cpu_block *block) {
    kl_cpu_grid *grid = ((kl_cpu_worker *)block)->grid;
    collect_output((kl_cpu_worker *)block);
    pthread_mutex_lock(&grid->lock);
    uint64_t before = grid->barriers_passed;
    if (++grid->arrived == grid->blocks) {
        kl_cpu_output_sort(&grid->output);
        if (block->order)
            kl_order_join_grid(block->order);
        grid->arrived = 0;
        grid->barriers_passed++;
        pthread_cond_broadcast(&grid->changed);
    }
    end_turn(block);
    while (grid->barriers_passed == before && !grid->returned && !cancelled(block))
        pthread_cond_wait(&grid->changed, &grid->lock);
    bool passed = grid->barriers_passed != before;
    pthread_mutex_unlock(&grid->lock);
    take_turn(block);
    return passed;
}

static void *work_alone(void *argument);

/* Starts one more thread for this launch. Call it with the lock held. Returns 0 or an errno
 * value. */
static int add_thread(kl_cpu_grid *grid) {
    pthread_t *thread = KL_PUSH(grid->threads, grid->thread_count);
    int failure = thread ? kl_pool_start_thread(work_alone, grid, thread) : ENOMEM;
    grid->thread_count -= thread && failure;
    return failure;
}

static void stalled(kl_cpu_block *block) {
    kl_cpu_grid *grid = ((kl_cpu_worker *)block)->grid;
    uint64_t next = grid->next;
    if (next < grid->blocks && grid->blocks <= MAX_BLOCKS_AT_ONCE && !grid->launch->cooperative) {
        struct timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        uint64_t now = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
        pthread_mutex_lock(&grid->lock);
        if (next > grid->stalled_next) {
            grid->stalled_next = next;
            grid->stalled_since = now;
        } else if (next == grid->stalled_next && now > grid->stalled_since + STALL_NANOSECONDS &&
                   grid->thread_count < grid->blocks) {
            grid->stalled_since = now;
            add_thread(grid);
        }
        pthread_mutex_unlock(&grid->lock);
    }
    end_turn(block);
    sched_yield();
    take_turn(block);
}

static bool run_block(kl_cpu_worker *worker, uint64_t number) {
    kl_cpu_context *context = &worker->block.context;
    uint64_t row = number / context->grid[0];
    kl_cpu_check_begin_block(&worker->check, number, worker->block.size);
    context->block_index[0] = (unsigned)(number % context->grid[0]);
    context->block_index[1] = (unsigned)(row % context->grid[1]);
    context->block_index[2] = (unsigned)(row / context->grid[1]);
    bool has_finished = kl_cpu_block_run(&worker->block) && kl_cpu_check_settle(&worker->check);
    if (worker->prints.count)
        collect_output(worker);
    kl_cpu_check_conclude(&worker->check);
    return has_finished && !worker->check.finding.bug;
}

/* Runs the blocks that this worker claims. The kernel's entry function calls it. */
static void run_blocks(kl_cpu_context *context, kl_cpu_threads *threads, const void *closure,
                       unsigned long closure_size) {
    kl_cpu_worker *worker = (kl_cpu_worker *)context;
    kl_cpu_grid *grid = worker->grid;
    kl_cpu_block_set_kernel(&worker->block, threads, closure);
    worker->check.regions.closure = (kl_extent){(uintptr_t)closure, closure_size};
    void *thread_locals = NULL;
    dlinfo(grid->entry->library, RTLD_DI_TLS_DATA, &thread_locals);
    worker->check.regions.thread_locals =
        (kl_extent){(uintptr_t)thread_locals, grid->entry->image->tls_size};
    context->running = true;
    bool more = true;
    while (more) {
        uint64_t number = atomic_fetch_add(&grid->next, grid->run_length);
        for (uint64_t end = number + grid->run_length; more && number < end; number++)
            more =
                number < grid->blocks && number < grid->first_failed && run_block(worker, number);
        more = more && !context->cooperative;
    }
    context->running = false;
}

static void invoke(void *argument) {
    kl_cpu_worker *worker = argument;
    const kl_cpu_entry *entry = worker->grid->entry;
    entry->descriptor->invoke(&worker->block.context, entry->function,
                              worker->grid->launch->params);
}

static int print(kl_cpu_context *context, unsigned thread, const char *format, const char *types,
                 va_list args) {
    kl_cpu_worker *worker = (kl_cpu_worker *)context;
    kl_cpu_prints *prints = &worker->prints;
    if (kl_cpu_prints_are_many(prints))
        collect_output(worker);
    size_t start = prints->text.size;
    int result = kl_cpu_format_list(format, types, args, &prints->text);
    kl_cpu_prints_add(prints, thread, worker->block.meetings, format, start);
    return result;
}

static void note_assertion(kl_cpu_context *context, unsigned thread, const char *condition,
                           const char *file, unsigned line, const char *function) {
    const unsigned *size = context->block, *index = context->block_index;
    kl_buf *text = &((kl_cpu_worker *)context)->assertion;
    kl_buf_printf(text, "\n%s:%u: ", file, line);
    kl_buf_puts(text, function);
    kl_buf_printf(text, ": block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.", index[0],
                  index[1], index[2], thread % size[0], thread / size[0] % size[1],
                  thread / size[0] / size[1], condition);
}

static kl_reason reason_for(const kl_cpu_worker *worker, int signal_number) {
    if (signal_number == SIGSEGV || signal_number == SIGBUS)
        return KL_REASON_BAD_ADDRESS;
    kl_bug bug = worker->check.finding.bug;
    if (bug == KL_BUG_STRAY || bug == KL_BUG_OVERFLOW)
        return KL_REASON_BAD_ADDRESS;
    if (bug == KL_BUG_MISALIGNED)
        return KL_REASON_MISALIGNED;
    return worker->assertion.size ? KL_REASON_ASSERTION : KL_REASON_TRAP;
}

static bool prepare(kl_cpu_worker *worker, kl_cpu_grid *grid) {
    const kl_launch *launch = grid->launch;
    kl_cpu_context *context = &worker->block.context;
    for (int axis = 0; axis < 3; axis++) {
        context->grid[axis] = launch->grid[axis];
        context->block[axis] = launch->block[axis];
    }
    context->cooperative = launch->cooperative;
    context->running = false;
    context->run = run_blocks;
    context->print = print;
    context->note_assertion = note_assertion;
    worker->grid = grid;
    worker->check.block = 0;
    worker->block.image = grid->entry->image;
    worker->block.sync_grid = sync_grid;
    worker->block.cancelled = cancelled;
    worker->block.stalled = stalled;
    bool is_ready = kl_cpu_check_begin(&worker->check, &grid->memory, grid->races);
    worker->block.order = kl_cpu_check_order(&worker->check);
    return is_ready;
}

/* That takes a while, so the other blocks are stopped first, and only the earliest does it. */
static void describe_finding(kl_cpu_worker *worker) {
    kl_cpu_grid *grid = worker->grid;
    kl_buf *fault = &worker->block.fault;
    kl_buf_truncate(fault, 0);
    fail(grid, worker->check.block, NULL);
    if (worker->check.finding.bug == KL_BUG_NO_MEMORY)
        fault->failed = true;
    else if (grid->first_failed == worker->check.block)
        kl_kernel_finding_describe(&worker->check.finding, &grid->memory, fault);
}

static void work(void *argument) {
    kl_cpu_grid *grid = argument;
    kl_cpu_worker *worker = kl_cpu_worker_get();
    if (!worker || !prepare(worker, grid)) {
        fail(grid, 0, kl_error_no_memory());
        return;
    }
    /* The caller may flush tiny numbers to zero or round another way. A kernel does neither. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    uintptr_t address;
    int number = kl_signals_guard(invoke, worker, &address);
    fesetenv(&callers);
    kl_buf *fault = &worker->block.fault;
    kl_cpu_check_conclude(&worker->check);
    if (worker->check.finding.bug)
        describe_finding(worker);
    else if (number)
        kl_cpu_worker_report_signal(worker, number, address);
    collect_output(worker);
    if (!number && !worker->check.finding.bug && worker->assertion.size)
        kl_buf_puts(fault, worker->assertion.data);
    if (fault->failed || worker->assertion.failed)
        fail(grid, worker->check.block, kl_error_no_memory());
    else if (fault->size)
        fail(grid, worker->check.block,
             kl_error_because(
                 reason_for(worker, number),
                 kl_error_new(KL_ERROR_DEVICE, "kernel %s failed: %s", grid->name, fault->data)));
    kl_buf_free(fault);
    kl_buf_free(&worker->assertion);
    kl_cpu_check_end(&worker->check);
}

static void *work_alone(void *argument) {
    kl_cpu_grid *grid = argument;
    work(grid);
    pthread_mutex_lock(&grid->lock);
    grid->returned++;
    pthread_cond_broadcast(&grid->changed);
    pthread_mutex_unlock(&grid->lock);
    return NULL;
}

static void run_together(kl_cpu_grid *grid) {
    int failure = 0;
    pthread_mutex_lock(&grid->lock);
    while (!failure && grid->thread_count + 1 < grid->blocks)
        failure = add_thread(grid);
    pthread_mutex_unlock(&grid->lock);
    if (failure)
        fail(
            grid, 0,
            kl_error_from_errno(failure, "cannot start a thread for each block of %s", grid->name));
    else
        work_alone(grid);
}

static void run_in_order(kl_cpu_grid *grid) {
    uint64_t share = grid->blocks / (kl_pool_cores() * RUNS_PER_CORE);
    if (share && grid->blocks > MAX_BLOCKS_AT_ONCE)
        grid->run_length = share < LONGEST_RUN ? share : LONGEST_RUN;
    kl_pool_run(work, grid, grid->races ? 0 : grid->blocks - 1);
}

/* A thread may add another before it ends. */
static void join_threads(kl_cpu_grid *grid) {
    pthread_mutex_lock(&grid->lock);
    for (size_t i = 0; i < grid->thread_count; i++) {
        pthread_t thread = grid->threads[i];
        pthread_mutex_unlock(&grid->lock);
        pthread_join(thread, NULL);
        pthread_mutex_lock(&grid->lock);
    }
    pthread_mutex_unlock(&grid->lock);
    kl_free(grid->threads);
}

static void run_grid(void *argument) {
    kl_cpu_grid *grid = argument;
    kl_signals_begin();
    if (grid->launch->cooperative)
        run_together(grid);
    else
        run_in_order(grid);
    join_threads(grid);
    kl_signals_end();
}

/* Ctrl-C is the cause of any fault that comes with it, but may come too late to stop anything. */
static void run_unless_stopped(kl_cpu_grid *grid) {
    const kl_cpu_host *host = kl_cpu_host_get();
    bool is_stopped = host->run_stoppably((const void *)grid->entry->base, run_grid, grid);
    if (is_stopped && (grid->error || !grid->next)) {
        kl_error_free(grid->error);
        grid->error = kl_error_wrap(kl_error_interrupted(), "kernel %s did not finish", grid->name);
    }
}

kl_error *kl_cpu_grid_run(const kl_cpu_entry *entry, const char *name, const kl_launch *launch,
                          kl_cpu_heap *heap, kl_buf *printed) {
    kl_cpu_grid grid = {.entry = entry,
                        .launch = launch,
                        .name = name,
                        .memory = {entry, launch, kl_cpu_host_get()->loans(), heap},
                        .output = {.lock = PTHREAD_MUTEX_INITIALIZER, .printed = printed},
                        .blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
                        .run_length = 1,
                        .first_failed = NO_BLOCK,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER};
    if (launch->cooperative && grid.blocks > MAX_BLOCKS_AT_ONCE)
        return kl_error_new(KL_ERROR_DEVICE,
                            "cannot launch %s: a cooperative launch on the cpu device may have %d "
                            "blocks, and this has %" PRIu64 "\n  fix: use a smaller grid",
                            name, MAX_BLOCKS_AT_ONCE, grid.blocks);
    if (entry->descriptor->finds_races) {
        if (!(grid.races = kl_calloc(1, sizeof *grid.races)))
            return kl_error_no_memory();
        pthread_mutex_init(&grid.races->timeline.lock, NULL);
    }
    run_unless_stopped(&grid);
    kl_races_free(grid.races);
    kl_cpu_output_sort(&grid.output);
    if (grid.output.failed && !grid.error)
        grid.error = kl_error_no_memory();
    pthread_mutex_destroy(&grid.output.lock);
    pthread_cond_destroy(&grid.changed);
    pthread_mutex_destroy(&grid.lock);
    return grid.error;
}
