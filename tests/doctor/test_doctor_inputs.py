"""The ways in and out: several files, folders, wheels, messages, the text report and kl.doctor."""

import dataclasses
import json
import os
import pty
import random
import re
import subprocess
import sys
import zipfile

import pytest
from doctor_lab import (
    HERE,
    IMPORT,
    RPATH,
    RUNPATH,
    causes,
    lab_fixture,  # noqa: F401
    module_source,
    words,
)
from helpers import ROOT

import kernlink as kl


def verdicts(report):
    return {os.path.basename(member["path"]): member["loads"] for member in report["reports"]}


def build_package(lab):
    """libouter.so finds libinner.so only through the module's RPATH."""
    lab.gives("pkg.libs/libinner.so.1", "inner", "-Wl,-soname,libinner.so.1")
    lab.calls("pkg.libs/libouter.so", "inner", "pkg.libs/libinner.so.1", defining="outer")
    flags = ["-Wl,--no-as-needed", "-Lpkg.libs", "-louter", RPATH + "$ORIGIN/../pkg.libs"]
    lab.c("pkg/good.so", module_source("good"), *flags)
    lab.calls("pkg/libbad.so", "absent")
    lab.write("pkg/libbad.so.1-gdb.py")
    return {"libinner.so.1": True, "libouter.so": True, "good.so": True, "libbad.so": False}


def test_several_files(lab):
    build_package(lab)
    report = lab.doctor("pkg/good.so", "pkg.libs/libouter.so", "nothing.so")
    assert verdicts(report) == {"good.so": True, "libouter.so": False, "nothing.so": None}
    assert report["loads"] is False


def test_folder(lab):
    expected = build_package(lab)
    (lab / "pkg/loop").symlink_to("..")
    (lab / "pkg.libs/libinner.so").symlink_to("libinner.so.1")
    assert verdicts(lab.doctor(".")) == expected
    text = lab.run(lab.command, "doctor", "--python", sys.executable, "pkg", check=False).stdout
    assert text.startswith("good.so: loads\n\npkg/libbad.so: will not load\n")
    (lab / "empty").mkdir()
    assert lab.doctor("empty")["notes"] == ["empty holds no shared library."]


def pack(lab, prefix="", **options):
    with zipfile.ZipFile(lab / "pkg-1-py3-none-any.whl", "w", **options) as wheel:
        for path in lab.folder.glob("pkg*/*"):
            with wheel.open(
                f"{prefix}{path.relative_to(lab.folder)}", "w", force_zip64=True
            ) as out:
                out.write(path.read_bytes())
    return lab / "pkg-1-py3-none-any.whl"


@pytest.mark.parametrize("level", [None, 0, 1, 9])
def test_wheel(lab, level, monkeypatch):
    expected = build_package(lab)
    noise = random.Random(1)
    pieces = [noise.randbytes(noise.randrange(1, 400)) for _ in range(300)]
    with open(lab / "pkg/good.so", "ab") as file:  # more than the decoder holds at once
        file.write(b"".join(noise.choices(pieces, k=15000)) + bytes(5000))
    if level == 1:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    method = zipfile.ZIP_STORED if level is None else zipfile.ZIP_DEFLATED
    prefix = "pkg-1.data/platlib/" if level == 9 else ""
    wheel = pack(lab, prefix, compression=method, compresslevel=level)
    (lab / "tmp").mkdir()
    lab.set_path("TMPDIR", "tmp")
    report = lab.doctor(wheel.name)
    assert verdicts(report) == expected
    assert f"{wheel.name}/pkg/libbad.so" in [member["path"] for member in report["reports"]]
    assert str(lab / "tmp") not in json.dumps(report)
    assert list((lab / "tmp").iterdir()) == []


def test_wheel_reaches_installed_packages(lab):
    lab.gives("site/runtime/librun.so", "run")
    lab.calls("pkg/libtop.so", "run", "-Lsite/runtime", "-lrun", RUNPATH + "$ORIGIN/../runtime")
    wheel = pack(lab)
    assert verdicts(lab.doctor(wheel)) == {"libtop.so": False}
    lab.set_path("PYTHONPATH", "site")
    assert verdicts(lab.doctor(wheel)) == {"libtop.so": True}
    assert (lab / "site/runtime/librun.so").exists()


