"""Times the kernels of cpu_kernels.cu for cpu.py, with whichever kernlink and CXX it is given.

It prints the package's folder. Then it answers the name of each task on standard input with the
milliseconds that one run took, and stops if the result is wrong.
"""

import sys
import time
from pathlib import Path

import numpy as np

import kernlink as kl

N = 2**20
SIDE = 512
BLOCK = 256
SAXPY = """
extern "C" __global__ void saxpy(float a, const float *x, const float *y, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + y[i];
}
"""


def make_tasks(out):
    """Each task's function, and what it must leave at the start of out."""
    module = kl.compile(Path(__file__).with_suffix(".cu").read_text(), device="cpu")
    saxpy = kl.compile(SAXPY, device="cpu")["saxpy"]
    x = np.random.default_rng(0).integers(0, 9, N).astype(np.float32)
    rows, matrix = x.reshape(-1, BLOCK), x[: SIDE**2].reshape(SIDE, SIDE)

    def over_rows(name, *rest):
        launch = module[name][N // BLOCK, BLOCK, 4 * BLOCK]
        return lambda: launch(x, out, *rest)

    def multiply(tile):
        launch = module[f"multiply<{tile}>"][(SIDE // tile, SIDE // tile), (tile, tile)]
        return lambda: launch(x, x, out, SIDE)

    def launch_often(launch=saxpy[1, 1]):
        for _ in range(1000):
            launch(2, x, x, out, 1)

    return {
        "reduce": (over_rows("reduce"), rows.sum(1)),
        "multiply16": (multiply(16), matrix @ matrix),
        "multiply32": (multiply(32), matrix @ matrix),
        "reduce_dynamic": (over_rows("reduce_dynamic"), rows.sum(1)),
        "reduce_shuffles": (over_rows("reduce_shuffles"), rows.sum(1)),
        "reduce_tiles": (over_rows("reduce_tiles"), x.reshape(-1, 16).sum(1)),
        "scan": (over_rows("scan"), rows.cumsum(1)),
        "stencil": (over_rows("stencil", N), np.convolve(x, [1, 1, 1], "same")),
        "saxpy": (lambda: saxpy[N // BLOCK, BLOCK](2, x, x, out, N), 3 * x),
        "launch": (launch_often, 3 * x[:1]),
        "compile": (lambda: kl.compile(f"{SAXPY}// {time.time_ns()}", device="cpu"), x[:0]),
    }


def main():
    out = np.zeros(N, np.float32)
    tasks = make_tasks(out)
    print(Path(kl.__file__).parent, flush=True)
    for line in sys.stdin:
        function, expected = tasks[line.strip()]
        out[:] = -1
        start = time.perf_counter()
        function()
        taken = time.perf_counter() - start
        np.testing.assert_array_equal(out[: expected.size], expected.ravel())
        print(1000 * taken, flush=True)


if __name__ == "__main__":
    main()
