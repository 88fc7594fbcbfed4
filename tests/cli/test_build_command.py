"""kernlink build, and what a build prints."""

import ctypes
import os
import pty
import re
import shutil
import subprocess

import pytest
from helpers import (
    ARCH,
    find_command,
    kernlink,
    run_python,
    write_files,
)

import kernlink as kl


def test_a_build_prints_nothing_and_leaves_nothing(tmp_path, cache):
    (tmp_path / "tmp").mkdir()
    (source,) = write_files(tmp_path, {"a.cpp": "int f() { return 1; }"})
    done = run_python(
        f"import kernlink; kernlink.build({str(source)!r})['f']()",
        env={**os.environ, "TMPDIR": str(tmp_path / "tmp")},
    )
    assert (done.stdout, done.stderr, os.listdir(tmp_path / "tmp")) == ("", "", [])


@pytest.mark.nvcc
def test_verbose_commands_can_be_pasted(tmp_path, cache):
    files = {
        "it's.cu": '__global__ void k() {} extern "C" int f() { return N; }',
        "b.c": "int g(void) { return N; }",
    }
    sources = write_files(tmp_path, files)
    script = kernlink(
        "build",
        *sources,
        "-DN=(1 + 2)",
        "--arch",
        ARCH,
        "--verbose",
        "-o",
        tmp_path / "libx.so",
        "--",
        "-rdc=true",
    ).stderr
    folder = re.search(r"stay in (.*)", script)[1]
    os.remove(f"{folder}/out/libx.so")
    subprocess.run(["sh", "-ec", script], check=True, capture_output=True)
    assert ctypes.CDLL(f"{folder}/out/libx.so").f() == ctypes.CDLL(tmp_path / "libx.so").g() == 3
    shutil.rmtree(folder)


def test_sources_compile_in_parallel_with_progress_on_a_terminal(tmp_path, cache):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    # The compiler of each source waits until that of the other has started.
    compiler = tmp_path / "cxx"
    compiler.write_text(f"""#!/bin/sh
        case "$*" in *source/a.c*) me=a you=b;; *source/b.c*) me=b you=a;; *) exec g++ "$@";; esac
        touch {tmp_path}/$me.started
        for i in $(seq 200); do [ -e {tmp_path}/$you.started ] && exec g++ "$@"; sleep 0.05; done
        exit 1""")
    compiler.chmod(0o755)
    sources = write_files(tmp_path, {"a.c": "int a;", "b.c": "int b;"})
    reader, terminal = pty.openpty()
    command = [find_command(), "build", *sources, "-o", tmp_path / "libx.so"]
    subprocess.run(
        command,
        stderr=terminal,
        env={**os.environ, "CXX": str(compiler), "TERM": "xterm"},
        check=True,
    )
    shown = os.read(reader, 4096).decode()
    assert "------------ [0/2] compiling a.c b.c" in shown and "######------ [1/2]" in shown
    assert shown.endswith("linking libx.so\033[K\r\033[K")


def test_the_command(tmp_path):
    files = {
        "a.cpp": "#include <v.h>\ntemplate <class T> T f() { return V + W; }",
        "inc/v.h": "#define V 1",
    }
    (source,) = write_files(tmp_path, files)
    output = tmp_path / "libx.so"
    done = kernlink(
        "build", source, "-I", tmp_path / "inc", "-DW=2", "-lm", "--name", "f<int>", "-o", output
    )
    assert (done.stdout, done.stderr, kl.open(output)["f<int>"]()) == ("", "", 3)
    assert os.access(output, os.X_OK)
    assert "v.h" in kernlink("build", source, "-o", output, status=1).stderr
    assert "--rpath" in kernlink("build", "--help").stdout
    for words in [[source], ["-o", output], [source, "-o"], [source, "-O3", "-o", output]]:
        kernlink("build", *words, status=2)
