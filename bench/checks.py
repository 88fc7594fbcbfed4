"""What check=True costs on a GPU, beside compute-sanitizer's memcheck.

    python bench/checks.py

Each time is the wall time of a launch in a burst that ends with a synchronisation, so a checked
launch pays for its own wait. Contenders take turns, and times are medians. Exits with 1 if a target
is missed.
"""

import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from saxpy import verdict

import kernlink as kl

SOURCE = Path(__file__).with_name("checks.cu")
COUNT = 2**24
# Each kernel's grid, block and n.
CASES = {
    "saxpy": (COUNT // 256, 256, COUNT),
    "vector_relu": (2048, 256, COUNT),
    "stencil": ((128, 512), (32, 8), 4096),
    "transpose": ((128, 128), (32, 8), 4096),
    "tree_sum": (COUNT // 256, 256, COUNT),
    "softmax": (2048, 256, 1024),
    "histogram": (1024, 256, COUNT),
    "gather": (COUNT // 256, 256, COUNT),
    "convolution": ((128, 512), (32, 8), 4096),
    "naive_product": ((64, 64), (16, 16), 1024),
    "tiled_product": ((128, 128), (16, 16), 2048),
    "register_product": ((16, 16), 256, 2048),
    "tensor_product": ((32, 32), (128, 4), 2048),
    "n_bodies": (128, 256, 32768),
}
X = kl.asarray(np.random.default_rng(0).random(COUNT, np.float32), device="cuda")


def measure(modules: list[kl.Module], name: str, rounds: int, burst: int) -> list[float]:
    """Returns each module's seconds for a launch, once their results have agreed."""
    grid, block, n = CASES[name]
    launches = [module[name][grid, block] for module in modules]
    outputs = [kl.asarray(np.zeros(COUNT, np.float32), device="cuda") for _ in modules]
    for launch, y in zip(launches, outputs, strict=True):
        launch(X, y, n)
    np.testing.assert_allclose(outputs[0].numpy(), outputs[-1].numpy(), rtol=1e-4, atol=1e-4)
    seconds: list[list[float]] = [[] for _ in modules]
    for _ in range(rounds):
        for launch, times in zip(launches, seconds, strict=True):
            kl.synchronize()
            start = time.perf_counter()
            for _ in range(burst):
                launch(X, outputs[0], n)
            kl.synchronize()
            times.append((time.perf_counter() - start) / burst)
    return [statistics.median(times) for times in seconds]


def measure_sanitizer() -> dict[str, float]:
    tool = shutil.which("compute-sanitizer")
    if not tool:
        return {}
    done = subprocess.run([tool, sys.executable, __file__, "plain"], capture_output=True, text=True)
    lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
    return json.loads(lines[0]) if lines else {}


def main() -> int:
    plain = kl.load(SOURCE, device="cuda", check=False)
    if sys.argv[1:] == ["plain"]:
        print(json.dumps({name: measure([plain], name, 1, 1)[0] for name in CASES}))
        return 0
    checked, sanitized = kl.load(SOURCE, device="cuda", check=True), measure_sanitizer()
    print(f"{'':18}{'plain, ms':>10}{'check=True':>12}{'compute-sanitizer':>19}")
    ratios = []
    for name in CASES:
        without, with_checks = measure([plain, checked], name, 9, 10)
        ratios.append(with_checks / without)
        theirs = f"{sanitized[name] / without:17.0f} x" if sanitized else "  did not run"
        print(f"{name:18}{without * 1e3:10.3f}{ratios[-1]:10.2f} x{theirs}")
    met = [verdict("median", statistics.median(ratios), 1.5), verdict("worst", max(ratios), 4)]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
