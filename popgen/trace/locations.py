"""Finds the line of the user's code that is running."""

from __future__ import annotations

import dis
import linecache
import os
import traceback
from collections.abc import Iterable, Iterator
from functools import cache
from types import CodeType, FrameType

import numpy
import torch

from popgen.errors import PopgenError
from popgen.ir.graph import Origin

_TORCH = os.path.dirname(torch.__file__) + os.sep
_NUMPY = os.path.dirname(numpy.__file__) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LAYERS = os.path.join(_TORCH, "nn", "modules") + os.sep
_MODULE_CALL = _LAYERS + "module.py"

USER, LAYER, LIBRARY, POPGEN = range(4)
# For each file of code that was translated from TorchScript: where each of its lines comes from.
TRANSLATED: dict[str, list[tuple[str, int, str]]] = {}


def source_line(code: CodeType, line: int) -> tuple[str, int, str]:
    """The file, the line and the function that a message names for a line of running code."""
    lines = TRANSLATED.get(code.co_filename)
    return lines[line - 1] if lines else (code.co_filename, line, code.co_qualname)


@cache
def owner(file: str) -> int:
    """Whose code a file is."""
    if file.startswith(_LAYERS) and file != _MODULE_CALL:
        return LAYER
    if file.startswith(_OURS):
        return POPGEN
    is_pythons = file.startswith(_STANDARD) and "-packages" not in file.removeprefix(_STANDARD)
    return LIBRARY if is_pythons or file.startswith((_TORCH, _NUMPY, "<frozen")) else USER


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


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def stack(frame: FrameType | None, outermost: FrameType | None) -> Iterator[FrameType]:
    """The frames that are not popgen's own, from `frame` outwards."""
    while frame is not None and frame is not outermost:
        if owner(frame.f_code.co_filename) != POPGEN:
            yield frame
        frame = frame.f_back


def is_pytorchs(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_TORCH)


def is_standard(frame: FrameType) -> bool:
    """Whether a frame is of the standard library or of NumPy."""
    return owner(frame.f_code.co_filename) == LIBRARY and not is_pytorchs(frame)


def acts_for_the_model(frame: FrameType) -> bool:
    """Whether a frame of popgen's does what the model asked for, so that an error there is the model's own."""
    return bool(frame.f_globals.get("ACTS_FOR_THE_MODEL"))


def calls_for_the_model(frame: FrameType) -> bool:
    """Whether a frame of popgen's calls a builtin on the model's behalf, so that the call counts as the model's."""
    return "CALLS_FOR_THE_MODEL" in frame.f_globals


def is_crash(error: BaseException) -> bool:
    """Whether popgen's own code has failed, with an error that it did not raise on purpose."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if isinstance(error, PopgenError | RecursionError | Warning) or last is None:
        return False
    code = last.tb_frame.f_code
    if owner(code.co_filename) != POPGEN:
        return False
    step = dis.opname[code.co_code[last.tb_lasti]]
    if acts_for_the_model(last.tb_frame):  # No argument of the model's can cause these.
        holder = type(getattr(error, "obj", 0)) if step in ("LOAD_ATTR", "LOAD_METHOD") else int
        return isinstance(error, NameError | AssertionError) or holder.__module__.startswith("popgen.")
    return isinstance(error, AssertionError) or step != "RAISE_VARARGS"


def caller_of_failed_call(error: BaseException) -> FrameType | None:
    """The frame of the user's or of PyTorch's whose call of compiled code, or of the standard library, has raised."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed(frames):
        if not is_standard(frame) and not calls_for_the_model(frame):
            is_own = frame is frames[-1] and dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"
            return None if is_own or owner(frame.f_code.co_filename) == POPGEN else frame
    return None


def raised_at(frames: Iterable[tuple[FrameType, int]], module: str) -> Origin:
    """As `user_frame`, for the frames of a traceback."""
    ranked = [(owner(frame.f_code.co_filename), frame.f_code, line) for frame, line in frames]
    for wanted in (USER, LAYER):
        for kind, code, line in reversed(ranked):
            if kind == wanted:
                return Origin("", module, *source_line(code, line))
    return Origin("", module)


def place(origin: Origin) -> str:
    """As in `model.py:41 in Decoder.forward (layers.3)`."""
    text = f"{origin.file}:{origin.line} in {origin.function}" if origin.file else "the model"
    return f"{text} ({origin.module})" if origin.module else text


def source(origin: Origin) -> list[str]:
    line = linecache.getline(origin.file, origin.line).strip()
    return [f"    {line}"] if line else []


def located(origin: Origin, problem: str, advice: str = "") -> str:
    """Where, why, and what to do."""
    return "\n".join([f"{place(origin)}: {problem}", *source(origin), *([advice] if advice else [])])
