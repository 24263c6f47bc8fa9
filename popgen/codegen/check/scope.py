"""The variables of the function being checked, as they stand at one point of its body."""

from __future__ import annotations

import ast
import functools
import itertools
import keyword
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple, Protocol

from popgen._registry import Closure
from popgen.codegen import terms, tree, types
from popgen.codegen.diagnostics import Diagnostic, Rejected, Span, reject
from popgen.codegen.irdefs import Operator
from popgen.codegen.parse import Definition, Source
from popgen.codegen.primitives import OBSERVED
from popgen.codegen.tree import Block, Expr, Function, Stmt, Var
from popgen.codegen.types import Type
from popgen.pytorch.schemas import Catalogue, Schema

# Generated Python uses these itself.
RESERVED = frozenset(
    {
        *keyword.kwlist,
        "ir",
        "rt",
        "prelude",
        "sym",
        "op",
        "base_op",
        "math",
        "DType",
        "LoweringError",
        "Builder",
        "Value",
        "Size",
        "Scalar",
    }
    | {"len", "int", "float", "bool", "complex", "list", "tuple", "str", "abs", "min", "max", "any", "all", "sorted"}
)


@functools.lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    """A name that is ASCII and starts with a letter."""
    if not name.isascii():
        name = "".join(c if c.isascii() else f"u{ord(c):x}" for c in name)
    name = name.strip("_") or "unused"
    return name if name[0].isalpha() else f"v{name}"


def spellings(stem: str, type_: Type) -> Iterator[str]:
    """The names for a variable, the best first. One that changes its type in a spec is several in C++."""
    yield stem
    yield f"{stem}_{'or_none' if type_.name == 'optional' else type_.name}"
    yield from (f"{stem}_{count}" for count in itertools.count(2))


class Binding(NamedTuple):
    """`type` may be narrower than that of `var`. A value that is known while checking has no `var`."""

    type: Type
    var: Var | None = None
    known: Expr | None = None

    def read(self) -> Expr:
        if self.known:
            return self.known
        if self.var is None or types.is_static(self.type):
            return terms.static_value(self.type)
        return self.var if self.var.type == self.type else tree.Unwrap(self.type, (self.var,))


@dataclass(frozen=True)
class Unusable:
    """A name that cannot be read. With no `reason`, its assignment had an error."""

    reason: str = ""


Env = dict[str, Binding | Unusable]


@dataclass(slots=True)
class _Blaming:
    scope: Scope
    node: ast.expr | ast.stmt | ast.arg

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, terms.Mismatch):
            raise self.scope.blame(self.node, error) from None


class Checks(Protocol):
    """The checker as its parts see it. Syntax nests, so each part hands what is inside it back through here."""

    ours: dict[str, Operator]
    operators: dict[str, Operator]
    definitions: dict[str, dict[str, FunctionType]]
    scripts: set[str]
    runtime_units: set[str]
    aliases: frozenset[str]
    is_rewriting: bool
    is_observed: bool
    options: dict[str, bool | int | str]
    schemas: Catalogue
    built_in: Callable[[Schema, str], Function | None]

    def operators_in(self, file: str) -> dict[str, Operator]: ...
    def annotation(self, scope: Scope, node: ast.expr) -> Type: ...
    def expression(self, scope: Scope, node: ast.expr) -> Expr: ...
    def block(self, scope: Scope, body: list[ast.stmt]) -> tuple[Block, bool]: ...
    def call(self, caller: Scope, node: ast.Call, function: FunctionType) -> Expr: ...
    def scope(self, closure: Closure, unit: str, site: Span | None = None) -> tuple[Scope, Definition]: ...
    def instance(self, closure: Closure, given: Sequence[Type], unit: str, result: Type | None = None) -> Function: ...


