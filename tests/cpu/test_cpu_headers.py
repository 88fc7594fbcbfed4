"""The cpu device's headers bring in what CUDA's do, and it names the part of CUDA that it lacks."""

import shutil

import numpy as np
import pytest
from helpers import kernlink, write_files

import kernlink as kl

needs_clang = pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")


@pytest.fixture(params=["g++", pytest.param("clang++", marks=needs_clang)])
def compiler(request, monkeypatch):
    monkeypatch.setenv("CXX", request.param)


def test_cublas_brings_the_16_bit_and_complex_types():
    source = """#include <cublas_v2.h>
    #include <cuda.h>
    #include <cufft.h>
    __global__ void k(float *o) {
        o[0] = __nv_bfloat16(257), o[1] = __half(2049), o[2] = CUDA_VERSION >= 12000;
        o[3] = cuCabsf(cufftComplex{3, 4});
    }"""
    out = np.zeros(4, np.float32)
    kl.compile(source, device="cpu")["k"][1, 1](out)
    assert out.tolist() == [256, 2048, 1, 5]


def test_cooperative_groups_leaves_the_names_of_collectives_free(device):
    source = """#include <cooperative_groups.h>
    using namespace cooperative_groups;
    __device__ int reduce(thread_group g, int *scratch, int v) { return *scratch + v + g.size(); }
    __device__ int inclusive_scan = 1, memcpy_async = 2, wait = 3, plus = 4;
    __global__ void k(int *o) {
        o[0] = reduce(this_thread(), o + 1, inclusive_scan + memcpy_async + wait + plus);
        cuda::atomic_ref<int>{o[1]} += int(__half(5));
    }"""
    out = np.array([0, 20], np.int32)
    kl.compile(source, device=device)["k"][1, 1](out)
    assert out.tolist() == [31, 25]


PROGRAM = {
    "main.cu": r"""
    #include <cuda/atomic>
    #include <cuda/std/mdspan>
    #include <nvtx3/nvToolsExtCudaRt.h>
    #include <nvtx3/nvtx3.hpp>
    #include <thrust/complex.h>
    #include <iostream>
    typedef thrust::complex<float> Complex;
    struct Shared { Complex z[2]; cuda::atomic<int> count; };
    void plain();
    extern "C" float in_c();
    __global__ void k(cuda::std::mdspan<Complex, cuda::std::dims<1>> z, cuda::atomic<int> *count) {
        z(threadIdx.x) *= Complex(0, 1);
        ++*count;
    }
    int main() {
        NVTX3_FUNC_RANGE();
        nvtx3::scoped_range range{"work", nvtx3::rgb{1, 2, 3}};
        nvtxNameCudaDeviceA(0, "first");
        Shared *s;
        cudaMallocManaged(&s, sizeof *s);
        std::istringstream("(1,2)") >> s->z[0];
        s->z[1] = std::complex<double>(3, 4), s->count = 5;
        k<<<1, 2>>>(cuda::std::mdspan(&s->z[0], 2), &s->count);
        cudaDeviceSynchronize();
        std::cout << s->z[0] << std::complex<float>(s->z[1]) << s->count++ << ' '
                  << float(__half(1) / __half(4)) << ' ' << in_c() << std::endl;
        plain();
    }""",
    "plain.cpp": r"""
    #include <cublas_v2.h>
    #include <cuda_fp8.h>
    #include <cstdio>
    void plain() {
        __nv_bfloat162 pair = __floats2bfloat162_rn(1, 257);
        __half greater = __hmax(__half(2.5f), __half(1));
        printf("%g %d %g %g\n", float(pair.x + pair.y), __half2int_rz(greater),
               float(__nv_fp8_e4m3(1e9)), cuCimag(cuConj(make_cuDoubleComplex(1, 2))));
    }""",
    "in_c.c": """
    #include <cublas_v2.h>
    #include <cuda.h>
    #include <nvtx3/nvToolsExt.h>
    float in_c(void) {
        nvtxEventAttributes_t event = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
        nvtxRangePushEx(&event);
        nvtxRangePop();
        return cuCabsf(make_cuComplex(3, 4)) + event.size;
    }""",
}


def test_host_code_uses_the_libraries(device, tmp_path):
    done = kernlink("run", "--device", device, *write_files(tmp_path, PROGRAM))
    assert done.stdout == "(-2,1)(-4,3)7 0.25 53\n256 2 448 -2\n"


KERNEL = "__global__ void k(float *o)"
MESSAGES = {
    f"#include <cudnn.h>\n{KERNEL} {{ cudnnHandle_t h;\ncudnnCreate(&h); }}": (
        "calls cudnnCreate at <source>:3, and that is a host function of cuDNN"
    ),
    f"static texture<float, cudaTextureType1D> t;\n{KERNEL} {{ *o = tex1Dfetch(t, 0); }}": (
        "<source>:1 uses a texture or surface reference\n  fix: CUDA 12 removed"
    ),
    "struct Both { __device__ void device() {} void host() {\ncudaGraphAddNode(0); } };": (
        "CUDA graphs, used at <source>:2: it has no cudaGraphAddNode\n  fix: run this program"
    ),
    f"{KERNEL} {{ int cub = 0, thrust = 0; texture = cub + thrust; }}": "device\n.*texture",
}


@pytest.mark.parametrize("source", MESSAGES)
def test_an_error_names_what_is_really_wrong(source, compiler):
    with pytest.raises(kl.CompileError, match=MESSAGES[source]):
        kl.compile(source, device="cpu")


@pytest.mark.parametrize(
    "source, fix",
    [
        ("texture<float, 2> field;", "CUDA 12 removed texture and surface references"),
        pytest.param(
            f'extern "C" int cublasInit();\n{KERNEL} {{ cublasInit(); }}',
            "only host code can call that library",
            marks=pytest.mark.nvcc,
        ),
    ],
)
def test_a_gpus_compiler_gets_the_same_advice(source, fix):
    with pytest.raises(kl.CompileError, match=f"fix: {fix}"):
        kl.compile(source, arch="sm_90")


def test_cudas_macros_take_the_operators_and_conversions_from_16_bit_types(device):
    """PyTorch's extensions are compiled so, and then define operators of their own."""
    source = """#include <cuda_bf16.h>
    #include <cuda_fp8.h>
    #include <mma.h>
    struct Mine {
        __device__ operator float() const { return 1; }
        __device__ operator __half() const { return __float2half(2); }
    };
    __device__ __half operator+(const __half &, const __half &) { return __float2half(7); }
    __device__ __nv_bfloat162 operator-(const __nv_bfloat162 &a) { return a; }
    __global__ void k(__half *o) {
        atomicAdd(o, o[1] + o[1]);
        o[1] = static_cast<__half>(Mine());
        o[2] = __half(__nv_fp8_e4m3((-__float2bfloat162_rn(3)).x));
    }"""
    kinds = ["HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT162_OPERATORS", "BFLOAT16_CONVERSIONS"]
    defines = {f"__CUDA_NO_{kind}__": 1 for kind in kinds}
    out = np.ones(3, np.float16)
    kl.compile(source, device=device, defines=defines)["k"][1, 1](out)
    assert out.tolist() == [8, 2, 3]
