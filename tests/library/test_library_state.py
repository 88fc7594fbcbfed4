"""Templates that are instantiated late, the variables of a library, and others' libraries."""

import ctypes
import subprocess
import threading

import numpy as np
import pytest
from helpers import Interface, build_files, refused, types_of, write_files

import kernlink as kl

COUNTERS = {
    "a.cpp": """
        #include "counters.h"
        int shared = 100;
        static int here;
        static int cells[4], *cursor = cells;
        static int plus(int x) { return x + here; }
        static int (*chosen)(int);
        void set(int value) { here = value; chosen = plus; *cursor++ = value; }
        int get() { return here; }
        template <class T> T through_pointers() {
            ++here, *cursor = 5;
            return chosen(cells[0] + cells[1]);
        }
        template <class T, int N = 3> T times() { return N * here; }
        template <class T> T never() { return T::missing; }
        namespace a { template <class T> int twin() { return 1; } }
        namespace b { template <class T> int twin() { return 2; } }
        template <class T> int pick(T) { return 1; }
        template <class T> int pick(T *, int) { return 2; }""",
    "b.cpp": """
        #include "counters.h"
        static int here = 50;
        int other() { return ++here; }
        template <class T> struct Ops { static T negate(T x) { return -x; } };""",
    "counters.h": """
        extern int shared;
        namespace ns { template <class T> int count() { static int n; return ++n + shared++ * 0; } }
        inline int from_header() { return shared; }
        inline int unused() { int undefined_anywhere(void); return undefined_anywhere(); }""",
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("counters"), COUNTERS)


def test_each_object_has_its_own_variables(sources, tmp_path):
    first = kl.build(sources, tmp_path / "libx.so", names=["ns::count<int>"])
    ctypes.CDLL(first.path, mode=ctypes.RTLD_GLOBAL)
    others = [kl.build(sources, names=["ns::count<int>"]), kl.open(first.path), kl.open(first.path)]
    first["set"](7)
    assert [first["ns::count<int>"]() for _ in range(3)] == [1, 2, 3]
    for library in others:
        assert (library["ns::count<int>"](), library["get"](), library["other"]()) == (1, 0, 51)


def test_variables_survive_a_late_instantiation(sources):
    library = kl.build(sources)
    get, other = library["get"], library["other"]
    library["set"](2)
    count = library["count<int>"]
    assert [count(), count(), other()] == [1, 2, 51]
    assert library["through_pointers<float>"]() == 2 + 5 + 3
    assert [count(), get(), other()] == [3, 3, 52]
    assert library["from_header"]() == 103
    assert library["times<int>"]() == 9
    assert library["times<int>"].name == "times<int, 3>"
    assert library["times<int, 3>"] is library["times<int>"]
    assert library["Ops<short>::negate"](4) == -4


def test_names_that_cannot_be_instantiated(sources):
    library = kl.build(sources, names=["a::twin<int>"])
    with refused("cannot instantiate never<int>", "a.cpp", "missing", error=kl.CompileError):
        library["never<int>"]
    with refused("times<flaot> is not one function", "flaot", error=kl.NotFoundError):
        library["times<flaot>"]
    with refused("ambiguous", "a::twin", "b::twin", error=kl.NotFoundError):
        library["twin<int>"]
    with refused("overloaded, add the parameters", error=kl.NotFoundError):
        library["pick<float>"]
    assert library["pick<float>(float*, int)"](None, 0) == 2
    with refused("source defines nothing<int>", error=kl.NotFoundError):
        kl.build(sources, names=["nothing<int>"])
    with refused("it is a template", error=kl.NotFoundError):
        kl.build(sources, names=["times"])


