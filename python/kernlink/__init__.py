"""Call CUDA C++ kernels from Python, with every argument checked.

import kernlink as kl

module = kl.compile("__global__ void twice(float *x) { x[threadIdx.x] *= 2; }")
module["twice"][1, 32](array)
"""

from kernlink._compile import compile, load
from kernlink._core import (
    ArgumentError,
    CompileError,
    CompileWarning,
    DeviceError,
    DeviceWarning,
    Error,
    FormatError,
    Kernel,
    Launch,
    Module,
    NotFoundError,
    Param,
    Variable,
    __version__,
    pointer,
    strided,
    synchronize,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlink._doctor import Finding, Report, doctor
else:

    def __getattr__(name):
        if name not in ("Finding", "Report", "doctor"):
            raise AttributeError(f"module 'kernlink' has no attribute {name!r}")
        from kernlink import _doctor

        return getattr(_doctor, name)

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "ArgumentError",
    "CompileError",
    "CompileWarning",
    "DeviceError",
    "DeviceWarning",
    "Error",
    "Finding",
    "FormatError",
    "Kernel",
    "Launch",
    "Module",
    "NotFoundError",
    "Param",
    "Report",
    "Variable",
    "__version__",
    "compile",
    "doctor",
    "load",
    "pointer",
    "strided",
    "synchronize",
]
