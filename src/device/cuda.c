/* Waiting for a GPU, and letting go of what was kept until then. */
#include "device/cuda_check.h"

#include <string.h>
#include <time.h>

bool kl_gpu_is_capturing(const kl_gpu *gpu, CUstream stream) {
    CUstreamCaptureStatus status = 0;
    CUresult result = gpu->cu->cuStreamIsCapturing(stream, &status);
    return result ? result == KL_CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : status;
}

void kl_gpu_free(kl_gpu *gpu, CUdeviceptr memory, CUstream stream) {
    const kl_driver *cu = gpu->cu;
    KL_DESPITE_CAPTURE(cu,
                       gpu->pool ? cu->cuMemFreeAsync(memory, stream) : cu->cuMemFree_v2(memory));
}

/* A context cannot be waited for while one of its streams is captured. Ours end in a moment. */
static CUresult wait_for_context(kl_gpu *gpu) {
    enum { MOST_PAUSES = 1000 };
    for (int pauses = 0;; pauses++) {
        unsigned ended = gpu->captures_ended;
        bool is_busy = gpu->captures_begun != ended && pauses < MOST_PAUSES;
        CUresult result =
            is_busy ? KL_CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : gpu->cu->cuCtxSynchronize();
        if (result != KL_CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED || pauses == MOST_PAUSES ||
            gpu->captures_begun == ended)
            return result;
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    }
}

/* Moves the first `count` items of a list into a new one, or returns NULL. */
static void *take_first(void *items, size_t *total, size_t count, size_t size) {
    void *taken = count ? kl_malloc(count * size) : NULL;
    if (taken) {
        memcpy(taken, items, count * size);
        *total -= count;
        memmove(items, (char *)items + count * size, *total * size);
    }
    return taken;
}

/* Only what was given up before the wait began is sure to be out of use, and only if it succeeds.
 */
CUresult kl_gpu_wait(kl_gpu *gpu) {
    kl_gpu_release_captures(gpu);
    pthread_mutex_lock(&gpu->lock);
    size_t closed_count = gpu->closed_count, retired_count = gpu->retired_count;
    size_t retired_bytes = gpu->retired_bytes, round = gpu->rounds;
    pthread_mutex_unlock(&gpu->lock);
    CUresult result = wait_for_context(gpu);
    if (result)
        return result;
    kl_gpu_forget_kernels(gpu);
    CUmodule *closed = NULL;
    CUdeviceptr *retired = NULL;
    pthread_mutex_lock(&gpu->lock);
    if (round == gpu->rounds) {
        gpu->rounds++;
        closed = take_first(gpu->closed, &gpu->closed_count, closed_count, sizeof *closed);
        retired = take_first(gpu->retired, &gpu->retired_count, retired_count, sizeof *retired);
        gpu->retired_bytes -= retired ? retired_bytes : 0;
    }
    gpu->has_many_closed = false;
    pthread_mutex_unlock(&gpu->lock);
    for (size_t i = 0; closed && i < closed_count; i++)
        gpu->cu->cuModuleUnload(closed[i]);
    for (size_t i = 0; retired && i < retired_count; i++)
        kl_gpu_free(gpu, retired[i], NULL);
    kl_free(closed);
    kl_free(retired);
    return 0;
}

kl_error *kl_synchronize(void) {
    kl_error *first = NULL;
    for (int i = 0; i < KL_MAX_GPUS; i++) {
        kl_gpu *gpu = kl_gpu_in_slot(i);
        if (!gpu || !gpu->context || (!kl_driver_is_forked() && !kl_gpu_is_alive(gpu)))
            continue;
        CUcontext previous;
        kl_error *err = kl_gpu_enter(gpu, &previous);
        if (!err) {
            err = kl_gpu_check(gpu, kl_gpu_wait(gpu), "cannot wait for the work");
            kl_gpu_leave(gpu, previous);
        }
        if (first)
            kl_error_free(err);
        else
            first = err;
    }
    return first ? first : kl_gpu_take_finding();
}
