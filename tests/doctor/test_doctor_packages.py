"""Faults told in terms of packages, and the commands that cure them."""

import json
import os
import platform
import random
import shutil
import sys

import pytest
from doctor_lab import RUNPATH, SUFFIX, causes, module_source, words
from environment_lab import environment_fixture  # noqa: F401
from packaging.requirements import Requirement

NUMPY_1 = 'const char *mark = "module compiled against ABI version 0x%x";'
NUMPY_2 = NUMPY_1 + 'const char *newer = "numpy._core._multiarray_umath";'


def importing(name, statement):
    return {f"{name}/__init__.py": statement}


def native(env, package, *flags, extra="", name="_C"):
    """The files of a package that imports one native module."""
    path = env.cxx(
        f"build/{name}{SUFFIX}", module_source(name, extra), "-Wl,--no-as-needed", *flags
    )
    return importing(package, f"from . import {name}") | {f"{package}/{path.name}": path}


def test_pins_agree_with_the_packaging_library(env):
    draw = random.Random(7)

    def version(local=True):
        parts = [draw.choice(["", "", "", "1!"]), "1.", draw.choice(["0", "1", "1.0", "2", "1.1"])]
        parts += [draw.choice(["", "", "", word]) for word in ["rc1", ".post2", ".dev3"]]
        return "".join(parts) + (draw.choice(["", "", "+cu1"]) if local else "")

    def clause():
        op = draw.choice(["==", "!=", "<", "<=", ">", ">=", "~="])
        if op in ("==", "!="):
            return op + draw.choice([version(), "1.*", "1.1.*"])
        return op + version(local=False) if op not in "<>" else op + draw.choice(["1.1", "1.2"])

    def marker(depth=2):
        if depth and draw.random() < 0.6:
            return f"({marker(depth - 1)}) {draw.choice(['and', 'or'])} {marker(depth - 1)}"
        minor = sys.version_info.minor + draw.choice([-2, 0, 1])
        return draw.choice(
            [
                f'python_version {draw.choice(["<", ">=", "==", "!="])} "3.{minor}"',
                f"'3.{minor}.1' < python_full_version",
                f"sys_platform {draw.choice(['==', '!='])} '{draw.choice(['linux', 'win32'])}'",
                f"platform_machine {draw.choice(['in', 'not in'])} 'x86_64 ppc64le'",
                'extra == "test"',
            ]
        )

    expected = set()
    for i in range(300):
        have, spec = version(), ",".join(clause() for _ in range(draw.choice([1, 1, 2])))
        line = f"Dep_{i} ({spec})" + draw.choice(["", f" ; {marker()}"])
        env.install(f"dep-{i}", have, {})
        env.install(f"user{i}", "1", {}, [line])
        needed = Requirement(line)
        applies = not needed.marker or needed.marker.evaluate({"extra": ""})
        if applies and not needed.specifier.contains(have, prereleases=True):
            expected.add(f"user{i}")
    report = env.doctor()
    assert 50 < len(expected) < 250
    assert {f["package"] for f in report["findings"] if f["package"]} == expected


def test_an_extra_that_another_package_asks_for_counts(env):
    env.install("kit", "1", requires=["blas==2; extra == 'blas'", "docs; extra == 'docs'"])
    env.install("blas", "1")
    assert "requirement-unmet" not in causes(env.doctor(), "warning")
    env.install("user", "1", requires=["kit[blas]"])
    assert "kit 1 needs blas 2; you have 1." in [f["summary"] for f in env.doctor()["findings"]]


def test_broken_pin_changes_the_dependency_within_the_bounds_of_others(env):
    env.install("app", "1", importing("app", "from core import new"), ["core>=2"])
    env.install("other", "1", requires=["core<3"])
    env.install("core", "1")
    env.publish("core", "2", importing("core", "new = 1"))
    env.publish("core", "3", importing("core", "new = 3"))
    finding = env.diagnose("app", "requirement-unmet", "app 1 needs core >=2; you have 1.")
    assert (finding["package"], env.pip_words(finding)) == ("app", ["install core>=2,<3"])
    env.cure(finding, "import app; assert app.new == 1")


