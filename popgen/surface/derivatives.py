"""`ir.autodiff`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from popgen.differentiate import gradients
from popgen.differentiate.reverse import Reverse
from popgen.ir import graph as core
from popgen.ir.dtypes import FLOAT
from popgen.surface import values as boundary
from popgen.surface.calls import inline
from popgen.surface.graphs import BuildError, Graph, builder_for, current
from popgen.surface.tensors import Tensor, values


def autodiff(of: Tensor | Graph, wrt: Tensor | Sequence[Tensor] | None = None, grad: Tensor | None = None) -> Any:
    """The gradient of the tensor `of` for `wrt`, in the current graph: a tensor, or a list for a list.

    `grad` is the gradient of `of` itself, and is needed unless that is one number. Given a subgraph, this returns
    another, which takes its inputs and the gradients of its outputs, and gives the gradients of its float inputs.
    """
    if isinstance(of, Graph):
        return _backward_graph(of)
    if wrt is None:
        raise BuildError("`autodiff` needs `wrt`, the tensors to differentiate for.")
    (output,), seeds = values([of], "`of`"), values([] if grad is None else [grad], "`grad`")
    if any(seed.dtype is not output.dtype or seed.shape != output.shape for seed in seeds):
        raise BuildError(f"`grad` is {grad}, but must have the dtype and shape of {of}.")
    sources = values([wrt] if isinstance(wrt, Tensor) else wrt, "Each of `wrt`")
    if any(source.data is not None for source in sources):
        raise BuildError("A constant has no gradient; make it an input or a variable.")
    found = [
        Tensor(current(), one) for one in gradients(builder_for("autodiff"), output, sources, next(iter(seeds), None))
    ]
    return found[0] if isinstance(wrt, Tensor) else found


def _backward_graph(forward: Graph) -> Graph:
    with Graph(forward.ir, f"{forward.name}_backward", core.Graph()) as backward:
        ir = builder_for("autodiff")
        inputs = [boundary.input(value.shape, value.dtype)._value for value in forward._body.inputs]
        outputs = inline(ir, forward, inputs)
        seeds = [(value, ir.input("", value.dtype, value.shape)) for value in outputs]
        sources = [value for value in inputs if value.dtype.category >= FLOAT]
        backward._body.outputs = Reverse(ir, ()).gradients(list(ir.graph.nodes), seeds, sources)
    return backward
