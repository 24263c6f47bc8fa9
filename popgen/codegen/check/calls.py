"""Checks calls of IR operators, helpers, built-ins and plain functions."""

from __future__ import annotations

import ast
import builtins
import functools
import math
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from popgen import api, helpers
from popgen._registry import AtenName, Helper, OperatorName
from popgen._spelling import did_you_mean
from popgen.codegen import terms, tree, types
from popgen.codegen.check import aten, constants, lists, matching, operations
from popgen.codegen.check.scope import Binding, Scope
from popgen.codegen.irdefs import Parameter
from popgen.codegen.primitives import KEYWORDS, PRIMITIVES, REAL_FUNCTIONS, REAL_FUNCTIONS_OF_TWO, REWRITING
from popgen.codegen.tree import Expr, Literal
from popgen.codegen.types import DTYPE, INT, SCALAR, SIZE, STRING, TENSOR

_BUILT_IN = ("len", "range", "enumerate", "zip", "reversed", "sorted", "list", "min", "max", "abs", "sum", "any", "all")
_MATH = ("prod", "floor", "ceil", "isnan", "isinf", "isfinite", *REAL_FUNCTIONS, *REAL_FUNCTIONS_OF_TWO)
_NAMES = {id(getattr(builtins, name)): name for name in (*_BUILT_IN, "int", "float", "bool", "round")}
_NAMES |= {id(getattr(math, name)): name for name in _MATH} | {id(api.require): "require", id(api.write): "write"}
_STATEMENTS = {
    "require": "`require(...)` is a statement of its own",
    "refuse": "`refuse(...)` is a statement of its own",
    "loop": "`loop` is written `for i in loop(n):`",
    "when": "`when` is written `if when(flag):`",
    "stacked": "`stacked` is written `name = stacked(value)`, directly in the body of a `loop`",
}
_TENSOR_TYPE = PRIMITIVES["tensor_type"][0].result


def suggestion(scope: Scope, name: str) -> str:
    for module in (helpers, api):
        if name in module.__all__:
            return f"; import it from `{module.__name__}`"
    if name in ("op", "aten"):
        return "; import it from `popgen.operatorfactory`"
    return did_you_mean(name, [*scope.env, *scope.names, *helpers.__all__])


def primitive_name(scope: Scope, node: ast.expr) -> str:
    """The helper or built-in that `node` calls, if it is such a call."""
    return _primitive_of(node.func, constants.known(scope, node.func)) if isinstance(node, ast.Call) else ""


def _primitive_of(syntax: ast.expr, callee: object) -> str:
    if not syntax.lineno and isinstance(syntax, ast.Name) and syntax.id.startswith("__"):
        return syntax.id[2:]
    return callee.name if isinstance(callee, Helper) else _NAMES.get(id(callee), "")


def matched(
    scope: Scope, node: ast.Call, what: str, names: Sequence[str], defaults: Mapping[str, Any]
) -> list[tuple[Expr, ast.expr]]:
    """The argument for each of `names`, with the syntax to blame for it."""
    if len(node.args) > len(names):
        raise terms.Mismatch(f"{what} takes at most {len(names)} arguments, not {len(node.args)}")
    if len(node.args) == len(names) and not node.keywords:
        return list(zip(scope.each(node.args), node.args, strict=True))
    given = dict(zip(names, node.args, strict=False))
    for keyword in node.keywords:
        if keyword.arg is None:
            raise scope.error(keyword, "outside the spec language: `**` in a call; pass each argument")
        if keyword.arg not in names:
            raise scope.error(keyword, f"{what} has no parameter `{keyword.arg}`{did_you_mean(keyword.arg, names)}")
        if keyword.arg in given:
            raise scope.error(keyword, f"`{keyword.arg}` is given twice")
        given[keyword.arg] = keyword.value
    if missing := [name for name in names if name not in given and name not in defaults]:
        raise terms.Mismatch(f"{what} needs an argument for `{missing[0]}`")
    values = dict(zip(given, scope.each(list(given.values())), strict=True))
    return [(values[name], given[name]) if name in given else (terms.literal(defaults[name]), node) for name in names]