@pytest.mark.parametrize(("pinned", "op"), [("2.5.1", ">"), ("2.12.0", "<")])
def test_the_framework_is_kept(env, pinned, op):
    failing = importing("vision", "raise RuntimeError('operator vision::nms does not exist')")
    env.install("torch", "2.11.0")
    env.install("vision", "5", failing, [f"torch=={pinned}"])
    for version, torch in [("3", "2.0.0"), ("4", "2.11.0"), ("6", "2.11.0"), ("7", "2.13.0")]:
        env.publish("vision", version, requires=[f"torch=={torch}"])
        env.publish("torch", torch)
    summary = f"vision 5 needs torch {pinned}; you have 2.11.0."
    finding = env.diagnose("vision", "requirement-unmet", summary)
    assert env.pip_words(finding) == [f"install vision{op}5 torch==2.11.0"]
    env.cure(finding, "import vision")
    assert (env.site / "torch-2.11.0.dist-info").exists()


@pytest.mark.parametrize(
    ("name", "version", "torch", "cure"),
    [
        ("torchvision", "0.20.1", "2.11.0", "install torchvision==0.26.* torch==2.11.0"),
        ("torchaudio", "2.11.1", "2.9.1", "install torchaudio>=2.9,<=2.9.1 torch==2.9.1"),
        ("torchvision", "0.26.0", "2.11.0+cpu", "--no-deps torchvision==0.26.0+cpu"),
    ],
)
def test_companion_of_torch(env, name, version, torch, cure):
    env.install("torch", torch, importing("torch", "def load(): raise OSError('it is odd')"))
    env.install(name, version, importing(name, "import torch; torch.load()"), ["torch"])
    (command,) = env.pip_words(env.diagnose(name, "release-mismatch", f"than your {torch}"))
    assert command.endswith(cure)


def test_unknown_library_is_put_down_to_a_package_that_was_left_out(env):
    env.install("pool", "25", needing(env, "pool", "libpool.so"), ["colours", "libpool-cu12"])
    env.diagnose("pool", "requirement-unmet", "pool 25 needs libpool-cu12, which is not")


def test_an_unrelated_broken_pin_is_not_blamed(env):
    env.install("app", "1", importing("app", "import yaml"), ["docs-theme", "PyYAML>=5"])
    finding = env.diagnose("app", "requirement-unmet", "app 1 needs PyYAML >=5, which is not")
    assert env.pip_words(finding) == ["install PyYAML>=5 app==1"]


@pytest.mark.parametrize(("module", "cure"), [("PIL", ["install pillow"]), ("my_own_thing", [])])
def test_no_package_name_is_guessed(env, module, cure):
    assert env.pip_words(env.diagnose(module, "module-missing", module)) == cure


@pytest.mark.parametrize(
    ("others", "cure"), [([], "install numpy>=1.20,<2"), (["numpy>=2"], "install frames>1")]
)
def test_module_built_for_numpy_1(env, others, cure):
    files = native(env, "frames", extra=NUMPY_1)
    files["frames/__init__.py"] = "raise ValueError('numpy.dtype size changed, may indicate')"
    env.install("frames", "1", files, ["numpy>=1.20"])
    env.install("newer", "1", native(env, "newer", extra=NUMPY_2), others)
    env.install("numpy", "2.1.0")
    finding = env.diagnose("frames", "numpy-abi-mismatch", "frames 1 was built for NumPy 1")
    assert env.pip_words(finding) == [cure]
    assert causes(env.doctor(env.site / f"frames/_C{SUFFIX}")) == ["numpy-abi-mismatch"]
    assert causes(env.doctor()) == ["numpy-abi-mismatch"]
    shutil.rmtree(env.site / "numpy-2.1.0.dist-info")
    env.install("numpy", "1.26.4")
    assert causes(env.doctor()) == []


