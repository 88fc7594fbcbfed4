"""`--import`, which runs the import, and tracebacks of any kind, which run nothing."""

import os
import random

import pytest
from doctor_lab import RUNPATH, SUFFIX, causes, module_source, words
from environment_lab import environment_fixture  # noqa: F401

import kernlink as kl


def test_only_import_runs_code(env):
    env.install("app", "1", {"app/__init__.py": "open('ran', 'w'); print('\\0k'); import gone"})
    pasted = env.attempt("import app").stderr
    (env / "ran").unlink()
    for arguments in [(), (env.site / "app",), ("--error", pasted)]:
        env.doctor(*arguments)
    env.write("far/os.py", "open('ran', 'w')")
    env.set_path("PYTHONPATH", "far")
    env.doctor()
    del env.env["PYTHONPATH"]
    assert not (env / "ran").exists()
    assert env.doctor("--import", "app")["loads"] is False
    assert (env / "ran").exists()


@pytest.mark.parametrize(
    ("code", "mention"),
    [
        ("import ctypes; ctypes.string_at(0)", "signal 11"),
        ("import os; os.write(2, b'bad cpu\\n'); os.abort()", "bad cpu"),
        ("import os; os._exit(0)", "status 0"),
        ("import os; os.closerange(0, 99); os.kill(os.getpid(), 9)", "lack of memory"),
    ],
)
def test_import_that_ends_the_process(env, code, mention):
    env.install("app", "1", {"app/__init__.py": code})
    report = env.doctor("--import", "app")
    assert (report["loads"], causes(report)) == (False, ["import-crashed"])
    assert mention in words(report["findings"][0])


def test_import_that_hangs_is_stopped(env):
    env.write(
        "slow.py", "import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(99)"
    )
    (finding,) = kl.doctor(module="slow", python=env.python, timeout=0.001).findings[:1]
    assert finding.severity == "error"
    (finding,) = env.doctor("--import", "slow", "--timeout", "1")["findings"]
    assert finding["cause"] == "import-crashed" and 'slow.py", line 3' in words(finding)
    with pytest.raises(ProcessLookupError):
        os.kill(int((env / "pid").read_text()), 0)


def test_module_that_closes_every_descriptor_has_still_imported(env):
    env.write("daemon.py", "import os; os.closerange(0, 99)")
    assert env.doctor("--import", "daemon")["loads"] is True


def test_thread_that_outlives_the_import_is_not_waited_for(env):
    env.write(
        "busy.py", "import threading, time; threading.Thread(target=time.sleep, args=[99]).start()"
    )
    assert env.doctor("--import", "busy", "--timeout", "50")["loads"] is True


def test_crash_in_the_loader_names_the_truncated_file(env):
    big = env.c("libbig.so", "char table[99999] = {1};", "-Wl,-soname,libbig.so")
    module = env.c(
        f"_C{SUFFIX}", module_source("_C"), "-Wl,--no-as-needed", big, RUNPATH + "$ORIGIN"
    )
    files = {f"app/{path.name}": path for path in (big, module)}
    env.install("app", "1", files | {"app/__init__.py": "from . import _C"})
    os.truncate(env.site / "app/libbig.so", 5000)
    (finding,) = env.doctor("--import", "app")["findings"]
    assert finding["cause"] == "file-truncated" and "signal 7" in words(finding)
    env.cure(finding, "import app")


@pytest.mark.parametrize(("then", "severity"), [("", "warning"), ("ops.run", "error")])
def test_swallowed_loader_error(env, then, severity):
    env.calls("app/libops.so", "absent")
    load = "import ctypes\ntry: ops = ctypes.CDLL(__path__[0] + '/libops.so')\n"
    env.write("app/__init__.py", f"{load}except OSError: ops = None\n{then}")
    report = env.doctor("--import", "app")
    first = report["findings"][0]
    assert (report["loads"], first["severity"]) == (not then, severity)
    assert first["cause"] == "definition-missing" and "caught this error" in words(first)


