"""Building libraries: the link, architectures and run paths."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from build_lab import USES_DEP, make_dependency
from helpers import (
    ARCH,
    build_files,
    cuda_tool,
    nvcc,
    nvcc_root,
    refused,
    write_files,
)

import kernlink as kl

TWO_FILES = {
    "shared.cuh": "extern __device__ float offset; __device__ float shifted(float x);",
    "a.cu": """
        #include "shared.cuh"
        __device__ float offset = 1;
        __device__ float shifted(float x) { return x + offset; }
        extern "C" { int from_cxx(int); int from_c(int); }
        extern "C" int host_only(int x) { return from_cxx(from_c(x)); }
        int main() { return host_only(0); }""",
    "b.cu": """
        #include "shared.cuh"
        __global__ void shift(float *x, int n) {
            if (threadIdx.x < n) x[threadIdx.x] = shifted(x[threadIdx.x]);
        }
        extern "C" int run(float *host, int n, float by) {
            float *x;
            if (cudaError_t status = cudaMalloc(&x, n * sizeof *x)) return status;
            cudaMemcpyToSymbol(offset, &by, sizeof by);
            cudaMemcpy(x, host, n * sizeof *x, cudaMemcpyDefault);
            shift<<<1, n>>>(x, n);
            cudaMemcpy(host, x, n * sizeof *x, cudaMemcpyDefault);
            cudaFree(x);
            return cudaGetLastError();
        }""",
    "c.cpp": """
        #include <cuda_runtime.h>
        #include <string>
        extern "C" int from_cxx(int x) {
            return std::to_string(x).size() + !!cudaGetErrorName(cudaSuccess);
        }""",
    "d.c": "#include <math.h>\nint from_c(int x) { return (int)pow(10, x); }",
}


def in_bare_process(code):
    """With no kernlink, and no settings for the loader but the folder of the driver."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    driver = [folder for folder in folders if os.path.exists(f"{folder}/libcuda.so.1")]
    command = [sys.executable, "-I", "-S", "-c", f"import ctypes; {code}"]
    done = subprocess.run(
        command, env={"LD_LIBRARY_PATH": ":".join(driver)}, capture_output=True, text=True, cwd="/"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def dynamic_section(path):
    return subprocess.check_output(["readelf", "-d", path], text=True)


@pytest.fixture(scope="module")
def two_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_files")
    return build_files(folder, TWO_FILES, output=folder / "libtwo.so")


@pytest.mark.nvcc
def test_four_languages_load_with_plain_ctypes(two_files):
    assert in_bare_process(f"print(ctypes.CDLL({two_files.path!r}).host_only(3))") == "5"
    assert not re.search("kernlink|cuda|RPATH", dynamic_section(two_files.path))
    assert two_files["host_only"](3) == 5
    assert two_files.function("main", signature="int()")() == 2
    assert [kernel.name for kernel in kl.inspect(two_files.path).kernels] == ["shift"]
    assert kl.doctor(two_files.path).loads


@pytest.mark.gpu
def test_device_code_shared_between_files_runs_through_ctypes(two_files):
    code = (
        f"x = (ctypes.c_float * 3)(1, 2, 3); run = ctypes.CDLL({two_files.path!r}).run;"
        "print(run(x, 3, ctypes.c_float(0.5)), list(x))"
    )
    assert in_bare_process(code) == "0 [1.5, 2.5, 3.5]"


@pytest.mark.gpu
def test_kernels_share_variables_with_host_functions(two_files):
    library, x = kl.open(two_files.path), np.zeros(2, "float32")
    assert library["run"](x, 2, 4.0) == 0
    library["shift"][1, 2](x, 2)
    assert x.tolist() == [8, 8]
    kl.open(two_files.path)["shift"][1, 2](x, 2)
    assert x.tolist() == [9, 9], "another object has its own"


@pytest.mark.nvcc
@pytest.mark.own_process(CUDA_VISIBLE_DEVICES="")
def test_with_no_gpu_there_are_several_architectures_and_ptx(tmp_path):
    library = kl.build(write_files(tmp_path, {"a.cu": "__global__ void k() {}"}), device="cuda")
    images = {(image.kind, image.arch) for image in kl.inspect(library.path).images}
    assert {arch for kind, arch in images if kind == "cubin"} == {"sm_75", "sm_80", "sm_90"}
    assert [kind for kind, _ in images].count("ptx") == 1


@pytest.mark.nvcc
@pytest.mark.own_process(fake_driver=True, FAKE_CUDA_GPUS="86")
def test_the_default_architecture_is_this_gpus(tmp_path):
    library = kl.build(write_files(tmp_path, {"a.cu": "__global__ void k() {}"}))
    assert [image.arch for image in kl.inspect(library.path).images if image.kind == "cubin"] == [
        "sm_86"
    ]


@pytest.mark.gpu
@pytest.mark.parametrize("options", [[], ["-dlto"], ["-G"]])
def test_dynamic_parallelism_and_managed_variables(tmp_path, options):
    source = """
    __managed__ int total;
    __global__ void child(int by) { atomicAdd(&total, by); }
    template <int By> __global__ void parent() { child<<<1, 2>>>(By); }
    template <int By> int add() {
        parent<By><<<1, 1>>>();
        return cudaDeviceSynchronize() ? -1 : total;
    }"""
    library = build_files(tmp_path, {"a.cu": source}, names=["add<1>"], options=options)
    assert [library["add<1>"](), library["add<10>"](), library["add<1>"]()] == [2, 22, 24]


@pytest.mark.gpu
def test_ptx_serves_a_later_gpu(tmp_path):
    library, x = build_files(tmp_path, TWO_FILES, arch="sm_75"), np.zeros(2, "float32")
    assert (library["run"](x, 2, 4.0), x.tolist()) == (0, [4, 4])
    library["shift"][1, 2](x, 2)
    assert x.tolist() == [8, 8]


@pytest.mark.nvcc
def test_relocatable_objects_get_their_device_link(tmp_path):
    helper = nvcc(
        "__device__ int helper() { return 1; }", tmp_path / "helper.o", "-dc", "-Xcompiler=-fPIC"
    )
    subprocess.run(["ar", "rc", tmp_path / "libhelper.a", helper], check=True)
    files = {
        "a.cu": "__device__ int helper(); __global__ void k(int *x) { *x = helper(); }"
        "int one() { return 1; }"
    }
    assert (
        build_files(tmp_path, files, arch=ARCH, library_dirs=[tmp_path], libraries=["helper"])[
            "one"
        ]()
        == 1
    )
    with refused(
        "cannot link the device code",
        "helper()",
        "a.cu",
        "fix: add the source",
        error=kl.CompileError,
    ):
        build_files(tmp_path, files, arch=ARCH)


def test_an_unresolved_symbol_fails_with_the_doctors_explanation(tmp_path):
    output = tmp_path / "libx.so"
    files = {
        "a.cpp": "int helper(int); int f() { return helper(1); }",
        "b.cpp": "int helper(int x) { return x; }",
    }
    build_files(tmp_path, files, output=output)
    before = output.read_bytes()
    for source, cause in [
        ("int helper(long x) { return x; }", "signature-changed"),
        ('extern "C" int helper(int x) { return x; }', "extern-c-mismatch"),
        ("", "definition-missing"),
    ]:
        with refused(
            "cannot link libx.so", "a.cpp", "helper(int)", cause, error=kl.CompileError
        ) as caught:
            build_files(tmp_path, {**files, "b.cpp": source}, output=output)
        assert "/kernlink-" not in str(caught.value).replace("kernlink-tests", "")
    assert output.read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["a.cpp", "b.cpp", "libx.so"]


def test_libraries_get_run_paths(tmp_path):
    folder = tmp_path / "my libs, $HOME"
    make_dependency(folder, 5, "-Wl,-soname,libdep.so.3", name="libdep.so.3")
    for keywords in [
        dict(library_dirs=[folder], libraries=["dep"]),
        dict(options=[f"-L{folder}", "-l", "dep"]),
    ]:
        library = build_files(tmp_path, USES_DEP, **keywords)
        assert in_bare_process(f"print(ctypes.CDLL({library.path!r}).f())") == "5"
    with refused("-lnothing", "fix: check the name", error=kl.CompileError):
        build_files(tmp_path, USES_DEP, libraries=["nothing"])


def test_a_library_that_needs_ld_library_path_is_refused(tmp_path, monkeypatch):
    make_dependency(tmp_path / "far", 1, name="libfar.so")
    make_dependency(tmp_path / "near", 2, "-Wl,--no-as-needed", f"-L{tmp_path}/far", "-lfar")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "far"))
    with refused("would not load", "library-not-found", "libfar.so", error=kl.CompileError):
        build_files(tmp_path, USES_DEP, library_dirs=[tmp_path / "near"], libraries=["dep"])
    library = build_files(
        tmp_path, USES_DEP, library_dirs=[tmp_path / "near", tmp_path / "far"], libraries=["dep"]
    )
    assert in_bare_process(f"print(ctypes.CDLL({library.path!r}).f())") == "2"


