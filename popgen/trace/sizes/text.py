"""A string that holds a dynamic number: what can be worked out about it is, and every other question is refused."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch

from popgen.trace.errors import Fix
from popgen.trace.sizes.numbers import opposite
from popgen.trace.sizes.placeholders import OPENING
from popgen.trace.tracer import Tracer, thread


def marked(value: Any) -> Any:
    """A `Text` for a string that holds a placeholder, and any other value as it is."""
    tracer = thread.tracer
    if type(value) is not str or tracer is None or OPENING not in value or not any(map(value.count, tracer.texts)):
        return value
    text = Text(value)
    tracer.flow.note_fragile(text)
    return text


def refusal(tracer: Tracer, text: str) -> Exception:
    return tracer.refuse(
        f"this depends on the characters of the string {raw(text)!r}, which differ from run to run.",
        "Work with the number itself, and not with its text.",
        Fix.TEXT,
    )


def raw(text: str) -> str:
    return "".join([text, ""])


def _pieces(tracer: Tracer, text: str) -> tuple[list[str], list[tuple[Any, str]]]:
    """The fixed stretches of a string, and between them the numbers with their formats."""
    parts = re.split(f"({'|'.join(map(re.escape, tracer.texts))})", raw(text))
    return parts[::2], [tracer.texts[part] for part in parts[1::2]]


def _equal(tracer: Tracer, a: str, b: str) -> Any:
    (fixed, numbers), (other_fixed, others) = _pieces(tracer, a), _pieces(tracer, b)
    if not fixed[0].startswith(other_fixed[0][: len(fixed[0])]):
        return False
    are_decimal = all(
        isinstance(number, torch.SymInt) and re.fullmatch(r"(0\d+)?d?", specification)
        for number, specification in numbers + others
    )
    # Where a digit or nothing follows a number, the text does not say where that number ends.
    are_apart = all(re.match(r"\D", stretch) for stretch in fixed[1:-1]) and not re.match(r"\d", fixed[-1])
    if not are_decimal or not are_apart:
        raise refusal(tracer, a)
    if others:
        if fixed != other_fixed or [form for _, form in numbers] != [form for _, form in others]:
            raise refusal(tracer, a)
        wanted = [number for number, _ in others]
    else:
        found = re.fullmatch(r"(-?[0-9]{1,18})".join(map(re.escape, fixed)), b)
        wanted = list(map(int, found.groups())) if found else []
        if not found or tuple(format(n, form) for n, (_, form) in zip(wanted, numbers, strict=True)) != found.groups():
            return False
    return reduce(operator.and_, (number == n for (number, _), n in zip(numbers, wanted, strict=True)))


class Text(str):
    def __eq__(self, other: object) -> Any:
        if thread.tracer is None or not isinstance(other, str):
            return str.__eq__(self, other)
        return _equal(thread.tracer, self, other)

    def __ne__(self, other: object) -> Any:
        return opposite(self == other)

    def __hash__(self) -> int:
        tracer = thread.tracer
        if tracer is None or tracer.flow.is_storing_key:
            return str.__hash__(self)
        tracer.flow.rewrite_caller()
        raise refusal(tracer, self)

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        return self

    def __format__(self, specification: str) -> str:
        if thread.tracer is None:
            return str.__format__(self, specification)
        thread.tracer.flow.note_text()
        return raw(self)

    def __add__(self, other: str) -> Any:
        return marked(raw(self) + other)

    def __radd__(self, other: str) -> Any:
        return marked(other + raw(self))

    def __int__(self) -> int:
        if thread.tracer is None:
            return int(raw(self))
        raise refusal(thread.tracer, self)

    __float__ = __int__


def _refusing(name: str) -> Callable[..., Any]:
    def method(self: Text, *args: Any, **kwargs: Any) -> Any:
        tracer = thread.tracer
        if tracer is None or tracer.flow.is_reporting():
            return getattr(str, name)(self, *args, **kwargs)
        raise refusal(tracer, self)

    return method


for _name in (set(dir(str)) - set(dir(object)) | {"__lt__", "__le__", "__gt__", "__ge__"}) - set(vars(Text)):
    setattr(Text, _name, _refusing(_name))
