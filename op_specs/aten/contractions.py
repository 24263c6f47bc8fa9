"""Sums of products over labelled axes: einsum and its special cases."""

from math import prod
from string import ascii_lowercase, ascii_uppercase

from popgen.api import DType, Size, Tensor, require, spec
from popgen.helpers import dimension, guard, is_complex, is_floating, possibly, provably, tensor_long
from popgen.operatorfactory import op

from .reductions import total
from .tensors import arange, common_type, move_axis

# A label is a position in this list. The axes under an ellipsis count down from -1, its last.
LETTERS = list(ascii_uppercase + ascii_lowercase)


def arranged(x: Tensor, labels: list[int], order: list[int]) -> Tensor:
    """`x` with its axes in `order`, summed over those that are not in it."""
    x = total(x, [axis for axis, label in enumerate(labels) if label not in order], False)
    left = [label for label in labels if label in order]
    return x if left == order else op.transpose(x, [left.index(label) for label in order])


def summed_if_broadcast(x: Tensor, axis: int, other: Size) -> Tensor:
    """PyTorch sums an axis before it multiplies, where that of the other operand has one element."""
    n = x.shape[axis]
    if provably(n == other) or provably(n == 1) or provably(other != 1):
        return x
    parts = [1 if other == 1 else n, n if other == 1 else 1]
    return total(op.reshape(x, x.shape[:axis] + parts + x.shape[axis + 1 :]), [axis + 1], False)


def contract(a: Tensor, of_a: list[int], b: Tensor, of_b: list[int], kept: list[int]) -> tuple[Tensor, list[int]]:
    """The product of `a` and `b` summed over the labels that are not `kept`, with the labels of its axes."""
    batch = [label for label in of_a if label in of_b and label in kept]
    inner = [label for label in of_a if label in of_b and label not in kept]
    rows = [label for label in of_a if label not in of_b and label in kept]
    columns = [label for label in of_b if label not in of_a and label in kept]
    a = arranged(a, of_a, batch + rows + inner)
    b = arranged(b, of_b, batch + inner + columns)
    lead = len(batch)
    if not inner:
        a = op.unsqueeze(a, list(range(a.rank, a.rank + len(columns))))
        return a * op.unsqueeze(b, list(range(lead, lead + len(rows)))), batch + rows + columns
    height = a.shape[lead : lead + len(rows)]
    width = b.shape[lead + len(inner) :]
    for axis_a, axis_b in zip(range(lead + len(rows), a.rank), range(lead, b.rank)[: len(inner)]):
        n, m = a.shape[axis_a], b.shape[axis_b]
        require(possibly(n == m or n == 1 or m == 1), f"the sizes {n} and {m} do not broadcast")
        a, b = summed_if_broadcast(a, axis_a, m), summed_if_broadcast(b, axis_b, n)
    a = op.reshape(a, a.shape[:lead] + [prod(height), prod(a.shape[lead + len(rows) :])])
    b = op.reshape(b, b.shape[:lead] + [prod(b.shape[lead : lead + len(inner)]), prod(width)])
    product = a @ b
    return op.reshape(product, product.shape[:lead] + height + width), batch + rows + columns


def parse_labels(term: list[str], rank: int) -> list[int]:
    """The labels of a term of an equation, for a tensor of `rank`."""
    letters = [LETTERS.index(letter) for letter in term if letter != "."]
    if "." not in term:
        return letters
    at = term.index(".")
    return letters[:at] + list(range(len(letters) - rank, 0)) + letters[at:]


def diagonals(x: Tensor, labels: list[int]) -> tuple[Tensor, list[int]]:
    """`x` along the diagonal of all axes that share a label."""
    for label in list(labels):
        if labels.count(label) > 1:
            same = [axis for axis, other in enumerate(labels) if other == label]
            rest = [axis for axis, other in enumerate(labels) if other != label]
            steps = op.unsqueeze(arange(x.shape[same[0]]), [1])
            x = op.gather_nd(op.transpose(x, same + rest), op.expand(steps, [1, len(same)]))
            labels = [label] + [labels[axis] for axis in rest]
    return x, labels


