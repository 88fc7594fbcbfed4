"""`load`, `load_inline` and `patch`: the flags, the cache, the errors, and torch's own builder."""

import ctypes
import importlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import refused, run_python, write_files

import kernlink as kl

torch = pytest.importorskip("torch")
from kernlink.torch import load, load_inline  # noqa: E402

pytestmark = pytest.mark.frameworks


def load_c(name, text, *more, **keywords):
    """Builds without the headers, which is quick, and returns the file opened by ctypes."""
    keywords.update(no_implicit_headers=True, is_python_module=False)
    return ctypes.CDLL(load_inline(name, text, *more, **keywords))


def make_module(name, value):
    """The text of a module that needs only a few of Python's functions."""
    return f"""
extern "C" void *PyModule_New(const char *);
extern "C" int PyModule_AddIntConstant(void *, const char *, long);
extern "C" void *PyModuleDef_Init(void *);
static int fill(void *module) {{ return PyModule_AddIntConstant(module, "value", {value}); }}
static void *slots[] = {{(void *)2, (void *)fill, 0, 0}};
static const void *definition[13] = {{(void *)1, 0, 0, 0, 0, "{name}", 0, 0, 0, slots}};
extern "C" void *PyInit_{name}() {{ return PyModuleDef_Init(definition); }}"""


def symbols(path, *flags):
    return subprocess.check_output(["nm", "-D", *flags, path], text=True)


@pytest.fixture
def torchs(monkeypatch):
    """Stands in for torch's builder, and lists its calls."""
    from torch.utils import cpp_extension

    calls = []
    for name in ("load", "load_inline"):
        monkeypatch.setattr(cpp_extension, name, lambda **given: calls.append(given) or "torch's")
    return calls


# Building

CPP = """
#include <c10/cuda/CUDAStream.h>
#if CUDA_VERSION < 12000
#error a macro that it tests is missing
#endif
torch::Tensor scale(torch::Tensor x);
int64_t seen() { return FOR_CXX; }
#ifdef FOR_CUDA
#error the flags are mixed
#endif"""
CUDA = """
#if defined(FOR_CXX) || defined(__CUDA_NO_HALF_OPERATORS__) || !defined(__CUDA_NO_HALF2_OPERATORS__)
#error the flags are wrong
#endif
__asm__(".globl named_in_assembly");
__global__ void kernel(float *x) { x[threadIdx.x] *= FOR_CUDA; }
torch::Tensor scale(torch::Tensor x) {
    int unused;
    kernel<<<1, x.numel()>>>(x.data_ptr<float>());
    return x;
}"""


def test_an_extension_with_kernels(device, monkeypatch):
    monkeypatch.setenv("KERNLINK_DEVICE", device)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5+PTX")
    module = load_inline(
        "with_kernels",
        [CPP],
        CUDA,
        functions={"scale": "Scales it.", "seen": ""},
        extra_cflags=["-DFOR_CXX=7 -std=c++14", "-fno-strict-aliasing"],
        extra_cuda_cflags=[
            "-DFOR_CUDA=3",
            "-U__CUDA_NO_HALF_OPERATORS__",
            "-Xptxas -O3",
            "--keep-device-functions",
        ],
        extra_include_paths=[Path(torch.__file__).with_name("include")],
        extra_ldflags=["-ltorch -lc10 -lcublas"],
    )
    assert module.scale(torch.ones(4, device=device)).tolist() == [3] * 4
    assert module.seen() == 7 and "Scales it." in module.scale.__doc__
    assert importlib.import_module("with_kernels") is module
    assert module.__file__ in torch.ops.loaded_libraries
    assert " _Z" not in symbols(module.__file__, "--defined-only")


@pytest.mark.nvcc
def test_a_build_for_a_gpu_takes_cublas_from_torch(monkeypatch):
    if not torch.version.cuda:
        pytest.skip("needs a torch with CUDA")
    monkeypatch.setenv("KERNLINK_DEVICE", "cuda")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Ada")
    text = """extern "C" int cublasGetProperty(int, int *);
        extern "C" int major() { int n; cublasGetProperty(0, &n); return n; }"""
    library = load_c("blas", text, "__global__ void k() {}", extra_ldflags=["-lcublas"])
    assert library.major() == int(torch.version.cuda.split(".")[0])
    assert "U cublasGetProperty\n" in symbols(library._name)
    assert "sm_89" in str(kl.inspect(library._name))


def test_a_source_that_fails_is_compiled_again_with_all_the_headers():
    text = '#include <c10/macros/Macros.h>\nextern "C" int f() { return KL_TORCH_FULL + 1; }'
    assert load_c("full", text).f() == 2


