"""A built extension is a stored format: the table's layout, and the helpers that it names."""

import importlib.util
import inspect
import re
import subprocess

import pytest
from helpers import ROOT

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.frameworks

FORMATS = ROOT / "tests/formats"
HELPERS = dict(map(str.split, (FORMATS / "extension-1.helpers").read_text().splitlines()[1:]))


def import_sample(folder, *flags):
    command = ["gcc", "-shared", "-fPIC", FORMATS / "extension-1.c", "-o", folder / "old.so"]
    subprocess.run([*command, *flags], check=True)
    spec = importlib.util.spec_from_file_location("old", folder / "old.so")
    return importlib.util.module_from_spec(spec)


def test_format_1_still_works(tmp_path):
    old = import_sample(tmp_path)
    y, length, place = old.shift(torch.ones(2))
    assert (y.tolist(), length, place) == ([3, 3], 2, "cpu")
    assert old.shift(x=torch.ones(1), by=-3)[0].item() == -2
    with pytest.raises(TypeError, match="incompatible function arguments"):
        old.shift(torch.ones(1), 3)


def test_a_later_format_is_refused(tmp_path):
    with pytest.raises(ImportError, match=r"format 99.*\n  fix: upgrade kernlink"):
        import_sample(tmp_path, "-DFORMAT=99")


@pytest.mark.parametrize("name", HELPERS)
def test_a_helper_of_format_1_still_takes_its_arguments(name):
    from kernlink._torch_host import _DIRECT, resolve

    if _DIRECT.get(name, "").startswith("_cuda") and not torch.version.cuda:
        pytest.skip("this PyTorch has no CUDA")
    helper = resolve(f"@{name}")
    assert callable(helper)
    if name not in _DIRECT:
        inspect.signature(helper).bind(*range(int(HELPERS[name])))


def test_the_headers_call_only_helpers_that_a_format_lists():
    headers = "".join(file.read_text() for file in ROOT.glob("src/extension/include/**/*.h"))
    assert set(re.findall(r'"@(\w+)"', headers)) == set(HELPERS)
