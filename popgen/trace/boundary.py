"""The inputs and the outputs of a traced program."""

from __future__ import annotations

from functools import partial
from operator import getitem
from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.ir.builder import scalar_type
from popgen.pytorch.dtypes import IR_TYPES, ir_type
from popgen.pytorch.private import eagerly
from popgen.trace.constants import Recipe
from popgen.trace.errors import Fix, TraceError
from popgen.trace.model import objects, structure
from popgen.trace.model.weights import is_storable, memory_span
from popgen.trace.places import Place, order_of
from popgen.trace.request import Request, is_output
from popgen.trace.sizes.numbers import SYMBOLIC
from popgen.trace.tensor import traced_kind
from popgen.trace.tracer import Tracer
from popgen.trace.views import aliasing


def stand_ins(tracer: Tracer, request: Request) -> list[Any]:
    """The leaves of the arguments, with a traced tensor or a dynamic number for each input."""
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
            raise TraceError(f"The input `{name}` is a {kind}, which a graph cannot take.\n{Fix.TENSOR.link}")
        shape: list[Any] = list(example.shape)
        for index, axis in axes.items():
            shape[index] = tracer.size("add", tracer.size("mul", symbols[axis.name], axis.scale), axis.offset)
        place = Place(backend.input(name, IR_TYPES[example.dtype], shape), tracer.main)
        place.order, tracer.examples[place.memory] = order_of(example), example
        place.recipe = Recipe(None, (), example.detach().cpu()) if request.watch else None
        if objects.holds(vars(example), torch.Tensor):
            problem = f"The input `{name}` has a tensor as an attribute. Pass that as an argument of its own."
            raise TraceError(f"{problem}\n{Fix.ARGUMENTS.link}")
        leaves[leaf] = tracer.wrap(place)
        leaves[leaf].__class__ = traced_kind(type(example))
        vars(leaves[leaf]).update(vars(example))
        if example.requires_grad or (name in request.sources and example.is_floating_point()):
            tracer.autograd.declare(leaves[leaf].place.value, partial(getitem, leaves, leaf))
    return leaves


def output(tracer: Tracer, leaf: Any) -> Any:
    value = tracer.convert(leaf)
    if isinstance(leaf, torch.Tensor):
        return value
    kind = (
        leaf.node.pytype if isinstance(leaf, SYMBOLIC) else next(t for t in (bool, int, float) if isinstance(leaf, t))
    )
    dtype = ir_type(torch.get_default_dtype()) if kind is float else scalar_type(kind())
    return tracer.backend.tensor(value if isinstance(leaf, SYMBOLIC) else kind(leaf), dtype)


def updated(tracer: Tracer, request: Request, inputs: dict[str, Place], rebound: dict[str, Any]) -> dict[str, Any]:
    """The new value of each input, parameter and buffer that the model has written or assigned."""
    tracer.settle()
    tracer.weights.refuse_shared_writes()
    places = {name: place for name, place in inputs.items() if place.changes or place.memory.spoiled}
    found = {name: aliasing.read(tracer, place) for name, place in places.items()}
    if found:
        _refuse_shared_inputs(request, found)
    for stored in tracer.weights.stored:
        is_written = stored.place.changes or stored.place.memory.spoiled or stored.present_place is not stored.place
        if stored.named and is_written:
            found[stored.name] = aliasing.read(tracer, stored.present_place)
    found.update({name: tracer.read(tensor) for name, tensor in rebound.items()})
    unchanged = {stored.name: stored.value for stored in tracer.weights.stored}
    return {name: value for name, value in found.items() if name not in unchanged or unchanged[name] != value}


def _refuse_shared_inputs(request: Request, written: dict[str, Any]) -> None:
    """The inputs of a graph are separate tensors, so a write to one cannot reach another."""
    examples = {one.name: request.leaves[one.leaf] for one in request.inputs}
    with eagerly():
        spans = {name: memory_span(x) for name, x in examples.items() if isinstance(x, torch.Tensor) and not x.is_meta}
    for name in written.keys() & spans.keys():
        storage, start, end = spans[name]
        for other, (shared, low, high) in spans.items():
            if other != name and shared == storage and low < end and start < high:
                raise TraceError(
                    f"The model writes to the input `{name}`, which in the example shares memory with `{other}`. "
                    f"Pass it once, or pass a `clone()` for one of them.\n{Fix.ARGUMENTS.link}"
                )


def output_names(tracer: Tracer, request: Request, tree: structure.Tree, results: list[Any]) -> list[str]:
    paths = [path for path, leaf in zip(tree.paths(), results, strict=True) if is_output(leaf)]
    given = list(request.output_names)
    if len(given) > len(paths):
        raise PopgenError(f"output_names has {len(given)} names, but the model has only {len(paths)} outputs.")
    rest = [path if path and isinstance(path[0], str) else ("output", *path) for path in paths[len(given) :]]
    return given + [
        tracer.weights.unique("output" if len(paths) == 1 and path[0] == "output" else "_".join(map(str, path)))
        for path in rest
    ]
