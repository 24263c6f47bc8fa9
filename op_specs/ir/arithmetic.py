"""Rules of elementwise arithmetic."""

from popgen.api import require, shape_rule, shortcut
from popgen.helpers import broadcast_shapes, is_floating, is_signed


@shape_rule("bit_shift")
def shifted_shape(a, b, direction):
    require(direction in ["LEFT", "RIGHT"], f"`direction` is {direction}, but must be LEFT or RIGHT")
    return broadcast_shapes([a.shape, b.shape])


@shape_rule("clip")
def clip_shape(x, low, high):
    require(low is None or low.rank == 0, "`low` must be 0-d")
    require(high is None or high.rank == 0, "`high` must be 0-d")
    return x.shape


@shortcut("clip")
def unbounded(x, low, high):
    return x if low is None and high is None else None


@shortcut("floor", "ceil", "round")
def whole_already(x):
    return None if is_floating(x) else x


@shortcut("abs")
def never_negative(x):
    return None if is_signed(x) else x
