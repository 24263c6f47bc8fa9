"""Exports a random program once, and compares the file with eager PyTorch on each of the program's runs."""

from __future__ import annotations

import functools
import io
import re
import traceback
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import onnxruntime
import torch

import popgen
from tests.programs.eager import AXES, INPUTS, STEPS_IN_ONE, Expected, Program, Run, Unfit, expectations, expected

FAULTS = ("wrong", "invalid")
KINDS = (*FAULTS, "refused", "assumed", "pass")


class Verdict(NamedTuple):
    """`kind` is one of `KINDS`, or `unfit` where eager PyTorch cannot run the example.

    Assumed means that a run other than the example failed on the check of an assumption that the export listed.
    `cause` is short, and the same for programs that fail in the same way.
    """

    kind: str
    cause: str = ""
    detail: str = ""


def verdict(program: Program) -> Verdict:
    wanted = expectations(program)
    if not wanted:
        return Verdict("unfit")
    example = program.runs[0]
    model, arguments = program.instance()
    args = arguments(**example.inputs())
    before = _contents((model, args), {})
    file = io.BytesIO()
    try:
        grad = list(wanted[example].gradients) or None
        result = popgen.export(model, args, file, input_names=INPUTS, dynamic_axes=AXES, grad=grad)
    except Exception as error:
        found = _failure(error)
    else:
        found = _judged(file.getvalue(), bool(result.assumptions), wanted, example)
    if found.kind in FAULTS:
        return found
    if _contents((model, args), {}) != before:
        return Verdict("wrong", "the export changed the model or its arguments")
    # What the export left in globals and closures shows only when the model runs again.
    try:
        difference = _difference(expected(program, example, model, arguments).results, wanted[example].results)
    except (Exception, Unfit) as error:
        difference = repr(error)
    return Verdict("wrong", "the model acts differently after the export", difference) if difference else found


def _failure(error: Exception) -> Verdict:
    if isinstance(error, popgen.PopgenError) and not isinstance(error, popgen.InternalError):
        return Verdict("refused", _gist(str(error)), str(error))
    crash = error.__cause__ if isinstance(error, popgen.InternalError) and error.__cause__ else error
    place = traceback.extract_tb(crash.__traceback__ or error.__traceback__)[-1]
    cause = f"{type(crash).__name__} in {place.name} ({Path(place.filename).name})"
    return Verdict("invalid", _gist(cause), "".join(traceback.format_exception(crash, limit=-8)))


def _gist(message: str) -> str:
    """The first line of a message, without its place and its particulars."""
    line = re.sub(r"^.*?program_\w+\.py:\d+[^:]*: ", "", message.partition("\n")[0])
    return re.sub(r"program_\w+|\d+", "_", re.sub(r"`(?!aten)[^`]*`(?=[^`]*(`[^`]*`[^`]*)*$)", "_", line))[:140]


def _session(file: bytes, in_order: bool = False) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if in_order:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def _judged(file: bytes, has_assumptions: bool, wanted: dict[Run, Expected], example: Run) -> Verdict:
    try:
        onnx.checker.check_model(file)
        session = _session(file)
    except Exception as error:
        return Verdict("invalid", "the file does not load", str(error))
    in_order = functools.cache(lambda: _session(file, in_order=True))
    verdicts = [Verdict("pass")]
    for run, want in wanted.items():
        got = _outputs(session, run)
        if not isinstance(got, str):
            verdicts.append(_compared(got, want, run))
        elif want.results is not None:
            # A node that does not wait for a check may fail before it, unless the nodes run in the file's order.
            check = has_assumptions and (_check(got) or _check(_outputs(in_order(), run)))
            if check and run != example:
                verdicts.append(Verdict("assumed", _gist(check), f"at {run}: {got}"))
            else:
                cause = "the example breaks a check" if check else "a run fails"
                verdicts.append(Verdict("invalid", cause, f"at {run}: {got}"))
    return min(verdicts, key=lambda one: KINDS.index(one.kind))


