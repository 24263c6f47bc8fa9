"""Exports a random program and compares the file with eager PyTorch at each of the program's sizes."""

from __future__ import annotations

import io
from dataclasses import replace
from typing import Any, NamedTuple

import onnx
import onnxruntime
import torch

import popgen
from popgen.ir.sizes import evaluated
from tests.chains.programs import Program, Sizes

OPSETS = [20, 20, 20, 17, 18, 23]
FAULTS = ("crashed", "invalid", "wrong")


class Verdict(NamedTuple):
    """`kind` is one of `FAULTS`, or passed, refused, or assumed: a run broke an assumption and failed, as it must."""

    kind: str
    detail: str = ""


class Chain(torch.nn.Module):
    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program, self.function = program, program.function()

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


def verdict(program: Program) -> Verdict:
    file = io.BytesIO()
    axes = [{i: n for i, n in enumerate(shape) if isinstance(n, str)} or None for _, shape in program.inputs.values()]
    # Zeros as the example, so that a graph that depends on the example's values is caught.
    example = tuple(torch.zeros_like(x) for x in program.arguments(program.runs[0]).values())
    opset = OPSETS[program.seed % len(OPSETS)]
    options = {"input_names": list(program.inputs), "dynamic_shapes": (tuple(axes),), "opset_version": opset}
    try:
        result = popgen.export(Chain(program).eval(), example, file, **options)
    except popgen.InternalError as error:
        return Verdict("crashed", str(error))
    except popgen.PopgenError as error:
        return Verdict("refused", str(error))
    except Exception as error:
        return Verdict("crashed", repr(error))
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    try:
        onnx.checker.check_model(file.getvalue())
        session = onnxruntime.InferenceSession(file.getvalue(), settings, providers=["CPUExecutionProvider"])
    except Exception as error:
        return Verdict("invalid", str(error))
    verdicts = [_compared(program, session, sizes, result._exported.conditions) for sizes in program.runs]
    # Only an assumption about the values of tensors can fail at the example's sizes.
    if verdicts[0].kind == "assumed" and all(atom.example is not None for atom in result.program.sizes.atoms):
        return Verdict("invalid", verdicts[0].detail)
    return min(verdicts, key=lambda one: [*FAULTS, "assumed", "passed"].index(one.kind))


def _compared(program: Program, session: onnxruntime.InferenceSession, sizes: Sizes, assumed: list[Any]) -> Verdict:
    before, after = program.arguments(sizes), program.arguments(sizes)
    # Aliases, since a line may change the sizes of an input in place.
    want = dict(zip(program.outputs, program.function()(*(x.detach() for x in after.values())), strict=True))
    names = [output.name for output in session.get_outputs()]
    try:
        arrays = session.run(None, {given.name: before[given.name].numpy() for given in session.get_inputs()})
    except Exception as error:
        # A node that does not wait for the check may fail before it.
        is_outside = "Name:'Check_" in str(error) or any(evaluated(condition, sizes) == 0 for condition in assumed)
        return Verdict("assumed" if is_outside else "invalid", f"at {sizes}: {error}")
    got = dict(zip([*want, *names[len(want) :]], map(torch.from_numpy, arrays), strict=True))
    for name in program.inputs:
        want[f"{name}.updated"] = after[name]
        got.setdefault(f"{name}.updated", before[name])
    for name, expected in want.items():
        try:
            torch.testing.assert_close(got[name], expected, rtol=1e-4, atol=1e-4, equal_nan=True)
        except AssertionError as error:
            return Verdict("wrong", f"`{name}` at {sizes}: {' '.join(str(error).split())}")
    return Verdict("passed")


def shrunk(program: Program, kind: str) -> Program:
    """The program without the lines and outputs that a verdict of `kind` does not need."""
    for smaller in _smaller(program):
        if _runs_eagerly(smaller) and verdict(smaller).kind == kind:
            return shrunk(smaller, kind)
    return program


def _smaller(program: Program) -> list[Program]:
    alone = [replace(program, outputs=(name,)) for name in program.outputs if len(program.outputs) > 1]
    for i, line in reversed(list(enumerate(program.lines))):
        outputs = tuple(name for name in program.outputs if not line.startswith(f"{name} = "))
        alone.append(replace(program, lines=program.lines[:i] + program.lines[i + 1 :], outputs=outputs or ("a",)))
    return alone


def _runs_eagerly(program: Program) -> bool:
    try:
        for sizes in program.runs:
            program.function()(*program.arguments(sizes).values())
    except Exception:
        return False
    return True
