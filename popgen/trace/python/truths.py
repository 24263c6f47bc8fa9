"""`and`, `or`, `not`, `is` and conditional expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy
import torch

from popgen.trace.flow.series import as_series
from popgen.trace.python.stand_ins import own_method
from popgen.trace.sizes.int_or_tensor import IntOrTensor
from popgen.trace.sizes.numbers import DynamicBool, is_dynamic, opposite
from popgen.trace.tracer import thread

ACTS_FOR_THE_MODEL = True

Thunk = Callable[[], Any]


def truth_of(value: Any) -> Any:
    """`bool(value)`, which stays dynamic where it is not known."""
    tracer = thread.tracer
    if type(value) is bool or tracer is None:
        return bool(value)
    if isinstance(value, torch.Tensor):
        value = value.item()
    elif (rows := as_series(value)) is not None:
        value = rows.length()
    elif method := own_method(value, "__bool__" if hasattr(type(value), "__bool__") else "__len__"):
        value = method(value)
    if not is_dynamic(value):
        return bool(value)
    value = value.item() if isinstance(value, numpy.generic) else value
    truth = value if type(value) is DynamicBool else value != 0
    known = tracer.guards.known(truth.node) if is_dynamic(truth) else truth
    return truth if known is None else known


def negated(value: Any) -> Any:
    return opposite(truth_of(value))


def region(work: Thunk, site: Any, thunks: Sequence[Any], state: Sequence[Any] = (), may_fork: bool = False) -> Any:
    """Run `work`, which reaches the variables of `thunks` and the cells in `state`."""
    tracer = thread.tracer
    if tracer is None:
        return work()
    if not may_fork and site not in tracer.flow.plan.forking:
        return tracer.flow.run(work, site, None)
    cells = [cell for thunk in thunks for cell in getattr(thunk, "__closure__", None) or ()]
    return tracer.flow.run(work, site, [*state, *cells, *thunks])


def branch(
    test: Any, then: Thunk, otherwise: Thunk, site: Any, thunks: Sequence[Any], state: Sequence[Any] = ()
) -> Any:
    truth = truth_of(test)
    if type(truth) is bool:
        return then() if truth else otherwise()
    assert thread.tracer
    flow = thread.tracer.flow
    return region(
        lambda: then() if flow.decide_at(truth.node, site) else otherwise(), site, thunks, state, may_fork=True
    )


def choose(test: Any, then: Any, otherwise: Any) -> Any:
    return branch(test, then, otherwise, id(then.__code__), (then, otherwise))


def _settles(first: Any, peek: Thunk | None, outcome: bool) -> bool:
    """Whether the next operand, which `peek` gives at no risk, makes a branch on the first needless."""
    try:
        return peek is not None and type(first) is DynamicBool and peek() is outcome
    except NameError:
        return False


def both(first: Any, second: Any, peek: Thunk | None = None) -> Any:
    if _settles(first, peek, False):
        return False
    return branch(first, second, lambda: first, id(second.__code__), (second, lambda: first))


def either(first: Any, second: Any, peek: Thunk | None = None) -> Any:
    if _settles(first, peek, True):
        return True
    return branch(first, lambda: first, second, id(second.__code__), (second, lambda: first))


def chained(left: Any, link: Any, *links: Any) -> Any:
    """`a < b < c`. Each link has a comparison, and a function that gives its right operand."""
    compare, operand = link
    result = compare(left, right := operand())
    if not links:
        return result
    thunks = [operand for _, operand in links]
    return branch(result, lambda: chained(right, *links), lambda: result, id(compare.__code__), thunks)


def is_same(a: Any, b: Any) -> Any:
    """`a is b`."""
    if a is b or thread.tracer is None:
        return a is b
    if IntOrTensor in (type(a), type(b)) and a is not None and b is not None:
        (a if type(a) is IntOrTensor else b).give_up()
    if {type(a), type(b)} in ({DynamicBool, bool}, {DynamicBool}):
        return a == b
    if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor) and any(hasattr(x, "twins") for x in (a, b)):
        return bool(thread.tracer.lift(a).is_also(thread.tracer.lift(b)))
    thread.tracer.flow.copies.require_distinct(a, b)
    return False


def decided(subject: Any) -> Any:
    """With plain truths, as for the subject of a `match`, whose patterns compare a truth by identity."""
    if type(subject) is tuple:
        return tuple(map(decided, subject))
    return bool(subject) if type(subject) is DynamicBool else subject
