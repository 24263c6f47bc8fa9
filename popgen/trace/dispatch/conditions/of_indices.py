"""The rules of operators that fail on an index or a length."""

from __future__ import annotations

import math
from typing import Any

import torch

from popgen.pytorch.operators import Operator, aten
from popgen.trace.dispatch.conditions.rules import (
    RULES,
    UNSAFE,
    Demands,
    broadcast_shape,
    every,
    family_of,
    fitting,
    if_certain,
    rule,
    sizes_of,
    within,
)
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer

_MASKS = (torch.bool, torch.uint8)


@rule("slice")
def _slice(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield bound[4] > 0, UNSAFE  # A `ValueError` in a subscript, and else a `RuntimeError`.


@rule("select")
def _select(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    length = bound[0].shape[bound[1]]
    yield (bound[2] >= -length) & (bound[2] < length), IndexError


@rule("narrow")
def _narrow(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, axis, start, count = bound
    length, start = tensor.shape[axis], start.item() if isinstance(start, torch.Tensor) else start
    yield count >= 0, RuntimeError
    yield (start >= -length) & (start <= length), IndexError
    yield start + (start < 0) * length + count <= length, RuntimeError


@rule("index index_put")
def _index(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, axis = bound[0], 0
    lookups, shapes, kept, first = [], [], [], []
    for index in bound[1]:
        if index is None:
            kept.append(tensor.shape[axis])
        elif index.dtype in _MASKS:
            yield tensor.shape[axis:][: index.dim()] == index.shape, IndexError
        else:
            lookups.append((index, tensor.shape[axis]))
        first += [] if index is None else [len(kept)]
        axis += index.dim() if index is not None and index.dtype in _MASKS else 1
    indices, values = [index for index in bound[1] if index is not None], operator.argument(bound, "values")
    if len(indices) > 1 or (values is not None and values.dim()):
        shapes = [[index.count_nonzero().item()] if index.dtype in _MASKS else index.shape for index in indices]
        yield from ((holds, IndexError) for holds, _ in fitting(shapes))
    if values is not None and values.dim():
        place = first[0] if len(set(first)) == 1 else 0
        shape = [*kept[:place], *broadcast_shape(shapes), *kept[place:], *tensor.shape[axis:]]
        for holds, kind in fitting([shape, values.shape], first_is_fixed=True):
            yield from if_certain(holds, math.prod(length for _, length in lookups) > 0, kind)
    # PyTorch may not look at the indices where the result is empty.
    is_filled = math.prod([*kept, *tensor.shape[axis:], *(n for shape in shapes for n in shape)]) > 0
    for index, length in lookups:
        yield from if_certain(within(index, -length, length), is_filled, IndexError)


@rule("embedding")
def _embedding(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from if_certain(within(bound[1], 0, bound[0].shape[0]), bound[0].numel() > 0, IndexError)


@rule("index_select index_add index_copy index_reduce index_fill")
def _index_slices(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    sizes, axis, index, source = sizes_of(bound[0]), bound[1], bound[2], operator.argument(bound, "source")
    if source is not None:
        wanted = list(sizes)
        wanted[axis] = index.numel()
        yield from ((a == b, UNSAFE) for a, b in zip(wanted, sizes_of(source), strict=False))
    yield bound[0].dim() > 0 or index.numel() == 1, UNSAFE
    holds = within(index, -sizes[axis] if family_of(operator) == "index_fill" else 0, sizes[axis])
    # The class of the error depends on the kernel.
    yield holds, IndexError if operator.family == "index_select" and not axis else UNSAFE


@rule("gather scatter scatter_add scatter_reduce")
def _index_elements(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    sizes, index, source = sizes_of(bound[0]), bound[2], operator.argument(bound, "src")
    axis, is_empty = bound[1] % len(sizes), index.numel() == 0
    is_index = len(sizes_of(index)) == len(sizes) and index.dtype in (torch.int32, torch.int64)
    yield is_index or is_empty, RuntimeError
    limits = [(n, sizes[i]) for i, n in enumerate(sizes_of(index)[: len(sizes)]) if i != axis]
    limits += [] if source is None else zip(sizes_of(index), sizes_of(source), strict=False)
    yield from (((n <= most) | is_empty, RuntimeError) for n, most in limits)
    yield within(index, 0, sizes[axis]), RuntimeError


@rule("take put take_along_dim")
def _take(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, index, axis, source = *bound[:2], operator.argument(bound, "dim"), operator.argument(bound, "source")
    length = tensor.numel() if axis is None else sizes_of(tensor)[axis]
    yield source is None or source.numel() == index.numel(), IndexError
    if axis is not None and tensor.dim():
        others = [[n for i, n in enumerate(x.shape) if i != axis % x.dim()] for x in (tensor, index)]
        yield from fitting(others)
    yield within(index, 0 if operator.family == "take_along_dim" else -length, length), UNSAFE


@rule("select_scatter slice_scatter")
def _put_part(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    view = aten("select.int" if operator.family == "select_scatter" else "slice.Tensor")
    yield from RULES[view.family](tracer, view, [bound[0], *bound[2:]])
    yield view.overload(bound[0], *bound[2:]).shape == bound[1].shape, RuntimeError


@rule("embedding_bag")
def _bags(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    table, indices, offsets, scales = *bound[:3], operator.argument(bound, "per_sample_weights")
    yield (table.numel() > 0) & (offsets.numel() > 0) & (scales is None or scales.shape == indices.shape), UNSAFE
    yield within(indices, 0, table.shape[0]) & within(offsets, 0, indices.numel() + 1), UNSAFE
    yield every(offsets[:1] == 0) & every(offsets[1:] >= offsets[:-1]), UNSAFE
    padding = operator.argument(bound, "padding_idx") or 0
    yield (padding >= -table.shape[0]) & (padding < table.shape[0]), UNSAFE


@rule("searchsorted")
def _sorter(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    order = operator.argument(bound, "sorter")
    yield order is None or within(order, 0, bound[0].shape[-1]), RuntimeError


@rule("masked_scatter")
def _masked_scatter(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, mask, source = bound
    yield from fitting([tensor.shape, mask.shape], first_is_fixed=operator.in_place)
    yield mask.expand(broadcast_shape([tensor.shape, mask.shape])).sum().item() <= source.numel(), RuntimeError


@rule("one_hot")
def _one_hot(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, classes = bound
    if is_dynamic(classes) or classes != -1:
        yield classes != -1, UNSAFE
        yield (classes > 0) & within(tensor, 0, classes), RuntimeError
    else:
        yield (tensor.numel() > 0) & every(tensor >= 0), RuntimeError


@rule("cross_entropy_loss nll_loss_nd nll_loss")
def _classes(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    scores, target, ignored = *bound[:2], operator.argument(bound, "ignore_index")
    if not target.is_floating_point():
        yield every((target == ignored) | ((target >= 0) & (target < scores.shape[scores.dim() > 1]))), IndexError


@rule("bincount")
def _bincount(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield every(bound[0] >= 0), RuntimeError


@rule("_pack_padded_sequence")
def _pack(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, lengths, batch_first = bound
    yield (tensor.numel() > 0) & (lengths.shape[0] == tensor.shape[not batch_first]), RuntimeError
    yield within(lengths, 1, tensor.shape[bool(batch_first)] + 1) & every(lengths[1:] <= lengths[:-1]), UNSAFE


@rule("_pad_packed_sequence")
def _unpack(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield (bound[4] <= 0) | (bound[4] >= bound[1].shape[0]), RuntimeError
