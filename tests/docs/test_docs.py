"""Runs the Python in the manual's pages: each page's blocks in order, as one program."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
from docs_lab import blocks, run_block, run_page, runs, shown
from helpers import ROOT, gpu_arch

import kernlink as kl

frameworks = pytest.mark.frameworks

# These pages need no setup and check their own results. Each has its pytest marks.
WHOLE_PROGRAMS = {
    "from-pycuda": [],
    "graphs": [],
    "processes": [],
    "structs": [],
    "tuning": [],
    "from-torch-extensions": [frameworks],
    "operators": [frameworks],
}
SCAN_WITHOUT_CUB = """#include <numeric>
size_t scan_size(int) { return 1; }
void scan(void *, size_t, const float *x, float *y, int n) { std::partial_sum(x, x + n, y); }"""


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=marks) for name, marks in WHOLE_PROGRAMS.items()]
)
def test_a_page(name, device, monkeypatch, request, tmp_path):
    for framework in re.findall(
        r"^import (torch|jax)$", (ROOT / f"docs/{name}.md").read_text(), re.M
    ):
        request.getfixturevalue(framework)
    monkeypatch.setenv("KERNLINK_DEVICE", device)
    if name == "from-torch-extensions":
        monkeypatch.setattr("torch.cuda.is_available", lambda: device == "cuda")
    if name == "operators":
        jax, torch = map(request.getfixturevalue, ["jax", "torch"])
        monkeypatch.chdir(tmp_path)
        (source,) = blocks(name, "cpp")
        (tmp_path / "scan.cu").write_text(source.text if device == "cuda" else SCAN_WITHOUT_CUB)
        with jax.default_device(jax.devices(device)[0]):
            assert run_page(name)["scan"](torch.ones(3, device=device)).tolist() == [1, 2, 3]
    else:
        run_page(name)


@runs("from-cupy", "python")
def test_the_page_for_cupy(device, monkeypatch, request):
    """With no GPU, NumPy stands in for CuPy."""
    monkeypatch.setenv("KERNLINK_DEVICE", device)
    library = np if device == "cpu" else request.getfixturevalue("cupy")
    monkeypatch.setitem(sys.modules, "cupy", library)
    run_page("from-cupy")


@runs("hopper", "python")
@pytest.mark.own_process(fake_driver=True)
def test_the_page_on_hopper_with_a_fake_driver(driver):
    run_page("hopper")
    assert "map on 0 type 6 swizzle 3 fill 0" in driver.take_log()


@runs("hopper", "python")
@pytest.mark.gpu
def test_the_page_on_hopper():
    if int(gpu_arch()[3:]) < 90:
        pytest.skip("needs sm_90 or later")
    run_page("hopper")
    kl.synchronize()


SCALE = """namespace ns {
template <class T, int N> __global__ void scale(T a, const T *x, T *out, int n) {
    if (threadIdx.x < n && !threadIdx.y) out[threadIdx.x] = a * x[threadIdx.x];
}
template __global__ void scale<float, 128>(float, const float *, float *, int);
}"""
SORT = """#include <algorithm>
template <class T> void sort(T *x, int n) { std::sort(x, x + n); }"""


@pytest.fixture
def given(tmp_path, monkeypatch):
    """Makes, in an empty folder, the files and variables that the pages' fragments assume."""
    monkeypatch.chdir(tmp_path)
    x = np.array([3, 1, 2, 0], "float32")
    sizes = {"grid": 1, "block": 4, "n": 4, "width": 4, "height": 1, "shared_bytes": 0}
    return {"kl": kl, "np": np, "x": x, "out": np.zeros_like(x), "stream": None, **sizes}


@pytest.fixture
def here(device, monkeypatch):
    monkeypatch.setenv("KERNLINK_DEVICE", device)


@runs("arguments", "python")
def test_the_page_on_arguments(given, here):
    run_page("arguments", {**given, "kernel": kl.compile(SCALE)["ns::scale<float, 128>"]})
    assert given["out"].tolist() == [6, 2, 4, 0]


