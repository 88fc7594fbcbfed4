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

__all__ = [
    "ArgumentError",
    "CompileError",
    "CompileWarning",
    "DeviceError",
    "DeviceWarning",
    "Error",
    "FormatError",
    "Kernel",
    "Launch",
    "Module",
    "NotFoundError",
    "Param",
    "Variable",
    "__version__",
    "compile",
    "load",
    "pointer",
    "strided",
    "synchronize",
]
