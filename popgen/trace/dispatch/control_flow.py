"""PyTorch's higher-order operators, as subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from popgen.pytorch.operators import aten
from popgen.pytorch.private import pytree
from popgen.trace.errors import Fix
from popgen.trace.sizes.numbers import SYMBOLIC, number
from popgen.trace.sizes.symbols import Integer
from popgen.trace.tracer import Tracer


def call(tracer: Tracer, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = operator.name()
    if name not in _HANDLERS:
        raise tracer.refuse(
            f"the higher-order operator `{name}` is not supported.",
            "`cond`, `while_loop`, `scan`, `associative_scan` and `map` are.",
        )
    try:
        return _HANDLERS[name](tracer, *args, **kwargs)
    except LoweringError as error:
        raise tracer.refuse(f"cannot lower `{name}`: {error}", "Use Python's own `if`, `for` or `while`.") from None


@contextmanager
def inside(tracer: Tracer) -> Iterator[None]:
    """The scope of a subgraph that may not write to the tensors around it."""
    with tracer.inside() as scope:
        tracer.settle()
        length = len(tracer.trail)
        yield
        written = [entry.holder for entry in tracer.trail[length:] if entry.is_top]
        written += tracer.unsettled.values()
        if any(place.memory.scope is not scope and place.memory.scope.open for place in written):
            raise tracer.refuse(
                "this writes to a tensor from outside the branch or the loop body.",
                "Write to a `clone()` of it, or use Python's own `if` and `while`.",
                Fix.MEMORY,
            )


def _flag(tracer: Tracer, predicate: Any) -> Any:
    if isinstance(predicate, torch.Tensor):
        scalar = tracer.call(aten("reshape"), [predicate, []]) if predicate.dim() else predicate
        return tracer.backend.tensor(tracer.read(scalar), DType.bool)
    return tracer.backend.tensor(tracer.convert(predicate), DType.bool)


def _value(tracer: Tracer, leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return tracer.read(leaf)
    if not isinstance(leaf, int | torch.SymInt):
        raise LoweringError(f"a subgraph can hand on tensors and integers, not a {type(leaf).__name__}")
    return tracer.backend.tensor(tracer.convert(leaf), DType.int64)


def like(tracer: Tracer, leaf: Any, value: Any) -> Any:
    """What stands for `value` in place of `leaf`, with strides that are not known."""
    if not isinstance(leaf, torch.Tensor):
        return number(Integer(tracer, tracer.item(value)))
    tensor = tracer.fresh(value)
    if len(tensor.sizes) > 1:
        tensor.place.order = None
    return tensor


def _cond(tracer: Tracer, predicate: Any, then: Any, otherwise: Any, operands: Sequence[Any] = ()) -> Any:
    if not isinstance(predicate, (torch.Tensor, *SYMBOLIC)):
        return (then if predicate else otherwise)(*operands)
    flag = _flag(tracer, predicate)
    graphs, forms = [], []
    for branch in (then, otherwise):
        tracer.backend.open_graph()
        with inside(tracer):
            leaves, tree = pytree.tree_flatten(branch(*operands))
            graphs.append(tracer.backend.close_graph([_value(tracer, leaf) for leaf in leaves if leaf is not None]))
        forms.append((tree, [(leaf is None, isinstance(leaf, torch.Tensor)) for leaf in leaves]))
    if forms[0] != forms[1]:
        raise LoweringError("its branches return results of different structure")
    values = iter(tracer.once(tracer.backend.join_branches(flag, graphs[0], graphs[1], tracer.origin("cond"))))
    return pytree.tree_unflatten([None if leaf is None else like(tracer, leaf, next(values)) for leaf in leaves], tree)


def _while_loop(tracer: Tracer, test: Any, body: Any, carried: Sequence[Any], others: Sequence[Any] = ()) -> Any:
    going = [_flag(tracer, test(*carried, *others))]
    first = [_value(tracer, leaf) for leaf in carried]
    _, values = tracer.backend.begin_loop(first)
    with inside(tracer):
        state = [like(tracer, leaf, value) for leaf, value in zip(carried, values, strict=True)]
        leaves, tree = pytree.tree_flatten(body(*state, *others))
        if len(leaves) != len(carried):
            raise LoweringError(f"its body takes {len(carried)} values, and returns {len(leaves)}")
        last = [_value(tracer, leaf) for leaf in leaves]
        going.append(_flag(tracer, test(*leaves, *others)))
        values = tracer.backend.end_loop(None, going, first, last, (), tracer.origin("while_loop"))
    return pytree.tree_unflatten(
        [like(tracer, leaf, x) for leaf, x in zip(carried, tracer.once(values), strict=True)], tree
    )


def _scan(
    tracer: Tracer, body: Any, carried: Sequence[Any], xs: Sequence[Any], additional_inputs: Sequence[Any]
) -> Any:
    """`body` takes the carried tensors and one row of each of `xs`. It returns the carried tensors first."""
    first = [_value(tracer, leaf) for leaf in carried]
    index, values = tracer.backend.begin_loop(first)
    with inside(tracer):
        state = [like(tracer, leaf, value) for leaf, value in zip(carried, values, strict=True)]
        rows = [tracer.call(aten("select.int"), [x, 0, tracer.integer(index)]) for x in xs]
        leaves, tree = pytree.tree_flatten(body(*state, *rows, *additional_inputs))
        results = [_value(tracer, leaf) for leaf in leaves]
        count, last, stacked = tracer.place(xs[0]).shape[0], results[: len(first)], results[len(first) :]
        values = tracer.backend.end_loop(count, [], first, last, stacked, tracer.origin("scan"))
    return pytree.tree_unflatten([like(tracer, xs[0], value) for value in tracer.once(values)], tree)


def _map(tracer: Tracer, body: Any, xs: Sequence[Any], others: Sequence[Any], **_: Any) -> Any:
    """torch 2.14 also lists the arguments that the body writes. Such a write is refused where it happens."""
    return _scan(tracer, body, (), xs, others)


def associative_scan(tracer: Tracer, combine: Any, xs: Sequence[Any], additional_inputs: Sequence[Any] = ()) -> Any:
    """One row after another. PyTorch's own version halves the length again and again, which would pin it."""

    def body(first: Any, *tensors: Any) -> list[Any]:
        rows = tensors[len(xs) : 2 * len(xs)]
        combined = pytree.tree_leaves(combine(*tensors))
        totals = [torch.where(first, row, total) for row, total in zip(rows, combined, strict=True)]
        return [torch.zeros_like(first), *totals, *totals]

    carried = [torch.ones((), dtype=torch.bool), *(x.new_zeros(x.shape[1:]) for x in xs)]
    return _scan(tracer, body, carried, xs, additional_inputs)[len(carried) :]


def _with_grad(tracer: Tracer, enabled: bool, body: Any, *args: Any) -> Any:
    with torch.set_grad_enabled(enabled):
        return body(*args)


def _with_autocast(tracer: Tracer, device: str, dtype: Any, enabled: bool, cache: Any, body: Any, *args: Any) -> Any:
    with torch.autocast(device, dtype, enabled, cache):
        return body(*args)


_HANDLERS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "associative_scan": associative_scan,
    "map_impl": _map,
    "wrap_with_set_grad_enabled": _with_grad,
    "wrap_with_autocast": _with_autocast,
}
