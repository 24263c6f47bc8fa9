"""Where the model would catch an operator's error, asks whether eager PyTorch raises one.

The answer is a branch where `conditions/` can compute it. Where less is known, the graph checks that there is no
error. Any other operator may fail for all that popgen knows, and is refused if that would change the result.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from popgen.ir.backend import load_table
from popgen.pytorch.operators import Operator
from popgen.trace.dispatch import calls, conditions, probing, unsupported
from popgen.trace.errors import Fix
from popgen.trace.flow import messages
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer

_ERRORS: list[type[Exception]] = [RuntimeError, IndexError, ValueError]
_GUESSES = (2, 64)  # Where a size has no example, the probes start from the first of these that works.


def demand(tracer: Tracer, operator: Operator, bound: list[Any]) -> None:
    """Raise the error of an eager run, on the side of a branch where there is one."""
    if operator.namespace != "aten" and operator.name in tracer.backend.lowerings and operator.name not in load_table():
        return  # The user's spec defines this operator, and says in its checks where it fails.
    given = [tracer.lift(x) if isinstance(x, torch.Tensor) else x for x in bound]
    rule, is_probed = conditions.rule_for(operator), conditions.family_of(operator) in probing.PROBED
    numbers = _dynamic_numbers(given)
    error = None if is_probed else unsupported.eager_error(tracer, operator, bound)
    if error and not numbers:
        _raise_if_caught(tracer, error)
        return
    is_known = (
        not _dynamic_numbers([given[position] for position in conditions.fixed_arguments(operator)])
        and (_probe(tracer, operator, given) if is_probed else rule is not None)
        and _meet(tracer, operator, conditions.of_scalars(operator, given))
        and (rule is None or _meet(tracer, operator, rule(tracer, operator, given)))
    )
    is_example = tracer.scope.is_reached and all(n.node.example is not None for n in numbers)
    if is_known and error and is_example:
        _raise_if_caught(tracer, error)  # The sizes fit, so the fault lies with a dtype or an axis.
    if not is_known:
        if is_example and (error or (is_probed and unsupported.eager_error(tracer, operator, bound))):
            raise tracer.refuse(
                f"{operator.name} fails for the example's sizes, the model catches that, and popgen cannot tell for "
                "which other sizes it fails.",
                "Test the sizes with `if`, in place of catching the error.",
                Fix.HANDLER,
            )
        _doubt(tracer, operator)


def _dynamic_numbers(arguments: list[Any]) -> list[Any]:
    return [n for x in calls.flattened(arguments) for n in getattr(x, "shape", [x]) if is_dynamic(n)]


def _meet(tracer: Tracer, operator: Operator, demands: conditions.Demands) -> bool:
    """Branch on each condition, or check it. Returns whether that was possible."""
    uncaught: list[tuple[Any, type[Exception]]] = []
    for condition, kind in demands:
        holds = tracer.once(condition)  # A lowering with a loop in it gives new values when it is traced again.
        if kind is conditions.UNSAFE:
            if not _check(tracer, operator, holds):
                return False
        elif not tracer.flow.is_caught(kind):
            uncaught.append((holds, kind))
        elif not holds:
            for earlier, other in uncaught:  # PyTorch tests these first, and their errors pass the handler.
                if not (tracer.guards.expect(earlier.node, other) if is_dynamic(earlier) else earlier):
                    raise messages.failure(tracer, other, operator.family)
            raise messages.failure(tracer, kind, operator.family)
    return True


def _raise_if_caught(tracer: Tracer, error: Exception) -> None:
    if tracer.flow.is_caught(type(error)):
        raise error


def _check(tracer: Tracer, operator: Operator, holds: Any) -> bool:
    """Have each run fail in which a condition is false. Returns false instead where that is so for the example."""
    if not is_dynamic(holds):
        return bool(holds)
    if (known := tracer.guards.known(holds.node)) is not None:
        return known
    if holds.node.example == 0 and tracer.scope.is_reached:
        return False
    why = f"{operator.family} may raise an error otherwise, which the model catches"
    tracer.guards.check(holds.node, why)
    if holds.node.example is None:
        tracer.flow.guesses[len(tracer.origins) - 1] = why
    return True


def _probe(tracer: Tracer, operator: Operator, bound: list[Any]) -> bool:
    """Check that the sizes lie where the call is found to work. Returns whether there is such a place."""
    sizes: dict[Any, Any] = {}

    def described(argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            return probing.Blank(argument.dtype, described(argument.shape))
        if isinstance(argument, list | tuple):
            return tuple(map(described, argument))
        if isinstance(argument, torch.SymInt):
            sizes.setdefault(argument.node.size, argument)
            return probing.Unknown(list(sizes).index(argument.node.size))
        return bool(argument) if isinstance(argument, torch.SymBool) else argument

    if any(isinstance(x, torch.SymFloat) for x in calls.flattened(bound)):
        return False
    arguments, unknowns = described(bound), list(sizes.values())
    examples = [n.node.example if tracer.scope.is_reached or (n.node.example or 0) > 0 else None for n in unknowns]
    if any((n or 0) < 0 for n in examples):
        return False
    starts = [tuple(guess if n is None else n for n in examples) for guess in _GUESSES]
    starts += [] if tracer.scope.is_reached else [(guess,) * len(unknowns) for guess in _GUESSES]
    for ranges, errors in map(partial(probing.room, operator, arguments), starts):
        if ranges is not None:
            return not errors or not tracer.flow.is_caught(*errors) or _confine(tracer, operator, unknowns, ranges)
    if not unknowns and (error := probing.error_at(operator, arguments, ())):
        _raise_if_caught(tracer, error)
    return not unknowns


def _confine(tracer: Tracer, operator: Operator, unknowns: list[Any], ranges: list[probing.Range]) -> bool:
    wanted = []
    for numbers, low, fixed in ranges:
        first, *others = (unknowns[number] for number in numbers)
        wanted += [first == low if fixed else first >= low, *(first == other for other in others)]
    return all(_check(tracer, operator, holds) for holds in wanted)


def _doubt(tracer: Tracer, operator: Operator) -> None:
    """No graph can tell whether the call fails. That does no harm if the handler raises, or gives the same result."""
    refusal = partial(
        tracer.refuse,
        f"the model catches the errors of {operator.name}, and popgen cannot tell for which inputs it raises one.",
        "Move the call out of the `try`, and test its arguments with `if`.",
        Fix.HANDLER,
    )
    for kind in _ERRORS + conditions.further_errors(operator):
        if tracer.flow.is_caught(kind) and not tracer.guards.ask_unknowable(refusal):
            raise messages.failure(tracer, kind, operator.family)
