"""Builds sparse tensors, and changes their layout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.trace.dispatch.intrinsics import expect
from popgen.trace.dispatch.sparse.tensor import MAJOR, Entries, decompressed

ACTS_FOR_THE_MODEL = True


def axis_of(x: Entries, dim: int) -> int:
    if not -len(x.shape) <= dim < len(x.shape):
        raise IndexError(f"a tensor of rank {len(x.shape)} has no axis {dim}")
    return dim % len(x.shape)


def summed(values: Any, groups: Any, count: Any) -> Any:
    """The sum of the rows of `values` in each of `count` groups."""
    if values.dtype is torch.bool:
        return summed(values.long(), groups, count) != 0
    return values.new_zeros([count, *values.shape[1:]]).index_add(0, groups, values)


def keys(x: Entries, axes: Sequence[int]) -> Any:
    """One number for each entry, which orders the entries by these axes."""
    if not axes:
        return x.indices.new_zeros([x.count])
    found = x.indices[axes[0]]
    for axis in axes[1:]:
        found = found * x.shape[axis] + x.indices[axis]
    return found


def _extent(indices: Any) -> Any:
    """The least size that these indices fit in."""
    size = torch.cat([indices + 1, indices.new_zeros([1])]).amax().item()
    return torch.sym_max(size, 0)


def coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Any = None,
    *,
    dtype: Any = None,
    is_coalesced: Any = None,
    **placement: Any,
) -> Entries:
    if values is None:
        size = indices if size is None else size
        indices, values = torch.zeros([len(size), 0], dtype=torch.int64), torch.zeros([0])
    indices, values = torch.as_tensor(indices).long(), torch.as_tensor(values, dtype=dtype)
    values = values if values.dim() else values[None]
    if indices.dim() != 2 or not indices.shape[0]:
        raise LoweringError("the indices must be a matrix, with a row for each sparse axis")
    size = [*map(_extent, indices), *values.shape[1:]] if size is None else list(map(_number, size))
    _expect_entries(indices.shape[1], values, size[indices.shape[0] :])
    if placement.get("requires_grad"):
        raise LoweringError("a sparse tensor cannot get a gradient; call `requires_grad_()` on its values")
    return Entries(indices, values, tuple(size), values.shape[0] < 2 if is_coalesced is None else is_coalesced)


def compressed_tensor(
    layout: torch.layout,
    pointers: Any,
    plain: Any,
    values: Any,
    size: Any = None,
    *,
    dtype: Any = None,
    **placement: Any,
) -> Entries:
    pointers, plain, values = torch.as_tensor(pointers), torch.as_tensor(plain), torch.as_tensor(values, dtype=dtype)
    if size is None:
        size = [*(pointers.shape[-1] - 1, _extent(plain.flatten()))[:: -1 if MAJOR[layout] else 1], *values.shape[1:]]
    if placement.get("requires_grad"):
        raise LoweringError("a sparse tensor cannot get a gradient; call `requires_grad_()` on its values")
    found = decompressed(pointers, plain, values, list(map(_number, size)), layout)
    _expect_entries(plain.shape[0], values, found.shape[2:])
    return found


def _number(size: Any) -> Any:
    return torch.sym_max(size.item(), 0) if isinstance(size, torch.Tensor) else size


def _expect_entries(count: Any, values: Any, dense: Sequence[Any]) -> None:
    tracer = values.clone().tracer
    expect(tracer, values.dim() == 1 + len(dense), "the values have the wrong rank for these sizes")
    for found, wanted in zip(values.shape, [count, *dense], strict=True):
        expect(tracer, found == wanted, f"the values have the sizes {list(values.shape)}, which do not fit the indices")


def coalesce(x: Entries) -> Entries:
    """The same tensor in the COO layout, with its positions sorted and distinct."""
    if x.is_coalesced is True:
        return x
    distinct, groups = torch.unique(keys(x, range(x.sparse_dim)), return_inverse=True)
    values, rows = summed(x.values, groups, distinct.shape[0]), []
    for size in (torch.sym_max(size, 1) for size in x.shape[x.sparse_dim - 1 : 0 : -1]):
        rows.append(distinct % size)
        distinct = distinct // size
    return Entries(torch.stack([distinct, *rows[::-1]]), values, x.shape, True, from_dense=x.from_dense)


def to_dense(x: Entries, dtype: Any = None, *, masked_grad: Any = None) -> Any:
    if dtype is not None or masked_grad is False:
        raise LoweringError("`dtype` and `masked_grad=False` are not supported; leave them out")
    return summed(x.values, keys(x, range(x.sparse_dim)), math.prod(x.shape[: x.sparse_dim])).reshape(x.shape)


def transpose(x: Entries, dim0: int, dim1: int) -> Entries:
    a, b = axis_of(x, dim0), axis_of(x, dim1)
    if a == b:
        return x
    if max(a, b) >= x.sparse_dim:
        raise LoweringError("only sparse axes can be exchanged; transpose `values()` for the others")
    order = [{a: b, b: a}.get(axis, axis) for axis in range(len(x.shape))]
    indices = torch.stack([x.indices[axis] for axis in order[: x.sparse_dim]])
    moved = replace(x, indices=indices, shape=tuple(x.shape[axis] for axis in order), is_coalesced=False)
    if x.layout in MAJOR:
        return replace(moved, layout=torch.sparse_csr if MAJOR[x.layout] else torch.sparse_csc)
    return replace(moved, values=x.values.clone())


def t(x: Entries) -> Entries:
    if len(x.shape) > 2:
        raise LoweringError("it takes a matrix; use `transpose`")
    return transpose(x, 0, -1)


def _from_dense(x: Any, sparse_dim: int) -> Entries:
    if not 0 < sparse_dim <= x.dim():
        raise LoweringError(f"a tensor of rank {x.dim()} cannot have {sparse_dim} sparse axes")
    is_kept = (x != 0).flatten(sparse_dim).any(-1) if sparse_dim < x.dim() else x != 0
    indices = is_kept.nonzero().T
    return Entries(indices, x[tuple(indices)], tuple(x.shape), True, from_dense=True)


def to_sparse(
    x: Any, sparse_dim: int | None = None, *, layout: Any = None, blocksize: Any = None, dense_dim: int | None = None
) -> Entries:
    layout = layout or torch.sparse_coo
    if blocksize is not None or (layout is not torch.sparse_coo and layout not in MAJOR):
        raise LoweringError(f"the layout is {layout}; use the COO or the CSR layout")
    if not isinstance(x, Entries):
        x = _from_dense(x, x.dim() - (dense_dim or 0) if sparse_dim is None else sparse_dim)
    found: Entries = x
    if found.layout is layout:
        return found
    if layout is torch.sparse_coo:
        # PyTorch takes the entries of a CSR tensor to be in order.
        is_coalesced = found.layout is torch.sparse_csr
        return replace(found, layout=layout, compressed=(), is_coalesced=is_coalesced, values=found.values.clone())
    if found.sparse_dim != 2:
        raise LoweringError("a compressed sparse tensor cannot have batch axes; use the COO layout")
    found = coalesce(transpose(found, 0, MAJOR[layout]))
    pointers = summed(torch.ones_like(found.indices[0]), found.indices[0] + 1, found.shape[0] + 1).cumsum(0)
    compressed = (pointers, found.indices[1].clone())
    found = replace(found, layout=torch.sparse_csr, compressed=compressed, is_coalesced=False)
    return transpose(found, 0, MAJOR[layout])
