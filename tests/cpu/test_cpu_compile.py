"""What the cpu device accepts in a source, and how it refuses the rest."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import make_cubin

import kernlink as kl


def run(source, threads=1, shared=0, **keywords):
    """The 64 ints that the kernel k leaves in its only argument."""
    out = np.zeros(64, np.int32)
    kl.compile(source, device="cpu", **keywords)["k"][1, threads, shared](out)
    return out.tolist()


REFUSED = {
    "inline PTX": '\n\n__global__ void k(int *o) { asm volatile("mov.u32 %0, 1;" : "=r"(*o)); }',
    "tensor cores (inline PTX)": '\n\n__global__ void k() { if (1) asm("mma.sync.aligned;"); }',
    "this part of wmma": "#include <mma.h>\n\n__device__ nvcuda::wmma::experimental::s4 x;",
    "this part of CUB": "#include <cub/cub.cuh>\n\n__shared__ cub::Storage s;",
    "this part of Thrust": "#include <thrust/pair.h>\n\n__device__ thrust::pair<int, int> x;",
    "this part of textures": "\n\n__global__ void k() { tex1DLod<int>(0, 0, 0); }",
    "surfaces": "\n\n__global__ void k(cudaSurfaceObject_t s) { surfCubemapwrite(1, s, 0, 0, 0); }",
    "this part of cuRAND": "#include <curand_kernel.h>\n\n__device__ curandStateSobol32_t x;",
    "thread block clusters": "\n\n__global__ void __cluster_dims__(2, 1, 1) k() {}",
    "this narrow floating type": "#include <cuda_fp4.h>\n\n__device__ __nv_fp4_e2m1 x;",
    "this part of libcu++": "#include <cuda/latch>\n\n__device__ cuda::std::latch *x;",
    "a launch from device code (dynamic parallelism)": (
        "__global__ void child() {}\n__global__ void k() {\nchild<<<1, 1>>>(); }"
    ),
}


@pytest.mark.parametrize("feature", REFUSED)
def test_refusal_names_the_feature_and_the_line(feature):
    with pytest.raises(kl.CompileError) as caught:
        kl.compile(REFUSED[feature], device="cpu")
    assert f"cannot run {feature}, used at <source>:3" in str(caught.value)


def test_refusal_in_a_header_names_the_header(tmp_path):
    (tmp_path / "lane.cuh").write_text(
        '__device__ inline int lane() {\n int r;\n asm("mov.u32 %0, %%laneid;" : "=r"(r));\n'
        " return r;\n}\n"
    )
    source = '#include "lane.cuh"\n__global__ void k(int *o) { *o = VALUE; }'
    with pytest.raises(kl.CompileError, match=r"inline PTX, used at .*lane\.cuh:3"):
        run(source, include_dirs=[tmp_path], defines={"VALUE": "lane()"})
    assert run(source, include_dirs=[tmp_path], defines={"VALUE": 5})[0] == 5


def test_a_kernel_can_offer_plain_code_in_place_of_ptx():
    source = """__global__ void k(int *o) {
        asm volatile("" ::: "memory");
    #ifdef __KERNLINK_CPU__
        *o = __CUDA_ARCH__;
    #else
        asm("mov.u32 %0, 1;" : "=r"(*o));
    #endif
    }"""
    assert run(source)[0] == 800


def test_installed_cuda_libraries_are_hidden_but_the_users_own_headers_are_not(tmp_path):
    for name, text in {
        "cuda/cuda_runtime.h": "#error the real runtime",
        "cuda/cublas_v2.h": "#error the real cuBLAS",
        "mine/cublas_helpers.h": "#define ANSWER 42",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    source = """#include <cuda_runtime.h>
    #include <cublas_v2.h>
    #include <cublas_helpers.h>
    __global__ void k(int *o) { *o = ANSWER; }"""
    assert run(source, include_dirs=[tmp_path / "cuda", tmp_path / "mine"])[0] == 42


@pytest.mark.parametrize(
    "source, message",
    [
        (
            "__device__ int f(int);\n__global__ void k(int *o) {\n*o = f(1); }",
            r"uses f\(int\) \(<source>:3\), which the source does not define",
        ),
        ("__global__ void k(void **p) {\ncudaMalloc(p, 4); }", r"cudaMalloc.*<source>:2"),
        ("int f();\nint g = f();\n__global__ void k(int *o) { *o = g; }", "g and that is a host"),
        ("__device__ int f();\n__device__ int g = f();", "<source>:2: error.*constant init"),
        ("#include <cstdlib>\n__global__ void k() { exit(1); }", "uses exit and that is host code"),
        ("__global__ void k() { throw 1; }", "cannot exit, throw"),
        ("#include <iostream>\n__global__ void k() { std::cout << 1; }", "uses std::.*host code"),
        (
            "__global__ void k() {\n__shared__ union { int a; float b; }; }",
            "anonymous union at <source>:2 would not be in shared memory on a GPU",
        ),
        (
            "__global__ void k(int *o) { __shared__ int s[12289]; s[*o] = 1; *o = s[o[1]]; }",
            "more than 48 KiB of static shared memory",
        ),
        ('#include "absent.h"', "header absent.h is missing\n  fix: add its folder"),
        ("#include <torch/extension.h>", "torch/extension.h is missing\n  fix: .*torch.load"),
        ("#include <ATen/ATen.h>", "ATen.h is missing\n  fix: .*torch.load"),
        ('#include "c10/util/Half.h"', "Half.h is missing\n  fix: .*torch.load"),
    ],
)
def test_what_no_gpu_would_take_is_refused(source, message):
    with pytest.raises(kl.CompileError, match=message):
        kl.compile(source, device="cpu")


@pytest.mark.parametrize("check", [None, True])
@pytest.mark.parametrize(
    "declaration",
    [
        "__shared__ float s = 0",
        "__shared__ float s{}",
        "__shared__ float s(1)",
        "static __shared__ int a[2], s[2][2] = {}, b",
        "volatile int __shared__ s[2] __align__(8) {1, 2}",
        "__shared__ struct { int x; } s = {1}",
        "__shared__ int (*s)[2] = nullptr",
        "extern __shared__ int s[] = {1}",
    ],
)
def test_shared_memory_takes_no_initializer(declaration, check):
    with pytest.raises(kl.CompileError, match="variable s has an initializer at <source>:2") as e:
        kl.compile(f"__global__ void k() {{\n{declaration};\n}}", device="cpu", check=check)
    assert f"    2 | {declaration};" in e.value.log


def test_some_host_code_runs_though_a_gpu_rejects_it():
    source = """int seven = 7;
    int plain() { return seven; }
    __global__ void k(int *o) { *o = plain(); }"""
    assert run(source)[0] == 7
    with pytest.raises(kl.CompileError, match="host"):
        kl.compile(source, arch="sm_90")


def test_a_cubin_is_refused(tmp_path):
    make_cubin("__global__ void k() {}", tmp_path / "k.cubin")
    with pytest.raises(kl.DeviceError, match="cpu device cannot run a built cubin"):
        kl.load(tmp_path / "k.cubin", device="cpu")


def test_diagnostics_have_the_users_file_and_line(tmp_path):
    path = tmp_path / 'a "quoted" \\ naïve??).cu'
    path.write_text("__global__ void k(int *o) {\n\n  *o = missing; // \x1b[31m\n}\n")
    with pytest.raises(kl.CompileError) as caught:
        kl.load(path, device="cpu")
    first, second = caught.value.log.splitlines()[:2]
    assert first.startswith(f"{path}:3: error:") and "missing" in first
    assert second == "    3 |   *o = missing; // \\x1b[31m"


def test_warnings_are_kept_with_the_cached_code(cache):
    source = "\n#warning careful\n__global__ void k() {}"
    for from_cache in (False, True):
        with pytest.warns(kl.CompileWarning, match="<source>:2: warning.*careful"):
            assert kl.compile(source, device="cpu").from_cache == from_cache
    assert kl.compile(source, device="cpu", options=["-w"]).log == ""


PROGRAM = """
#include <cassert>
#include <cmath>
#include <cstdio>
#include <cuda_runtime.h>
#include <iostream>
#include <vector>

