"""The graph that is being built by hand."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from popgen.errors import PopgenError
from popgen.ir import graph as core
from popgen.ir.builder import Builder
from popgen.ir.sizes import Size

UPDATED = ".updated"
_OPEN: ContextVar[tuple[Graph, ...]] = ContextVar("graphs", default=())
_SCOPES: ContextVar[tuple[str, ...]] = ContextVar("scopes", default=())
_PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]


class BuildError(PopgenError, ValueError):
    """A call of the builder is wrong."""


class Owner:
    """What the graphs of one `Ir` share: its program, its variables and the names that are taken."""

    _variables: dict[str, Any]

    def __init__(self) -> None:
        self._program = core.Program()
        self._names: set[str] = set()
        self.main_graph = Graph(self, "main", self._program.graph)

    def _unique(self, stem: str) -> str:
        name, count = stem, 0
        while name in self._names:
            count += 1
            name = f"{stem}_{count}"
        self._names.add(name)
        return name

    def _claim(self, name: str | None, default: str) -> str:
        if name and (scoped(name) in self._names or name.endswith(UPDATED)):
            raise BuildError(f"The name `{scoped(name)}` is taken.")
        return self._unique(scoped(name or default))


class Graph:
    """The main graph of an `Ir`, or a subgraph that can be called many times. `with graph:` makes it current."""

    def __init__(self, ir: Owner, name: str, body: core.Graph) -> None:
        self.ir, self.name, self._body = ir, name, body
        self._builder = Builder(ir._program)
        self._builder.graph = body
        self._symbols: dict[object, Size] = {}

    def __enter__(self) -> Graph:
        _OPEN.set((*_OPEN.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        _OPEN.set(_OPEN.get()[:-1])

    def __repr__(self) -> str:
        return f"Graph({self.name}: {len(self._body.inputs)} inputs, {len(self._body.outputs)} outputs)"

    def _symbol(self, key: object) -> Size:
        """The dynamic size that `key` names within this graph."""
        if key not in self._symbols:
            self._symbols[key] = self.ir._program.sizes.symbol(key if isinstance(key, str) else "")
        return self._symbols[key]


def current() -> Graph:
    if not _OPEN.get():
        raise BuildError("There is no current graph. Build inside `with program.main_graph:`.")
    return _OPEN.get()[-1]


def builder_for(operator: str) -> Builder:
    """The current graph's builder, set to record the user's line on the nodes that it makes next."""
    builder, frame = current()._builder, sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    code, origins = frame.f_code, builder.program.origins
    origins.append(core.Origin(operator, "/".join(_SCOPES.get()), code.co_filename, frame.f_lineno, code.co_qualname))
    builder.origin = len(origins) - 1
    return builder


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[None]:
    """Prefix the names of the tensors made inside with `name/`, and record it on their nodes."""
    token = _SCOPES.set((*_SCOPES.get(), name))
    try:
        yield
    finally:
        _SCOPES.reset(token)


def scoped(name: str) -> str:
    return "/".join((*_SCOPES.get(), name))
