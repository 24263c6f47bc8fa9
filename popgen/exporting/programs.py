"""Prepares a `torch.export.ExportedProgram` to be traced like any module."""

from __future__ import annotations

from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.exporting.arguments import Arguments
from popgen.exporting.dynamic_shapes import reconciled
from popgen.pytorch import hooks
from popgen.trace.request import Axis, Input, Ranges


def unpacked(
    program: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The program as a module, with its own example inputs where none are given."""
    if not args and not kwargs:
        if program.example_inputs is None:
            raise PopgenError("The ExportedProgram has no example inputs, so `args` must be given.")
        args, kwargs = program.example_inputs
    module = program.module(check_guards=False)
    # These hooks hold the inputs against the program's ranges, by way of sympy.
    hooks.remove_pre_hooks(module)
    return module, tuple(args), dict(kwargs or {})


def with_dynamic_sizes(program: Any, arguments: Arguments, inputs: list[Input]) -> tuple[list[Input], Ranges]:
    """The program's dynamic sizes stay dynamic, under the user's names. Its fixed ones are written into its code.

    Also gives the ranges outside which the model might have taken another path than the program's.
    """
    ranges: Ranges = {}
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    kinds = [spec.kind.name for spec in program.graph_signature.input_specs]
    traced = [node.meta.get("val") for node, kind in zip(placeholders, kinds, strict=True) if kind == "USER_INPUT"]
    if len(traced) != len(arguments.leaves):
        raise PopgenError(f"The ExportedProgram takes {len(traced)} inputs, but was given {len(arguments.leaves)}.")
    names: dict[str, str] = {}
    symbolic: list[tuple[Input, int, str]] = []
    for one in inputs:
        example, given = traced[one.leaf], arguments.leaves[one.leaf]
        if not isinstance(given, torch.Tensor):
            continue
        if not isinstance(example, torch.Tensor) or (example.dim(), example.dtype) != (given.dim(), given.dtype):
            raise PopgenError(f"The input `{one.name}` differs in rank or dtype from that of the ExportedProgram.")
        for index, size in enumerate(example.shape):
            if isinstance(size, torch.SymInt) and size.node.expr.free_symbols:
                symbolic.append((one, index, str(size.node.expr).replace(" ", "")))
                span = program.range_constraints.get(size.node.expr)
                if span is not None:
                    # `torch.export` starts every range at 2, and lets 0 and 1 pass all the same.
                    low, high = int(span.lower), int(span.upper) if span.upper.is_Integer else None
                    ranges[one.name, index] = low if low > 2 else 0, high
                if index in one.axes:
                    names.setdefault(symbolic[-1][2], str(one.axes[index]))
            elif given.shape[index] != size or (index in one.axes and not one.axes.pop(index).automatic):
                raise PopgenError(f"The ExportedProgram fixes axis {index} of `{one.name}` at {size}.")
    for one, index, expression in symbolic:
        one.axes[index] = Axis(names.get(expression, expression if expression.isidentifier() else f"({expression})"))
    return reconciled(inputs, arguments.leaves), ranges
