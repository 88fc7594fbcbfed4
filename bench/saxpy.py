"""The kernel that the GPU benchmarks share, and how they report a target."""

SOURCE = """
extern "C" __global__ void saxpy(float a, const float *x, const float *y, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + y[i];
}
"""
N = 256


def verdict(label: str, value: float, at_most: float) -> bool:
    met = value <= at_most
    print(f"{'met   ' if met else 'MISSED'}  {label}: {value:.3g}, target at most {at_most:g}")
    return met
