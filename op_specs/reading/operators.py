"""How `ir.load` reads the ONNX operators that the IR lacks, or has with other operands.

A reading takes a node's inputs by position, and after `*` the attributes that it honours, by name. It may also ask for
`outputs`, their number, and for the `opset` that the file was written for. Any other attribute must have its default.
An optional list is None where its input is left out, but empty where that is an empty tensor.
"""

import math

from popgen._registry import Helper, reading
from popgen.api import DType, Size, Tensor, require
from popgen.helpers import (
    as_ir,
    as_size,
    cfloat,
    clong,
    constant,
    dimension,
    dimension_list,
    has_elements,
    is_constant,
    is_floating,
    is_number,
    provably,
    wide_type,
)
from popgen.operatorfactory import aten, op

data_of, real_part = Helper("data_of"), Helper("real_part")


def spread(items, axes: list[int], others):
    """`others`, which has an item for every axis, with `items` at `axes`."""
    for axis, item in zip(dimension_list(len(others), axes) if axes else [], items, strict=True):
        others[axis] = item
    return others


def unless_empty(items):
    """An empty tensor may stand for an input that is left out."""
    return items if items is not None and items else None


def number(x: Tensor, dtype: DType) -> Tensor:
    return op.cast(op.reshape(x, []), dtype)


# Shapes


@reading("Identity")
def identity(x: Tensor):
    return x


@reading("Shape")
def shape_of(x: Tensor, *, start: int | None, end: int | None):
    return as_ir(x.shape[start:end])


@reading("Size")
def size(x: Tensor):
    return as_ir(math.prod(x.shape))


