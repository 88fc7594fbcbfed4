#include "device/cuda_check.h"

#include "base/text.h"
#include "base/trace.h"

#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

/* The record is ours and only registered with the driver, so it outlives any context. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(kl_check_record *) record;

static kl_error *read_description(kl_gpu *gpu, CUmodule module, const char *symbol, char **out) {
    char *name = kl_format(KL_CHECK_KERNEL "%s", symbol);
    CUdeviceptr address = 0;
    size_t size = 0;
    /* The linker drops the description of a kernel that makes no access itself. */
    bool is_there = name && !gpu->cu->cuModuleGetGlobal_v2(&address, &size, module, name);
    *out = !name ? NULL : is_there ? kl_calloc(size + 1, 1) : kl_strdup(symbol);
    kl_free(name);
    if (!*out)
        return kl_error_no_memory();
    return is_there ? kl_gpu_ops.copy_now(&gpu->device, *out, (void *)(uintptr_t)address, size)
                    : NULL;
}

kl_error *kl_gpu_find_checks(kl_gpu *gpu, CUmodule module, const char *symbol,
                             kl_function_checks *out) {
    CUdeviceptr table = 0;
    size_t size;
    if (gpu->cu->cuModuleGetGlobal_v2(&table, &size, module, KL_CHECK_TABLE))
        return NULL;
    char *text = NULL;
    kl_error *err = read_description(gpu, module, symbol, &text);
    const kl_checked_kernel *kernel = err ? NULL : kl_checked_kernel_read(text);
    kl_free(text);
    if (kernel) {
        kl_trace("check: %s has checks", kernel->title);
        *out = (kl_function_checks){kernel, table};
    }
    return err || kernel ? err : kl_error_no_memory();
}

/* l may be NULL. Only a launch knows the fields of its structs. */
static kl_error *explain(const kl_checked_launch *l) {
    const kl_checked_word *word = kl_check_record_word(record);
    bool is_own = l && word && record->kernel == (uintptr_t)l->checks.kernel;
    const kl_inner_array *inner = is_own ? kl_gpu_inner_array(l, word) : NULL;
    if (!inner)
        return kl_check_record_explain(record, word);
    const char *argument = strstr(word->name, "argument");
    kl_buf name = {0};
    if (*inner->path)
        kl_buf_printf(&name, "field %s of ", inner->path);
    kl_buf_puts(&name, argument ? argument : word->name);
    kl_error *err =
        kl_check_record_explain(record, &(kl_checked_word){.element_size = inner->element_size,
                                                           .name = kl_buf_text(&name)});
    kl_buf_free(&name);
    return err;
}

/* Needs the turn. A kernel of a graph may be writing the record just now. */
static kl_error *take_finding(const kl_checked_launch *l) {
    enum { MOST_YIELDS = 100000 };
    kl_check_record *r = record;
    if (!r || !__atomic_load_n(&r->time, __ATOMIC_ACQUIRE))
        return NULL;
    for (int i = 0; !__atomic_load_n(&r->is_complete, __ATOMIC_ACQUIRE); i++)
        if (sched_yield() || i == MOST_YIELDS)
            return NULL;
    kl_error *err = explain(l);
    r->is_complete = 0;
    *r->name = '\0';
    __atomic_store_n(&r->time, 0, __ATOMIC_RELEASE);
    return err;
}

static kl_error *take_from_graph(void) {
    kl_error *err = take_finding(NULL);
    return err ? kl_error_wrap(err, "in a replay of a graph") : NULL;
}

kl_error *kl_gpu_take_finding(void) {
    if (!record || kl_driver_is_forked())
        return NULL;
    pthread_mutex_lock(&turn);
    kl_error *err = take_from_graph();
    pthread_mutex_unlock(&turn);
    return err;
}

/* Another library's graph ran the kernel, and no later call could return this. The checks were
 * asked for, so they must not stay silent. */
__attribute__((destructor)) static void tell_last_finding(void) {
    if (!record || kl_driver_is_forked() || pthread_mutex_trylock(&turn))
        return;
    kl_error *err = take_from_graph();
    pthread_mutex_unlock(&turn);
    if (err)
        fprintf(stderr, "kernlink: %s\n", kl_error_message(err));
    kl_error_free(err);
}

