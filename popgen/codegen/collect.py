"""Runs spec files to collect their rules."""

from __future__ import annotations

import ast
import builtins
import contextlib
import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType

from popgen._registry import CURRENT, Closure, OperatorName, Rule
from popgen.codegen import runs
from popgen.codegen.diagnostics import Diagnostic, Rejected, Span, reject
from popgen.codegen.imports import Importer
from popgen.codegen.parse import Source, Sources
from popgen.codegen.runs import Run

_HANDLER = "_handler"


class Collector:
    """Runs each file once, and afresh where it can. `units` are the files that were asked for.

    `shared` are the runs of other collectors with the same `sources`, which this one adds to.
    """

    def __init__(
        self, sources: Sources, errors: list[Diagnostic], units: Mapping[Path, str], shared: dict[Path, Run]
    ) -> None:
        self.sources, self.errors, self._units, self._shared = sources, errors, units, shared
        folders = (folder for path, unit in units.items() for folder in (path.parent, path.parents[unit.count("/")]))
        self.importer = Importer(self._imported, folders)
        self._runs: dict[Path, Run | None] = {}
        self._open: list[Run] = []
        # The files written for PopTorch's popgen, each with the C++ file that it asks for.
        self.scripts: dict[Path, Path] = {}
        self.helpers: dict[FunctionType, Closure] = {}

    def rules(self, path: Path) -> list[Rule]:
        """A file that this one imports lends its functions, not its rules."""
        try:
            return self._run(path).registry.rules
        except Rejected:
            return []

    def _imported(self, path: Path) -> ModuleType:
        run = self._run(path)
        if self._open:
            self._open[-1].imports.append(run)
        return run.module

    def _run(self, path: Path) -> Run:
        if path not in self._runs:
            try:
                self._shared[path] = self._shared.get(path) or runs.kept(path, self.sources) or self._new_run(path)
                for run in self._shared[path].reached():
                    file = Path(run.source.file)
                    self._runs.setdefault(file, run)
                    self.helpers |= run.registry.helpers
                    if run.registry.output:
                        self.scripts[file] = run.registry.output
            except Rejected as rejected:
                self.errors.extend(rejected.diagnostics)
                self._runs[path] = None
        if (found := self._runs[path]) is None:
            raise Rejected
        return found

    def _new_run(self, path: Path) -> Run:
        source = self.sources[str(path)]
        if (run := runs.by_python(source)) is None:
            run = self._runs[path] = Run(source, ModuleType(path.stem))
            # A script may call `generate` only when it is the main program.
            if path in self._units and source.calls("generate"):
                run.module.__name__ = "__main__"
            self._execute(run)
        rules = run.registry.rules
        rules += _handlers(source, run.module, rules)
        for rule in rules:
            self._validate(path, rule)
        runs.keep(run)
        return run

    def _validate(self, path: Path, rule: Rule) -> None:
        if rule.file not in self.sources and not Path(rule.file).is_file():
            raise reject(Span(str(path)), "a rule that `exec` or `eval` registers has no source; write it in the file")
        source = self.sources[rule.file]
        if not rule.names:
            raise reject(source.argument_span(rule, 0), f"`@{rule.kind}` needs the name of an operator")

    def _execute(self, run: Run) -> None:
        source, module = run.source, run.module
        vars(module).update(__file__=source.file, __builtins__=vars(builtins) | {"__import__": self.importer})
        token = CURRENT.set(run.registry)
        self._open.append(run)
        try:
            with _findable(module) if "dataclass" in source.text else contextlib.nullcontext():
                exec(source.code(), vars(module))
        except Rejected:
            raise
        except (Exception, SystemExit) as error:
            span = source.syntax_span(error) if isinstance(error, SyntaxError) else Span(source.file)
            for frame in traceback.extract_tb(error.__traceback__):
                if frame.filename == source.file:
                    span = source.at(frame.lineno, frame.end_lineno, frame.colno, frame.end_colno)
            message = f"running the file fails: {type(error).__name__}: {error}{runs.advice(error)}"
            raise Rejected([Diagnostic(span, message)]) from None
        finally:
            self._open.pop()
            CURRENT.reset(token)


@contextlib.contextmanager
def _findable(module: ModuleType) -> Iterator[None]:
    """`dataclasses` looks up the module of a class in `sys.modules`, so it stays there a while, under a unique name."""
    if module.__name__ == "__main__":
        yield
        return
    name = module.__name__ = f"{module.__name__}_{id(module):x}"
    sys.modules[name] = module
    try:
        yield
    finally:
        del sys.modules[name]


def _handlers(source: Source, module: ModuleType, rules: list[Rule]) -> list[Rule]:
    """A function called `<operator>_handler` is a rule, unless a decorator has made it one."""
    taken = {rule.closure.function for rule in rules if rule.closure}
    found = []
    for name, function in vars(module).items():
        if not name.endswith(_HANDLER):
            continue
        if isinstance(function, OperatorName):
            stores = (one for one in ast.walk(source.parse()) if isinstance(one, ast.Name) and one.id == name)
            if node := next(stores, None):
                at = (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset)
                found.append(
                    Rule("convert", [name.removesuffix(_HANDLER)], {"operator": function.name}, source.file, at)
                )
        inner = inspect.unwrap(function)
        if isinstance(inner, FunctionType) and inner.__globals__ is vars(module) and inner not in taken:
            code = inner.__code__
            if inner is not function:
                place = Span(code.co_filename, code.co_firstlineno)
                raise reject(place, f"a rule is read and never run, so `{name}` cannot have this decorator")
            position = (code.co_firstlineno, code.co_firstlineno, 4, 4 + len(name))
            found.append(Rule("spec", [name.removesuffix(_HANDLER)], {}, code.co_filename, position, Closure(function)))
    return found
