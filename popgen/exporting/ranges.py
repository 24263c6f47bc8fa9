"""The least and the greatest length that are declared for the dynamic axes of the inputs."""

from __future__ import annotations

from collections.abc import Sequence

from popgen.ir import sizes
from popgen.ir.builder import Builder
from popgen.ir.graph import Origin, Program
from popgen.trace.request import Input, Ranges


def nearest(wanted: dict[str, int], inputs: Sequence[Input], ranges: Ranges) -> dict[str, int]:
    """The values of the dynamic sizes that are closest to `wanted` and keep each axis in its range."""
    found = dict(wanted)
    for one in inputs:
        for index, axis in one.axes.items():
            if axis.name in found and (one.name, index) in ranges:
                low, high = ranges[one.name, index]
                size = max(found[axis.name], -((axis.offset - low) // axis.scale))
                found[axis.name] = size if high is None else min(size, (high - axis.offset) // axis.scale)
    return found


def add_checks(program: Program, ranges: Ranges, source: str) -> None:
    """Make a run outside the ranges fail. `source` is what the assumptions are reported to come from."""
    ir, inputs = Builder(program), {value.name: value for value in program.graph.inputs}
    ir.origin = len(program.origins)
    program.origins.append(Origin("assumption", source))
    lengths = {(inputs[name].shape[index], span): None for (name, index), span in ranges.items()}
    for size, (low, high) in lengths:
        ir.check(sizes.less_equal(low, size), f"{size} >= {low}")
        if high is not None:
            ir.check(sizes.less_equal(size, high), f"{size} <= {high}")
