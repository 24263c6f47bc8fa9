"""The graph and the values that a `symbolic` method is given, in place of those of TorchScript."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.pytorch.dtypes import TORCH_TYPES, ir_type
from popgen.trace.dispatch.named.fragments import Fragment
from popgen.trace.sizes.numbers import SYMBOLIC
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True

_SCALAR_TYPES = {
    **{torch.float16: "Half", torch.float32: "Float", torch.float64: "Double", torch.bfloat16: "BFloat16"},
    **{torch.int8: "Char", torch.int16: "Short", torch.int32: "Int", torch.int64: "Long"},
    **{torch.uint8: "Byte", torch.bool: "Bool"},
}
_CONVERSIONS: dict[str, Any] = {"i": int, "f": float, "s": lambda text: text}


@dataclass(frozen=True, repr=False)
class TensorType:
    """Has the methods of TorchScript's class of that name. `shape` has the sizes of the trace, or None."""

    element: torch.dtype
    shape: tuple[Any, ...]

    def dtype(self) -> torch.dtype:
        return self.element

    def scalarType(self) -> str:
        return _SCALAR_TYPES[self.element]

    def dim(self) -> int:
        return len(self.shape)

    def varyingSizes(self) -> list[int | None]:
        return [size if type(size) is int else None for size in self.shape]

    def sizes(self) -> list[int | None] | None:
        return None if None in self.varyingSizes() else self.varyingSizes()

    def with_sizes(self, sizes: Sequence[int | None]) -> TensorType:
        return replace(self, shape=tuple(size if type(size) is int and size >= 0 else None for size in sizes))

    def with_dtype(self, dtype: torch.dtype) -> TensorType:
        return replace(self, element=dtype)

    def isSubtypeOf(self, other: Any) -> bool:
        return isinstance(other, torch.TensorType)


class Handle:
    """A tensor of the graph. An empty `name` stands for an input that is left out."""

    def __init__(self, graph: Context, name: str, tensor: torch.Tensor | None = None) -> None:
        self.graph, self.name, self.tensor = graph, name, tensor
        self.declared: TensorType | None = None

    def type(self) -> TensorType:
        if self.declared and self.name in self.graph.waiting:
            return self.declared
        dtype, shape = self.graph.fragment.type_of(self.graph.name_of(self))
        return TensorType(TORCH_TYPES[dtype], tuple(shape))

    def setType(self, declared: Any) -> Handle:
        """Only a custom operator needs it."""
        if isinstance(declared, torch.TensorType) and declared.dtype() and declared.varyingSizes() is not None:
            declared = TensorType(declared.dtype(), tuple(declared.varyingSizes()))  # type: ignore[arg-type]
        self.declared = declared if isinstance(declared, TensorType) else None
        return self

    def debugName(self) -> str:
        return self.name


class Context:
    """A custom node waits until its result is used, since `setType` comes after `op`."""

    def __init__(self, tracer: Tracer, title: str) -> None:
        self._tracer, self.opset = tracer, tracer.naming.opset
        self.fragment = Fragment(tracer, title)
        self.waiting: dict[str, tuple[tuple[str, str], list[str], list[Handle], dict[str, Any]]] = {}

    def handles(self, argument: Any) -> Any:
        if isinstance(argument, torch.Tensor) and argument.layout is torch.strided:
            return Handle(self, self.fragment.input(argument), argument)
        return type(argument)(map(self.handles, argument)) if type(argument) in (list, tuple) else argument

    def op(self, opname: str, /, *operands: Any, outputs: int = 1, **given: Any) -> Any:
        """The name of each attribute ends in its kind, as in `axis_i`."""
        domain, _, name = opname.rpartition("::")
        given = {key: value for key, value in given.items() if value is not None}
        if opname == "prim::Constant" and not given:
            return Handle(self, "")
        if domain in ("aten", "prim", "org.pytorch.aten"):
            raise LoweringError(f"`{opname}` is an operator of PyTorch's, not of ONNX's")
        if name == "Constant" and domain in ("", "onnx") and list(given) == ["value_t"]:
            return self.handles(given["value_t"])
        inputs, attributes = list(map(self.name_of, operands)), dict(map(self._attribute, given.items()))
        results = [Handle(self, one) for one in self.fragment.names(outputs)]
        if domain in ("", "onnx", "ai.onnx"):
            self.fragment.add(("", name), inputs, [one.name for one in results], attributes)
        else:
            self.waiting |= {one.name: ((domain, name), inputs, results, attributes) for one in results}
        return results[0] if outputs == 1 else tuple(results)

    def name_of(self, operand: Any) -> str:
        if operand is None:
            return ""
        if isinstance(operand, (int, float, *SYMBOLIC)):
            operand = self._tracer.tensor_from(operand, None)
        if isinstance(operand, torch.Tensor):
            return self.fragment.input(operand)
        if not isinstance(operand, Handle):
            raise LoweringError(f"a {type(operand).__name__} cannot be the input of an operator")
        if operand.name in self.waiting:
            kind, inputs, results, attributes = self.waiting[operand.name]
            types = [(ir_type(one.declared.element), list(one.declared.shape)) for one in results if one.declared]
            if len(types) < len(results):
                raise LoweringError(f"a result of `{'::'.join(kind)}` has no known type; give it one with `setType`")
            self.fragment.add(kind, inputs, [one.name for one in results], attributes, types=types)
            for one in results:
                del self.waiting[one.name]
        return operand.name

    def _attribute(self, given: tuple[str, Any]) -> tuple[str, Any]:
        key, value = given
        name, _, kind = key.rpartition("_")
        if isinstance(value, Handle):
            value = value.tensor
        if isinstance(value, torch.Tensor | type(None)):
            if value is None or (known := self._tracer.known(value)) is None:
                raise LoweringError(f"the attribute `{key}` depends on the inputs of the model")
            if kind == "t":
                return name, known
            value = value.tolist()
        if not name or kind[:1] not in _CONVERSIONS or kind[1:] not in ("", "s"):
            raise LoweringError(
                f"the name of the attribute `{key}` must end in `_i`, `_f`, `_s` or, for a tensor, `_t`"
            )
        convert = _CONVERSIONS[kind[0]]
        is_list = hasattr(value, "__iter__") and not isinstance(value, str | bytes)
        return name, list(map(convert, value)) if is_list else convert(value)
