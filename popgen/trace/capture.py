"""Runs a model on stand-ins for its inputs, and hands over the program that it computes."""

from __future__ import annotations

import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from popgen.errors import LoweringError, PopgenError
from popgen.generated.operators import OPERATORS
from popgen.ir.backend import Backend
from popgen.ir.builder import scalar_type
from popgen.ir.graph import Origin, Program
from popgen.pytorch.dtypes import IR_TYPES, TORCH_TYPES, ir_type
from popgen.trace import environment
from popgen.trace.constants import Recipe
from popgen.trace.locations import TraceError, located, raised_at
from popgen.trace.model import structure
from popgen.trace.model.modules import Replica
from popgen.trace.model.weights import is_storable
from popgen.trace.python.shadows import Retrace, Shadows
from popgen.trace.sizes.numbers import SYMBOLIC
from popgen.trace.tracer import Tracer
from popgen.trace.views import layouts
from popgen.trace.views.aliasing import Place, read


class Axis(NamedTuple):
    """A dynamic size: `scale * name + offset`. An `automatic` one may turn out to be fixed."""

    name: str
    scale: int = 1
    offset: int = 0
    automatic: bool = False

    def __str__(self) -> str:
        return f"{self.scale}*" * (self.scale != 1) + self.name + f"{self.offset:+}" * bool(self.offset)


class Input(NamedTuple):
    """A leaf of the arguments that is an input of the graph: a tensor, or an integer that is dynamic as its axis 0."""

    leaf: int
    name: str
    axes: dict[int, Axis]


@dataclass
class Request:
    """What to trace. `tree` builds `(args, kwargs)` from `leaves`. `training` overrides the mode of the copy."""

    model: Callable[..., Any]
    tree: structure.Tree
    leaves: list[Any]
    inputs: list[Input]
    output_names: Sequence[str] = ()
    training: bool | None = None
    differentiating: bool = False
    exporting: bool = True
    # For a graph that runs on its own results: the parameters that it trains. What the model writes changes too.
    trained: Sequence[torch.Tensor] | None = None
    watch: bool = False  # Make the result of every call an output, after the model's own.


@dataclass
class Capture:
    """`tree` builds the model's result from `leaves`, where `OUTPUT` stands for the next output of the graph."""

    program: Program
    tree: structure.Tree
    leaves: list[Any]
    dtypes: list[torch.dtype]  # Of the outputs, before a pass splits the complex ones.
    updated: list[str]
    state: dict[str, torch.Tensor]  # The model's named tensors.
    keys: dict[str, str]  # Each of their names, to the key in `state`.
    watched: list[tuple[Origin, Recipe]]
    differentiated: Sequence[str] = ()


OUTPUT = object()


def capture(request: Request, new_backend: Callable[[], Backend]) -> Capture:
    if environment.is_tracing():
        raise TraceError("A model cannot start an export while it is being exported.")
    shadows, changing = Shadows(), set(map(id, request.trained or ()))
    try:
        while True:
            shadows.grown = False
            tracer = Tracer(new_backend(), shadows)
            tracer.weights.changing = changing
            try:
                with environment.inference(request.differentiating):
                    return _trace(tracer, request)
            except Retrace:
                continue
            except Exception as error:
                if not shadows.grown:
                    explained = _explained(tracer, error)
                    raise explained from explained.__cause__
    finally:
        shadows.remove()


def _explained(tracer: Tracer, error: Exception) -> PopgenError:
    if tracer.unsupported.calls:
        return tracer.unsupported.error(complete=isinstance(error, _Incomplete))
    if tracer.failure:
        return tracer.failure
    if isinstance(error, PopgenError) and not isinstance(error, LoweringError):
        return error
    origin = raised_at(traceback.walk_tb(error.__traceback__), tracer.module)
    explained = TraceError(located(origin, f"tracing stopped with {type(error).__name__}: {error}"))
    explained.__cause__ = error
    return explained


class _Incomplete(Exception):
    """The model ran to its end, but not all of it is in the graph."""


def _trace(tracer: Tracer, request: Request) -> Capture:
    tracer.outermost, tracer.exporting = sys._getframe(), request.exporting
    tracer.weights.taken.update([*(one.name for one in request.inputs), *request.output_names])
    tracer.watched = [] if request.watch else None
    if request.differentiating:
        tracer.set_differentiating(True)
    leaves = _stand_ins(tracer, request)
    inputs = {one.name: leaves[one.leaf].place for one in request.inputs if isinstance(leaves[one.leaf], torch.Tensor)}
    replica = Replica(tracer.weights.lift, tracer)
    model = replica.of(request.model, request.training)
    args, kwargs = replica.arguments(request.tree, leaves)
    with environment.intercepting(tracer, replica.adopt), replica.restoring():
        result = model(*args, **kwargs)
        if tracer.shadows.grown:
            raise Retrace
        if tracer.failure or tracer.unsupported.calls:
            raise _Incomplete
        results: list[Any] = []
        tree = structure.flatten(result, results)
        outputs = [_output(tracer, leaf) for leaf in results if is_output(leaf)]
        updated = _updated(tracer, inputs, replica)
    if request.trained is not None and tracer.has_evaluated and tracer.weights.note_changes(updated):
        raise Retrace
    if not outputs and not updated:
        raise TraceError(f"The model returns no tensor, only a {type(result).__name__}, so its graph would be empty.")
    names = _output_names(tracer, request, tree, results)
    watched = tracer.watched or []
    program = tracer.backend.finish([*outputs, *updated.values(), *(value for _, _, value in watched)])
    program.origins = tracer.origins
    _warn_of_seeded_draws(tracer, program)
    program.output_names = [*names, *(f"{name}.updated" for name in updated)]
    program.output_names += [f"call.{index}" for index in range(len(watched))]
    tracer.weights.fill(program, set(updated))
    results = [OUTPUT if is_output(leaf) else leaf for leaf in results]
    dtypes = [TORCH_TYPES[value.dtype] for value in program.graph.outputs]
    state = {stored.name: stored.real for stored in tracer.weights.stored if stored.named}
    return Capture(
        program, tree, results, dtypes, list(updated), state, tracer.weights.keys, [call[:2] for call in watched]
    )


