"""Calling a library's host functions: arguments, results, exceptions and names. Needs no nvcc."""

import ctypes
import subprocess
import threading

import ml_dtypes
import numpy as np
import pytest
from helpers import ROOT, build_files, refused, turns_during, types_of

import kernlink as kl

SOURCE = r"""
#include <chrono>
#include <complex>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

struct Pair { float a, b; };
struct Wide { double x; int n; char tag[20]; };
struct alignas(64) Aligned { int value; };
struct Huge { float x[4 << 20]; };
struct Opaque;
enum class Mode : short { fast = -3 };
using real = double;

float half_of(float x) { return x / 2; }
real third_of(real x) { return x / 3; }
Pair make_pair(float a, float b) { return {a, b}; }
Wide widen(Wide w, const Pair &p) { w.x += p.b; w.n *= 2; w.tag[19] = 'z'; return w; }
bool is_aligned(char, Aligned a, const Aligned &b) {
    return (uintptr_t)&b % 64 == 0 && a.value == b.value;
}
float *second(float *x) { return x ? x + 1 : nullptr; }
Opaque *open_handle() { static int state = 41; return (Opaque *)&state; }
int use_handle(Opaque *handle) { return ++*(int *)handle; }
void nothing(void) {}
size_t length(const char *text) { return std::string(text).size(); }
signed char smallest() { return -128; }
uint64_t largest() { return UINT64_MAX; }
Mode same(Mode mode) { return mode; }
std::complex<float> conjugate(std::complex<float> z) { return std::conj(z); }
void count(const float *x, int n, int &positive) { for (positive = 0; n--;) positive += x[n] > 0; }
const double &larger(const double &a, const double &b) { return a > b ? a : b; }

double mixed(signed char a, float b, const double *c, unsigned short d, Pair e, long long f,
             double g, bool h, int *i, float j, Wide k, uint64_t l) {
    double seen[] = {(double)a, b, *c, (double)d, e.b, (double)f,
                     g, (double)h, (double)*i, j, k.x, (double)l};
    double sum = 0;
    for (int n = 0; n < 12; n++) sum += seen[n] * (n + 1);
    *i = -1;
    return sum;
}

struct Custom {};
void fail(int how) {
    if (how == 0) throw std::invalid_argument("n must be even\x1b[2J");
    if (how == 1) throw "plain text";
    if (how == 2) throw Custom();
    if (how == 3) std::vector<int>().at(1);
}

std::string greet() { return "hello"; }
int total(std::vector<int> numbers) { return numbers.size(); }
void nap() { std::this_thread::sleep_for(std::chrono::milliseconds(150)); }

int which(float) { return 1; }
int which(const double *, int = 3 > 2 ? 1 : 0) { return 2; }
template <class T> int which(T *, T *, T *) { return 3; }

namespace outer { inline namespace v2 { namespace inner {
struct Local { int v; };
auto trailing(Local local) noexcept -> int { return local.v; }
int later(int), outside(Local);
int twin() { return 1; }
}}}
int outer::inner::later(int x) { return x + 1; }
int outer::inner::outside(Local local) { return local.v; }
namespace other { int twin() { return 2; } }
namespace { int hidden() { return 7; } }
static int file_only() { return hidden() + 1; }
inline int inlined() { return file_only() + 1; }
extern "C" { long plain_c(long x) { return -x; } }
#define MAKE(name, value) int name() { return value; }
MAKE(from_macro, 11)
#if 0
int absent() { return 0; }
#endif
int guarded(int x) try { return x; } catch (...) { return 0; }
int apply(int (*f)(int), int x) { return f(x); }
[[deprecated]] int old() { return 1; }
int step(int x) { return x + 1; }
extern "C" int advance(int x) { return x + 2; }
extern "C" int calls_advance(int x) { int (*volatile f)(int) = advance; return f(x); }
template <class T> T twice(T x) { return 2 * x; }
template int twice<int>(int);
template double twice(double);
template <> char twice<char>(char) { return 0; }
struct Counter { Counter(); int next(); static int limit() { return 9; } int n; };
Counter::Counter() : n{0} {}
int Counter::next() { return ++n; }
int shadowed(int late) { return late; }
const int constant() { return 5; }
float last(const float (&x)[3]) { return x[2]; }
const float *inside(const Pair &p) { return &p.b; }
float read(const float *x) { return *x; }
Pair *kept_pair() { static Pair p{1, 2}; return &p; }
float first_of(const Huge &huge) { return huge.x[0]; }
void spoil(Pair &&p) { p.a = -1; }
long stream_of(struct CUstream_st *const &stream) { return (long)stream; }
int renamed() { return 1; }
int renamed_v2() { return 2; }
static inline int never_used() { int undefined_anywhere(int); return undefined_anywhere(0); }
#define late 5
#define renamed renamed_v2
#define int long long
"""

