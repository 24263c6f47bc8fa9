"""Checks whole functions, once for each set of argument types."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

from popgen import api
from popgen._paths import SPECS
from popgen._registry import Closure, Graph, OnnxGraph, Rule, defaults_of
from popgen.codegen import terms, tree, types
from popgen.codegen.check import calls, expressions, gradients, statements
from popgen.codegen.check.scope import Binding, Scope, assigned_names
from popgen.codegen.diagnostics import Diagnostic, Rejected, Span, reject
from popgen.codegen.irdefs import Operator
from popgen.codegen.parse import Definition, Sources, body_of
from popgen.codegen.tree import Expr, Function
from popgen.codegen.types import NONE, Type
from popgen.pytorch.schemas import Catalogue, Schema

_ANNOTATIONS = {"int": types.INT, "float": types.FLOAT, "bool": types.BOOL, "str": types.STRING, "None": NONE}
_ANNOTATIONS |= {
    kind.__name__: Type(kind.__name__.lower()) for kind in (api.Tensor, api.Size, api.Truth, api.Scalar, api.DType)
}
_PRIVATE_ANNOTATIONS = {Graph.__name__: Type("graph"), OnnxGraph.__name__: Type("onnx_graph")}
_OURS = SPECS.resolve()
_LIBRARIES = ("popgen", "torch", "numpy")
_MAX_CALL_DEPTH = 40


def alias(unit: str) -> str:
    """The name under which generated code refers to another unit."""
    return unit.replace("/", "_") + ("" if "/" in unit else "_specs")


def parameters_of(definition: Definition, source_span: Callable[[ast.arg], Span]) -> list[ast.arg]:
    given = definition.args
    if star := given.vararg or given.kwarg:
        raise reject(source_span(star), "outside the spec language: `*` and `**` parameters; name each one")
    return [*given.posonlyargs, *given.args, *given.kwonlyargs]


def bind_constants(scope: Scope, function: FunctionType, parameters: list[ast.arg]) -> None:
    """Give `parameters` their Python defaults: `lambda x, k=k:` is the way to bind a loop's variable."""
    defaults = defaults_of(function)
    for parameter in parameters:
        if parameter.arg not in defaults:
            raise scope.error(parameter, f"nothing is passed for `{parameter.arg}`; remove it, or give it a default")
        with scope.blaming(parameter):
            value = terms.literal(defaults[parameter.arg])
        scope.env[parameter.arg] = Binding(value.type, known=value)


def _changed_list(definition: Definition, parameters: list[ast.arg]) -> ast.Name | None:
    """A parameter that the function changes in place, as Python's caller would see and ours does not."""
    for node in ast.walk(definition):
        match node:
            case ast.Attribute(ast.Name() as name, "append" | "insert" | "extend") | ast.Subscript(
                ast.Name() as name, _, ast.Store()
            ) if any(one.arg == name.id for one in parameters):
                return name
    return None


