"""Quantise torch tensors to 8 bits, with one kernel for float, double and half."""

import torch

import kernlink as kl

SOURCE = """
#include <cuda_fp16.h>

template <class T> __global__ void quantise(const T *x, char *out, double scale, long n) {
    long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = (signed char)fmin(fmax(rint((double)x[i] * scale), -128.0), 127.0);
}
"""
CPP_TYPES = {torch.float32: "float", torch.float64: "double", torch.float16: "__half"}

module = kl.compile(SOURCE)


def quantise(x: torch.Tensor, scale: float) -> torch.Tensor:
    out = torch.empty(x.shape, dtype=torch.int8, device=x.device)
    kernel = module[f"quantise<{CPP_TYPES[x.dtype]}>"]
    kernel.over(x.numel())(x.contiguous(), out, scale, x.numel())
    return out


def main() -> None:
    where = "CPU" if module.device == "cpu" else "GPU"
    for dtype in CPP_TYPES:
        x = torch.randn(100, 1000, device=module.device).to(dtype)
        expected = (x.double() * 50).round().clamp(-128, 127).to(torch.int8)
        torch.testing.assert_close(quantise(x, 50), expected)
        print(f"{dtype} on the {where} agrees with torch.")


if __name__ == "__main__":
    main()
