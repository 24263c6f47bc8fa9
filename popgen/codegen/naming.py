"""Names the variables that the checker made, so that generated code reads like its spec."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from popgen.codegen import tree
from popgen.codegen.check.scope import RESERVED, identifier, spellings
from popgen.codegen.tree import Block, Expr, Function, Stmt, Var


@dataclass
class _Life:
    """The times at which a variable is used. A statement reads at an even time, and writes at the next."""

    mentions: list[int] = field(default_factory=list)
    end: int = 0  # A variable that a loop takes from outside lives to the end of that loop.
    role: str = ""  # What its reader calls it.

    @property
    def start(self) -> int:
        return min(self.mentions)

    def is_written(self, after: int, until: int) -> bool:
        return any(time % 2 and after < time <= until for time in self.mentions)


@dataclass(frozen=True)
class _Copy:
    """`target = source` writes at `time`, in a block that starts at `opening`."""

    target: Var
    source: Var
    time: int
    opening: int


class _Lives:
    def __init__(self, function: Function) -> None:
        self.of: dict[Var, _Life] = defaultdict(_Life)
        self.copies: list[_Copy] = []
        self.looping: set[Var] = set()
        self._time = 0
        for parameter in function.parameters:
            self._mention(parameter, 1)
        self._block(function.body)
        for parameter in function.parameters:
            self.of[parameter].end = self._time + 1

    def _mention(self, variable: Var, time: int, role: str = "") -> None:
        life = self.of[variable]
        life.mentions.append(time)
        life.end, life.role = time, role or life.role

    def _read(self, value: Expr, role: str = "") -> None:
        if isinstance(value, Var):
            self._mention(value, self._time, role)
        elif isinstance(value, tree.Choice):
            for part in (value.condition, value.then, value.otherwise):
                self._read(part)
        elif isinstance(value, tree.Call | tree.Build):
            called: Any = value.function if isinstance(value, tree.Call) else value.operator
            for argument, parameter in zip(value.args, called.parameters, strict=True):
                self._read(argument, parameter.name)
        elif isinstance(value, tree.Compound):
            for argument in value.args:
                self._read(argument, role if isinstance(value, tree.Convert) else "")

    def _block(self, body: Block) -> None:
        opening = self._time + 2
        for node in body:
            self._time += 2
            written = self._time + 1
            if isinstance(node, tree.Assign):
                self._read(node.value, f"new_{node.target.wish or node.target.name}")
                if isinstance(node.value, Var):
                    self.copies.append(_Copy(node.target, node.value, written, opening))
            else:
                self._read(node.value, "result" if isinstance(node, tree.Return) else "")
            if isinstance(node, tree.Assign | tree.Append | tree.For):
                self._mention(node.target, written)
            if isinstance(node, tree.If):
                self._block(node.then)
                self._block(node.otherwise)
            elif isinstance(node, tree.For):
                self._block(node.body)
                self.looping.add(node.target)
                for life in self.of.values():
                    if life.mentions[0] < written < life.end:
                        life.end = self._time + 1

    def needless(self, copy: _Copy, target: Var, source: Var) -> Var | None:
        """The nameless side of a copy, if the other side can stand for it throughout."""
        new, old = self.of[target], self.of[source]
        if source.is_nameless and not any(old.start <= time < copy.time for time in new.mentions):
            if source not in self.looping and copy.opening <= old.start and old.end < copy.time:
                return source
            is_item = source in self.looping and copy.opening == old.start + 1 and not target.is_nameless
            if is_item and not new.is_written(copy.time, old.end):
                return source
        is_only_write = new.start == copy.time and not new.is_written(copy.time, new.end)
        return target if target.is_nameless and is_only_write and not old.is_written(copy.time, new.end) else None


def _merged(lives: _Lives) -> dict[Var, Var]:
    """The variable that takes the place of each needless one."""
    places: dict[Var, Var] = {}

    def final(variable: Var) -> Var:
        return final(places[variable]) if variable in places else variable

    for copy in lives.copies:
        target, source = final(copy.target), final(copy.source)
        if target != source and target.type == source.type and (gone := lives.needless(copy, target, source)):
            places[gone] = kept = target if gone == source else source
            life, added = lives.of[kept], lives.of.pop(gone)
            # The copy itself goes.
            mentions = [time for time in life.mentions + added.mentions if time not in (copy.time - 1, copy.time)]
            life.mentions, life.end = mentions or [copy.time], max(life.end, added.end)
    return {variable: final(variable) for variable in places}


def _names(lives: dict[Var, _Life], avoided: Collection[str]) -> dict[Var, Var]:
    """Variables of one type share a name if their lives do not overlap, as those of two comprehensions do in a spec."""
    holders: dict[str, list[Var]] = defaultdict(list, {one.name: [one] for one in lives if not one.wish})

    def can_share(variable: Var, other: Var) -> bool:
        mine, theirs = lives[variable], lives[other]
        is_apart = mine.end < theirs.start or theirs.end < mine.start
        return is_apart and variable.type == other.type and variable.is_nameless == other.is_nameless

    def is_free(name: str, variable: Var) -> bool:
        return name not in RESERVED and name not in avoided and all(can_share(variable, one) for one in holders[name])

    named = {}
    for variable in sorted((one for one in lives if one.wish), key=lambda one: (one.is_nameless, lives[one].start)):
        role = [identifier(lives[variable].role)] if variable.is_nameless and lives[variable].role else []
        candidates = itertools.chain(role, spellings(variable.wish, variable.type))
        name = next(name for name in candidates if is_free(name, variable))
        holders[name].append(variable)
        named[variable] = Var(variable.type, name)
    return named


def _renamed(body: Block, names: dict[Var, Var]) -> Iterator[Stmt]:
    def variable(one: Var) -> Var:
        return names.get(one, one)

    def value(node: Expr) -> Expr:
        if isinstance(node, Var):
            return variable(node)
        if isinstance(node, tree.Choice):
            return tree.Choice(node.type, value(node.condition), value(node.then), value(node.otherwise))
        return tree.with_args(node, tuple(map(value, node.args))) if isinstance(node, tree.Compound) else node

    for node in body:
        read = value(node.value)
        if isinstance(node, tree.If):
            yield tree.If(read, tuple(_renamed(node.then, names)), tuple(_renamed(node.otherwise, names)))
        elif isinstance(node, tree.For):
            yield tree.For(variable(node.target), read, tuple(_renamed(node.body, names)))
        elif not isinstance(node, tree.Assign | tree.Append):
            yield type(node)(read)
        elif read != variable(node.target):
            yield type(node)(variable(node.target), read)


def name_variables(function: Function, avoided: Collection[str]) -> None:
    """`function` is normalised. No variable gets one of the names `avoided`."""
    lives = _Lives(function)
    places = _merged(lives)
    names = _names(lives.of, avoided)
    names |= {gone: names.get(kept, kept) for gone, kept in places.items()}
    function.parameters = tuple(names.get(one, one) for one in function.parameters)
    function.body = tuple(_renamed(function.body, names))