C_SOURCE = r"""
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef float real;
enum { LENGTH = 3 };
struct vec { real v[LENGTH]; };
typedef struct context context;
#pragma pack(push, 1)
typedef struct { char class; int32_t new; } packed;
#pragma pack(pop)
struct context { atomic_int uses; };

static real square(real x) { return x * x; }
real norm2(const real x[restrict static 1], size_t n) {
    real s = 0;
    while (n--) s += square(x[n]);
    return s;
}
struct vec unit(int this) { return (struct vec){.v = {[0] = this == 0, [2] = this == 2}}; }
context *make(void) { return calloc(1, sizeof(context)); }
bool use(context *c) { return ++c->uses == 2; }
int32_t unpack(packed p) { return p.new; }
int to_file(FILE *file) { return file == NULL; }
int delete(int x) { return x + 1; }
double _Complex twice_complex(double _Complex z) { return 2 * z; }
double trace(int n, double a[n][n]) { return a[n - 1][n - 1]; }
"""

PAIR = np.dtype([("a", "f4"), ("b", "f4")])
WIDE = np.dtype([("x", "f8"), ("n", "i4"), ("tag", "S20")], align=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host_calls")
    return build_files(folder, {"a.cpp": SOURCE, "b.c": C_SOURCE}, output=folder / "libcalls.so")


@pytest.fixture(params=["built", "opened"])
def library(request, built):
    return built if request.param == "built" else kl.open(built.path)


def test_numbers_are_returned(library):
    assert library["half_of"](0.1) == np.float32(0.1) / 2
    assert library["third_of"](1) == 1 / 3
    assert library["nothing"]() is None
    assert (library["smallest"](), library["largest"](), library["same"](-3)) == (
        -128,
        2**64 - 1,
        -3,
    )
    assert library["conjugate"](1 + 2j) == 1 - 2j
    assert library["larger"](2.5, 1) == 2.5


def test_structs_cross_as_bytes(library):
    pair = library["make_pair"](1.5, 2.5)
    assert np.frombuffer(pair, PAIR)[0].tolist() == (1.5, 2.5)
    wide = np.frombuffer(library["widen"](np.array([(1, 4, b"a" * 20)], WIDE)[0], pair), WIDE)[0]
    assert wide.tolist() == (3.5, 8, b"a" * 19 + b"z")
    assert library["is_aligned"](0, b"\7" * 64, b"\7" * 64) is True


def test_pointers_are_returned(library):
    x = np.zeros(2, "float32")
    found = library["second"](x)
    assert found.address == int(found) == x.ctypes.data + 4
    assert {found} == {library["second"](x)} == {x.ctypes.data + 4} != {library["second"](x[1:])}
    assert library["second"](None) is None
    handle = library["open_handle"]()
    assert library["use_handle"](handle) == 42


def test_twelve_mixed_arguments(library):
    i = np.array([9], "int32")
    pair, wide = np.array([(0, 5)], PAIR)[0], np.array([(11, 0, b"")], WIDE)[0]
    total = library["mixed"](-1, 2.0, np.array([3.0]), 4, pair, -6, 7.5, True, i, 10.0, wide, 2**40)
    assert total == np.dot([-1, 2, 3, 4, 5, -6, 7.5, 1, 9, 10, 11, 2**40], np.arange(1, 13))
    assert i[0] == -1


def test_a_reference_takes_an_array(library):
    positive = np.zeros(1, "int32")
    library["count"](np.array([1, -1, 2], "float32"), 3, positive)
    assert positive[0] == 2
    for nothing in [None, positive[:0]]:
        with refused("argument 3 is a reference, and refers to nothing"):
            library["count"](None, 0, nothing)


def test_types_are_recorded(library):
    function = library["widen"]
    assert (function.name, function.symbol) == ("widen", "_Z5widen4WideRK4Pair")
    assert types_of(function) == [("Wide", 32), ("const Pair&", 8)]
    assert tuple(function.result) == ("Wide", 32)
    assert tuple(library["nothing"].result) == ("void", 0)
    assert repr(library["plain_c"]) == "<kernlink.Function long plain_c(long)>"
    assert function in library.functions


def test_arguments_are_checked_as_for_kernels(library):
    x, out = np.zeros(4, "float32"), np.zeros(1, "int32")
    with refused("cannot call count(const float*, int, int&): argument 1", "float32", "shape (4,)"):
        library["count"](x.astype("float64"), 4, out)
    with refused("argument 1 is not contiguous"):
        library["count"](x[::2], 2, out)
    with refused("argument 2 has the wrong type"):
        library["count"](x, 4.0, out)
    with refused("argument 2 is out of range"):
        library["count"](x, 2**31, out)
    with refused("argument 1 is read-only", "the function may write"):
        library["second"](np.frombuffer(bytes(8), "float32"))
    with refused("argument 1 has the wrong size"):
        library["widen"](bytes(8), bytes(8))
    with refused("expected: 3 arguments", "received: 2"):
        library["count"](x, 4)
    with refused("positional"):
        library["half_of"](x=1)
    with refused("is a host function, and takes no grid"):
        library["half_of"][1, 1]


@pytest.mark.parametrize(
    ("how", "text"),
    [
        (0, r"fail(int) threw std::invalid_argument: n must be even\x1b[2J"),
        (1, "threw char const*: plain text"),
        (2, "threw Custom"),
        (3, "threw std::out_of_range"),
    ],
)
def test_exceptions_become_pythons(library, how, text):
    with refused(text, error=kl.FunctionError) as caught:
        library["fail"](how)
    assert isinstance(caught.value, RuntimeError)
    assert library["fail"](-1) is None


def test_what_owns_memory_is_refused(library):
    with refused("cannot call greet()", "basic_string", "has a destructor", "wrap"):
        library["greet"]()
    with refused("std::vector<int", "has a destructor"):
        library["total"](bytes(24))


def test_overloads(library):
    with refused("ambiguous", "which(float)", "which(const double*, int)", error=kl.NotFoundError):
        library["which"]
    assert library["which(float)"](0) == library["_Z5whichf"](0) == 1
    assert library.function("which", signature="int(const double *x, int n)")(None, 0) == 2
    assert library.function("which", signature="float") is library["which(float)"]
    for wrong in ["int(char)", "double(float)"]:
        with refused(f"signature {wrong} does not fit which", "which(float)"):
            library.function("which", signature=wrong)


def test_definitions_as_people_write_them(library):
    assert library["outer::inner::trailing"](bytes([3, 0, 0, 0])) == 3
    assert library["later"](1) == library["other::twin"]() == 2
    assert [library[name]() for name in ["from_macro", "old", "constant", "renamed"]] == [
        11,
        1,
        5,
        1,
    ]
    assert library["shadowed"](3) == library["outside"](bytes([3, 0, 0, 0])) == 3
    assert library["last"](np.arange(3, dtype="float32")) == 2
    assert library["plain_c"](5) == -library["guarded"](5) == -5
    assert [library[f"twice<{t}>"](4) for t in ["int", "int32_t", "double", "char"]] == [8, 8, 8, 0]
    with refused("ambiguous", "inner::twin()", "other::twin()", error=kl.NotFoundError):
        library["twin"]


def test_a_function_named_like_libcs_is_its_own(library):
    assert library["calls_advance"](1) == ctypes.CDLL(library.path).calls_advance(1) == 3


def test_a_callback(library):
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda x: library["step"](x) * 2)
    assert library["apply"](kl.pointer(ctypes.cast(callback, ctypes.c_void_p).value), 4) == 10
    for wrong in [callback, np.zeros(1)]:
        with refused("argument 1", "kl.pointer"):
            library["apply"](wrong, 4)


