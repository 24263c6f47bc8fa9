"""Reads `Einsum` as sums and matrix products."""

from __future__ import annotations

import re

from popgen.errors import LoweringError
from popgen.ir import runtime
from popgen.ir.sizes import Size
from popgen.onnx_reader.calls import Call
from popgen.onnx_reader.terms import Term, product

# A letter, or for an axis of the ellipsis its distance from the last of them.
_Label = str | int
_TERM = re.compile(r"([a-zA-Z]*)(?:(\.\.\.)([a-zA-Z]*))?")


def einsum(call: Call) -> Term:
    """The operands are multiplied from left to right, and each axis is summed as soon as nothing later has it."""
    equation = call.take("equation").replace(" ", "")
    left, arrow, right = equation.partition("->")
    texts = runtime.of_length(left.split(","), len(call.inputs))
    terms = [call.term(index) for index in range(len(texts))]
    labels = [_labels(text, term.rank - len(text.replace("...", ""))) for text, term in zip(texts, terms, strict=True)]
    every = [label for own in labels for label in own]
    if not arrow:
        right = "..." + "".join(sorted(label for label in every if isinstance(label, str) and every.count(label) == 1))
    wanted = _labels(right, len({label for label in every if isinstance(label, int)}) if "..." in right else 0)
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set(every):
        raise LoweringError(f"the result of `{equation}` must name axes of the operands, each once")
    x, own = _without_repeats(terms[0], labels[0])
    for index in range(1, len(terms)):
        needed = [*wanted, *(label for later in labels[index + 1 :] for label in later)]
        x, own = _multiplied(x, own, *_without_repeats(terms[index], labels[index]), needed)
    x, own = _summed(x, own, wanted)
    return x.transpose([own.index(label) for label in wanted])


def _labels(text: str, unnamed: int) -> list[_Label]:
    found = _TERM.fullmatch(text)
    if not found or unnamed < 0 or (unnamed and not found[2]):
        raise LoweringError(f"`{text}` does not fit its operand")
    return [*found[1], *reversed(range(unnamed)), *(found[3] or "")]


def _without_repeats(x: Term, labels: list[_Label]) -> tuple[Term, list[_Label]]:
    """A label that stands twice asks for a diagonal."""
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            pair = [axis for axis, other in enumerate(labels) if other == label][:2]
            rest, size = [axis for axis in range(x.rank) if axis not in pair], x.shape[pair[0]]
            x = x.transpose(rest + pair).reshape([*(x.shape[axis] for axis in rest), size * size])
            x, labels = x.gather(x.counting(0, size) * (size + 1), -1), [*(labels[axis] for axis in rest), label]
    return x, labels


def _summed(x: Term, labels: list[_Label], needed: list[_Label]) -> tuple[Term, list[_Label]]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return x.reduce_sum(axes, False) if axes else x, [label for label in labels if label in needed]


def _multiplied(
    a: Term, of_a: list[_Label], b: Term, of_b: list[_Label], needed: list[_Label]
) -> tuple[Term, list[_Label]]:
    a, of_a = _summed(a, of_a, needed + of_b)
    b, of_b = _summed(b, of_b, needed + of_a)
    size = dict(zip(of_a, a.shape, strict=True))
    for label, length in zip(of_b, b.shape, strict=True):
        size[label] = runtime.broadcast_shapes([[size.get(label, length)], [length]])[0]
    batch = [label for label in of_a if label in of_b and label in needed]
    inner = [label for label in of_a if label in of_b and label not in needed]
    rows, columns = [label for label in of_a if label not in of_b], [label for label in of_b if label not in of_a]

    def sizes(group: list[_Label]) -> list[Size]:
        return [size[label] for label in group]

    def matrices(x: Term, labels: list[_Label], *groups: list[_Label]) -> Term:
        x = x.expand(sizes(labels)).transpose([labels.index(label) for group in groups for label in group])
        return x.reshape([product(sizes(group)) for group in groups])

    result = matrices(a, of_a, batch, rows, inner) @ matrices(b, of_b, batch, inner, columns)
    return result.reshape(sizes(batch + rows + columns)), batch + rows + columns
