"""Pickles checked functions so that a body is read back only when it is needed, which for most is never."""

from __future__ import annotations

import copyreg
import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, get_args

from popgen.codegen import tree
from popgen.codegen.check.functions import Checker
from popgen.codegen.irdefs import Operator
from popgen.codegen.link import outline
from popgen.codegen.primitives import PRIMITIVES
from popgen.codegen.tree import Function, Primitive

_ROWS = {row.id: row for rows in PRIMITIVES.values() for row in rows}


class _Stored(Function):
    """Until its `body` is first read, it has `pickled` in its place."""

    def __getattr__(self, name: str) -> Any:
        if name != "body":
            raise AttributeError(name)
        assert self.outline
        self.body = _load(self.pickled, _operator=self.operator, _callee=self.outline.callees.__getitem__)
        return self.body


# A pickle calls these for what lies outside it, and `_load` puts the real ones in their place.
def _operator(name: str, is_ours: bool) -> None: ...
def _callee(index: int) -> None: ...
def _function(fields: dict[str, Any]) -> None: ...


def _load(data: bytes | memoryview, **outside: Callable[..., Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return outside[name] if module == __name__ and name in outside else super().find_class(module, name)

    return Unpickler(io.BytesIO(data)).load()


def _dump(value: object, reducers: Mapping[type, Callable[[Any], Any]]) -> bytes:
    file = io.BytesIO()
    pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, **reducers}
    pickler.dump(value)
    return file.getvalue()


def _by_fields(kind: Any) -> Callable[[Any], Any]:
    """Several times as fast as the way in which pickle takes a class with slots apart."""
    fields = attrgetter(*kind.__slots__)
    return (lambda node: (kind, fields(node))) if kind.__slots__[1:] else lambda node: (kind, (fields(node),))


def _row(name: str) -> Primitive:
    return _ROWS[name]


def _primitive(row: Primitive) -> Any:
    return (_row, (row.id,)) if _ROWS.get(row.id) is row else (Primitive, tuple(vars(row).values()))


_NODES = {kind: _by_fields(kind) for kind in get_args(tree.Expr | tree.Stmt)} | {Primitive: _primitive}


def _functions_in(value: object) -> Iterator[Function]:
    if isinstance(value, Function):
        yield value
    elif isinstance(value, tree.Lowering | tree.Rewrite):
        yield value.function
    elif isinstance(value, list | tuple):
        yield from (function for item in value for function in _functions_in(item))


def dumps(used: dict[bytes, Any], stored: dict[bytes, Any], checker: Checker) -> bytes:
    """The results in `used`, and those in `stored` that are functions which they call. None is linked yet."""
    reached = list(dict.fromkeys(function for value in used.values() for function in _functions_in(value)))
    seen = set(reached)
    for function in reached:
        callees = [one for one in dict.fromkeys(outline(function, [], checker.aliases).callees) if one not in seen]
        seen.update(callees)
        reached += callees

    def operator(one: Operator) -> Any:
        is_ours = checker.ours.get(one.name) is one
        return _operator, (one.name if is_ours else next(k for k, v in checker.operators.items() if v is one), is_ours)

    def reduced(function: Function) -> Any:
        fields = {name: value for name, value in vars(function).items() if name not in ("body", "operator")}
        if "pickled" not in fields:
            index = fields["outline"].callees.index
            callees: dict[type, Any] = dict.fromkeys((Function, _Stored), lambda callee: (_callee, (index(callee),)))
            fields["pickled"] = _dump(function.body, {**_NODES, **callees, Operator: operator})
        return _function, (fields,)

    helpers = {key: value for key, value in stored.items() if isinstance(value, Function) and value in seen}
    return _dump(helpers | used, {**_NODES, Function: reduced, _Stored: reduced})


def loads(data: memoryview, checker: Checker) -> dict[bytes, Any]:
    def operator(name: str, is_ours: bool) -> Operator:
        return (checker.ours if is_ours else checker.operators)[name]

    def function(fields: dict[str, Any]) -> Function:
        made = _Stored.__new__(_Stored)
        vars(made).update(fields, operator=operator)
        return made

    found: dict[bytes, Any] = _load(data, _function=function)
    return found
