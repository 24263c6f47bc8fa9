"""Finds the variables that statements read and assign, once for each statement."""

from __future__ import annotations

from dataclasses import dataclass

from popgen.codegen.tree import Append, Assign, For, If, Stmt, Var, walk


@dataclass(slots=True)
class Usage:
    """`variables` are in the order of their first mention. `in_value` leaves out the blocks of an `if` or a `for`."""

    statement: Stmt
    variables: dict[str, Var]
    read: set[str]
    in_value: dict[str, Var]
    assigned: list[str]


class Usages:
    def __init__(self) -> None:
        # Keyed by identity, since hashing a statement walks it. Holding the statement keeps its `id` its own.
        self._found: dict[int, Usage] = {}

    def of(self, statement: Stmt) -> Usage:
        if found := self._found.get(id(statement)):
            return found
        operands = {node.name: node for node in walk((statement.value,)) if type(node) is Var}
        targets = {statement.target.name: statement.target} if isinstance(statement, (Assign, Append, For)) else {}
        usage = Usage(statement, targets | operands, set(operands), operands, list(targets))
        inner = statement.body if type(statement) is For else ()
        for part in map(self.of, statement.then + statement.otherwise if type(statement) is If else inner):
            usage.variables |= part.variables
            usage.read |= part.read
            usage.assigned += part.assigned
        self._found[id(statement)] = usage
        return usage
