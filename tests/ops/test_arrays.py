"""kl.Array."""

import ctypes
import gc
import pickle

import numpy as np
import pytest
from array_lab import COMPLEXES, REALS, random_view, seeded, small_numbers, widened
from helpers import Exporter, refused, run_python

import kernlink as kl

DTYPES = ["bool", "int8", "uint16", "int32", "uint64", *REALS, *COMPLEXES]


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_go_in_and_come_out(device, dtype):
    values = small_numbers(seeded(dtype), (3, 1, 5), dtype)
    array = kl.asarray(values, device=device)
    assert (array.shape, array.dtype, array.device[:4]) == ((3, 1, 5), dtype, device)
    assert array.numpy().dtype == dtype
    assert array.numpy().tobytes() == np.asarray(array).tobytes() == values.tobytes()
    assert not np.shares_memory(array.numpy(), values)
    assert kl.zeros((2, 3), dtype, device).numpy().tobytes() == bytes(6 * values.itemsize)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (4,)])
def test_shapes(device, shape):
    assert kl.empty(shape, device=device).numpy().shape == shape
    assert kl.asarray(np.ones(shape), device=device).shape == shape


def test_dtypes_and_shapes_in_other_spellings():
    array = kl.zeros([np.int64(2)], np.float16, "cpu")
    assert array.dtype == np.float16 and array.dtype == np.dtype("float16") == np.dtype(array.dtype)
    assert array.dtype != np.float32
    assert [kl.empty(1, t, "cpu").dtype for t in (int, float, bool)] == ["int64", "float64", "bool"]
    assert kl.zeros(3, device="cpu").dtype == "float32"


def test_asarray_converts_and_takes_any_strides(device):
    view = random_view(seeded("copy"), device, (5, 6, 7), "int16", plain=0)
    np.testing.assert_array_equal(kl.asarray(view, device=device).numpy(), view.twin, strict=True)
    for source in (view, view.twin):
        for target in {device, "cpu"}:
            copy = kl.asarray(source, "float32", target)
            assert (copy.dtype, copy.device[:4]) == ("float32", target)
            np.testing.assert_array_equal(copy.numpy(), view.twin)
    assert kl.asarray(copy) is copy
    assert kl.asarray(copy, "float32", copy.device) is copy


@pytest.mark.parametrize("dtype", ["float8_e5m2", "float16"])
def test_a_strided_copy_keeps_every_bit(device, dtype):
    values = np.arange(1 << 16, dtype="uint16").view(dtype)[::-1]
    assert kl.asarray(values, device=device).numpy().tobytes() == values.tobytes()


def test_a_double_is_rounded_to_a_half_once(device):
    ties = np.array([1 + 2.0**-11, -1 - 3 * 2.0**-11, 2.0**-25, 65520])
    values = np.concatenate([ties * (1 + way * 2.0**-40) for way in (-1, 0, 1)])
    values = np.append(values, [1e300, -1e-300, np.inf, np.nan, 0])
    with np.errstate(over="ignore"):
        expected = values.astype("float16")
    np.testing.assert_array_equal(kl.asarray(values, "float16", device).numpy(), expected)


@pytest.mark.parametrize(
    "source",
    [5, 2.5, True, 1j, [], [[], []], [1, 2], [[1, 2.5], (3, 4)], [True, 2], range(3), np.int8(3)],
)
def test_asarray_of_python_values_is_as_numpys(source):
    np.testing.assert_array_equal(
        kl.asarray(source, device="cpu").numpy(), np.asarray(source), strict=True
    )


@pytest.mark.parametrize(
    ("args", "dtype"),
    [
        ((10,), None),
        ((-3,), None),
        ((10, -7, -3), None),
        ((2**62, 2**62 + 3), None),
        ((1, 1.3, 0.1), None),
        ((0.1, 777.7, 0.37), None),
        ((0, 1, np.inf), None),
        ((0.1, 777.7, 0.37), "float32"),
        ((0.1, 77.7, 0.37), "float16"),
        ((-3, 3, 0.5), "int64"),
        ((0.5, 5.5), "int64"),
        ((250, 3, -7), "uint8"),
        ((5, 6, 1000), "uint8"),
    ],
)
def test_arange_is_as_numpys(device, args, dtype):
    found = kl.arange(*args, dtype=dtype, device=device).numpy()
    np.testing.assert_array_equal(found, np.arange(*args, dtype=dtype), strict=True)