def test_text_is_passed_as_bytes(library):
    assert library["length"](b"four") == 4
    with refused("argument 1", "text.encode()"):
        library["length"]("four")


def test_what_is_not_there(library):
    with refused(
        "no function or kernel half_off", "near names", "half_of(float)", error=kl.NotFoundError
    ):
        library["half_off"]
    with refused("no function or kernel absent", error=kl.NotFoundError):
        library["absent"]
    with refused("it is a template", "twice<float>", error=kl.NotFoundError):
        library["twice"]
    for name in ["", "f(); int g", "a<", "\n#include <x>"]:
        with pytest.raises((kl.NotFoundError, kl.ArgumentError)):
            library[name]


def test_an_opened_library_cannot_instantiate(built):
    library = kl.open(built.path)
    with refused("twice<int>(int)", "--name 'twice<float>'", error=kl.NotFoundError):
        library["twice<float>"]
    for name in ["file_only", "Counter::next"]:
        with refused(f"--name '{name}'", error=kl.NotFoundError):
            library[name]


def test_static_and_inline_functions_are_compiled_when_named(tmp_path):
    source = """
    namespace { int hidden() { return 7; } }
    static int file_only() { return hidden() + 1; }
    inline int inlined() { return file_only() + 1; }
    using real = double;
    int which(real) { return 1; }
    int which(int) { return 2; }"""
    library = build_files(tmp_path, {"a.cpp": source}, names=["hidden", "file_only"])
    assert [library[name]() for name in ["hidden", "file_only", "inlined"]] == [7, 8, 9]
    assert library["which(real)"] is library["which(double)"]
    assert kl.open(library.path)["hidden"]() == 7


