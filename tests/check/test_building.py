"""Code with checks for a GPU builds where the plain code does, and says what is left unchecked."""

import json
import warnings
from pathlib import Path

import pytest
from helpers import ARCH, kernlink, nvcc, offline

import kernlink as kl

FOLDER = Path(__file__).parent
TABLE = b"__kl_check_table_1"
BULK = """__global__ void k(unsigned to, const int *from, unsigned barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];" :: "r"(to), "l"(from), "r"(barrier));
}"""  # noqa: E501


@pytest.mark.parametrize(
    "file, arch",
    [("gpu.cu", "sm_80"), ("../cpu/check/strays.cu", "sm_75"), ("../cpu/check/strays.cu", ARCH)],
)
def test_a_module_has_the_same_kernels_and_no_warning(file, arch):
    options = ["-DFOR_GPU", "-w"]
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        checked = kl.load(FOLDER / file, arch=arch, check=True, options=options)
    assert not seen
    plain = kl.load(FOLDER / file, arch=arch, options=options)
    assert [(k.name, k.params) for k in checked.kernels] == [
        (k.name, k.params) for k in plain.kernels
    ]


def test_an_instruction_that_is_not_checked_is_named_each_time():
    for _ in ["compiled", "from the cache"]:
        with pytest.warns(kl.CompileWarning, match=r"<source>\(2\).*cp\.async\.bulk.* unchecked"):
            offline(BULK, check=True)


@pytest.mark.nvcc
def test_a_file_that_was_built_without_checks_is_named(tmp_path):
    cubin = nvcc("__global__ void k(int *o) { *o = 1; }", tmp_path / "a.cubin", "-cubin")
    with pytest.warns(kl.CompileWarning, match="a.cubin: warning: it was built without checks"):
        kl.load(cubin, arch=ARCH, check=True)


@pytest.mark.parametrize("options", [[], ["-G"], ["-dlto"], ["--maxrregcount=40"]])
def test_the_variable_chooses_for_a_compiled_file(tmp_path, monkeypatch, options):
    (source := tmp_path / "a.cu").write_text(
        "__device__ int n; __global__ void k(int *o) { o[n] = 1; }"
    )
    for setting in "01":
        monkeypatch.setenv("KERNLINK_CHECK", setting)
        kernlink("compile", source, "--arch", ARCH, "-o", tmp_path / "a.cubin", "--", *options)
        assert (TABLE in (tmp_path / "a.cubin").read_bytes()) == (setting == "1")
    assert "__kl_check" not in kernlink("inspect", tmp_path / "a.cubin").stdout


@pytest.mark.nvcc
@pytest.mark.parametrize("options", [[], ["-rdc=true"]])
def test_each_image_of_a_library_has_the_checks(options):
    built = kl.build([FOLDER / "host.cu"], arch=["sm_80", ARCH], check=True, options=options)
    assert "fill<float>" in built["fill<float>"].name
    for arch in ["sm_80", ARCH]:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # an image without them would warn
            assert kl.load(built.path, arch=arch, check=True).kernels


def test_linked_sources_may_take_all_of_constant_memory(tmp_path):
    paths = [tmp_path / "a.cu", tmp_path / "b.cu"]
    for path, size in zip(paths, [60000, 5000], strict=True):
        source = f"__constant__ char c@[{size}]; __global__ void @(char *o) {{ *o = c@[*o]; }}"
        path.write_text(source.replace("@", path.stem))
    assert len(kl.load(paths, arch=ARCH, check=True).kernels) == 2


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("how", ["compile", pytest.param("build", marks=pytest.mark.nvcc)])
def test_a_link_keeps_the_alignment_of_dynamic_shared_memory(tmp_path, monkeypatch, how, check):
    monkeypatch.setenv("KERNLINK_CHECK", str(int(check)))
    (other := tmp_path / "other.cu").write_text("__global__ void other() {}")
    made = tmp_path / ("a.cubin" if how == "compile" else "liba.so")
    kernlink(how, FOLDER / "aligned.cu", other, "-o", made, "--arch", ARCH, "-DALIGN=1024")
    kernels = json.loads(kernlink("inspect", "--json", made).stdout)["kernels"]
    own = next(kernel["code"] for kernel in kernels if kernel["name"] == "k")
    assert max(image.get("shared") or 0 for image in own) in (2048, 3072)
