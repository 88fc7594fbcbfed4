// Ordinary kernels, as a course or a small project has them.
#include <cuda_fp16.h>
#include <mma.h>

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

__global__ void saxpy(const float *x, float *y, int n) {
    if (INDEX < n)
        y[INDEX] += 2 * x[INDEX];
}

__global__ void vector_relu(const float4 *x, float4 *y, int n) {
    for (int i = INDEX; i < n / 4; i += gridDim.x * blockDim.x) {
        float4 v = x[i];
        y[i] = {fmaxf(v.x, 0), fmaxf(v.y, 0), fmaxf(v.z, 0), fmaxf(v.w, 0)};
    }
}

__global__ void stencil(const float *x, float *y, int n) {
    int i = ROW * n + INDEX;
    if (ROW > 0 && ROW < n - 1 && INDEX > 0 && INDEX < n - 1)
        y[i] = x[i - n] + x[i - 1] + x[i + 1] + x[i + n] - 4 * x[i];
}

__global__ void transpose(const float *x, float *y, int n) {
    __shared__ float tile[32][33];
    for (int j = threadIdx.y; j < 32; j += 8)
        tile[j][threadIdx.x] = x[(blockIdx.y * 32 + j) * n + blockIdx.x * 32 + threadIdx.x];
    __syncthreads();
    for (int j = threadIdx.y; j < 32; j += 8)
        y[(blockIdx.x * 32 + j) * n + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][j];
}

__global__ void tree_sum(const float *x, float *y, int n) {
    __shared__ float sums[256];
    sums[threadIdx.x] = INDEX < n ? x[INDEX] : 0;
    for (int half = 128; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (!threadIdx.x)
        y[blockIdx.x] = sums[0];
}

__global__ void softmax(const float *x, float *y, int n) {
    x += INDEX / 32 * n, y += INDEX / 32 * n;
    float most = -1e30f, sum = 0;
    for (int i = threadIdx.x % 32; i < n; i += 32)
        most = fmaxf(most, x[i]);
    for (int step = 16; step; step /= 2)
        most = fmaxf(most, __shfl_xor_sync(~0u, most, step));
    for (int i = threadIdx.x % 32; i < n; i += 32)
        sum += expf(x[i] - most);
    for (int step = 16; step; step /= 2)
        sum += __shfl_xor_sync(~0u, sum, step);
    for (int i = threadIdx.x % 32; i < n; i += 32)
        y[i] = expf(x[i] - most) / sum;
}

__global__ void histogram(const float *x, float *y, int n) {
    __shared__ unsigned bins[256];
    bins[threadIdx.x] = 0;
    __syncthreads();
    for (int i = INDEX; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&bins[int(x[i] * 255)], 1);
    __syncthreads();
    atomicAdd(&y[threadIdx.x], bins[threadIdx.x]);
}

__global__ void gather(const float *x, float *y, int n) {
    if (INDEX < n)
        y[INDEX] = x[int(x[INDEX] * (n / 2))];
}

__global__ void convolution(const float *x, float *y, int n) {
    if (ROW >= n - 6 || INDEX >= n - 6)
        return;
    float sum = 0;
    for (int i = 0; i < 7; i++)
        for (int j = 0; j < 7; j++)
            sum += x[(ROW + i) * n + INDEX + j] * x[7 * i + j];
    y[ROW * n + INDEX] = sum;
}

__global__ void naive_product(const float *x, float *y, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += x[ROW * n + k] * x[k * n + INDEX];
    y[ROW * n + INDEX] = sum;
}

__global__ void tiled_product(const float *x, float *y, int n) {
    __shared__ float a[16][16], b[16][16];
    float sum = 0;
    for (int k = 0; k < n; k += 16) {
        a[threadIdx.y][threadIdx.x] = x[ROW * n + k + threadIdx.x];
        b[threadIdx.y][threadIdx.x] = x[(k + threadIdx.y) * n + INDEX];
        __syncthreads();
        for (int i = 0; i < 16; i++)
            sum += a[threadIdx.y][i] * b[i][threadIdx.x];
        __syncthreads();
    }
    y[ROW * n + INDEX] = sum;
}

// Each thread keeps an 8 x 8 tile of the result in registers.
__global__ void register_product(const float *x, float *y, int n) {
    __shared__ float a[8][128], b[8][128];
    float sums[8][8] = {};
    int row = threadIdx.x / 16 * 8, column = threadIdx.x % 16 * 8;
    for (int k = 0; k < n; k += 8) {
        for (int i = threadIdx.x; i < 1024; i += 256) {
            a[i % 8][i / 8] = x[(blockIdx.y * 128 + i / 8) * n + k + i % 8];
            b[i / 128][i % 128] = x[(k + i / 128) * n + blockIdx.x * 128 + i % 128];
        }
        __syncthreads();
        for (int d = 0; d < 8; d++)
            for (int i = 0; i < 8; i++)
                for (int j = 0; j < 8; j++)
                    sums[i][j] += a[d][row + i] * b[d][column + j];
        __syncthreads();
    }
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++)
            y[(blockIdx.y * 128 + row + i) * n + blockIdx.x * 128 + column + j] = sums[i][j];
}

__global__ void tensor_product(const float *x, float *y, int n) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, __half, row_major> a;
    fragment<matrix_b, 16, 16, 16, __half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    int row = ROW * 16, column = INDEX / 32 * 16;
    for (int k = 0; k < n; k += 16) {
        load_matrix_sync(a, (const __half *)x + row * n + k, n);
        load_matrix_sync(b, (const __half *)x + column * n + k, n);
        mma_sync(sum, a, b, sum);
    }
    store_matrix_sync(y + row * n + column, sum, n, mem_row_major);
}

__global__ void n_bodies(const float4 *x, float *y, int n) {
    float4 own = x[INDEX];
    float force = 0;
    for (int j = 0; j < n; j++) {
        float dx = x[j].x - own.x, dy = x[j].y - own.y, dz = x[j].z - own.z;
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.1f);
        force += x[j].w * dx * inverse * inverse * inverse;
    }
    y[INDEX] = force;
}
