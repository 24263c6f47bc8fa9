"""Remembers the runs of spec files that cannot be repeated, since PyTorch defines an operator only once a process."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType, ModuleType

from popgen._registry import Registry, left_in
from popgen.codegen.parse import Source, Sources

_USES_LIBRARY = re.compile(r"^[^#\n]*(?:\btorch\.library\b|\bfrom torch import .*\blibrary\b)", re.MULTILINE)
_REPEATED = re.compile("overload name multiple times|Only a single TORCH_LIBRARY|already (?:a kernel|has an? .*) regis")
_KEPT: dict[Path, Run] = {}


@dataclass(eq=False)
class Run:
    """One execution of a file. `imports` are those of the files that it imported by path."""

    source: Source
    module: ModuleType
    registry: Registry = field(default_factory=Registry)
    imports: list[Run] = field(default_factory=list)
    is_done: bool = False  # In a cycle of imports, a run is reached before it ends.

    def reached(self) -> list[Run]:
        found = [self]
        for run in found:
            found += [one for one in dict.fromkeys(run.imports) if one not in found]
        return found


def _uses_library(source: Source) -> bool:
    return "library" in source.text and bool(_USES_LIBRARY.search(source.text))


def keep(run: Run) -> None:
    """A run has ended. What it imports is kept with it, since a gradient knows its function by identity."""
    run.is_done, reached = True, run.reached()
    if any(_uses_library(one.source) for one in reached):
        _KEPT.update({Path(one.source.file): one for one in reached})


def kept(path: Path, sources: Sources) -> Run | None:
    """The earlier run of a file, unless it or a file that it imports has changed."""

    def is_current(run: Run) -> bool:
        file = Path(run.source.file)
        is_kept = run.is_done and _KEPT.get(file) is run
        return is_kept and file.is_file() and sources[run.source.file].text == run.source.text

    run = _KEPT.get(path)
    return run if run and all(map(is_current, run.reached())) else None


def by_python(source: Source) -> Run | None:
    """The run of a file that Python has imported, or is running as the main program."""
    name = Path(source.file).name
    for module in sys.modules.copy().values() if _uses_library(source) else ():
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and file.endswith(name) and os.path.realpath(file) == source.file:
            left = left_in(vars(module)) or Registry()
            is_current = left.code is None or left.code == compile(source.text, source.file, "exec", dont_inherit=True)
            if is_current and (left.output or not source.calls("generate")):
                run = Run(source, module, Registry(left.rules.copy(), left.output, left.helpers))
                _respell(run, file)
                return run
    return None


def _respell(run: Run, spelling: str) -> None:
    """The checker knows a file by its resolved path, where Python may have `./rules.py` or a symbolic link."""
    rules = run.registry.rules
    for rule in rules:
        rule.file = run.source.file if rule.file == spelling else rule.file
    closures = (rule.closure.function for rule in rules if rule.closure)
    for function in (*closures, *run.registry.helpers, *vars(run.module).values()):
        if isinstance(function, FunctionType) and function.__code__.co_filename == spelling != run.source.file:
            function.__code__ = function.__code__.replace(co_filename=run.source.file)


def advice(error: BaseException) -> str:
    if not _REPEATED.search(str(error)):
        return ""
    return "\nIf an earlier version of this file made the registration, start Python again."
