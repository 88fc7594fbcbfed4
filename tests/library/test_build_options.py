"""Building libraries: options, compilers, and the requests and sources that fail."""

import re
import shutil

import pytest
from helpers import (
    build_files,
    refused,
    write_files,
)

import kernlink as kl


@pytest.mark.parametrize("suffix", ["cpp", pytest.param("cu", id="nvcc", marks=pytest.mark.nvcc)])
def test_any_folder_and_macro_text(tmp_path, suffix):
    folder = tmp_path / "a b,$(touch x) `é` 'q' \"d\""
    source = """
    #include "near.h"
    #include <far.h>
    #include <cstring>
    int f() { return NEAR + FAR + strlen(TEXT) + (__cplusplus > 201703) * 1000; }"""
    files = {
        f"x, y.{suffix}": source,
        "near.h": "#define NEAR 100",
        "inc,;/far.h": "#define FAR 10",
    }
    keywords = dict(
        include_dirs=[folder / "inc,;"],
        defines={"TEXT": '"$(a), `b`"'},
        options=["-std=c++20", "-O3"],
    )
    assert build_files(folder, files, output=folder / "lib x,y.so", **keywords)["f"]() == 1119


def test_host_flags_reach_every_step(tmp_path):
    files = {
        "a.c": "#include <omp.h>\nint f(void) { return omp_get_max_threads() > 0 && _OPENMP; }"
    }
    for options in [
        ["-Xcompiler", "-fopenmp,-Wall"],
        ["-fopenmp", "-Wall", "-Werror", "-std=c11", "-g"],
    ]:
        assert build_files(tmp_path, files, options=options)["f"]() == 1
    strict = [
        "-std=c++11",
        "-fno-exceptions",
        "-fno-rtti",
        "-fvisibility=hidden",
        "-Wall",
        "-Wextra",
        "-Wold-style-cast",
        "-Werror",
    ]
    assert (
        build_files(tmp_path, {"a.cpp": "int f(int x) { return x; }"}, options=strict)["f"](2) == 2
    )


def test_clang_serves_too(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", shutil.which("clang++") or pytest.skip("needs clang++"))
    source = """static int n;
    template <class T> T f() { return ++n; }
    int g(int x) { return x + n; }"""
    library = build_files(tmp_path, {"a.cpp": source, "b.c": "float h(float x) { return -x; }"})
    assert [library["f<int>"](), library["f<float>"](), library["g"](1), library["h"](2)] == [
        1,
        2,
        3,
        -2,
    ]
    source = (
        "static int kept; void set(int x) { kept = x; } template <class T> T get() { return kept; }"
    )
    library = build_files(tmp_path, {"a.cpp": source})
    library["set"](5)
    try:
        assert library["get<int>"]() == 5
    except kl.CompileError as error:  # before clang 17
        assert "cannot use the variable kept" in str(error)


@pytest.mark.parametrize(
    "suffix", ["c", "cpp", pytest.param("cu", id="nvcc", marks=pytest.mark.nvcc)]
)
def test_errors_point_into_the_source(tmp_path, suffix):
    with refused(
        f"cannot compile {tmp_path}/a.{suffix}", "nonsense", error=kl.CompileError
    ) as caught:
        build_files(tmp_path, {f"a.{suffix}": "\n\nint f(void) { return nonsense; }"})
    assert re.search(rf"{tmp_path}/a\.{suffix}[:(]3", caught.value.log)
    assert "kernlink thunk" not in caught.value.log


def test_a_torch_extension_is_pointed_the_right_way(tmp_path):
    with refused(
        "torch/extension.h", "kernlink.torch.load", "kl.load(path)", error=kl.CompileError
    ):
        build_files(tmp_path, {"a.cpp": "#include <torch/extension.h>"})


def test_bad_requests(tmp_path):
    (source,) = write_files(tmp_path, {"a.c": "int f(void) { return 0; }"})
    with refused("missing.cu", error=kl.NotFoundError):
        kl.build([tmp_path / "missing.cu"])
    with refused("folder that exists", error=kl.NotFoundError):
        kl.build(source, tmp_path / "no/libx.so")
    for text, arguments, keywords in [
        ("empty list", [[]], {}),
        ("names of files", ["int f() {\n}"], {}),
        ("a header is not listed", [tmp_path / "a.h"], {}),
        ("both an input and the output", [source, source], {}),
        ("expected one such as sm_90", [source], dict(arch="90")),
        ("must be a list", [source], dict(libraries="m")),
        ("to a shell", [source], dict(options=["--x=$(id)"])),
        ("splits at ':'", [source], dict(run_paths=["/a:/b"])),
    ]:
        with refused(text):
            kl.build(*arguments, **keywords)
    assert source.read_text() == "int f(void) { return 0; }"


def test_options_do_not_harm_the_process(tmp_path):
    files, tiny = {"a.c": "int f(void) { return 1; }"}, 1e-310
    assert build_files(tmp_path, files, options=["-ffast-math"])["f"]() == 1
    assert (tiny * 1.0).hex() == "0x0.012688b70e62bp-1022"
    with refused("AddressSanitizer must be loaded first", "LD_PRELOAD", error=kl.FormatError):
        build_files(tmp_path, files, options=["-fsanitize=address"])["f"]()


def test_a_wrong_option_gets_the_compilers_own_words(tmp_path):
    with refused("-fbogus", error=kl.CompileError) as caught:
        build_files(tmp_path, {"a.c": ""}, options=["-fbogus"])
    assert len(caught.value.log.splitlines()) == 1
    with refused("['-O3', '-g']"):
        build_files(tmp_path, {"a.c": ""}, options="-O3 -g")


@pytest.mark.nvcc
def test_options_as_people_give_them_to_nvcc(tmp_path):
    options = ["-x", "cu", "-arch=sm_86", "-gencode", 'arch=compute_80,code="sm_80,compute_80"']
    library = build_files(tmp_path, {"a.cpp": "__global__ void k() {}"}, arch=None, options=options)
    images = kl.inspect(library.path).images
    assert sorted(image.arch for image in images if image.kind == "cubin") == ["sm_80", "sm_86"]


def test_a_macro_in_an_options_file_is_not_dropped_for_host_files(tmp_path):
    (tmp_path / "flags").write_text("-lineinfo -DFAST")
    with refused("-DFAST is in", "would not reach"):
        build_files(tmp_path, {"a.cpp": "int f();"}, options=["-optf", str(tmp_path / "flags")])
