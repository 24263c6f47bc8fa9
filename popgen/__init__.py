"""A PyTorch-to-IR code generator, with an ONNX exporter built on it."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from popgen._garbage import as_long_lived
from popgen._version import __version__
from popgen.errors import InternalError, PopgenError

if TYPE_CHECKING:
    from popgen.exporting import ExportResult, export
    from popgen.exporting.training import TrainingStep, export_training_step

__all__ = [
    "ExportResult",
    "InternalError",
    "PopgenError",
    "TrainingStep",
    "__version__",
    "export",
    "export_training_step",
]


def __getattr__(name: str) -> Any:
    """The exporter loads on first use, so that `popgen.ir` works without importing torch."""
    if name not in __all__:
        raise AttributeError(f"module 'popgen' has no attribute {name!r}")
    trains = name in ("TrainingStep", "export_training_step")
    module = "popgen.exporting.training" if trains else "popgen.exporting"
    if module not in sys.modules:
        with as_long_lived():
            importlib.import_module(module)
    return getattr(importlib.import_module(module), name)
