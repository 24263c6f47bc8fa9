"""What all the tests share."""

import os

import pytest

# With several threads, eager PyTorch lets any of the writes to one index win. Workers also share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

pytest_plugins = ["pytester", "tests.selection", "tests.strictness", "tests.specs.plugin"]


@pytest.fixture(autouse=True)
def _seeded():
    import torch  # It reads OMP_NUM_THREADS as it loads.

    torch.default_generator.manual_seed(0)  # `torch.manual_seed` also formats a traceback for each kind of GPU.
