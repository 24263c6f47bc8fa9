"""Random numbers of dynamic sizes. ONNX's `RandomUniform` and `RandomNormal` take only fixed ones."""

from popgen.api import DType, rewrite
from popgen.helpers import wide_type
from popgen.operatorfactory import op

from ..core.building import filled


def significant_bits(dtype: DType) -> int:
    return 8 if dtype == DType.bfloat16 else 11 if dtype == DType.float16 else 24


@rewrite(op.random_uniform)
def uniform(shape, dtype):
    draws = op.random_uniform_like(filled(0, wide_type(dtype), shape))
    if dtype.bits > 16:
        return draws
    # A cast would round the largest draws up to 1.
    steps = 2 ** significant_bits(dtype)
    return op.cast(op.floor(draws * steps) / steps, dtype)


@rewrite(op.random_normal)
def normal(shape, dtype):
    return op.cast(op.random_normal_like(filled(0, wide_type(dtype), shape)), dtype)
