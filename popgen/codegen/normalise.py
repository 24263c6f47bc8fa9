"""Fixes the order of evaluation, so that both languages build the same nodes and raise the same error."""

from __future__ import annotations

import dataclasses
import operator

from popgen.codegen import tree
from popgen.codegen.simplify import Pattern, simplified
from popgen.codegen.tree import Block, Effect, Expr, Function, Stmt, Var
from popgen.codegen.types import NONE

PURE, ORDERED, BUILDS = Effect
_LEAVES = (Var, tree.Literal)


def _own_effect(value: Expr | Stmt) -> Effect:
    if type(value) is tree.Apply:
        return value.primitive.effect
    return BUILDS if type(value) in (tree.Build, tree.Call) else PURE


def _label(value: Expr) -> str:
    if isinstance(value, tree.Build):
        return value.operator.name
    if isinstance(value, tree.Call):
        return value.function.name.strip("_")
    return value.primitive.id if isinstance(value, tree.Apply) else ""


class _Normaliser:
    def __init__(self, taken: set[str], patterns: list[Pattern]) -> None:
        self.taken, self.patterns = taken, patterns
        self.count = 0
        self.made: list[Var] = []

    def held(self, value: Expr, out: list[Stmt]) -> Expr:
        if isinstance(value, tree.Convert):
            return tree.Convert(value.type, (self.held(value.args[0], out),))
        if value.type == NONE:
            out.append(tree.Evaluate(value))
            return tree.Literal(NONE, None)
        var = self.fresh(value)
        out.append(tree.Assign(var, value))
        return var

    def fresh(self, value: Expr) -> Var:
        label = _label(value)
        is_named = label.isascii() and label[:1].isalpha()
        while True:
            self.count += 1
            if (name := f"{label if is_named else 'value'}{self.count}") not in self.taken:
                self.taken.add(name)
                wish = "" if is_named else "chosen" if isinstance(value, tree.Choice) else "value"
                self.made.append(Var(value.type, name, wish, not is_named))
                return self.made[-1]

    def value(self, node: Expr, out: list[Stmt]) -> tuple[Expr, Effect]:
        """An expression that may build at its root only, after the statements that it adds to `out`."""
        if isinstance(node, _LEAVES):
            return node, PURE
        if isinstance(node, tree.Comprehension):
            out += [tree.Assign(node.result, tree.Collection(node.type, ())), *self.block(node.body)]
            return node.result, PURE
        if isinstance(node, tree.Choice):
            return self.choice(node, out)
        if self.patterns and isinstance(node, tree.Build):
            node = simplified(node, self.patterns)
        operands: list[Expr] = []
        pending = -1  # The one operand so far that can still fail in place.
        for argument in node.args:
            if type(argument) in _LEAVES:
                operands.append(argument)
                continue
            before: list[Stmt] = []
            operand, effect = self.value(argument, before)
            if pending >= 0 and (before or effect):
                operands[pending], pending = self.held(operands[pending], out), -1
            out += before
            if effect is BUILDS and not isinstance(node, tree.Convert):
                operand = self.held(operand, out)
            elif effect is BUILDS:
                return tree.Convert(node.type, (operand,)), effect
            elif effect:
                pending = len(operands)
            operands.append(operand)
        effect = max(_own_effect(node), ORDERED if pending >= 0 else PURE)
        unchanged = all(map(operator.is_, operands, node.args))
        return node if unchanged else tree.with_args(node, tuple(operands)), effect

    def operand(self, node: Expr, out: list[Stmt]) -> tuple[Expr, Effect]:
        value, effect = self.value(node, out)
        return (self.held(value, out), PURE) if effect is BUILDS else (value, effect)

    def choice(self, node: tree.Choice, out: list[Stmt]) -> tuple[Expr, Effect]:
        """Nothing is hoisted out of an arm: an arm that needs statements turns the choice into an `if`."""
        condition, effect = self.operand(node.condition, out)
        first: list[Stmt] = []
        second: list[Stmt] = []
        (then, a), (otherwise, b) = self.value(node.then, first), self.value(node.otherwise, second)
        if not first and not second and max(a, b) < BUILDS:
            return tree.Choice(node.type, condition, then, otherwise), max(effect, a, b)
        var = self.fresh(node)
        out.append(tree.If(condition, (*first, tree.Assign(var, then)), (*second, tree.Assign(var, otherwise))))
        return var, PURE

    def block(self, body: Block) -> Block:
        out: list[Stmt] = []
        for node in body:
            if isinstance(node, tree.If):
                test = self.operand(node.value, out)[0]
                out.append(tree.If(test, self.block(node.then), self.block(node.otherwise)))
            elif isinstance(node, tree.For):
                items = self.operand(node.value, out)[0]
                out.append(tree.For(node.target, items, self.block(node.body)))
            elif (
                type(choice := node.value) is tree.Choice
                and type(node) in (tree.Assign, tree.Return)
                and _is_long(choice)
            ):
                arms = [(dataclasses.replace(node, value=arm),) for arm in (choice.then, choice.otherwise)]
                out += self.block((tree.If(choice.condition, *arms),))
            else:
                value, effect = self.value(node.value, out)
                if effect or not isinstance(node, tree.Evaluate):
                    out.append(node if value is node.value else dataclasses.replace(node, value=value))
        return tuple(out)


def _is_long(choice: tree.Choice) -> bool:
    arms = tree.walk((choice.then, choice.otherwise))
    return any(_own_effect(node) is BUILDS for node in arms)


def normalise(function: Function, variables: set[str], patterns: list[Pattern]) -> list[Var]:
    """`variables` are the names of the function's own. Returns the new ones."""
    normaliser = _Normaliser(variables, patterns)
    function.body = normaliser.block(function.body)
    return normaliser.made
