"""Checks statements."""

from __future__ import annotations

import ast

from popgen.codegen import terms, tree, types
from popgen.codegen.check import calls, conditions, gradients, lists, matching, operations, subgraphs
from popgen.codegen.check.scope import Binding, Env, Scope, Unusable, assigned_names, moves
from popgen.codegen.diagnostics import Rejected
from popgen.codegen.tree import Block, Expr, Literal, Stmt
from popgen.codegen.types import NEVER, NONE, STRING, TENSOR

_OUTSIDE: dict[type, str] = {
    ast.While: "`while`; use `for` over a range, or `loop` in the graph",
    ast.Try: "`try`; test with `if` or `require`",
    ast.Raise: "`raise`; use `require(condition, message)` or `refuse(message)`",
    ast.Assert: "`assert`; use `require(condition, message)`",
    ast.Break: "`break`; move the loop into a function and `return`",
    ast.Continue: "`continue`; put the rest of the body under an `if`",
    ast.FunctionDef: "a function inside a rule; define it beside the rule",
    ast.ClassDef: "a class",
    ast.Import: "`import` inside a rule; move it to the top of the file",
    ast.ImportFrom: "`import` inside a rule; move it to the top of the file",
    ast.Match: "`match`; use `if`",
    ast.With: "`with`",
}
_MAX_ROUNDS = 8


def block(scope: Scope, body: list[ast.stmt]) -> tuple[Block, bool]:
    """The statements, and whether the end of them can be reached. Errors go to `scope.errors`."""
    checked: list[Stmt] = []
    for node in body:
        try:
            if not _statement(scope, node, checked):
                return tuple(checked), False
        except (Rejected, terms.Mismatch) as error:
            scope.errors += (error if isinstance(error, Rejected) else scope.blame(node, error)).diagnostics
            scope.env |= dict.fromkeys(assigned_names([node]), Unusable())
            if node is body[-1] and any(isinstance(inner, ast.Return) for inner in ast.walk(node)):
                return tuple(checked), False
    return tuple(checked), True


def _statement(scope: Scope, node: ast.stmt, out: list[Stmt]) -> bool:
    match node:
        case ast.Assign() if len(node.targets) == 1:
            lists.bind(scope, node.targets[0], scope.expression(node.value), out)
        case ast.Return():
            _return(scope, node, scope.expression(node.value) if node.value else terms.NOTHING, out)
            return False
        case ast.If():
            if not (isinstance(node.test, ast.Call) and calls.primitive_name(scope, node.test) == "when"):
                return _if(scope, node, out)
            subgraphs.when(scope, node, node.test, out)
        case ast.Pass() | ast.Expr(ast.Constant(str())):
            pass
        case ast.Assign(targets, value):
            held = scope.hold(scope.expression(value), "value", node, out)
            for target in targets:
                lists.bind(scope, target, held, out)
        case ast.AnnAssign(target, annotation, ast.expr() as value):
            declared = scope.checker.annotation(scope, annotation)
            lists.bind(scope, target, scope.typed(value, declared, "the value"), out)
        case ast.AugAssign(target, symbol, value):
            lists.bind(scope, target, operations.binary(scope, symbol, *scope.each([target, value])), out)
        case ast.Expr(ast.Call(ast.Attribute(ast.Name() as name, "append" | "insert" | "extend" as method), given, [])):
            lists.change(scope, name, method, scope.each(given), out)
        case ast.Expr(ast.Call() as call) if calls.primitive_name(scope, call) in ("require", "refuse"):
            return _require(scope, call, out)
        case ast.Expr(value):
            result = scope.expression(value)
            if result.type not in (NONE, NEVER) and not (isinstance(value, ast.Call) and _may_check(result)):
                raise terms.Mismatch("this value is not used; did you mean to assign or return it?")
            out.append(tree.Evaluate(result))
        case ast.For(orelse=[_, *_]):
            raise terms.Unknown("outside the spec language: `else` after `for`")
        case ast.For(_, ast.Call() as call) if calls.primitive_name(scope, call) == "loop":
            subgraphs.loop(scope, node, call, out)
        case ast.For():
            _for(scope, node, out)
        case _:
            raise terms.Unknown(f"outside the spec language: {_OUTSIDE.get(type(node), 'this kind of statement')}")
    return True


def _may_check(call: Expr) -> bool:
    """Whether a call can be there for its errors alone."""
    return isinstance(call, tree.Call) or (isinstance(call, tree.Apply) and call.primitive.effect > tree.Effect.PURE)


