"""Drops the checks in a loop that hold because its index is below its count, as that of `out[t] = h` may."""

from __future__ import annotations

from popgen.ir.graph import Node, Program, Value
from popgen.ir.sizes import Size, Sym, is_natural


def drop_index_checks(program: Program) -> None:
    for loop in [node for node in program.graph.walk() if node.op == "loop" and node.attributes["count"] is not None]:
        body, count = loop.attributes["body"], loop.attributes["count"]
        for graph in [body, *(inner for node in body.walk() for inner in node.subgraphs())]:
            graph.nodes[:] = [node for node in graph.nodes if not _is_proved(node, body.inputs[0], count)]


def _is_proved(node: Node, index: Value, count: Size) -> bool:
    condition = node.attributes["condition"] if node.op == "check" else None
    if not isinstance(condition, Sym) or not condition.atom or condition.atom.kind != "is_natural":
        return False
    table, (margin,) = condition.table, condition.atom.operands
    indices = [table.of_atom(i) for i in table.symbols_in(margin) if table.atoms[i].source is index]
    # In a loop that runs, a count of `max(n, 0)` is `n`.
    atom = count.atom if isinstance(count, Sym) else None
    counts = [n for n in atom.operands if n != 0] if atom and atom.kind == "max" and 0 in atom.operands else [count]
    return len(counts) == 1 and any(is_natural(margin - (counts[0] - 1 - one)) for one in indices)
