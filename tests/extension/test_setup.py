"""A setup.py whose only change is its import."""

import importlib.util
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import run_python, write_files

import kernlink as kl

pytest.importorskip("torch")
setuptools = pytest.importorskip("setuptools")
pytestmark = pytest.mark.frameworks

SETUP = """
from setuptools import setup
from kernlink.torch import BuildExtension, CUDAExtension

setup(
    name="sample",
    version="1",
    packages=["sample"],
    install_requires=["torch"],
    ext_modules=[
        CUDAExtension(
            "sample._C",
            ["bind.cpp", "kernel.cu"],
            include_dirs=["include"],
            define_macros=[("TEXT", '"a $$b"')],
            extra_compile_args={"cxx": ["-O0"], "nvcc": ["-DFOR_CUDA"]},
            libraries=["cublas"],
            library_dirs=["include"],
        )
    ],
    cmdclass={"build_ext": BuildExtension.with_options(use_ninja=False)},
)"""
FILES = {
    "setup.py": SETUP,
    "sample/__init__.py": "",
    "include/text.h": "const char *text();",
    "bind.cpp": """
#include <torch/extension.h>
#include "text.h"
#if !defined(NDEBUG) || defined(FOR_CUDA)
#error the flags are wrong
#endif
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("text", [] { return std::string(text()); }); }""",
    "kernel.cu": """
#if defined(NDEBUG) || !defined(FOR_CUDA)
#error the flags are wrong
#endif
__global__ void k() {}
const char *text() { return TEXT; }""",
}


@pytest.mark.nvcc
def test_a_wheel_is_for_a_gpu_and_for_every_python(tmp_path):
    if not any(map(importlib.util.find_spec, ["wheel", "setuptools.command.bdist_wheel"])):
        pytest.skip("needs the package wheel, or a newer setuptools")
    write_files(tmp_path, FILES)
    folders = os.pathsep.join(os.path.abspath(folder) for folder in sys.path if folder)
    environment = {**os.environ, "TORCH_CUDA_ARCH_LIST": "8.0", "PYTHONPATH": folders}
    code = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    run_python(code, cwd=tmp_path, env=environment)
    (wheel,) = (tmp_path / "dist").glob("sample-1-cp310-abi3-*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    metadata = (tmp_path / "site/sample-1.dist-info/METADATA").read_text()
    assert "Requires-Dist: kernlink" in metadata and "Requires-Dist: torch" in metadata
    file = tmp_path / "site/sample/_C.abi3.so"
    assert "sm_80" in str(kl.inspect(file))
    dynamic = subprocess.check_output(["readelf", "-d", file], text=True)
    assert "PATH" not in dynamic and "torch" not in dynamic
    spec = importlib.util.spec_from_file_location("sample._C", file)
    assert importlib.util.module_from_spec(spec).text() == "a $$b"


@pytest.fixture
def build_in_place(tmp_path, monkeypatch):
    from kernlink.torch import BuildExtension

    def build(files, *extensions, **options):
        write_files(tmp_path, files)
        setuptools.setup(
            name="sample",
            py_modules=[],
            ext_modules=list(extensions),
            cmdclass={"build_ext": BuildExtension.with_options(**options)},
            script_args=["--quiet", "build_ext", "--inplace"],
        )
        return sorted(
            path.name.replace(sys.implementation.cache_tag, "TAG").split("-")[0]
            for path in tmp_path.glob("*.so")
        )

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(sys.executable).parent}")  # for ninja
    return build


CALLS_PYTHON = 'extern "C" void PyErr_Clear(); void f() { PyErr_Clear(); }'


def test_only_what_suits_every_python_gets_that_suffix(build_in_place):
    from kernlink.torch import CppExtension

    earlier = f"a{importlib.machinery.EXTENSION_SUFFIXES[0]}"
    built = build_in_place(
        {"a.cpp": "int a;", "b.cpp": CALLS_PYTHON, "c.c": "int class;", earlier: ""},
        CppExtension("a", ["a.cpp"]),
        CppExtension("b", ["b.cpp"]),
        CppExtension("limited", ["b.cpp"], py_limited_api=True),
        setuptools.Extension("c", ["c.c"]),
    )
    assert built == ["a.abi3.so", "b.TAG", "c.TAG", "limited.abi3.so"]


def test_no_python_abi_suffix(build_in_place):
    from kernlink.torch import CppExtension

    extension = CppExtension("a", ["a.cpp"])
    assert build_in_place({"a.cpp": "int a;"}, extension, no_python_abi_suffix=True) == ["a.so"]


def test_torchs_builder_takes_what_kernlink_lacks(build_in_place):
    from kernlink.torch import CppExtension

    extension = CppExtension("a", ["a.cpp"], define_macros=[("N", "1")])
    with pytest.warns(kl.CompileWarning, match="clog.h, so torch's own builder"):
        assert build_in_place({"a.cpp": "#include <clog.h>\nint a = N;"}, extension) == ["a.TAG"]


def test_a_mistake_ends_the_setup_with_its_line(build_in_place):
    from kernlink.torch import CppExtension

    with pytest.raises(SystemExit, match=r"a\.cpp:2:"):
        build_in_place({"a.cpp": "\nint a = b;"}, CppExtension("a", ["a.cpp"]))