def test_a_name_means_the_same_whatever_was_named_before(tmp_path):
    source = """
    #include <cstdint>
    #include <type_traits>
    namespace n1 { struct Tag { char c; }; }
    struct Tag { int c[4]; };
    template <class T> int size() { return sizeof(T); }
    template <auto N> int size_of() { return sizeof(N); }
    template <class T> bool is_long() { return std::is_same<T, long>::value; }
    template bool is_long<long long>();
    template int size<long>();"""
    library = build_files(tmp_path, {"a.cpp": source}, names=["size<n1::Tag>", "size_of<1>"])
    assert library["size<int64_t>"].name == "size<long>"
    assert [library[name]() for name in ["size<Tag>", "size_of<1l>"]] == [16, 8]
    assert library["is_long<int64_t>"]() is True


def test_a_function_that_is_not_compiled_yet_is_not_passed_over(tmp_path):
    files = {
        "h.h": "inline int run() { return 2; } inline int over(int) { return 2; }",
        "a.cpp": """#include "h.h"
            namespace detail { int run() { return 1; } }
            int over(float) { return 1; }
            namespace { template <class T> int private_twin() { return 1; } }""",
        "b.cpp": "static int other; template <class T> static int private_twin() { return other; }",
    }
    library = build_files(tmp_path, files)
    with refused("--name 'run'", error=kl.NotFoundError):
        kl.open(library.path)["run"]
    with refused("over is ambiguous", "over(float)", "inline", error=kl.NotFoundError):
        library["over"]
    with refused("ambiguous", "a.cpp", "b.cpp", error=kl.NotFoundError):
        library["private_twin<int>"]
    assert [library["run"](), library["over(int)"](0), library["over(float)"](0)] == [2, 2, 1]


PRIVATE = {
    "h.h": """
        template <class T> static const char *common() { return __FILE__; }
        template <class T> static int by_macro() { return WHO; }
        template <class T> static int extended(T) { return 0; }""",
    "a.cpp": """#define WHO 1
        #include "h.h"
        template <class T> static int built() { return 1; }
        template int built<float>();
        template <class T> static int declared();
        template <class T> int declared() { return 1; }
        namespace { struct Ops { static int run() { return 1; } }; }
        int plain() { return 1; }
        template <class T> static int extended(T *) { return 1; }
        template <class T> static int over(const T n) { return 1; }""",
    "b.cpp": """#define WHO 2
        #include "./h.h"
        template <class T> static int built() { return 2; }
        template <class T> int declared() { return 2; }
        namespace { struct Ops { static int run() { return 2; } static int own() { return 2; } }; }
        static int plain() { return 2; }
        template <class T> static int extended(T *) { return 2; }
        template <class T> static int over(T *) { return 2; }""",
}


def test_private_functions_of_one_name_in_two_sources(tmp_path):
    library = build_files(tmp_path, PRIVATE, names=["common<int>", "over<int>(int)", "Ops::own"])
    templates = ["built<float>", "declared<int>", "by_macro<int>", "extended<int>(int*)"]
    for name in [*templates, "Ops::run", "plain()"]:
        with refused("ambiguous", "a.cpp", "b.cpp", "rename one", error=kl.NotFoundError):
            library[name]
    with refused("ambiguous", "a.cpp", "b.cpp", error=kl.NotFoundError):
        build_files(tmp_path, PRIVATE, names=["declared<int>"])
    with refused("ambiguous", "give its parameters", error=kl.NotFoundError):
        library["over<int>"]
    assert [library["over<int>(int)"](0), library["over<int>(int*)"](None)] == [1, 2]
    assert library["common<int>"]()
    assert library["Ops::own"]() == 2


def test_private_kernels_of_one_name_in_two_sources(tmp_path, device):
    own = """#include "h.cuh"
        template <class T> static __global__ void twin(T *x) { *x = 1; }
        namespace { __global__ void plain(int *x) { *x = 1; } }"""
    files = {
        "h.cuh": "template <class T> static __global__ void common(T *x) { *x = 3; }",
        "a.cu": own + "void run(int *x) { twin<<<1, 1>>>(x); common<<<1, 1>>>(x); }",
        "b.cu": own.replace("1", "2"),
    }
    library = kl.build(write_files(tmp_path, files), device=device)
    x = kl.zeros(1, "int32", device=device)
    for name in ["twin<int>", "plain"]:
        with refused("ambiguous", "a.cu", "b.cu", "rename one", error=kl.NotFoundError):
            library[name]
    with refused("ambiguous", "a.cu", "b.cu"):
        library["twin"][1, 1](x)
    (tmp_path / "h.cuh").unlink()  # what was built needs no header
    library["common<int>"][1, 1](x)
    assert x.numpy().tolist() == [3]


