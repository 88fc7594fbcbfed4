"""thrust::complex, libcu++ and the 8-bit types give the values worked out here, on both devices."""

import functools
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlink as kl

KERNELS = Path(__file__).parent / "kernels"
TEMPLATES = {"complex": ["operations<float>", "operations<double>"]}


@functools.cache
def load(name, device, check=None):
    return kl.load(
        KERNELS / f"{name}.cu", names=TEMPLATES.get(name, []), device=device, check=check
    )


# thrust::complex


def complex_rows(a, b, scale):
    r = b.real
    assigned = (((a + b) * b - r) / scale * 2 + 1) / r - a
    rows = [a + b, a - b, a * b, a / b, a + r, r - a, a * r, r / a, a / r, -a, a, assigned]
    rows += [r + 1j * a.real, 2 * a, a / 2, a.conj(), abs(a), np.angle(a), abs(a) ** 2, a]
    names = "exp log log10 sqrt sin cos tan sinh cosh tanh"
    names += " arcsin arccos arctan arcsinh arccosh arctanh"
    rows += [getattr(np, name)(a) for name in names.split()]
    rows += [a**b, a**r, r**a, a**2, r * np.exp(1j * a.imag), a * 1j, np.full(len(a), 3 + 3j)]
    return np.transpose(rows)


@pytest.mark.parametrize("dtype, tolerance", [(np.complex64, 2e-5), (np.complex128, 1e-13)])
def test_thrust_complex(device, dtype, tolerance):
    parts = np.random.default_rng(0).standard_normal((4, 100))
    a = (parts[0] + 1j * parts[1]).astype(dtype)
    b = (abs(parts[2]) + 0.1 + 1j * parts[3]).astype(dtype)
    out = np.zeros((100, 43), dtype)
    load("complex", device)["operations"][100, 1](a, b, 1 + 2j, out)
    expected = complex_rows(a.astype(complex), b.astype(complex), 1 + 2j)
    assert_allclose(out, expected, rtol=tolerance, atol=tolerance)


def test_thrust_complex_at_the_ends_of_its_range(device):
    a = np.array([3e30 + 4e30j, 3e-30 + 4e-30j, complex(-4, 0.0), complex(-4, -0.0)], np.complex64)
    out = np.zeros((4, 43), np.complex64)
    kernel = load("complex", device)["operations<float>"]
    kernel[4, 1](a, a.conj(), 1, out)
    quotient, size, root = out[:, 3], out[:, 16], out[:, 23]
    assert_allclose(quotient, [-0.28 + 0.96j, -0.28 + 0.96j, 1, 1], rtol=1e-6)
    assert_allclose(size, [5e30, 5e-30, 4, 4], rtol=1e-6)
    assert root[2:].tolist() == [2j, -2j]
    with pytest.raises(TypeError, match="complex64"):
        kernel[4, 1](a.astype(np.complex128), a, 1, out)


# The 8-bit types

FP8 = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


def finite_values(name):
    values = np.arange(128, dtype=np.uint8).view(FP8[name]).astype(float)
    return values[np.isfinite(values)]


def to_fp8(x, name, saturates):
    """The nearest code, or the even one of two. The code after the last is NaN or infinity."""
    values = finite_values(name)
    values = np.append(values, 2 * values[-1] - values[-2])
    edges = (values[1:] + values[:-1]) / 2
    below, above = (np.searchsorted(edges, abs(x), side) for side in ("left", "right"))
    code = np.minimum(np.where(below % 2, above, below), len(edges) - saturates)
    return np.where(np.isnan(x), 0x7F, code | np.signbit(x) << 7)


@pytest.mark.parametrize("name", FP8)
def test_rounding_to_fp8(device, name):
    values = finite_values(name)
    edges = np.append(values[1:] + values[:-1], 3 * values[-1] - values[-2]) / 2
    near = [edges * (1 + sign * 2.0**-bits) for sign in (1, -1) for bits in (7, 10, 23, 52)]
    x = np.concatenate([values, edges, *near, [1e-300, 1e-40, 1e6, 1e18, np.inf]])
    x = np.concatenate([x, -x, [-np.nan]])
    out = np.zeros((len(x), 29), np.uint8)
    load("fp8", device)[f"to_{name}"][len(x), 1](x, out)
    with np.errstate(over="ignore"):
        single = x.astype(np.float32)
        sources = [x, single, single.astype(np.float16), single.astype(ml_dtypes.bfloat16)]
    free, bounded = ([to_fp8(s.astype(float), name, mode) for s in sources] for mode in (0, 1))
    free[0][-1] = bounded[0][-1] = {"e4m3": 0xFF, "e5m2": 0xFE}[name]  # a double's NaN is kept
    whole = to_fp8(np.trunc(np.nan_to_num(x, nan=-1e18)) + 0.0, name, 1)
    assert_array_equal(out.T, 2 * free + 5 * bounded + [whole])


