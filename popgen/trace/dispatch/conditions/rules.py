"""The table of rules, and the conditions that many of them share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from popgen.pytorch.operators import Operator
from popgen.trace.tracer import Tracer

# Each condition, with the error that PyTorch raises without it. `UNSAFE` stands for one that it may or may not raise.
Demands = Iterator[tuple[Any, type[Exception]]]
Rule = Callable[[Tracer, Operator, list[Any]], Demands]
UNSAFE = Exception
RULES: dict[str, Rule] = {}


def family_of(operator: Operator) -> str:
    """An in-place variant counts as the operator whose result it writes."""
    return (operator.functional or operator).family


def rule(families: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        RULES.update(dict.fromkeys(families.split(), function))
        return function

    return register


def sizes_of(tensor: Any) -> list[Any]:
    """Operators with an axis take a 0-d tensor for one of one element."""
    return list(tensor.shape) or [1]


def every(truths: Any) -> Any:
    return truths.all().item()


def within(index: Any, low: Any, end: Any) -> Any:
    return every((index >= low) & (index < end))


def if_certain(holds: Any, is_certain: Any, kind: type[Exception]) -> Demands:
    """A condition whose breach raises `kind` for certain only in some runs."""
    yield holds | is_certain, UNSAFE
    yield holds, kind


def fitting(shapes: list[Any], first_is_fixed: bool = False) -> Demands:
    for index, shape in enumerate(shapes):
        for other in shapes[index + 1 :]:
            for a, b in zip(shape[::-1], other[::-1], strict=False):
                yield (a == b) | (b == 1) | ((a == 1) & (index > 0 or not first_is_fixed)), RuntimeError


def broadcast_shape(shapes: list[Any]) -> list[Any]:
    """Of shapes that fit."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if (size != 1) is True:
                result[axis] = size
            elif (result[axis] == size) is not True:
                result[axis] += (result[axis] == 1) * (size - 1)
    return result