def _return(scope: Scope, node: ast.Return, value: Expr, out: list[Stmt]) -> None:
    if scope.graph_depth:
        raise terms.Mismatch("`return` cannot stand inside `loop` or `when`; assign a variable")
    scope.returned.append((value.type, node))
    if scope.result is not None:
        with scope.blaming(node.value or node):
            value = terms.convert(matching.outputs(value) if scope.gives_outputs else value, scope.result, "the result")
    if scope.gradient:
        rule, names = scope.gradient
        given = scope.each([ast.copy_location(ast.Name(name), node) for name in names])
        value = gradients.attached(scope, rule, value, given, out)
    if isinstance(narrow := scope.env.get("__narrow"), Binding):
        value = _narrowed(scope, node, value, narrow.read(), out)
    out.append(tree.Return(value))


def _narrowed(scope: Scope, node: ast.Return, value: Expr, dtype: Expr, out: list[Stmt]) -> Expr:
    if value.type == TENSOR:
        return terms.apply("narrowed", value, dtype)
    if value.type.name != "tuple":
        raise terms.Mismatch("`widen` needs a rule that returns a tensor or a tuple of them")
    held = scope.hold(value, "wide", node, out)
    fields = (terms.field(held, index) for index in range(len(value.type.args)))
    return terms.make_tuple([_narrowed_item(field, dtype) for field in fields])


def _narrowed_item(value: Expr, dtype: Expr) -> Expr:
    if value.type.name != "optional":
        return terms.apply("narrowed", value, dtype)
    narrowed = terms.apply("narrowed", tree.Unwrap(value.type.item, (value,)), dtype)
    return terms.choice(terms.apply("is_none", value), terms.NOTHING, narrowed)


def _test(scope: Scope, node: ast.expr) -> tuple[Expr, Env, Env]:
    value, holds, fails = conditions.condition(scope, node)
    with scope.blaming(node):
        return terms.as_bool(value), holds, fails


def _require(scope: Scope, node: ast.Call, out: list[Stmt]) -> bool:
    conditional = calls.primitive_name(scope, node) == "require"
    if len(node.args) != 1 + conditional or node.keywords:
        raise terms.Mismatch("`require` takes a condition and a message" if conditional else "`refuse` takes a message")
    test, holds, fails = _test(scope, node.args[0]) if conditional else (terms.FALSE, {}, {})
    if test == terms.TRUE:
        return True
    outer, scope.env = scope.env, scope.env | fails
    try:
        refusal = tree.Refuse(scope.typed(node.args[-1], STRING, "the message"))
    finally:
        scope.env = outer | holds
    out.append(refusal if test == terms.FALSE else tree.If(terms.negation(test), (refusal,)))
    return test != terms.FALSE


def _if(scope: Scope, node: ast.If, out: list[Stmt]) -> bool:
    try:
        test, holds, fails = _test(scope, node.test)
    except Rejected as rejected:
        scope.errors += rejected.diagnostics
        test, holds, fails = tree.Var(types.BOOL, "unknown"), {}, {}
    if isinstance(test, Literal):
        # The other branch need not fit these types: that is how one rule serves several overloads.
        taken, goes_on = block(scope, node.body if test.value else node.orelse)
        out += [tree.Evaluate(scope.observed(test, node.test))] * scope.checker.is_observed + list(taken)
        return goes_on
    outer, branches = scope.env, []
    for body, narrowed in ((node.body, holds), (node.orelse, fails)):
        scope.env = outer | narrowed
        branches.append((*block(scope, body), scope.env))
    live = [env for _, goes_on, env in branches if goes_on]
    scope.env = scope.merged(live) if live else outer
    then, otherwise = ((*body, *moves(env, scope.env)) if goes_on else body for body, goes_on, env in branches)
    out.append(tree.If(scope.observed(test, node.test), then, otherwise))
    return bool(live)


def _for(scope: Scope, node: ast.For, out: list[Stmt]) -> None:
    """Check the body until the types of the variables settle."""
    with scope.blaming(node.iter):
        items = terms.as_list(scope.expression(node.iter))
    if items.type.item == NEVER:
        return
    before, head = scope.env, scope.env.copy()
    errors, returned = len(scope.errors), len(scope.returned)
    setup, variable, values, item = lists.rounds(scope, items, node.target)
    for _ in range(_MAX_ROUNDS):
        del scope.errors[errors:], scope.returned[returned:]
        scope.env = head.copy()
        start: list[Stmt] = []
        lists.bind(scope, node.target, item, start)
        body, goes_on = block(scope, node.body)
        end = scope.env
        merged = scope.merged([head, end]) if goes_on else head
        if len(scope.errors) > errors or all(merged[name] == head[name] for name in head):
            break
        head = {name: merged[name] for name in head}
    else:
        raise terms.Mismatch("the type of a variable grows with each round of this loop")
    scope.env = merged
    if len(scope.errors) == errors:
        body = (*start, *body, *(moves(end, head) if goes_on else ()))
        out += [*setup, *moves(before, head), tree.For(variable, values, body)]
