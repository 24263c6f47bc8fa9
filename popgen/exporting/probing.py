"""Tries other values for the dynamic sizes of the inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import torch

from popgen.ir.sizes import EVALUATE, Size, Sym
from popgen.trace.capture import Request


def example_sizes(request: Request) -> dict[str, int]:
    return {
        axis.name: request.leaves[one.leaf].shape[index]
        for one in request.inputs
        for index, axis in one.axes.items()
        if isinstance(request.leaves[one.leaf], torch.Tensor) and (axis.scale, axis.offset) == (1, 0)
    }


def other_sizes(examples: dict[str, int]) -> Iterator[dict[str, int]]:
    """Change all sizes, first each by another amount; then one at a time."""
    changes: list[Callable[[int, int], int]] = [
        lambda size, turn: size + 1 + turn,
        lambda size, turn: size + 1,
        lambda size, turn: size * 2,
        lambda size, turn: max(1, size - 1),
        lambda size, turn: max(1, size // 2),
    ]
    tried = [examples]
    for names in [list(examples), *([name] for name in examples)]:
        for change in changes:
            sizes = examples | {name: change(examples[name], turn) for turn, name in enumerate(names)}
            if sizes not in tried:
                tried.append(sizes)
                yield sizes


def evaluated(size: Size, symbols: dict[str, int]) -> int | None:
    """None where a size depends on data."""
    if not isinstance(size, Sym):
        return size
    total = 0
    for monomial, factor in size.terms:
        values = []
        for atom in map(size.table.atoms.__getitem__, monomial):
            operands = [evaluated(operand, symbols) for operand in atom.operands]
            if None in operands or (atom.kind in ("floordiv", "mod") and not operands[1]):
                return None
            value = symbols.get(atom.name) if atom.kind == "symbol" else int(EVALUATE[atom.kind](*operands))
            if value is None:
                return None
            values.append(value)
        total += factor * math.prod(values)
    return total
