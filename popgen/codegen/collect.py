"""Runs spec files to collect their rules."""

from __future__ import annotations

import builtins
import contextlib
import inspect
import traceback
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from popgen.codegen.diagnostics import Diagnostic, Rejected, Span, reject
from popgen.codegen.parse import Sources
from popgen.codegen.registry import CURRENT, Closure, Registry, Rule

_HANDLER = "_handler"


class Collector:
    """Runs each file once, afresh, and resolves relative imports by path, so that `sys.modules` is left alone."""

    def __init__(self, sources: Sources, errors: list[Diagnostic]) -> None:
        self.sources, self.errors = sources, errors
        self.modules: dict[Path, ModuleType | None] = {}
        self._rules: dict[Path, list[Rule]] = {}
        # The files written for PopTorch's popgen, each with the C++ file that it asks for.
        self.scripts: dict[Path, Path] = {}
        self.helpers: dict[FunctionType, Closure] = {}

    def rules(self, path: Path) -> list[Rule]:
        """A file that this one imports lends its functions, not its rules."""
        with contextlib.suppress(Rejected):
            self.run(path)
        return self._rules[path]

    def run(self, path: Path) -> ModuleType:
        if path not in self.modules:
            module = self.modules[path] = ModuleType(path.stem)
            registry = Registry()
            self._rules[path] = registry.rules
            token = CURRENT.set(registry)
            try:
                self._execute(path, module)
                registry.rules.extend(_handlers(module, registry.rules))
                for rule in registry.rules:
                    self._validate(path, rule)
                self.helpers |= registry.helpers
                if registry.output:
                    self.scripts[path] = registry.output
            except Rejected as rejected:
                self.errors.extend(rejected.diagnostics)
                self.modules[path] = None
                registry.rules.clear()
            finally:
                CURRENT.reset(token)
        if (found := self.modules[path]) is None:
            raise Rejected
        return found

    def _validate(self, path: Path, rule: Rule) -> None:
        if rule.file not in self.sources and not Path(rule.file).is_file():
            raise reject(Span(str(path)), "a rule that `exec` or `eval` registers has no source; write it in the file")
        source = self.sources[rule.file]
        if not rule.names:
            raise reject(source.argument_span(rule, 0), f"`@{rule.kind}` needs the name of an operator")

    def _execute(self, path: Path, module: ModuleType) -> None:
        source = self.sources[str(path)]
        if source.calls("generate"):
            module.__name__ = "__main__"  # A script may make that call only when it is the main program.
        vars(module).update(__file__=str(path), __builtins__=vars(builtins) | {"__import__": self._import})
        try:
            exec(compile(source.module, source.file, "exec", dont_inherit=True), vars(module))
        except Rejected:
            raise
        except (Exception, SystemExit) as error:
            span = source.syntax_span(error) if isinstance(error, SyntaxError) else Span(source.file)
            for frame in traceback.extract_tb(error.__traceback__):
                if frame.filename == source.file:
                    span = source.at(frame.lineno, frame.end_lineno, frame.colno, frame.end_colno)
            raise Rejected([Diagnostic(span, f"running the file fails: {type(error).__name__}: {error}")]) from None

    def _import(self, name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> Any:
        if not level:
            # Python runs a module once a process, so rules that it registered would count in the first run only.
            token = CURRENT.set(None)
            try:
                return builtins.__import__(name, scope, local, names)
            finally:
                CURRENT.reset(token)
        target = Path(scope["__file__"]).parents[level - 1].joinpath(*filter(None, name.split(".")))
        if target.is_dir():
            folder = ModuleType(name)
            vars(folder).update({one: self._sibling(target / one) for one in names})
            return folder
        return self._sibling(target)

    def _sibling(self, stem: Path) -> ModuleType:
        path = stem.with_name(f"{stem.name}.py")
        if not path.is_file():
            raise ImportError(f"there is no spec file {path.name} in {path.parent}")
        return self.run(path)


def _handlers(module: ModuleType, rules: list[Rule]) -> list[Rule]:
    """A function called `<operator>_handler` is a rule, unless a decorator has made it one."""
    taken = {rule.closure.function for rule in rules if rule.closure}
    found = []
    for name, function in vars(module).items():
        if not name.endswith(_HANDLER):
            continue
        inner = inspect.unwrap(function)
        if isinstance(inner, FunctionType) and inner.__globals__ is vars(module) and inner not in taken:
            code = inner.__code__
            if inner is not function:
                place = Span(code.co_filename, code.co_firstlineno)
                raise reject(place, f"a rule is read and never run, so `{name}` cannot have this decorator")
            position = (code.co_firstlineno, code.co_firstlineno, 4, 4 + len(name))
            found.append(Rule("spec", [name.removesuffix(_HANDLER)], {}, code.co_filename, position, Closure(function)))
    return found
