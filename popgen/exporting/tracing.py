"""Traces a model, and where that fails, tries the other ways in which it may succeed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from popgen.exporting.demands import demands
from popgen.exporting.probing import example_sizes
from popgen.exporting.rules import Rules
from popgen.ir.backend import Backend, load_operators
from popgen.trace.capture import Findings, capture
from popgen.trace.errors import PinError, TraceError
from popgen.trace.request import Capture, Request


def trace(request: Request, rules: Rules) -> Capture:
    """`request` is changed to what was traced in the end."""
    captured = _capture(request, rules.new_backend)
    captured.program.operators = load_operators(rules.packages)
    if captured.autograd.history:
        from popgen.ir.differentiate import remove_gradient_marks, requests  # Most exports need none of its imports.

        requests.answer_requests(rules.builder(captured.program), rules.packages)
        if not request.differentiating:
            remove_gradient_marks(captured.program)
    return captured


def _capture(request: Request, new_backend: Callable[[], Backend]) -> Capture:
    while True:
        findings = Findings()
        try:
            captured = capture(request, new_backend, findings)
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


def _otherwise(
    request: Request, new_backend: Callable[[], Backend], findings: Findings, error: TraceError
) -> Capture | None:
    changes = []
    # A library may have a path for exporters alone, which needs sizes to be fixed.
    if isinstance(error, PinError) and findings.was_asked_if_exporting and request.exporting:
        changes.append(replace(request, exporting=False))
    # After a branch, sizes and numbers are less well known than on either side of it.
    if findings.has_branched_on_size and not request.assumes_sizes:
        changes.append(replace(request, assumes_sizes=True))
    for changed in changes:
        with suppress(TraceError):
            captured = capture(changed, new_backend)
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