/* A registration ends with the context that made it. */
static CUresult map_record(kl_gpu *gpu, uint64_t *out) {
    if (!record) {
        void *made =
            mmap(NULL, sizeof *record, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (made == MAP_FAILED)
            return KL_CUDA_ERROR_OUT_OF_MEMORY;
        record = made;
    }
    CUresult result = 0;
    if (!kl_gpu_allocation_at(gpu->cu, (uintptr_t)record).size)
        KL_DESPITE_CAPTURE(gpu->cu,
                           result = gpu->cu->cuMemHostRegister_v2(
                               record, sizeof *record,
                               KL_CU_MEMHOSTREGISTER_PORTABLE | KL_CU_MEMHOSTREGISTER_DEVICEMAP));
    CUdeviceptr address = 0;
    result = result ? result : gpu->cu->cuMemHostGetDevicePointer_v2(&address, record, 0);
    *out = address;
    return result;
}

/* Returns 0 unless the stream is captured. */
static uint64_t capture_of(const kl_checked_launch *l) {
    CUstreamCaptureStatus status = 0;
    uint64_t id = 0;
    if ((uintptr_t)l->stream > 1)
        l->gpu->cu->cuStreamGetCaptureInfo_v2(l->stream, &status, &id, NULL, NULL, NULL);
    return status ? id : 0;
}

static CUresult send(const kl_checked_launch *l, const void *table, size_t size) {
    const size_t first = offsetof(kl_check_table, record);
    return l->gpu->cu->cuMemcpyAsync(l->checks.table + first, (uintptr_t)table + first,
                                     size - first, l->stream);
}

/* A graph copies the table at each replay, so its bytes stay for good. They are pinned, as a
 * conditional node's body demands. The graph's checked launches take turns too, whatever streams
 * they were captured from. */
static CUresult send_in_graph(const kl_checked_launch *l, const kl_check_table *table,
                              size_t size) {
    kl_gpu *gpu = l->gpu;
    void *kept = NULL;
    CUresult result;
    KL_DESPITE_CAPTURE(gpu->cu, result = gpu->cu->cuMemAllocHost_v2(&kept, size));
    if (!result && gpu->checked_capture == capture_of(l))
        result = gpu->cu->cuStreamWaitEvent(l->stream, gpu->checked_event, 0);
    return result ? result : send(l, memcpy(kept, table, size), size);
}

/* Checks make a function's frame several times as large. Where the assembler cannot add the frames
 * up, the context's limit is all that a thread has. Without the memory for that, it stays. */
static void grow_stack(kl_gpu *gpu) {
    enum { FACTOR = 8, MOST = 32 * 1024 };
    size_t size = 0;
    if (gpu->cu->cuCtxGetLimit(&size, KL_CU_LIMIT_STACK_SIZE) || size == gpu->checked_stack ||
        size >= MOST)
        return;
    KL_DESPITE_CAPTURE(gpu->cu,
                       gpu->cu->cuCtxSetLimit(KL_CU_LIMIT_STACK_SIZE,
                                              size * FACTOR < MOST ? size * FACTOR : MOST));
    gpu->cu->cuCtxGetLimit(&gpu->checked_stack, KL_CU_LIMIT_STACK_SIZE);
}

kl_error *kl_gpu_begin_check(const kl_checked_launch *l) {
    kl_check_table table;
    size_t size = kl_gpu_fill_table(l, &table);
    if (!size)
        return kl_error_no_memory();
    table.kernel = (uintptr_t)l->checks.kernel;
    pthread_mutex_lock(&turn);
    if (l->checks.kernel->has_open_stack && !capture_of(l))
        grow_stack(l->gpu);
    kl_error *err = take_from_graph();
    CUresult result = err ? 0 : map_record(l->gpu, &table.record);
    if (!err && !result)
        result = capture_of(l) ? send_in_graph(l, &table, size) : send(l, &table, size);
    if (err || result)
        pthread_mutex_unlock(&turn);
    return err ? err
               : kl_gpu_check(l->gpu, result, "cannot prepare the checks of %s",
                              l->checks.kernel->title);
}

static CUresult end_in_graph(const kl_checked_launch *l) {
    kl_gpu *gpu = l->gpu;
    CUresult result = gpu->checked_event
                          ? 0
                          : gpu->cu->cuEventCreate(&gpu->checked_event, KL_CU_EVENT_DISABLE_TIMING);
    result = result ? result : gpu->cu->cuEventRecord(gpu->checked_event, l->stream);
    gpu->checked_capture = result ? 0 : capture_of(l);
    return result;
}

/* The zero that a bad read gives can keep a loop from ending, and nothing can stop a kernel. The
 * report would then never come, so it is printed. */
static CUresult wait_for_kernel(const kl_checked_launch *l) {
    enum { PATIENCE_IN_SECONDS = 10 };
    const kl_driver *cu = l->gpu->cu;
    time_t found = 0;
    while (cu->cuStreamQuery(l->stream) == KL_CUDA_ERROR_NOT_READY) {
        if (!__atomic_load_n(&record->is_complete, __ATOMIC_ACQUIRE))
            continue;
        found = found ? found : time(NULL);
        if (time(NULL) - found < PATIENCE_IN_SECONDS)
            continue;
        kl_error *err = explain(l);
        fprintf(stderr, "kernlink: %s\n  note: the kernel has not ended, and perhaps never will\n",
                kl_error_message(err));
        kl_error_free(err);
        break;
    }
    return cu->cuStreamSynchronize(l->stream); /* which flushes its printf */
}

kl_error *kl_gpu_end_check(const kl_checked_launch *l, CUresult *result) {
    const kl_driver *cu = l->gpu->cu;
    const size_t first = offsetof(kl_check_table, array_count);
    /* Bounds that were left in the table could be those of an array that has since been freed. */
    *result = l->is_shared
                  ? cu->cuMemsetD8Async(l->checks.table + first, 0,
                                        offsetof(kl_check_table, arrays) - first, l->stream)
                  : 0;
    bool is_captured = capture_of(l);
    if (!*result && is_captured)
        *result = end_in_graph(l);
    else if (!*result)
        KL_DESPITE_CAPTURE(cu, *result = wait_for_kernel(l));
    kl_error *err = is_captured ? NULL : take_finding(l);
    pthread_mutex_unlock(&turn);
    return err;
}
