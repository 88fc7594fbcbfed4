"""`load`, `load_inline` and `patch`: PyTorch extensions, built against kernlink's own headers."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any, ParamSpec

import torch

from kernlink._compile import _encode, _encode_each, _package_dirs
from kernlink._core import ArgumentError, CompileError, CompileWarning, build_extension
from kernlink.torch import _VERSION

StrPath = str | os.PathLike[str]
Params = ParamSpec("Params")

# torch 2.7 put these among the others, so an earlier torch has another positional order.
_SYCL_PARAMS = ("sycl_sources", "extra_sycl_cflags", "with_sycl")
_HAS_SYCL = _VERSION >= (2, 7)
# Sources for these releases may rely on their default. A later -std overrules it.
_STANDARD = [b"-std=c++20"] if _VERSION >= (2, 12) else []

_lock = threading.RLock()
_paths: dict[bytes, str] = {}  # of the files that are loaded, by their digests
_modules: dict[bytes, ModuleType] = {}
_originals: dict[str, Callable[..., Any]] = {}  # torch's functions, once they are patched


class ExtensionCompileError(CompileError, RuntimeError):
    """An extension did not build. Code that calls torch's builder catches RuntimeError."""


class Built:
    """An extension's file, or else the name that it needs and that only torch's builder has."""

    def __init__(
        self,
        name: str,
        *,
        files: Iterable[StrPath] = (),
        cpp_text: str | None = None,
        cuda_text: str | None = None,
        extra_cflags: Iterable[str] | None,
        extra_cuda_cflags: Iterable[str] | None,
        extra_ldflags: Iterable[str] | None,
        extra_include_paths: Iterable[StrPath] | None,
        build_directory: StrPath | None = None,
        with_cuda: bool | None,
        is_portable: bool = False,
        verbose: bool,
    ) -> None:
        lists = (
            [_encode("name", name)],
            [_encode("each source", file, is_path=True) for file in files],
            [] if cpp_text is None else [_encode("cpp_sources", cpp_text)],
            [] if cuda_text is None else [_encode("cuda_sources", cuda_text)],
            _STANDARD + _encode_each("extra_cflags", extra_cflags or ()),
            _STANDARD + _encode_each("extra_cuda_cflags", extra_cuda_cflags or ()),
            _encode_each("extra_ldflags", extra_ldflags or ()),
            [
                path.strip()
                for path in _encode_each("extra_include_paths", extra_include_paths or ())
            ],
            [_encode("build_directory", build_directory, is_path=True)] if build_directory else [],
            [os.fsencode(_find_pythons_headers())],
            [os.fsencode(os.path.join(os.path.dirname(torch.__file__), "include"))],
        )
        try:
            built = build_extension(
                lists, bool(with_cuda), is_portable, verbose, _find_user(), _package_dirs()
            )
        except CompileError as error:
            raise _make_error(str(error), error.log) from None
        self.name = name
        self.data, self.digest, self.path, self.log, self.uses_python, self.lacking = built
        if verbose and self.log and not self.lacking:
            warnings.warn(self.log, CompileWarning, stacklevel=_find_user())

    def write(self, path: str) -> None:
        """Replaces the file in one step, since a process may have the old one loaded."""
        os.makedirs(os.path.dirname(path), exist_ok=True)
        partial = f"{path}.partial-{os.getpid()}"
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o777), "wb") as file:
            file.write(self.data)
        os.replace(partial, path)

    def fall_back(self, build: Callable[[], Any]) -> Any:
        """Says why torch's own builder is needed, and calls the function that runs it."""
        warnings.warn(
            f"kernlink lacks {self.lacking}, so torch's own builder builds {self.name}",
            CompileWarning,
            stacklevel=_find_user(),
        )
        try:
            return build()
        except Exception as error:
            message = (
                f"kernlink lacks {self.lacking}, and torch's own builder failed too\n\n"
                f"kernlink: {self.log.rstrip()}\n\ntorch: {error}"
            )
            raise _make_error(message, self.log) from error


def _make_error(message: str, log: str) -> ExtensionCompileError:
    error = ExtensionCompileError(message)
    error.log = log
    return error


def _find_pythons_headers() -> str:
    """Asks sysconfig only if they are not in the usual place, since it is slow to start."""
    usual = "{}/include/python{}.{}{}".format(sys.base_prefix, *sys.version_info[:2], sys.abiflags)
    if os.path.isfile(f"{usual}/Python.h"):
        return usual
    import sysconfig

    return sysconfig.get_path("include", "posix_prefix")


