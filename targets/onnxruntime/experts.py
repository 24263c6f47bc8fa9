"""Fuses the gated experts of a mixture. The graph still routes and weighs the rows, so every router fits."""

from popgen.api import DType, Tensor, gradient, rewrite, spec
from popgen.helpers import clong, identical, is_constant, is_weight, made_by, note
from popgen.operatorfactory import op

from ...op_specs.aten.products import grouped_mm
from .heads import permuted
from .rotary import features_of


@spec("_grouped_mm")
def marked_product(a: Tensor, b: Tensor, offsets: Tensor | None) -> Tensor:
    """No rule could tell the product from the loop that computes it."""
    product = grouped_mm(a, b, offsets)
    if offsets is None or a.rank != 2 or b.rank != 3 or a.dtype != DType.float32:
        return product
    return op.ort_grouped_product(product, a, b, op.cast(offsets, DType.int64))


@spec("transformers::grouped_mm_fallback", schema="(Tensor input, Tensor weight, Tensor offs) -> Tensor")
def marked_expert_product(rows, matrices, offsets):
    return marked_product(rows, matrices, offsets)


@gradient(op.ort_grouped_product)
def grouped_product_gradient(grad, y, product, rows, matrices, ends):
    return grad, None, None, None


@rewrite(op.ort_grouped_product, on="any")
def unmarked(product, rows, matrices, ends):
    note("a product of experts is not fused, since it is no part of `down(silu(gate) * up)` on stored weights")
    return product


def gated(x: Tensor) -> Tensor | None:
    """The tensor whose first half is `gate` and whose second is `up`, if `x` is `silu(gate) * up`."""
    factors = made_by(x, op.mul)
    if factors is None or not is_constant(x.shape[1]):
        return None
    width = clong(x.shape[1])
    for active, up in [factors, (factors[1], factors[0])]:
        silu = made_by(active, op.quick_gelu)
        if silu is not None and silu[1] == 1.0:
            first, second = features_of(silu[0], 0, width, 1), features_of(up, width, width, 1)
            if first is not None and second is not None and first is second:
                return first if identical(first.shape, [x.shape[0], 2 * width]) else None
    return None


def is_stored(matrices: Tensor) -> bool:
    turned = made_by(matrices, op.transpose)
    return is_weight(matrices if turned is None else turned[0])


@rewrite(op.ort_grouped_product, stage="fuse", group="experts")
def gated_experts(product, hidden, down, ends):
    halves = gated(hidden)
    inner = made_by(halves, op.ort_grouped_product)
    if inner is None or inner[3] is not ends or not is_stored(inner[2]) or not is_stored(down):
        return None
    _, rows, gate_and_up, _ = inner
    experts, features, width = gate_and_up.shape
    if not identical(down.shape, [experts, width // 2, features]):
        return None
    stacked = op.reshape(permuted(gate_and_up, [0, 2, 1]), [experts, 2, width // 2, features])
    alternating = op.reshape(op.transpose(stacked, [0, 2, 1, 3]), [experts, width, features])
    index = op.unsqueeze(op.range(0, rows.shape[0]), [1])
    is_own = op.cast((index >= op.slice(op.pad(ends, [1, 0]), [0], [experts], [0])) & (index < ends), rows.dtype)
    y = op.ort_mixture_of_experts(rows, is_own, alternating, None, permuted(down, [0, 2, 1]))
    return op.where(index < op.gather(ends, -1), y, 0)