def call(scope: Scope, node: ast.Call) -> Expr:
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            raise scope.error(argument, "outside the spec language: `*` in a call; pass each argument")
    callee = constants.known(scope, node.func)
    defined = scope.checker.definitions.get(scope.source.file, {})
    if defined and isinstance(callee, OperatorName | Helper) and callee.name in defined:
        callee = defined[callee.name]
    elif name := _primitive_of(node.func, callee):
        return _primitive(scope, node, name)
    if callee is constants.UNKNOWN:
        if isinstance(node.func, ast.Attribute):
            return _method(scope, node, node.func)
        callee = scope.expression(node.func).type.static
    if isinstance(callee, OperatorName):
        return _operator(scope, node, callee.name)
    if isinstance(callee, AtenName) and callee.name:
        return aten.call(scope, node, callee)
    if isinstance(callee, FunctionType):
        return scope.checker.call(scope, node, callee)
    raise scope.error(node.func, f"outside the spec language: `{ast.unparse(node.func)}` cannot be called in a rule")


def _operator(scope: Scope, node: ast.Call, name: str) -> Expr:
    try:
        operator = operations.find_operator(scope.checker.operators_in(scope.source.file), name)
    except terms.Mismatch as mismatch:
        raise scope.blame(_last_name(node.func, name), mismatch) from None
    given = matched(scope, node, operations.describe(operator), operator.parameter_names, operator.defaults)
    operands = []
    for parameter, (value, syntax) in zip(operator.parameters, given, strict=True):
        try:
            if scope.source.file in scope.checker.scripts:
                value = _from_tensor(value, parameter)
            operands.append(operations.operand(operator, parameter, value))
        except terms.Mismatch as mismatch:
            raise scope.blame(syntax, mismatch) from None
    return tree.Build(operator.result(), tuple(operands), operator)


def _from_tensor(value: Expr, parameter: Parameter) -> Expr:
    """PopART takes a shape as a tensor, as ONNX does, where our IR takes the sizes in it."""
    if value.type != TENSOR or types.converts(TENSOR, parameter.given):
        return value
    if isinstance(value, tree.Apply) and value.primitive in PRIMITIVES["as_ir"]:
        return value.args[0]
    return terms.apply("elements", value) if parameter.operand.kind == "sizes" else value


def _last_name(node: ast.expr, name: str) -> ast.expr:
    """The place of `name` in `op.name`."""
    if not (isinstance(node, ast.Attribute) and node.end_col_offset and node.lineno == node.end_lineno):
        return node
    place = ast.copy_location(ast.Name(name), node)
    place.col_offset = node.end_col_offset - len(name.encode())
    return place


def _method(scope: Scope, node: ast.Call, method: ast.Attribute) -> Expr:
    owner, *arguments = scope.each([method.value, *node.args])
    if owner.type == TENSOR and method.attr == "equal" and not node.keywords:
        return operations.build(scope, "equal", [owner, *arguments])
    if owner.type.name in ("list", "tuple") and method.attr in ("index", "count") and not node.keywords:
        operations.require_plain(types.tuple_of(owner.type, *(one.type for one in arguments)), method.attr)
        return terms.apply(method.attr, owner, *arguments)
    if owner.type == STRING and method.attr == "join" and not node.keywords:
        return terms.apply("join", owner, *arguments)
    fix = f"; did you mean `op.{method.attr}(...)`?" if method.attr in scope.checker.operators else ""
    kind = terms.Mismatch if method.attr in ("equal", "index", "count", "join") else terms.Unknown
    raise scope.blame(method, kind(f"{owner.type} has no method `{method.attr}` that gives a value{fix}"))


def _rank(value: Expr) -> Expr:
    if value.type == _TENSOR_TYPE:
        return terms.apply("len", terms.field(value, 1))
    return terms.apply("rank", value) if value.type == TENSOR else value


def _fixed(value: Expr) -> Expr:
    """An axis or a mode is never symbolic, though `torch.library.custom_op` declares each `int` as a `SymInt`."""
    if value.type == SIZE:
        return terms.apply("clong", value)
    if value.type == types.list_of(SIZE):
        return terms.apply("clong_list", value)
    if value.type in (types.optional(SIZE), types.optional(types.list_of(SIZE))):
        present = _fixed(terms.apply("present", value))
        return terms.choice(terms.apply("is_none", value), terms.NOTHING, present)
    return value


