"""`vmap`: by PyTorch's batching rules where they serve, and else as a loop over the rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from popgen.ir.graph import BATCHED_LOOP
from popgen.pytorch import transforms
from popgen.trace.autograd import tensors
from popgen.trace.dispatch import control_flow
from popgen.trace.errors import TraceError
from popgen.trace.tracer import Tracer


def mapped(tracer: Tracer, body: Callable[..., Sequence[Any]], xs: Sequence[Any], at_once: bool = True) -> list[Any]:
    """Stack the tensors that `body` gives for each row of `xs`. With `at_once`, a pass may batch the loop."""
    xs = list(map(tracer.lift, xs))
    if not all(tensors.assumed(x.shape[0] == xs[0].shape[0]) for x in xs):
        raise ValueError("vmap: Expected all tensors to have the same size in the mapped dimension")

    def on_rows(index: Any) -> Sequence[Any]:
        with torch.enable_grad():
            rows = [tracer.apply("select.int", x, 0, index) for x in xs]
        return body(*rows)

    return repeated(tracer, on_rows, xs[0].shape[0], at_once)


def repeated(tracer: Tracer, body: Callable[[Any], Sequence[Any]], count: Any, at_once: bool = True) -> list[Any]:
    """Stack the tensors that `body` gives for each index below `count`. What is no tensor comes back as it is."""
    index, _ = tracer.backend.begin_loop([])
    values: list[Any] = []
    try:
        with control_flow.inside(tracer):
            results = body(tracer.integer(index))
            found = [tracer.read(one) for one in results if isinstance(one, torch.Tensor)]
        values = found
    finally:
        if not values:
            tracer.backend.close_graph([])
    if values:
        origin = tracer.origin(BATCHED_LOOP if at_once else "map")
        values = tracer.once(tracer.backend.end_loop(tracer.convert(count), [], [], [], values, origin))
    stacks = iter(values)
    return [tensors.of_value(tracer, next(stacks)) if isinstance(one, torch.Tensor) else one for one in results]


def vmap(
    tracer: Tracer,
    func: Any,
    in_dims: Any,
    out_dims: Any,
    randomness: str,
    chunk_size: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    state, here = tracer.autograd, tracer.here()
    site = here.file, here.line
    if site not in state.needs.loops:
        failure = tracer.failure
        state.batched.append(site)
        try:
            return transforms.ORIGINALS["vmap"](func, in_dims, out_dims, randomness, chunk_size, *args, **kwargs)
        except Exception as error:
            # Many batching rules take fixed sizes only.
            if tracer.failure is not failure or isinstance(error, TraceError | RuntimeError):
                tensors.history_of(tracer)
            raise
        finally:
            state.batched.pop()

    history = tensors.history_of(tracer)
    leaves, tree = transforms.flatten(args)
    axes = _axes(in_dims, tree, "in_dims")
    chosen = [position for position, axis in enumerate(axes) if axis is not None]
    if not chosen or not all(isinstance(leaves[position], torch.Tensor) for position in chosen):
        raise ValueError("vmap: Expected tensors to map over")
    trees, draws = [], history.draws

    def body(*rows: Any) -> list[Any]:
        given = dict(zip(chosen, rows, strict=True))
        arguments = transforms.unflatten([given.get(position, leaf) for position, leaf in enumerate(leaves)], tree)
        results, result_tree = transforms.flatten(func(*arguments, **kwargs))
        trees.append(result_tree)
        return results

    with torch.enable_grad():
        xs = [_moved(leaves[position], axes[position], 0) for position in chosen]
    stacks = mapped(tracer, body, xs, at_once=chunk_size is None)
    if history.draws > draws and randomness != "different":
        raise tensors.refusal(
            tracer,
            f"this `vmap` draws random numbers with `randomness={randomness!r}`, and a loop draws anew for each row.",
            "Draw them before `vmap`, or pass `randomness='different'`.",
        )
    single = trees[0].is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1
    results = []
    for stack, axis in zip(stacks, _axes(out_dims[0] if single else out_dims, trees[0], "out_dims"), strict=True):
        if isinstance(stack, torch.Tensor):
            with torch.enable_grad():
                stack = stack[0] if axis is None else _moved(stack, 0, axis)
        elif axis is not None:
            raise ValueError(f"vmap: the function must only return Tensors, got type {type(stack)}")
        results.append(stack)
    return transforms.unflatten(results, trees[0])


def _moved(tensor: Any, source: int, destination: int) -> Any:
    return tensor if source == destination else tensor.movedim(source, destination)


def _axes(dims: Any, tree: Any, name: str) -> list[Any]:
    axes = transforms.broadcast(dims, tree)
    if axes is None:
        raise ValueError(f"vmap: {name} is not compatible with the structure of the tensors")
    return axes