def test_a_plain_source_compiles_at_the_first_try():
    text = """#include <torch/extension.h>
    #if defined(KL_TORCH_FULL) || defined(KL_TORCH_AUTOGRAD_H)
    #error it got more than it needs
    #endif
    #if PY_MAJOR_VERSION != 3
    #error a macro that it tests is missing
    #endif
    static_assert(std::is_same_v<decltype(abs(0.5)), double>);
    #define LAST(x) x.erf().index({-1})
    extern "C" int f() {
        std::cout << "";
        return LAST((9 * torch::tensor({0., 1.}))).item<int>();
    }"""
    assert load_c("lean", text).f() == 1


def test_the_standard_is_the_running_torchs_unless_one_is_given():
    text = 'extern "C" int f() { return __cplusplus / 100; }'
    assert load_c("usual", text).f() == (2020 if torch.__version__ >= (2, 12) else 2017)
    assert load_c("given", text, extra_cflags=["-std=c++17"]).f() == 2017


def test_host_code_is_optimised_only_when_asked():
    text = 'extern "C" int f() { return 0\n#ifdef __OPTIMIZE__\n+ 1\n#endif\n; }'
    assert load_c("plain", text).f() == 0
    assert load_c("optimised", text, extra_cflags=["-O2"]).f() == 1


@pytest.mark.parametrize(
    "call, libraries, expected",
    [
        ("", [], 0),
        ("PyErr_Clear();", [], 1),
        ("GOMP_barrier();", ["-fopenmp"], 2),
        ("pthread_mutex_lock();", [], 2),
        ("", ["-lgcc_s"], 2),
    ],
)
def test_an_extension_says_whether_it_uses_python_or_threads(call, libraries, expected):
    text = f"""#include <kernlink/torch/table.h>
        extern "C" void PyErr_Clear(), GOMP_barrier(), pthread_mutex_lock();
        void unused() {{ {call} }}
        extern "C" int flags() {{ return __kl_torch_extension.flags; }}"""
    assert load_c("flags", text, extra_ldflags=libraries).flags() == expected


def test_files_folders_and_libraries(tmp_path, monkeypatch):
    files = {
        "a.c": '#include "n.h"\nextern "C" int g(); extern "C" int f() { return N + g(); }',
        "in c/n.h": "#define N 1",
    }
    write_files(tmp_path, {**files, "g.c": "int g(void) { return 20; }"})
    monkeypatch.chdir(tmp_path)
    subprocess.run(["gcc", "-shared", "g.c", "-o", "libtwenty.so"], check=True)
    options = dict(extra_include_paths=["in c"], extra_ldflags=["-L. -ltwenty"])
    assert ctypes.CDLL(load("files", "a.c", is_python_module=False, **options)).f() == 21
    (tmp_path / "in c/n.h").write_text("#define N 2")
    assert ctypes.CDLL(load("files", ["a.c"], is_python_module=False, **options)).f() == 22


def test_the_cpu_device_keeps_a_library_whose_name_starts_as_cudas(tmp_path):
    files = {"a.c": "int g(void); int f(void) { return g(); }", "g.c": "int g(void) { return 5; }"}
    source, other = write_files(tmp_path, files)
    subprocess.run(["gcc", "-shared", other, "-o", tmp_path / "libcuda_utils.so"], check=True)
    library = kl.build(source, device="cpu", library_dirs=[tmp_path], libraries=["cuda_utils"])
    assert library["f"]() == 5


def test_warnings_show_only_when_verbose(capfd):
    load_c("quiet", "#warning mind this")
    with pytest.warns(kl.CompileWarning, match="mind this") as caught:
        load_c("quiet", "#warning mind this", verbose=True)
    assert caught[0].filename == __file__ and "search starts" not in str(caught[0].message)
    assert "in the cache" in capfd.readouterr().err


# The cache


def test_the_same_source_gives_the_same_module_and_a_changed_one_new_code(tmp_path):
    def build(value):
        text = make_module("changing", value)
        return load_inline("changing", text, no_implicit_headers=True, build_directory=tmp_path)

    first, second = build(1), build(2)
    assert (first.value, second.value) == (1, 2) and sys.modules["changing"] is second
    assert build(1) is first
    assert sorted(os.listdir(tmp_path)) == ["changing.so", "changing_v1.so"]


def test_a_module_of_the_same_name_is_left_alone():
    module = load_inline("signal", make_module("signal", 3), no_implicit_headers=True)
    assert module.value == 3 and sys.modules["signal"] is signal


