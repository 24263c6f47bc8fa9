"""Computes 16-bit floats in float32 and rounds once, as PyTorch does."""

from popgen.api import DType, rewrite
from popgen.helpers import computed_in, is_legal, node_operator
from popgen.operatorfactory import op

from ...op_specs.aten.tensors import epsilon


@rewrite(op.random_uniform, dtypes=["float16", "bfloat16"])
def short_random_uniform(shape, dtype):
    """Rounding to the nearest could give 1."""
    step = epsilon(dtype) / 2
    return op.cast(op.floor(op.random_uniform(shape, DType.float32) / step) * step, dtype)


@rewrite("*", dtypes=["float16", "bfloat16"], priority=-1)
def in_float32(*_):
    if node_operator() in ["cast", "bitcast"] or not is_legal(node_operator(), DType.float32):
        return None
    return computed_in(DType.float32)
