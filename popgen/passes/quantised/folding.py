"""Stores the operands of quantised operators as those read them, since runtimes fuse only what they find stored."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

import numpy

from popgen.generated import op
from popgen.generated.passes.weights import to_store
from popgen.ir.builder import Builder
from popgen.ir.graph import Node, Program, Value
from popgen.passes.dead import remove_dead
from popgen.passes.derived import Derived, Nibbles, added, array_of, foldable
from popgen.passes.precomputing import Recipes
from popgen.passes.rewrite import read_instead, rewrite


def fold_operands(program: Program, operators: Collection[str]) -> None:
    """A transposed weight is called `<name>.transposed`, and any other new one `<name>.folded`."""
    recipes, readers = Recipes(program), [node for node in program.graph.walk() if node.op in operators]
    wanted = {value: recipes.of(value) for node in readers for value in to_store(*node.outputs)}
    originals: dict[Value, Callable[[Builder], Value]] = {}

    def rule(ir: Builder, node: Node) -> Value | None:
        if not node.outputs or not (recipe := wanted.get(output := node.outputs[0])):
            return None
        if not output.shape:
            return ir.constant([recipe.array().item()], output.dtype, [])
        name = recipe.name + (".transposed" if node.op == "transpose" else ".folded")
        folded = added(
            program, name, output.dtype, output.shape, recipe.array, Nibbles if recipe.is_nibbles else Derived
        )
        if node.op == "transpose" and (source := node.inputs[0]) and not source.node and source.data is None:
            back = numpy.argsort(node.attributes["perm"]).tolist()
            originals[source] = partial(op.transpose, x=folded, perm=back)
        return folded

    rewrite(program, rule)
    remove_dead(program)
    read_instead(program, originals)  # A tied weight is stored once.


def drop_zeros(program: Program) -> None:
    """Leave out the zero points of a stored tensor where all are 0."""
    weights = foldable(program)
    for node in program.graph.walk():
        if node.op == "dequantize_linear" and node.inputs[0] in weights and (zero := node.inputs[2]):
            if zero.data is not None:
                node.inputs[2] = zero if any(zero.data) else None
            elif zero in weights and not isinstance(weights[zero], Nibbles) and not array_of(weights[zero]).any():
                node.inputs[2] = None


def hoist_matrices(program: Program) -> None:
    """Dequantise the weights of a subgraph's products before it, once.

    ONNX Runtime also fails to load a subgraph in which it fuses a weight of the graph around it.
    """
    weights = {weight.value for weight in program.weights.values()}
    nodes = list(program.graph.walk())
    factors = {node.inputs[1] for node in nodes if node.op in ("matmul", "gemm")}

    def is_matrix(node: Node) -> bool:
        is_stored = all(value is None or value in weights or value.data is not None for value in node.inputs)
        return node.op == "dequantize_linear" and is_stored and node.outputs[0] in factors

    for graph in (graph for node in nodes for graph in node.subgraphs()):
        program.graph.nodes[:0] = filter(is_matrix, graph.nodes)
        graph.nodes = [node for node in graph.nodes if not is_matrix(node)]
