"""Sums up all that checking a rule reads: its text, the constants that it sees, and the functions that it reaches."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from types import FunctionType, ModuleType

from popgen._registry import AtenName, Closure, Helper, OperatorName, Rule, defaults_of
from popgen.codegen.check.functions import Checker
from popgen.codegen.check.overloads import qualified
from popgen.codegen.types import Type
from popgen.ir.dtypes import DType

_PLAIN = frozenset({bool, int, float, complex, str, range, type(None), DType, Helper, OperatorName})


def digest(value: object) -> bytes:
    return hashlib.blake2b(repr(value).encode(errors="backslashreplace"), digest_size=16).digest()


class Fingerprints:
    """The fingerprints of one run. In a target's run, `built_in` has those of the built-in specs."""

    def __init__(self, checker: Checker, rules: list[Rule], built_in: Fingerprints | None) -> None:
        self._checker, self._built_in = checker, built_in or self
        self._known: dict[Hashable, bytes] = {}
        self._open: list[Hashable] = []
        self._outermost = 0  # The first of `_open` that a cycle has led back to.
        self._about: dict[str, list[Rule]] = defaultdict(list)
        for rule in rules:
            if rule.kind in ("spec", "convert", "forward", "inverse", "gradient"):
                for name in rule.names:
                    self._about[qualified(name)[0] if isinstance(name, str) else ""].append(rule)

    def of(self, parts: object) -> bytes:
        return digest(self._value(parts, ()))

    def _once(self, key: Hashable, parts: Callable[[], object]) -> object:
        """A gradient may call its function. What lies within such a cycle depends on where it was entered."""
        if key in self._known:
            return self._known[key]
        depth = len(self._open)
        if key in self._open:
            self._outermost = min(self._outermost, self._open.index(key))
            return f"cycle of {depth - self._open.index(key)}"
        outer, self._outermost = self._outermost, depth + 1
        self._open.append(key)
        found = digest(parts())
        self._open.pop()
        if self._outermost > depth:
            self._known[key] = found
        self._outermost = min(outer, self._outermost)
        return found

    def _value(self, value: object, attributes: Collection[str]) -> object:
        """`attributes` are the names that the code which holds `value` could read from it."""
        if type(value) in _PLAIN:
            return value
        if isinstance(value, FunctionType):
            if value.__code__.co_filename not in self._checker.sources:
                return value.__module__, value.__qualname__
            return self._once(value, lambda: self._closure(self._checker.closure(value)))
        if isinstance(value, Type):
            return str(value), self._value(value.static, ())
        if isinstance(value, list | tuple):
            return isinstance(value, list), [self._value(item, attributes) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self._value(item, attributes)) for item in value)
        if isinstance(value, Closure):
            return self._once(value, lambda: self._closure(value))
        if isinstance(value, Rule):
            return self._once(value, lambda: self._rule(value))
        if isinstance(value, AtenName):
            names = [value.name.partition(".")[0]] if value.name else sorted(attributes)
            return value.name, [self._inherited(f"aten::{name}") for name in names]
        if isinstance(value, ModuleType):
            names = sorted(name for name in attributes if name in vars(value))
            return [(name, self._value(vars(value)[name], set(attributes) - {name})) for name in names]
        # The checker knows a built-in function or a class by identity, and rejects all else.
        return type(value).__name__, getattr(value, "__module__", None), getattr(value, "__name__", None)

    def _closure(self, closure: Closure) -> object:
        checker, function = self._checker, closure.function
        file, values = function.__code__.co_filename, sorted(closure.values.items())
        values += sorted(defaults_of(function).items())
        return (
            file,
            checker.sources[file].text_of(function),
            checker.lambda_names.get(function),
            [(name, self._value(value, closure.mentioned)) for name, value in values],
            self._value(checker.gradients.get(function), ()),
        )

    def _rule(self, rule: Rule) -> object:
        operators = [qualified(name)[0] for name in rule.names if isinstance(name, str)]
        related: list[object] = []
        if rule.kind in ("spec", "convert", "forward"):
            related += [one for name in operators for one in self._about.get(name, ()) if one.kind == "gradient"]
        other = qualified(rule.options["other"])[0] if rule.kind == "forward" else ""
        related += self._about.get(other, ()) if other else ()
        parts = [rule.kind, rule.file, list(rule.names), sorted(rule.options.items()), rule.closure, related]
        return self._checker.sources[rule.file].quote(rule), self._value(parts, ()), other and self._inherited(other)

    def _inherited(self, operator: str) -> object:
        """The built-in rules of an operator. A target can give a gradient to the functions that they call."""
        rules = self._built_in._about.get(operator)
        own = self._about.get("", []) if rules and self._built_in is not self else []
        return rules and (self._built_in._value(rules, ()), self._value(own, ()))