@pytest.mark.parametrize("name", FP8)
def test_every_fp8_value(device, name):
    x = np.arange(256, dtype=np.uint8).view(FP8[name])
    reals, integers = np.zeros((256, 7)), np.zeros((256, 12), np.int64)
    load("fp8", device)[f"from_{name}"][256, 1](x, reals, integers)
    with np.errstate(invalid="ignore"):
        values = x.astype(float)
    assert_array_equal(reals.T, 7 * [values])
    is_nan = np.isnan(values)
    half = np.where(is_nan, 0x7FFF, values.astype(np.float16).view(np.uint16))
    single = np.where(is_nan, 0x7FFFFFFF, values.astype(np.float32).view(np.uint32))
    assert_array_equal(integers.T[:4], [half, half, single, values != 0])
    for column, code in zip(integers.T[4:], "bBhHiIqQ", strict=True):
        limits = np.iinfo(code)
        of_nan = {"q": -(2**63), "Q": 2**63}.get(code, 0)
        clamped = [min(max(v, limits.min), limits.max) for v in values.tolist()]
        assert column.astype(code).tolist() == [int(v) if v == v else of_nan for v in clamped]


# libcu++


def test_atomics_across_a_grid(device):
    x = np.random.default_rng(0).integers(-1000, 1000, 31 * 64, np.int32)
    counts, reals, small = np.zeros(6, np.int32), np.zeros(3), np.zeros(4, np.uint8)
    load("libcudacxx", device)["totals"][31, 64](x, counts, reals, small)
    assert counts.tolist() == [
        x.sum(),
        x.min(),
        x.max(),
        np.bitwise_xor.reduce(x),
        -len(x),
        x.sum(),
    ]
    assert reals.tolist() == [x.sum(), x.min(), x.max()]
    assert small.tolist() == [0, len(x) % 256, 0, 0]


def test_what_atomic_operations_return(device):
    out = np.zeros(20, np.int32)
    load("libcudacxx", device)["results"][1, 1](out)
    assert out.tolist() == [12, 12, 10, 10, 10, 11, 11, 0, -3, 1, 1, 3, 2, 5, 6, 5, 42, 5, 7, 8]


def test_threads_wait_for_each_other_on_atomics(device):
    order, guarded, places = (np.zeros(n, np.int32) for n in (65, 1, 64))
    load("libcudacxx", device)["take_turns"][1, 64](order, guarded, places)
    assert order.tolist() == list(range(64, -1, -1))
    assert guarded[0] == 64
    assert sorted(places) == list(range(0, 128, 2))


@pytest.mark.parametrize("verb", ["read", "update"])
def test_check_sees_an_atomic_access(verb):
    touch = load("libcudacxx", "cpu", check=True)["touch"]
    touch[1, 1](np.zeros(4, np.int32), 3, verb == "update")
    with pytest.raises(
        kl.DeviceError, match=f"atomic {verb} of 4 bytes at index 4 is outside argument 1"
    ):
        touch[1, 1](np.zeros(4, np.int32), 4, verb == "update")


def test_span(device):
    out = np.zeros(11, np.int32)
    load("libcudacxx", device)["spans"][1, 1](np.arange(24, dtype=np.int32), out)
    assert out.tolist() == [276, 6, 9, 9, 86, 45, 3, 3, 23, 12, 1]


def test_mdspan(device):
    x = np.arange(24, dtype=np.int32)
    cube, left = x.reshape(2, 3, 4), x.reshape(4, 6, order="F")
    views = [left, [0, 5, 10, 1, 6, 11], cube[1], cube[:, 2, 1:3], left[:, 2:4], left[1::2, ::4]]
    expected = np.concatenate([*views, [21, 23, 14, 24, 12, 4, 12, 0, 1, 1]], axis=None)
    out = np.zeros(len(expected), np.int32)
    load("libcudacxx", device)["views"][1, 1](x, out)
    assert_array_equal(out, expected)


def test_limits_of_the_16_bit_types(device):
    out = np.zeros((2, 10))
    load("libcudacxx", device)["limits"][1, 1](out)
    for found, dtype in zip(out, [np.float16, ml_dtypes.bfloat16], strict=True):
        of = ml_dtypes.finfo(dtype)
        expected = [of.max, of.min, of.tiny, of.eps, of.smallest_subnormal, np.inf, np.nan]
        expected += [of.nmant + 1, of.minexp + 1, of.maxexp]
        assert_array_equal(found, [float(value) for value in expected])