def test_a_const_reference_is_to_the_callers_own_value(library):
    pair = np.array([(1, 7)], PAIR).tobytes()
    assert library["read"](library["inside"](pair)) == 7
    assert library["read"](library["inside"](library["kept_pair"]())) == 2
    assert library["first_of"](bytes(16 << 20)) == 0
    library["spoil"](pair)
    assert np.frombuffer(pair, PAIR)[0].tolist() == (1, 7)
    assert library["stream_of"]() == library["stream_of"](None) == 0
    assert library["stream_of"](1 << 30) == 1 << 30


def test_c_functions(library, tmp_path):
    assert library["norm2"](np.array([3, 4], "float32"), 2) == 25
    assert types_of(library["norm2"]) == [("const float*", 8), ("unsigned long", 8)]
    assert np.frombuffer(library["unit"](2), "float32").tolist() == [0, 0, 1]
    context = library["make"]()
    assert [library["use"](context), library["use"](context)] == [False, True]
    assert library["unpack"](b"x\5\0\0\0") == 5
    assert library["to_file"](None) == 1
    with refused("wrong element type"):
        library["norm2"](np.zeros(2), 2)
    assert library.function("delete", signature="int(int)")(1) == 2
    assert library["trace"](2, np.arange(4.0)) == 3
    assert library["twice_complex"](1 + 2j) == 2 + 4j
    assert types_of(library["use"]) == [("context*", 8)]
    with refused("types of delete are not recorded", "signature="):
        build_files(tmp_path, {"a.c": "int delete(int x) { return x; }"})["delete"]


