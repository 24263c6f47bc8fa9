"""Writes and reductions into the places that an index names along one axis."""

from popgen.api import DType, Tensor, expand, require, spec
from popgen.helpers import alpha, assume, constant, dimension, is_integer, tensor_long
from popgen.operatorfactory import op

from .tensors import along, broadcast_to, flat, full, highest, lowest, numel, take_span, with_rank, with_size


def put_elements(x: Tensor, dim: int, index: Tensor, values: Tensor, reduction: str = "none") -> Tensor:
    """As `Tensor.scatter`. `values` is 0-d, or at least as large as `index`."""
    if x.rank == 0:
        return op.reshape(put_elements_along(flat(x), 0, index, values, reduction), [])
    return put_elements_along(x, dimension(dim, x), index, values, reduction)


def put_elements_along(x: Tensor, axis: int, index: Tensor, values: Tensor, reduction: str) -> Tensor:
    index = with_rank(index, 1)
    if index.rank != x.rank:
        assume(numel(index) == 0, "the index must have as many axes as the tensor")
        return x
    for i in range(values.rank):
        assume(index.shape[i] <= values.shape[i] or numel(index) == 0, "the index must not be larger than the source")
        values = take_span(values, i, 0, index.shape[i])
    values = broadcast_to(op.cast(values, x.dtype), index.shape)
    return op.scatter_elements(x, index, values, axis=axis, reduction=reduction)


def put_slices(x: Tensor, dim: int, index: Tensor, values: Tensor, reduction: str = "none") -> Tensor:
    """As `Tensor.index_copy`. `values` broadcasts."""
    rows = with_rank(x, 1)
    axis = dimension(dim, x)
    index = flat(index)
    shape = with_size(rows.shape, axis, index.shape[0])
    values = broadcast_to(op.cast(values, x.dtype), shape)
    if axis == 0:
        rows = op.scatter_nd(rows, op.unsqueeze(tensor_long(index), [1]), values, reduction=reduction)
    else:
        index = broadcast_to(along(index, axis, x.rank), shape)
        rows = op.scatter_elements(rows, index, values, axis=axis, reduction=reduction)
    return op.reshape(rows, x.shape)


def put_flat(x: Tensor, index: Tensor, values: Tensor, reduction: str = "none") -> Tensor:
    """As `Tensor.put`. `values` may be 0-d."""
    return op.reshape(put_slices(flat(x), 0, index, flat(values), reduction), x.shape)


def ir_reduction(reduce: str) -> str:
    if reduce in ["add", "sum", "mean"]:
        return "add"
    if reduce in ["multiply", "prod"]:
        return "mul"
    require(reduce in ["amax", "max", "amin", "min"], f"`{reduce}` is no reduction")
    return "max" if reduce in ["amax", "max"] else "min"


def neutral(reduction: str, dtype: DType) -> Tensor:
    if reduction in ["add", "mul"]:
        return constant(0 if reduction == "add" else 1, dtype)
    return lowest(dtype) if reduction == "max" else highest(dtype)


def reduce_into(put, x, dim, index, values, reduce, include_self):
    """`put` is `put_elements` or `put_slices`."""
    reduction = ir_reduction(reduce)
    start = x if include_self else put(x, dim, index, neutral(reduction, x.dtype), "none")
    total = put(start, dim, index, values, reduction)
    if reduce != "mean":
        return total
    count = put(full(x.shape, 1 if include_self else 0, DType.int64), dim, index, constant(1, DType.int64), "add")
    divisor = op.cast(op.max(count, 1), x.dtype)
    return (total - op.mod(total, divisor)) / divisor if is_integer(x) else total / divisor


expand("scatter.src", lambda x, dim, index, values: put_elements(x, dim, index, values))
expand("scatter.value", lambda x, dim, index, value: put_elements(x, dim, index, constant(value, x.dtype)))
expand("scatter.reduce", lambda x, dim, index, values, how: put_elements(x, dim, index, values, ir_reduction(how)))
expand("scatter_add.default", lambda x, dim, index, values: put_elements(x, dim, index, values, "add"))


@spec("scatter.value_reduce")
def scatter_value(x, dim, index, value, reduce):
    return put_elements(x, dim, index, constant(value, x.dtype), ir_reduction(reduce))


@spec("scatter_reduce.two")
def scatter_reduce(x, dim, index, values, reduce, include_self):
    return reduce_into(put_elements, x, dim, index, values, reduce, include_self)


def fitted(x: Tensor, dim: int, index: Tensor, values: Tensor) -> Tensor:
    """`values`, which PyTorch does not broadcast as `put_slices` would."""
    if values.rank == x.rank and x.rank > 0:
        wanted = with_size(x.shape, dimension(dim, x), numel(index))
        assume(values.shape == wanted, "the source must have one slice of the tensor for each index")
    return values


expand("index_copy.default", lambda x, dim, index, values: put_slices(x, dim, index, fitted(x, dim, index, values)))
expand("index_fill.int_Tensor", lambda x, dim, index, value: put_slices(x, dim, index, value))
expand("index_fill.int_Scalar", lambda x, dim, index, value: put_slices(x, dim, index, constant(value, x.dtype)))
expand("put", lambda x, index, values, accumulate: put_flat(x, index, values, "add" if accumulate else "none"))


@spec("index_add.default")
def index_add(x, dim, index, values, factor):
    scaled = values & constant(factor, x.dtype) if x.dtype == DType.bool else alpha(values, factor)
    return put_slices(x, dim, index, fitted(x, dim, index, scaled), "add")


@spec("index_reduce")
def index_reduce(x, dim, index, values, reduce, include_self):
    return reduce_into(put_slices, x, dim, index, fitted(x, dim, index, values), reduce, include_self)
