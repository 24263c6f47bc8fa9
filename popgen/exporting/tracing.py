"""Traces a model, again where another try may keep a size from being pinned."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from popgen.errors import PopgenError
from popgen.exporting.demands import demands
from popgen.exporting.probing import example_sizes
from popgen.exporting.rules import Rules
from popgen.ir.backend import Backend, load_operators
from popgen.trace.capture import Capture, Request, capture
from popgen.trace.locations import PinError


def trace(request: Request, rules: Rules) -> Capture:
    """`request` is changed to what was traced in the end."""
    captured = _capture(request, rules.new_backend)
    captured.program.operators = load_operators(rules.packages)
    return captured


def _capture(request: Request, new_backend: Callable[[], Backend]) -> Capture:
    while True:
        try:
            captured = capture(request, new_backend)
        except PinError as error:
            if error.asks_if_exporting:
                # A library may unroll a loop for exporters only, since others cannot take its scan.
                with suppress(PopgenError):
                    captured = capture(replace(request, exporting=False), new_backend)
                    request.exporting = False
                    return captured
            if not _fix_automatic(request, error.sizes):
                raise
        else:
            automatic = any(axis.automatic for one in request.inputs for axis in one.axes.values())
            found = demands(captured.program, example_sizes(request)) if automatic else []
            if not _fix_automatic(request, [one.pins for one in found]):
                return captured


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
