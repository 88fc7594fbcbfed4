"""How fast the doctor is on PyTorch, and how often it disagrees with the real loader.

    python bench/doctor.py [--survey]

Needs PyTorch, g++ and the kernlink command on PATH, but no GPU. --survey also opens every library
of the system and of NumPy, SciPy, PyTorch and JAX for real. Exits with 1 if a target is missed.
"""

import importlib.util
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from saxpy import verdict

ROUNDS = 21
MEGABYTE = 10**6
DOCTOR = ["kernlink", "doctor", "--json", "--python", sys.executable]
PACKAGES = ["numpy", "scipy", "torch", "jax", "jaxlib"]

BROKEN = {
    "template-not-instantiated": (
        "#include <ATen/core/TensorBase.h>\n"
        "void *get(at::TensorBase &tensor) { return tensor.data_ptr<char>(); }"
    ),
    "library-lacks-symbol": "namespace at { void gone(); } void call() { at::gone(); }",
}


def package_dir(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    return Path(spec.submodule_search_locations[0]) if spec else None


def median_seconds(*commands: list, rounds: int = ROUNDS) -> list[float]:
    """The commands take turns, so that a busy machine slows them alike."""
    times = [[] for _ in commands]
    for _ in range(rounds):
        for command, taken in zip(commands, times, strict=True):
            start = time.perf_counter()
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def heap_megabytes(command: list) -> int:
    """The smallest limit on writable memory under which the report is the same. The limit also
    binds the interpreter that the doctor asks, so this is an upper bound."""
    expected = subprocess.run(command, capture_output=True).stdout
    low, high = 0, 1024
    while high - low > 1:
        middle = (low + high) // 2
        limit = (middle * MEGABYTE,) * 2
        done = subprocess.run(
            command,
            capture_output=True,
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_DATA, limit),
        )
        low, high = (low, middle) if done.stdout == expected else (middle, high)
    return high


def measure(torch: Path, folder: str) -> list[bool]:
    healthy = torch / "lib/libtorch_python.so"
    subprocess.run([*DOCTOR, healthy], check=True, stdout=subprocess.DEVNULL)
    doctor, ldd = median_seconds([*DOCTOR, healthy], ["ldd", "-r", healthy])
    print(f"libtorch_python.so: doctor {doctor * 1e3:.0f} ms, ldd -r {ldd * 1e3:.0f} ms")
    met = [verdict("healthy, relative to ldd -r", doctor / ldd, 1)]

    met.append(verdict("the whole environment, seconds", *median_seconds(DOCTOR), 2))

    names = ["c10", "c10_cuda", "torch_cpu", "torch_cuda", "torch_python"]
    flags = [f"-I{torch}/include", f"-L{torch}/lib", "-Wl,--no-as-needed"]
    flags += [f"-l{name}" for name in names if (torch / f"lib/lib{name}.so").exists()]
    for cause, source in BROKEN.items():
        path = f"{folder}/extension.so"
        build = ["g++", "-std=c++17", "-shared", "-fPIC", "-o", path, "-xc++", "-", *flags]
        subprocess.run(build, input=source, text=True, check=True)
        report = json.loads(subprocess.run([*DOCTOR, path], capture_output=True).stdout)
        assert report["findings"][0]["cause"] == cause, report
        met.append(verdict(f"{cause}, seconds", *median_seconds([*DOCTOR, path]), 0.5))
        met.append(verdict(f"{cause}, MB of heap", heap_megabytes([*DOCTOR, path]), 200))
    return met


def really_loads(report: dict) -> bool:
    imports = "".join(f"import {package};" for package in report["assumes"])
    code = f"{imports}import ctypes, os, sys; ctypes.CDLL(sys.argv[1], os.RTLD_NOW); os._exit(0)"
    done = subprocess.run([sys.executable, "-c", code, report["path"]], capture_output=True)
    return done.returncode == 0


def survey(label: str, roots: list[Path]) -> bool:
    """Each file is named by itself, so that none is excused as a dependency of another."""
    found = (path for root in roots for path in root.rglob("*.so*"))
    paths = sorted(
        {p.resolve() for p in found if re.search(r"\.so[.\d]*$", p.name) and p.is_file()}
    )
    reports = json.loads(subprocess.run([*DOCTOR, *paths], capture_output=True).stdout)["reports"]
    loading = false_errors = 0
    for report in reports:
        loads = really_loads(report)
        loading += loads
        false_errors += loads and not report["loads"]
        if loads != report["loads"]:
            causes = [finding["cause"] for finding in report["findings"]]
            print(f"  {'loads' if loads else 'fails'}, against {causes}: {report['path']}")
    print(f"{label}: {len(reports)} files, of which {loading} really load")
    return verdict(f"{label}, false errors", false_errors, 0)


def main() -> int:
    torch = package_dir("torch")
    if not torch:
        sys.exit("this benchmark needs PyTorch")
    with tempfile.TemporaryDirectory() as folder:
        met = measure(torch, folder)
        if "--survey" in sys.argv:
            os.chdir(folder)  # a library's constructor may write files
            multiarch = sysconfig.get_config_var("MULTIARCH")
            met.append(survey("system", [Path(f"/usr/lib/{multiarch}"), Path("/usr/local/lib")]))
            folders = [path for path in map(package_dir, PACKAGES) if path]
            folders += [path.with_suffix(".libs") for path in folders]
            met.append(survey("packages", folders))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
