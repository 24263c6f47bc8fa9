"""Errors that point at the line of the user's code that was running."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Iterable
from functools import cache
from types import FrameType

import torch

from popgen.errors import PopgenError
from popgen.ir.graph import Origin

_TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LAYERS = os.path.join(_TORCH, "nn", "modules") + os.sep
_MODULE_CALL = _LAYERS + "module.py"

USER, LAYER, LIBRARY, POPGEN = range(4)


class TraceError(PopgenError):
    """The model does something that no graph can hold exactly."""


class PinError(TraceError):
    """Code needs a dynamic size as a plain number. `sizes` names the dynamic sizes that it pins."""

    sizes: tuple[str, ...] = ()
    asks_if_exporting = False


class UnsupportedOperators(TraceError):
    """The model calls operators that have neither a spec nor a decomposition. `calls` has the origin of each call."""

    def __init__(self, calls: list[Origin], reasons: dict[str, str], complete: bool) -> None:
        self.calls, self.reasons, self.complete = calls, reasons, complete
        operators: dict[str, list[Origin]] = {}
        for call in calls:
            operators.setdefault(call.operator, []).append(call)
        lines = [f"The model needs {_counted(len(operators), 'operator')} that popgen cannot lower:"]
        for name, origins in operators.items():
            lines += ["", f"{name} ({_counted(len(origins), 'call')}){reasons.get(name, '')}"]
            for origin in {(origin.file, origin.line): origin for origin in reversed(origins)}.values():
                lines += [f"  {place(origin)}", *_source(origin)]
        if not complete:
            lines += ["", "Tracing could not go on to the end of the model, so there may be more."]
        super().__init__("\n".join([*lines, "", "`popgen new OPERATOR` starts a spec; pass its file in `specs`."]))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


@cache
def owner(file: str) -> int:
    """Whose code a file is."""
    if file.startswith(_LAYERS) and file != _MODULE_CALL:
        return LAYER
    if file.startswith(_OURS):
        return POPGEN
    return LIBRARY if file.startswith((_TORCH, "<frozen")) or file.endswith(os.sep + "contextlib.py") else USER


def user_frame(frame: FrameType | None, outermost: FrameType | None) -> FrameType | None:
    """The innermost frame of the user's, or in a model made of `torch.nn` alone, that of the innermost layer."""
    layer = None
    while frame is not None and frame is not outermost:
        kind = owner(frame.f_code.co_filename)
        if kind == USER:
            return frame
        if kind == LAYER and layer is None:
            layer = frame
        frame = frame.f_back
    return layer


def calling_frame() -> FrameType | None:
    """The frame that is asking about a dynamic number, past our own and those of `torch.SymInt`."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (owner(frame.f_code.co_filename) == POPGEN or frame.f_globals is vars(torch)):
        frame = frame.f_back
    return frame


def raised_at(frames: Iterable[tuple[FrameType, int]], module: str) -> Origin:
    """As `user_frame`, for the frames of a traceback."""
    ranked = [(owner(frame.f_code.co_filename), frame.f_code, line) for frame, line in frames]
    for wanted in (USER, LAYER):
        for kind, code, line in reversed(ranked):
            if kind == wanted:
                return Origin("", module, code.co_filename, line, code.co_qualname)
    return Origin("", module)


def place(origin: Origin) -> str:
    """As in `model.py:41 in Decoder.forward (layers.3)`."""
    text = f"{origin.file}:{origin.line} in {origin.function}" if origin.file else "the model"
    return f"{text} ({origin.module})" if origin.module else text


def _source(origin: Origin) -> list[str]:
    line = linecache.getline(origin.file, origin.line).strip()
    return [f"    {line}"] if line else []


def located(origin: Origin, problem: str, advice: str = "") -> str:
    """Where, why, and what to do."""
    return "\n".join([f"{place(origin)}: {problem}", *_source(origin), *([advice] if advice else [])])
