"""Finds the shapes of the results of `if` and `loop` nodes, which mention no symbol that exists only in a subgraph."""

from __future__ import annotations

from collections.abc import Sequence

from popgen.errors import LoweringError
from popgen.ir import sizes
from popgen.ir.graph import Graph, Value
from popgen.ir.sizes import Size, SizeTable, Sym


class Inside:
    """Tells which sizes are read from the values of some subgraphs, and so are unknown outside them."""

    def __init__(self, *graphs: Graph) -> None:
        self.values = {value for graph in graphs for node in graph.nodes for value in node.outputs}
        self.values.update(value for graph in graphs for value in graph.inputs)

    def __contains__(self, size: Size) -> bool:
        return any(symbol.source in self.values for symbol in sizes.symbols_in(size))


def branch_shapes(table: SizeTable, then: Graph, otherwise: Graph, taken: bool | None) -> list[list[Size]]:
    """Axes that have the same pair of sizes in the two branches share a new symbol."""
    inside = Inside(then, otherwise)
    joined: dict[tuple[Size, Size], Size] = {}

    def join(a: Size, b: Size) -> Size:
        if (a, b) not in joined:
            if a == b and a not in inside:
                joined[a, b] = a
            else:
                lows, highs = zip(sizes.bounds(a), sizes.bounds(b), strict=True)
                example = None if taken is None else sizes.example_of(a if taken else b)
                joined[a, b] = table.symbol("", example, max(min(lows), 0), max(*highs, 0))
        return joined[a, b]

    return [list(map(join, a.shape, b.shape)) for a, b in zip(then.outputs, otherwise.outputs, strict=True)]


def body_shapes(table: SizeTable, carried: Sequence[Value], growing: Sequence[Sequence[int]]) -> list[list[Size]]:
    """The shapes of the carried values in a loop's body, with a new symbol for each group of axes that change."""
    if not growing:
        return [value.shape for value in carried]
    if [len(groups) for groups in growing] != [len(value.shape) for value in carried]:
        raise LoweringError("loop: each axis of each carried value needs a group, or -1")
    symbols = {group: table.symbol("") for group in dict.fromkeys(g for groups in growing for g in groups if g >= 0)}
    return [list(map(symbols.get, groups, value.shape)) for value, groups in zip(carried, growing, strict=True)]


def require_carried(first: Value, inner: Value, last: Value) -> None:
    """An axis may change only where the body has a symbol of its own for it."""
    axes = zip(first.shape, inner.shape, last.shape, strict=False)
    same_type = first.dtype is last.dtype and len(first.shape) == len(last.shape)
    if not same_type or any(before == during != after for before, during, after in axes):
        change = f"{first.dtype}{first.shape} to {last.dtype}{last.shape}"
        raise LoweringError(f"loop: a carried value changes from {change}")


def loop_shapes(
    table: SizeTable, body: Graph, first: Sequence[Value], rounds: Size | None, axes: Sequence[int]
) -> list[list[Size]]:
    """`rounds` is None where only the run tells their number. `axes` are those of the joined results."""
    inside = Inside(body)
    grown: dict[Size, Size] = {}
    collected: dict[Size, Size] = {}
    totals: dict[Size, Size] = {}

    def symbol_for(size: Size, symbols: dict[Size, Size]) -> Size:
        if size not in symbols:
            symbols[size] = table.symbol("")
        return symbols[size]

    def outside(size: Size) -> Size:
        return symbol_for(size, collected) if isinstance(size, Sym) and size in inside else size

    shapes = [
        [a if a == b else symbol_for(b, grown) for a, b in zip(before.shape, inner.shape, strict=True)]
        for before, inner in zip(first, body.inputs[2:], strict=True)
    ]
    end = len(body.outputs) - len(axes)
    if stacked := body.outputs[1 + len(first) : end]:
        steps = table.symbol("") if rounds is None else sizes.maximum(rounds, 0)
        shapes += [[steps, *map(outside, value.shape)] for value in stacked]
    for piece, axis in zip(body.outputs[end:], axes, strict=True):
        shapes.append([symbol_for(size, totals) if i == axis else outside(size) for i, size in enumerate(piece.shape)])
    return shapes
