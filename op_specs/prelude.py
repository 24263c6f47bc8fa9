"""The primitives of the spec language that a spec can say. Each function has the id of its row as its name."""

import math

from popgen._registry import Helper, primitive
from popgen.api import DType, Scalar, Size, Tensor, Truth, require
from popgen.helpers import (
    constant,
    default_float,
    has_elements,
    identical,
    possibly,
    provably,
    refuse,
    scalar_type,
)
from popgen.operatorfactory import op

# These rows have no name in `popgen.helpers`, or one that is only for rewrites.
category, present, meta_outputs = Helper("category"), Helper("present"), Helper("meta_outputs")
check, holds_for_example, fails_for_example = Helper("check"), Helper("holds_for_example"), Helper("fails_for_example")
data_of, bounded_size, broadcast = Helper("data_of"), Helper("bounded_size"), Helper("broadcast")
is_value, is_symbolic, is_integral = Helper("is_value"), Helper("is_symbolic"), Helper("is_integral")
has_two_parts, real_part, imaginary_part = Helper("has_two_parts"), Helper("real_part"), Helper("imaginary_part")
whole_part, size_part, tensor_part = Helper("whole_part"), Helper("size_part"), Helper("tensor_part")
whole_of, complex_of, quotient = Helper("whole_of"), Helper("complex_of"), Helper("quotient")
power_below, is_weak, sizes_held = Helper("power_below"), Helper("is_weak"), Helper("sizes_held")
literal, new_input, make_weak = Helper("literal"), Helper("new_input"), Helper("make_weak")
cast_node, weak_node, sizes_node = Helper("cast_node"), Helper("weak_node"), Helper("sizes_node")
restating_node, set_source = Helper("restating_node"), Helper("set_source")
open_graph, close_graph, gradient_node = Helper("open_graph"), Helper("close_graph"), Helper("gradient_node")
is_differentiating, set_differentiating = Helper("is_differentiating"), Helper("set_differentiating")
maker, inputs_of = Helper("maker"), Helper("inputs_of")
node_dtype, node_inputs, node_outputs = Helper("node_dtype"), Helper("node_inputs"), Helper("node_outputs")
takes_data, gives_data, node_operator = Helper("takes_data"), Helper("gives_data"), Helper("node_operator")
check_copy, append_copy, emit_copy = Helper("check_copy"), Helper("append_copy"), Helper("emit_copy")
kind_of, has_source, set_axis = Helper("kind_of"), Helper("has_source"), Helper("set_axis")
is_fixed, example_of = Helper("is_fixed"), Helper("example_of")

BOOL, INTEGER, FLOAT, COMPLEX = range(4)
HUGE = 2**62
TENSOR, ZERO_D, NUMBER = 0, 1, 2
UNPROMOTED = (DType.uint4, DType.uint16, DType.uint32, DType.uint64)
LOWEST, HIGHEST = -(2**63), 2**63 - 1
FLOAT_LIMIT = 2.0**63  # No float from here on is a 64-bit integer.
# Of each float format: its least normal number, the power of 2 at which it overflows, and a factor for `nearest`.
FLOAT32 = (2.0**-126, 2.0**128, 1.5 * 2.0 ** (52 - 23))
FLOAT16 = (2.0**-14, 2.0**16, 1.5 * 2.0 ** (52 - 10))
BFLOAT16 = (2.0**-126, 2.0**128, 1.5 * 2.0 ** (52 - 7))


# Numbers


@primitive
def float_div(a: float, b: float) -> float:
    """IEEE division, where Python's raises."""
    if b != 0:
        return quotient(a, b)
    return math.nan if a == 0 or math.isnan(a) else math.copysign(math.inf, a) * math.copysign(1.0, b)


@primitive
def truncate(value: float) -> int:
    require(-FLOAT_LIMIT <= value < FLOAT_LIMIT, "a float is out of the range of a 64-bit integer")
    return whole_of(value)


@primitive
def floor(value: float) -> int:
    whole = int(value)
    return whole - 1 if whole > value else whole


@primitive
def ceil(value: float) -> int:
    whole = int(value)
    return whole + 1 if whole < value else whole


@primitive
def round_even(value: float) -> int:
    whole = int(value)
    rest = abs(value - whole)
    return whole + (1 if value > 0 else -1) if rest > 0.5 or (rest == 0.5 and whole % 2 == 1) else whole


@primitive
def int_pow(base: int, exponent: int) -> int:
    """After 64 rounds the result has overflowed, or depends only on whether the exponent is odd."""
    require(exponent >= 0, "an integer cannot be raised to a negative power")
    result = 1
    for _ in range(min(exponent, 64 + exponent % 2)):
        result = result * base
    return result


