"""Discrete Fourier transforms."""

from math import prod

from popgen.api import DType, Size, Tensor, expand, require, spec
from popgen.helpers import (
    assume,
    clong_list,
    complex_type,
    constant,
    default_float,
    dimension,
    dimension_list,
    float_type,
    is_complex,
    provably,
    real_type,
)
from popgen.operatorfactory import op

from .tensors import along, arange, take_span


def fitted(x: Tensor, axis: int, n: Size) -> Tensor:
    """`x` cut or padded with zeros to the length `n`."""
    if not provably(x.shape[axis] >= n):
        x = op.pad(x, [max(n - x.shape[axis], 0) if side == x.rank + axis else 0 for side in range(2 * x.rank)])
    return take_span(x, axis, 0, n)


def dft(x: Tensor, axis: int, inverse: bool, onesided: bool) -> Tensor:
    """Of a real or complex tensor. The inverse divides by the length."""
    parts = op.view_as_real(x) if is_complex(x) else op.unsqueeze(x, [x.rank])
    return op.view_as_complex(op.dft(parts, None, axis, inverse=inverse, onesided=onesided))


def mirrored(half: Tensor, axis: int, n: Size) -> Tensor:
    """The spectrum of a real signal of length `n`, from its first half."""
    half = fitted(half, axis, n // 2 + 1)
    k = arange(n)
    whole = op.gather(half, op.min(k, n - k), axis=axis)
    return op.where(along(k > n // 2, axis, half.rank), op.conj(whole), whole)


def normalised(x: Tensor, lengths: list[Size], norm: str | None, inverse: bool) -> Tensor:
    """Rescales a transform from the `backward` convention."""
    if norm is None or norm == "backward":
        return x
    require(norm in ["forward", "ortho"], f"`{norm}` is no normalisation")
    n = constant(prod(lengths), real_type(x.dtype))
    factor = op.sqrt(n) if norm == "ortho" else n
    return x * op.cast(factor if inverse else 1 / factor, x.dtype)


def plan(x: Tensor, sizes: list[Size] | None, dims: list[int] | None, halved: bool) -> tuple[list[int], list[Size]]:
    """The axes to transform, with the length of the signal on each. With `halved`, the last holds half a spectrum."""
    axes = dimension_list(x) if sizes is None else list(range(x.rank - len(sizes), x.rank))
    if dims is not None:
        axes = [dimension(dim, x) for dim in dims]
    lengths = [x.shape[axis] for axis in axes]
    if halved:
        lengths[-1] = 2 * (lengths[-1] - 1)
    if sizes is not None:
        lengths = [whole if provably(n == -1) else n for n, whole in zip(sizes, lengths)]
    for n in lengths:
        require(not provably(n <= 0), "a transform needs at least one point")
    return axes, lengths


def transformed(x: Tensor, axes: list[int], lengths: list[Size], inverse: bool) -> Tensor:
    for axis, n in zip(axes, lengths):
        x = dft(fitted(x, axis, n), axis, inverse, False)
    return op.cast(x, complex_type(x.dtype))


def full_transform(
    x: Tensor, sizes: list[Size] | None, dims: list[int] | None, norm: str | None, inverse: bool
) -> Tensor:
    axes, lengths = plan(x, sizes, dims, False)
    return normalised(transformed(op.cast(x, float_type(x.dtype)), axes, lengths, inverse), lengths, norm, inverse)


def from_real(x: Tensor, sizes: list[Size] | None, dims: list[int] | None, norm: str | None, inverse: bool) -> Tensor:
    axes, lengths = plan(x, sizes, dims, False)
    x = dft(fitted(op.cast(x, float_type(x.dtype)), axes[-1], lengths[-1]), axes[-1], False, True)
    if inverse:
        x = op.conj(x) / constant(lengths[-1], x.dtype)
    return normalised(transformed(x, axes[:-1], lengths[:-1], inverse), lengths, norm, inverse)


def to_real(x: Tensor, sizes: list[Size] | None, dims: list[int] | None, norm: str | None, inverse: bool) -> Tensor:
    axes, lengths = plan(x, sizes, dims, True)
    x = transformed(op.cast(x, float_type(x.dtype)), axes[:-1], lengths[:-1], inverse)
    x = dft(mirrored(x, axes[-1], lengths[-1]), axes[-1], inverse, False)
    return normalised(op.real(x), lengths, norm, inverse)


def listed(n: Size | None) -> list[Size]:
    return [-1 if n is None else n]


for name, inverse in [("fft_fft", False), ("fft_ifft", True)]:
    expand(name, lambda x, n, dim, norm: full_transform(x, listed(n), [dim], norm, inverse))
    for suffix in "2n":
        expand(name + suffix, lambda x, sizes, dims, norm: full_transform(x, sizes, dims, norm, inverse))

for name, inverse in [("fft_rfft", False), ("fft_ihfft", True)]:
    expand(name, lambda x, n, dim, norm: from_real(x, listed(n), [dim], norm, inverse))
    for suffix in "2n":
        expand(name + suffix, lambda x, sizes, dims, norm: from_real(x, sizes, dims, norm, inverse))

for name, inverse in [("fft_hfft", False), ("fft_irfft", True)]:
    expand(name, lambda x, n, dim, norm: to_real(x, listed(n), [dim], norm, inverse))
    for suffix in "2n":
        expand(name + suffix, lambda x, sizes, dims, norm: to_real(x, sizes, dims, norm, inverse))


def convention(scaling: int, inverse: bool) -> str:
    """The `norm` of a kernel that divides by nothing (0), by the root of the length (1) or by the length (2)."""
    require(0 <= scaling <= 2, f"{scaling} is no mode of normalisation")
    return "ortho" if scaling == 1 else "backward" if (scaling == 2) == inverse else "forward"


# A decomposed `ExportedProgram` calls these kernels.
@spec("_fft_c2c")
def complex_kernel(x, dims, scaling, forward):
    return full_transform(x, None, clong_list(dims), convention(scaling, not forward), not forward)


@spec("_fft_r2c")
def real_to_complex_kernel(x, dims, scaling, onesided):
    norm = convention(scaling, False)
    return from_real(x, None, dims, norm, False) if onesided else full_transform(x, None, dims, norm, False)


@spec("_fft_c2r")
def complex_to_real_kernel(x, dims, scaling, n):
    return to_real(x, [x.shape[dim] for dim in dims[:-1]] + [n], dims, convention(scaling, True), True)


def centred(x: Tensor, dims: list[int] | None, undo: bool) -> Tensor:
    for axis in dimension_list(x, dims):
        n = x.shape[axis]
        x = op.gather(x, op.mod(arange(n) + (n if undo else n + 1) // 2, max(n, 1)), axis=axis)
    return x


expand("fft_fftshift", lambda x, dims: centred(x, dims, False))
expand("fft_ifftshift", lambda x, dims: centred(x, dims, True))


def frequencies(k: Tensor, n: int, spacing: float, dtype: DType | None) -> Tensor:
    return op.cast(k, default_float() if dtype is None else dtype) * (1 / (n * spacing))


@spec("fft_fftfreq")
def fftfreq(n, spacing, dtype):
    return frequencies(op.where(arange(n) < (n + 1) // 2, arange(n), arange(n) - n), n, spacing, dtype)


@spec("fft_rfftfreq")
def one_sided_frequencies(n, spacing, dtype):
    assume(n >= 0, "the length cannot be negative")
    return frequencies(arange(n // 2 + 1), n, spacing, dtype)
