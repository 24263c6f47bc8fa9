"""Singular vectors and eigenvectors. Each factorisation is valid, but its signs need not be those that LAPACK picks."""

from popgen.api import Size, Tensor, expand, require, spec
from popgen.helpers import assume, provably, real_type
from popgen.operatorfactory import op

from .householder import q_columns, reflectors, times_q
from .matrices import (
    adjoint,
    column_numbers,
    corner,
    hermitian,
    identity,
    identity_like,
    in_double,
    main_diagonal,
    row_numbers,
    short_side,
)
from .norms import vector_norm
from .spectra import eigenvalues, orthogonalised, singular_values, unit_scale
from .tensors import full


def as_row(values: Tensor) -> Tensor:
    return op.unsqueeze(values, [values.rank - 1])


def scaled_columns(a: Tensor, factors: Tensor) -> Tensor:
    """`a @ diag(factors)`, for real factors."""
    return a * op.cast(as_row(factors), a.dtype)


def take_columns(a: Tensor, order: Tensor) -> Tensor:
    return op.gather_elements(a, op.expand(as_row(order), a.shape), axis=a.rank - 1)


def unit_columns(columns: Tensor, width: Size) -> Tensor:
    """An orthonormal basis that starts with the directions of orthogonal `columns`, of which the last may be 0."""
    packed, taus = reflectors(columns)
    diagonal = op.real(main_diagonal(packed))
    before = [0] * (2 * diagonal.rank - 1)
    flipped = op.pad(diagonal, before + [width - diagonal.shape[-1]]) < 0
    basis = q_columns(packed, taus, width)
    return op.where(as_row(flipped), -basis, basis)


def tall_svd(a: Tensor, width: Size) -> tuple[Tensor, Tensor, Tensor]:
    """U with `width` columns, S and V, for a matrix that has no more columns than rows."""
    n = a.shape[-1]
    scale = unit_scale(a)
    columns, v = orthogonalised(a / op.cast(scale, a.dtype), identity(a.shape[:-2], n, n, a.dtype))
    lengths, order = op.top_k(vector_norm(columns, 2.0, [a.rank - 2], False), n)
    values = lengths * op.squeeze(scale, [a.rank - 1])
    return unit_columns(take_columns(columns, order), width), values, take_columns(v, order)


def svd_after_qr(a: Tensor, complete: bool) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V of any matrix. The many steps of Jacobi's method see only R, however many rows `a` has."""
    m, n, k = a.shape[-2], a.shape[-1], short_side(a)
    packed, taus = reflectors(a)
    v, values, turn = tall_svd(adjoint(op.trilu(corner(packed, k, n))), n if complete else k)
    rest = identity(a.shape[:-2], m, m if complete else k, a.dtype)
    padded = op.pad(turn, [0] * (2 * a.rank - 2) + [m - k, rest.shape[-1] - k])
    inside = (row_numbers(rest) < k) & (column_numbers(rest) < k)
    return times_q(packed, taus, op.where(inside, padded, rest), False), values, v


def precise_svd(a: Tensor, complete: bool) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V of a matrix in double precision."""
    if provably(a.shape[-2] == a.shape[-1]):
        return tall_svd(a, a.shape[-1])
    if provably(a.shape[-2] < a.shape[-1]):
        v, values, u = svd_after_qr(adjoint(a), complete)
        return u, values, v
    return svd_after_qr(a, complete)


def svd(a: Tensor, complete: bool, with_vectors: bool) -> tuple[Tensor, Tensor, Tensor]:
    require(a.rank >= 2, "the input must be a matrix, or a batch of them")
    if not with_vectors:
        return full([0], 0, a.dtype), singular_values(a), full([0], 0, a.dtype)
    u, values, v = precise_svd(in_double(a), complete)
    return op.cast(u, a.dtype), op.cast(values, real_type(a.dtype)), op.cast(adjoint(v), a.dtype)


expand("_linalg_svd", lambda a, complete, with_vectors, driver: svd(a, complete, with_vectors))


@spec("svd.default")
def older_svd(a, reduced, with_vectors):
    """`torch.svd` gives V and not its adjoint, and zeros in place of vectors that are not asked for."""
    u, values, vh = svd(a, not reduced, with_vectors)
    if with_vectors:
        return u, values, adjoint(vh)
    batch, m, n = a.shape[:-2], a.shape[-2], a.shape[-1]
    return full(batch + [m, m], 0, a.dtype), values, full(batch + [n, n], 0, a.dtype)


def precise_eigh(a: Tensor) -> tuple[Tensor, Tensor]:
    """The rising eigenvalues, and the eigenvectors, of a Hermitian matrix in double precision."""
    unit = a / op.cast(unit_scale(a), a.dtype)
    # Shifted well past its spectrum, the matrix has its eigenvectors as singular vectors.
    shift = vector_norm(unit, 2.0, [a.rank - 2, a.rank - 1], True) * 2
    v = orthogonalised(unit + op.cast(shift, a.dtype) * identity_like(a), identity_like(a))[1]
    # Read from `a` itself, an eigenvalue that is exactly 0 or very small is not lost in the shift.
    quotients = op.reduce_sum(op.real(op.conj(v) * (a @ v)), [a.rank - 2], keepdims=False)
    values, order = op.top_k(quotients, a.shape[-1], largest=False)
    return values, take_columns(v, order)


@spec("_linalg_eigh")
def eigh(a, triangle, with_vectors):
    require(a.rank >= 2, "the input must be a matrix, or a batch of them")
    if not with_vectors:
        return eigenvalues(a, triangle), full([0], 0, a.dtype)
    values, v = precise_eigh(in_double(hermitian(a, triangle in ["U", "u"])))
    return op.cast(values, real_type(a.dtype)), op.cast(v, a.dtype)


def from_spectrum(values: Tensor, v: Tensor) -> Tensor:
    """`V diag(values) Vᴴ`, which is exactly Hermitian."""
    a = scaled_columns(v, values) @ adjoint(v)
    return (a + adjoint(a)) / 2


# These two are new in torch 2.14.
@spec("linalg_polar", schema="(Tensor A) -> (Tensor U, Tensor H)")
def polar_factors(a):
    assume(a.shape[-2] >= a.shape[-1], "the matrix has at least as many rows as columns")
    u, values, v = precise_svd(in_double(a), False)
    return op.cast(u @ adjoint(v), a.dtype), op.cast(from_spectrum(values, v), a.dtype)


@spec("linalg_matrix_sqrth", schema="(Tensor self) -> Tensor")
def hermitian_root(a):
    values, v = precise_eigh(in_double(hermitian(a, False)))
    return op.cast(from_spectrum(op.sqrt(op.max(values, 0)), v), a.dtype)
