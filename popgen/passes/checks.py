"""Turns a graph's checks into nodes that fail.

ONNX has no assertion. A check gathers from a table of one zero, at an index that is out of range when the check fails,
and the node is named after the message, which runtimes print. That zero is then added to sizes, and tensors are
sliced from it, which changes neither. So the check fails before the nodes that need it.

Some runtimes let that index pass. So the outputs are cut to no elements where a check fails, which also keeps an
optimiser from dropping it. The formulas are in `op_specs/passes/checks.py`.
"""

from __future__ import annotations

from popgen._deferred import Deferred
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Node, Value
from popgen.ir.sizes import Atom, Size, symbols_in
from popgen.passes.size_nodes import SizeNodes

# An operator that lives only until sizes are computed. It adds to its input how far its graph's checks are violated.
FAILURES = "failures"
GATES = Deferred("popgen.generated.passes.checks")

_READ_ONLY_SIZES = frozenset({"shape", "random_normal_like", "random_uniform_like"})


class Checks:
    """The checks of the innermost open graph. Each runs as soon as its symbols can be read.

    With `at_outputs`, nothing but the outputs waits for them, so tools still see the sizes of all other values. With
    `must_raise`, the runtime is trusted to raise, so a large output is spared the copy that cutting it takes. The
    checks are then `GatherElements`, which fewer runtimes let pass than `Gather`.
    """

    def __init__(
        self, graph: Graph, nodes: SizeNodes, replaced: dict[Value, Value], at_outputs: bool, must_raise: bool
    ) -> None:
        self._nodes, self._replaced = nodes, replaced
        self._at_outputs, self._must_raise = at_outputs, must_raise
        self._zero: Value | None = None
        self._violations: list[Value] = []
        self._gated: set[Atom] = set()
        self.due: dict[int, list[Node]] = {}
        checks = {node: index for index, node in enumerate(graph.nodes) if node.op == "check"}
        if not checks:
            return
        positions = {value: index for index, node in enumerate(graph.nodes) for value in node.outputs}
        seen: set[Size] = set()
        for check, index in checks.items():
            if (condition := check.attributes["condition"]) not in seen:
                seen.add(condition)
                sources = [symbol.source for symbol in symbols_in(condition) if symbol.source not in nodes.depths]
                after = max((positions.get(source, index) if source else index for source in sources), default=-1)
                self.due.setdefault(after, []).append(check)

    def place(self, position: int) -> None:
        """Build the checks that are due after the node at `position`, or at the start if that is -1."""
        nodes, op = self._nodes, "gather_elements" if self._must_raise else "gather"
        read: dict[Atom, None] = {}
        zero = self._zero or nodes.computed(0)
        for check in self.due[position]:
            nodes.origin, condition = check.origin, check.attributes["condition"]
            self._violations.append(nodes.computed(GATES.violation(condition)))
            attributes = {"axis": 0, "message": check.attributes["message"]}
            (zero,) = nodes.emit(op, [zero, self._violations[-1]], attributes, [DType.int64], lambda: [[1]])
            read.update(dict.fromkeys(() if self._at_outputs else symbols_in(condition)))
        self._zero = zero
        # A symbol is gated once. Each further gate would have all the sizes that use it computed again.
        for symbol in [symbol for symbol in read if symbol not in self._gated]:
            self._gated.add(symbol)
            if symbol.source is not None and nodes.depths.get(symbol.source) == len(nodes.scopes) - 1:
                self._replaced[symbol.source] = GATES.gated(nodes, symbol.source, zero, self._must_raise)
                nodes.read_after(symbol, zero)

    def gate_operand(self, node: Node) -> None:
        """A squeeze of a dynamic axis fails too where its check does, with no message of ours, so it must come second.

        Its operand may have the size from another input than the one that the check reads. The same holds for the
        nodes that may end a runtime's process on an empty operand.
        """
        if not self._zero or self._at_outputs or node.op not in ("squeeze", "gru", "unique"):
            return
        if GATES.squeezes_dynamic_axis(*node.outputs) if node.op == "squeeze" else GATES.may_be_empty(node.inputs[0]):
            node.inputs = [GATES.gated(self._nodes, node.inputs[0], self._zero, self._must_raise), *node.inputs[1:]]

    def failures(self, earlier: Value) -> Value:
        """The 0-d `earlier`, plus 1 if a check has failed."""
        return GATES.failures(self._nodes, earlier, self._zero, self._violations) if self._zero else earlier

    def gate_outputs(self, outputs: list[Value]) -> list[Value]:
        """Make each output of the main graph depend on all the checks.

        A large one may do so already. A dependence through sizes does not count, since an optimiser may infer them.
        """
        if (zero := self._zero) is None:
            return outputs
        nodes = self._nodes
        after: set[Value | None] = set()
        for node in nodes.scopes[-1].nodes if self._must_raise else ():
            is_gate = node.attributes.get("starts") is zero
            if is_gate or (node.op not in _READ_ONLY_SIZES and not after.isdisjoint(node.inputs)):
                after.update(node.outputs)
        spared = {value for value in outputs if value in after and GATES.is_large(value)}
        return [value if value in spared else GATES.spoiled(nodes, value, zero, self._violations) for value in outputs]
