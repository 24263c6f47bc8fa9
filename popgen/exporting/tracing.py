"""Traces a model, and where that fails, tries the other ways in which it may succeed."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

from popgen.errors import LoweringError
from popgen.exporting.demands import demands
from popgen.exporting.probing import example_sizes
from popgen.exporting.rules import Rules
from popgen.ir.backend import Backend, load_operators
from popgen.trace.capture import Findings, capture
from popgen.trace.errors import PinError, TraceError
from popgen.trace.request import Capture, Request


def trace(request: Request, rules: Rules) -> Capture:
    """`request` is changed to what was traced in the end."""
    request.writes_onnx = rules.back_half.writes_onnx
    captured = _capture(request, rules.new_backend)
    captured.program.operators |= load_operators(rules.packages)
    if captured.autograd.history:
        from popgen.differentiate import remove_gradient_marks, requests  # Most exports need none of its imports.

        requests.answer_requests(rules.builder(captured.program), rules.packages)
        if not request.differentiating:
            remove_gradient_marks(captured.program)
    return captured


def _capture(request: Request, new_backend: Callable[[], Backend]) -> Capture:
    while True:
        findings = Findings()
        try:
            captured = _on_either_path(request, new_backend, findings)
        except TraceError as error:
            if other := _otherwise(request, new_backend, findings, error):
                return other
            if not isinstance(error, PinError) or not _fix_automatic(request, error.sizes):
                raise
        else:
            automatic = any(axis.automatic for one in request.inputs for axis in one.axes.values())
            found = demands(captured.program, example_sizes(request)) if automatic else []
            if not _fix_automatic(request, [one.pins for one in found]):
                return captured


def _on_either_path(request: Request, new_backend: Callable[[], Backend], findings: Findings) -> Capture:
    """Decides what `torch.onnx.is_in_onnx_export()` answers.

    Under that flag libraries skip checks and replace operators by rough ones, so the eager path comes first. The other
    is taken where it names more ONNX operators, or where the eager path is refused.
    """
    request.in_onnx_export, refusal = False, None
    try:
        captured = capture(request, new_backend, findings)
        if not (findings.named.was_asked and request.writes_onnx):
            return captured
    except TraceError as error:
        if not findings.named.was_asked:
            raise
        refusal = error
    other = Findings()
    try:
        for_onnx = capture(request.replace(in_onnx_export=True), new_backend, other)
    except (TraceError, LoweringError):
        if refusal is None:
            return captured
        if other.named.count > findings.named.count:
            raise
        raise refusal from refusal.__cause__
    if other.named.count <= findings.named.count:
        if refusal is None:
            return captured
        warnings.warn(
            "The graph follows the model's path for `torch.onnx.is_in_onnx_export()`, which may give other results "
            f"than its eager path. Compare them with `verify=True`. The eager path is refused: {refusal}",
            stacklevel=1,
        )
    request.in_onnx_export = True
    return for_onnx


def _otherwise(
    request: Request, new_backend: Callable[[], Backend], findings: Findings, error: TraceError
) -> Capture | None:
    changes = []
    # A library may have a path for exporters alone, which needs sizes to be fixed.
    if isinstance(error, PinError) and findings.was_asked_if_exporting and request.exporting:
        changes.append(request.replace(exporting=False))
    # After a branch, sizes and numbers are less well known than on either side of it.
    if findings.has_branched_on_size and not request.assumes_sizes:
        changes.append(request.replace(assumes_sizes=True))
    for changed in changes:
        with suppress(TraceError):
            captured = _on_either_path(changed, new_backend, Findings())
            request.in_onnx_export = changed.in_onnx_export
            request.exporting, request.assumes_sizes = changed.exporting, changed.assumes_sizes
            return captured
    return None


def _fix_automatic(request: Request, names: Sequence[str | None]) -> bool:
    """Fix each `Dim.AUTO` among the dynamic sizes `names`, and say whether there was one."""
    fixed = [
        (one.axes, index)
        for one in request.inputs
        for index, axis in one.axes.items()
        if axis.automatic and axis.name in names
    ]
    for axes, index in fixed:
        del axes[index]
    return bool(fixed)
