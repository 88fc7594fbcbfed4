"""Host functions as operators of PyTorch and JAX."""

import functools
import gc

import numpy as np
import pytest
from helpers import refused
from operator_lab import Framework, count_of, framework  # noqa: F401

import kernlink as kl

# ruff: noqa: F811
pytestmark = pytest.mark.frameworks

SOURCE = """
#include <stdexcept>
__global__ void scale_kernel(const float *x, float *y, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i];
}
void scale(const float *x, float *y, const float &a, int n, cudaStream_t stream) {
    if (a < 0) throw std::domain_error("a is negative");
    scale_kernel<<<n / 64 + 1, 64, 0, stream>>>(x, y, a, n);
}
void stream_first(cudaStream_t stream, const float *x, float *y, float a, int n) {
    scale(x, y, a, n, stream);
}
void no_stream(const float *x, float *y, float a, int n) { scale(x, y, a, n, 0); }
template <class T> T status(const float *x, float *y, int code, cudaStream_t stream) {
    scale(x, y, 1, 1, stream);
    return T(code);
}
template cudaError_t status<cudaError_t>(const float *, float *, int, cudaStream_t);
template short status<short>(const float *, float *, int, cudaStream_t);
template bool status<bool>(const float *, float *, int, cudaStream_t);
template float status<float>(const float *, float *, int, cudaStream_t);
void bad_launch(const float *x, float *y, cudaStream_t stream) {
    scale_kernel<<<1, 4096, 0, stream>>>(x, y, 1, 1);
}
size_t square_bytes(int n) { return n * sizeof(float); }
int square(void *temp, size_t bytes, const float *x, float *y, float a, int n, cudaStream_t s) {
    if (bytes < square_bytes(n)) return 1;
    scale(x, (float *)temp, a, n, s);
    scale((float *)temp, y, a, n, s);
    return 0;
}
struct Handle { float a; };
Handle *make_handle() { static Handle handle{7}; return &handle; }
void with_handle(Handle *handle, const float *x, float *y, int n, cudaStream_t stream) {
    scale(x, y, handle->a, n, stream);
}
void by_reference(const float *x, float &y) { y = *x; }
"""

CUB = """
#include <cub/device/device_scan.cuh>
size_t scan_bytes(int n) {
    size_t bytes = 0;
    cub::DeviceScan::InclusiveSum(nullptr, bytes, (const float *)nullptr, (float *)nullptr, n);
    return bytes;
}
cudaError_t scan(void *temp, size_t bytes, const float *x, float *y, int n, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveSum(temp, bytes, x, y, n, stream);
}
"""

LIKE_X = {"outputs": {"y": "x"}, "values": {"n": lambda x: count_of(x)}}
TWICE = "void twice(const float *x, float *y, int n) { while (n--) y[n] = 2 * x[n]; }"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def build(source, name="a.cu", **keywords):
        path = tmp_path_factory.mktemp("library") / name
        path.write_text(source)
        return kl.build(path, **keywords)

    return build


@pytest.fixture
def library(build, device):
    return build(SOURCE, device=device)


@pytest.mark.parametrize("name", ["scale", "stream_first", "no_stream"])
def test_values_and_gradients(framework, library, name):
    def backward(grad_y, a):
        return {"x": scale(grad_y, a)}

    scale = framework.declare(library[name], "x, y, a, n", backward=backward, **LIKE_X)
    compiled = framework.compile(lambda x: scale(x + 1, 2.0) + 1)
    for n in (3, 200):
        x = framework.array(range(n))
        assert scale(x, a=3.0).tolist() == list(range(0, 3 * n, 3))
        assert compiled(x).tolist() == list(range(3, 2 * n + 3, 2))
        assert framework.gradient(compiled, x).tolist() == [2] * n
    assert scale(framework.array([]), 1.0).tolist() == []


def test_a_changed_input_and_a_handle(framework, library):
    values = {"handle": library["make_handle"](), "n": count_of}
    operator = framework.declare(library["with_handle"], "handle, x, y, n", values=values)
    y = framework.array([0, 0])
    returned = operator(framework.array([1, 2]), y)
    assert (y if framework.name == "torch" else returned).tolist() == [7, 14]


@pytest.mark.parametrize(("type", "code"), [("cudaError_t", 2), ("short", -3)])
def test_a_status_must_be_zero(framework, library, type, code):
    status = framework.declare(library[f"status<{type}>"], "x, y, code", outputs={"y": "x"})
    assert status(framework.array([5]), 0).tolist() == [5]
    with framework.fails(kl.FunctionError, f"failed with the status {code}", "fix:"):
        status(framework.array([5]), code).tolist()


def test_exceptions_and_failed_launches(framework, library):
    x = framework.array([1])
    scale = framework.declare(library["scale"], "x, y, a, n", **LIKE_X)
    with framework.fails(kl.FunctionError, "threw std::domain_error: a is negative"):
        scale(x, -1.0).tolist()
    with framework.fails(kl.DeviceError, "4096"):
        framework.declare(library["bad_launch"], "x, y", outputs={"y": "x"})(x).tolist()
    with refused("argument 1 has the wrong element type"):
        scale(framework.array([1], "int32"), 1.0)
    assert scale(x, 2.0).tolist() == [2]


def declare_with_scratch(framework, function, params, measure, **keywords):
    return framework.declare(
        function,
        params,
        outputs={"y": "x"},
        scratch={"temp": lambda bytes: (bytes, "uint8")},
        values={"n": lambda x: count_of(x), "bytes": lambda n: measure(n)},
        **keywords,
    )


