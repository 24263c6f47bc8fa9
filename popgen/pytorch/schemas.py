"""Reads operator schemas from PyTorch's dispatcher, for the generator.

Importing torch takes longer than most runs of the generator, so only the functions that need it do that.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import pickle
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from popgen.ir.dtypes import WHOLE_BYTES, DType

PLACEMENT = frozenset({"layout", "device", "pin_memory", "memory_format", "non_blocking", "generator"})
_KINDS = {
    "TensorType": "tensor",
    "SymIntType": "size",
    "IntType": "int",
    "FloatType": "float",
    "BoolType": "bool",
    "SymBoolType": "bool",
    "StringType": "string",
    "NumberType": "scalar",
    "ScalarTypeType": "dtype",
}
_SUFFIXES = {"OptionalType": "?", "ListType": "[]"}


class Argument(NamedTuple):
    """`kind` is a type of the spec language, such as `tensor?[]`, or None where it has no such type."""

    name: str
    kind: str | None
    has_default: bool
    default: Any
    length: int = 0  # That of a list such as `int[2]`.


class Schema:
    """An overload such as `aten::add.Tensor`, without its arguments about placement. Most are read for their name."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self.name = f"{schema.name}.{schema.overload_name or 'default'}"

    @functools.cached_property
    def text(self) -> str:
        return str(self._schema)

    @functools.cached_property
    def _given(self) -> list[Any]:
        return list(self._schema.arguments)

    @functools.cached_property
    def arguments(self) -> tuple[Argument, ...]:
        return tuple(_argument(one) for one in self._given if one.name not in PLACEMENT)

    @functools.cached_property
    def returns(self) -> tuple[str | None, ...]:
        return tuple(_kind(one.real_type) for one in self._schema.returns)

    @functools.cached_property
    def is_out(self) -> bool:
        return any(one.is_out for one in self._given)

    @functools.cached_property
    def is_view(self) -> bool:
        return any(one.alias_info is not None and not one.alias_info.is_write for one in self._given)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("name", "text", "arguments", "returns", "is_out", "is_view")}


def _kind(type_: Any) -> str | None:
    suffix = _SUFFIXES.get(kind := type_.kind())
    if suffix is None:
        return _KINDS.get(kind)
    inner = _kind(type_.getElementType())
    return inner and inner + suffix


def _argument(argument: Any) -> Argument:
    kind, default = _kind(argument.real_type), argument.default_value
    if kind in ("dtype", "dtype?") and default is not None:
        default = DType[str(_torch_dtypes()[default]).removeprefix("torch.")]
    return Argument(argument.name, kind, argument.has_default_value(), default, argument.N or 0)


@functools.cache
def _torch_dtypes() -> dict[int, Any]:
    """Schemas hold a default dtype as its number."""
    import torch

    dtypes = [getattr(torch, dtype.name) for dtype in WHOLE_BYTES]
    return {torch.ops.prim.dtype(torch.empty(0, dtype=dtype)): dtype for dtype in dtypes}


def declared(operator: str, overload: str, signature: str) -> Schema:
    """The schema of an operator that need not be registered."""
    from popgen.pytorch import private

    try:
        return Schema(private.parse_schema(f"{operator}.{overload}".removesuffix(".default").rstrip(".") + signature))
    except (RuntimeError, ValueError):
        raise ValueError("this is no schema; write it as `(Tensor x, int n) -> Tensor`") from None


def overloads(operator: str) -> list[Schema]:
    """The overloads of `aten::add` that the dispatcher knows, by name. TorchScript's own are left out."""
    from popgen.pytorch import private

    if not re.fullmatch(r"[A-Za-z_]\w*::\w+", operator, re.ASCII):
        return []
    known = private.schemas_of(operator)
    found = [one for one in known if private.has_kernel(f"{operator}.{one.overload_name}".rstrip("."))]
    return sorted(map(Schema, found), key=lambda schema: schema.name)


