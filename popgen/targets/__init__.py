"""What a target's writer and runner are given: a read-only graph. `docs/reference/graph.md` describes it."""

from popgen.ir.dtypes import DType
from popgen.targets.graph import Graph, Node, Source, Value
from popgen.targets.sizes import Size

__all__ = ["DType", "Graph", "Node", "Size", "Source", "Value"]
