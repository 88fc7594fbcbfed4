"""`doctor` and its report. The package imports this module when one of them is first used."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from kernlink._compile import _encode, _package_dirs
from kernlink._core import ArgumentError, run_doctor

_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Finding:
    """One cause, with how the doctor knows and what to do. The fields are those of the JSON."""

    cause: str
    severity: Literal["error", "warning"]
    package: str | None
    summary: str
    chain: list[str]
    evidence: list[str]
    fix: str
    commands: list[list[str]]


@dataclass(frozen=True, repr=False)
class Report:
    """What `kernlink doctor --json` prints, as an object. It prints as the text report."""

    path: str | None
    loads: bool | None
    assumes: list[str]
    findings: list[Finding]
    notes: list[str]
    reports: list[Report]
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text.rstrip("\n")


def doctor(
    path: _Path | Iterable[_Path] | None = None,
    *,
    module: str | None = None,
    error: str | BaseException | None = None,
    python: _Path | None = None,
    after: str | Iterable[str] = (),
    timeout: float = 60,
) -> Report:
    """Say why a native library will not load or a module will not import, and what to do.

    Give one of `path` (a library, folder or wheel, or a list of them), `module` (a name to import)
    and `error` (a message, a symbol or an exception). With none, the report is on the environment.

    The load is judged in a fresh process of `python`, by default this interpreter, once the
    packages in `after` are imported. Only `module` runs any code: it is really imported in such a
    process, which gets `timeout` seconds.
    """
    if isinstance(error, BaseException):
        import traceback

        error = "".join(traceback.format_exception(error))
    paths = _as_list("the path", path)
    if path is not None and not paths:
        raise ArgumentError("path is an empty list; expected at least one file")
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise ArgumentError(f"timeout is {timeout!r}; expected a positive number of seconds")
    data, text, member_texts = run_doctor(
        paths,
        [] if module is None else [_encode("module", module)],
        [] if error is None else [_encode("error", error)],
        [_encode("the path", program) for program in [python or sys.executable] if program],
        _as_list("after", after),
        timeout,
        _package_dirs(),
    )
    return _report(json.loads(data), text, member_texts)


def _as_list(what: str, value: object) -> list[bytes]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_encode(what, item) for item in value]
    return [] if value is None else [_encode(what, value)]


def _report(data: dict[str, Any], text: str, member_texts: Sequence[str] = ()) -> Report:
    members = zip(data.get("reports", []), member_texts, strict=True)
    return Report(
        path=data["path"],
        loads=data["loads"],
        assumes=data["assumes"],
        findings=[Finding(**finding) for finding in data["findings"]],
        notes=data["notes"],
        reports=[_report(member, member_text) for member, member_text in members],
        _text=text,
    )
