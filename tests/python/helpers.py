"""What several test files need."""

import functools
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest

import kernlink as kl

ROOT = Path(__file__).resolve().parents[2]
ARCH = "sm_90"


def offline(source, **keywords):
    """Compiles for a GPU, which need not be there."""
    return kl.compile(source, arch=ARCH, **keywords)


def refused(*parts, error=kl.ArgumentError):
    """Expects the error, with these pieces of text in this order."""
    return pytest.raises(error, match="(?s)" + ".*".join(map(re.escape, parts)))


def run_python(code, **keywords):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stderr
    return done


def turns_during(function, *args):
    """How often this thread gets to run while another calls the function."""
    worker = threading.Thread(target=function, args=args)
    turns = 0
    worker.start()
    while worker.is_alive():
        turns += 1
        time.sleep(0.001)
    return turns


@functools.cache
def toolkit():
    """The NVRTC that compiles CUB here, and its header folders, as the verbose trace names them."""
    with tempfile.TemporaryDirectory() as cache:
        trace = run_python(
            f"import os; os.environ.update(KERNLINK_VERBOSE='1', KERNLINK_CACHE_DIR={cache!r});"
            "import kernlink; kernlink.compile('#include <cub/version.cuh>', arch='sm_90')"
        ).stderr
    nvrtc = re.findall(r"toolkit: loading (.*)", trace)[-1]
    last_command = re.findall(r"nvrtc.*--gpu-architecture.*", trace)[-1]
    return Path(nvrtc), [Path(found) for found in re.findall(r" '?-I([^ ']+)", last_command)]


def make_cubin(source, path):
    """Cuts the cubin out of a cache entry, where it follows its size."""
    with tempfile.TemporaryDirectory() as cache, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNLINK_CACHE_DIR", cache)
        offline(source)
        entry = max((entry.read_bytes() for entry in Path(cache).iterdir()), key=len)
    start = entry.index(b"\x7fELF")
    path.write_bytes(entry[start : start + int.from_bytes(entry[start - 8 : start], "little")])
    return path


class Interface:
    """An array that offers only __cuda_array_interface__."""

    def __init__(self, address, shape=(8,), typestr="<f4", read_only=False, **more):
        data = (address, read_only)
        self.__cuda_array_interface__ = dict(shape=shape, typestr=typestr, data=data, **more)


class Exporter:
    """An array that offers only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()
