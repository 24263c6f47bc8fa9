"""Private names in the parts of PyTorch that `import torch` leaves out. popgen never imports those itself."""

from __future__ import annotations

import sys
from typing import Any


def onnx_flag() -> tuple[Any, str] | None:
    """The property that `torch.onnx.is_in_onnx_export` reads, once `torch.onnx` is imported."""
    module = sys.modules.get("torch.onnx._internal.torchscript_exporter._globals")
    return (type(module.GLOBALS), "in_onnx_export") if module and hasattr(module, "GLOBALS") else None