def test_damaged_wheels(lab):
    lab.gives("pkg/libtop.so", "f")
    data = pack(lab).read_bytes()
    for content, cause, mention in [
        (data[:-100], "file-truncated", "directory"),
        (data[:999] + b"\xaa" + data[1000:], "file-truncated", "checksum"),
        (pack(lab, "../").read_bytes(), "file-truncated", "leads out of the wheel"),
        (b"<html>", "not-a-library", "not a wheel"),
    ]:
        (member,) = lab.doctor(lab.write("x.whl", content))["reports"]
        assert causes(member) == [cause]
        assert mention in words(member["findings"][0])


MESSAGES = [
    (
        "__fatbinwrap_45_tmpxft_000028de_00000000_6_cuda_mut03_cpp1_ii_ae402fc2",
        "device-object-missing",
        "made from cuda_mut03.cu was left out",
    ),
    ("_ZNK2at6Tensor4dataIcEEPT_v", "template-not-instantiated", "signed char (int8_t)"),
    ("_ZN2at4cuda4blas4gemmIfEEvcclllT_PKS3_lS5_lS3_PS3_l", "symbol-hidden", "at::mm"),
    ("at::TensorBase::data_ptr<long long>() const", "template-not-instantiated", "int64_t"),
    (
        "x.so: undefined symbol: __cudaRegisterLinkedBinary_1a2b3c4d_12_row_sum_2_cu_5e6f7a8b",
        "device-link-missing",
        "row_sum_2.cu",
    ),
    ("__fatbinwrap_1a2b3c4d_22_cuda_device_runtime_cu_5e6f", "device-object-missing", "cudadevrt"),
    (
        "/no/x.so: undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs",
        "cxx11-abi-mismatch",
        "=1",
    ),
    ("x.so: undefined symbol: _ZN3c104cuda9SetDeviceEi", "signature-changed", "SetDevice(int)"),
    ("x.so: undefined symbol: _ZTVN2ui6ButtonE", "vtable-missing", "ui::Button"),
    ("x.so: undefined symbol: _ZTIN4llvm4PassE", "rtti-mismatch", "-fno-rtti"),
    ("x.so: undefined symbol: _PyGen_Send.", "python-version-mismatch", "_PyGen_Send comes"),
    ("x.so: undefined symbol: __gxx_personality_v0", "library-not-linked", "-lstdc++"),
    (
        "x.so: undefined symbol: __nvJitLinkAdd_12_4, version libnvJitLink.so.12",
        "library-shadowed",
        "12_4",
    ),
    (
        "\x1b[31mOSError\x1b[0m: x.so: undefined symbol: frob\r\n",
        "definition-missing",
        "defines frob.",
    ),
    ("a.o: undefined reference to `vtable for Shape'", "vtable-missing", "Shape"),
    (
        "ImportError: libcuda.so.1: cannot open shared object file: No such",
        "driver-missing",
        "--gpus",
    ),
    ("ImportError: libc10.so: cannot open shared object file", "library-not-found", "import torch"),
    (
        "/lib/libc.so.6: version `GLIBC_2.98' not found (required by /no/x.so)",
        "symbol-version-missing",
        "x.so needs version GLIBC_2.98 of libc.so.6",
    ),
    ("OSError: /no/%s%n.so: invalid ELF header", "not-a-library", "%s%n.so is not"),
    (
        "\tlibz.so.1 => /lib/libz.so.1\n\tlibfoo.so.2 => not found",
        "library-not-found",
        "has libfoo",
    ),
    ("x.so: cannot enable executable stack", "executable-stack", "noexecstack"),
    ("x.so: undefined symbol: iJIT_NotifyEvent", "definition-missing", "MKL"),
    ("x.so: wrong ELF class: ELFCLASS32", "wrong-architecture", "x.so"),
    ("libgomp.so.1: cannot allocate memory in static TLS block", "static-tls-exhausted", "libgomp"),
    ("does not define module export function (PyInit__C)", "module-init-missing", "PyInit__C"),
    ("CUDA error: no kernel image is available for execution", "no-code-for-gpu", "-gencode"),
    ("libc.so.6: version 'GLIBC_2.98' not found", "symbol-version-missing", "glibc 2.98"),
    ("libc.so.6: version GLIBC_2.98 not found", "symbol-version-missing", "glibc 2.98"),
    ("undefined reference to \u2018a::f(int)\u2019", "definition-missing", "defines a::f."),
    (
        "x.so: symbol f, version V_2 not defined in file liby.so",
        "library-shadowed",
        "f, of version V_2",
    ),
    ("x.so: symbol f version V_2 not defined in file liby.so", "library-shadowed", "x.so needs: f"),
    ("libtorch_cuda.so: undefined symbol: ncclCommRegister", "library-shadowed", "libnccl.so"),
    ("libcublas.so.11: undefined symbol: cublasNew", "library-lacks-symbol", "cublasNew"),
    ("x.so: undefined symbol: THPVariableClass", "library-not-linked", "-ltorch_python"),
    ("x.so: undefined symbol: ZN2at3addERNS_6TensorES1", "signature-changed", "at::add("),
    ("undefined symbol: frob\t(./x.so)", "definition-missing", "x.so needs"),
    (
        "x.so: cannot open shared object file: Permission denied",
        "library-not-found",
        "may not read",
    ),
    ("x.so: undefined symbol: frob\nBus error", "definition-missing", "frob"),
    (
        "x.so: undefined symbol: frob\nDuring handling of the above exception, another exception"
        " occurred:\nModuleNotFoundError: No module named 'fallback'",
        "definition-missing",
        "frob",
    ),
]


