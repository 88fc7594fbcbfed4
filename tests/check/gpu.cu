// Accesses that only a GPU has, and pointers that are hard to follow through PTX. A report must
// quote "// here".
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda_fp16.h>
#include <mma.h>

#define t int(threadIdx.x)

__global__ void either(float *a, float *b, int steps, int index) {
    for (int i = 0; i < steps; i++) {
        float *spare = a;
        a = b, b = spare;
        __syncthreads();
    }
    a[index] = 1; // here
}

__global__ void chosen_shared(int *o, int which, int index) {
    __shared__ int small[2], large[8];
    int *chosen = which ? large : small;
    small[t % 2] = large[t % 8] = 0;
    chosen[index] = 1; // here
    __syncthreads();
    *o = small[t % 2] + large[t % 8];
}

__global__ void from_table(float *x, float **table, int index) {
    table[0][index] = x[0]; // here
}

struct view {
    int length;
    float *items;
};

__global__ void from_struct(float *x, view v, int index) {
    v.items[index] = x[0]; // here
}

__global__ void bytes(const char *x, char *o, long long offset) {
    *o = __ldg(x + offset); // here
}

__global__ void unrolled(const float *x, float *o) {
    float sum = 0;
    for (int i = 0; i < 8; i++)
        sum += x[i]; // here
    *o = sum;
}

__global__ void chases(const int *next, int *o) {
    int at = 0;
    for (int i = 0; i < 3; i++)
        at = next[at]; // here
    *o = at;
}

__global__ void scans(const int *x, int *o) {
    long long i = 0;
    while (x[i] != 1) // here
        i++;
    *o = i;
}

__global__ void then_waits(float *x) {
    x[blockIdx.x * 32 + t] = 1; // here
    cooperative_groups::this_grid().sync();
    x[0] = 2;
}

__global__ void guarded_in_asm(const int *x, int *o, int count) {
    int value = 7;
    asm("{ .reg .pred p; setp.lt.s32 p, %2, %3; @p ld.global.s32 %0, [%1]; }"
        : "+r"(value)
        : "l"(x + t), "r"(t), "r"(count)); // here
    o[t] = value;
}

__global__ void copies_async(const float *x, float *o, int count) {
    __shared__ float staged[8];
    unsigned to = __cvta_generic_to_shared(staged + t), size = t < count ? 4 : 0;
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;"
                 :
                 : "r"(to), "l"(x + t), "r"(size)); // here
    asm volatile("cp.async.wait_all;" ::: "memory");
    o[t] = staged[t];
}

__global__ void loads_rows(unsigned *o, int stride) {
    __shared__ __align__(16) unsigned short rows[64];
    rows[t] = rows[t + 32] = t;
    __syncwarp();
    unsigned row = __cvta_generic_to_shared(rows + stride * t);
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
                 : "=r"(o[t])
                 : "r"(row) // here
                 : "memory");
}

__global__ void multiplies(const __half *a, float *o, int stride) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, __half, row_major> left;
    fragment<matrix_b, 16, 16, 16, __half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    load_matrix_sync(right, a, 16);
    load_matrix_sync(left, a, stride); // here
    mma_sync(sum, left, right, sum);
    store_matrix_sync(o, sum, 16, mem_row_major);
}

// The rest are right.

__global__ void reverses(int *first, int *other, int count) {
    int *volatile stored = first + count;
    int *last = stored;
    other[t] = last[-1 - t];
}

__global__ void rebases(const char *a, const char *b, char *o, long long index) {
    long long distance = (long long)b - (long long)a;
    *o = a[distance + index];
}

__global__ void aligns(char *x) {
    *(int *)(((unsigned long long)x + 15) / 16 * 16) = 1;
    *(int *)(((unsigned long long)x + 31) & ~15ull) = 1;
}

__global__ void shuffles(int *o) {
    int *mine = o + t;
    *(int *)__shfl_xor_sync(~0u, (unsigned long long)mine, 1) = t;
}

__global__ void swizzles(int *o) {
    __shared__ __align__(128) int cells[32];
    unsigned address = __cvta_generic_to_shared(cells + t) ^ 16;
    asm volatile("st.shared.s32 [%0], %1;" ::"r"(address), "r"(t) : "memory");
    __syncthreads();
    o[t] = cells[t];
}

__global__ void allocates(long long *o) {
    *o = (long long)new int(5);
}

__global__ void frees(int *made, int *o) {
    *o = *made;
    delete made;
}

__global__ void has_many(float *a, float *b, float *c, float *d, int count) {
    float kept[44];
    for (int i = 0; i < 44; i++)
        kept[i] = a[t + i * count];
    for (int step = 0; step < count; step++)
        for (int i = 0; i < 44; i++)
            kept[i] = kept[i] * b[step] + kept[(i + 1) % 44];
    for (int i = 0; i < 44; i++)
        (i % 2 ? c : d)[t + i * count] = kept[i];
}

__device__ int depth_of(const int *next, int at) {
    return next[at] < 0 ? 0 : depth_of(next, next[at]) * next[at] % 7 + next[at + 1];
}

__global__ void recurses(const int *next, int *o) {
    *o = depth_of(next, 0);
}

__device__ __noinline__ float weigh(const float *x, int step) {
    float kept[20], sum = 0;
    for (int i = 0; i < 20; i++)
        kept[i] = x[i * step];
    for (int i = 0; i < 20; i++)
        sum += kept[i] * kept[19 - i] * x[i + step];
    return sum;
}

__device__ float (*weighs)(const float *, int) = weigh;

__global__ void calls_indirectly(float *x) {
    x[20 + t] = weighs(x, 0);
}

__global__ void __launch_bounds__(1024, 2) has_few(float *x) {
    x[20 + t] = weigh(x, 0);
}

template <int N> __global__ void sums_few(int *o) {
    extern __shared__ int few[];
    few[t] = t;
    __syncthreads();
    for (int i = 0; i < N; i++)
        o[t] += few[i]; // here
}
template __global__ void sums_few<3>(int *);
template __global__ void sums_few<7>(int *);

__global__ void adds_to_byte(unsigned char *x, int index) {
    cuda::atomic_ref<unsigned char>(x[index]) += 1; // here
}

// Its blocks must all run at once.
__global__ void meets(volatile int *arrived, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + t;
    y[i] = x[i] + 1;
    __threadfence();
    __syncthreads();
    if (!t)
        atomicAdd((int *)arrived, 1);
    while (*arrived < gridDim.x) {
    }
}
