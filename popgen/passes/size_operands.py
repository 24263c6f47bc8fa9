"""Restates the size operands of nodes with constants, where that is exact for all sizes, 0 included."""

from __future__ import annotations

from collections.abc import Callable

from popgen.ir.graph import Node, Program, Value
from popgen.ir.sizes import Size, Sym, is_natural

_LAST = 2**63 - 1


def fix_size_operands(program: Program) -> None:
    for node in program.graph.walk():
        if (restate := _RESTATE.get(node.op)) and (x := node.inputs[0]):
            restate(node, x)


def _reshape(node: Node, x: Value) -> None:
    """0 copies a size of the input, so no other entry may then be 0. -1 needs all other sizes to be positive."""
    if not node.attributes["allowzero"]:
        return
    target: list[Size] = list(node.attributes["shape"])
    if -1 in target:
        known = node.outputs[0].shape[axis := target.index(-1)]
        if isinstance(known, int) or x.shape[axis : axis + 1] == [known]:
            target[axis] = known
    unsure = [axis for axis, size in enumerate(target) if size != -1 and not is_natural(size - 1)]
    dynamic = [axis for axis, size in enumerate(target) if isinstance(size, Sym)]
    copied = [axis for axis in {*unsure, *dynamic} if x.shape[axis : axis + 1] == [target[axis]]]
    rest = [axis for axis in dynamic if axis not in copied]
    if len(rest) == 1 and -1 not in target and set(unsure) <= set(rest):
        target[rest[0]], unsure = -1, []
    elif rest and -1 not in target:
        copied = []  # The shape is computed anyway, and is more likely to be shared as it stands.
    if set(unsure) <= set(copied):
        target = [0 if axis in copied else size for axis, size in enumerate(target)]
        node.attributes = {"shape": target, "allowzero": False}


def _expand(node: Node, x: Value) -> None:
    """A 1 keeps the input's size."""
    target = node.attributes["shape"]
    own = ([1] * len(target) + x.shape)[len(x.shape) :]
    shorter = [1 if size == have else size for size, have in zip(target, own, strict=True)]
    if not any(isinstance(size, Sym) for size in shorter):
        node.attributes = {"shape": shorter}


def _slice(node: Node, x: Value) -> None:
    """A bound at a fixed distance from the end counts from there."""

    def from_end(bound: Size, axis: int, step: int) -> Size:
        if not isinstance(bound, Sym) or step < 0 or not is_natural(bound):
            return bound
        offset = bound - x.shape[axis]
        return bound if isinstance(offset, Sym) else offset if offset < 0 else _LAST

    axes = node.attributes["axes"]
    steps = node.attributes.get("steps") or [1] * len(axes)
    bounds = {name: list(map(from_end, node.attributes[name], axes, steps)) for name in ("starts", "ends")}
    node.attributes = node.attributes | bounds


_RESTATE: dict[str, Callable[[Node, Value], None]] = {"reshape": _reshape, "expand": _expand, "slice": _slice}
