"""How the cpu device runs threads, and the faults that it survives."""

import functools
import os
import platform
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernlink as kl

SOURCE = r"""#include <cooperative_groups.h>
#define t threadIdx.x
__global__ void iota(int *o) { __syncthreads(); o[blockIdx.x * blockDim.x + t] = t; }
__global__ void fails(int *o) { assert(blockIdx.y * 100 + t != 203); }
__global__ void traps(int *o) { if (t == 9) __trap(); }
__global__ void crossed(int *o) { if (t < 16) *o = __shfl_sync(~0u, 1, 0);
                                  __syncthreads(); }
__global__ void divergent(int *o) { if (t % 2) { __syncthreads(); return; }
                                    __syncthreads(); }
__global__ void masks_differ(int *o) { __syncwarp(t % 32 ? ~0u : 3u); }
__global__ void outside_mask(int *o) { __syncwarp(1); }
__global__ void tile_and_block(int *o) {
    auto block = cooperative_groups::this_thread_block();
    if (t < 32) cooperative_groups::tiled_partition<64>(block).sync(); else block.sync();
}
__global__ void prints(long long n) { if (t) printf("%d:%lld %.1f %s\n", t, n, 0.5f, "ok"); }
__global__ void specialised(int *o) {
    __shared__ int s[32];
    if (t >= 32) { s[t - 32] = t; __syncthreads(); }
    else { __syncthreads(); o[t] = s[t]; }
}
__global__ void half_a_warp(int *o) {
    if (t % 32 >= 20) return;
    o[t] = __popc(__ballot_sync(~0u, 1)) + 100 * __syncthreads_count(1);
}
__global__ void active(unsigned *o) {
    if (t % 3 == 0)
        o[t] = __activemask();
    o[64 + t] = __activemask();
}
__global__ void in_step(int *o) {
    __shared__ volatile int s[64];
    s[t] = t;
    __syncthreads();
    if (t < 32)
        for (int gap = 32; gap; gap /= 2) s[t] += s[t + gap];
    if (t == 0) *o = s[0];
}
__global__ void spins(int *o) {
    __shared__ volatile int flag;
    if (t == 0) flag = 0;
    __syncthreads();
    if (t == 0) { while (!flag) {} *o = flag; }
    if (t == 63) flag = 4;
}
__global__ void own_barrier(int *arrived, int *o) {
    if (t == 0) { atomicAdd(arrived, 1); while (atomicAdd(arrived, 0) < gridDim.x) {} }
    __syncthreads();
    o[blockIdx.x] = *arrived;
}
__global__ void waits_for_a_failure(int *o) {
    assert(blockIdx.x == 0);
    while (!atomicAdd(o, 0)) {}
}
__global__ void large_locals(int *o) {
    int mine[20000];
    for (int i = 0; i < 20000; i++) mine[i] = i + t;
    __syncthreads();
    o[t] = mine[o[t]];
}
__global__ void __launch_bounds__(128) bounded() { __shared__ int s[1000]; s[t] = 1;
                                                   __syncthreads(); assert(s[0]); }
__global__ void copy(const float *from, float *to, long long read_at, long long write_at) {
    to[write_at + t] = from[read_at + t];
}
__global__ void bad_report() { __assert_fail("false", (const char *)8, 1, ""); }
__global__ void split_barrier(int *o) {
    auto grid = cooperative_groups::this_grid();
    atomicAdd(o, 1);
    auto token = grid.barrier_arrive();
    grid.barrier_wait(static_cast<decltype(token) &&>(token));
    o[1 + grid.thread_rank()] = *o;
}
__global__ void barriers(long long *o) { for (int i = 0; i < 100; i++) __syncthreads();
                                         long long local; o[t] = (long long)&local; }
__device__ __noinline__ double pass_on(double value, int rank, int first, int size) {
    __shared__ double s[1024];
    s[rank] = value;
    __syncthreads();
    value = s[rank + 1 < size ? rank + 1 : first];
    __syncthreads();
    return value;
}
__global__ void relay(double *o) {
    int size = blockDim.x * blockDim.y * blockDim.z, first = blockIdx.x % size;
    auto rank = [] { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + t; };
    if (rank() < first) return;
    double own = rank() + 0.5 * blockIdx.x, next = pass_on(own, rank(), first, size);
    int odd = __syncthreads_count(rank() % 2), all = __syncthreads_count(1);
    o += 4 * (blockIdx.x * size + rank());
    o[0] = own, o[1] = next, o[2] = odd, o[3] = all;
}
__global__ void odd_lanes(int *o) {
    int value = t;
    __syncthreads();
    if (t >= 72 && t % 2) value = __shfl_xor_sync(t < 96 ? 0xaaaaaa00 : 0xaaaaaaaa, value, 2);
    else if (t < 64 && t >= 40) value = __shfl_sync(0xffffff00, value, 31);
    o[t] = value + 1000 * __syncthreads_count(t < 50);
}
__device__ __noinline__ int use_stack(int bytes) {
    char *room = (char *)__builtin_alloca(bytes);
    asm volatile("" ::: "memory");
    room[0] = room[bytes - 1] = 1;
    __syncthreads();
    return room[t / 64] + room[bytes - 1 - t / 64];
}
__global__ void deep(int *o, int bytes) { alignas(64) int kept[16]; kept[o[t]] = 5;
                                          o[t] = use_stack(t == 37 ? bytes : 64) + kept[o[t]]; }
"""


