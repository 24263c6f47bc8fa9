"""Gradients of matrix functions in closed form, since their algorithms read one triangle or skip needless steps."""

from popgen.api import DType, Tensor, gradient
from popgen.helpers import assume
from popgen.operatorfactory import op

from ..aten.elimination import invert
from ..aten.householder import q_columns, reflectors
from ..aten.matrices import adjoint, corner, hermitian, identity, in_double, short_side
from ..aten.spectra import eigenvalues, orthogonalised, precise_pseudo_inverse, precise_singular_values, unit_scale
from ..aten.tensors import full_like, take_span
from ..aten.triangular import cholesky_solve, substitute

gradient(hermitian)(lambda grad: (grad + adjoint(grad)) / 2)
gradient(op.det)(lambda grad, y, x: op.unsqueeze(grad * op.conj(y), [-2, -1]) * adjoint(invert(x, False)[0]))


@gradient(cholesky_solve)
def cholesky_solve_gradient(grad, x, b, factor, upper):
    to_b = cholesky_solve(grad, factor, upper)
    change = to_b @ adjoint(x)
    change = -(change + adjoint(change))
    return to_b, factor @ change if upper else change @ factor


def rotated(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`a V` with orthogonal columns, up to a factor; their lengths as a row; and the unitary V."""
    n = a.shape[-1]
    columns, v = orthogonalised(a / op.cast(unit_scale(a), a.dtype), identity(a.shape[:-2], n, n, a.dtype))
    return columns, op.reduce_l2(op.abs(columns), [a.rank - 2]), v


def by_length(grad: Tensor, lengths: Tensor, falling: bool) -> Tensor:
    """Gives each column the entry of `grad` for its rank."""
    order = op.top_k(lengths, grad.shape[-1], largest=falling)[1]
    return op.scatter_elements(full_like(lengths, 0), order, op.unsqueeze(op.cast(grad, DType.float64), [-2]), -1)


@gradient(precise_singular_values)
def singular_values_gradient(grad, values, x):
    """A singular value of 0 is a cusp. LAPACK gives a matrix of zeros the singular vectors of the identity."""
    is_zero = op.reduce_max(op.abs(x), [x.rank - 2, x.rank - 1]) == 0
    columns, lengths, v = rotated(in_double(op.where(is_zero, identity([], x.shape[-2], x.shape[-1], x.dtype), x)))
    shares = op.where(lengths > 1e-15, by_length(grad, lengths, True) / lengths, 0)
    return columns * op.cast(shares, v.dtype) @ adjoint(v)


@gradient(eigenvalues)
def eigenvalues_gradient(grad, values, x, triangle):
    a = in_double(hermitian(x, triangle in ["U", "u"]))
    # Shifted well past its spectrum, the matrix has its eigenvectors as singular vectors.
    shift = op.reduce_l2(op.abs(a), [a.rank - 2, a.rank - 1]) * 2
    _, lengths, v = rotated(a + op.cast(shift, a.dtype) * identity([], a.shape[-1], a.shape[-1], a.dtype))
    return v * op.cast(by_length(grad, lengths, False), v.dtype) @ adjoint(v)


@gradient(precise_pseudo_inverse)
def pseudo_inverse_gradient(grad, inverse, x):
    """Golub and Pereyra's formula, for a rank that stays the same."""
    a, back, grad_back = in_double(x), adjoint(inverse), adjoint(grad)
    left, right = grad_back @ inverse @ back, back @ inverse @ grad_back
    return left - a @ (inverse @ left) + right - right @ inverse @ a - back @ grad @ back, None, None


@gradient("linalg_qr")
def qr_gradient(grads, factors, a, mode):
    m, n, k = a.shape[-2], a.shape[-1], short_side(a)
    to_q, to_r = grads[0], corner(grads[1], k, n)
    q, r = factors[0], corner(factors[1], k, k)
    if mode == "r":
        packed, taus = reflectors(a)
        q = q_columns(packed, taus, k)
        to_q = full_like(q, 0)
    elif mode == "complete":
        assume(m <= n, "the complete Q of a tall matrix is not unique, so it has no gradient")
        q, to_q = corner(q, m, k), corner(to_q, m, k)
    # The columns past the square only pass through Q.
    to_rest = take_span(to_r, -1, k, n - k)
    to_q = to_q + take_span(a, -1, k, n - k) @ adjoint(to_rest)
    turn = corner(to_r, k, k) @ adjoint(r) - adjoint(q) @ to_q
    to_square = adjoint(substitute(r, adjoint(to_q + q @ hermitian(turn, True)), True, False))
    return op.concat([to_square, q @ to_rest], -1)
