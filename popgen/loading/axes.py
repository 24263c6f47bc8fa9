"""Applies the dynamic axes that are given on the command line."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.exporting import options, programs
from popgen.exporting.arguments import Arguments
from popgen.exporting.dynamic_shapes import inputs_of
from popgen.loading.source import Source

_AXIS = re.compile(r"(-?\d{1,9})(?:=(?!\d+$)(\w+))?")


def apply(source: Source, static: bool, wishes: Sequence[str]) -> None:
    """`static` drops the dynamic axes that `source` has, and `wishes` add to those that are left."""
    source.has_own_axes = not (static or wishes)
    if static:
        _make_static(source)
    if wishes:
        _make_dynamic(source, wishes)
    if static and _is_program(source):
        if wishes:
            source.notes.append("with --dynamic, an ExportedProgram keeps all its dynamic sizes")
        else:
            source.model, source.args, source.options["kwargs"] = _call(source)


def _make_static(source: Source) -> None:
    source.options.pop("dynamic_shapes", None)
    source.options.pop("dynamic_axes", None)


def _make_dynamic(source: Source, wishes: Sequence[str]) -> None:
    """Each wish is `[INPUT:]AXIS[=NAME],...`. With no input, it is for every input that has the axis."""
    if source.options.get("dynamic_shapes") is not None:
        raise PopgenError("--dynamic cannot add to the function's `dynamic_shapes`; add --static to replace them")
    ranks = _ranks(source)
    axes = {
        name: dict(given) if isinstance(given, Mapping) else {axis: f"{name}_dim_{axis}" for axis in given}
        for name, given in (source.options.get("dynamic_axes") or {}).items()
    }
    # A wish for one input may refine a wish for all, so only wishes of the same reach can clash.
    named: dict[tuple[str, str, int], str] = {}
    for wish in wishes:
        owner, _, listed = wish.rpartition(":")
        if owner and owner not in ranks:
            raise PopgenError(f"--dynamic names `{owner}`, but the inputs are {', '.join(ranks)}")
        for item in listed.split(","):
            if not (match := _AXIS.fullmatch(item.strip())):
                raise PopgenError(f"--dynamic {wish}: write the axes as in `x:0=batch,1=sequence` or `0=batch`")
            axis = int(match[1])
            owners = [name for name, rank in ranks.items() if owner in ("", name) and -rank <= axis < rank]
            if not owners:
                raise PopgenError(
                    f"--dynamic {wish}: {f'`{owner}` has no' if owner else 'no input has an'} axis {axis}"
                )
            for name in owners:
                index = axis % ranks[name]
                if match[2] and (earlier := named.setdefault((owner, name, index), match[2])) != match[2]:
                    raise PopgenError(f"--dynamic names axis {index} of `{name}` both `{earlier}` and `{match[2]}`")
                axes.setdefault(name, {})[index] = match[2] or f"{name}_dim_{index}"
    source.options["dynamic_axes"] = axes


def _call(source: Source) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    call = source.model, source.args, source.options.get("kwargs") or {}
    return programs.unpacked(*call) if _is_program(source) else call


def _ranks(source: Source) -> dict[str, int]:
    """The rank of each input, under the name that it will have."""
    arguments = Arguments(*_call(source))
    inputs, _ = inputs_of(arguments, options.names("input_names", source.options.get("input_names")), None, None)
    return {one.name: torch.as_tensor(arguments.leaves[one.leaf]).dim() for one in inputs}


def _is_program(source: Source) -> bool:
    return isinstance(source.model, torch.export.ExportedProgram)
