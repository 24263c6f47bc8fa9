"""What a target's writer and runner are given: a read-only graph. `docs/reference/graph.md` describes it.

These names are imported on first use, since an export to ONNX needs none of them.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from popgen.ir.dtypes import DType
    from popgen.targets.graph import Graph, Node, Source, Value
    from popgen.targets.sizes import Size
    from popgen.targets.wiring import Wiring

__all__ = ["DType", "Graph", "Node", "Size", "Source", "Value", "Wiring"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"popgen.targets.{'wiring' if name == 'Wiring' else 'graph'}"), name)
