"""Parses and checks the files of a run."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from popgen._paths import SPECS, TARGETS
from popgen._registry import Rule
from popgen.codegen.check.functions import Checker
from popgen.codegen.check.library import check
from popgen.codegen.check.rewrites import rewrites
from popgen.codegen.collect import Collector
from popgen.codegen.diagnostics import Diagnostic, Rejected, Span, raise_all
from popgen.codegen.inputs import TARGET_FILE, StrPath, has_target_file, is_yaml, target_folder, units_of
from popgen.codegen.irdefs import Operator, read_operators
from popgen.codegen.link import link
from popgen.codegen.memory import Memory
from popgen.codegen.parse import Sources
from popgen.codegen.targetdefs import read_target
from popgen.codegen.tree import Library

_LOWERINGS = ("spec", "convert", "forward", "inverse")


@dataclass
class Analysis:
    """`files` are all that was read. `outputs` has the C++ file that each PopTorch script names."""

    library: Library
    files: list[Path]
    outputs: dict[Path, Path]


def _read(files: dict[Path, str], errors: list[Diagnostic]) -> dict[str, Operator]:
    operators: dict[str, Operator] = {}
    for path in files:
        if is_yaml(path):
            read_operators(path, operators, errors)
    return operators


@functools.cache
def _built_in() -> tuple[dict[Path, str], dict[str, Operator]]:
    """Read once for all the runs on users' files."""
    errors: list[Diagnostic] = []
    files = units_of([SPECS])
    operators = _read(files, errors)
    raise_all(errors)
    return files, operators


def built_in_operators() -> dict[str, Operator]:
    return _built_in()[1]


def _foreign(operator: Operator, ours: dict[str, Operator]) -> Operator:
    """A target's operator never passes for one of ours, and always has a name to be written under."""
    signature = operator.signature
    if not signature.onnx:
        signature = signature._replace(onnx=signature.name, domain=signature.domain or "custom")
    if signature.name in (*ours, "loop", "check", "size_tensor", "custom_gradient"):
        signature = signature._replace(name=f"target_{signature.name}")
    return dataclasses.replace(operator, signature=signature)


def analyse(
    specs: Sequence[StrPath] = (),
    target: StrPath | None = None,
    target_rules: bool = True,
    is_observed: bool = False,
    memory: Memory | None = None,
    bases: Sequence[Library] = (),
) -> Analysis:
    """Check spec files, YAML files and folders of them, and a target's; with neither, the built-in ones.

    Without `target_rules`, the target lends its operators only, so that the specs can replace its lowerings.
    So do the targets that it extends. With `is_observed`, the code records which way each of its conditions goes.
    `memory` is for our own specs and targets, and so are `bases`, whose functions the code calls instead of copies.
    A user's package has its own copies, since the names of ours change between releases.
    """
    errors: list[Diagnostic] = []
    definition = read_target(target_folder(target) if target else TARGETS / "default")
    lenders = [one.folder for one in definition.chain()[:-1] if target and any(map(is_yaml, units_of([one.folder])))]
    given = [*lenders, *([definition.folder] if target else []), *specs] or [SPECS]
    if [Path(one).resolve() for one in given] == [SPECS.resolve()]:
        _built_in.cache_clear()  # They may be what has changed.
        built_in, ours = files, own = _built_in()
    else:
        (built_in, ours), files = _built_in(), units_of(given)
        own = {name: _foreign(operator, ours) for name, operator in _read(files, errors).items()}
    sources = memory.sources if memory else Sources()
    collector = Collector(sources, errors, files, memory.runs if memory else {})
    units = {str(path): unit for path, unit in files.items() if not is_yaml(path)}
    rules = [(rule, unit) for file, unit in units.items() for rule in collector.rules(Path(file))]
    if specs and not (rules or own):
        errors.append(Diagnostic(Span(str(specs[0])), "these specs have no rule and no operator", is_warning=True))
    lent = {str(path) for path in units_of([*lenders, *([definition.folder] if target and not target_rules else [])])}
    rules = [one for one in rules if one[0].file not in lent or one[0].kind not in (*_LOWERINGS, "rewrite")]
    # The rewrites of a target need its steps and options, so they stay out where its folder is given as specs.
    apart = {str(path) for path in units_of([one for one in specs if has_target_file(Path(one))])}
    rules = [one for one in rules if one[0].file not in apart or one[0].kind != "rewrite"]
    checker = Checker(sources, ours, own, units, collector.helpers)
    checker.is_observed = is_observed
    checker.define([rule for rule, _ in rules], set(units), errors)
    checker.scripts = {str(path) for path in collector.scripts}
    if checker.scripts:
        popart = [rule for path in units_of([TARGETS / "popart"]) for rule in collector.rules(path)]
        checker.define(popart, checker.scripts, errors)

    @functools.cache
    def inherited() -> list[Rule]:
        found = (rule for path in built_in if path.suffix == ".py" for rule in collector.rules(path))
        return [rule for rule in found if rule.kind in (*_LOWERINGS, "gradient")]

    described = [one.folder / TARGET_FILE for one in definition.chain() if has_target_file(one.folder)]
    defining = [*described, *filter(is_yaml, built_in | files)]
    name = definition.folder.name if target else SPECS.name
    serving = memory.serving(name, checker, [rule for rule, _ in rules], defining) if memory else nullcontext()
    with serving as texts:
        library, patterns = check(checker, rules, list(own.values()), errors, inherited)
        rewriting = [one for one in rules if one[0].kind == "rewrite"]
        library.rewrites = rewrites(checker, rewriting, definition, errors)
    library.recall = texts or library.recall
    if target and target_rules and (definition.is_built_in or definition.folder / TARGET_FILE in described):
        try:
            library.target = definition.table(ours, {name: operator.name for name, operator in own.items()})
        except Rejected as rejected:
            errors += rejected.diagnostics
    raise_all(error for error in errors if not error.is_warning)
    for warning in sorted(set(errors)):
        warnings.warn_explicit(warning.message, UserWarning, warning.span.file, warning.span.line)
    link(library, units.values(), patterns, bases)
    read = {
        *files,
        *described,
        *(path for path in built_in if is_yaml(path)),
        *map(Path, sources),
        *collector.importer.left_to_python(),
    }
    return Analysis(library, sorted(read), collector.scripts)
