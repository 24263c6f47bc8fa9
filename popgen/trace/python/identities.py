"""Stand-ins for the builtins that look past an object's own methods."""

from __future__ import annotations

import operator
from typing import Any

from popgen.trace.flow.unjoined import require_joined
from popgen.trace.python.stand_ins import stands_for
from popgen.trace.python.truths import is_same, negated
from popgen.trace.tensor import Traced
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True


def namespace(attributes: Any) -> Any:
    """`value.__dict__`, which reads every attribute."""
    for value in attributes.values() if type(attributes) is dict else ():
        require_joined(value)
    return attributes


@stands_for(vars)
def _vars(tracer: Tracer, original: Any, value: Any) -> Any:
    return namespace(vars(value))


@stands_for(operator.is_, operator.is_not)
def _is(tracer: Tracer, original: Any, a: Any, b: Any) -> Any:
    return is_same(a, b) if original is operator.is_ else negated(is_same(a, b))


@stands_for(id)
def _id(tracer: Tracer, original: Any, value: Any) -> Any:
    if isinstance(value, Traced):
        value.require_identity()
    tracer.flow.copies.require_original(value)
    return NotImplemented
