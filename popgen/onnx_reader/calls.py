"""Binds one ONNX node to its reading in `op_specs/reading/`, or else to the IR operator of the same name."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

from popgen.errors import LoweringError
from popgen.generated import op, prelude
from popgen.generated.operators import OPERATORS
from popgen.generated.readings import READINGS
from popgen.ir.builder import Builder
from popgen.ir.dtypes import INTEGER, DType
from popgen.ir.graph import Value
from popgen.ir.signature import Operand
from popgen.ir.sizes import Size
from popgen.onnx_reader import messages, shapes
from popgen.surface.arrays import Array
from popgen.surface.tensors import constant_value

_MODES = {"bilinear": "linear", "bicubic": "cubic"}  # GridSample's names before opset 20.
_CONVERSIONS: dict[str, Any] = {"bool": bool, "dtype": messages.dtype, "string": lambda text: _MODES.get(text, text)}
_CONVERSIONS["tensor"] = lambda tensor: constant_value(messages.array(tensor))
_ACTIVATIONS = {"GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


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

    def require_all_taken(self) -> None:
        for name, value in self.given.items():
            if value != self.defaults.get(name):
                raise LoweringError(f"the IR's operator has no attribute `{name}`")

    def value(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def sizes(self, value: Value) -> list[Size]:
        if value.dtype.category != INTEGER or len(value.shape) > 1:
            raise LoweringError(f"input {self.inputs.index(value)} must be an integer or a vector of integers")
        return shapes.read(self.ir, self.ir.tensor(value, DType.int64))

    def _elements(self, value: Value, name: str) -> list[Any]:
        """The elements of a constant input. An input with a default serves too, with a check that runs keep it."""
        if value.data is not None or 0 in value.shape:
            return list(value.data or ())
        if value not in self.fallbacks or value.shape != list(self.fallbacks[value].shape):
            raise LoweringError(f"`{name}` must be a constant")
        ir, default = self.ir, self.fallbacks[value]
        same = op.reshape(ir, ir.tensor(op.equal(ir, value, constant_value(default)), DType.int64), [default.size])
        ir.check(ir.item(op.reduce_min(ir, same, [0], False), low=0), f"`{value.name}` must keep its default")
        return list(default.ravel().tolist())

    def read(self) -> Any:
        kind = self.schema.name
        if kind == "Constant":
            return self._constant()
        self._drop_what_is_idle(kind)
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

    def _constant(self) -> Value:
        name, value = self.given.popitem() if len(self.given) == 1 else ("", None)
        if name == "value":
            return constant_value(messages.array(value))
        if not name.startswith(("value_float", "value_int")):
            raise LoweringError("it must hold one dense tensor of numbers")
        return constant_value(numpy.array(value, "float32" if "float" in name else "int64"))

    def _drop_what_is_idle(self, kind: str) -> None:
        """Drop the operands that have no effect, or that ask for what the IR's operator does anyway."""
        if kind in _ACTIVATIONS and self.given.get("activations") in (_ACTIVATIONS[kind], _ACTIVATIONS[kind] * 2):
            self.take("activations")
        if kind == "DeformConv":
            self.take("kernel_shape")
        if kind == "Resize" and self.given.get("coordinate_transformation_mode") != "tf_crop_and_resize":
            self.inputs[1:2] = [None]
            self.take("extrapolation_value")

    def _arguments(self, inputs: Sequence[Operand], attributes: Sequence[Operand]) -> list[Any]:
        """An input that is not a tensor is an attribute in older opsets."""
        arguments: dict[str, Any] = {}
        for index, operand in enumerate(inputs):
            value = self.value(index)
            if operand.kind == "tensor":
                arguments[operand.name] = self.inputs[index:] if operand.variadic else value
            elif value:
                items = self.sizes(value) if operand.kind.startswith("size") else self._elements(value, operand.name)
                arguments[operand.name] = _of_kind(operand, items)
        if any(self.inputs[len(inputs) :]) and not inputs[-1].variadic:
            raise LoweringError("it has an input that the IR's operator lacks")
        for operand in (one for one in (*inputs, *attributes) if one.name not in arguments):
            given, convert = self.take(operand.name), _CONVERSIONS.get(operand.kind)
            if given is None or (operand.name, given) == ("block_size", 0):  # ONNX writes "no blocks" as 0.
                arguments[operand.name] = _implied(self.schema.name, operand, arguments)
            else:
                arguments[operand.name] = convert(given) if convert else given
        self.require_all_taken()
        return [arguments[operand.name] for operand in (*inputs, *attributes)]


def _of_kind(operand: Operand, items: list[Any]) -> Any:
    if operand.kind.endswith("s"):
        return None if operand.optional and not items else items
    if len(items) != 1:
        raise LoweringError(f"`{operand.name}` must be one number")
    return items[0]


def _implied(kind: str, operand: Operand, arguments: dict[str, Any]) -> Any:
    """What ONNX means by leaving an operand out, or by not having it yet."""
    shape = arguments["x"].shape if arguments.get("x") else []
    match kind, operand.name:
        case _, "strides" | "dilations" | "pads" if not operand.optional:
            spatial = len(arguments.get("image_shape", shape[2:]))
            return [0] * 2 * spatial if operand.name == "pads" else [1] * spatial
        case "Transpose", "perm":
            return list(reversed(range(len(shape))))
        case "Squeeze", "axes":
            return [axis for axis, size in enumerate(shape) if prelude.clong(size) == 1]
        case "Slice", "axes":
            return list(range(len(arguments["starts"])))
        case "RoiAlign", "coordinate_transformation_mode":
            return "output_half_pixel"
    if operand.default is None and not operand.optional and operand.kind != "bool":
        raise LoweringError(f"`{operand.name}` is missing")
    return bool(operand.default) if operand.kind == "bool" else operand.default
