/* Launching on a GPU with arrays that are in host memory. All their copies share one allocation.
 *
 * Other threads may write to an array while the kernel runs on its copy. So the host keeps what it
 * sent, and stores only the bytes that come back different. Calls that may write the same memory
 * also take turns, so that each sees what the other's kernel added to it. */
#include "device/gpu.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Each copy starts at the same offset from this as its original, so alignment carries over. */
enum { ALIGNMENT = 256 };

/* Results come back through a buffer of at most this many bytes. */
enum { CHUNK = 1 << 20 };

/* One call. */
typedef struct staging {
    kl_gpu *gpu;
    const kl_staged_work *work;
    kl_host_array *arrays; /* sorted by address */
    size_t count;
    CUdeviceptr base;
    char *sent;  /* laid out as the allocation at base; only written groups are filled in */
    char *chunk; /* holds CHUNK bytes, or the whole allocation if that is less */
    struct staging *next;
} staging;

static staging *active;
static pthread_mutex_t active_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t active_left = PTHREAD_COND_INITIALIZER;

static bool both_write(const kl_host_array *a, const kl_host_array *b) {
    return a->is_written && b->is_written && a->extent.start < b->extent.start + b->extent.size &&
           b->extent.start < a->extent.start + a->extent.size;
}

static bool must_wait(const staging *s) {
    for (const staging *other = active; other; other = other->next)
        for (size_t i = 0; i < s->count; i++)
            for (size_t k = 0; k < other->count; k++)
                if (both_write(&s->arrays[i], &other->arrays[k]))
                    return true;
    return false;
}

static void begin_turn(staging *s) {
    pthread_mutex_lock(&active_lock);
    while (must_wait(s))
        pthread_cond_wait(&active_left, &active_lock);
    s->next = active;
    active = s;
    pthread_mutex_unlock(&active_lock);
}

static void end_turn(const staging *s) {
    pthread_mutex_lock(&active_lock);
    staging **link = &active;
    while (*link != s)
        link = &(*link)->next;
    *link = s->next;
    pthread_cond_broadcast(&active_left);
    pthread_mutex_unlock(&active_lock);
}

static int by_address(const void *left, const void *right) {
    uintptr_t a = ((const kl_host_array *)left)->extent.start;
    uintptr_t b = ((const kl_host_array *)right)->extent.start;
    return (a > b) - (a < b);
}

/* A run of sorted arrays that overlap, and where its copy goes in the allocation. */
typedef struct group {
    size_t first, end;
    kl_extent extent;
    size_t offset;
} group;

