/* Streams and events. Work is done when its call returns, so a stream only remembers how it was
 * made, and an event the time at which it was recorded. */
#include "cpu/runtime/heap.h"
#include "cpu/runtime/work.h"

enum { LEAST_PRIORITY = 0, GREATEST_PRIORITY = -5 };

/* A stream's flags are those of its block in the heap. */
struct CUstream_st {
    int priority;
};

struct CUevent_st {
    unsigned flags;
    _Atomic int64_t nanoseconds; /* 0 until the event is recorded */
    kl_capture_mark mark;
};

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(stream && flags <= cudaStreamNonBlocking, cudaErrorInvalidValue);
    cudaStream_t made = kl_heap_alloc(KL_HEAP_STREAM, sizeof *made, flags);
    KL_REQUIRE(made, cudaErrorMemoryAllocation);
    made->priority = priority > LEAST_PRIORITY      ? LEAST_PRIORITY
                     : priority < GREATEST_PRIORITY ? GREATEST_PRIORITY
                                                    : priority;
    *stream = made;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    return cudaStreamCreateWithPriority(stream, flags, LEAST_PRIORITY);
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) {
    return cudaStreamCreateWithPriority(stream, cudaStreamDefault, LEAST_PRIORITY);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(kl_heap_free(KL_HEAP_STREAM, stream), cudaErrorInvalidResourceHandle);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    KL_TRY(kl_runtime_enter());
    if (least)
        *least = LEAST_PRIORITY;
    if (greatest)
        *greatest = GREATEST_PRIORITY;
    return cudaSuccess;
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned *flags) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_REQUIRE(flags, cudaErrorInvalidValue);
    *flags = kl_heap_find(stream).flags;
    return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *priority) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_REQUIRE(priority, cudaErrorInvalidValue);
    *priority = kl_heap_has(KL_HEAP_STREAM, stream) ? stream->priority : LEAST_PRIORITY;
    return cudaSuccess;
}

/* An access policy is a hint to a GPU's cache. */
cudaError_t cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID attribute,
                                   const cudaStreamAttrValue *value) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_REQUIRE(value && attribute == cudaStreamAttributeAccessPolicyWindow, cudaErrorInvalidValue);
    struct cudaAccessPolicyWindow window = value->accessPolicyWindow;
    KL_REQUIRE(window.num_bytes <= (size_t)kl_runtime_properties.accessPolicyMaxWindowSize,
               cudaErrorInvalidValue);
    KL_REQUIRE(window.hitRatio >= 0 && window.hitRatio <= 1 &&
                   window.missProp != cudaAccessPropertyPersisting,
               cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_TRY(kl_capture_check_wait(stream));
    KL_TRY(kl_capture_check_unsafe());
    KL_TRY(kl_runtime_synchronize());
    return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return cudaStreamSynchronize(stream);
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void *data,
                                  unsigned flags) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_REQUIRE(callback && !flags, cudaErrorInvalidValue);
    KL_TRY(kl_capture_check_wait(stream));
    cudaError_t status = kl_runtime_synchronize();
    cudaError_t earlier = kl_runtime_begin_host_function();
    callback(stream, status, data);
    kl_runtime_end_host_function(earlier);
    return cudaSuccess;
}

/* Unlike a callback, a host function is not called after a fault. */
static cudaError_t run_host_function(const void *data) {
    const struct cudaHostNodeParams *call = data;
    if (kl_runtime_synchronize() != cudaSuccess)
        return cudaSuccess;
    cudaError_t earlier = kl_runtime_begin_host_function();
    call->fn(call->userData);
    kl_runtime_end_host_function(earlier);
    return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_REQUIRE(function, cudaErrorInvalidValue);
    struct cudaHostNodeParams call = {function, data};
    return kl_work_submit(stream, (stream_work){run_host_function, &call, sizeof call});
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(event && flags < 2 * cudaEventInterprocess, cudaErrorInvalidValue);
    KL_REQUIRE(!(flags & cudaEventInterprocess) || flags & cudaEventDisableTiming,
               cudaErrorInvalidValue);
    cudaEvent_t made = kl_heap_alloc(KL_HEAP_EVENT, sizeof *made, 0);
    KL_REQUIRE(made, cudaErrorMemoryAllocation);
    made->flags = flags;
    *event = made;
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(kl_heap_free(KL_HEAP_EVENT, event), cudaErrorInvalidResourceHandle);
    return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_REQUIRE(kl_heap_has(KL_HEAP_EVENT, event), cudaErrorInvalidResourceHandle);
    KL_REQUIRE(flags == cudaEventRecordDefault, cudaErrorInvalidValue);
    kl_capture_mark mark = kl_capture_mark_of(stream);
    if (mark.capture || event->mark.capture) /* else another thread may be reading it */
        event->mark = mark;
    event->nanoseconds = kl_runtime_now();
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_REQUIRE(kl_heap_has(KL_HEAP_EVENT, event), cudaErrorInvalidResourceHandle);
    KL_REQUIRE(flags == cudaEventWaitDefault, cudaErrorInvalidValue);
    if (event->nanoseconds)
        KL_TRY(kl_capture_wait(stream, event->mark));
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    KL_REQUIRE(kl_heap_has(KL_HEAP_EVENT, event), cudaErrorInvalidResourceHandle);
    KL_TRY(kl_capture_check_event(event->mark));
    KL_REQUIRE(!event->mark.capture, cudaErrorInvalidValue);
    KL_TRY(kl_capture_check_unsafe());
    KL_TRY(kl_runtime_synchronize());
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return cudaEventSynchronize(event);
}

static bool has_time(cudaEvent_t event) {
    return kl_heap_has(KL_HEAP_EVENT, event) && event->nanoseconds &&
           !(event->flags & cudaEventDisableTiming);
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(milliseconds, cudaErrorInvalidValue);
    KL_REQUIRE(has_time(start) && has_time(end), cudaErrorInvalidResourceHandle);
    KL_REQUIRE(!start->mark.capture && !end->mark.capture, cudaErrorInvalidValue);
    *milliseconds = (float)((double)(end->nanoseconds - start->nanoseconds) / 1e6);
    return cudaSuccess;
}