def test_the_build_directory_is_in_the_key_only_if_it_has_a_header(tmp_path, capfd):
    write_files(tmp_path, {"a/n.h": "#define N 1", "b/n.h": "#define N 2"})
    text = '#include "n.h"\nextern "C" int f() { return N; }'
    assert [load_c("n", text, build_directory=tmp_path / each).f() for each in "ab"] == [1, 2]
    load_c("anywhere", "int x;", build_directory=tmp_path / "a")
    load_c("anywhere", "int x;", build_directory=tmp_path / "new", verbose=True)
    assert "nothing to run" in capfd.readouterr().err
    assert (tmp_path / "new/anywhere.so").exists()


def test_it_builds_where_there_is_no_cache(monkeypatch):
    monkeypatch.setenv("KERNLINK_CACHE_DIR", "/dev/null/cache")
    assert load_c("uncached", 'extern "C" int f() { return 4; }').f() == 4


def test_a_new_process_imports_little_and_ctrl_c_stops_its_build(tmp_path):
    compiler = tmp_path / "c++"
    compiler.write_text(f"#!/bin/sh\nkill -INT $(cat {tmp_path}/pid)\nexec sleep 60\n")
    compiler.chmod(0o755)
    code = f"""
import os, signal, sys, torch
before = set(sys.modules)
from kernlink.torch import load_inline
added = set(sys.modules) - before
assert not added & {{"setuptools", "torch.utils.cpp_extension", "kernlink._operator"}}
signal.signal(signal.SIGINT, signal.default_int_handler)
open("{tmp_path}/pid", "w").write(str(os.getpid()))
try:
    load_inline("stopped", "")
except KeyboardInterrupt:
    print("stopped")"""
    start = time.monotonic()
    assert run_python(code, env={**os.environ, "CXX": str(compiler)}).stdout == "stopped\n"
    assert time.monotonic() - start < 50


# Errors

TENSOR = "namespace at { struct Tensor {}; }\n"


@pytest.mark.parametrize(
    "text, parts",
    [
        (
            ["int a;", TENSOR + "void f(at::Tensor x) { x.sizee(); }"],
            ["cpp_sources[1]:2:", "x.sizee(); }"],
        ),
        ("namespace torch {}\nauto x = torch::zeross(1);", ["cpp_sources:2:", "zeross"]),
        ("int f() { return sum + 1; }", ["'sum'"]),
        (
            "#include <ATen/ATen.h>\nvoid f(at::Tensor x) { x.data_ptr<void *>(); }",
            ["no torch dtype has this C++ type"],
        ),
        ("#include <torch/extention.h>", ["neither kernlink nor this torch has"]),
        (TENSOR + "void g(at::Tensor); void f() { g({}); }", ["undefined", "g(at::Tensor)"]),
    ],
)
def test_the_users_mistake_is_raised_at_once(text, parts, torchs):
    with refused(*parts, error=kl.CompileError) as caught:
        load_c("mistaken", text)
    assert isinstance(caught.value, RuntimeError) and caught.value.log and not torchs


@pytest.mark.parametrize(
    "text, name",
    [
        ("#include <ATen/MapAllocator.h>", "ATen/MapAllocator.h"),
        (
            TENSOR + "void f(at::Tensor x) { x.unsafeGetTensorImpl(); }",
            "at::Tensor::unsafeGetTensorImpl",
        ),
        ("namespace torch {}\nstruct A : torch::CustomClassHolder {};", "torch::CustomClassHolder"),
        ('C10_DEFINE_bool(a, true, "b");', "C10_DEFINE_bool"),
        ("void f() { special_bessel_j0(1); }", "special_bessel_j0"),
        ("void f() { PyErr_Clear(); }", "PyErr_Clear"),
        ('static_assert(false, "kernlink lacks a thing");', "a thing"),
        (
            "#include <c10/core/Device.h>\nint f(c10::Device a) { return a < a; }",
            "a use of c10::Device",
        ),
        (
            'extern "C" void PyErr_Clear(), GOMP_barrier();\n'
            'const char *f() { PyErr_Clear(), GOMP_barrier(); return "@add_function"; }',
            "a way to run threads",
        ),
        (
            "namespace at { void init_num_threads(); }\nvoid f() { at::init_num_threads(); }",
            "at::init_num_threads",
        ),
        (
            '#include <ATen/ATen.h>\nvoid f(at::Tensor x) { at::cumsum(x, "a", 1, 2); }',
            "an overload of cumsum",
        ),
    ],
)
def test_a_name_that_kernlink_lacks_goes_to_torchs_builder(text, name, torchs):
    given = {"no_implicit_headers": True, "extra_cflags": ["-fopenmp"]}
    with pytest.warns(kl.CompileWarning, match=f"lacks {name}.*torch's own builder") as caught:
        assert load_inline("lacking", text, **given) == "torch's"
    assert [warning.filename for warning in caught] == [__file__]
    assert torchs == [{"name": "lacking", "cpp_sources": text, **given}]


