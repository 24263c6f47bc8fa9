"""Gives each random node a stream that is unrelated to those of the others.

ONNX Runtime seeds a multiplicative generator with the sum of one random number and the node's index in its graph. So
the first draws of all nodes nearly agree, later ones are linear in the index, and subgraphs repeat the streams of the
main graph. A `seed` attribute would make every session draw the same. Instead each node multiplies its draws by an
integer of its own, modulo 1: that keeps them uniform, and is what multiplying its seed would do.
"""

from math import tau

from popgen.api import DType, Size, Tensor, rewrite
from popgen.helpers import fixed_random, node_operator, opset, refuse, wide_type
from popgen.operatorfactory import op

from ..core.building import filled
from ..onnx.random_numbers import significant_bits


def draw(shape: list[Size], bits: int) -> Tensor:
    """Multiples of `2**-bits` in float64. The multiplier leaves 32 of its 53 bits."""
    multiplier = 2**20 + int(fixed_random() * 2**20)
    product = op.random_uniform_like(filled(0, DType.float64, shape)) * multiplier
    return op.floor((product - op.floor(product)) * 2**bits) * 2.0**-bits


@rewrite(op.random_uniform)
def uniform(shape, dtype):
    if dtype == DType.float64:
        return draw(shape, 26) + draw(shape, 27) * 2.0**-26
    return op.cast(draw(shape, significant_bits(dtype)), dtype)


@rewrite(op.random_normal)
def normal(shape, dtype):
    """The transform of Box and Muller."""
    radius = op.sqrt(op.log(1 - op.random_uniform(shape, wide_type(dtype))) * -2)
    return op.cast(radius * op.sin(op.random_uniform(shape, wide_type(dtype)) * tau), dtype)


@rewrite(op.random_uniform_like, op.random_normal_like, dtypes=["float32", "float64"])
def has_no_kernel_after_opset_21(*_):
    refuse(f"ONNX Runtime cannot run `{node_operator()}` at opset {opset()}. Export with opset_version=21.")
