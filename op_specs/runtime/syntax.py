"""ONNX's text syntax, as the C++ printer writes it. ONNX's parser reads each literal back exactly."""

import math

from popgen._registry import Helper, exported
from popgen.api import DType, Scalar, Size
from popgen.helpers import is_complex, is_floating

converted, exact_text, power_below = Helper("converted"), Helper("exact_text"), Helper("power_below")
real_part, imaginary_part, whole_part = Helper("real_part"), Helper("imaginary_part"), Helper("whole_part")
is_integral, is_fixed = Helper("is_integral"), Helper("is_fixed")

LETTERS, DIGITS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_", "0123456789"
TENTH, LAST_DIGIT = divmod(2**64, 10)


@exported
def quoted(text: str) -> str:
    return '"' + "".join([f"\\{letter}" if letter in ('"', "\\") else letter for letter in list(text)]) + '"'


@exported
def identifier(name: str) -> str:
    """Quoted unless it is a plain identifier."""
    letters, allowed = list(name), list(LETTERS + DIGITS)
    is_plain = len(letters) > 0 and letters[0] not in list(DIGITS) and all(one in allowed for one in letters)
    return name if is_plain else quoted(name)


@exported
def tensor_type(dtype: DType, shape: list[Size]) -> str:
    """As `float[batch, 3]`."""
    name = "float" if dtype == DType.float32 else "double" if dtype == DType.float64 else f"{dtype}"
    sizes = [f"{size}" if is_fixed(size) else identifier(f"{size}") for size in shape]
    return f"{name}[{', '.join(sizes)}]" if shape else name


def bits_of(value: float, digits: int, bias: int) -> int:
    """Those of a float of 16 bits, which has `digits` of them after the point."""
    infinity, sign = (2 * bias + 1) * 2**digits, 2**15 if math.copysign(1.0, value) < 0 else 0
    if not math.isfinite(value):
        return infinity + 2 ** (digits - 1) if math.isnan(value) else sign + infinity
    power = power_below(max(abs(value), 2.0 ** (1 - bias)))
    # The leading 1 of a normal number carries into the exponent.
    return sign + (round(math.log2(power)) + bias - 1) * 2**digits + int(abs(value) / power * 2**digits)


def unsigned(number: int) -> str:
    """A uint64 is held as the int64 of the same bits, and only a tenth of it fits an integer."""
    if number >= 0:
        return f"{number}"
    last = number % 10 + LAST_DIGIT
    return f"{number // 10 + TENTH + last // 10}{last % 10}"


def element(dtype: DType, number: Scalar) -> str:
    """The syntax has no literal for 16-bit floats: it takes their bits."""
    real = real_part(number)
    if dtype in (DType.float16, DType.bfloat16):
        return f"{bits_of(real, 10, 15) if dtype == DType.float16 else bits_of(real, 7, 127)}"
    if is_complex(dtype):
        return f"{exact_text(real)}, {exact_text(imaginary_part(number))}"
    if is_floating(dtype):
        return exact_text(real)
    return unsigned(whole_part(number)) if dtype == DType.uint64 else f"{whole_part(number)}"


@exported
def tensor(dtype: DType, shape: list[Size], elements: list[Scalar]) -> str:
    """As `int64[2] {1, 2}`. Elements of 4 bits are written as bytes, each with the first of two in its low half."""
    if dtype.bits == 4:
        halves = [*[whole_part(number) % 16 for number in elements], 0]
        items = [f"{halves[place] + 16 * halves[place + 1]}" for place in range(0, len(elements), 2)]
    else:
        items = [element(dtype, number) for number in elements]
    return f"{tensor_type(dtype, shape)} {{{', '.join(items)}}}"


@exported
def number_text(number: Scalar) -> str:
    """In an attribute. ONNX's float attributes have 32 bits, and its parser refuses what overflows them."""
    if is_integral(number):
        return f"{whole_part(number)}"
    single = real_part(converted(number, DType.float32))
    return exact_text(single if math.isinf(single) else real_part(number))


@exported
def node(outputs: list[str], operator: str, attributes: list[str], inputs: list[str]) -> str:
    """An input that is left out is `""`, unless no other follows it."""
    count = max([0, *[place + 1 for place, name in enumerate(inputs) if name != '""']])
    settings = f" <{', '.join(attributes)}>" if attributes else ""
    return f"{', '.join(outputs)} = {operator}{settings} ({', '.join(inputs[:count])})"


@exported
def graph(name: str, inputs: list[str], outputs: list[str], types: list[str], nodes: list[str], depth: int) -> str:
    """`types` declare the inner values. The graph lies within `depth` others."""
    outer = "\n" + "".join(["  "] * depth)
    inner = outer + "  "
    declared = f"{outer}<{inner}{(',' + inner).join(types)}{outer}>" if types else ""
    body = f"{outer}{{{inner}{inner.join(nodes)}{outer}}}"
    return f"{name} ({', '.join(inputs)}) => ({', '.join(outputs)}){declared}{body}"