class Checker:
    """What all the functions of one run share. `units` names the generated file of each spec file."""

    expression = staticmethod(expressions.expression)
    block = staticmethod(statements.block)

    def __init__(
        self,
        sources: Sources,
        ours: dict[str, Operator],
        own: dict[str, Operator],
        units: dict[str, str],
        helpers: dict[FunctionType, Closure],
    ) -> None:
        """`own` are the operators of this run's YAML files, which hide `ours` of the same names."""
        self.sources, self.ours, self.operators, self.units = sources, ours, ours | own, units
        # For each file, the functions that stand for operators in it; and the files that are PopTorch scripts.
        self.definitions: dict[str, dict[str, FunctionType]] = {}
        self.scripts: set[str] = set()
        self.runtime_units: set[str] = set()  # Their functions take the builder only if they use it.
        self.is_rewriting = self.is_observed = False
        self.options: dict[str, bool | int | str] = {}  # Those of the target, with their defaults.
        self.aliases = frozenset(map(alias, units.values()))
        self._instances: dict[tuple[object, ...], Function | list[Diagnostic]] = {}
        self.schemas = Catalogue()
        self._helpers, self._callee = helpers, functools.cache(self._read_callee)
        self._annotations: dict[ast.expr, Type] = {}
        self._open: list[FunctionType] = []
        # By the function, or the aten operator or overload, that each is the gradient of.
        self.gradients: dict[object, Closure] = {}
        self.lent_gradients: dict[object, Closure] = {}  # The built-in ones, while a built-in rule is being copied.
        # Gives the result of `make`, which the other arguments determine, or one that it gave in an earlier run.
        self.recall: Callable[..., Any] = lambda make, *parts: make()
        self.lambda_names: dict[object, str] = {}  # Those of rules are named for what they are registered as.
        self.built_in: Callable[[Schema, str], Function | None] = lambda schema, unit: None
        self._wrappers: dict[Function, Function] = {}

    def operators_in(self, file: str) -> dict[str, Operator]:
        return self.operators if file in self.units else self.ours

    def define(self, rules: list[Rule], files: set[str], errors: list[Diagnostic]) -> None:
        """Make the definitions among `rules` hold in `files`, but for those that make definitions themselves."""
        definitions = [rule for rule in rules if rule.kind == "definition"]
        for rule in definitions:
            if rule.closure is None or not isinstance(rule.names[0], str):
                site = self.sources[rule.file].argument_span(rule, 0)
                errors.append(Diagnostic(site, 'write `@definition("name")` on a function'))
                continue
            for file in files - {one.file for one in definitions}:
                self.definitions.setdefault(file, {})[rule.names[0]] = rule.closure.function

    def annotation(self, scope: Scope, node: ast.expr) -> Type:
        if node not in self._annotations:
            self._annotations[node] = self._annotation(scope, node)
        return self._annotations[node]

    def _annotation(self, scope: Scope, node: ast.expr) -> Type:
        match node:
            case ast.Name(name) | ast.Attribute(_, name) if name in _ANNOTATIONS:
                return _ANNOTATIONS[name]
            case ast.Name(name) if name in _PRIVATE_ANNOTATIONS and Path(scope.source.file).is_relative_to(_OURS):
                return _PRIVATE_ANNOTATIONS[name]
            case ast.Constant(None):
                return NONE
            case ast.BinOp(inner, ast.BitOr(), ast.Constant(None)) | ast.Subscript(ast.Name("Optional"), inner):
                return types.optional(self.annotation(scope, inner))
            case ast.Subscript(ast.Name("list"), inner):
                return types.list_of(self.annotation(scope, inner))
            case ast.Subscript(ast.Name("tuple"), ast.Tuple(items)):
                return types.tuple_of(*(self.annotation(scope, item) for item in items))
        known = ", ".join(_ANNOTATIONS)
        raise scope.error(node, f"this is no type of the spec language; use {known}, list[...], tuple[...] or `| None`")

    def scope(self, closure: Closure, unit: str, site: Span | None = None) -> tuple[Scope, Definition]:
        source = self.sources[closure.function.__code__.co_filename]
        definition = source.definition(closure.function)
        scope = Scope(self, source, closure.names, unit, site or source.span(definition))
        scope.function = closure.function
        return scope, definition

    def closure(self, function: FunctionType) -> Closure:
        return self._helpers.get(function) or Closure(function)

    def _read_callee(self, function: FunctionType) -> tuple[Closure, Scope, Definition, list[ast.arg]]:
        """The scope serves only to place errors."""
        closure = self.closure(function)
        scope, definition = self.scope(closure, "")
        return closure, scope, definition, parameters_of(definition, scope.span)

    def call(self, caller: Scope, node: ast.Call, function: FunctionType) -> Expr:
        name, file = function.__name__, function.__code__.co_filename
        is_library = file not in self.sources and str(function.__module__).partition(".")[0] in _LIBRARIES
        if is_library or file.startswith("<"):
            raise caller.error(node.func, f"outside the spec language: `{name}` cannot be called in a rule")
        if function in self._open or len(self._open) > _MAX_CALL_DEPTH:
            raise caller.error(node, f"outside the spec language: recursion, through `{name}`; use a `for` loop")
        closure, scope, definition, parameters = self._callee(function)
        given = calls.matched(caller, node, f"`{name}`", [one.arg for one in parameters], defaults_of(function))
        values = []
        for parameter, (value, syntax) in zip(parameters, given, strict=True):
            with caller.blaming(syntax):
                terms.require_value(value)
                if parameter.annotation and value.type.name != "function":
                    wanted = self.annotation(scope, parameter.annotation)
                    value = terms.convert(value, wanted, f"`{parameter.arg}` of `{name}`")
            values.append(value)
        label = "_".join(filter(None, [self.lambda_names.get(caller.function), getattr(node.func, "id", "")]))
        callee = self.instance(closure, [value.type for value in values], caller.unit, name=label)
        if callee.result == NONE and (changed := _changed_list(definition, parameters)):
            raise scope.error(
                changed, f"the caller does not see this change, as lists are values; return `{changed.id}`"
            )
        # A gradient may call the function that it belongs to.
        if (
            rule := self.gradients.get(function) or self.lent_gradients.get(function)
        ) and rule.function is not caller.function:
            if callee not in self._wrappers:
                scope = self.scope(closure, callee.unit)[0]
                self._wrappers[callee] = gradients.wrapper(scope, rule, callee, [value.type for value in values])
            callee = self._wrappers[callee]
        return tree.Call(callee.result, tuple(value for value in values if not types.is_static(value.type)), callee)

    def instance(
        self, closure: Closure, given: Sequence[Type], unit: str, result: Type | None = None, name: str = ""
    ) -> Function:
        """A function of a spec file is emitted in that file's unit; any other in `unit`. `name` is for a lambda."""
        function, code = closure.function, closure.function.__code__
        name = self.lambda_names.get(function, name or "helper") if code.co_name == "<lambda>" else code.co_name
        unit = self.units.get(code.co_filename, unit)
        key = (function, name, unit, tuple(given), bool(self.lent_gradients))
        if key not in self._instances:
            if function in self._open:
                raise reject(
                    self.scope(closure, unit)[0].site, "this gradient needs itself; call its function directly"
                )
            self._open.append(function)
            try:
                parts = closure, name, given, unit, result
                make = functools.partial(self._instantiate, *parts)
                self._instances[key] = make() if self.lent_gradients else self.recall(make, parts, self.is_rewriting)
            except Rejected as rejected:
                self._instances[key] = rejected.diagnostics
            finally:
                self._open.pop()
        found = self._instances[key]
        if isinstance(found, list):
            raise Rejected(found)
        return found

    def _instantiate(
        self, closure: Closure, name: str, given: Sequence[Type], unit: str, result: Type | None
    ) -> Function:
        def attempt(result: Type | None) -> tuple[Function, Scope]:
            scope, definition = self.scope(closure, unit)
            if result is None and isinstance(definition, ast.FunctionDef) and definition.returns:
                result = self.annotation(scope, definition.returns)
            parameters = parameters_of(definition, scope.span)
            bind_constants(scope, closure.function, parameters[len(given) :])
            names = [one.arg for one in parameters[: len(given)]]
            comment = ast.get_docstring(definition) if isinstance(definition, ast.FunctionDef) else None
            function = checked(scope, name, dict(zip(names, given, strict=True)), body_of(definition), result)
            function.comment = tuple((comment or "").splitlines())
            return function, scope

        function, scope = attempt(result)
        if scope.result is not None:
            return function
        joined = types.NEVER
        for type_, node in scope.returned:
            if (wider := types.join(joined, type_)) is None or type_.name == "function":
                raise scope.blame(node, terms.Mismatch(f"this returns {type_}, but an earlier path returns {joined}"))
            joined = wider
        function.result = NONE if joined == types.NEVER else joined
        return function if all(type_ == joined for type_, _ in scope.returned) else attempt(joined)[0]


