"""Prints functions of the typed tree as Python."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any

from popgen.codegen import terms, tree
from popgen.codegen.check.functions import alias
from popgen.codegen.python.syntax import annotation, constant, converted, defaulted, parameter_name, tuple_text
from popgen.codegen.tree import Block, Expr, Function
from popgen.codegen.types import BOOL, Type

_IMPORTS = {
    "math": "import math",
    "LoweringError": "from popgen.errors import LoweringError",
    "prelude": "from popgen.generated import prelude",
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
_NEGATED |= {"is_same": "{} is not {}"}
_CALL = re.compile(r"[\w.]+\(.*\)|\{0\}[.\[].*|ir\.[\w.\[\]]+")


@functools.cache
def _form(python: str) -> tuple[str, list[tuple[int, bool]], bool]:
    """A primitive's format, with the argument for each place and whether it stands whole; and whether it is loose."""
    places = [(int(match[2] or match[3]), bool(match["whole"])) for match in _PLACEHOLDER.finditer(python)]
    return _PLACEHOLDER.sub("{}", python), places, not _CALL.fullmatch(python)


@functools.lru_cache(maxsize=1024)
def _needs_no_code(source: Type, target: Type) -> bool:
    return converted("x", source, target) == "x"


class Printer:
    """Prints the functions of one unit, and notes the other units that they call."""

    def __init__(self, unit: str, own_operators: frozenset[str], is_prelude: bool = False) -> None:
        self.unit, self.own_operators, self._is_prelude = unit, own_operators, is_prelude
        self._up = "." * (unit.count("/") + 1)
        self.called: dict[str, str] = {}  # For each other unit's name in this one, the arguments of its `Deferred`.
        self.operator_modules: set[str] = set()

    def reference(self, function: Function) -> str:
        name, module = alias(function.unit), function.unit.replace("/", ".")
        if function.lender:
            package = "" if function.lender == tree.BUILT_IN else f"targets.{function.lender}."
            name = f"_{function.lender}_{function.unit.replace('/', '_')}"
            self.called[name] = f'"popgen.generated.{package}{module}"'
        elif function.unit == self.unit:
            return function.name
        else:
            self.called[name] = f'"{self._up}{module}", __package__'
        return f"{name}.{function.name}"

    def atom(self, node: Expr) -> str:
        text, loose = self._expression(node)
        return f"({text})" if loose else text

    def expression(self, node: Expr) -> str:
        return node.name if type(node) is tree.Var else self._expression(node)[0]

    def _expression(self, node: Expr) -> tuple[str, bool]:
        """The text, and whether it needs parentheses as an operand."""
        if type(node) is tree.Var:
            return node.name, False
        match node:
            case tree.Literal():
                text = constant(node.value)
                return text, text.startswith("-")
            case tree.Apply():
                return self._primitive(node)
            case tree.Collection():
                items = [self.expression(item) for item in node.args]
                return f"[{', '.join(items)}]" if node.type.name == "list" else tuple_text(items), False
            case tree.Unwrap():
                return self._expression(node.args[0])
            case tree.Convert():
                source = node.args[0]
                if _needs_no_code(source.type, node.type):
                    return self._expression(source)
                if source.type.name == "optional" and not isinstance(source, tree.Var):
                    return f"(lambda _: {converted('_', source.type, node.type)})({self.expression(source)})", False
                return converted(self.atom(source), source.type, node.type), False
            case tree.Field():
                return f"{self.atom(node.args[0])}[{node.index}]", False
            case tree.Call():
                arguments = ["ir"] * node.function.takes_builder + list(map(self.expression, node.args))
                return f"{self.reference(node.function)}({', '.join(arguments)})", False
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
        first = node.args[0] if node.primitive.id == "not" else None
        if isinstance(first, tree.Apply) and first.primitive.id in _NEGATED:
            return _NEGATED[first.primitive.id].format(*map(self.atom, first.args)), True
        if isinstance(first, tree.Apply) and first.primitive.id == "not":
            return self._expression(first.args[0])
        python = node.primitive.python
        form, places, loose = _form(python.removeprefix("prelude.") if self._is_prelude else python)
        texts = [(self.expression if whole else self.atom)(node.args[position]) for position, whole in places]
        return form.format(*texts), loose

    def _build(self, node: tree.Build) -> str:
        arguments, by_name = ["ir"], False
        for parameter, argument, optional in zip(
            node.operator.parameters, node.args, defaulted(node.operator.parameters), strict=True
        ):
            text = self.expression(argument)
            if optional and text == constant(parameter.operand.default):
                by_name = True
            else:
                named = by_name or (optional and not parameter.variable)
                arguments.append(f"{parameter_name(parameter)}={text}" if named else text)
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
            "parameters": ", ".join(["ir: Builder"] * function.takes_builder + parameters),
            "result": annotation(function.result),
            "body": list(self.block(function.body)),
        }

    def imports(self, text: str) -> list[str]:
        """Other units load when they are first called, so an export pays only for the rules that it meets."""
        code = re.sub(r'"(?:[^"\\]|\\.)*"', "", text)
        lines = [line for word, line in _IMPORTS.items() if re.search(rf"{word}\b(?<![\w.]{word})", code)]
        if "base_op" in self.operator_modules:
            lines.append("from popgen.generated import op as base_op")
        if "op" in self.operator_modules:
            lines.append(f"from {self._up if self.own_operators else 'popgen.generated'} import op")
        if self.called:
            lines += ["from popgen._deferred import Deferred", ""]
        return lines + [f"{name} = Deferred({arguments})" for name, arguments in sorted(self.called.items())]