@pytest.mark.parametrize(("message", "cause", "mention"), MESSAGES)
def test_message_alone(lab, message, cause, mention):
    report = lab.doctor("--error", message)
    assert (report["loads"], [f["cause"] for f in report["findings"]]) == (None, [cause])
    assert mention in words(report["findings"][0])


def test_every_message_in_the_docs_is_known(lab):
    messages = re.findall(r"^    (\S.*)$", (ROOT / "docs/load-errors.md").read_text(), re.MULTILINE)
    assert len(messages) > 40
    for message in messages:
        assert lab.doctor("--error", message)["findings"], message


def test_refusal_by_the_system(lab):
    assert "noexec," in lab.doctor("--error", "x.so: failed to map segment")["notes"][0]


def test_attribute_error_leads_to_the_script_that_hides_a_module(lab):
    lab.write("json.py")
    traceback = lab.run(sys.executable, "-c", "import json; json.loads", check=False).stderr
    report = lab.doctor(stdin=traceback)
    assert (report["path"], causes(report, "warning")) == (
        str(lab / "json.py"),
        ["module-shadowed"],
    )


def build_mismatch(lab):
    lab.cxx("libdep.so", "namespace n { void f(long) {} }")
    source = module_source("fast", "namespace n { void f(int); } void go() { n::f(1); }")
    return lab.cxx("fast.so", source, "-Wl,--no-as-needed", "-ldep", *HERE)


def test_traceback_leads_to_the_file(lab):
    path = build_mismatch(lab)
    traceback = lab.really_loads(path, IMPORT).stderr
    for report in [lab.doctor(stdin=traceback), lab.doctor("--error", "-", stdin=traceback)]:
        assert (report["path"], causes(report)) == (str(path), ["signature-changed"])
    lab.cxx("libdep.so", "namespace n { void f(int) {} }")
    report = lab.doctor(stdin=traceback)
    assert report["loads"] is None and "loads here" in report["notes"][0]


