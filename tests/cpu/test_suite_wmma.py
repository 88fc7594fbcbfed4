"""The warp matrix functions give the same values on the cpu device and on a GPU."""

import functools
import zlib
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import kernlink as kl

# The shape, the two types, whether a is by rows, and the CRC-32 of what the lanes held on an H200.
# A failure on a GPU shows the value to record.
PRODUCTS = {
    "half_16x16": ((16, 16, 16), np.float16, np.float32, True, 683897801),
    "half_8x32": ((8, 32, 16), np.float16, np.float16, False, 3921916137),
    "bfloat_32x8": ((32, 8, 16), bfloat16, np.float32, True, 2385609744),
    "char_16x16": ((16, 16, 16), np.int8, np.int32, True, 2377186052),
    "tf32_16x16": ((16, 16, 8), np.float32, np.float32, False, 3871054767),
    "double_8x8": ((8, 8, 4), np.float64, np.float64, True, 2518888919),
}


@functools.cache
def load(device):
    return kl.load(Path(__file__).parent / "kernels/matrices.cu", device=device)


@pytest.mark.parametrize("name", PRODUCTS)
def test_product_and_the_elements_of_each_lane(device, name):
    (m, n, k), operand, total, by_rows, recorded = PRODUCTS[name]
    a, b, c = (np.arange(3 * 1024) ** 2 * 7919 % 10007 % 15 - 7).reshape(3, 32, 32)
    expected = np.zeros((32, 32))
    expected[:m, :n] = 2 * (a[:m, :k] @ b[:k, :n] + c[:m, :n])
    first, second = "CF" if by_rows else "FC"
    d, held = np.zeros(1024, total), np.zeros((3, 32, 16))
    operands = a.ravel(first).astype(operand), b.ravel(second).astype(operand)
    load(device)[name][1, 32](*operands, c.ravel(second).astype(total), d, held)
    assert_array_equal(d, expected.ravel(first))
    assert zlib.crc32(held.tobytes()) == recorded


def test_lanes_meet_at_loads_and_stores(device):
    out = np.zeros(64, np.float32)
    load(device)["through_shared"][1, 64](out, 16, 24)
    assert out.tolist() == [16.5] * 32 + [64.5] * 32


def test_saturation_and_rounding_to_tf32(device):
    sums = np.zeros(2, np.int32)
    values = np.resize(np.float32([1 + 2**-11, -1 - 2**-11, 1 + 2**-12, np.inf]), 32)
    load(device)["edges"][1, 32](sums, values)
    assert sums.tolist() == [8 - 2**31, 2**31 - 1]
    assert values[:4].tolist() == [1 + 2**-10, -1 - 2**-10, 1, np.inf]


@pytest.mark.parametrize(
    ("threads", "offset", "ldm", "message"),
    [
        (32, 4, 16, r"tile is misaligned at .*matrices\.cu:\d+"),
        (32, 0, 20, "bad ldm"),
        (48, 0, 16, "lacks some lanes"),
    ],
)
def test_misuse_is_an_error(threads, offset, ldm, message):
    with pytest.raises(kl.DeviceError, match=message):
        load("cpu")["through_shared"][1, threads](np.zeros(64, np.float32), offset, ldm)
