"""`popgen generate`: parse, check, render, write."""

from __future__ import annotations

import contextlib
import gc
import importlib
import keyword
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from popgen._paths import GENERATED, SPECS
from popgen.codegen import write
from popgen.codegen.check.functions import Checker
from popgen.codegen.check.library import check as check_rules
from popgen.codegen.collect import collect
from popgen.codegen.diagnostics import Diagnostic, raise_all
from popgen.codegen.irdefs import Operator, read_operators
from popgen.codegen.link import link
from popgen.codegen.parse import Sources
from popgen.codegen.registry import Rule
from popgen.codegen.render import Templates
from popgen.codegen.tree import Library
from popgen.errors import PopgenError

LANGUAGES = ("python", "cpp")
_YAML = (".yaml", ".yml")

StrPath = str | os.PathLike[str]


def _files(given: Sequence[StrPath]) -> dict[Path, str]:
    """Each spec or YAML file with its unit, which is its path below the folder that was given."""
    files: dict[Path, str] = {}
    for root in (Path(one).resolve() for one in given):
        found = sorted(path for path in root.rglob("*") if path.suffix in (".py", *_YAML)) if root.is_dir() else [root]
        for path in found:
            parts = path.relative_to(root if root.is_dir() else root.parent).with_suffix("").parts
            names = [re.sub(r"\W", "_", part, flags=re.ASCII) for part in parts]
            unit = "/".join(
                name if name[0].isalpha() and not keyword.iskeyword(name) else f"s_{name}" for name in names
            )
            while unit in ("op", "operators", "table") or any(
                unit == files[p] and p.suffix == path.suffix for p in files
            ):
                unit += "_2"
            files.setdefault(path, unit)
    return files


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """A run makes a million small objects that live to its end. Scanning them, and all of torch, is wasted time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def analyse(specs: Sequence[StrPath] = ()) -> Library:
    """Parse and check spec files, YAML files and folders of them; with none, the built-in ones."""
    files, built_in = _files(specs or [SPECS]), _files([SPECS]) if specs else {}
    errors: list[Diagnostic] = []
    operators: dict[str, Operator] = {}
    for path in built_in | files:
        if path.suffix in _YAML:
            read_operators(path, operators, errors)
    own = [operator for operator in operators.values() if Path(operator.span.file) in files]
    sources = Sources()
    units = {str(path): unit for path, unit in files.items() if path.suffix not in _YAML}
    collected = collect([Path(file) for file in units], sources, errors)
    rules = [(rule, units[str(path)]) for path, found in collected.items() for rule in found]

    def inherited() -> list[Rule]:
        found = collect([path for path in built_in if path.suffix == ".py"], sources, errors)
        return [
            rule for some in found.values() for rule in some if rule.kind in ("spec", "convert", "forward", "inverse")
        ]

    library, patterns = check_rules(Checker(sources, operators, units), rules, own, errors, inherited)
    raise_all(errors)
    link(library, units.values(), patterns)
    return library


@_without_collection()
def generate(
    specs: Sequence[StrPath] = (), out: StrPath | None = None, languages: Sequence[str] = LANGUAGES, check: bool = False
) -> None:
    """Write a folder in `out` for each language. With `check`, write nothing, and fail unless they are up to date."""
    if unknown := [language for language in languages if language not in LANGUAGES]:
        raise PopgenError(f"`{unknown[0]}` is no language of ours; use {' or '.join(LANGUAGES)}")
    library, templates = analyse(specs), Templates()
    root = Path(out or ("generated" if specs else GENERATED))
    emitters = {language: importlib.import_module(f"popgen.codegen.emit_{language}") for language in languages}
    folders = {root / language: emitter.emit(library, templates) for language, emitter in emitters.items()}
    if not check:
        write.write(folders)
    elif found := [line for folder, files in folders.items() for line in write.differences(folder, files)]:
        raise PopgenError("\n".join([*found, "Run `popgen generate`."]))
