"""Finds the syntax of a spec file's rules."""

from __future__ import annotations

import ast
import functools
import marshal
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, TypeVar, cast

from popgen._registry import Rule
from popgen.codegen.diagnostics import Span, reject

MAX_BYTES = 2 * 2**20
MAX_DEPTH = 100

Definition = ast.FunctionDef | ast.Lambda
_Position = tuple[int | None, ...]
_Method = TypeVar("_Method", bound=Callable[..., Any])

_CHAINS = frozenset({ast.BoolOp, ast.JoinedStr, ast.List, ast.Tuple, ast.Compare})
# The fields of each kind of syntax that can hold expressions or statements.
_BRANCHES = {
    kind: [name for name in kind._fields if name not in ("ctx", "op", "ops", "attr", "id", "type_comment")]
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST) and not issubclass(kind, ast.Constant)
}


def read_text(path: Path) -> str:
    """A spec or YAML file, whatever its line ends, with or without a byte-order mark."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise reject(Span(str(path)), "the file is larger than 2 MB, which is the limit")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise reject(Span(str(path)), f"cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise reject(Span(str(path), line), "the file is not UTF-8; save it as UTF-8") from None


def _fact(method: _Method) -> _Method:
    """The answer depends only on the file's text, so a later run can have it without parsing."""

    @functools.wraps(method)
    def remembered(source: Source, *arguments: Any) -> Any:
        if (key := (method.__name__, *arguments)) not in source.facts:
            source.parse()
            source.facts[key] = method(source, *arguments)
        return source.facts[key]

    return cast(_Method, remembered)


