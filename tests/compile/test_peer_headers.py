"""The headers that stand in for <cupy/complex.cuh> and <pycuda-complex.hpp>."""

import numpy as np
import pytest
from helpers import build_files, offline, write_files

import kernlink as kl

FUNCTIONS = {
    **{
        f"{name}(z)": getattr(np, name)
        for name in ["real", "imag", "abs", "conj", "sqrt", "exp", "log", "log10"]
    },
    **{f"{name}(z)": getattr(np, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "arg(z)": np.angle,
    "norm(z)": lambda z: abs(z) ** 2,
    "z * w + z / w - w": lambda z: z * W + z / W - W,
    "2 * z - z / 4 + 0.5 - 1 / z + (3 - z)": lambda z: 2 * z - z / 4 + 0.5 - 1 / z + (3 - z),
    "-z + +z.imag()": lambda z: -z + z.imag,
    "((C(z) += w) *= 2) /= w": lambda z: (z + W) * 2 / W,
    "pow(z, w) + pow(z, 2) + pow(R(2), z)": lambda z: z**W + z**2 + 2**z,
    "pow(z - z, 2)": lambda z: 0 * z,
    "SPACE::polar(z.real(), z.imag())": lambda z: z.real * np.exp(1j * z.imag),
    "R(z == w) + 2 * R(z != R(1))": lambda z: (z == W) + 2 * (z != 1),
    "C(SPACE::complex<double>(z))": lambda z: z,
    "through_volatile(z)": lambda z: z,
}
OF_CUPY = {
    **{
        f"a{name}(z)": getattr(np, f"arc{name}")
        for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    **{f"{name}(z)": getattr(np, name) for name in ["log2", "log1p", "expm1", "rint"]},
    "min(z, w) + R(3) * max(z, w)": lambda z: np.fmin(z, W) + 3 * np.fmax(z, W),
    "R(z < w) + 2 * R(z >= w) + 4 * R(z > R(0))": lambda z: (z < W) + 2 * (z >= W) + 4 * (z > 0),
    "R(isnan(z)) + R(isinf(z)) + R(isfinite(z))": lambda z: 1 + 0 * z,
}
W = 0.5 - 0.25j
PEERS = {
    "cupy": ("cupy/complex.cuh", "thrust", "complex", {**FUNCTIONS, **OF_CUPY}),
    "pycuda": ("pycuda-complex.hpp", "pycuda", "pycuda::complex", FUNCTIONS),
}
each_peer = pytest.mark.parametrize("peer", PEERS)


def source_for(peer):
    header, space, name, functions = PEERS[peer]
    body = "".join(f"*out++ = {each.replace('SPACE', space)};\n" for each in functions)
    return f"""
    #include <{header}>
    static_assert(alignof({name}<float>) == {8 if peer == "cupy" else 4}, "");
    template <class C> __device__ C through_volatile(C z) {{
        volatile C kept;
        kept = z;
        kept.real(kept.real());
        return kept;
    }}
    template <class R> __device__ void fill({name}<R> z, {name}<R> w, {name}<R> *out) {{
        typedef {name}<R> C;
        out += threadIdx.x * {len(functions)};
        {body}
    }}
    __global__ void narrow(const {name}<float> *z, {name}<float> w, {name}<float> *out) {{
        fill(z[threadIdx.x], w, out);
    }}
    __global__ void wide(const {name}<double> *z, {name}<double> w, {name}<double> *out) {{
        fill(z[threadIdx.x], w, out);
    }}
    """


def check_values(module, peer):
    functions = PEERS[peer][3]
    for kernel, dtype, tolerance in [("narrow", "complex64", 1e-4), ("wide", "complex128", 1e-12)]:
        z = np.array([0.3 + 0.4j, -1.2 + 0.7j, W, 0.5 - 2j], dtype)
        out = np.zeros((len(z), len(functions)), dtype)
        module[kernel][1, len(z)](z, W, out)
        for got, (text, function) in zip(out.T, functions.items(), strict=True):
            np.testing.assert_allclose(got, function(z), tolerance, tolerance, err_msg=text)


@each_peer
def test_the_functions_agree_with_numpy(peer, device):
    check_values(kl.compile(source_for(peer), device=device), peer)


@each_peer
@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_each_compiler_has_the_header(peer, compiler):
    module = offline(source_for(peer), compiler=compiler)
    assert not module.log
    with pytest.raises(kl.ArgumentError, match="expected: complex64"):
        module["narrow"][1, 1](np.zeros(1, "complex128"), W, None)


@each_peer
def test_a_library_has_the_header(peer, device, tmp_path):
    check_values(kl.build(write_files(tmp_path, {"k.cu": source_for(peer)}), device=device), peer)


@pytest.mark.nvcc
def test_a_library_for_a_gpu_has_both_headers(tmp_path):
    source = """
    #include <cupy/complex.cuh>
    #include <pycuda-complex.hpp>
    double size(complex<double> z, pycuda::complex<float> w) { return abs(z) + norm(w); }
    """
    assert build_files(tmp_path, {"k.cu": source})["size"]


def test_pycudas_type_starts_as_zero_and_may_be_included_in_extern_c(device):
    source = """extern "C" {
    #include <pycuda-complex.hpp>
    __global__ void k(pycuda::complex<float> *z) {
        pycuda::complex<float> sum;
        sum += z[0];
        z[1] = sum._M_im;
    }
    }"""
    z = np.complex64([1 + 2j, 7])
    kl.compile(source, device=device)["k"][1, 1](z)
    assert z[1] == 2


def test_a_template_takes_cupys_type_from_the_arrays(device):
    source = """
    #include <cupy/complex.cuh>
    template <class T> __global__ void k(T *z) {
        __shared__ T kept[1];
        kept[0] = *z;
        *z = log2(kept[0]);
    }"""
    z = np.complex64([8])
    kl.compile(source, device=device)["k"][1, 1](z)
    assert z[0] == pytest.approx(3)


def test_a_preamble_may_include_cupys_header(device):
    preamble = """
    #include <cupy/complex.cuh>
    template <class R> __device__ thrust::complex<R> f(complex<R> z) { return log2(conj(z)); }"""
    operation = kl.elementwise("T x", "T y", "y = f(x)", preamble=preamble, device=device)
    np.testing.assert_allclose(operation(np.complex64([2j])), np.log2([-2j]), 1e-6)


@pytest.mark.parametrize("compiler", ["cpu", "nvrtc", "nvcc"])
def test_the_users_own_header_wins_even_if_it_comes_later(compiler, tmp_path):
    source = "#include <cupy/complex.cuh>\n#ifdef MINE\n__global__ void mine() {}\n#endif\n"
    source += "__global__ void k() {}"

    def names():
        if compiler == "cpu":
            return kl.compile(source, device="cpu", include_dirs=[tmp_path]).kernels
        return offline(source, compiler=compiler, include_dirs=[tmp_path]).kernels

    assert len(names()) == 1
    write_files(tmp_path, {"cupy/complex.cuh": "#define MINE\n"})
    assert len(names()) == 2


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_cupys_header_goes_with_cub(compiler):
    source = """
    #include <cupy/complex.cuh>
    #include <cub/block/block_reduce.cuh>
    __global__ void sum(complex<float> *z) {
        typedef cub::BlockReduce<complex<float>, 32> Reduce;
        __shared__ Reduce::TempStorage room;
        z[threadIdx.x] = Reduce(room).Sum(z[threadIdx.x]);
    }"""
    assert offline(source, compiler=compiler)["sum"]
