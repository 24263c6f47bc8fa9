"""Offers each node of a program to the rules of one stage, in one walk."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from popgen._deferred import Deferred
from popgen._fields import Fields
from popgen._spelling import did_you_mean
from popgen.errors import LoweringError, PopgenError
from popgen.generated.operators import OPERATORS
from popgen.generated.passes.constants import foldable_operators, folded
from popgen.generated.prelude import can_replace, computed_in
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Graph, Node, Program, Value
from popgen.ir.sizes import Size
from popgen.passes.rewriting.site import Site
from popgen.passes.rewriting.steps import LEGALISE
from popgen.passes.rewriting.target import Rule, Target

_faults = Deferred("popgen.generated.runtime.faults")

DEEPEST = 40
_HALVES = (DType.float16, DType.bfloat16)

Facts = Mapping[str, Callable[[Value], bool]]


class Setting(Fields):
    """What holds for all the walks over one program. A note, or what a rule assumed, is a text with its origin.

    `applied` has each rule that has replaced a node, with the origins of those nodes.
    """

    program: Program
    target: Target
    opset: int
    options: Mapping[str, Any]
    skip: Collection[str] = ()

    def __post_init__(self) -> None:
        self.notes: list[tuple[int, str]] = []
        self.assumed: list[tuple[int, str]] = []
        self.applied: dict[Rule, set[int]] = {}

    def is_legal(self, operator: str, dtype: DType | None) -> bool:
        return self.target.is_legal(operator, dtype, self.opset)


class FaultyRule(PopgenError):
    """The rules themselves are wrong, so the walk cannot go on. `origin` is that of the node that shows it."""

    def __init__(self, message: str, origin: int) -> None:
        super().__init__(message)
        self.origin = origin


class Driver(Site):
    """What a rule builds is offered to the rules at once. `failures` says why a node must not stay."""

    def __init__(
        self,
        setting: Setting,
        stage: str,
        *,
        facts: Facts | None = None,
        share: bool = False,
        uses: Mapping[Any, int] | None = None,
        restate: bool = True,
        fold: bool = False,
        only_illegal: bool = False,
    ) -> None:
        super().__init__(setting.program, self._rewritten)
        self._setting, self._stage, self._facts = setting, stage, facts or {}
        self._share, self._restate, self._only_illegal = share, restate, only_illegal
        self.opset, self.is_legal = setting.opset, setting.is_legal
        self.fixed_random = random.Random(0).random
        self._foldable = frozenset(foldable_operators() if fold else ())
        self.failures: dict[Node, str] = {}
        self._plans: dict[tuple[str, DType | None], tuple[bool, list[Rule]]] = {}
        self._running: dict[Node, Rule] = {}
        self._seen: list[dict[Any, Node]] = []
        self._uses = None if uses is None else dict(uses)
        self._first_nodes = list(self.program.graph.walk()) if uses is None else []

    def walk(self, graph: Graph) -> None:
        self._seen.append({})
        super().walk(graph)
        self._seen.pop()

    def _rewritten(self, ir: Builder, node: Node) -> list[Value] | None:
        if node.op in self._foldable and (constant := folded(self, *node.outputs)):
            return self._inherit([constant], node)
        dtype = self.dtype_of(node)
        is_legal, rules = self._plans.get((node.op, dtype)) or self._plan(node.op, dtype)
        if self._only_illegal and is_legal and not self._running:
            return None
        for rule in rules:
            try:
                values = self._applied(rule, node, dtype)
            except LoweringError as error:
                self.failures[node] = str(error) if rule.is_ours else f"{error} (in the rule `{rule.name}`)"
                return None
            if values is not None:
                self._setting.applied.setdefault(rule, set()).add(node.origin)
                return self._inherit(values, node)
        if not is_legal and self._stage == LEGALISE:
            self.failures[node] = self._why_illegal(node.op, dtype)
        return self._equal_node(node) if self._share and self.depth == len(self._seen) else None

    def _plan(self, operator: str, dtype: DType | None) -> tuple[bool, list[Rule]]:
        is_legal, setting = self.is_legal(operator, dtype), self._setting
        is_known = operator in OPERATORS or operator in setting.target.operators
        rules = [
            rule
            for rule in (setting.target.rules_for(self._stage, operator) if is_known else ())
            if rule.on in ("any", "legal" if is_legal else "illegal")
            and (rule.dtypes is None or dtype in rule.dtypes)
            and rule.group not in setting.skip
        ]
        return self._plans.setdefault((operator, dtype), (is_legal, rules))

    def _applied(self, rule: Rule, node: Node, dtype: DType | None) -> list[Value] | None:
        running, nodes, depth = self._running, self.graph.nodes, len(self._outer)
        outer, count = self.node if running else node, len(nodes)
        self.node, running[node] = node, rule
        try:
            if len(running) > DEEPEST:
                raise self._cycle(_repeating(list(running.values())))
            values: list[Value] | None = (
                computed_in(self, DType.float32) if rule.widen and dtype in _HALVES else rule.call(self, node)
            )
        finally:
            self.node = outer
            del running[node]
            while len(self._outer) > depth:
                self.close_graph([])
        if values is None or values == node.outputs:
            return None
        if not can_replace(values, node.outputs, rule.is_ours, self.graph is self.program.graph):
            raise _fault(rule, _faults.wrong_outputs(rule.name, values, node.op, node.outputs), node.origin)
        if self._restate and len(nodes) > count:
            for new, old in zip(values, node.outputs, strict=True):
                if new.shape != old.shape and new.node in nodes[count:]:
                    new.shape = old.shape
        return values

    def check_copy(self, inputs: list[Value | None], dtypes: list[DType]) -> None:
        """Some of our own rules know that an operand may broadcast."""
        rule = self._running[self.node]
        if not rule.is_ours and (misfit := self._missing(inputs) or _faults.wrong_copy(self, inputs, dtypes)):
            raise FaultyRule(f"the rule `{rule.name}` builds `{self.node.op}` again {misfit}", self.node.origin)

    def append_copy(self, inputs: list[Value | None]) -> Value:
        value = super().append_copy(inputs)
        assert value.node
        if self._stage == LEGALISE and not self.is_legal(value.node.op, dtype := self.dtype_of(value.node)):
            self.failures[value.node] = self._why_illegal(value.node.op, dtype)
        return value

    def emit(
        self,
        op: str,
        inputs: list[Value | None],
        attributes: dict[str, Any],
        dtypes: list[DType],
        shapes: Callable[[], Sequence[list[Size]]],
        share: bool = True,
    ) -> list[Value]:
        running = self._running
        for value in inputs:
            if value and value.node in running:
                rule = running[self.node]
                message = f"the rule `{rule.name}` builds on the node that it replaces; use `kept()`."
                raise _fault(rule, message, self.origin)
        outputs = super().emit(op, inputs, attributes, dtypes, shapes, share)
        if outputs and (again := outputs[0].node) in running:
            raise self._cycle(list(running.values())[list(running).index(again) :])
        return outputs

    def _cycle(self, rules: list[Rule]) -> FaultyRule:
        names = " -> ".join(f"`{rule.name}` ({rule.operator})" for rule in (*rules, rules[0]))
        advice = "Make one of these operators legal, or let one of the rules decline."
        return FaultyRule(f"the rewrites go round in a cycle: {names}. {advice}", self.origin)

    def _why_illegal(self, operator: str, dtype: DType | None) -> str:
        target = self._setting.target
        who = target.title or f"The target `{target.name}`"
        if operator not in OPERATORS and operator not in target.operators and operator in self.program.operators:
            name = self.program.operators[operator].onnx
            return f"{who} has no ONNX operator `{name}`, which the model names. Export to ONNX, or lower it by a spec."
        first, last = target.opsets or (0, -1)
        opsets = [opset for opset in range(first, last + 1) if target.is_legal(operator, dtype, opset)]
        rules = [rule.name for rule in self._running.values()]
        return str(_faults.why_illegal(self, who, operator, dtype, opsets, rules))

    def _equal_node(self, node: Node) -> list[Value] | None:
        if (signature := self._signatures.get(node.op)) and signature.random:
            return None
        key = (node.op, *node.inputs, *map(_hashable, node.attributes.values()))
        for scope in self._seen:
            if key in scope:
                return self._inherit(scope[key].outputs, node)
        self._seen[-1][key] = node
        return None

    def _inherit(self, values: list[Value], node: Node) -> list[Value]:
        if (uses := self._uses) is not None:
            for new, old in zip(values, node.outputs, strict=True):
                uses[new] = uses.get(new, 0) + uses.get(old, 0) - (new in node.inputs)
        return values

    # What generated code asks, beyond the node

    def uses(self, value: Value) -> int:
        if self._uses is None:
            graphs = [self.program.graph, *(graph for node in self._first_nodes for graph in node.subgraphs())]
            read = [x for node in self._first_nodes if self._stays(node) for x in node.inputs if x]
            self._uses = Counter(map(self.current, read + [x for graph in graphs for x in graph.outputs]))
        return self._uses.get(value, 1)

    def _stays(self, node: Node) -> bool:
        return not node.outputs or node.outputs[0] not in self.replaced

    def option(self, name: str) -> Any:
        return self._setting.options[name]

    def fact(self, name: str, value: Value) -> bool:
        if name in self._facts:
            return self._facts[name](value)
        if name not in (known := self._setting.target.facts):
            fix = did_you_mean(name, known) or "; declare it under `facts` in target.yaml"
            raise FaultyRule(f"the rule `{self._running[self.node].name}` asks for no known fact, `{name}`{fix}", -1)
        return bool(known[name](self.program, value))

    def check(self, condition: Size, message: str) -> None:
        if condition != 1:
            self._setting.assumed.append((self.origin, message))
        super().check(condition, message)

    def note(self, text: str) -> None:
        self._setting.notes.append((self.origin, text))


def _fault(rule: Rule, message: str, origin: int) -> Exception:
    """A fault in one of our own rules is a crash."""
    return AssertionError(message) if rule.is_ours else FaultyRule(message, origin)


def _repeating(rules: list[Rule]) -> list[Rule]:
    """The last round of a chain that repeats itself."""
    back = rules[::-1]
    period = next((n for n in range(1, len(back) // 2) if back[:n] == back[n : 2 * n]), len(back))
    return rules[-period:]


def _hashable(attribute: Any) -> Any:
    """Tells 0.0 from -0.0."""
    if type(attribute) is list:
        return tuple(map(_hashable, attribute))
    return attribute.hex() if type(attribute) is float else attribute
