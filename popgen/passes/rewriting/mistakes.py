"""Finds the steps and names in a user's target that would have no effect, or could not work."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from popgen._spelling import did_you_mean
from popgen.errors import PopgenError
from popgen.passes.rewriting.steps import LEGALISE, ONNX_SIZES, STAGES, STEPS

_OURS = [stage for stages in STAGES.values() for stage in stages] + ["fuse"]


def require_working_steps(folder: Path, steps: Sequence[str], stages: Collection[str], writes_onnx: bool) -> None:
    """`steps` are their names, and `stages` are those in which the target has rules."""
    file, known = folder / "target.yaml", [*_OURS, *stages]
    for name in steps:
        if name not in (*STEPS, *known) and ":" not in name and (fix := did_you_mean(name, known)):
            raise PopgenError(f"{file}: no rule has the stage `{name}`{fix}")
    if LEGALISE not in steps:
        raise PopgenError(f"{file}: `steps` lacks `{LEGALISE}`, so nothing would make the graph legal")
    if writes_onnx and ONNX_SIZES not in steps:
        fix = "end `steps` with it, or write `extends: onnx`"
        raise PopgenError(f"{file}: `writer: onnx` needs the step `{ONNX_SIZES}`; {fix}")
    late = steps[steps.index(ONNX_SIZES) + 1 :] if ONNX_SIZES in steps else ()
    for name in (name for name in late if ":" not in name):
        raise PopgenError(f"{file}: `{name}` must come before `{ONNX_SIZES}`, after which no rule can read a size")


def require_groups(folder: Path, skipped: Iterable[str], groups: Sequence[str]) -> None:
    for name in (name for name in skipped if name not in groups):
        fix = did_you_mean(name, groups) or f"; there are {', '.join(groups)}"
        raise PopgenError(f"{folder / 'target.yaml'}: `skip` names `{name}`, which is no inherited group{fix}")


def require_applied(rule: str, stages: Sequence[str], steps: Sequence[str], inherited: Collection[str]) -> None:
    """A step that is a function may apply any `inherited` stage that is none of ours."""
    applied = {stage for name in steps for stage in STAGES.get(name, [name])} | (set(inherited) - set(_OURS))
    for stage in stages:
        if stage not in (known := [*_OURS, *sorted(applied - STEPS.keys())]):
            fix = did_you_mean(stage, known) or f"; add `{{rules: {stage}}}` to the target's `steps`"
            raise PopgenError(f"no step applies the stage `{stage}` of the rule `{rule}`{fix}")
    if applied.isdisjoint(stages):
        warnings.warn(
            f"The rule `{rule}` has no effect: this target has no step for its stage `{stages[0]}`.", stacklevel=1
        )