@functools.cache
def load(check=None):
    return kl.compile(SOURCE, device="cpu", check=check)


def ints(count):
    return np.zeros(count, np.int32)


def still_works():
    out = ints(640)
    load()["iota"][10, 64](out)
    return out.tolist() == list(range(64)) * 10


@pytest.fixture(scope="module")
def thread_with_stacks():
    """A thread whose launches have waited so often that a block's threads get their own stacks."""
    with ThreadPoolExecutor(1) as pool:
        places = np.zeros(128, np.int64)
        for count in (1, 127):
            pool.submit(load()["barriers"][1, 128], places).result()
            if platform.machine() in ("x86_64", "aarch64"):
                assert len(set(places[1:])) == count
        yield pool


@pytest.fixture(params=["shared stack", "own stacks"])
def call(request, thread_with_stacks):
    """Calls a function in that thread, or in one that has not launched before."""
    with ThreadPoolExecutor(1) as fresh:
        pool = thread_with_stacks if request.param == "own stacks" else fresh
        yield lambda *arguments: pool.submit(*arguments).result()


@pytest.mark.parametrize(
    "kernel, parts",
    [
        ("fails", ["assertion failed at <source>:4 in block (0, 2, 0), thread (3, 0, 0): block"]),
        ("traps", ["__trap() was called at <source>:5 in block (0, 0, 0), thread (9, 0, 0)"]),
        (
            "crossed",
            [
                "a barrier can never complete in block (0, 0, 0)",
                "thread (0, 0, 0) waits in __shfl_sync with mask 0xffffffff at <source>:6",
                "thread (16, 0, 0) waits in __syncthreads at <source>:7",
            ],
        ),
        ("divergent", ["can never complete", "(1, 0, 0) waits in __syncthreads at <source>:8"]),
        ("masks_differ", ["can never complete", "mask 0x00000003", "mask 0xffffffff"]),
        ("outside_mask", ["a mask leaves out the lane that uses it", "thread (1, 0, 0)"]),
        ("tile_and_block", ["can never complete", "thread (32, 0, 0) waits in block.sync()"]),
        ("waits_for_a_failure", ["assertion failed", "block (1, 0, 0)"]),
    ],
)
def test_faults_name_the_block_and_thread(kernel, parts, call):
    with pytest.raises(kl.DeviceError) as caught:
        call(load()[kernel][(2, 4), 64], ints(64))
    for part in [kernel, *parts]:
        assert part in str(caught.value)
    assert call(still_works)


def test_a_crash_is_an_error():
    with pytest.raises(kl.DeviceError, match="(?s)invalid memory access.*check=True"):
        load(check=False)["iota"][8, 32](None)
    assert still_works()


def test_a_crash_while_reporting_a_fault_gives_one_message():
    with pytest.raises(kl.DeviceError, match=r"failed: invalid memory access in block \(0, 0, 0\)"):
        load()["bad_report"][1, 1]()
    assert still_works()


def test_printf(capfd):
    load()["prints"][1, 3](2**40)
    assert capfd.readouterr().out == "1:1099511627776 0.5 ok\n2:1099511627776 0.5 ok\n"


def test_warps_may_meet_at_different_barriers(call):
    out = ints(32)
    call(load()["specialised"][1, 64], out)
    assert out.tolist() == list(range(32, 64))


def test_threads_that_returned_hold_nobody_up(call):
    out = ints(40)
    call(load()["half_a_warp"][1, 40], out)
    assert out.tolist() == [2820] * 20 + [0] * 12 + [2808] * 8


def test_activemask_follows_branches(call):
    out = np.zeros(128, np.uint32)
    call(load()["active"][1, 40], out)
    assert set(out[0:32:3]) == {0x49249249} and set(out[33:40:3]) == {0x92}
    assert out[64:104].tolist() == [0xFFFFFFFF] * 32 + [0xFF] * 8


@pytest.mark.parametrize("kernel, expected", [("in_step", 2016), ("spins", 4)])
def test_volatile_memory(kernel, expected, call):
    out = ints(1)
    call(load()[kernel][1, 64], out)
    assert out[0] == expected


def test_a_small_grid_may_wait_for_all_its_blocks():
    blocks = len(os.sched_getaffinity(0)) + 20
    out = ints(blocks)
    load()["own_barrier"][blocks, 32](ints(1), out)
    assert out.tolist() == [blocks] * blocks


