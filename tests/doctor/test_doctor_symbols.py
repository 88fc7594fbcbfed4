"""The causes of an undefined symbol, under several compilers and linkers."""

import pytest
from doctor_lab import HERE, lab_fixture, need, words  # noqa: F401

HIDDEN = "-fvisibility=hidden"
API = '__attribute__((visibility("default")))'


@pytest.fixture(params=["gcc", "clang-lld", "gcc-gold-stripped"])
def any_lab(lab, request):
    if request.param == "clang-lld":
        need("clang", "clang++", "ld.lld")
        lab.c_compiler, lab.cxx_compiler, lab.flags = "clang", "clang++", ["-fuse-ld=lld", "-O1"]
    elif request.param == "gcc-gold-stripped":
        need("ld.gold")
        lab.flags = ["-fuse-ld=gold", "-s", "-O2", "-fno-plt"]
    return lab


def pair(lab, library, user, library_flags=(), user_flags=()):
    lab.cxx("libdep.so", library, *library_flags)
    lab.cxx("libtop.so", user, *user_flags, "-Wl,--no-as-needed", "-ldep", *HERE)


# The cause, the library, its user, and what the finding must say.
PAIRS = {
    "parameter": (
        "signature-changed",
        "namespace geo { void area(long, bool) {} }",
        "namespace geo { void area(long); } void top() { geo::area(1); }",
        ["geo::area(long)", "geo::area(long, bool)"],
    ),
    "const method": (
        "signature-changed",
        "struct Grid { int size() const; }; int Grid::size() const { return 1; }",
        "struct Grid { int size(); }; int top(Grid &g) { return g.size(); }",
        ["Grid::size() const"],
    ),
    "constructor": (
        "signature-changed",
        "namespace a { struct B { B(int, int); }; B::B(int, int) {} }",
        "namespace a { struct B { B(int); }; } void top() { a::B b(1); }",
        ["a::B::B(int)", "a::B::B(int, int)"],
    ),
    "operator": (
        "signature-changed",
        "namespace a { struct V; void operator<<(V &, long) {} void operator<(V &, int) {} }",
        "namespace a { struct V; void operator<<(V &, int); } void top(a::V &v) { v << 1; }",
        ["a::operator<<(a::V&, long)"],
    ),
    "template that gained a parameter": (
        "signature-changed",
        "template <class T> void axpy(T *, int) {}"
        "template void axpy(float *, int); template void axpy(double *, int);",
        "template <class T> void axpy(T *); void top(float *x) { axpy(x); }",
        ["axpy<float>(float*, int)"],
    ),
    "function template": (
        "template-not-instantiated",
        "template <class T, int N> void tile(const T *) {}"
        "template void tile<float, 64>(const float *); template void tile<int, 128>(const int *);",
        "template <class T, int N> void tile(const T *);void top(float *x) { tile<float, 96>(x); }",
        ["tile<float, 96>", "tile<float, 64> and tile<int, 128>"],
    ),
    "class template": (
        "template-not-instantiated",
        "namespace m { template <class T> struct Vec { void add(T); };"
        "template <class T> void Vec<T>::add(T) {} template struct Vec<long>; }",
        "namespace m { template <class T> struct Vec { void add(T); }; }"
        "void top(m::Vec<long long> &v) { v.add(1); }",
        ["m::Vec<long long>::add", "use long (int64_t)", "template class m::Vec<long long>;"],
    ),
    "overloaded template": (
        "template-not-instantiated",
        "template <class T> void put(T, int) {} template <class T> void put(T) {}"
        "template void put(short, int); template void put(float);",
        "template <class T> void put(T); void top(short s) { put(s); }",
        ["put<short>", "<float>"],
    ),
    "C wants what C++ has": (
        "extern-c-mismatch",
        "int codec_open(const char *) { return 1; }",
        'extern "C" int codec_open(const char *); int top() { return codec_open(""); }',
        ["codec_open(char const*)", 'extern "C"'],
    ),
    "C++ wants what C has": (
        "extern-c-mismatch",
        'extern "C" int flush_all() { return 1; }',
        "int flush_all(); int top() { return flush_all(); }",
        ["flush_all()", 'extern "C"'],
    ),
    "C header included in a namespace": (
        "extern-c-mismatch",
        'extern "C" int zip_open(int) { return 1; }',
        "namespace mine { int zip_open(int); } int top() { return mine::zip_open(1); }",
        ["mine::zip_open", "libdep.so"],
    ),
    "definition inside a namespace": (
        "extern-c-mismatch",
        "namespace impl { int zip_open(int) { return 1; } }",
        'extern "C" int zip_open(int); int top() { return zip_open(1); }',
        ["impl::zip_open(int)", "only share a name"],
    ),
    "C variable declared in a namespace": (
        "extern-c-mismatch",
        "int zip_level = 1;",
        "namespace mine { extern int zip_level; } int top() { return mine::zip_level; }",
        ["mine::zip_level", "libdep.so", "TYPE"],
    ),
    "variable defined inside a namespace": (
        "extern-c-mismatch",
        "namespace impl { int zip_level = 1; }",
        'extern "C" int zip_level; int top() { return zip_level; }',
        ["impl::zip_level", "only share a name"],
    ),
    "removed function with an inline overload": (
        "library-lacks-symbol",
        "namespace sdk { void start() {} }",
        "namespace sdk { void stop(int); inline void stop() { stop(0); } }"
        "auto top() { return (void (*)())sdk::stop; }",
        ["sdk::stop(int)"],
    ),
    "capital prefix": (
        "library-lacks-symbol",
        'extern "C" { void MESHOpen() {} }',
        'extern "C" void MESHClose(); void top() { MESHClose(); }',
        ["MESHClose", "starts with MESH"],
    ),
    "removed function": (
        "library-lacks-symbol",
        "namespace sdk { namespace v2 { void start() {} } }",
        "namespace sdk { namespace v1 { void start(); } } void top() { sdk::v1::start(); }",
        ["sdk::v1::start", "libdep.so", "another scope: sdk::v2::start()"],
    ),
    "removed class": (
        "library-lacks-symbol",
        "namespace sdk { void start() {} }",
        "namespace sdk { struct Old { virtual ~Old(); }; } void *top() { return new sdk::Old; }",
        ["vtable for sdk::Old"],
    ),
    "C prefix": (
        "library-lacks-symbol",
        'extern "C" { void blas_dot() {} }',
        'extern "C" void blas_gemm_ex(); void top() { blas_gemm_ex(); }',
        ["blas_gemm_ex", "libdep.so"],
    ),
    "camel-case prefix": (
        "library-lacks-symbol",
        'extern "C" { void commInitRank() {} }',
        'extern "C" void commSplit(); void top() { commSplit(); }',
        ["commSplit", "libdep.so"],
    ),
    "own inner namespace": (
        "definition-missing",
        "namespace app { namespace core { void run() {} } }",
        "namespace app { namespace gui { void draw(); void show() { draw(); } } }",
        ["app::gui::draw"],
    ),
    "static member": (
        "definition-missing",
        "void unrelated() {}",
        "struct Pool { static int limit; int get(); }; int Pool::get() { return limit; }",
        ["Pool::limit", "static member"],
    ),
    "word that the C library uses too": (
        "definition-missing",
        "void unrelated() {}",
        '#include <stdio.h>\nextern "C" int open_db(); int top() { return open_db() + getchar(); }',
        ["open_db"],
    ),
    "verb that the library uses too": (
        "definition-missing",
        'extern "C" void get_size() {}',
        'extern "C" int get_settings(); int top() { return get_settings(); }',
        ["get_settings"],
    ),
    "name that the C library has too": (
        "definition-missing",
        "void unrelated() {}",
        "namespace app { void write(int); void save() { write(1); } }",
        ["app::write"],
    ),
    "conversion template": (
        "template-not-instantiated",
        "struct V { template <class T> operator T(); };"
        "template <class T> V::operator T() { return 1; } template V::operator float();",
        "struct V { template <class T> operator T(); }; short top(V &v) { return v; }",
        ["<short>", "<float>"],
    ),
    "closest of many overloads": (
        "signature-changed",
        "".join(f"struct S{i}; void put(S{i} *) {{}}" for i in range(60))
        + "void put(long, int) {}",
        "void put(long); void top() { put(1); }",
        ["put(long, int)"],
    ),
    "release in the namespace": (
        "library-lacks-symbol",
        "namespace text_72 { void fold() {} }",
        "namespace text_70 { void fold(); } void top() { text_70::fold(); }",
        ["text_72::fold()", "libdep.so"],
    ),
    "prefix with no word break": (
        "library-lacks-symbol",
        'extern "C" void depopen() {}',
        'extern "C" void depflush(); void top() { depflush(); }',
        ["depflush", "libdep.so"],
    ),
    "wrapper with the library's prefix": (
        "library-lacks-symbol",
        'extern "C" void hx_open() {}',
        'extern "C" { void hx_open(), hx_file_close();'
        "void hx_file_drop() { hx_open(); hx_file_close(); } }",
        ["hx_file_close", "libdep.so"],
    ),
    "first word shared by chance": (
        "definition-missing",
        'extern "C" void rms_error() {}',
        'extern "C" { void rms_norm_back(); void rms_norm_all() { rms_norm_back(); } }',
        ["rms_norm_back"],
    ),
    "helper from PyTorch's headers": (
        "library-lacks-symbol",
        "namespace c10 { void start() {} }",
        "namespace c10 { namespace old { void gone(); static void call() { gone(); } } }"
        "auto top() { return c10::old::call; }",
        ["c10::old::gone", "libdep.so"],
    ),
    "C++ function with a C interface's prefix": (
        "definition-missing",
        'extern "C" void gpuMalloc() {}',
        "void gpuForward(float *); void top() { gpuForward(0); }",
        ["gpuForward"],
    ),
    "inline function from a shared header": (
        "definition-missing",
        "namespace detail { inline void pad() {} } auto dep() { return detail::pad; }",
        "namespace detail { void pack(); } void top() { detail::pack(); }",
        ["detail::pack"],
    ),
    "prefix of a runtime that lacks it": (
        "definition-missing",
        "void unrelated() {}",
        'extern "C" void omp_my_sum(); void top() { omp_my_sum(); }',
        ["omp_my_sum"],
    ),
    "destructor": (
        "vtable-missing",
        "void unrelated() {}",
        "struct Shape { virtual ~Shape(); }; struct Dot : Shape {};void *top() { return new Dot; }",
        ["Shape"],
    ),
    "own class in a library's namespace": (
        "vtable-missing",
        "namespace nn { void init() {} }",
        "namespace nn { struct Mine { Mine(); virtual void run(); }; Mine::Mine() {} }",
        ["vtable for nn::Mine"],
    ),
}


