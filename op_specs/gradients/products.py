"""Gradients of the IR's matrix products."""

from math import prod

from popgen.api import Tensor, gradient
from popgen.operatorfactory import op

from ..aten.tensors import swap_axes
from .elementwise import conjugate


def adjoint(x: Tensor) -> Tensor:
    return conjugate(swap_axes(x, -1, -2))


def rows(x: Tensor) -> Tensor:
    """All leading axes as one."""
    return op.reshape(x, [prod(x.shape[:-1]), x.shape[-1]])


@gradient(op.matmul)
def matmul_gradient(grad, y, a, b):
    left = op.unsqueeze(a, [0]) if a.rank == 1 else a
    right = op.unsqueeze(b, [1]) if b.rank == 1 else b
    if b.rank == 1:
        grad = op.unsqueeze(grad, [grad.rank])
    if a.rank == 1:
        grad = op.unsqueeze(grad, [grad.rank - 1])
    # A weight's gradient sums over the batch, which one product does without a copy of the weight for each entry.
    to_b = adjoint(rows(left)) @ rows(grad) if right.rank == 2 else adjoint(left) @ grad
    return grad @ adjoint(right), op.squeeze(to_b, [to_b.rank - 1]) if b.rank == 1 else to_b


@gradient(op.gemm)
def gemm_gradient(grad, y, a, b, c, alpha, beta, trans_a, trans_b):
    a = conjugate(a)
    b = conjugate(b)
    if trans_a:
        to_a = op.gemm(b, grad, alpha=alpha, transA=trans_b, transB=True)
    else:
        to_a = op.gemm(grad, b, alpha=alpha, transB=not trans_b)
    if trans_b:
        to_b = op.gemm(grad, a, alpha=alpha, transA=True, transB=trans_a)
    else:
        to_b = op.gemm(a, grad, alpha=alpha, transA=not trans_a)
    return to_a, to_b, grad if beta == 1 else grad * beta