@pytest.mark.parametrize(
    ("make", "parts"),
    [
        (lambda: kl.empty((2, -1)), ["shape (2, -1)", "negative"]),
        (lambda: kl.empty((1 << 40, 1 << 40)), ["too large"]),
        (lambda: kl.empty(1 << 70), ["too large"]),
        (lambda: kl.empty([1] * 33), ["more than 32"]),
        (lambda: kl.empty(2.5), ["shape must be an int"]),
        (lambda: kl.empty(2, "float128"), ["dtype is 'float128'", "float64"]),
        (lambda: kl.empty(2, ">f4"), ["dtype is '>f4'", "byte order"]),
        (lambda: kl.asarray([1], np.dtype(">i8")), ["dtype is '>i8'", "byte order"]),
        (lambda: kl.empty(2, "<double"), ["dtype is '<double'"]),
        (lambda: kl.empty(2, "f4 f"), ["dtype is 'f4 f'"]),
        (lambda: kl.empty(2, ""), ["dtype is ''"]),
        (lambda: kl.empty(2)[2], ["index 2 is out of range for axis 0"]),
        (lambda: kl.empty(2)[-3], ["index -3 is out of range"]),
        (lambda: kl.empty(2)[1 << 70], ["out of range"]),
        (lambda: kl.empty(2)[0, ..., 0], ["too many indices"]),
        (lambda: kl.empty(2)[..., ...], ["only once"]),
        (lambda: kl.empty(2)[::0], ["step is not 0"]),
        (lambda: kl.empty(2)[:1.0], ["a slice of ints"]),
        (lambda: kl.empty(2)[[0]], ["a list or a mask"]),
        (lambda: kl.empty(2)[True], ["a list or a mask"]),
        (lambda: kl.empty(2)[np.array([1])], ["a list or a mask"]),
        (lambda: kl.empty(6).reshape(4, -1), ["to (4, -1)", "6 elements"]),
        (lambda: kl.empty(6).reshape(-1, -1), ["6 elements"]),
        (lambda: kl.empty(0).reshape(0, -1), ["0 elements"]),
        (lambda: kl.empty(0).reshape(0, 1 << 62, 1 << 62), ["0 elements"]),
        (lambda: kl.empty((4, 4))[:, :3].reshape(-1), ["no view", "strides (4, 1)", "kl.asarray"]),
        (lambda: kl.empty(2, device="tpu"), ["device is 'tpu'"]),
        (lambda: kl.arange(0, 5, 0), ["step is 0"]),
        (lambda: kl.arange(np.nan), ["length is out of range"]),
        (lambda: kl.arange("5"), ["stop is not a real number"]),
        (lambda: kl.arange(-1, 5, dtype="uint8"), ["start", "out of range"]),
        (lambda: kl.asarray([[1], [2, 3]]), ["the lists differ"]),
        (lambda: kl.asarray(["a"]), ["'a' is not a number"]),
        (lambda: kl.asarray([300], "uint8"), ["out of range for uint8"]),
        (lambda: kl.asarray([1j], "float32"), ["cannot convert complex128 to float32"]),
        (lambda: kl.asarray({1: 2}), ["expected: an array", "dict"]),
        (lambda: float(kl.zeros(2)), ["shape (2,) is not one number"]),
    ],
)
def test_refusals(make, parts, monkeypatch):
    monkeypatch.setenv("KERNLINK_DEVICE", "cpu")
    with refused(*parts):
        make()


def test_only_the_functions_make_one():
    array = kl.empty(1, device="cpu")
    for make in [kl.Array, lambda: object.__new__(kl.Array), lambda: pickle.dumps(array)]:
        with pytest.raises(TypeError):
            make()


def test_running_out_of_memory(device):
    with refused("cannot allocate", "out of memory", error=MemoryError):
        kl.empty(1 << 50, "int8", device)
    assert float(kl.zeros((), device=device)) == 0


