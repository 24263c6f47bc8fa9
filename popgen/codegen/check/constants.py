"""Finds the Python objects that a rule takes from outside its body."""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from popgen._registry import UNSTEADY, AtenName, OperatorFactory
from popgen._spelling import did_you_mean
from popgen.codegen.check.scope import Scope
from popgen.ir.dtypes import DType

UNKNOWN: Any = object()
_FOLDED: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: lambda a, b: a**b if abs(b) <= 4096 and abs(a) < 2**64 else UNKNOWN,
}
_NAMESPACES = (ModuleType, OperatorFactory, AtenName)


def known(scope: Scope, node: ast.expr) -> Any:
    """The Python object that a name outside the function, or arithmetic on such, stands for; else `UNKNOWN`."""
    if type(node) is ast.Name:
        if node.id in scope.env or node.id in scope.assigned:
            return UNKNOWN
        if (found := scope.names.get(node.id, UNKNOWN)) is UNSTEADY:
            raise scope.error(node, f"`{node.id}` differs between the rules that call this; pass it as an argument")
        return found
    if type(node) is ast.Constant:
        return node.value
    if type(node) is ast.Attribute:
        owner = known(scope, node.value)
        if isinstance(owner, _NAMESPACES) or owner is DType or owner is sys.float_info:
            if (found := getattr(owner, node.attr, UNKNOWN)) is UNKNOWN:
                raise scope.error(node, f"`{ast.unparse(node)}` does not exist{did_you_mean(node.attr, dir(owner))}")
            return found
    elif type(node) is ast.UnaryOp and type(node.op) is ast.USub:
        found = known(scope, node.operand)
        return -found if type(found) in (int, float, complex) else UNKNOWN
    elif type(node) is ast.BinOp and type(node.op) in _FOLDED:
        return _folded(scope, node)
    return UNKNOWN


def _folded(scope: Scope, node: ast.BinOp) -> Any:
    if type(a := known(scope, node.left)) in (int, float) and type(b := known(scope, node.right)) in (int, float):
        try:
            return _FOLDED[type(node.op)](a, b)
        except ArithmeticError as error:
            raise scope.error(node, f"this constant cannot be computed: {error.args[-1]}") from None
    return UNKNOWN
