"""Every row of the table in docs/arguments.md: what arrives in the kernel, and what is refused.

Refusals need no device. They are tried on an empty grid, which checks and then does nothing.
"""

import array
import ctypes
import enum
import functools

import ml_dtypes
import numpy as np
import pytest
from helpers import Exporter, Interface, offline, refused

import kernlink as kl

TYPES = {
    "bool": "bool",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "int": "int32",
    "unsigned": "uint32",
    "long": "int64",
    "long long": "int64",
    "size_t": "uint64",
    "float": "float32",
    "double": "float64",
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
}
OTHER_TYPES = ["char", "Mode", "P", "float2", "float4", "float3", "__half2", "int*"]
GPU_TYPES = ["__nv_fp8_e4m3", "__nv_fp8_e5m2", "cuda::std::complex<float>"]

SOURCE = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
struct P { char tag; double value; };
enum class Mode : unsigned char { a, b };
template <class T> __global__ void store(T *out, T value) { *out = value; }
__global__ void read(const float *x, float *out) { *out = x ? x[0] + x[1] : -1; }
__global__ void first_byte(const void *any, unsigned char *out) { *out = *(const char *)any; }
"""
GPU_HEADERS = "#include <cuda_fp8.h>\n#include <cuda/std/complex>\n"

RECORD = np.dtype([("tag", "int8"), ("value", "float64")], align=True)


class Record(ctypes.Structure):
    _fields_ = [("tag", ctypes.c_int8), ("value", ctypes.c_double)]


@functools.cache
def module_on(device):
    names = [f"store<{name}>" for name in [*TYPES, *OTHER_TYPES]]
    if device == "cpu":
        return kl.compile(SOURCE, names=names, device=device)
    names += [f"store<{name}>" for name in GPU_TYPES]
    if device:
        return kl.compile(GPU_HEADERS + SOURCE, names=names, device=device)
    return offline(GPU_HEADERS + SOURCE, names=names)


def check(type_name, *args):
    module_on(None)[f"store<{type_name}>"][0, 1](*args)


def stored(device, type_name, dtype, value, count=1):
    out = np.zeros(count, dtype)
    module_on(device)[f"store<{type_name}>"][1, 1](out, value)
    return out


@pytest.mark.parametrize(("type_name", "dtype"), TYPES.items())
def test_a_pointer_takes_only_its_own_dtype(type_name, dtype):
    for other in {*TYPES.values(), "complex64"}:
        if other == dtype or (other, dtype) == ("bool", "uint8"):
            check(type_name, np.zeros(2, other), 1)
            continue
        with refused("argument 1", f"expected: {dtype} array", f"received: {other} array", "fix:"):
            check(type_name, np.zeros(2, other), 1)


def test_the_message_in_full():
    with pytest.raises(TypeError) as caught:
        check("float", np.zeros((2, 3)), 1)
    assert str(caught.value) == (
        "cannot launch store<float>(float*, float): argument 1 has the wrong element type\n"
        "  expected: float32 array, for a parameter of type float*\n"
        "  received: float64 array of shape (2, 3) in host memory\n"
        "  fix: convert the array to float32, or compile the kernel for the array's type"
    )


# NumPy 1 refuses such an export itself.
READ_ONLY_EXPORT = "readonly" if np.__version__.startswith("1.") else "is read-only"
X = np.zeros((4, 4), "float32")


@pytest.mark.parametrize(
    ("value", "parts"),
    [
        (X.T, ["not contiguous", "strides (1, 4)", "kl.strided"]),
        (X[0, ::-1], ["not contiguous"]),
        (np.broadcast_to(X[0], (4, 4)), ["not contiguous"]),
        (np.zeros(4, "float32,int8")["f0"], ["not contiguous"]),
        (np.zeros(17, "uint8")[1:].view("float32"), ["misaligned", "multiple of 4"]),
        (np.frombuffer(bytes(16), "float32"), ["is read-only", "pointer to const"]),
        (Exporter(np.frombuffer(bytes(16), "float32")), [READ_ONLY_EXPORT]),
        (Interface(4096, read_only=True), ["is read-only"]),
        (Interface(4096, strides=(8,)), ["not contiguous"]),
        (Interface(4096, typestr=">f4"), ["element type", ">f4"]),
        (Interface(4096, mask=X), ["no mask"]),
        (Interface(4096, shape=(-1,)), ["not a usable array"]),
        (Interface(4096, shape=(2**62, 4)), ["not a usable array"]),
        (Interface(0), ["no memory"]),
        (X.astype(">f4"), ["element type", ">f4"]),
        (X.astype(object), ["element type", "object"]),
        (array.array("d", [0]), ["float64"]),
        (kl.strided(X.astype("float64")), ["float64"]),
        (X.ctypes.data, ["the integer", "kl.pointer"]),
        (0, ["None for null"]),
        (np.float32(1), ["the float 1.0"]),
        (ctypes.c_float(1), ["the float 1.0"]),
        (ctypes.pointer(ctypes.c_float()), ["element type"]),
        ([1.0], ["list", "numpy.array"]),
        ("text", ["str"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_a_pointer_refuses(value, parts):
    with refused("argument 1", *parts):
        check("float", value, 1)


@pytest.mark.parametrize(
    ("type_name", "taken", "not_taken"),
    [
        ("char", ["int8", "uint8"], ["bool", "int16", "S1"]),
        ("Mode", ["uint8"], ["int8"]),
        ("int*", ["int64", "uint64"], ["int32", "float64"]),
        ("float4", ["float32", "V16"], ["float64", "complex64", "complex128", "int32"]),
        ("float2", ["float32", "complex64"], ["float64", "complex128"]),
        ("__half2", ["float16"], ["bfloat16", "float32"]),
        ("cuda::std::complex<float>", ["complex64", "float32"], ["complex128", "float64"]),
        ("__nv_fp8_e4m3", ["float8_e4m3fn"], ["float8_e5m2", "float8_e4m3fnuz", "uint8"]),
        ("P", [RECORD], ["int8,float64", "complex128", "uint8", "O,O", ">i8,>f8"]),
    ],
)
def test_pointers_to_other_types(type_name, taken, not_taken):
    kernel = module_on(None)[f"store<{type_name}>"]
    size = kernel.params[1].size
    value = {"int*": None, "char": 1, "Mode": 1}.get(type_name, bytes(size))
    value = 1 if type_name in GPU_TYPES else value
    for dtype in taken:
        kernel[0, 1](np.zeros(8, dtype), value)
    for dtype in not_taken:
        with refused("argument 1 has the wrong element type"):
            kernel[0, 1](np.zeros(8, dtype), value)


def test_vectors_must_be_whole_and_aligned():
    x = np.zeros(16, "float32")
    with refused("not a whole number", "groups of 4"):
        check("float4", x[:6], bytes(16))
    with refused("misaligned", "multiple of 16"):
        check("float4", x[1:5], bytes(16))
    check("float3", x[1:7], bytes(12))


@pytest.mark.parametrize(
    ("type_name", "value", "parts"),
    [
        ("int", 1.0, ["the float 1.0", "int(x)"]),
        ("int", np.float32(2), ["the float 2.0"]),
        ("int", 2**31, ["out of range", "-2147483648 to 2147483647"]),
        ("int", np.int64(-(2**31) - 1), ["out of range"]),
        ("unsigned", -1, ["out of range", "0 to 4294967295"]),
        ("size_t", 2**64, ["out of range"]),
        ("long", 2**63, ["out of range"]),
        ("long", 10**400, ["too large"]),
        ("bool", 2, ["out of range"]),
        ("Mode", 256, ["out of range"]),
        ("float", 1j, ["complex"]),
        ("float", None, ["None"]),
        ("float", "1", ["str"]),
        ("float", b"1234", ["bytes"]),
        ("float", np.zeros(1, "float32"), ["array", ".item()"]),
        ("int", np.array(1, "int32"), ["array"]),
        ("size_t", kl.pointer(4096), ["a pointer"]),
        ("P", bytes(9), ["wrong size", "16 bytes", "9 bytes", "align=True"]),
        ("P", np.zeros(1, "int8,float64")[0], ["wrong size"]),
        ("P", np.zeros(2, RECORD), ["one record"]),
        ("P", 0, ["the integer 0"]),
    ],
)
def test_what_a_value_refuses(type_name, value, parts):
    with refused("argument 2", *parts):
        check(type_name, None, value)


def test_count_and_keywords():
    for args in [(), (None,), (None, 1, 2)]:
        with refused("store<int>(int*, int)", "expected: 2 arguments", f"received: {len(args)}"):
            check("int", *args)
    with refused("positional", "'value'"):
        module_on(None)["store<int>"][1, 1](None, value=1)
    for address in [-1, 2**64, 1.0, None]:
        with refused("kl.pointer takes an address"):
            kl.pointer(address)


@pytest.mark.parametrize(("type_name", "dtype"), [t for t in TYPES.items() if "int" in t[1]])
def test_integers_arrive_whole(device, type_name, dtype):
    for value in [np.iinfo(dtype).min, np.iinfo(dtype).max, True, np.int8(7), ctypes.c_short(9)]:
        assert stored(device, type_name, dtype, value)[0] == getattr(value, "value", value)


def test_other_scalars_arrive(device):
    class Mode(enum.IntEnum):
        b = 1

    assert stored(device, "Mode", "uint8", Mode.b)[0] == 1
    assert stored(device, "bool", "bool", np.True_)[0]
    assert stored(device, "char", "uint8", ctypes.c_char(b"A"))[0] == 65
    assert stored(device, "double", "float64", 10**30)[0] == 1e30
    assert stored(device, "double", "float64", ml_dtypes.bfloat16(1.5))[0] == 1.5
    assert stored(device, "float2", "complex64", 1 + 2j)[0] == 1 + 2j
    just_past_a_tie = 2**60 + 2**36 + 1
    assert int(stored(device, "float", "float32", just_past_a_tie)[0]) == 2**60 + 2**37


def edge_values(dtype):
    """Numbers of the type, the ties between neighbours, and values around those."""
    size = np.dtype(dtype).itemsize
    bits = np.arange(0, 256**size // 2 - 1, 1 if size == 1 else 509, f"uint{size * 8}")
    with np.errstate(invalid="ignore"):
        low, high = (part.view(dtype).astype("float64") for part in [bits, bits + 1])
        ties = ((low + high) / 2)[np.isfinite(low + high)]
    return [*low[np.isfinite(low)], *ties, *(ties * 1.0001), *(ties * -0.9999), -0.0]


@pytest.mark.parametrize("type_name", ["__half", "__nv_bfloat16"])
def test_narrow_floats_round_to_nearest_even(device, type_name):
    dtype = TYPES[type_name]
    values = [*edge_values(dtype), 65519.9, 65520, 1e39, -np.inf, 1e-60]
    found = np.concatenate([stored(device, type_name, dtype, float(value)) for value in values])
    with np.errstate(over="ignore"):
        assert found.tobytes() == np.array(values).astype(dtype).tobytes()
    assert np.isnan(stored(device, type_name, dtype, float("nan")))[0]


@pytest.mark.gpu
def test_fp8_and_complex_scalars_arrive():
    for type_name, dtype in [("__nv_fp8_e4m3", "float8_e4m3fn"), ("__nv_fp8_e5m2", "float8_e5m2")]:
        values = edge_values(dtype)
        found = np.concatenate([stored("cuda", type_name, dtype, float(value)) for value in values])
        assert found.tobytes() == np.array(values).astype(dtype).tobytes()
        assert stored("cuda", type_name, dtype, 1e9)[0] == ml_dtypes.finfo(dtype).max
    for value in [1 - 2j, np.complex64(3j), 2.5, 4]:
        assert stored("cuda", "cuda::std::complex<float>", "complex64", value)[0] == value


def test_structs_arrive(device):
    one = np.array([(3, 2.5)], RECORD)
    for value in [one, one[0], one.reshape(()), one.tobytes(), Record(3, 2.5)]:
        assert stored(device, "P", RECORD, value).tolist() == [(3, 2.5)]
    records = (Record * 2)()
    module_on(device)["store<P>"][1, 1](records, one)
    assert records[0].value == 2.5
    vector = np.arange(4, dtype="float32")
    assert stored(device, "float4", "float32", vector.tobytes(), count=4).tolist() == [0, 1, 2, 3]


def test_each_kind_of_host_array_arrives(device):
    x = np.array([1, 2, 4, 8], "float32")
    cases = [
        (x[1:], 6),
        (x.reshape(2, 1, 2)[:, ::-1], 3),
        (x.reshape((1,) * 11 + (4,)), 3),
        (np.frombuffer(x.tobytes(), "float32"), 3),
        (array.array("f", [5, 6]), 11),
        (memoryview(x)[2:], 12),
        ((ctypes.c_float * 2)(1.5, 2), 3.5),
        (Exporter(x[2:]), 12),
        (kl.strided(x[::2]), 3),
        (kl.strided(x[2::-1]), None),
        (None, -1),
    ]
    out = np.zeros(1, "float32")
    for value, expected in cases:
        if expected is None:  # a reversed view starts at its highest address
            module_on(device)["store<float>"][1, 1](value, 4)
            assert x.tolist() == [1, 2, 4, 8]
            continue
        module_on(device)["read"][1, 1](value, Exporter(out))
        assert out[0] == expected


def test_void_pointers_take_any_plain_dtype(device):
    out = np.zeros(1, "uint8")
    for value in [b"\7", np.array([7], "int64"), np.array([7], "M8[s]"), np.array([7 << 8], ">u2")]:
        out[0] = 0
        module_on(device)["first_byte"][1, 1](value, out)
        assert out[0] == 7
    with refused("object"):
        module_on(device)["first_byte"][1, 1](np.array([None]), out)
