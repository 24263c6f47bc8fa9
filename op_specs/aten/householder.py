"""QR factors by Householder reflections, with LAPACK's signs."""

from popgen.api import DType, Size, Tensor, expand, require, spec
from popgen.helpers import is_complex, loop
from popgen.operatorfactory import op

from .matrices import adjoint, column, column_numbers, corner, identity, row, row_numbers, short_side
from .tensors import arange, full


def reflected(x: Tensor, packed: Tensor, k: Size, tau: Tensor) -> Tensor:
    """`(I - tau v vᴴ) x`, where `v` is 1 in row `k`, and below that the column `packed`."""
    rows = row_numbers(packed)
    v = op.where(rows > k, packed, op.cast(rows == k, x.dtype))
    return x - (tau * v) * (adjoint(v) @ x)


@spec("geqrf")
def reflectors(a: Tensor) -> tuple[Tensor, Tensor]:
    """R with the reflectors below its diagonal, and the `tau` of each."""
    rows = row_numbers(a)
    columns = column_numbers(a)
    steps = arange(short_side(a))
    taus = full(a.shape[:-2] + [short_side(a)], 0, a.dtype)
    for k in loop(short_side(a)):
        x = column(a, k)
        head = row(x, k)
        sizes = op.cast(op.where(rows >= k, op.abs(x), 0), DType.float64)
        tail = op.reduce_sum(op.where(rows > k, sizes, 0), [a.rank - 2])
        # In this unit, the squares neither overflow nor vanish.
        unit = op.stop_gradient(op.clip(op.reduce_sum(sizes, [a.rank - 2]), 1e-300, 1e300))
        length = op.cast(op.reduce_l2(sizes / unit, [a.rank - 2]) * unit, a.dtype)
        idle = (tail == 0) & (op.imag(head) == 0) if is_complex(a) else tail == 0
        # MKL, which PyTorch calls, takes -0.0 for positive.
        beta = op.where(idle, head, op.where(op.real(head) < 0, length, -length))
        tau = (beta - head) / op.where(idle, 1, beta)
        packed = op.where(rows > k, x / op.where(idle, 1, head - beta), op.where(rows == k, beta, x))
        a = op.where(columns > k, reflected(a, packed, k, op.conj(tau)), op.where(columns == k, packed, a))
        taus = op.where(steps == k, op.squeeze(tau, [a.rank - 1]), taus)
    return a, taus


def times_q(packed: Tensor, taus: Tensor, x: Tensor, adjoined: bool) -> Tensor:
    """`Q x`, or with `adjoined` `Qᴴ x`."""
    n = taus.shape[-1]
    factors = op.unsqueeze(op.conj(taus) if adjoined else taus, [taus.rank])
    for step in loop(n):
        k = step if adjoined else n - 1 - step
        x = reflected(x, column(packed, k), k, row(factors, k))
    return x


def q_columns(packed: Tensor, taus: Tensor, width: Size) -> Tensor:
    return times_q(packed, taus, identity(packed.shape[:-2], packed.shape[-2], width, packed.dtype), False)


expand("linalg_householder_product", lambda packed, taus: q_columns(packed, taus, packed.shape[-1]))


@spec("ormqr")
def ormqr(packed, taus, x, left, transpose):
    return times_q(packed, taus, x, transpose) if left else adjoint(times_q(packed, taus, adjoint(x), not transpose))


@spec("linalg_qr")
def qr(a, mode):
    require(mode in ["reduced", "complete", "r"], f"`{mode}` is no mode of QR")
    packed, taus = reflectors(a)
    n = a.shape[-2] if mode == "complete" else short_side(a)
    return full([0], 0, a.dtype) if mode == "r" else q_columns(packed, taus, n), op.trilu(
        corner(packed, n, a.shape[-1])
    )
