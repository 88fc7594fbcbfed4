"""Libraries for the cpu device, whose host functions launch kernels."""

import pickle
import shutil

import numpy as np
import pytest
from helpers import SHAPES, kernlink, refused, run_python, write_files

import kernlink as kl

SOURCE = r"""
#include <stdio.h>
__device__ int calls;
__constant__ float factor;
struct Range { int first, last; };

template <class T> __global__ void scale(T *x, int n) {
    if (threadIdx.x < n) x[threadIdx.x] *= factor;
    if (threadIdx.x == 0) calls++;
}
__global__ void clear(float *x, Range r) { for (int i = r.first; i < r.last; i++) x[i] = calls; }
__global__ void crash(int *x) { *x = 1; }
__global__ void speak() { printf("kernel\n"); }

template <class T> void run(T *x, int n) { scale<<<1, 32>>>(x, n); }
extern "C" void set(float f) { cudaMemcpyToSymbol(factor, &f, sizeof f); }
extern "C" void run_floats(float *x, int n) { run(x, n); }
extern "C" int count() { int n; cudaMemcpyFromSymbol(&n, calls, sizeof n); return n; }
void too_wide(float *x) { scale<<<1, 2048>>>(x, 1); }
void faulty() { crash<<<1, 1>>>(nullptr); }
void talk(cudaStream_t stream) { printf("host\n"); speak<<<1, 1, 0, stream>>>(); }
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("cpu_library") / "a.cu"
    path.write_text(SOURCE)
    return path


@pytest.fixture
def library(source):
    return kl.build(source, device="cpu")


def test_host_functions_kernels_and_late_templates_share_the_variables(library):
    x, y, z = np.ones(3, np.float32), np.ones(3), np.ones(3, np.int16)
    library["set"](2)
    library["run_floats"](x, 2)
    library["scale<float>"][1, 32](x, 1)
    library["run<double>"](y, 3)
    library["set"](5)
    library["scale"][1, 32](z, 1)
    assert (x.tolist(), y.tolist(), z.tolist()) == ([4, 2, 1], [2, 2, 2], [5, 1, 1])
    assert (library.device, library["count"]()) == ("cpu", 4)
    library["clear"][1, 1](x, np.array((1, 3), [("first", "i4"), ("last", "i4")])[()])
    assert x.tolist() == [4, 4, 4]


def test_late_kernels_share_statics_and_call_earlier_objects(tmp_path):
    counter = "__device__ int next() { static int n; return ++n; }\n"
    counter += "template <int N> __global__ void count(long long *at) { at[1] = next(); }\n"
    counter += "__global__ void skip() { next(); }"
    library = kl.build(write_files(tmp_path, {"a.cu": SHAPES + counter}), device="cpu")
    at = np.zeros(2, np.int64)
    library["skip"][1, 1]()
    library["count<0>"][1, 1](at)
    assert at[1] == 2
    library["make<short>"][1, 1](at)
    library["late<10>"][1, 1](at)
    assert at[1] == 20


def test_each_library_object_has_its_own_variables(source, library):
    library["run_floats"](np.ones(1, np.float32), 1)
    assert (library["count"](), kl.build(source, device="cpu")["count"]()) == (1, 0)


def test_failures_are_raised_and_leave_the_library_usable(library):
    x = np.ones(1, np.float32)
    with refused("a launch in too_wide", "block (2048, 1, 1)", error=kl.DeviceError):
        library["too_wide"](x)
    with refused("faulty()", "kernel crash(int*) failed", "memory", error=kl.DeviceError):
        library["faulty"]()
    with refused("kernel crash(int*) failed", error=kl.DeviceError):
        library["crash"][1, 1](None)
    with refused("float32", "float64"):
        library["scale<float>"][1, 1](np.ones(1), 1)
    with refused("cannot save a kernel of a library"):
        pickle.dumps(library["crash"])
    library["run_floats"](x, 1)
    assert library["count"]() == 1


def test_output_is_in_order_with_print(source, library, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    code = f"import kernlink as kl; l = kl.build({str(source)!r}, device='cpu')\n"
    code += "print(1); l['talk'](); print(2); l['speak'][1, 1](); print(3)"
    assert run_python(code).stdout.split() == ["1", "host", "kernel", "2", "kernel", "3"]


def test_the_file_needs_no_kernlink_and_opens_again(source, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNLINK_DEVICE", "cpu")
    assert kernlink("build", source, "-o", tmp_path / "liba.so").stderr == ""
    moved = shutil.move(tmp_path / "liba.so", tmp_path / "libb.so")
    code = f"import ctypes as c; l = c.CDLL({str(moved)!r}); x = (c.c_float * 2)(1, 2)\n"
    assert (
        run_python(code + "l.set(c.c_float(3)); l.run_floats(x, 2); print(*x)").stdout
        == "3.0 6.0\n"
    )
    opened, x = kl.open(moved), np.ones(1, np.float32)
    opened["set"](7)
    opened["scale<float>"][1, 1](x, 1)
    assert (opened.device, x[0], opened["count"]()) == ("cpu", 7, 1)


def test_without_a_gpu_the_cpu_device_is_chosen_and_named(source, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = f"import kernlink as kl; print(kl.build({str(source)!r}).device)"
    done = run_python(code)
    assert done.stdout == "cpu\n"
    assert "DeviceWarning: kernels will run on the CPU" in done.stderr
    said = kernlink("build", source, "-o", tmp_path / "liba.so").stderr
    assert said.startswith("kernlink: built for the cpu device, because ")
    (tmp_path / "ptx.cu").write_text('__global__ void k() { asm("exit;"); }')
    said = kernlink("build", tmp_path / "ptx.cu", "-o", tmp_path / "libb.so", status=1).stderr
    assert "inline PTX" in said
    assert "To build for a GPU all the same" in said


def test_an_arch_is_for_a_gpu(source):
    with refused("arch is sm_90", "the device is cpu"):
        kl.build(source, device="cpu", arch="sm_90")


@pytest.mark.gpu
def test_an_array_on_a_gpu_is_refused(library):
    x = kl.zeros(1, "float32", device="cuda")
    with refused("argument 1 is on a GPU, and the library is for the cpu device"):
        library["run_floats"](x, 1)
