"""Rules of the operators between complex and real tensors."""

from popgen.api import require, shape_rule, shortcut
from popgen.helpers import is_complex, possibly


@shortcut("real", "conj")
def real_already(x):
    return None if is_complex(x) else x


@shape_rule("view_as_real")
def pairs_shape(x):
    return x.shape + [2]


@shape_rule("view_as_complex")
def numbers_shape(x):
    require(x.rank > 0 and possibly(x.shape[-1] == 2), f"`x` has the shape {x.shape}, but its last size must be 2")
    return x.shape[:-1]
