"""Warns of the parameters that a branch leaves out of some steps, which PyTorch's optimizers would then skip."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

import torch

from popgen import differentiate
from popgen.ir.dtypes import FLOAT
from popgen.ir.graph import Graph, Program, Value

_MOST_NAMED = 3


def warn_of_idle(
    program: Program, optimizer: torch.optim.Optimizer, trained: Mapping[str, tuple[torch.Tensor, int]]
) -> None:
    """`trained` has each parameter with the index of its group."""
    if not any(node.op == "if" for node in program.graph.walk()):
        return
    bits = {name: 1 << index for index, name in enumerate(trained)}
    reached = {program.weights[name].value: bit for name, bit in bits.items()}
    _spread(program.graph, reached)
    always, idle = reached.get(program.graph.outputs[0], 0), []
    for name, (_, index) in trained.items():
        group = optimizer.param_groups[index]
        if not always & bits[name] and any(map(group.get, ("momentum", "weight_decay", "betas"))):
            idle.append(f"`{name}`")
    if idle:
        more = f" and {len(idle) - _MOST_NAMED} more" if len(idle) > _MOST_NAMED else ""
        warnings.warn(
            f"The loss uses {', '.join(idle[:_MOST_NAMED])}{more} on one side of a branch only. In a step that takes "
            "the other side, the graph applies momentum and weight decay with a gradient of zero, where PyTorch skips "
            "the parameter.\nSee docs/tasks/train.md#parameters-that-a-step-does-not-use",
            stacklevel=1,
        )


def _spread(graph: Graph, reached: dict[Value, int]) -> None:
    """Give each value the bits of the parameters that its gradient reaches on every side of every branch."""
    for node in graph.nodes:
        inner = node.subgraphs() if node.op in ("if", "loop") else []
        for subgraph in inner:
            _spread(subgraph, reached)
        if node.op == "if":
            pairs = zip(*(side.outputs for side in inner), strict=True)
            found = [reached.get(a, 0) & reached.get(b, 0) for a, b in pairs]
        else:
            union = 0
            for value in [*filter(None, node.inputs), *inner[0].outputs] if inner else differentiate.reads(node):
                union |= reached.get(value, 0)
            found = [union] * len(node.outputs)
        reached.update((x, bits) for x, bits in zip(node.outputs, found, strict=True) if x.dtype.category >= FLOAT)
