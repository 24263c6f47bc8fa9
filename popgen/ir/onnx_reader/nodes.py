"""Builds the IR's nodes from ONNX's."""

from __future__ import annotations

import functools
from typing import Any

import numpy
import onnx

from popgen.errors import LoweringError, PopgenError
from popgen.generated import op
from popgen.generated.operators import OPERATORS
from popgen.ir import runtime
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Value
from popgen.ir.onnx_reader import shapes
from popgen.ir.signature import Operand, Signature
from popgen.ir.surface.graphs import builder_for
from popgen.ir.surface.tensors import Tensor, constant_value

_VARIADIC = {"Sum": "variadic_sum", "Mean": "variadic_mean", "Max": "variadic_max", "Min": "variadic_min"}
_MODES = {"bilinear": "linear", "bicubic": "cubic"}  # GridSample's names before opset 20.
_CONVERSIONS: dict[str, Any] = {"bool": bool, "dtype": DType, "string": lambda text: _MODES.get(text, text)}


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def _attributes(attributes: Any) -> dict[str, Any]:
    return {name: _decoded(onnx.helper.get_attribute_value(one)) for name, one in attributes if one.type}


@functools.cache
def _defaults(kind: str, opset: int) -> dict[str, Any]:
    schema = onnx.defs.get_schema(kind, opset)
    return _attributes((name, one.default_value) for name, one in schema.attributes.items())


def _signature(kind: str, outputs: int) -> Signature:
    """Of two operators for one of ONNX's, the one with the fewest outputs that are enough."""
    found = [one for one in OPERATORS.values() if one.onnx == kind]
    found = [one for one in found if one.outputs[0].variadic or len(one.outputs) >= outputs]
    if not found:
        raise LoweringError("the IR has no such operator")
    signature: Signature = min(found, key=lambda one: len(one.outputs))
    return signature


class Reader:
    """`tensors` has the inputs and initializers; names are unique across the graphs of a model."""

    def __init__(self, opset: int) -> None:
        self._opset = opset
        self.tensors: dict[str, Tensor] = {}
        self._values: dict[str, Value] = {}

    def _value(self, name: str) -> Value:
        if name not in self._values and name not in self.tensors:
            raise LoweringError(f"nothing gives the value `{name}`")
        return self._values.get(name) or self.tensors[name]._value

    def _validate(self, node: Any) -> None:
        """ONNX's checker cannot see the outer names of a subgraph, so those nodes are checked as they are read."""
        if not any(one.HasField("g") for one in node.attribute):
            context = onnx.checker.C.CheckerContext()
            context.ir_version, context.opset_imports = onnx.IR_VERSION, {node.domain: self._opset}
            try:
                onnx.checker.check_node(node, context)
            except onnx.checker.ValidationError as error:
                raise LoweringError(str(error).splitlines()[0]) from None

    def graph(self, graph: Any) -> list[Value]:
        for tensor in (tensor for tensor in graph.initializer if tensor.name not in self.tensors):
            self._values[tensor.name] = constant_value(onnx.numpy_helper.to_array(tensor))
        for node in graph.node:
            ir = builder_for(node.op_type)
            try:
                if node.domain not in ("", "ai.onnx") or not onnx.defs.has(node.op_type, self._opset):
                    raise LoweringError("the IR has no such operator")
                self._validate(node)
                inputs = [self._value(name) if name else None for name in node.input]
                attributes = _attributes((one.name, one) for one in node.attribute)
                count = max(index + 1 for index, name in enumerate(node.output) if name)
                found = self._node(ir, node.op_type, inputs, dict(attributes), count)
                outputs = [found] if isinstance(found, Value) else list(found)
                outputs[0] = shapes.as_sizes(ir, node.op_type, inputs, attributes, outputs[0])
            except LoweringError as error:
                raise PopgenError(f"Cannot load the {node.op_type} node `{node.name}`: {error}") from None
            self._values.update(zip(node.output, outputs, strict=False))
        return [self._value(port.name) for port in graph.output]

    def _node(self, ir: Builder, kind: str, inputs: list[Any], given: dict[str, Any], count: int) -> Any:
        x: Any = inputs[0] if inputs else None
        match kind:
            case "Constant":
                ((name, value),) = given.items()
                array = onnx.numpy_helper.to_array(value) if name == "value" else numpy.array(value)
                return constant_value(array.astype("float32") if "float" in name else array)
            case "ConstantOfShape":
                fill = constant_value(onnx.numpy_helper.to_array(given["value"]).reshape(())) if given else 0.0
                return op.expand(ir, fill, shapes.read(ir, x))
            case "Size":
                return op.reduce_prod(ir, op.shape(ir, x), [0], keepdims=False)
            case "Flatten":
                axis = given.get("axis", 1)
                return op.reshape(ir, x, [runtime.product(x.shape[:axis]), runtime.product(x.shape[axis:])])
            case "Reshape":
                return op.reshape(
                    ir, x, shapes.reshaped(x.shape, shapes.read(ir, inputs[1]), given.get("allowzero", 0))
                )
            case "Split" if not any(inputs[1:]):
                axis = given.get("axis", 0)
                part = (x.shape[axis] + count - 1) // count
                return op.split(ir, x, [part] * (count - 1) + [x.shape[axis] - part * (count - 1)], axis)
            case "RoiAlign" if self._opset < 16:
                given["coordinate_transformation_mode"] = "output_half_pixel"
            case "If":
                return self._branches(ir, x, given)
            case "Loop":
                return self._loop(ir, inputs, given["body"])
        if kind in _VARIADIC and not (kind in ("Max", "Min") and len(inputs) == 2):
            return getattr(op, _VARIADIC[kind])(ir, inputs)
        return self._by_signature(ir, _signature(kind, count), inputs, given)

    def _by_signature(self, ir: Builder, signature: Signature, inputs: list[Any], given: dict[str, Any]) -> Any:
        defaults, arguments = _defaults(signature.onnx, self._opset), {}
        for index, operand in enumerate(signature.inputs):
            value = inputs[index] if index < len(inputs) else None
            if operand.kind == "tensor":
                arguments[operand.name] = inputs[index:] if operand.variadic else value
            elif value:
                arguments[operand.name] = _constant_operand(ir, operand, value)
        if any(inputs[len(signature.inputs) :]) and not signature.inputs[-1].variadic:
            raise LoweringError("it has an input that the IR's operator lacks")
        operands = [*signature.inputs, *signature.attributes]
        skips_axes = given.pop("noop_with_empty_axes", 0)
        for operand in (one for one in operands if one.name not in arguments):
            value = given.pop(operand.name, defaults.get(operand.name))
            if operand.kind == "dtype" and value not in (None, *DType):
                raise LoweringError(f"the IR has no dtype for `{operand.name}`, which is {value}")
            if value is None:
                value = _implied(signature.name, operand, arguments)
            convert = _CONVERSIONS.get(operand.kind)
            arguments[operand.name] = convert(value) if convert and value is not None else value
        if signature.name.startswith("reduce_") and not arguments["axes"] and not skips_axes:
            arguments["axes"] = list(range(len(inputs[0].shape)))
        for name, value in given.items():
            # The weights give the kernel's shape, and only training uses a momentum.
            idle = name in ("kernel_shape", "momentum") or (name == "dilations" and set(value) == {1})
            if value != defaults.get(name) and not idle:
                raise LoweringError(f"the IR's operator has no attribute `{name}`")
        return getattr(op, signature.name)(ir, *(arguments[operand.name] for operand in operands))

    def _branches(self, ir: Builder, flag: Value, given: dict[str, Any]) -> list[Value]:
        branches = []
        for name in ("then_branch", "else_branch"):
            ir.open_graph()
            branches.append(ir.close_graph(self.graph(given[name])))
        return ir.join_branches(op.reshape(ir, flag, []), *branches)

    def _loop(self, ir: Builder, inputs: list[Any], body: Any) -> list[Value]:
        count, flag, *first = inputs
        steps = runtime.greatest([shapes.read(ir, count)[0], 0]) if count else None
        groups: dict[object, int] = {}
        growing = [_growing(*ports, groups) for ports in zip(first, body.input[2:], body.output[1:], strict=False)]
        going = [op.reshape(ir, flag, [])] if flag else []
        _, state = ir.begin_loop(first, growing)
        self._values.update(zip((port.name for port in body.input), ir.graph.inputs, strict=True))
        again, *outputs = self.graph(body)
        last = []
        for before, after, axes in zip(state, outputs, growing, strict=False):
            sizes = zip(before.shape, after.shape, axes, strict=False)
            last.append(runtime.with_shape(ir, after, [old if group < 0 else new for old, new, group in sizes]))
        always = going and going[0].data == (True,) and again is ir.graph.inputs[1]
        going = [*going, op.reshape(ir, again, [])] if going and not always else []
        return ir.end_loop(steps, going, first, last, outputs[len(first) :])


