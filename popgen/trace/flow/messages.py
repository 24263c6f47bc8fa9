"""The message of an error that popgen raises in PyTorch's place. Only an eager run knows its words."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from popgen.trace.errors import Fix
from popgen.trace.sizes import placeholders
from popgen.trace.sizes.text import Text
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = True

# No graph follows these errors.
_OF_THE_MACHINE = re.compile("out of memory|allocate|cuda|cudnn|cublas", re.IGNORECASE)


def failure(tracer: Tracer, kind: type[Exception], family: str) -> Exception:
    """The error of an operator whose arguments do not fit."""
    return kind(_Message(placeholders.unknown(tracer, f"message: the arguments of {family} do not fit")))


class _Message(Text):
    def __contains__(self, part: Any) -> bool:
        """The handler may do the same for either answer, or raise an error for one of them."""
        tracer = thread.tracer
        if tracer is None or tracer.flow.is_reporting():
            return str.__contains__(self, part)
        refusal = partial(
            tracer.refuse,
            "this depends on the message of an operator's error, which popgen cannot know.",
            "Tell errors apart by their class, or test the arguments with `if`.",
            Fix.HANDLER,
        )
        return not _OF_THE_MACHINE.search(str(part)) and tracer.guards.ask_unknowable(refusal)

    startswith = endswith = __contains__  # type: ignore[assignment]

    def lower(self) -> _Message:
        return self

    upper = casefold = strip = lower  # type: ignore[assignment]