def test_origin_moves_with_the_library(tmp_path):
    first = tmp_path / "first"
    make_dependency(first, 6, name="libmoved.so")
    kl.build(
        [*write_files(first, USES_DEP), first / "libmoved.so"],
        first / "libx.so",
        run_paths=["$ORIGIN"],
    )
    moved = first.rename(tmp_path / "second")
    assert kl.open(moved / "libx.so")["f"]() == 6
    assert sorted(os.listdir(moved)) == ["a.c", "libmoved.so", "libx.so"]


@pytest.mark.nvcc
def test_cudas_own_libraries_need_no_folder(tmp_path):
    source = """
    #include <cublas_v2.h>
    extern "C" int major() { int v = 0; cublasGetProperty(MAJOR_VERSION, &v); return v; }"""
    library = build_files(tmp_path, {"a.cpp": source}, libraries=["cublas"])
    assert int(in_bare_process(f"print(ctypes.CDLL({library.path!r}).major())")) >= 12


def make_wheel_toolkit(root):
    """The wheels have no lib64, no targets, and no names without a version."""
    real = nvcc_root()
    shutil.copytree(
        real / "bin",
        root / "bin",
        ignore=lambda _, names: [n for n in names if "gdb" in n or "nsight" in n],
    )
    (root / "include").symlink_to(real / "include")
    (root / "nvvm").mkdir()
    for name in ["bin", "libdevice"]:
        (root / "nvvm" / name).symlink_to(real / "nvvm" / name)
    (root / "lib").mkdir()
    wanted = r"lib(cudart_static\.a|cudadevrt\.a|(cublas|cublasLt|cudart|nvvm)\.so\.\d+)"
    found = [file for folder in ["lib", "lib64", "nvvm/lib64"] for file in real.glob(f"{folder}/*")]
    for name, file in {file.name: file for file in found}.items():
        if re.fullmatch(wanted, name):
            (root / "lib" / name).symlink_to(file)
    return root