def test_the_repr(device):
    def shown(values, dtype):
        array = kl.asarray(np.array(values, dtype), device=device)
        return repr(array).replace(array.device, "D")

    assert shown([1, 0.1], "float32") == "Array([1.0, 0.1], shape=(2,), dtype=float32, device=D)"
    assert shown(True, "bool") == "Array(True, shape=(), dtype=bool, device=D)"
    assert shown([[]], "int8") == "Array([], shape=(1, 0), dtype=int8, device=D)"
    assert shown(np.arange(1000).reshape(2, 500), "int32").splitlines() == [
        "Array([[0, 1, 2, ..., 497, 498, 499],",
        "       [500, 501, 502, ..., 997, 998, 999]],",
        "      shape=(2, 500), dtype=int32, device=D)",
    ]
    assert shown([1 - 2j], "complex64").startswith("Array([1-2j],")
    for dtype in ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]:
        assert shown([-1.5, 448, np.nan], dtype).startswith("Array([-1.5, 448.0, nan],")


def test_a_kernel_takes_it(device):
    twice = kl.compile("__global__ void k(int *x) { x[threadIdx.x] *= 2; }", device=device)["k"]
    x = kl.asarray([1, 2, 3], "int32", device)
    twice[1, 3](x)
    twice[1, 2](Exporter(x))
    assert x.numpy().tolist() == [4, 8, 6]


def test_an_operation_stays_on_the_device_of_our_arrays(device):
    result = kl.math.fabs(kl.asarray(np.array([-2], "bfloat16"), device=device))
    assert (type(result), result.device[:4], widened(result.numpy())) == (kl.Array, device, 2)


def test_dlpack_shares_the_memory_and_keeps_it_alive():
    array = kl.asarray(np.arange(100_000), device="cpu")
    first, second, copy = (np.from_dlpack(array, copy=copy) for copy in (None, False, True))
    del array
    gc.collect()
    others = [kl.zeros(100_000, "int64", "cpu") for _ in range(3)]
    first[0] = 7
    assert (second[0], copy[0], first[-1], len(others)) == (7, 0, 99_999, 3)


def test_dlpack_versions_and_devices(device):
    array = kl.asarray([1, 2], device=device)
    assert array.__dlpack_device__() == ((1, 0) if device == "cpu" else (2, 0))
    assert '"dltensor"' in repr(array.__dlpack__())
    assert '"dltensor_versioned"' in repr(array.__dlpack__(max_version=(1, 0)))
    assert np.from_dlpack(array, device="cpu").tolist() == [1, 2]
    assert hasattr(array, "__cuda_array_interface__") == (device == "cuda")
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(2, 1), copy=False)
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(2, 63))


def test_exports_do_not_leak():
    class Usage(ctypes.Structure):
        _fields_ = [(f"field{n}", ctypes.c_size_t) for n in range(10)]

    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc 2.33")
    mallinfo.restype = Usage

    def allocated():
        usage = mallinfo()
        return usage.field4 + usage.field7  # mapped, and in the heap

    before = allocated()
    for _ in range(50):
        kl.empty(1 << 20, "int8", "cpu").__dlpack__()
        kl.empty(1 << 20, "int8", "cpu").__dlpack__(max_version=(1, 0))
        np.from_dlpack(kl.empty(1 << 20, "int8", "cpu"))
    assert allocated() - before < 5 << 20


def test_nothing_needs_numpy():
    done = run_python(
        "import sys; sys.modules['numpy'] = None; import kernlink as kl;"
        "print(kl.math.fabs(kl.asarray([[-1.0, 2]], device='cpu')))"
    )
    assert done.stdout == "Array([[1.0, 2.0]], shape=(1, 2), dtype=float64, device=cpu)\n"


def test_every_spelling_means_what_it_does_to_numpy():
    codes = [
        *"?bBhHiIlLqQpPefdFD",
        *(np.dtype(name).str[1:] for name in DTYPES if name[:2] != "bf"),
    ]
    names = [name for name, kind in np.sctypeDict.items() if np.dtype(kind).char in codes]
    names = [name for name in names if np.sctypeDict[name].__module__ == "numpy"]
    for spelling in [order + code for order in ("", "<", "=", "|") for code in codes] + names:
        dtype = kl.empty(1, spelling, "cpu").dtype
        assert str(dtype) == np.dtype(spelling).name and dtype == spelling
    assert kl.arange(2, dtype=">u1", device="cpu").dtype == "B"
    dtype = kl.asarray([1], "<i8", "cpu").dtype
    assert dtype == np.longlong and dtype != ">i8" and dtype != "i8\0" and dtype != "i4"


