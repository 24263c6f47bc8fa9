"""The operators that write rows of a tensor, and how the rows that a loop has collected are put in at once.

The axes from `start` to before `end` count the rows, as if they were one axis.
"""

import math

from popgen._registry import Helper, for_python
from popgen.api import Size, Tensor
from popgen.helpers import as_ir, dimension, identical, made_by
from popgen.operatorfactory import op

is_fixed, fixed, restated = Helper("is_fixed"), Helper("fixed"), Helper("restated")


@for_python
def rows_shape(whole: list[Size], count: Size, start: int, end: int) -> list[Size]:
    return [*whole[:start], count, *whole[end:]]


def cut_from(part: Tensor, first: Size, last: Size, axis: int) -> list[Tensor]:
    """`part` and the tensors behind it, back to the `x` of which it is `x[first:last]`. Empty if there is none."""
    restating = made_by(part, op.identity)
    chain = [part] if restating is None else [part, restating[0]]
    cut = made_by(chain[-1], op.slice)
    if cut is None:
        return []
    x, starts, ends, axes, steps = cut
    is_wanted = identical(starts + ends, [first, last]) and axes == [axis] and steps is not None and steps == [1]
    return [*chain, x] if is_wanted else []


def spliced(y: Tensor, parts: list[Tensor], axis: int, whole: list[Size]) -> list[Tensor]:
    """`concat(x[:start], piece, x[start + length:])`, which is how a write to a slice is lowered."""
    head, piece, tail = parts
    start, size = head.shape[axis], whole[axis]
    before, after = cut_from(head, 0, start, axis), cut_from(tail, start + piece.shape[axis], size, axis)
    if not before or not after or before[-1] is not after[-1] or is_fixed(start):
        return []
    return before + after if identical(before[-1].shape, whole) and identical(y.shape[axis], size) else []


@for_python
def overwritten(y: Tensor, whole: list[Size]) -> tuple[list[Tensor], int, int] | None:
    """If `y` comes from a write: each use that this makes of the old tensor, which is the last, and what a row is."""
    scatter = made_by(y, op.scatter_nd)
    if scatter is not None:
        x, indices, _, reduction = scatter
        depth = indices.shape[-1]
        return ([x], 0, fixed(depth)) if reduction == "none" and is_fixed(depth) and fixed(depth) > 0 else None
    joined = made_by(y, op.concat)
    if joined is None or len(joined[0]) != 3:
        return None
    axis = dimension(joined[1], y)
    read = spliced(y, joined[0], axis, whole)
    return (read, axis, axis + 1) if read else None


@for_python
def written(operator: str, given: list[Tensor], whole: list[Size], start: int, end: int) -> list[Tensor]:
    """The positions and the rows of such a write, from its inputs."""
    if operator == "concat":
        first, count = given[0].shape[start], given[1].shape[start]
        positions = as_ir([first]) if identical(count, 1) else op.range(first, first + count)
        return [restated(positions, [count]), restated(given[1], rows_shape(whole, count, start, end))]
    # Looking the indices up makes a run fail where one is out of range, as the scatter would.
    count = math.prod(given[1].shape[:-1])
    positions = op.gather_nd(op.reshape(op.range(0, math.prod(whole[:end])), whole[:end]), given[1])
    return [op.reshape(positions, [count]), op.reshape(given[2], rows_shape(whole, count, start, end))]


@for_python
def put(whole: Tensor, positions: Tensor, rows: Tensor, start: int, end: int) -> Tensor:
    """Of several writes to one row, the last counts. A plain scatter would leave that to the runtime."""
    size, count = math.prod(whole.shape[start:end]), positions.shape[0]
    latest = op.scatter_elements(op.range(0, size), positions, op.range(size, size + count), 0, "max")
    both = op.concat([op.reshape(whole, rows_shape(whole.shape, size, start, end)), rows], start)
    return op.reshape(op.gather(both, latest, start), whole.shape)