def _primitive(scope: Scope, node: ast.Call, name: str) -> Expr:
    if name in _STATEMENTS:
        raise terms.Mismatch(_STATEMENTS[name])
    if name in REWRITING and not (scope.checker.is_rewriting or scope.unit in scope.checker.runtime_units):
        raise terms.Unknown(f"`{name}` has a meaning only in a `@rewrite`, and in the functions that it calls")
    if name == "write":
        return _write(scope, node)
    if name in KEYWORDS:
        names, defaults = KEYWORDS[name]
        last = dict(zip(names[::-1], defaults[::-1], strict=False))
        values = [value for value, _ in matched(scope, node, f"`{name}`", names, last)]
    elif node.keywords and not (name == "zip" and [ast.unparse(one) for one in node.keywords] == ["strict=True"]):
        raise scope.error(node.keywords[0], f"`{name}` takes no keyword here")
    else:
        values = scope.each(node.args)
    match name, values:
        case "output_type" | "output_shape", [index]:
            return _output(scope, name, index)
        case ("enumerate", [_]) | ("zip", [_, *_]):
            return lists.zipped(scope, node, values, numbered=name == "enumerate")
        case "made_by", _:
            return matching.made_by(scope, node, values)
        case "option", _:
            return matching.option(scope, values)
        case "is_legal", [operator, dtype]:
            values = [matching.named(scope, operator), dtype]
        case "empty_initializer", []:
            return terms.make_list([])
        case "bool", [value]:
            return terms.as_truth(value)
        case "float", [Literal(_, "inf" | "-inf" | "nan" as text)]:
            return terms.literal(float(text))
        case "float", [value] if value.type == SCALAR:
            return terms.apply("cfloat", value)
        case "int", [value] if value.type == SCALAR:
            is_float = terms.apply("is_floating", terms.apply("scalar_type", value))
            return terms.choice(is_float, terms.apply("int", terms.apply("cfloat", value)), terms.apply("clong", value))
        case "list", [value] if value.type == STRING:
            return terms.apply("characters", value)
        case "range", [stop]:
            values = [terms.literal(0), stop, terms.literal(1)]
        case "range", [_, _]:
            values.append(terms.literal(1))
        case "abs", [value] if value.type == TENSOR:
            return operations.build(scope, "abs", values)
        case "min" | "max", [_, _, _, *_]:
            return functools.reduce(functools.partial(terms.apply, name), values)
        case "dimension", [axis, value]:
            values = [_fixed(axis), _rank(value)]
        case "reduction", [mode]:
            values = [_fixed(mode)]
        case "dimension_list", [value, axes]:
            axes = _fixed(axes)
            values = [_rank(value), terms.make_list([axes]) if axes.type == INT else axes]
        case "scalar_type" | "tensor_shape", [value] if value.type == _TENSOR_TYPE:
            return terms.field(value, int(name == "tensor_shape"))
        case _, [value] if value.type == TENSOR and name in PRIMITIVES and PRIMITIVES[name][0].parameters == (DTYPE,):
            values = [terms.apply("scalar_type", value)]
    if name not in PRIMITIVES:
        raise terms.Mismatch(f"`{name}` cannot take {len(values)} arguments")
    return terms.apply(name, *values)


def _output(scope: Scope, name: str, index: Expr) -> Expr:
    if scope.checker.is_rewriting and scope.arguments is None:
        output = terms.apply("at", terms.apply("node_outputs"), index, shown=name)
        return terms.apply("scalar_type" if name == "output_type" else "tensor_shape", output)
    if scope.arguments is None:
        raise terms.Mismatch(f"`{name}` can stand only in a rule's own body; pass its value to this function")
    declared = scope.env.get(f"__{name}")
    if isinstance(declared, Binding) and index == terms.literal(0):
        return declared.read()
    return terms.apply(name.replace("output", "meta"), index, shown=name)


def _write(scope: Scope, node: ast.Call) -> Expr:
    if len(node.args) != 2 or node.keywords:
        raise terms.Mismatch("`write` takes an argument of the rule and its new value")
    target, value = node.args
    if not isinstance(target, ast.Name) or target.id not in (scope.arguments or {}):
        raise scope.error(target, "`write` needs a tensor parameter of the rule, in the rule's own body")
    if scope.graph_depth:
        raise terms.Mismatch("`write` cannot stand inside `loop` or `when`; carry the value out first")
    position = terms.literal((scope.arguments or {})[target.id])
    return terms.apply("write", position, scope.typed(value, TENSOR, "the written value"))
