"""Runs the example through a graph that assumes something of its values, which the tracer could not see."""

from __future__ import annotations

import warnings

from popgen.errors import InternalError, PopgenError
from popgen.exporting.exported import Exported
from popgen.exporting.running import FailedAssumption, Runner
from popgen.trace.errors import Fix, TraceError
from popgen.trace.locations import located

_ADVICE = (
    "The graph can keep one side only, and the example takes the other. Remove that cause, or export with an example "
    "that takes the side which you need."
)


def try_example(exported: Exported) -> None:
    """Refuse a graph that would fail on its own example. Warn where that cannot be found out."""
    try:
        Runner(exported).run(exported.request.leaves)
    except InternalError:
        raise
    except PopgenError as error:
        # One condition may be a part of another, as `n >= 1` is of `n >= 16`.
        guesses = sorted(exported.guesses, key=lambda one: -len(one[0].condition))
        for guess, reason in guesses if isinstance(error, FailedAssumption) else ():
            if guess.condition in str(error):
                problem = f"this branches on the values of a tensor, and the sides cannot be joined: {reason}."
                raise TraceError(f"{located(guess.origin, problem, _ADVICE)}\n{Fix.BRANCH.link}") from None
        guess, _ = exported.guesses[0]
        warnings.warn(f"The graph assumes {guess}. popgen could not try that on the example: {error}", stacklevel=1)
