"""Random numbers, from `random_uniform`."""

from math import tau

from popgen.api import rewrite
from popgen.helpers import wide_type
from popgen.operatorfactory import op


@rewrite(op.random_normal)
def random_normal(shape, dtype):
    """The transform of Box and Muller."""
    radius = op.sqrt(op.log(1 - op.random_uniform(shape, wide_type(dtype))) * -2)
    return op.cast(radius * op.sin(op.random_uniform(shape, wide_type(dtype)) * tau), dtype)


@rewrite(op.random_normal_like)
def random_normal_like(x):
    return op.random_normal(x.shape, x.dtype)


@rewrite(op.random_uniform_like)
def random_uniform_like(x):
    return op.random_uniform(x.shape, x.dtype)
