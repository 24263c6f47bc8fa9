"""Products of vectors and matrices."""

from popgen.api import DType, Scalar, Tensor, convert, expand, forward, spec
from popgen.helpers import (
    as_size,
    assume,
    broadcast_shapes,
    constant,
    dimension,
    is_constant,
    is_number,
    loop,
    possibly,
    provably,
    stacked,
    when,
    wide_type,
    with_shape,
)
from popgen.operatorfactory import op

from .floats import unrounded
from .fourier import fitted
from .tensors import common_type, full, swap_axes, take_at, take_range, with_rank

for name in ["matmul", "mm.default", "bmm.default", "mv", "dot"]:
    convert(name, 2, "matmul")
forward("linalg_matmul", "matmul")
expand("vdot", lambda x, y: op.conj(x) @ y)
expand("_int_mm", lambda x, y: op.matmul_integer(x, y))


@spec("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.rank == 2 and weight.rank == 2:
        return op.gemm(x, weight, bias, transB=True)
    columns = weight if weight.rank == 1 else swap_axes(weight, 0, 1)
    return x @ columns if bias is None else op.cast(unrounded(x) @ unrounded(columns) + unrounded(bias), x.dtype)


@spec("outer", "ger", promote="same")
def outer(x: Tensor, y: Tensor) -> Tensor:
    return op.unsqueeze(x, [1]) * y


def scaled(x: Tensor, factor: Scalar) -> Tensor:
    return x if is_number(factor, 1) else x * constant(factor, x.dtype)


def add_product(x: Tensor, product: Tensor, beta: Scalar, alpha: Scalar) -> Tensor:
    """`beta * x + alpha * product`. Where `beta` is 0, NaN and infinity in `x` are ignored."""
    if is_number(beta, 0):
        return scaled(product, alpha)
    if not is_constant(beta):
        x = op.where(constant(beta, x.dtype) == 0, 0, x)
    return scaled(x, beta) + scaled(product, alpha)


@spec("addmm.default")
def addmm(x, a, b, beta, alpha):
    # Gemm holds its factors as float32, which would cost a float64 product its precision.
    if is_number(beta, 1) and is_number(alpha, 1):
        return op.gemm(a, b, x)
    return add_product(x, a @ b, beta, alpha)


@spec("addmv", "baddbmm.default", widen=True, promote="same")
def add_matmul(x, a, b, beta, alpha):
    return add_product(x, a @ b, beta, alpha)


@spec("addbmm")
def addbmm(x, a, b, beta, alpha):
    wide = wide_type(x.dtype)
    products = op.cast(a, wide) @ op.cast(b, wide)
    if wide == x.dtype:
        return add_product(x, op.reduce_sum(products, [0], keepdims=False), beta, alpha)
    # PyTorch rounds to 16 bits after each product.
    result = add_product(op.cast(x, wide), full(products.shape[1:], 0, wide), beta, 1)
    for i in loop(products.shape[0]):
        result = op.cast(op.cast(result + scaled(take_at(products, 0, i), alpha), x.dtype), wide)
    return op.cast(result, x.dtype)


@spec("addr")
def addr(x, a, b, beta, alpha):
    dtype = common_type([x, a, b])
    x, a, b = [op.cast(one, wide_type(dtype)) for one in [x, a, b]]
    return op.cast(add_product(x, outer(a, b), beta, alpha), dtype)


@spec("linalg_multi_dot", "chain_matmul")
def multi_dot(factors):
    product = factors[0]
    for factor in factors[1:]:
        product = product @ factor
    return product


@spec("linalg_vecdot", widen=True, promote="same")
def vecdot(x, y, dim):
    terms = op.conj(x) * y
    return op.reduce_sum(terms, [dimension(dim, terms)], keepdims=False) if terms.rank else terms


@spec("kron")
def kron(x, y):
    rank, dtype = max(x.rank, y.rank), common_type([x, y])
    x = with_rank(op.cast(x, dtype), rank)
    y = with_rank(op.cast(y, dtype), rank)
    blocks = op.unsqueeze(x, list(range(1, 2 * rank, 2))) * op.unsqueeze(y, list(range(0, 2 * rank, 2)))
    return op.reshape(blocks, [m * n for m, n in zip(x.shape, y.shape)])


def rotated(x: Tensor, axis: int, by: int) -> Tensor:
    return op.gather(x, constant([(i + by) % 3 for i in range(3)], DType.int64), axis=axis)


@spec("linalg_cross", widen=True, promote="same")
def cross_product(x: Tensor, y: Tensor, dim: int) -> Tensor:
    axis = dimension(dim, x)
    return rotated(x, axis, 1) * rotated(y, axis, 2) - rotated(x, axis, 2) * rotated(y, axis, 1)


@spec("cross", widen=True, promote="same")
def cross(x, y, dim):
    if dim is not None:
        return cross_product(x, y, dim)
    # The axis is the first of size 3, which a dynamic size may be in some runs only.
    shape = broadcast_shapes([x.shape, y.shape])
    assume(sum([size == 3 for size in x.shape]) > 0, "an axis has the size 3")
    result = full(shape, 0, x.dtype)
    for axis in reversed(range(x.rank)):
        if provably(x.shape[axis] == 3):
            result = cross_product(x, y, axis)
        elif possibly(x.shape[axis] == 3):
            # No branch, since a compiler of fixed sizes checks the side that does not run too.
            product = fitted(cross_product(fitted(x, axis, 3), fitted(y, axis, 3), axis), axis, shape[axis])
            result = op.where(constant(x.shape[axis] == 3, DType.bool), product, result)
    return with_shape(result, shape)


@spec("_grouped_mm")
def grouped_mm(a: Tensor, b: Tensor, offsets: Tensor | None) -> Tensor:
    """`offsets` holds where each group ends, along the axis that a 2-d operand packs its groups in."""
    if offsets is None:
        return a @ b
    ends = op.cast(offsets, DType.int64)
    bounds = op.pad(ends, [1, 0])
    if a.rank == 3:
        return swap_axes(grouped_rows(swap_axes(b, 0, 1), swap_axes(a, 1, 2), bounds), 0, 1)
    if b.rank == 3:
        return grouped_rows(a, b, bounds)
    for group in loop(ends.shape[0]):
        start = as_size(take_at(bounds, 0, group), natural=True)
        end = as_size(take_at(ends, 0, group), natural=True)
        products = stacked(take_range(a, 1, start, end) @ take_range(b, 0, start, end))
    return products


# Mixtures of experts call this stand-in for `_grouped_mm` while they are traced.
@spec("transformers::grouped_mm_fallback", schema="(Tensor input, Tensor weight, Tensor offs) -> Tensor")
def expert_mm(rows, matrices, offsets):
    return grouped_mm(rows, matrices, offsets)


def grouped_rows(rows: Tensor, matrices: Tensor, bounds: Tensor) -> Tensor:
    """Each run of rows times its own matrix. The matrix of an empty run is never read."""
    result = full([rows.shape[0], matrices.shape[2]], 0, rows.dtype)
    for group in loop(matrices.shape[0]):
        start = as_size(take_at(bounds, 0, group), natural=True)
        end = as_size(take_at(bounds, 0, group + 1), natural=True)
        if when(start < end):
            chosen = op.range(start, end)
            product = op.gather(rows, chosen) @ take_at(matrices, 0, group)
            result = op.scatter_nd(result, op.unsqueeze(chosen, [1]), product)
    return result
