/* Stream capture. A capture starts in one stream, and others join it by waiting for an event that
 * was recorded in it. Until it ends their work goes into a graph, and a call that would have to
 * wait for that work fails and invalidates the capture. */
#include "cpu/runtime/capture.h"

#include "cpu/runtime/heap.h"

#include <pthread.h>

/* A stream in a capture. Its waits count as work, since they pass on the duty to be waited for. */
typedef struct capture_member {
    cudaStream_t stream;
    pthread_t thread; /* tells one per-thread stream from another */
    bool is_blocking;
    size_t work, awaited_work; /* how much it has, and how much of that another stream follows */
} capture_member;

typedef struct stream_capture {
    struct stream_capture *next;
    uint64_t id;
    enum cudaStreamCaptureMode mode;
    bool is_invalid;
    cudaGraph_t graph;
    capture_member *members; /* the stream that began it is the first */
    size_t member_count;
} stream_capture;

/* These are under the runtime's lock. The list is tested without it, since it is rarely in use. */
static _Atomic(stream_capture *) captures;
static uint64_t last_id;

static cudaStream_t resolve(cudaStream_t stream) {
    return stream ? stream : kl_runtime_is_per_thread() ? cudaStreamPerThread : cudaStreamLegacy;
}

bool kl_stream_is_legacy(cudaStream_t stream) {
    return resolve(stream) == cudaStreamLegacy;
}

static bool is_on_this_thread(const capture_member *member) {
    return pthread_equal(member->thread, pthread_self());
}

/* Returns the capture that a stream is in, or NULL. Call it with the lock held. */
static stream_capture *find(cudaStream_t stream, capture_member **member) {
    stream = resolve(stream);
    for (stream_capture *c = captures; c; c = c->next)
        for (*member = c->members; *member < c->members + c->member_count; ++*member)
            if ((*member)->stream == stream &&
                (stream != cudaStreamPerThread || is_on_this_thread(*member)))
                return c;
    return NULL;
}

static capture_member member_for(cudaStream_t stream) {
    return (capture_member){.stream = resolve(stream),
                            .thread = pthread_self(),
                            .is_blocking = kl_heap_find(stream).flags != cudaStreamNonBlocking};
}

static void free_capture(stream_capture *c) {
    if (c)
        kl_free(c->members);
    kl_free(c);
}

void kl_capture_reset(void) {
    kl_runtime_lock();
    while (captures) {
        stream_capture *c = captures;
        captures = c->next;
        free_capture(c);
    }
    kl_runtime_unlock();
}

/* What a call is about to do, which a capture may forbid. */
typedef enum hazard {
    USES_LEGACY_STREAM,
    WAITS_FOR_STREAM,
    WAITS_FOR_EVENT,
    WAITS_FOR_DEVICE,
    IS_UNSAFE
} hazard;

static bool forbids(stream_capture *c, hazard what, cudaStream_t stream, uint64_t id) {
    capture_member *member;
    switch (what) {
    case USES_LEGACY_STREAM:
        for (size_t i = 0; i < c->member_count; i++)
            if (c->members[i].is_blocking)
                return true;
        return false;
    case WAITS_FOR_STREAM:
        return find(stream, &member) == c;
    case WAITS_FOR_EVENT:
        return c->id == id;
    case IS_UNSAFE:
        return c->mode == cudaStreamCaptureModeGlobal ||
               (c->mode == cudaStreamCaptureModeThreadLocal && is_on_this_thread(c->members));
    default:
        return true;
    }
}

/* Invalidates each capture that forbids the call. Returns `code` if there is one. */
static cudaError_t check(hazard what, cudaStream_t stream, uint64_t id, cudaError_t code) {
    if (!captures)
        return cudaSuccess;
    cudaError_t status = cudaSuccess;
    kl_runtime_lock();
    for (stream_capture *c = captures; c; c = c->next) {
        if (forbids(c, what, stream, id)) {
            c->is_invalid = true;
            status = code;
        }
    }
    kl_runtime_unlock();
    return status;
}

