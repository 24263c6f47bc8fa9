"""Converts between sizes, numbers and tensors."""

from popgen._registry import Helper, primitive
from popgen.api import DType, Scalar, Size, Tensor, require
from popgen.helpers import constant, has_elements, identical, scalar_type

from .dtypes import FLOAT
from .scalars import cfloat, clong, is_number, is_size, known

category, present, data_of = Helper("category"), Helper("present"), Helper("data_of")
bounded_size, is_value, is_symbolic = Helper("bounded_size"), Helper("is_value"), Helper("is_symbolic")
is_integral, has_two_parts, whole_part = Helper("is_integral"), Helper("has_two_parts"), Helper("whole_part")
size_part, tensor_part, is_weak = Helper("size_part"), Helper("tensor_part"), Helper("is_weak")
sizes_held, make_weak = Helper("sizes_held"), Helper("make_weak")
constant_of, weak_constant = Helper("constant_of"), Helper("weak_constant")
cast_node, weak_node, sizes_node = Helper("cast_node"), Helper("weak_node"), Helper("sizes_node")
set_source, maker, inputs_of, kind_of = Helper("set_source"), Helper("maker"), Helper("inputs_of"), Helper("kind_of")
has_source, set_axis, is_fixed = Helper("has_source"), Helper("set_axis"), Helper("is_fixed")

HUGE = 2**62


# Sizes


@primitive
def size_tensor(sizes: list[Size], shape: list[Size]) -> Tensor:
    for size in sizes:
        if not is_fixed(size):
            return sizes_node([], [DType.int64], [shape], sizes[:], len(shape))[0]
    return constant_of(sizes, DType.int64, shape)


@primitive
def as_ir(sizes: list[Size]) -> Tensor:
    return size_tensor(sizes, [len(sizes)])


@primitive
def bind_symbols(value: Tensor) -> None:
    """A symbol is read from the first axis that has it as its size."""
    for axis, size in enumerate(value.shape):
        if kind_of(size) == "symbol" and not has_source(size):
            set_source(size, value)
            set_axis(size, axis)


@primitive
def read_size(value: Tensor, example: int | None, low: int) -> Size:
    """The only element of an integer or bool tensor, which the caller knows to be at least `low`."""
    is_one_integer = category(value.dtype) < FLOAT and identical(value.shape, [1] * value.rank)
    require(is_one_integer, f"only one integer can be read as a size, not {value.dtype}{value.shape}")
    value = constant(value, DType.int64)
    if has_elements(value):
        return whole_part(data_of(value)[0])
    if maker(value) == "size_tensor":
        return sizes_held(value)[0]
    symbol = bounded_size(example, low, HUGE)
    set_source(symbol, value)
    return symbol


@primitive
def as_size(scalar: Scalar, natural: bool) -> Size:
    number = known(scalar)
    if is_value(number):
        return read_size(tensor_part(number), None, 0 if natural else -HUGE)
    return size_part(number) if is_symbolic(number) else clong(number)


# Numbers


@primitive
def as_tensor(scalar: Scalar, dtype: DType) -> Tensor:
    """Anything as a tensor of `dtype` that is not weak."""
    if not is_value(scalar) and not is_symbolic(scalar):
        return constant_of([scalar], dtype, [])
    value = tensor_part(scalar) if is_value(scalar) else size_tensor([size_part(scalar)], [])
    if is_weak(value):
        if has_elements(value):
            return constant_of(data_of(value), dtype, [])
        value = present(inputs_of(value)[0])
    return value if value.dtype == dtype else cast_node([value], [dtype], [value.shape], dtype)[0]


@primitive
def wrap(scalar: Scalar) -> Tensor:
    """A number, or a 0-d value that stands for one, as a weak value."""
    if not is_value(scalar) and not is_symbolic(scalar):
        return weak_constant([scalar], scalar_type(scalar))
    value = constant(scalar, scalar_type(scalar))
    if has_elements(value):
        return weak_constant(data_of(value), value.dtype)
    wrapped = weak_node([value], [value.dtype], [value.shape], True)[0]
    make_weak(wrapped)
    return wrapped


@primitive
def accepted(kind: str, scalar: Scalar) -> Scalar | None:
    """An argument of an aten call as the type that its lowering takes, if it can be one."""
    if kind == "tensor":
        return scalar if is_value(scalar) else wrap(scalar)
    if kind == "size" and is_symbolic(scalar):
        return scalar
    if kind in ("size", "int"):
        return clong(scalar) if is_size(scalar) else None
    if kind == "float":
        return None if has_two_parts(scalar) else cfloat(scalar)
    is_bool = is_integral(scalar) and scalar_type(scalar) == DType.bool
    return scalar if kind == "scalar" or (kind == "bool" and is_bool) else None


@primitive
def optional_tensor(operand: Scalar | None, dtype: DType) -> Tensor | None:
    return None if operand is None else constant(operand, dtype)


@primitive
def tensors(operands: list[Scalar], dtype: DType) -> list[Tensor]:
    return [constant(operand, dtype) for operand in operands]


@primitive("int_constants", "float_constants")
def constants(items, dtype):
    return constant_of(items, dtype, [len(items)])


@primitive
def elements(value: Tensor) -> list[int]:
    require(has_elements(value), "a constant is needed, but this value is known only when the graph runs")
    return [clong(element) for element in data_of(value)]


@primitive
def alpha(value: Tensor, factor: Scalar) -> Tensor:
    return value if is_number(factor, 1) else value * factor
