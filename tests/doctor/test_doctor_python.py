"""Python modules, the packages that ship libraries, and `--import`."""

import json
import shutil
import sys
import sysconfig
import venv

import pytest
from doctor_lab import (
    IMPORT,
    RUNPATH,
    SUFFIX,
    causes,
    lab_fixture,  # noqa: F401
    module_source,
    words,
)


@pytest.mark.parametrize("suffix", [SUFFIX, ".abi3.so", ".so"])
def test_healthy_module(lab, suffix):
    lab.c(f"fast{suffix}", module_source("fast"))
    assert lab.healthy(f"fast{suffix}", IMPORT)["findings"] == []


def test_standard_library(lab):
    folder = sysconfig.get_config_var("DESTSHARED")
    reports = lab.doctor(folder)["reports"]
    if not reports:
        pytest.skip("this Python has its standard modules built in")
    for report in reports:
        assert report["loads"] or lab.really_loads(report["path"]).returncode != 0


def test_tag_of_another_python(lab):
    name = "fast.cpython-36m-x86_64-linux-gnu.so"
    lab.c(name, module_source("fast"))
    lab.broken(name, "python-version-mismatch", "Python 3.6", SUFFIX, how=IMPORT)
    assert causes(lab.doctor("--import", "fast")) == ["python-version-mismatch"]


def test_symbol_of_another_python(lab):
    lab.calls("libhelper.so", "PyString_FromString")
    lab.broken("libhelper.so", "python-version-mismatch", "PyString_FromString")


@pytest.mark.parametrize(
    ("source", "flags", "mention"),
    [
        ("void *PyInit_fast() { return 0; }", [], "C++ linkage"),
        ('extern "C" void *PyInit_fast() { return 0; }', ["-fvisibility=hidden"], "hidden"),
        ('extern "C" void initfast() {}', [], "Python 2"),
        ("int plain;", [], "ctypes"),
    ],
)
def test_init_function(lab, source, flags, mention):
    lab.cxx(f"fast{SUFFIX}", source, *flags)
    lab.broken(f"fast{SUFFIX}", "module-init-missing", "PyInit_fast", mention, how=IMPORT)


def test_module_named_after_an_undefined_macro(lab):
    source = module_source("TORCH_EXTENSION_NAME")
    lab.c(f"fast{SUFFIX}", source)
    lab.broken(f"fast{SUFFIX}", "module-init-missing", "-DTORCH_EXTENSION_NAME=fast", how=IMPORT)


def test_renamed_module(lab):
    lab.c("libfast.so", module_source("fast"))
    lab.paste(lab.broken("libfast.so", "module-init-missing", "PyInit_libfast", how=IMPORT), "mv")
    lab.healthy("fast.so", IMPORT)


def test_init_function_in_a_dependency(lab):
    lab.c("libcore.so", module_source("fast"))
    lab.c(f"fast{SUFFIX}", "int x;", "-Wl,--no-as-needed", "-L.", "-lcore", RUNPATH + "$ORIGIN")
    lab.healthy(f"fast{SUFFIX}", IMPORT)


def test_operator_library_that_exports_nothing(lab):
    library = "namespace torch { struct Library { Library(int); }; }"
    lab.cxx("libops.so", library + "torch::Library::Library(int) {}")
    flags = ["-fvisibility=hidden", "-s", "-L.", "-lops", RUNPATH + "$ORIGIN"]
    lab.cxx("_C.abi3.so", library + "static torch::Library operators(1);", *flags)
    lab.healthy("_C.abi3.so")


def test_package_that_is_itself_native(lab):
    lab.c(f"fast/__init__{SUFFIX}", module_source("fast"))
    lab.run(sys.executable, "-c", "import fast")
    assert lab.doctor("--import", "fast")["loads"] is True


def install_engine(lab, site="site", mode="RTLD_LOCAL", version="1.0"):
    """A package that loads the library it ships."""
    source = "namespace engine { int start(long) { return 1; } }"
    lab.cxx(f"{site}/engine/lib/libengine.so", source, "-Wl,-soname,libengine.so")
    lab.write(
        f"{site}/engine/__init__.py",
        f"import ctypes\nctypes.CDLL(__path__[0] + '/lib/libengine.so', ctypes.{mode})",
    )
    lab.write(f"{site}/engine-{version}.dist-info/METADATA")
    lab.set_path("PYTHONPATH", site)


def build_plugin(lab, parameter, *flags, name="plugin.so"):
    use = f"namespace engine {{ int start({parameter}); }} int go() {{ return engine::start(1); }}"
    lab.cxx(name, module_source("plugin", use), *flags)


LINK_ENGINE = ("-Wl,--no-as-needed", "-Lsite/engine/lib", "-lengine")
AFTER_ENGINE = {"how": IMPORT, "first": "import engine;"}


def test_package_that_ships_the_library_is_assumed(lab):
    install_engine(lab)
    build_plugin(lab, "long", *LINK_ENGINE)
    assert lab.really_loads("plugin.so", IMPORT).returncode != 0
    assert lab.healthy("plugin.so", **AFTER_ENGINE)["assumes"] == ["engine"]
    build_plugin(lab, "int", *LINK_ENGINE)
    lab.broken("plugin.so", "signature-changed", "engine::start(long)", **AFTER_ENGINE)