@pytest.mark.parametrize("case", PAIRS)
def test_pair(any_lab, case):
    cause, library, user, mentions = PAIRS[case]
    pair(any_lab, library, user)
    any_lab.broken("libtop.so", cause, *mentions)


@pytest.mark.parametrize("library_abi", [0, 1])
@pytest.mark.parametrize(
    ("declaration", "body", "use"),
    [
        ("std::string name()", "{ return {}; }", "io::name()"),
        ("void open(const std::string &, std::wstring *const)", "{}", 'io::open("", 0)'),
        ("void load(const std::list<std::string> &)", "{}", "io::load({})"),
    ],
)
def test_string_abi(lab, library_abi, declaration, body, use):
    start = f"#include <list>\n#include <string>\nnamespace io {{ {declaration}"
    flags = [[f"-D_GLIBCXX_USE_CXX11_ABI={abi}"] for abi in (library_abi, 1 - library_abi)]
    pair(lab, f"{start} {body} }}", f"{start}; }} void top() {{ {use}; }}", *flags)
    finding = lab.broken("libtop.so", "cxx11-abi-mismatch", use.split("(")[0])
    assert finding["fix"].endswith(flags[0][0])


def test_a_long_list_of_instantiations_gives_a_command_for_the_rest(lab):
    many = "".join(f"template void tile<{n}>();" for n in range(60))
    declaration = "template <int> void tile()"
    pair(lab, f"{declaration} {{}} {many}", f"{declaration}; void top() {{ tile<99>(); }}")
    finding = lab.broken("libtop.so", "template-not-instantiated", "and 12 more")
    command = words(finding).split("To list them all: ")[1].splitlines()[0]
    assert len(lab.run("sh", "-c", command).stdout.splitlines()) == 60


