"""What kernels print. A test that takes `device` holds the cpu device to a GPU's output."""

import contextlib
import ctypes
import functools
import io
import os
import shutil
import threading

import numpy as np
import pytest
from helpers import run_python

import kernlink as kl

# The statements of four threads, and what they print.
ORDERS = {
    "P(a); P(b);": "a0 a1 a2 a3 b0 b1 b2 b3",
    "if (t == 2) P(a); P(b);": "a2 b0 b1 b2 b3",
    "if (t == 2) P(a); earlier();": "a2 e0 e1 e2 e3",
    "for (int i = t; i < 6; i += 4) P(a); P(b);": "a0 a1 a2 a3 a0 a1 b0 b1 b2 b3",
    "if (t % 2) P(a); else P(b); P(c);": "a1 a3 b0 b2 c0 c1 c2 c3",
    "if (t < 3) { P(a); P(b); } else { P(c); P(d); }": "c3 d3 a0 a1 a2 b0 b1 b2",
    "if (t == 1) { P(a); return; } P(b);": "a1 b0 b2 b3",
    "for (int i = 0; i < 2; i++) { if (t == i) P(a); P(b); }": "a0 b0 b1 b2 b3 a1 b0 b1 b2 b3",
    "for (int i = 0; i < 2; i++) if (t == i) P(a); else P(b);": "a0 b1 b2 b3 a1 b0 b2 b3",
    "for (int i = 0; i < 2; i++) { P(a); if (!t) P(b); }": "a0 a1 a2 a3 b0 a0 a1 a2 a3 b0",
    "for (int i = 3; i; i--) { if (t == i) { P(a); P(b); } __syncthreads(); }": "a3 b3 a2 b2 a1 b1",
    "if (!t) P(b); __syncwarp(); if (t == 1) { P(a); P(b); }": "b0 a1 b1",
    "if (!t) P(b); __syncthreads(); if (t == 1) { P(a); P(b); }": "b0 a1 b1",
    'printf("%d ", atomicAdd(x, 1) / 4); printf("%d ", atomicAdd(x, 1) / 4);': "0 0 0 0 1 1 1 1",
}
# The arguments of printf, its text and its result.
FORMATS = {
    '"plain"': ("plain", 0),
    '"100%% %y %5%| %"': ("100% %y %5%| %", 0),
    '"%d", 1, 2': ("1", 1),
    '"%8p|%-6p|", (void *)0x1234, null': ("  0x1234|(nil) |", 2),
    '"%s|%.3s|%7s", null, null, null': ("(null)|| (null)", 3),
    '"%ld %llx %hd %+05d %c", -1L, ~0ULL, 70000, 2, 0': ("-1 ffffffffffffffff 4464 +0002 \0", 5),
    '"%.2f %G %a", 1.5f, 1e-9, 1.5': ("1.50 1E-09 0x1.8p+0", 3),
    "null": ("", -1),
    '"%d", 0.1': ("-1717986918", 1),
    '"%d %s", 1.5f, "ok"': ("0 ok", 2),
    '"%d %d", 2LL << 32 | 5, 7': ("5 2", 2),
}


def cases(statements):
    return "".join(f"case {i}: {{ {each} }} break;\n" for i, each in enumerate(statements))


SOURCE = rf"""
#include <cooperative_groups.h>
#define t int(threadIdx.x)
#define P(name) printf(#name "%d ", t)
__device__ void earlier() {{ P(e); }}
__global__ void order(int *x, int which) {{ switch (which) {{ {cases(ORDERS)} }} }}
__global__ void formats(int *x, const char *null, int which) {{
    switch (which) {{ {cases(f"*x = printf({each});" for each in FORMATS)} }}
}}
__global__ void locks(int *x) {{
    while (atomicCAS(x, 0, 1)) {{}}
    printf("(");
    printf(")");
    atomicExch(x, 0);
}}
__global__ void blocks(int width) {{ printf("%*d\n", width, blockIdx.x * blockDim.x + t); }}
__global__ void phases() {{
    printf("a%d ", blockIdx.x);
    cooperative_groups::this_grid().sync();
    printf("b%d ", blockIdx.x);
}}
__global__ void beyond(int *x) {{
    printf("%zu %hhd %*.*f %n ", sizeof x, 300, 5, 1, 1.0, x);
    printf("{"%d" * 33}", {", ".join("7" * 33)});
}}
__global__ void says(const char *text) {{ printf("%s", text); }}
__global__ void asserts(int n) {{ P(a); assert(t < n); }}
"""


