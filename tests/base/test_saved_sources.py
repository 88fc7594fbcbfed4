"""Source files as people save them: other encodings, line ends and folder names."""

import pytest
from helpers import ARCH, ROOT, kernlink, refused

import kernlink as kl

SAMPLES = sorted([*ROOT.glob("examples/*.cu"), *ROOT.glob("tests/cpu/kernels/*.cu")])
# The first two need a GPU's compiler, and the rest spend many seconds in NVIDIA's headers.
LEFT_OUT = {"sort", "tma", "collectives", "complex", "fp8", "libcudacxx", "matrices", "random"}
WAYS = [
    ("utf-16", "\r\n", "my kernels (copy)"),
    ("utf-8-sig", "\r\n", "ядра 核"),
    ("cp1252", "\r", "it's $HOME; `x` #1"),
    ("utf-16-be", "\n", "-o back\\slash"),
]


@pytest.mark.filterwarnings("ignore::kernlink.CompileWarning")
@pytest.mark.parametrize(
    ("number", "sample"),
    [(n, s) for n, s in enumerate(SAMPLES) if s.stem not in LEFT_OUT],
    ids=lambda each: getattr(each, "stem", each),
)
def test_the_samples_as_people_save_them(tmp_path, number, sample):
    """Each is saved in one way for the cpu device, and in the next for a GPU."""
    for way, where in enumerate([{"device": "cpu"}, {"arch": "sm_90"}], number):
        encoding, newline, folder = WAYS[way % len(WAYS)]
        (path := tmp_path / folder / sample.name).parent.mkdir()
        mark = "\ufeff" if encoding == "utf-16-be" else ""
        path.write_text(f"{mark}// café\n{sample.read_text()}", encoding, newline=newline)
        saved, plain = (kl.load(each, **where).kernels for each in (path, sample))
        assert [(k.symbol, k.params) for k in saved] == [(k.symbol, k.params) for k in plain]


@pytest.mark.parametrize(("encoding", "newline", "folder"), WAYS)
def test_a_template_saved_so_runs(tmp_path, device, encoding, newline, folder):
    (path := tmp_path / folder / "k.cu").parent.mkdir()
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    text = "// é\n#define TWICE(x) \\\n  (2 * x)\ntemplate <class T>\n__global__ void k(T *x) {\n"
    path.write_text(mark + text + "*x = TWICE(__LINE__); }", encoding, newline=newline)
    kl.load(path, device=device)["k"][1, 1](x := kl.zeros((), "int32", device))
    assert int(x) == 12


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_utf_16_without_a_mark_and_utf_32_are_refused(tmp_path, encoding):
    (path := tmp_path / "k.cu").write_text("__global__ void k() {}", encoding)
    for function in [kl.load, kl.build]:
        with refused("k.cu", "fix:", "save it as UTF-8", error=kl.FormatError):
            function(path, arch=ARCH)
    for verb, output in [("compile", "k.cubin"), ("build", "k.so")]:
        done = kernlink(verb, path, "--arch", ARCH, "-o", tmp_path / output, status=1)
        assert "k.cu" in done.stderr and "save it as UTF-8" in done.stderr


@pytest.mark.nvcc
def test_a_library_in_utf_16_with_a_mark(tmp_path):
    (path := tmp_path / "f.cpp").write_text('int f() { return sizeof "é😀"; }', "utf-16")
    assert kl.build(path, arch=ARCH)["f"]() == 7