def test_rtti(any_lab):
    base = "struct Node { virtual ~Node(); };"
    user = base + "struct Leaf : Node {}; void *top() { return new Leaf; }"
    pair(any_lab, base + "Node::~Node() {}", user, ["-fno-rtti"])
    any_lab.broken("libtop.so", "rtti-mismatch", "typeinfo for Node", "-fno-rtti")
    pair(any_lab, base + "Node::~Node() {}", user, ["-fno-rtti"], ["-fno-rtti"])
    any_lab.healthy("libtop.so")


def test_rtti_of_a_class_with_a_hidden_vtable(lab):
    base = f"struct Node {{ {API} Node(); {API} virtual ~Node(); }};"
    user = base + "struct Leaf : Node {}; void *top() { return new Leaf; }"
    pair(lab, base + "Node::Node() {} Node::~Node() {}", user, ["-fno-rtti", HIDDEN])
    lab.broken("libtop.so", "rtti-mismatch", "Node", "libdep.so")


def test_hidden_or_when_stripped_lacking(any_lab):
    library = f"namespace db {{ {API} void open() {{}} __attribute__((used)) void seek() {{}} }}"
    pair(any_lab, library, "namespace db { void seek(); } void top() { db::seek(); }", [HIDDEN])
    if "-s" in any_lab.flags:
        any_lab.broken("libtop.so", "library-lacks-symbol", "could also be symbol-hidden")
    else:
        any_lab.broken("libtop.so", "symbol-hidden", "db::seek", "libdep.so")


