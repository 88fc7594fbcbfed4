"""The cpu device's CUDA runtime gives the answers that were recorded on a GPU."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import find_command

import kernlink as kl

FOLDER = Path(__file__).parent


def run(device, part):
    command = [
        find_command(),
        "run",
        "--device",
        device,
        "-w",
        FOLDER / "conformance.cu",
        "--",
        part,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done


def recorded(part):
    return (FOLDER / f"{part}.txt").read_text().splitlines()


@pytest.mark.parametrize("part", ["memory", "device", "launch", "textures", "graphs"])
def test_calls_answer_as_on_a_gpu(device, part):
    done = run(device, part)
    assert done.stdout.splitlines() == recorded(part)
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("part", "message"),
    [("address", "store(int*, int) failed"), ("assert", "assertion failed"), ("trap", "__trap()")],
)
def test_a_fault_appears_at_the_next_wait_and_stays(device, part, message):
    done = run(device, part)
    assert done.stdout.splitlines() == recorded(part)
    if device == "cpu":
        assert done.stderr.count("kernlink: kernel") == 1
        assert message in done.stderr


def test_kernels_print_at_the_next_wait():
    """A GPU may also print earlier, so its output is compared only as it was recorded."""
    done = run("cpu", "output")
    assert done.stdout.splitlines() == recorded("output")
    assert "fix: call cudaDeviceSynchronize()" in done.stderr


def test_output_is_kept_if_the_program_ends_later():
    done = run("cpu", "late_exit")
    assert (done.stdout, done.stderr) == ("kernel z\n", "")


def test_destroyed_handles_are_errors():
    done = run("cpu", "destroyed_handles")
    codes = [line.split(": ")[-1] for line in done.stdout.splitlines()]
    assert codes == ["cudaErrorInvalidResourceHandle"] * 6 + ["cudaErrorLaunchFailure"]
    assert "has been destroyed" in done.stderr
    assert "unlike_gpu.cuh:16" in done.stderr


def test_the_heap_is_lazy_and_safe_for_threads():
    assert run("cpu", "heap").stdout.splitlines() == [
        "cudaMalloc(&d, total / 4 * 3): cudaSuccess",
        "before - after == total / 4 * 3 = 1",
        "resident_megabytes() < 100 = 1",
        "cudaMalloc(&more, total / 2): cudaErrorMemoryAllocation",
        "wrong[0] + wrong[1] + wrong[2] = 0",
    ]


LIBRARY = """
__global__ void reverse(cudaTextureObject_t texture, float *out) {
    out[threadIdx.x] = tex1Dfetch<float>(texture, blockDim.x - 1 - threadIdx.x);
}

extern "C" int use_arrays(float *in, float *out) {
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {in, cudaCreateChannelDesc<float>(), 12};
    cudaTextureDesc how = {};
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &how, nullptr);
    reverse<<<1, 3>>>(texture, out);
    cudaMemcpy(out + 3, in, 4, cudaMemcpyDeviceToDevice);
    cudaMemset(out + 4, 0, 4);
    cudaPointerAttributes attributes;
    cudaPointerGetAttributes(&attributes, in);
    return cudaGetLastError() == cudaSuccess && attributes.type == cudaMemoryTypeDevice;
}
"""


def test_a_library_takes_arrays_for_device_memory(tmp_path):
    (tmp_path / "a.cu").write_text(LIBRARY)
    library = kl.build(tmp_path / "a.cu", device="cpu")
    out = np.full(6, 9, np.float32)
    assert library["use_arrays"](np.float32([1, 2, 3]), out) == 1
    assert out.tolist() == [3, 2, 1, 1, 0, 9]
