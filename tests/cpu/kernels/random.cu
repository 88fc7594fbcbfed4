// Each thread seeds a generator from its row of `starts`: a seed, a subsequence and an offset.
#include <curand_kernel.h>

typedef unsigned long long u64;
typedef curandStatePhilox4_32_10_t Philox;
typedef curandStateMRG32k3a_t Mrg;

static_assert(sizeof(curandState) == 48 && sizeof(Mrg) == 48 && sizeof(Philox) == 64, "");
static_assert(alignof(curandState) == 8 && alignof(Mrg) == 8 && alignof(Philox) == 16, "");

template <class State> __device__ State start(const u64 *starts) {
    const u64 *row = starts + 3 * threadIdx.x;
    State state;
    curand_init(row[0], row[1], row[2], &state);
    return state;
}

__device__ void next_subsequence(Mrg *state) {
    skipahead_subsequence(1, state);
}

template <class State> __device__ void next_subsequence(State *state) {
    skipahead_sequence(1, state);
}

// Gives 64 integers, then one after a jump of 1,001 steps, and one from the next subsequence.
template <class State> __global__ void integers(const u64 *starts, unsigned *out, char *states) {
    State *state = (State *)states + threadIdx.x;
    *state = start<State>(starts);
    out += 66 * threadIdx.x;
    for (int i = 0; i < 64; i++)
        out[i] = curand(state);
    skipahead(1001, state);
    out[64] = curand(state);
    next_subsequence(state);
    out[65] = curand(state);
}

template <class Pair> __device__ void put2(double *&out, Pair pair) {
    *out++ = pair.x;
    *out++ = pair.y;
}

template <class Four> __device__ void put4(double *&out, Four four) {
    put2(out, four);
    *out++ = four.z;
    *out++ = four.w;
}

template <class State> __device__ void wide(State *, double *) {}

__device__ void wide(Philox *state, double *out) {
    put4(out, curand4(state));
    put4(out, curand_uniform4(state));
    put2(out, curand_uniform2_double(state));
    put4(out, curand_normal4(state));
    put4(out, curand_log_normal4(state, 0.5f, 0.25f));
    put4(out, curand_poisson4(state, 1e4));
}

template <class State> __global__ void distributions(const u64 *starts, double *out) {
    State state = start<State>(starts);
    out += 40 * threadIdx.x;
    *out++ = curand_uniform(&state);
    *out++ = curand_uniform_double(&state);
    *out++ = curand_normal(&state);
    *out++ = curand_normal_double(&state);
    *out++ = curand_normal(&state);
    *out++ = curand_log_normal(&state, 0.5f, 0.25f);
    *out++ = curand_log_normal_double(&state, 0.5, 0.25);
    *out++ = curand_log_normal_double(&state, 9.0, 9.0);
    put2(out, curand_normal2(&state));
    put2(out, curand_normal2_double(&state));
    put2(out, curand_log_normal2(&state, 0.5f, 0.25f));
    put2(out, curand_log_normal2_double(&state, 0.5, 0.25));
    *out++ = curand_poisson(&state, 3);
    wide(&state, out);
}

__global__ void poisson(double mean, unsigned *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    curandState state;
    curand_init(7, i, 0, &state);
    out[i] = curand_poisson(&state, mean);
}
