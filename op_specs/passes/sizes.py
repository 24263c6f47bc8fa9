"""The nodes that compute symbolic sizes in an ONNX graph. Each size is an int64 tensor of shape [1].

The builder is a `SizeNodes`. Its `computed` gives any size, by calling `atom` and `total` for the parts that are new.
"""

from popgen._registry import Helper, for_python
from popgen.api import DType, Size, Tensor
from popgen.helpers import constant, identical, made_by
from popgen.operatorfactory import op

is_fixed, fixed, is_natural = Helper("is_fixed"), Helper("fixed"), Helper("is_natural")
kind_of, operands, terms_of = Helper("kind_of"), Helper("operands"), Helper("terms_of")
polynomial, computed, computed_atom = Helper("polynomial"), Helper("computed"), Helper("computed_atom")
source_of, gathers_sizes = Helper("source_of"), Helper("gathers_sizes")
whole_shape, reshaped_to = Helper("whole_shape"), Helper("reshaped_to")

TESTS = ("is_zero", "is_natural")


def numbers(items: list[int]) -> Tensor:
    return constant(items, DType.int64)


# Atoms


def symbol(size: Size) -> Tensor:
    source, axis = source_of(size)
    if axis is None:
        return source if identical(source.shape, [1]) else reshaped_to(source, numbers([1]), [1], False)
    if gathers_sizes():
        return op.unsqueeze(op.gather(whole_shape(source), axis), [0])
    return op.shape(source, axis, axis + 1)


def compared(test: Size, negated: bool) -> Tensor:
    """`a - b >= 0` is computed as `a >= b`."""
    (difference,) = operands(test)
    left = polynomial(difference, [(monomial, factor) for monomial, factor in terms_of(difference) if factor > 0])
    a, b = computed(left), computed(left - difference)
    if kind_of(test) == "is_zero":
        return a != b if negated else a == b
    return a < b if negated else a >= b


@for_python
def atom(size: Size) -> Tensor:
    kind = kind_of(size)
    if kind == "symbol":
        return symbol(size)
    if kind in TESTS:
        return op.cast(compared(size, False), DType.int64)
    values = [computed(operand) for operand in operands(size)]
    a, b = values[0], values[-1]
    if kind in ("sum", "broadcast"):  # A sum has one operand.
        for other in values[1:]:
            a = op.where(a == numbers([1]), other, a)
        return a
    if kind in ("min", "max"):
        return op.min(a, b) if kind == "min" else op.max(a, b)
    if kind == "mod":
        return op.mod(a, b)
    # Div truncates, so where that is not flooring, it gets an exact multiple.
    return a / b if all(is_natural(operand) for operand in operands(size)) else (a - op.mod(a, b)) / b


# Polynomials


def term(monomial: list[int], factor: int) -> Tensor:
    factors = [computed_atom(index) for index in monomial]
    if factor != 1 or not factors:
        factors.append(numbers([factor]))
    product = factors[0]
    for other in factors[1:]:
        product = product * other
    return product


@for_python
def total(size: Size) -> Tensor:
    """The constant comes last, so `n + m + 1` reuses `n + m`. It comes first where all else is subtracted."""
    added = [(monomial, factor) for monomial, factor in terms_of(size) if monomial and factor > 0]
    taken = [(monomial, factor) for monomial, factor in terms_of(size) if monomial and factor < 0]
    number = [(monomial, factor) for monomial, factor in terms_of(size) if not monomial]
    terms = added + taken + number if added else number + taken
    result = term(terms[0][0], terms[0][1])
    for monomial, factor in terms[1:]:
        result = result - term(monomial, -factor) if monomial and factor < 0 else result + term(monomial, factor)
    return result


# The forms in which nodes take sizes


@for_python
def scalar(size: Size) -> Tensor:
    if is_fixed(size):
        return constant(size, DType.int64)
    if kind_of(size) == "symbol":
        source, axis = source_of(size)
        if axis is None and source.rank == 0:
            return source
    value = computed(size)
    lifted = made_by(value, op.unsqueeze)
    return lifted[0] if lifted is not None and gathers_sizes() else op.squeeze(value, [0])


@for_python
def flag(size: Size) -> Tensor | None:
    """A comparison of sizes, or its opposite, as a 0-d bool. None for any other size."""
    for truth, negated in [(size, False), (1 - size, True)]:
        if kind_of(truth) in TESTS:
            return op.squeeze(compared(truth, negated), [0])
    return None


def span(sizes: list[Size]) -> Tensor | None:
    """Sizes that are neighbouring axes of one tensor need one node."""
    for offset, size in enumerate(sizes):
        if kind_of(size) == "symbol":
            source, axis = source_of(size)
            start = -1 if axis is None else axis - offset
            is_span = start >= 0 and identical(source.shape[start : start + len(sizes)], sizes)
            return op.shape(source, start, start + len(sizes)) if is_span else None
    return None


@for_python
def vector(sizes: list[Size]) -> Tensor:
    whole = span(sizes) if len(sizes) > 1 else None
    if whole is not None:
        return whole
    parts: list[Tensor] = []
    run: list[int] = []  # Fixed sizes that follow one another are one constant.
    for size in sizes:
        if is_fixed(size):
            run.append(fixed(size))
        else:
            parts = parts + ([numbers(run)] if run else []) + [computed(size)]
            run = []
    return op.concat(parts + [numbers(run)] if run or not parts else parts, 0)
