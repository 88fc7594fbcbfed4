"""A dict of fields for a struct, and an array for a span or an mdspan."""

import ctypes
import functools
import gc
import struct
import weakref

import numpy as np
import pytest
from helpers import ARCH, Interface, build_files, make_cubin, offline, refused

import kernlink as kl

SOURCE = """
#include <cuda/std/array>
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <cuda_fp16.h>
namespace cs = cuda::std;

struct Scale { const float *x; float *y; float a; int n; };
__global__ void scale(Scale p) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < p.n) p.y[i] = p.a * p.x[i];
}
template <class T> __global__ void store(T *out, Scale p) { *out = p.n; }

enum class Mode : unsigned char { off, on = 200 };
struct Point { float x, y, z; };
struct Base { typedef unsigned index_t; index_t batch; void *__restrict__ raw; };
struct Layer { const __half *w; __half bias; };
struct Nothing {};
struct All : Base {
    Layer layers[2];
    const int *tables[2];
    short size[2][3];
    float3 shift;
    union { float real; short2 halves; };
    unsigned flag : 1;
    int small : 4;
    bool is_on;
    Mode mode;
    char pad[3];
    Nothing nothing;
    const Point *points;
    const float4 *quads;
    cs::span<const int> items;
};
__global__ void all(const __grid_constant__ All p, double *out) {
    double found[] = {double(p.batch), double(*(char *)p.raw), __half2float(p.layers[1].w[1]),
        __half2float(p.layers[1].bias), double(!p.tables[0]), double(p.tables[1][2]),
        double(p.size[1][0]), p.shift.z, double(p.halves.y), double(p.flag),
        double(p.small), double(p.is_on), double(int(p.mode)), p.points[1].y, p.quads[1].x,
        double(p.items.size())};
    for (double each : found) *out++ = each;
}
struct __attribute__((packed)) Packed { char tag; int *out; };
__global__ void packed(Packed p, dim3 size) { *p.out = p.tag + size.z; }
#pragma pack(push, 1)
struct Bits { int a : 20; int b : 32; unsigned : 0; unsigned c : 4; };
#pragma pack(pop)
struct Conv { int padding; cs::array<short, 2> size; Bits bits; };
__global__ void conv(Conv p, int *out) {
    out[0] = p.padding, out[1] = p.size[1], out[2] = p.bits.a, out[3] = p.bits.b, out[4] = p.bits.c;
}
struct Hiding : Scale { int n; };
__global__ void hiding(Hiding) {}
struct Opaque { int Scale::*member; };
__global__ void opaque(Opaque) {}

__global__ void fill(cs::span<float> s) { s[threadIdx.x] = s.size(); }
__global__ void spans(cs::span<const float3> a, cs::span<const Point, 2> b,
                      cs::span<const char> c, float *out) {
    out[0] = a.size(), out[1] = b[1].z, out[2] = c.size();
}
template <class T, class Layout, class Index = int>
using Matrix = cs::mdspan<T, cs::dextents<Index, 2>, Layout>;
template <class View> __device__ void show(View m, float *out) {
    out[0] = m.extent(0), out[1] = m.extent(1), out[2] = m.empty() ? -1 : m(1, 2);
}
__global__ void strided(Matrix<const float, cs::layout_stride> m, float *o) { show(m, o); }
__global__ void right(Matrix<const float, cs::layout_right, signed char> m, float *o) {
    show(m, o);
}
__global__ void left(cs::mdspan<float, cs::extents<size_t, 3, cs::dynamic_extent>,
                                cs::layout_left> m, float *o) { show(m, o); }
struct Views { Matrix<const float2, cs::layout_stride> in; Matrix<float, cs::layout_stride> out; };
__global__ void views(Views v) { v.out(1, 0) = v.in(0, 1).y; }
template <class T> __global__ void sum(cs::span<const T> x, cs::mdspan<T, cs::extents<int>> y) {
    for (T each : x) *y.data_handle() += each;
}
template __global__ void sum(cs::span<const float>, cs::mdspan<float, cs::extents<int>>);
struct Doubling : cs::default_accessor<float> {
    typedef float reference;
    __host__ __device__ float access(float *data, size_t i) const { return 2 * data[i]; }
};
__global__ void odd(cs::mdspan<float, cs::dextents<int, 1>, cs::layout_right, Doubling>) {}

struct Tile { float value[2][4]; };
__global__ void matrices(Tile *m) { m[1].value[1][0] = m[0].value[0][3]; }
__global__ void points(Point *p) { p[1].z = p[0].y; }
struct Mixed { float x; int id; };
__global__ void mixed(Mixed *) {}
__global__ void mask(const unsigned char *m, int *out) { *out = m[1]; }
template <class T> __global__ void choose(const T *, int *out) { *out = 2; }
__global__ void choose(const unsigned char *, int *out) { *out = 1; }
"""


