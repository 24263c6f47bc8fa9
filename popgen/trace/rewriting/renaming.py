"""For a function without source: sends its calls of `len`, `int`, `math.sqrt` and their kin to our stand-ins."""

from __future__ import annotations

import builtins
import dis
from collections.abc import Callable
from types import CodeType
from typing import Any

_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]


def renamed(code: CodeType, namespace: dict[str, Any], stand_in: Callable[[Any, bool], Any]) -> CodeType:
    """`stand_in` takes the value of a global, and whether it is about to be called, and gives what to use for it.

    The operand of `LOAD_GLOBAL` is the index of a name, followed by a bit that is set for what will be called. So only
    that operand changes, to a name that no program can spell, under which the stand-in is put among the builtins.
    """
    steps, names = bytearray(code.co_code), list(code.co_names)
    for step in dis.get_instructions(code):
        if step.opcode != _LOAD_GLOBAL or step.arg is None or len(names) >= 128:
            continue
        value: Any = namespace.get(step.argval, vars(builtins).get(step.argval))
        if (other := stand_in(value, bool(step.arg & 1))) is not value:
            alias = f"<popgen {value.__name__} {id(value)}>"
            vars(builtins)[alias] = other
            names += [alias] * (alias not in names)
            steps[step.offset + 1] = names.index(alias) << 1 | step.arg & 1
    constants = tuple(renamed(x, namespace, stand_in) if type(x) is CodeType else x for x in code.co_consts)
    return code.replace(co_code=bytes(steps), co_names=tuple(names), co_consts=constants)
