"""Expands the templates of `themes/` into Python source.

A line `== KIND` starts a statement's template, or a list of expressions with one on each line. Expressions have a type:

    A  a tensor of the shape of `x`, [n, 3]     N  a small int, 0 or more     B  a condition
    R  a tensor [any, 3]                        I  an int                     L  a layer or a function on tensors
    V  a tensor [3]                             F  a float or an int          T  a string
    S  a tensor []                              D  a tensor [any] of 0, 1, 2

In a template:

    $V, $V<row,t>     A new expression of that type. It may read the template's own variables that are listed.
    $v, $v2           A variable that may be assigned, the same at each mention. `$n` and `$l` are only read.
    @row              A new name. `OWN` gives its type. One of a single letter lives on after the statement.
    $SIMPLE, $BLOCK   One simple statement; any statements. `$LOOP` may also `break` and `continue`.
    $FUNCTION<u,t>    The body of a function, which returns `u`. `$RETURN` leaves the enclosing function early.
    `p|q`, #k, @@     One of the alternatives; a constant from `CONSTANTS`; Python's own `@`.
    top: init: method: here:    The next lines go to the file's top, to `__init__`, to the model's class, or in place.
"""

from __future__ import annotations

import itertools
import random
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

FOLDER = Path(__file__).parent / "themes"
THEMES = ("branches", "loops", "containers", "functions", "exceptions", "text", "numbers", "layers")

CONSTANTS = {
    "k": ["1", "2", "3"],
    "c": ["-2", "-1", "1", "2", "3"],
    "j": ["0", "1", "2"],
    "z": ["0", "1", "2", "3", "4", "5", "6"],
    "<": ["<", "<=", ">", ">", ">=", "==", "!="],
}
OWN = {letter: letter.upper() for letter in "arvsin"} | dict.fromkeys(["row", "acc", "u", "h"], "V")
OWN |= {"t": "N", "count": "N", "number": "I", "value": "F", "cell": "S", "piece": "R", "b": "A", "layer": "L"}
# The other types whose expressions a type admits.
NARROWER = {"R": "A", "I": "N", "F": "IN"}
# Expressions that need no variable but `x`.
LEAVES = {
    "A": ["x"],
    "R": ["x", "x[1:]"],
    "V": ["x.sum(0)", "torch.tensor([1.0, #c, #c])"],
    "S": ["x.sum()", "x[:, #j].sum()"],
    "N": ["x.shape[0]", "len(x)", "x.size(0)"],
    "I": ["x.shape[0] - #k", "#c"],
    "F": ["0.5", "x.shape[0] / 2"],
    "B": ["$N #< #z", "$N % 2 == 0", "$V.sum() > 0", "$V[#j] #< 0"],
    "L": ["torch.relu", "torch.neg", "self.first", "self.second"],
    "D": ["(x[:, #j].abs() % 3).long()"],
    "T": ["str($N)"],
}
# How a block's new variable reaches a result, so that a wrong value shows.
FOLDS = {
    "A": ["$a = $a + {}", "$r = {}", "$v = $v + {}.cumsum(0).sum(0)"],
    "R": [
        "$r = {}",
        "$r = torch.cat([$r, {}])",
        "$v = $v + {0}.cumsum(0).sum(0) + {0}.shape[0]",
        "$a = $a + {}.sum(0)",
    ],
    "V": ["$v = $v + {}", "$v = {} - $v", "$r = $r + {}", "$a = $a + {}"],
    "S": ["$s = $s + {}", "$v = $v + {}", "$r = $r + {}", "$a = $a + {}"],
    "I": ["$i += {}", "$v = $v + {}", "$r = $r + {}", "$a = $a + {}"],
}
FOLDS["N"] = FOLDS["I"]

_STATEMENTS = ("simple", "statement", "jump")
_HOLE = re.compile(r"\$([A-Z]+)(?:<([\w,]+)>)?")
_VARIABLE = re.compile(r"\$([a-z])\d?\b")


def sections(name: str) -> list[tuple[str, str]]:
    """The heading and the text of each section of a file in `themes/`."""
    parts = re.split(r"^== (.+)\n", (FOLDER / f"{name}.txt").read_text(), flags=re.MULTILINE)
    return [(kind, text.strip()) for kind, text in zip(parts[1::2], parts[2::2], strict=True)]


def _templates(theme: str) -> dict[str, list[str]]:
    found = defaultdict(list)
    for kind, text in sections(theme):
        found[kind] += [text] if kind in _STATEMENTS else text.splitlines()
    return dict(found)


TEMPLATES = {theme: _templates(theme) for theme in ("plain", *THEMES)}


@dataclass(frozen=True)
class Scope:
    """Variables are pairs of a name and a type. `depth` is how many more blocks may nest."""

    readable: tuple[tuple[str, str], ...]
    writable: tuple[tuple[str, str], ...]
    result: str
    depth: int
    has_self: bool
    in_loop: bool = False

    def allows(self, template: str) -> bool:
        needed = set(_VARIABLE.findall(template)) - set("nl")
        return needed <= {kind.lower() for _, kind in self.writable} and (self.has_self or "self" not in template)


