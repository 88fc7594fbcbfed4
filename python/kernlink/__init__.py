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
    Function,
    FunctionError,
    Kernel,
    Launch,
    Library,
    Module,
    NotFoundError,
    Operation,
    Param,
    Variable,
    __version__,
    pointer,
    reserve_heap,
    strided,
    synchronize,
)
from kernlink._core import Graph as Graph
from kernlink._core import TensorMap as TensorMap
from kernlink._core import Usage as Usage
from kernlink._core import tensor_map as tensor_map

# These are imported when first used.
_LAZY = {
    "_arrays": ("Array", "arange", "asarray", "empty", "zeros"),
    "_build": ("build", "open"),
    "_doctor": ("Finding", "Report", "doctor"),
    "_inspect": ("Inspection", "inspect"),
    "_operations": ("conv2d", "elementwise", "gemm", "reduction", "register", "use"),
    "_tuning": ("Timing", "Trial", "Tuned", "Tuning", "autotune", "benchmark"),
    "math": ("math",),
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlink import math as math
    from kernlink._arrays import Array
    from kernlink._arrays import arange as arange
    from kernlink._arrays import asarray as asarray
    from kernlink._arrays import empty as empty
    from kernlink._arrays import zeros as zeros
    from kernlink._build import build as build
    from kernlink._build import open as open
    from kernlink._doctor import Finding, Report, doctor
    from kernlink._inspect import Inspection, inspect
    from kernlink._operations import conv2d as conv2d
    from kernlink._operations import elementwise as elementwise
    from kernlink._operations import gemm as gemm
    from kernlink._operations import reduction as reduction
    from kernlink._operations import register as register
    from kernlink._operations import use as use
    from kernlink._tuning import Timing as Timing
    from kernlink._tuning import Trial as Trial
    from kernlink._tuning import Tuned as Tuned
    from kernlink._tuning import Tuning as Tuning
    from kernlink._tuning import autotune as autotune
    from kernlink._tuning import benchmark as benchmark
else:

    def __getattr__(name):
        for source, names in _LAZY.items():
            if name in names:
                module = __import__(f"kernlink.{source}", fromlist=names)
                return globals().setdefault(
                    name, module if name == source else getattr(module, name)
                )
        raise AttributeError(f"module 'kernlink' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *(name for names in _LAZY.values() for name in names)})


# `from kernlink import *` must not hide a program's own `open`, `math` or NumPy's `zeros`.
__all__ = [
    "ArgumentError",
    "Array",
    "CompileError",
    "CompileWarning",
    "DeviceError",
    "DeviceWarning",
    "Error",
    "Finding",
    "FormatError",
    "Function",
    "FunctionError",
    "Inspection",
    "Kernel",
    "Launch",
    "Library",
    "Module",
    "NotFoundError",
    "Operation",
    "Param",
    "Report",
    "Variable",
    "__version__",
    "compile",
    "doctor",
    "inspect",
    "load",
    "pointer",
    "reserve_heap",
    "strided",
    "synchronize",
]
