// Launches that a GPU takes and refuses, and when their output and their faults appear.

#include "show.h"
#include <cassert>
#include <cstring>

namespace launch {

__global__ void empty() {}
__global__ void __launch_bounds__(128) bounded() {}
__global__ void say(const char c) {
    printf("kernel %c\n", c);
}
__global__ void store(int *out, int value) {
    *out = value;
}
__global__ void with_shared(int *out) {
    __shared__ int tile[4096];
    tile[threadIdx.x] = threadIdx.x;
    __syncthreads();
    *out = tile[blockDim.x - 1];
}
__global__ void check(int value) {
    printf("before the assertion\n");
    assert(value);
}
__global__ void trap() {
    __trap();
}

void not_a_kernel() {}

void run() {
    int *d, value = 9;
    cudaMalloc(&d, 4);
    LAUNCH(empty<<<0, 1>>>());
    LAUNCH(empty<<<1, 0>>>());
    LAUNCH(empty<<<1, 1024>>>());
    LAUNCH(empty<<<1, 1025>>>());
    LAUNCH(empty<<<1, dim3(32, 33)>>>());
    LAUNCH(empty<<<1, dim3(1, 1, 65)>>>());
    LAUNCH(empty<<<1, dim3(65536, 65536)>>>());
    LAUNCH(empty<<<dim3(1, 65536), 1>>>());
    LAUNCH(empty<<<dim3(1, 1, 65536), 1>>>());
    LAUNCH(empty<<<1u << 31, 1>>>());
    LAUNCH(bounded<<<1, 128>>>());
    LAUNCH(bounded<<<1, 129>>>());
    LAUNCH(empty<<<1, 1, 49152>>>());
    LAUNCH(empty<<<1, 1, 49153>>>());
    LAUNCH(with_shared<<<1, 1, 32768>>>(d));
    LAUNCH(with_shared<<<1, 1, 32769>>>(d));
    const cudaFuncAttribute most = cudaFuncAttributeMaxDynamicSharedMemorySize;
    CALL(cudaFuncSetAttribute(with_shared, most, 227 * 1024));
    CALL(cudaFuncSetAttribute(with_shared, most, -1));
    CALL(cudaFuncSetAttribute(with_shared, most, 65536));
    LAUNCH(with_shared<<<1, 1, 65536>>>(d));
    LAUNCH(with_shared<<<1, 1, 65537>>>(d));
    CALL(cudaFuncSetAttribute(empty, most, 0));
    LAUNCH(empty<<<1, 1, 16>>>());
    CALL(cudaFuncSetAttribute(empty, most, 49152));
    CALL(cudaFuncSetAttribute(empty, cudaFuncAttributePreferredSharedMemoryCarveout, 50));
    CALL(cudaFuncSetAttribute(empty, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
    CALL(cudaFuncSetAttribute(empty, (cudaFuncAttribute)1, 0));
    CALL(cudaFuncSetAttribute(not_a_kernel, most, 0));
    CALL(cudaFuncSetCacheConfig(empty, cudaFuncCachePreferShared));
    CALL(cudaFuncSetCacheConfig(not_a_kernel, cudaFuncCachePreferShared));

    cudaFuncAttributes a;
    for (const void *kernel :
         {(const void *)with_shared, (const void *)bounded, (const void *)empty}) {
        CALL(cudaFuncGetAttributes(&a, kernel));
        printf("%zu %d %d %d\n", a.sharedSizeBytes, a.maxThreadsPerBlock,
               a.maxDynamicSharedSizeBytes, a.preferredShmemCarveout);
    }
    CALL(cudaFuncGetAttributes(nullptr, empty));
    CALL(cudaFuncGetAttributes(&a, not_a_kernel));
    CALL(cudaFuncGetAttributes(&a, (const void *)nullptr));

    void *args[] = {&d, &value};
    CALL(cudaLaunchKernel(store, 1, 1, args));
    CALL(cudaLaunchKernel(empty, 1, 1, nullptr));
    CALL(cudaLaunchKernel(empty, 0, 1, nullptr));
    CALL(cudaLaunchKernel(not_a_kernel, 1, 1, nullptr));
    CALL(cudaLaunchKernel((const void *)nullptr, 1, 1, nullptr, 0, 0));
    CALL(cudaLaunchCooperativeKernel(store, 2, 32, args));
    CALL(cudaLaunchCooperativeKernel(store, 100000, 32, args));
    CALL(cudaLaunchCooperativeKernel(store, 0, 32, args));
    cudaLaunchConfig_t config = {};
    CALL(cudaLaunchKernelEx(&config, store, d, 1));
    config.gridDim = config.blockDim = 1;
    CALL(cudaLaunchKernelEx(&config, store, d, 11.5));
    cudaMemcpy(&value, d, 4, cudaMemcpyDeviceToHost);
    VALUE(value);

    int n, grid;
    for (int threads : {1, 32, 96, 256, 1000, 1025, 0, -1}) {
        n = -7;
        CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, store, threads, 0));
        printf("%d threads: %d\n", threads, n);
    }
    for (int bytes : {8192, 49152, 49153}) {
        CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, store, 32, bytes));
        printf("%d bytes: %d\n", bytes, n);
    }
    CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, bounded, 256, 0));
    VALUE(n);
    CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(nullptr, store, 32, 0));
    CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, not_a_kernel, 32, 0));
    int cores;
    cudaDeviceGetAttribute(&cores, cudaDevAttrMultiProcessorCount, 0);
    for (int limit : {0, 100, 700}) {
        CALL(cudaOccupancyMaxPotentialBlockSize(&grid, &n, store, 0, limit));
        printf("limit %d: %d threads, %d blocks\n", limit, n, grid / cores);
    }
    CALL(cudaOccupancyMaxPotentialBlockSize(&grid, &n, bounded));
    printf("%d threads, %d blocks\n", n, grid / cores);
    auto bytes = [](int threads) { return threads * 128; };
    CALL(cudaOccupancyMaxPotentialBlockSizeVariableSMem(&grid, &n, store, bytes));
    printf("%d threads, %d blocks\n", n, grid / cores);
}

