"""The reports and errors that the manual shows are the ones that kernlink gives."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from docs_lab import blocks, run_session, runs, shell, shown, used
from environment_lab import environment_fixture  # noqa: F401
from helpers import kernlink

import kernlink as kl


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def error_of(function, *args):
    """Returns an error as the last lines of a traceback show it."""
    with pytest.raises(kl.Error) as caught:
        function(*args)
    return f"kernlink.{caught.type.__name__}: {caught.value}".rstrip()


@runs("README", "session")
def test_the_report_on_an_environment(env):
    env.install("torch", "2.11.0")
    module = env.calls("_C.abi3.so", "_ZN2at4goneEv")
    env.install("torchvision", "0.20.1", {"torchvision/_C.abi3.so": module}, ["torch==2.5.1"])
    env.env["HOME"] = str(env.folder)
    real = env.run(env.command, "doctor", "--python", env.python, check=False).stdout
    (block,) = blocks("README", "session")
    used.add(block)
    assert real.startswith(block.text.split("\n", 1)[1].split("...")[0])
    assert real.startswith(shown("doctor", "is broken").split("...")[0])


@runs("doctor", "session")
@pytest.mark.frameworks
def test_the_doctors_report(torch):
    folder = Path(torch.__file__).parent
    if not (folder / "lib/libc10_cuda.so").exists():
        pytest.skip("needs a PyTorch that is built for CUDA")
    Path("fused.cpp").write_text(
        "namespace c10::cuda { int SetDevice(int); } int f() { return c10::cuda::SetDevice(0); }"
    )
    shell(f"g++ -shared -fPIC fused.cpp -Wl,--no-as-needed -L'{folder}/lib' -lc10_cuda -o fused.so")
    (block,) = blocks("doctor", "session")
    # The environment's path decides where lines wrap, and its release of torch what torch has.
    varying = r"/\S*/torch\b|(?<=has: c10::cuda::SetDevice)\(.*|torch \d.*"
    real, page = (re.sub(varying, "", text).split() for text in run_session(block, status=1))
    assert real == page


def test_the_doctors_json():
    Path("ext.c").write_text("void gone(void); void f(void) { gone(); }")
    shell("cc -shared -fPIC ext.c -o ext.so")
    real = json.loads(kernlink("doctor", "--json", "ext.so", status=1).stdout)
    (page,) = [json.loads(block.text) for block in blocks("doctor", "json")]

    def fields(value):
        return {name: type(each) for name, each in value.items()}

    assert fields(real) == fields(page)
    assert fields(real["findings"][0]) == fields(page["findings"][0])


@pytest.mark.own_process(fake_driver=True)
def test_the_errors_on_a_gpu(driver):
    module = kl.compile(
        "template <class T> __global__ void scale(T a, const T *x, T *out, int n) {}"
        "__global__ void wild(int *x) {}"
    )
    x = np.zeros(1000)
    wrong_type = error_of(module["scale<float>"].over(1000), 2.0, x, x, 1000)
    assert wrong_type == shown("README", "ArgumentError")

    saxpy = kl.elementwise("T a, T x, T y", "T z", "z = a * x + b", name="saxpy")
    x = kl.empty(4, "float32")
    assert error_of(saxpy, 2, x, x).startswith(shown("operations", "CompileError"))

    module["wild"][1, 1](None)
    driver.fake_set_fault(700)
    fault = error_of(kl.synchronize).replace(
        "a fake error", "an illegal memory access was encountered"
    )
    assert fault == "kernlink.DeviceError: " + shown("devices", "wild")
