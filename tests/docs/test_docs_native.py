"""Builds and runs the manual's C, C++ and CMake."""

from pathlib import Path

import numpy as np
import pytest
from docs_lab import blocks, run_commands, run_page, runs, shell, write_block
from helpers import ROOT, count_gpus, kernlink, nvcc_root, refused, write_files

import kernlink as kl


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cmake():
    if not shell("command -v cmake || true").stdout:
        pytest.skip("needs cmake")


def run_c(block, around, build, **settings):
    write_block(block, "main.c", "#include <kernlink.h>\n#include <stdio.h>\n" + around)
    link = f"-L'{build}' -Wl,-rpath,'{build}' -lkernlink"
    strict = "-std=c11 -Wall -Wextra -Werror -Wno-misleading-indentation"
    shell(f"cc {strict} -I'{ROOT}/include' main.c {link} -o main")
    return shell("./main", **settings)


@runs("c", "sh")
def test_installing_the_c_library(build, cmake, tmp_path):
    Path("build").symlink_to(build)
    Path("examples").symlink_to(ROOT / "examples")
    for block in blocks("c", "sh"):
        run_commands(block, HOME=str(tmp_path))
    assert "1000 of 1000 results are right" in shell("./saxpy", KERNLINK_DEVICE="cpu").stdout


TENSORS = """
static kl_tensor floats(float *data) {
    static const int64_t shape[] = {2};
    return (kl_tensor){.data = data, .device = {KL_MEMORY_HOST, 0}, .ndim = 1,
                       .dtype = {KL_DTYPE_FLOAT, 32, 1}, .shape = shape};
}
"""
AROUND_A_LAUNCH = """
int main(void) {
    const char *source = "namespace ns { template <class T, int N>"
        "__global__ void scale(T a, const T *x, T *out, int n) {"
        "    if (threadIdx.x < n) out[threadIdx.x] = a * x[threadIdx.x]; } }";
    float from[] = {3, 4}, to[] = {0, 0};
    kl_tensor x = floats(from), out = floats(to);
    int n = 2, blocks = 1;
    void *stream = NULL;
    @BLOCK@
    printf("%g %g", to[0], to[1]);
}
"""
AROUND_AN_OPERATION = """
int main(void) {
    kl_tensor x = floats((float[]){3, 4}), y = floats((float[]){10, 20});
    @BLOCK@
    kl_array *copy;
    kl_array_opts on_host = {.size = sizeof on_host, .device = "cpu"};
    if (err || (err = kl_array_copy((kl_dtype){0}, kl_array_tensor(z), &on_host, &copy)))
        return fputs(kl_error_message(err), stderr), 1;
    const float *result = kl_array_tensor(copy)->data;
    printf("%g %g", result[0], result[1]);
}
"""


@runs("c", "c")
def test_the_page_on_c(build, device):
    launch, operation = blocks("c", "c")
    for block, around, expected in [
        (launch, AROUND_A_LAUNCH, "6 8"),
        (operation, AROUND_AN_OPERATION, "16 28"),
    ]:
        done = run_c(block, TENSORS + around, build, KERNLINK_DEVICE=device)
        assert (done.stdout, done.stderr) == (expected, "")


@runs("doctor", "c")
def test_the_doctor_from_c(build):
    Path("ext.c").write_text("void gone(void); void f(void) { gone(); }")
    shell("cc -shared -fPIC ext.c -o ext.so")
    (block,) = blocks("doctor", "c")
    report = run_c(block, "int main(void) {\n@BLOCK@}", build).stderr
    assert report.startswith("ext.so: will not load") and "gone" in report


def build_linear():
    (block,) = blocks("gemm", "cpp")
    library = kl.build(write_block(block, "linear.cpp"), names=["linear<float>"])
    x, w = np.arange(6, dtype="float32").reshape(2, 3), np.arange(12, dtype="float32").reshape(4, 3)
    return library["linear<float>"], x, w, np.zeros((2, 4), "float32")


