"""Computes on sparse tensors. The work grows with the number of entries, not with the sizes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.trace.dispatch.intrinsics import expect
from popgen.trace.dispatch.sparse.structure import axis_of, coalesce, keys, summed, t, to_dense, to_sparse
from popgen.trace.dispatch.sparse.tensor import Entries

ACTS_FOR_THE_MODEL = True


def _expect_equal(x: Entries, these: Any, those: Any) -> None:
    tracer, message = x.values.clone().tracer, f"the sizes {list(these)} and {list(those)} must be equal"
    expect(tracer, len(these) == len(those), message)
    for a, b in zip(these, those, strict=True):
        expect(tracer, a == b, message)


def _spread(groups: Any, like: Any) -> Any:
    """A number for each entry, repeated to the sizes of `like`."""
    return groups.reshape([groups.shape[0]] + [1] * (like.dim() - 1)).expand(like.shape)


def _extremes(values: Any, groups: Any, count: Any, kind: str) -> Any:
    """The largest or the smallest in each group, and 0 for an empty one. It has no gradient."""
    zeros = values.new_zeros([count, *values.shape[1:]])
    return zeros.scatter_reduce(0, _spread(groups, values), values.detach(), kind, include_self=False)


# Products


def _terms(x: Entries, dense: Any, rows: Any) -> Any:
    """Each entry times its row of `dense`."""
    if x.values.dim() != 1 or x.values.dtype is not dense.dtype:
        raise LoweringError("the entries must be single numbers, of the dtype of the dense tensor")
    return x.values.reshape([x.count] + [1] * (dense.dim() - 1)) * dense.index_select(0, rows)


def matmul(a: Any, b: Any) -> Any:
    if any(len(x.shape) != 2 for x in (a, b) if isinstance(x, Entries)):
        raise LoweringError("the sparse tensor must be a matrix; use `bmm` for a batch")
    if not isinstance(a, Entries):
        return matmul(t(b), a.movedim(-1, 0)).movedim(0, -1).contiguous()
    _expect_equal(a, a.shape[1:], b.shape[:1])
    if isinstance(b, Entries):
        return _of_two(a, b)
    return summed(_terms(a, b, a.indices[1]), a.indices[0], a.shape[0])


def product(input: Any, other: Any = None, *, mat2: Any = None, vec: Any = None) -> Any:
    other = next(x for x in (other, mat2, vec) if x is not None)
    if isinstance(input, Entries) and len(other.shape) > 2:
        raise LoweringError("the dense tensor must be a matrix or a vector; fold its batch into its columns")
    return matmul(input, other)


def _of_two(a: Entries, b: Entries) -> Entries:
    """Each entry of `a` meets the entries in one row of `b`."""
    b = to_sparse(coalesce(b), layout=torch.sparse_csr)
    pointers, columns = b.compressed
    starts = pointers[a.indices[1]]
    counts = pointers[a.indices[1] + 1] - starts
    left = torch.repeat_interleave(counts)
    right = torch.arange(left.shape[0]) + (starts + counts - counts.cumsum(0))[left]
    indices, values = torch.stack([a.indices[0][left], columns[right]]), a.values[left] * b.values[right]
    found = to_sparse(coalesce(Entries(indices, values, (a.shape[0], b.shape[1]))), layout=a.layout)
    return replace(found, is_as_stored=a.layout is torch.sparse_coo)


def reduced_product(a: Any, b: Any, reduce: str = "sum") -> Any:
    """`torch.sparse.mm`. A row with no entry gives 0."""
    if reduce == "sum":
        return product(a, b)
    if not isinstance(a, Entries) or isinstance(b, Entries) or reduce not in ("mean", "amax", "amin", "max", "min"):
        raise LoweringError("`reduce` takes a sparse and a dense matrix, and is `sum`, `mean`, `amax` or `amin`")
    rows, count = a.indices[0], a.shape[0]
    if reduce == "mean":
        return product(a, b) / summed(torch.ones_like(rows), rows, count).clamp(min=1)[:, None]
    _expect_equal(a, a.shape[1:], b.shape[:1])
    terms = _terms(a, b, a.indices[1])
    # The gradient goes to the first of equal terms. A NaN wins.
    best = _extremes(terms, rows, count, f"a{reduce[-3:]}")
    numbers = _spread(torch.arange(a.count), terms)
    ranks = torch.where(terms.isnan(), numbers - a.count, torch.where(terms == best[rows], numbers, a.count))
    first = ranks.new_full(best.shape, a.count).scatter_reduce(0, _spread(rows, terms), ranks, "amin")
    padded = torch.cat([terms, terms.new_zeros([1, terms.shape[1]])])
    return padded.gather(0, torch.where(first < 0, first + a.count, first))


def bmm(input: Any, mat2: Any) -> Any:
    if not isinstance(input, Entries) or isinstance(mat2, Entries) or (input.sparse_dim, mat2.dim()) != (3, 3):
        raise LoweringError("it takes a sparse and then a dense tensor, both of rank 3")
    batch, rows, inner = input.shape
    _expect_equal(input, (batch, inner), mat2.shape[:2])
    terms = _terms(input, mat2.flatten(0, 1), keys(input, (0, 2)))
    return summed(terms, keys(input, (0, 1)), batch * rows).unflatten(0, (batch, rows))


def addmm(input: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    found = product(mat1, mat2)
    if isinstance(input, Entries) or isinstance(found, Entries):
        raise LoweringError("only one of the two factors may be sparse; multiply and add in two steps")
    found = found if alpha == 1 else found * alpha
    return found if beta == 0 else found.add(input, alpha=beta)


def linear(input: Any, weight: Any, bias: Any = None) -> Any:
    found = matmul(input, t(weight) if isinstance(weight, Entries) else weight.t())
    return found if bias is None else add(found, bias)


# Entry by entry


def _at_entries(x: Entries, other: Any) -> Any:
    """A number, or a dense tensor that broadcasts to the sizes of `x`, at the positions of `x`."""
    if isinstance(other, Entries):
        raise LoweringError("only one of the two may be sparse; work on their `values()`")
    if not isinstance(other, torch.Tensor) or not other.dim():
        return other
    return other.expand(x.shape)[tuple(x.indices)]


def mul(input: Any, other: Any) -> Entries:
    x, factor = (input, other) if isinstance(input, Entries) else (other, input)
    found: Entries = x.holding(x.values * _at_entries(x, factor))
    return found


def div(input: Any, other: Any) -> Entries:
    if not isinstance(input, Entries) or len(getattr(other, "shape", ())):
        raise LoweringError("a sparse tensor can be divided only by a number")
    x = input if input.values.is_floating_point() else coalesce(input)
    return x.holding(x.values / other)


def sparse_mask(dense: Any, mask: Any) -> Entries:
    if not isinstance(mask, Entries):
        raise LoweringError("the mask must be sparse")
    _expect_equal(mask, mask.shape, dense.shape)
    return replace(mask.holding(_at_entries(mask, dense)), from_dense=True)


def add(input: Any, other: Any, *, alpha: Any = 1) -> Any:
    if isinstance(input, Entries) and isinstance(other, Entries):
        _expect_equal(input, input.shape, other.shape)
        indices = torch.cat([input.indices, other.indices], 1)
        both = Entries(
            indices, torch.cat([input.values, other.values * alpha if alpha != 1 else other.values]), input.shape
        )
        both = replace(both, from_dense=input.from_dense or other.from_dense)
        # PyTorch merges the two lists, which gives a definite order only if both are coalesced.
        if input.is_coalesced is other.is_coalesced is True:
            return coalesce(both)
        return replace(to_sparse(both, layout=input.layout), is_as_stored=False)
    if not all(isinstance(x, Entries | torch.Tensor) for x in (input, other)):
        raise LoweringError("a number cannot be added to a sparse tensor; add it to `values()`")
    # The sum with a dense tensor is dense.
    return torch.add(*(to_dense(x) if isinstance(x, Entries) else x for x in (input, other)), alpha=alpha)


def sub(input: Any, other: Any, *, alpha: Any = 1) -> Any:
    return add(input, other, alpha=-alpha)


def on_values(function: Callable[..., Any], is_linear: bool) -> Callable[..., Entries]:
    """A function that maps 0 to 0. Unless it is linear, the entries at one position are added first."""

    def apply(x: Entries, *args: Any, **kwargs: Any) -> Entries:
        if any(isinstance(one, Entries) for one in (*args, *kwargs.values())):
            raise LoweringError("only its first argument may be sparse")
        x = x if is_linear or x.compressed else coalesce(x)
        values = function(x.values, *args, **kwargs)
        return x if values is x.values else x.holding(values)

    return apply


def power(input: Any, exponent: Any) -> Entries:
    if not isinstance(input, Entries) or not isinstance(exponent, int | float) or not exponent:
        raise LoweringError("the exponent must be a number other than 0")
    return on_values(torch.pow, is_linear=False)(input, exponent)


# Along axes


def sparse_sum(input: Entries, dim: Any = None, *, dtype: Any = None) -> Any:
    values = input.values if dtype is None else input.values.to(dtype)
    if dim is None:
        return values.sum(dtype=dtype)
    axes = {axis_of(input, one) for one in ([dim] if isinstance(dim, int) else dim)}
    if not axes:
        raise LoweringError("`dim` is empty; leave it out to sum all entries")
    if dense := [axis - input.sparse_dim + 1 for axis in sorted(axes) if axis >= input.sparse_dim]:
        values = values.sum(dense, dtype=dtype)
    if not (kept := [axis for axis in range(input.sparse_dim) if axis not in axes]):
        return values.sum(0, dtype=dtype)
    shape = tuple(size for axis, size in enumerate(input.shape) if axis not in axes)
    found = Entries(torch.stack([input.indices[axis] for axis in kept]), values, shape, from_dense=input.from_dense)
    if len(kept) == input.sparse_dim:
        return replace(found, is_coalesced=input.is_coalesced, is_as_stored=input.is_as_stored)
    return coalesce(found)


def plain_sum(input: Entries, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    """`torch.sum`, which widens integers."""
    if keepdim or (dim is not None and input.compressed):
        raise LoweringError("with `dim`, it takes the COO layout and no `keepdim`; call `to_sparse()` first")
    is_whole = not (input.values.is_floating_point() or input.values.is_complex())
    return sparse_sum(input, dim, dtype=dtype or (torch.int64 if is_whole else None))


def softmax(is_log: bool, input: Entries, dim: int, dtype: Any = None) -> Entries:
    """A position with no entry counts as minus infinity."""
    x, axis = coalesce(input if dtype is None else input.holding(input.values.to(dtype))), axis_of(input, dim)
    if axis >= x.sparse_dim:
        return x.holding((torch.log_softmax if is_log else torch.softmax)(x.values, axis - x.sparse_dim + 1))
    others = [one for one in range(x.sparse_dim) if one != axis]
    distinct, groups = torch.unique(keys(x, others), return_inverse=True)
    shifted = x.values - _extremes(x.values, groups, distinct.shape[0], "amax")[groups]
    totals = summed(shifted.exp(), groups, distinct.shape[0])[groups]
    return x.holding(shifted - totals.log() if is_log else shifted.exp() / totals)
