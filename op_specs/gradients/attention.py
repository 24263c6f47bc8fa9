"""The gradient of the IR's attention, which computes the weights again."""

from popgen.api import DType, Tensor, gradient
from popgen.helpers import constant, provably
from popgen.operatorfactory import op

from ..aten.attention import attention_scores, safe_softmax, shared_heads
from ..aten.tensors import swap_axes


def over_groups(grad: Tensor, x: Tensor) -> Tensor:
    """Sums over the query heads that share a head of `x`."""
    if provably(grad.shape[1] == x.shape[1]):
        return grad
    groups = op.reshape(grad, x.shape[:2] + [grad.shape[1] // x.shape[1]] + x.shape[2:])
    return op.reduce_sum(groups, [2], keepdims=False)


@gradient(op.attention)
def attention_gradient(grad, y, q, k, v, mask, is_causal, scale):
    keys, values = (k, v) if provably(q.shape[1] == k.shape[1]) else (shared_heads(k, q), shared_heads(v, q))
    scores = attention_scores(q, keys, mask, is_causal, scale)
    weights = op.softmax(scores) if mask is None else safe_softmax(scores, -1)
    dtype = scores.dtype
    grad = op.cast(grad, dtype)
    to_weights = grad @ swap_axes(op.cast(values, dtype), 2, 3)
    to_scores = weights * (to_weights - op.reduce_sum(grad * op.cast(y, dtype), [3]))
    factor = op.reciprocal(op.sqrt(constant(q.shape[3], dtype))) if scale is None else constant(scale, dtype)
    to_q = to_scores @ op.cast(keys, dtype) * factor
    to_k = swap_axes(to_scores, 2, 3) @ (op.cast(q, dtype) * factor)
    to_mask = None if mask is None or mask.dtype == DType.bool else to_scores
    return to_q, over_groups(to_k, k), over_groups(swap_axes(weights, 2, 3) @ grad, v), to_mask