def _warn_of_seeded_draws(tracer: Tracer, program: Program) -> None:
    if tracer.seeded is None:
        return
    random = {name for name, signature in (OPERATORS | program.operators).items() if signature.random}
    for node in program.graph.walk():
        if node.op in random and node.origin >= tracer.seeded:
            origin = program.origins[node.origin]
            problem = f"the graph draws its own numbers for {origin.operator}, whatever `torch.manual_seed` was given."
            advice = "For fixed numbers, draw them once, outside `forward`, and keep them in a buffer."
            warnings.warn_explicit(f"{problem} {advice}", UserWarning, origin.file, origin.line)
            return


def _stand_ins(tracer: Tracer, request: Request) -> list[Any]:
    backend, symbols, leaves = tracer.backend, tracer.guards.symbols, list(request.leaves)
    for leaf, _, axes in request.inputs:
        for index, axis in axes.items():
            if isinstance(leaves[leaf], torch.Tensor) and axis[1:3] == (1, 0) and axis.name not in symbols:
                symbols[axis.name] = backend.symbol(axis.name, leaves[leaf].shape[index])
    for leaf, name, axes in request.inputs:
        example = leaves[leaf]
        if not isinstance(example, torch.Tensor):
            size = backend.item(backend.input(name, IR_TYPES[torch.int64], []), example)
            symbols[str(size)] = size
            leaves[leaf] = tracer.integer(size)
            continue
        if not is_storable(example):
            kind = f"{type(example).__name__} of dtype {example.dtype} and layout {example.layout}"
            raise TraceError(f"The input `{name}` is a {kind}, which a graph cannot take.")
        shape: list[Any] = list(example.shape)
        for index, axis in axes.items():
            shape[index] = tracer.size("add", tracer.size("mul", symbols[axis.name], axis.scale), axis.offset)
        place = Place(backend.input(name, IR_TYPES[example.dtype], shape), tracer.main)
        place.order = layouts.order_of(example)
        place.recipe = Recipe(None, (), example.detach().cpu()) if request.watch else None
        leaves[leaf] = tracer.wrap(place)
    return leaves


def is_output(leaf: Any) -> bool:
    return isinstance(leaf, (torch.Tensor, int, float, *SYMBOLIC))


def _output(tracer: Tracer, leaf: Any) -> Any:
    value = tracer.convert(leaf)
    if isinstance(leaf, torch.Tensor):
        return value
    kind = (
        leaf.node.pytype if isinstance(leaf, SYMBOLIC) else next(t for t in (bool, int, float) if isinstance(leaf, t))
    )
    dtype = ir_type(torch.get_default_dtype()) if kind is float else scalar_type(kind())
    return tracer.backend.tensor(value if isinstance(leaf, SYMBOLIC) else kind(leaf), dtype)


def _updated(tracer: Tracer, inputs: dict[str, Place], replica: Replica) -> dict[str, Any]:
    """The new value of each input, parameter and buffer that the model has written."""
    tracer.weights.refuse_shared_writes()
    updated = {name: read(tracer, place) for name, place in inputs.items() if place.changes}
    for stored in tracer.weights.stored:
        if stored.named and (stored.place.changes or stored.traced.place is not stored.place):
            updated[stored.name] = tracer.read(stored.traced)
    updated.update({name: tracer.read(tensor) for name, tensor in replica.rebound_buffers().items()})
    unchanged = {stored.name: stored.value for stored in tracer.weights.stored}
    return {name: value for name, value in updated.items() if name not in unchanged or unchanged[name] != value}


def _output_names(tracer: Tracer, request: Request, tree: structure.Tree, results: list[Any]) -> list[str]:
    paths = [path for path, leaf in zip(tree.paths(), results, strict=True) if is_output(leaf)]
    given = list(request.output_names)
    if len(given) > len(paths):
        raise PopgenError(f"output_names has {len(given)} names, but the model has only {len(paths)} outputs.")
    rest = [path if path and isinstance(path[0], str) else ("output", *path) for path in paths[len(given) :]]
    return given + [
        tracer.weights.unique("output" if len(paths) == 1 and path[0] == "output" else "_".join(map(str, path)))
        for path in rest
    ]
