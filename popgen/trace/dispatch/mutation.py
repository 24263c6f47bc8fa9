"""In-place and `out=` variants, traced as their functional overload and a write."""

from __future__ import annotations

from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.pytorch.dtypes import TORCH_TYPES
from popgen.pytorch.operators import Operator, aten
from popgen.trace.dispatch import calls
from popgen.trace.tracer import Tracer


def call(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    """NotImplemented where the operator has no functional twin, or a spec that states its writes."""
    found = tracer.backend.lowerings.get(operator.name)
    # A built-in spec of an `out=` variant is for programs with no tracer, as it cannot resize the `out`.
    if found and not (operator.outs and found.module.startswith("popgen.generated.")):
        if not operator.in_place:
            return NotImplemented
        result = calls.call(tracer, operator, bound)
    elif operator.is_foreach or (twin := operator.functional) is None:
        # The tensors of a list may share memory, so each write must come before the next read.
        return NotImplemented
    elif operator.outs:
        return _into_outs(tracer, operator, twin, bound)
    else:
        result = tracer.call(twin, twin.bind(bound, None))
        if twin.is_view:
            tracer.lift(bound[0]).become(result)
            return bound[0]
    if result is not None:
        for target, source in zip(calls.flattened(bound[:1]), calls.flattened([result]), strict=True):
            _store(tracer, target, source)
    return bound[0] if operator.returns else None


def _store(tracer: Tracer, target: Any, source: Any) -> None:
    old, new = tracer.place(target), source.place
    if old.dtype.category < new.dtype.category:
        raise LoweringError(f"a result of dtype {new.dtype} cannot be written to a tensor of dtype {old.dtype}")
    if len(old.shape) < len(new.shape):
        raise LoweringError(f"a result of shape {list(new.shape)} does not fit a tensor of shape {list(old.shape)}")
    calls.store(tracer, target, source)


def _into_outs(tracer: Tracer, operator: Operator, twin: Operator, bound: list[Any]) -> Any:
    outs = [bound[position] for position in operator.outs]
    arguments = twin.bind([argument for i, argument in enumerate(bound) if i not in operator.outs], None)
    if "dtype" in twin.positions and twin.argument(arguments, "dtype") is None and isinstance(outs[0], torch.Tensor):
        arguments[twin.positions["dtype"]] = outs[0].dtype
    result = tracer.call(twin, arguments)
    results = calls.flattened(result if twin.returns > 1 else [result])
    for out, source in zip(map(tracer.lift, calls.flattened(outs)), results, strict=True):
        if 0 in out.place.shape or not _may_match(tracer, out.place.shape, source.place.shape):
            out.become(tracer.call(aten("to.dtype"), [source, TORCH_TYPES[out.place.dtype], False, True, None]))
        else:
            _store(tracer, out, source)
    return None if not operator.returns else outs[0] if operator.returns == 1 else tuple(outs)


def _may_match(tracer: Tracer, a: tuple[Any, ...], b: tuple[Any, ...]) -> bool:
    """PyTorch resizes an `out` of another shape. Where that depends on the run, the answer becomes an assumption."""
    return len(a) == len(b) and all(tracer.integer(m) == tracer.integer(n) for m, n in zip(a, b, strict=True))
