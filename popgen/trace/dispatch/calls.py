"""Lowers a call by its spec."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import getitem
from typing import Any

import torch

from popgen.errors import InternalError, LoweringError, PopgenError
from popgen.ir.dtypes import FLOAT
from popgen.pytorch.operators import FACTORISATIONS, Operator, aten
from popgen.trace.constants import Recipe
from popgen.trace.dispatch import unsupported
from popgen.trace.errors import Fix
from popgen.trace.places import Place, Step
from popgen.trace.tracer import Tracer
from popgen.trace.views import aliasing, layouts

PLAIN = frozenset({int, float, bool, complex, str, type(None)})
_LISTS = (list, tuple)


def lower(
    tracer: Tracer, operator: Operator, name: str, leading: list[Any], bound: Sequence[Any]
) -> tuple[Any, list[tuple[int, Any]]]:
    """The result of a lowering, and its writes as (position in `bound`, value)."""
    if (lowering := tracer.backend.lowerings.get(name)) is None:
        raise LoweringError(f"there is no spec for {name}")
    parameters = lowering.parameters
    arguments = list(leading)
    for parameter, kind in parameters[len(leading) :]:
        position = operator.positions[parameter]
        argument = bound[position]
        if length := operator.lengths[position]:
            if isinstance(argument, (int, torch.SymInt)):
                argument = [argument] * length
            elif argument is not None and len(argument) == 1:
                argument = list(argument) * length
        elif kind[:4] == "bool" and isinstance(argument, torch.SymBool):
            argument = bool(argument)
        arguments.append(tracer.convert(argument))
    meta_kernel = partial(unsupported.meta_outputs, tracer, operator, bound)
    try:
        result, writes = tracer.backend.lower(name, arguments, tracer.origin(operator.name), meta_kernel)
    except PopgenError:
        raise
    except RecursionError:
        raise tracer.refuse("the calls around this are nested too deeply.", "Write it as a loop.", Fix.LOOP) from None
    except Exception as error:
        if not lowering.module.startswith("popgen.generated."):
            raise LoweringError(f"its spec failed with {type(error).__name__}: {error}") from error
        tracer.failure = InternalError.of(error)
        raise tracer.failure from error
    return result, writes and [(operator.positions[parameters[position][0]], value) for position, value in writes]


def call(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    if "layout" in operator.positions and operator.argument(bound, "layout") not in (None, torch.strided):
        raise LoweringError("only dense tensors can be exported")
    if torch.get_default_dtype() is not tracer.default_dtype:
        raise LoweringError("the default dtype has changed since the export began; set it before, or pass `dtype=`")
    if operator.is_random and operator.argument(bound, "generator") not in (None, torch.default_generator):
        raise LoweringError("a graph cannot draw from a `torch.Generator`")
    result, writes = lower(tracer, operator, operator.name, [], bound)
    if draws := operator.is_random and operator.argument(bound, "train") is not False:
        result, writes = tracer.once((result, writes))
    sources = [tracer.place(x) for x in flattened(bound) if type(x) not in PLAIN and isinstance(x, torch.Tensor)]
    if tracer.flow.plan.replays_calls and not draws:
        result, writes = tracer.once((result, writes), (operator.name, [source.value for source in sources]))
    is_unknown = writes or operator.written or draws or (sources and sources[0].recipe is None)
    fixed = None if is_unknown else tracer.recipes(bound)
    recipe = None if fixed is None else Recipe(partial(_run, operator), fixed)
    if recipe and operator.name in FACTORISATIONS:
        recipe.variable = True  # Python must branch on the graph's vectors, even those of a constant.
    for position, value in writes:
        store(tracer, bound[position], tracer.fresh(value))
    if operator.is_view and len(sources) > 1:
        bound = [bound[0], *(_frozen(tracer, argument) for argument in bound[1:])]
    if not operator.returns:
        return None
    if not isinstance(result, (list, tuple)):
        return _output(tracer, Step(operator, bound, None), result, recipe, sources)

    def outputs(values: Sequence[Any], recipe: Recipe | None) -> list[Any]:
        steps = _steps(tracer, operator, bound, values)
        picks = [recipe and Recipe(getitem, [recipe, position]) for position in range(len(values))]
        return [
            outputs(value, picks[i]) if isinstance(value, list) else _output(tracer, steps[i], value, picks[i], sources)
            for i, value in enumerate(values)
        ]

    return outputs(result, recipe) if operator.returns == 1 else tuple(outputs(result, recipe))


def _steps(tracer: Tracer, operator: Operator, bound: list[Any], pieces: Sequence[Any]) -> list[Step]:
    """How each of several results is made. A piece of a cut tensor is made on its own, whatever their number."""
    if operator.family == "unbind":
        return [Step(aten("select.int"), [bound[0], bound[1], index], None) for index in range(len(pieces))]
    if operator.family not in ("split", "split_with_sizes", "chunk"):
        return [Step(operator, bound, index) for index in range(len(pieces))]
    steps, start, axis = [], 0, operator.argument(bound, "dim")
    for piece in pieces:
        length = piece.shape[axis]
        steps.append(Step(aten("narrow"), [bound[0], axis, tracer.integer(start), tracer.integer(length)], None))
        start = tracer.size("add", start, length)
    return steps


def flattened(bound: Sequence[Any]) -> list[Any]:
    items: list[Any] = []
    for argument in bound:
        items += argument if type(argument) in _LISTS else (argument,)
    return items


def _frozen(tracer: Tracer, argument: Any) -> Any:
    """A view is replayed later, with its other tensor arguments as they are now."""
    if not isinstance(argument, torch.Tensor):
        return argument
    frozen = tracer.fresh(tracer.read(argument))
    frozen.place.recipe = tracer.place(argument).recipe
    return frozen


def _run(operator: Operator, *bound: Any) -> Any:
    args, kwargs = operator.unbind(bound)
    return operator.overload(*args, **kwargs)


def _output(tracer: Tracer, step: Step, value: Any, recipe: Recipe | None, sources: list[Place]) -> Any:
    if value is None or type(value) in (bool, int, float):
        return value
    if not hasattr(value, "shape"):
        return tracer.integer(value)
    operator, parent = step.operator, None
    if operator.is_view:
        parent = sources[0] if sources else None  # Under `vmap`, PyTorch calls `to` on a number.
    elif operator.may_be_view:
        parent = _possible_base(step, value, sources)
    if recipe and tracer.watched is not None and tracer.scope is tracer.main:
        tracer.watched.append((tracer.origins[-1], recipe, value))
    needs_gradient = tracer.differentiating and value.dtype.category >= FLOAT
    if recipe and not (recipe.variable or parent or needs_gradient) and any(type(n) is not int for n in value.shape):
        # The sizes depend on values, and the values are known.
        return tracer.weights.constant(recipe.evaluate())
    place = Place(value, tracer.scope, step, parent)
    place.recipe, place.sources = recipe, sources
    return wrapped(tracer, place)


def wrapped(tracer: Tracer, place: Place) -> Any:
    """The tensor for the result of a call, linked to the argument that eager PyTorch may have returned in its place."""
    if place.step is None:
        return tracer.wrap(place)
    operator, arguments, _ = place.step
    twins = []
    if place.parent and layouts.may_return_self(operator, place.parent) and place.shape == place.parent.shape:
        given = (tracer.lift(x) for x in flattened(arguments[:1]) if isinstance(x, torch.Tensor))
        twins = [twin for twin in given if twin.place is place.parent]
        # No stand-in notices `is`, so where the answer is known it must be the very object.
        if twins and _is_worth_asking(tracer, operator, place.parent) and layouts.shares_memory(tracer, place):
            return twins[0]
    tensor = tracer.wrap(place)
    for twin in twins:
        tensor.link(twin, partial(layouts.shares_memory, tracer, place))
    if operator.family == "sum_to_size":
        tensor.link_if_unresized(tracer.lift(arguments[0]))
    elif operator.name == "aten::diff.default" and arguments[1] and arguments[3] is arguments[4] is None:
        # Along an empty axis it takes no step, and returns its argument.
        twin = tracer.lift(arguments[0])
        length = twin.size(arguments[2])
        tensor.link(twin, lambda: bool(length == 0))
    return tensor


def _is_worth_asking(tracer: Tracer, operator: Operator, argument: Place) -> bool:
    """To derive strides takes time. `contiguous` spends it only where a gradient depends on the answer."""
    if tracer.differentiating or tracer.active:
        return False
    has_gradients = tracer.autograd.is_outer or tracer.autograd.history is not None
    return operator.family != "contiguous" or argument.step is None or has_gradients


def _possible_base(step: Step, value: Any, sources: list[Place]) -> Place | None:
    if step.operator.family == "histogramdd":  # It returns the edges that it is given.
        return next((source for source in sources if source.value == value), None)
    if step.operator.family in ("einsum", "cartesian_prod"):
        return sources[0] if len(sources) == 1 else None
    return sources[step.position or 0] if isinstance(step.arguments[0], list | tuple) else sources[0]


def store(tracer: Tracer, target: Any, source: Any) -> None:
    """Write the elements of one tensor to another, with the broadcast and the cast of `copy_`."""
    target = tracer.lift(target)
    if (source.place.dtype, source.place.shape) != (target.place.dtype, target.place.shape):
        source = tracer.call(aten("copy"), [target, source, False])
    aliasing.write(tracer, target.place, tracer.read(source), source.place.recipe)