class Scope:
    def __init__(self, checker: Checks, source: Source, names: dict[str, Any], unit: str, site: Span) -> None:
        """`names` are the function's free names. Code that the checker wrote itself is blamed on `site`."""
        self.checker, self.source, self.names, self.unit, self.site = checker, source, names, unit, site
        self.env: Env = {}
        self.errors: list[Diagnostic] = []
        self.body: list[ast.stmt] = []
        self.assigned: frozenset[str] = frozenset()
        self.result: Type | None = None
        self.returned: list[tuple[Type, ast.Return]] = []
        # The tensor arguments of the aten call, by position; None outside a lowering's own body.
        self.arguments: dict[str, int] | None = None
        self.graph_depth = 0
        self.gives_outputs = False  # Whether this is the body of a rewrite.
        self.function: object = None
        # The rule's own gradient, with the variables that keep its arguments.
        self.gradient: tuple[Closure, list[str]] | None = None
        self._variables: dict[tuple[object, Type], Var] = {}
        self._taken: set[str] = set()

    def span(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> Span:
        return self.source.span(node) if node.lineno else self.site

    def error(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword, message: str) -> Rejected:
        return reject(self.span(node), message)

    def blame(self, node: ast.expr | ast.stmt | ast.arg, mismatch: terms.Mismatch) -> Rejected:
        return reject(self.span(node), str(mismatch), is_misfit=not isinstance(mismatch, terms.Unknown))

    def blaming(self, node: ast.expr | ast.stmt | ast.arg) -> _Blaming:
        """Within it, a mismatch is an error at `node`."""
        return _Blaming(self, node)

    def expression(self, node: ast.expr) -> Expr:
        return self.checker.expression(self, node)

    def each(self, nodes: list[ast.expr]) -> list[Expr]:
        """Check all of `nodes`, so that an error in one does not hide those of the next."""
        values, failures = [], []
        for node in nodes:
            try:
                values.append(self.checker.expression(self, node))
            except Rejected as rejected:
                failures.append(rejected)
        if failures:
            raise Rejected(found for failure in failures for found in failure.diagnostics)
        return values

    def typed(self, node: ast.expr, wanted: Type, what: str) -> Expr:
        with self.blaming(node):
            return terms.convert(self.expression(node), wanted, what)

    def observed(self, test: Expr, node: ast.expr) -> Expr:
        """`test`, which for `popgen test` also records its outcome."""
        if not (self.checker.is_observed and node.lineno and test.type == types.BOOL):
            return test
        place = map(terms.literal, (self.source.file, node.lineno, ast.unparse(node)))
        return tree.Apply(types.BOOL, (test, *place), OBSERVED)

    def variable(self, name: str, type_: Type, owner: object = None, is_nameless: bool = False) -> Var:
        """The one variable for a name at a type. An `owner` gets a variable that no name of the source refers to."""
        key = ((name, owner), type_)
        if key not in self._variables:
            stem = identifier(name)
            if owner is None:
                taken = (self._taken, RESERVED, self.checker.aliases)
                unique = next(one for one in spellings(stem, type_) if not any(one in names for names in taken))
                self._taken.add(unique)
                self._variables[key] = Var(type_, unique)
            else:
                self._variables[key] = Var(type_, f"{stem}#{len(self._variables)}", stem, is_nameless)
        return self._variables[key]

    def hold(self, value: Expr, name: str, owner: object, block: list[Stmt]) -> Expr:
        """`value`, computed once and safe from later assignments."""
        if isinstance(value, tree.Literal):
            return value
        var = self.variable(name, value.type, owner, is_nameless=True)
        block.append(tree.Assign(var, value))
        return var

    def assign(self, name: str, value: Expr, block: list[Stmt], owner: object = None) -> None:
        if types.is_static(value.type):
            if value != terms.static_value(value.type):
                block.append(tree.Evaluate(value))
            self.env[name] = Binding(value.type)
            return
        var = self.variable(name, value.type, owner)
        if var != value:
            block.append(tree.Assign(var, value))
        self.env[name] = Binding(value.type, var)

    def merged(self, envs: list[Env]) -> Env:
        """The variables where paths meet."""
        merged: Env = {}
        for name in dict.fromkeys(name for env in envs for name in env):
            missing = Unusable(f"`{name}` is not assigned on every path that leads here")
            found = [env.get(name, missing) for env in envs]
            bindings = [one for one in found if isinstance(one, Binding)]
            if all(one == found[0] for one in found):
                merged[name] = found[0]
            elif len(bindings) < len(found):
                merged[name] = min((one for one in found if isinstance(one, Unusable)), key=lambda one: one.reason)
            elif (type_ := types.join_all([one.type for one in bindings])) is None:
                kinds = " or ".join(dict.fromkeys(str(one.type) for one in bindings))
                merged[name] = Unusable(f"`{name}` is {kinds} here, depending on the path")
            elif types.is_static(type_):
                merged[name] = Binding(type_)
            elif bindings[0].var and all(one.var == bindings[0].var for one in bindings):
                merged[name] = Binding(type_, bindings[0].var)
            else:
                merged[name] = Binding(type_, self.variable(name, type_))
        return merged


def moves(source: Env, target: Env) -> list[Stmt]:
    """The assignments that put each variable of `source` where `target` expects it."""
    block: list[Stmt] = []
    for name, wanted in target.items():
        held = source.get(name)
        if isinstance(held, Binding) and isinstance(wanted, Binding) and wanted.var and wanted.var != held.var:
            block.append(tree.Assign(wanted.var, terms.convert(held.read(), wanted.var.type)))
    return block


def assigned_names(body: list[ast.stmt]) -> list[str]:
    """The variables that statements set or change, in the order of the source."""
    return list(dict.fromkeys([name for statement in body for name in _assigned_by(statement)]))


@functools.lru_cache(maxsize=256)
def _assigned_by(statement: ast.stmt) -> list[str]:
    """A rule is checked for each of its overloads in turn."""
    targets: list[ast.expr] = []
    match statement:
        case ast.Assign():
            targets = statement.targets
        case ast.AugAssign() | ast.AnnAssign() | ast.For():
            targets = [statement.target]
        case ast.Expr(ast.Call(ast.Attribute(owner, "append" | "insert" | "extend"))):
            targets = [owner]
    names: list[str] = []
    for target in targets:
        changed = target.value if isinstance(target, ast.Subscript) else target
        parts = [changed] if isinstance(changed, ast.Name) else ast.walk(changed)
        names += [node.id for node in parts if isinstance(node, ast.Name)]
    if isinstance(statement, (ast.If, ast.For)):
        names += assigned_names(statement.body + statement.orelse)
    return names


@functools.lru_cache(maxsize=1024)
def written(text: str) -> list[ast.stmt]:
    """Statements that the checker writes itself. They are on no line, and call a primitive as `__name`."""
    module = ast.parse(text)
    for node in ast.walk(module):
        vars(node)["lineno"] = 0
    return module.body
