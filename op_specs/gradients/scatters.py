"""Gradients of the aten operators that write at indices, where PyTorch has its own way with repeats and ties."""

from popgen.api import Tensor, gradient, require
from popgen.helpers import constant, dimension, provably
from popgen.operatorfactory import op

from ..aten.scatters import ir_reduction, put_slices
from ..aten.tensors import along, broadcast_to, flat, full_like, numel, take_span, with_rank
from .indexing import scatter_elements, scattered


@gradient("index_fill.int_Tensor")
def index_fill_gradient(grad, y, x, dim, index):
    """A place that is named twice counts once."""
    kept = put_slices(grad, dim, index, constant(0, grad.dtype))
    return kept, None, grad - kept


@gradient("as_strided_scatter")
def as_strided_scatter_gradient(grad):
    require(provably(numel(grad) == 0), "PyTorch's own gradient of it is wrong; write through `as_strided` instead")
    return grad, None


def reduced_into(
    grad: Tensor, y: Tensor, x: Tensor, axis: int, index: Tensor, values: Tensor, reduce: str, include_self: bool
) -> tuple[Tensor, Tensor]:
    """An element of `x` that equals an extreme takes its share even if it is not included; that share is lost."""
    shape, how = x.shape, ir_reduction(reduce)
    grad, y, x = with_rank(grad, 1), with_rank(y, 1), with_rank(x, 1)
    if reduce == "mean":
        count = op.scatter_elements(full_like(x, include_self), index, full_like(values, 1), axis, "add")
        grad = grad / op.max(count, 1)
    if how == "mul" and not include_self:
        x = op.scatter_elements(x, index, full_like(values, 1), axis)
    to_x, _, to_values = scattered(grad, y, x, index, values, axis, how, scatter_elements, op.gather_elements)
    if not include_self:
        to_x = op.scatter_elements(to_x, index, full_like(values, 0), axis)
    return op.reshape(to_x, shape), to_values


@gradient("scatter_reduce.two")
def scatter_reduce_gradient(grad, y, x, dim, index, values, reduce, include_self):
    if provably(numel(index) == 0):
        return grad, None, None
    index, whole = with_rank(index, 1), with_rank(values, 1)
    used = whole
    for axis in range(index.rank):
        used = take_span(used, axis, 0, index.shape[axis])
    to_x, to_used = reduced_into(grad, y, x, dimension(dim, x), index, used, reduce, include_self)
    unused = [n - m for n, m in zip(whole.shape, index.shape)]
    return to_x, None, op.reshape(op.pad(to_used, [0] * index.rank + unused), values.shape)


@gradient("index_reduce")
def index_reduce_gradient(grad, y, x, dim, index, values, reduce, include_self):
    axis, slices = dimension(dim, x), with_rank(values, 1)
    index = broadcast_to(along(flat(index), axis, slices.rank), slices.shape)
    to_x, to_slices = reduced_into(grad, y, x, axis, index, slices, reduce, include_self)
    return to_x, None, op.reshape(to_slices, values.shape)
