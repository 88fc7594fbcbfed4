"""`build` and `open`: shared libraries with host code."""

from __future__ import annotations

import os

from kernlink._compile import _encode, _encode_each, _package_dirs, _spell_defines
from kernlink._core import ArgumentError, Library, build_library, open_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from kernlink._compile import StrPath


def build(
    sources: StrPath | Iterable[StrPath],
    output: StrPath | None = None,
    *,
    device: str | None = None,
    arch: str | Iterable[str] | None = None,
    options: Iterable[str] = (),
    include_dirs: Iterable[StrPath] = (),
    defines: Mapping[str, object] | None = None,
    names: Iterable[str] = (),
    library_dirs: Iterable[StrPath] = (),
    libraries: Iterable[str] = (),
    run_paths: Iterable[StrPath] = (),
    check: bool | None = None,
    progress: bool = True,
    verbose: bool = False,
) -> Library:
    """Build a shared library from .cu, C++ and C files, objects and archives.

    output: where to write it. Without one it stays in the cache; see `library.path`.
    device: as for `compile`, but "cuda" builds without a GPU too, for several architectures.
    arch: a GPU such as "sm_90", or a list. By default this GPU's.
    options: flags as nvcc spells them, such as "-O3" or "--extended-lambda".
    include_dirs, defines, check: as for `compile`.
    names: templates to instantiate now, so that the file holds them.
    library_dirs, libraries: as -L and -l. The folders become run paths too.
    run_paths: folders to search first when the library loads, such as "$ORIGIN".
    progress: show progress if standard error is a terminal.
    verbose: print each command, and keep the files that it needs.
    """
    files = list(sources) if _is_list(sources) else [sources]  # type: ignore[arg-type]
    if not files:
        raise ArgumentError("sources is an empty list; expected at least one file")
    if any(isinstance(file, str) and "\n" in file and not os.path.exists(file) for file in files):
        raise ArgumentError("kl.build takes the names of files; write the text to a .cu file first")
    archs = [] if arch is None else arch if _is_list(arch) else [arch]
    lists = (
        [_encode("each source", file, is_path=True) for file in files],
        [] if output is None else [_encode("output", output, is_path=True)],
        _encode_each("arch", archs),
        _encode_each("options", options),
        _encode_each("include_dirs", include_dirs),
        _encode_each("defines", _spell_defines(defines)),
        _encode_each("names", names),
        _encode_each("library_dirs", library_dirs),
        _encode_each("libraries", libraries),
        _encode_each("run_paths", run_paths),
        [] if device is None else [_encode("device", device)],
    )
    return build_library(lists, progress, verbose, check, _package_dirs())


def open(path: StrPath) -> Library:
    """Load a shared library. For one that kernlink did not build, see `Library.function`."""
    return open_library(_encode("the path", path, is_path=True), _package_dirs())


def _is_list(value: object) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, (str, bytes))
