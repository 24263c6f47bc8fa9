"""Stand-ins for the builtins that turn a value, which may be dynamic, into a key, a name or text."""

from __future__ import annotations

import re
from typing import Any

import torch

from popgen.trace.python import tables
from popgen.trace.python.stand_ins import stands_for
from popgen.trace.sizes import text
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = CALLS_FOR_THE_MODEL = True


@stands_for(set, frozenset)
def _set(tracer: Tracer, original: Any, items: Any) -> Any:
    made = tables.make_set(items)
    return made if original is set else frozenset(made)


@stands_for(dict)
def _dict(tracer: Tracer, original: Any, items: Any, /, **named: Any) -> Any:
    return tables.make_dict([*(tables.entries(items) if hasattr(items, "keys") else items), *named.items()])


@stands_for(str, repr, format, ascii)
def _text(tracer: Tracer, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return text.marked(original(*args, **kwargs))


@stands_for(getattr, hasattr)
def _attribute(tracer: Tracer, original: Any, holder: Any, name: str, *default: Any) -> Any:
    if not tables.is_dynamic_key(name):
        return NotImplemented
    if "__getattr__" in dir(type(holder)) and not isinstance(holder, torch.nn.Module):
        raise text.refusal(tracer, name)
    # A module's `dir` leaves out the names that begin with a digit.
    more = [key for key, _ in holder.named_children()] if isinstance(holder, torch.nn.Module) else []
    found = tables.find(dict.fromkeys([*dir(holder), *more]), name)
    return original(holder, "" if found is tables.MISSING else found, *default)


def modulo(left: Any, right: Any) -> Any:
    """`left % right`, which may format a string."""
    if thread.tracer is None or not isinstance(left, str):
        return left % right
    operands = list(right) if type(right) is tuple else [right]
    fields = iter(operands)

    def field(found: re.Match[str]) -> str:
        operand = None if found[0] == "%%" else next(fields, None)
        if not is_dynamic(operand) or found[2] in "sr":
            return found[0]
        operands[next(i for i, one in enumerate(operands) if one is operand)] = format(operand, found[1] + found[2])
        return "%s"

    pattern = re.sub(r"%([-+ #0-9.]*)([a-zA-Z%])", field, left) if any(map(is_dynamic, operands)) else left
    return text.marked(pattern % (tuple(operands) if pattern is not left else right))
