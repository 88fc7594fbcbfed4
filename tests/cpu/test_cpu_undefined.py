"""Code that C++ leaves undefined, which a host optimiser would turn into something else."""

import functools
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import refused

import kernlink as kl

SOURCE = r"""#define t threadIdx.x
__device__ int some(int *o) { if (t < 2) { o[t] = 5; return 1; } }
__device__ float none(int *o, int n) { for (int i = 0; i < n; i++) o[i] = 5; }
struct Sum { int n; __device__ Sum &operator+=(int x) { n += x; } };
template <class T> __device__ T generic(T x) { if (x < 2) return x; }
__global__ void on_one_path(int *o) { some(o); }
__global__ void after_a_loop(int *o) { none(o, 2); o[3] = 6; }
__global__ void in_an_operator(int *o) { Sum s{0}; s += 1; *o = s.n; }
__global__ void in_a_template(int *o) { o[t] = generic(t); }
__global__ void in_a_lambda(int *o) { o[t] = [](int x) -> int { if (x < 2) return 5; }(t); }
__global__ void unreachable(int *o) { if (t >= 2) __builtin_unreachable(); o[t] = 5; }

__device__ __noinline__ int pun(int *i, float *f) { *i = 1; *f = 2; return *i; }
__global__ void punning(int *o) {
    o[0] = pun(o + 7, (float *)o + 7) >> 28;
    short halves[8] = {};
    *(int4 *)halves = make_int4(1, 2, 3, 4);
    o[1] = halves[4];
    int4 v = {5, 6, 7, 8};
    for (int i = 0; i < 4; i++) o[2] += (&v.x)[i];
}
__global__ void overflow(int *o) {
    int largest = o[7] + 0x7fffffff;
    o[0] = largest + 1 < largest;
    for (int i = 1; i > 0; i *= 2) o[1]++;
    char *p = (char *)o;
    o[2] = p + (size_t(o[7]) - 8) < p;
}
__device__ __noinline__ int optional(int *to, const int *from, int n) {
    memcpy(to, from, n);
    return from ? 1 : 2;
}
__global__ void null_pointer(int *o) { *o = optional(o, (const int *)size_t(o[7]), o[7]); }
__global__ void across_rows(int *o) {
    __shared__ int tile[4][4];
    for (int i = 0; i < 16 + o[7]; i++) tile[0][i] = i;
    __syncthreads();
    for (int i = 0; i < 16; i++) o[0] += tile[0][i];
    o[1] = tile[3][3];
    int own[2][2][2] = {};
    own[0][0][7 + o[7]] = 9;
    o[2] = own[1][1][1];
    constexpr int known[1][2] = {{1, 2}};
    static_assert(known[0][1] == 2);
}
struct Lazy { int n; __device__ Lazy() {} };
__device__ void *operator new(size_t, Lazy *place) { return place; }
__global__ void constructed(int *o) { *o = 9; new ((Lazy *)o) Lazy; }
__device__ __noinline__ int pick(int value, bool valid) { return valid ? value : -1; }
__global__ void partly_set(int *o) {
    int value;
    if (t == 0) { value = o[7] + 3; o[6]++; }
    o[t] = __shfl_sync(3, value, 0) + pick(value, t == 0);
}
"""


@pytest.fixture(params=["g++", "clang++"])
def compiler(request, monkeypatch):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    monkeypatch.setenv("CXX", request.param)
    return request.param


@functools.cache
def load(compiler, check):
    assert os.environ["CXX"] == compiler
    return kl.compile(SOURCE, device="cpu", check=check, options=["-w"])


