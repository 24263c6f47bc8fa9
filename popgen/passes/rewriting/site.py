"""What a rewrite can ask and do about the node that it is offered. Generated code calls these methods."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from popgen.errors import LoweringError
from popgen.generated.operators import OPERATORS
from popgen.ir.dtypes import DType
from popgen.ir.graph import Node, Program, Value
from popgen.ir.signature import Operand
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

    def kept(self, inputs: list[Value | None] | None) -> Value:
        node = self.node
        if len(node.outputs) != 1:
            raise LoweringError(f"`kept` needs a node of one output, but `{node.op}` has {len(node.outputs)}")
        inputs = list(node.inputs) if inputs is None else self._like_inputs(inputs, [])
        copy = Node(node.op, inputs, node.attributes, node.origin)
        (output,) = node.outputs
        dtype = self.dtype_of(copy) if self.gives_data(0) and output.dtype is self.node_dtype() else None
        copy.outputs = [Value(dtype or output.dtype, output.shape, copy)]
        self.graph.nodes.append(copy)
        return copy.outputs[0]

    def rebuilt(self, inputs: list[Value | None], dtypes: list[DType]) -> list[Value]:
        node, signature = self.node, self._signatures[self.node.op]
        if not dtypes:
            raise LoweringError("`rebuilt` needs the dtypes of the outputs")
        shapes = [output.shape for output in node.outputs]
        inputs = self._like_inputs(inputs, dtypes)
        return self.emit(node.op, inputs, dict(node.attributes), dtypes, lambda: shapes, not signature.random)

    def takes_data(self, position: int) -> bool:
        return _is_data(self._tensors(self.node.op), position)

    def gives_data(self, position: int) -> bool:
        return _is_data(self._signatures[self.node.op].outputs, position)

    def _like_inputs(self, inputs: list[Value | None], dtypes: list[DType]) -> list[Value | None]:
        """The inputs of a copy of the node. `dtypes` are those of its outputs, where the rule gives them."""
        if len(inputs) != len(self.node.inputs):
            raise LoweringError(f"this `{self.node.op}` has {len(self.node.inputs)} inputs, not {len(inputs)}")
        return list(inputs)

    def _missing(self, inputs: list[Value | None]) -> str:
        """Says which input such a copy lacks, if any."""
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
