"""Finds out, for a call that cannot be lowered, whether fixing a dynamic size would help."""

from __future__ import annotations

from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.pytorch.operators import Operator
from popgen.trace.dispatch import calls
from popgen.trace.sizes.numbers import is_dynamic, plain
from popgen.trace.tracer import Tracer


def narrowed(tracer: Tracer, bound: list[Any]) -> list[Any] | None:
    """The arguments with a plain number for each that can have only a few values, if there is one."""

    def has_few(argument: Any) -> bool:
        return isinstance(argument, torch.SymInt) and bool(tracer.guards.has_few_values(argument.node.size))

    def narrow(argument: Any) -> Any:
        if type(argument) is list:
            return list(map(narrow, argument))
        return plain(argument) if has_few(argument) else argument

    return list(map(narrow, bound)) if any(map(has_few, calls.flattened(bound))) else None


def culprits(tracer: Tracer, operator: Operator, bound: list[Any]) -> list[str]:
    """The dynamic sizes that must be fixed for the call to be lowered; none if that would not do."""
    arguments = calls.flattened(bound)
    numbers = [x for argument in arguments for x in getattr(argument, "shape", [argument]) if is_dynamic(x)]
    names = list({name: None for x in numbers for name in tracer.guards.names(*x.node.sizes)})
    if operator.name not in tracer.backend.lowerings or not names or not _lowers(tracer, operator, bound, names):
        return []
    for name in list(names):
        if _lowers(tracer, operator, bound, fewer := [other for other in names if other != name]):
            names = fewer
    return names


def _lowers(tracer: Tracer, operator: Operator, bound: list[Any], names: list[str]) -> bool:
    """Try the call with the example's value for each size that mentions one of `names`, in a graph that is dropped."""

    def fixed(argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            shape = tracer.convert(fixed(list(argument.shape)))
            value = tracer.read(argument)
            return tracer.fresh(value if shape == value.shape else tracer.backend.input("", value.dtype, shape))
        node = argument.node if is_dynamic(argument) else None
        if node and node.example is not None and set(names).intersection(tracer.guards.names(*node.sizes)):
            return node.pytype(node.example)
        return list(map(fixed, argument)) if isinstance(argument, list | tuple) else argument

    tracer.backend.open_graph()
    try:
        with tracer.inside():
            calls.lower(tracer, operator, operator.name, [], fixed(bound))
    except LoweringError:
        return False
    finally:
        tracer.backend.close_graph([])
    return True