# The elements of constants


def nearest(value: float, format_: tuple[float, float, float]) -> float:
    """A sum with a far larger number keeps only the digits that the format has, and rounds ties to even."""
    least, limit, factor = format_
    larger = power_below(min(max(abs(value), least), limit)) * factor
    result = (value + larger) - larger
    return value * 0.0 if result == 0 else result if abs(result) < limit else value * math.inf


def as_float(value: float, dtype: DType) -> float:
    """PyTorch narrows to the 16-bit types by way of float32."""
    if math.isnan(value):
        return math.nan
    if dtype.bits == 64:
        return value
    single = nearest(value, FLOAT32)
    return single if dtype.bits == 32 else nearest(single, FLOAT16 if dtype == DType.float16 else BFLOAT16)


def as_integer(number: Scalar, dtype: DType) -> int:
    """An integer from Python may be of any width."""
    if is_integral(number):
        fits = LOWEST <= whole_part(number) <= HIGHEST
    else:
        fits = -FLOAT_LIMIT <= real_part(number) < FLOAT_LIMIT
    require(fits, f"the constant is out of the range of {dtype}")
    whole = whole_part(number) if is_integral(number) else whole_of(real_part(number))
    if dtype.bits == 64:
        return whole
    count = 2**32 if dtype.bits == 32 else 2**16 if dtype.bits == 16 else 2**8 if dtype.bits == 8 else 2**4
    rest = whole % count
    return rest - count if 2 * rest >= count and is_signed(dtype) else rest


@primitive
def converted(number: Scalar, dtype: DType) -> Scalar:
    """`number` as an element of `dtype`: floats round, integers wrap. uint64 is held as the int64 of the same bits."""
    require(not is_value(number) and not is_symbolic(number), "the elements of a constant must be numbers")
    if category(dtype) == INTEGER:
        return as_integer(number, dtype)
    if category(dtype) == FLOAT:
        return as_float(real_part(number), dtype)
    if category(dtype) == BOOL:
        return real_part(number) != 0 or imaginary_part(number) != 0
    return complex_of(as_float(real_part(number), real_type(dtype)), as_float(imaginary_part(number), real_type(dtype)))


# Scalars


@primitive
def known(scalar: Scalar) -> Scalar:
    """The element of a constant tensor with one element, or the size that a tensor was made from."""
    if not is_value(scalar):
        return scalar
    value = tensor_part(scalar)
    if has_elements(value):
        return data_of(value)[0] if len(data_of(value)) == 1 else scalar
    source = present(inputs_of(value)[0]) if is_weak(value) else value
    return sizes_held(source)[0] if source.rank == 0 and maker(source) == "size_tensor" else scalar


@primitive
def standing(scalar: Scalar) -> int:
    """Its rank in type promotion."""
    if not is_value(scalar) or is_weak(tensor_part(scalar)):
        return NUMBER
    return TENSOR if tensor_part(scalar).rank else ZERO_D


@primitive
def is_constant(scalar: Scalar) -> bool:
    number = known(scalar)
    return not is_value(number) and not is_symbolic(number)


@primitive
def is_number(scalar: Scalar, wanted: float) -> bool:
    number = known(scalar)
    if is_value(number) or is_symbolic(number):
        return False
    return real_part(number) == wanted and imaginary_part(number) == 0


@primitive
def cfloat(scalar: Scalar) -> float:
    number = known(scalar)
    require(not is_symbolic(number), f"a constant is needed, but the size `{size_part(number)}` is dynamic")
    require(not is_value(number), "a constant is needed, but this value is known only when the graph runs")
    require(not has_two_parts(number), "a real number is needed, not a complex one")
    return real_part(number)


@primitive
def clong(scalar: Scalar) -> int:
    number = known(scalar)
    if is_integral(number):
        return whole_part(number)
    real = cfloat(number)
    require(int(real) == real, f"an integer is needed, not {real}")
    return int(real)


@primitive
def cint(scalar: Scalar) -> int:
    number = clong(scalar)
    require(-2147483648 <= number <= 2147483647, f"{number} does not fit 32 bits")
    return number


@primitive
def clong_list(items: list[Scalar]) -> list[int]:
    return [clong(item) for item in items]


@primitive
def as_size(scalar: Scalar, natural: bool) -> Size:
    number = known(scalar)
    if is_value(number):
        return read_size(tensor_part(number), None, 0 if natural else -HUGE)
    return size_part(number) if is_symbolic(number) else clong(number)


def is_size(number: Scalar) -> bool:
    return is_integral(number) or is_symbolic(number)


