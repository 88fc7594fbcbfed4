"""The doctor on real libraries: the system's, NumPy's, SciPy's, PyTorch's and JAX's."""

import importlib.util
import re
import shutil
import sys
from pathlib import Path

import pytest
from doctor_lab import IMPORT, SUFFIX, causes, lab_fixture, module_source  # noqa: F401


def package_dir(name):
    spec = importlib.util.find_spec(name)
    if not spec:
        pytest.skip(f"needs {name}")
    return Path(spec.submodule_search_locations[0])


def assert_no_false_error(lab, report):
    assert report["reports"]
    for member in report["reports"]:
        if not member["loads"]:
            assert lab.really_loads(member["path"]).returncode != 0, member


def test_system_libraries(lab):
    listing = lab.run(shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin"), "-p").stdout
    paths = sorted({Path(path).resolve() for path in re.findall(r"=> (.*)", listing)})
    assert_no_false_error(lab, lab.doctor(*paths))


@pytest.mark.parametrize(
    "name",
    [
        "numpy",
        *(pytest.param(n, marks=pytest.mark.frameworks) for n in ["scipy", "torch", "jaxlib"]),
    ],
)
def test_installed_package(lab, name):
    folder = package_dir(name)
    assert_no_false_error(lab, lab.doctor(folder, *folder.parent.glob(f"{name}.libs")))
    report = lab.doctor("--import", name)
    assert (report["loads"], report["findings"]) == (True, [])


AFTER_TORCH = {"how": IMPORT, "first": "import torch;"}


def build_extension(lab, source, *libraries, linking="--no-as-needed"):
    name, torch = f"extension{SUFFIX}", package_dir("torch")
    flags = ["-std=c++20", f"-I{torch}/include", f"-L{torch}/lib", f"-Wl,{linking}"]
    abi = int(pytest.importorskip("torch").compiled_with_cxx11_abi())
    flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={abi}")
    lab.cxx(name, source, *flags, *(f"-l{library}" for library in libraries))
    return name


def uses_data_ptr(element):
    use = f"void *get(at::TensorBase &tensor) {{ return tensor.data_ptr<{element}>(); }}"
    return module_source("extension", "#include <ATen/core/TensorBase.h>\n" + use)


@pytest.mark.frameworks
def test_healthy_torch_extension(lab):
    name = build_extension(lab, uses_data_ptr("int8_t"), "c10", "torch_cpu")
    assert "libc10.so" in lab.really_loads(name, IMPORT).stderr
    report = lab.healthy(name, **AFTER_TORCH)
    assert report["assumes"] == ["torch"]
    code = "import torch; print(torch.__version__, int(torch.compiled_with_cxx11_abi()))"
    version, abi = lab.run(sys.executable, "-c", code).stdout.split()
    assert any(f"torch {version}" in n and f"CXX11_ABI={abi}" in n for n in report["notes"])


@pytest.mark.frameworks
@pytest.mark.parametrize("linking", ["--no-as-needed", "--as-needed"])
def test_data_ptr_of_char(lab, linking):
    name = build_extension(lab, uses_data_ptr("char"), "c10", "torch_cpu", linking=linking)
    mentions = ["data_ptr<char>", "<float>", "<c10::Half>", "use signed char (int8_t)"]
    lab.broken(name, "template-not-instantiated", *mentions, **AFTER_TORCH)


@pytest.mark.frameworks
def test_cuda_blas_gemm(lab):
    if not (package_dir("torch") / "lib/libtorch_cuda.so").exists():
        pytest.skip("needs a CUDA build of PyTorch")
    headers = [*package_dir("nvidia").glob("*/include"), "/usr/local/cuda/include"]
    lab.flags = [f"-I{folder}" for folder in headers]
    use = """#include <ATen/cuda/CUDABlas.h>
        void square(float *a) {
            at::cuda::blas::gemm<float>('n', 'n', 1, 1, 1, 1, a, 1, a, 1, 0, a, 1);
        }"""
    libraries = ["c10", "c10_cuda", "torch_cpu", "torch_cuda"]
    name = build_extension(lab, module_source("extension", use), *libraries, linking="--as-needed")
    if lab.really_loads(name, **AFTER_TORCH).returncode == 0:
        pytest.skip("this PyTorch exports at::cuda::blas::gemm")
    mentions = ["at::cuda::blas::gemm<float", "libtorch_cuda.so", ".symtab", "at::mm", "cuBLAS"]
    lab.broken(name, "symbol-hidden", *mentions, **AFTER_TORCH)


@pytest.mark.frameworks
def test_import_torch_does_not_make_its_symbols_global(lab):
    use = "namespace at { int get_num_threads(); } int go() { return at::get_num_threads(); }"
    name = build_extension(lab, module_source("extension", use), "c10")
    lab.broken(name, "library-not-linked", "-ltorch_cpu", **AFTER_TORCH)


@pytest.mark.frameworks
def test_operator_library_needs_no_init_function(lab):
    source = '#include <torch/library.h>\nTORCH_LIBRARY(lab, m) { m.def("f(int x) -> int"); }'
    name = build_extension(lab, source, "c10", "torch_cpu")
    load = "import sys, torch; torch.ops.load_library(sys.argv[1]); torch.ops.lab.f"
    assert any("torch.ops.load_library" in note for note in lab.healthy(name, load)["notes"])
    assert causes(lab.doctor("--import", "extension")) == ["module-init-missing"]