def joined(terms: list[list[int]]) -> list[int]:
    labels = terms[0][:0]
    for term in terms:
        labels.extend(term)
    return labels


def parse_equation(equation: str, operands: list[Tensor]) -> tuple[list[list[int]], list[int]]:
    """The labels of each operand, and those of the result."""
    text = [letter for letter in list(equation) if letter != " "]
    arrow = text.index("-") if "-" in text else len(text)
    commas = [at for at, letter in enumerate(text) if letter == ","]
    require(len(commas) + 1 == len(operands), f"the equation does not have {len(operands)} operands")
    spans = zip([-1] + commas, commas + [arrow], operands)
    terms = [parse_labels(text[start + 1 : end], x.rank) for start, end, x in spans]
    require([len(term) for term in terms] == [x.rank for x in operands], "the equation does not fit the ranks")
    used = joined(terms)
    ellipsis = list(range(min(used + [0]), 0))
    if arrow == len(text):
        return terms, ellipsis + sorted([label for label in used if label >= 0 and used.count(label) == 1])
    result = text[arrow + 2 :]
    return terms, parse_labels(result, len(result) - result.count(".") + len(ellipsis))


def sums_alone(operands: list[Tensor], terms: list[list[int]], result: list[int]) -> bool:
    """Whether PyTorch sums an axis outside of a matrix product, and so widens small integers."""
    if len(operands) == 1 or operands[0].dtype == DType.int64:
        return len(terms[0]) > len(result)
    long = [
        [label for label, n in zip(term, x.shape) if label not in result and guard(n != 1, "the axis is not broadcast")]
        for x, term in zip(operands, terms)
    ]
    return any([joined(long).count(label) == 1 for label in joined(long)])


@spec("einsum")
def einsum(equation, operands, path):
    terms, result = parse_equation(equation, operands)
    dtype = common_type(operands)
    for i in range(len(operands)):
        x, labels = diagonals(op.cast(operands[i], dtype), terms[i])
        operands[i] = x
        terms[i] = labels
    if not is_floating(operands[0]) and not is_complex(operands[0]) and sums_alone(operands, terms, result):
        operands = [tensor_long(x) for x in operands]
    # Each step of a path names two operands, whose product goes last. With no path, the order is left to right.
    for step in range(len(operands) - 1):
        pair = [0, 1] if step == 0 else [len(operands) - 1, 0]
        if path is not None:
            pair = path[2 * step : 2 * step + 2]
        others = [i for i in range(len(operands)) if i not in pair]
        kept = joined([result] + [terms[i] for i in others])
        x, labels = contract(operands[pair[0]], terms[pair[0]], operands[pair[1]], terms[pair[1]], kept)
        operands = [operands[i] for i in others] + [x]
        terms = [terms[i] for i in others] + [labels]
    return arranged(operands[0], terms[0], result)


@spec("tensordot", promote="same")
def tensordot(a: Tensor, b: Tensor, dims_a: list[int], dims_b: list[int]) -> Tensor:
    of_a = list(range(a.rank))
    of_b = list(range(a.rank, a.rank + b.rank))
    for axis_a, axis_b in zip(dims_a, dims_b):
        of_b[dimension(axis_b, b)] = dimension(axis_a, a)
    labels = of_a + of_b
    return contract(a, of_a, b, of_b, [label for label in labels if labels.count(label) == 1])[0]


@spec("inner", promote="same")
def inner_product(a, b):
    return a * b if a.rank == 0 or b.rank == 0 else tensordot(a, b, [-1], [-1])


@spec("bilinear")
def bilinear(x, y, weight, bias):
    matrices = tensordot(x, move_axis(weight, 1, 0), [-1], [0])
    product = op.squeeze(matrices @ op.unsqueeze(y, [y.rank]), [y.rank])
    return product if bias is None else product + bias
