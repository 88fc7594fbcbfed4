// Kernels whose threads share memory and that work on a GPU. Each leaves the sum of x in o[0].
#include <cooperative_groups.h>
#include <cuda/atomic>

namespace cg = cooperative_groups;

#define KERNEL(name) __global__ void name(const int *x, int *o)
#define t int(threadIdx.x)
#define b int(blockIdx.x)
#define i (b * int(blockDim.x) + t)

__shared__ int s[128];

__device__ void fold(const int *x, int until) {
    s[t] = x[i];
    __syncthreads();
    for (int gap = 64; gap > until; gap /= 2) {
        if (t < gap)
            s[t] += s[t + gap];
        __syncthreads();
    }
}

KERNEL(volatile_tail) {
    fold(x, 32);
    volatile int *v = s;
    for (int gap = 32; gap && t < 32; gap /= 2)
        v[t] += v[t + gap];
    if (t == 0)
        atomicAdd(o, s[0]);
}

KERNEL(volatile_tail_of_each_warp) {
    __shared__ int room[4][48];
    volatile int *v = room[t / 32];
    room[t / 32][t % 32] = x[i];
    for (int gap = 16; gap; gap /= 2)
        v[t % 32] += v[t % 32 + gap];
    if (t % 32 == 0)
        atomicAdd(o, room[t / 32][0]);
}

KERNEL(syncwarp_tail) {
    fold(x, 16);
    for (int gap = 16; gap && t < 32; gap /= 2) {
        if (t < gap)
            s[t] += s[t + gap];
        __syncwarp();
    }
    if (t == 0)
        atomicAdd(o, s[0]);
}

KERNEL(chain_of_masks) {
    s[t] = x[i];
    __syncwarp(3u << (t & 30));
    if (t % 2)
        return;
    __syncwarp(0x55555555);
    for (int lane = 0; t % 32 == 0 && lane < 32; lane++)
        atomicAdd(o, s[t + lane]);
}

KERNEL(tiles_of_two_warps) {
    s[t] = x[i];
    cg::tiled_partition<64>(cg::this_thread_block()).sync();
    atomicAdd(o, s[t ^ 32]);
}

KERNEL(writers_have_returned) {
    s[t] = x[i];
    if (t >= 64)
        return;
    __syncthreads();
    atomicAdd(o, s[t] + s[t + 64]);
}

KERNEL(same_value) {
    o[1] = 7;
    s[0] = b;
    *(volatile int *)&o[2] = 7;
    __syncwarp(3u << (t & 30));
    atomicAdd(o, x[s[0] * 128 + t]);
}

KERNEL(bytes_side_by_side) {
    ((char *)&o[8])[i] = char(x[i]);
    ((short *)s)[t] = ((char *)&o[8])[i];
    __syncthreads();
    if (t < 64)
        atomicAdd(o, s[t] % 65536 + s[t] / 65536);
}

KERNEL(compare_and_swap) {
    for (int old = *o, seen = old + 1; old != seen;) {
        seen = old;
        old = atomicCAS(o, seen, seen + x[i]);
    }
}

KERNEL(look_before_maximum) {
    if (x[i] > o[1])
        atomicMax(&o[1], x[i]);
    atomicAdd(o, x[i]);
}

KERNEL(lock_with_fences) {
    for (bool is_done = false; !is_done;) {
        if ((is_done = atomicCAS(&o[1], 0, 1) == 0)) {
            __threadfence();
            *o += x[i];
            __threadfence();
            o[1] = 0;
        }
    }
}

KERNEL(lock_of_a_block) {
    fold(x, 0);
    while (t == 0 && atomicCAS(&o[1], 0, 1)) {
    }
    __syncthreads();
    if (t == 77)
        *o += s[0];
    __syncthreads();
    if (t == 0)
        atomicExch(&o[1], 0);
}

KERNEL(last_block) {
    __shared__ bool is_last;
    o[8 + i] = x[i];
    __threadfence();
    __syncthreads();
    if (t == 0)
        is_last = atomicInc((unsigned *)&o[1], gridDim.x) == gridDim.x - 1;
    __syncthreads();
    for (int block = 0; is_last && block < gridDim.x; block++)
        atomicAdd(o, o[8 + block * 128 + t]);
    if (is_last && t == 0)
        o[1] = 0;
}

// The blocks pass the sum down from the last, and wait in a loop with barriers.
KERNEL(wait_for_later_block) {
    __shared__ bool is_ready;
    volatile int *flags = &o[8];
    fold(x, 0);
    do {
        __syncthreads();
        if (t == 0)
            is_ready = b == gridDim.x - 1 || flags[b + 1];
        __syncthreads();
    } while (!is_ready);
    if (t == 5)
        *o += s[0];
    __syncthreads();
    if (t == 0) {
        __threadfence();
        flags[b] = 1;
    }
}

KERNEL(release_and_acquire) {
    cuda::atomic_ref<int, cuda::thread_scope_device> turn(o[1]);
    fold(x, 0);
    if (t)
        return;
    while (turn.load(cuda::memory_order_acquire) != gridDim.x - 1 - b) {
    }
    *o += s[0];
    turn.store(gridDim.x - b, cuda::memory_order_release);
}

KERNEL(loads_past_the_cache) {
    fold(x, 0);
    if (t)
        return;
    while (__ldcg(&o[1]) != b) {
    }
    *o += s[0];
    __threadfence();
    __stcg(&o[1], b + 1);
}

KERNEL(grid_barrier) {
    o[8 + i] = x[i];
    cg::this_grid().sync();
    atomicAdd(o, o[8 + (i + 128) % (gridDim.x * 128)]);
}
