"""With KERNLINK_TEST_PEER=1, torch's own builder builds the samples, to check what is expected.

With KERNLINK_TEST_WHEEL=1 they are imported from the wheel of tests/consumers/sample_wheel.
"""

import importlib
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def is_peer():
    return bool(os.environ.get("KERNLINK_TEST_PEER"))


@pytest.fixture(scope="session")
def load_sample(is_peer):
    def load_sample(file, device="cpu"):
        if os.environ.get("KERNLINK_TEST_WHEEL"):
            return importlib.import_module(Path(file).stem)
        if is_peer:
            from torch.utils.cpp_extension import load
        else:
            from kernlink.torch import load
        path = Path(__file__).parent / file
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("KERNLINK_DEVICE", device)
            return load(path.stem, [str(path)])

    return load_sample
