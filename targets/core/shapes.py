"""Movement by position, from `reshape`, `expand`, `slice` and `concat`."""

from popgen.api import Size, Tensor, rewrite
from popgen.helpers import as_ir, assume, constant, node_output, provably
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import broadcast_to, positions, take_span, with_size
from .movement import pad_by_gather


@rewrite(op.shape)
def shape(x, start, end):
    return as_ir(x.shape[start:] if end is None else x.shape[start:end])


@rewrite(op.squeeze, op.unsqueeze)
def reshaped(x, axes):
    return op.reshape(x, node_output().shape)


def interleaved(outer: list[Size], inner: list[Size]) -> list[Size]:
    return [inner[i // 2] if i % 2 else outer[i // 2] for i in range(2 * len(inner))]


@rewrite(op.tile)
def tile(x, repeats):
    once = op.reshape(x, interleaved([1] * x.rank, x.shape))
    return op.reshape(op.expand(once, interleaved(repeats, x.shape)), node_output().shape)


@rewrite(op.split)
def split(x, sizes, axis):
    assume(sum(sizes) == x.shape[axis], "the parts of a split make up the whole axis")
    return [take_span(x, axis, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


def padded_axis(x: Tensor, axis: int, before: Size, after: Size, filler: Tensor) -> Tensor:
    """The cut comes last, since a negative pad may take more than `x` has."""
    length = x.shape[axis] + before + after
    pieces = [x]
    if not provably(before <= 0):
        pieces.insert(0, broadcast_to(filler, with_size(x.shape, axis, max(before, 0))))
    if not provably(after <= 0):
        pieces.append(broadcast_to(filler, with_size(x.shape, axis, max(after, 0))))
    return take_span(op.concat(pieces, axis), axis, max(-before, 0), length)


@rewrite(op.pad)
def pad(x, pads, value, mode):
    if mode != "constant":
        return pad_by_gather(x, pads, mode)
    filler = constant(0, x.dtype) if value is None else value
    for axis in range(x.rank):
        x = padded_axis(x, axis, pads[axis], pads[x.rank + axis], filler)
    return x


@rewrite(op.trilu)
def trilu(x, k, upper):
    diagonals = positions(x, -1) - positions(x, -2)
    return op.where(diagonals < k if upper else diagonals > k, constant(0, x.dtype), x)
