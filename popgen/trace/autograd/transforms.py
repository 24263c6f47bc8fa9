"""The transforms of `torch.func` and `torch.autograd.functional`, on which PyTorch builds its others."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from popgen.ir.dtypes import FLOAT
from popgen.ir.graph import Value
from popgen.pytorch import transforms
from popgen.pytorch.transforms import flatten, unflatten
from popgen.trace.autograd import backward, batching, tensors
from popgen.trace.dispatch import autograd
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True


@contextmanager
def _differentiable(tracer: Tracer, primals: Sequence[Any], connected: bool) -> Iterator[tuple[list[Any], list[Value]]]:
    """Views of `primals` that require a gradient within the block, with their values. Grad mode is on."""
    history = tensors.history_of(tracer)
    if not all(isinstance(one, torch.Tensor) and (one.is_floating_point() or one.is_complex()) for one in primals):
        raise RuntimeError("only Tensors of floating point and complex dtype can require gradients")
    with torch.enable_grad():
        views: list[Any] = [tracer.lift(one)[...] if connected else tracer.lift(one).detach() for one in primals]
        for view in views:
            view.place.value, view.twins = history.marked(view.place.value, [view.place.value]), ()
        sources = [view.place.value for view in views]
        history.leaves.update(sources)
        try:
            yield views, sources
        finally:
            history.leaves.difference_update(sources)


def _chosen(args: Sequence[Any], argnums: Any) -> tuple[Any, Callable[[Any], list[Any]]]:
    """The arguments that `argnums` picks, and a function that puts others in their place among `args`."""
    numbers = range(len(args)) if argnums is None else argnums if isinstance(argnums, tuple) else [argnums]
    positions = [range(len(args))[number] for number in numbers]
    if not positions or len(set(positions)) < len(positions):
        raise RuntimeError(f"argnums must name each argument at most once, and at least one; got {argnums}")
    single = isinstance(argnums, int)

    def replaced(new: Any) -> list[Any]:
        given = dict(zip(positions, [new] if single else new, strict=True))
        return [given.get(position, argument) for position, argument in enumerate(args)]

    return args[positions[0]] if single else tuple(args[position] for position in positions), replaced


def _with_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError("output of function f should be a tuple: (output, aux) if has_aux is True")
    return result if has_aux else (result, None)


def _is_connected(tracer: Tracer) -> bool:
    """Whether derivatives from outside flow through a transform. Those of `jvp` do so under `no_grad` too."""
    return torch.is_grad_enabled() or bool(tracer.autograd.primals)


def _handed_out(result: Any, connected: bool) -> Any:
    """A transform that is called under `no_grad` gives results without a history."""
    leaves, tree = flatten(result)
    with torch.enable_grad():
        return unflatten([x if connected or not isinstance(x, torch.Tensor) else x.detach() for x in leaves], tree)


def _pulled_back(
    tracer: Tracer, roots: list[Value], seeds: list[Value], sources: list[Value], create_graph: bool
) -> list[Any]:
    """Gradients, with zeros where none arrives."""
    found = backward.gradients(tracer, roots, seeds, sources, create_graph)
    pairs = zip(found, sources, strict=True)
    return [torch.zeros_like(tracer.fresh(source)) if one is None else one for one, source in pairs]


def vjp(tracer: Tracer, func: Any, *primals: Any, argnums: Any = None, has_aux: bool = False) -> Any:
    connected = _is_connected(tracer)
    picked, replaced = _chosen(primals, argnums)
    leaves, tree = flatten(picked)
    with _differentiable(tracer, leaves, connected) as (views, sources):
        result, aux = _with_aux(func(*replaced(unflatten(views, tree))), has_aux)
    outputs, output_tree = flatten(result)
    if not outputs or not all(isinstance(x, torch.Tensor) and tracer.read(x).dtype.category >= FLOAT for x in outputs):
        raise RuntimeError("vjp(f, *primals): All outputs of f must be floating-point or complex Tensors")
    roots = list(map(tracer.read, outputs))

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        tensors.history_of(tracer)
        given, given_tree = flatten(cotangents)
        if given_tree != output_tree:
            raise RuntimeError("Expected pytree structure of cotangents to be the same as that of the outputs.")
        keep = torch.is_grad_enabled() if create_graph is None else create_graph
        return unflatten(_pulled_back(tracer, roots, backward.seeds_for(tracer, outputs, given), sources, keep), tree)

    result, aux = _handed_out((result, aux), connected)
    return (result, pull_back, aux) if has_aux else (result, pull_back)


def grad_and_value(tracer: Tracer, func: Any, argnums: Any, has_aux: bool, args: Any, kwargs: Any) -> Any:
    value, pull_back, *aux = vjp(tracer, lambda *xs: func(*xs, **kwargs), *args, argnums=argnums, has_aux=has_aux)
    if not isinstance(value, torch.Tensor) or value.dim():
        raise RuntimeError("grad_and_value(f)(*args): Expected f(*args) to return a scalar Tensor")
    return pull_back(None), (value, *aux) if has_aux else value


def jvp(
    tracer: Tracer, func: Any, primals: Any, tangents: Any, argnums: Any, *, strict: bool = False, has_aux: bool
) -> Any:
    """A backward pass is linear in its seeds, so its own gradient with respect to them is the forward derivative."""
    connected, running = _is_connected(tracer), tracer.autograd.primals
    picked, replaced = _chosen(primals, (argnums,) if isinstance(argnums, int) else argnums)
    (leaves, tree), (directions, tangent_tree) = flatten(picked), flatten(tangents)
    if not isinstance(primals, tuple) or tree != tangent_tree:
        raise RuntimeError("jvp(f, primals, tangents): Expected primals and tangents to be tuples of one structure.")
    history = tensors.history_of(tracer)
    cut = set(history.cut)
    with _differentiable(tracer, leaves, connected) as (views, sources):
        pushed = backward.seeds_for(tracer, views, directions)
        running += sources
        try:
            result, aux = _with_aux(func(*replaced(unflatten(views, tree))), has_aux)
        finally:
            del running[-len(sources) :]
    outputs, output_tree = flatten(result)
    if not outputs or not all(isinstance(output, torch.Tensor) for output in outputs):
        raise RuntimeError("jvp(f, primals, tangents): Expected f(*primals) to return only tensors")
    is_written = any(memory.writes != writes for memory, writes in tracer.autograd.cut_views)
    if is_written or not (history.cut - cut).isdisjoint(history.ancestors(map(tracer.read, outputs))):
        raise autograd.tangent_error(tracer, "a result under `no_grad`")
    flowing = [i for i, x in enumerate(outputs) if not history.ancestors([tracer.read(x)]).isdisjoint(sources)]
    if strict and len(flowing) < len(outputs):
        raise RuntimeError("jvp(f, primals, tangents, strict=True): The output of f is independent of the inputs.")
    with _differentiable(tracer, [torch.ones_like(outputs[i]) for i in flowing], False) as (_, seeds):
        pulled = backward.gradients(tracer, [tracer.read(outputs[i]) for i in flowing], seeds, sources, True)
        used = [(tracer.read(one), seed) for one, seed in zip(pulled, pushed, strict=True) if one is not None]
        found = _pulled_back(tracer, [one for one, _ in used], [seed for _, seed in used], seeds, True)
    placed = dict(zip(flowing, found, strict=True))
    moved = unflatten([placed[i] if i in placed else torch.zeros_like(x) for i, x in enumerate(outputs)], output_tree)
    return _handed_out((result, moved, aux) if has_aux else (result, moved), connected)


def _unit_rows(like: Sequence[Any], rows: Any) -> list[Any]:
    """Rows of the identity matrix, with its columns split and shaped into one part for each tensor of `like`."""
    starts = itertools.accumulate((one.numel() for one in like), initial=0)
    return [
        (rows[..., None] - start == torch.arange(one.numel())).to(one.dtype).reshape([*rows.shape, *one.shape])
        for one, start in zip(like, starts, strict=False)
    ]


def standard_basis(tracer: Tracer, like: Sequence[Any], counts: Any, chunk_size: Any = None) -> Iterator[Any]:
    """PyTorch's own fills diagonals, whose offsets must be fixed. Chunks only save memory, unless they have one row."""
    if chunk_size == 1 or (chunk_size and all(type(count) is int for count in counts)):
        yield from transforms.ORIGINALS["standard_basis"](like, counts, chunk_size)
    else:
        yield tuple(_unit_rows(like, torch.arange(sum(counts))))


