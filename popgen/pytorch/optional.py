"""Private names in the parts of PyTorch that `import torch` leaves out. popgen never imports those itself."""

from __future__ import annotations

import sys
from typing import Any


def onnx_flag() -> tuple[Any, str] | None:
    """The property that `torch.onnx.is_in_onnx_export` reads, once `torch.onnx` is imported."""
    module = sys.modules.get("torch.onnx._internal.torchscript_exporter._globals")
    return (type(module.GLOBALS), "in_onnx_export") if module and hasattr(module, "GLOBALS") else None


def flex_module() -> Any:
    """The module of `flex_attention`, once it is imported."""
    module = sys.modules.get("torch.nn.attention.flex_attention")
    return module if hasattr(module, "flex_attention") else None


# The function of that module that turns lists of blocks into a grid.
BLOCKS_TO_GRID = "_ordered_to_dense"


def has_lengths(block_mask: Any) -> bool:
    """A mask of one endless block fits any length."""
    return any(size != flex_module()._LARGE_SPARSE_BLOCK_SIZE for size in block_mask.BLOCK_SIZE)


def modifies_scores(function: Any) -> bool:
    """Whether a function takes a score, and not only positions."""
    module = flex_module()
    return module._get_mod_type(function) is module._ModificationType.SCORE_MOD


def compile_stance() -> tuple[Any, str] | None:
    """The global that `torch.compiler.set_stance` sets, once the compiler is imported."""
    module = sys.modules.get("torch._dynamo.eval_frame")
    return (module, "_stance") if hasattr(module, "_stance") else None