#define CHECK(call) do { cudaError_t e = (call); if (e) puts(cudaGetErrorString(e)); } while (0)

struct Noisy { Noisy() { std::cout << "host code ran" << std::endl; } } noisy;

template <class T> __global__ void fill(T *x, T value) { x[threadIdx.x] = value; }
__host__ __device__ inline int root(int x) { return std::sqrt(float(x)); }
__global__ void k(int *o) { assert(o); o[threadIdx.x] = root(threadIdx.x); }

int main() {
    std::vector<float> host(4);
    float *x;
    dim3 blockDim(4);
    CHECK(cudaMalloc(&x, 16));
    fill<<<1, blockDim, 0, 0>>>(x, 2.0f);
    fill<std::vector<int>::value_type><<<dim3(8 >> 1), 1>>>(nullptr, 1);
    CHECK(cudaMemcpy(host.data(), x, 16, cudaMemcpyDeviceToHost));
    asm volatile("nop");
    try { throw 1; } catch (int) { return 1; }
}
"""


def test_a_whole_program_yields_its_kernels(capfd):
    module = kl.compile(PROGRAM, device="cpu")
    assert sorted(kernel.name for kernel in module.kernels) == ["fill<float>", "fill<int>", "k"]
    assert run(PROGRAM, 5)[:5] == [0, 1, 1, 1, 2]
    assert capfd.readouterr() == ("", "")


def test_host_code_that_needs_a_cuda_library_is_left_out():
    source = """#include <cublas_v2.h>
    #include <thrust/device_vector.h>
    static cublasHandle_t handle;
    void check(cublasStatus_t);
    struct Graph { cudaGraph_t graph; };
    typedef int number;
    constexpr number twice(number x) { return 2 * x; }
    __global__ void k(int *o) { *o = twice(VALUE); }
    int main() { thrust::device_vector<int> v(1); k<<<1, 1>>>(v.data().get()); }"""
    assert run(source, defines={"VALUE": 4})[0] == 8
    with pytest.raises(kl.CompileError, match="<source>:8: error.*typo") as caught:
        run(source, defines={"VALUE": "typo"})
    assert "cublas" not in str(caught.value)


@pytest.mark.parametrize("check", [None, True])
def test_forms_of_shared_memory(check):
    source = """
    extern __shared__ int outer[];
    extern __shared__ int outer[];
    namespace ns { __device__ __shared__ int named; }
    struct Pair { int a, b; __device__ Pair() {} };
    template <class T> __device__ T &first() { extern __shared__ T typed[]; return typed[0]; }
    __global__ void k(int *o) {
        __shared__ alignas(64) char wide[3];
        alignas(8) __shared__ int one, two[2][2], *pointer, (*rows)[2];
        static __shared__ struct { int x; } nameless;
        Pair __shared__ pair;
        extern volatile __shared__ int inner[];
        if (threadIdx.x == 1) {
            outer[0] = 1, ns::named = 2, one = 3, two[1][1] = 4, nameless.x = 5, pair.b = 6;
            pointer = &one, rows = two;
        }
        __syncthreads();
        int found[] = {inner[0], first<int>(), first<short>(), ns::named, *pointer, rows[1][1],
                       nameless.x, [=] { return pair.b; }(), sizeof two, (int)(size_t)wide & 63};
        if (threadIdx.x == 0) memcpy(o, found, sizeof found);
    }"""
    assert run(source, 2, 4, check=check)[:10] == [1, 1, 1, 2, 3, 4, 5, 6, 16, 0]


IDIOMS = """
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <math_constants.h>
__global__ void k(int *o) {
    __shared__ union { float real; int bits; } u;
    __shared__ half halves[2];
    volatile half *shaky = halves;
    auto block = cooperative_groups::this_thread_block();
    if (threadIdx.x == 1) u.real = 2, shaky[0] = half(3), shaky[1] = shaky[0];
    block.barrier_wait(block.barrier_arrive());
    if (threadIdx.x == 1) return;
    __prof_trigger(0);
    o[0] = u.bits >> 28;
    o[1] = half(shaky[1]) + halves[0];
    o[2] = 1000 * CUDART_SQRT_2PI * CUDART_2_OVER_PI_F * CUDART_THIRD_F;
    o[3] = (FLT_MAX > 1e38f) + (1 / FLT_EPSILON) + UINT8_MAX;
}"""


@pytest.mark.parametrize("check", [None, True])
def test_less_common_idioms(check):
    assert run(IDIOMS, 2, check=check)[:4] == [4, 6, 531, 2**23 + 256]


def test_those_idioms_are_valid_cuda():
    assert [kernel.name for kernel in kl.compile(IDIOMS, arch="sm_90").kernels] == ["k"]


def test_forms_of_device_variables():
    source = """
    __device__ int array[2] = {1, 2}, *pointer = array + 1, braced{3}, called(4);
    __constant__ struct { int x; } nameless = {5};
    extern "C" __device__ int with_value = 6;
    extern "C" __constant__ int only_declared[2];
    extern __device__ int twice;
    extern __device__ int twice;
    namespace ns { extern __device__ int later; }
    __device__ int ns::later = 7;
    __global__ void k(int *o) { *o = *pointer + only_declared[1]; }"""
    module, out = kl.compile(source, device="cpu"), np.zeros(1, np.int32)
    names = ["braced", "called", "nameless", "with_value", "ns::later", "twice"]
    assert [module.variable(name).read(np.int32).item() for name in names] == [3, 4, 5, 6, 7, 0]
    module.variable("only_declared").write(np.array([0, 10], np.int32))
    module["k"][1, 1](out)
    assert out[0] == 12


def test_forms_of_kernel_declarations():
    source = """
    template <class T, int N> struct Row { T v[N]; };
    template <int N> __global__ auto shifted(Row<int, N << 1> row, char) -> void {}
    template <int N, bool = (N < 3)>
    __global__ void __launch_bounds__(N < 3 ? 32 : 64) compared(Row<Row<char, N>, 2> *, int b) {}
    namespace ns { __global__ void outside(int *); }
    __global__ void ns::outside(int *o) {}
    extern "C" { namespace ns { __global__ void linked(float) {} } }
    inline namespace v1 { [[maybe_unused]] static __global__ void größe(long long = 1) {} }
    template <class F> __global__ void each(F f) { f(threadIdx.x); }
    void host(int *p) { each<<<1, 1>>>([=] __device__(int i) { p[i] = 1; }); }"""
    module = kl.compile(source, device="cpu", names=["shifted<3>", "compared<2>"])
    sizes = {k.name.split("<")[0]: [p.size for p in k.params] for k in module.kernels}
    assert sizes == {
        "shifted": [24, 1],
        "compared": [8, 4],
        "ns::outside": [8],
        "linked": [4],
        "v1::größe": [8],
        "each": [8],
    }


def test_language_features():
    source = """
    #include <cuComplex.h>
    #include <cuda/std/limits>
    #include <cuda/std/type_traits>
    #include <math_constants.h>
    struct Shape { __device__ virtual int sides() const = 0; };
    struct Square : Shape { int n; __device__ Square() : n{4} {}
                            __device__ int sides() const override { return n; } };
    __device__ float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
    template <class T> __device__ T seven = 7;
    __device__ __noinline__ int count(const Shape &s) { static int n; return s.sides() + n++; }
    __managed__ int index[2] = {8, 9};
    __global__ void __maxnreg__(32) k(int *const __grid_constant__ o) {
        Shape *shape = new Square;
        o[0] = count(*shape), o[1] = count(*shape);
        o[2] = (float3{1, 2, 3} + float3{1, 2, 3}).z;
        o[3] = seven<short> + index[1];
        o[4] = cuCimagf(cuCdivf(make_cuComplex(0, 8), make_cuComplex(2, 0)));
        o[5] = cuda::std::numeric_limits<short>::max() * cuda::std::is_signed_v<int>;
        o[6] = 100 * CUDART_PI_F;
        o[7] = __func__[0];
        delete (Square *)shape;
    }"""
    for check in (False, True):
        assert run(source, check=check)[:8] == [4, 5, 6, 16, 4, 32767, 314, ord("k")]


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "#include <stdint.h>\n#include <math.h>\n#include <limits.h>",
        "typedef long long int64_t;\n#define M_PI 3.14f\nconstexpr int INT_MAX = 0x7fffffff;",
    ],
)
def test_standard_names_as_nvcc_has_them_or_as_nvrtc_needs_them(prefix):
    body = "__global__ void k(int *o) { o[0] = 100 * M_PI; o[1] = int64_t(INT_MAX) * 4 >> 2; }"
    assert run(f"{prefix}\n{body}")[:2] == [314, 2**31 - 1]


def test_a_kernel_may_have_the_name_of_a_c_function():
    names = ["conj", "index", "puts", "select", "time", "toupper"]
    source = "".join(f'extern "C" __global__ void {name}(float std) {{}}' for name in names)
    assert sorted(kernel.name for kernel in kl.compile(source, device="cpu").kernels) == names


def test_macros_do_not_reach_the_runtime():
    source = "__global__ void k(int *o) { *o = x + value + T + TWICE(size); assert(false); }"
    defines = {"x": 1, "value": 2, "T": 3, "size": 4, "TWICE(a)": "2 * a", "NDEBUG": None}
    assert run(source, defines=defines)[0] == 14


def test_options(tmp_path):
    (tmp_path / "first.h").write_text("#define FIRST 1\n")
    source = """__global__ void k(int *o) {
        o[0] = FIRST + SECOND;
        o[1] = __cplusplus > 201703;
    #ifdef GONE
        o[2] = 1;
    #endif
    }"""
    options = ["--use_fast_math", "-O3", "-Xptxas", "-v", "--maxrregcount=32", "-lineinfo"]
    options += ["-std=c++20", "-DSECOND=2", "-DGONE", "-UGONE", f"--pre-include={tmp_path}/first.h"]
    assert run(source, options=options)[:3] == [3, 1, 0]


def test_cxx_chooses_the_compiler_and_a_cache_hit_starts_none(tmp_path, monkeypatch, cache):
    script, calls = tmp_path / "my c++", tmp_path / "calls"
    script.write_text(f'#!/bin/sh\necho >>"{calls}"\nexec g++ "$@"\n')
    script.chmod(0o755)
    source = "__global__ void k() {}"
    monkeypatch.setenv("CXX", "g++ -DEXTRA")
    assert run("__global__ void k(int *o) { *o = EXTRA; }")[0] == 1
    kl.compile(source, device="cpu")
    monkeypatch.setenv("CXX", str(script))
    assert not kl.compile(source, device="cpu").from_cache
    calls.unlink()
    assert kl.compile(source, device="cpu").from_cache and not calls.exists()
    script.write_text(script.read_text() + "# a newer version\n")
    assert not kl.compile(source, device="cpu").from_cache


@pytest.mark.parametrize(
    "variables, message",
    [
        ({"CXX": "no-such-compiler"}, "CXX names no-such-compiler"),
        ({"CXX": "", "PATH": "/nowhere"}, "install g\\+\\+"),
        ({"CXX": "true"}, "did not preprocess the source"),
        ({"CXX": "false"}, "ended with status 1"),
    ],
)
def test_without_a_working_compiler(variables, message, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(kl.CompileError, match=message):
        kl.compile("__global__ void k() {}", device="cpu")


def test_a_compile_leaves_no_files(tmp_path, monkeypatch, cache):
    scratch = tmp_path / "with, odd $characters"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    assert run("__global__ void k(int *o) { *o = 1; }")[0] == 1
    with pytest.raises(kl.CompileError):
        run("not C++")
    assert os.listdir(scratch) == []


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
@pytest.mark.parametrize("check", [None, True])
def test_clang(check, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    test_forms_of_shared_memory(check)
    test_less_common_idioms(check)
    path = Path(__file__).parent / "kernels/reductions.cu"
    x, out = np.arange(640, dtype=np.int32), np.zeros(1, np.int32)
    kl.load(path, device="cpu", check=check)["last_block_sum"][10, 64](x, x[:10].copy(), out)
    assert out[0] == x.sum()
