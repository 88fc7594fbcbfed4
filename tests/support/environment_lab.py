"""A virtual environment of made-up packages, with an index of wheels for the doctor's cures."""

import base64
import hashlib
import importlib.metadata
import json
import venv
import zipfile
from pathlib import Path

import pytest
from doctor_lab import Lab


def _contents(name, version, files, requires, tag, **record):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    files = {f"{name.replace('-', '_')}/__init__.py": "x = 1"} if files is None else dict(files)
    files[f"{info}/METADATA"] = "Metadata-Version: 2.1\n" + "\n".join(fields) + "\n\nName: no\n"
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    files |= {f"{info}/{file}": text for file, text in record.items()}
    files = {
        path: data.read_bytes() if isinstance(data, Path) else data.encode()
        for path, data in files.items()
    }
    lines = [f"{info}/RECORD,,"]
    for path, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        lines.append(f'"{path}",sha256={digest},{len(data)}')
    return files | {f"{info}/RECORD": "\r\n".join(lines).encode()}


class Environment(Lab):
    def __init__(self, folder, command):
        super().__init__(folder, command)
        venv.create(self / "env", symlinks=True)
        (self.site,) = (self / "env/lib").glob("python*/site-packages")
        self.python = str(self / "env/bin/python")
        # Importing pip, or asking for its spec, breaks a later import of setuptools.
        (self.site / "pip").symlink_to(importlib.metadata.distribution("pip").locate_file("pip"))
        (self / "index").mkdir()
        self.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(self / "index")}
        self.env |= {"PYTHONDONTWRITEBYTECODE": "1", "HOME": str(self / "home")}

    def publish(self, name, version, files=None, requires=(), tag="py3-none-any"):
        path = self / f"index/{name.replace('-', '_')}-{version}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for member, data in _contents(name, version, files, requires, tag).items():
                wheel.writestr(member, data)

    def install(self, name, version, files=None, requires=(), tag="py3-none-any", **options):
        """Publishes the package too. The options are site, and further files of its record."""
        site = options.pop("site", self.site)
        self.publish(name, version, files, requires)
        record = {"INSTALLER": "pip\n"} | options
        for path, data in _contents(name, version, files, requires, tag, **record).items():
            self.write(site / path, data)

    def doctor(self, *arguments, stdin=""):
        argv = [self.command, "doctor", "--json", "--python", self.python, *arguments]
        done = self.run(*argv, stdin=stdin, check=False)
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        assert done.returncode == any(f["severity"] == "error" for f in report["findings"])
        return report

    def attempt(self, code):
        return self.run(self.python, "-c", code, check=False)

    def diagnose(self, module, cause, summary):
        """The first finding, which both the import and its traceback must lead to."""
        failure = self.attempt(f"import {module}")
        assert failure.returncode
        tried, pasted = self.doctor("--import", module), self.doctor(stdin=failure.stderr)
        assert tried["loads"] is False
        for first in (tried["findings"][0], pasted["findings"][0]):
            assert (first["severity"], first["cause"]) == ("error", cause), first
            assert summary in first["summary"], first
            assert first["commands"] == tried["findings"][0]["commands"]
        return first

    def pip_words(self, finding):
        assert all(c[:3] == [self.python, "-m", "pip"] for c in finding["commands"])
        return [" ".join(command[3:]) for command in finding["commands"]]

    def cure(self, finding, code):
        for command in finding["commands"]:
            self.run(*command)
        self.run(self.python, "-c", code)


@pytest.fixture(name="env")
def environment_fixture(tmp_path, command):
    folder = tmp_path / "a" / "lab"
    folder.mkdir(parents=True)
    return Environment(folder, command)
