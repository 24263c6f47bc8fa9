"""The ways in which a trace ends early."""

from __future__ import annotations

from enum import StrEnum

from popgen.errors import PopgenError
from popgen.ir.graph import Origin
from popgen.trace.locations import place, source

_PAGE = "docs/tasks/fix-an-export.md"


class Fix(StrEnum):
    """The kinds of refusal. Each value is the anchor of its entry in the manual."""

    OPERATOR = "an-operator-has-no-spec"
    CALL = "a-call-cannot-be-lowered"
    PINNED = "a-dynamic-size-is-pinned"
    VALUE = "code-needs-the-value-of-a-tensor"
    BRANCH = "the-sides-of-a-branch-cannot-be-joined"
    LOOP = "a-loop-cannot-go-into-the-graph"
    TEXT = "a-size-is-used-as-text"
    HANDLER = "the-model-catches-an-error"
    MEMORY = "code-depends-on-memory-layout"
    STATE = "the-model-keeps-state-outside-its-tensors"
    TENSOR = "a-tensor-cannot-be-stored"
    ARGUMENTS = "arguments-share-a-tensor"
    GRADIENT = "a-gradient-cannot-be-followed"
    NAMED = "an-onnx-operator-that-the-model-names-is-refused"
    SPARSE = "a-call-on-a-sparse-tensor-is-refused"
    QUANTISED = "a-call-on-a-quantised-tensor-is-refused"
    RAISED = "the-model-raises-an-error"

    @property
    def link(self) -> str:
        return f"See {_PAGE}#{self}"


class TraceError(PopgenError):
    """The model does something that no graph can hold exactly."""

    problem = ""  # The cause alone, without the place and the advice.


def problem_of(error: PopgenError) -> str:
    return (getattr(error, "problem", "") or str(error).partition("\n")[0]).rstrip(".")


class PinError(TraceError):
    """Code needs a dynamic size as a plain number. `sizes` names the dynamic sizes that it pins."""

    sizes: tuple[str, ...] = ()


class UnsupportedOperators(TraceError):
    """The model calls operators that have neither a spec nor a decomposition. `calls` has the origin of each call."""

    def __init__(self, calls: list[Origin], reasons: dict[str, str], complete: bool) -> None:
        self.calls, self.reasons, self.complete = calls, reasons, complete
        self.problem = f"popgen cannot lower {calls[0].operator}" if calls else ""
        operators: dict[str, list[Origin]] = {}
        for call in calls:
            operators.setdefault(call.operator, []).append(call)
        lines = [f"The model needs {_counted(len(operators), 'operator')} that popgen cannot lower:"]
        for name, origins in operators.items():
            lines += ["", f"{name} ({_counted(len(origins), 'call')}){reasons.get(name, '')}"]
            for origin in {(origin.file, origin.line): origin for origin in reversed(origins)}.values():
                lines += [f"  {place(origin)}", *source(origin)]
        if not complete:
            lines += ["", "Tracing could not go on to the end of the model, so there may be more."]
        advice = "`popgen new OPERATOR` starts a spec; pass its file in `specs`."
        super().__init__("\n".join([*lines, "", advice, Fix.OPERATOR.link]))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class Signal(BaseException):
    """Unwinds the model's code so that the tracer can run it again. The model's `except Exception` does not stop it."""


class Restart(Signal):
    """Ends a trace that will get further next time."""
