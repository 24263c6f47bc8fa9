"""Turns a graph's checks into nodes that fail.

ONNX has no assertion. A check gathers from a table of one zero, at an index that is out of range when the check fails,
and the node is named after the message, which runtimes print. That zero is then added to sizes, and tensors are
sliced from it, which changes neither. So the check fails before the nodes that need it.

Some runtimes let that index pass. So the outputs are cut to no elements where a check fails, which also keeps an
optimiser from dropping it.
"""

from __future__ import annotations

import math

from popgen.ir import sizes
from popgen.ir.dtypes import FLOAT, INTEGER, UNSIGNED, DType
from popgen.ir.graph import Graph, Node, Value
from popgen.ir.sizes import Atom, Size, Sym
from popgen.passes.size_nodes import SizeNodes

# An operator that lives only until sizes are computed. It adds to its input how far its graph's checks are violated.
FAILURES = "failures"

_LAST = 2**63 - 1
_READ_ONLY_SIZES = frozenset({"shape", "random_normal_like", "random_uniform_like"})
_TYPICAL_SIZE, _LARGE_BYTES = 64, 2**20


def is_large(value: Value) -> bool:
    """A guide to whether a copy would show in the time of a run."""
    count = math.prod(size if isinstance(size, int) else _TYPICAL_SIZE for size in value.shape)
    return count * value.dtype.bits > 8 * _LARGE_BYTES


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
            if check.attributes["condition"] not in seen:
                seen.add(check.attributes["condition"])
                sources = [symbol.source for symbol in self._read_by(check) if symbol.source not in nodes.depths]
                after = max((positions.get(source, index) if source else index for source in sources), default=-1)
                self.due.setdefault(after, []).append(check)

    def _read_by(self, check: Node) -> list[Atom]:
        return sizes.symbols_in(check.attributes["condition"])

    def place(self, position: int) -> None:
        """Build the checks that are due after the node at `position`, or at the start if that is -1."""
        nodes, op = self._nodes, "gather_elements" if self._must_raise else "gather"
        read: dict[Atom, None] = {}
        for check in self.due[position]:
            nodes.origin = check.origin
            self._violations.append(nodes.size(_violation(check.attributes["condition"])))
            operands, message = [self._zero or nodes.constant([0]), self._violations[-1]], check.attributes["message"]
            self._zero = nodes.emit(op, operands, (1,), DType.int64, False, axis=0, message=message)
            read.update(dict.fromkeys(() if self._at_outputs else self._read_by(check)))
        # A symbol is gated once. Each further gate would have all the sizes that use it computed again.
        for symbol in [symbol for symbol in read if symbol not in self._gated]:
            self._gated.add(symbol)
            if symbol.source is not None and nodes.depths.get(symbol.source) == len(nodes.scopes) - 1:
                self._replaced[symbol.source] = self._gate(symbol.source)
                assert self._zero
                nodes.read_from(symbol, nodes.emit("add", [nodes.atom(symbol), self._zero]))

    def _gate(self, value: Value) -> Value:
        """`value`, once the checks so far have passed. An optimiser may merge a reshape away, so none rests on it."""
        assert self._zero
        if self._must_raise or not is_large(value):
            return self._from(self._zero, value)
        emit, rank = self._nodes.emit, len(value.shape)
        shape = emit("add", [emit("shape", [value], [rank], start=0, end=rank), self._zero], [rank])
        return emit("reshape", [value], value.shape, value.dtype, False, shape=shape, allowzero=True)

    def _from(self, start: Value, value: Value) -> Value:
        """The entries of `value` from `start` on."""
        emit, dtype = self._nodes.emit, value.dtype
        if not value.shape:
            return self._scalar(self._from(start, self._vector(value)))
        return emit("slice", [value], value.shape, dtype, False, starts=start, ends=[_LAST], axes=[0], steps=None)

    def _vector(self, value: Value) -> Value:
        return self._nodes.emit("unsqueeze", [value], [1], value.dtype, False, axes=[0])

    def _scalar(self, value: Value) -> Value:
        return self._nodes.emit("squeeze", [value], [], value.dtype, False, axes=[0])

    def gate_operand(self, node: Node) -> None:
        """A squeeze of a dynamic axis fails too where its check does, with no message of ours, so it must come second.

        Its operand may have the size from another input than the one that the check reads.
        """
        x = node.inputs[0] if node.op == "squeeze" and self._zero and not self._at_outputs else None
        if x and any(isinstance(x.shape[axis], Sym) for axis in node.attributes["axes"]):
            node.inputs = [self._gate(x)]

    def failures(self, earlier: Value) -> Value:
        """The 0-d `earlier`, plus 1 if a check has failed."""
        if self._zero is None:
            return earlier
        count = self._nodes.emit("cast", [self._failed()], to=DType.int64)
        return self._nodes.emit("add", [earlier, self._scalar(count)], [], DType.int64, False)

    def _failed(self) -> Value:
        assert self._zero
        total = self._zero
        for violation in self._violations:
            total = self._nodes.emit("add", [total, violation])
        return self._nodes.emit("cast", [total], (1,), DType.bool, to=DType.bool)

    def gate_outputs(self, outputs: list[Value]) -> list[Value]:
        """Make each output of the main graph depend on all the checks.

        A large one may do so already. A dependence through sizes does not count, since an optimiser may infer them.
        """
        if self._zero is None:
            return outputs
        after: set[Value | None] = set()
        for node in self._nodes.scopes[-1].nodes if self._must_raise else ():
            is_gate = node.attributes.get("starts") is self._zero
            if is_gate or (node.op not in _READ_ONLY_SIZES and not after.isdisjoint(node.inputs)):
                after.update(node.outputs)
        return [value if value in after and is_large(value) else self._spoiled(value) for value in outputs]

    def _spoiled(self, value: Value) -> Value:
        """`value`, or else no elements. A 0-d number becomes NaN or an extreme integer, and a 0-d bool an error."""
        nodes, dtype, failed = self._nodes, value.dtype, self._failed()
        if value.shape or dtype.category not in (INTEGER, FLOAT):
            start = nodes.emit("where", [failed, nodes.constant([_LAST]), nodes.constant([0])])
            if value.shape:
                return self._from(start, value)
            # OpenVINO lets a `Squeeze` of no elements pass.
            cut = self._from(start, self._vector(value))
            return nodes.emit("reshape", [cut], [], dtype, False, shape=[], allowzero=False)
        extreme = -1 if dtype in UNSIGNED else -(2 ** (dtype.bits - 1))
        mark = nodes.constant([math.nan if dtype.category == FLOAT else extreme], dtype)
        both = nodes.emit("concat", [self._vector(value), mark], [2], dtype, axis=0)
        index = nodes.emit("cast", [failed], to=DType.int64)
        return self._scalar(nodes.emit("gather", [both, index], [1], dtype, axis=0))


def _violation(condition: Size) -> Size:
    """A size that is 0 where `condition` holds, and positive elsewhere."""
    atom = condition.atom if isinstance(condition, Sym) else None
    if atom and atom.kind == "is_zero" and sizes.is_natural(atom.operands[0]):
        return atom.operands[0]
    if atom and atom.kind == "is_natural":
        return sizes.maximum(-atom.operands[0], 0)
    low, high = sizes.bounds(condition)
    return 1 - condition if low >= 0 and high <= 1 else sizes.equal(condition, 0)