@functools.cache
def load(device):
    return kl.compile(SOURCE, device=device, options=["-w"])


def printed(launch, *args):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        launch(*args)
    return output.getvalue()


def printed_on_either(capfd):
    kl.synchronize()
    ctypes.CDLL(None).fflush(None)
    return capfd.readouterr().out


def test_a_warp_prints_in_step_and_reconverges(device, capfd):
    found = {}
    for which, statements in enumerate(ORDERS):
        load(device)["order"][1, 4](kl.zeros(1, "int32", device=device), which)
        found[statements] = printed_on_either(capfd).strip()
    assert found == ORDERS
    load(device)["locks"][1, 40](kl.zeros(1, "int32", device=device))
    assert printed_on_either(capfd) == "()" * 40


def test_formats(device, capfd):
    found = {}
    for which, arguments in enumerate(FORMATS):
        result = kl.zeros(2, "int32", device=device)
        load(device)["formats"][1, 1](result, None, which)
        found[arguments] = (printed_on_either(capfd), result.numpy()[0])
        assert result.numpy()[1] == 0
    assert found == FORMATS


def test_formats_that_a_gpu_mishandles_do_no_harm():
    x = np.zeros(1, np.int32)
    assert printed(load("cpu")["beyond"][1, 1], x) == "8 44   1.0 %n " + "7" * 32 + "%d"
    assert x[0] == 0


def test_blocks_print_in_rising_order_between_grid_barriers():
    module = load("cpu")
    assert printed(module["blocks"][2000, 3], 1).split() == [str(i) for i in range(6000)]
    assert printed(module["phases"].configure(3, 1, cooperative=True)) == "a0 a1 a2 b0 b1 b2 "


def test_much_output_is_written_in_parts_and_none_is_lost():
    parts = []

    class Stream:
        def write(self, text):
            parts.append((len(text), [int(line) for line in text.split()]))

    with contextlib.redirect_stdout(Stream()):
        load("cpu")["blocks"][4, 500](10_000)
    assert sorted(number for _, numbers in parts for number in numbers) == list(range(2000))
    assert sum(size for size, _ in parts) == 2000 * 10_001
    assert max(size for size, _ in parts) < 10 << 20


def test_output_reaches_sys_stdout_from_any_thread(capsys):
    text = np.frombuffer("é".encode() + b"\xff\n\0", np.int8)
    print("before")
    thread = threading.Thread(target=load("cpu")["says"][1, 1], args=[text])
    thread.start()
    thread.join()
    print("after")
    assert capsys.readouterr().out == "before\né\\xff\nafter\n"


def test_output_that_sys_stdout_refuses_goes_to_the_process(capfd):
    closed = io.StringIO()
    closed.close()
    for stream in [closed, None]:
        with contextlib.redirect_stdout(stream):
            load("cpu")["blocks"][1, 1](1)
    assert capfd.readouterr().out == "0\n0\n"


def test_a_pipe_gets_print_and_printf_in_order(device):
    script = f"""
import kernlink as kl
k = kl.compile('__global__ void k() {{ printf("kernel "); }}', device="{device}")["k"]
for _ in range(2):
    print("python", end=" ")
    k[1, 1]()
    kl.synchronize()
"""
    done = run_python(script, env={**os.environ, "PYTHONUNBUFFERED": ""})
    assert done.stdout.split() == ["python", "kernel"] * 2


def test_faults_keep_the_output_and_an_assertion_reads_as_on_a_gpu(capsys):
    with pytest.raises(kl.DeviceError) as caught:
        load("cpu")["asserts"][1, 3](1)
    assert capsys.readouterr().out == "a0 a1 a2 "
    assert str(caught.value).endswith(
        ": void asserts(int): block: [0,0,0], thread: [1,0,0] Assertion `t < n` failed."
    )
    with pytest.raises(kl.DeviceError, match="invalid memory access"):
        load("cpu")["says"][1, 1](kl.pointer(64))
    assert printed(load("cpu")["blocks"][1, 1], 2) == " 0\n"


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_bad_format_is_warned_of(compiler, monkeypatch):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    monkeypatch.setenv("CXX", compiler)
    source = """__global__ void k(int *x, const char *format) {
        printf("%d", x);
        printf(format); printf(""); printf("%d %f %zu", *x, 1.0f, sizeof x);
    }"""
    with pytest.warns(kl.CompileWarning, match=r"<source>:2: warning: format") as caught:
        kl.compile(source, device="cpu")
    assert str(caught[0].message).count("warning:") == 1
