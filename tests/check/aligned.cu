// Shared variables of every kind, before dynamic shared memory that must keep its alignment.
extern __shared__ __align__(ALIGN)
int rest[];

__device__ __noinline__ int *of_function() {
    __shared__ int kept[3];
    return kept;
}

__global__ void k(int *o) {
    __shared__ int own[5];
    __shared__ __align__(128) char odd[5];
    int t = threadIdx.x;
    own[t % 5] = 7, odd[t % 5] = 8, of_function()[t % 3] = 9, rest[t] = t;
    __syncthreads();
    o[0] = __cvta_generic_to_shared(rest);
    o[1] = own[o[2]] + odd[o[2]] + of_function()[o[2]] + rest[1023];
}