def test_a_grid_may_arrive_and_then_wait():
    out = ints(13)
    load()["split_barrier"].configure(4, 3, cooperative=True)(out)
    assert out.tolist() == [12] * 13


def test_locals_survive_a_barrier(call):
    out = np.arange(0, 19200, 300, dtype=np.int32)
    call(load()["large_locals"][1, 64], out)
    assert out.tolist() == list(range(0, 64 * 301, 301))


def test_any_thread_may_be_the_first_to_wait(call):
    blocks, size = 400, 105
    out = np.zeros((blocks, size, 4))
    call(load()["relay"][blocks, (7, 5, 3)], out)
    for block, rows in enumerate(out):
        first = block % size
        ranks = np.arange(first, size)
        own = ranks + 0.5 * block
        counts = np.tile([(ranks % 2).sum(), ranks.size], (ranks.size, 1))
        assert not rows[:first].any()
        assert np.array_equal(rows[first:], np.column_stack([own, np.roll(own, -1), counts]))


def test_some_lanes_may_shuffle_while_the_rest_reach_a_barrier(call):
    out, expected = ints(128), np.arange(128)
    call(load()["odd_lanes"][1, 128], out)
    expected[40:64] = 63
    expected[73::2] ^= 2
    assert out.tolist() == (expected + 50000).tolist()


def test_every_thread_has_2_mib_of_stack(call):
    out = ints(64)
    call(load()["deep"][1, 64], out, 2**21 - 4096)
    assert out.tolist() == [7] * 64
    with pytest.raises(kl.DeviceError, match="stack overflow.* 2 MiB"):
        call(load()["deep"][1, 64], ints(64), 2**21 + 8192)
    assert call(still_works)


def test_check_allows_a_thread_only_its_own_stack(thread_with_stacks):
    module, out, places, x = load(check=True), ints(64), np.zeros(128, np.int64), floats(1)
    thread_with_stacks.submit(module["deep"][1, 64], out, 64).result()
    assert out.tolist() == [7] * 64
    thread_with_stacks.submit(module["barriers"][1, 128], places).result()
    if places[99] != places[100]:
        offset = int(places[100] - x.ctypes.data) // 4
        with pytest.raises(kl.DeviceError, match="read of 4 bytes"):
            thread_with_stacks.submit(module["copy"][1, 1], x, floats(1), offset, 0).result()


def test_limits():
    load()["bounded"][1, 128, 227 * 1024 - 4000]()
    with pytest.raises(kl.ArgumentError, match="128"):
        load()["bounded"][1, 129]()
    with pytest.raises(kl.ArgumentError, match="shared"):
        load()["bounded"][1, 128, 227 * 1024 - 3999]()


def test_launches_from_several_threads():
    load()
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda _: still_works(), range(200)))


def test_modules_come_and_go():
    source = "__device__ int n; __global__ void k(int *o) { __shared__ int s; *o = s = ++n; }"
    out, descriptors = ints(1), len(os.listdir("/proc/self/fd"))
    kernels = []
    for _ in range(300):
        kernels = [*kernels[-2:], kl.compile(source, device="cpu")["k"]]
        kernels[-1][1, 1](out)
        assert out[0] == 1
    assert len(os.listdir("/proc/self/fd")) == descriptors


def run_python(code):
    start = "import kernlink as kl, numpy as np, os, sys\n"
    return subprocess.run(
        [sys.executable, "-c", start + code], capture_output=True, text=True, timeout=120
    )


def test_every_core_is_used_and_again_after_fork():
    done = run_python("""
kernel = kl.compile("__global__ void k(int *o) { o[blockIdx.x] = 1; }", device="cpu")["k"]
def threads_started():
    before, out = len(os.listdir("/proc/self/task")), np.zeros(5000, np.int32)
    kernel[5000, 1](out)
    assert out.all()
    return len(os.listdir("/proc/self/task")) - before
print(threads_started(), flush=True)
if os.fork() == 0:
    print(threads_started(), flush=True)
    os._exit(0)
os.wait()
""")
    assert done.stdout.split() == [str(len(os.sched_getaffinity(0)) - 1)] * 2, done.stderr


def test_a_crash_elsewhere_during_a_launch_is_left_alone():
    done = run_python("""
import ctypes, faulthandler, resource, threading
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
faulthandler.enable()
source = "__global__ void k(volatile int *o) { *o = 1; while (*o) {} }"
kernel, flag = kl.compile(source, device="cpu")["k"], np.zeros(1, np.int32)
threading.Thread(target=kernel[1, 1], args=[flag], daemon=True).start()
while not flag[0]:
    pass
ctypes.string_at(8)
""")
    assert done.returncode == -signal.SIGSEGV and "Fatal Python error" in done.stderr


def floats(count):
    return np.zeros(count, np.float32)
