"""Replaces symbolic sizes: by constants where those serve, and else by tensors that the graph computes."""

from __future__ import annotations

from typing import Any

from popgen._deferred import Deferred
from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from popgen.ir.editing import made_by
from popgen.ir.graph import Graph, Node, Program, Value
from popgen.ir.sizes import Atom, Size, Sym
from popgen.passes.checks import FAILURES, GATES, Checks
from popgen.passes.size_nodes import FORMULAS, SizeNodes

_OPERANDS = Deferred("popgen.generated.passes.size_operands")


def fix_size_operands(program: Program) -> None:
    """Restate with constants what need not be computed."""
    targets: dict[Any, Any] = {}  # The layers of a model reshape alike.
    for node in program.graph.walk():
        if node.op not in ("reshape", "expand", "slice") or not (x := node.inputs[0]):
            continue
        given = node.attributes
        if node.op == "expand":
            node.attributes = {"shape": _OPERANDS.expand_target(x.shape, given["shape"])}
        elif node.op == "slice":
            for name in ("starts", "ends"):
                bounds = _OPERANDS.slice_bounds(x.shape, given[name], given["axes"], given.get("steps"))
                node.attributes = node.attributes | {name: bounds}
        elif given["allowzero"]:
            shapes = x.shape, given["shape"], node.outputs[0].shape
            if (key := tuple(map(tuple, shapes))) not in targets:
                targets[key] = _OPERANDS.reshape_target(*shapes)
            node.attributes = given if targets[key] is None else {"shape": targets[key], "allowzero": False}


def _flag_behind(size: Size) -> Value | None:
    """The bool that a size was read from. A runtime that drops the two casts itself may lose it in a subgraph."""
    atom = size.atom if isinstance(size, Sym) else None
    cast = made_by(atom.source, "cast") if atom and atom.axis is None else None
    source = cast.inputs[0] if cast else None
    return source if source and source.dtype is DType.bool and not source.shape else None


def compute_sizes(program: Program, *, at_outputs: bool, gathers: bool, spares_large: bool) -> None:
    """Afterwards each operand that was symbolic is a `Value`, and no `size_tensor` or `check` is left."""
    # Outputs that share their memory with inputs cannot be cut, so such a file needs a runtime that raises anyway.
    must_raise = (spares_large or bool(program.in_place)) and any(map(GATES.is_large, program.graph.outputs))
    nodes = SizeNodes(program, gathers)
    replaced: dict[Value, Value] = {}
    elements: dict[Value | None, list[Atom]] = {}
    for atom in program.sizes.atoms:
        if atom.axis is None:
            elements.setdefault(atom.source, []).append(atom)

    def current(value: Value) -> Value:
        while value in replaced:
            value = replaced[value]
        return value

    def visit(node: Node, checks: Checks) -> None:
        nodes.origin = node.origin
        if node.op == "size_tensor":
            sizes, (output,) = node.attributes["values"], node.outputs
            replaced[output] = FORMULAS.vector(nodes, sizes) if output.shape else FORMULAS.scalar(nodes, *sizes)
            for symbol in elements.get(output, ()):
                nodes.read_from(symbol, replaced[output])
            return
        made = made_by(node.inputs[0], "size_tensor") if node.op == "cast" else None
        is_flag = made and node.outputs[0].dtype is DType.bool and not node.outputs[0].shape
        size = made.attributes["values"][0] if made and is_flag else None
        if size is not None and (flag := _flag_behind(size) or FORMULAS.flag(nodes, size)):
            replaced[node.outputs[0]] = flag
            return
        if replaced:
            node.inputs = [value and current(value) for value in node.inputs]
        if node.op == FAILURES:
            replaced[node.outputs[0]] = checks.failures(*filter(None, node.inputs))
            return
        checks.gate_operand(node)
        computed = {}
        for name, operand in node.attributes.items():
            if type(operand) is Sym:
                computed[name] = nodes.computed(operand) if node.op == "top_k" else FORMULAS.scalar(nodes, operand)
            elif type(operand) is list and Sym in map(type, operand):
                computed[name] = FORMULAS.vector(nodes, operand)
            elif type(operand) is Graph:
                walk(operand)
        if computed:
            node.attributes = node.attributes | computed
        nodes.append(node)

    def walk(graph: Graph) -> None:
        nodes.open(graph.inputs)
        checks = Checks(graph, nodes, replaced, at_outputs, must_raise)
        if -1 in checks.due:
            checks.place(-1)
        for position, node in enumerate(graph.nodes):
            if node.op != "check":
                try:
                    visit(node, checks)
                except LoweringError as error:
                    raise LoweringError(f"{node.op}: {error}") from None
            if position in checks.due:
                checks.place(position)
        outputs = [current(value) for value in graph.outputs]
        graph.outputs = checks.gate_outputs(outputs) if graph is program.graph else outputs
        for index, name in enumerate(program.output_names if graph is program.graph else ()):
            graph.outputs[index] = outputs[index] if name in program.in_place else graph.outputs[index]
        graph.nodes = nodes.close()

    walk(program.graph)
