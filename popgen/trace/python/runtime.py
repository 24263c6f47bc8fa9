"""The hooks that `popgen.trace.rewriting` puts into a function, by the names that it uses for them."""

from __future__ import annotations

from builtins import AssertionError
from collections.abc import Iterable
from typing import Any

import torch

from popgen.trace.flow import messages, series
from popgen.trace.flow.unjoined import loaded as load
from popgen.trace.model.records import ABSENT, content
from popgen.trace.python.activation import Activation
from popgen.trace.python.callees import callee, global_stand_in
from popgen.trace.python.identities import namespace
from popgen.trace.python.keys import modulo
from popgen.trace.python.operations import combined, multiplied, operand_for
from popgen.trace.python.sequences import needs_loop, searched, unzipped
from popgen.trace.python.tables import entries, indexed, is_in, make_dict, make_set
from popgen.trace.python.truths import both, chained, choose, decided, either, is_same, negated, region, truth_of
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.sizes.text import marked
from popgen.trace.tracer import thread

__all__ = [
    "AssertionError",
    "bind",
    "both",
    "callee",
    "chained",
    "choose",
    "collect",
    "combined",
    "consume",
    "decided",
    "either",
    "enter",
    "entries",
    "evaluate",
    "global_stand_in",
    "indexed",
    "is_in",
    "is_same",
    "load",
    "make_dict",
    "make_set",
    "marked",
    "modulo",
    "multiplied",
    "namespace",
    "negated",
    "operand_for",
    "spliced",
    "spliced_tuple",
    "truth_of",
    "unpacked",
    "unzip",
    "with_variables",
]  # fmt: skip

ACTS_FOR_THE_MODEL = True

# These take every item of a generator before they do anything else, so a list of the items serves as well.
_GREEDY = frozenset(map(id, (sum, list, tuple, min, max, sorted, set, frozenset, dict)))


def enter(variables: Any) -> Activation:
    return Activation().own(variables)


def evaluate(body: Any) -> Any:
    """The body of a lambda."""
    return region(body, id(body.__code__), (body,))


def bind(target: Any, value: Any) -> Any:
    """Assign to a variable that is given as a function which reads it, or unpack into a tuple of targets."""
    if type(target) is tuple:
        star = next((index for index, one in enumerate(target) if type(one) is list), None)
        items = list(unpacked(value, len(target) if star is None else None))
        if star is not None and len(items) >= len(target) - 1:
            rest = slice(star, len(items) - len(target) + star + 1)
            items[rest] = [items[rest]]
        for one, item in zip(target, items, strict=True):
            bind(one[0] if type(one) is list else one, item)
    elif target.__closure__:
        target.__closure__[0].cell_contents = value
    else:
        target.__globals__[target.__code__.co_names[-1]] = value
    return value


def unpacked(value: Any, count: int | None) -> Any:
    """What to unpack into `count` targets."""
    rows = None if count is None else series.consumed(value)
    if rows is None or count is None:
        return value
    held = series.segments(rows)
    if len(held) == 1 and held[0].fixed and not rows.tracer.flow.is_caught(ValueError):
        return rows.fixed()
    fits = rows.length() == count
    if not (rows.tracer.guards.expect(fits.node, ValueError) if is_dynamic(fits) else fits):
        raise messages.failure(rows.tracer, ValueError, "an unpacking")
    return [rows.at(index) for index in range(count)]


def spliced(*parts: Iterable[Any]) -> list[Any]:
    """`[a, *b]`."""
    items: list[Any] = []
    for part in parts:
        series.extend(items, part)
    return items


def spliced_tuple(*parts: Iterable[Any]) -> Any:
    """`(a, *b)`."""
    return series.as_tuple(spliced(*parts))


def unzip(function: Any, items: Any, /, **options: Any) -> Any:
    """`zip(*items)`, unless the name means another function."""
    columns = unzipped(items) if function is zip and thread.tracer else NotImplemented
    return callee(function)(*items, **options) if columns is NotImplemented else columns


def collect(items: Any, steps: Any, convert: Any = None) -> list[Any]:
    """A list comprehension."""
    made: list[Any] = []
    steps(Activation(), (lambda element: made.append(convert(element))) if convert else made.append, items)
    return made


def _as_of_now(element: Any) -> Any:
    """`sum` reads each term before the generator goes on, which may write to it."""
    return element.clone() if isinstance(element, torch.Tensor) else element


def consume(function: Any, items: Any, steps: Any, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`function(element for ... in items)`. `steps` runs it as a comprehension, and `generator` as it was written."""
    if thread.tracer is not None and id(function) in _GREEDY:
        return callee(function)(collect(items, steps, _as_of_now if function is sum else None), *args, **kwargs)
    if thread.tracer is not None and (function is any or function is all):
        return searched(function, lambda flow, emit: steps(flow, emit, items))
    if thread.tracer is not None and function is next and len(args) < 2 and not kwargs and needs_loop(items):
        flow = Activation()
        steps(flow, flow.leave, items)
        flow.unless_leaving(lambda: flow.leave(next(iter(()), *args)))
        return flow.result()
    return callee(function)(generator(items), *args, **kwargs)


def with_variables(function: Any, variables: Any, *source: Any) -> Any:
    """`locals()`, `vars()`, `eval(source)` or `exec(source)`, in a statement that has become a function."""
    cells = zip(variables.__code__.co_freevars, map(content, variables.__closure__ or ()), strict=True)
    found = {name: load(value) for name, value in cells if value is not ABSENT}
    if function in (locals, vars):
        return found
    return function(*source, variables.__globals__, found) if function in (eval, exec) else function(*source)
