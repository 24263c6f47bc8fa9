"""Checks and shape rules of the operators of `popgen.ir.ops` that are ours."""

from popgen.api import DType, Size, Tensor, require, shape_rule, shortcut
from popgen.helpers import broadcast_shapes, elements, has_elements, possibly, provably
from popgen.operatorfactory import op


def natural(shape: list[Size]) -> list[Size]:
    require(possibly(all([size >= 0 for size in shape])), f"`shape` is {shape}, but no size can be negative")
    return shape


@shape_rule("init")
def init_shape(shape, dtype, init_type):
    require(init_type in ["zero", "undef"], f"`init_type` is '{init_type}', but must be 'zero' or 'undef'")
    return natural(shape)


@shape_rule("checked_tile")
def checked_tile_shape(x, repeats):
    require(has_elements(repeats), "`repeats` must be a constant with data")
    require(repeats.dtype == DType.int64, f"`repeats` must be int64, not {repeats.dtype}")
    require(repeats.rank == 1, f"`repeats` must have rank 1, not {repeats.rank}")
    counts = elements(repeats)
    require(
        len(counts) == x.rank, f"`repeats` needs one entry for each of the {x.rank} axes of `x`, but has {len(counts)}"
    )
    for index, count in enumerate(counts):
        require(count >= 1, f"`repeats` has the value {count} at index {index}, but each entry must be at least 1")
    return [size * count for size, count in zip(x.shape, counts)]


@shortcut("checked_tile")
def idle_tile(x, repeats):
    valid = has_elements(repeats) and repeats.dtype == DType.int64 and repeats.rank == 1
    return x if valid and elements(repeats) == [1] * x.rank else None


@shape_rule("variadic_sum", "variadic_mean", "variadic_max", "variadic_min")
def variadic_shape(xs: list[Tensor], version: int):
    for index, x in enumerate(xs):
        alike = version >= 8 or provably(x.shape == xs[0].shape)
        require(
            alike, f"version {version} does not broadcast, but input {index} is {x.shape} and input 0 {xs[0].shape}"
        )
    return broadcast_shapes([x.shape for x in xs])


@shortcut("variadic_sum", "variadic_mean", "variadic_max", "variadic_min")
def only_input(xs):
    return xs[0] if len(xs) == 1 else None


@shape_rule("scaled_normal")
def scaled_normal_shape(shape, dtype):
    require(dtype in [DType.float16, DType.float32], f"`dtype` is {dtype}, but must be float16 or float32")
    return natural(shape)


shortcut("scaled_normal_like")(lambda x, dtype, mean, scale: op.scaled_normal(x.shape, dtype, mean, scale))
