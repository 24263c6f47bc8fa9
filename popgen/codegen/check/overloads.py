"""Decides which rule lowers each aten overload."""

from __future__ import annotations

import functools
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

from popgen._registry import Closure, Rule
from popgen._spelling import did_you_mean
from popgen.codegen.check.functions import Checker
from popgen.codegen.check.lowerings import Unfit, lowering
from popgen.codegen.diagnostics import Diagnostic, Rejected, Span, reject
from popgen.codegen.terms import Unknown
from popgen.codegen.tree import Function, Lowering
from popgen.pytorch import schemas
from popgen.pytorch.schemas import Schema

_Fit = tuple[Lowering, str]  # With the name that its gradient is registered for, if any.
_Index = Callable[[], dict[str, list[tuple[Rule, str]]]]


def _is_list(value: Any, kind: type) -> bool:
    return isinstance(value, list | tuple) and all(type(item) is kind for item in value)


# Each option: its place among the arguments, its test, and what it must be.
_OPTIONS: dict[str, tuple[int, Callable[[Any], bool], str]] = {
    "arity": (1, lambda value: type(value) is int and value >= 0, "a count of arguments"),
    "other": (1, lambda value: isinstance(value, str), "the name of an aten operator"),
    "operator": (2, lambda value: isinstance(value, str | None), "the name of an IR operator"),
    "order": (3, lambda value: value is None or _is_list(value, int), "a list of positions"),
    "promote": (-1, lambda value: value in ("same", "float", "sum", "none"), '"same", "float", "sum" or "none"'),
    "operands": (-1, lambda value: _is_list(value, str), "a list of the schema's argument names"),
    "widen": (-1, lambda value: isinstance(value, bool), "True or False"),
    "shape": (-1, lambda value: isinstance(value, FunctionType), "a function"),
    "schema": (-1, lambda value: isinstance(value, str), "a string such as `(Tensor x) -> Tensor`"),
}


@functools.cache
def qualified(name: str) -> tuple[str, str]:
    """`sum.dim_IntList` as `aten::sum` and `dim_IntList`."""
    operator, _, overload = name.partition(".")
    return operator if "::" in operator else f"aten::{operator}", overload


def _by_operator(rules: Callable[[], list[Rule]]) -> _Index:
    """Each rule with the name that it gives an operator. `rules` is not called until a forward needs it."""

    @functools.cache
    def index() -> dict[str, list[tuple[Rule, str]]]:
        found = defaultdict(list)
        for rule in rules():
            for name in rule.names if rule.kind != "gradient" else ():
                found[qualified(name)[0]].append((rule, name))
        return found

    return index


def gradient_key(target: object) -> object:
    return ".".join(filter(None, qualified(target))) if isinstance(target, str) else target