def test_hidden_by_a_version_script_two_levels_down(lab):
    lab.write("exports", "{ global: shown; local: *; };")
    lab.c("libdep.so", "int shown; int secret(void) { return 1; }", "-Wl,--version-script=exports")
    lab.calls("libmid.so", "secret", "-Wl,--no-as-needed", "-ldep", *HERE, defining="mid")
    lab.calls("libtop.so", "mid", "-lmid", *HERE)
    assert len(lab.broken("libtop.so", "symbol-hidden", "libmid.so needs secret")["chain"]) == 3


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ('extern "C" void launch(int) {}', "extern-c-mismatch"),
        ("void launch(long) {}", "signature-changed"),
    ],
)
def test_mismatch_between_a_files_own_hidden_sources(lab, definition, cause):
    lab.write("kernel.cpp", definition)
    lab.cxx(
        "libtop.so", f"void launch(int); {API} void top() {{ launch(1); }}", "kernel.cpp", HIDDEN
    )
    lab.broken("libtop.so", cause, "launch")


def test_dropped_by_as_needed(lab):
    lab.gives("libdep.so", "dep")
    lab.flags = ["-Wl,--as-needed", "-L.", "-ldep"]
    lab.calls("libtop.so", "dep")
    finding = lab.broken("libtop.so", "library-not-linked", "libdep.so")
    lab.calls("libtop.so", "dep", *finding["fix"].splitlines()[-1].split())
    lab.healthy("libtop.so")


def test_dropped_by_as_needed_because_the_names_differ(lab):
    lab.gives("libdep.so", "dep")
    lab.cxx(
        "libtop.so", "int dep(); int top() { return dep(); }", "-Wl,--as-needed", "-L.", "-ldep"
    )
    lab.broken("libtop.so", "definition-missing", "libdep.so is not loaded", "extern-c-mismatch")


@pytest.mark.parametrize(
    ("definition", "flags", "cause"),
    [
        ('extern "C" void dep(int) {}', [], "extern-c-mismatch"),
        ("void dep(long) {}", [], "signature-changed"),
        ("void dep(int) {}", [HIDDEN], "symbol-hidden"),
    ],
)
def test_idle_runpath_shows_which_library_was_dropped(lab, definition, flags, cause):
    lab.cxx("libdep.so", definition, *flags)
    lab.cxx("libtop.so", "void dep(int); void top() { dep(1); }", "-Wl,--as-needed", "-ldep", *HERE)
    lab.broken("libtop.so", cause, "libdep.so", "--as-needed")


def test_another_major_release_is_not_a_library_to_link(lab):
    lab.gives("libio.so.1", "io_open", "-Wl,-soname,libio.so.1")
    lab.gives("libio.so.2", "io_sync", "-Wl,-soname,libio.so.2")
    lab.calls("libtop.so", "io_sync", "-Wl,--no-as-needed", "-l:libio.so.1", *HERE)
    lab.broken("libtop.so", "library-lacks-symbol", "libio.so.1", "libio.so.2")


def test_sibling_library_does_not_own_a_files_namespace(lab):
    lab.cxx("libpad.so", "namespace util { void pad() {} }")
    lab.cxx("libcut.so", "namespace util { void trim(); void cut() { trim(); } }")
    lab.c("libtop.so", "", "-Wl,--no-as-needed", "-lcut", "-lpad", *HERE)
    lab.broken("libtop.so", "definition-missing", "libcut.so needs util::trim")


def test_hidden_function_that_the_optimizer_renamed(lab):
    source = """__attribute__((noinline)) static int mix(int a, int b) { return a * b + rand(); }
                int dep(int a) { return mix(a, 3) + mix(a + 1, 3); }"""
    lab.c("libdep.so", "int rand(void);" + source, "-O3")
    lab.calls("libtop.so", "mix", "-Wl,--no-as-needed", "-ldep", *HERE)
    lab.broken("libtop.so", "symbol-hidden", "mix", "libdep.so")


def test_function_of_a_newer_c_library(lab):
    lab.calls("libtop.so", "__isoc99_no_such_scanf")
    lab.broken("libtop.so", "library-lacks-symbol", "libc.so.6")


