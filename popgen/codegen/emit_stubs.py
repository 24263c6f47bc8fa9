"""Prints the signatures of `op` as a stub file."""

from __future__ import annotations

from popgen.codegen.irdefs import Operator
from popgen.codegen.python.syntax import constant, defaulted
from popgen.codegen.render import Templates
from popgen.codegen.tree import Library
from popgen.codegen.types import Type

_NAMES = {"tensor": "Tensor", "scalar": "_Operand", "size": "Size | int", "dtype": "DType", "string": "str"}


def _annotation(type_: Type, sequence: str) -> str:
    items = [_annotation(item, sequence) for item in type_.args]
    if type_.name == "optional":
        return f"{items[0]} | None"
    return (
        f"{sequence if type_.name == 'list' else 'tuple'}[{', '.join(items)}]"
        if items
        else _NAMES.get(type_.name, type_.name)
    )


def _view(operator: Operator) -> dict[str, str]:
    parameters = []
    for one, has_default in zip(operator.parameters, defaulted(operator.parameters), strict=True):
        default = f" = {constant(one.operand.default)}" * has_default
        parameters.append(f"{one.name}: {_annotation(one.given, 'Sequence')}{default}")
    origin = f"ONNX's `{operator.signature.onnx}`." if operator.signature.onnx else ""
    return {
        "name": operator.name,
        "parameters": ", ".join(parameters),
        "result": _annotation(operator.result(), "list"),
        "doc": constant(f"{origin} {operator.doc}".strip() or "An operator of ours."),
    }


def emit(library: Library, templates: Templates) -> str:
    operators = sorted((builder.operator for builder in library.builders), key=lambda operator: operator.name)
    return templates.render("python/operatorfactory.pyi", operators=list(map(_view, operators)))
