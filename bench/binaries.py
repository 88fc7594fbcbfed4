"""Listing and opening a large library, beside cuobjdump.

    python bench/binaries.py [LIBRARY]

Needs the kernlink command and cuobjdump on PATH, and libcublas unless a library is named. With a
GPU it also measures what reaches the driver. Exits with 1 if a target is missed.
"""

import ctypes
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from saxpy import verdict

import kernlink as kl
from doctor import median_seconds


def find_cublas() -> Path:
    folders = ["/usr/local/cuda/lib64", *(f"{entry}/nvidia/cu13/lib" for entry in sys.path)]
    found = [path for folder in folders for path in Path(folder).glob("libcublas.so.*")]
    return found[0] if found else sys.exit("found no libcublas; name a library")


def peak_megabytes(command: list) -> float:
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    return os.wait4(child.pid, 0)[2].ru_maxrss / 1000


def listed_by_cuobjdump(library: Path) -> set[str]:
    text = subprocess.check_output(["cuobjdump", "-symbols", library], text=True)
    return set(re.findall(r"ENTRY +(\S\S+)", text))


def load_one_kernel(library: Path) -> bool:
    """Too much shared memory is refused only once the kernel is loaded, so nothing runs."""
    kl.compile("__global__ void k() {}", device="cuda")["k"][1, 1]()
    start = time.perf_counter()
    module = kl.load(library)
    opened = time.perf_counter()
    kernel = next(k for k in module.kernels if all(param.size != 8 for param in k.params))
    arguments = [ctypes.create_string_buffer(param.size).raw for param in kernel.params]
    trace = traced(lambda: kernel[1, 1, 1 << 30](*arguments))
    loaded = re.findall(r"load: (\d+) bytes", trace)
    print(f"kl.load: {opened - start:.2f} s for {len(module.kernels)} kernels")
    print(f"one kernel gave the driver {sum(map(int, loaded)) / 1000:.0f} KB")
    return bool(loaded) and verdict("images loaded for one kernel", len(loaded), 1)


def traced(launch) -> str:
    """What the library says under KERNLINK_VERBOSE while it refuses a launch."""
    log, saved = os.memfd_create("trace"), os.dup(2)
    os.environ["KERNLINK_VERBOSE"] = "1"
    os.dup2(log, 2)
    try:
        launch()
    except kl.ArgumentError:
        pass
    finally:
        os.dup2(saved, 2)
        del os.environ["KERNLINK_VERBOSE"]
    return os.pread(log, 1 << 20, 0).decode()


def main() -> int:
    library = Path(sys.argv[1]) if len(sys.argv) > 1 else find_cublas()
    ours = ["kernlink", "inspect", "--json", library]
    theirs = [["cuobjdump", flag, library] for flag in ["-symbols", "-res-usage"]]
    megabytes = peak_megabytes(ours)
    seconds = median_seconds(ours, *theirs, rounds=3)
    found, expected = kl.inspect(library), listed_by_cuobjdump(library)
    print(f"{library}: {len(found.images)} images, {len(found.kernels)} kernels")
    print(f"on {os.cpu_count()} cores")
    for command, taken in zip([ours, *theirs], seconds, strict=True):
        print(f"{' '.join(command[:2]):24}{taken:6.2f} s")
    missed = expected - {kernel.symbol for kernel in found.kernels}
    met = [
        bool(expected) and verdict(f"missed, of cuobjdump's {len(expected)}", len(missed), 0),
        verdict("inspect, x the faster cuobjdump", seconds[0] / min(seconds[1:]), 1),
        verdict("inspect, MB", megabytes, 500),
    ]
    try:
        met.append(load_one_kernel(library))
    except kl.DeviceError as error:
        print(f"left out loading one kernel: {error}".splitlines()[0])
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
