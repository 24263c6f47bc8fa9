"""Interpolation. A scale that the caller gives, not the ratio of the sizes, decides where PyTorch samples."""

from math import floor, pi

from popgen.api import DType, Size, Tensor, Truth, expand, require
from popgen.helpers import as_size, assume, constant, is_floating, possibly, provably, refuse, wide_type
from popgen.operatorfactory import op

from .tensors import arange


def choose(truth: Truth, a: Tensor, b: Tensor) -> Tensor:
    return op.where(constant(truth, DType.bool), a, b)


def scaled(n: Size, scale: float) -> Size:
    if floor(scale * 1024) == scale * 1024:
        return n * floor(scale * 1024) // 1024
    return as_size(op.cast(constant(n, DType.float64) * scale, DType.int64), natural=True)


def source_step(n: Size, m: Size, scale: float, align_corners: bool, dtype: DType) -> Tensor:
    """How far apart the `m` samples are among the `n` pixels. A scale of 0 stands for none."""
    if align_corners:
        return constant((n - 1) * min(m - 1, 1), dtype) / max(m - 1, 1)
    return constant(1 / scale, dtype) if scale > 0 else constant(n, dtype) / m


def follows_sizes(x: Tensor, sizes: list[Size], scales: list[float]) -> bool:
    """Whether each scale is exactly the ratio of the sizes."""
    for n, m, scale in zip(x.shape[2:], sizes, scales):
        if scale > 0 and not (floor(scale * 1024) == scale * 1024 and provably(n * floor(scale * 1024) == m * 1024)):
            return False
    return True


def whole_factors(x: Tensor, sizes: list[Size]) -> list[float]:
    """The factor of each axis that grows by a whole one. Up to 16, PyTorch's rounding picks no wrong pixel."""
    factors = [1.0, 1.0]
    for n, m in zip(x.shape[2:], sizes):
        factors.extend([float(k) for k in range(1, 17) if provably(n * k == m)][:1])
    return factors


def nearest_pixels(n: Size, m: Size, scale: float, shift: float, dtype: DType, small: Truth) -> Tensor:
    """Rounding decides between two pixels, so round as PyTorch does. It has a second kernel for `small` images."""
    samples = op.cast(arange(m), DType.float64) + shift
    source = samples * op.cast(source_step(n, m, scale, False, dtype), DType.float64)
    if shift > 0:
        source = op.cast(op.cast(source - shift, dtype), DType.float64) + shift
    if possibly(small):
        step = source_step(n, m, scale, False, DType.float32)
        if scale > 0 and shift == 0:
            step = choose(m == n or m == 2 * n, source_step(n, m, 0.0, False, DType.float32), step)
        source = choose(small, samples * op.cast(step, DType.float64), source)
    return op.min(op.cast(op.cast(source, DType.float32), DType.int64), n - 1)