def test_c_that_means_something_else_as_cxx(tmp_path):
    source = """
    typedef int bool;
    typedef struct node *node;
    struct node { int v; _Static_assert(1, ""); };
    typedef struct {} empty;
    typedef struct { empty e; int x; } holder;
    typedef int color;
    typedef struct { color color; color other; } material;
    static int table[3];
    struct sized { int x[sizeof table / sizeof table[0]]; };
    int old_style(a) int a; { return a; }
    bool flags(int x) { return x & 0x100; }
    int value(node n) { return n->v; }
    int held(holder h) { return h.x; }
    int other(const material *m) { return m->other; }
    int last(struct sized *s) { return s->x[2] + table[0]; }
    int add(int a, int b) { return a + b; }"""
    library, numbers = build_files(tmp_path, {"a.c": source}), np.array([4, 5, 6], "int32")
    assert (library["flags"](256), library["add"](1, 2)) == (256, 3)
    assert types_of(library["value"]) == [("node*", 8)]
    assert library["value"](np.array([(9,)], [("v", "i4")])) == 9
    assert library["held"](numbers[:1].tobytes()) == 4
    assert (library["other"](numbers), library["last"](numbers)) == (5, 6)


def test_a_call_lets_other_threads_run(built):
    assert turns_during(built["nap"]) > 20


def test_calls_from_many_threads(built):
    results = []
    threads = [
        threading.Thread(target=lambda n=n: results.append(sum(map(built["step"], range(n)))))
        for n in range(2000, 2004)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(results) == [n * (n + 1) // 2 for n in range(2000, 2004)]


@pytest.mark.nvcc
def test_cudas_number_types_are_returned(tmp_path):
    source = """
    #include <cuda_bf16.h>
    #include <cuda_fp16.h>
    #include <cuda_fp8.h>
    __half half_of(unsigned short bits) { return __half(__half_raw{bits}); }
    __nv_bfloat16 bfloat_of(unsigned short bits) { return __nv_bfloat16(__nv_bfloat16_raw{bits}); }
    __nv_fp8_e4m3 e4m3_of(unsigned char bits) { __nv_fp8_e4m3 x; x.__x = bits; return x; }
    __nv_fp8_e5m2 e5m2_of(unsigned char bits) { __nv_fp8_e5m2 x; x.__x = bits; return x; }
    __half2 swap(__half2 x) { return __half2(x.y, x.x); }
    float widen(__half x) { return __half2float(x); }
    """
    library = build_files(tmp_path, {"a.cpp": source})
    for name, dtype in [
        ("half_of", np.float16),
        ("bfloat_of", ml_dtypes.bfloat16),
        ("e4m3_of", ml_dtypes.float8_e4m3fn),
        ("e5m2_of", ml_dtypes.float8_e5m2),
    ]:
        size = np.dtype(dtype).itemsize
        bits = np.arange(256**size, dtype=f"u{size}")
        with np.errstate(invalid="ignore"):
            expected = bits.view(dtype).astype("float64")
        np.testing.assert_array_equal(list(map(library[name], bits.tolist())), expected)
    assert library["swap"](b"abcd") == b"cdab"
    assert library["widen"](0.1) == np.float16(0.1)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_format_still_opens(tmp_path, version):
    """tests/formats has a library as each version lays it out."""
    path, source = tmp_path / "libold.so", ROOT / f"tests/formats/library-{version}.cpp"
    subprocess.run(["g++", "-shared", "-fPIC", source, "-o", path], check=True)
    library = kl.open(path)
    assert library["scale<float>"](np.array([3], "float32"), 2.0) == 6
    assert library["ns::scale<float, 4>"].result.type == "float"
    assert library.device == ("cpu" if version == 3 else "cuda")
    if version == 3:
        x = np.zeros(1, "int32")
        library["fill"][2, 64](x)
        assert x[0] == 264
        with refused("it failed", error=kl.DeviceError):
            library["fill"][1, 1](None)
        with refused("65", "64"):
            library["fill"][1, 65](x)
    for old, new, problem in [
        (b"library %d" % version, b"library 9", "upgrade kernlink"),
        (b"param 8 1 1", b"param 4 1 1", "damaged"),
        (b"\nend\n", b"\nen", "damaged"),
    ]:
        (tmp_path / "libedited.so").write_bytes(path.read_bytes().replace(old, new.ljust(len(old))))
        with refused(problem, error=kl.FormatError):
            kl.open(tmp_path / "libedited.so")
