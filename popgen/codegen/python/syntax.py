"""Spells names, types, literals and conversions in Python."""

from __future__ import annotations

import functools
import json
import math
from typing import Any

from popgen.codegen.check.scope import RESERVED
from popgen.codegen.irdefs import Parameter
from popgen.codegen.types import BOOL, FLOAT, INT, SIZE, TRUTH, Type
from popgen.ir.dtypes import DType

_TYPES = {"tensor": "Value", "size": "Size", "truth": "Size", "scalar": "Scalar", "dtype": "DType", "string": "str"}
_TYPES |= {"none": "None", "never": "None", "graph": "object", "onnx_graph": "object"}


@functools.lru_cache(maxsize=1024)
def annotation(type_: Type) -> str:
    if type_.name == "optional":
        return f"{annotation(type_.item)} | None"
    if type_.name in ("list", "tuple"):
        return f"{type_.name}[{', '.join(map(annotation, type_.args)) or '()'}]"
    return _TYPES.get(type_.name, type_.name)


def constant(value: Any) -> str:
    if type(value) in (int, bool, type(None)):
        return repr(value)
    if isinstance(value, DType):
        return f"DType.{value.name}"
    if isinstance(value, float) and not math.isfinite(value):
        return "math.nan" if math.isnan(value) else f"{'-' * (value < 0)}math.inf"
    if isinstance(value, complex):
        return f"complex({constant(value.real)}, {constant(value.imag)})"
    if isinstance(value, str):
        return json.dumps(value) if value.isascii() else ascii(value)
    return f"[{', '.join(map(constant, value))}]" if isinstance(value, list) else repr(value)


def tuple_text(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def converted(text: str, source: Type, target: Type, depth: int = 0) -> str:
    """Most conversions change nothing in Python."""
    if source == target or source.name in ("none", "never"):
        return text
    item = f"_{depth}"
    if target.name == "optional":
        inner = converted(text, source.item if source.name == "optional" else source, target.item, depth)
        return f"(None if {text} is None else {inner})" if source.name == "optional" and inner != text else inner
    if source.name == "tuple":
        places = target.args if target.name == "tuple" else target.args * len(source.args)
        fields = [converted(f"{item}[{i}]", a, places[i], depth + 1) for i, a in enumerate(source.args)]
        whole = tuple_text(fields) if target.name == "tuple" else f"[{', '.join(fields)}]"
        return f"(lambda {item}: {whole})({text})"
    if source.name == "list":
        inner = converted(item, source.item, target.item, depth + 1)
        return text if inner == item else f"[{inner} for {item} in {text}]"
    if target == FLOAT:
        return f"float({text})"
    return f"int({text})" if source == BOOL and target in (INT, SIZE, TRUTH) else text


def parameter_name(parameter: Parameter) -> str:
    return parameter.name + "_" * (
        parameter.name in RESERVED - {"min", "max"} or parameter.name in ("found", "builtins")
    )


def defaulted(parameters: tuple[Parameter, ...]) -> list[bool]:
    """Python allows a default only where all later parameters have one."""
    return [not any(one.required for one in parameters[index:]) for index in range(len(parameters))]
