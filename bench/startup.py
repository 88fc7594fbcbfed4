"""Source to first result in a new process, for kernlink and CuPy in turn, and the import's cost.

Needs a GPU and CuPy. Both tools get CuPy's arrays, in a context that is already made. The clock
runs from the source until the result is ready. Exits with 1 if a target is missed.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from saxpy import verdict

ROUNDS = 5

FIRST_RESULT = """
import time, cupy, numpy, kernlink
from saxpy import SOURCE, N
x, y, out = (cupy.asarray(numpy.full(N, value, "float32")) for value in (1, 2, 0))
a, n = numpy.float32(2), numpy.int32(N)
cupy.cuda.runtime.deviceSynchronize()
start = time.perf_counter()
{launch}
cupy.cuda.runtime.deviceSynchronize()
print(time.perf_counter() - start)
assert (out.get() == 4).all()
"""
LAUNCHES = {
    "kernlink": 'kernlink.compile(SOURCE)["saxpy"][1, N](2.0, x, y, out, N)',
    "CuPy": 'cupy.RawKernel(SOURCE, "saxpy")((1,), (N,), (a, x, y, out, n))',
}
IMPORT = """
import os, time
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
before, start = resident(), time.perf_counter()
import kernlink
print(time.perf_counter() - start, resident() - before)
"""


def numbers_from(code: str, cache: str = "") -> list[float]:
    """The driver has a cache of its own, which NVRTC also uses, so that one moves too."""
    names = ["KERNLINK_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"]
    environment = {**os.environ, **{name: f"{cache}/{name}" for name in names if cache}}
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=environment, cwd=Path(__file__).parent, text=True
    )
    return [float(word) for word in output.split()]


def main() -> int:
    states = ["empty cache", "from the cache"]
    runs: dict[tuple[str, str], list[float]] = {(t, s): [] for t in LAUNCHES for s in states}
    for _ in range(ROUNDS):
        for tool, launch in LAUNCHES.items():
            with tempfile.TemporaryDirectory() as cache:
                for state in states:
                    runs[tool, state] += numbers_from(FIRST_RESULT.format(launch=launch), cache)
    ms = {key: statistics.median(times) * 1e3 for key, times in runs.items()}
    for (tool, state), times in runs.items():
        spread = f"{min(times) * 1e3:.1f} to {max(times) * 1e3:.1f}"
        print(f"{tool + ', ' + state:28}{ms[tool, state]:8.2f} ms  ({spread})")

    seconds, sizes = zip(*(numbers_from(IMPORT) for _ in range(11)), strict=True)
    met = [
        verdict(f"{state}, x CuPy", ms["kernlink", state] / ms["CuPy", state], target)
        for state, target in zip(states, [1, 0.1], strict=True)
    ]
    met.append(verdict("import, ms", statistics.median(seconds) * 1e3, 15))
    met.append(verdict("import, MB", statistics.median(sizes) / 1e6, 10))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
