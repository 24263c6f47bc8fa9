"""What the singular values of a matrix determine."""

from math import inf

from popgen.api import DType, Tensor, expand, require, spec
from popgen.helpers import constant, dimension_list, guard, loop, possibly, provably, real_type
from popgen.operatorfactory import op

from .elimination import holds_vectors
from .matrices import adjoint, check_info, failures, hermitian, identity, identity_like, in_double, short_side
from .norms import vector_norm
from .reductions import count
from .statistics import squared_magnitude
from .tensors import arange, epsilon, full, reverse, take_span

# Jacobi's method converges quadratically: sweeps stop once all columns are orthogonal, mostly within ten.
MOST_SWEEPS = 60
ORTHOGONAL = 1e-15


def orthogonalised(a: Tensor, passengers: Tensor) -> tuple[Tensor, Tensor]:
    """`a V` and `passengers V`, for a unitary V that makes the columns of `a` orthogonal (one-sided Jacobi)."""
    n = a.shape[-1]
    down = a.rank - 2
    own = arange(n)
    # Columns that are mere rounding need not be orthogonal, and in a wide matrix they cannot be.
    noise = op.reduce_sum(squared_magnitude(a), [down, down + 1]) * 1e-32
    going = constant(True, DType.bool)
    for _ in loop(MOST_SWEEPS, going):
        turns = constant(0, DType.int64)
        for k in loop(n):
            # All pairs of columns whose numbers add up to k turn at once. Both read the overlap of the first.
            other = op.mod(k - own, max(n, 1))
            partners = op.gather(a, other, axis=down + 1)
            squares = op.reduce_sum(squared_magnitude(a), [down])
            theirs = op.gather(squares, other, axis=down + 1)
            overlap = op.reduce_sum(a * op.conj(partners), [down])
            overlap = op.where(own < other, overlap, op.conj(op.gather(overlap, other, axis=down + 1)))
            skew = op.abs(overlap) > ORTHOGONAL * op.sqrt(squares * theirs)
            active = skew & (own != other) & (op.min(squares, theirs) > noise)
            gap = (theirs - squares) / 2
            reach = op.where(active, op.abs(gap) + op.sqrt(gap * gap + squared_magnitude(overlap)), inf)
            tangent = overlap * op.cast(1 / op.where((gap > 0) | ((gap == 0) & (own < other)), reach, -reach), a.dtype)
            cosine = op.cast(1 / op.sqrt(1 + squared_magnitude(tangent)), a.dtype)
            a = cosine * (a - tangent * partners)
            passengers = cosine * (passengers - tangent * op.gather(passengers, other, axis=down + 1))
            turns = turns + count(active, dimension_list(active), False)
        going = turns > 0
    return a, passengers


def unit_scale(a: Tensor) -> Tensor:
    """A factor that keeps the fourth powers of a matrix within the range of float64."""
    peak = op.reduce_max(op.abs(a), [a.rank - 2, a.rank - 1])
    return op.where(peak > 0, peak, 1)


def precise_singular_values(x: Tensor) -> Tensor:
    """In float64, falling."""
    a = in_double(adjoint(x) if provably(x.shape[-2] < x.shape[-1]) else x)
    scale = unit_scale(a)
    columns = orthogonalised(a / op.cast(scale, a.dtype), take_span(a, -2, 0, 0))[0]
    lengths = op.squeeze(vector_norm(columns, 2.0, [a.rank - 2], True) * scale, [a.rank - 2])
    return op.top_k(lengths, short_side(a), axis=a.rank - 2)[0]


def singular_values(a: Tensor) -> Tensor:
    return op.cast(precise_singular_values(a), real_type(a.dtype))


expand("linalg_svdvals", lambda a, driver: singular_values(a))


@spec("linalg_eigvalsh")
def eigenvalues(x: Tensor, triangle: str) -> Tensor:
    a = in_double(hermitian(x, triangle in ["U", "u"]))
    # Shifted past its spectrum, the matrix has its eigenvalues as singular values.
    shift = vector_norm(a, 2.0, [a.rank - 2, a.rank - 1], True)
    values = precise_singular_values(a + op.cast(shift, a.dtype) * identity_like(a)) - op.squeeze(shift, [a.rank - 1])
    return op.cast(reverse(values, [-1]), real_type(x.dtype))


