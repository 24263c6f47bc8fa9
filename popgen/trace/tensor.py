"""The tensor without data that the model computes on."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from copy import copy as shallow_copy
from copy import deepcopy
from functools import cache, partial
from typing import Any

import torch

from popgen.pytorch import private
from popgen.pytorch.hooks import is_wrapper
from popgen.pytorch.operators import aten
from popgen.pytorch.private import eagerly, pytree
from popgen.trace.errors import Fix, TraceError
from popgen.trace.hidden import Hidden
from popgen.trace.locations import USER, acts_for_the_model, owner
from popgen.trace.places import Place
from popgen.trace.sizes import placeholders
from popgen.trace.sizes.numbers import number
from popgen.trace.sizes.symbols import Truth
from popgen.trace.tracer import Tracer, thread
from popgen.trace.views import aliasing, copies, identity, indexing, layouts

ACTS_FOR_THE_MODEL = True

_SPARSE_LAYOUTS = frozenset({torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc})


class Traced(torch.Tensor):
    """Stands for the IR value of `place`.

    It overrides the methods that would answer without reaching the dispatcher, from data that it does not have or from
    the contiguous strides that PyTorch's C++ sees.
    """

    __slots__ = ("place", "sizes", "tracer", "twins")

    place: Place
    tracer: Tracer
    sizes: torch.Size
    # The tensors that are this very object in eager PyTorch, each if its test holds. None means "not known".
    twins: tuple[tuple[Traced, Callable[[], bool | None]], ...]

    eager_type: type = torch.Tensor

    __torch_function__ = private.no_torch_function

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if any(map(is_wrapper, types)):
            return NotImplemented
        args, kwargs = pytree.tree_map_only(Traced, Traced.outlived, (args, kwargs or {}))
        return func(*args, **kwargs)

    @property
    def __class__(self) -> type:
        return self.eager_type

    @__class__.setter
    def __class__(self, kind: type) -> None:
        vars(object)["__class__"].__set__(self, traced_kind(kind))

    def outlived(self) -> torch.Tensor:
        """The real tensor for one that the model stored outside itself, as a cache of constants does."""
        if not self.tracer.ended:
            # That thread's error may go unseen, and its work would be missing from the graph.
            self.tracer.failure = TraceError(
                f"A tensor that is being traced was used in another thread. Make all calls in one.\n{Fix.STATE.link}"
            )
            raise self.tracer.failure
        recipe = self.place.recipe
        if recipe is None or recipe.variable or self.place.checked != self.place.memory.writes:
            raise TraceError(
                "This tensor has no data: the model computed it from its inputs during an export, and stored it in a "
                f"global or a cache. Clear that cache.\n{Fix.STATE.link}"
            )
        with torch.inference_mode(False):
            real: torch.Tensor = recipe.evaluate()
        return real

    def link(self, twin: Traced, is_same: Callable[[], bool | None]) -> None:
        self.twins += ((twin, is_same),)
        twin.twins += ((self, is_same),)
        self.tracer.linked += self, twin
        self.tracer.flow.note_twins()

    def link_if_unresized(self, argument: Traced) -> None:
        """For an operator that returns its argument in a run where that already has the sizes of the result."""
        after, before = self.shape, argument.shape
        if len(after) == len(before):
            self.link(argument, lambda: all(m == n for m, n in zip(after, before, strict=True)))

    is_also, become, require_identity = identity.is_also, identity.become, identity.require_identity

    def __hash__(self) -> int:
        if self.place.doubt and not self.tracer.ended:
            frame = sys._getframe(1)
            if owner(frame.f_code.co_filename) == USER or acts_for_the_model(frame):
                self.place.doubt()
        return id(self)

    @property
    def likeness(self) -> Traced:
        return self.tracer.wrap(self.place)

    @likeness.setter
    def likeness(self, other: Traced) -> None:
        with eagerly():
            private.TensorBase.data.__set__(self, other)
        self.place, self.sizes = other.place, other.sizes

    def as_subclass(self, cls: Any) -> Any:
        alias = self.tracer.call(aten("alias"), [self])
        alias.__class__ = cls
        return alias

    # Sizes

    @property
    def shape(self) -> torch.Size:  # type: ignore[override]
        return _sizes_of(self)

    def size(self, dim: int | None = None) -> Any:
        return _sizes_of(self) if dim is None else _sizes_of(self)[dim]

    def dim(self) -> int:
        return len(_sizes_of(self))

    def numel(self) -> Any:
        return math.prod(self.sizes)

    nelement = numel

    @property
    def nbytes(self) -> Any:  # type: ignore[override]
        return self.numel() * self.dtype.itemsize

    def __iter__(self) -> Iterator[Any]:
        if not self.sizes:
            raise TypeError("iteration over a 0-d tensor")
        len(self)  # The number of rows must be fixed.
        return iter(self.unbind())

    def new(self, *args: Any, **kwargs: Any) -> Any:
        """PyTorch's old constructor takes fixed sizes only, and reads a `torch.Size` by its exact type."""
        sizes = args[0] if len(args) == 1 and isinstance(args[0], torch.Size) else args
        if args and all(isinstance(size, int | torch.SymInt) for size in sizes):
            return self.new_empty(list(sizes), **kwargs)
        return (
            self.new_tensor(args[0], **kwargs)
            if args and isinstance(args[0], list | tuple)
            else super().new(*args, **kwargs)
        )

    # Values

    def item(self) -> Any:
        return self.tracer.call(aten("item"), [self])

    def tolist(self) -> Any:
        known = self.tracer.known(self)
        if known is not None:
            with eagerly():
                return known.tolist()
        if not self.sizes:
            return self.item()
        frozen = self.tracer.fresh(self.tracer.read(self))
        frozen.place.recipe = self.place.recipe
        return self.tracer.rows(frozen)

    def numpy(self, *, force: bool = False) -> Any:
        known = self.tracer.known(self)
        if known is None:
            raise self.tracer.refuse(
                "this hands a tensor to NumPy, whose work a graph cannot record.", "Use PyTorch's operators.", Fix.VALUE
            )
        with eagerly():
            array = known.numpy(force=True)
        array.flags.writeable = False
        return array

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.dtype.is_floating_point or self.dtype.is_complex or any(size != 1 for size in self.place.shape):
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return int(self.item())

    def __repr__(self, *, tensor_contents: Any = None) -> Any:  # type: ignore[override]
        return placeholders.written(self, f"traced {self.place.dtype}{list(self.place.shape)}", "")

    def __format__(self, specification: str) -> str:
        is_number = not self.sizes and not self.is_complex() and self.tracer is thread.tracer
        return format(self.item(), specification) if is_number else repr(self)

    def __deepcopy__(self, memo: Any) -> Any:
        if self.tracer.ended:
            return deepcopy(self.outlived(), memo)
        copy: Traced = self.tracer.apply("clone", self.tracer.apply("detach", self))
        copies.keep_sharing(self.tracer, self.place, copy.place, memo)
        copy.__class__ = type(self)
        vars(copy).update(deepcopy(vars(self), memo))
        return copy

    def __copy__(self) -> Any:
        if self.tracer.ended:
            return shallow_copy(self.outlived())
        copy = self.tracer.apply("detach", self)
        copy.__class__ = type(self)
        vars(copy).update(vars(self))
        return copy

    def data_ptr(self) -> int:
        raise self.tracer.refuse(
            "this asks for the address of a tensor, which a graph does not have.",
            "Compare tensors with `is`.",
            Fix.MEMORY,
        )

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        return self.data_ptr()

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, other: torch.Tensor) -> None:
        tracer, place = self.tracer, self.tracer.place(other)
        if place.parent is self.place and place.step and place.step.operator.family == "detach":
            return  # `x.data += y` ends by giving `x` the data that it has.
        new = tracer.apply("detach", other)
        if tracer.differentiating and (new.place.dtype, new.place.shape) == (self.place.dtype, self.place.shape):
            new.place.value = aliasing.unnoticed(tracer, tracer.read(self), new.place.value)
        self.become(new)

    def __getitem__(self, index: Any) -> Any:
        if private.is_transforming():
            return super().__getitem__(index)
        tracer = self.tracer
        return self.outlived()[index] if tracer.ended else indexing.get(tracer, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.tracer.ended:
            self.outlived()[index] = value
        else:
            indexing.put(self.tracer, self, index, value)

    # Strides

    def contiguous(self, memory_format: Any = torch.contiguous_format) -> Any:
        return self.tracer.call(aten("contiguous"), [self, memory_format])

    def is_contiguous(self, memory_format: Any = torch.contiguous_format) -> Any:
        tracer = self.tracer
        if tracer.active:
            return bool(memory_format == torch.contiguous_format)
        if (size := layouts.density(tracer, self.place, memory_format)) is not None:
            return number(Truth(tracer, size))
        return question_of_strides(tracer)

    def _layout(self) -> layouts.Layout:
        tracer, shape = self.tracer, self.place.shape
        if tracer.active:
            return layouts.Layout(tracer.dense_strides(shape, range(len(shape))), 0, self.place)
        found = layouts.layout(tracer, self.place)
        if found is None:
            raise _unknown_strides(tracer)
        return found

    def stride(self, dim: int | None = None) -> Any:
        strides = tuple(map(self.tracer.integer, self._layout().strides))
        return strides if dim is None else strides[dim]

    def storage_offset(self) -> Any:
        offset = self._layout().offset
        if offset is None:
            raise self.tracer.refuse(
                "the storage offset of this tensor is not known.", "Call `.clone()` on it first.", Fix.MEMORY
            )
        return self.tracer.integer(offset)


# For the paths that each operator takes. These skip the check of who is asking.
_PLACE, _SIZES, _TRACER, _TWINS = (vars(Traced)[name] for name in Traced.__slots__)
place_of: Callable[[Any], Place] = _PLACE.__get__
_sizes_of: Callable[[Any], torch.Size] = _SIZES.__get__
tracer_of: Callable[[Any], Tracer] = _TRACER.__get__
# The names that the model's own tensors do not have.
_HIDDEN = {
    name: Hidden(name, ours)
    for name, ours in vars(Traced).items()
    if not hasattr(torch.Tensor, name) and hasattr(ours, "__get__") and not name.startswith("__")
}
for _name, _hidden in _HIDDEN.items():
    setattr(Traced, _name, _hidden)


def stand_for(tensor: Traced, place: Place, tracer: Tracer, sizes: torch.Size) -> None:
    _PLACE.__set__(tensor, place)
    _SIZES.__set__(tensor, sizes)
    _TRACER.__set__(tensor, tracer)
    _TWINS.__set__(tensor, ())


def is_sparse(value: Any) -> bool:
    """Whether a value is a sparse tensor, real or traced."""
    return type(value) is not Traced and isinstance(value, torch.Tensor) and value.layout in _SPARSE_LAYOUTS


def is_quantised(value: Any) -> bool:
    """Whether a value is a quantised tensor, real or traced."""
    return type(value) is not Traced and isinstance(value, torch.Tensor) and value.is_quantized


def has_own_handler(kind: Any) -> bool:
    return kind is not torch.Tensor and kind.__torch_function__ is not private.no_torch_function


def question_of_strides(tracer: Tracer) -> bool:
    """Code that asks in order to make a copy computes the same for either answer, and only such code is accepted."""
    return tracer.guards.ask_unknowable(partial(_unknown_strides, tracer))


def _unknown_strides(tracer: Tracer) -> Exception:
    return tracer.refuse(
        "the strides of this tensor are not known.",
        "Take windows with `unfold`, or read the strides of `.clone(memory_format=torch.contiguous_format)`.",
        Fix.MEMORY,
    )


@cache
def traced_kind(kind: Any) -> type[Traced]:
    """The class of the stand-ins for a subclass of `torch.Tensor`."""
    if kind is torch.Tensor or issubclass(kind, Traced):
        return kind if issubclass(kind, Traced) else Traced

    def handle(cls: type, function: Any, types: Any, *args: Any) -> Any:
        types = tuple(getattr(one, "eager_type", one) for one in types)
        return kind.__torch_function__(function, types, *args)

    has_handler = has_own_handler(kind)
    own = {"eager_type": kind, "__torch_function__": classmethod(handle) if has_handler else private.no_torch_function}
    # PyTorch's own indexing hands the call to the class first.
    own |= {name: getattr(kind, name) for name in ("__getitem__", "__setitem__") if has_handler}
    return type(kind)(kind.__name__, (kind, Traced), own | _HIDDEN)  # type: ignore[no-any-return]
