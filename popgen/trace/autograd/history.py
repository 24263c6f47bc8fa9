"""Remembers which values each value was computed from, as autograd's own graph does.

Autograd tells two tensors apart even where they are equal, but a back end shares equal nodes. So each value that may
need a gradient passes through a mark of its own: a `custom_gradient` node that hands its gradient on unchanged.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from popgen.ir.backend import Backend
from popgen.ir.dtypes import FLOAT
from popgen.ir.graph import Origin, Value
from popgen.pytorch.operators import aten

# How many leading arguments a gradient reaches, for the operators that read only the sizes or the dtype of the others.
_DIFFERENTIABLE = {
    **dict.fromkeys(["detach", "detach_copy", "new_zeros", "new_ones", "new_full", "new_empty"], 0),
    **dict.fromkeys(["zeros_like", "ones_like", "full_like", "empty_like", "new_empty_strided"], 0),
    **dict.fromkeys(["rand_like", "randn_like", "randint_like"], 0),
    **dict.fromkeys(["expand_as", "view_as", "reshape_as", "type_as", "to"], 1),
}
# Each result of these comes from one tensor of a list.
_ONE_FOR_EACH = frozenset({"meshgrid", "broadcast_tensors", "atleast_1d", "atleast_2d", "atleast_3d"})
# The operator in the origin of a write that autograd does not see.
_UNNOTICED = "no_grad"


@dataclass(slots=True, eq=False, repr=False)
class Record:
    """`join` is `if` or `loop` for a value that is one of its parents, and only the run tells which.

    `order` counts the backward passes that the value went through, and `serial` the records before this one.
    """

    parents: list[Value]
    order: int
    serial: int
    join: str = ""


@dataclass(slots=True, eq=False, repr=False)
class _Loop:
    carried: list[Value]
    serial: int
    checks: list[Callable[[_Loop], None]] = field(default_factory=list)


class History:
    """Stands in front of a back end. `leaves` are the values that require a gradient of their own accord."""

    def __init__(self, backend: Backend, origins: list[Origin], once: Callable[[Any], Any]) -> None:
        self._backend, self._origins, self._once = backend, origins, once
        self._differentiating = False
        self._open: list[_Loop | None] = []
        self._outputs: dict[Any, Sequence[Value]] = {}
        self._earlier: dict[Value, Value] = {}
        self._namesakes: dict[Value, list[Value]] = {}
        self.packed: set[Value] = set()  # The items that were copied into a list of dynamic length.
        self.records: dict[Value, Record] = {}
        self.leaves: set[Value] = set()
        self.cut: set[Value] = set()  # Results under `no_grad` that would have a tangent in forward mode.
        self.draws = 0  # How many calls have drawn random numbers.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    # Recording

    def record(self, value: Value, parents: Iterable[Value], join: str = "") -> Value:
        if value not in self.records:
            parents = list(parents)
            self.records[value] = Record(parents, self.order_of(parents), len(self.records), join)
        return value

    def order_of(self, values: Iterable[Value]) -> int:
        return max((self.records[value].order for value in values if value in self.records), default=0)

    def marked(self, value: Value, parents: Iterable[Value]) -> Value:
        """A copy of `value` that no other tensor has."""
        seeds = self._backend.begin_gradient([value])
        (copy,) = self._backend.end_gradient([value], [value], seeds)
        self._backend.set_differentiating(self._differentiating)
        return self.record(self._once(copy), parents)

    def _derive(self, values: Sequence[Value], parents: Iterable[Sequence[Value]], join: str = "") -> None:
        for value, candidates in zip(values, parents, strict=True):
            if value.dtype.category >= FLOAT and any(parent in self.records for parent in candidates):
                self.record(value, candidates, join)

    def note_namesakes(self, value: Value, others: Iterable[Value]) -> None:
        """In some runs, eager PyTorch has one tensor for `value` and for one of `others`."""
        self._namesakes.setdefault(value, []).extend(others)

    # Questions

    def namesakes(self, value: Value) -> set[Value]:
        """The other values that may stand for the same tensor. A variable that a branch or a loop assigns has some."""
        found, pending = {value}, [value]
        while pending:
            record = self.records.get(one := pending.pop())
            new = {*self._namesakes.get(one, ()), *(record.parents if record and record.join else ())} - found
            found |= new
            pending += new
        return found - {value}

    def bypasses(self, outputs: Sequence[Value], source: Value) -> bool:
        """Whether a part of the gradient of the tensor `source` may arrive at one of its namesakes."""
        others = self.namesakes(source)
        return bool(others) and not self.ancestors(outputs, around=source).isdisjoint(others)

    def identity(self, value: Value) -> Value:
        """The value that a tensor had before the writes that autograd did not see."""
        return self._earlier.get(value, value)

    def ancestors(self, values: Iterable[Value], around: Value | None = None) -> set[Value]:
        """The recorded values that a gradient of `values` reaches, these included, without passing `around`."""
        pending = [value for value in values if value in self.records and value is not around]
        found = set(pending)
        while pending:
            for parent in self.records[pending.pop()].parents:
                if parent in self.records and parent not in found and parent is not around:
                    found.add(parent)
                    pending.append(parent)
        return found

    def reaches(self, values: Sequence[Value], sources: Collection[Value], joins: Collection[str]) -> bool | None:
        """Whether a gradient of `values` reaches one of `sources`; None if that depends on one of `joins`."""
        found = self.ancestors(values)
        if found.isdisjoint(sources):
            return False
        records = sorted(((self.records[value], value) for value in found), key=lambda pair: pair[0].serial)
        count = 0 if any(record.join in joins for record, _ in records) else len(found)
        while count != len(found):
            count = len(found)
            for record, value in records:
                needed = all if record.join in joins else any
                if value not in sources and not needed(parent in found for parent in record.parents):
                    found.discard(value)
        return None if found.isdisjoint(values) else True

    def after_loops(self, check: Callable[[_Loop], None]) -> None:
        """Run `check` as each open loop ends. Only then is it known what its carried values depend on."""
        for loop in filter(None, self._open):
            loop.checks.append(check)

    # The back end's methods

    def lower(self, name: str, arguments: Sequence[Any], *args: Any) -> tuple[Any, list[tuple[int, Value]]]:
        result, writes = self._backend.lower(name, arguments, *args)
        if name.startswith("aten::") and aten(name.removeprefix("aten::")).is_random:
            given = dict(zip((one for one, _ in self._backend.lowerings[name].parameters), arguments, strict=True))
            self.draws += given.get("train") is not False and given.get("dropout_p") != 0
        family = name.removeprefix("aten::").partition(".")[0]
        if family in _ONE_FOR_EACH and isinstance(result, list | tuple):
            pairs = zip(result, arguments[0], strict=True)
            return [self.marked(y, [x]) if x in self.records else y for y, x in pairs], writes
        flowing = arguments[: _DIFFERENTIABLE.get(family)]
        items = (item for one in flowing for item in (one if type(one) is list else [one]))
        parents = [item for item in items if isinstance(item, Value) and item in self.records]
        if not parents:
            return result, writes

        def mark(one: Any) -> Any:
            if isinstance(one, list | tuple):
                return type(one)(map(mark, one))
            return self.marked(one, parents) if isinstance(one, Value) and one.dtype.category >= FLOAT else one

        return mark(result), writes

    def tensor(self, scalar: Any, dtype: Any) -> Value:
        value = self._backend.tensor(scalar, dtype)
        is_cast = isinstance(scalar, Value) and scalar in self.records and value is not scalar
        return self.marked(value, [scalar]) if is_cast and dtype.category >= FLOAT else value

    def set_differentiating(self, differentiating: bool) -> None:
        self._differentiating = differentiating
        self._backend.set_differentiating(differentiating)

    def begin_gradient(self, outputs: Sequence[Value]) -> list[Value]:
        self._open.append(None)
        seeds = self._backend.begin_gradient(outputs)
        self._backend.set_differentiating(self._differentiating)
        return [self.record(seed, []) for seed in seeds]

    def end_gradient(
        self, outputs: Sequence[Value], arguments: Sequence[Any], gradients: Sequence[Any], origin: int
    ) -> list[Value]:
        values = self._backend.end_gradient(outputs, arguments, gradients, origin)
        self._open.pop()
        values = list(self._once(values))
        self._backend.set_differentiating(self._differentiating)
        self._derive(values, [list(filter(None, arguments))] * len(values))
        if self._origins[origin].operator == _UNNOTICED:
            self._earlier[values[0]] = self.identity(arguments[0])
            if self.cut and not self.cut.isdisjoint(self.ancestors(outputs)):
                self.cut.add(self.record(values[0], []))
        return values

    def open_graph(self) -> None:
        self._backend.open_graph()
        self._open.append(None)

    def reopen_graph(self, graph: Any) -> None:
        self._backend.reopen_graph(graph)
        self._open.append(None)

    def close_graph(self, outputs: Sequence[Value]) -> Any:
        graph = self._backend.close_graph(outputs)
        self._open.pop()
        self._outputs[graph] = list(outputs)
        return graph

    def join_branches(self, flag: Value, then: Any, otherwise: Any, *args: Any, **kwargs: Any) -> list[Value]:
        values = self._backend.join_branches(flag, then, otherwise, *args, **kwargs)
        self._derive(values, zip(self._outputs[then], self._outputs[otherwise], strict=True), "if")
        return values

    def begin_loop(self, carried: Sequence[Value], *args: Any, **kwargs: Any) -> tuple[Any, list[Value]]:
        index, inner = self._backend.begin_loop(carried, *args, **kwargs)
        self._open.append(_Loop(inner, len(self.records)))
        for value, first in zip(inner, carried, strict=True):
            if value.dtype.category >= FLOAT:
                self.record(value, [first], "loop")
        return index, inner

    def end_loop(
        self,
        count: Any,
        going: Sequence[Value],
        first: Sequence[Value],
        last: Sequence[Value],
        stacked: Sequence[Value] = (),
        origin: int = -1,
        joined: Sequence[tuple[Value, int]] = (),
    ) -> list[Value]:
        loop = self._open[-1]
        assert loop
        for value, after in zip(loop.carried, last, strict=True):
            if value in self.records:
                self.records[value].parents.append(after)
        for check in loop.checks:
            check(loop)
        values = self._backend.end_loop(count, going, first, last, stacked, origin, joined)
        self._open.pop()
        self._derive(values[: len(first)], zip(first, last, strict=True), "loop")
        self._derive(values[len(first) :], [[one] for one in (*stacked, *(piece for piece, _ in joined))])
        return values