@functools.cache
def kernels(device):
    return offline(SOURCE) if device == "offline" else kl.compile(SOURCE, device=device)


def ramp(*shape, dtype="f4"):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def scaling(**changes):
    return {"x": ramp(4), "y": np.zeros(4, "f4"), "a": 2, "n": 4, **changes}


def everything(**changes):
    return {
        "batch": 2**32 - 1,
        "raw": np.int8([5]),
        "layers": [{"w": None, "bias": 0}, {"bias": 0.5, "w": np.float16([1, 2.5])}],
        "tables": (None, ramp(3, dtype="i4")),
        "size": [[1, 2, 3], [-4, 5, 6]],
        "shift": (1, 2, 3.5),
        "halves": [1, -7],
        "flag": 1,
        "small": -8,
        "is_on": True,
        "mode": 200,
        "pad": [0, 0, 0],
        "points": ramp(2, 3),
        "quads": kl.asarray(ramp(2, 4), device="cpu"),
        "items": ramp(2, 3, dtype="i4"),
        **changes,
    }


def test_a_dict_stands_for_a_struct(device):
    launch = kernels(device)["scale"][1, 4]
    for place in [np.asarray, functools.partial(kl.asarray, device=device)]:
        y = place(np.zeros(4, "f4"))
        launch({"n": 3, "a": 2, "y": y, "x": place(ramp(4))})
        assert np.array(kl.asarray(y, device="cpu")).tolist() == [0, 2, 4, 0]
    out = np.zeros(1, "i2")
    kernels(device)["store"][1, 1](out, scaling())
    assert out[0] == 4


def test_every_kind_of_member(device):
    expected = [2**32 - 1, 5, 2.5, 0.5, 1, 2, -4, 3.5, -7, 1, -8, 1, 200, 4, 4, 6]
    as_others = {"size": np.int16([[1, 2, 3], [-4, 5, 6]]), "shift": {"x": 0, "y": 0, "z": 3.5}}
    for fields in [everything(), everything(**as_others, pad=b"abc", nothing={})]:
        out = np.zeros(16)
        kernels(device)["all"][1, 1](fields, out)
        assert out.tolist() == expected
    out = np.zeros(1, "i4")
    kernels(device)["packed"][1, 1]({"tag": 3, "out": out}, [1, 2, 4])
    assert out[0] == 7


def test_odd_members_are_placed_and_none_is_taken_for_padding(device):
    launch, out = kernels(device)["conv"][1, 1], np.zeros(5, "i4")
    fields = {"size": [2, 3], "bits": {"a": -1, "b": -(2**30) - 5, "c": 9}}
    launch({**fields, "padding": 1}, out)
    assert out.tolist() == [1, 3, -1, -(2**30) - 5, 9]
    with refused("lacks the field padding"):
        launch(fields, out)


READ_ONLY = np.frombuffer(bytes(16), "f4")
LAYER = {"w": None, "bias": 0}
WRONG_FIELDS = [
    ({"batch": -1}, "field batch of argument 1 is out of range", "0 to 4294967295"),
    ({"batch": 1.5}, "field batch of argument 1 has the wrong type", "a field of type unsigned"),
    ({"batch": [1]}, "field batch of argument 1 has the wrong type", "a number", "a list"),
    ({"raw": READ_ONLY}, "field raw of argument 1 is read-only"),
    ({"raw": 4096}, "field raw", "kl.pointer"),
    ({"layers": [LAYER, {**LAYER, "w": ramp(2)}]}, "field layers[1].w", "float16 array"),
    ({"layers": [LAYER, {"w": None}]}, "field layers[1] of argument 1 lacks the field bias"),
    ({"layers": [LAYER]}, "field layers of argument 1 has the wrong length", "Layer[2]"),
    ({"layers": LAYER}, "field layers of argument 1 has the wrong type", "a list", "a dict"),
    ({"tables": [None, ramp(8, dtype="i4")[::2]]}, "field tables[1]", "not contiguous"),
    ({"size": [[1, 2, 3], [4, 5, 2**15]]}, "field size[1][2]", "out of range"),
    ({"size": ramp(2, 3, dtype="i8")}, "field size", "wrong element type", "[2][3]"),
    ({"size": ramp(3, 2, dtype="i2")}, "field size", "wrong shape"),
    ({"size": ramp(5, dtype="i2")}, "field size", "wrong size"),
    ({"shift": [1, 2]}, "field shift", "a list of 3"),
    ({"real": 1.0}, "has both halves and real", "one member of a union"),
    ({"flag": 2}, "field flag", "0 to 1"),
    ({"small": 8}, "field small", "-8 to 7"),
    ({"is_on": 2}, "field is_on", "a bool"),
    ({"mode": 256}, "field mode", "out of range"),
    ({"points": ramp(3, 2)}, "field points", "wrong element type"),
    ({"points": np.zeros(2, "f4,i4,f4")}, "field points", "wrong fields"),
    ({"quads": ramp(4, 3)}, "field quads", "wrong shape"),
    ({"items": ramp(2)}, "field items", "int32 array", "span<"),
    ({"bacth": 1}, "argument 1 has the unknown field bacth", "All: batch, raw, layers"),
    ({1: 1}, "has the key 1"),
]


