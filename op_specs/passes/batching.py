"""How `vmap` applies single operators to all rounds at once.

An input that differs between rounds arrives as a stack, with the rounds along a new first axis. After `*`, a rule takes
attributes by name. It may also ask which inputs are `stacks`, for the `shape` of the result's stack, and for `rounds`,
the stack of their numbers. Where it gives None, the node is batched in a general way, or stays in a loop.
"""

from popgen._registry import batching
from popgen.api import Size, Tensor
from popgen.helpers import dimension, identical, with_shape
from popgen.operatorfactory import op

from ..runtime.fitting import aligned, moved


@batching("identity")
def identity(x: Tensor):
    return x


@batching("reshape")
def reshape(x: Tensor, *, shape: list[Size]):
    return op.reshape(x, shape)


@batching("expand")
def expand(x: Tensor, *, shape: list[Size]):
    return op.expand(aligned(x, len(shape) - 1), shape)


@batching("transpose")
def transpose(x: Tensor, *, perm: list[int]):
    return op.transpose(x, [0] + [dimension(axis, x.rank - 1) + 1 for axis in perm])


@batching("tile")
def tile(x: Tensor, *, repeats: list[Size]):
    return op.tile(x, [1, *repeats])


@batching("pad")
def pad(x: Tensor, fill: Tensor | None, *, pads: list[Size], mode: str, stacks: list[bool], shape: list[Size]):
    if stacks[1] or mode != "constant":
        return None
    return with_shape(op.pad(x, [0, *pads[: x.rank - 1], 0, *pads[x.rank - 1 :]], fill), shape)


@batching("gather")
def gather(x: Tensor, indices: Tensor, *, axis: int, stacks: list[bool], rounds: Tensor):
    if stacks[0]:
        return None
    axis = dimension(axis, x)
    takes_all = indices is rounds and identical(x.shape[axis], rounds.shape[0])
    return moved(x if takes_all else op.gather(x, indices, axis), axis, 0)


@batching("gather_nd")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int, stacks: list[bool]):
    if stacks[1] or batch_dims:
        return None
    return moved(op.gather_nd(moved(x, 0, -1), indices), -1, 0)


def with_rounds_last(x: Tensor, is_stack: bool, count: Size) -> Tensor:
    return moved(x if is_stack else op.expand(x, [count, *x.shape]), 0, -1)


@batching("scatter_nd")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str, stacks: list[bool], shape: list[Size]):
    if stacks[1]:
        return None
    x, updates = with_rounds_last(x, stacks[0], shape[0]), with_rounds_last(updates, stacks[2], shape[0])
    return moved(op.scatter_nd(x, indices, updates, reduction), -1, 0)


@batching("matmul")
def matmul(a: Tensor, b: Tensor, *, stacks: list[bool], shape: list[Size]):
    rank_a, rank_b = a.rank - (1 if stacks[0] else 0), b.rank - (1 if stacks[1] else 0)
    rank = max([rank_a, rank_b, 2])
    left = aligned(a, rank) if stacks[0] else a
    right = op.unsqueeze(b, [-1]) if rank_b == 1 else b
    return op.reshape(left @ (aligned(right, rank) if stacks[1] else right), shape)


@batching("gemm")
def gemm(
    a: Tensor, b: Tensor, c: Tensor | None, *, alpha: float, beta: float, transA: bool, transB: bool, stacks: list[bool]
):
    if alpha != 1 or beta != 1:
        return None
    product = (moved(a, -1, -2) if transA else a) @ (moved(b, -1, -2) if transB else b)
    if c is None:
        return product
    return product + (aligned(c, 2) if stacks[2] else c)