@pytest.mark.parametrize(
    ("tag", "cause", "mention", "op"),
    [
        ("cp36-cp36m-manylinux1_" + platform.machine(), "python-version-mismatch", "3.6", ">="),
        ("cp399-cp399-linux_" + platform.machine(), "python-version-mismatch", "3.99", "<="),
        ("cp39-abi3-musllinux_1_2_" + platform.machine(), "wrong-architecture", "musl", "<="),
        ("py3-none-macosx_11_0_arm64", "wrong-architecture", "macosx", "<="),
    ],
)
def test_wheel_for_elsewhere(env, tag, cause, mention, op):
    env.install("fast", "1", importing("fast", "import fast._C"), tag=tag)
    finding = env.diagnose("fast", cause, mention)
    assert env.pip_words(finding) == [f"install --force-reinstall --no-deps fast{op}1"]


def test_files_that_another_package_took_along(env):
    env.install("cv-headless", "4", importing("cv", "read = 1") | {"cv/tests/a.py": "x = 1"})
    (env.site / "cv/tests/a.py").unlink()
    assert env.doctor("--import", "cv")["findings"] == []
    (env.site / "cv/__init__.py").unlink()
    pasted = env.attempt("import cv; cv.read").stderr
    for report in [env.doctor("--import", "cv"), env.doctor(stdin=pasted), env.doctor()]:
        assert (causes(report), report["findings"][0]["package"]) == (
            ["files-missing"],
            "cv-headless",
        )
    env.cure(report["findings"][0], "import cv; cv.read")


def install_solver(env):
    """A package whose module needs a library from NVIDIA's wheel for it."""
    library = env.gives("new/libcomm.so.2", "comm_new", "-Wl,-soname,libcomm.so.2")
    env.install("nvidia-comm-cu13", "2.28", {"nvidia/comm/libcomm.so.2": library})
    use = 'extern "C" int comm_new(); int go() { return comm_new(); }'
    files = native(env, "solver", library, RUNPATH + "$ORIGIN/../nvidia/comm", extra=use)
    env.install("solver", "1", files, ["nvidia-comm-cu13==2.28"])
    env.run(env.python, "-c", "import solver")
    return env.site / "nvidia/comm/libcomm.so.2"


def test_wheel_that_overwrote_the_library_of_another(env):
    install_solver(env)
    old = env.c("old/libcomm.so.2", "int comm_old[9999] = {1};", "-Wl,-soname,libcomm.so.2")
    env.install("nvidia-comm-cu12", "2.18", {"nvidia/comm/libcomm.so.2": old})
    finding = env.diagnose("solver", "packages-conflict", "nvidia-comm-cu12 2.18 overwrote")
    env.cure(finding, "import solver")


@pytest.mark.parametrize("damage", ["deleted", "zeroed", "renamed symbol"])
def test_the_damaged_package_is_blamed_and_not_its_user(env, damage):
    path = install_solver(env)
    data = path.read_bytes()
    path.write_bytes(bytes(len(data)) if damage == "zeroed" else data.replace(b"_new", b"_wen"))
    if damage == "deleted":
        path.unlink()
    cause = "not-a-library" if damage == "zeroed" else "files-missing"
    finding = env.diagnose("solver", cause, "nvidia-comm-cu13 2.28")
    assert env.pip_words(finding) == ["install --force-reinstall --no-deps nvidia-comm-cu13==2.28"]
    assert env.doctor()["findings"][0]["package"] == "nvidia-comm-cu13"