def release() -> bytes:
    """What tells the installed PyTorch from any other."""
    found = importlib.util.find_spec("torch")
    assert found and found.origin
    return Path(found.origin).with_name("version.py").read_bytes()


def operator_names(namespace: str) -> list[str]:
    from popgen.pytorch import private

    prefix = f"{namespace}::"
    names = private.operator_names()
    return sorted({name.removeprefix(prefix).partition(".")[0] for name in names if name.startswith(prefix)})


@functools.cache
def core_overloads() -> list[str]:
    """Those that PyTorch tags as Core ATen, which `ExportedProgram.run_decompositions` leaves in a graph."""
    import torch

    found = []
    for name in operator_names("aten"):
        packet = getattr(torch.ops.aten, name, None)
        overloads = packet.overloads() if packet else ()
        found += [f"aten::{name}.{one}" for one in overloads if torch.Tag.core in getattr(packet, one).tags]
    return sorted(found)


def pointwise_result(schema: Schema) -> DType | None:
    """The dtype that a pointwise aten operator gives for int64 operands; None for any other operator."""
    import torch

    namespace, _, name = schema.name.partition("::")
    if namespace != "aten" or not hasattr(torch.ops.aten, name.partition(".")[0]):
        return None
    packet, overload = name.split(".")
    operator = getattr(getattr(torch.ops.aten, packet), overload)
    if torch.Tag.pointwise not in operator.tags or operator._schema.is_mutable:
        return None
    samples: dict[str, Any] = {"scalar": 1, "int": 1, "float": 1.0, "bool": False}
    given = []
    for argument in schema.arguments:
        if (argument.kind or "").startswith("tensor"):
            flag = argument.name in ("condition", "mask")
            given.append(torch.ones((), dtype=torch.bool if flag else torch.int64, device="cpu"))
        elif argument.has_default or argument.kind not in samples:
            break
        else:
            given.append(samples[argument.kind])
    try:
        with warnings.catch_warnings(action="ignore"):
            result = operator(*given)
    except (RuntimeError, TypeError):
        return DType.int64
    if not isinstance(result, torch.Tensor):
        return DType.int64
    return DType.float32 if result.is_floating_point() else DType.bool if result.dtype == torch.bool else DType.int64


class Catalogue:
    """Asks PyTorch each question once. `answers` can be pickled, and hold for as long as `release` does."""

    def __init__(self, answers: dict[tuple[str, ...], Any] | None = None) -> None:
        self.answers = answers or {}
        self.has_asked = False

    def _answer(self, key: tuple[str, ...], ask: Callable[[], Any]) -> Any:
        if key not in self.answers:
            self.answers[key], self.has_asked = ask(), True
        return self.answers[key]

    def overloads(self, operator: str) -> list[Schema]:
        """The overloads of a custom operator can change, so they are never remembered."""
        if not operator.startswith("aten::"):
            return overloads(operator)
        if packed := self.answers.pop(("packed", operator), None):
            self.answers |= pickle.loads(packed)
        found: list[Schema] = self._answer(("overloads", operator), lambda: overloads(operator))
        return found

    def declared(self, operator: str, overload: str, signature: str) -> Schema:
        key = operator, overload, signature
        found: Schema = self._answer(("declared", *key), lambda: declared(*key))
        return found

    def pointwise_result(self, schema: Schema) -> DType | None:
        found: DType | None = self._answer(("pointwise", schema.text), lambda: pointwise_result(schema))
        return found

    def complete(self) -> None:
        """Ask about every aten operator, so that a rule for a new one needs no torch. Few are ever unpacked."""
        for operator in (f"aten::{name}" for name in operator_names("aten")):
            if ("overloads", operator) not in self.answers and ("packed", operator) not in self.answers:
                with contextlib.suppress(Exception):  # What fails here fails again if a rule names the operator.
                    own = Catalogue()
                    for schema in own.overloads(operator):
                        own.pointwise_result(schema)
                    self.answers["packed", operator] = pickle.dumps(own.answers)