def test_a_name_goes_to_the_source_that_can_instantiate_it(tmp_path):
    files = {
        "h.h": """
            template <class T> struct Ops { static int run(T); struct In { static int z(); }; };
            template <class T> int size() { return sizeof(T); }""",
        "a.cpp": '#include "h.h"',
        "b.cpp": """#include "h.h"
            struct Local { char c[3]; };
            template <class T> int Ops<T>::run(T) { return 1; }
            template <class T> int Ops<T>::In::z() { return 2; }""",
    }
    names = ["Ops<float>::run", "Ops<int>::In::z", "size<Local>"]
    library = build_files(tmp_path, files, names=names)
    assert [library[names[0]](0), library[names[1]](), library[names[2]]()] == [1, 2, 3]


def test_initialisers_run_once_and_addresses_stay(tmp_path):
    source = f"""
    #include <cstdio>
    #include <stdexcept>
    #include <string>
    #include <vector>
    static FILE *log = fopen("{tmp_path}/log", "w");
    static int written = fputs("up ", log), starts;
    __attribute__((constructor)) static void start() {{ starts++; }}
    static std::vector<int> kept = {{1}};
    static const std::string greeting = "hello";
    static int cell, before[3] = {{1, 2, 3}};
    static int one() {{ return 1; }}
    int (*chosen)() = nullptr;
    namespace {{
    struct Base {{ virtual ~Base() {{}} }};
    struct Mine : Base {{}};
    struct Oops {{}};
    Base *object = new Mine;
    }}
    int elsewhere();
    extern int counted;
    __attribute__((noinline)) void fail() {{ throw Oops(); }}
    int *where() {{ chosen = one; return &cell; }}
    void put(int *p, int x) {{ *p = x; fprintf(log, "%d ", x); fflush(log); }}
    int &pool() {{ static std::vector<int> items(1); return items[0]; }}
    template <int N> long late(long i) {{
        kept.push_back(N), pool()++, counted++;
        bool same = chosen == one && dynamic_cast<Mine *>(object) && where() == &cell;
        same &= starts == 1;
        try {{ fail(); }} catch (const Oops &) {{ i += greeting.size() - 5; }}
        if (N == 3) throw std::range_error("late");
        return same * (cell + 10 * kept.size() + 100 * pool() + 1000 * before[i - 5] +
                       10000 * elsewhere());
    }}"""
    other = "int counted; static int cell = 4; int elsewhere(void) { return cell++ + counted; }"
    library = build_files(tmp_path, {"a.cpp": source, "b.cpp": other})
    cell = library["where"]()
    library["put"](cell, 1)
    assert library["late<1>"](6) == 52121
    library["put"](cell, 2)
    assert library["late<2>"](7) == 73232
    with refused("range_error", "late", error=kl.FunctionError):
        library["late<3>"](5)
    assert (tmp_path / "log").read_text() == "up 1 2 "


def test_late_code_uses_the_members_of_an_archive(tmp_path):
    members = {
        "old.c": "int total; int add(int x) { return total += x; }",
        "new.c": "static int n; int fresh(void) { return ++n; }",
        "both.c": "extern int total; int peek(void) { return total; }",
    }
    subprocess.run(
        ["gcc", "-fPIC", "-c", *write_files(tmp_path, members)], cwd=tmp_path, check=True
    )
    subprocess.run(["ar", "rc", "libm3.a", "old.o", "new.o", "both.o"], cwd=tmp_path, check=True)
    source = """extern "C" { int add(int), fresh(), peek(); }
    int first() { return add(1); }
    template <int N> int late() { return add(N) + 100 * fresh(); }
    template <int N> int look() { return peek(); }"""
    library = kl.build([*write_files(tmp_path, {"a.cpp": source}), tmp_path / "libm3.a"])
    assert [library[name]() for name in ["first", "late<2>", "late<3>"]] == [1, 103, 206]
    with refused("look<0>", "total", "second copy", "names=", error=kl.CompileError):
        library["look<0>"]