def test_torch_loads_the_first_copy_of_a_wheels_library(env):
    good = env.gives("new/libnccl.so.2", "ncclNew", "-Wl,-soname,libnccl.so.2")
    old = env.gives("old/libnccl.so.2", "ncclOld", "-Wl,-soname,libnccl.so.2")
    use = 'extern "C" int ncclNew(); int go() { return ncclNew(); }'
    files = native(env, "torch", good, RUNPATH + "$ORIGIN/../nvidia/nccl/lib", extra=use)
    files["torch/__init__.py"] = (
        "import ctypes, glob, sys\n"
        "def _preload_cuda_deps():\n"
        "    ctypes.CDLL([f for p in sys.path for f in glob.glob(p + '/nvidia/*/lib/*')][0])\n"
        "_preload_cuda_deps()\nfrom . import _C"
    )
    base = env / "base"
    env.write(env.site / "base.pth", str(base))
    env.install("torch", "2.11.0", files, ["nvidia-nccl-cu13"], site=base)
    env.install("nvidia-nccl-cu13", "2.28", {"nvidia/nccl/lib/libnccl.so.2": good}, site=base)
    env.install("nvidia-nccl-cu12", "2.18", {"nvidia/nccl/lib/libnccl.so.2": old})
    finding = env.diagnose("torch", "packages-conflict", "nvidia-nccl-cu12 2.18 hides")
    assert env.pip_words(finding) == ["uninstall -y nvidia-nccl-cu12"]
    assert causes(env.doctor()) == ["packages-conflict"]


def test_extension_compiled_for_another_torch(env):
    core = env.cxx("libc10.so", "namespace c10 { void f(long) {} }", "-Wl,-soname,libc10.so")
    load = "import ctypes; ctypes.CDLL(__path__[0] + '/lib/libc10.so')"
    env.install("torch", "2.11.0", importing("torch", load) | {"torch/lib/libc10.so": core})
    files = native(env, "ops", core, extra="namespace c10 { void f(int); } void g() { c10::f(1); }")
    files["ops/__init__.py"] = "import torch; from . import _C"
    source = json.dumps({"url": "file:///src/ops", "dir_info": {"editable": True}})
    env.install("ops", "1", files, ["torch"], **{"direct_url.json": source})
    finding = env.diagnose(
        "ops", "signature-changed", "ops 1 was built for another release of torch"
    )
    assert env.pip_words(finding)[0].endswith("--no-build-isolation -e file:///src/ops")
    assert "kernlink.torch.load" in finding["fix"]


def needing(env, package, library):
    path = env.gives(f"gone/{library}", "f", f"-Wl,-soname,{library}")
    files = native(env, package, path)
    path.unlink()
    return files


@pytest.mark.parametrize(
    ("library", "wheel"),
    [
        ("libcufft.so.10", "nvidia-cufft-cu11"),
        ("libcudnn.so.8", "nvidia-cudnn-cu12<9"),
        ("libmpi.so.12", "mpich"),
    ],
)
def test_absent_library_leads_to_its_wheel(env, library, wheel):
    env.install("app", "1", needing(env, "app", library))
    finding = env.doctor("--import", "app")["findings"]
    if not finding or "off the search path" in words(finding[0]):
        pytest.skip(f"this machine has {library}")
    assert env.pip_words(finding[0]) == [f"install {wheel}"]


def test_optional_modules_are_no_fault(env):
    files = needing(env, "app", "libabsent.so.1")
    env.install("app", "1", files | importing("app", "x = 1"))
    tried = env.doctor("--import", "app")
    assert (tried["loads"], causes(tried, "warning")) == (True, ["library-not-found"])
    assert causes(env.doctor()) == ["library-not-found"]
    env.install("app", "1", files | native(env, "app", name="core"))
    assert env.doctor("--import", "app")["findings"] == causes(env.doctor()) == []


