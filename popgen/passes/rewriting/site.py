"""What a rewrite can ask and do about the node that it is offered. Generated code calls these methods."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from popgen.errors import LoweringError
from popgen.generated import op
from popgen.generated.operators import OPERATORS
from popgen.ir.dtypes import COMPLEX, FLOAT, DType, converted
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
        dtype = self.dtype_of(copy) if self._gives_data(0) and output.dtype is self.node_dtype() else None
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

    def computed_in(self, dtype: DType) -> list[Value]:
        node, own, operands = self.node, self.node_dtype(), self._tensors(self.node.op)
        inputs = [
            op.cast(self, x, dtype) if x and x.dtype is own and (_is_data(operands, i) or own.category == FLOAT) else x
            for i, x in enumerate(node.inputs)
        ]
        dtypes = [dtype if self._gives_data(i) else output.dtype for i, output in enumerate(node.outputs)]
        results = self.rebuilt(inputs, dtypes)
        return [op.cast(self, result, output.dtype) for result, output in zip(results, node.outputs, strict=True)]

    def _gives_data(self, position: int) -> bool:
        return _is_data(self._signatures[self.node.op].outputs, position)

    def _like_inputs(self, inputs: list[Value | None], dtypes: list[DType]) -> list[Value | None]:
        """The inputs of a copy of the node. `dtypes` are those of its outputs, where the rule gives them."""
        if len(inputs) != len(self.node.inputs):
            raise LoweringError(f"this `{self.node.op}` has {len(self.node.inputs)} inputs, not {len(inputs)}")
        return list(inputs)

    def _misfit(self, inputs: list[Value | None], dtypes: list[DType]) -> str:
        """What is wrong with such a copy, whose outputs keep their sizes."""
        node, own, operands = self.node, self.node_dtype(), self._tensors(self.node.op)
        outputs = enumerate(zip(dtypes, node.outputs, strict=False))
        data = {dtype for i, (dtype, old) in outputs if old.dtype is own and self._gives_data(i)}
        for i, (new, old) in enumerate(zip(inputs, node.inputs, strict=True)):
            if not new and not (operand := _at(operands, i)).optional:
                return f"without its input `{operand.name}`."
            if new and old and new.shape != old.shape:
                advice = "For other sizes, call the operator. For equal ones, state them with `with_shape`."
                return f"on {new.shape}, in place of {old.shape}. {advice}"
            if new and old and old.dtype is own and _is_data(operands, i):
                data.add(new.dtype)
        return f"with {' and '.join(map(str, sorted(data)))}, where it needs one dtype." if len(data) > 1 else ""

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

    @staticmethod
    def numbers(value: Value) -> list[float]:
        if value.data is None or value.dtype.category == COMPLEX:
            return []
        return [float(number.real % 2**64 if value.dtype is DType.uint64 else number.real) for number in value.data]

    @staticmethod
    def rounded(number: float, dtype: DType) -> float:
        return float(converted(number, dtype).real)

    @staticmethod
    def listed(value: Value | None) -> list[Value] | None:
        return None if value is None else [value]
