"""Kernels and declarations that the PyTorch and JAX tests share."""

import functools
import importlib
import itertools

import numpy as np
import pytest
from helpers import ROOT, refused

import kernlink as kl

SOURCE = """
struct Affine { float a, b; };
#define EACH(i, n) int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)
template <class T> __global__ void axpy(T a, const T *__restrict__ x, T y[], long n) {
    EACH(i, n) y[i] += a * x[i];
}
__global__ void shift(const float *x, const float *bias, float *y, int n, bool flip) {
    EACH(i, n) y[i] = (flip ? -x[i] : x[i]) + (bias ? *bias : 0);
}
__global__ void histogram(const int *x, int *counts, int n, int bins) {
    EACH(i, n) atomicAdd(counts + x[i] % bins, 1);
}
__global__ void affine(const float *x, double *y, int *calls, Affine f, int n) {
    EACH(i, n) y[i] = f.a * x[i] + f.b;
    if (i == 0) ++*calls;
}
__global__ void total(const float *x, float *sum, int n) { EACH(i, n) atomicAdd(sum, x[i]); }
template <class T> __global__ void times(const T *a, const T *b, T *y, int n) {
    EACH(i, n) y[i] = a[i] * b[i];
}
__global__ void look(const float *x) {}"""


@functools.cache
def kernels(device):
    return kl.compile(SOURCE, device=device)


@functools.cache
def rmsnorm_kernels(device):
    return kl.load(ROOT / "examples/rmsnorm.cu", device=device)


def count_of(x):
    return x.size if isinstance(x.size, int) else x.numel()


def declare_rmsnorm(declare, device):
    """declare takes a name, and then what kernlink.jax.call does."""
    by_rows = {
        "values": {"width": lambda x: x.shape[-1]},
        "launch": lambda x, width: (count_of(x) // width, 32),
    }
    backward = declare(
        "rmsnorm_backward",
        rmsnorm_kernels(device)["rmsnorm_backward"],
        "grad_y, x, w, scale, grad_x, grad_w, width",
        outputs={"grad_x": "x", "grad_w": "w"},
        zeroed=["grad_w"],
        **by_rows,
    )
    return declare(
        "rmsnorm",
        rmsnorm_kernels(device)["rmsnorm"],
        "x, w, y, scale, width, eps",
        outputs={"y": "x", "scale": lambda x: x.shape[:-1]},
        backward=backward,
        no_grad=["scale"],
        **by_rows,
    )


def declare_axpy(declare, device):
    values = {"n": lambda x: count_of(x)}
    return declare("axpy", kernels(device)["axpy"], "a, x, y, n", values=values)


def declare_shift(declare, device, **keywords):
    keywords = {"outputs": {"y": "x"}, "values": {"n": lambda y: count_of(y)}, **keywords}
    return declare("shift", kernels(device)["shift"], "x, bias, y, n, flip", **keywords)


def declare_histogram(declare, device):
    return declare(
        "histogram",
        kernels(device)["histogram"],
        "x, counts, n, bins",
        outputs={"counts": lambda bins: bins},
        values={"n": count_of},
        zeroed=["counts"],
        launch=lambda n, block=64: {"threads": n, "block": block},
    )


def declare_total(declare, device):
    keywords = {"outputs": {"sum": ()}, "zeroed": ["sum"], "values": {"n": count_of}}
    return declare("total", kernels(device)["total"], "x, sum, n", **keywords)


def declare_square(declare, device):
    """Its backward uses an output that is declared constant, and is not."""
    source = "__global__ void k(const float *x, float *y, float *t) { *y = *x * *x, *t = 2 * *x; }"
    keywords = {"outputs": {"y": "x", "twice": "x"}, "no_grad": ["twice"], "launch": (1, 1)}
    keywords["backward"] = lambda grad_y, twice: {"x": grad_y * twice}
    return declare("square", kl.compile(source, device=device)["k"], "x, y, twice", **keywords)


def declare_times(declare, device):
    """It is its own backward, to any order."""

    def backward(grad_y, a, b):
        return {"a": times(grad_y, b), "b": times(grad_y, a)}

    keywords = {"outputs": {"y": "a"}, "values": {"n": lambda a: count_of(a)}, "backward": backward}
    times = declare("times", kernels(device)["times"], "a, b, y, n", **keywords)
    return times


class Framework:
    """What a test needs of PyTorch or JAX, so that it can be written once for both."""

    def __init__(self, name, device):
        self.name, self.device = name, device
        self.module = pytest.importorskip(name)
        self._face = importlib.import_module(f"kernlink.{name}")

    def declare(self, *arguments, **keywords):
        if self.name == "jax":
            return self._face.call(*arguments, **keywords)
        return self._face.op(f"tested::made{next(_numbers)}", *arguments, **keywords)

    def array(self, values, dtype="float32", device=None):
        values, device = np.array(values, dtype), device or self.device
        if self.name == "jax":
            return self.module.device_put(values, self.module.devices(device)[0])
        return self.module.from_numpy(values).to(device)

    def compile(self, function):
        if self.name == "jax":
            return self.module.jit(function)
        return self.module.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")

    def gradient(self, function, x):
        if self.name == "jax":
            return self.module.grad(lambda x: function(x).sum())(x)
        x = x.clone().requires_grad_()
        return self.module.autograd.grad(function(x).sum(), x)[0]

    def fails(self, error, *parts):
        """XLA reports what goes wrong as it runs with an exception of its own."""
        return refused(*parts, error=Exception if self.name == "jax" else error)


_numbers = itertools.count()


@pytest.fixture(params=["torch", "jax"])
def framework(request, device):
    found = Framework(request.param, device)
    yield found
    if found.name == "torch":
        found.module.compiler.reset()