@pytest.mark.parametrize(
    "statement", ["import pkg.fast", "from pkg import fast", "import pkg.user"]
)
def test_traceback_that_names_only_the_missing_library(lab, statement):
    lab.gives("sdk/libdep.so", "dep")
    path = lab.c("pkg/fast.so", module_source("fast"), "-Wl,--no-as-needed", "-Lsdk", "-ldep")
    lab.write("pkg/user.py", "from . import fast")
    lab.write("main.py", statement)
    lines = lab.run(sys.executable, "main.py", check=False).stderr.splitlines(keepends=True)
    for prefix in ["", "[rank3]: "]:
        report = lab.doctor(stdin="".join(prefix + line for line in lines))
        assert report["loads"] is False
        assert report["findings"][0]["chain"] == [str(path), "libdep.so"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--nonsense"], "unknown option"),
        (["--import"], "needs a value"),
        (["--import", "a", "--import=b"], "twice"),
        (["--import", "a", "--timeout", "soon"], "number of seconds"),
        (["--import", "a..b"], "name of a module"),
        (["x.so", "--error", "y"], "only one"),
        ([""], "empty"),
        (["x.so", "--python", "/nowhere"], "/nowhere"),
        (["x.so", "--python", "true"], "does not answer"),
        (["x.so", "--after", "no_such_package"], "no such package"),
        (["--error", "pip: version 9 not found"], "no error that the doctor knows"),
        (["--error", "all went well"], "no error that the doctor knows"),
    ],
)
def test_wrong_usage(lab, arguments, problem):
    done = lab.run(lab.command, "doctor", *arguments, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert problem in done.stderr


def test_waits_for_a_pipeline_but_not_for_an_idle_pipe(lab):
    script = '(sleep 1.5; echo "x.so: file too short") | "$0" doctor'
    assert "not-a-library" in lab.run("sh", "-c", script, lab.command, check=False).stdout
    reader, writer = os.pipe()
    text = subprocess.check_output([lab.command, "doctor"], stdin=reader, text=True, timeout=120)
    assert text.startswith("kernlink doctor: ")
    os.close(reader)
    os.close(writer)


def test_named_pipe_does_not_block(lab):
    os.mkfifo(lab / "libpipe.so")
    assert causes(lab.doctor("libpipe.so")) == ["not-a-library"]


def test_text_report(lab):
    build_mismatch(lab)
    argv = [lab.command, "doctor", "--python", sys.executable, "fast.so"]
    text = lab.run(*argv, check=False).stdout
    assert text.startswith("fast.so: will not load\n\nerror: signature-changed\n")
    assert "\n    fast.so\n    └─ libdep.so\n" in text
    for line in text.splitlines():  # only a path, a symbol or a command may be longer
        assert len(line) <= 80 or len(line.split()) == 1 or line.startswith(" " * 9)
    assert "\x1b" not in text

    reader, terminal = pty.openpty()
    env = {**lab.env, "TERM": "xterm", "NO_COLOR": ""}
    subprocess.run(argv, cwd=lab.folder, env=env, stdout=terminal)
    assert b"\x1b[1;31mwill not load" in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)


def test_python_objects_mirror_the_command(lab):
    path = build_mismatch(lab)
    report = kl.doctor(path)
    fields = dataclasses.asdict(report)
    assert (fields.pop("reports"), report.loads) == ([], False)
    text = lab.run(lab.command, "doctor", "--python", sys.executable, path, check=False).stdout
    assert f"{report}\n" == fields.pop("_text") == text
    assert fields == lab.doctor(path)
    assert isinstance(report, kl.Report) and isinstance(report.findings[0], kl.Finding)

    group = kl.doctor([path, lab / "libdep.so"])
    assert group.reports[0] == report and str(group.reports[0]) == str(report)
    assert str(group).endswith("1 of 2 will load.")


def test_python_takes_an_exception(lab, monkeypatch):
    path = build_mismatch(lab)
    monkeypatch.syspath_prepend(lab.folder)
    with pytest.raises(ImportError) as caught:
        __import__("fast")
    assert kl.doctor(error=caught.value) == kl.doctor(path)


@pytest.mark.parametrize(
    "arguments",
    [
        {"path": 3},
        {"path": []},
        {"path": "a\0"},
        {"path": "a", "module": "b"},
        {"after": "no_such"},
    ],
)
def test_python_refuses_wrong_arguments(arguments):
    with pytest.raises(kl.ArgumentError):
        kl.doctor(**arguments)


def test_doctor_is_imported_when_first_used():
    code = (
        "import sys, kernlink as kl; assert 'kernlink._doctor' not in sys.modules;"
        "assert 'doctor' in dir(kl) and callable(kl.doctor) and not hasattr(kl, 'nurse')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_cause_is_in_the_docs():
    ids = re.findall(r'X\(\w+, "([\w-]+)"\)', (ROOT / "src/doctor/report.h").read_text())
    headings = re.findall(r"^### (\S+)$", (ROOT / "docs/load-errors.md").read_text(), re.MULTILINE)
    assert len(ids) > 24 and headings == ids
