"""Views that keep all elements: new sizes, a new order of axes, broadcasting."""

from math import prod

from popgen.api import Size, Tensor, expand, forward, inverse, require, spec
from popgen.helpers import (
    assume,
    dimension,
    dimension_list,
    guard,
    is_complex,
    is_constant,
    is_floating,
    provably,
)
from popgen.operatorfactory import op

from .tensors import flat, move_axis, numel, permuted, stretched, swap_axes, unpermuted, with_rank

# Copies. A graph has no memory, so only the tracer tells a copy from its source.

for name in ["alias", "clone", "contiguous", "_lazy_clone"]:
    expand(name, lambda x: x)

for name in ["alias", "detach", "view", "squeeze", "unsqueeze", "permute", "transpose", "t", "expand"]:
    forward(f"{name}_copy", name)


@spec("detach")
def detach(x):
    return op.stop_gradient(x) if (is_floating(x) or is_complex(x)) and not is_constant(x) else x


# New sizes


def completed(sizes: list[Size], count: Size) -> list[Size]:
    """`sizes`, with a -1 among them replaced so that they multiply to `count`."""
    given = [size for size in sizes if not provably(size == -1)]
    require(len(sizes) - len(given) <= 1, "only one size can be -1")
    if len(given) == len(sizes):
        return sizes
    require(not provably(prod(given) == 0), "a size of -1 is ambiguous beside a size of 0")
    return [count // prod(given) if provably(size == -1) else size for size in sizes]


def reshaped(x: Tensor, sizes: list[Size]) -> Tensor:
    return op.reshape(x, completed(sizes, numel(x)))


for name in ["view.default", "reshape", "_unsafe_view"]:
    expand(name, lambda x, sizes: reshaped(x, sizes))

expand("_reshape_alias", lambda x, sizes, strides: reshaped(x, sizes))
expand("view_as", lambda x, other: op.reshape(x, other.shape))
expand("reshape_as", lambda x, other: op.reshape(x, other.shape))
expand("ravel", lambda x: flat(x))
expand("unsqueeze", lambda x, dim: op.unsqueeze(x, [dimension(dim, x.rank + 1)]))


@spec("flatten.using_ints")
def flatten(x, start_dim, end_dim):
    first = dimension(start_dim, x)
    last = dimension(end_dim, x)
    require(first <= last, "start_dim cannot come after end_dim")
    return op.reshape(x, x.shape[:first] + [prod(x.shape[first : last + 1])] + x.shape[last + 1 :])


@spec("unflatten.int")
def unflatten(x, dim, sizes):
    axis = dimension(dim, x)
    return op.reshape(x, x.shape[:axis] + completed(sizes, x.shape[axis]) + x.shape[axis + 1 :])


def squeezed(x: Tensor, dims: list[int]) -> Tensor:
    """No `dims` means all. The rank depends on the sizes, so a dynamic one becomes an assumption."""
    axes = [i for i in sorted(dimension_list(x, dims)) if guard(x.shape[i] == 1, f"axis {i} has size 1")]
    return op.squeeze(x, axes) if axes else x


expand("squeeze.default", lambda x: squeezed(x, []))
expand("squeeze.dim", lambda x, dim: squeezed(x, [dim]))
expand("squeeze.dims", lambda x, dims: squeezed(x, dims) if dims else x)


@inverse("alias", "detach", "squeeze", "unsqueeze", "ravel", "flatten.using_ints")
@inverse("view.default", "view_as", "reshape", "reshape_as", "_reshape_alias", "unflatten.int")
def unreshape(base, view):
    return op.reshape(view, base.shape)


# A new order of axes


def permutation(x: Tensor, dims: list[int]) -> list[int]:
    require(len(dims) == x.rank, f"{dims} is no order of {x.rank} axes")
    return dimension_list(x, dims)


def moved_order(x: Tensor, sources: list[int], targets: list[int]) -> list[int]:
    require(len(sources) == len(targets), "source and destination must name as many axes")
    if not sources:
        return list(range(x.rank))
    moved = dimension_list(x, sources)
    places = dimension_list(x, targets)
    order = [axis for axis in range(x.rank) if axis not in moved]
    for place in sorted(places):
        order.insert(place, moved[places.index(place)])
    return order


def reversed_axes(x: Tensor) -> Tensor:
    return permuted(x, list(reversed(range(x.rank))))


def matrix_transpose(x: Tensor) -> Tensor:
    return swap_axes(x, -2, -1) if x.rank > 0 else x


def conjugate_transpose(x: Tensor) -> Tensor:
    return matrix_transpose(op.conj(x) if is_complex(x) else x)


expand("permute", lambda x, dims: permuted(x, permutation(x, dims)))
expand("mT", lambda x: matrix_transpose(x))

for name in ["t", "numpy_T"]:
    expand(name, lambda x: reversed_axes(x))

for name in ["transpose.int", "swapaxes", "swapdims"]:
    expand(name, lambda x, a, b: swap_axes(x, a, b))

for name in ["mH", "matrix_H", "adjoint"]:
    expand(name, lambda x: conjugate_transpose(x))

for name in ["movedim", "moveaxis"]:
    expand(f"{name}.int", lambda x, source, target: move_axis(x, source, target))
    expand(f"{name}.intlist", lambda x, sources, targets: permuted(x, moved_order(x, sources, targets)))


@inverse("permute")
def unpermute(base, view, dims):
    return unpermuted(view, permutation(base, dims))


@inverse("t", "numpy_T")
def unreverse_axes(base, view):
    return reversed_axes(view)


@inverse("mT")
def untranspose_matrix(base, view):
    return matrix_transpose(view)


@inverse("mH", "matrix_H", "adjoint")
def unadjoint(base, view):
    return conjugate_transpose(view)


@inverse("transpose.int", "swapaxes", "swapdims")
def untranspose(base, view, a, b):
    return swap_axes(view, a, b)


@inverse("movedim.int", "moveaxis.int")
def unmove_axis(base, view, source, target):
    return move_axis(view, target, source)


@inverse("movedim.intlist", "moveaxis.intlist")
def unmove_axes(base, view, sources, targets):
    return unpermuted(view, moved_order(base, sources, targets))


# Broadcasting


def expanded(x: Tensor, sizes: list[Size]) -> Tensor:
    """A size of -1 keeps that of `x`."""
    require(len(sizes) >= x.rank, f"a tensor of shape {x.shape} cannot expand to {sizes}")
    return stretched(x, [x.shape[i - len(sizes)] if provably(n == -1) else n for i, n in enumerate(sizes)])


expand("expand", lambda x, sizes, implicit: expanded(x, sizes))
expand("broadcast_to", lambda x, sizes: expanded(x, sizes))
expand("expand_as", lambda x, other: expanded(x, other.shape))


@inverse("expand", "broadcast_to", "expand_as")
def unexpand(base, view):
    assume(with_rank(base, view.rank).shape == view.shape, "a tensor that is written to must not be expanded")
    return op.reshape(view, base.shape)
