"""Counts positions where a model reads them from a stored `arange`.

The first `n` of 512 stored positions have the size `min(n, 512)`. Tools that infer sizes give up where that meets `n`.
The two broadcast only if `n` is at most 512, so the graph checks that, and counts to `n`.
"""

from popgen.api import Size, Tensor, rewrite
from popgen.helpers import assume, clong, fact, identical, is_constant, is_weight, made_by, provably
from popgen.operatorfactory import op

POSITIONS = {"stage": "portable", "group": "positions"}


def counted(positions: Tensor, length: Size) -> Tensor | None:
    """`arange(length)[None]`, if `positions` is `stored[:, :length]`. The caller broadcasts it to `length`."""
    cut = made_by(positions, op.slice)
    if cut is None or positions.rank != 2 or is_constant(length):
        return None
    stored, starts, ends, axes, steps = cut
    is_head = axes == [1] and identical(starts[0], 0) and identical(ends[0], length) and (steps is None or steps == [1])
    if not is_head or not provably(length >= 0) or not is_weight(stored) or not fact("counts", stored):
        return None
    assume(length <= stored.shape[1], f"{length} <= {clong(stored.shape[1])}")
    return op.unsqueeze(op.range(0, length), [0])


@rewrite(op.add, **POSITIONS)
def plus_embedded_positions(a, b):
    """With a position for each token, tools fuse the embeddings."""
    embedded = made_by(b, op.gather)
    if embedded is None or a.rank != 3 or b.rank != 3:
        return None
    table, positions, axis = embedded
    found = counted(positions, a.shape[1]) if axis == 0 else None
    return None if found is None else a + op.gather(table, op.expand(found, a.shape[:2]))


@rewrite(op.expand, **POSITIONS)
def picked_for_each_row(x, shape):
    picked = made_by(x, op.gather_elements)
    if picked is None or len(shape) != 2:
        return None
    data, positions, axis = picked
    found = counted(positions, shape[1])
    return None if found is None else op.expand(op.gather_elements(data, found, axis), shape)