def make_script_for(nvcc, home):
    script = home / "bin/nvcc"
    script.parent.mkdir(parents=True)
    script.write_text(f'#!/bin/sh\n# Not {cuda_tool("nvcc")}\nexec "{nvcc}" "$@"\n')
    script.chmod(0o755)
    return home


@pytest.mark.nvcc
@pytest.mark.parametrize("behind_a_script", [False, True])
def test_a_toolkit_laid_out_as_the_wheels_are(tmp_path, monkeypatch, behind_a_script):
    home = root = make_wheel_toolkit(tmp_path / "nvidia/cu13")
    if behind_a_script:
        home = make_script_for(root / "bin/nvcc", tmp_path / "local")
    monkeypatch.setenv("KERNLINK_CUDA_HOME", str(home))
    source = """
    #include <cublas_v2.h>
    __global__ void child() {}
    __global__ void parent() { child<<<1, 1>>>(); }
    extern "C" int major() { int v = 0; cublasGetProperty(MAJOR_VERSION, &v); return v; }"""
    library = build_files(tmp_path, {"a.cu": source}, libraries=["cublas"], options=["-dlto"])
    assert str(root / "lib") in dynamic_section(library.path)
    assert int(in_bare_process(f"print(ctypes.CDLL({library.path!r}).major())")) >= 12


@pytest.mark.nvcc
def test_a_new_toolkit_behind_the_same_script_is_a_miss(tmp_path, monkeypatch):
    root = make_wheel_toolkit(tmp_path / "cuda")
    home = make_script_for(root / "bin/nvcc", tmp_path / "local")
    monkeypatch.setenv("KERNLINK_CUDA_HOME", str(home))

    def is_a_hit():
        return kl.compile("__global__ void k() {}", arch=ARCH, compiler="nvcc").from_cache

    assert [is_a_hit(), is_a_hit()] == [False, True]
    os.utime(root / "bin/ptxas", (1, 1))
    assert not is_a_hit()
