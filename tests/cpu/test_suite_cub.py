"""CUB's warp and block classes give the same values on the cpu device and on a GPU."""

import functools
import itertools
import math
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlink as kl

INITIAL, *ITEMS = (np.random.default_rng(0).integers(0, 2**32, (400, 2)) | [1, 0]).tolist()


@functools.cache
def load(device):
    return kl.load(Path(__file__).parent / "kernels/collectives.cu", device=device)


def then(a, b):
    return [a[0] * b[0] % 2**32, (a[1] * b[0] + b[1]) % 2**32]


def scan(maps, initial=None):
    """With an initial value, the result starts with it and has one more element."""
    return list(itertools.accumulate(maps, then, initial=initial))


def total(maps):
    return scan(maps)[-1]


def run(device, name, block, rows):
    out = np.zeros((rows, math.prod(block), 2), np.uint32)
    load(device)[name][1, block](np.array([INITIAL, *ITEMS], np.uint32), out)
    return out.tolist()


@pytest.mark.parametrize(("name", "block"), [("scan_raking", (5, 7, 2)), ("scan_warps", (48, 2))])
def test_block_scan(device, name, block):
    threads = math.prod(block)
    items = ITEMS[: 3 * threads]
    own = items[::3]
    first = scan(own, INITIAL)
    second = scan(own, first[-1])
    totals = [total(own)] * threads
    expected = [scan(own), totals, first[:-1], totals, first[1:], second[:-1]]
    for results in scan(items), scan(items, INITIAL)[:-1], scan(items, second[-1])[:-1]:
        expected += [results[::3], results[2::3]]
    assert run(device, name, block, 12) == expected


@pytest.mark.parametrize(("name", "block"), [("reduce_raking", (5, 7, 2)), ("reduce_warps", (70,))])
def test_block_reduce(device, name, block):
    items = ITEMS[:210]
    expected = [total(items[::3]), total(items[::3][:-5]), total(items)]
    assert [row[0] for row in run(device, name, block, 3)] == expected


@pytest.mark.parametrize(("lanes", "threads"), [(7, 7), (8, 64)])
def test_logical_warps(device, lanes, threads):
    out = run(device, f"warp_{lanes}", (threads,), 9)
    for first in range(0, threads, lanes):
        own = ITEMS[::3][first : first + lanes]
        whole, valid, heads, tails, *scans = (row[first : first + lanes] for row in out)
        assert [whole[0], valid[0]] == [total(own), total(own[:5])]
        assert [heads[0], heads[3]] == [total(own[:3]), total(own[3:])]
        assert [tails[0], tails[4]] == [total(own[:4]), total(own[4:])]
        seeded = scan(own, INITIAL)
        assert scans == [scan(own), [total(own)] * lanes, seeded[1:], seeded[:-1], [own[2]] * lanes]


# CRC-32 of the results on an H200 with CUDA 13.0. A failure on a GPU shows the value to record.
FLOAT_RESULTS = {
    "float_scan_raking": 4089323201,
    "float_scan_warps": 389672526,
    "float_reduce_commutative": 2935138875,
    "float_reduce_raking": 545107416,
    "float_reduce_warps": 3158771157,
}


@pytest.mark.parametrize("name", FLOAT_RESULTS)
def test_floats_are_summed_in_the_order_of_a_gpu(device, name):
    values = (np.arange(1, 400) * 7919 % 1009 / 7 - 70).astype(np.float32)
    out = np.zeros((12, 96), np.float32)
    load(device)[name][1, 96](values, out)
    defined = out[:6] if "scan" in name else out[:2, 0]  # for arrays, versions of CUB differ
    assert zlib.crc32(defined.tobytes()) == FLOAT_RESULTS[name]


def test_tiles_with_a_running_prefix(device):
    values = np.arange(700, dtype=np.int32) % 13
    out, striped = np.full(768, -1, np.int32), np.zeros((64, 4), np.int32)
    load(device)["running_sum"][1, 64](values, out, striped, values.size)
    assert_array_equal(out, [*(values.cumsum() - values), *[-1] * 68])
    assert_array_equal(striped.T.ravel(), values[:256])


def test_extremes_in_a_smaller_block(device):
    values, out = (np.arange(96, dtype=np.int32) + 5) % 41, np.zeros(3, np.int32)
    load(device)["extremes"][1, 96](values, out)
    assert out.tolist() == [40, 36, 0]


def test_only_thread_0_gets_the_total():
    out = np.zeros(64, np.int32)
    load("cpu")["ones"][1, 64](out)
    assert np.flatnonzero(out == 64).tolist() == [0]


@pytest.mark.parametrize(
    ("threads", "message"),
    [(32, r"lacks some of its threads at .*collectives\.cu:\d+"), (96, "does not have the shape")],
)
def test_a_block_of_the_wrong_size_is_an_error(threads, message):
    with pytest.raises(kl.DeviceError, match=message):
        load("cpu")["ones"][1, threads](np.zeros(96, np.int32))


def test_an_operator_that_lets_other_threads_run():
    source = """#include <cub/block/block_scan.cuh>
    __global__ void k(int *x, volatile int *zero) {
        __shared__ cub::BlockScan<int, 64>::TempStorage storage;
        auto add = [=](int a, int b) { return a + b + *zero; };
        cub::BlockScan<int, 64>(storage).InclusiveScan(x[threadIdx.x], x[threadIdx.x], add);
    }"""
    x = np.ones(64, "int32")
    kl.compile(source, device="cpu")["k"][1, 64](x, np.zeros(1, "int32"))
    assert x.tolist() == list(range(1, 65))
