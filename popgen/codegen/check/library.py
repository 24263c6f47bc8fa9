"""Checks all the rules of a run."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from types import FunctionType

from popgen._registry import OperatorName, Rule, arity
from popgen._spelling import did_you_mean
from popgen.codegen import tree, types
from popgen.codegen.check import gradients, prelude
from popgen.codegen.check.functions import Checker
from popgen.codegen.check.operations import describe
from popgen.codegen.check.overloads import Overloads, gradient_key
from popgen.codegen.diagnostics import Diagnostic, Rejected, Span, reject
from popgen.codegen.irdefs import Operator
from popgen.codegen.simplify import Pattern, pattern_of
from popgen.codegen.tree import BuilderFunction, Effect, Function, Library
from popgen.codegen.types import SIZE, TENSOR

_OPERATOR_RULES = ("shape_rule", "shortcut", "simplify")


def _builds(function: Function) -> bool:
    return any(
        isinstance(node, tree.Build)
        or (isinstance(node, tree.Apply) and node.primitive.effect is Effect.BUILDS)
        or (isinstance(node, tree.Call) and _builds(node.function))
        for node in tree.walk(function.body)
    )


def _title(rule: Rule) -> str:
    """`gradient(op.relu)` as `relu_gradient`."""
    first = rule.names[0]
    name = first if isinstance(first, str) else getattr(first, "name", None) or getattr(first, "__name__", "")
    return "_".join([*re.findall(r"[^\W_]+", name.removeprefix("aten::")), rule.kind]).lower()


def _operator_rule(checker: Checker, rule: Rule, unit: str, operator: Operator, site: Span) -> Function:
    if rule.closure is None:
        raise reject(site, "a rule needs a function or a lambda")
    count = arity(rule.closure.function)
    if count > len(operator.parameters):
        raise reject(site, f"the rule has {count} parameters, more than {describe(operator)}")
    shapes = operator.result(types.list_of(SIZE))
    result = {"shape_rule": shapes, "shortcut": types.optional(operator.result()), "simplify": TENSOR}[rule.kind]
    function = checker.instance(rule.closure, [one.type for one in operator.parameters[:count]], unit, result)
    if function.result != result:
        raise reject(site, f"for `{operator.name}` the rule must return {result}, not {function.result}")
    if rule.kind == "shape_rule" and checker.recall(lambda: _builds(function), rule, operator.name):
        raise reject(site, "a shape rule cannot build nodes")
    return function


def _pattern(checker: Checker, rule: Rule, unit: str, operator: Operator, site: Span) -> Pattern:
    return pattern_of(operator, _operator_rule(checker, rule, unit, operator, site), site)


def _gradient_sites(
    checker: Checker, rules: list[tuple[Rule, str]], errors: list[Diagnostic]
) -> dict[object, tuple[Span, str]]:
    """Tell the checker of each gradient. Returns the place and the unit of each, by its target."""
    sites: dict[object, tuple[Span, str]] = {}
    for rule, unit in rules:
        for index, target in enumerate(rule.names if rule.kind == "gradient" else ()):
            site = checker.sources[rule.file].argument_span(rule, index)
            key = gradient_key(target)
            if rule.closure is None or not isinstance(target, str | FunctionType | OperatorName):
                errors.append(
                    Diagnostic(
                        site,
                        "write `@gradient(target)` on a function; a target is `op.<name>`, a function or an aten name",
                    )
                )
            elif key in sites:
                errors.append(Diagnostic(site, "this has a gradient already; remove one"))
            else:
                checker.gradients[key], sites[key] = rule.closure, (site, unit)
    return sites


def _operator_gradient(checker: Checker, target: OperatorName, site: Span, unit: str) -> tree.Lowering:
    if target.name not in checker.operators:
        raise reject(site, f"the IR has no operator `{target.name}`{did_you_mean(target.name, checker.operators)}")
    rule = checker.gradients[target]

    def make() -> tree.Lowering:
        return gradients.of_operator(checker.scope(rule, unit, site)[0], rule, checker.operators[target.name])

    found: tree.Lowering = checker.recall(make, target, rule, unit)
    return found


def check(
    checker: Checker,
    rules: list[tuple[Rule, str]],
    own: list[Operator],
    errors: list[Diagnostic],
    inherited: Callable[[], list[Rule]] = list,
) -> tuple[Library, list[Pattern]]:
    """`own` are the operators whose builder functions this run generates."""
    found: dict[tuple[str, str], Function | None] = {}
    patterns: list[Pattern] = []
    checker.lambda_names = {rule.closure.function: _title(rule) for rule, _ in rules if rule.closure}
    checker.runtime_units = {unit for rule, unit in rules if rule.kind == "primitive"}
    sites = _gradient_sites(checker, rules, errors)
    lowering_rules = [
        (rule, unit)
        for rule, unit in rules
        if rule.kind not in (*_OPERATOR_RULES, "gradient", "definition", "primitive", "tabled", "rewrite")
    ]
    overloads = Overloads(checker, lowering_rules, errors, inherited)
    checker.built_in = overloads.built_in
    for rule, unit in rules:
        for index, name in enumerate(map(str, rule.names) if rule.kind in _OPERATOR_RULES else ()):
            site = checker.sources[rule.file].argument_span(rule, index)
            try:
                if rule.kind == "simplify" and rule.file in checker.scripts:
                    # Such a rule only saves nodes, so one that is about PopART's own operators can be left out.
                    with contextlib.suppress(Rejected, KeyError):
                        if name not in checker.definitions[rule.file]:
                            patterns.append(_pattern(checker, rule, unit, checker.operators[name], site))
                    continue
                if name not in checker.operators:
                    raise reject(site, f"the IR has no operator `{name}`{did_you_mean(name, checker.operators)}")
                operator = checker.operators[name]
                key = (rule.kind, operator.name)
                if rule.kind == "simplify":
                    patterns.append(_pattern(checker, rule, unit, operator, site))
                    continue
                if key in found or operator not in own or (rule.kind == "shape_rule" and operator.shape):
                    raise reject(site, f"`{name}` has its `{rule.kind}` from elsewhere; remove this one")
                found[key] = None
                found[key] = _operator_rule(checker, rule, unit, operator, site)
            except Rejected as rejected:
                errors += rejected.diagnostics
    library = Library(prelude=prelude.functions(checker, rules, errors))
    for operator in own:
        if not operator.shape and ("shape_rule", operator.name) not in found:
            errors.append(Diagnostic(operator.span, f"`{operator.name}` needs `shape:` or a `@shape_rule`"))
        shape_rule, shortcut = (found.get((kind, operator.name)) for kind in ("shape_rule", "shortcut"))
        library.builders.append(BuilderFunction(operator, shape_rule, shortcut))
    library.lowerings = overloads.check()
    library.tabled = prelude.tabled(checker, rules, errors)
    library.python_only = {unit for rule, unit in rules if rule.kind == "tabled" or "is_for_python" in rule.options}
    for target, (site, unit) in sites.items():
        try:
            if isinstance(target, OperatorName):
                library.lowerings.append(_operator_gradient(checker, target, site, unit))
            elif isinstance(target, str) and target not in overloads.differentiated and not errors:
                raise reject(site, f"no rule of these specs lowers `{target}`, so it cannot carry this gradient")
        except Rejected as rejected:
            errors += rejected.diagnostics
    return library, patterns