def test_an_object_that_was_built_for_libtorch_is_not_linked(tmp_path, torchs):
    (source,) = write_files(tmp_path, {"a.cpp": TENSOR + "void f(at::Tensor) {}"})
    subprocess.run(["g++", "-c", source, "-o", tmp_path / "a.o"], check=True)
    with pytest.warns(kl.CompileWarning, match="ABI of libtorch, for which a.o was built"):
        load_inline("mixed", "", extra_ldflags=[str(tmp_path / "a.o")])
    assert len(torchs) == 1


def test_the_verdict_is_cached_until_a_header_changes(tmp_path, torchs, capfd):
    files = {"a.cpp": '#include "a.h"', "a.h": "#include <ATen/MapAllocator.h>"}
    sources = write_files(tmp_path, files)
    for is_first in (True, False):
        with pytest.warns(kl.CompileWarning, match="MapAllocator"):
            load("verdict", sources, is_python_module=False, verbose=True)
        assert ("a.cpp" in capfd.readouterr().err) == is_first
    (tmp_path / "a.h").write_text("int a;")
    assert load("verdict", sources, is_python_module=False).endswith(".so") and len(torchs) == 2


def test_the_cpu_device_cannot_fall_back(monkeypatch, torchs):
    monkeypatch.setenv("KERNLINK_DEVICE", "cpu")
    with refused("lacks ATen/MapAllocator.h", "cpu device", error=kl.CompileError):
        load_c("on_cpu", "", "#include <ATen/MapAllocator.h>")
    assert not torchs


def test_patch_keeps_torchs_builder_for_what_kernlink_lacks(tmp_path, monkeypatch):
    from torch.utils import cpp_extension

    from kernlink import _extension

    monkeypatch.setattr(_extension, "_originals", {})
    for name in ("load", "load_inline"):  # so that they are put back
        monkeypatch.setattr(cpp_extension, name, getattr(cpp_extension, name))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(sys.executable).parent}")  # for ninja
    kl.torch.patch()
    kl.torch.patch()
    assert (cpp_extension.load, cpp_extension.load_inline) == (load, load_inline)
    text = '#include <clog.h>\nextern "C" int f() { return 6; }'
    (source,) = write_files(tmp_path, {"a.cpp": text})
    options = dict(is_python_module=False, build_directory=tmp_path)
    with pytest.warns(kl.CompileWarning, match="torch's own builder"):
        load("real", source, **options)
    assert ctypes.CDLL(tmp_path / "real.so").f() == 6 and (tmp_path / "build.ninja").exists()
    Path(source).write_text(f"{text} mistake")
    with (
        pytest.warns(kl.CompileWarning),
        refused("kernlink: ", "torch: ", "mistake", error=RuntimeError),
    ):
        load("real", source, **options)


# Arguments


def test_the_parameters_are_torchs():
    import inspect

    from torch.utils import cpp_extension

    for ours in (load, load_inline):
        theirs = inspect.signature(getattr(cpp_extension, ours.__name__)).parameters
        params = inspect.signature(ours).parameters
        shared = [(name, param.default) for name, param in params.items() if name in theirs]
        assert shared == [(name, param.default) for name, param in theirs.items()]


def test_an_older_torch_has_its_own_order(monkeypatch):
    from kernlink import _extension

    monkeypatch.setattr(_extension, "_HAS_SYCL", False)
    function = _extension._in_torchs_order(
        lambda name, sycl_sources=None, functions=None: functions
    )
    assert function("a", ["f"]) == ["f"]


def test_what_only_torch_builds_goes_straight_to_it(torchs):
    assert load("a", "a.cpp", is_python_module=False, is_standalone=True) == "torch's"
    assert load_inline("a", "", sycl_sources="int a;") == "torch's"
    assert torchs[0]["sources"] == ["a.cpp"] and torchs[1]["sycl_sources"] == "int a;"


def test_bad_arguments_are_refused(monkeypatch):
    with refused("functions must be", error=ValueError):
        load_inline("a", "", functions=3)
    with refused("cpp_sources[0] must be a str"):
        load_inline("a", [b"int a;"])
    with refused("name is 'a-b'"):
        load_inline("a-b", "")
    with refused("extra_cflags must be a list"):
        load_inline("a", "", extra_cflags="-O3")
    with refused("absent.cpp", error=kl.NotFoundError):
        load("a", "absent.cpp")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "90")
    with refused("TORCH_CUDA_ARCH_LIST has '90'"):
        load_inline("a", "", "int a;")