def same_view(view, twin):
    assert (view.shape, view.size) == (twin.shape, twin.size)
    values = view._values(0, view.size)  # as repr reads them, with no kernel
    assert values == twin.reshape(-1).tolist()


@pytest.mark.sanitize
def test_slices_and_reshapes_are_as_numpys(device):
    rng = seeded("views")
    ends = [None, None, None, None, 0, 1, 2, -1, -2, 5, -9, 1 << 70, -1 << 70]
    steps = [None, None, 1, 2, 3, -1, -2, 1 << 70, -1 << 63]
    whole = np.arange(144, dtype="int16").reshape(4, 6, 6)
    array = kl.arange(144, dtype="i2", device=device).reshape(4, 6, -1)

    def pick(items):
        return items[rng.integers(len(items))]

    for _ in range(300):
        view, twin = array, whole
        for _ in range(2):
            key = [
                pick([slice(pick(ends), pick(ends), pick(steps)), slice(None), slice(None)])
                if rng.random() < 0.85 or not length
                else rng.integers(-length, length)
                for length in twin.shape[: rng.integers(twin.ndim + 1)]
            ]
            key = (*key[:1], *pick([[], [None]]), *key[1:], ...)
            view, twin = view[key], twin[key]
            same_view(view, twin)
        shape = [pick([n for n in range(1, 13) if twin.size % n == 0]), -1, *pick([[], [1]])]
        rng.shuffle(shape)
        if not twin.size or np.shares_memory(twin.reshape(shape), twin):
            same_view(view.reshape(shape), twin.reshape(shape))
        else:
            with refused("no view has that shape"):
                view.reshape(shape)
    same_view(array[None, ..., 1, None], whole[None, ..., 1, None])
    assert int(array[1, 2, -1].reshape(1, 1).reshape(())) == 53


@pytest.mark.parametrize("key", [np.s_[1:], np.s_[:, 1::2], np.s_[::-1, 2]])
def test_every_reader_of_a_view_follows_its_strides(device, key):
    whole = np.arange(4000, dtype="float32").reshape(8, 500)
    array = kl.asarray(whole, device=device)
    view, twin = array[key], whole[key]
    copy = kl.asarray(view)
    assert (copy is view) == twin.flags.c_contiguous
    assert repr(view) == repr(kl.asarray(twin.copy(), device=device))
    for found in (view.numpy(), np.asarray(view), copy.reshape(-1).numpy().reshape(twin.shape)):
        np.testing.assert_array_equal(found, twin, strict=True)
    np.testing.assert_array_equal(np.from_dlpack(view, device="cpu", copy=True), twin)
    if min(twin.strides) < 0:
        with pytest.raises(BufferError, match="reversed view"):
            view.__dlpack__()
    else:
        np.testing.assert_array_equal(kl.asarray(Exporter(view), device=device).numpy(), twin)

    kernel = kl.compile("__global__ void k(float *x) { *x = -1; }", device=device)["k"]
    if not twin.flags.c_contiguous:
        with refused("is not contiguous"):
            kernel[1, 1](view)
    kernel[1, 1](view if twin.flags.c_contiguous else kl.strided(view))
    twin.flat[0] = -1
    kl.elementwise("T x", "T z", "z = 2 * x", device=device)(view, out=view)
    twin *= 2
    np.testing.assert_array_equal(array.numpy(), whole)


def test_a_view_keeps_the_memory_alive(device):
    view = kl.asarray(np.arange(100_000), device=device).reshape(10, -1)[3][5:8]
    gc.collect()
    others = [kl.zeros(100_000, "int64", device) for _ in range(3)]
    assert (view.numpy().tolist(), len(others)) == ([30_005, 30_006, 30_007], 3)


def test_an_array_is_no_sequence():
    array = kl.zeros(3, device="cpu")
    for use in [lambda: 0 in array, lambda: list(array)]:
        with pytest.raises(TypeError):
            use()


def test_an_element_is_a_number_where_one_is_asked_for():
    x = kl.arange(6, device="cpu").reshape(2, 3)
    assert x[1, 2] == 5 and x[1, 2] != 4 and x[1, 2].item() == 5 and x in {x}
    assert kl.asarray([x[0, 1], x[1, 1]], device="cpu").numpy().tolist() == [1, 4]