def test_name_that_a_release_dropped(env):
    env.install("web", "2", importing("web", "from werkzeug.urls import url_quote"), ["werkzeug"])
    env.install("werkzeug", "3.0", importing("werkzeug", "") | {"werkzeug/urls.py": "x = 1"})
    assert env.pip_words(env.diagnose("web", "release-mismatch", "web 2")) == ["install werkzeug<3"]
    env.install("web", "2", importing("web", "from werkzeug.urls import other"), ["werkzeug"])
    finding = env.diagnose("web", "release-mismatch", "another release of werkzeug than your 3.0")
    assert env.pip_words(finding) == ["install --upgrade web>=2 werkzeug>=3.0"]


def test_no_installer_is_aimed_at_a_folder_on_pythonpath(env):
    files = importing("fast", "import fast._C")
    env.install("fast", "1", files, tag="cp36-cp36m-linux_" + platform.machine(), site=env / "far")
    env.set_path("PYTHONPATH", "far")
    finding = env.diagnose("fast", "python-version-mismatch", "Python 3.6")
    assert finding["commands"] == [] and "unset PYTHONPATH" in finding["fix"]


@pytest.mark.parametrize(
    "code",
    ["import torch; torch.tensr", "from torch import Tensr", "import mine", "import setting"],
)
def test_mistake_of_the_users_gets_no_command(env, code):
    env.install("torch", "2.11.0", importing("torch", "def f(): raise RuntimeError('bad shape')"))
    env.install("setting", "1", importing("setting", "int('maybe')"))
    env.write("mine.py", "import torch; torch.f()")
    (finding,) = env.doctor(stdin=env.attempt(code).stderr)["findings"]
    assert (finding["cause"], finding["commands"]) == ("unexplained-error", [])


def test_old_name_in_the_users_code_downgrades_nothing(env):
    env.install("numpy", "2.1.0")
    (finding,) = env.doctor(stdin=env.attempt("import numpy; numpy.float").stderr)["findings"]
    assert "plain float" in finding["summary"] and finding["commands"] == []


def test_of_two_packages_with_the_same_files_the_larger_stays(env):
    env.install("user", "1", requires=["cv-headless"])
    for name in ["cv-headless", "cv-contrib-headless"]:
        env.install(name, "4", {f"cv/{file}.py": f"x = '{name}'" for file in "abc"})
    finding = env.doctor()["findings"][0]
    assert (finding["severity"], env.pip_words(finding)[0]) == (
        "warning",
        "uninstall -y cv-headless",
    )


def test_one_module_that_needs_a_newer_runtime_breaks_its_package(env):
    env.write("map", "CXXABI_9.9 { f; };")
    flags = ["-Wl,-soname,librun.so", "-Wl,--version-script=map"]
    new = native(
        env,
        "sci",
        env.gives("run/librun.so", "f", *flags),
        RUNPATH + str(env / "run"),
        name="stats",
        extra='extern "C" int f(); int g() { return f(); }',
    )
    env.install("sci", "1", new | native(env, "sci"))
    assert causes(env.doctor()) == []
    env.write("map", "CXXABI_1.3 { f; };")
    env.gives("run/librun.so", "f", *flags)
    assert causes(env.doctor()) == ["symbol-version-missing"]


def test_home_folder_is_masked_behind_a_link_and_in_quotes(env):
    env.install("app", "1", tag="py3-none-win_amd64")
    home = env / "jo hn's"
    home.mkdir()
    (home / "env").symlink_to(env / "env")
    (env / "link").symlink_to(home)
    env.env["HOME"] = str(env / "link")
    text = env.run(env.command, "doctor", "--python", home / "env/bin/python", check=False).stdout
    assert "jo hn" not in text and "  ~/'env/bin/python' -m pip" in text


def test_commands_are_those_of_uv(env):
    env.install("app", "1", importing("app", "import core"), ["core>1"], INSTALLER="uv")
    (command,) = env.diagnose("app", "requirement-unmet", "app 1 needs core")["commands"]
    assert command == ["uv", "pip", "install", "--python", env.python, "core>1"]


