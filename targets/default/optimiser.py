"""Workarounds that hide a node from those rewrites of ONNX Runtime's optimiser that would change its result."""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import (
    fact,
    identical,
    is_constant,
    is_floating,
    is_number,
    kept,
    made_by,
    maker,
    node_inputs,
    node_operator,
    node_outputs,
    provably,
    rebuilt,
    tensor_list,
)
from popgen.operatorfactory import op

from ..core.activations import relu

# A rounding error in the input of these can change the output by any amount.
STEPS = [op.floor, op.ceil, op.round, op.sign, op.mod, op.cast, op.is_inf, op.non_zero, op.arg_max, op.arg_min]
STEPS += [op.top_k, op.unique, op.equal, op.less, op.less_or_equal, op.greater, op.greater_or_equal]


def truly_rounded(x: Tensor) -> Tensor:
    wide = op.cast(x, DType.float32)
    return wide if maker(x) == "" else -op.cast(op.cast(-wide, DType.float16), DType.float32)


@rewrite(*STEPS, on="any", dtypes="float16", priority=3)
def does_not_round_float16(*_):
    """ONNX Runtime computes runs of float16 nodes in float32, and rounds only between two casts that the file has."""
    inputs, outputs = tensor_list(node_inputs()), node_outputs()
    if all([maker(x) == "" for x in inputs]) or (node_operator() == "cast" and is_floating(outputs[0])):
        return None
    dtypes = [DType.float32 if y.dtype == DType.float16 else y.dtype for y in outputs]
    results = rebuilt([truly_rounded(x) for x in inputs], dtypes)
    return [op.cast(result, y.dtype) for result, y in zip(results, outputs)]


@rewrite(op.matmul, on="legal", dtypes="float")
def fuses_a_transpose_wrongly_with_a_vector(a, b):
    return op.squeeze(a @ op.unsqueeze(b, [1]), [-1]) if b.rank == 1 and a.rank > 1 else None


@rewrite(op.expand, on="legal")
def is_optimised_away_where_1_becomes_0(x, shape):
    last = range(1, min(x.rank, len(shape)) + 1)
    axes = [-i for i in last if identical(shape[-i], 0) and not identical(x.shape[-i], 0)]
    return op.expand(op.slice(x, [0] * len(axes), [0] * len(axes), axes), shape) if axes else None


@rewrite(op.gather, on="legal")
def takes_any_range_for_a_slice(x, indices, axis):
    """A `Slice` reads a negative bound otherwise than a `Range` does. One of fixed bounds is computed before."""
    stated = made_by(indices, op.identity, op.expand)
    counted = made_by(indices if stated is None else stated[0], op.range)
    if counted is None:
        return None
    bounds = [counted[0], counted[1], counted[2]]
    if all([provably(bound >= 0) for bound in bounds]) or all([is_constant(bound) for bound in bounds]):
        return None
    return kept([x, op.neg(-indices)])


def is_padded(x: Tensor | None) -> bool:
    cast = made_by(x, op.cast)
    return made_by(x if cast is None else cast[0], op.pad) is not None


@rewrite(op.conv, on="legal")
def takes_a_padded_kernel_for_padded_input(x, w, b, *_):
    """A `Pad` is merged into the `Conv` that reads it, even as its kernel. The file then does not load."""
    if not is_padded(w) and not is_padded(b):
        return None
    return kept([x, op.neg(-w) if is_padded(w) else w, op.neg(-b) if b is not None and is_padded(b) else b])


@rewrite(op.relu, on="legal", dtypes=["integer", "float64"])
def cannot_be_fused_with_a_clip(x):
    return relu(x)


@rewrite(op.div, on="legal", priority=1)
def is_fused_wrongly_into_a_product(one, x):
    """`1 / a * b` becomes `b / a`, also for integers, and where the 1 has more axes."""
    if (is_floating(x) and one.rank <= x.rank) or not is_number(one, 1):
        return None
    return op.expand(op.reciprocal(x) if is_floating(x) else op.where(abs(x) == 1, x, 0), one.shape)


def is_one_element(x: Tensor) -> bool:
    return identical(x.shape, [1] * x.rank)


def hidden(number: Tensor, other: Tensor) -> Tensor:
    """A constant of one element, made to depend on the other operand."""
    return op.where(op.is_nan(other), other, number)


def with_hidden(a: Tensor, b: Tensor, kind: str) -> Tensor | None:
    if is_one_element(a) and fact(kind, a):
        return kept([hidden(a, b), b])
    return kept([a, hidden(b, a)]) if is_one_element(b) and fact(kind, b) else None


@rewrite(op.add, op.sub, on="legal", dtypes="float64")
def is_optimised_away_near_0(a, b):
    return with_hidden(a, b, "nearly_0")


@rewrite(op.mul, op.div, on="legal", dtypes="float64")
def is_optimised_away_near_1(a, b):
    return with_hidden(a, b, "nearly_1")


@rewrite(op.mul, on="legal", dtypes="float")
def moves_an_infinite_factor_into_a_product(a, b):
    """A factor beside a `MatMul` moves into it, which gives other NaNs. In float64 the file does not load."""
    return with_hidden(a, b, "infinite")


@rewrite(op.div, on="legal", dtypes="float")
def moves_a_zero_divisor_into_a_product(a, b):
    return kept([a, hidden(b, a)]) if is_one_element(b) and fact("without_inverse", b) else None
