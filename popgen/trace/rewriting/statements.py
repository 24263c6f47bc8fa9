"""Rewrites a function so that each statement is a function of its own, which the tracer can run more than once.

    def f(x):                      def f(x):
        if x.sum() > 0:                flow = enter(lambda: (x,))
            x = x * 2                  def first():
        return x                           def then():
                                               nonlocal x
                                               x = x * 2
                                           flow.branch(x.sum() > 0, then, None)
                                       def second():
                                           flow.leave(x)
                                       return flow.run(first, second)

All variables become cells, which the tracer can save and put back. `return`, `break` and `continue` set flags, and the
statements that follow them are a branch on those flags.
"""

from __future__ import annotations

import ast
from typing import Any

from popgen.trace.rewriting import syntax
from popgen.trace.rewriting.expressions import Expressions
from popgen.trace.rewriting.syntax import FLOW, ITEM, hook, later, name, none, on_flow

_LEAVING = (ast.Return, ast.Break, ast.Continue)
Statements = list[ast.stmt]


class Rewriter(Expressions):
    def __init__(self) -> None:
        super().__init__()
        self._globals: set[str] = set()
        self._count = 0
        self._is_split = False  # Whether the statements of this function become functions.

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.decorator_list, node.args = [self.visit(one) for one in node.decorator_list], self.visit(node.args)
        outer = self.receiver, self.own, self._globals, self._is_split
        given = [argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)]
        self.receiver = next((argument.arg for argument in (*node.args.posonlyargs, *node.args.args)), None)
        self._globals, shared = syntax.declared(node.body, ast.Global), syntax.declared(node.body, ast.Nonlocal)
        self.own = (syntax.bound_names(node.body) | set(given)) - self._globals - shared
        finals = [one for part in syntax.in_scope(node.body) for one in getattr(part, "finalbody", ())]
        self._is_split = not syntax.suspends(*node.body) and not any(map(syntax.exits, finals))

        opening: Statements = node.body[:1] if ast.get_docstring(node, clean=False) is not None else []
        body = node.body[len(opening) :]
        opening += [
            kind(sorted(names)) for kind, names in ((ast.Global, self._globals), (ast.Nonlocal, shared)) if names
        ]
        # An assignment that never runs still makes a variable local.
        targets: list[ast.expr] = [ast.Name(one, ast.Store()) for one in sorted(self.own)]
        opening += [ast.If(ast.Constant(False), [ast.Assign(targets, none())], [])] if targets else []
        if self._is_split:
            opening.append(ast.Assign([ast.Name(FLOW, ast.Store())], hook("enter", syntax.variables(sorted(self.own)))))
            ending = (
                [] if body and isinstance(body[-1], ast.Return) else [ast.copy_location(ast.Return(), node.body[-1])]
            )
            *definitions, call = self._block([*body, *ending], "run")
            node.body = [*opening, *definitions, ast.copy_location(ast.Return(call.value), node.body[-1])]  # type: ignore[attr-defined]
        else:
            node.body = [*opening, *map(self.visit, body)]
        self.receiver, self.own, self._globals, self._is_split = outer
        return node

    def visit_AsyncFunctionDef(self, node: ast.AST) -> Any:
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        node.body = [self.visit(one) if isinstance(one, ast.FunctionDef) else one for one in node.body]
        return node

    def visit_Global(self, node: ast.stmt) -> Any:
        return ast.copy_location(ast.Pass(), node)

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.visit(ast.copy_location(plain, node))

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        if len(node.targets) == 1 and isinstance(target := node.targets[0], ast.Tuple | ast.List):
            count = None if any(isinstance(one, ast.Starred) for one in target.elts) else len(target.elts)
            node.value = ast.copy_location(hook("unpacked", node.value, ast.Constant(count)), node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.BitOr | ast.BitAnd | ast.BitXor | ast.Sub | ast.Add):
            known = name(node.target.id) if isinstance(node.target, ast.Name) else none()
            node.value = ast.copy_location(hook("operand_for", known, node.value), node.value)
        return node

    def visit_Raise(self, node: ast.Raise) -> Any:
        """The text of an error is for people, so nothing needs to follow it."""
        self.generic_visit(node)
        for argument, part in enumerate(node.exc.args if isinstance(node.exc, ast.Call) else ()):
            if isinstance(part, ast.Call) and getattr(part.func, "attr", None) == "marked":
                node.exc.args[argument] = part.args[0]  # type: ignore[union-attr]
        return node

    def visit_match_case(self, node: ast.match_case) -> Any:
        node.guard, node.body = node.guard and self.visit(node.guard), list(map(self.visit, node.body))
        return node

    # Statements as functions

    def _function(self, body: Statements, assigned: set[str], at: ast.AST, *names: str) -> ast.FunctionDef:
        self._count += 1
        kinds = (ast.Global, assigned & self._globals), (ast.Nonlocal, assigned - self._globals)
        declarations: Statements = [kind(sorted(some)) for kind, some in kinds if some]
        fields: dict[str, Any] = {"body": [*declarations, *body], "decorator_list": [], "type_params": []}
        return ast.copy_location(ast.FunctionDef(f".{self._count}", syntax.parameters(*names), **fields), at)

    def _block(self, statements: Statements, method: str = "block") -> Statements:
        """Statements that run `statements`, of which the last is a call."""
        functions = []
        for index, statement in enumerate(statements):
            rest = statements[index + 1 :]
            if isinstance(statement, ast.If) and isinstance(statement.body[-1], _LEAVING):
                statement.orelse, rest = [*statement.orelse, *rest], []
            # The blocks of these become functions of their own, and a header assigns only through `bind`.
            is_divided = isinstance(statement, ast.If | ast.For | ast.While)
            leaves, assigned = syntax.exits(statement), set() if is_divided else syntax.bound_names([statement])
            functions.append(self._function(self._statement(statement), assigned, statement))
            if leaves and rest and not isinstance(statement, _LEAVING):
                inner = self._deferred(rest)
                guarded = ast.copy_location(ast.Expr(on_flow("unless_leaving", name(inner.name))), statement)
                functions.append(self._function([inner, guarded], set(), statement))
            if leaves:
                break
        call = on_flow(method, *(name(function.name) for function in functions))
        return [*functions, ast.copy_location(ast.Expr(call), statements[0])]

    def _deferred(self, statements: Statements, *names: str) -> ast.FunctionDef:
        return self._function(self._block(statements), set(), statements[0], *names)

    def _call(self, method: str, first: ast.expr, at: ast.AST, *blocks: ast.FunctionDef | None) -> Statements:
        call = on_flow(method, first, *(name(block.name) if block else none() for block in blocks))
        return [*filter(None, blocks), ast.copy_location(ast.Expr(call), at)]

    def _statement(self, node: Any) -> Statements:
        otherwise = (
            self._deferred(node.orelse) if isinstance(node, ast.If | ast.For | ast.While) and node.orelse else None
        )
        match node:
            case ast.Assert(test, message):
                error = ast.Call(ast.Attribute(ast.Constant(syntax.RUNTIME), "AssertionError", ast.Load()), [], [])
                error.args = [message] if message else []
                failing = ast.If(ast.UnaryOp(ast.Not(), test), [ast.copy_location(ast.Raise(error), node)], [])
                ast.copy_location(failing.test, test)
                return self._statement(ast.copy_location(failing, node)) if __debug__ else [ast.Pass()]
            case ast.If(test, body):
                return self._call("branch", self.truth(test), test, self._deferred(body), otherwise)
            case ast.While(test, body):
                return self._call("repeat", later(self.truth(test)), test, self._deferred(body), otherwise)
            case ast.For(target, items, body):
                step = self._deferred([ast.copy_location(ast.Assign([target], name(ITEM)), target), *body], ITEM)
                return self._call("loop", self.visit(items), items, step, otherwise)
            case ast.Return(ast.Name() as variable):  # It is read when the function has ended.
                return self._call("leave", variable, node)
            case ast.Return(value):
                return self._call("leave", self.visit(value) if value else none(), node)
            case ast.Break() | ast.Continue():
                return [ast.copy_location(ast.Expr(on_flow("stop" if isinstance(node, ast.Break) else "skip")), node)]
            case ast.With():
                node.items, node.body = list(map(self.visit, node.items)), self._block(node.body)
            case ast.Match():
                node.subject = hook("decided", self.visit(node.subject))
                for case in node.cases:
                    case.guard, case.body = case.guard and self.visit(case.guard), self._block(case.body)
            case ast.Try() | ast.TryStar():
                self._try(node)
            case ast.AugAssign(ast.Name(variable)):
                return [
                    ast.copy_location(
                        ast.Assign([ast.Name(variable, ast.Store())], hook("load", name(variable))), node
                    ),
                    self.visit(node),
                ]
            case _:
                return [self.visit(node)]
        return [node]

    def _try(self, node: Any) -> None:
        node.body = self._block(node.body)
        for handler in node.handlers:
            handler.body = [ast.copy_location(ast.Expr(on_flow("handle")), handler), *self._block(handler.body)]
        for part, method in (("orelse", "unless_leaving"), ("finalbody", "finish")):
            if statements := getattr(node, part):
                inner = self._deferred(statements)
                setattr(node, part, [inner, ast.copy_location(ast.Expr(on_flow(method, name(inner.name))), inner)])