def cutoff(a: Tensor, values: Tensor, atol: Tensor | None, rtol: Tensor | None) -> Tensor:
    """Along the last axis of `values`: the singular values up to this one count as zero."""
    floor = constant(0, DType.float64) if atol is None else op.cast(atol, DType.float64)
    share = op.where(floor > 0, 0, epsilon(a.dtype) * constant(max(a.shape[-2], a.shape[-1]), DType.float64))
    if rtol is not None:
        share = op.cast(rtol, DType.float64)
    limit = op.max(floor, share * op.reduce_max(values, [values.rank - 1], keepdims=False))
    require(limit.rank < values.rank, "a tolerance cannot have more axes than the batch")
    return op.unsqueeze(limit, [limit.rank])


def optional_tensor(number: float | None) -> Tensor | None:
    return None if number is None else constant(number, DType.float64)


@spec("linalg_matrix_rank.atol_rtol_tensor")
def matrix_rank(a: Tensor, atol: Tensor | None, rtol: Tensor | None, symmetric: bool) -> Tensor:
    values = precise_singular_values(hermitian(a, False) if symmetric else a)
    above = values > cutoff(a, values, atol, rtol)
    return count(above, [above.rank - 1], False)


@spec("linalg_matrix_rank.atol_rtol_float")
def matrix_rank_within(a, atol, rtol, symmetric):
    return matrix_rank(a, optional_tensor(atol), optional_tensor(rtol), symmetric)


expand("linalg_matrix_rank.default", lambda a, tol, h: matrix_rank(a, optional_tensor(tol), optional_tensor(0.0), h))
expand("linalg_matrix_rank.tol_tensor", lambda a, tol, h: matrix_rank(a, tol, optional_tensor(0.0), h))


def precise_pseudo_inverse(x: Tensor, atol: Tensor | None, rtol: Tensor | None, symmetric: bool) -> Tensor:
    """In float64."""
    a = in_double(hermitian(x, False) if symmetric else x)
    scale = unit_scale(a)
    columns, v = orthogonalised(a / op.cast(scale, a.dtype), identity(a.shape[:-2], a.shape[-1], a.shape[-1], a.dtype))
    lengths = vector_norm(columns, 2.0, [a.rank - 2], True)
    values = op.squeeze(lengths * scale, [a.rank - 2])
    kept = op.unsqueeze(values > cutoff(x, values, atol, rtol), [a.rank - 2]) & (lengths > 1e-15)
    return v * op.cast(1 / op.where(kept, lengths * lengths * scale, inf), a.dtype) @ adjoint(columns)


@spec("linalg_pinv.atol_rtol_tensor")
def pseudo_inverse(a, atol, rtol, symmetric):
    return op.cast(precise_pseudo_inverse(a, atol, rtol, symmetric), a.dtype)


def residuals_of(a: Tensor, errors: Tensor, rank: Tensor) -> Tensor:
    """PyTorch gives them for overdetermined systems of full rank, and else an empty vector."""
    residuals = op.reduce_sum(squared_magnitude(errors), [errors.rank - 2], keepdims=False)
    tall = a.shape[-2] > a.shape[-1]
    if residuals.rank == 1 and possibly(tall):
        return take_span(residuals, 0, 0, residuals.shape[0] * tall * (failures(a.shape[-1] - rank) == 0))
    if not guard(tall, "the system is overdetermined"):
        return full([0], 0, residuals.dtype)
    check_info(a.shape[-1] - rank, "each matrix has full rank, without which there are no residuals")
    return residuals


@spec("linalg_lstsq")
def least_squares(a, b, rcond, driver):
    method = "gelsy" if driver is None else driver
    require(rcond is None or rcond < 1 or method == "gels", "`rcond` must be below 1, where LAPACK's drivers agree")
    # `gels` takes the matrix to have full rank.
    rtol = optional_tensor(0.0 if method == "gels" else rcond)
    vectors = holds_vectors(b, a)
    targets = in_double(op.unsqueeze(b, [b.rank]) if vectors else b)
    x = precise_pseudo_inverse(a, None, rtol, False) @ targets
    rank = full([0], 0, DType.int64) if method == "gels" else matrix_rank(a, None, rtol, False)
    values = singular_values(a) if method in ["gelsd", "gelss"] else full([0], 0, real_type(a.dtype))
    residuals = full([0], 0, real_type(a.dtype))
    if method != "gelsy":
        residuals = op.cast(residuals_of(a, in_double(a) @ x - targets, rank), residuals.dtype)
    solution = op.cast(op.squeeze(x, [x.rank - 1]) if vectors else x, a.dtype)
    return solution, residuals, rank, op.stop_gradient(values)
