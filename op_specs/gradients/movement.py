"""Gradients of the IR's operators that move data."""

from popgen.api import Size, Tensor, gradient
from popgen.helpers import dimension, provably, with_shape
from popgen.operatorfactory import op

from ..aten.tensors import along, arange, broadcast_to, flat, full, full_like, numel, unpermuted, with_size

gradient(op.expand)(lambda grad: grad)
gradient(op.reshape, op.squeeze, op.unsqueeze)(lambda grad, y, x: op.reshape(grad, x.shape))
gradient(op.transpose)(lambda grad, y, x, perm: unpermuted(grad, perm))
gradient(op.split)(lambda grads, parts, x, split, axis: with_shape(op.concat(grads, axis), x.shape))
gradient(op.trilu)(lambda grad, y, x, k, upper: op.trilu(grad, k, upper))
gradient(op.space_to_depth)(lambda grad, y, x, blocksize: with_shape(op.depth_to_space(grad, blocksize), x.shape))


def numbered(x: Tensor) -> Tensor:
    """The flat position of each element of `x`."""
    return op.reshape(arange(numel(x)), x.shape)


def summed_at(grad: Tensor, sources: Tensor, x: Tensor) -> Tensor:
    """The gradient of `x`, where each element of the output is a copy of the one at the flat position `sources`."""
    total = op.scatter_elements(full([numel(x)], 0, grad.dtype), flat(sources), flat(grad), reduction="add")
    return op.reshape(total, x.shape)


def summed_along(grad: Tensor, sources: Tensor, axis: int, length: Size) -> Tensor:
    """The same, where the 1-d `sources` are positions along one axis."""
    indices = broadcast_to(along(sources, axis, grad.rank), grad.shape)
    zeros = full(with_size(grad.shape, axis, length), 0, grad.dtype)
    return op.scatter_elements(zeros, indices, grad, axis, reduction="add")


@gradient(op.depth_to_space)
def depth_to_space_gradient(grad, y, x, blocksize, mode):
    return summed_at(grad, op.depth_to_space(numbered(x), blocksize, mode), x)


@gradient(op.concat)
def concat_gradient(grad, y, xs, axis):
    return op.split(grad, [x.shape[axis] for x in xs], axis)


@gradient(op.tile)
def tile_gradient(grad, y, x, repeats):
    tiles = op.reshape(grad, [size for count, length in zip(repeats, x.shape) for size in [count, length]])
    return op.reduce_sum(tiles, list(range(0, 2 * x.rank, 2)), keepdims=False)


@gradient(op.slice)
def slice_gradient(grad, y, x, starts, ends, axes, steps):
    for i, given in enumerate(axes):
        axis = dimension(given, x)
        length = x.shape[axis]
        step = 1 if steps is None else steps[i]
        if step == 1:
            before = min(max(starts[i] + length if starts[i] < 0 else starts[i], 0), length)
            none = [0] * x.rank
            pads = with_size(none, axis, before) + with_size(none, axis, length - before - grad.shape[axis])
            grad = with_shape(op.pad(grad, pads), with_size(grad.shape, axis, length))
        else:
            grad = summed_along(grad, op.slice(arange(length), [starts[i]], [ends[i]], [0], [step]), axis, length)
    return grad


@gradient(op.pad)
def pad_gradient(grad, y, x, pads, constant_value, mode):
    if mode == "constant":
        to_x = with_shape(op.pad(grad, [-pad for pad in pads]), x.shape)
        return to_x, None if constant_value is None else grad * op.pad(full_like(x, 0), pads, 1)
    for axis in range(x.rank):
        ends = [pads[axis], pads[axis + x.rank]]
        if not provably(ends == [0, 0]):
            grad = summed_along(grad, op.pad(arange(x.shape[axis]), ends, mode=mode), axis, x.shape[axis])
    return grad, None
