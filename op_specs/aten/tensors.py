"""Building blocks for tensors that every family of specs shares. Their axes may be negative."""

from math import inf, prod

from popgen.api import DType, Scalar, Size, Tensor
from popgen.helpers import (
    assume,
    broadcast_shapes,
    constant,
    dimension,
    identical,
    is_floating,
    is_signed,
    promote_types,
    provably,
    with_shape,
)
from popgen.operatorfactory import op

# Slice bounds that lie beyond every size.
LAST = 9223372036854775807
FIRST = -9223372036854775807


def full(shape: list[Size], value: Scalar, dtype: DType) -> Tensor:
    return op.expand(constant(value, dtype), shape)


def full_like(x: Tensor, value: Scalar) -> Tensor:
    return full(x.shape, value, x.dtype)


def common_type(operands: list[Tensor]) -> DType:
    """The result type where PyTorch gives the operands axes first, so that a 0-d one counts like any other."""
    dtype = operands[0].dtype
    for x in operands:
        dtype = promote_types(dtype, x.dtype)
    return dtype


def numel(x: Tensor) -> Size:
    return prod(x.shape)


def arange(n: Size) -> Tensor:
    return with_shape(op.range(0, n, 1), [n])


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A 1-d tensor shaped to broadcast along one axis of a tensor of `rank`."""
    after = rank - 1 - dimension(axis, rank)
    return op.unsqueeze(vector, list(range(1, after + 1))) if after > 0 else vector


def positions(x: Tensor, axis: int) -> Tensor:
    """Each element's position along `axis`, shaped to broadcast against `x`."""
    return along(arange(x.shape[axis]), axis, x.rank)


def with_size(shape: list[Size], axis: int, size: Size) -> list[Size]:
    shape[axis] = size
    return shape


def broadcast_to(x: Tensor, shape: list[Size]) -> Tensor:
    return x if provably(x.shape == shape) else with_shape(op.expand(x, shape), shape)


def require_broadcast(x: Tensor, shape: list[Size]) -> None:
    """ONNX rejects most sizes that do not broadcast to `shape`, but where that has a 1 it keeps the size of `x`."""
    for axis in range(-min(x.rank, len(shape)), 0):
        have, want = x.shape[axis], shape[axis]
        is_known = identical(have, want) or identical(have, 1) or identical(have, max(want, 0))
        if not is_known and not identical(broadcast_shapes([[have], [want]]), [want]):
            assume(want != 1 or have == 1, "only a size of 1 can be broadcast")


def stretched(x: Tensor, shape: list[Size]) -> Tensor:
    """`broadcast_to`, where only the model says that the sizes fit."""
    require_broadcast(x, shape)
    return broadcast_to(x, shape)


def take_range(x: Tensor, axis: int, start: Size, end: Size, step: int = 1) -> Tensor:
    """`x[start:end:step]` along `axis`, with Python's meaning."""
    return op.slice(x, [start], [end], [dimension(axis, x)], [step])


def take_span(x: Tensor, axis: int, start: Size, length: Size) -> Tensor:
    """`length` entries from `start`, which the caller knows to lie within the axis."""
    if provably(length == x.shape[axis]):
        return x
    return with_shape(take_range(x, axis, start, start + length), with_size(x.shape, axis, length))


def take_at(x: Tensor, axis: int, i: Size) -> Tensor:
    """Entry `i` of `axis`, without that axis."""
    return op.gather(x, constant(i, DType.int64), axis=dimension(axis, x))


def permuted(x: Tensor, order: list[int]) -> Tensor:
    return x if order == list(range(x.rank)) else op.transpose(x, perm=order)


def unpermuted(x: Tensor, order: list[int]) -> Tensor:
    """Undoes `permuted`."""
    return permuted(x, [order.index(axis) for axis in range(x.rank)])


def swap_axes(x: Tensor, a: int, b: int) -> Tensor:
    i = dimension(a, x)
    j = dimension(b, x)
    return permuted(x, [j if axis == i else i if axis == j else axis for axis in range(x.rank)])


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    order = [axis for axis in range(x.rank) if axis != dimension(source, x)]
    order.insert(dimension(target, x), dimension(source, x))
    return permuted(x, order[: x.rank])


def flat(x: Tensor) -> Tensor:
    return x if x.rank == 1 else op.reshape(x, [numel(x)])


def with_rank(x: Tensor, rank: int) -> Tensor:
    """`x` with leading axes of size 1, up to `rank` axes."""
    return op.unsqueeze(x, list(range(rank - x.rank))) if x.rank < rank else x


def reverse(x: Tensor, axes: list[int]) -> Tensor:
    wrapped = [dimension(axis, x) for axis in axes]
    if x.rank == 0 or not wrapped:
        return x
    count = len(wrapped)
    return with_shape(op.slice(x, [-1] * count, [FIRST] * count, wrapped, [-1] * count), x.shape)


def largest_integer(dtype: DType) -> int:
    if dtype == DType.bool:
        return 1
    return LAST if dtype.bits == 64 else 2 ** (dtype.bits - 1 if is_signed(dtype) else dtype.bits) - 1


def lowest(dtype: DType) -> Tensor:
    """The value that no other of `dtype` is below."""
    if is_floating(dtype):
        return constant(-inf, dtype)
    return constant(-largest_integer(dtype) - 1 if is_signed(dtype) else 0, dtype)


def highest(dtype: DType) -> Tensor:
    """The value that no other of `dtype` is above."""
    if is_floating(dtype):
        return constant(inf, dtype)
    return constant(-1 if dtype == DType.uint64 else largest_integer(dtype), dtype)


def epsilon(dtype: DType) -> float:
    """As `torch.finfo(dtype).eps`."""
    if dtype in [DType.float64, DType.complex128]:
        return 2.220446049250313e-16
    return 0.0009765625 if dtype == DType.float16 else 0.0078125 if dtype == DType.bfloat16 else 1.1920928955078125e-07


def tiny(dtype: DType) -> float:
    """As `torch.finfo(dtype).tiny`."""
    if dtype in [DType.float64, DType.complex128]:
        return 2.2250738585072014e-308
    return 6.103515625e-05 if dtype == DType.float16 else 1.1754943508222875e-38
