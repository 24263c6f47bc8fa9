"""What a rewrite can ask and do about the node that it is offered. Generated code calls these methods."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from popgen.generated.operators import OPERATORS
from popgen.ir.dtypes import DType
from popgen.ir.graph import Node, Program, Value
from popgen.ir.signature import Operand
from popgen.ir.sizes import Size
from popgen.passes.rewrite import Rewriter, Rule

if TYPE_CHECKING:
    from popgen.passes.precomputing import Recipes


def _at(operands: Sequence[Operand], position: int) -> Operand:
    """The last operand may be a list."""
    return operands[min(position, len(operands) - 1)]


def _is_data(operands: Sequence[Operand], position: int) -> bool:
    return bool(operands) and _at(operands, position).is_data


class Site(Rewriter):
    """`node` is the one whose rule is running."""

    node: Node

    def __init__(self, program: Program, rule: Rule) -> None:
        super().__init__(program, rule, again=True)
        self._signatures = OPERATORS | program.operators
        self._data_positions: dict[str, int] = {}
        self._weights: set[Value] = set()

    def dtype_of(self, node: Node) -> DType | None:
        """The dtype that picks a node's kernel: that of its data, or else of its first input or output."""
        if (position := self._data_positions.get(node.op)) is None:
            position = self._data_positions[node.op] = next(
                (i for i, one in enumerate(self._tensors(node.op)) if one.is_data), 0
            )
        value = node.inputs[position] if node.inputs else None
        return value.dtype if value else node.outputs[0].dtype if node.outputs else None

    def _tensors(self, operator: str) -> list[Operand]:
        signature = self._signatures.get(operator)
        return [one for one in signature.inputs if one.kind == "tensor"] if signature else []

    # The node

    def node_dtype(self) -> DType:
        return self.dtype_of(self.node) or DType.bool

    def append_copy(self, inputs: list[Value | None]) -> Value:
        node = self.node
        copy = Node(node.op, list(inputs), node.attributes, node.origin)
        (output,) = node.outputs
        dtype = self.dtype_of(copy) if self.gives_data(0) and output.dtype is self.node_dtype() else None
        copy.outputs = [Value(dtype or output.dtype, output.shape, copy)]
        self.graph.nodes.append(copy)
        return copy.outputs[0]

    def emit_copy(self, inputs: list[Value | None], dtypes: list[DType], shapes: list[list[Size]]) -> list[Value]:
        node, signature = self.node, self._signatures[self.node.op]
        return self.emit(node.op, list(inputs), dict(node.attributes), dtypes, lambda: shapes, not signature.random)

    def takes_data(self, position: int) -> bool:
        return _is_data(self._tensors(self.node.op), position)

    def gives_data(self, position: int) -> bool:
        return _is_data(self._signatures[self.node.op].outputs, position)

    def _missing(self, inputs: list[Value | None]) -> str:
        """Says which input a copy of the node lacks, if any."""
        operands = [_at(self._tensors(self.node.op), i) for i, value in enumerate(inputs) if not value]
        return next((f"without its input `{one.name}`." for one in operands if not one.optional), "")

    # Looking back

    def is_weight(self, value: Value) -> bool:
        if value.node is None and len(self._weights) != len(self.program.weights):
            self._weights = {weight.value for weight in self.program.weights.values()}
        return value in self._weights

    def stored(self, value: Value) -> Value:
        return self._recipes.stored(value)

    @cached_property
    def _recipes(self) -> Recipes:
        from popgen.passes.precomputing import Recipes  # Most exports store nothing anew.

        return Recipes(self.program)