def test_static_archive_that_was_not_linked(lab):
    lab.gives("dep.o", "dep", "-c")
    lab.calls("libtop.so", "dep")
    lab.broken("libtop.so", "definition-missing", "dep.o defines it")
    lab.run("ar", "rcs", "libdep.a", "dep.o")
    lab.broken("libtop.so", "library-not-linked", "libdep.a", "-ldep")


@pytest.mark.parametrize(
    ("source", "flags", "mentions"),
    [
        ("void *top() { return new int; }", [], ["libstdc++", "g++"]),
        ("void top(int *x) {\n#pragma omp parallel\n++*x; }", ["-fopenmp"], ["gomp", "-fopenmp"]),
    ],
)
def test_runtime_that_was_not_linked(lab, source, flags, mentions):
    lab.cxx("top.o", source, "-c", *flags)
    lab.run("gcc", "-shared", "-o", "libtop.so", "top.o")
    lab.broken("libtop.so", "library-not-linked", *mentions)


def test_runtime_that_is_not_even_installed(lab):
    lab.calls("libtop.so", "__kmpc_no_such_call")
    lab.broken("libtop.so", "library-not-linked", "libomp", "-fopenmp")


def test_symbols_that_need_no_definition(any_lab):
    source = """int absent(void) __attribute__((weak)); asm(".globl never_used");
                int top(void) { return absent ? absent() : 0; }"""
    any_lab.c("libtop.so", source)
    any_lab.healthy("libtop.so")


def test_dependency_may_use_its_users_symbols(any_lab):
    any_lab.calls("libdep.so", "callback", defining="dep")
    any_lab.calls("libtop.so", "dep", "-ldep", *HERE, defining="callback")
    any_lab.healthy("libtop.so")


def test_a_thousand_symbols_make_one_finding(lab):
    names = [f"op{i}" for i in range(1000)]
    library = "".join(f"void {name}(long) {{}}" for name in names)
    user = "".join(f"void {name}(int); void use_{name}() {{ {name}(1); }}" for name in names)
    pair(lab, f"namespace k {{ {library} }}", f"namespace k {{ {user} }}")
    finding = lab.broken("libtop.so", "signature-changed", "999 other symbols")
    assert len(words(finding)) < 2000


def test_several_causes_come_in_order(lab):
    library = f"namespace n {{ {API} void changed(long) {{}} void hidden() {{}} }}"
    user = """namespace n { void gone(), changed(int), hidden(); } namespace own { void f(); }
              void top() { own::f(); n::gone(); n::changed(1); n::hidden(); }"""
    pair(lab, library, user, [HIDDEN])
    expected = ["symbol-hidden", "signature-changed", "library-lacks-symbol", "definition-missing"]
    lab.broken("libtop.so", expected)


def test_a_missing_library_does_not_hide_a_fault_elsewhere(lab):
    lab.gives("gone/libgone.so", "gone")
    lab.cxx("libbase.so", "namespace n { void f(long) {} }")
    user = "namespace n { void f(int); } void mid() { n::f(1); }"
    lab.cxx("libmid.so", user, "-Wl,--no-as-needed", "-lbase", *HERE)
    lab.calls("libtop.so", "gone", "-Wl,--no-as-needed", "-Lgone", "-lgone", "-lmid", *HERE)
    lab.broken("libtop.so", ["library-not-found", "signature-changed"])


def test_device_link(lab):
    need("nvcc")
    lab.write("my_kernel.cu", "__global__ void k() {} void run() { k<<<1, 1>>>(); }")
    nvcc = ["nvcc", "-Xcompiler=-fPIC", "-arch=sm_75"]
    lab.run(*nvcc, "-dc", "my_kernel.cu")
    lab.run(*nvcc, "-dlink", "my_kernel.o", "-o", "link.o")
    link = [*nvcc, "-shared", "--no-device-link", "-o", "libtop.so"]
    lab.run(*link, "my_kernel.o")
    lab.broken("libtop.so", "device-link-missing", "my_kernel.cu", "-dlink", "my-kernel.cu")
    lab.run(*link, "link.o")
    lab.broken("libtop.so", "device-object-missing", "my_kernel.cu")
    lab.run(*link, "link.o", "my_kernel.o")
    lab.healthy("libtop.so")


def test_link_line_for_a_device_object_has_the_toolkits_folder(lab):
    need("nvcc")
    fix = lab.doctor("--error", "__fatbinwrap_1a2b3c4d_4_a_cu_5e6f")["findings"][0]["fix"]
    (flag,) = [word for word in fix.split() if word.startswith("-L")]
    lab.c("libuser.so", "int x;", flag, "-lcudart")