#define AFTER(...)                                                                                 \
    (say<<<1, 1>>>('x'), printf("%s\n", #__VA_ARGS__), __VA_ARGS__, printf("returned\n"),          \
     cudaDeviceSynchronize())

void output() {
    int *d, *e, *h, value;
    cudaStream_t s;
    cudaEvent_t event;
    cudaMalloc(&d, 8);
    cudaMalloc(&e, 8);
    cudaMallocHost(&h, 8);
    cudaStreamCreate(&s);
    cudaEventCreate(&event);
    AFTER(cudaDeviceSynchronize());
    AFTER(cudaStreamSynchronize(0));
    AFTER(cudaEventRecord(event));
    AFTER(cudaEventRecord(event), cudaEventSynchronize(event));
    AFTER(cudaGetLastError());
    AFTER(cudaMemcpy(&value, d, 4, cudaMemcpyDeviceToHost));
    AFTER(cudaMemcpy(d, &value, 4, cudaMemcpyHostToDevice));
    AFTER(cudaMemcpy(d, e, 4, cudaMemcpyDeviceToDevice));
    AFTER(cudaMemcpyAsync(h, d, 4, cudaMemcpyDeviceToHost));
    AFTER(cudaMemcpyAsync(&value, d, 4, cudaMemcpyDeviceToHost));
    AFTER(cudaMemset(d, 0, 4));
    AFTER(cudaFree(nullptr));
    AFTER(cudaFree(e));
    AFTER(cudaFreeHost(h));
    AFTER(say<<<1, 1>>>('y'));
    AFTER(cudaDeviceReset());
    say<<<1, 1>>>('z');
    printf("the end\n");
}

void fault(const char *name) {
    int *d, n;
    cudaEvent_t event;
    cudaStream_t s;
    cudaDeviceProp p;
    size_t size;
    cudaMalloc(&d, 4);
    cudaEventCreate(&event);
    if (!strcmp(name, "address"))
        store<<<1, 1>>>(nullptr, 1);
    else if (!strcmp(name, "assert"))
        check<<<1, 1>>>(0);
    else
        trap<<<1, 1>>>();
    VALUE(cudaGetLastError());
    CALL(cudaDeviceSynchronize());
    VALUE(cudaGetLastError());
    VALUE(cudaPeekAtLastError());
    if (strcmp(name, "address"))
        return;
    LAUNCH(say<<<1, 1>>>('a'));
    CALL(cudaDeviceSynchronize());
    CALL(cudaMalloc(&d, 4));
    CALL(cudaMemcpy(&n, d, 4, cudaMemcpyDeviceToHost));
    CALL(cudaFree(d));
    CALL(cudaFree(nullptr));
    CALL(cudaStreamCreate(&s));
    CALL(cudaEventRecord(event));
    CALL(cudaEventDestroy(event));
    CALL(cudaMemGetInfo(&size, &size));
    CALL(cudaGetDevice(&n));
    CALL(cudaSetDevice(0));
    CALL(cudaGetDeviceCount(&n));
    CALL(cudaGetDeviceProperties(&p, 0));
    CALL(cudaDeviceGetAttribute(&n, cudaDevAttrWarpSize, 0));
    CALL(cudaDeviceReset());
    CALL(cudaMalloc(&d, 4));
}

} // namespace launch