def gradients_if_any(
    tracer: Tracer, outputs: Any, inputs: Any, grad_outputs: Any = None, create_graph: bool = False, **_: Any
) -> tuple[Any, ...]:
    """The step that `vjp`, `jvp`, `vhp` and `hvp` of `torch.autograd.functional` share. They turn None into zeros."""
    given = [None] * len(outputs) if grad_outputs is None else grad_outputs
    pairs = [(output, seed) for output, seed in zip(outputs, given, strict=True) if output is not None]
    pairs = [pair for pair in pairs if tensors.may_require_grad(tracer, tracer.read(pair[0]))]
    seeds = backward.seeds_for(tracer, [output for output, _ in pairs], [seed for _, seed in pairs])
    sources = [tensors.source(tracer, one) for one in inputs]
    return tuple(backward.gradients(tracer, [tracer.read(output) for output, _ in pairs], seeds, sources, create_graph))


def jacobian(
    tracer: Tracer, func: Any, inputs: Any, create_graph: bool, strict: bool, vectorize: bool, strategy: str
) -> Any:
    """`torch.autograd.functional.jacobian`, with one loop in place of a backward pass for each element."""
    forward = strategy == "forward-mode"
    if (strategy != "reverse-mode" and (not forward or create_graph or not vectorize)) or (strict and vectorize):
        return transforms.ORIGINALS["jacobian"](func, inputs, create_graph, strict, vectorize, strategy)  # It raises.
    xs = inputs if isinstance(inputs, tuple) else (inputs,)
    if forward:
        blocks = torch.func.jacfwd(func, tuple(range(len(xs))))(*xs)
        several = isinstance(blocks[0], tuple)
        rows = [list(row) for row in blocks] if several else [list(blocks)]
        return _nested(rows, several, isinstance(inputs, tuple), list)
    with _differentiable(tracer, xs, create_graph) as (views, sources):
        result = func(*views)
        outputs = result if isinstance(result, tuple) else (result,)
        if not all(isinstance(output, torch.Tensor) for output in outputs):
            raise TypeError("The outputs of the user-provided function given to jacobian must be Tensors.")
        rows = [_jacobian_row(tracer, y, views, sources, create_graph, strict, vectorize) for y in outputs]
    return _nested(rows, isinstance(result, tuple), isinstance(inputs, tuple), tuple)


def _jacobian_row(
    tracer: Tracer, y: Any, xs: list[Any], sources: list[Value], create_graph: bool, strict: bool, at_once: bool
) -> list[Any]:
    y = tracer.lift(y)
    root = tracer.read(y)

    def pull_back(index: Any) -> list[Any]:
        (seed,) = _unit_rows([y], tracer.tensor_from(index, torch.int64))
        return backward.gradients(tracer, [root], [tracer.read(seed)], sources, create_graph)

    if all(type(size) is int and size == 1 for size in y.shape):
        found = pull_back(0)
    else:
        found = batching.repeated(tracer, pull_back, y.numel(), at_once)
    if strict and any(one is None for one in found):
        raise RuntimeError("An output of the user-provided function is independent of an input, in strict mode.")
    shapes = [[*y.shape, *x.shape] for x in xs]
    return [x.new_zeros(s) if one is None else one.reshape(s) for one, x, s in zip(found, xs, shapes, strict=True)]


def _nested(rows: list[list[Any]], several_outputs: bool, several_inputs: bool, kind: Any) -> Any:
    parts = [kind(row) if several_inputs else row[0] for row in rows]
    return (kind if several_inputs else tuple)(parts) if several_outputs else parts[0]