def test_instantiating_while_other_threads_call(sources):
    library = kl.build(sources)
    other, stop, seen = library["other"], threading.Event(), []

    def call():
        while not stop.wait(0.0005):
            seen.append(other())

    thread = threading.Thread(target=call)
    thread.start()
    library["count<int>"]
    library["through_pointers<float>"]
    stop.set()
    thread.join()
    assert seen == list(range(51, 51 + len(seen)))


@pytest.mark.parametrize(
    ("state", "keywords", "reason"),
    [
        ("thread_local int n;", {}, "variable n, because it is thread_local"),
        ("int n;", {"options": ["-Xlinker", "-s"]}, "it is stripped"),
        (
            "int n; int one() { return 1; } template <class T> int fresh = one() + 0 * n;\n"
            "#define EXTRA * fresh<T>",
            {},
            "variable fresh<int>, because it is new",
        ),
    ],
)
def test_what_cannot_be_shared_is_refused_and_nothing_is_lost(tmp_path, state, keywords, reason):
    source = f"""{state}
    #ifndef EXTRA
    #define EXTRA
    #endif
    int touch() {{ return ++n; }}
    template <class T> T id(T x) {{ return x; }}
    template <class T> T f() {{ return ++n EXTRA; }}"""
    library = build_files(tmp_path, {"a.cpp": source}, **keywords)
    assert library["touch"]() == 1
    with refused("cannot instantiate f<int>", reason, "names=", error=kl.CompileError):
        library["f<int>"]
    assert library["touch"]() == 2
    fresh = build_files(tmp_path, {"a.cpp": source}, **keywords)
    found = [fresh[name] for name in ["touch", "id<int>", "f<int>"]]
    assert [found[2](), found[1](5), found[0]()] == [1, 5, 2], (
        "it had not run, so it is built again"
    )


def count_copies():
    with open("/proc/self/maps") as maps:
        return len({line.split()[4] for line in maps if "memfd:kernlink" in line})


@pytest.mark.parametrize(
    "source",
    [
        "int f() { return 1; }",
        "#include <string>\nstd::string s; int f() { return (s += 'x').size(); }",
    ],
)
def test_building_again_and_again_keeps_no_more_code(tmp_path, source):
    files = write_files(tmp_path, {"a.cpp": source + "\ntemplate <int N> int g() { return f(); }"})
    counts = []
    for _ in range(4):
        assert kl.build(files)["f"]() == kl.build(files)["g<1>"]() == 1
        counts.append(count_copies())
    assert counts[-1] <= counts[0]


@pytest.mark.parametrize("type", ["int *", "long"])
def test_a_library_that_has_given_out_an_address_stays(tmp_path, type):
    library = build_files(tmp_path, {"a.cpp": f"int n = 7; {type} f() {{ return ({type})&n; }}"})
    address = library["f"]()
    del library
    assert ctypes.c_int.from_address(getattr(address, "address", address)).value == 7


def test_opening_a_file_that_has_been_built_again(tmp_path):
    opened = []
    for start in [10, 20]:
        source = f"int n = {start}; int f(void) {{ return ++n; }}"
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libx.so"]
        subprocess.run(command, input=source, text=True, check=True)
        opened += [kl.open(tmp_path / "libx.so").function("f", signature="int()") for _ in "12"]
    assert [function() for function in opened] == [11, 12, 21, 22]


def test_a_late_instantiation_is_of_the_source_as_it_was(tmp_path):
    source = '#include "v.h"\ntemplate <class T> T f() { return V + 1; }'
    library = build_files(tmp_path, {"a.cpp": source, "v.h": "#define V 10"})
    write_files(tmp_path, {"a.cpp": "nonsense"})
    assert library["f<int>"]() == 11
    write_files(tmp_path, {"v.h": "#define V 20"})
    with refused("v.h is not as it was", error=kl.CompileError):
        library["f<float>"]