def test_scratch_is_neither_returned_nor_traced(framework, library):
    square = declare_with_scratch(
        framework,
        library["square"],
        "temp, bytes, x, y, a, n",
        library["square_bytes"],
        backward=lambda grad_y, a: {"x": grad_y * a * a},
    )
    compiled = framework.compile(lambda x: square(x, 3.0))
    assert compiled(framework.array([1, 2])).tolist() == [9, 18]
    if framework.name == "torch":
        with framework.module._dynamo.config.patch(error_on_recompile=True):
            assert compiled(framework.array([1] * 70)).tolist() == [9] * 70
        framework.module.library.opcheck(square, (framework.array([1, 2]).requires_grad_(), 2.0))
    assert framework.gradient(compiled, framework.array([1, 2])).tolist() == [9, 9]


@pytest.mark.parametrize("device", ["cpu"])
def test_mistakes(framework, library):
    for name, params, keywords, parts in [
        ("scale", "x, y, a, n", {"launch": 1}, ["makes its own launches", "leave out launch="]),
        ("scale", "x, y, a, n, stream", {}, ["its 4 parameters other than the stream"]),
        ("status<bool>", "x, y, code", {}, ["result would be lost", "received: bool", "fix:"]),
        ("status<float>", "x, y, code", {}, ["result would be lost", "received: float"]),
        ("scale", "x, y, a, n", {"scratch": {"y": 1}}, ["writes nothing"]),
        ("scale", "x, y, a, n", {"scratch": {"y": 1}, "outputs": {"y": 1}}, ["scratch too"]),
        ("scale", "x, y, a, n", {"backward": library["scale"]}, ["made an operator"]),
    ]:
        with refused("cannot make an operator of", *parts):
            framework.declare(library[name], params, **keywords)


@pytest.mark.parametrize("device", ["cpu"])
def test_plain_host_code_takes_host_arrays(framework, build, library):
    twice = framework.declare(build(TWICE, "a.cpp")["twice"], "x, y, n", **LIKE_X)
    assert twice(framework.array([1, 2])).tolist() == [2, 4]
    first = framework.declare(library["by_reference"], "x, y", outputs={"y": ()})
    assert first(framework.array([3, 4])).tolist() == 3


@pytest.mark.nvcc
@pytest.mark.parametrize("device", ["cpu"])
def test_code_for_a_gpu_refuses_host_arrays(framework, build):
    library = build(SOURCE, arch="sm_90")
    for name in ("scale", "no_stream"):
        scale = framework.declare(library[name], "x, y, a, n", **LIKE_X)
        with framework.fails(kl.ArgumentError, "arrays are on the host", 'device="cpu"'):
            scale(framework.array([1]), 1.0).tolist()
    with refused("parameter 2, which is a reference"):
        framework.declare(library["by_reference"], "x, y", outputs={"y": ()})


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_code_for_the_host_refuses_arrays_on_a_gpu(framework, build, library):
    x = framework.array([1])
    twice = framework.declare(build(TWICE, "a.cpp")["twice"], "x, y, n", **LIKE_X)
    with framework.fails(kl.ArgumentError, "arrays are on a GPU", "cudaStream_t parameter"):
        twice(x).tolist()
    scale = framework.declare(build(SOURCE, device="cpu")["scale"], "x, y, a, n", **LIKE_X)
    with framework.fails(kl.ArgumentError, "arrays are on a GPU", 'device="cuda"'):
        scale(x, 1.0).tolist()
    if framework.name == "torch":
        with refused("y is on another device"):
            framework.declare(library["scale"], "x, y, a, n")(x, x.cpu(), 1.0, 1)


def test_a_program_of_xla_keeps_its_library(build):
    framework = Framework("jax", "cpu")
    library = build.__wrapped__(TWICE.replace("2", "3"), "a.cpp")
    twice, x = framework.declare(library["twice"], "x, y, n", **LIKE_X), framework.array([[1], [2]])
    program = framework.compile(framework.module.vmap(twice)).lower(x).compile()
    del library, twice
    framework.module.clear_caches()
    gc.collect()
    assert program(x).tolist() == [[3], [6]]


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_cub(framework, build):
    library = build(CUB, device="cuda")
    scan = declare_with_scratch(
        framework, library["scan"], "temp, bytes, x, y, n", library["scan_bytes"]
    )
    compiled = framework.compile(lambda x: scan(x + 1) - 1)
    for n in (5, 1 << 20):
        x = framework.array(np.ones(n))
        assert scan(x).tolist() == list(range(1, n + 1))
        assert compiled(x).tolist() == list(range(1, 2 * n, 2))
    if framework.name == "torch":
        graph = framework.module.cuda.CUDAGraph()
        with framework.module.cuda.graph(graph):
            y = scan(x)
        x.fill_(3)
        graph.replay()
        assert y[-1].item() == 3 * n


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["scale", "no_stream"])
def test_the_work_is_ordered_with_a_side_stream(torch, build, name):
    function = build(SOURCE, device="cuda")[name]
    scale = Framework("torch", "cuda").declare(function, "x, y, a, n", **LIKE_X)
    x = torch.zeros(1 << 20, device="cuda")
    scale(x, 1.0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        x.fill_(1)
        assert scale(x, 2.0).sum().item() == 2 << 20