@pytest.mark.parametrize("compiler", ["cpu", "offline"])
def test_each_field_is_checked(compiler):
    launch = kernels(compiler)["all"][1, 1]
    for changes, *parts in WRONG_FIELDS:
        with refused(*parts):
            launch(everything() | changes, np.zeros(16))
    fields = everything()
    del fields["raw"], fields["halves"]
    with refused("argument 1 lacks the fields raw, real, halves"):
        launch(fields, np.zeros(16))
    fields["raw"] = fields
    with refused("contains itself"):
        launch(fields, np.zeros(16))
    with refused("two members have that name"):
        kernels(compiler)["hiding"][1, 1](scaling())
    with refused("lacks the field member"):
        kernels(compiler)["opaque"][1, 1]({})
    with refused("argument 1 has the wrong type", "a dict of its fields"):
        kernels(compiler)["scale"][1, 1](list(scaling().values()))


def test_an_array_in_a_struct_is_on_the_kernels_device():
    with refused("field y of argument 1 is on the wrong device"):
        kernels("cpu")["scale"][1, 4](scaling(y=Interface(0x10000)))


def test_the_cpu_device_knows_the_bounds_of_inner_arrays():
    whole = np.zeros(8, "f4")
    with refused("index 3 is outside field y of argument 1, p", "3 elements", error=kl.DeviceError):
        kernels("cpu")["scale"][1, 4](scaling(y=whole[:3]))
    with refused("index 3 is outside argument 1, s, which has 3 elements", error=kl.DeviceError):
        kernels("cpu")["fill"][1, 4](whole[:3])
    assert not whole[3:].any()


@pytest.mark.gpu
def test_a_gpu_knows_the_bounds_of_inner_arrays():
    module = kl.compile(SOURCE, device="cuda", check=True)
    for whole in np.zeros(8, "f4"), kl.zeros(8, device="cuda"):
        x = whole[4:]
        module["scale"][1, 4](scaling(x=x, y=whole[:4]))
        with refused("index 3 is outside field y of argument 1, p,", error=kl.DeviceError):
            module["scale"][1, 4](scaling(x=x, y=whole[1:4]))
        with refused("index 3 is outside argument 1, s, which has 3 ", error=kl.DeviceError):
            module["fill"][1, 4](whole[:3])
        assert whole[3] == 0


def test_views_take_arrays(device):
    module, out = kernels(device), np.zeros(3, "f4")

    def seen(name, *arguments):
        module[name][1, 1](*arguments, out)
        return out.tolist()

    assert seen("spans", ramp(4, 3), ramp(2, 3), b"sixteen bytes...") == [4, 5, 16]
    assert seen("spans", None, np.ones(2, "f4,f4,f4"), b"") == [0, 1, 0]
    assert seen("strided", ramp(3, 4).T) == [4, 3, 9]
    assert seen("strided", ramp(6, 8)[1::2, 1::3]) == [3, 3, 31]
    assert seen("strided", np.broadcast_to(ramp(4), (2, 4))) == [2, 4, 2]
    assert seen("strided", ramp(0, 4)) == [0, 4, -1]
    assert seen("right", ramp(3, 4)) == [3, 4, 6]
    assert seen("left", np.asfortranarray(ramp(3, 4))) == [3, 4, 6]
    whole = np.zeros((4, 4), "f4")
    module["views"][1, 1]({"in": ramp(2, 4, 2)[:, ::2], "out": whole[::2, 1:]})
    assert whole[2, 1] == whole.sum() == 5
    for total in [np.zeros((), "f4"), np.zeros((), "i2")]:
        module["sum"][1, 1](ramp(5, dtype=total.dtype), total)
        assert total == 10


