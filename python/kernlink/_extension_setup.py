"""`CUDAExtension`, `CppExtension` and `BuildExtension`: PyTorch extensions in a setup.py."""

from __future__ import annotations

import copy
import importlib.machinery
import os
import re
import shlex
import sysconfig
from collections.abc import Iterable
from typing import Any

from setuptools import Extension, errors
from setuptools.command import egg_info
from setuptools.command.build_ext import build_ext

from kernlink._core import Error, __version__
from kernlink._extension import Built

_OLDEST_PYTHON = (3, 10)


class CppExtension(Extension):  # type: ignore[misc]
    """A `setuptools.Extension` of C++ sources that use PyTorch. `BuildExtension` builds it."""


class CUDAExtension(CppExtension):
    """A `setuptools.Extension` of C++ and CUDA sources that use PyTorch.

    extra_compile_args: a list, or a dict of lists under "cxx" and "nvcc".
    dlink: link the device code of the sources together, and with that of dlink_libraries.
    """

    def __init__(
        self,
        name: str,
        sources: list[str],
        *args: Any,
        dlink: bool = False,
        dlink_libraries: Iterable[str] = (),
        **keywords: Any,
    ) -> None:
        super().__init__(name, sources, *args, **keywords)
        self.dlink_libraries = list(dlink_libraries)
        self.dlink = bool(dlink or self.dlink_libraries)


class BuildExtension(build_ext):  # type: ignore[misc]
    """The `build_ext` command for `CUDAExtension` and `CppExtension`.

    What it builds needs kernlink, and imports under every release of PyTorch and Python that
    kernlink supports.
    """

    options: dict[str, Any] = {}  # noqa: RUF012

    @classmethod
    def with_options(cls, **options: Any) -> type[BuildExtension]:
        """The command with no_python_abi_suffix, or with use_ninja for torch's own builder."""
        return type(cls.__name__, (cls,), {"options": {**cls.options, **options}})

    def __init__(self, *args: Any, **options: Any) -> None:
        self.options = {**options, **self.options}
        super().__init__(*args, **self.options)
        self.no_python_abi_suffix = self.options.get("no_python_abi_suffix", False)
        self.use_ninja = self.options.get("use_ninja", True)

    def finalize_options(self) -> None:
        super().finalize_options()
        if any(isinstance(extension, CppExtension) for extension in self.extensions):
            _require_kernlink(self.distribution)

    def get_ext_filename(self, fullname: str) -> str:
        filename: str = super().get_ext_filename(fullname)
        return (
            _strip_suffix(filename) + ".so"
            if self.options.get("no_python_abi_suffix")
            else filename
        )

    def run(self) -> None:
        super().run()
        ours = [extension for extension in self.extensions if isinstance(extension, CppExtension)]
        for extension in ours:
            _remove_rivals(self.get_ext_fullpath(extension.name))
            filename = self.get_ext_filename(self.get_ext_fullname(extension.name))
            _remove_rivals(os.path.join(self.build_lib, filename))
        wheel = self.distribution.command_obj.get("bdist_wheel")
        if wheel and ours and all(extension.py_limited_api for extension in self.extensions):
            wheel.py_limited_api = wheel.py_limited_api or "cp{}{}".format(*_OLDEST_PYTHON)

    def build_extension(self, extension: Extension) -> None:
        if not isinstance(extension, CppExtension):
            (self._call_torch if _needs_torch(extension) else super().build_extension)(extension)
            return
        try:
            built = self._build(extension)
            if built.lacking:
                built.fall_back(lambda: self._call_torch(_make_torchs(extension)))
                return
        except Error as error:  # setuptools shows its own kind without a traceback
            raise errors.CompileError(str(error)) from None
        if not built.uses_python and not sysconfig.get_config_var("Py_GIL_DISABLED"):
            extension.py_limited_api = True
        built.write(os.path.abspath(self.get_ext_fullpath(extension.name)))

    def _build(self, extension: CppExtension) -> Built:
        macros = [*(self.define or ()), *extension.define_macros]
        if extension.py_limited_api:
            macros.append(("Py_LIMITED_API", "0x{:02x}{:02x}0000".format(*_OLDEST_PYTHON)))
        shared = [f"-D{name}" if value is None else f"-D{name}={value}" for name, value in macros]
        shared += [f"-U{name}" for name in [*(self.undef or ()), *extension.undef_macros]]
        shared += ["-g"] if self.debug else []
        extra = extension.extra_compile_args
        extra = extra if isinstance(extra, dict) else {"cxx": extra, "nvcc": extra}
        links = getattr(extension, "dlink", False) or "nvcc_dlink" in extra
        return Built(
            extension.name.rpartition(".")[2],
            files=extension.sources,
            extra_cflags=_quote([*self._list_pythons_flags(), *shared, *extra.get("cxx", ())]),
            extra_cuda_cflags=_quote([*shared, *extra.get("nvcc", ()), *["-rdc=true"] * links]),
            extra_ldflags=_quote(self._list_link_flags(extension, extra.get("nvcc_dlink", ()))),
            extra_include_paths=[*extension.include_dirs, *self.include_dirs],
            with_cuda=isinstance(extension, CUDAExtension),
            is_portable=True,
            verbose=self.verbose > 1,
        )

    def _list_pythons_flags(self) -> list[str]:
        """Those that setuptools gives a C++ source, less Python's -g, which only slows a build."""
        asked = os.environ.get("CFLAGS", "").split()
        words = self.compiler.compiler_so
        first = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
        return [flag for flag in words[first:] if flag != "-g" or flag in asked]

    def _list_link_flags(self, extension: CppExtension, for_device: Iterable[str]) -> list[str]:
        libraries = [
            *extension.libraries,
            *getattr(extension, "dlink_libraries", ()),
            *self.libraries,
        ]
        run_paths = [*extension.runtime_library_dirs, *self.rpath]
        return [
            *map(os.fspath, [*extension.extra_objects, *(self.link_objects or ())]),
            *(f"-L{folder}" for folder in [*extension.library_dirs, *self.library_dirs]),
            *(f"-l{name}" for name in libraries),
            *(flag for flag in for_device if flag.startswith(("-L", "-l"))),
            *(f"-Wl,-rpath,{folder}" for folder in run_paths),
            *shlex.split(os.environ.get("LDFLAGS", "")),
            *extension.extra_link_args,
        ]

    def _call_torch(self, extension: Extension) -> None:
        from torch.utils import cpp_extension

        distribution = copy.copy(self.distribution)
        distribution.ext_modules = [extension]
        command = cpp_extension.BuildExtension(distribution, **self.options)
        command.ensure_finalized()
        settings = (
            "build_lib build_temp debug define undef include_dirs library_dirs libraries rpath"
        )
        for name in settings.split():
            setattr(command, name, copy.copy(getattr(self, name)))
        command.run()