def combined(operation: str, a, b):
    return a + b if operation == "add" else a - b if operation == "sub" else a * b


def arithmetic(operation: str, first: Scalar, second: Scalar) -> Scalar:
    """Integral where both operands are, else on floats."""
    a, b = known(first), known(second)
    if is_size(a) and is_size(b):
        return combined(operation, size_part(a), size_part(b))
    return combined(operation, cfloat(a), cfloat(b))


for name in ("add", "sub", "mul"):

    @primitive(f"scalar_{name}")
    def on_scalars(a: Scalar, b: Scalar) -> Scalar:
        return arithmetic(name, a, b)


@primitive
def scalar_neg(scalar: Scalar) -> Scalar:
    return -1 * scalar


# Lists


@primitive
def position(index: int, length: int) -> int:
    """Where `index` points in a list, negative indices counting from the end."""
    if 0 <= index < length:
        return index
    require(-length <= index < 0, f"index {index} is out of range for a list of {length}")
    return index + length


@primitive("int_total", "size_total", "float_total")
def total(items):
    """From left to right: newer releases of Python compensate in `sum`."""
    result = 0
    for item in items:
        result = result + item
    return result


@primitive("int_product", "size_product", "float_product")
def product(items):
    result = 1
    for item in items:
        result = result * item
    return result


@primitive("int_least", "size_least")
def least(items):
    result = items[0]
    for item in items[1:]:
        result = min(result, item)
    return result


@primitive("int_greatest", "size_greatest")
def greatest(items):
    result = items[0]
    for item in items[1:]:
        result = max(result, item)
    return result


@primitive
def present_tensors(values: list[Tensor | None]) -> list[Tensor]:
    return [present(value) for value in values]


# Sizes and truths


@primitive
def size_abs(size: Size) -> Size:
    return max(size, -size)


@primitive
def truth_or(a: Truth, b: Truth) -> Truth:
    return not (not a and not b)


@primitive
def truth_any(truths: list[Truth]) -> Truth:
    result = False
    for truth in truths:
        result = result or truth
    return result


@primitive
def truth_all(truths: list[Truth]) -> Truth:
    result = True
    for truth in truths:
        result = result and truth
    return result


@primitive
def shapes_equal(a: list[Size], b: list[Size]) -> Truth:
    result = len(a) == len(b)
    for axis in range(min(len(a), len(b))):
        equal = a[axis] == b[axis]
        result = result and equal
    return result


@primitive
def broadcast_shapes(shapes: list[list[Size]]) -> list[Size]:
    result: list[Size] = []
    for shape in shapes:
        if not result:
            result = shape
        elif shape and not identical(shape, result):
            more = len(shape) - len(result)
            result = [broadcast(a, b) for a, b in zip([1] * more + result, [1] * -more + shape, strict=True)]
    return result


@primitive
def broadcast_inputs(inputs: list[Tensor | None]) -> list[Size]:
    return broadcast_shapes([x.shape for x in inputs if x is not None])


@primitive
def select(condition: Truth, a: Size, b: Size) -> Size:
    if provably(condition):
        return a
    return b + condition * (a - b) if possibly(condition) else b


@primitive
def guard(condition: Truth, message: str) -> bool:
    """Decides as the example inputs do, and makes every run fail that would decide otherwise."""
    if holds_for_example(condition):
        check(condition, message)
        return True
    if not fails_for_example(condition):
        refuse(f"cannot tell whether {message}, since that depends on the values of a tensor")
    check(not condition, f"not ({message})")
    return False


@primitive
def assume(condition: Truth, message: str) -> None:
    require(not fails_for_example(condition), message)
    check(condition, message)


# Axes


