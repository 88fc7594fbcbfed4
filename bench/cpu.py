"""Measures the cpu device against its targets. Needs numpy and numba.

Each figure is the median of runs that alternate with the peer's, so both see the same machine.
"""

import os
import platform
import statistics
import sys
import tempfile
import time

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"  # read when numba is imported

import numpy as np
from numba import cuda

import kernlink as kl

BLOCK = 256

SAXPY = """
extern "C" __global__ void saxpy(float a, const float *x, const float *y, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + y[i];
}
"""

REDUCE = """
extern "C" __global__ void reduce(const float *x, float *partial) {
    __shared__ float s[256];
    int t = threadIdx.x;
    s[t] = x[blockIdx.x * 256 + t];
    for (int half = 128; half; half /= 2) {
        __syncthreads();
        if (t < half) s[t] += s[t + half];
    }
    if (t == 0) partial[blockIdx.x] = s[0];
}
"""


@cuda.jit
def simulated_reduce(x, partial):
    s = cuda.shared.array(BLOCK, np.float32)
    t = cuda.threadIdx.x
    s[t] = x[cuda.blockIdx.x * BLOCK + t]
    half = BLOCK // 2
    while half:
        cuda.syncthreads()
        if t < half:
            s[t] += s[t + half]
        half //= 2
    if t == 0:
        partial[cuda.blockIdx.x] = s[0]


def medians(runs, *functions):
    """The median milliseconds of each function."""
    times = [[] for _ in functions]
    for _ in range(runs):
        for function, taken in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken) for taken in times]


def report(text, target=None, met=True):
    print(text if target is None else f"{text} [target: {target}; {'met' if met else 'MISSED'}]")
    return met


def saxpy():
    n = 2**24
    x, y = np.random.default_rng(0).random((2, n), np.float32)
    out = np.empty_like(x)
    plain, checked = (kl.compile(SAXPY, device="cpu", check=c)["saxpy"].over(n) for c in (0, 1))
    ours, numpys = medians(15, lambda: plain(2, x, y, out, n), lambda: 2 * x + y)
    np.testing.assert_array_equal(out, 2 * x + y)
    met = report(
        f"saxpy of 2^24 floats: {ours:.1f} ms; NumPy {numpys:.1f} ms; ratio {ours / numpys:.2f}",
        "at most 2",
        ours <= 2 * numpys,
    )
    report(f"  with check=True: {medians(3, lambda: checked(2, x, y, out, n))[0]:.0f} ms")
    return met


def reduction():
    reduce = kl.compile(REDUCE, device="cpu")["reduce"]
    x = np.random.default_rng(0).integers(0, 9, (4096, BLOCK)).astype(np.float32)
    partial, theirs = np.zeros(4096, np.float32), np.zeros(16, np.float32)
    ours, numbas = medians(
        5,
        lambda: reduce[16, BLOCK](x, partial),
        lambda: simulated_reduce[16, BLOCK](x[:16].ravel(), theirs),
    )
    np.testing.assert_array_equal(theirs, partial[:16])
    met = report(
        f"shared-memory reduction of 2^12 floats: {ours:.2f} ms; Numba's simulator "
        f"{numbas:.0f} ms; {numbas / ours:.0f} times faster",
        "at least 100",
        numbas >= 100 * ours,
    )
    report(f"  of 2^20 floats: {medians(5, lambda: reduce[4096, BLOCK](x, partial))[0]:.0f} ms")
    np.testing.assert_array_equal(partial, x.sum(1))
    return met


def compiling():
    def first(prefix=""):
        source = f"{prefix}{SAXPY}// {time.time_ns()}"
        assert not kl.compile(source, device="cpu").from_cache

    kl.compile(SAXPY, device="cpu")
    cold, halves, warm = medians(
        7,
        first,
        lambda: first("#include <cuda_bf16.h>\n#include <cooperative_groups.h>\n"),
        lambda: kl.compile(SAXPY, device="cpu"),
    )
    met = report(f"first compile of saxpy: {cold:.0f} ms", "at most 1000 ms", cold <= 1000)
    report(f"  with the headers for half, bfloat16 and cooperative groups: {halves:.0f} ms")
    report(f"  from the cache: {warm:.2f} ms")
    return met


def launching():
    x = np.zeros(1, np.float32)
    launch = kl.compile(SAXPY, device="cpu")["saxpy"][1, 1]
    report(f"launch of one thread: {1000 * medians(999, lambda: launch(2, x, x, x, 1))[0]:.1f} us")
    return True


def main():
    print(f"{platform.machine()}, {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KERNLINK_CACHE_DIR"] = cache
        results = [saxpy(), reduction(), compiling(), launching()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
