"""Operators of PyTorch and JAX whose kernels take structs and views."""

import functools

import numpy as np
import pytest
from helpers import build_files, refused
from operator_lab import count_of, framework  # noqa: F401

import kernlink as kl

# ruff: noqa: F811
pytestmark = pytest.mark.frameworks

SOURCE = """
#include <cuda/std/mdspan>
#include <cuda/std/span>
using namespace cuda::std;
struct Params { const float *x; float *out; int size[2]; };
__global__ void scale(Params p, float a) {
    if (threadIdx.x < p.size[0] * p.size[1]) p.out[threadIdx.x] = a * p.x[threadIdx.x];
}
template <class T> __global__ void first_column(mdspan<const T, dextents<int, 2>> m, span<T> y) {
    if (threadIdx.x < y.size()) y[threadIdx.x] = m(threadIdx.x, 0);
}
struct Untyped { void *x_ptr, *out, *unused; };
__global__ void triple(Untyped p, float *bias) { *(float *)p.out = 3 * *(float *)p.x_ptr + *bias; }
template <class T> __global__ void generic(T *y, Params p) {}
"""
HOST_SOURCE = """
struct Job { Params params; cudaStream_t stream; };
void run(Job &job, float a) { scale<<<1, 32, 0, job.stream>>>(job.params, a); }
"""
SIZES = {"outputs": {"y": "x"}, "values": {"m": lambda x: count_of(x), "n": 1}}


@functools.cache
def kernels(device):
    return kl.compile(SOURCE, device=device)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    @functools.cache
    def build(device):
        files, options = {"job.cu": SOURCE + HOST_SOURCE}, {"arch": None} if device == "cpu" else {}
        return build_files(tmp_path_factory.mktemp(device), files, device=device, **options)

    return build


def test_the_fields_of_a_struct_are_parameters(framework):
    kernel = kernels(framework.device)["scale"]
    scale = framework.declare(
        kernel,
        "{x, out: y, size: [m, n]}, a",
        **SIZES,
        backward=lambda grad_y, a: {"x": a * grad_y},
    )
    x = framework.array([1, 2, 3])
    assert scale(x, 2.0).tolist() == [2, 4, 6]
    assert framework.compile(lambda x: scale(x, 3.0))(x).tolist() == [3, 6, 9]
    assert framework.gradient(lambda x: scale(x, 2.0), x).tolist() == [2, 2, 2]
    with refused("field x of argument 1 has the wrong element type"):
        scale(framework.array([1], "int32"), 2.0)
    with refused("lacks the field size"):
        framework.declare(kernel, "{x, out: y}, a", outputs={"y": "x"})
    with refused("argument 2 has the wrong type"):
        framework.declare(kernel, "p, [a]")
    with refused("all its template arguments"):
        framework.declare(kernels(framework.device)["generic"], "z, {x, out, size: [m, n]}")


def test_a_pointer_may_be_called_const_or_left_null(framework):
    triple = framework.declare(
        kernels(framework.device)["triple"],
        "{const x_ptr: x, out, unused}, const bias",
        outputs={"out": "x"},
        values={"unused": None},
        launch=(1, 1),
        backward=lambda grad_out: {"x": 3 * grad_out},
    )
    x, bias = framework.array([2]), framework.array([1])
    assert triple(x, bias).tolist() == [7] and getattr(x, "_version", 0) == 0
    assert framework.compile(lambda x: triple(x, bias))(x).tolist() == [7]
    assert framework.gradient(lambda x: triple(x, bias), x).tolist() == [3]


def test_a_value_hides_no_array_in_a_dict(framework):
    values = {"p": lambda y: {"x": y, "out": y, "size": [1, 1]}}
    generic = framework.declare(kernels(framework.device)["generic"], "y, p", values=values)
    with refused("the value p is a dict", "name its parts in params"):
        generic(framework.array([1]))


def test_a_host_function_gets_the_stream_in_a_field(framework, libraries):
    params = "{params: {x, out: y, size: [m, n]}, stream}, a"
    scale = framework.declare(libraries(framework.device)["run"], params, **SIZES)
    assert scale(framework.array([1, 2, 3]), 2.0).tolist() == [2, 4, 6]


@pytest.mark.parametrize("name", ["first_column", "first_column<float>"])
def test_views_are_arrays(framework, name):
    outputs = {"y": lambda m: (m.shape[0], "f4")}
    column = framework.declare(kernels(framework.device)[name], "m, y", outputs=outputs)
    matrix = framework.array(np.arange(6).reshape(2, 3))
    assert column(matrix).tolist() == [0, 3]
    assert framework.compile(lambda m: column(m.T))(matrix).tolist() == [0, 1, 2]
    with refused("argument 1 has the wrong shape"):
        column(matrix[0])
