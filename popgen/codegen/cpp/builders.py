"""Describes the builder function of an IR operator for the C++ templates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from popgen.codegen.cpp.functions import qualified
from popgen.codegen.cpp.syntax import comment, identifier, literal, quoted, read_only, type_name
from popgen.codegen.irdefs import DTYPE_GROUPS, Operator, Output, Parameter
from popgen.codegen.tree import BuilderFunction, Function
from popgen.codegen.types import SIZE, TENSOR, list_of, optional
from popgen.ir.dtypes import DType
from popgen.ir.signature import Operand, Signature

GROUPS = {name: sorted(DTYPE_GROUPS[name]) for name in ("any", "integer", "float", "complex")}


def declaration(operator: Operator) -> str:
    types = ["Builder&", *(read_only(one.given) for one in operator.parameters)]
    return f"{type_name(operator.result())} {identifier(operator.name)}({', '.join(types)});"


def signature_row(signature: Signature) -> list[str]:
    def listed(operands: Sequence[Operand]) -> str:
        return quoted(", ".join(f"{one.name}: {one.kind}{'s' * one.variadic}" for one in operands))

    names = map(quoted, (signature.name, signature.onnx, signature.domain))
    since, tensors = min(signature.versions, default=0), [one for one in signature.inputs if one.kind == "tensor"]
    data = (quoted("".join("T" if one.is_data else "-" for one in side)) for side in (tensors, signature.outputs))
    return [
        *names,
        str(since),
        listed(signature.inputs),
        listed(signature.attributes),
        *data,
        literal(signature.random),
    ]


def dtype_set(allowed: frozenset[DType]) -> str:
    parts, left = [], set(allowed)
    for name in GROUPS:
        if DTYPE_GROUPS[name] <= left:
            parts.append(f"dtypes::{identifier(name)}")
            left -= DTYPE_GROUPS[name]
    return " | ".join(parts + [f"DTypeSet{literal(sorted(left))}"] * bool(left))


def _given(parameter: Parameter) -> str:
    return "ir_" if parameter.name == "ir" else identifier(parameter.name)


def _seen(parameter: Parameter) -> str:
    """The name under which the rules see an operand. No name from the YAML ends as ours do."""
    return f"{parameter.name}_tensor_" if parameter.variable else _given(parameter)


def _gathered(item_type: str, parameters: Sequence[Parameter], single: str, variadic: str) -> str:
    """One list of all the parameters, of which the last may be a list itself."""

    def shown(form: str, one: Parameter) -> str:
        return form.format(label=quoted(one.name), given=_given(one), seen=_seen(one))

    items = f"{{{', '.join(shown(single, one) for one in parameters if not one.operand.variadic)}}}"
    if not parameters or not parameters[-1].operand.variadic:
        return items
    rest = shown(variadic, parameters[-1])
    return rest if len(parameters) == 1 else f"rt::concatenated(List<{item_type}>{items}, {rest})"


def _group(operator: Operator, variable: str) -> dict[str, Any]:
    members = [one for one in operator.parameters if one.variable == variable]
    name = f"{variable}_dtype_"
    operands = _gathered("NamedOperand", members, "{{{label}, {given}}}", "rt::named({label}, {given})")
    dtype = f"ir.bind({quoted(operator.name)}, {dtype_set(operator.dtypes[variable])}, {operands})"
    if all(one.operand.optional for one in members):
        dtype = f"{' || '.join(map(_given, members))} ? {dtype} : {literal(min(operator.dtypes[variable]))}"

    def member(one: Parameter) -> dict[str, str]:
        several = "rt::tensors(ir, " if one.operand.variadic else "rt::optional_tensor(ir, "
        call = "ir.tensor(" if one.type == TENSOR else several
        return {"type": type_name(one.type), "name": _seen(one), "value": f"{call}{_given(one)}, {name})"}

    return {"variable": name, "dtype": dtype, "members": list(map(member, members))}


def view(builder: BuilderFunction, root: str) -> dict[str, Any]:
    operator = builder.operator
    parameters = operator.parameters
    tensors = [one for one in parameters if one.variable]
    inputs = _gathered("std::optional<Value>", tensors, "{seen}", "rt::as<List<std::optional<Value>>>({seen})")

    def rule(function: Function, result: str) -> str:
        arguments = ", ".join(["ir", *map(_seen, parameters[: len(function.parameters)])])
        call = f"{root}::{qualified(function)}({arguments})"
        return call if type_name(function.result) == result else f"rt::as<{result}>({call})"

    def dtype(output: Output) -> str:
        if isinstance(output.source, DType):
            text = literal(output.source)
        elif output.source in operator.dtypes:
            text = f"{output.source}_dtype_"
        else:
            text = next(_given(one) for one in parameters if one.name == output.source)
        return f"rt::{output.derive}({text})" if output.derive else text

    if builder.shape_rule and operator.result() != TENSOR:
        shapes = rule(builder.shape_rule, "List<Shape>")
    else:
        if builder.shape_rule:
            shape = rule(builder.shape_rule, type_name(list_of(SIZE)))
        else:
            shape = f"{_seen(tensors[0])}.shape()" if operator.shape == "same" else f"rt::broadcast_inputs({inputs})"
        shapes = f"List<Shape>({len(operator.outputs)}, {shape})"

    declared = [f"{read_only(one.given)} {_given(one)}" for one in parameters]
    defaults = [
        "" if any(later.required for later in parameters[i:]) else f" = {literal(one.operand.default)}"
        for i, one in enumerate(parameters)
    ]
    attributes = (f"{{{quoted(one.name)}, {_given(one)}}}" for one in parameters if not one.variable)
    return {
        "name": identifier(operator.name),
        "label": quoted(operator.name),
        "doc": operator.doc and comment(operator.doc),
        "parameters": ", ".join(["Builder& ir", *declared]),
        "defaulted": ", ".join(["Builder& ir", *map(str.__add__, declared, defaults)]),
        "result": type_name(operator.result()),
        "form": operator.result().name,
        "count": len(operator.outputs),
        "groups": [_group(operator, variable) for variable in operator.dtypes],
        "shortcut": builder.shortcut and rule(builder.shortcut, type_name(optional(operator.result()))),
        "inputs": inputs,
        "attributes": f"{{{', '.join(attributes)}}}",
        "dtypes": f"{{{', '.join(map(dtype, operator.outputs))}}}",
        "shapes": shapes,
        "random": operator.signature.random,
    }