WRONG_VIEWS = [
    ("strided", ramp(4), "argument 1 has the wrong shape", "(any, any)"),
    ("strided", ramp(2, 2, dtype="f8"), "wrong element type", "float32"),
    ("strided", ramp(3, 4)[::-1], "wrong strides", "not negative"),
    ("strided", kl.pointer(4096), "wrong type", "its length"),
    ("right", ramp(3, 4).T, "wrong strides", "C-contiguous", "layout_stride"),
    ("right", kl.strided(ramp(3, 4).T), "wrong strides"),
    ("right", ramp(16, 8), "too large", "at most 127"),
    ("left", ramp(3, 4), "wrong strides", "Fortran-contiguous"),
    ("left", ramp(3, 4).T, "wrong shape", "(3, any)"),
    ("left", READ_ONLY[:3, None], "read-only"),
]


@pytest.mark.parametrize("compiler", ["cpu", "offline"])
def test_what_does_not_fit_a_view_is_refused(compiler):
    module, out = kernels(compiler), np.zeros(3, "f4")
    for name, array, *parts in WRONG_VIEWS:
        with refused(*parts):
            module[name][1, 1](array, out)
    with refused("not contiguous", "layout_stride"):
        module["fill"][1, 1](kl.strided(ramp(8)[::2]))
    with refused("argument 2 has the wrong shape", "2 elements"):
        module["spans"][1, 1](None, ramp(3, 3), None, out)
    repeating = np.lib.stride_tricks.as_strided(out, (2, 3), (0, 4))
    with refused("field out of argument 1 has the wrong strides", "positive"):
        module["views"][1, 1]({"in": None, "out": repeating})
    with refused("argument 1 cannot be an array", "its accessor"):
        module["odd"][1, 1](out)


def test_a_graph_keeps_the_arrays_of_a_dict(device):
    y = kl.zeros(4, "f4", device=device)
    fields = scaling(x=kl.asarray(ramp(4), device=device), y=y)
    with kl.Graph() as graph:
        kernels(device)["scale"][1, 4](fields)
        kernels(device)["scale"][1, 4](scaling(x=y, y=y, a=3))
    fields.clear()
    gc.collect()
    kl.zeros(4, "f4", device=device)
    assert not y.numpy().any()
    graph.replay()
    assert y.numpy().tolist() == [0, 6, 12, 18]


def test_tuning_puts_back_and_checks_the_arrays_of_a_dict(device):
    tuned = kl.autotune(
        kernels(device),
        "scale",
        lambda config, p: (1, config["block"]),
        choices={"block": [2, 4]},
        reference=lambda p: p["a"] * p["x"].numpy(),
        progress=False,
    )
    y = kl.zeros(4, "f4", device=device)
    fields = scaling(x=kl.asarray(ramp(4), device=device), y=y)
    tuning = tuned.tune(fields)
    assert "of field y of argument 1" in tuning.trials[0].skipped
    assert not y.numpy().any()
    assert len(tuning.kernel.params) == 1
    tuned(fields)
    assert y.numpy().tolist() == [0, 2, 4, 6]


def test_built_code_has_no_members(tmp_path):
    make_cubin("struct P { int *y; }; __global__ void k(P p) {}", tmp_path / "k.cubin")
    with refused("argument 1 cannot be put together", "built code", "ctypes.Structure"):
        kl.load(tmp_path / "k.cubin")["k"][1, 1]({"y": None})


