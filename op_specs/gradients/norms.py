"""Gradients of norms and distances, which PyTorch takes as 0 where these have a cusp."""

from math import isinf

from popgen.api import DType, Tensor, gradient
from popgen.helpers import is_complex
from popgen.operatorfactory import op

from ..aten.norms import distances, vector_norm
from ..aten.statistics import root
from ..aten.tensors import swap_axes

gradient(root)(lambda grad, y: op.where(y == 0, 0, grad / (y * 2)))


def slopes(x: Tensor, norms: Tensor, p: float) -> Tensor:
    """`norms` broadcast to `x`. In the infinite norms, each extreme has the whole slope."""
    if p == 2:
        return x * op.cast(op.where(norms == 0, 0, 1 / norms), x.dtype)
    size = op.abs(x)
    direction = x / op.cast(op.where(size == 0, 1, size), x.dtype) if is_complex(x) else op.sign(x)
    if p == 1:
        return direction
    share = (
        op.cast(size == norms, size.dtype)
        if isinf(p)
        else op.where((size == 0) | (norms == 0), 0, (size / norms) ** (p - 1))
    )
    return direction * op.cast(share, x.dtype)


@gradient(vector_norm)
def vector_norm_gradient(grad: Tensor, norms: Tensor, x: Tensor, p: float, axes: list[int]) -> Tensor | None:
    if p == 0:
        return None
    if norms.rank < x.rank:
        grad, norms = op.unsqueeze(grad, sorted(axes)), op.unsqueeze(norms, sorted(axes))
    if isinf(p):
        grad = grad / op.reduce_sum(op.cast(op.abs(x) == norms, grad.dtype), axes)
    return slopes(x, norms, p) * op.cast(grad, x.dtype)


@gradient(distances)
def distances_gradient(grad: Tensor, norms: Tensor, gaps: Tensor, p: float) -> Tensor | None:
    return None if p == 0 else slopes(gaps, op.unsqueeze(norms, [-1]), p) * op.unsqueeze(grad, [-1])


@gradient("cdist")
def cdist_gradient(grad, norms, x, y, p):
    if p == 2:
        # The terms cancel for close points.
        shares = op.cast(op.where(norms == 0, 0, grad / norms), DType.float64)
        x, y, across = op.cast(x, DType.float64), op.cast(y, DType.float64), swap_axes(shares, -1, -2)
        return x * op.reduce_sum(shares, [-1]) - shares @ y, y * op.reduce_sum(across, [-1]) - across @ x
    to_gaps = distances_gradient(grad, norms, op.unsqueeze(x, [-2]) - op.unsqueeze(y, [-3]), p)
    if to_gaps is None:
        return None, None
    return op.reduce_sum(to_gaps, [-2], keepdims=False), -op.reduce_sum(to_gaps, [-3], keepdims=False)
