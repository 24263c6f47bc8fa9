"""Rules of the operators that move data by position."""

from math import prod

from popgen.api import Size, require, shape_rule, shortcut
from popgen.helpers import broadcast_shapes, is_constant, is_floating, is_integer, possibly, provably

from .checks import require_rank, require_sizes, wrapped, wrapped_all

FAR = 2**62  # A slice bound this large is past every size, and arithmetic on it could overflow.


@shortcut("cast", "bitcast")
def same_dtype(x, to):
    return x if x.dtype == to else None


@shape_rule("bitcast")
def bitcast_shape(x, to):
    require(is_integer(to) or is_floating(to), f"`to` is {to}, but must be an integer or a float")
    require(x.dtype.bits == to.bits, f"`x` is {x.dtype}, which does not have the width of {to}")
    return x.shape


@shape_rule("shape")
def shape_shape(x, start, end):
    return [len(x.shape[start:] if end is None else x.shape[start:end])]


@shape_rule("reshape")
def reshape_shape(x, shape, allowzero):
    require(allowzero, "a size of 0 always means 0")
    given = [size for size in shape if not provably(size == -1)]
    require_sizes(given, "shape")
    require(len(given) + 1 >= len(shape), "only one size can be -1")
    total = prod(x.shape)
    known = prod(given)
    if len(given) == len(shape):
        fits = possibly(total == known)
    else:
        fits = possibly(known > 0) and possibly(total % known == 0)
    require(fits, f"`x` has the shape {x.shape}, which cannot become {shape}")
    return [total // known if provably(size == -1) else size for size in shape]


@shortcut("reshape")
def same_shape(x, shape, allowzero):
    return x if len(shape) == x.rank and provably(reshape_shape(x, shape, allowzero) == x.shape) else None


@shape_rule("squeeze")
def squeeze_shape(x, axes):
    gone = wrapped_all(axes, x.rank)
    for axis in gone:
        require(possibly(x.shape[axis] == 1), f"axis {axis} of `x` has the size {x.shape[axis]}, not 1")
    return [size for axis, size in enumerate(x.shape) if axis not in gone]


@shape_rule("unsqueeze")
def unsqueeze_shape(x, axes):
    shape = x.shape
    for axis in sorted(wrapped_all(axes, x.rank + len(axes))):
        shape.insert(axis, 1)
    return shape


@shortcut("squeeze", "unsqueeze")
def no_axes(x, axes):
    return None if axes else x


@shape_rule("transpose")
def transpose_shape(x, perm):
    require(sorted(perm) == list(range(x.rank)), f"`perm` is {perm}, which does not order {x.rank} axes")
    return [x.shape[axis] for axis in perm]


@shortcut("transpose")
def same_order(x, perm):
    return x if perm == list(range(x.rank)) else None


@shape_rule("expand")
def expand_shape(x, shape):
    require_sizes(shape, "shape")
    return broadcast_shapes([x.shape, shape])


@shortcut("expand")
def large_enough(x, shape):
    return x if provably(expand_shape(x, shape) == x.shape) else None


@shape_rule("tile")
def tile_shape(x, repeats):
    require(len(repeats) == x.rank, f"`repeats` has {len(repeats)} items, but `x` has rank {x.rank}")
    require_sizes(repeats, "repeats")
    return [size * count for size, count in zip(x.shape, repeats)]


@shortcut("tile")
def once(x, repeats):
    return x if len(repeats) == x.rank and all([provably(count == 1) for count in repeats]) else None


@shape_rule("concat")
def concat_shape(xs, axis):
    require(len(xs) > 0, "`xs` is empty")
    shape = xs[0].shape
    axis = wrapped(axis, len(shape))
    for x in xs[1:]:
        require_rank(x, len(shape), "xs")
        for i, size in enumerate(x.shape):
            require(i == axis or possibly(size == shape[i]), f"`xs` differ in axis {i}: {shape[i]} and {size}")
            if is_constant(size):
                shape[i] = size
    shape[axis] = sum([x.shape[axis] for x in xs])
    return shape


@shortcut("concat")
def only_one(xs):
    return xs[0] if len(xs) == 1 else None


@shape_rule("split")
def split_shapes(x, split, axis):
    axis = wrapped(axis, x.rank)
    require(len(split) > 0, "`split` is empty")
    require_sizes(split, "split")
    require(possibly(sum(split) == x.shape[axis]), f"`split` is {split}, which does not add up to {x.shape[axis]}")
    return [x.shape[:axis] + [size] + x.shape[axis + 1 :] for size in split]


def clamped(bound: Size, size: Size, low: Size, high: Size) -> Size:
    """A slice's bound as a position from `low`, which is 0 or -1, to `high`, which is `size` or one less."""
    if provably(bound >= FAR):
        return high
    if provably(bound <= -FAR):
        return min(low, high)
    if provably(bound >= 0):
        return min(bound, high)
    from_end = min(max(bound + size, low), high)
    if provably(bound == -size):
        return from_end  # Also where both are 0.
    return from_end if bound < 0 else min(bound, high)


def slice_length(size: Size, start: Size, end: Size, step: int) -> Size:
    require(step != 0, "a step cannot be zero")
    if step > 0:
        span = clamped(end, size, 0, size) - clamped(start, size, 0, size)
    else:
        span = clamped(start, size, 0, size - 1) - clamped(end, size, -1, size - 1)
    return (max(span, 0) - 1) // abs(step) + 1


@shape_rule("slice")
def slice_shape(x, starts, ends, axes, steps):
    strides = [1] * len(axes) if steps is None else steps
    for count in [len(starts), len(ends), len(strides)]:
        require(count == len(axes), "`starts`, `ends`, `axes` and `steps` must be of one length")
    shape = x.shape
    for i, axis in enumerate(wrapped_all(axes, x.rank)):
        shape[axis] = slice_length(shape[axis], starts[i], ends[i], strides[i])
    return shape


@shortcut("slice")
def whole(x, starts, ends, axes, steps):
    if steps is not None and any([step < 0 for step in steps]):
        return None
    return x if provably(slice_shape(x, starts, ends, axes, steps) == x.shape) else None


@shape_rule("pad")
def pad_shape(x, pads, constant_value, mode):
    require(len(pads) == 2 * x.rank, f"`pads` has {len(pads)} items, but `x` has rank {x.rank}")
    require(constant_value is None or constant_value.rank == 0, "`constant_value` must be 0-d")
    require(mode in ["constant", "reflect", "edge", "wrap"], f"there is no mode {mode}")
    shape = [size + pads[axis] + pads[x.rank + axis] for axis, size in enumerate(x.shape)]
    require_sizes(shape, "the padded shape")
    return shape


@shortcut("pad")
def no_pads(x, pads):
    return x if len(pads) == 2 * x.rank and all([provably(size == 0) for size in pads]) else None


@shape_rule("depth_to_space")
def spread_shape(x, blocksize, mode):
    require(mode in ["DCR", "CRD"], f"`mode` is {mode}, but must be DCR or CRD")
    require_rank(x, 4, "x")
    batch, channels, height, width = x.shape
    area = blocksize * blocksize
    require(blocksize > 0 and possibly(channels % area == 0), f"{channels} channels do not fill blocks of {area}")
    return [batch, channels // area, height * blocksize, width * blocksize]


@shape_rule("space_to_depth")
def stacked_shape(x, blocksize):
    require_rank(x, 4, "x")
    batch, channels, height, width = x.shape
    fits = blocksize > 0 and possibly(height % blocksize == 0 and width % blocksize == 0)
    require(fits, f"blocks of {blocksize} do not tile an image of {height} by {width}")
    return [batch, channels * blocksize * blocksize, height // blocksize, width // blocksize]


@shape_rule("range")
def range_shape(start, limit, delta):
    require(possibly(delta != 0), "`delta` cannot be zero")
    return [max(-((start - limit) // delta), 0)]