@runs("arrays", "python")
def test_the_page_on_arrays(given, here):
    assert run_page("arrays", given)["y"].numpy()[1] == 0.5


@runs("names", "python")
def test_the_page_on_names(given, here):
    arrays = {"half_array": given["x"].astype("float16"), "float_array": given["out"]}
    module = run_page("names", {**given, **arrays})["module"]
    assert "convert<__half, float>" in [kernel.name for kernel in module.kernels]


@runs("operations", "python")
def test_the_page_on_operations(given, here, tmp_path):
    (tmp_path / "fast_exp.cu").write_text(
        "__global__ void fast_exp(const float *x, float *out, long long n) {"
        "    if (threadIdx.x < n) out[threadIdx.x] = 1 + x[threadIdx.x]; }"
    )
    square = np.eye(4, dtype="float32")
    arrays = dict.fromkeys(["a", "b", "image", "weights"], square)
    try:
        names = run_page("operations", {**given, **arrays, "y": given["x"]})
    finally:
        kl.register(kl.math.exp, "fast", None)
    assert (names["z"].tolist(), names["y"].tolist()) == ([9, 3, 6, 0], [4, 2, 3, 1])


@runs("cpu", "python")
def test_the_page_on_the_cpu(given):
    assert (run_page("cpu", given)["x"] == 2).all()


@runs("finding-bugs", "python")
def test_the_page_on_finding_bugs(given):
    for block, kernel in zip(blocks("finding-bugs", "python"), ["twice", "count"], strict=True):
        with pytest.raises(kl.DeviceError) as caught:
            run_block(block, given)
        assert f"kernlink.DeviceError: {caught.value}" == shown("finding-bugs", f"kernel {kernel}")


@runs("doctor", "python")
@frameworks
def test_the_page_on_the_doctor(given, tmp_path, monkeypatch, capsys, torch):
    (tmp_path / "ext.c").write_text("void gone(void); void PyInit_ext(void) { gone(); }")
    subprocess.run(["gcc", "-shared", "-fPIC", "ext.c", "-o", "ext.so"], check=True)
    monkeypatch.syspath_prepend(tmp_path)
    assert not run_page("doctor")["report"].loads
    assert "gone" in capsys.readouterr().out


@runs("functions", "python")
@pytest.mark.nvcc
@pytest.mark.own_process(fake_driver=True, FAKE_CUDA_GPUS="90")
def test_the_page_on_host_functions(given, tmp_path):
    """The sort runs on the host. The fake GPU limits the build to one architecture of three."""
    (tmp_path / "sort.cu").write_text(SORT)
    (tmp_path / "norm.c").write_text("float norm(const float *x, int n) { return x[n - 1]; }")
    subprocess.run(["gcc", "-shared", "-fPIC", "norm.c", "-o", "libnorm.so"], check=True)
    assert run_page("functions", given)["norm"](given["x"], 4) == 3


@runs("README", "python")
@frameworks
@pytest.mark.nvcc
def test_the_readme(given, here, tmp_path, torch):
    (tmp_path / "sort.cu").write_text(SORT)
    (tmp_path / "util.cpp").touch()
    names = run_page("README")
    assert names["out"][999] == 1998
    x = torch.ones(2, device=names["module"].device)
    assert names["extension"].twice(x) is None and x.tolist() == [2, 2]
    assert names["scale"](3.0, torch.ones(2, device=names["module"].device)).tolist() == [3, 3]


def test_the_reference_has_every_name_and_signature():
    page = (ROOT / "docs/python.md").read_text()
    for name in set(dir(kl)) - {"TYPE_CHECKING", "torch", "jax"}:
        if not name.startswith("_"):
            assert re.search(rf"`{name}[`(]", page), name
            if inspect.isfunction(function := getattr(kl, name)):
                bare = inspect.signature(function).parameters.values()
                shown = inspect.Signature([each.replace(annotation=each.empty) for each in bare])
                assert f"`{name}{shown}`".replace("'", '"') in page


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