def test_after_a_package_that_makes_its_symbols_global(lab):
    install_engine(lab, mode="RTLD_GLOBAL")
    build_plugin(lab, "long")
    assert lab.really_loads("plugin.so", **AFTER_ENGINE).returncode == 0
    assert lab.doctor("plugin.so")["loads"] is False
    report = lab.doctor("plugin.so", "--after", "engine")
    assert (report["loads"], report["assumes"]) == (True, ["engine"])


def test_own_package_is_no_excuse_for_a_wrong_runpath(lab):
    install_engine(lab)
    build_plugin(lab, "long", *LINK_ENGINE, name="site/engine/plugin.so")
    assert lab.doctor("--import", "engine.plugin")["loads"] is True
    lab.run(sys.executable, "-c", "import engine.plugin")
    lab.write("site/engine/__init__.py", "VERSION = 1")
    lab.broken("site/engine/plugin.so", "library-not-found", "$ORIGIN/lib", **AFTER_ENGINE)


def test_runpath_into_another_torch(lab):
    for folder, parameter in [("old/torch", "int"), ("site/torch", "long")]:
        lab.cxx(f"{folder}/lib/libc10.so", f"namespace c10 {{ void f({parameter}) {{}} }}")
    lab.write("site/torch/__init__.py")
    lab.set_path("PYTHONPATH", "site")
    source = "namespace c10 { void f(int); } void go() { c10::f(1); }"
    lab.cxx("libtop.so", source, "-Lold/torch/lib", "-lc10", RUNPATH + "$ORIGIN/old/torch/lib")
    assert "--after torch" in lab.healthy("libtop.so")["notes"][-1]
    assert causes(lab.doctor("libtop.so", "--after", "torch")) == ["library-shadowed"]


def test_second_install(lab):
    install_engine(lab, "user", version="2.0")
    install_engine(lab)
    build_plugin(lab, "long", *LINK_ENGINE)
    lab.set_path("PYTHONPATH", "user", "site")
    for report in [lab.healthy("plugin.so", **AFTER_ENGINE), lab.doctor("--import", "engine")]:
        assert causes(report, "warning") == ["duplicate-install"]
        assert report["findings"][0]["evidence"] == [
            f"Imported: {lab / 'user/engine'} (2.0)",
            f"Hidden: {lab / 'site/engine'} (1.0)",
        ]


def test_install_over_another_release(lab):
    install_engine(lab)
    assert lab.doctor("--import", "engine")["findings"] == []
    lab.write("site/engine-0.9.dist-info/METADATA")
    assert "0.9 and 1.0" in words(lab.doctor("--import", "engine")["findings"][0])


@pytest.mark.parametrize("rival", ["engine.py", "engine/__init__.py"])
def test_module_in_the_current_folder_shadows_the_installed_one(lab, rival):
    install_engine(lab)
    lab.write(rival)
    assert lab.run(sys.executable, "-c", "import engine; print(engine.__file__)").stdout == (
        f"{lab / rival}\n"
    )
    assert causes(lab.doctor("--import", "engine"), "warning") == ["module-shadowed"]


def test_stale_build_shadows_the_new_one(lab):
    shutil.copy(lab.c("fast.abi3.so", module_source("fast")), lab / f"fast{SUFFIX}")
    lab.write("fast.py")
    (finding,) = lab.doctor("fast.abi3.so")["findings"]
    assert (finding["cause"], finding["severity"]) == ("module-shadowed", "warning")
    assert f"Imported: {lab / 'fast'}{SUFFIX}" in finding["evidence"]
    (lab / "fast.abi3.so").unlink()
    assert lab.doctor("--import", "fast")["findings"] == []


def test_import_follows_a_virtual_environment(lab):
    venv.create(lab / "env", symlinks=True)
    (site,) = (lab / "env/lib").glob("python*/site-packages")
    lab.c("by_pth/space/fast.so", module_source("fast"))
    lab.write(site / "paths.pth", f"# comment\n{lab / 'by_pth'}\nimport os; open('ran', 'w')\n")
    lab.c("source/editable/fast.so", module_source("slow"))
    lab.write("source/editable/__init__.py")
    mapping = {"editable": str(lab / "source/editable")}
    lab.write(site / "__editable___editable_1_0_finder.py", f"MAPPING = {mapping}")
    python = ("--python", lab / "env/bin/python")
    message = "    import editable.fast\nImportError: does not define init function (PyInit_fast)"
    done = lab.run(lab.command, "doctor", "--json", *python, "--error", message, check=False)
    assert json.loads(done.stdout)["path"] == str(lab / "source/editable/fast.so")
    assert not (lab / "ran").exists()
    lab.run(lab.command, "doctor", *python, "--import", "space.fast")


@pytest.mark.parametrize(
    ("module", "errors"), [("sys", []), ("json", []), ("json.absent", ["module-missing"])]
)
def test_import_with_no_native_file(lab, module, errors):
    report = lab.doctor("--import", module)
    assert (report["loads"], causes(report)) == (not errors, errors)


def test_without_python(lab, tmp_path):
    lab.c(f"fast{SUFFIX}", module_source("fast"))
    lab.calls("libtop.so", "absent")
    lab.env["PATH"] = "/nowhere"
    outside_environments = shutil.copy(lab.command, tmp_path)
    argv = [outside_environments, "doctor", "--json", f"fast{SUFFIX}", "libtop.so"]
    done = lab.run(*argv, check=False)
    module, library = json.loads(done.stdout)["reports"]
    assert module["loads"] and "no python3 on PATH" in module["notes"][0]
    assert causes(library) == ["definition-missing"]
