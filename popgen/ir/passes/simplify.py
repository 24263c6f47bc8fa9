"""Applies local patterns to a program, and shares the nodes that come out equal."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from popgen.generated.operators import OPERATORS
from popgen.ir.builder import Builder
from popgen.ir.graph import Graph, Node, Program, Value
from popgen.ir.passes.rewrite import Rewriter
from popgen.ir.sizes import Size


class Pattern(NamedTuple):
    """`apply` is offered the nodes of `operators`, and gives the value that replaces a node's output, or None."""

    operators: frozenset[str]
    apply: Callable[[Simplifier, Node], Value | None]


class Simplifier(Rewriter):
    """What a pattern builds is offered to the patterns in turn."""

    def __init__(self, program: Program, patterns: Sequence[Pattern], uses: Mapping[Any, int], share: bool) -> None:
        super().__init__(program, self._simplified, again=True)
        self._uses: dict[Any, int] = dict(uses)
        self._share = share
        self._random = {name for name, signature in (OPERATORS | program.operators).items() if signature.random}
        self._seen: list[dict[Any, Node]] = []
        self._patterns: dict[str, list[Pattern]] = {}
        for pattern in patterns:
            for op in pattern.operators:
                self._patterns.setdefault(op, []).append(pattern)

    def walk(self, graph: Graph) -> None:
        self._seen.append({})
        super().walk(graph)
        self._seen.pop()

    def used_once(self, value: Value) -> bool:
        """A guide to whether a rewrite pays. It can be out of date, so no rewrite may rest on it to be right."""
        return self._uses.get(value, 1) <= 1

    def build(self, op: str, inputs: Sequence[Value], like: Value | list[Size], /, **attributes: Any) -> Value:
        """A node whose output has the type of `like`, or these sizes and the dtype of its first input."""
        dtype, shape = (like.dtype, like.shape) if isinstance(like, Value) else (inputs[0].dtype, like)
        return self.emit(op, list(inputs), attributes, [dtype], lambda: [shape], share=False)[0]

    def _simplified(self, ir: Builder, node: Node) -> list[Value] | None:
        for pattern in self._patterns.get(node.op, ()):
            if (value := pattern.apply(self, node)) is not None:
                return self._inherit([value], node)
        if not self._share or node.op in self._random:
            return None
        key = (node.op, *node.inputs, *map(_hashable, node.attributes.values()))
        for scope in self._seen:
            if key in scope:
                return self._inherit(scope[key].outputs, node)
        self._seen[-1][key] = node
        return None

    def _inherit(self, values: list[Value], node: Node) -> list[Value]:
        for new, old in zip(values, node.outputs, strict=True):
            self._uses[new] = self._uses.get(new, 0) + self._uses.get(old, 0) - (new in node.inputs)
        return values


def _hashable(attribute: Any) -> Any:
    """Tells 0.0 from -0.0."""
    if type(attribute) is list:
        return tuple(map(_hashable, attribute))
    return attribute.hex() if type(attribute) is float else attribute


def made_by(value: Value | None, *operators: str) -> Node | None:
    """The node that gives `value`, if it is one of `operators`."""
    return value.node if value and value.node and value.node.op in operators else None


def operands(node: Node) -> list[Value]:
    return [value for value in node.inputs if value is not None]
