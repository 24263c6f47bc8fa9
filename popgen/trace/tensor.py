"""The tensor without data that the model computes on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch.utils import _pytree as pytree

from popgen.pytorch.operators import aten
from popgen.trace.constants import eagerly
from popgen.trace.dispatch import indexing
from popgen.trace.locations import TraceError, calling_frame
from popgen.trace.python import conditions
from popgen.trace.views import aliasing, layouts

if TYPE_CHECKING:
    from popgen.trace.tracer import Tracer

_COPYING = frozenset({"contiguous", "reshape", "clone"})


class Traced(torch.Tensor):
    """Stands for the IR value of `place`.

    It overrides the methods that would answer without reaching the dispatcher, from data that it does not have or from
    the contiguous strides that PyTorch's C++ sees.
    """

    place: aliasing.Place
    tracer: Tracer
    sizes: torch.Size
    # The tensors that are this very object in eager PyTorch, each if its test holds. None means "not known".
    twins: tuple[tuple[Traced, Callable[[], bool | None]], ...] = ()

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = pytree.tree_map_only(Traced, Traced.outlived, (args, kwargs or {}))
        return func(*args, **kwargs)

    def outlived(self) -> torch.Tensor:
        """The real tensor for one that the model stored outside itself, as a cache of constants does."""
        if not self.tracer.ended:
            # That thread's error may go unseen, and its work would be missing from the graph.
            self.tracer.failure = TraceError("A tensor that is being traced was used in another thread.")
            raise self.tracer.failure
        recipe = self.place.recipe
        if recipe is None or recipe.variable or self.place.checked != self.place.family[0]:
            raise TraceError(
                "This tensor has no data: the model computed it from its inputs during an export, and stored it in a "
                "global or a cache. Clear that cache."
            )
        with torch.inference_mode(False):
            real: torch.Tensor = recipe.evaluate()
        return real

    def link(self, twin: Traced, is_same: Callable[[], bool | None]) -> None:
        self.twins += ((twin, is_same),)
        twin.twins += ((self, is_same),)

    def link_if_unresized(self, argument: Traced) -> None:
        """For an operator that returns its argument in a run where that already has the sizes of the result."""
        after, before = self.shape, argument.shape
        if len(after) == len(before):
            self.link(argument, lambda: all(m == n for m, n in zip(after, before, strict=True)))

    def become(self, other: Traced) -> None:
        """Take the place, the dtype and the sizes of another tensor, as `t_` and `resize_` do."""
        tracer, same = self.tracer, {id(self): self}
        pending = [self]
        while pending:
            for twin, is_same in pending.pop().twins:
                if (shared := is_same()) is None:
                    raise tracer.refuse(
                        "this changes a shape in place, and another tensor may be the same object.",
                        "Use the operator that returns a new view.",
                    )
                if shared and id(twin) not in same:
                    pending.append(same.setdefault(id(twin), twin))
        for tensor in same.values():
            if tensor.place.scope is not tracer.scope:
                raise tracer.refuse("this changes the shape of a tensor from outside the branch or the loop body.")
            with eagerly():
                torch._C.TensorBase.data.__set__(tensor, other)  # type: ignore[attr-defined]
            tensor.place, tensor.sizes = other.place, other.sizes

    # Sizes

    @property
    def shape(self) -> torch.Size:  # type: ignore[override]
        return self.sizes

    def size(self, dim: int | None = None) -> Any:
        return self.sizes if dim is None else self.sizes[dim]

    def dim(self) -> int:
        return len(self.sizes)

    def numel(self) -> Any:
        return math.prod(self.sizes)

    nelement = numel

    @property
    def nbytes(self) -> Any:  # type: ignore[override]
        return self.numel() * self.dtype.itemsize

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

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
        return [row.tolist() for row in self] if self.sizes else self.item()

    def numpy(self, *, force: bool = False) -> Any:
        known = self.tracer.known(self)
        if known is None:
            raise self.tracer.refuse(
                "this hands a tensor to NumPy, whose work a graph cannot record.", "Use PyTorch's operators."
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

    def __index__(self) -> int:
        if self.dtype.is_floating_point or self.dtype.is_complex or any(size != 1 for size in self.place.shape):
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return int(self.item())

    def __repr__(self, *, tensor_contents: Any = None) -> Any:  # type: ignore[override]
        return f"traced {self.place.dtype}{list(self.place.shape)}"

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.detach().clone()

    def data_ptr(self) -> int:
        raise self.tracer.refuse("this asks for the address of a tensor, which a graph does not have.")

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        return self.data_ptr()

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, other: torch.Tensor) -> None:
        self.become(self.tracer.call(aten("detach"), [other]))

    def __getitem__(self, index: Any) -> Any:
        if torch._C._are_functorch_transforms_active():
            return super().__getitem__(index)
        return indexing.get(self.tracer, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        indexing.put(self.tracer, self, index, value)

    # Strides

    def contiguous(self, memory_format: Any = torch.contiguous_format) -> Any:
        return self.tracer.call(aten("contiguous"), [self, memory_format])

    def is_contiguous(self, memory_format: Any = torch.contiguous_format) -> bool:
        if self.tracer.active:
            return bool(memory_format == torch.contiguous_format)
        if layouts.layout(self.tracer, self.place) is not None:
            return bool(layouts.is_dense(self.tracer, self.place, memory_format))
        # Code that asks in order to make a copy is right for either answer.
        if (caller := calling_frame()) and conditions.required(caller, False):
            return True
        if not caller or _COPYING.isdisjoint(caller.f_code.co_names):
            self._layout()
        return False

    def _layout(self) -> layouts.Layout:
        tracer, shape = self.tracer, self.place.shape
        if tracer.active:
            return layouts.Layout(layouts.dense_strides(tracer, shape, range(len(shape))), 0, self.place)
        found = layouts.layout(tracer, self.place)
        if found is None:
            raise tracer.refuse(
                "the strides of this tensor are not known.",
                "Take windows with `unfold`, or read the strides of `.clone(memory_format=torch.contiguous_format)`.",
            )
        return found

    def stride(self, dim: int | None = None) -> Any:
        strides = tuple(map(self.tracer.integer, self._layout().strides))
        return strides if dim is None else strides[dim]

    def storage_offset(self) -> Any:
        offset = self._layout().offset
        if offset is None:
            raise self.tracer.refuse("the storage offset of this tensor is not known.", "Call `.clone()` on it first.")
        return self.tracer.integer(offset)