class Overloads:
    """`rules` pairs each rule with its unit. The `inherited`, built-in ones can be forwarded to and called."""

    def __init__(
        self,
        checker: Checker,
        rules: list[tuple[Rule, str]],
        errors: list[Diagnostic],
        inherited: Callable[[], list[Rule]] = list,
    ) -> None:
        self.checker, self.errors = checker, errors
        self.rules = [(rule, unit) for rule, unit in rules if self._well_formed(rule)]
        self._own_rules, self._inherited = {rule for rule, _ in self.rules}, inherited
        self._own, self._built_in = _by_operator(lambda: [rule for rule, _ in self.rules]), _by_operator(inherited)
        self._called: dict[tuple[str, str], Function | None] = {}
        self._open: set[str] = set()
        self.differentiated: set[str] = set()
        self.lowerings: dict[str, tuple[Lowering, Span]] = {}

    def span(self, rule: Rule, index: int = 0, keyword: str = "") -> Span:
        return self.checker.sources[rule.file].argument_span(rule, index, keyword)

    def _well_formed(self, rule: Rule) -> bool:
        found = []
        if not rule.names or not _is_list(rule.names, str):
            found.append((self.span(rule), 'a rule needs the name of an operator, such as "sum.dim_IntList"'))
        if rule.kind in ("spec", "inverse") and rule.closure is None:
            found.append((self.span(rule, 1), "a rule needs a function or a lambda"))
        for name, value in rule.options.items():
            if name not in _OPTIONS:
                found.append((self.span(rule, -1, name), f"there is no option `{name}`{did_you_mean(name, _OPTIONS)}"))
            elif not _OPTIONS[name][1](value):
                found.append((self.span(rule, _OPTIONS[name][0], name), f"`{name}` must be {_OPTIONS[name][2]}"))
        order = rule.options.get("order")
        if (
            not found
            and order is not None
            and (len(order) != rule.options.get("arity") or sorted(order) != list(range(len(order))))
        ):
            message = f"{list(order)} is no permutation; list each of 0 to {rule.options.get('arity', 1) - 1} once"
            found.append((self.span(rule, 3, "order"), message))
        self.errors += [Diagnostic(*one) for one in found]
        return not found

    def check(self) -> list[Lowering]:
        for rule, unit in self.rules:
            for index, name in enumerate(rule.names):
                try:
                    make = functools.partial(self._lowerings, rule, name, unit, self.span(rule, index))
                    for found, gradient in self.checker.recall(make, rule, name, unit):
                        self._add(found, self.span(rule, index))
                        self.differentiated.add(gradient)
                except Rejected as rejected:
                    self.errors += self._softened(rule, name, rejected.diagnostics)
        return [found for found, _ in self.lowerings.values()]

    def _softened(self, rule: Rule, name: str, errors: list[Diagnostic]) -> list[Diagnostic]:
        """A PopTorch script was written for an older PyTorch, so a rule of it that fits nothing today is a warning."""
        if rule.file not in self.checker.scripts or not errors or not all(error.is_misfit for error in errors):
            return errors
        return [Diagnostic(self.span(rule), f"the rule for `{name}` is left out: {errors[0].message}", is_warning=True)]

    def _schemas(self, rule: Rule, name: str, site: Span) -> list[Schema]:
        operator, overload = qualified(name)
        if "schema" in rule.options:
            try:
                return [self.checker.schemas.declared(operator, overload, rule.options["schema"])]
            except ValueError as error:
                raise reject(self.span(rule, -1, "schema"), str(error)) from None
        found = self.checker.schemas.overloads(operator)
        if not found:
            namespace, _, short = operator.partition("::")
            fix = did_you_mean(short, schemas.operator_names(namespace))
            raise reject(
                site,
                f"PyTorch has no operator `{operator}`{fix or '; define it first, or give `schema=`'}",
                is_misfit=True,
            )
        if not overload:
            return [schema for schema in found if not schema.is_out]
        names = [schema.name.partition(".")[2] for schema in found]
        if overload not in names:
            fix = did_you_mean(overload, names) or f"; it has {', '.join(names)}"
            raise reject(site, f"`{operator}` has no overload `{overload}`{fix}")
        return [found[names.index(overload)]]

    def _targets(
        self, name: str, site: Span, trail: tuple[str, ...], indexes: list[_Index]
    ) -> list[tuple[Rule, str, str]]:
        """The rules that a forward to `name` ends at, each with the operator and overload that it was written for."""
        operator, overload = qualified(name)
        for rules in indexes:
            found = []
            for rule, own in rules().get(operator, ()):
                written_for = qualified(own)[1]
                if overload and written_for not in ("", overload):
                    continue
                if rule.kind != "forward":
                    found.append((rule, operator, written_for))
                elif own in trail:
                    cycle = " -> ".join([*trail, own])
                    raise reject(site, f"these forwards form a cycle: {cycle}; give one of them a rule")
                else:
                    found += self._targets(rule.options["other"], site, (*trail, own), indexes)
            if found:
                return found
        known = [own for rule, _ in self.rules for own in rule.names]
        raise reject(site, f"there is no rule for `{name}` to forward to{did_you_mean(name, known)}", is_misfit=True)

    def _attempts(
        self, rule: Rule, name: str, schema: Schema, unit: str, is_called: bool = False
    ) -> Iterator[_Fit | Unfit | Rejected]:
        """Try the rules that `rule` stands for on one overload, until there is a lowering; and so for its inverse."""
        site, overload = self.span(rule, rule.names.index(name)), schema.name.partition(".")[2]
        targets = [(rule, qualified(name)[0], "")]
        if rule.kind == "forward":
            indexes = [self._built_in] if is_called else [self._own, self._built_in]
            targets = self._targets(rule.options["other"], self.span(rule, 1), (name,), indexes)
        for inverse in (False, True) if rule.kind != "forward" or schema.is_view else (False,):
            ranked = [target for target in targets if (target[0].kind == "inverse") == inverse]
            for target, operator, own in sorted(ranked, key=lambda one: (one[2] != overload, one[2] != "")):
                lent = {} if target in self._own_rules else self._built_in_gradients
                known = lent if is_called and lent else ChainMap(self.checker.gradients, lent)
                try:
                    found = self._lowering(lent, target, schema, unit, site)
                except (Unfit, Rejected) as failure:
                    yield failure
                    continue
                names = (schema.name, f"{operator}.{own or overload}", qualified(name)[0], operator)
                keys = (*names, target.closure and target.closure.function)
                if key := None if inverse else next((key for key in keys if key in known), None):
                    found = self._lowering(lent, target, schema, unit, site, known[key])
                yield found, key if isinstance(key, str) else ""
                break

    def _lowering(self, lent: dict[object, Closure], *arguments: Any) -> Lowering:
        outer, self.checker.lent_gradients = self.checker.lent_gradients, lent
        try:
            return lowering(self.checker, *arguments)
        finally:
            self.checker.lent_gradients = outer

    @functools.cached_property
    def _built_in_gradients(self) -> dict[object, Closure]:
        rules = [rule for rule in self._inherited() if rule.kind == "gradient"]
        return {gradient_key(target): rule.closure for rule in rules if rule.closure for target in rule.names}

    def built_in(self, schema: Schema, unit: str) -> Function | None:
        """The built-in lowering of an overload, for a spec to call. A user's run has a copy of it in `unit`."""
        if schema.name in self._open:
            raise Unknown(f"outside the spec language: recursion, through `{schema.name}`")
        if (schema.name, unit) not in self._called:
            self._open.add(schema.name)
            try:
                self._called[schema.name, unit] = self._built_in_function(schema, unit)
            finally:
                self._open.remove(schema.name)
        return self._called[schema.name, unit]

    def _built_in_function(self, schema: Schema, unit: str) -> Function | None:
        operator, overload = qualified(schema.name)
        for rule, name in self._built_in().get(operator, ()):
            if rule.kind != "inverse" and qualified(name)[1] in ("", overload):
                for found in self._attempts(rule, name, schema, self.checker.units.get(rule.file, unit), True):
                    if isinstance(found, tuple) and found[0].name == schema.name:
                        return found[0].function
                    if isinstance(found, Rejected) and not any(one.is_misfit for one in found.diagnostics):
                        raise found
        return None

    def _lowerings(self, rule: Rule, name: str, unit: str, site: Span) -> list[_Fit]:
        unfit: list[str] = []
        failed: list[list[Diagnostic]] = []
        fitted: list[_Fit] = []
        for schema in self._schemas(rule, name, site):
            for found in self._attempts(rule, name, schema, unit):
                if isinstance(found, Unfit):
                    unfit.append(f"\n  {schema.text}: {found}")
                elif isinstance(found, Rejected):
                    failed.append(found.diagnostics)
                else:
                    fitted.append(found)
        # Another overload that fits must not hide an error that no types would mend, as in a branch for this one.
        mistakes = [errors for errors in failed if not any(error.is_misfit for error in errors)]
        if fitted and mistakes and rule.kind != "forward":
            raise Rejected(mistakes[0])
        if not fitted:
            raise (
                Rejected(sorted(failed, key=len)[0])
                if failed
                else reject(site, f"the rule fits no overload{''.join(unfit)}", is_misfit=True)
            )
        return fitted

    def _add(self, found: Lowering, site: Span) -> None:
        _, first = self.lowerings.setdefault(found.name, (found, site))
        if self.lowerings[found.name][0] is not found:
            place = f"{Path(first.file).name}:{first.line}"
            message = f"`{found.name}` has a rule already, at {place}; remove one, or name their overloads"
            self.errors.append(Diagnostic(site, message, is_warning=site.file in self.checker.scripts))
