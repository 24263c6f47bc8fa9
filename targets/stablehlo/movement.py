"""Operators that move data, by position or by index."""

from popgen.api import DType, Size, Tensor, inverse, rewrite, spec
from popgen.helpers import clong, clong_list, constant, dimension, is_complex, made_by, node_output, provably
from popgen.operatorfactory import aten, op

from .building import all_fixed
from .operands import in_range


@rewrite(op.reshape, op.squeeze, op.unsqueeze)
def reshape(x, *_):
    return op.hlo_reshape(x, node_output().shape)


@rewrite(op.transpose)
def transpose(x, perm):
    return op.hlo_transpose(x, node_output().shape, perm)


@rewrite(op.concat)
def concat(xs, axis):
    return op.hlo_concatenate(xs, node_output().shape, dimension(axis, xs[0]))


@rewrite(op.range)
def counting(start, limit, delta):
    numbers = op.hlo_iota(node_output().shape, 0)
    if not provably(delta == 1):
        numbers = numbers * delta
    return numbers if provably(start == 0) else numbers + start


@rewrite(op.pad)
def pad(x, pads, value, mode):
    if mode != "constant" or not all_fixed(pads):
        return None
    filler, edges = constant(0, x.dtype) if value is None else value, clong_list(pads)
    return op.hlo_pad(x, filler, node_output().shape, edges[: x.rank], edges[x.rank :], [0] * x.rank)


def first_position(start: Size, size: Size, step: int) -> Size:
    """Where a slice starts, counted from the end if its step is negative."""
    start = max(min(start, 2**62), -(2**62))
    position = start + size if start < 0 else start
    return max(min(position, size) if step > 0 else min(size - 1 - position, size - 1), 0)


def sliced(x: Tensor, starts: list[Size], axes: list[int], steps: list[int] | None, shape: list[Size]) -> Tensor:
    firsts: list[Size] = [0] * x.rank
    strides = [1] * x.rank
    for i, axis in enumerate(axes):
        strides[axis] = 1 if steps is None else steps[i]
        firsts[axis] = first_position(starts[i], x.shape[axis], strides[axis])
    if min(strides) < 0:
        x = op.hlo_reverse(x, [axis for axis, stride in enumerate(strides) if stride < 0])
    strides = [abs(stride) for stride in strides]
    spans = [max((size - 1) * stride + 1, 0) for size, stride in zip(shape, strides)]
    if not all_fixed(firsts):
        x, firsts = op.hlo_dynamic_slice(x, [constant(first, DType.int64) for first in firsts], spans), [0] * x.rank
    if provably(x.shape == shape):
        return x
    return op.hlo_slice(x, shape, clong_list(firsts), [first + span for first, span in zip(firsts, spans)], strides)


@rewrite(op.slice)
def cut(x, starts, ends, axes, steps):
    return sliced(x, starts, axes, steps, node_output().shape)


@rewrite(op.identity, stage="fuse")
def cut_of_known_length(x):
    """The bounds of a slice may depend on data, if a spec has declared a length that does not."""
    made = made_by(x, op.slice)
    if made is None:
        return None
    source, starts, _, axes, steps = made
    return None if is_complex(x) else sliced(source, starts, axes, steps, node_output().shape)


def slices_at(x: Tensor, indices: Tensor, axes: list[int], vector_axis: int, offsets: list[int]) -> Tensor:
    sizes = [min(size, 1) if axis in axes else size for axis, size in enumerate(x.shape)]
    return op.hlo_gather(x, indices, node_output().shape, offsets, axes, vector_axis, sizes)


@rewrite(op.gather)
def gather(x, indices, axis):
    axis = dimension(axis, x)
    offsets = list(range(axis)) + list(range(axis + indices.rank, node_output().rank))
    return slices_at(x, in_range(indices, [x.shape[axis]]), [axis], indices.rank, offsets)


@rewrite(op.gather_nd)
def gather_nd(x, indices, batch_dims):
    if batch_dims > 0:
        return None
    depth, last = clong(indices.shape[-1]), indices.rank - 1
    coordinates = in_range(indices, x.shape[:depth])
    return slices_at(x, coordinates, list(range(depth)), last, list(range(last, node_output().rank)))


@rewrite(op.scatter_nd)
def scatter_nd(x, indices, updates, reduction):
    depth, last = clong(indices.shape[-1]), indices.rank - 1
    bodies = ["", "or", "and", "or", "and"] if x.dtype == DType.bool else ["", "add", "multiply", "maximum", "minimum"]
    body = bodies[["none", "add", "mul", "max", "min"].index(reduction)]
    coordinates = in_range(indices, x.shape[:depth])
    return op.hlo_scatter(x, coordinates, updates, body, list(range(last, updates.rank)), list(range(depth)), last)


@spec("select_scatter")
@inverse("select.int")
def put_entry(x, values, dim, index):
    """The built-in spec joins the parts around the entry, whose sizes would depend on data if the index does."""
    if all_fixed([index, x.shape[dim]]):
        return aten.select_scatter(x, values, dim, index)
    entry = op.expand(op.cast(values, x.dtype), aten.select.int(x, dim, index).shape)
    return aten.index_copy(x, dim, constant(index, DType.int64), aten.unsqueeze(entry, dim))
