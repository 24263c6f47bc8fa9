"""Describes the builder function of an IR operator for the Python templates."""

from __future__ import annotations

from typing import Any

from popgen.codegen.irdefs import DTYPE_GROUPS, Operator, Output, Parameter
from popgen.codegen.python.functions import Printer
from popgen.codegen.python.syntax import annotation, constant, defaulted, parameter_name, tuple_text
from popgen.codegen.tree import BuilderFunction, Function
from popgen.codegen.types import TENSOR
from popgen.ir.dtypes import DType


def dtype_set(allowed: frozenset[DType]) -> str:
    names, left = [], set(allowed)
    for name in ("any", "integer", "float", "complex", *DType.__members__):
        if DTYPE_GROUPS[name] <= left:
            names.append(name.upper())
            left -= DTYPE_GROUPS[name]
    return "_" + ("_".join(names) or "NONE")


def _tensors(operator: Operator) -> list[Parameter]:
    return [one for one in operator.parameters if one.variable]


def _spread(parameters: list[Parameter]) -> list[str]:
    return ["*" * one.operand.variadic + parameter_name(one) for one in parameters]


def _rule(printer: Printer, operator: Operator, function: Function) -> str:
    arguments = map(parameter_name, operator.parameters[: len(function.parameters)])
    return f"{printer.reference(function)}({', '.join(['ir', *arguments])})"


def _dtype(operator: Operator, output: Output) -> str:
    if isinstance(output.source, DType):
        text = constant(output.source)
    elif output.source in operator.dtypes:
        text = f"{output.source}_"
    else:
        text = next(parameter_name(one) for one in operator.parameters if one.name == output.source)
    return f"prelude.{output.derive}({text})" if output.derive else text


def _shapes(printer: Printer, builder: BuilderFunction) -> str:
    """The list of the outputs' shapes."""
    operator, tensors = builder.operator, _tensors(builder.operator)
    if builder.shape_rule:
        shapes = _rule(printer, operator, builder.shape_rule)
        return f"[{shapes}]" if operator.result() == TENSOR else shapes
    if operator.shape == "same":
        shape = f"{parameter_name(tensors[0])}.shape"
    elif all(one.type == TENSOR for one in tensors):
        shape = f"prelude.broadcast_shapes([{', '.join(parameter_name(one) + '.shape' for one in tensors)}])"
    else:
        shape = f"prelude.broadcast_shapes([_.shape for _ in [{', '.join(_spread(tensors))}] if _])"
    return f"[{shape}]" + f" * {len(operator.outputs)}" * (len(operator.outputs) > 1)


def _group(operator: Operator, variable: str) -> dict[str, Any]:
    """The tensors that share the dtype `variable`."""
    members = [one for one in operator.parameters if one.variable == variable]
    labels = [
        f"*[{constant(one.name)}] * builtins.len({parameter_name(one)})" if one.operand.variadic else constant(one.name)
        for one in members
    ]
    skippable = all(one.operand.optional for one in members)
    return {
        "variable": f"{variable}_",
        "allowed": dtype_set(operator.dtypes[variable]),
        "labels": tuple_text(labels),
        "operands": tuple_text(_spread(members)),
        "given": " or ".join(f"{parameter_name(one)} is not None" for one in members) if skippable else "",
        "members": [{"name": parameter_name(one), "operand": one.operand} for one in members],
    }


def view(printer: Printer, builder: BuilderFunction) -> dict[str, Any]:
    operator = builder.operator
    parameters = [
        f"{parameter_name(one)}: {annotation(one.given)}" + f" = {constant(one.operand.default)}" * has_default
        for one, has_default in zip(operator.parameters, defaulted(operator.parameters), strict=True)
    ]
    attributes = (f"{constant(one.name)}: {parameter_name(one)}" for one in operator.parameters if not one.variable)
    return {
        "name": operator.name,
        "doc": constant(operator.doc) if operator.doc else "",
        "parameters": ", ".join(["ir: Builder", *parameters]),
        "result": annotation(operator.result()),
        "form": operator.result().name,
        "groups": [_group(operator, variable) for variable in operator.dtypes],
        "shortcut": builder.shortcut and _rule(printer, operator, builder.shortcut),
        "inputs": f"[{', '.join(_spread(_tensors(operator)))}]",
        "attributes": f"{{{', '.join(attributes)}}}",
        "dtypes": f"[{', '.join(_dtype(operator, output) for output in operator.outputs)}]",
        "shapes": _shapes(printer, builder),
        "random": operator.signature.random,
    }
