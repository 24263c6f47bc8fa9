"""Finds the variables that statements read and assign, once for each statement."""

from __future__ import annotations

from dataclasses import dataclass

from popgen.codegen.tree import Append, Assign, Choice, Expr, For, If, Literal, Stmt, Var


@dataclass(slots=True)
class Usage:
    """`variables` are in the order of their first mention. `in_value` leaves out the blocks of an `if` or a `for`.

    `taken_in` are those whose earlier value the statement may read.
    """

    statement: Stmt
    variables: dict[str, Var]
    read: set[str]
    in_value: dict[str, Var]
    assigned: list[str]
    has_blocks: bool
    taken_in: set[str]


def _variables(values: tuple[Expr, ...], found: dict[str, Var]) -> dict[str, Var]:
    for value in values:
        if type(value) is Var:
            found[value.name] = value
        elif type(value) is Choice:
            _variables((value.condition, value.then, value.otherwise), found)
        elif type(value) is not Literal:
            _variables(value.args, found)  # type: ignore[union-attr]
    return found


class Usages:
    def __init__(self) -> None:
        # Keyed by identity, since hashing a statement walks it. Holding the statement keeps its `id` its own.
        self._found: dict[int, Usage] = {}

    def of(self, statement: Stmt) -> Usage:
        if found := self._found.get(id(statement)):
            return found
        operands = _variables((statement.value,), {})
        targets = {statement.target.name: statement.target} if isinstance(statement, (Assign, Append, For)) else {}
        blocks = [statement.body] if type(statement) is For else []
        blocks += [statement.then, statement.otherwise] if type(statement) is If else []
        taken_in = {*operands, *(targets if type(statement) is Append else ())}
        usage = Usage(statement, targets | operands, set(operands), operands, list(targets), bool(blocks), taken_in)
        for block in blocks:
            fresh = set(targets)
            for part in map(self.of, block):
                usage.variables |= part.variables
                usage.read |= part.read
                usage.assigned += part.assigned
                usage.taken_in |= part.taken_in - fresh
                if type(part.statement) is Assign:
                    fresh.add(part.statement.target.name)
        self._found[id(statement)] = usage
        return usage
