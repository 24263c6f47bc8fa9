"""A traced model that has been through its target's steps, with what running and verifying it need to know."""

from __future__ import annotations

from popgen.exporting.rules import Rules
from popgen.ir.graph import Node, Origin
from popgen.ir.sizes import Size
from popgen.passes.quantised import QUANTISING
from popgen.passes.rewriting import Conversion
from popgen.targets import writing
from popgen.trace.request import Capture, Request
from popgen.trace.sizes.guards import Assumption

# A relative change that moves the largest number of an 8-bit grid by about an eighth of a step.
_NUDGE = 2.0**-10
# An operator that rounds its input to 8 bits where the model does not needs a whole step.
_FULL_STEP = 2.0**-7


class Exported:
    def __init__(self, request: Request, captured: Capture, rules: Rules, conversion: Conversion) -> None:
        """Runs `conversion`. That replaces the checks and the branches of the trace, so those are noted first."""
        self.request, self.captured, self.rules, self.conversion = request, captured, rules, conversion
        program = self.program = captured.program
        nodes = list(program.graph.walk())
        # The conditions on sizes that the main graph checks, and those that the graph branches on.
        self.conditions = [node.attributes["condition"] for node in program.graph.nodes if node.op == "check"]
        self.tests = list(dict.fromkeys(test for node in nodes if node.op == "if" for test in _tests(node)))
        checks = [node for node in nodes if node.op == "check"]
        self.checked = [Assumption(node.attributes["message"], self.origin(node.origin)) for node in checks]
        # The checks that the example itself may fail, each with the reason why it was needed.
        self.guesses = [
            (one, captured.guesses[node.origin])
            for one, node in zip(self.checked, checks, strict=True)
            if node.origin in captured.guesses
        ]
        before = _nudge(nodes, conversion)
        writing.convert(conversion)
        # If the graph quantises what it computes: by what share `verify` moves those numbers.
        self.nudge = max(before, _nudge(list(program.graph.walk()), conversion))
        # What the target's rules assume. Of the layers that assume the same, the first is named.
        first = {text: at for at, text in conversion.assumed[::-1]}
        self.assumed = [Assumption(text, self.origin(at)) for text, at in reversed(first.items())]

    def origin(self, index: int) -> Origin:
        return self.program.origins[index] if index >= 0 else Origin("")

    @property
    def format(self) -> str:
        """The opset, or the name of a target that has none."""
        target = self.conversion.target
        return f"opset {self.conversion.opset}" if target.opsets else f"target {target.name}"


def _tests(branch: Node) -> list[Size]:
    """The size that an `If` tests, where it tests one."""
    source = branch.inputs[0] and branch.inputs[0].node
    while source and source.op == "cast":
        source = source.inputs[0] and source.inputs[0].node
    return list(source.attributes["values"]) if source and source.op == "size_tensor" else []


def _nudge(nodes: list[Node], conversion: Conversion) -> float:
    """By what share to move the model's numbers; 0 if the graph quantises nothing that it computes."""
    if any(node.op in conversion.target.rounds_inputs for node in nodes):
        return _FULL_STEP
    return _NUDGE if any(node.op in QUANTISING for node in nodes) else 0.0
