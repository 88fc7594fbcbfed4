// The kernels that cpu_kernels.py times, written as a course would write them.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

namespace cg = cooperative_groups;

template <int Tile> __global__ void multiply(const float *a, const float *b, float *c, int n) {
    __shared__ float as[Tile][Tile], bs[Tile][Tile];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * Tile + ty, column = blockIdx.x * Tile + tx;
    float sum = 0;
    for (int start = 0; start < n; start += Tile) {
        as[ty][tx] = a[row * n + start + tx];
        bs[ty][tx] = b[(start + ty) * n + column];
        __syncthreads();
        for (int k = 0; k < Tile; k++)
            sum += as[ty][k] * bs[k][tx];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

template __global__ void multiply<16>(const float *, const float *, float *, int);
template __global__ void multiply<32>(const float *, const float *, float *, int);

__device__ float warp_sum(float value) {
    for (int delta = 16; delta; delta /= 2)
        value += __shfl_down_sync(~0u, value, delta);
    return value;
}

extern "C" {

__global__ void reduce(const float *x, float *partial) {
    __shared__ float s[256];
    int t = threadIdx.x;
    s[t] = x[blockIdx.x * 256 + t];
    for (int half = 128; half; half /= 2) {
        __syncthreads();
        if (t < half)
            s[t] += s[t + half];
    }
    if (t == 0)
        partial[blockIdx.x] = s[0];
}

__global__ void reduce_dynamic(const float *x, float *partial) {
    extern __shared__ float s[];
    cg::thread_block block = cg::this_thread_block();
    s[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
    cg::sync(block);
    for (unsigned half = blockDim.x / 2; half; half /= 2) {
        if (threadIdx.x < half)
            s[threadIdx.x] += s[threadIdx.x + half];
        cg::sync(block);
    }
    if (threadIdx.x == 0)
        partial[blockIdx.x] = s[0];
}

__global__ void reduce_shuffles(const float *x, float *partial) {
    __shared__ float s[32];
    int t = threadIdx.x;
    float sum = warp_sum(x[blockIdx.x * blockDim.x + t]);
    if (t % 32 == 0)
        s[t / 32] = sum;
    __syncthreads();
    if (t < 32)
        sum = warp_sum(t < blockDim.x / 32 ? s[t] : 0);
    if (t == 0)
        partial[blockIdx.x] = sum;
}

__global__ void reduce_tiles(const float *x, float *partial) {
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = cg::reduce(tile, x[i], cg::plus<float>());
    if (tile.thread_rank() == 0)
        partial[i / 16] = sum;
}

__global__ void scan(const float *x, float *sums) {
    __shared__ float s[256];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    s[t] = x[i];
    for (int gap = 1; gap < 256; gap *= 2) {
        __syncthreads();
        float earlier = t >= gap ? s[t - gap] : 0;
        __syncthreads();
        s[t] += earlier;
    }
    sums[i] = s[t];
}

__global__ void stencil(const float *x, float *out, int n) {
    __shared__ float s[258];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    s[t + 1] = x[i];
    if (t == 0) {
        s[0] = i ? x[i - 1] : 0;
        s[257] = i + 256 < n ? x[i + 256] : 0;
    }
    __syncthreads();
    out[i] = s[t] + s[t + 1] + s[t + 2];
}
}
