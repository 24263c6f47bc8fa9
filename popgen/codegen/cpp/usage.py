"""Finds the variables that statements read and assign, once for each statement."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from popgen.codegen.tree import Append, Assign, For, If, Stmt, Var, walk


class Usage(NamedTuple):
    """`variables` are in the order of their first mention. `in_value` leaves out the blocks of an `if` or a `for`."""

    variables: dict[str, Var]
    read: set[str]
    in_value: set[str]
    assigned: list[str]


class Usages:
    def __init__(self) -> None:
        # Keyed by identity, since hashing a statement walks it. Holding the statement keeps its `id` its own.
        self._found: dict[int, tuple[Stmt, Usage]] = {}

    def of(self, statement: Stmt) -> Usage:
        if id(statement) not in self._found:
            targets = [statement.target] if isinstance(statement, Assign | Append | For) else []
            operands = [node for node in walk((statement.value,)) if type(node) is Var]
            names = {one.name for one in operands}
            usage = Usage({one.name: one for one in targets + operands}, set(names), names, [x.name for x in targets])
            inner = statement.body if isinstance(statement, For) else ()
            for part in map(self.of, statement.then + statement.otherwise if isinstance(statement, If) else inner):
                usage.variables.update(part.variables)
                usage.read.update(part.read)
                usage.assigned.extend(part.assigned)
            self._found[id(statement)] = statement, usage
        return self._found[id(statement)][1]

    def assignments(self, name: str, block: Iterable[Stmt]) -> int:
        return sum(self.of(statement).assigned.count(name) for statement in block)

    def is_read(self, name: str, block: Iterable[Stmt]) -> bool:
        return any(name in self.of(statement).read for statement in block)
