// Products by wmma. Every matrix is the corner of a 32 by 32 array.
#include <mma.h>

using namespace nvcuda::wmma;

template <class Fragment> __device__ void show(const Fragment &held, double *out) {
    for (int i = 0; i < held.num_elements; i++)
        out[16 * threadIdx.x + i] = float(held.x[i]);
}

// Computes d = 2 * (a * b + c), and shows each lane's elements of a, b and c. The layout of a and d
// is the first, and that of b and c is the second.
#define PRODUCT(name, M, N, K, Operand, Element, Sum, first, second)                               \
    __global__ void name(const Element *a, const Element *b, const Sum *c, Sum *d, double *held) { \
        fragment<matrix_a, M, N, K, Operand, first> left;                                          \
        fragment<matrix_b, M, N, K, Operand, second> right;                                        \
        fragment<accumulator, M, N, K, Sum> sums;                                                  \
        load_matrix_sync(left, a, 32);                                                             \
        load_matrix_sync(right, b, 32);                                                            \
        load_matrix_sync(sums, c, 32, mem_##second);                                               \
        show(left, held);                                                                          \
        show(right, held + 512);                                                                   \
        show(sums, held + 1024);                                                                   \
        mma_sync(sums, left, right, sums);                                                         \
        for (int i = 0; i < sums.num_elements; i++)                                                \
            sums.x[i] += sums.x[i];                                                                \
        store_matrix_sync(d, sums, 32, mem_##first);                                               \
    }

PRODUCT(half_16x16, 16, 16, 16, half, half, float, row_major, col_major)
PRODUCT(half_8x32, 8, 32, 16, half, half, half, col_major, row_major)
PRODUCT(bfloat_32x8, 32, 8, 16, __nv_bfloat16, __nv_bfloat16, float, row_major, col_major)
PRODUCT(char_16x16, 16, 16, 16, signed char, signed char, int, row_major, col_major)
PRODUCT(tf32_16x16, 16, 16, 8, precision::tf32, float, float, col_major, row_major)
PRODUCT(double_8x8, 8, 8, 4, double, double, double, row_major, col_major)

// Two warps each square their own tile of ones, with no barrier around the wmma functions.
__global__ void through_shared(float *out, int offset, int ldm) {
    __shared__ __align__(32) half ones[2][1024];
    __shared__ __align__(32) float results[2][256];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    for (int i = lane; i < 1024; i += 32)
        ones[warp][i] = warp + 1;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sums;
    fill_fragment(sums, 0.5f);
    load_matrix_sync(left, ones[warp] + offset, ldm);
    load_matrix_sync(right, ones[warp] + offset, ldm);
    mma_sync(sums, left, right, sums);
    store_matrix_sync(results[warp], sums, 16, mem_row_major);
    out[threadIdx.x] = results[warp][255 - lane];
}

__global__ void edges(int *sums, float *rounded) {
    fragment<matrix_a, 16, 16, 16, signed char, row_major> left;
    fragment<matrix_b, 16, 16, 16, signed char, col_major> right;
    fragment<accumulator, 16, 16, 16, int> large, result;
    fill_fragment(left, 1);
    fill_fragment(right, 1);
    fill_fragment(large, 2147483640);
    mma_sync(result, left, right, large);
    sums[0] = result.x[0];
    mma_sync(result, left, right, large, true);
    sums[1] = result.x[0];
    rounded[threadIdx.x] = __float_to_tf32(rounded[threadIdx.x]);
}
