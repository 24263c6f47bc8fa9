"""`torch.autograd.grad` and `backward`. Each leaves a request in the graph, which a pass replaces by the gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from popgen.ir.graph import GRADIENT_REQUEST, Value
from popgen.pytorch import transforms
from popgen.trace.autograd import batching, tensors
from popgen.trace.dispatch import autograd
from popgen.trace.tracer import Tracer


def gradients(
    tracer: Tracer, outputs: Sequence[Value], seeds: Sequence[Value], sources: Sequence[Value], create_graph: bool
) -> list[Any]:
    """For each source, the gradient of `outputs` whose own gradients are `seeds`; None where none arrives."""
    state, history = tracer.autograd, tensors.history_of(tracer)
    reached = history.ancestors(outputs)
    used = [source for source in dict.fromkeys(sources) if source in reached]
    _refuse_earlier_rounds(tracer, reached, used)
    _refuse_other_names(tracer, outputs, sources)
    if not used:
        return [None] * len(sources)
    _refuse_hooks(tracer, reached, used)
    if transforms.has_saved_tensor_hooks():
        raise tensors.refusal(
            tracer, "a graph cannot run hooks on the tensors that autograd saves.", "Export without them."
        )
    operands = [*outputs, *seeds]
    history.begin_gradient(used)
    values = history.end_gradient(used, operands, operands, tracer.origin(GRADIENT_REQUEST))
    found, passes = {}, history.order_of(operands)
    for source, value in zip(used, values, strict=True):
        history.records[value].order = passes + 1
        found[source] = history.marked(value, [value])
    order = history.records[values[0]].order + (create_graph and state.is_outer)
    if order > state.needs.order and state.has_custom_functions:
        state.needs.order = order
        tensors.restart(tracer)
    results = [tensors.of_value(tracer, found[one]) if one in found else None for one in sources]
    return results if create_graph else autograd.stopped(tracer, results)


def _refuse_hooks(tracer: Tracer, reached: set[Value], sources: list[Value]) -> None:
    history = tensors.history_of(tracer)
    hooked = tracer.autograd.hooked.union(*map(history.namesakes, tracer.autograd.hooked))
    if not history.ancestors(hooked & reached).isdisjoint(sources):
        raise tensors.refusal(
            tracer,
            "this gradient passes a tensor that has a hook, which a graph cannot run.",
            "Ask `torch.autograd.grad` for that tensor's gradient, or change it in a `torch.autograd.Function`.",
        )


def _refuse_earlier_rounds(tracer: Tracer, reached: set[Value], sources: list[Value]) -> None:
    history, origin = tensors.history_of(tracer), tracer.here()

    def check(loop: Any) -> None:
        outside = [source for source in sources if history.records[source].serial < loop.serial]
        if not history.ancestors(reached.intersection(loop.carried)).isdisjoint(outside):
            raise tensors.refusal(
                tracer,
                "this gradient flows back through earlier rounds of the loop that it is in.",
                "Take the gradient after the loop, or `detach()` what each round hands to the next.",
                origin,
            )

    history.after_loops(check)


def _refuse_other_names(tracer: Tracer, outputs: Sequence[Value], sources: Sequence[Value]) -> None:
    """The graph has several values for one tensor that leaves a branch or a round, and each gets only its own uses."""
    history, origin = tensors.history_of(tracer), tracer.here()

    def check(_: Any = None) -> None:
        if any(history.bypasses(outputs, source) for source in sources):
            raise tensors.refusal(
                tracer,
                "this gradient is for a variable or an item of a list that in some runs or rounds is another tensor "
                "which the result uses.",
                "Take it in the branch or the round that uses the tensor, or give the variable a `clone()` before it.",
                origin,
            )

    check()
    history.after_loops(check)


def _as_list(tracer: Tracer, given: Any) -> list[Any]:
    items = list(given) if isinstance(given, list | tuple) else [given]
    if not all(item is None or isinstance(item, torch.Tensor) for item in items):
        raise tensors.refusal(
            tracer, "a graph can differentiate tensors, but not edges of autograd's graph.", "Pass tensors."
        )
    return items


def _roots(tracer: Tracer, outputs: list[Any]) -> list[Value]:
    values = [tracer.read(output) for output in outputs]
    for index, value in enumerate(values):
        if not tensors.may_require_grad(tracer, value):
            if not tracer.autograd.needs.grad_mode:
                tracer.autograd.needs.grad_mode = True
                tensors.restart(tracer)
            raise RuntimeError(f"element {index} of tensors does not require grad and does not have a grad_fn")
    return values


def seeds_for(tracer: Tracer, outputs: Sequence[Any], given: Sequence[Any]) -> list[Value]:
    if len(outputs) != len(given):
        raise RuntimeError(f"got {len(outputs)} tensors and {len(given)} gradients")
    seeds = []
    for output, seed in zip(map(tracer.lift, outputs), given, strict=True):
        if seed is None:
            if not output.dtype.is_floating_point or not tensors.assumed(output.numel() == 1):
                raise RuntimeError("grad can be implicitly created only for real scalar outputs")
            seed = tracer.apply("ones_like", output)
        seed = tracer.lift(seed)
        pairs = zip(seed.shape, output.shape, strict=False)
        if seed.dim() != output.dim() or not all(tensors.assumed(m == n) for m, n in pairs):
            raise RuntimeError(f"a gradient of shape {list(seed.shape)} is given for one of {list(output.shape)}")
        seeds.append(tracer.read(seed))
    return seeds


def _sources(tracer: Tracer, inputs: list[Any]) -> list[Value]:
    sources = [tensors.source(tracer, tensor) for tensor in inputs]
    if not all(tensors.may_require_grad(tracer, source) for source in sources):
        raise RuntimeError("One of the differentiated Tensors does not require grad")
    return sources


def _refuse_sometimes_unused(tracer: Tracer, roots: list[Value], sources: list[Value]) -> None:
    if any(tensors.history_of(tracer).reaches(roots, [source], ["if"]) is None for source in sources):
        raise tensors.refusal(
            tracer,
            "this gradient is None in some runs, since only one side of an earlier branch uses its tensor.",
            "Call `torch.autograd.grad` with `materialize_grads=True`.",
        )


def grad(
    tracer: Tracer,
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    tensors.history_of(tracer)
    outputs, inputs = _as_list(tracer, outputs), _as_list(tracer, inputs)
    given = [None] * len(outputs) if grad_outputs is None else _as_list(tracer, grad_outputs)
    roots, sources = _roots(tracer, outputs), _sources(tracer, inputs)
    if allow_unused and not materialize_grads:
        _refuse_sometimes_unused(tracer, roots, sources)

    def pull_back(*rows: Any) -> list[Any]:
        return gradients(tracer, roots, seeds_for(tracer, outputs, rows), sources, create_graph)

    with torch.set_grad_enabled(create_graph):
        found = batching.mapped(tracer, pull_back, given) if is_grads_batched else pull_back(*given)
    if not (allow_unused or materialize_grads) and any(one is None for one in found):
        raise RuntimeError("One of the differentiated Tensors appears to not have been used in the graph.")
    for index, tensor in enumerate(inputs):
        if materialize_grads and found[index] is None:
            found[index] = torch.zeros_like(tensor)
            tensors.set_requires_grad(tracer, found[index], create_graph)
    return tuple(found)


def backward(
    tracer: Tracer,
    outputs: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Any = None,
    gradient: Any = None,
) -> None:
    """Serves `torch.autograd.backward`, and `Tensor.backward`, which calls its seed `gradient`."""
    history, accumulators = tensors.history_of(tracer), tracer.autograd.accumulators
    outputs, given = _as_list(tracer, outputs), gradient if grad_tensors is None else grad_tensors
    roots = _roots(tracer, outputs)
    seeds = seeds_for(tracer, outputs, [None] * len(outputs) if given is None else _as_list(tracer, given))
    if inputs is None:
        chosen = [one for one in accumulators.values() if one.tensor.place.scope.open]
    else:
        inputs = _as_list(tracer, list(inputs.values()) if isinstance(inputs, dict) else inputs)
        _sources(tracer, inputs)
        chosen = [tensors.accumulator(tracer, tensor) for tensor in {id(one): one for one in inputs}.values()]
    reached = history.ancestors(roots)
    _refuse_hooks(tracer, reached, list(history.leaves))
    for one in chosen:
        if history.bypasses(roots, tensors.source(tracer, one.tensor)):
            tensors.change(tracer, one, is_unknown=True)
    chosen = [one for one in chosen if tensors.source(tracer, one.tensor) in reached]
    for one in chosen:
        # Most models never read these, so only a read is refused.
        is_sure = history.reaches(roots, [tensors.source(tracer, one.tensor)], ["if"])
        tensors.change(tracer, one, is_unknown=one.is_unknown or one.persists or not is_sure)
    chosen = [one for one in chosen if not one.is_unknown]
    sources = [tensors.source(tracer, one.tensor) for one in chosen]
    for one, found in zip(chosen, gradients(tracer, roots, seeds, sources, create_graph), strict=True):
        with torch.set_grad_enabled(create_graph):
            total = found if one.grad is None else one.grad + found if create_graph else one.grad.add_(found)
        tensors.change(tracer, one, grad=total)
