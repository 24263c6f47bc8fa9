"""Gradients of singular vectors and eigenvectors, and of what is built from them."""

from popgen.api import Size, Tensor, gradient
from popgen.helpers import assume, constant, possibly
from popgen.operatorfactory import op

from ..aten.factors import as_row, precise_eigh, precise_svd, scaled_columns
from ..aten.matrices import (
    adjoint,
    column_numbers,
    failures,
    hermitian,
    identity_like,
    in_double,
    row_numbers,
    transposed,
)
from ..aten.tensors import take_span


def quotient(x: Tensor, divisor: Tensor) -> Tensor:
    """0 / 0 is 0, so that equal or zero values do no harm where the loss does not depend on their vectors."""
    return op.where(x == 0, 0, x * op.cast(1 / divisor, x.dtype))


def skew(a: Tensor) -> Tensor:
    return a - adjoint(a)


def over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])`, with zeros on the diagonal."""
    apart = op.where(row_numbers(x) == column_numbers(x), 0, x)
    return quotient(apart, as_row(values) - transposed(as_row(values)))


def over_sums(x: Tensor, values: Tensor) -> Tensor:
    return quotient(x, as_row(values) + transposed(as_row(values)))


def with_outside(inside: Tensor, grad: Tensor, vectors: Tensor, values: Tensor) -> Tensor:
    """`vectors @ inside`, plus the part of their gradient that points out of the space that they span."""
    tall = vectors.shape[-2] > vectors.shape[-1]
    if not possibly(tall):
        return vectors @ inside
    outside = (grad - vectors @ (adjoint(vectors) @ grad)) * op.cast(constant(tall, values.dtype), grad.dtype)
    return vectors @ inside + quotient(outside, as_row(values))


def without_added(grad: Tensor, k: Size) -> Tensor:
    """As in PyTorch, the vectors that `full_matrices` adds pass no gradient on.

    Where a loss mixes them with the first `k`, the part that is left depends on which vectors were picked.
    """
    first = take_span(grad, -1, 0, k)
    if possibly(grad.shape[-1] > k):
        added = take_span(grad, -1, k, grad.shape[-1] - k)
        alone = failures(first) == 0 or failures(added) == 0
        assume(alone, "the loss does not mix singular vectors with those that `full_matrices=True` adds")
    return first


@gradient(precise_svd)
def svd_gradient(grads, factors, a):
    values, k = factors[1], factors[1].shape[-1]
    u, v = take_span(factors[0], -1, 0, k), take_span(factors[2], -1, 0, k)
    to_u, to_v = without_added(grads[0], k), without_added(grads[2], k)
    left, right = skew(adjoint(u) @ to_u), skew(adjoint(v) @ to_v)
    core = (over_gaps(left + right, values) + over_sums(left - right, values)) / 2
    core = core + scaled_columns(identity_like(core), grads[1])
    result = with_outside(core / 2, to_u, u, values) @ adjoint(v)
    return result + u @ adjoint(with_outside(adjoint(core) / 2, to_v, v, values))


@gradient(precise_eigh)
def eigh_gradient(grads, factors, a):
    values, v = factors
    core = over_gaps(skew(adjoint(v) @ grads[1]) / 2, values)
    return (v @ core + scaled_columns(v, grads[0])) @ adjoint(v)


@gradient("linalg_polar")
def polar_gradient(grads, factors, a):
    """Unlike the singular vectors, both factors stay smooth where singular values are equal."""
    u, values, v = precise_svd(in_double(a), False)
    to_u = in_double(grads[0]) @ v
    to_h = adjoint(v) @ in_double(grads[1] + adjoint(grads[1])) @ v
    core = over_sums(skew(adjoint(u) @ to_u) + adjoint(scaled_columns(to_h, values)), values)
    return with_outside(core, to_u, u, values) @ adjoint(v)


@gradient("linalg_matrix_sqrth")
def hermitian_root_gradient(grad, root, a):
    values, v = precise_eigh(in_double(hermitian(a, False)))
    turned = adjoint(v) @ in_double(grad + adjoint(grad)) @ v / 2
    return v @ over_sums(turned, op.sqrt(op.max(values, 0))) @ adjoint(v)
