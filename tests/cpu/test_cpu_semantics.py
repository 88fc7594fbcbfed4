"""The cpu device gives a GPU's answers where C++ defines none, with either compiler."""

import json
import pickle
import shutil

import numpy as np
import pytest
import random_expressions
from helpers import refused

import kernlink as kl

INT_MAX, INT_MIN = 2**31 - 1, -(2**31)
both_compilers = pytest.mark.skipif(
    not (shutil.which("g++") and shutil.which("clang++")), reason="needs g++ and clang++"
)


@pytest.fixture(params=["g++", "clang++", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """A GPU, or the cpu device with one compiler."""
    if request.param == "cuda":
        return "cuda"
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    monkeypatch.setenv("CXX", request.param)
    return "cpu"


def test_random_expressions_have_the_values_recorded_on_a_gpu(device):
    recorded = json.loads(random_expressions.RECORDING.read_text())
    assert random_expressions.sample(device) == recorded


FORMS_PRELUDE = r"""#include <cmath>
#include <cuda_fp16.h>
typedef unsigned char byte;
struct Pixel { int n; byte b; __device__ Pixel(float x) : n(x), b(x * 2) {} };
struct Bits { unsigned field : 5; };
struct Stream { int n; __device__ Stream &operator<<(int x) { n += x; return *this; } };
enum Flag { ONE = 1 };
template <int A, int B> __device__ float scaled(float x) { return x * A * B; }
template <class T> __device__ T cast(float x) { return (T)x; }
template <class T> __device__ T named_cast(float x) { return static_cast<T>(x); }
template <class T> struct Box { T value; };
__device__ int second(int, int x) { return x; }
__device__ unsigned returned(float x) { return x; }
__device__ constexpr unsigned mask(int bits) { return (1u << bits) - 1; }
static_assert(mask(3) == 7);
"""

# big is 1e20, minus is -2.5, and n is 32.
FORMS = {
    "r = (int)big + 0ll": INT_MAX,
    "r = 1 + (unsigned)p[1]": 1,
    "r = (unsigned)*p": 2**32 - 1,
    "r = (byte)-big": 0,
    "r = (byte)(minus * -120)": 44,
    "r = (short)big": -1,
    "r = (int)(double)big": INT_MAX,
    "r = (int)nan": 0,
    "r = (int)double(nan)": INT_MIN,
    "r = nan": -(2**63),
    "r = floor(double(big))": 2**63 - 1,
    "r = std::lround(big)": 2**63 - 1,
    "r = lrintf(big)": 2**63 - 1,
    "int i = 1, j = big * 2; r = j * i": INT_MAX,
    "int i = n >= 0 ? big : minus; r = i": INT_MAX,
    "float f = minus; unsigned u = --f; r = u + f * 2": -7,
    "unsigned u = -1e-3f * big; r = u": 0,
    "int i = scaled<1, 2>(big) + 1; r = i": INT_MAX,
    "int i = 5; i += (int)minus * -big; r = i": INT_MAX,
    "unsigned u = 5; u *= minus; r = u": 0,
    "r = second(big, big)": INT_MAX,
    "r = returned(minus)": 0,
    "r = make_uchar4(0, minus, 0, 0).y": 0,
    "Pixel pixel(big); r = pixel.n - pixel.b": INT_MAX - 255,
    "r = cast<int>(big) + (int)__half2float(cast<__half>(minus))": INT_MAX - 2,
    "r = named_cast<int>(big) + (int)__half2float(named_cast<__half>(minus))": INT_MAX - 2,
    "r = [&] { int i = big; return i; }()": INT_MAX,
    "r = ((byte(minus) | 1) << n - 31)": 2,
    "r = static_cast<unsigned>((float)(-n))": 0,
    "r = mask(n)": 2**32 - 1,
    "r = -5 >> n": -1,
    "r = 5 << -n": 0,
    "r = 1ll << n << n - 2": 2**62,
    "r = 1ull << 2 * n": 0,
    "r = 8 >> (1ll << n) + 1": 4,
    "int i = 7; r = i++ << n; r += i": 8,
    "short s = -9; s >>= n; r = s": -1,
    "unsigned u = 9; u <<= n + 1; r = u": 0,
    "r = ONE << n": 0,
    "Bits bits{1}; r = bits.field << n - 1": INT_MIN,
    "Box<Box<int>> box{{3}}; Stream s{0}; s << n << (box.value.value >> n); r = s.n": 32,
    "r = isnan(__powf(minus, 2))": 1,
    "r = isnan(__powf(0 * big, 0 * big))": 1,
    "r = __fdividef(big, big * 2e18f) == 0": 1,
    "r = __saturatef(nan)": 0,
    "r = sizeof(pow(big, n)) + sizeof(std::pow(big, n)) + sizeof(pow(big, big))": 20,
    "r = sizeof(rhypot(big, big)) + sizeof(jn(n, big))": 12,
}


CONSTANTS = {
    "int i = INFINITY; r = i": INT_MAX,
    "r = (unsigned)-2.5f + (int)1e20f": INT_MAX,
    "r = second(1, 1e10)": INT_MAX,
    "r = (byte)300.f": 44,
    "float f = 300; byte b = f; r = b": 44,
}


@pytest.mark.parametrize("forms", [FORMS, CONSTANTS], ids=["variables", "constants"])
def test_each_way_to_write_a_conversion_or_a_shift(device, forms):
    source = FORMS_PRELUDE + "__global__ void k(long long *out, const float *p, int n) {\n"
    source += "float big = p[0], minus = p[1], nan = p[2];\n"
    source += "".join(f"{{ long long r; {form}; *out++ = r; }}\n" for form in forms) + "}"
    compiler = "nvcc" if device == "cuda" else None  # NVRTC's pow(float, int) is a float
    kernel = kl.compile(source, device=device, options=["-w"], compiler=compiler)["k"]
    out = kl.zeros(len(forms), "int64", device)
    kernel[1, 1](out, kl.asarray(np.array([1e20, -2.5, np.nan], np.float32), device=device), 32)
    assert dict(zip(forms, out.numpy().tolist(), strict=True)) == forms


@pytest.mark.parametrize("device", ["g++"], indirect=True)
def test_a_place_that_gcc_cannot_rewrite_is_an_error_only_if_its_value_would_differ(device):
    source = """struct Bits { unsigned low : 8; };
    __global__ void k(unsigned *out, float x, float y, int n) {
        Bits bits{1};
        bits.low *= x;
        bits.low <<= n;
        out[0] = bits.low;
        out[1] = y;
    }"""
    kernel, out = kl.compile(source, device=device)["k"], np.ones(2, np.uint32)
    kernel[1, 1](out, 300.0, -2.5, 1)
    assert out.tolist() == [88, 0]
    with refused("out of range for its integer type at <source>:4", error=kl.DeviceError):
        kernel[1, 1](out, -2.5, 0.0, 1)
    with refused("by the width of its type or more at <source>:5", error=kl.DeviceError):
        kernel[1, 1](out, 1.0, 0.0, 32)


@pytest.mark.parametrize("options, fused", [([], 2**-24), (["--fmad=false"], 0)])
def test_a_product_is_fused_with_a_sum_unless_that_is_forbidden(device, options, fused):
    with open("/proc/cpuinfo") as file:
        if device == "cpu" and not {"fma", "asimd"} & set(file.read().split()):
            pytest.skip("the processor cannot fuse")
    source = """__global__ void k(float *out, float a, float b, float c) {
        out[0] = a * a + c;
        out[1] = __fmul_rn(a, b) + c;
        out[2] = __fadd_rn(b * b, c);
    }"""
    out, near_one = kl.zeros(3, device=device), 1 + 2**-12
    kernel = kl.compile(source, device=device, options=options)["k"]
    kernel[1, 1](out, near_one, near_one, -1 - 2**-11)
    assert out.numpy().tolist() == [fused, 0, 0]


@pytest.mark.parametrize("check", [None, True])
def test_a_check_between_a_product_and_a_sum_changes_nothing(device, check):
    source = """__global__ void k(float *out, const float *x, int i) {
        float kept[2] = {x[2], x[2]};
        out[0] = x[0] * x[1] + x[2];
        out[1] = x[i] * x[i] + kept[i];
        out[2] = x[3] * x[4] - x[5];
    }"""
    if check and device != "cpu":
        pytest.skip("only the cpu device has checks")
    x = kl.asarray(np.tile(np.float32([1 + 2**-12] * 2 + [-1 - 2**-11]), 2), device=device)
    results = [kl.zeros(3, device=device) for _ in range(2)]
    for out, level in zip(results, [check, False], strict=True):
        kl.compile(source, device=device, check=level)["k"][1, 1](out, x, 1)
    assert results[0].numpy().tolist() == results[1].numpy().tolist()


def test_asarray_converts_as_a_gpu_does(device):
    values = np.array([-2.5, 300, 1e20, -np.inf, np.nan], np.float32)
    assert kl.asarray(values, "uint8", device).numpy().tolist() == [0, 44, 255, 0, 0]
    clamped = kl.asarray(values.astype(np.float64), "int32", device).numpy().tolist()
    assert clamped == [-2, 300, INT_MAX, INT_MIN, INT_MIN]


def test_parameters_must_fit_a_gpus_block():
    source = "struct S { double d[4094]; };\n__global__ void k(char c, S s, %s last) {}"
    kl.compile(source % "int", device="cpu")
    with refused("has 32768 bytes of parameters, and a GPU allows 32764", error=kl.CompileError):
        kl.compile(source % "void *", device="cpu")


WHICH = """__device__ int calls;
__device__ int next() { return ++calls; }
template <class T> __global__ void k(T *out) {
    int2 pair = make_int2(next(), next());
    out[0] = pair.x, out[1] = pair.y;
#ifdef __clang__
    out[2] = 1;
#endif
}
"""


def run_which(module):
    out = np.zeros(3, np.int32)
    module["k<int>"][1, 1](out)
    return out.tolist()


@both_compilers
def test_clang_is_preferred_for_its_order_of_arguments(monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    assert run_which(kl.compile(WHICH, device="cpu", names=["k<int>"])) == [1, 2, 1]


@both_compilers
def test_gcc_takes_over_from_a_clang_that_fails(monkeypatch, tmp_path, cache):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    clang, runs = tmp_path / "clang++", tmp_path / "runs"
    clang.write_text(f"#!/bin/sh\necho >> {runs}\necho 'error: no headers' >&2\nexit 1\n")
    clang.chmod(0o755)
    for _ in range(2):
        assert run_which(kl.compile(WHICH, device="cpu", names=["k<int>"]))[2] == 0
    assert runs.read_text() == "\n"
    with pytest.raises(kl.CompileError, match="absent") as error:
        kl.compile("__global__ void k() { absent(); }", device="cpu")
    assert "no headers" not in str(error.value)


@both_compilers
def test_a_late_template_gets_the_compiler_of_the_variables_that_it_shares(monkeypatch):
    monkeypatch.setenv("CXX", "g++")
    saved = pickle.dumps(kl.compile(WHICH, device="cpu"))
    monkeypatch.delenv("CXX")
    assert run_which(pickle.loads(saved))[2] == 0


@both_compilers
def test_gcc_takes_a_late_template_that_clang_refuses(monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    source = """__device__ int g;
    __global__ void set() { g = 3; }
    template <class T> __global__ void k(T *o) {
        const float s = 2.5f;
        const int n = s * 2 + sizeof(T);
        T a[n] = {};
        *o = a[1] + g;
    }"""
    module, o = kl.compile(source, device="cpu"), np.zeros(1, "float32")
    module["set"][1, 1]()
    module["k<float>"][1, 1](o)
    assert o[0] == 3
