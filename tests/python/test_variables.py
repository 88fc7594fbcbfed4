"""__device__ and __constant__ variables, on each device."""

import ctypes

import numpy as np
import pytest
from helpers import offline, refused

import kernlink as kl

SOURCE = """
namespace filter { __constant__ float weights[4] = {1, 2, 3, 4}; }
__device__ unsigned calls;
__global__ void total(float *out) {
    calls++;
    *out = filter::weights[0] + filter::weights[1] + filter::weights[2] + filter::weights[3];
}
template <int N> __global__ void add() { calls += N; }
"""


def total(module):
    out = np.zeros(1, "float32")
    module["total"][1, 1](out)
    return out[0]


def test_write_and_read(device):
    module, twin = (kl.compile(SOURCE, device=device) for _ in "12")
    weights = module.variable("filter::weights")
    assert weights.read("float32").tolist() == [1, 2, 3, 4]
    weights.write(np.array([10, 20], "float32"))
    assert (total(module), total(twin)) == (37, 10)
    assert module.variable("weights").read(np.uint8).view("float32").tolist() == [10, 20, 3, 4]
    calls = module.variable("calls")
    assert calls.read("uint32").tolist() == [1]
    for value in [np.uint32(5), ctypes.c_int(5), b"\5\0\0\0"]:
        calls.write(value)
        total(module)
        assert calls.read("int32").tolist() == [6]


def test_a_late_instantiation_shares_the_variables(device):
    module = kl.compile(SOURCE, device=device)
    calls, kernel = module.variable("calls"), module["add<10>"]
    module.variable("weights").write(np.ones(4, "float32"))
    kernel[1, 1]()
    assert total(module) == 4
    module["add<100>"][1, 1]()
    kernel[1, 1]()
    assert total(module) == 4
    assert calls.read("uint32")[0] == 122


@pytest.mark.parametrize("pointer", ["cursor = table", "cursor"])
def test_an_address_cannot_be_carried_over(device, pointer):
    source = f"""
        __device__ int table[4], *{pointer};
        __global__ void step(int *out) {{
            cursor = (cursor ? cursor : table) + 1;
            *out = cursor - table;
        }}
        template <int> __global__ void late() {{}}
    """
    module = kl.compile(source, device=device)
    out = np.zeros(1, "int32")
    module["step"][1, 1](out)
    with refused("late<1>", "cursor", "names=", error=kl.CompileError):
        module["late<1>"]
    module["step"][1, 1](out)
    assert out[0] == 2


def test_refusals():
    module = offline(SOURCE)
    weights = module.variable("weights")
    with refused("no variable weight ", "calls", error=kl.NotFoundError):
        module.variable("weight")
    with refused("filter::weights", "at most 16 bytes", "shape (5,)"):
        weights.write(np.zeros(5, "float32"))
    with refused("expected: float32", "received: float64"):
        weights.write(np.zeros(2))
    with refused("cannot read", "expected: float32", "received: int32"):
        weights.read("int32")
    with refused("contiguous"):
        weights.write(np.zeros(4, "float32")[::2])
    with refused("expected: an array", "received: float"):
        weights.write(1.0)
    for dtype in ["V3", "no such dtype", object]:
        with refused("cannot read"):
            weights.read(dtype)
