"""Checks that the shape rules share."""

from popgen.api import Size, Tensor, require
from popgen.helpers import possibly


def wrapped(axis: int, rank: int) -> int:
    """Unlike PyTorch, ONNX gives a 0-d tensor no axis."""
    require(-rank <= axis and axis < rank, f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def wrapped_all(axes: list[int], rank: int) -> list[int]:
    result = [wrapped(axis, rank) for axis in axes]
    require(all([result.count(axis) == 1 for axis in result]), f"the axes {axes} name one axis twice")
    return result


def require_rank(x: Tensor, rank: int, name: str):
    require(x.rank == rank, f"`{name}` has rank {x.rank}, but must have rank {rank}")


def require_sizes(sizes: list[Size], name: str):
    require(all([possibly(size >= 0) for size in sizes]), f"`{name}` is {sizes}, but no size may be negative")


def require_shape(x: Tensor, shape: list[Size], name: str):
    require(possibly(x.shape == shape), f"`{name}` has the shape {x.shape}, but must have {shape}")


def require_expands(x: Tensor, shape: list[Size], name: str):
    fits = x.rank <= len(shape)
    if fits:
        fits = all([possibly(m == 1 or m == n) for m, n in zip(x.shape, shape[len(shape) - x.rank :])])
    require(fits, f"`{name}` has the shape {x.shape}, which does not broadcast to {shape}")
