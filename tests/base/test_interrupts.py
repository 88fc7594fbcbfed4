"""Ctrl-C stops a compiler, and leaves no process and no file."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import find_command, run_python

# Each compiler would take many minutes over this.
ENDLESS = """
constexpr unsigned spin(unsigned x) { for (int i = 0; i < 100000; i++) x = x * 3 + 1; return x; }
__global__ void k() {}
""" + "".join(f"constexpr unsigned slow{n} = spin({n});\n" for n in range(5000))

IN_PYTHON = """
import sys, kernlink as kl
try:
    {}
except KeyboardInterrupt as error:
    print("stopped", error.__context__, kl.compile("__global__ void k() {{}}", device="cpu").device)
"""
COMPILERS = {"cicc", "cudafe++", "cc1plus", "clang", "clang++"}
CALLS = {
    "nvcc": 'kl.load(sys.argv[1], arch="sm_90", compiler="nvcc")',
    "cpu": 'kl.load(sys.argv[1], device="cpu")',
    "build": 'kl.build([sys.argv[1], sys.argv[2]], arch="sm_90")',
}


def in_session(leader):
    """The names of the live processes."""
    names = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            head, _, rest = status.read_text().rpartition(") ")
        except OSError:
            continue
        state, _, _, session, *_ = rest.split()
        if int(session) == leader and state not in "ZX":
            names.append(head.partition("(")[2])
    return names


def interrupt(tmp_path, command, to_group):
    for name in ["a.cu", "b.cu"]:
        (tmp_path / name).write_text(ENDLESS.replace("void k", f"void {name[0]}"))
    (tmp_path / "tmp").mkdir()
    process = subprocess.Popen(
        [*command, tmp_path / "a.cu", tmp_path / "b.cu"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "TMPDIR": str(tmp_path / "tmp")},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        sightings = 0
        while sightings < 10:
            assert process.poll() is None, process.stdout.read()
            sightings += bool(COMPILERS & set(in_session(process.pid)))
            time.sleep(0.1)
        (os.killpg if to_group else os.kill)(process.pid, signal.SIGINT)
        output = process.communicate(timeout=60)[0]
        for _ in range(100):
            time.sleep(0.1 if in_session(process.pid) else 0)
        assert in_session(process.pid) == [] and list((tmp_path / "tmp").iterdir()) == []
    finally:
        if in_session(process.pid):
            os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, output


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("call", "to_group"), [("nvcc", False), ("nvcc", True), ("cpu", False), ("build", False)]
)
def test_in_python(tmp_path, cache, call, to_group):
    command = [sys.executable, "-c", IN_PYTHON.format(CALLS[call])]
    assert interrupt(tmp_path, command, to_group) == (0, "stopped None cpu\n")
    assert len(list(cache.iterdir())) <= 2 and not list(cache.glob("*partial*"))


@pytest.mark.nvcc
@pytest.mark.parametrize("to_group", [False, True])
def test_in_the_command(tmp_path, to_group):
    command = [find_command(), "build", "--arch", "sm_90", "-o", tmp_path / "out.so"]
    assert interrupt(tmp_path, command, to_group) == (-signal.SIGINT, "")
    assert not list(tmp_path.glob("out.so*"))


def test_the_programs_own_handler_is_back_afterwards():
    code = """
import ctypes, signal, kernlink as kl
def handler():
    ctypes.CDLL(None).sigaction(2, None, found := (ctypes.c_size_t * 32)())
    return found[0]
for choice in [signal.default_int_handler, signal.SIG_IGN, signal.SIG_DFL]:
    signal.signal(signal.SIGINT, choice)
    before = handler()
    kl.compile("__global__ void k() {}", device="cpu")
    assert handler() == before"""
    run_python(code)


def test_nvrtc_leaves_signals_to_the_program():
    """They come all through the compile, and the handlers' flags are as they were after it."""
    code = """
import ctypes, os, signal, threading, kernlink as kl
def action(number):
    ctypes.CDLL(None).sigaction(number, None, found := (ctypes.c_size_t * 19)())
    return found[0], ctypes.c_int(found[17]).value
def pester():
    while not done.wait(0.002):
        os.kill(os.getpid(), signal.SIGTERM)
seen, done = [], threading.Event()
signal.signal(signal.SIGTERM, lambda *_: seen.append(1))
before = action(signal.SIGINT), action(signal.SIGTERM)
threading.Thread(target=pester, daemon=True).start()
kl.compile(f"#include <cuda_fp16.h>\\n// {os.urandom(8).hex()}", arch="sm_90", compiler="nvrtc")
done.set()
assert seen and (action(signal.SIGINT), action(signal.SIGTERM)) == before"""
    run_python(code)
