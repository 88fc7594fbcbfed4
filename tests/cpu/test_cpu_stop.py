"""Ctrl-C stops kernels on the cpu device."""

import contextlib
import functools
import io
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import kernlink as kl

SOURCE = r"""
#include <cooperative_groups.h>
__device__ void begin(int *x) { atomicExch(x + 1, 1); }
__global__ void loops(int *x) { for (begin(x);;) {} }
__global__ void spins(int *x) { for (begin(x); !atomicAdd(x, 0);) {} }
__global__ void syncs(int *x) { for (begin(x);;) __syncthreads(); }
__global__ void syncs_grid(int *x) {
    for (begin(x); blockIdx.x == 1;) {}
    cooperative_groups::this_grid().sync();
}
__global__ void allocates(int *x) {
    __shared__ unsigned long long latest;
    for (begin(x);;) {
        void *memory = malloc(5000);
        atomicExch(&latest, (unsigned long long)memory);
        free(memory);
    }
}
__global__ void prints(int *x) {
    printf("begun\n");
    for (begin(x);;) {}
}
__global__ void counts(int *x) { atomicAdd(x, 1); }
"""
x = np.zeros(2, np.int32)  # a kernel sets the second when it has begun


@functools.cache
def load():
    return kl.compile(SOURCE, device="cpu")


@contextlib.contextmanager
def ctrl_c_in_kernel(then=lambda: None):
    def press():
        while not x[1]:
            time.sleep(0.001)
        time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)
        then()

    x[:] = 0
    thread = threading.Thread(target=press, daemon=True)
    thread.start()
    try:
        yield
    finally:
        thread.join(10)


def check_stops(work, exception=KeyboardInterrupt):
    with pytest.raises(exception) as caught, ctrl_c_in_kernel():
        work()
    assert caught.value.__context__ is None
    total = np.zeros(1, np.int32)
    load()["counts"][8, 64](total)
    assert total[0] == 512
    return caught.value


class Notebook(io.StringIO):
    """A stream in Python, in which a pending signal's handler would run."""

    def write(self, text):
        return super().write(text)


@pytest.mark.own_process
def test_ctrl_c_stops_every_kind_of_kernel_and_caller():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    module = load()
    for name in ["loops", "spins", "syncs", "allocates"]:
        check_stops(lambda name=name: module[name][8, 64](x))
    check_stops(lambda: module["syncs_grid"].configure(4, 32, cooperative=True)(x))

    with kl.Graph() as graph:
        module["counts"][1, 1](x)
        module["loops"][2, 2](x)
    check_stops(graph.replay)
    check_stops(lambda: kl.benchmark(graph))

    with contextlib.redirect_stdout(Notebook()) as output:
        check_stops(lambda: module["prints"][1, 1](x))
    assert output.getvalue() == "begun\n"

    signal.signal(signal.SIGINT, lambda *_: None)
    error = check_stops(lambda: module["loops"][1, 1](x), kl.Error)
    assert str(error) == "kernel loops(int*) did not finish: interrupted"

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with ctrl_c_in_kernel(then=lambda: x.fill(1)):
        module["spins"][1, 1](x)


@pytest.mark.own_process
def test_a_library_s_kernels_stop_and_print_like_a_module_s(tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    (tmp_path / "a.cu").write_text(
        SOURCE + "void twice(int *x) { prints<<<1, 1>>>(x); prints<<<1, 1>>>(x); }"
    )
    library = kl.build(tmp_path / "a.cu", device="cpu")
    with contextlib.redirect_stdout(Notebook()) as output:
        check_stops(lambda: library["twice"](x))
        check_stops(lambda: library["prints"][1, 1](x))
    assert output.getvalue() == "begun\n" * 2
    library["counts"][1, 3](x)
    assert x[0] == 3


def test_without_a_handler_ctrl_c_ends_the_process():
    script = f"""
import os, signal, threading, numpy, kernlink as kl
signal.signal(signal.SIGINT, signal.SIG_DFL)
loops = kl.compile({SOURCE!r}, device="cpu")["loops"]
threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
loops[2, 1](numpy.zeros(2, "i4"))
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == -signal.SIGINT
