"""Gives the result of a lowering the dtype and the sizes that its rule declares."""

from popgen._registry import Helper, primitive
from popgen.api import DType, Size, Tensor, require
from popgen.helpers import constant, identical, possibly

from .dtypes import real_type, wide_type

meta_outputs, restating_node = Helper("meta_outputs"), Helper("restating_node")


@primitive
def tensor_type(value: Tensor) -> tuple[DType, list[Size]]:
    return value.dtype, value.shape


@primitive
def restated(value: Tensor, shape: list[Size]) -> Tensor:
    """`value` with other expressions for its sizes, which the caller knows to be equal wherever this node runs."""
    return value if identical(value.shape, shape) else restating_node([value], [value.dtype], [shape], shape)[0]


@primitive
def with_shape(value: Tensor, shape: list[Size]) -> Tensor:
    require(possibly(value.shape == shape), f"a tensor of shape {value.shape} cannot have the shape {shape}")
    return restated(value, shape)


@primitive
def narrowed(value: Tensor, dtype: DType) -> Tensor:
    """Undoes `wide_type` on a result."""
    return constant(value, real_type(dtype)) if value.dtype != dtype and value.dtype == wide_type(dtype) else value


# What PyTorch's meta kernel says of the call being lowered


def meta_output(index: int) -> tuple[DType, list[Size] | None]:
    outputs = meta_outputs()
    require(outputs is not None, "the rule asks PyTorch's meta kernel about its output, and the caller gave none")
    return outputs[index]


@primitive
def meta_type(index: int) -> DType:
    return meta_output(index)[0]


@primitive
def meta_shape(index: int) -> list[Size]:
    shape = meta_output(index)[1]
    require(shape is not None, "output_shape() needs fixed input sizes, or a rule that declares its `shape`")
    return shape[:]
