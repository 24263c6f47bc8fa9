"""The node that is being legalised, with the ways to build it again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from popgen.errors import LoweringError
from popgen.ir.builder import Builder
from popgen.ir.dtypes import FLOAT, DType
from popgen.ir.graph import Node, Value
from popgen.ir.legalise.terms import Term
from popgen.ir.passes.rewrite import Rule

# A function of an operator's tensors, by position, and of its attributes, by name.
Formula = Callable[..., Term | Sequence[Term]]

# The position of the input that holds indices, lengths or a condition, and so has a dtype of its own.
_SELECTOR = {"where": 0, "rnn": 4, "gru": 4, "lstm": 4} | dict.fromkeys(
    ["gather", "gather_elements", "gather_nd", "scatter_elements", "scatter_nd", "compress"], 1
)
_FIXED_OUTPUT = {"equal", "less", "less_or_equal", "greater", "greater_or_equal", "is_nan", "is_inf"}
_FIXED_OUTPUT |= {"arg_max", "arg_min", "non_zero"}
_FIX = "See docs/tasks/fix-an-export.md#the-opset-or-the-dtype-lacks-an-operator"


class Site:
    """`dtype` is that of the node's data, which picks the kernel. It is None where the node has no input."""

    __slots__ = ("dtype", "ir", "node", "opset")

    def __init__(self, ir: Builder, node: Node, opset: int) -> None:
        self.ir, self.node, self.opset = ir, node, opset
        data = node.inputs[-1 if node.op == "where" else 0] if node.inputs else None
        self.dtype = data.dtype if data else None

    @property
    def inputs(self) -> list[Any]:
        """Terms, with None for an input that is left out."""
        return [value and Term(self.ir, value) for value in self.node.inputs]

    @property
    def x(self) -> Term:
        assert self.node.inputs[0]
        return Term(self.ir, self.node.inputs[0])

    def __getitem__(self, attribute: str) -> Any:
        return self.node.attributes[attribute]

    def through(self, formula: Formula) -> Term | Sequence[Term]:
        return formula(*self.inputs, **self.node.attributes)

    def native(self, *inputs: Term | None, **attributes: Any) -> Term:
        """The node with one output again, on inputs of the same shapes. This copy is not legalised further."""
        values = [term.value if term else None for term in inputs] or self.node.inputs
        node = Node(self.node.op, values, self.node.attributes | attributes, self.node.origin)
        (output,) = self.node.outputs
        assert values[0]
        node.outputs = [Value(output.dtype if node.op in _FIXED_OUTPUT else values[0].dtype, output.shape, node)]
        self.ir.graph.nodes.append(node)
        return Term(self.ir, node.outputs[0])

    def data_positions(self) -> list[int]:
        inputs, selector = self.node.inputs, _SELECTOR.get(self.node.op)
        return [i for i, value in enumerate(inputs) if value and value.dtype is self.dtype and i != selector]

    def again(self, inputs: Sequence[Term | None], dtypes: list[DType]) -> list[Term]:
        """The node on other inputs of the same shapes."""
        node, values = self.node, [term.value if term else None for term in inputs]
        shapes = [output.shape for output in node.outputs]
        share = not node.op.startswith("random")
        outputs = self.ir.emit(node.op, values, dict(node.attributes), dtypes, lambda: shapes, share)
        return [Term(self.ir, value) for value in outputs]

    def computed_in(self, dtype: DType) -> list[Term]:
        """The node between casts to `dtype` and back."""
        inputs, outputs = self.inputs, self.node.outputs
        for position in self.data_positions():
            inputs[position] = inputs[position].cast(dtype)
        dtypes = [dtype if self._holds_data(i) else output.dtype for i, output in enumerate(outputs)]
        return [term.cast(output.dtype) for term, output in zip(self.again(inputs, dtypes), outputs, strict=True)]

    def _holds_data(self, position: int) -> bool:
        dtype = self.node.outputs[position].dtype
        return self.node.op not in _FIXED_OUTPUT and (position == 0 or dtype.category == FLOAT)


class LegalisationError(LoweringError):
    """A refusal that already names the user's line."""


def locating(rule: Rule) -> Rule:
    """`rule`, with the node's origin in its refusals."""

    def located(ir: Builder, node: Node) -> Value | Sequence[Value] | None:
        try:
            return rule(ir, node)
        except LoweringError as error:
            if isinstance(error, LegalisationError) or not 0 <= node.origin < len(ir.program.origins):
                raise
            operator, module, file, line, function = ir.program.origins[node.origin]
            place = f"{file}:{line} in {function}{f' ({module})' if module else ''}: " if file else ""
            raise LegalisationError(f"{place}{operator}: {error}\n{_FIX}") from None

    return located