def _growing(first: Value, start: Any, end: Any, groups: dict[object, int]) -> list[int]:
    """For `begin_loop`: an axis may change unless the body declares a number, or one name at its start and its end."""
    before, after = (port.type.tensor_type.shape.dim for port in (start, end))
    if not len(before) == len(after) == len(first.shape):
        return [-1] * len(first.shape)
    return [
        -1
        if a.HasField("dim_value") or (a.dim_param and a.dim_param == b.dim_param)
        else groups.setdefault((size, a.dim_param, b.dim_param or object()), len(groups))
        for size, a, b in zip(first.shape, before, after, strict=True)
    ]


def _constant_operand(ir: Builder, operand: Operand, value: Value) -> Any:
    items: list[Any]
    if operand.kind.startswith("size"):
        if value.dtype.category != DType.int64.category:
            raise LoweringError(f"`{operand.name}` must hold integers")
        items = shapes.read(ir, ir.tensor(value, DType.int64))
    elif value.data is None:
        raise LoweringError(f"`{operand.name}` must be a constant")
    else:
        items = list(value.data)
    return (items or ([] if not operand.optional else None)) if operand.kind.endswith("s") else items[0]


def _implied(operator: str, operand: Operand, arguments: dict[str, Any]) -> Any:
    """What ONNX means by leaving an operand out."""
    shape = arguments["x"].shape if arguments.get("x") else []
    match operator, operand.name:
        case _, "strides" | "dilations" | "pads" if operator != "pad":
            spatial = len(arguments.get("image_shape", shape[2:]))
            return [0] * 2 * spatial if operand.name == "pads" else [1] * spatial
        case "transpose", "perm":
            return list(reversed(range(len(shape))))
        case "squeeze", "axes":
            return [axis for axis, size in enumerate(shape) if runtime.clong(size) == 1]
        case "slice", "axes":
            return list(range(len(arguments["starts"])))
        case _, "axes":
            return []
    if operand.default is None and not operand.optional:
        raise LoweringError(f"`{operand.name}` is missing")
    return operand.default