class Source:
    """A spec file. `earlier` is a text that it once had, with the facts about that."""

    def __init__(self, path: Path, earlier: tuple[str, Mapping[Any, Any]] | None = None) -> None:
        self.file, self.text = str(path), read_text(path)
        self.lines = self.text.split("\n")
        self.facts = dict(earlier[1]) if earlier and earlier[0] == self.text else {}
        self._module: ast.Module | None = None
        self._definitions: dict[int, list[Definition]] = defaultdict(list)
        self._calls: dict[_Position, ast.Call] = {}
        if not self.facts:
            self.parse()

    def parse(self) -> ast.Module:
        if self._module is None:
            try:
                self._module = ast.parse(self.text, self.file)
            except SyntaxError as error:
                raise reject(self.syntax_span(error), error.msg) from None
            except (RecursionError, MemoryError, ValueError) as error:
                cause = str(error) if isinstance(error, ValueError) else f"the code is nested deeper than {MAX_DEPTH}"
                raise reject(Span(self.file), cause) from None
            self._index(self._module.body)
        return self._module

    def code(self) -> CodeType:
        return cast(CodeType, marshal.loads(self._compiled()))

    @_fact
    def _compiled(self) -> bytes:
        return marshal.dumps(compile(self.parse(), self.file, "exec", dont_inherit=True))

    def _index(self, level: list[Any]) -> None:
        """Go through the syntax a level at a time."""
        for _ in range(MAX_DEPTH):
            below: list[Any] = []
            for node in level:
                kind = type(node)
                if kind in _CHAINS and _chain_length(node) > MAX_DEPTH:
                    raise reject(self.span(node), f"this joins more than {MAX_DEPTH} parts, which is the limit")
                if kind is ast.Call:
                    self._calls[node.lineno, node.end_lineno, node.col_offset, node.end_col_offset] = node
                elif kind is ast.Lambda:
                    self._definitions[node.lineno].append(node)
                elif kind is ast.FunctionDef:
                    self._definitions[min([node.lineno, *(one.lineno for one in node.decorator_list)])].append(node)
                for name in _BRANCHES.get(kind, ()):
                    part = getattr(node, name)
                    below += part if type(part) is list else (part,)
            level = below
        for node in (inner for part in level if isinstance(part, ast.AST) for inner in ast.walk(part)):
            if isinstance(node, ast.expr | ast.stmt):
                raise reject(self.span(node), f"the code is nested deeper than {MAX_DEPTH}, which is the limit")

    def _line(self, line: int) -> str:
        return self.lines[line - 1] if 0 < line <= len(self.lines) else ""

    def syntax_span(self, error: SyntaxError) -> Span:
        line, start = error.lineno or 1, max((error.offset or 1) - 1, 0)
        return Span(self.file, line, start, start + 1, self._line(line))

    def at(self, line: int | None, last: int | None, start: int | None, end: int | None) -> Span:
        """Python counts columns in bytes."""
        text = self._line(line or 1)
        first, final = start or 0, len(text) if end is None else end
        if not text.isascii():
            first, final = (len(text.encode()[:offset].decode(errors="ignore")) for offset in (first, end))
        return Span(self.file, line or 1, first, final if line == last else len(text), text)

    def span(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> Span:
        return self.at(node.lineno, node.end_lineno, node.col_offset, node.end_col_offset)

    def argument_span(self, rule: Rule, index: int, keyword: str = "") -> Span:
        """An argument of the call that registered `rule`, or else the whole call."""
        return self._argument_span(rule.position, index, keyword)

    @_fact
    def _argument_span(self, position: _Position, index: int, keyword: str) -> Span:
        if call := self._calls.get(position):
            for given in call.keywords:
                if given.arg == keyword:
                    return self.span(given.value)
            if 0 <= index < len(call.args):
                return self.span(call.args[index])
        return self.at(*position)

    @_fact
    def calls(self, name: str) -> bool:
        return any(getattr(call.func, "id", getattr(call.func, "attr", "")) == name for call in self._calls.values())

    def definition(self, function: FunctionType) -> Definition:
        self.parse()
        code = function.__code__
        found = self._definitions[code.co_firstlineno]
        found = [one for one in found if isinstance(one, ast.Lambda) == (code.co_name == "<lambda>")]
        if len(found) > 1:
            starts = [(line, start) for line, _, start, end in code.co_positions() if start or end]
            found = [one for one in found if all(_contains(one, *start) for start in starts)][-1:]
        if not found:
            raise reject(self.at(code.co_firstlineno, None, 0, None), f"cannot find the source of `{code.co_name}`")
        return found[0]

    def text_of(self, function: FunctionType) -> tuple[str, object]:
        """The lines that define a function, and what tells it from others that start on the same line."""
        code = function.__code__
        text = "\n".join(self.lines[code.co_firstlineno - 1 : self._last_line(code.co_firstlineno)])
        return text, code.co_linetable if code.co_name == "<lambda>" else None

    @_fact
    def _last_line(self, first: int) -> int:
        return max((one.end_lineno or 0 for one in self._definitions[first]), default=len(self.lines))

    def quote(self, rule: Rule) -> str:
        """The registration of `rule`, as its author wrote it."""
        return self._quote(rule.position)

    @_fact
    def _quote(self, position: _Position) -> str:
        line, last, start, end = position
        if position not in self._calls or not line:
            return ""
        lines = [text.encode() for text in self.lines[line - 1 : last]]
        lines[-1] = lines[-1][:end]
        text = " ".join(b" ".join(lines)[start:].decode().split())
        return text if len(text) <= 110 else f"{text[:106]} ..."


def _chain_length(node: ast.expr) -> int:
    """The parts of syntax that is flat in Python, and nested once it is checked."""
    if isinstance(node, ast.BoolOp | ast.JoinedStr):
        return len(node.values)
    if isinstance(node, ast.List | ast.Tuple) and any(isinstance(item, ast.Starred) for item in node.elts):
        return len(node.elts)
    return len(node.ops) if isinstance(node, ast.Compare) else 0


def _contains(node: Definition, line: int | None, column: int | None) -> bool:
    place = (line or 0, column or 0)
    return (node.lineno, node.col_offset) <= place < (node.end_lineno or 0, node.end_col_offset or 0)


def body_of(definition: Definition) -> list[ast.stmt]:
    if isinstance(definition, ast.Lambda):
        return [ast.copy_location(ast.Return(definition.body), definition.body)]
    return definition.body


class Sources(dict[str, Source]):
    """Each file is read once. `earlier` is what `facts` gave in another run."""

    def __init__(self, earlier: Mapping[str, tuple[str, Mapping[Any, Any]]] | None = None) -> None:
        self._earlier = earlier or {}

    def __missing__(self, file: str) -> Source:
        source = self[file] = Source(Path(file), self._earlier.get(file))
        return source

    def facts(self) -> dict[str, tuple[str, Mapping[Any, Any]]]:
        return {file: (source.text, source.facts) for file, source in self.items()}

    def has_learned(self) -> bool:
        return self.facts() != self._earlier
