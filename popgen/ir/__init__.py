"""Graphs built by hand. `docs/tasks/build-a-graph.md` is the manual.

The modules of this package are private. These names are imported on first use, since an export needs none of them.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from popgen.onnx_reader import load as load
    from popgen.surface import *  # noqa: F403

__all__ = [
    *("Graph", "Ir", "Session", "Tensor", "Variable"),
    *("autodiff", "constant", "input", "load", "name_scope", "output", "variable"),
    *("bfloat16", "bool", "complex64", "complex128", "float16", "float32", "float64"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("popgen.onnx_reader" if name == "load" else "popgen.surface"), name)
