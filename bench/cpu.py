"""Measures the cpu device against its targets. Needs numpy, and numba unless given an option.

Each figure is the median of runs that alternate with the peer's, so both see the same machine.

With --baseline it compares this kernlink, under each compiler, with another on kernels that wait
at barriers. Those targets hold against a release build of commit 9dea4fa, with checks off.

With --checks it gives the cost of the default checks, and of check=True, on those kernels.
"""

import argparse
import functools
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"  # read when numba is imported

import cpu_kernels
import numpy as np

import kernlink as kl

try:
    from numba import cuda
except ImportError:
    cuda = None

BLOCK = 256

SAXPY = cpu_kernels.SAXPY
KERNELS = Path(cpu_kernels.__file__).with_suffix(".cu").read_text()

# Each task of cpu_kernels.py, and how many times as fast as the baseline it must be.
TASKS = [
    ("reduce", "barrier reduction of 2^20 floats", 4),
    ("multiply16", "512 x 512 product in 16 x 16 tiles", 4),
    ("multiply32", "512 x 512 product in 32 x 32 tiles", 4),
    ("reduce_dynamic", "reduction with a group's sync()", None),
    ("reduce_shuffles", "reduction with shuffles", None),
    ("reduce_tiles", "reduction in groups of 16 lanes", None),
    ("scan", "scan of each block", None),
    ("stencil", "stencil in shared memory", None),
    ("saxpy", "saxpy of 2^20 floats", None),
    ("launch", "1,000 launches of one thread", None),
    ("compile", "first compile of saxpy", None),
]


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
    plain, guarded, checked = (
        functools.partial(
            kl.compile(SAXPY, device="cpu", check=c)["saxpy"].over(n), 2, x, y, out, n
        )
        for c in (False, None, True)
    )
    ours, default, numpys = medians(15, plain, guarded, lambda: 2 * x + y)
    np.testing.assert_array_equal(out, 2 * x + y)
    met = report(
        f"unchecked saxpy of 2^24 floats: {ours:.1f} ms; NumPy {numpys:.1f} ms",
        "at most 2 x NumPy",
        ours <= 2 * numpys,
    )
    met &= report(f"  by default: {default:.1f} ms", "3 x unchecked", default <= 3 * ours)
    report(f"  with check=True: {medians(3, checked)[0]:.0f} ms")
    return met


def reduction():
    reduce = kl.compile(KERNELS, device="cpu")["reduce"]
    x = np.random.default_rng(0).integers(0, 9, (4096, BLOCK)).astype(np.float32)
    partial, theirs = np.zeros(4096, np.float32), np.zeros(16, np.float32)
    simulated = cuda.jit(simulated_reduce)[16, BLOCK]
    ours, numbas = medians(
        5,
        lambda: reduce[16, BLOCK](x, partial),
        lambda: simulated(x[:16].ravel(), theirs),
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


def start_timer(stack, package, compiler, check="0"):
    """Starts cpu_kernels.py with a package, and returns a function that times one task there."""
    env = {name: value for name, value in os.environ.items() if name != "CXX"}
    env |= {"PYTHONPATH": str(package.parent), "OPENBLAS_NUM_THREADS": "1", "KERNLINK_CHECK": check}
    env |= {"CXX": compiler} if compiler else {}
    command = [sys.executable, cpu_kernels.__file__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    child = stack.enter_context(subprocess.Popen(command, env=env, text=True, **pipes))
    imported = child.stdout.readline().strip()
    if imported != str(package):
        sys.exit(f"cannot time {package}: Python imported {imported or 'no kernlink'}")

    def time_task(task):
        print(task, file=child.stdin, flush=True)
        return float(child.stdout.readline() or sys.exit(f"{task} failed with {package}"))

    return time_task


def compare(baseline):
    compilers = [name for name in ("g++", "clang++") if shutil.which(name)]
    ours, results = Path(kl.__file__).parent, []
    with ExitStack() as stack:
        timers = [start_timer(stack, baseline, None)]
        timers += [start_timer(stack, ours, name) for name in compilers]
        print(f"{'':36}{'baseline':>11}" + "".join(f"{name:>19}" for name in compilers))
        for task, title, target in TASKS:
            runs = [[time_task(task) for time_task in timers] for _ in range(9)]
            before, *after = map(statistics.median, zip(*runs, strict=True))
            cells = "".join(f"{taken:9.1f} ms {before / taken:5.1f}x" for taken in after)
            met = not target or before >= target * max(after)
            results.append(
                report(f"{title:36}{before:8.1f} ms{cells}", target and f"{target}x", met)
            )
    return results


def cost_of_checks(compiler):
    ours, results = Path(kl.__file__).parent, []
    with ExitStack() as stack:
        plain, guarded, checked = (start_timer(stack, ours, compiler, c) for c in ("0", "", "1"))
        print(f"{compiler:36}{'unchecked':>11}{'default':>9}{'check=True':>12}")
        for task, title, _ in TASKS:
            runs = [(plain(task), guarded(task)) for _ in range(9)]
            before, after = map(statistics.median, zip(*runs, strict=True))
            cells = f"{before:8.1f} ms{after / before:8.1f}x{checked(task) / before:11.0f}x"
            results.append(report(f"{title:36}{cells}", "3x", after <= 3 * before))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="the kernlink folder of another install")
    parser.add_argument("--checks", metavar="COMPILER", help="clang++ or g++")
    options = parser.parse_args()
    if not options.baseline and not options.checks and not cuda:
        parser.error("install numba, or give --baseline or --checks")
    print(f"{platform.machine()}, {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KERNLINK_CACHE_DIR"] = cache
        if options.baseline:
            results = compare(options.baseline.resolve())
        elif options.checks:
            results = cost_of_checks(options.checks)
        else:
            results = [saxpy(), reduction(), compiling(), launching()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
