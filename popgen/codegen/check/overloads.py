"""Decides which rule lowers each aten overload."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

from popgen._registry import Closure, Rule
from popgen._spelling import did_you_mean
from popgen.codegen.check.functions import Checker
from popgen.codegen.check.lowerings import Unfit, lowering
from popgen.codegen.diagnostics import Diagnostic, Rejected, Span, reject
from popgen.codegen.tree import Lowering
from popgen.pytorch import schemas
from popgen.pytorch.schemas import Schema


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


def _by_operator(rules: Callable[[], list[Rule]]) -> Callable[[], dict[str, list[tuple[Rule, str]]]]:
    """Each rule with the name that it gives an operator. `rules` is not called until a forward needs it."""

    @functools.cache
    def index() -> dict[str, list[tuple[Rule, str]]]:
        found = defaultdict(list)
        for rule in rules():
            for name in rule.names:
                found[qualified(name)[0]].append((rule, name))
        return found

    return index


class Overloads:
    """`rules` pairs each rule with its unit. `inherited` rules can be forwarded to, and are not emitted."""

    def __init__(
        self,
        checker: Checker,
        rules: list[tuple[Rule, str]],
        errors: list[Diagnostic],
        inherited: Callable[[], list[Rule]] = list,
    ) -> None:
        self.checker, self.errors = checker, errors
        self.rules = [(rule, unit) for rule, unit in rules if self._well_formed(rule)]
        self._named = [_by_operator(lambda: [rule for rule, _ in self.rules]), _by_operator(inherited)]
        self.differentiated: set[object] = set()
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
                    self._register(rule, name, unit, self.span(rule, index))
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
                return [schemas.declared(operator, overload, rule.options["schema"])]
            except ValueError as error:
                raise reject(self.span(rule, -1, "schema"), str(error)) from None
        found = self.checker.overloads(operator)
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

    def _targets(self, name: str, site: Span, trail: tuple[str, ...]) -> list[tuple[Rule, str, str]]:
        """The rules that a forward to `name` ends at, each with the operator and overload that it was written for."""
        operator, overload = qualified(name)
        for rules in self._named:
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
                    found += self._targets(rule.options["other"], site, (*trail, own))
            if found:
                return found
        known = [own for rule, _ in self.rules for own in rule.names]
        raise reject(site, f"there is no rule for `{name}` to forward to{did_you_mean(name, known)}", is_misfit=True)

    def _register(self, rule: Rule, name: str, unit: str, site: Span) -> None:
        candidates = self._schemas(rule, name, site)
        targets = [(rule, qualified(name)[0], "")]
        if rule.kind == "forward":
            targets = self._targets(rule.options["other"], self.span(rule, 1), (name,))
        unfit: list[str] = []
        failed: list[list[Diagnostic]] = []
        fitted = False
        for schema in candidates:
            overload = schema.name.partition(".")[2]
            for inverse in (False, True):
                ranked = [target for target in targets if (target[0].kind == "inverse") == inverse]
                if inverse and rule.kind == "forward" and not schema.is_view:
                    continue
                for target, operator, own in sorted(ranked, key=lambda one: (one[2] != overload, one[2] != "")):
                    try:
                        found = lowering(self.checker, target, schema, unit, site)
                    except Unfit as reason:
                        unfit.append(f"\n  {schema.text}: {reason}")
                    except Rejected as rejected:
                        failed.append(rejected.diagnostics)
                    else:
                        keys = (schema.name, f"{operator}.{own or overload}", qualified(name)[0], operator)
                        if not inverse and (gradient := self._gradient(target, keys)):
                            found = lowering(self.checker, target, schema, unit, site, gradient)
                        self._add(found, site)
                        fitted = True
                        break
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

    def _gradient(self, rule: Rule, names: tuple[str, ...]) -> Closure | None:
        known = self.checker.gradients
        key = next((key for key in (*names, rule.closure and rule.closure.function) if key in known), None)
        self.differentiated.add(key)
        return known.get(key)

    def _add(self, found: Lowering, site: Span) -> None:
        _, first = self.lowerings.setdefault(found.name, (found, site))
        if self.lowerings[found.name][0] is not found:
            place = f"{Path(first.file).name}:{first.line}"
            message = f"`{found.name}` has a rule already, at {place}; remove one, or name their overloads"
            self.errors.append(Diagnostic(site, message, is_warning=site.file in self.checker.scripts))
