"""The stand-in for a sparse tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import torch

from popgen.errors import LoweringError
from popgen.ir.graph import Value
from popgen.pytorch.dtypes import ir_type
from popgen.pytorch.private import eagerly
from popgen.pytorch.sparse import parts_of
from popgen.trace.errors import Fix
from popgen.trace.places import Place
from popgen.trace.tensor import Traced
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True

# For each compressed layout, the axis that its pointers run along.
MAJOR = {torch.sparse_csr: 0, torch.sparse_csc: 1}


@dataclass(frozen=True, eq=False, repr=False)
class Entries:
    """A sparse tensor as a list of entries. Those at one position add up.

    `indices` is int64, with a row for each sparse axis and a column for each entry. `values` has a row for each entry.
    """

    indices: Any
    values: Any
    shape: tuple[Any, ...]
    # Whether PyTorch would say that the positions are sorted and distinct. It may depend on a dynamic count.
    is_coalesced: Any = False
    layout: torch.layout = torch.sparse_coo
    # The pointers and the plain indices of a compressed layout, as the model has given them.
    compressed: tuple[Any, ...] = ()
    # False where PyTorch's kernel may store the same tensor in another number or order of entries.
    is_as_stored: bool = True
    from_dense: bool = False  # Whether the values come from `to_sparse`.

    @property
    def count(self) -> Any:
        return self.values.shape[0]

    @property
    def sparse_dim(self) -> int:
        return int(self.indices.shape[0])

    def holding(self, values: Any) -> Entries:
        """A new tensor with the same positions."""
        compressed = tuple(part.clone() for part in self.compressed)
        return replace(self, indices=self.indices.clone(), values=values, compressed=compressed)


class Sparse(Traced):
    """It has no value in the graph, so whatever asks for its `place` is refused."""

    entries: Entries

    @property
    def place(self) -> Place:  # type: ignore[override]
        raise self.tracer.refuse(
            "a graph cannot return, keep or index a sparse tensor.",
            "Use its `indices()` and `values()`, or `to_dense()`.",
            Fix.SPARSE,
        )

    @property
    def layout(self) -> torch.layout:  # type: ignore[override]
        return self.entries.layout

    @property
    def is_sparse(self) -> bool:  # type: ignore[override]
        return self.layout is torch.sparse_coo

    @property
    def is_sparse_csr(self) -> bool:  # type: ignore[override]
        return self.layout is torch.sparse_csr

    def __repr__(self, *, tensor_contents: Any = None) -> Any:  # type: ignore[override]
        return f"sparse tensor with the values {self.entries.values!r}"


def stand_in(tracer: Tracer, entries: Entries) -> Sparse:
    sizes = tracer.convert(entries.shape)
    tensor = cast(Sparse, tracer.wrap(Place(Value(ir_type(entries.values.dtype), sizes), tracer.scope)))
    tensor.__class__, tensor.entries = Sparse, entries
    return tensor


def entries_of(tracer: Tracer, tensor: torch.Tensor) -> Entries:
    if isinstance(tensor, Sparse):
        if tensor.tracer is not tracer:
            raise LoweringError("the sparse tensor is from an earlier export; clear the cache that holds it")
        x = tensor.entries
        # `indices` is a copy of what a compressed tensor holds, and misses the writes to that.
        if not any(tracer.place(part).memory.writes for part in x.compressed):
            return x
        return replace(x, indices=decompressed(x.compressed[0], x.compressed[1], x.values, x.shape, x.layout).indices)
    with eagerly():
        parts, layout, shape = list(parts_of(tensor).values()), tensor.layout, tuple(tensor.shape)
        is_trained, is_coalesced = tensor.requires_grad, tensor.is_sparse and tensor.is_coalesced()
    if not parts:
        raise LoweringError(f"the layout is {layout}; convert the tensor with `to_sparse_csr()` or `to_sparse()`")
    if is_trained and tracer.autograd.is_outer:
        raise LoweringError(
            "a sparse weight cannot get a gradient; freeze it, or keep its values in a dense parameter and call "
            "`torch.sparse_coo_tensor` in `forward`"
        )
    *indices, values = map(tracer.lift, parts)
    if layout is torch.sparse_coo:
        return Entries(indices[0], values, shape, is_coalesced)
    return decompressed(indices[0], indices[1], values, shape, layout)


def decompressed(pointers: Any, plain: Any, values: Any, shape: Sequence[Any], layout: torch.layout) -> Entries:
    """Each pointer starts a new row, so the row of an entry is the number of pointers up to it."""
    if pointers.dim() != 1:
        raise LoweringError("a compressed sparse tensor cannot have batch axes; use the COO layout")
    starts, count = pointers[1:].long(), values.shape[0]
    rows = starts.new_zeros(count + 1).index_add(0, starts, torch.ones_like(starts)).cumsum(0)[:count]
    indices = torch.stack([plain.long(), rows] if MAJOR[layout] else [rows, plain.long()])
    return Entries(indices, values, tuple(shape), False, layout, (pointers, plain))
