"""Stands for a dynamic number, or a tensor, inside a string.

The placeholder is ordinary text, such as `<dynamic rows>`, so it passes through every way of building a string.
`text.py` finds it again where the string is compared or looked up.
"""

from __future__ import annotations

from typing import Any

from popgen.trace.tracer import Tracer, thread

OPENING = "<dynamic "


def written(value: Any, description: str, specification: str) -> str:
    """What `format(value, specification)` gives during a trace."""
    tracer = thread.tracer
    if tracer is None or not tracer.flow.note_text():
        return description
    placeholder = f"{OPENING}{description}{':' * bool(specification)}{specification}>"
    tracer.texts[placeholder] = value, specification
    return placeholder


def unknown(tracer: Tracer, description: str) -> str:
    """Stands for a string of which nothing is known."""
    placeholder = f"{OPENING}{description}>"
    tracer.texts[placeholder] = None, ""
    return placeholder


def printed(*args: Any, **kwargs: Any) -> None:
    """`print`, called from here so that a dynamic value is only described."""
    print(*args, **kwargs)
