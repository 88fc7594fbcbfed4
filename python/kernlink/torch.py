"""A kernel or host function as an operator: see `op`. Extensions: see `load` and `load_inline`.

Nothing is built against PyTorch.
"""

from typing import TYPE_CHECKING

import torch

_VERSION = tuple(int(part) for part in torch.__version__.split(".")[:2])
if _VERSION < (2, 4):
    raise ImportError(
        f"kernlink.torch needs PyTorch 2.4 or newer, and this is {torch.__version__}\n"
        "  fix: upgrade PyTorch"
    )

__all__ = ["BuildExtension", "CUDAExtension", "CppExtension", "load", "load_inline", "op", "patch"]

# These are imported when first used.
_LAZY = {
    "_extension": ("load", "load_inline", "patch"),
    "_extension_setup": ("BuildExtension", "CUDAExtension", "CppExtension"),
    "_torch_op": ("op",),
}

if TYPE_CHECKING:
    from kernlink._extension import load, load_inline, patch
    from kernlink._extension_setup import BuildExtension, CppExtension, CUDAExtension
    from kernlink._torch_op import op
else:

    def __getattr__(name):
        for source, names in _LAZY.items():
            if name in names:
                module = __import__(f"kernlink.{source}", fromlist=names)
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'kernlink.torch' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