def test_functions_outlive_their_library_object(sources):
    other = kl.build(sources)["other"]
    assert [other(), other()] == [51, 52]


KERNELS = """
#include <cuda_fp16.h>
struct Range { int from, to; };
__constant__ float factor;
static __device__ int launches;
template <class T, int Step = 1> __global__ void scale(T *x) {
    x[threadIdx.x] = float(x[threadIdx.x]) * factor + ++launches * Step;
}
template <class T> void run(T *x, cudaStream_t stream) { scale<T, 100><<<1, 1, 0, stream>>>(x); }
void set_factor(float value) { cudaMemcpyToSymbol(factor, &value, sizeof value); }
__host__ __device__ inline unsigned lane() {
    unsigned r;
    asm("mov.u32 %0, %%laneid;" : "=r"(r));
    return r;
}
__device__ int device_only() { return 0; }
__host__ __device__ int both(int x) { return x + 1; }
"""


@pytest.mark.nvcc
def test_kernels_are_found_with_their_types(tmp_path):
    source = (
        KERNELS
        + 'extern "C" __global__ void fill(float *x, Range r) {}'
        + "static __global__ void local(int) {}"
    )
    library = build_files(tmp_path, {"a.cu": source}, names=["run<half>"])
    for found in [library, kl.open(library.path)]:
        assert types_of(found["fill"]) == [("float*", 8), ("Range", 8)]
        assert isinstance(found["local"], kl.Kernel)
        assert found["scale<half, 100>"].name == "scale<__half, 100>"
        assert found["both"](1) == 2
        with refused("device_only is a __device__ function", error=kl.NotFoundError):
            found.function("device_only", signature="int()")
        with refused("no host function fill", error=kl.NotFoundError):
            found.function("fill")
    assert library["scale<half>"].name == "scale<__half, 1>", "the default is the source's"


@pytest.mark.nvcc
def test_device_linked_code_with_no_kernel_yet_is_not_linked_again(tmp_path, monkeypatch):
    """A second link would be a second set of variables."""
    library = build_files(tmp_path, {"a.cu": KERNELS}, options=["-rdc=true"], arch="sm_90")
    monkeypatch.setenv("KERNLINK_CACHE_DIR", str(tmp_path / "empty"))
    module = kl.load(library.path, arch="sm_90")
    assert module.from_cache and not module.kernels


@pytest.mark.gpu
@pytest.mark.frameworks
@pytest.mark.parametrize("options", [[], ["-rdc=true"]])
def test_device_variables_survive_a_late_instantiation(tmp_path, options):
    torch = pytest.importorskip("torch")
    library = build_files(tmp_path, {"a.cu": KERNELS}, options=options)
    library["set_factor"](2.0)
    x, y = torch.ones(1, device="cuda"), torch.ones(1, dtype=torch.float64, device="cuda")
    library["run<float>"](x)
    assert x.item() == 2 + 100
    kernel = library["scale<float>"]
    kernel[1, 1](x)
    assert x.item() == 204 + 2
    library["run<double>"](y)
    assert y.item() == 2 + 300
    library["set_factor"](0.0)
    kernel[1, 1](x)
    assert x.item() == 4


STREAMS = """
#include <dlfcn.h>
struct CUstream_st;
typedef CUstream_st *cudaStream_t;
long stream_of(const float *, const float *, cudaStream_t stream) { return (long)stream; }
long first_of(cudaStream_t stream, const float *) { return (long)stream; }
int gpu_of(const float *) {
    int ordinal = -1;
    ((int (*)(int *))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetDevice"))(&ordinal);
    return ordinal;
}
"""


