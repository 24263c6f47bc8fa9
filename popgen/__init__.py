"""A PyTorch-to-IR code generator, with an ONNX exporter built on it."""

import importlib
from typing import TYPE_CHECKING, Any

from popgen.errors import PopgenError

if TYPE_CHECKING:
    from popgen.exporting import ExportResult, export

__all__ = ["ExportResult", "PopgenError", "export"]


def __getattr__(name: str) -> Any:
    """The exporter loads on first use, so that `popgen.ir` works without importing torch."""
    if name not in __all__:
        raise AttributeError(f"module 'popgen' has no attribute {name!r}")
    return getattr(importlib.import_module("popgen.exporting"), name)
