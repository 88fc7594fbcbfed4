"""A small PyTorch extension, built by kernlink and by torch's own builder in one run.

It measures a cold build, a load from the cache in a new process, and the host's time for a call.
The first two include the import of the builder, but not that of torch. Needs a GPU, PyTorch and
ninja. --calls measures only the last. Exits with 1 if a target is missed.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module

from saxpy import verdict

BUILDERS = {"kernlink": "kernlink.torch", "torch": "torch.utils.cpp_extension"}
COLD_ROUNDS = {"kernlink": 5, "torch": 2}
CACHED_ROUNDS = 5

CPP = """
void nothing(torch::Tensor a, torch::Tensor b, torch::Tensor c) {}
torch::Tensor twice(const torch::Tensor &x);

TORCH_LIBRARY(NAMESPACE, m) {
    m.def("twice(Tensor x) -> Tensor");
    m.impl("twice", torch::kCUDA, &twice);
}
"""
CUDA = """
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

__global__ void twice_kernel(const float *x, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = 2 * x[i];
}

torch::Tensor twice(const torch::Tensor &x) {
    TORCH_CHECK(x.is_cuda() && x.is_contiguous(), "x must be contiguous and on a GPU");
    TORCH_CHECK(x.scalar_type() == torch::kFloat, "x must be float32");
    const c10::cuda::CUDAGuard guard(x.device());
    torch::Tensor out = torch::empty_like(x);
    int n = x.numel();
    twice_kernel<<<(n + 255) / 256, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), n);
    return out;
}
"""


def load(tool: str, optimised: bool = False):
    name, flags = f"by_{tool}{'_o3' * optimised}", ["-O3"] * optimised
    return import_module(BUILDERS[tool]).load_inline(
        name,
        CPP.replace("NAMESPACE", name),
        CUDA,
        functions=["nothing", "twice"],
        extra_cflags=flags,
        extra_cuda_cflags=flags,
    )


def time_load(tool: str) -> None:
    import torch

    x = torch.ones(1000, device="cuda")
    start = time.perf_counter()
    module = load(tool)
    print(time.perf_counter() - start)
    assert module.twice(x).sum() == 2000


def settings_for(folder: str) -> dict[str, str]:
    return {"KERNLINK_CACHE_DIR": f"{folder}/kernlink", "TORCH_EXTENSIONS_DIR": f"{folder}/torch"}


def load_in_new_process(tool: str, folder: str) -> float:
    environment = {**os.environ, **settings_for(folder)}
    output = subprocess.check_output([sys.executable, __file__, tool], env=environment, text=True)
    return float(output.split()[-1])


def compare_loads(folder: str) -> bool:
    """Leaves a build of each in the folder."""
    cold = {}
    for tool, rounds in COLD_ROUNDS.items():
        folders = [f"{folder}/{tool}{index}" for index in range(1, rounds)] + [folder]
        cold[tool] = statistics.median(load_in_new_process(tool, each) for each in folders)
    runs = [[load_in_new_process(tool, folder) for tool in BUILDERS] for _ in range(CACHED_ROUNDS)]
    ours, theirs = (1e3 * statistics.median(column) for column in zip(*runs, strict=True))
    print(f"cold build: kernlink {cold['kernlink']:.2f} s, torch {cold['torch']:.1f} s")
    print(f"  that is {cold['torch'] / cold['kernlink']:.1f} times as fast")
    print(f"from the cache in a new process: kernlink {ours:.1f} ms, torch {theirs:.1f} ms")
    is_quick = verdict(
        "cold build, as a share of torch's", cold["kernlink"] / cold["torch"], 1 / 12
    )
    return verdict("from the cache, ms", ours, 20) and is_quick


def time_calls(functions: dict[str, object], args: tuple[object, ...]) -> dict[str, float]:
    """Microseconds for a call of each. A batch is short enough never to fill the GPU's queue."""
    import torch

    batch, times = 200, {tool: [] for tool in functions}
    for _ in range(300):
        for tool, function in functions.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(batch):
                function(*args)
            times[tool].append((time.perf_counter() - start) / batch * 1e6)
    return {tool: statistics.median(each) for tool, each in times.items()}


def compare_calls(optimised: bool) -> bool:
    import torch

    x = torch.ones(1000, device="cuda")
    modules = {tool: load(tool, optimised) for tool in BUILDERS}
    operators = {t: getattr(torch.ops, m.__name__).twice.default for t, m in modules.items()}
    cases = [
        ("three tensors, empty body", {t: m.nothing for t, m in modules.items()}, (x, x, x)),
        ("checks, guard, empty_like, launch", {t: m.twice for t, m in modules.items()}, (x,)),
        ("the same through TORCH_LIBRARY", operators, (x,)),
    ]
    print(f"host time of a call, built with {'-O3' if optimised else 'no flags'}")
    ratios = []
    for title, functions, args in cases:
        ours, theirs = time_calls(functions, args).values()
        ratios.append(ours / theirs)
        print(f"  {title}: kernlink {ours:.2f} µs, torch {theirs:.2f} µs, {ratios[-1]:.2f} x")
    return verdict("checks, guard, empty_like, launch, over torch's", ratios[1], 1.15)


def main() -> int:
    os.environ["PATH"] += os.pathsep + os.path.dirname(sys.executable)  # for ninja
    with tempfile.TemporaryDirectory() as folder:
        met = [] if "--calls" in sys.argv else [compare_loads(folder)]
        os.environ.update(settings_for(folder))
        met += [compare_calls(optimised) for optimised in (False, True)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(time_load(sys.argv[1]) if sys.argv[-1] in BUILDERS else main())
