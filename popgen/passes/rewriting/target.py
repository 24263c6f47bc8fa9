"""A target as the exporter sees it: the generated tables of its folder, over those of the folders that it extends."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from popgen._fields import Fields
from popgen._paths import TARGETS
from popgen._spelling import did_you_mean
from popgen.errors import PopgenError
from popgen.generated.operators import OPERATORS
from popgen.ir.backend import load_operators
from popgen.ir.dtypes import DType
from popgen.ir.graph import Node
from popgen.ir.signature import BUILDER_OPERATORS
from popgen.passes.rewriting.references import Reference, Rewiring
from popgen.passes.rewriting.steps import STEPS

_ANY_OPERATOR = "*"
_NONE: Mapping[str, Any] = {}


@functools.cache
def _key_of(place: str) -> Any:
    """What to index a node with: its inputs for `0` or `1:`, and else its attributes."""
    return int(place) if place.isdigit() else slice(int(place[:-1]), None) if place[-1] == ":" else place


# The dtypes in which an operator is legal, from one opset on and below another.
Legal = tuple[frozenset[DType], int, int]


class Rule(Fields):
    """One `@rewrite`, for one operator in one stage. `parameters` lists the places of its arguments in a node."""

    package: str
    name: str
    operator: str
    module: str
    function: str
    parameters: str
    stage: str = "legalise"
    on: str = "illegal"
    dtypes: frozenset[DType] | None = None
    priority: int = 0
    group: str = ""
    widen: bool = False

    @property
    def is_ours(self) -> bool:
        return self.package.startswith("popgen.")

    @functools.cached_property
    def call(self) -> Callable[[Any, Node], Any]:
        function = getattr(importlib.import_module(f"{self.package}.{self.module}"), self.function)
        keys = list(map(_key_of, self.parameters.split()))
        return lambda ir, node: function(
            ir, *[node.attributes.get(key) if type(key) is str else node.inputs[key] for key in keys]
        )


class Target(Fields):
    """`packages` hold the generated code of its folders, base first. A step that is a string is a stage of rules."""

    name: str = ""
    title: str = ""
    folders: tuple[Path, ...] = ()
    packages: tuple[str, ...] = ()
    operators: frozenset[str] = frozenset()
    suffix: str = ""
    writer: Reference | None = None
    runner: Reference | None = None
    check: Reference | None = None
    opsets: tuple[int, int] | None = None
    steps: tuple[Reference | str, ...] = ()
    options: Mapping[str, Any] = _NONE
    facts: Mapping[str, Reference] = _NONE
    legal: Mapping[str, Sequence[Legal]] = _NONE
    rules: tuple[Rule, ...] = ()
    skipped: tuple[str, ...] = ()
    cache_option: str = ""
    rounds_inputs: tuple[str, ...] = ()

    def is_legal(self, operator: str, dtype: DType | None, opset: int) -> bool:
        """The builder's own operators and the target's are legal unless they are listed.

        An operator that is no one's is an ONNX operator that the model has named.
        """
        if (rows := self.legal.get(operator)) is None:
            return (
                operator in BUILDER_OPERATORS
                or operator in self.operators
                or (self.writes_onnx and operator not in OPERATORS)
            )
        return any((dtype is None or dtype in dtypes) and since <= opset < before for dtypes, since, before in rows)

    def rules_for(self, stage: str, operator: str) -> list[Rule]:
        """In the order in which they are tried."""
        table = self.stages.get(stage, {})
        return table.get(operator) or table.get(_ANY_OPERATOR, [])

    @functools.cached_property
    def stages(self) -> dict[str, dict[str, list[Rule]]]:
        stages: dict[str, dict[str, list[Rule]]] = {}
        for rule in sorted(self.rules, key=lambda rule: -rule.priority):
            table = stages.setdefault(rule.stage, {_ANY_OPERATOR: []})
            if rule.operator not in table:
                table[rule.operator] = table[_ANY_OPERATOR].copy()
            for rules in table.values() if rule.operator == _ANY_OPERATOR else [table[rule.operator]]:
                rules.append(rule)
        return stages

    @property
    def is_ours(self) -> bool:
        return all(package.startswith("popgen.") for package in self.packages)

    @property
    def writes_onnx(self) -> bool:
        return self.writer is not None and self.writer.text == "onnx"

    @property
    def runs_on_onnxruntime(self) -> bool:
        return self.runner is not None and self.runner.text == "onnxruntime"

    @property
    def groups(self) -> list[str]:
        """The groups of rules that can be turned off."""
        return list(dict.fromkeys(rule.group for rule in self.rules if rule.group))

    def extended(self, package: str, folder: Path | None = None) -> Target:
        """This target under the generated `package` of a folder that extends it, or of spec files."""
        name, operators = folder.name if folder else self.name, self.operators.union(load_operators([package]))
        folders = (*self.folders, folder) if folder else self.folders
        named = self.replace(name=name, folders=folders, packages=(*self.packages, package), operators=operators)
        if not importlib.util.find_spec(f"{package}._target"):
            return named
        module = importlib.import_module(f"{package}._target")
        own = [Rule(package, *row, **options) for *row, options in module.REWRITES]
        inherited = [rule for rule in self.rules if rule.group not in module.TARGET.get("skip", ())]
        target = named.replace(rules=(*own, *inherited), **(named._changes(module.TARGET, folder) if folder else {}))
        if not target.is_ours:
            target._find_mistakes(self, own, folder)
        return target

    def _find_mistakes(self, base: Target, own: list[Rule], folder: Path | None) -> None:
        from popgen.passes.rewriting import mistakes

        steps = list(map(name_of, self.steps))
        stages: dict[tuple[str, str, str], list[str]] = {}
        for rule in own:
            stages.setdefault((rule.name, rule.module, rule.function), []).append(rule.stage)
        for (name, _, _), listed in stages.items():
            mistakes.require_applied(name, listed, steps, base.stages)
        if folder:
            mistakes.require_working_steps(folder, steps, self.stages, self.writes_onnx)
            mistakes.require_groups(folder, self.skipped, [*base.groups, *base.skipped])

    def _changes(self, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        changes: dict[str, Any] = {name: given[name] for name in ("suffix", "opsets", "cache_option") if name in given}
        changes |= {name: Reference(given[name], folder) for name in ("writer", "runner", "check") if name in given}
        if "writer" in given and "runner" not in given and changes["writer"].text != "onnx":
            changes["runner"] = None  # It reads the files of another writer.
        if "steps" in given:
            changes["steps"] = tuple(_step(kind, text, self.folders[place]) for kind, text, place in given["steps"])
        legal = given.get("legal", {})
        facts = {name: Reference(text, folder) for name, text in given.get("facts", {}).items()}
        return changes | {
            "title": given.get("title", "" if legal else self.title),
            "legal": {**self.legal, **legal},
            "facts": {**self.facts, **facts},
            "options": {**self.options, **given.get("options", {})},
            "rounds_inputs": (*self.rounds_inputs, *given.get("rounds_inputs", ())),
            "skipped": (*self.skipped, *given.get("skip", ())),
        }


def name_of(step: Reference | str) -> str:
    """What a `target.yaml` calls a step, or the stage of rules that it is."""
    return step if isinstance(step, str) else next((name for name in STEPS if STEPS[name] == step.text), step.text)


def _step(kind: str, text: str, folder: Path) -> Reference | str:
    if kind == "rules":
        return text
    if kind == "rewire":
        return Rewiring(text, folder)
    if text in STEPS:
        return Reference(STEPS[text], TARGETS / "core")
    if ":" not in text:
        fix = did_you_mean(text, STEPS) or f"; use `file.py:function`, or one of {', '.join(STEPS)}"
        raise PopgenError(f"{folder / 'target.yaml'}: there is no step `{text}`{fix}")
    return Reference(text, folder)


@functools.cache
def built_in(name: str = "default") -> Target:
    """A target that comes with popgen. Its code is generated ahead of time."""
    package = f"popgen.generated.targets.{name}"
    extends = importlib.import_module(f"{package}._target").TARGET.get("extends")
    return (built_in(extends) if extends else Target()).extended(package, TARGETS / name)