def checked(
    scope: Scope, name: str, parameters: dict[str, Type], body: list[ast.stmt], result: Type | None
) -> Function:
    """With no `result`, the caller infers it from `scope.returned`."""
    variables = []
    for parameter, type_ in parameters.items():
        var = None if types.is_static(type_) else scope.variable(parameter, type_)
        scope.env[parameter] = Binding(type_, var)
        variables += [var] if var else []
    scope.body, scope.assigned, scope.result = body, frozenset(assigned_names(body)), result
    try:
        block, goes_on = statements.block(scope, body)
    except RecursionError:
        raise reject(scope.site, "calls and expressions are nested too deeply here") from None
    gives_value = result != NONE if result else any(type_ != NONE for type_, _ in scope.returned)
    if goes_on and gives_value:
        scope.errors.append(Diagnostic(scope.span(body[-1]), "a path ends after this with no `return`; add one"))
    if scope.errors:
        raise Rejected(scope.errors)
    takes_builder = scope.unit not in scope.checker.runtime_units or any(map(_uses_builder, tree.walk(block)))
    return Function(name, scope.unit, tuple(variables), result or NONE, block, takes_builder=takes_builder)


def _uses_builder(node: Expr | tree.Stmt) -> bool:
    if isinstance(node, tree.Apply):
        return node.primitive.uses_builder
    return isinstance(node, tree.Build) or (isinstance(node, tree.Call) and node.function.takes_builder)
