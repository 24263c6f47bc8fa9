"""Prints functions of the typed tree as C++, declaring each variable in the narrowest scope that holds its uses."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from popgen.codegen.cpp.expressions import Expressions, plain
from popgen.codegen.cpp.syntax import comment, identifier, is_light, namespace, read_only, type_name
from popgen.codegen.cpp.usage import Usage, Usages
from popgen.codegen.irdefs import Operator
from popgen.codegen.terms import negation
from popgen.codegen.tree import (
    BUILT_IN,
    Append,
    Apply,
    Assign,
    Block,
    Build,
    Call,
    Choice,
    Effect,
    Evaluate,
    Field,
    For,
    Function,
    If,
    Refuse,
    Return,
    Stmt,
    Unwrap,
    Var,
)

# Argument-dependent lookup would prefer these templates of `std` to a function of ours that needs a conversion.
_GREEDY = frozenset({"advance", "apply", "bind", "exchange", "fill", "get", "invoke", "next", "prev", "tie", "visit"})


def _assigned(block: Block) -> Iterator[str]:
    for statement in block:
        if isinstance(statement, If):
            yield from _assigned(statement.then + statement.otherwise)
        elif isinstance(statement, (Assign, Append, For)):
            yield statement.target.name
            if isinstance(statement, For):
                yield from _assigned(statement.body)


def _head(function: Function, parameters: list[str]) -> str:
    return f"{type_name(function.result)} {identifier(function.name)}({', '.join(parameters)})"


def _parameter_types(function: Function) -> list[str]:
    assigned = set(_assigned(function.body))
    return [(type_name if one.name in assigned else read_only)(one.type) for one in function.parameters]


def declaration(function: Function) -> str:
    return _head(function, ["Builder&"] * function.takes_builder + _parameter_types(function)) + ";"


def qualified(function: Function) -> str:
    return f"{namespace(function.unit)}::{identifier(function.name)}"


def root_of(package: str) -> str:
    """The namespace in `popgen` of the built-in code, or of a target that comes with popgen."""
    return package if package == BUILT_IN else f"{package}_target"


def _reference(unit: str, root: str, function: Function) -> str:
    """How code in `unit` names the function."""
    if function.lender:
        return f"{root_of(function.lender)}::{qualified(function)}"
    if function.unit == unit and function.name not in _GREEDY:
        return identifier(function.name)
    # A namespace of the same name that lies nearer would hide the one at the root.
    is_hidden = function.unit.split("/")[0] in unit.split("/")[1:]
    return f"{root}::{qualified(function)}" if is_hidden else qualified(function)


class Definition(NamedTuple):
    """The lines of a function, with what they call."""

    lines: list[str]
    callees: set[Function]
    operators: set[Operator]


def definition(function: Function, root: str) -> Definition:
    """`root` is the namespace in `popgen` that holds those of the units."""
    return _Printer(function, root).definition()


def _keeps_to_itself(usage: Usage, variable: Var, is_only_user: bool) -> bool:
    """Whether the variable can be declared within the statement."""
    if not usage.has_blocks or variable.name in usage.in_value:
        return False
    return is_only_user or variable.name not in usage.taken_in


def _unless_read(variable: Var, usages: Iterable[Usage]) -> str:
    for usage in usages:
        if variable.name in usage.read:
            return ""
    return "[[maybe_unused]] "


class _Printer:
    def __init__(self, function: Function, root: str) -> None:
        self._function = function
        self._usages = Usages()
        self._mentions = {name for statement in function.body for name in self._usages.of(statement).variables}
        self._locals = {*self._mentions, *(one.name for one in function.parameters), "ir"}
        self._expressions = Expressions(functools.partial(_reference, function.unit, root))

    def definition(self) -> Definition:
        function = self._function
        usages = list(map(self._usages.of, function.body))
        body = list(self._block(function.body, {one.name for one in function.parameters}))
        parameters = ["Builder& ir" if self._expressions.uses_builder else "Builder&"] * function.takes_builder
        for one, type_ in zip(function.parameters, _parameter_types(function), strict=True):
            name = identifier(one.name)
            used = f"{_unless_read(one, usages)}{type_} {name}"
            parameters.append(used if one.name in self._mentions else f"{type_} /*{name}*/")
        lines = [*(comment(line) for line in function.comment if line), _head(function, parameters) + " {", *body]
        lines += ["}"] if _ends(function.body) else ["  return {};", "}"]
        return Definition(lines, self._expressions.callees, self._expressions.operators)

    def _block(self, block: Block, outer: set[str]) -> Iterator[str]:
        declared = set(outer)
        usages = list(map(self._usages.of, block))
        users_of = defaultdict(list)
        for usage in usages:
            for name in usage.variables.keys() - outer:
                users_of[name].append(usage)
        for usage in usages:
            statement, prefix = usage.statement, ""
            for name, variable in usage.variables.items():
                if name in declared:
                    continue
                users = users_of[name]
                if usage.has_blocks and all(_keeps_to_itself(one, variable, len(users) == 1) for one in users):
                    del users[0]
                    continue
                declared.add(name)
                unused = _unless_read(variable, users)
                if type(statement) is Assign and statement.target.name == name:
                    constant = "const " if sum([one.assigned.count(name) for one in users]) == 1 else ""
                    prefix = f"{unused}{constant}{type_name(variable.type)} "
                else:
                    yield f"  {unused}{type_name(variable.type)} {identifier(name)}{{}};"
            for line in self._statement(statement, prefix, declared):
                yield f"  {line}"

    def _statement(self, statement: Stmt, prefix: str, declared: set[str]) -> Iterator[str]:
        loose, exact = self._expressions.loose, self._expressions.exact
        value = plain(statement.value)
        match statement:
            case Assign():
                # Assigning `{}` or `0` to an existing variable can choose among several operators.
                text = loose(value) if prefix or not value.type.args else exact(value)
                yield f"{prefix}{identifier(statement.target.name)} = {text};"
            case Append():
                yield f"{identifier(statement.target.name)}.push_back({loose(value)});"
            case Evaluate():
                acts = isinstance(value, Call | Build) or (
                    isinstance(value, Apply) and value.primitive.effect is Effect.BUILDS
                )
                yield f"{exact(value)};" if acts else f"static_cast<void>({exact(value)});"
            case Return():
                yield f"return {loose(value)};"
            case Refuse():
                yield f"rt::refuse({loose(value)});"
            case If():
                yield from self._if(statement, declared)
            case For():
                yield from self._for(statement, declared)

    def _if(self, statement: If, declared: set[str], opening: str = "if") -> Iterator[str]:
        if statement.otherwise and not statement.then:
            statement = If(negation(statement.value), statement.otherwise)
        head = f"{opening} ({self._expressions.exact(statement.value)})"
        then = list(self._block(statement.then, declared))
        is_exit = len(then) == 1 and isinstance(statement.then[0], Return | Refuse)
        if is_exit and opening == "if" and not statement.otherwise and len(head + then[0]) < 110:
            yield f"{head} {then[0].lstrip()}"
            return
        yield f"{head} {{"
        yield from then
        match statement.otherwise:
            case (If() as inner,):
                yield from self._if(inner, declared, "} else if")
                return
            case (_, *_):
                yield "} else {"
                yield from self._block(statement.otherwise, declared)
        yield "}"

    def _for(self, statement: For, declared: set[str]) -> Iterator[str]:
        target, value, assigned = statement.target, plain(statement.value), set(_assigned(statement.body))
        items, name = self._expressions.exact(value), identifier(target.name)
        # A reference would see the body's changes, or outlive the temporary that it points into.
        if isinstance(value, Unwrap | Field | Choice) or (isinstance(value, Var) and value.name in assigned):
            items = f"{type_name(value.type)}({items})"
        if target.name in declared:
            item = "item"
            while item in self._locals:
                item += "0"
            yield f"for (const auto& {item} : {items}) {{"
            yield f"  {name} = {item};"
        else:
            constant = f"const {type_name(target.type)}" if is_light(target.type) else read_only(target.type)
            type_ = type_name(target.type) if target.name in assigned else constant
            yield f"for ({_unless_read(target, map(self._usages.of, statement.body))}{type_} {name} : {items}) {{"
        yield from self._block(statement.body, declared | {target.name})
        yield "}"


def _ends(block: Block) -> bool:
    last = block[-1] if block else None
    return _ends(last.then) and _ends(last.otherwise) if isinstance(last, If) else isinstance(last, Return | Refuse)
