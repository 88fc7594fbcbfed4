// Each kernel has one bug that only check=True finds. A report must quote every line with a mark.
#include <cooperative_groups.h>

#define KERNEL(name) __global__ void name(const int *x, int *o)
#define t int(threadIdx.x)
#define b int(blockIdx.x)
#define i (b * int(blockDim.x) + t)

__shared__ int s[128];

KERNEL(sum_without_atomic) {
    o[b] += x[i]; // both
}

KERNEL(sum_of_zeros) {
    o[b] += x[i] >> 8; // both
}

KERNEL(different_values) {
    o[b] = t; // both
}

KERNEL(one_thread_a_block) {
    if (t == 0)
        o[0] += x[i]; // both
}

KERNEL(blocks_in_order) {
    int before = b ? o[i - 128] : 0; // second
    o[i] = before + x[i];            // first
}

KERNEL(in_place) {
    int next = o[i + 1]; // first
    o[i] = next;         // second
}

KERNEL(missing_barrier) {
    s[t] = x[i]; // first
    if (t == 127)
        o[b] = s[0]; // second
}

KERNEL(missing_second_barrier) {
    for (int round = 0; round < 2; round++) {
        s[t] = x[i]; // first
        __syncthreads();
        o[i] += s[(t + 32) % 128]; // second
    }
}

KERNEL(syncwarp_for_a_block) {
    s[t] = x[i]; // first
    __syncwarp();
    if (t >= 32)
        o[i] = s[t - 32]; // second
}

KERNEL(syncwarp_of_other_lanes) {
    s[t] = x[i]; // first
    __syncwarp(t % 32 < 16 ? 0xffff : 0xffff0000);
    o[i] = s[t ^ 16]; // second
}

KERNEL(barrier_of_other_warps) {
    s[t] = x[i]; // first
    cooperative_groups::tiled_partition<64>(cooperative_groups::this_thread_block()).sync();
    o[i] = s[t ^ 64]; // second
}

KERNEL(tail_without_volatile) {
    s[t] = x[i];
    __syncthreads();
    for (int gap = 16; gap && t < 32; gap /= 2)
        s[t] += s[t + gap]; // both
    o[i] = t ? 0 : s[0];
}

KERNEL(volatile_sum) {
    *(volatile int *)o += x[i] + t; // both
}

KERNEL(zeroed_in_the_launch) {
    if (i == 0)
        *o = 0;         // first
    atomicAdd(o, x[i]); // second
}

KERNEL(total_read_early) {
    if (t == 0)
        s[0] = 0;
    __syncthreads();
    atomicAdd(s, x[i]); // second
    o[i] = s[0];        // first
}

KERNEL(maximum_read_early) {
    atomicMax(o, x[i]); // second
    o[1 + i] = *o;      // first
}

KERNEL(last_block_without_fence) {
    if (t)
        return;
    o[8 + b] = x[i]; // first
    if (atomicAdd(o, 1) == gridDim.x - 1)
        o[1] = o[8]; // second
}

KERNEL(fence_after_the_count) {
    if (t == 0)
        o[8 + b] = x[i]; // first
    __syncthreads();
    if (t)
        return;
    bool is_last = atomicAdd(o, 1) == gridDim.x - 1;
    __threadfence();
    if (is_last)
        o[1] = o[8]; // second
}

KERNEL(last_thread_reads_the_total) {
    atomicAdd(o, x[i]); // first
    if (i == gridDim.x * blockDim.x - 1)
        o[1] = *o; // second
}

KERNEL(cleared_by_all_and_set_by_one) {
    o[b] = 0; // first
    if (t == 127)
        o[b] = 1; // second
}

KERNEL(read_before_its_write) {
    s[t] = x[i];       // second
    o[i] = s[127 - t]; // first
}

KERNEL(waits_on_garbage) {
    while (s[0] != 12345) { // both
        asm volatile("" ::: "memory");
    }
}

KERNEL(outside_the_lock) {
    if (t)
        return;
    while (atomicCAS(o, 0, 1)) {
    }
    o[1]++;
    atomicExch(o, 0);
    o[2]++; // both
}

KERNEL(byte_of_a_word) {
    if (t == 0)
        *o = 1; // first
    if (t == 1)
        ((char *)o)[3] = 2; // second
}

KERNEL(part_of_a_vector) {
    if (t == 0)
        *(int4 *)o = *(const int4 *)x; // first
    if (t == 1)
        o[9] = o[3]; // second
}

KERNEL(never_zeroed) {
    atomicAdd(s, x[i]); // both
}

KERNEL(set_by_the_first_block) {
    if (b == 0)
        s[t] = x[i];
    __syncthreads();
    o[i] = s[t]; // both
}

KERNEL(dynamic_half_set) {
    extern __shared__ int d[];
    if (t < 64)
        d[t] = x[i];
    __syncthreads();
    o[i] = d[t]; // both
}

KERNEL(lane_has_left) {
    if (t >= 20)
        return;
    o[i] = __shfl_down_sync(~0u, x[i], 16); // both
}

KERNEL(warps_apart) {
    if (t < 64) {
        o[i] = 1;
        __syncthreads(); // first
    } else {
        __syncthreads(); // second
        o[i] = 2;
    }
}