/* A library may be given a stream that another library has made. */
cudaError_t kl_runtime_enter_stream(cudaStream_t stream) {
    KL_TRY(kl_runtime_enter());
    if (kl_stream_is_legacy(stream))
        return check(USES_LEGACY_STREAM, NULL, 0, cudaErrorStreamCaptureImplicit);
    if (resolve(stream) == cudaStreamPerThread || kl_heap_has(KL_HEAP_STREAM, stream))
        return cudaSuccess;
    bool is_foreign = kl_heap_find(stream).kind == KL_HEAP_UNKNOWN && !kl_runtime_is_program();
    return is_foreign ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

cudaError_t kl_capture_check_wait(cudaStream_t stream) {
    return check(WAITS_FOR_STREAM, stream, 0, cudaErrorStreamCaptureUnsupported);
}

void kl_capture_invalidate(cudaStream_t stream) {
    kl_capture_check_wait(stream);
}

cudaError_t kl_capture_check_event(kl_capture_mark mark) {
    return check(WAITS_FOR_EVENT, NULL, mark.capture, cudaErrorCapturedEvent);
}

cudaError_t kl_capture_check_device_wait(void) {
    return check(WAITS_FOR_DEVICE, NULL, 0, cudaErrorStreamCaptureUnsupported);
}

cudaError_t kl_capture_check_unsafe(void) {
    return check(IS_UNSAFE, NULL, 0, cudaErrorStreamCaptureUnsupported);
}

static enum cudaStreamCaptureStatus status_of(cudaStream_t stream) {
    if (!captures)
        return cudaStreamCaptureStatusNone;
    capture_member *member;
    kl_runtime_lock();
    const stream_capture *c = find(stream, &member);
    enum cudaStreamCaptureStatus status = !c              ? cudaStreamCaptureStatusNone
                                          : c->is_invalid ? cudaStreamCaptureStatusInvalidated
                                                          : cudaStreamCaptureStatusActive;
    kl_runtime_unlock();
    return status;
}

bool kl_capture_is_active(cudaStream_t stream) {
    return status_of(stream) != cudaStreamCaptureStatusNone;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    KL_TRY(kl_stream_is_legacy(stream) ? kl_runtime_enter() : kl_runtime_enter_stream(stream));
    KL_REQUIRE(status, cudaErrorInvalidValue);
    *status = status_of(stream);
    return cudaSuccess;
}

cudaError_t kl_capture_next_work(cudaStream_t stream, cudaGraph_t *graph) {
    *graph = NULL;
    if (!captures)
        return cudaSuccess;
    capture_member *member;
    kl_runtime_lock();
    const stream_capture *c = find(stream, &member);
    bool is_invalid = c && c->is_invalid;
    if (c) {
        member->work++;
        *graph = c->graph;
    }
    kl_runtime_unlock();
    return is_invalid ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

kl_capture_mark kl_capture_mark_of(cudaStream_t stream) {
    kl_capture_mark mark = {0};
    capture_member *member;
    kl_runtime_lock();
    const stream_capture *c = find(stream, &member);
    if (c)
        mark = (kl_capture_mark){c->id, (size_t)(member - c->members), member->work};
    kl_runtime_unlock();
    return mark;
}

/* Call it with the lock held. */
static cudaError_t join(capture_member waiter, kl_capture_mark mark) {
    capture_member *member;
    stream_capture *own = find(waiter.stream, &member), *c = captures;
    while (c && c->id != mark.capture)
        c = c->next;
    if (own && own != c) {
        own->is_invalid = true;
        return c ? cudaErrorStreamCaptureMerge : cudaErrorStreamCaptureIsolation;
    }
    if (!c)
        return mark.capture ? cudaErrorInvalidValue : cudaSuccess;
    if (!own) {
        if (!KL_APPEND(c->members, c->member_count, waiter))
            return cudaErrorMemoryAllocation;
        member = &c->members[c->member_count - 1];
    }
    capture_member *awaited = &c->members[mark.member];
    if (mark.member && awaited != member && mark.work > awaited->awaited_work) {
        awaited->awaited_work = mark.work;
        member->work++;
    }
    return cudaSuccess;
}

cudaError_t kl_capture_wait(cudaStream_t stream, kl_capture_mark mark) {
    capture_member waiter = member_for(stream);
    kl_runtime_lock();
    cudaError_t status = join(waiter, mark);
    kl_runtime_unlock();
    return status;
}

cudaError_t kl_capture_begin(cudaStream_t stream, enum cudaStreamCaptureMode mode,
                             cudaGraph_t graph) {
    KL_REQUIRE(!kl_stream_is_legacy(stream), cudaErrorStreamCaptureUnsupported);
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_REQUIRE((unsigned)mode <= cudaStreamCaptureModeRelaxed, cudaErrorInvalidValue);
    KL_REQUIRE(!kl_capture_is_active(stream), cudaErrorIllegalState);
    stream_capture *c = kl_calloc(1, sizeof *c);
    if (!c || !KL_APPEND(c->members, c->member_count, member_for(stream))) {
        free_capture(c);
        return kl_runtime_fail(cudaErrorMemoryAllocation);
    }
    c->graph = graph;
    c->mode = mode;
    kl_runtime_lock();
    c->id = ++last_id;
    c->next = captures;
    captures = c;
    kl_runtime_unlock();
    return cudaSuccess;
}

/* Takes the capture that this stream began out of the list. Call it with the lock held. */
static cudaError_t take(cudaStream_t stream, stream_capture **out) {
    capture_member *member;
    stream_capture *c = find(stream, &member);
    if (!c)
        return cudaErrorIllegalState;
    if (member != c->members) {
        c->is_invalid = true;
        return cudaErrorStreamCaptureUnmatched;
    }
    if (captures == c)
        captures = c->next;
    for (stream_capture *other = captures; other; other = other->next)
        if (other->next == c)
            other->next = c->next;
    *out = c;
    return cudaSuccess;
}

static cudaError_t check_complete(const stream_capture *c) {
    if (c->mode != cudaStreamCaptureModeRelaxed && !is_on_this_thread(c->members))
        return cudaErrorStreamCaptureWrongThread;
    if (c->is_invalid)
        return cudaErrorStreamCaptureInvalidated;
    for (size_t i = 1; i < c->member_count; i++)
        if (c->members[i].work > c->members[i].awaited_work)
            return cudaErrorStreamCaptureUnjoined;
    return cudaSuccess;
}

cudaError_t kl_capture_end(cudaStream_t stream, cudaGraph_t *graph) {
    KL_TRY(kl_runtime_enter_stream(stream));
    stream_capture *c = NULL;
    kl_runtime_lock();
    cudaError_t status = take(stream, &c);
    kl_runtime_unlock();
    if (c) {
        status = check_complete(c);
        *graph = c->graph;
    }
    free_capture(c);
    KL_TRY(status);
    return cudaSuccess;
}