@reading("Flatten")
def flatten(x: Tensor, *, axis: int):
    return op.reshape(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@reading("Reshape")
def reshape(x: Tensor, shape: list[Size], *, allowzero: bool):
    """A 0 copies a size, and a -1 takes what is left."""
    if not allowzero:
        shape = [old if n == 0 else n for n, old in zip(shape, (x.shape + shape)[: len(shape)], strict=True)]
    others = math.prod([1 if n < 0 else n for n in shape])
    rest = math.prod(x.shape) // (others if any(provably(n < 0) for n in shape) else max(others, 1))
    return op.reshape(x, [rest if n < 0 else n for n in shape])


@reading("Transpose")
def transpose(x: Tensor, *, perm: list[int] | None):
    return op.transpose(x, reversed(range(x.rank)) if perm is None else perm)


@reading("Squeeze")
def squeeze(x: Tensor, axes: list[int] | None):
    return op.squeeze(x, [axis for axis, size in enumerate(x.shape) if clong(size) == 1] if axes is None else axes)


@reading("Slice")
def part(x: Tensor, starts: list[Size], ends: list[Size], axes: list[int] | None, steps: list[int] | None):
    return op.slice(x, starts, ends, range(len(starts)) if axes is None else axes, unless_empty(steps))


@reading("Split")
def split(x: Tensor, split: list[Size] | None, *, axis: int, num_outputs: int | None, outputs: int):
    if split is not None and split:
        return op.split(x, split, axis)
    part = (x.shape[axis] + outputs - 1) // outputs
    return op.split(x, [part] * (outputs - 1) + [x.shape[axis] - part * (outputs - 1)], axis)


@reading("Pad")
def pad(x: Tensor, pads: list[Size], fill: Tensor | None, axes: list[int] | None, *, mode: str):
    if axes is not None and axes:
        none: list[Size] = [0] * x.rank
        pads = spread(pads[: len(axes)], axes, none) + spread(pads[len(axes) :], axes, none)
    if fill is None or provably(math.prod(fill.shape) == 0):
        return op.pad(x, pads, None, mode)
    return op.pad(x, pads, op.reshape(fill, []), mode)


# Factories


@reading("Constant")
def given_constant(
    *,
    value: Tensor | None,
    value_float: float | None,
    value_floats: list[float] | None,
    value_int: int | None,
    value_ints: list[int] | None,
):
    forms = [
        value,
        None if value_float is None else constant(value_float, DType.float32),
        None if value_floats is None else constant(value_floats, DType.float32),
        None if value_int is None else constant(value_int, DType.int64),
        None if value_ints is None else constant(value_ints, DType.int64),
    ]
    given = [form for form in forms if form is not None]
    require(len(given) == 1, "it must hold one dense tensor of numbers")
    return given[0]


@reading("ConstantOfShape")
def constant_of_shape(shape: list[Size], *, value: Tensor | None):
    return op.expand(constant(0, DType.float32) if value is None else op.reshape(value, []), shape)


@reading("Range")
def counted(start: Tensor, limit: Tensor, delta: Tensor):
    """The IR's `range` counts in int64."""
    dtype = start.dtype
    if not is_floating(dtype):
        return op.cast(op.range(as_size(start), as_size(limit), as_size(delta)), dtype)
    start, limit, delta = [number(x, wide_type(dtype)) for x in (start, limit, delta)]
    steps = op.cast(limit - start, DType.float64) / op.cast(delta, DType.float64)
    is_known = is_constant(steps) and math.isfinite(cfloat(steps))
    length = math.ceil(cfloat(steps)) if is_known else as_size(op.cast(op.ceil(steps), DType.int64))
    return op.cast(start + op.cast(op.range(0, length), start.dtype) * delta, dtype)


@reading("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int):
    axis, count = dimension(axis, indices.rank + 1), as_size(op.cast(depth, DType.int64), natural=True)
    classes = op.reshape(op.range(0, count), [count] + [1] * (indices.rank - axis))
    indices = op.cast(indices, DType.int64)
    indices = op.unsqueeze(op.where(indices < 0, indices + count, indices), [axis])
    return op.where(indices == classes, op.gather(values, 1), op.gather(values, 0))


@reading("EyeLike")
def eye_like(x: Tensor, *, k: int, dtype: DType | None):
    rows, columns = x.shape
    return op.cast(
        op.range(0, columns) - op.unsqueeze(op.range(0, rows), [1]) == k, x.dtype if dtype is None else dtype
    )


# Arithmetic


@reading("CastLike")
def cast_like(x: Tensor, like: Tensor):
    return op.cast(x, like.dtype)


@reading("Pow")
def power(a: Tensor, b: Tensor):
    """The result has the dtype of the base, whatever that of the exponent."""
    common = DType.float64 if is_floating(a) or is_floating(b) else DType.int64
    exponents = [real_part(n) for n in data_of(b)] if has_elements(b) else []
    if a.dtype == b.dtype or (exponents and all(0 <= n < 128 and n == int(n) for n in exponents)):
        common = a.dtype
    return op.cast(op.cast(a, common) ** op.cast(b, common), a.dtype)


@reading("Sum")
def total(xs: list[Tensor]):
    return op.variadic_sum(xs)


@reading("Mean")
def mean(xs: list[Tensor]):
    return op.variadic_mean(xs)


for name, of_two, of_many in (("Max", op.max, op.variadic_max), ("Min", op.min, op.variadic_min)):

    @reading(name)
    def extreme(xs: list[Tensor]):
        return of_two(xs[0], xs[1]) if len(xs) == 2 else of_many(xs)


@reading("Einsum")
def einsum(xs: list[Tensor], *, equation: str):
    """PyTorch widens integers only where it sums, which would depend on the sizes."""
    wide = [x if is_floating(x) else op.cast(x, DType.int64) for x in xs]
    return op.cast(aten.einsum(equation, wide), xs[0].dtype)


# Reductions


def reduced_axes(x: Tensor, axes: list[int] | None, noop: bool) -> list[int]:
    """No axes mean all of them, unless the node says otherwise."""
    return axes if axes is not None and axes else [] if noop else range(x.rank)


REDUCTIONS = {"Sum": op.reduce_sum, "Mean": op.reduce_mean, "Prod": op.reduce_prod, "Max": op.reduce_max}
for name, reduce in (REDUCTIONS | {"Min": op.reduce_min, "LogSumExp": op.reduce_log_sum_exp}).items():

    @reading(f"Reduce{name}")
    def reduction(x: Tensor, axes: list[int] | None, *, keepdims: bool, noop_with_empty_axes: bool):
        return reduce(x, reduced_axes(x, axes, noop_with_empty_axes), keepdims)


@reading("ReduceL2")
def norm(x: Tensor, axes: list[int] | None, *, keepdims: bool, noop_with_empty_axes: bool):
    chosen = reduced_axes(x, axes, noop_with_empty_axes)
    return op.reduce_l2(x, chosen, keepdims) if chosen else abs(x)


for name, find in (("ArgMax", op.arg_max), ("ArgMin", op.arg_min)):

    @reading(name)
    def position(x: Tensor, *, axis: int, keepdims: bool, select_last_index: bool):
        if select_last_index:
            return x.shape[axis] - 1 - find(aten.flip(x, [axis]), axis, keepdims)
        return find(x, axis, keepdims)


# Layers


@reading("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int, p: int):
    require(p in (1, 2), f"`p` is {p}, but must be 1 or 2")
    length = op.reduce_sum(abs(x), [axis]) if p == 1 else op.reduce_l2(x, [axis])
    return x / op.where(length == 0, 1, length)


@reading("BatchNormalization")
def batch_norm(x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, var: Tensor, *, epsilon: float, momentum: float):
    """Only training uses the momentum."""
    return op.batch_normalization(x, scale, bias, mean, var, epsilon)


@reading("Dropout")
def dropout(x: Tensor, ratio: Tensor | None, training: Tensor | None, *, seed: int | None, opset: int):
    share = constant(0.5, DType.float32) if ratio is None else number(ratio, DType.float32)
    if training is None or is_number(training, 0) or is_number(share, 0):
        return x, op.expand(constant(1, x.dtype if opset < 10 else DType.bool), x.shape)
    require(seed is None, "the IR's random operators take their seed from the session, not from a node")
    share = op.where(op.reshape(training, []), share, 0)
    kept = op.random_uniform(x.shape, DType.float32) >= share
    return x * op.cast(kept, x.dtype) / op.cast(1 - share, x.dtype), kept


def require_usual(given: list[str] | None, usual: list[str]) -> None:
    """A recurrent layer may name the activations that it has anyway, for one direction or for both."""
    require(given is None or given in (usual, usual * 2), "the IR's operator has no attribute `activations`")


@reading("GRU")
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    h: Tensor | None,
    *,
    hidden_size: int,
    direction: str,
    linear_before_reset: bool,
    activations: list[str] | None,
):
    require_usual(activations, ["Sigmoid", "Tanh"])
    return op.gru(x, w, r, b, lengths, h, hidden_size, direction, linear_before_reset)


@reading("LSTM")
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    h: Tensor | None,
    c: Tensor | None,
    *,
    hidden_size: int,
    direction: str,
    activations: list[str] | None,
):
    require_usual(activations, ["Sigmoid", "Tanh", "Tanh"])
    return op.lstm(x, w, r, b, lengths, h, c, hidden_size, direction)


# Quantisation


def layout(axis: int | None, block_size: int | None) -> tuple[int, int | None]:
    """The first version has no axis, and "no blocks" is written as 0."""
    return 1 if axis is None else axis, None if block_size is None or block_size == 0 else block_size


@reading("QuantizeLinear")
def quantize(x: Tensor, scale: Tensor, zero_point: Tensor, *, axis: int | None, block_size: int | None):
    along, block = layout(axis, block_size)
    return op.quantize_linear(x, scale, zero_point, along, block)


@reading("DequantizeLinear")
def dequantize(x: Tensor, scale: Tensor, zero_point: Tensor | None, *, axis: int | None, block_size: int | None):
    along, block = layout(axis, block_size)
    return op.dequantize_linear(x, scale, zero_point, along, block)
