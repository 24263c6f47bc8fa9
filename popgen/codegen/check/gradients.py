"""Checks `@gradient` rules, and ties each to the code whose gradient it gives."""

from __future__ import annotations

from collections.abc import Sequence

from popgen._registry import Closure, arity
from popgen.codegen import terms, tree, types
from popgen.codegen.check.scope import Scope
from popgen.codegen.diagnostics import reject
from popgen.codegen.irdefs import Operator
from popgen.codegen.tree import Expr, Function, Lowering, Stmt
from popgen.codegen.types import TENSOR, Type

_TENSORS = types.list_of(TENSOR)
_MAYBE = types.list_of(types.optional(TENSOR))
_DIFFERENTIABLE = (TENSOR, types.optional(TENSOR), _TENSORS, _MAYBE)


def _flat(values: Sequence[Expr], lists: Sequence[bool]) -> Expr:
    """One list of optional tensors, from single ones and lists."""
    pieces: list[Expr] = []
    for value, is_list in zip(values, lists, strict=True):
        piece = terms.convert(value if is_list else tree.Collection(types.list_of(value.type), (value,)), _MAYBE)
        if pieces and isinstance(piece, tree.Collection) and isinstance(pieces[-1], tree.Collection):
            piece = tree.Collection(_MAYBE, (*pieces[-1].args, *piece.args))
            pieces.pop()
        pieces.append(piece)
    result = pieces[0]
    for piece in pieces[1:]:
        result = terms.apply("+", result, piece)
    return result


def _applied(
    scope: Scope, rule: Closure, seed: Expr, output: Expr, given: Sequence[Expr], out: list[Stmt]
) -> tuple[Expr, Expr]:
    """Call the rule. Returns the tensors among `given`, and the gradient of each, as two flat lists."""
    inner, definition = scope.checker.scope(rule, scope.unit)
    site, count = inner.span(definition), arity(rule.function)
    tensors = [value for value in given if value.type in _DIFFERENTIABLE]
    if not 1 <= count <= len(given) + 2 or not tensors:
        raise reject(
            site, f"a gradient takes `grad`, the output, then at most {len(given)} arguments, tensors among them"
        )
    arguments = [seed, output, *given][:count]
    for index, parameter in enumerate(definition.args.args[:count]):
        if parameter.annotation:
            with inner.blaming(parameter):
                wanted = scope.checker.annotation(inner, parameter.annotation)
                arguments[index] = terms.convert(arguments[index], wanted, f"`{parameter.arg}`")
    function = scope.checker.instance(rule, [value.type for value in arguments], scope.unit)
    call = tree.Call(function.result, tuple(value for value in arguments if not types.is_static(value.type)), function)
    found = scope.hold(call, "gradients", rule, out)
    is_tuple = found.type.name == "tuple"
    results = [terms.field(found, index) for index in range(len(found.type.args))] if is_tuple else [found]
    lists = [value.type.name == "list" for value in tensors]
    if len(results) != len(tensors):
        raise reject(
            site, f"this must return a gradient, or None, for each of {len(tensors)} tensors, not {found.type}"
        )
    try:
        return _flat(tensors, lists), _flat(results, lists)
    except terms.Mismatch:
        raise reject(
            site, f"a gradient is a tensor or None, and a list for a list; this returns {found.type}"
        ) from None


def attached(scope: Scope, rule: Closure, value: Expr, given: Sequence[Expr], out: list[Stmt]) -> Expr:
    """`value`, which while differentiating is marked with the subgraph that `rule` builds."""
    if not types.converts(value.type, TENSOR) and not types.converts(value.type, _TENSORS):
        raise reject(scope.site, f"only tensors have a gradient, but this gives {value.type}")
    result = scope.variable("result", value.type, rule)
    out.append(tree.Assign(result, value))
    outputs = terms.make_list([result]) if result.type == TENSOR else terms.convert(result, _TENSORS)

    def like_result(items: Expr) -> Expr:
        if result.type.name == "list":
            return items
        each = [terms.apply("at", items, terms.literal(index)) for index in range(len(result.type.args) or 1)]
        return each[0] if result.type == TENSOR else terms.make_tuple(each)

    body: list[Stmt] = []
    seeds = scope.hold(terms.apply("begin_gradient", outputs), "seeds", rule, body)
    arguments, gradients = _applied(scope, rule, like_result(seeds), result, given, body)
    marked = scope.hold(terms.apply("end_gradient", outputs, arguments, gradients), "marked", rule, body)
    out.append(tree.If(terms.apply("differentiates", outputs), (*body, tree.Assign(result, like_result(marked)))))
    return result


def wrapper(scope: Scope, rule: Closure, plain: Function, given: Sequence[Type]) -> Function:
    """A helper together with its gradient."""
    named = iter(plain.parameters)
    values = [
        terms.static_value(one) if types.is_static(one) else scope.variable(next(named).name, one) for one in given
    ]
    parameters = tuple(value for value in values if isinstance(value, tree.Var))
    body: list[Stmt] = []
    result = attached(scope, rule, tree.Call(plain.result, parameters, plain), values, body)
    return Function(f"{plain.name}_with_gradient", plain.unit, parameters, plain.result, (*body, tree.Return(result)))


def of_operator(scope: Scope, rule: Closure, operator: Operator) -> Lowering:
    """The row `gradient:<operator>`, which gives a gradient or None for each input of a node."""
    outputs = TENSOR if operator.result() == TENSOR else _TENSORS
    names = [("grad", outputs), ("output", outputs), *((one.name, one.type) for one in operator.parameters)]
    seed, output, *given = parameters = [
        scope.variable(name, type_, index) for index, (name, type_) in enumerate(names)
    ]
    body: list[Stmt] = []
    gradients = _applied(scope, rule, seed, output, given, body)[1]
    function = Function(
        f"{operator.name}_backward", scope.unit, tuple(parameters), _MAYBE, (*body, tree.Return(gradients))
    )
    return Lowering(f"gradient:{operator.name}", function, tuple((name, types.kind_of(one)) for name, one in names))
