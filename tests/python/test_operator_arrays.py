"""The shapes of an operator's inputs and the first values of its outputs, in PyTorch and JAX."""

import functools
import math

import numpy as np
import pytest
from helpers import refused
from operator_lab import Framework, count_of, framework  # noqa: F401

import kernlink as kl

# ruff: noqa: F811
pytestmark = pytest.mark.frameworks

SOURCE = """
__global__ void add(const float *x, const float *b, float *y, int n, int width) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] + (b ? b[i % width] : 0);
}
template <class T> __global__ void raise_first(const T *x, const T *other, T *y) {
    if (*x > *y) *y = *x;
}"""


@functools.cache
def kernels(device):
    return kl.compile(SOURCE, device=device)


def declare_add(framework, shapes, **keywords):
    values = {"n": lambda x: count_of(x), "width": lambda x: x.shape[1]}
    keywords = {"outputs": {"y": "x"}, "values": values, "shapes": shapes, **keywords}
    return framework.declare(kernels(framework.device)["add"], "x, b, y, n, width", **keywords)


def declare_raise(framework, first, **keywords):
    keywords = {"outputs": {"y": "x"}, "values": {"y": first}, "launch": (1, 1), **keywords}
    return framework.declare(kernels(framework.device)["raise_first"], "x, other, y", **keywords)


@pytest.mark.parametrize("of_b", [4, [4], (None,), lambda width: width, lambda y: y.shape[1:]])
def test_shapes_are_checked_at_each_call(framework, of_b):
    add = declare_add(framework, {"x": (None, None), "b": of_b})
    x, b = framework.array(np.ones((2, 4))), framework.array(range(4))
    assert add(x, b).tolist() == [[1, 2, 3, 4]] * 2
    assert add(x, None).tolist() == x.tolist()
    with refused("cannot run add: b has the wrong shape", "received: (2, 4)", "fix:"):
        add(x, x)
    with refused("x has the wrong shape", "expected: (any, any)", "received: (4,)"):
        add(b, b)  # before the function for width could fail


def test_shapes_are_checked_while_tracing(framework):
    add = declare_add(framework, {"b": "x"})
    compiled = framework.compile(lambda x, b: add(x, b))
    for shape in [(2, 3), (5, 4)]:
        x = framework.array(np.ones(shape))
        assert compiled(x, x + 1).tolist() == (3 * x).tolist()
    for b in (x[0], x[:3], x[:, :2]):
        with refused("b has the wrong shape", "as x has", error=Exception):
            compiled(x, b)
    with refused("b has the wrong shape", "expected: (5, 4)"):
        if framework.name == "jax":
            framework.module.eval_shape(add, x, x[0])
        else:
            add(x.to("meta"), x[0].to("meta"))


def test_dynamic_shapes_stay_dynamic(torch):
    add = declare_add(Framework("torch", "cpu"), {"x": (None, None), "b": lambda width: width})

    def masked(x, b):
        return add(x, b[b > 0])

    with torch._dynamo.config.patch(error_on_recompile=True, capture_dynamic_output_shape_ops=True):
        for function in (lambda x, b: add(x, b), masked):
            compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
            for rows, width in [(2, 3), (5, 7)]:
                assert (
                    compiled(torch.ones(rows, width), torch.ones(width)).sum() == 2 * rows * width
                )
        with pytest.raises((RuntimeError, kl.ArgumentError)):
            compiled(torch.ones(2, 3), torch.tensor([1.0, 0, 1]))
    torch.compiler.reset()


def test_shapes_are_in_the_key_of_torchs_caches(torch):
    from kernlink import _compile_key

    digests = set()
    for length in (3, 4):
        name = declare_add(Framework("torch", "cpu"), {"b": length}).name()
        _compile_key._update_digest(name)
        digests.add(_compile_key._digests[name])
    assert len(digests) == 2


def test_a_first_value(framework):
    def lowest(y):
        return -128 if "int8" in str(y.dtype) else np.float32(-math.inf)

    for first, dtype, rest in [
        (-math.inf, "float32", -math.inf),
        (-9, "int32", -9),
        (lowest, "int8", -128),
        (lowest, "float32", -math.inf),
    ]:
        operator, x = declare_raise(framework, first), framework.array([-5, 1, 2], dtype)
        assert operator(x, x).tolist() == [-5, rest, rest]
    assert framework.compile(lambda x: operator(x, x))(x).tolist() == [-5, rest, rest]


def test_an_output_starts_as_a_copy(framework):
    def backward(grad_y):
        return {"other": 2 * grad_y}

    operator = declare_raise(framework, "other", backward=backward)
    x, other = framework.array([9, 9, 9]), framework.array([1, 2, 3])
    compiled = framework.compile(lambda other: operator(x, other))
    for function in (lambda other: operator(x, other), compiled):
        assert function(other).tolist() == [9, 2, 3]
        assert other.tolist() == [1, 2, 3]
        assert framework.gradient(function, other).tolist() == [2, 2, 2]
    with refused("other has the wrong shape", "expected: (3,), as y has"):
        operator(x, other[:1])
    with refused("y starts as a copy of other, which is None"):
        operator(x, None)


@pytest.mark.parametrize("device", ["cpu"])
def test_mistakes(framework):
    for shapes, part in [
        ({"y": 1}, "shapes asks for 'y'\n  expected: one of x, b"),
        ({"b": "n"}, "the shape of b asks for 'n'"),
        ({"b": lambda size: size}, "the shape of b asks for 'size'"),
        (["b"], "shapes must be a dict"),
    ]:
        with refused("cannot make an operator of add", part):
            declare_add(framework, shapes)
    with refused("the first value of y asks for 'y'"):
        declare_raise(framework, "y")
    with refused("cannot be zeroed too"):
        declare_raise(framework, 1, zeroed=["y"])
    x = framework.array([[1]])
    for wrong in (1.5, None, ("x", 1), lambda x: x):
        with refused("shapes is wrong for b"):
            declare_add(framework, {"b": wrong})(x, x[0])
    for first, dtype in [
        (-math.inf, "int32"),
        (math.nan, "int32"),
        (0.5, "int32"),
        (-1, "uint8"),
        (128, "int8"),
        (1j, "float32"),
        (lambda x: x, "float32"),
    ]:
        x = framework.array([1], dtype)
        with refused("the first value of y is wrong", f"a number that {dtype} can hold"):
            declare_raise(framework, first)(x, x)


def test_a_first_value_must_fit_a_floating_dtype(framework):
    x = framework.array([1.0])
    assert declare_raise(framework, -math.inf)(x, x).tolist() == [1]
    with refused("a number that float32 can hold", "-1e+39"):
        declare_raise(framework, -1e39)(x, x)


def test_a_dtype_is_read_in_any_spelling_or_refused(framework):
    x = framework.array([1.0])
    for dtype in np.single, "single":
        assert declare_raise(framework, 0, outputs={"y": ("x", dtype)})(x, x).tolist() == [1]
    for dtype in "flaot32", ">f4", "sum":
        with refused("the output y has an unknown dtype"):
            declare_raise(framework, 0, outputs={"y": ("x", dtype)})(x, x)
