"""Calls of subgraphs: once, repeatedly, or by a condition."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from popgen.errors import LoweringError
from popgen.generated import prelude
from popgen.ir.builder import Builder
from popgen.ir.graph import Value
from popgen.ir.replay import replay
from popgen.ir.sizes import Size, Sym
from popgen.surface.graphs import BuildError, Graph, builder_for, current
from popgen.surface.tensors import Tensor, values


def inline(ir: Builder, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
    """ONNX Runtime inlines functions too, so a call is a copy of the subgraph's nodes."""
    wanted = graph._body.inputs
    if graph.ir is not current().ir or graph is graph.ir.main_graph or graph is current():
        raise BuildError(f"`{graph.name}` cannot be called here: it must be another subgraph of this program.")
    if len(inputs) != len(wanted):
        raise BuildError(f"`{graph.name}` takes {len(wanted)} inputs, not {len(inputs)}.")
    sizes: dict[Size, Size] = {}
    for index, (have, want) in enumerate(zip(inputs, wanted, strict=True)):
        pairs = zip(have.shape, want.shape, strict=False)
        fits = all(a == (sizes.setdefault(b, a) if isinstance(b, Sym) else b) for a, b in pairs)
        if have.dtype is not want.dtype or len(have.shape) != len(want.shape) or not fits:
            raise BuildError(
                f"Input {index} of `{graph.name}` is {want.dtype}{want.shape}, not {have.dtype}{have.shape}."
            )
    return replay(ir, graph._body, inputs)


@contextlib.contextmanager
def _building(operator: str) -> Iterator[Builder]:
    """A call that fails leaves no subgraph open."""
    ir = builder_for(operator)
    depth = ir.depth
    try:
        yield ir
    except LoweringError as error:
        raise BuildError(str(error)) from None
    finally:
        while ir.depth > depth:
            ir.close_graph([])


def _tensors(outputs: list[Value]) -> tuple[Tensor, ...]:
    return tuple(Tensor(current(), value) for value in outputs)


def call(graph: Graph, *inputs: Tensor) -> tuple[Tensor, ...]:
    """The outputs of `graph` on `inputs`."""
    with _building("call") as ir:
        return _tensors(inline(ir, graph, values(inputs, "An input")))


def repeat(graph: Graph, repeat_count: Size | Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
    """Run `graph` so many times. Its outputs become its first inputs of the next round; the other inputs stay."""
    given, carried = values(inputs, "An input"), len(graph._body.outputs)
    if not 0 < carried <= len(given):
        raise BuildError(f"`{graph.name}` has {carried} outputs, but to be repeated it needs from 1 to {len(given)}.")
    if not isinstance(repeat_count, Tensor | Sym) and (type(repeat_count) is not int or repeat_count < 0):
        raise BuildError(f"`repeat_count` must be a whole number from 0, a size or a tensor, not {repeat_count!r}.")
    with _building("repeat") as ir:
        count = ir.item(values([repeat_count], "The count")[0]) if isinstance(repeat_count, Tensor) else repeat_count
        _, state = ir.begin_loop(given[:carried])
        last = inline(ir, graph, state + given[carried:])
        return _tensors(ir.end_loop(prelude.size_greatest([count, 0]), [], given[:carried], last, []))


def conditional(
    cond: Tensor,
    then_branch: Graph,
    else_branch: Graph,
    then_inputs: Sequence[Tensor] = (),
    else_inputs: Sequence[Tensor] = (),
) -> tuple[Tensor, ...]:
    """The outputs of `then_branch` where the 0-d bool `cond` is true, else those of `else_branch`."""
    if len(then_branch._body.outputs) != len(else_branch._body.outputs):
        raise BuildError(f"`{then_branch.name}` and `{else_branch.name}` must have the same number of outputs.")
    with _building("conditional") as ir:
        (flag,), branches = values([cond], "`cond`"), []
        for graph, inputs in ((then_branch, then_inputs), (else_branch, else_inputs)):
            ir.open_graph()
            branches.append(ir.close_graph(inline(ir, graph, values(inputs, "An input"))))
        return _tensors(ir.join_branches(flag, branches[0], branches[1]))