def test_library_that_an_earlier_import_brought_in(env):
    for folder, function in [("old", "before"), ("new", "after")]:
        library = env.gives(f"{folder}/libdep.so", function, "-Wl,-soname,libdep.so")
        source = module_source(
            "_C", f"int {function}(void); int go(void) {{ return {function}(); }}"
        )
        env.c(f"{folder}/_C{SUFFIX}", source, library, RUNPATH + "$ORIGIN")
    env.write("both.py", "import old._C, new._C")
    assert env.doctor("--import", "new._C")["loads"] is True
    (finding,) = env.doctor("--import", "both")["findings"]
    assert finding["cause"] == "library-shadowed" and str(env / "old/libdep.so") in words(finding)


def test_import_assumes_no_other(env):
    library = env.gives("libengine.so", "start", "-Wl,-soname,libengine.so")
    load = "import ctypes; ctypes.CDLL(__path__[0] + '/libengine.so')"
    env.install("engine", "1", {"engine/__init__.py": load, "engine/libengine.so": library})
    env.c(f"plugin{SUFFIX}", module_source("plugin"), "-Wl,--no-as-needed", library)
    library.unlink()
    report = env.doctor("--import", "plugin")
    assert report["loads"] is False and "--after engine" in report["findings"][0]["fix"]
    report = env.doctor("--import", "plugin", "--after", "engine")
    assert (report["loads"], report["assumes"]) == (True, ["engine"])


def test_script_that_hides_a_module_of_the_standard_library(env):
    env.write("random.py", "import tempfile")
    env.install("app", "1", {"app/__init__.py": "import tempfile"})
    report = env.doctor("--import", "app")
    assert causes(report) == ["module-shadowed"]
    assert f"Rename or remove {env / 'random.py'}" in report["findings"][0]["fix"]


FORMS = [
    'Traceback (most recent call last):\n  File "<string>", line 1, in <module>\n'
    '  File "{0}", line 1, in <module>\n    f()\nlib.Odd: {1}',
    '[rank0]:   File "<string>", line 1, in <module>\r\n'
    '[rank0]:   File "{0}", line 1, in <module>\r\n[rank0]: ImportError: {1}\r\n',
    "ImportError     Traceback (most recent call last)\nCell In[1], line 1\n----> 1 import app\n\n"
    "File {0}:1\n----> 1 f()\n\n\x1b[31mImportError\x1b[0m: {1}",
    'web-1  | Traceback (most recent call last):\nweb-1  |   File "{0}", line 1, in <module>\n'
    "web-1  |     f()\nweb-1  | TypeError: {1}",
    "test_a.py:1: in <module>\n    import app\n{0}:1: in <module>\n    f()\nE   TypeError: {1}",
]


@pytest.mark.parametrize("form", FORMS)
def test_traceback_as_each_tool_prints_it(env, form):
    env.install("app", "1", requires=["core==2"])
    env.install("core", "1")
    report = env.doctor("--error", form.format(env.site / "app/__init__.py", "it is odd"))
    assert report["findings"][0]["summary"] == "app 1 needs core 2; you have 1."


def test_traceback_from_elsewhere_gets_no_facts_from_here(env):
    env.install("app", "1", requires=["core==2"])
    text = FORMS[0].format("/far/lib/python3.9/site-packages/app/__init__.py", "it is odd")
    (finding,) = env.doctor("--error", text)["findings"]
    assert (finding["cause"], finding["commands"]) == ("unexplained-error", [])
    assert "in app, in another environment" in finding["summary"]


def test_error_of_the_users_own_is_not_put_down_to_a_package(env):
    env.install("app", "1", {"app/__init__.py": "def f(): 1 / 0"}, ["core==2"])
    report = env.doctor(stdin=env.attempt("import app; app.f()").stderr)
    assert (causes(report), report["findings"][0]["commands"]) == (["unexplained-error"], [])
    assert causes(report, "warning") == ["requirement-unmet"]


def test_no_traceback_is_refused(env):
    draw = random.Random(3)
    env.install("app", "1")
    noise = (
        "\n".join(FORMS).format(env.site / "app/__init__.py", "No module named 'app.x'").split("\n")
    )
    noise += ["During handling of the above exception, another exception occurred:", "", "%s%n"]
    for _ in range(25):
        lines = draw.choices(noise, k=draw.randrange(8))
        lines.insert(draw.randint(0, len(lines)), '  File "main.py", line 1, in <module>')
        assert env.doctor(stdin="\n".join(lines))["findings"], lines
