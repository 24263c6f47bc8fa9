"""`x[index]` and `x[index] = value` as aten calls. PyTorch's own translation compares sizes, and reads data."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy
import torch

from popgen.pytorch.operators import aten
from popgen.trace.sizes.int_or_tensor import as_index
from popgen.trace.sizes.numbers import SYMBOLIC
from popgen.trace.sizes.unsized import Unsized
from popgen.trace.tracer import Tracer

_MASKS = (torch.bool, torch.uint8)
_SEQUENCES = (Sequence, numpy.ndarray, Unsized)


def get(tracer: Tracer, tensor: Any, index: Any) -> Any:
    view, indices = _sliced(tracer, tensor, index)
    if indices:
        return tracer.call(aten("index.Tensor"), [view, indices])
    return tracer.call(aten("alias"), [view]) if view is tensor else view


def put(tracer: Tracer, tensor: Any, index: Any, value: Any) -> None:
    view, indices = _sliced(tracer, tensor, index)
    if not isinstance(value, torch.Tensor):
        if isinstance(value, _SEQUENCES):
            raise TypeError(f"can't assign a {type(value).__name__} to a tensor")
        value = tracer.tensor_from(value, tensor.dtype)
    value = tracer.lift(value)
    # Leading axes of size 1 are dropped, so the value may have more axes than its target.
    spare = 0 if indices else len(view.sizes)
    while len(value.sizes) > spare and value.place.shape[0] == 1:
        value = tracer.call(aten("squeeze.dim"), [value, 0])
    if indices:
        tracer.call(aten("index_put_"), [view, indices, value, False])
    else:
        tracer.call(aten("copy_"), [view, value, False])


def _entries(tracer: Tracer, index: Any) -> list[Any]:
    # As in old NumPy, a short list that holds more than numbers counts as a tuple.
    nested = (torch.Tensor, slice, *_SEQUENCES, type(None), type(...))
    as_tuple = (
        isinstance(index, list)
        and not isinstance(index, Unsized)
        and len(index) < 32
        and any(isinstance(item, nested) for item in index)
    )
    entries = list(index) if as_tuple or isinstance(index, tuple) else [index]
    for position, entry in enumerate(entries):
        if entry is None or entry is ... or type(entry) in (int, slice):
            continue
        if isinstance(entry, bool | torch.SymBool):
            entry = tracer.tensor_from(entry, torch.bool)
        elif isinstance(entry, _SEQUENCES):
            entry = tracer.tensor_from(entry, None)
            entry = (
                entry
                if entry.dtype in _MASKS
                else tracer.call(aten("to.dtype"), [entry, torch.int64, False, False, None])
            )
        elif isinstance(entry, torch.Tensor):
            entry = tracer.lift(entry)
            if not entry.sizes and entry.dtype not in _MASKS:
                entry = _integer(entry)
        else:
            entry = _integer(entry)
        entries[position] = entry
    return entries


def _integer(entry: Any) -> Any:
    entry = as_index(entry)
    if isinstance(entry, torch.Tensor):
        entry = entry.item()
    if isinstance(entry, torch.SymFloat):
        raise IndexError("an index must be an integer")
    return entry if isinstance(entry, SYMBOLIC) else operator.index(entry)


def _axes(entry: Any) -> int:
    if isinstance(entry, torch.Tensor) and entry.dtype in _MASKS:
        return entry.dim()
    return int(entry is not None and entry is not ...)


def _sliced(tracer: Tracer, tensor: Any, index: Any) -> tuple[Any, list[Any]]:
    """The view that integers and slices select, and the tensor indices into it."""
    entries = _entries(tracer, index)
    skipped = len(tensor.sizes) - sum(map(_axes, entries))
    if skipped < 0:
        raise IndexError(f"too many indices for tensor of dimension {len(tensor.sizes)}")
    indices: list[Any] = []
    axis = covered = 0
    for entry in entries:
        if entry is ...:
            axis, skipped = axis + skipped, 0
        elif entry is None:
            tensor = tracer.call(aten("unsqueeze"), [tensor, axis])
            axis += 1
        elif type(entry) is slice:
            bounds = entry.start, entry.stop, entry.step
            start, stop, step = [x if x is None or type(x) is int else _integer(x) for x in bounds]
            if type(step) is int and step < 1:
                raise ValueError("step must be greater than zero")
            if not (start is None and stop is None and step is None):
                tensor = tracer.call(aten("slice.Tensor"), [tensor, axis, start, stop, 1 if step is None else step])
            axis += 1
        elif isinstance(entry, torch.Tensor):
            if not entry.dim():
                tensor = tracer.call(aten("unsqueeze"), [tensor, axis])
                entry = tracer.call(aten("unsqueeze"), [entry, 0])
            indices += [None] * (axis - covered) + [entry]
            axis = covered = axis + _axes(entry)
        else:
            length = tensor.place.shape[axis]
            if type(entry) is int and type(length) is int and not -length <= entry < length:
                raise IndexError(f"index {entry} is out of bounds for dimension {axis} with size {length}")
            tensor = tracer.call(aten("select.int"), [tensor, axis, entry])
    return tensor, indices
