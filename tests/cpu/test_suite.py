"""The kernels of tests/cpu/kernels give NumPy's answers, on the cpu device and on a GPU."""

import functools
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import kernlink as kl

KERNELS = Path(__file__).parent / "kernels"
TEMPLATES = {
    "maps": [
        "ops::power<double, 3>",
        "ops::power<int, 5>",
        "gelu<float>",
        "gelu<__half>",
        "gelu<__nv_bfloat16>",
    ],
    "tiles": ["matmul<16>", "bitonic_sort<double>", "bitonic_sort<short>"],
    "reductions": [
        "tree_sum<int>",
        "tree_sum<double>",
        "layer_norm<__half>",
        "layer_norm<__nv_bfloat16>",
    ],
    "groups": [f"tile_operations<{size}>" for size in (4, 16, 32, 64)],
}


@functools.cache
def load_module(name, device, check=None):
    return kl.load(KERNELS / f"{name}.cu", names=TEMPLATES[name], device=device, check=check)


@pytest.fixture
def load(device):
    return functools.partial(load_module, device=device)


def reals(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int32, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


# Maps


def test_saxpy(load):
    x, y = reals(1000), reals(1000, seed=1)
    expected = 2.5 * x + y
    load("maps")["saxpy"].over(1000)(2.5, x, y, 1000)
    assert_allclose(y, expected, atol=1e-5)


def test_grid_stride_template(load):
    for name, x, power in [
        ("double, 3", reals(5000, dtype=np.float64), 3),
        ("int, 5", integers(-9, 9, 5000), 5),
    ]:
        out = np.zeros_like(x)
        load("maps")[f"ops::power<{name}>"][3, 50](x, out, x.size)
        assert_allclose(out, x**power, rtol=1e-14)


def test_vector_types(load):
    a, b, out = reals(300, 4), reals(300, 4, seed=1), np.zeros((300, 4), np.float32)
    load("maps")["add_vectors"].over(300)(a, b, out, 300)
    assert_array_equal(out, a + b)


def test_grayscale(load):
    image, out = integers(0, 256, 37, 53, 4, dtype=np.uint8), np.zeros((37, 53), np.uint8)
    load("maps")["grayscale"][(4, 5), (16, 8)](image, out, 53, 37)
    assert_array_equal(out, image @ [77, 150, 29, 0] >> 8)


def test_three_dimensions(load):
    out = np.zeros((4 * 7, 3 * 3, 2 * 5), np.int32)
    load("maps")["coordinates"][(2, 3, 4), (5, 3, 7)](out)
    z, y, x = np.indices(out.shape)
    assert_array_equal(out, z * 10000 + y * 100 + x)


def test_gelu(load):
    for name, dtype, tolerance in [
        ("float", np.float32, 1e-5),
        ("__half", np.float16, 1e-3),
        ("__nv_bfloat16", bfloat16, 1e-2),
    ]:
        x, out = reals(999, dtype=dtype), np.zeros(999, dtype)
        load("maps")[f"gelu<{name}>"].over(999)(x, out, 999)
        x = x.astype(float)
        expected = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
        assert_allclose(out.astype(float), expected, rtol=tolerance, atol=1e-5)


def test_half_pairs(load):
    x, y = reals(512, dtype=np.float16), reals(512, dtype=np.float16, seed=1)
    expected = (1.5 * x.astype(float) + y).astype(np.float16)
    load("maps")["axpy_pairs"].over(256)(1.5, x, y, 256)
    assert_array_equal(y, expected)


def test_threads_change_their_parameters(load):
    values, steps = np.arange(1, 101, dtype=np.int64), np.zeros(100, np.int32)
    load("maps")["collatz"][1, 100](values, steps, 50)
    expected = np.zeros(100, int)
    for _ in range(50):
        expected += values != 1
        values = np.where(values == 1, 1, np.where(values & 1, 3 * values + 1, values // 2))
    assert_array_equal(steps, expected)


def test_struct_by_value(load):
    layout = np.dtype([("scale", "f8"), ("shift", "f4", 3), ("axis", "i4")])
    points = reals(77, 3)
    expected = points * [3, 1, 1] + [20, 0, 0]
    load("maps")["transform"].over(77)(np.array([(3, (10, 20, 30), 1)], layout)[0], points, 77)
    assert_allclose(points, expected, rtol=1e-6)


def test_constant_and_device_variables(load):
    module, coefficients, x = load("maps"), reals(5, seed=1), reals(700)
    module.variable("coefficients").write(coefficients)
    module.variable("evaluations").write(np.array([5], np.uint64))
    out = np.zeros_like(x)
    module["polynomial"].over(700)(x, out, 700)
    assert_allclose(out, np.polyval(coefficients.astype(float), x), rtol=1e-4, atol=1e-4)
    assert module.variable("evaluations").read(np.uint64).item() == 705


def test_recursion_and_function_pointers(load):
    a, b, out = integers(1, 99, 64), integers(1, 99, 64, seed=1), np.zeros(64, np.int32)
    load("maps")["dispatch"][1, 64](a, b, out)
    assert_array_equal(out, np.where(np.arange(64) % 2, a + b, np.gcd(a, b)))


def test_binary_search(load):
    table, keys, out = np.sort(reals(1000)), reals(333, seed=1), np.zeros(333, np.int32)
    load("maps")["search"].over(333)(table, 1000, keys, out, 333)
    assert_array_equal(out, np.searchsorted(table, keys))


def test_stencil(load):
    u = reals(9, 14, 21, dtype=np.float64)
    out = np.zeros_like(u)
    load("maps")["stencil3d"][(3, 4, 3), (8, 4, 4)](u, out, 21, 14, 9)
    expected = sum(np.roll(u, step, axis) - u for step in (1, -1) for axis in range(3))
    assert_allclose(out, np.pad(expected[1:-1, 1:-1, 1:-1], 1), atol=1e-12)


# Shared memory


def test_tiled_matmul(load):
    a, b, c = reals(50, 70), reals(70, 33, seed=1), np.zeros((50, 33), np.float32)
    load("tiles")["matmul<16>"][(3, 4), (16, 16)](a, b, c, 50, 33, 70)
    assert_allclose(c, a.astype(float) @ b, atol=1e-4)


def test_register_tiled_matmul(load):
    a, b, c = reals(96, 96), reals(96, 96, seed=1), np.zeros((96, 96), np.float32)
    load("tiles")["matmul_registers"][(3, 3), 64](a, b, c, 96)
    assert_allclose(c, a.astype(float) @ b, atol=1e-4)


def test_transpose(load):
    x, out = integers(0, 9999, 70, 100), np.zeros((100, 70), np.int32)
    load("tiles")["transpose"][(4, 3), (32, 8)](x, out, 70, 100)
    assert_array_equal(out, x.T)


def test_convolution(load):
    image, weights, out = reals(45, 60), reals(5, 5, seed=1), np.zeros((41, 56), np.float32)
    load("tiles")["convolve"][(4, 3), (16, 16), 20 * 20 * 4](image, 45, 60, weights, 5, out)
    windows = np.lib.stride_tricks.sliding_window_view(image.astype(float), (5, 5))
    assert_allclose(out, (windows * weights).sum((2, 3)), atol=1e-4)


def test_game_of_life(load):
    boards = integers(0, 2, 5, 16, 16, dtype=bool)
    expected = boards.copy()
    load("tiles")["life"][5, (16, 16)](boards, 7)
    for _ in range(7):
        near = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]
        count = sum(np.roll(expected, shift, (1, 2)).astype(int) for shift in near)
        expected = (count == 3) | (expected & (count == 2))
    assert_array_equal(boards, expected)


def test_n_body(load):
    bodies, forces = reals(256, 4), np.zeros((256, 3), np.float32)
    load("tiles")["gravity"][4, 64, 64 * 16](bodies, forces, 256)
    apart = bodies[None, :, :3].astype(float) - bodies[:, None, :3]
    pull = bodies[:, 3] / ((apart**2).sum(2) + 0.1) ** 1.5
    assert_allclose(forces, (apart * pull[..., None]).sum(1), atol=1e-3)


def test_fft(load):
    data = reals(3, 512).view(np.complex64)
    expected = np.fft.fft(data.astype(complex))
    load("tiles")["fft"][3, 128](data.view(np.float32))
    assert_allclose(data, expected, atol=1e-3)


def test_bitonic_sort(load):
    for name, rows in [
        ("double", reals(3, 1024, dtype=np.float64)),
        ("short", integers(-999, 999, 5, 64, dtype=np.int16)),
    ]:
        expected = np.sort(rows)
        load("tiles")[f"bitonic_sort<{name}>"][len(rows), rows.shape[1], rows[0].nbytes](rows)
        assert_array_equal(rows, expected)


def test_odd_even_sort(load):
    x = integers(0, 999, 100)
    expected = np.sort(x)
    load("tiles")["odd_even_sort"][1, 100](x)
    assert_array_equal(x, expected)


def test_large_dynamic_shared_memory(load):
    x = np.arange(15000, dtype=np.int32)
    load("tiles")["reverse_large"][1, 256, x.nbytes](x, x.size)
    assert_array_equal(x, np.arange(15000)[::-1])


# Reductions, scans and atomics


def test_tree_reduction(load):
    for name, dtype in [("int", np.int32), ("double", np.float64)]:
        x, partial = integers(-99, 99, 5000, dtype=dtype), np.zeros(20, dtype)
        load("reductions")[f"tree_sum<{name}>"][20, 256, 256 * x.itemsize](x, partial, x.size)
        assert_array_equal(partial, np.add.reduceat(x, range(0, 5000, 256)))


def test_warp_reduction(load):
    x, y, out = reals(9999, dtype=float), reals(9999, dtype=float, seed=1), np.zeros(1)
    load("reductions")["dot"][7, 128](x, y, out, x.size)
    assert_allclose(out, x @ y, atol=1e-9)


def test_softmax(load):
    x, out = reals(9, 1000) * 3, np.zeros((9, 1000), np.float32)
    load("reductions")["softmax"][9, 192](x, out, 1000)
    powers = np.exp(x.astype(float))
    assert_allclose(out, powers / powers.sum(1, keepdims=True), rtol=1e-4)


def test_layer_norm(load):
    for name, dtype, tolerance in [("__half", np.float16, 1e-3), ("__nv_bfloat16", bfloat16, 1e-2)]:
        x, out = reals(6, 384, dtype=dtype), np.zeros((6, 384), dtype)
        load("reductions")[f"layer_norm<{name}>"][6, 384](x, out)
        centred = x.astype(float) - x.astype(float).mean(1, keepdims=True)
        expected = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5)
        assert_allclose(out.astype(float), expected, rtol=tolerance, atol=1e-5)


def test_argmax(load):
    x, out = reals(40, 300), np.zeros(40, np.int32)
    load("reductions")["argmax_rows"][40, 32](x, out, 300)
    assert_array_equal(out, x.argmax(1))


def test_sparse_product(load):
    dense = reals(41, 200) * (integers(0, 4, 41, 200, seed=1) == 0)
    rows, columns = dense.nonzero()
    starts = np.searchsorted(rows, range(42)).astype(np.int32)
    x, y = reals(200, seed=2), np.zeros(41, np.float32)
    kernel = load("reductions")["sparse_product"]
    kernel[11, 128](starts, columns.astype(np.int32), dense[rows, columns], x, y, 41)
    assert_allclose(y, dense.astype(float) @ x, atol=1e-4)


def test_last_block_reduction(load):
    x, out = integers(-99, 99, 50 * 64), np.zeros(1, np.int32)
    load("reductions")["last_block_sum"][50, 64](x, np.zeros(50, np.int32), out)
    assert out[0] == x.sum()


def test_single_pass_scan(load):
    x, out = integers(-99, 99, 200 * 128), np.zeros(200 * 128, np.int32)
    kernel = load("reductions")["chained_scan"]
    kernel[200, 128](x, out, np.zeros(200, np.uint64), np.zeros(1, np.int32))
    assert_array_equal(out, x.cumsum())


def test_tree_scan(load):
    x = integers(-99, 99, 512)
    expected = x.cumsum() - x
    load("reductions")["tree_scan"][1, 256](x)
    assert_array_equal(x, expected)


def test_histogram(load):
    data, bins = integers(0, 256, 50000, dtype=np.uint8), np.zeros(256, np.uint32)
    load("reductions")["histogram"][13, 96](data, bins, data.size)
    assert_array_equal(bins, np.bincount(data))


def test_histogram_by_matching(load):
    keys, bins = integers(0, 10, 4096), np.zeros(10, np.int32)
    load("reductions")["matched_histogram"][32, 128](keys, bins)
    assert_array_equal(bins, np.bincount(keys))


def test_compaction(load):
    x, out, count = integers(-99, 99, 3000), np.zeros(3000, np.int32), np.zeros(1, np.int32)
    load("reductions")["keep_positive"][24, 128](x, out, count, x.size)
    assert_array_equal(np.sort(out[: count[0]]), np.sort(x[x > 0]))


def test_radix_sort(load):
    keys = integers(0, 65536, 256, dtype=np.uint16)
    expected = np.sort(keys)
    load("reductions")["radix_sort"][1, 256](keys)
    assert_array_equal(keys, expected)


def test_maximum_by_compare_and_swap(load):
    keys, values, out = integers(0, 7, 2048), reals(2048), np.full(7, -99, np.float32)
    load("reductions")["scatter_max"][16, 128](keys, values, out)
    assert_array_equal(out, [values[keys == key].max() for key in range(7)])


def test_hash_table(load):
    keys, table = integers(1, 900, 1024, dtype=np.uint32), np.zeros(1021, np.uint32)
    load("reductions")["hash_insert"][8, 128](keys, table, table.size)
    assert_array_equal(np.sort(table[table > 0]), np.unique(keys))


def test_spin_lock(load):
    lock, count = np.zeros(1, np.int32), np.zeros(1, np.int32)
    load("reductions")["locked_count"][6, 40](lock, count)
    assert (lock[0], count[0]) == (0, 240)


def test_barriers_after_a_return(load):
    x, out = integers(-9, 99, 96), np.zeros(96, np.int32)
    load("reductions")["early_return"][1, 256](x, out, 96)
    assert_array_equal(out, x[::-1] + 1000 * (x & 1).sum() + 1000000)


# Cooperative groups


def test_generic_groups(load):
    x, of_blocks, of_tiles = integers(-99, 99, 384), np.zeros(3, np.int32), np.zeros(48, np.int32)
    load("groups")["group_sums"][3, 128](x, of_blocks, of_tiles, 8)
    assert_array_equal(of_blocks, x.reshape(3, 128).sum(1))
    assert_array_equal(of_tiles, x.reshape(48, 8).sum(1))


def test_tiles(load):
    for size in (4, 16, 32, 64):
        x, out = integers(-99, 99, 256 // size, size), np.zeros((17, 256), np.int32)
        load("groups")[f"tile_operations<{size}>"][1, (64, 2, 2)](x, out)
        tile, rank = np.indices(x.shape)
        whole = [x[:, 3], (x > 90).any(1), (x > -90).all(1), x.sum(1), x.min(1), x.max(1)]
        whole.append(np.bitwise_xor.reduce(x, 1))
        rows = [rank, tile, len(x), *[v[:, None] for v in whole], x.cumsum(1), x.cumsum(1) - x]
        if size <= 32:
            rows += [x[tile, np.where(rank + 2 < size, rank + 2, rank)]]
            rows += [x[tile, np.maximum(rank - 1, 0)], x[tile, rank ^ 1]]
            rows += [((x > 0) << rank).sum(1, keepdims=True)]
            rows += [((x[:, :, None] & 3 == x[:, None, :] & 3) << np.arange(size)).sum(2)]
        expected = [np.broadcast_to(row, x.shape).ravel().astype(np.int32) for row in rows]
        assert_array_equal(out[: len(rows)], expected, f"tiles of {size}")


def test_labeled_and_binary_partitions(load):
    x, out = integers(-99, 99, 64), np.zeros((5, 64), np.int32)
    load("groups")["partitions"][1, 64](x, out)
    t = np.arange(64)
    warp, earlier = t[:, None] // 32 == t // 32, t[:, None] > t
    same = warp & (x[:, None] & 3 == x & 3)
    side = warp & ((x[:, None] > 0) == (x > 0))
    rows = [same.sum(1), (same & earlier).sum(1), same @ x, x[same.argmax(1)]]
    assert_array_equal(out, [*rows, (side & earlier) @ x + x])


def test_coalesced_threads(load):
    x, tickets, count = integers(0, 99, 640), np.full(640, -1, np.int32), np.zeros(1, np.int32)
    load("groups")["take_tickets"][5, 128](x, tickets, count)
    assert_array_equal(tickets >= 0, x % 3 == 0)
    assert_array_equal(np.sort(tickets[x % 3 == 0]), range(count[0]))


def test_asynchronous_copy(load):
    x, out = reals(4, 100), np.zeros((4, 100), np.float32)
    load("groups")["staged_reverse"][4, 64](x, out)
    assert_array_equal(out, x[:, ::-1])


def test_grid_sync(load):
    a = integers(0, 9, 8 * 64)
    expected = a.copy()
    load("groups")["diffuse"].configure(8, 64, cooperative=True)(a, np.zeros_like(a), 6)
    for _ in range(6):
        expected = np.roll(expected, -1) + np.roll(expected, 70)
    assert_array_equal(a, expected)


CASES = [case for name, case in list(globals().items()) if name.startswith("test_")]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__.removeprefix("test_"))
def test_bounds_checks_find_nothing(case):
    case(functools.partial(load_module, device="cpu", check=True))


@pytest.mark.parametrize("name", TEMPLATES)
def test_nvrtc_finds_the_same_kernels(name):
    def describe(module):
        return {k.symbol: [(p.type, p.size) for p in k.params] for k in module.kernels}

    on_gpu = kl.load(KERNELS / f"{name}.cu", names=TEMPLATES[name], arch="sm_90")
    assert describe(load_module(name, "cpu")) == describe(on_gpu)