HOST_SOURCE = """
#include <cuda/std/mdspan>
struct Scale { const float *x; float *y; float a; int n; };
struct Job : Scale { cudaStream_t stream; };
__global__ void kernel(Scale p) { p.y[threadIdx.x] = p.a * p.x[threadIdx.x]; }
void by_value(Scale p, cudaStream_t stream) { kernel<<<1, p.n, 0, stream>>>(p); }
void by_const(const Scale &p) { by_value(p, 0); }
void by_reference(Job &p) { by_value(p, p.stream); }
void by_pointer(Scale *p) {}
struct Shape { virtual int size() { return n; } int n; };
struct Square : Shape {} square;
int size_of(Square &shape) { return shape.size(); }
using namespace cuda::std;
float corner(mdspan<const float, dextents<long, 2>, layout_stride> m) {
    return m(m.extent(0) - 1, 1);
}
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    @functools.cache
    def build(device):
        options = {"arch": None} if device == "cpu" else {}
        folder = tmp_path_factory.mktemp(device)
        return build_files(folder, {"host.cu": HOST_SOURCE}, device=device, **options)

    return build


def test_host_functions_take_dicts_and_views(libraries, device):
    library = libraries(device)
    x = kl.asarray(ramp(4), device=device)
    for call, more in [
        (library["by_value"], {}),
        (library["by_const"], {}),
        (library["by_reference"], {"stream": None}),
        (library["kernel"][1, 4], {}),
    ]:
        y = kl.zeros(4, "f4", device=device)
        call(scaling(x=x, y=y, **more))
        assert y.numpy().tolist() == [0, 2, 4, 6]
        if device == "cpu":
            with refused("is outside", "3 elements", error=kl.DeviceError):
                call(scaling(x=x, y=y[:3], **more))
    assert library["corner"](ramp(3, 4).T) == 7
    with refused("cannot call by_value", "field n of argument 1 is out of range"):
        library["by_value"](scaling(n=2**31))
    with refused("argument 1 has the wrong type", "by value or by reference"):
        library["by_pointer"](scaling())
    with refused("argument 1 cannot be a dict", "virtual"):
        library["size_of"]({"n": 1})


@pytest.mark.own_process(fake_driver=True)
def test_the_bytes_that_a_gpu_gets(driver):
    module, seen, size = kl.compile(SOURCE, arch=ARCH), [], 0

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_void_p))
    def kernel(params):
        seen.append(ctypes.string_at(params[0], size))
        if size == 9:  # the address is that of the host array's copy
            ctypes.c_int.from_address(struct.unpack("<bQ", seen[-1])[1]).value = 7

    driver.fake_on_launch(kernel)
    address = driver.fake_allocate(256, 0, 2)
    size = 48
    inner = Interface(address, (2, 3), "<c8", strides=(8, 32))
    module["views"][1, 1]({"in": inner, "out": Interface(address + 128, (4, 5), stream=0xB00000)})
    assert struct.unpack("<Q4iQ4i", seen[0]) == (address, 2, 3, 1, 4, address + 128, 4, 5, 5, 1)
    assert any("launch" in line and "stream 0xb00000" in line for line in driver.take_log())

    size, out = 9, np.zeros(1, "i4")
    module["packed"][1, 1]({"tag": 3, "out": out}, (1, 1, 1))
    assert out[0] == 7
    assert struct.unpack("<bQ", seen[1]) != (3, out.ctypes.data)

    size, y = 24, Interface(address)
    with refused("field x of argument 1 is on the wrong device", "where field y of argument 1 is"):
        module["scale"][1, 1](scaling(y=y))
    driver.fake_set_busy(1)
    module["scale"][1, 1](scaling(x=None, y=y))
    assert struct.unpack("<QQfi", seen[2]) == (0, address, 2, 4)
    y = weakref.ref(y)
    gc.collect()
    assert y() is not None
    driver.fake_set_busy(0)
    kl.synchronize()
    assert y() is None


def test_rows_of_numbers_serve_for_a_struct_of_as_many(device):
    launch, rows = kernels(device)["points"][1, 1], ramp(2, 3)
    launch(rows)
    assert rows[1, 2] == 1
    for wrong in [ramp(6), ramp(3, 2), ramp(2, 3, dtype="i4")]:
        with refused("wrong element type"):
            launch(wrong)
    with refused("not contiguous"):
        launch(ramp(4, 3)[::2])
    with refused("read-only"):
        launch(np.frombuffer(bytes(24), "f4").reshape(2, 3))
    with refused("wrong element type"):
        kernels(device)["mixed"][1, 1](ramp(2, 2))


def test_a_row_may_have_the_axes_of_a_structs_only_member(device):
    launch, rows = kernels(device)["matrices"][1, 1], ramp(2, 2, 4)
    launch(rows)
    assert rows[1, 1, 0] == 3
    for wrong in [ramp(2, 4, 2), ramp(2, 4, 2).transpose(0, 2, 1), ramp(4, 4)]:
        with refused("wrong element type"):
            launch(wrong)


def test_a_bool_array_serves_for_unsigned_char(device):
    out = np.zeros(1, "i4")
    kernels(device)["mask"][1, 1](np.array([False, True]), out)
    assert out[0] == 1
    kernels(device)["choose"][1, 1](np.array([False, True]), out)
    assert out[0] == 2


def test_fortran_order_has_a_fix_of_its_own():
    with refused("not contiguous", "Fortran order", "array.T"):
        kernels("cpu")["scale"][1, 1](scaling(x=ramp(2, 3).T))
