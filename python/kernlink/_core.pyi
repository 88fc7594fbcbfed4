from collections.abc import Sequence
from typing import Any, NoReturn, SupportsIndex, TypeAlias, final

_Sizes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

__version__: str

class Error(Exception): ...

class CompileError(Error):
    log: str

class ArgumentError(Error, TypeError): ...
class NotFoundError(Error, LookupError): ...
class FormatError(Error): ...
class DeviceError(Error): ...
class CompileWarning(UserWarning): ...
class DeviceWarning(UserWarning): ...

@final
class Param:
    def __new__(cls, fields: tuple[str | None, int], /) -> Param: ...
    @property
    def type(self) -> str | None: ...
    @property
    def size(self) -> int: ...

@final
class Launch:
    def __call__(self, *args: object) -> None: ...

@final
class Kernel:
    @property
    def name(self) -> str: ...
    @property
    def symbol(self) -> str | None: ...
    @property
    def params(self) -> list[Param]: ...
    def __getitem__(
        self,
        configuration: tuple[_Sizes, _Sizes]
        | tuple[_Sizes, _Sizes, SupportsIndex]
        | tuple[_Sizes, _Sizes, SupportsIndex, object],
        /,
    ) -> Launch: ...
    def __call__(self, *args: object, **keywords: object) -> NoReturn: ...
    def over(
        self,
        threads: _Sizes,
        /,
        block: _Sizes | None = None,
        shared: SupportsIndex = 0,
        stream: object = None,
    ) -> Launch: ...
    def configure(
        self,
        grid: _Sizes,
        block: _Sizes,
        shared: SupportsIndex = 0,
        stream: object = None,
        cluster: _Sizes | None = None,
        cooperative: bool = False,
    ) -> Launch: ...

@final
class Variable:
    def write(self, array: object) -> None: ...
    def read(self, dtype: object) -> Any: ...

@final
class Module:
    @property
    def kernels(self) -> list[Kernel]: ...
    @property
    def device(self) -> str: ...
    @property
    def from_cache(self) -> bool: ...
    @property
    def log(self) -> str: ...
    def __getitem__(self, name: str, /) -> Kernel: ...
    def kernel(self, name: str, signature: str | None = None) -> Kernel: ...
    def variable(self, name: str) -> Variable: ...

@final
class pointer:
    def __new__(cls, address: SupportsIndex) -> pointer: ...

@final
class strided:
    def __new__(cls, array: object) -> strided: ...

def synchronize() -> None: ...
def open_module(
    inputs: list[tuple[bool, bytes]],
    compiler: str | None,
    arch: str | None,
    device: str | None,
    options: list[bytes],
    include_dirs: list[bytes],
    defines: list[bytes],
    names: list[bytes],
    check: bool,
    package_dirs: list[bytes],
    /,
) -> Module: ...
def run_doctor(
    paths: list[bytes],
    module: list[bytes],
    error: list[bytes],
    python: list[bytes],
    after: list[bytes],
    package_dirs: list[bytes],
    /,
) -> tuple[str, str, list[str]]: ...
def run_inspect(path: bytes, name: str | None, arch: str | None, /) -> tuple[str, str]: ...