@pytest.mark.parametrize("check", [False, None, True])
@pytest.mark.parametrize(
    "kernel, what, line, thread, written",
    [
        ("on_one_path", "missing return in the function", 2, 2, [5, 5]),
        ("after_a_loop", "missing return in the function", 3, 0, [5, 5]),
        ("in_an_operator", "missing return in the function", 4, 0, [0, 0]),
        ("in_a_template", "missing return in the function", 5, 2, [0, 1]),
        ("in_a_lambda", "missing return in the function", 10, 2, [5, 5]),
        ("unreachable", "__builtin_unreachable() was reached", 11, 2, [5, 5]),
    ],
)
def test_running_off_the_end_is_an_error(compiler, check, kernel, what, line, thread, written):
    out = np.zeros(8, np.int32)
    place = f"{what} at <source>:{line} in block (0, 0, 0), thread ({thread}, 0, 0)"
    with refused(place, error=kl.DeviceError):
        load(compiler, check)[kernel][1, 8](out)
    assert out.tolist() == written + [0] * 6


@pytest.mark.parametrize("check", [False, None, True])
@pytest.mark.parametrize(
    "kernel, threads, expected",
    [
        ("on_one_path", 2, [5, 5, 0]),
        ("punning", 1, [4, 3, 26]),
        ("overflow", 1, [1, 31, 1]),
        ("null_pointer", 1, [2]),
        ("across_rows", 1, [120, 15, 9]),
        ("constructed", 1, [9]),
        ("partly_set", 2, [6, 2, 0, 0, 0, 0, 1]),
    ],
)
def test_the_optimiser_assumes_nothing(compiler, check, kernel, threads, expected):
    out = np.zeros(8, np.int32)
    load(compiler, check)[kernel][1, threads](out)
    assert out[: len(expected)].tolist() == expected


def test_an_address_can_be_compared_with_null_at_compile_time(compiler):
    source = """template <class T> __device__ T thrice(T x) { return 3 * x; }
    template <int (*F)(int)> __device__ int apply(int x) {
        if constexpr (F != nullptr) return F(x); else return x;
    }
    __global__ void k(int *o) { *o = apply<nullptr>(1) + apply<thrice<int>>(10); }"""
    out = np.zeros(1, np.int32)
    kl.compile(source, device="cpu")["k"][1, 1](out)
    assert out[0] == 31


def test_a_loop_without_end_is_not_skipped(compiler):
    code = """
import threading, time, kernlink as kl, numpy as np, os
source = '''__global__ void k(int *o) {
    atomicExch(o, 1);
    for (unsigned i = o[2]; i != 1; i += 2) {}
    o[1] = 1;
}'''
kernel, out = kl.compile(source, device="cpu")["k"], np.zeros(3, np.int32)
threading.Thread(target=kernel[1, 1], args=[out], daemon=True).start()
while not out[0]:
    time.sleep(0.01)
time.sleep(0.2)
print(out[1], flush=True)
os._exit(0)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.stdout == "0\n", done.stderr


CONSTANTS = """
template <int Bits> __device__ unsigned low(unsigned x) { return x & ((1u << Bits) - 1); }
__global__ void k(int *o) {
    o[0] = low<32>(o[0]);
    o[1] = __popc(o[1] & ((1 << warpSize) - 1));
    o[2] = static_cast<int>(FLT_MAX);
    o[3] = int(-1e20f);
}
"""


def test_constants_that_are_out_of_range(device):
    o = kl.asarray(np.array([5, 7, 0, 0], "int32"), device=device)
    kl.compile(CONSTANTS, device=device, options=["-w"])["k"][1, 1](o)
    masked, *rest = o.numpy().tolist()
    assert rest == [3, 2**31 - 1, -(2**31)]
    assert masked == 5 or device == "cuda"  # NVRTC folds this one to another value


def test_a_constant_does_not_hide_another_conversion_from_gcc(monkeypatch):
    monkeypatch.setenv("CXX", "g++")
    source = "struct S { int n : 31; };\n__global__ void k(float f, int *o) {\n"
    source += "if (f < 0) *o = int(1e20f); S s{1}; s.n *= f; *o += s.n; }"
    with refused("out of range", "<source>:3", error=kl.DeviceError):
        kl.compile(source, device="cpu", options=["-w"])["k"][1, 1](1e10, np.zeros(1, "int32"))
