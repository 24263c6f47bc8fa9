"""The operators of Core ATen that ask about a tensor's numbers and memory, for the programs that link the library.

A value of the graph counts as dense and row-major. The tracer knows a model's real strides, and answers these itself.
"""

from math import prod

from popgen.api import DType, expand, spec, write
from popgen.helpers import as_scalar, as_size, assume, dimension, is_complex, is_floating, is_integer
from popgen.operatorfactory import aten, op

from .tensors import flat, numel

expand("sym_size.int", lambda x, dim: x.shape[dimension(dim, x)])
expand("sym_numel", lambda x: numel(x))
expand("sym_stride.int", lambda x, dim: prod([max(n, 1) for n in x.shape[dimension(dim, x) + 1 :]]))
expand("sym_storage_offset", lambda x: 0)
expand("sym_is_contiguous", lambda x: True)


@spec("_local_scalar_dense")
def only_number(x):
    assume(numel(x) == 1, "the tensor must hold one number")
    number = op.reshape(x, [])
    if is_integer(x):
        return as_size(number)
    return as_scalar(
        op.cast(number, DType.complex128 if is_complex(x) else DType.float64 if is_floating(x) else x.dtype)
    )


@spec("resize_")
def resized(x, shape):
    """PyTorch leaves new elements undefined."""
    return op.reshape(op.pad(flat(x), [0, prod(shape) - numel(x)]), shape)


@spec("atan2.out", promote="none")
def atan2_into(y, x, out):
    angle = op.cast(aten.atan2(y, x), out.dtype)
    write(out, angle)
    return angle
