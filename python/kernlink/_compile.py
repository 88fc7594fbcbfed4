"""`compile` and `load`: Python's strings, paths and dicts become the library's lists of bytes."""

from __future__ import annotations

import os
import sys

from kernlink._core import ArgumentError, Module, open_module

TYPE_CHECKING = False  # importing typing would cost more than all the rest of kernlink
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    StrPath = str | os.PathLike[str]
    Input = StrPath | bytes | bytearray | memoryview


def compile(
    source: str,
    *,
    compiler: str = "auto",
    options: Iterable[str] = (),
    include_dirs: Iterable[StrPath] = (),
    defines: Mapping[str, object] | None = None,
    names: Iterable[str] = (),
    arch: str | None = None,
    device: str | None = None,
    check: bool | None = None,
) -> Module:
    """Compile CUDA C++ text, or take it from the cache.

    compiler: "nvrtc", "nvcc", or "auto" for NVRTC where it serves and nvcc otherwise.
    options: flags for the compiler, such as "--use_fast_math".
    include_dirs: folders to search for headers, before CUDA's own.
    defines: macros. A value is a number or a str of C++; None defines the name alone.
    names: template kernels to instantiate now, in one compile.
    arch: such as "sm_90". With it, no GPU or driver is needed until a launch.
    device: "cuda", "cuda:N" or "cpu". By default, a GPU if there is one.
    check: True checks bounds on a GPU, and finds races too on the cpu device. False checks nothing.
    """
    if not isinstance(source, str):
        raise ArgumentError(
            f"source must be a str of CUDA C++, not {type(source).__name__}; kl.load takes a file"
        )
    if source.endswith(
        (".cu", ".cuh", ".ptx", ".cubin", ".fatbin", ".o", ".so")
    ) and os.path.isfile(source):
        raise ArgumentError(f"kl.compile takes source text; for a file, use kl.load({source!r})")
    inputs = [(False, _encode("source", source))]
    return _open(inputs, compiler, options, include_dirs, defines, names, arch, device, check)


def load(
    path: Input | Iterable[Input],
    /,
    *,
    compiler: str = "auto",
    options: Iterable[str] = (),
    include_dirs: Iterable[StrPath] = (),
    defines: Mapping[str, object] | None = None,
    names: Iterable[str] = (),
    arch: str | None = None,
    device: str | None = None,
    check: bool | None = None,
) -> Module:
    """Open CUDA C++ source, PTX, a cubin, a fatbin, or an object or library from nvcc.

    path: a file, the bytes of one, or a list of those, which are linked into one module.
    The keywords are those of `compile`.
    """
    is_list = hasattr(path, "__iter__") and not isinstance(
        path, (str, bytes, bytearray, memoryview)
    )
    inputs = [_as_input(item) for item in (path if is_list else [path])]  # type: ignore[union-attr]
    if not inputs:
        raise ArgumentError("path is an empty list; expected at least one file")
    return _open(inputs, compiler, options, include_dirs, defines, names, arch, device, check)


def _as_input(item: object) -> tuple[bool, bytes]:
    if isinstance(item, (bytes, bytearray, memoryview)):
        return False, bytes(item)
    if isinstance(item, str) and "\n" in item and not os.path.exists(item):
        raise ArgumentError("kl.load takes a file or bytes; for text, use kl.compile")
    return True, _encode("the path", item, is_path=True)


def _open(
    inputs: list[tuple[bool, bytes]],
    compiler: str,
    options: Iterable[str],
    include_dirs: Iterable[StrPath],
    defines: Mapping[str, object] | None,
    names: Iterable[str],
    arch: str | None,
    device: str | None,
    check: bool | None,
) -> Module:
    return open_module(
        inputs,
        _word("compiler", compiler),
        _word("arch", arch),
        _device_name(device),
        _encode_each("options", options),
        _encode_each("include_dirs", include_dirs),
        _encode_each("defines", _spell_defines(defines)),
        _encode_each("names", names),
        check,
        _package_dirs(),
    )


def _device_name(device: object) -> str | None:
    return _word("device", str(device) if type(device).__name__ == "device" else device)  # torch's


def _package_dirs() -> list[bytes]:
    return [os.fsencode(entry) for entry in sys.path if isinstance(entry, str) and entry]


def _encode(what: str, value: object, is_path: bool = False) -> bytes:
    try:
        if isinstance(value, os.PathLike) or (is_path and isinstance(value, str)):
            data = os.fsencode(value)
        elif isinstance(value, str):
            data = value.encode("utf-8", "surrogateescape")
        else:
            raise ArgumentError(f"{what} must be a str, not {type(value).__name__}")
    except UnicodeEncodeError as error:
        raise ArgumentError(f"{what} is not valid text: {error}") from None
    if b"\0" in data:
        raise ArgumentError(f"{what} holds a NUL character; remove it")
    return data


def _word(what: str, value: object) -> str | None:
    return None if value is None else _encode(what, value).decode("utf-8", "replace")


def _encode_each(what: str, values: Iterable[object] | None) -> list[bytes]:
    if values is None:
        return []
    if hasattr(values, "items"):
        raise ArgumentError(f"{what} must be a list; the values of {values!r:.80} would be lost")
    if isinstance(values, (str, bytes)) or not hasattr(values, "__iter__"):
        example = values.split() if what == "options" and isinstance(values, str) else [values]
        raise ArgumentError(f"{what} must be a list, such as {example!r}")
    return [_encode(f"each of {what}", value) for value in values]


def _spell_defines(defines: Mapping[str, object] | None) -> list[str]:
    if defines is None:
        return []
    if not hasattr(defines, "items"):
        raise ArgumentError(f"defines must be a dict, such as {{'N': 4}}, not {defines!r}")
    return [
        _spell_value("the name of a define", name)
        + ("" if value is None else "=" + _spell_value(f"the define {name}", value))
        for name, value in defines.items()
    ]


def _unmasked(what: str, value: Any) -> Any:
    """Refuses a masked scalar, whose conversions give 0 or the number behind the mask."""
    if hasattr(type(value), "mask") and getattr(value, "shape", None) == () and value.mask:
        raise ArgumentError(
            f"{what} is masked, and so has no value\n"
            "  fix: take it from array.filled(value), or from array.data to ignore the mask"
        )
    return value


def _spell_value(what: str, value: Any, truths: tuple[str, str] = ("0", "1")) -> str:
    """C++ for a value. With str(), (1, 2) would mean 2, and NumPy's True would be 0 to #if."""
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        value = _unmasked(what, value).item()
    if isinstance(value, str):
        return str.__str__(value)  # the value of an enum, and not its name
    if isinstance(value, bool):
        return truths[value]
    if hasattr(type(value), "__index__") and not hasattr(value, "ndim"):
        whole = value.__index__()
        if -(2**63) < whole < 2**64:
            return f"{whole:d}ull" if whole >= 2**63 else f"{whole:d}"
        if whole == -(2**63):
            return f"({whole + 1:d} - 1)"
    elif hasattr(type(value), "as_integer_ratio"):
        text = repr(float(value))
        return text.replace("inf", "__builtin_huge_val()").replace("nan", '__builtin_nan("")')
    raise ArgumentError(
        f"{what} is {value!r:.80}, which has no one spelling in C++\n"
        "  expected: a bool, a real number, an integer of at most 64 bits, or a str\n"
        '  fix: give the C++ text, such as "1, 2, 3", "{1, 2, 3}" or "float"'
    )
