"""Differences, derivatives and integrals of sampled functions."""

from popgen.api import DType, Scalar, Tensor, expand, require, spec
from popgen.helpers import constant, dimension, float_type
from popgen.operatorfactory import op

from .reductions import one_axis
from .tensors import along, common_type, take_range, with_rank


def earlier(x: Tensor, axis: int) -> Tensor:
    return take_range(x, axis, 0, max(x.shape[axis] - 1, 0))


def later(x: Tensor, axis: int) -> Tensor:
    return take_range(x, axis, min(x.shape[axis], 1), x.shape[axis])


def differences(x: Tensor, axis: int) -> Tensor:
    return later(x, axis) ^ earlier(x, axis) if x.dtype == DType.bool else later(x, axis) - earlier(x, axis)


@spec("diff", promote="same")
def diff(x, n, dim, before, after):
    axis = dimension(dim, x)
    if n > 0 and before is not None:
        x = op.concat([before, x], axis=axis)
    if n > 0 and after is not None:
        x = op.concat([x, after], axis=axis)
    for _ in range(n):
        x = differences(x, axis)
    return x


def areas(y: Tensor, x: Tensor, axis: int) -> Tensor:
    """Of the trapezoids under `y`, sampled at `x`."""
    x = with_rank(along(x, axis, y.rank) if x.rank == 1 else x, y.rank)
    return (earlier(y, axis) + later(y, axis)) * differences(x, axis) / 2


def even_areas(y: Tensor, dx: Scalar, axis: int) -> Tensor:
    return (earlier(y, axis) + later(y, axis)) * (constant(dx, y.dtype) / 2)


@spec("trapezoid.x", "trapz.x", promote="float", widen=True)
def trapezoid(y, x, dim):
    axis = dimension(dim, y)
    return op.reduce_sum(areas(y, x, axis), [axis], keepdims=False)


@spec("trapezoid.dx", "trapz.dx", promote="float", widen=True)
def even_trapezoid(y, dx, dim):
    axis = dimension(dim, y)
    return op.reduce_sum(even_areas(y, dx, axis), [axis], keepdims=False)


@spec("cumulative_trapezoid.x", promote="float", widen=True)
def cumulative_trapezoid(y, x, dim):
    axis = dimension(dim, y)
    return op.cum_sum(areas(y, x, axis), axis)


@spec("cumulative_trapezoid.dx", promote="float", widen=True)
def even_cumulative_trapezoid(y, dx, dim):
    axis = dimension(dim, y)
    return op.cum_sum(even_areas(y, dx, axis), axis)


def derivative(slopes: Tensor, steps: Tensor, axis: int, edge_order: int) -> Tensor:
    """At each sample, that of the parabola through its neighbours; `slopes` and `steps` lie between the samples."""
    require(edge_order in [1, 2], "edge_order must be 1 or 2")
    n = slopes.shape[axis]
    bends = differences(slopes, axis) / (earlier(steps, axis) + later(steps, axis))
    first = take_range(slopes, axis, 0, 1)
    last = take_range(slopes, axis, n - 1, n)
    if edge_order == 2:
        first = first - take_range(bends, axis, 0, 1) * take_range(steps, axis, 0, 1)
        last = last + take_range(bends, axis, n - 2, n - 1) * take_range(steps, axis, n - 1, n)
    return op.concat([first, earlier(slopes, axis) + bends * earlier(steps, axis), last], axis=axis)


def even_derivative(y: Tensor, step: Scalar, axis: int, edge_order: int) -> Tensor:
    require(edge_order in [1, 2], "edge_order must be 1 or 2")
    n = y.shape[axis]
    first = take_range(y, axis, 1, 2) - take_range(y, axis, 0, 1)
    last = take_range(y, axis, n - 1, n) - take_range(y, axis, n - 2, n - 1)
    middle = (take_range(y, axis, 2, n) - take_range(y, axis, 0, n - 2)) / 2
    if edge_order == 2:
        first = 2 * first - take_range(middle, axis, 0, 1)
        last = 2 * last - take_range(middle, axis, n - 3, n - 2)
    return op.concat([first, middle, last], axis=axis) / constant(step, y.dtype)


@spec("gradient.scalarrayarray", promote="float")
def even_gradient(y: Tensor, steps: list[Scalar], dims: list[int], edge_order: int) -> list[Tensor]:
    return [even_derivative(y, step, dimension(dim, y), edge_order) for step, dim in zip(steps, dims)]


@spec("gradient.scalarrayint", promote="float")
def even_gradient_along(y, steps, dim, edge_order):
    return even_gradient(y, steps, one_axis(y, dim), edge_order)


@spec("gradient.scalararray", promote="float")
def uniform_gradient(y: Tensor, step: Scalar, dims: list[int], edge_order: int) -> list[Tensor]:
    return even_gradient(y, [step] * len(dims), dims, edge_order)


@spec("gradient.scalarint", promote="float")
def uniform_gradient_along(y, step, dim, edge_order):
    if step is None:
        return uniform_gradient(y, 1, one_axis(y, dim), edge_order)
    return uniform_gradient(y, step, one_axis(y, dim), edge_order)


expand("gradient.array", lambda y, dims, order: uniform_gradient(y, 1, dims, order), promote="float")


def sampled_derivative(y: Tensor, x: Tensor, axis: int, edge_order: int) -> Tensor:
    dtype = float_type(common_type([y, x]))
    y, x = op.cast(y, dtype), op.cast(x, dtype)
    steps = differences(with_rank(along(x, axis, y.rank), y.rank), axis)
    return derivative(differences(y, axis) / steps, steps, axis, edge_order)


@spec("gradient.tensorarray")
def gradient(y: Tensor, coordinates: list[Tensor], dims: list[int], edge_order: int) -> list[Tensor]:
    return [sampled_derivative(y, x, dimension(dim, y), edge_order) for x, dim in zip(coordinates, dims)]


@spec("gradient.tensorarrayint")
def gradient_along(y, coordinates, dim, edge_order):
    return gradient(y, coordinates, one_axis(y, dim), edge_order)
