"""Refuses subgraphs that are nested too deeply for an ONNX file."""

from __future__ import annotations

from popgen.errors import LoweringError
from popgen.ir.graph import Graph, Node, Program

# Protobuf reads messages to a depth of 100. A subgraph takes three levels, and the model and a tensor's type seven.
DEEPEST = 30
# Simplifying can remove levels, so more are let in. The passes recurse, so there is a limit too.
DEEPEST_TRACED = 100


def _levels(graph: Graph) -> list[Node]:
    """One node for each level of subgraphs."""
    found, graphs = [], [graph]
    while holders := [node for one in graphs for node in one.nodes if node.op in ("if", "loop")]:
        found.append(holders[0])
        graphs = [inner for node in holders for inner in node.subgraphs()]
    return found


def height(graph: Graph) -> int:
    return len(_levels(graph))


def require_depth(program: Program, deepest: int) -> None:
    levels = _levels(program.graph)
    if len(levels) > deepest:
        origin = program.origins[index] if 0 <= (index := levels[DEEPEST].origin) < len(program.origins) else None
        place = f"{origin.file}:{origin.line} in {origin.function}: " if origin and origin.file else ""
        raise LoweringError(
            f"{place}branches and loops are nested {len(levels)} deep, and an ONNX file holds {DEEPEST} levels. "
            "Each `elif`, and the code after each early `return`, is a level. Write them as separate `if` statements, "
            "or pick among the results with `torch.where`."
        )
