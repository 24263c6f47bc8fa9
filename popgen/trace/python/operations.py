"""Operators and methods that take a whole set, dict or list as their operand."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Set
from typing import Any

import torch

from popgen.trace.errors import Fix
from popgen.trace.flow import series
from popgen.trace.flow.packing import Repeated
from popgen.trace.python.tables import entries, is_dynamic_key, make_dict, make_set, resolved
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = True

_MERGING = "update union intersection difference symmetric_difference issubset issuperset isdisjoint"
MERGING_METHODS = frozenset(name + suffix for name in _MERGING.split() for suffix in ("", "_update"))


def _aligned(table: Iterable[Any], other: Any) -> Any:
    """`other`, with each key replaced by the one in `table` that it equals. Then the two can be hashed together."""
    if isinstance(other, dict):
        return make_dict((resolved(table, key), value) for key, value in entries(other))
    keys = make_set(resolved(table, key) for key in other)
    return frozenset(keys) if isinstance(other, frozenset) else keys


def _has_dynamic_keys(value: Any) -> bool:
    if isinstance(value, Set | dict) and any(map(is_dynamic_key, value)):
        return True
    items = value.values() if isinstance(value, dict) else value if type(value) in (list, tuple) else ()
    return any(map(_has_dynamic_keys, items))


def _refusal(tracer: Tracer) -> Exception:
    problem = "this matches the keys of sets or dicts that have a dynamic key."
    return tracer.refuse(problem, "Test each key with `in`.", Fix.VALUE)


def combined(name: str, left: Any, right: Any) -> Any:
    """`left == right`, `left | right` and their kin."""
    tracer = thread.tracer
    if tracer and tracer.flow.has_dynamic_keys and _has_dynamic_keys((left, right)):
        if all(isinstance(one, Set | dict) and not _has_dynamic_keys(list(_values(one))) for one in (left, right)):
            right = _aligned(left, right)
        elif not any(isinstance(one, int | float | str | None) for one in (left, right)):
            raise _refusal(tracer)
    return getattr(operator, name)(left, right)


def _values(table: Any) -> Iterable[Any]:
    return table.values() if isinstance(table, dict) else ()


def operand_for(target: Any, value: Any) -> Any:
    """The right side of `target |= value` and its kin. `target` is None unless it is a variable."""
    tracer = thread.tracer
    if tracer and type(target) is list and (rows := series.consumed(value)) is not None:
        series.extend(target, rows)
        return ()
    if not tracer or not tracer.flow.has_dynamic_keys or not isinstance(value, Set | dict):
        return value
    if target is None:
        raise _refusal(tracer)
    return _aligned(target, value) if isinstance(target, Set | dict) else value


def call_merging(method: Any, /, *others: Any, **named: Any) -> Any:
    """A method of a set or a dict that takes other ones."""
    table = method.__self__
    if isinstance(table, dict):
        for other in (*others, named):
            # Pairs go in one by one, since what yields them may read the table, or fail.
            for pairs in [entries(other)] if hasattr(other, "keys") else ([pair] for pair in other):
                method(_aligned(table, make_dict(pairs)))
        return None
    aligned: list[Any] = []
    for other in others:
        aligned.append(_aligned(make_set(key for one in (table, *aligned) for key in one), other))
    return method(*aligned)


def multiplied(left: Any, right: Any) -> Any:
    """`left * right`, which may repeat a list."""
    items, count = (left, right) if type(left) in (list, tuple) else (right, left)
    tracer = thread.tracer
    if tracer is None or type(items) not in (list, tuple) or not is_dynamic(count) or len(items) > 1:
        return left * right
    if not items or not isinstance(count, torch.SymInt) or tracer.guards.has_few_values(count.node.size):
        return left * right if items else items
    (item,) = items
    count, is_constant = torch.sym_max(count, 0), type(item) in (type(None), bool, int, float)
    if is_constant and is_dynamic(count):
        repeated = series.DynamicList([Repeated(tracer, count, item)])
    else:
        repeated = series.series_of(tracer, count, lambda index: item)
    return repeated if type(items) is list else series.as_tuple(repeated)
