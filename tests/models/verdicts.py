"""Exports a built model once, and holds the file against eager PyTorch in each of its runs."""

import copy
import io
from typing import NamedTuple

import onnx
import onnxruntime
import torch

import popgen

TOLERANCE = 2e-4


class Verdict(NamedTuple):
    """`kind` is one of `KINDS`. `guarded` means that an assumption stopped some run, and the others were right."""

    kind: str
    detail: str = ""


KINDS = ("pass", "guarded", "refused", "invalid", "wrong")


def file_of(built):
    """The bytes of the exported model, and its assumptions."""
    result = popgen.export(built.model, built.example, file := io.BytesIO(), dynamic_shapes=built.dynamic_shapes)
    return file.getvalue(), result.assumptions


def _session(file):
    onnx.checker.check_model(file)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def _run(session, inputs):
    feeds = {one.name: tensor.numpy() for one, tensor in zip(session.get_inputs(), inputs, strict=True)}
    names = [one.name for one in session.get_outputs() if not one.name.endswith(".updated")]
    return [torch.from_numpy(array) for array in session.run(names, feeds)]


def _is_rounding(model, inputs, got, eager):
    """Whether the file is about as near to the result in float64 as eager PyTorch is. Large outputs round more."""
    if [(x.dtype, x.shape) for x in got] != [(x.dtype, x.shape) for x in eager]:
        return False
    try:
        with torch.no_grad():
            exact = copy.deepcopy(model).double()(*(x.double() if x.is_floating_point() else x.clone() for x in inputs))
    except RuntimeError:  # Some models insist on float32.
        return False
    return all(
        torch.allclose(ours, theirs, TOLERANCE, TOLERANCE)
        or (ours.is_floating_point() and (ours - truth).abs().max() <= 2 * (theirs - truth).abs().max())
        for ours, theirs, truth in zip(got, eager, exact, strict=True)
    )


def judge(built):
    with torch.no_grad():
        # Each run gets a copy, so that neither the export nor another run meets what the model caches.
        expected = [copy.deepcopy(built.model)(*(tensor.clone() for tensor in inputs)) for inputs in built.runs]
    if any(tensor.isnan().any() for outputs in expected for tensor in outputs):
        raise ValueError("the model gives NaN in eager PyTorch, so a comparison would show nothing")
    try:
        file, assumptions = file_of(built)
        session = _session(file)
    except popgen.InternalError as error:
        return Verdict("invalid", str(error))
    except popgen.PopgenError as error:
        return Verdict("refused", str(error))
    except Exception as error:
        return Verdict("invalid", repr(error))
    verdict = Verdict("pass")
    for index, (inputs, outputs) in enumerate(zip(built.runs, expected, strict=True)):
        where = f"inputs {[list(tensor.shape) for tensor in inputs[:3]]}"
        try:
            torch.testing.assert_close(got := _run(session, inputs), outputs, rtol=TOLERANCE, atol=TOLERANCE)
        except AssertionError as error:
            if not _is_rounding(built.model, inputs, got, outputs):
                return Verdict("wrong", f"{where}: {error}")
        except Exception as error:
            broken = [one for one in assumptions if one.condition in str(error)]
            if not broken or index == 0:
                return Verdict("invalid", f"{where}: {error}")
            verdict = Verdict("guarded", f"{where}: {max(broken, key=lambda one: len(one.condition))}")
    return verdict