class Writer:
    """Writes the statements of one program. `hoisted` collects the code that they need elsewhere."""

    def __init__(self, rng: random.Random, themes: Sequence[str]) -> None:
        self.rng, self.themes = rng, list(themes)
        self.hoisted: dict[str, list[str]] = {"top": [], "init": [], "method": []}
        self._numbers = itertools.count(1)

    def block(self, scope: Scope, length: int) -> str:
        lines, folds = [], []
        for _ in range(length):
            kind = "statement" if self.rng.random() < (0, 0.4, 0.7, 0.95)[min(scope.depth, 3)] else "simple"
            kind = "jump" if scope.in_loop and self.rng.random() < 0.25 else kind
            text, made = self._statement(self._template(kind, scope) or self._template("simple", scope), scope)
            lines.append(text)
            folds += [self._fold(*variable, scope) for variable in made]
            assignable = tuple(variable for variable in made if variable[1] != "N")
            scope = replace(scope, readable=scope.readable + made, writable=scope.writable + assignable)
        return "\n".join(lines + folds[::-1])

    def chosen(self, template: str) -> str:
        """The template with its alternatives and its constants drawn."""
        text = re.sub(r"`([^`]*)`", lambda found: self.rng.choice(found[1].split("|")), template)
        return re.sub(r"#([kcjz<])", lambda found: self.rng.choice(CONSTANTS[found[1]]), text)

    def _template(self, kind: str, scope: Scope) -> str:
        """A template from the program's own themes, more often than not. It is empty if none fits."""
        themes = self.rng.sample(self.themes, len(self.themes))
        themes.insert(0 if self.rng.random() < (0.1 if kind == "statement" else 0.45) else len(themes), "plain")
        for theme in themes:
            if fitting := list(filter(scope.allows, TEMPLATES[theme].get(kind, []))):
                return self.rng.choice(fitting)
        return ""

    def _fold(self, name: str, kind: str, scope: Scope) -> str:
        template = self.rng.choice(list(filter(scope.allows, FOLDS[kind])))
        return self._statement(template.format(name), scope)[0]

    def _statement(self, template: str, scope: Scope) -> tuple[str, tuple[tuple[str, str], ...]]:
        """The text, and the variables that live on."""
        text, own = self._named(template, scope)
        parts = re.split(r"^(top|init|method|here):\n", text, flags=re.MULTILINE)
        for place, part in zip(parts[1:-2:2], parts[2:-1:2], strict=True):
            apart = replace(scope, readable=(("x", "A"),), has_self=place == "method")
            self.hoisted[place].append(self._filled(part, apart, own, 2))
        made = tuple(variable for stem, variable in own.items() if stem in "arvsin" and len(stem) == 1)
        return self._filled(parts[-1], scope, own, self.rng.choice([1, 1, 2, 2, 3])), made

    def _named(self, template: str, scope: Scope) -> tuple[str, dict[str, tuple[str, str]]]:
        """The template with only its holes left, and the variables that a hole may list."""
        text, number, own = self.chosen(template), next(self._numbers), {}
        for stem in re.findall(r"(?<!@)@(\w+)", text):
            own[stem] = (f"{stem}{number}", OWN.get(stem, ""))
        text = re.sub(r"(?<!@)@(\w+)", lambda found: own[found[1]][0], text).replace("@@", "@")
        drawn: dict[str, str] = {}

        def variable(found: re.Match[str]) -> str:
            kind = found[1].upper()
            if found[0] not in drawn and kind in "NL":
                drawn[found[0]] = self._expression(kind, scope, 0)
            elif found[0] not in drawn:
                name = drawn[found[0]] = self.rng.choice([name for name, its in scope.writable if its == kind])
                own[f"{name}_"] = (name, kind)
            return drawn[found[0]]

        return _VARIABLE.sub(variable, text), own

    def _filled(self, text: str, scope: Scope, own: dict[str, tuple[str, str]], depth: int) -> str:
        def hole(found: re.Match[str]) -> str:
            listed = tuple(own.get(stem) or own[f"{stem}_"] for stem in found[2].split(",")) if found[2] else ()
            inner = replace(scope, readable=scope.readable + listed)
            if len(found[1]) == 1:
                return f"({self._expression(found[1], inner, depth - 1)})"
            margin = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
            return textwrap.indent(self._body(found[1], inner, listed), margin).lstrip()

        return _HOLE.sub(hole, text)

    def _body(self, kind: str, scope: Scope, listed: tuple[tuple[str, str], ...]) -> str:
        scope, length = replace(scope, depth=max(scope.depth - 1, 0)), self.rng.choice([1, 1, 1, 2, 2, 3])
        if kind == "RETURN":
            return f"return {scope.result}"
        if kind == "SIMPLE":
            return self.block(replace(scope, depth=0, in_loop=False), 1)
        if kind == "FUNCTION":
            scope = replace(scope, writable=listed[:1], result=listed[0][0], in_loop=False)
            return f"{self.block(scope, length)}\nreturn {scope.result}"
        return self.block(replace(scope, in_loop=scope.in_loop or kind == "LOOP"), length)

    def _expression(self, kind: str, scope: Scope, depth: int) -> str:
        if kind in NARROWER and self.rng.random() < 0.3:
            kind = self.rng.choice(NARROWER[kind])
        # Conditions and strings are never variables, so they get one more level.
        is_leaf = depth + (kind in "BT") <= 0 or self.rng.random() < 0.25
        template = "" if is_leaf else self._template(kind, scope)
        names = [name for name, its in scope.readable if its == kind]
        if not template and names and self.rng.random() < 0.85:
            return self.rng.choices(names, [rank**2 for rank in range(1, len(names) + 1)])[0]
        text, own = self._named(template or self.rng.choice(list(filter(scope.allows, LEAVES[kind]))), scope)
        return self._filled(text, scope, own, depth)
