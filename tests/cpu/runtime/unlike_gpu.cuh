// What has no recorded output, because a GPU crashes on it or gives no one answer.
#include "show.h"
#include <chrono>
#include <cstdlib>
#include <thread>
#include <unistd.h>
#include <vector>

namespace unlike_gpu {

__global__ void fill(int *out, int value) {
    out[int(blockIdx.x * blockDim.x + threadIdx.x)] = value;
}

__global__ void fetch(cudaTextureObject_t texture, float *out) {
    *out = tex1Dfetch<float>(texture, 0);
}

void destroyed_handles() {
    cudaStream_t s;
    cudaEvent_t e;
    cudaTextureObject_t texture;
    float *d;
    cudaMalloc(&d, 4);
    cudaStreamCreate(&s);
    cudaEventCreate(&e);
    cudaStreamDestroy(s);
    cudaEventDestroy(e);
    CALL(cudaStreamSynchronize(s));
    CALL(cudaStreamDestroy(s));
    CALL(cudaMemsetAsync(d, 0, 4, s));
    LAUNCH(fill<<<1, 1, 0, s>>>((int *)d, 1));
    CALL(cudaEventRecord(e));
    CALL(cudaEventDestroy(e));
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {d, cudaCreateChannelDesc<float>(), 4};
    cudaTextureDesc how = {};
    cudaCreateTextureObject(&texture, &resource, &how, nullptr);
    cudaDestroyTextureObject(texture);
    fetch<<<1, 1>>>(texture, d);
    CALL(cudaDeviceSynchronize());
}

long resident_megabytes() {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (fscanf(file, "%*d %ld", &pages) != 1)
        exit(1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE) >> 20;
}

// Returns how many blocks of many sizes were not zero at first, or were changed by another.
int churn(int seed) {
    std::vector<int *> blocks(300);
    int wrong = 0;
    for (unsigned i = 0, random = seed; i < 6000; i++) {
        random = random * 1664525 + 1013904223;
        int *&block = blocks[(random >> 8) % blocks.size()];
        wrong += block && *block != seed;
        wrong += cudaFree(block) != cudaSuccess;
        wrong += cudaMallocManaged(&block, 4 << (random >> 20) % 21) != cudaSuccess || *block;
        fill<<<1, 1>>>(block, seed);
    }
    return wrong;
}

void heap() {
    size_t before, after, total;
    int *d;
    cudaMemGetInfo(&before, &total);
    CALL(cudaMalloc(&d, total / 4 * 3));
    cudaMemGetInfo(&after, &total);
    VALUE(before - after == total / 4 * 3);
    VALUE(resident_megabytes() < 100);
    int *more;
    CALL(cudaMalloc(&more, total / 2));
    cudaFree(d);

    int wrong[3];
    std::vector<std::thread> threads;
    for (int i = 0; i < 3; i++)
        threads.emplace_back([&wrong, i] { wrong[i] = churn(i + 1); });
    for (std::thread &thread : threads)
        thread.join();
    VALUE(wrong[0] + wrong[1] + wrong[2]);
}

// A program that waits a while after its last launch sees that kernel's output.
void late_exit() {
    launch::say<<<1, 1>>>('z');
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
}

} // namespace unlike_gpu
