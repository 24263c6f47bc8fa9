"""Reports state outside the tensors, which a graph holds as it was during the export."""

from __future__ import annotations

import random
import warnings
from typing import Any

import torch

from popgen.generated.operators import OPERATORS
from popgen.ir.graph import Program
from popgen.trace.errors import Fix, TraceError
from popgen.trace.locations import located
from popgen.trace.model import records
from popgen.trace.model.journal import Journal
from popgen.trace.tensor import Traced
from popgen.trace.tracer import Tracer


def new_weights(tracer: Tracer, journal: Journal, changes: list[records.Record]) -> list[Any]:
    """The values of the parameters and buffers that the model has made in this call, and kept for the next."""
    found: list[Any] = []
    for record in changes:
        state = record.read()
        for item in state.values() if type(state) is dict else state if type(state) is list else ():
            if id(item) in journal.seen:
                continue
            if isinstance(item, torch.nn.Module):
                found += [*item.parameters(), *item.buffers()]
            elif isinstance(item, torch.nn.Parameter):
                found.append(item)
    return [tracer.read(tensor) for tensor in found if isinstance(tensor, Traced) and tensor.place.scope.open]


def report(tracer: Tracer, program: Program, changes: list[records.Record], kept: int) -> None:
    """The last `kept` outputs of the program are those of `new_weights`, and are taken off."""
    outputs = program.graph.outputs
    weights, outputs[len(outputs) - kept :] = outputs[len(outputs) - kept :], []
    draws = {name for name, signature in (OPERATORS | program.operators).items() if signature.random}
    _refuse_random_weights(program, weights, draws)
    _warn_of_seeded_draws(tracer, program, draws)
    changed = [one.holder for one in changes if type(one) is records.Generator]
    sources = {"Python's `random`" if isinstance(one, random.Random) else "`numpy.random`" for one in changed}
    for source in sorted(sources) or ["the system's random source"] * tracer.watcher.has_drawn_entropy:
        warnings.warn(
            f"The model draws numbers from {source}. The graph keeps those of the export, in every run. "
            f"Draw them with `torch.rand` and its kin.\n{Fix.STATE.link}",
            stacklevel=1,
        )
    if tracer.watcher.was_displaced:
        warnings.warn("A debugger took over during the export, so popgen has not seen all of the model.", stacklevel=1)


def _refuse_random_weights(program: Program, weights: list[Any], draws: set[str]) -> None:
    pending, seen = [value.node for value in weights], set()
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        if node.op in draws:
            problem = "this makes a layer with random weights during the call, and the model keeps it."
            advice = "Run the model once before exporting it, or make the layer in `__init__`."
            raise TraceError(f"{located(program.origins[node.origin], problem, advice)}\n{Fix.STATE.link}")
        seen.add(node)
        pending += [value.node for value in node.inputs if value]


def _warn_of_seeded_draws(tracer: Tracer, program: Program, draws: set[str]) -> None:
    for node in program.graph.walk() if tracer.seeded is not None else ():
        if node.op in draws and node.origin >= (tracer.seeded or 0):
            origin = program.origins[node.origin]
            problem = f"the graph draws its own numbers for {origin.operator}, whatever `torch.manual_seed` was given."
            advice = "For fixed numbers, draw them once, outside `forward`, and keep them in a buffer."
            warnings.warn_explicit(f"{problem} {advice}", UserWarning, origin.file, origin.line)
            return
