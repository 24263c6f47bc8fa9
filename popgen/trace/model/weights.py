"""Real tensors that the model reads, stored once each as weights or constants."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import numpy
import torch

from popgen.ir.graph import Program
from popgen.pytorch.dtypes import IR_TYPES
from popgen.pytorch.private import eagerly
from popgen.trace.constants import Recipe
from popgen.trace.errors import Fix
from popgen.trace.places import Place, order_of
from popgen.trace.tensor import Traced
from popgen.trace.tracer import Tracer

# An unnamed tensor up to this many elements is a constant of the builder, which specs can read and fold.
_SMALL = 64


class Stored:
    """`name` is empty for a constant. `place` and `value` are those at the start of the trace.

    Most weights are only ever read by operators, and never get a stand-in.
    """

    __slots__ = ("name", "named", "place", "real", "tied", "traced", "value")

    def __init__(self, name: str, real: torch.Tensor, place: Place, named: bool) -> None:
        self.name, self.real, self.place, self.value = name, real, place, place.value
        self.named, self.tied = named, False
        self.traced: Traced | None = None

    @property
    def present_place(self) -> Place:
        """It differs from `place` once the model has given the tensor other data."""
        return self.place if self.traced is None else self.traced.place


def is_storable(tensor: torch.Tensor) -> bool:
    is_dense = _is_plain(type(tensor)) and tensor.layout is torch.strided and not tensor.is_nested
    return is_dense and tensor.dtype in IR_TYPES


@lru_cache(maxsize=256)
def _is_plain(kind: Any) -> bool:
    is_lazy = issubclass(kind, torch.nn.UninitializedParameter | torch.nn.UninitializedBuffer)
    return kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__ and not is_lazy


class Weights:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.stored: list[Stored] = []
        self.taken: set[str] = set()
        # For each name of a tensor, the name that it is stored under.
        self.keys: dict[str, str] = {}
        # The `id` of each tensor that changes from run to run, so that nothing may be decided from its value.
        self.changing: set[int] = set()
        # For the family of each tensor that NumPy owns: its memory, and the copy that the graph has.
        self.borrowed: dict[int, tuple[Any, Any]] = {}
        # By `id`, each quantised tensor and packed layer, with the stand-ins for its parts.
        self.unpacked: dict[int, tuple[Any, Any]] = {}
        self._found: dict[Any, Stored] = {}
        self._alive: list[tuple[torch.Tensor, type]] = []  # Each with its class.

    def add(self, tensors: Iterable[tuple[torch.Tensor, str, bool]]) -> None:
        """Store tensors. Each comes with its name, and with whether it counts as tied if it has another name too."""
        with eagerly():
            for tensor, name, ties in tensors:
                stored = self._found.get(id(tensor)) or self._by_memory(tensor, name)
                stored.tied = stored.tied or bool(ties and name and name != stored.name)
                if name and stored.named:
                    self.keys[name] = stored.name

    def lift(self, tensor: torch.Tensor, name: str = "", tie: bool = True) -> Traced:
        """The one stand-in for a real tensor, and for all others with the same memory and layout."""
        if name or id(tensor) not in self._found:
            self.add([(tensor, name, tie)])
        return self._stand_in(self._found[id(tensor)])

    def place(self, tensor: torch.Tensor) -> Place:
        stored = self._found.get(id(tensor))
        return stored.present_place if stored else self.lift(tensor).place

    def find(self, tensor: torch.Tensor) -> Traced | None:
        """The stand-in of a real tensor, if that is stored already."""
        stored = self._found.get(id(tensor))
        return self._stand_in(stored) if stored else None

    def stands_for(self, stand_in: Traced, tensor: Any) -> bool:
        stored = self._found.get(id(tensor))
        return stored is not None and stored.traced is stand_in

    def _stand_in(self, stored: Stored) -> Traced:
        if stored.traced is None:
            with eagerly():
                stored.traced = self._tracer.wrap(stored.place)
        return stored.traced

    def _by_memory(self, tensor: torch.Tensor, name: str) -> Stored:
        if not is_storable(tensor):
            lazy = torch.nn.parameter.is_lazy(tensor)
            raise self._tracer.refuse(
                f"a {type(tensor).__name__} of dtype {tensor.dtype} and layout {tensor.layout} cannot be stored in a "
                "graph.",
                "Run the model once before exporting it." if lazy else "Give the model an ordinary dense tensor.",
                Fix.TENSOR,
            )
        address = tensor.data_ptr() or id(tensor)
        key: tuple[Any, ...] = (address, tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg())
        # Autograd tells tensors apart by identity, even where they share memory.
        key += (id(tensor),) if self._tracer.differentiating and tensor.requires_grad else ()
        stored = self._found.get(key) or self._store(tensor, name, self._tracer.main)
        self._found[key] = self._found[id(tensor)] = stored
        self._alive.append((tensor, type(tensor)))
        return stored

    def restore_classes(self) -> None:
        for tensor, kind in self._alive:
            if type(tensor) is not kind:
                tensor.__class__ = kind

    def is_changed(self, tensor: torch.Tensor) -> bool:
        """Whether the model has written to a real tensor, or given it other data."""
        stored = self._found.get(id(tensor))
        return stored is not None and (stored.place.memory.writes > 0 or stored.present_place is not stored.place)

    def constant(self, tensor: torch.Tensor) -> Traced:
        """A tensor that the model has just made. NumPy may still change its memory, so it is copied."""
        with eagerly():
            if not is_storable(tensor):
                return self.lift(tensor)
            stored = self._store(tensor.detach().clone(), "", self._tracer.scope)
            if not tensor.untyped_storage().resizable():
                self.borrowed[id(stored.place.memory)] = array_of(tensor), array_of(stored.real)
            return self._stand_in(stored)

    def check_borrowed(self, place: Place) -> None:
        arrays = self.borrowed.get(id(place.memory))
        if arrays and not numpy.array_equal(*arrays, equal_nan=True):
            raise self._tracer.refuse(
                "this reads a tensor whose NumPy array has changed since the tensor was made.",
                "Fill the array before `torch.from_numpy`, or write to the tensor.",
                Fix.MEMORY,
            )

    def _store(self, tensor: torch.Tensor, name: str, scope: Any) -> Stored:
        tracer, dtype, shape = self._tracer, IR_TYPES[tensor.dtype], list(tensor.shape)
        named = bool(name)
        is_small = not named and tensor.numel() <= _SMALL and not tensor.requires_grad
        if is_small and not tensor.is_meta and tensor.dtype != torch.uint64:
            value = tracer.backend.constant(tensor.flatten().tolist(), dtype, shape)
        else:
            name = self.unique(name or "constant")
            value = tracer.backend.weight(name, dtype, shape)
        place = Place(value, scope)
        place.order = None if tensor.storage_offset() else order_of(tensor)
        place.recipe = None if tensor.is_meta or id(tensor) in self.changing else Recipe(_on_cpu, [tensor])
        self.stored.append(stored := Stored(name, tensor, place, named))
        if tensor.requires_grad:
            tracer.autograd.declare(value, lambda: self._stand_in(stored), tensor)
        return stored

    def unique(self, name: str) -> str:
        """Claim a name among those of weights, inputs and outputs."""
        free, count = name, 0
        while free in self.taken:
            count = count + 1 if count else max(1, len(self.taken) * (name == "constant"))
            free = f"{name}_{count}"
        self.taken.add(free)
        return free

    def note_changes(self, names: Collection[str]) -> bool:
        """Count the weights of these names as changing. Whether that is news."""
        new = {id(stored.real) for stored in self.stored if stored.name in names} - self.changing
        self.changing |= new
        return bool(new)

    def refuse_shared_writes(self) -> None:
        """Views that were made before the trace are separate weights, so a write to one would miss the others."""
        written = [stored for stored in self.stored if stored.place.changes or id(stored.real) in self.changing]
        if not written:
            return
        with eagerly():
            spans = {stored: memory_span(stored.real) for stored in self.stored if not stored.real.is_meta}
        storages = Counter(span[0] for span in spans.values())
        for stored in written:
            storage, start, end = spans.get(stored, (0, 0, 0))
            for other, (shared, low, high) in spans.items() if storages[storage] > 1 else ():
                if other is not stored and shared == storage and low < end and start < high:
                    names = [f"`{one.name}`" if one.named else "a tensor" for one in (stored, other)]
                    raise self._tracer.refuse(
                        f"it writes to {names[0]}, which shares memory with {names[1]}.",
                        "Give each its own memory, with `clone()`.",
                        Fix.MEMORY,
                    )

    def fill(self, program: Program, pinned: set[str]) -> None:
        """Give each weight of the finished program a view of its data."""
        for stored in self.stored:
            if stored.name:
                weight = program.weights[stored.name]
                weight.pinned = stored.tied or bool(stored.place.changes) or stored.name in pinned
                weight.array = None if stored.real.is_meta else array_of(stored.real)


def _on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().cpu()


def memory_span(tensor: torch.Tensor) -> tuple[int, int, int]:
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)) + 1
    start = tensor.data_ptr()
    return tensor.untyped_storage().data_ptr(), start, start + reach * tensor.element_size() * bool(tensor.numel())


def array_of(tensor: torch.Tensor) -> Any:
    """A tensor's memory as NumPy sees it, with bfloat16 as uint16."""
    return (tensor.detach().view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