@primitive
def dimension(axis: int, rank: int) -> int:
    """PyTorch lets a 0-d tensor take the axes 0 and -1."""
    if 0 <= axis < rank:
        return axis
    count = max(rank, 1)
    require(-count <= axis < count, f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis + count if axis < 0 else axis


@primitive
def dimension_list(rank: int, axes: list[int] | None) -> list[int]:
    if axes is None or len(axes) == 0:
        return range(rank)
    wrapped = [dimension(axis, rank) for axis in axes]
    for axis in wrapped:
        require(wrapped.count(axis) == 1, f"the axes {axes} name one axis twice")
    return wrapped if rank else []


@primitive
def reduction(mode: int) -> str:
    require(0 <= mode <= 2, f"{mode} is no reduction: 0 is none, 1 mean and 2 sum")
    return ["none", "mean", "sum"][mode]


# Dtypes


@primitive
def is_integer(dtype: DType) -> bool:
    return category(dtype) == INTEGER


@primitive
def is_floating(dtype: DType) -> bool:
    return category(dtype) == FLOAT


@primitive
def is_complex(dtype: DType) -> bool:
    return category(dtype) == COMPLEX


@primitive
def is_signed(dtype: DType) -> bool:
    return dtype not in (DType.bool, DType.uint8) and dtype not in UNPROMOTED


@primitive
def real_type(dtype: DType) -> DType:
    return DType.float32 if dtype == DType.complex64 else DType.float64 if dtype == DType.complex128 else dtype


@primitive
def complex_type(dtype: DType) -> DType:
    return DType.complex128 if real_type(dtype) == DType.float64 else DType.complex64


@primitive
def float_type(dtype: DType) -> DType:
    return dtype if category(dtype) >= FLOAT else default_float()


@primitive
def sum_type(dtype: DType) -> DType:
    return dtype if category(dtype) >= FLOAT else DType.int64


@primitive
def wide_type(dtype: DType) -> DType:
    return DType.float32 if category(dtype) == FLOAT and dtype.bits == 16 else dtype


@primitive
def promote_types(a: DType, b: DType) -> DType:
    if a == b:
        return a
    if category(a) < category(b) or (category(a) == category(b) and a.bits < b.bits):
        a, b = b, a
    if category(a) != category(b):
        return DType.complex128 if category(a) == COMPLEX and b == DType.float64 else a
    require(a not in UNPROMOTED and b not in UNPROMOTED, f"PyTorch does not promote {a} with {b}")
    return a if a.bits > b.bits else DType.int16 if category(a) == INTEGER else DType.float32


def promoted(seen: DType | None, dtype: DType) -> DType:
    return dtype if seen is None else promote_types(seen, dtype)


def outranking(higher: DType | None, lower: DType | None) -> DType | None:
    """A lower rank of operand counts only where it is of a higher category."""
    if higher is None:
        return lower
    if lower is None or category(lower) <= category(higher):
        return higher
    return complex_type(higher) if category(higher) == FLOAT else lower


@primitive
def result_type(operands: list[Scalar | None]) -> DType:
    """As `torch.result_type`: tensors with axes outrank 0-d tensors, which outrank numbers."""
    tensors, zero_d, numbers = None, None, None
    for operand in operands:
        if operand is not None:
            dtype = scalar_type(operand)
            rank = standing(operand)
            if rank == TENSOR:
                tensors = promoted(tensors, dtype)
            elif rank == ZERO_D:
                zero_d = promoted(zero_d, dtype)
            elif category(dtype) == COMPLEX:
                numbers = promoted(numbers, complex_type(default_float()))
            else:
                numbers = promoted(numbers, default_float() if category(dtype) == FLOAT else dtype)
    result = outranking(tensors, outranking(zero_d, numbers))
    require(result is not None, "there is no operand to take a dtype from")
    return result


# Between sizes, numbers and tensors


@primitive
def size_tensor(sizes: list[Size], shape: list[Size]) -> Tensor:
    for size in sizes:
        if not is_fixed(size):
            return sizes_node([], [DType.int64], [shape], sizes[:], len(shape))[0]
    return literal(sizes, DType.int64, shape, False)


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
def as_tensor(scalar: Scalar, dtype: DType) -> Tensor:
    """Anything as a tensor of `dtype` that is not weak."""
    if not is_value(scalar) and not is_symbolic(scalar):
        return literal([scalar], dtype, [], False)
    value = tensor_part(scalar) if is_value(scalar) else size_tensor([size_part(scalar)], [])
    if is_weak(value):
        if has_elements(value):
            return literal(data_of(value), dtype, [], False)
        value = present(inputs_of(value)[0])
    return value if value.dtype == dtype else cast_node([value], [dtype], [value.shape], dtype)[0]


@primitive
def wrap(scalar: Scalar) -> Tensor:
    """A number, or a 0-d value that stands for one, as a weak value."""
    if not is_value(scalar) and not is_symbolic(scalar):
        return literal([scalar], scalar_type(scalar), [], True)
    value = constant(scalar, scalar_type(scalar))
    if has_elements(value):
        return literal(data_of(value), value.dtype, [], True)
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


# Tensors


@primitive("int_constants", "float_constants")
def constants(items, dtype):
    return literal(items, dtype, [len(items)], False)


@primitive
def as_ir(sizes: list[Size]) -> Tensor:
    return size_tensor(sizes, [len(sizes)])


@primitive
def tensor_type(value: Tensor) -> tuple[DType, list[Size]]:
    return value.dtype, value.shape


@primitive
def elements(value: Tensor) -> list[int]:
    require(has_elements(value), "a constant is needed, but this value is known only when the graph runs")
    return [clong(element) for element in data_of(value)]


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


@primitive
def alpha(value: Tensor, factor: Scalar) -> Tensor:
    return value if is_number(factor, 1) else value * factor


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


# A lowering's own gradient


@primitive
def differentiates(outputs: list[Tensor]) -> bool:
    """Whether a lowering with these outputs has to record its own gradient."""
    return is_differentiating() and any(category(output.dtype) >= FLOAT for output in outputs)


@primitive
def begin_gradient(outputs: list[Tensor]) -> list[Tensor]:
    """Opens the subgraph that computes a gradient. Returns the gradients of `outputs`, which are its inputs."""
    set_differentiating(False)
    open_graph()
    return [new_input(output.dtype, output.shape) for output in outputs]


@primitive
def end_gradient(outputs: list[Tensor], arguments: list[Tensor | None], gradients: list[Tensor | None]) -> list[Tensor]:
    """Closes it. Returns copies of `outputs` whose gradients flow to `arguments` through that subgraph alone."""
    require(len(arguments) == len(gradients), f"there are {len(gradients)} gradients for {len(arguments)} tensors")
    pairs = [(x, grad) for x, grad in zip(arguments, gradients, strict=True) if x is not None and grad is not None]
    backward = close_graph([grad for _, grad in pairs])
    set_differentiating(True)
    inputs = outputs + [x for x, _ in pairs]
    return gradient_node(inputs, [x.dtype for x in outputs], [x.shape for x in outputs], backward)


# Rewrites


def require_copy(inputs: list[Tensor | None], dtypes: list[DType]) -> None:
    """`dtypes` are those of the outputs of a copy of the node, where the rule gives them."""
    count = len(node_inputs())
    require(len(inputs) == count, f"this `{node_operator()}` has {count} inputs, not {len(inputs)}")
    check_copy(inputs, dtypes)


@primitive
def kept(inputs: list[Tensor | None] | None) -> Tensor:
    count = len(node_outputs())
    require(count == 1, f"`kept` needs a node of one output, but `{node_operator()}` has {count}")
    if inputs is None:
        return append_copy(node_inputs())
    require_copy(inputs, [])
    return append_copy(inputs)


@primitive
def rebuilt(inputs: list[Tensor | None], dtypes: list[DType]) -> list[Tensor]:
    require(len(dtypes) > 0, "`rebuilt` needs the dtypes of the outputs")
    require_copy(inputs, dtypes)
    return emit_copy(inputs, dtypes, [output.shape for output in node_outputs()])


@primitive
def computed_in(dtype: DType) -> list[Tensor]:
    own, inputs, outputs = node_dtype(), node_inputs(), node_outputs()
    for place, x in enumerate(node_inputs()):
        if x is not None and x.dtype == own and (category(own) == FLOAT or takes_data(place)):
            inputs[place] = op.cast(x, dtype)
    results = rebuilt(inputs, [dtype if gives_data(place) else y.dtype for place, y in enumerate(outputs)])
    return [op.cast(result, y.dtype) for result, y in zip(results, outputs, strict=True)]


@primitive
def numbers(value: Tensor) -> list[float]:
    if not has_elements(value) or category(value.dtype) == COMPLEX:
        return []
    if value.dtype != DType.uint64:
        return [real_part(number) for number in data_of(value)]
    return [whole_part(x) // 2**32 % 2**32 * 2.0**32 + whole_part(x) % 2**32 for x in data_of(value)]


@primitive
def rounded(number: float, dtype: DType) -> float:
    return real_part(converted(number, dtype))


@primitive
def listed(value: Tensor | None) -> list[Tensor] | None:
    return None if value is None else [value]


def may_equal(a: Size, b: Size, is_trusted: bool, by_example: bool) -> bool:
    if is_trusted and not (is_fixed(a) and is_fixed(b)):
        return True
    gap = a - b
    known_gap = example_of(gap) if by_example or is_fixed(gap) else None
    return known_gap is None or known_gap == 0


@primitive
def can_replace(values: list[Tensor], outputs: list[Tensor], is_trusted: bool, by_example: bool) -> bool:
    """The dynamic sizes of a trusted rule are not compared. The example does not count where it may not reach."""
    if len(values) != len(outputs):
        return False
    for new, old in zip(values, outputs, strict=True):
        if new.dtype != old.dtype or new.rank != old.rank:
            return False
        if not identical(new.shape, old.shape) and not all(
            may_equal(a, b, is_trusted, by_example) for a, b in zip(new.shape, old.shape, strict=True)
        ):
            return False
    return True
