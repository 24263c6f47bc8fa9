"""Rules of the random operators."""

from popgen.api import require, shape_rule
from popgen.helpers import is_floating

from .checks import require_sizes


@shape_rule("random_normal", "random_uniform")
def random_shape(shape, dtype):
    require(is_floating(dtype), f"`dtype` is {dtype}, but must be a float")
    require_sizes(shape, "shape")
    return shape