def test_environment_without_pip_gets_it_first(env):
    (env.site / "pip").unlink()
    first, second = env.diagnose("six", "module-missing", "six")["commands"]
    assert (first, second[2:]) == ([env.python, "-m", "ensurepip"], ["pip", "install", "six"])


def test_conda(env):
    def record(name, depends, paths):
        paths = [str((env.site / path).relative_to(env / "env")) for path in paths]
        text = json.dumps({"build": "h0", "depends": depends, "files": paths}, indent=2)
        env.write(f"env/conda-meta/{name}-h0.json", text)

    files = needing(env, "queues", "libsalt.so.26")
    env.install("queues", "26", files, ["wheel-only-name"], INSTALLER="conda")
    own = [*files, "queues-26.dist-info/METADATA"]
    record("py-queues-26", ["__glibc >=2.17", "libsalt >=1.0.20,<1.0.21.0a0 h1"], own)
    env.write("env/conda-meta/history", "# cmd: /gone/micromamba create -c conda-forge x\n")
    finding = env.diagnose("queues", "requirement-unmet", "py-queues 26 needs libsalt")
    start = ["micromamba", "install", "-y", "-p", str(env / "env"), "-c", "conda-forge"]
    assert finding["commands"] == [[*start, "libsalt>=1.0.20,<1.0.21.0a0"]]

    env.install("queues", "27")  # pip replaces it, and conda's record goes stale
    shutil.rmtree(env.site / "queues-26.dist-info")
    (env.site / f"queues/_C{SUFFIX}").unlink()
    assert [f for f in env.doctor()["findings"] if f["package"]] == []


def test_library_of_the_system_is_named_by_its_package(env):
    if not os.path.isdir("/var/lib/dpkg/info"):
        pytest.skip("needs dpkg")
    env.cxx("libtop.so", "namespace std { void absent(); } void f() { std::absent(); new int; }")
    assert "is part of libstdc++6 " in words(env.doctor("libtop.so")["findings"][0])


def test_records_cannot_smuggle_options_into_a_command(env):
    env.install("app", "1", importing("app", "import core"), ["--index-url=x", "core>1 $(id) -r x"])
    (words_,) = env.diagnose("app", "requirement-unmet", "needs core")["commands"]
    assert words_[3:] == ["install", "core>1"]


def test_report_on_the_environment_is_one_masked_page(env):
    env.env["HOME"] = str(env.folder)
    env.env["LD_LIBRARY_PATH"] = f"{env.folder}/lib:{env.folder}x/lib"
    argv = [env.command, "doctor", "--python", env.python]
    assert env.run(*argv).stdout.startswith("kernlink doctor: no package is broken.\n")
    for i in range(40):
        env.install(f"app{i}", "1", tag="cp36-cp36m-win_amd64")
    done = env.run(*argv, check=False)
    lines = done.stdout.splitlines()
    assert (done.returncode, lines[0]) == (1, "kernlink doctor: 40 packages are broken.")
    assert len(lines) <= 30 and f"{env.folder}/" not in done.stdout
    assert lines[3].startswith("  ~/env/bin/python -m pip install")
    assert f"LD_LIBRARY_PATH: ~/lib:{env.folder}x/lib" in lines


def test_an_environments_own_command_judges_its_python(env):
    own = shutil.copy(env.command, env / "env/bin/kernlink")
    (env / "bin").mkdir()
    (env / "bin/kernlink").symlink_to(own)
    for command, expected in [(own, True), (env / "bin/kernlink", False)]:
        assert (
            str(env / "env/bin/python3") in env.run(command, "doctor", check=False).stdout
        ) is expected


def test_python_dash_m(env):
    env.env["PATH"] = "/nowhere"
    env.env["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    done = env.run(sys.executable, "-m", "kernlink", "doctor", "--import", "sys", "--json")
    assert json.loads(done.stdout)["loads"] is True
    assert env.run(sys.executable, "-m", "kernlink", "nurse", check=False).returncode == 2