def nearest(x: Tensor, sizes: list[Size], scales: list[float], shift: float) -> Tensor:
    factors = whole_factors(x, sizes)
    if len(factors) == x.rank and follows_sizes(x, sizes, scales):
        return op.resize(x, scales=factors, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    dtype = DType.float64 if x.dtype == DType.float64 else DType.float32
    small = len(sizes) == 2 and sum(sizes) <= 128
    for i, m in enumerate(sizes):
        x = op.gather(x, nearest_pixels(x.shape[2 + i], m, scales[i], shift, dtype, small), axis=2 + i)
    return x


# Filters, as functions of the distance from the sample


def cubic(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return op.where(distance < 1, near, op.where(distance < 2, far, 0))


def lanczos(distance: Tensor) -> Tensor:
    angle = op.max(distance, 1e-10) * pi
    return op.where(distance < 3, op.sin(angle) * op.sin(angle / 3) * 3 / (angle * angle), 0)


def weighted(x: Tensor, axis: int, taps: Tensor, weights: Tensor) -> Tensor:
    """A row of `taps` and `weights` gives one entry along `axis`. Taps past the border repeat it."""
    pixels = op.gather(x, op.clip(taps, 0, x.shape[axis] - 1), axis=axis)
    return op.reduce_sum(pixels * op.unsqueeze(weights, list(range(2, x.rank - axis + 1))), [axis + 1], keepdims=False)


def sampled(x: Tensor, axis: int, m: Size, scale: float, mode: str, align_corners: bool) -> Tensor:
    n = x.shape[axis]
    step = source_step(n, m, scale, align_corners, x.dtype)
    if mode == "linear":
        step = choose(m == n, constant(1, x.dtype), step)
    index = op.unsqueeze(op.cast(arange(m), x.dtype), [1])
    source = index * step if align_corners else (index + 0.5) * step - 0.5
    if mode == "linear":
        source = op.max(source, 0)
    taps = op.floor(source) + constant([0.0, 1.0] if mode == "linear" else [-1.0, 0.0, 1.0, 2.0], x.dtype)
    distance = op.abs(taps - source)
    return weighted(x, axis, op.cast(taps, DType.int64), 1 - distance if mode == "linear" else cubic(distance, -0.75))


def smoothed(x: Tensor, axis: int, m: Size, scale: float, mode: str, align_corners: bool) -> Tensor:
    """With antialiasing, the filter widens as the axis shrinks, and is normalised over the pixels that exist."""
    n = x.shape[axis]
    step = choose(m == n, constant(1, x.dtype), source_step(n, m, scale, align_corners, x.dtype))
    radius = 1 if mode == "linear" else 2 if mode == "cubic" else 3
    stretch = op.max(step, 1)
    index = op.unsqueeze(arange(m), [1])
    centre = (op.cast(index, x.dtype) + 0.5) * step
    # An axis that keeps its size is copied, so a NaN does not reach its neighbours.
    first = choose(m == n, index, op.max(op.cast(centre - stretch * radius + 0.5, DType.int64), 0))
    end = choose(m == n, index + 1, op.min(op.cast(centre + stretch * radius + 0.5, DType.int64), n))
    taps = first + arange(as_size(op.reduce_max(end - first, [0, 1], keepdims=False), natural=True))
    distance = op.abs(op.cast(taps, x.dtype) - centre + 0.5) / stretch
    weights = (
        op.max(1 - distance, 0) if mode == "linear" else cubic(distance, -0.5) if mode == "cubic" else lanczos(distance)
    )
    weights = op.where(taps < end, weights, 0)
    return weighted(x, axis, op.min(taps, end - 1), weights / op.reduce_sum(weights, [1]))


def resized(
    x: Tensor, sizes: list[Size], scales: list[float], mode: str, align_corners: bool, antialias: bool
) -> Tensor:
    require(x.rank == len(sizes) + 2, f"the input needs {len(sizes) + 2} axes")
    if mode in ["nearest", "nearest-exact"]:
        return nearest(x, sizes, scales, 0.0 if mode == "nearest" else 0.5)
    require(is_floating(x), "how PyTorch rounds interpolated integers depends on the processor; cast to float")
    # The IR's operator computes its coordinates in float32.
    if not antialias and x.dtype != DType.float64 and (align_corners or follows_sizes(x, sizes, scales)):
        corners = "align_corners" if align_corners else "half_pixel"
        return op.resize(x, sizes=x.shape[:2] + sizes, mode=mode, coordinate_transformation_mode=corners)
    if antialias:
        sound = sizes[1] > 1 or sizes[0] == 1 or sizes[0] == x.shape[2]
        assume(sound, "the output must be wider than 1, where PyTorch's antialiasing repeats the first row")
    y = op.cast(x, wide_type(x.dtype))
    for i in reversed(range(len(sizes))):
        if antialias:
            y = smoothed(y, 2 + i, sizes[i], scales[i], mode, align_corners)
        else:
            y = sampled(y, 2 + i, sizes[i], scales[i], mode, align_corners)
    return op.cast(y, x.dtype)


def by_size_or_scale(
    x: Tensor, sizes: list[Size] | None, scales: list[float] | None, mode: str, align_corners: bool, antialias: bool
) -> Tensor:
    if sizes is not None:
        require(scales is None, "give either sizes or scales")
        return resized(x, sizes, [0.0] * len(sizes), mode, align_corners, antialias)
    if scales is None:
        refuse("give either sizes or scales")
    return resized(
        x, [scaled(n, scale) for n, scale in zip(x.shape[2:], scales)], scales, mode, align_corners, antialias
    )


def given(scale: float | None) -> float:
    return 0.0 if scale is None else scale


for name, mode in (("upsample_nearest", "nearest"), ("_upsample_nearest_exact", "nearest-exact")):
    expand(f"{name}1d.default", lambda x, size, w: resized(x, size, [given(w)], mode, False, False))
    expand(f"{name}2d.default", lambda x, size, h, w: resized(x, size, [given(h), given(w)], mode, False, False))
    expand(
        f"{name}3d.default",
        lambda x, size, d, h, w: resized(x, size, [given(d), given(h), given(w)], mode, False, False),
    )
    for count in (1, 2, 3):
        expand(f"{name}{count}d.vec", lambda x, size, scales: by_size_or_scale(x, size, scales, mode, False, False))

for name, mode, antialias in (
    ("upsample_bilinear2d", "linear", False),
    ("upsample_bicubic2d", "cubic", False),
    ("_upsample_bilinear2d_aa", "linear", True),
    ("_upsample_bicubic2d_aa", "cubic", True),
    ("_upsample_lanczos2d_aa", "lanczos", True),
):
    expand(
        f"{name}.default", lambda x, size, align, h, w: resized(x, size, [given(h), given(w)], mode, align, antialias)
    )
    expand(f"{name}.vec", lambda x, size, align, scales: by_size_or_scale(x, size, scales, mode, align, antialias))

expand("upsample_linear1d.default", lambda x, size, align, w: resized(x, size, [given(w)], "linear", align, False))
expand(
    "upsample_trilinear3d.default",
    lambda x, size, align, d, h, w: resized(x, size, [given(d), given(h), given(w)], "linear", align, False),
)
for name in ("upsample_linear1d.vec", "upsample_trilinear3d.vec"):
    expand(name, lambda x, size, align, scales: by_size_or_scale(x, size, scales, "linear", align, False))