@runs("gemm", "cpp")
@pytest.mark.nvcc
def test_the_page_on_gemm_as_far_as_the_gpu():
    linear, *matrices = build_linear()
    reason = "host memory" if count_gpus() else "NVIDIA driver"
    with refused("cannot multiply the matrices", reason, error=kl.FunctionError):
        linear(*matrices, 2, 3, 4)


@runs("gemm", "cpp")
@pytest.mark.nvcc
@pytest.mark.gpu
def test_the_page_on_gemm():
    linear, x, w, y = build_linear()
    linear(kl.asarray(x), kl.asarray(w), y := kl.asarray(y), 2, 3, 4)
    assert y.numpy().tolist() == (x @ w.T).tolist()


@runs("functions", "cpp")
@pytest.mark.nvcc
def test_the_thrust_source_parses():
    """Building it takes longer than all the other snippets together, so that is left to the GPU."""
    (block,) = blocks("functions", "cpp")
    write_block(block, "sort.cu")
    headers = nvcc_root() / "include"
    shell(f"g++ -std=c++17 -x c++ -fsyntax-only -I'{headers}' -I'{headers}/cccl' sort.cu")


@runs("functions", "cpp", "python")
@pytest.mark.nvcc
@pytest.mark.gpu
@pytest.mark.frameworks
def test_the_page_on_host_functions_with_thrust(torch):
    (block,) = blocks("functions", "cpp")
    write_block(block, "sort.cu")
    Path("norm.c").write_text("float norm(const float *x, int n) { return x[n - 1]; }")
    shell("cc -shared -fPIC -fno-builtin norm.c -o libnorm.so")
    x = torch.tensor([3.0, 1, 2, 0], device="cuda")
    run_page("functions", {"kl": kl, "x": x})
    assert x.tolist() == [0, 1, 2, 3]


@runs("operators", "cpp")
@pytest.mark.nvcc
def test_the_cub_source_builds():
    (block,) = blocks("operators", "cpp")
    assert kl.build(write_block(block, "scan.cu"), arch="sm_90")["scan"].result.size == 4


@runs("programs", "cpp", "sh")
def test_the_page_on_programs(device):
    (source,), (command,) = blocks("programs", "cpp"), blocks("programs", "sh")
    write_block(source, "lesson.cu")
    assert run_commands(command, KERNLINK_DEVICE=device).stdout == "answer 42\n"


AROUND_CMAKE = """
cmake_minimum_required(VERSION 3.18)
project(page LANGUAGES C)
add_executable(app app.c)
@BLOCK@
file(WRITE ${CMAKE_BINARY_DIR}/kernels_FILE ${kernels_FILE})
"""


@runs("libraries", "cmake")
@pytest.mark.nvcc
def test_the_cmake_functions(cmake, request):
    package = Path(kernlink("config", "--cmake-dir").stdout.strip())
    if not package.is_dir():
        shell(f"cmake --install '{request.getfixturevalue('build')}' --prefix installed")
        package = next(Path("installed").resolve().rglob("kernlinkConfig.cmake")).parent
    files = {
        "app.c": "int solve(void); int main(void) { return solve(); }",
        "a.cu": "template <class T> T run(T x) { return 2 * x; }",
        "b.cu": "__global__ void k() {}",
        "c.cpp": 'extern "C" int solve() { return 42; }',
        "k.cu": "template <class T> __global__ void scale(T *x) { *x *= 2; }",
    }
    write_files(Path(), files)
    (block,) = blocks("libraries", "cmake")
    write_block(block, "CMakeLists.txt", AROUND_CMAKE)
    shell(f"cmake -S . -B build -Dkernlink_DIR='{package}' && cmake --build build")

    shell("build/app", status=42)
    assert kl.open("build/libsolver.so")["run<float>"](1.5) == 3
    assert {"sm_80", "sm_90"} <= {image.arch for image in kl.inspect("build/libsolver.so").images}
    fatbin = kl.inspect(Path("build/kernels_FILE").read_text())
    assert [kernel.name for kernel in fatbin.kernels] == ["scale<float>"]