def _quote(flags: Iterable[str]) -> list[str]:
    """setuptools takes each flag as one word, and `load` takes them as ninja and a shell do."""
    return [shlex.quote(flag).replace("$", "$$") for flag in flags]


def _needs_torch(extension: Extension) -> bool:
    """Whether an extension that is not kernlink's relies on torch's BuildExtension."""
    has_kernels = any(str(source).endswith((".cu", ".sycl")) for source in extension.sources)
    return (
        has_kernels
        or "c10" in extension.libraries
        or isinstance(extension.extra_compile_args, dict)
    )


def _make_torchs(extension: CppExtension) -> Extension:
    from torch.utils import cpp_extension

    names = (
        "include_dirs define_macros undef_macros library_dirs libraries runtime_library_dirs "
        "extra_objects extra_compile_args extra_link_args depends py_limited_api"
    )
    keywords = {name: copy.deepcopy(getattr(extension, name)) for name in names.split()}
    if not isinstance(extension, CUDAExtension):
        return cpp_extension.CppExtension(extension.name, extension.sources, **keywords)
    if extension.dlink:
        keywords.update(dlink=True, dlink_libraries=extension.dlink_libraries)
    return cpp_extension.CUDAExtension(extension.name, extension.sources, **keywords)


def _strip_suffix(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, name.partition(".")[0])


def _remove_rivals(path: str) -> None:
    """Removes an earlier build of the module under another suffix, which Python might prefer."""
    for suffix in importlib.machinery.EXTENSION_SUFFIXES:
        rival = _strip_suffix(path) + suffix
        if rival != path and os.path.exists(rival) and os.path.exists(path):
            os.remove(rival)


def _require_kernlink(distribution: Any) -> None:
    """setuptools first asks for this command just after it has written the requirements down."""
    required = list(distribution.install_requires or ())
    if any(re.match(r"kernlink(?![\w.-])", str(each), re.IGNORECASE) for each in required):
        return
    distribution.install_requires = [*required, f"kernlink>={__version__}"]
    distribution.metadata.install_requires = distribution.install_requires
    command = distribution.command_obj.get("egg_info")
    folder = getattr(command, "egg_info", None)
    if folder and os.path.isdir(folder):
        egg_info.write_pkg_info(command, "PKG-INFO", os.path.join(folder, "PKG-INFO"))
        egg_info.write_requirements(command, "requires.txt", os.path.join(folder, "requires.txt"))