@pytest.mark.own_process(fake_driver=True)
def test_streams_and_contexts(tmp_path, driver):
    library = build_files(tmp_path, {"a.cpp": STREAMS}, arch="sm_90")
    memory, first, second = driver.fake_allocate(32, 1, 2), 1 << 24, 2 << 24
    x, y, host = (
        Interface(memory, stream=first),
        Interface(memory, stream=second),
        np.zeros(8, "float32"),
    )
    assert library["stream_of"](host, None) == 0
    assert library["gpu_of"](host) == -1
    assert library["stream_of"](x, host) == library["stream_of"](x, x, None) == first
    assert library["first_of"](None, y) == library["first_of"](second, None) == second
    assert not [line for line in driver.take_log() if "follows" in line]

    assert library["stream_of"](x, y) == first
    assert driver.take_log() == [
        f"stream {first:#x} follows {second:#x}",
        f"stream {second:#x} follows {first:#x}",
    ]
    assert library["gpu_of"](x) == 1
    assert driver.take_log() == [f"stream 0 follows {first:#x}", f"stream {first:#x} follows 0"]
    assert library["gpu_of"](host) == -1, "the thread's context is as it was"

    for wrong in [8, 1.5, host, "default"]:
        with refused("argument 3 is not a stream"):
            library["stream_of"](x, y, wrong)
    with refused("3 arguments, or all but the stream"):
        library["stream_of"](x)


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    path = tmp_path_factory.mktemp("foreign") / "libforeign.so"
    source = """
    #include <stdexcept>
    struct P { int a, b; };
    extern "C" float total(const float *x, int n) { return n ? x[0] + total(x + 1, n - 1) : 0; }
    extern "C" double many(char a, float b, long c, double d, bool e, short f, int g,
                           unsigned h, float i, long j, int k) {
        return 0.0 + a + b + c + d + e + f + g + h + i + j + k;
    }
    namespace ns {
    int f(int) { return 1; }
    int f(double *) { throw std::runtime_error("from afar"); }
    int by_value(P p) { return p.a; }
    }"""
    subprocess.run(
        ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", path], input=source, text=True, check=True
    )
    return kl.open(path)


def test_a_library_that_we_did_not_build(foreign):
    total = foreign.function("total", signature="float(const float*, int)")
    assert total(np.arange(4, dtype="float32"), 4) == 6
    assert foreign.function("total", signature="float (const float *x, int n)") is total
    with refused("cannot call total(const float*, int): argument 1 has the wrong element type"):
        total(np.arange(4), 4)
    types = "double(char, float, long, double, bool, short, int, unsigned, float, int64_t, int)"
    assert (
        foreign.function("many", signature=types)(-1, 0.5, 2**40, 0.25, True, -2, 3, 4, 5, 6, 7)
        == 2**40 + 23.75
    )
    assert foreign.function("f", signature="int(int)")(0) == 1
    with refused("from afar", error=kl.FunctionError):
        foreign.function("ns::f", signature="int(double*)")(None)


def test_its_types_must_be_given_and_must_fit(foreign):
    with refused("types of total are not recorded", 'function("total", signature='):
        foreign["total"]
    with refused("does not fit ns::f", "ns::f(int)"):
        foreign.function("ns::f", signature="int(float)")
    with refused("cannot have P by value"):
        foreign.function("by_value", signature="int(P)")
    with refused("no host function printf", error=kl.NotFoundError):
        foreign.function("printf", signature="int(const char*)")
    for nonsense in ["float(", "int, int(int)", "(", ")", "void(void, int)", "f(); int x(int)"]:
        with refused(""):
            foreign.function("total", signature=nonsense)


def test_what_will_not_open(foreign, tmp_path):
    path = tmp_path / "libx.so"
    with refused("libx.so", error=kl.NotFoundError):
        kl.open(path)
    with open(foreign.path, "rb") as whole:
        for data, problem in [(b"text", "not an ELF file"), (whole.read(5000), "truncated")]:
            path.write_bytes(data)
            with refused(problem, error=kl.FormatError):
                kl.open(path)
    source = "int gone(void); int f(void) { return gone(); }"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, text=True, check=True
    )
    with refused("cannot load", "definition-missing", "gone", error=kl.FormatError):
        kl.open(path)