/* Steps from one group, or from a zeroed one, to the next. */
static bool next_group(const kl_host_array *arrays, size_t count, group *g) {
    if (g->end == count)
        return false;
    size_t used = (g->offset + g->extent.size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    g->first = g->end++;
    g->extent = arrays[g->first].extent;
    g->offset = used + g->extent.start % ALIGNMENT;
    for (; g->end < count && arrays[g->end].extent.start < g->extent.start + g->extent.size;
         g->end++) {
        size_t reach = arrays[g->end].extent.start + arrays[g->end].extent.size - g->extent.start;
        g->extent.size = reach > g->extent.size ? reach : g->extent.size;
    }
    return true;
}

static CUresult copy_in(const staging *s) {
    CUresult result = 0;
    for (group g = {0}; !result && next_group(s->arrays, s->count, &g);) {
        bool is_written = false;
        for (size_t i = g.first; i < g.end; i++) {
            uintptr_t address;
            memcpy(&address, s->arrays[i].pointer, sizeof address);
            address += s->base + g.offset - g.extent.start;
            memcpy(s->arrays[i].pointer, &address, sizeof address);
            is_written |= s->arrays[i].is_written;
        }
        if (!g.extent.size)
            continue;
        const void *from = (const void *)g.extent.start;
        if (is_written)
            from = memcpy(s->sent + g.offset, from, g.extent.size);
        result = s->gpu->cu->cuMemcpyAsync(s->base + g.offset, (uintptr_t)from, g.extent.size,
                                           s->work->stream);
    }
    return result;
}

/* Sends each unchanged byte to a spare one, since a branch would often be mispredicted. */
static void store_changed_bytes(char *to, const char *sent, const char *received, size_t size) {
    char spare;
    for (size_t i = 0; i < size; i++) {
        char *const targets[] = {&spare, to + i};
        *targets[sent[i] != received[i]] = received[i];
    }
}

static void store_changes(char *to, const char *sent, const char *received, size_t size) {
    const uint64_t ones = UINT64_MAX / 255;
    size_t at = 0;
    for (uint64_t before, after; size - at >= sizeof after; at += sizeof after) {
        memcpy(&before, sent + at, sizeof before);
        memcpy(&after, received + at, sizeof after);
        uint64_t change = before ^ after;
        bool has_same_byte = (change - ones) & ~change & ones << 7;
        if (!has_same_byte)
            memcpy(to + at, &after, sizeof after);
        else if (change)
            store_changed_bytes(to + at, sent + at, received + at, sizeof after);
    }
    store_changed_bytes(to + at, sent + at, received + at, size - at);
}

/* offset is where the copy of the extent lies in the allocation. */
static CUresult copy_one_back(const staging *s, kl_extent extent, size_t offset) {
    const kl_driver *cu = s->gpu->cu;
    CUresult result = 0;
    for (size_t at = 0; !result && at < extent.size; at += CHUNK) {
        size_t size = extent.size - at < CHUNK ? extent.size - at : CHUNK;
        result =
            cu->cuMemcpyAsync((uintptr_t)s->chunk, s->base + offset + at, size, s->work->stream);
        if (!result)
            result = cu->cuStreamSynchronize(s->work->stream);
        if (!result)
            store_changes((char *)extent.start + at, s->sent + offset + at, s->chunk, size);
    }
    return result;
}

static CUresult copy_back(const staging *s) {
    CUresult result = 0;
    for (group g = {0}; next_group(s->arrays, s->count, &g);) {
        for (size_t i = g.first; !result && i < g.end; i++) {
            kl_extent own = s->arrays[i].extent;
            if (s->arrays[i].is_written)
                result = copy_one_back(s, own, g.offset + (own.start - g.extent.start));
        }
    }
    return result;
}

static kl_error *run(staging *s, size_t size) {
    kl_gpu *gpu = s->gpu;
    const kl_staged_work *work = s->work;
    if (kl_gpu_is_capturing(gpu, work->stream))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot launch %s: a launch on host arrays waits, so it cannot be "
                            "captured in a graph\n  fix: move the arrays to the GPU",
                            work->name);
    kl_error *err =
        kl_gpu_check(gpu, gpu->cu->cuMemAlloc_v2(&s->base, size + 1),
                     "cannot launch %s: no room for %zu bytes of host arrays", work->name, size);
    if (err)
        return err;
    err = kl_gpu_check(gpu, copy_in(s), "cannot copy the arrays of %s", work->name);
    if (!err)
        err = work->submit(work->context);
    /* Waiting first leaves the arrays untouched if the kernel fails. */
    CUresult result = gpu->cu->cuStreamSynchronize(work->stream);
    if (!err && !result)
        result = copy_back(s);
    if (!err)
        err = kl_gpu_check(gpu, result, "cannot copy back the arrays of %s", work->name);
    gpu->cu->cuMemFree_v2(s->base);
    return err;
}

/* Faulting in small pages would cost several times as much as filling them. */
static char *allocate_for_one_use(size_t size) {
    enum { HUGE_PAGE = 2 << 20 };
    char *memory = kl_malloc(size + 1);
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (memory && size >= skipped + HUGE_PAGE)
        madvise(memory + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

kl_error *kl_cuda_run_staged(kl_device *device, const kl_staged_work *work, kl_host_array *arrays,
                             size_t count) {
    kl_gpu *gpu = (kl_gpu *)device;
    CUcontext previous;
    kl_error *err = kl_gpu_enter(gpu, &previous);
    if (err)
        return err;
    qsort(arrays, count, sizeof *arrays, by_address);
    group last = {0};
    while (next_group(arrays, count, &last)) {
    }
    size_t size = last.offset + last.extent.size;
    staging s = {gpu,
                 work,
                 arrays,
                 count,
                 .sent = allocate_for_one_use(size),
                 .chunk = kl_malloc(size < CHUNK ? size + 1 : CHUNK)};
    begin_turn(&s);
    KL_DESPITE_CAPTURE(gpu->cu, err = s.sent && s.chunk ? run(&s, size) : kl_error_no_memory());
    end_turn(&s);
    kl_free(s.sent);
    kl_free(s.chunk);
    kl_gpu_leave(gpu, previous);
    return err;
}

typedef struct one_launch {
    kl_device *device;
    kl_function *function;
    const kl_launch *launch;
} one_launch;

static kl_error *submit_launch(void *context) {
    const one_launch *one = context;
    return kl_gpu_launch(one->device, one->function, one->launch);
}

kl_error *kl_cuda_launch_staged(kl_device *device, kl_function *function, const kl_launch *launch,
                                kl_host_array *arrays, size_t count) {
    one_launch one = {device, function, launch};
    kl_staged_work work = {function->name, launch->stream, submit_launch, &one};
    return kl_cuda_run_staged(device, &work, arrays, count);
}