def _find_user() -> int:
    """The stack level, for the caller, of the first frame that is not kernlink's."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    return level


def _in_torchs_order(function: Callable[Params, Any]) -> Callable[Params, Any]:
    """Makes the function take positional arguments as its namesake in the running torch does."""
    if _HAS_SYCL:
        return function
    code = function.__code__
    names = [name for name in code.co_varnames[: code.co_argcount] if name not in _SYCL_PARAMS]

    @functools.wraps(function)
    def reordered(*args: Any, **keywords: Any) -> Any:
        if len(args) > len(names):
            raise ArgumentError(f"{function.__name__} takes at most {len(names)} arguments")
        return function(**dict(zip(names, args, strict=False)), **keywords)  # type: ignore[call-arg]

    return reordered


@_in_torchs_order
def load(
    name: str,
    sources: StrPath | Iterable[StrPath],
    extra_cflags: Iterable[str] | None = None,
    extra_cuda_cflags: Iterable[str] | None = None,
    extra_sycl_cflags: Iterable[str] | None = None,
    extra_ldflags: Iterable[str] | None = None,
    extra_include_paths: Iterable[StrPath] | None = None,
    build_directory: StrPath | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    is_standalone: bool = False,
    keep_intermediates: bool = True,
) -> Any:
    """Build and load an extension from files, as `torch.utils.cpp_extension.load` does.

    It returns the module, or with is_python_module=False the path of the loaded file. Sources that
    need a name which kernlink lacks go to torch's own builder, with a CompileWarning.
    """
    given = dict(locals())
    files = given["sources"] = (
        [sources] if isinstance(sources, (str, os.PathLike)) else list(sources)
    )
    if not files:
        raise ArgumentError("sources is an empty list; expected at least one file")
    if is_standalone or with_sycl or any(str(file).endswith(".sycl") for file in files):
        return _call_torch(load, given)
    return _build_and_load(load, given, files=files)


@_in_torchs_order
def load_inline(
    name: str,
    cpp_sources: str | Iterable[str],
    cuda_sources: str | Iterable[str] | None = None,
    sycl_sources: str | Iterable[str] | None = None,
    functions: str | Iterable[str] | Mapping[str, str] | None = None,
    extra_cflags: Iterable[str] | None = None,
    extra_cuda_cflags: Iterable[str] | None = None,
    extra_sycl_cflags: Iterable[str] | None = None,
    extra_ldflags: Iterable[str] | None = None,
    extra_include_paths: Iterable[StrPath] | None = None,
    build_directory: StrPath | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
    no_implicit_headers: bool = False,
    gil_not_used: bool = False,
) -> Any:
    """Build and load an extension from text, as `torch.utils.cpp_extension.load_inline` does.

    functions: those to bind, or a dict of them and their docstrings. Without it, cpp_sources has
        the PYBIND11_MODULE or TORCH_LIBRARY.
    """
    given = dict(locals())
    if sycl_sources or with_sycl:
        return _call_torch(load_inline, given)
    cpp_headers = [] if no_implicit_headers else ["torch/extension.h"]
    cuda_headers = [] if no_implicit_headers else ["torch/types.h"]  # and so CUDA's, if needed
    cpp_text = _join("cpp_sources", cpp_headers, cpp_sources)
    if functions is not None:
        cpp_text += _write_binding(functions, with_pytorch_error_handling)
    cuda_text = _join("cuda_sources", cuda_headers, cuda_sources) if cuda_sources else None
    return _build_and_load(load_inline, given, cpp_text=cpp_text, cuda_text=cuda_text)


def patch() -> None:
    """Make `load` and `load_inline` in `torch.utils.cpp_extension` kernlink's.

    Call it before importing the code that uses them.
    """
    from torch.utils import cpp_extension

    for ours in (load, load_inline):
        _originals.setdefault(ours.__name__, getattr(cpp_extension, ours.__name__))
        setattr(cpp_extension, ours.__name__, ours)


def _join(what: str, headers: list[str], sources: str | Iterable[str]) -> str:
    """Joins the strings so that a compiler counts the lines of each by itself."""
    if isinstance(sources, (list, tuple)):
        named = {f"{what}[{index}]": text for index, text in enumerate(sources)}
    else:
        named = {what: sources}
    for name, text in named.items():
        if not isinstance(text, str):
            raise ArgumentError(f"{name} must be a str of C++, not {type(text).__name__}")
    includes = "".join(f"#include <{header}>\n" for header in headers)
    return includes + "".join(f'#line 1 "{name}"\n{text}\n' for name, text in named.items())


def _write_binding(functions: object, handles_errors: bool) -> str:
    if isinstance(functions, str):
        functions = [functions]
    if isinstance(functions, (list, tuple)):
        functions = {function: function for function in functions}
    if not isinstance(functions, dict):
        raise ValueError(
            f"functions must be a str, a list or a dict, not {type(functions).__name__}"
        )
    callee = "torch::wrap_pybind_function({})" if handles_errors else "{}"
    lines = [
        f'm.def("{name}", {callee.format(name)}, "{doc}");\n' for name, doc in functions.items()
    ]
    return f'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{\n#line 1 "functions"\n{"".join(lines)}}}\n'


def _call_torch(ours: Callable[..., Any], given: dict[str, Any]) -> Any:
    """Passes only what is not a default, since an older torch lacks some of the parameters. Lists
    are copied, because torch changes them."""
    import inspect

    from torch.utils import cpp_extension

    def plain(value: object) -> object:
        if isinstance(value, (list, tuple)):
            return [plain(item) for item in value]
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    theirs = _originals.get(ours.__name__) or getattr(cpp_extension, ours.__name__)
    params = inspect.signature(ours).parameters
    if given["build_directory"]:
        os.makedirs(given["build_directory"], exist_ok=True)
    return theirs(**{k: plain(v) for k, v in given.items() if v is not params[k].default})


def _build_and_load(ours: Callable[..., Any], given: dict[str, Any], **sources: Any) -> Any:
    name, folder = given["name"], given["build_directory"]
    if given["is_python_module"] and not str(name).replace("_", "a").isalnum():
        raise ArgumentError(
            f"name is {name!r}; a module's name has letters, digits and underscores"
        )
    shared = ("extra_cflags", "extra_cuda_cflags", "extra_ldflags", "extra_include_paths")
    options = {key: given[key] for key in (*shared, "build_directory", "with_cuda", "verbose")}
    built = Built(name, **sources, **options)
    if built.lacking:
        return built.fall_back(lambda: _call_torch(ours, given))
    with _lock:
        path = _place(built, folder)
        if given["is_python_module"]:
            return _import(built, path)
        _load(built, path, lambda: torch.ops.load_library(path))
        return path


def _place(built: Built, folder: StrPath | None) -> str:
    """Returns the file to load. The loader never reads one path twice, so other code gets
    NAME_v1.so and so on, as under torch."""
    loaded = _paths.get(built.digest)
    if not folder and (loaded or built.path):
        return loaded or os.path.abspath(str(built.path))
    stem = os.path.join(os.path.realpath(folder or _make_scratch()), built.name)
    path, version = f"{stem}.so", 0
    while path != loaded and path in _paths.values():
        version += 1
        path = f"{stem}_v{version}.so"
    if path != loaded or not os.path.exists(path):
        built.write(path)
    return loaded or path


@functools.cache
def _make_scratch() -> str:
    """A folder for the files that the cache could not keep."""
    import atexit
    import shutil
    import tempfile

    folder, maker = tempfile.mkdtemp(prefix="kernlink-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, True) if os.getpid() == maker else None)
    return folder


def _load(built: Built, path: str, open_file: Callable[[], Any]) -> Any:
    from kernlink._torch_host import registering

    _paths[built.digest] = path
    with registering():
        opened = open_file()
    torch.ops.loaded_libraries.add(path)
    return opened


def _import(built: Built, path: str) -> ModuleType:
    """Some projects import the module by its name afterwards, so sys.modules gets it too."""

    def open_module() -> ModuleType:
        loader = importlib.machinery.ExtensionFileLoader(built.name, path)
        spec = importlib.machinery.ModuleSpec(built.name, loader, origin=path)
        spec.has_location = True
        module = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module

    other = sys.modules.pop(built.name, None)
    try:
        if built.digest not in _modules:
            _modules[built.digest] = _load(built, path, open_module)
        sys.modules[built.name] = _modules[built.digest]
    finally:
        if other is not None and (built.name not in sys.modules or other not in _modules.values()):
            sys.modules[built.name] = other
    return _modules[built.digest]
