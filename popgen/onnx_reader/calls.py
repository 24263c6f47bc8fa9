"""Binds one ONNX node to its reading in `op_specs/reading/`, or else to the IR operator of the same name."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from popgen.errors import LoweringError
from popgen.generated import op
from popgen.generated.operators import OPERATORS
from popgen.generated.reading.sizes import require_default, sizes_in
from popgen.generated.readings import READINGS
from popgen.ir.builder import Builder
from popgen.ir.dtypes import INTEGER
from popgen.ir.graph import Value
from popgen.ir.signature import Operand
from popgen.ir.sizes import Size
from popgen.onnx_reader import messages
from popgen.surface.arrays import Array
from popgen.surface.tensors import constant_value

_CONVERSIONS: dict[str, Any] = {"bool": bool, "dtype": messages.dtype}
_CONVERSIONS["tensor"] = lambda tensor: constant_value(messages.array(tensor))


class NoOperator(LoweringError):
    def __init__(self) -> None:
        super().__init__("the IR has no such operator")


@dataclass
class Call:
    """Each attribute that is honoured is taken from `given`. One that is left must have its default.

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

    def _sizes(self, value: Value) -> list[Size]:
        if value.dtype.category != INTEGER or len(value.shape) > 1:
            raise LoweringError(f"input {self.inputs.index(value)} must be an integer or a vector of integers")
        return sizes_in(self.ir, value)

    def _elements(self, value: Value, name: str) -> list[Any]:
        """The elements of a constant input. An input with a default serves too, with a check that runs keep it."""
        if value.data is not None or 0 in value.shape:
            return list(value.data or ())
        if value not in self.fallbacks or value.shape != list(self.fallbacks[value].shape):
            raise LoweringError(f"`{name}` must be a constant")
        require_default(self.ir, value, constant_value(self.fallbacks[value]), value.name)
        return list(self.fallbacks[value].ravel().tolist())

    def read(self) -> Any:
        kind = self.schema.name
        if kind == "Resize" and self.given.get("coordinate_transformation_mode") != "tf_crop_and_resize":
            self.inputs[1:2] = [None]  # The region has no effect, so it need not be a constant.
            self.take("extrapolation_value")
        found = [one for one in OPERATORS.values() if one.onnx == kind and not one.domain]
        known = [one for one in found if self.schema.since_version in one.versions]
        if kind in READINGS and (known or not found):
            module, name, inputs, attributes = READINGS[kind]
            self.defaults |= {"outputs": self.count, "opset": self.written_opset}
            function = getattr(importlib.import_module(f"popgen.generated.{module}"), name)
            return function(self.ir, *self._arguments(inputs, attributes))
        for one in sorted(known, key=lambda one: len(one.outputs)):
            if one.outputs[0].variadic or len(one.outputs) >= self.count:
                return getattr(op, one.name)(self.ir, *self._arguments(one.inputs, one.attributes))
        raise NoOperator

    def _arguments(self, inputs: Sequence[Operand], attributes: Sequence[Operand]) -> list[Any]:
        """An input that is not a tensor is an attribute in older opsets."""
        arguments: dict[str, Any] = {}
        for index, operand in enumerate(inputs):
            value = self.inputs[index] if index < len(self.inputs) else None
            if operand.kind == "tensor":
                arguments[operand.name] = self.inputs[index:] if operand.variadic else value
            elif value:
                items = self._sizes(value) if operand.kind.startswith("size") else self._elements(value, operand.name)
                arguments[operand.name] = _of_kind(operand, items)
        if any(self.inputs[len(inputs) :]) and not inputs[-1].variadic:
            raise LoweringError("it has an input that the IR's operator lacks")
        for operand in (one for one in (*inputs, *attributes) if one.name not in arguments):
            given = self.take(operand.name, bool(operand.default) if operand.kind == "bool" else operand.default)
            if given is None and not operand.optional:
                raise LoweringError(f"`{operand.name}` is missing")
            convert = _CONVERSIONS.get(operand.kind)
            arguments[operand.name] = convert(given) if convert and given is not None else given
        if unread := [name for name, value in self.given.items() if value != self.defaults.get(name)]:
            raise LoweringError(f"the IR's operator has no attribute `{unread[0]}`")
        return [arguments[operand.name] for operand in (*inputs, *attributes)]


def _of_kind(operand: Operand, items: list[Any]) -> Any:
    if operand.kind.endswith("s"):
        return items
    if len(items) != 1:
        raise LoweringError(f"`{operand.name}` must be one number")
    return items[0]