def _check(outcome: Any) -> str:
    """The assumption that a failed run names, if any."""
    found = isinstance(outcome, str) and re.search(r"Check_\d+ failed: (.*?)' Status Message", outcome, re.DOTALL)
    return found[1] if found else ""


def _outputs(session: onnxruntime.InferenceSession, run: Run) -> dict[str, torch.Tensor] | str:
    """The outputs by name, or the runtime's message."""
    inputs = run.inputs()
    # The one further input is the field that `Batch.__post_init__` computes.
    feeds = {one.name: inputs.get(one.name, inputs["x"].sum(0)).numpy() for one in session.get_inputs()}
    try:
        arrays = session.run(None, feeds)
    except Exception as error:
        return str(error)
    if any(array is None for array in arrays):
        return "an output is missing"
    return {one.name: torch.from_numpy(array) for one, array in zip(session.get_outputs(), arrays, strict=True)}


def _compared(got: dict[str, torch.Tensor], want: Expected, run: Run) -> Verdict:
    if want.results is None:
        return Verdict("wrong", "the file runs where the model raises", f"at {run}")
    results = [value for name, value in got.items() if not name.endswith((".grad", ".updated"))]
    if difference := _difference(results, want.results):
        return Verdict("wrong", "a result differs", f"at {run}: {difference}")
    for name, (start, value) in want.state.items():
        if difference := _difference([got.get(f"{name}.updated", start)], [value]):
            return Verdict("wrong", "a written input or buffer differs", f"`{name}` at {run}: {difference}")
    for name, value in want.gradients.items():
        if difference := _difference([got.get(f"{name}.grad")], [value], 1e-4, _rounding_in(value)):
            return Verdict("wrong", "a gradient differs", f"`{name}` at {run}: {difference}")
    return Verdict("pass")


def _rounding_in(gradient: torch.Tensor) -> float:
    """Tied maxima share a gradient, which rounds. So do the terms that cancel in one too large for float32."""
    largest = max(gradient.nan_to_num(0, 0, 0).abs().flatten().tolist(), default=0)
    return 1e-6 * largest if largest * STEPS_IN_ONE > 2**24 else 1e-4


def _difference(got: list[Any], want: list[Any], rtol: float = 0.0, atol: float = 0.0) -> str:
    if len(got) != len(want):
        return f"{len(got)} results, not {len(want)}"
    for index, (found, right) in enumerate(zip(got, want, strict=True)):
        try:
            if torch.is_tensor(right):
                torch.testing.assert_close(found, right, rtol=rtol, atol=atol, equal_nan=True)
            else:
                torch.testing.assert_close(torch.as_tensor(found).double(), torch.tensor(right).double())
        except (AssertionError, TypeError):
            return f"result {index} is {found!r}, not {right!r}"
    return ""


def _contents(value: Any, seen: dict[int, Any]) -> Any:
    """All that can be reached from `value`, as plain data. Tensors and layers keep their identity in it."""
    if type(value) in (type(None), bool, int, float, str):
        return repr(value)
    if id(value) in seen:
        return "seen"
    seen[id(value)] = value
    parts: list[Any] = [type(value)]
    if isinstance(value, torch.Tensor):
        is_real = type(value) is torch.Tensor or isinstance(value, torch.nn.Parameter)
        parts += [id(value), value.tolist(), value.requires_grad, value.grad is None] if is_real else []
    elif isinstance(value, Mapping):
        parts += [(_contents(key, seen), _contents(item, seen)) for key, item in value.items()]
    elif isinstance(value, list | tuple | deque | set | frozenset):
        parts += [_contents(item, seen) for item in value]
    if isinstance(value, torch.Tensor | torch.nn.Module) or type(value).__module__ == "program":
        slots = {name: getattr(value, name) for name in getattr(value, "__slots__", ())}
        parts += [id(value), _contents(getattr(value, "__dict__", slots), seen)]
    return parts
