"""What all the tests share."""

import os

# With several threads, eager PyTorch lets any of the writes to one index win. Workers also share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

pytest_plugins = ["pytester", "tests.selection", "tests.strictness", "tests.specs.plugin"]
