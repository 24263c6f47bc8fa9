"""Prints the tree as Python."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from popgen.codegen import tree
from popgen.codegen.check import terms
from popgen.codegen.check.functions import alias
from popgen.codegen.check.scope import RESERVED
from popgen.codegen.irdefs import DTYPE_GROUPS, Output, Parameter
from popgen.codegen.render import Templates
from popgen.codegen.tree import Block, BuilderFunction, Expr, Function, Library
from popgen.codegen.types import BOOL, FLOAT, INT, SIZE, TRUTH, Type
from popgen.ir.dtypes import DType

_TYPES = {"tensor": "Value", "size": "Size", "truth": "Size", "scalar": "Scalar", "dtype": "DType", "string": "str"}
_TYPES |= {"none": "None", "never": "None", "graph": "object"}
_IMPORTS = {
    "math": "import math",
    "LoweringError": "from popgen.errors import LoweringError",
    "rt": "from popgen.ir import runtime as rt",
    "sym": "from popgen.ir import sizes as sym",
    "Builder": "from popgen.ir.builder import Builder",
    "Scalar": "from popgen.ir.builder import Scalar",
    "DType": "from popgen.ir.dtypes import DType",
    "Value": "from popgen.ir.graph import Value",
    "Size": "from popgen.ir.sizes import Size",
}
# A placeholder that is a whole argument needs no parentheses.
_PLACEHOLDER = re.compile(r"(?P<whole>(?:(?<=\()|(?<=, ))\{(\d)\}(?=[,)]))|\{(\d)\}")
_NEGATED = {"is_none": "{} is not None", "contains": "{} not in {}", "equal": "{} != {}", "not_equal": "{} == {}"}
_CALL = re.compile(r"[\w.]+\(.*\)|\{0\}[.\[].*|ir\.\w+")


def annotation(type_: Type) -> str:
    if type_.name == "optional":
        return f"{annotation(type_.item)} | None"
    if type_.name in ("list", "tuple"):
        return f"{type_.name}[{', '.join(map(annotation, type_.args)) or '()'}]"
    return _TYPES.get(type_.name, type_.name)


def constant(value: Any) -> str:
    if isinstance(value, DType):
        return f"DType.{value.name}"
    if isinstance(value, float) and not math.isfinite(value):
        return "math.nan" if math.isnan(value) else f"{'-' * (value < 0)}math.inf"
    if isinstance(value, complex):
        return f"complex({constant(value.real)}, {constant(value.imag)})"
    if isinstance(value, str):
        return json.dumps(value) if value.isascii() else ascii(value)
    return f"[{', '.join(map(constant, value))}]" if isinstance(value, list) else repr(value)


def _tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _converted(text: str, source: Type, target: Type, depth: int = 0) -> str:
    """Most conversions change nothing in Python."""
    if source == target or source.name in ("none", "never"):
        return text
    item = f"_{depth}"
    if target.name == "optional":
        inner = _converted(text, source.item if source.name == "optional" else source, target.item, depth)
        return f"(None if {text} is None else {inner})" if source.name == "optional" and inner != text else inner
    if source.name == "tuple":
        places = target.args if target.name == "tuple" else target.args * len(source.args)
        fields = [_converted(f"{item}[{i}]", a, places[i], depth + 1) for i, a in enumerate(source.args)]
        return f"(lambda {item}: {_tuple(fields) if target.name == 'tuple' else '[' + ', '.join(fields) + ']'})({text})"
    if source.name == "list":
        inner = _converted(item, source.item, target.item, depth + 1)
        return text if inner == item else f"[{inner} for {item} in {text}]"
    if target == FLOAT:
        return f"float({text})"
    return f"int({text})" if source == BOOL and target in (INT, SIZE, TRUTH) else text


class _Printer:
    """Prints the functions of one unit, and notes the other units that they call."""

    def __init__(self, unit: str, own_operators: frozenset[str]) -> None:
        self.unit, self.own_operators = unit, own_operators
        self.called: set[str] = set()
        self.operator_modules: set[str] = set()

    def reference(self, function: Function) -> str:
        if function.unit == self.unit:
            return function.name
        self.called.add(function.unit)
        return f"{alias(function.unit)}.{function.name}"

    def atom(self, node: Expr) -> str:
        text, loose = self._expression(node)
        return f"({text})" if loose else text

    def expression(self, node: Expr) -> str:
        return self._expression(node)[0]

    def _expression(self, node: Expr) -> tuple[str, bool]:
        """The text, and whether it needs parentheses as an operand."""
        match node:
            case tree.Literal():
                text = constant(node.value)
                return text, text.startswith("-")
            case tree.Var():
                return node.name, False
            case tree.Collection():
                items = [self.expression(item) for item in node.args]
                return f"[{', '.join(items)}]" if node.type.name == "list" else _tuple(items), False
            case tree.Unwrap():
                return self._expression(node.args[0])
            case tree.Convert():
                source = node.args[0]
                if _converted("x", source.type, node.type) == "x":
                    return self._expression(source)
                if source.type.name == "optional" and not isinstance(source, tree.Var):
                    return f"(lambda _: {_converted('_', source.type, node.type)})({self.expression(source)})", False
                return _converted(self.atom(source), source.type, node.type), False
            case tree.Field():
                return f"{self.atom(node.args[0])}[{node.index}]", False
            case tree.Apply():
                return self._primitive(node)
            case tree.Call():
                return f"{self.reference(node.function)}({', '.join(['ir', *map(self.expression, node.args)])})", False
            case tree.Build():
                return self._build(node), False
            case tree.Choice(_, condition, then, otherwise):
                if node.type == BOOL and otherwise == terms.FALSE:
                    return f"{self.atom(condition)} and {self.atom(then)}", True
                if node.type == BOOL and then == terms.TRUE:
                    return f"{self.atom(condition)} or {self.atom(otherwise)}", True
                return f"{self.atom(then)} if {self.atom(condition)} else {self.atom(otherwise)}", True
        raise AssertionError(f"the tree is not normalised: {node}")

    def _primitive(self, node: tree.Apply) -> tuple[str, bool]:
        def fill(match: re.Match[str]) -> str:
            return self.expression(node.args[int(match[2])]) if match["whole"] else self.atom(node.args[int(match[3])])

        first = node.args[0] if node.primitive.id == "not" else None
        if isinstance(first, tree.Apply) and first.primitive.id in _NEGATED:
            return _NEGATED[first.primitive.id].format(*map(self.atom, first.args)), True
        if isinstance(first, tree.Apply) and first.primitive.id == "not":
            return self._expression(first.args[0])
        return _PLACEHOLDER.sub(fill, node.primitive.python), not _CALL.fullmatch(node.primitive.python)

    def _build(self, node: tree.Build) -> str:
        arguments, by_name = ["ir"], False
        for parameter, argument, optional in zip(
            node.operator.parameters, node.args, _defaulted(node.operator.parameters), strict=True
        ):
            text = self.expression(argument)
            if optional and text == constant(parameter.operand.default):
                by_name = True
            else:
                named = by_name or (optional and not parameter.variable)
                arguments.append(f"{_parameter_name(parameter)}={text}" if named else text)
                by_name = named
        module = "op" if node.operator.name in self.own_operators or not self.own_operators else "base_op"
        self.operator_modules.add(module)
        return f"{module}.{node.operator.name}({', '.join(arguments)})"

    def block(self, body: Block) -> Iterator[str]:
        """The lines of `body`, indented once."""
        for line in [line for node in body for line in self._statement(node)] or ["pass"]:
            yield f"    {line}"

    def _statement(self, node: tree.Stmt) -> Iterator[str]:
        value = self.expression(node.value)
        match node:
            case tree.Assign():
                yield f"{node.target.name} = {value}"
            case tree.Append():
                yield f"{node.target.name}.append({value})"
            case tree.Evaluate():
                yield value
            case tree.Return():
                yield f"return {value}"
            case tree.Refuse():
                yield f"raise LoweringError({value})"
            case tree.For():
                yield f"for {node.target.name} in {value}:"
                yield from self.block(node.body)
            case tree.If(test, (), otherwise) if otherwise:
                yield from self._statement(tree.If(terms.negation(test), otherwise))
            case tree.If():
                yield f"if {value}:"
                yield from self.block(node.then)
                if len(node.otherwise) == 1 and isinstance(node.otherwise[0], tree.If):
                    first, *rest = self._statement(node.otherwise[0])
                    yield from (f"el{first}", *rest)
                elif node.otherwise:
                    yield from ("else:", *self.block(node.otherwise))

    def function(self, function: Function) -> dict[str, Any]:
        parameters = [f"{one.name}: {annotation(one.type)}" for one in function.parameters]
        return {
            "name": function.name,
            "comment": [ascii(line)[1:-1] if not line.isprintable() else line for line in function.comment if line],
            "parameters": ", ".join(["ir: Builder", *parameters]),
            "result": annotation(function.result),
            "body": list(self.block(function.body)),
        }

    def builder(self, builder: BuilderFunction) -> dict[str, Any]:
        operator = builder.operator
        names = {one.name: _parameter_name(one) for one in operator.parameters}
        tensors = [one for one in operator.parameters if one.variable]

        def spread(parameters: list[Parameter]) -> list[str]:
            return ["*" * one.operand.variadic + names[one.name] for one in parameters]

        def rule(function: Function) -> str:
            return f"{self.reference(function)}({', '.join(['ir', *list(names.values())[: len(function.parameters)]])})"

        def dtype(output: Output) -> str:
            source = output.source
            text = constant(source) if isinstance(source, DType) else names.get(source, f"{source}_")
            text = f"{source}_" if source in operator.dtypes else text
            return f"rt.{output.derive}({text})" if output.derive else text

        if builder.shape_rule:
            shapes = rule(builder.shape_rule)
        elif operator.shape == "same":
            shapes = f"{names[tensors[0].name]}.shape"
        elif all(one.type == Type("tensor") for one in tensors):
            shapes = f"rt.broadcast_shapes([{', '.join(names[one.name] + '.shape' for one in tensors)}])"
        else:
            shapes = f"rt.broadcast_shapes([_.shape for _ in [{', '.join(spread(tensors))}] if _])"
        if not builder.shape_rule or operator.result().name == "tensor":
            shapes = f"[{shapes}]" + f" * {len(operator.outputs)}" * (len(operator.outputs) > 1)
        groups = []
        for variable, allowed in operator.dtypes.items():
            members = [one for one in tensors if one.variable == variable]
            labels = [
                f"*[{constant(m.name)}] * len({names[m.name]})" if m.operand.variadic else constant(m.name)
                for m in members
            ]
            skippable = all(one.operand.optional for one in members)
            groups.append(
                {
                    "variable": f"{variable}_",
                    "allowed": _dtype_set(allowed),
                    "labels": _tuple(labels),
                    "operands": _tuple(spread(members)),
                    "given": " or ".join(f"{names[one.name]} is not None" for one in members) if skippable else "",
                    "members": [{"name": names[one.name], "operand": one.operand} for one in members],
                }
            )
        defaults = (f" = {constant(one.operand.default)}" for one in operator.parameters)
        parameters = [
            f"{names[one.name]}: {annotation(one.given)}{default * optional}"
            for one, default, optional in zip(
                operator.parameters, defaults, _defaulted(operator.parameters), strict=True
            )
        ]
        attributes = (f"{constant(one.name)}: {names[one.name]}" for one in operator.parameters if not one.variable)
        return {
            "name": operator.name,
            "doc": constant(operator.doc) if operator.doc else "",
            "parameters": ", ".join(["ir: Builder", *parameters]),
            "result": annotation(operator.result()),
            "form": operator.result().name,
            "groups": groups,
            "shortcut": builder.shortcut and rule(builder.shortcut),
            "inputs": f"[{', '.join(spread(tensors))}]",
            "attributes": f"{{{', '.join(attributes)}}}",
            "dtypes": f"[{', '.join(map(dtype, operator.outputs))}]",
            "shapes": shapes,
            "random": operator.signature.random,
        }

    def imports(self, text: str) -> list[str]:
        """`from package import module` works even where two modules import each other."""
        words = set(re.findall(r"(?<![\w.])[A-Za-z]\w*", re.sub(r'"(?:[^"\\]|\\.)*"', "", text)))
        up = "." * (self.unit.count("/") + 1)
        lines = [line for word, line in _IMPORTS.items() if word in words]
        if "base_op" in self.operator_modules:
            lines.append("from popgen.generated import op as base_op")
        if "op" in self.operator_modules:
            lines.append(f"from {up if self.own_operators else 'popgen.generated'} import op")
        for unit in sorted(self.called):
            folder, _, name = unit.rpartition("/")
            lines.append(f"from {up}{folder.replace('/', '.')} import {name} as {alias(unit)}")
        return lines


def _parameter_name(parameter: Parameter) -> str:
    return parameter.name + "_" * (parameter.name in RESERVED - {"min", "max"} or parameter.name == "found")


def _defaulted(parameters: tuple[Parameter, ...]) -> list[bool]:
    """Python allows a default only where all later parameters have one."""
    return [not any(one.required for one in parameters[index:]) for index in range(len(parameters))]


def _dtype_set(allowed: frozenset[DType]) -> str:
    names, left = [], set(allowed)
    for name in ("any", "integer", "float", "complex", *DType.__members__):
        if DTYPE_GROUPS[name] <= left:
            names.append(name.upper())
            left -= DTYPE_GROUPS[name]
    return "_" + "_".join(names)


def _values(functions: list[dict[str, Any]]) -> str:
    """The code in the views of `functions`, to find the names that it needs."""
    return " ".join(
        " ".join(value) if key == "body" else str(value)
        for function in functions
        for key, value in function.items()
        if key not in ("comment", "doc", "name", "groups")
    )


def emit(library: Library, templates: Templates) -> dict[str, str]:
    """The files of `python/`, by their paths in it."""
    own = frozenset(builder.operator.name for builder in library.builders)
    files = {}
    for unit, functions in library.units.items():
        printer = _Printer(unit, own)
        views = [printer.function(function) for function in functions]
        files[f"{unit}.py"] = templates.render(
            "python/unit.py", unit=unit, imports=printer.imports(_values(views)), functions=views
        )
    rows = [
        (constant(one.name), constant(one.function.unit.replace("/", ".")), constant(one.function.name), one.parameters)
        for one in sorted(library.lowerings, key=lambda one: one.name)
    ]
    files["table.py"] = templates.render("python/table.py", rows=rows)
    if library.builders:
        printer = _Printer("op", own)
        views = [printer.builder(builder) for builder in library.builders]
        sets = {
            _dtype_set(allowed): sorted(allowed) for one in library.builders for allowed in one.operator.dtypes.values()
        }
        files["op.py"] = templates.render(
            "python/op.py",
            imports=printer.imports(f"DType {_values(views)}"),
            sets=[(name, ", ".join(map(constant, members))) for name, members in sorted(sets.items())],
            builders=views,
        )
        signatures = [builder.operator.signature for builder in library.builders]
        files["operators.py"] = templates.render("python/operators.py", signatures=signatures, constant=constant)
    return files
