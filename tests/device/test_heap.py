"""The heap behind a kernel's malloc."""

import numpy as np
import pytest
from helpers import refused

import kernlink as kl

SOURCE = """
__global__ void take(size_t size, bool *ok) {
    volatile char *memory = (char *)malloc(size);
    if ((*ok = memory))
        memory[size - 1] = 1;
    free((void *)memory);
}
"""


@pytest.mark.own_process
def test_a_kernel_takes_more_than_8_mib(device):
    kl.reserve_heap(128 << 20, device)
    ok = np.zeros(1, bool)
    kl.compile(SOURCE, device=device)["take"][1, 1](32 << 20, ok)
    assert ok[0]
    kl.reserve_heap(64 << 20, device)
    if device == "cuda":
        with refused("at the start of the program", error=kl.DeviceError):
            kl.reserve_heap(256 << 20, device)


@pytest.mark.own_process(fake_driver=True)
def test_the_heap_only_grows_and_only_before_a_launch(driver):
    kl.reserve_heap(1 << 20)
    kl.reserve_heap(64 << 20, device="cuda:1")
    assert [line for line in driver.take_log() if "heap" in line] == [f"heap of {64 << 20} on 1"]
    for size in [1 << 40, 3 << 28]:  # more than the GPU has, and more than the driver sets
        with refused("cannot give that much", "ask for less", error=MemoryError):
            kl.reserve_heap(size)
    kl.compile(SOURCE)["take"][1, 1](1, None)
    kl.reserve_heap(64 << 20)
    with refused("cuda:0", "has been launched", "at the start", error=kl.DeviceError):
        kl.reserve_heap(3 << 28)


def test_wrong_arguments_are_refused():
    with refused("size is -1"):
        kl.reserve_heap(-1)
    with refused("expected cuda, cuda:N or cpu"):
        kl.reserve_heap(1, "gpu")
