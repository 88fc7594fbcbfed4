// The device's settings, errors, streams and events, with good and bad arguments.
#include "show.h"
#include <cuda_profiler_api.h>
#include <thread>

namespace device {

__device__ int counter = 3;

__global__ void count() {
    counter++;
}

void errors() {
    VALUE(cudaSetDevice(99));
    VALUE(cudaDeviceSynchronize());
    std::thread([] { VALUE(cudaGetLastError()); }).join();
    VALUE(cudaPeekAtLastError());
    VALUE(cudaMalloc((void **)nullptr, 4));
    VALUE(cudaGetLastError());
    VALUE(cudaGetLastError());
    for (int code : {0, 1, 2, 9, 13, 21, 101, 400, 600, 700, 701, 710, 719, 720, 999, 1000})
        printf("%s: %s\n", cudaGetErrorName((cudaError_t)code),
               cudaGetErrorString((cudaError_t)code));
}

void device() {
    int n = -1;
    unsigned flags;
    size_t size;
    cudaDeviceProp p;
    CALL(cudaGetDeviceCount(nullptr));
    CALL(cudaGetDevice(nullptr));
    CALL(cudaGetDevice(&n));
    VALUE(n);
    CALL(cudaSetDevice(0));
    CALL(cudaSetDevice(-1));
    CALL(cudaGetDeviceProperties(nullptr, 0));
    CALL(cudaGetDeviceProperties(&p, 99));
    CALL(cudaGetDeviceProperties(&p, 0));
    printf("%d %d %zu %zu %d %zu %zu\n", p.warpSize, p.maxThreadsPerBlock, p.sharedMemPerBlock,
           p.totalConstMem, p.regsPerBlock, p.textureAlignment, p.sharedMemPerBlockOptin);
    for (int i = 0; i < 3; i++)
        printf("%d %d\n", p.maxThreadsDim[i], p.maxGridSize[i]);
    CALL(cudaChooseDevice(&n, &p));
    CALL(cudaDeviceGetAttribute(&n, cudaDevAttrMaxBlockDimZ, 0));
    VALUE(n);
    CALL(cudaDeviceGetAttribute(&n, cudaDevAttrMultiProcessorCount, 0));
    VALUE(n == p.multiProcessorCount);
    CALL(cudaDeviceGetAttribute(&n, cudaDevAttrWarpSize, 99));
    CALL(cudaDeviceGetAttribute(&n, (cudaDeviceAttr)0, 0));
    CALL(cudaDeviceGetAttribute(nullptr, cudaDevAttrWarpSize, 0));
    CALL(cudaRuntimeGetVersion(nullptr));
    CALL(cudaRuntimeGetVersion(&n));
    VALUE(n == CUDART_VERSION);
    CALL(cudaDriverGetVersion(nullptr));
    CALL(cudaDeviceCanAccessPeer(&n, 0, 0));
    VALUE(n);
    CALL(cudaDeviceCanAccessPeer(&n, 0, 99));
    CALL(cudaDeviceEnablePeerAccess(0, 0));
    CALL(cudaDeviceEnablePeerAccess(99, 0));
    CALL(cudaDeviceDisablePeerAccess(0));
    CALL(cudaDeviceDisablePeerAccess(99));
    CALL(cudaGetDeviceFlags(&flags));
    VALUE(flags);
    CALL(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    CALL(cudaGetDeviceFlags(&flags));
    VALUE(flags);
    CALL(cudaSetDeviceFlags(3));
    CALL(cudaSetDeviceFlags(0x1000));
    for (cudaLimit limit : {cudaLimitStackSize, cudaLimitMallocHeapSize}) {
        CALL(cudaDeviceGetLimit(&size, limit));
        VALUE(size);
    }
    CALL(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
    CALL(cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize));
    VALUE(size);
    CALL(cudaDeviceSetLimit(cudaLimitStackSize, 1 << 30));
    CALL(cudaDeviceSetLimit((cudaLimit)99, 1));
    CALL(cudaDeviceGetLimit(&size, (cudaLimit)99));
    CALL(cudaDeviceGetLimit(nullptr, cudaLimitStackSize));
    cudaFuncCache cache;
    CALL(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1));
    CALL(cudaDeviceGetCacheConfig(&cache));
    VALUE(cache);
    CALL(cudaProfilerStart());
    CALL(cudaProfilerStop());
}

void streams() {
    cudaStream_t s;
    int least, greatest, n;
    unsigned flags;
    CALL(cudaStreamCreate(nullptr));
    CALL(cudaStreamCreateWithFlags(&s, 2));
    CALL(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    printf("%d %d\n", least, greatest);
    CALL(cudaDeviceGetStreamPriorityRange(nullptr, nullptr));
    for (int priority : {7, -1, -99}) {
        CALL(cudaStreamCreateWithPriority(&s, cudaStreamNonBlocking, priority));
        cudaStreamGetPriority(s, &n);
        cudaStreamGetFlags(s, &flags);
        printf("%d %u\n", n, flags);
    }
    for (cudaStream_t builtin : {(cudaStream_t)0, cudaStreamLegacy, cudaStreamPerThread}) {
        CALL(cudaStreamGetFlags(builtin, &flags));
        VALUE(flags);
        CALL(cudaStreamSynchronize(builtin));
        CALL(cudaStreamQuery(builtin));
        CALL(cudaStreamDestroy(builtin));
    }
    CALL(cudaStreamGetFlags(s, nullptr));
    int seen[2] = {};
    auto callback = [](cudaStream_t, cudaError_t status, void *out) { *(int *)out = status + 5; };
    auto calls_runtime = [](void *out) {
        void *memory;
        *(int *)out = cudaMalloc(&memory, 4);
    };
    CALL(cudaStreamAddCallback(s, callback, seen, 1));
    CALL(cudaStreamAddCallback(s, nullptr, seen, 0));
    CALL(cudaStreamAddCallback(s, callback, seen, 0));
    CALL(cudaLaunchHostFunc(s, calls_runtime, seen + 1));
    CALL(cudaStreamSynchronize(s));
    printf("%d %d\n", seen[0], seen[1]);
    cudaStreamAttrValue policy = {};
    policy.accessPolicyWindow = {nullptr, 0, 0.5f, cudaAccessPropertyPersisting,
                                 cudaAccessPropertyStreaming};
    cudaMalloc(&policy.accessPolicyWindow.base_ptr, policy.accessPolicyWindow.num_bytes = 256);
    CALL(cudaStreamSetAttribute(s, cudaStreamAttributeAccessPolicyWindow, &policy));
    policy.accessPolicyWindow.hitRatio = 2;
    CALL(cudaStreamSetAttribute(s, cudaStreamAttributeAccessPolicyWindow, &policy));
    CALL(cudaCtxResetPersistingL2Cache());
    cudaStreamCaptureStatus capture;
    CALL(cudaStreamIsCapturing(s, &capture));
    VALUE(capture);
    CALL(cudaStreamDestroy(s));
}

void events() {
    cudaEvent_t start, stop, untimed;
    float ms = -1;
    CALL(cudaEventCreate(nullptr));
    CALL(cudaEventCreateWithFlags(&start, 0x80));
    CALL(cudaEventCreateWithFlags(&start, cudaEventInterprocess));
    CALL(cudaEventCreate(&start));
    CALL(cudaEventCreate(&stop, cudaEventBlockingSync));
    CALL(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
    CALL(cudaEventQuery(start));
    CALL(cudaEventSynchronize(start));
    CALL(cudaStreamWaitEvent(0, start));
    CALL(cudaStreamWaitEvent(0, start, 8));
    CALL(cudaStreamWaitEvent(0, nullptr));
    CALL(cudaEventElapsedTime(&ms, start, stop));
    CALL(cudaEventRecord(start));
    CALL(cudaEventSynchronize(start));
    CALL(cudaEventElapsedTime(&ms, start, stop));
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    CALL(cudaEventRecordWithFlags(stop, 0, 8));
    CALL(cudaEventRecord(stop));
    CALL(cudaEventRecord(untimed));
    CALL(cudaEventSynchronize(untimed));
    CALL(cudaEventElapsedTime(&ms, start, stop));
    VALUE(ms > 4 && ms < 4000);
    CALL(cudaEventElapsedTime(&ms, stop, start));
    VALUE(ms < -4);
    CALL(cudaEventElapsedTime(&ms, start, untimed));
    CALL(cudaEventElapsedTime(nullptr, start, stop));
    CALL(cudaEventElapsedTime(&ms, nullptr, stop));
    CALL(cudaEventRecord(nullptr));
    CALL(cudaEventQuery(nullptr));
    CALL(cudaEventSynchronize(nullptr));
    CALL(cudaEventDestroy(nullptr));
    CALL(cudaEventDestroy(start));
}

void reset() {
    int *d, n;
    size_t size;
    cudaMalloc(&d, 4);
    count<<<1, 1>>>();
    cudaSetDevice(99);
    CALL(cudaDeviceReset());
    CALL(cudaFree(d));
    CALL(cudaMemcpyFromSymbol(&n, counter, 4));
    VALUE(n);

    CALL(cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize));
    VALUE(size);
}

void run() {
    errors();
    device();
    streams();
    events();
    reset();
}

} // namespace device
