"""One ONNX node that is being read, and its translation into the IR operator of the same name."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from popgen.errors import LoweringError
from popgen.generated import op
from popgen.generated.operators import OPERATORS
from popgen.ir import runtime
from popgen.ir.builder import Builder
from popgen.ir.dtypes import INTEGER, DType
from popgen.ir.graph import Value
from popgen.ir.signature import Operand, Signature
from popgen.ir.sizes import Size
from popgen.onnx_reader import messages, shapes
from popgen.onnx_reader.terms import Term
from popgen.surface.arrays import Array
from popgen.surface.tensors import constant_value

_MODES = {"bilinear": "linear", "bicubic": "cubic"}  # GridSample's names before opset 20.
_CONVERSIONS: dict[str, Any] = {"bool": bool, "dtype": messages.dtype, "string": lambda text: _MODES.get(text, text)}


class NoOperator(LoweringError):
    def __init__(self) -> None:
        super().__init__("the IR has no such operator")


@dataclass
class Call:
    """A reading takes from `given` each attribute that it honours. One that is left must have its default.

    `inputs` has None for one that is left out. `count` is the number of outputs up to the last that has a name.
    `fallbacks` has the default of each input of the graph that has one.
    """

    ir: Builder
    schema: Any
    inputs: list[Value | None]
    given: dict[str, Any]
    count: int
    written_opset: int
    fallbacks: Mapping[Value, Array]

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        return messages.defaults(self.schema)

    def take(self, name: str, otherwise: Any = None) -> Any:
        return self.given.pop(name, self.defaults.get(name, otherwise))

    def require_all_taken(self) -> None:
        for name, value in self.given.items():
            if value != self.defaults.get(name):
                raise LoweringError(f"the IR's operator has no attribute `{name}`")

    def value(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def term(self, index: int) -> Term:
        if (value := self.value(index)) is None:
            raise LoweringError(f"input {index} is missing")
        return Term(self.ir, value)

    @property
    def x(self) -> Term:
        return self.term(0)

    def sizes(self, index: int) -> list[Size]:
        if (value := self.term(index).value).dtype.category != INTEGER or len(value.shape) > 1:
            raise LoweringError(f"input {index} must be an integer or a vector of integers")
        return shapes.read(self.ir, self.ir.tensor(value, DType.int64))

    def elements(self, index: int, name: str) -> list[Any]:
        """Those of an input that must be a constant. An input with a default serves, with a check that it stays so."""
        value = self.value(index)
        if value is None or 0 in value.shape:
            return []
        if value.data is not None:
            return list(value.data)
        if value not in self.fallbacks or value.shape != list(self.fallbacks[value].shape):
            raise LoweringError(f"`{name}` must be a constant")
        same = Term(self.ir, value).equal(constant_value(self.fallbacks[value])).cast(DType.int64).flat()
        self.ir.check(self.ir.item(same.reduce_min([0], False).value, low=0), f"`{value.name}` must keep its default")
        return list(self.fallbacks[value].ravel().tolist())

    def by_signature(self, **arguments: Any) -> Any:
        """Call the IR's operator on the node's inputs and attributes, but for those that `arguments` has."""
        signature = self._signature()
        for index, operand in enumerate(signature.inputs):
            if operand.name in arguments:
                continue
            if operand.kind == "tensor":
                arguments[operand.name] = self.inputs[index:] if operand.variadic else self.value(index)
            elif self.value(index):
                items = self.sizes(index) if operand.kind.startswith("size") else self.elements(index, operand.name)
                arguments[operand.name] = _of_kind(operand, items)
        if any(self.inputs[len(signature.inputs) :]) and not signature.inputs[-1].variadic:
            raise LoweringError("it has an input that the IR's operator lacks")
        operands = [*signature.inputs, *signature.attributes]
        for operand in (one for one in operands if one.name not in arguments):
            if (value := self.take(operand.name)) is None:
                value = _implied(signature.name, operand, arguments)
            value = (value or None) if operand.name == "block_size" else value  # ONNX writes "no blocks" as 0.
            convert = _CONVERSIONS.get(operand.kind)
            arguments[operand.name] = convert(value) if convert and value is not None else value
        self.require_all_taken()
        return getattr(op, signature.name)(self.ir, *(arguments[operand.name] for operand in operands))

    def _signature(self) -> Signature:
        """Of two operators for one of ONNX's, the one with the fewest outputs that are enough."""
        found = [one for one in OPERATORS.values() if one.onnx == self.schema.name and not one.domain]
        found = [one for one in found if self.schema.since_version in one.versions]
        found = [one for one in found if one.outputs[0].variadic or len(one.outputs) >= self.count]
        if not found:
            raise NoOperator
        signature: Signature = min(found, key=lambda one: len(one.outputs))
        return signature


def _of_kind(operand: Operand, items: list[Any]) -> Any:
    if operand.kind.endswith("s"):
        return None if operand.optional and not items else items
    if len(items) != 1:
        raise LoweringError(f"`{operand.name}` must be one number")
    return items[0]


def _implied(operator: str, operand: Operand, arguments: dict[str, Any]) -> Any:
    """What ONNX means by leaving an operand out."""
    shape = arguments["x"].shape if arguments.get("x") else []
    match operator, operand.name:
        case _, "strides" | "dilations" | "pads":
            spatial = len(arguments.get("image_shape", shape[2:]))
            return [0] * 2 * spatial if operand.name == "pads" else [1] * spatial
        case "transpose", "perm":
            return list(reversed(range(len(shape))))
        case "squeeze", "axes":
            return [axis for axis, size in enumerate(shape) if runtime.clong(size) == 1]
        case "slice", "axes":
            return list(range(len(arguments["starts"])))
    if operand.default is None and not operand.optional:
        raise LoweringError(f"`{operand.name}` is missing")
    return operand.default
