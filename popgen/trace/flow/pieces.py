"""PyTorch's functions that give or take a list of tensors, for lists of dynamic length."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from popgen.pytorch import private
from popgen.trace.flow import messages
from popgen.trace.flow.lazy_pieces import Pieces
from popgen.trace.flow.packing import Packed, size_from
from popgen.trace.flow.series import Series, as_tuple, position, series_of
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True

# Cutting a tensor. Each gives NotImplemented where the operator's own spec can count the pieces.


def _unbind(tracer: Tracer, input: Any, dim: int = 0) -> Any:
    if not input.dim() or not is_dynamic(input.shape[dim]):
        return NotImplemented
    pieces = Pieces(tracer, input, lambda whole, index: tracer.apply("select.int", whole, dim, index))
    return as_tuple(series_of(tracer, input.shape[dim], pieces))


def _cut(tracer: Tracer, tensor: Any, dim: int, size: Any, count: Any, fixed: Callable[[], Any]) -> Any:
    def piece(whole: Any, index: Any) -> Any:
        return tracer.apply("slice.Tensor", whole, dim, index * size, index * size + size)

    if not is_dynamic(count):
        return NotImplemented
    return as_tuple(series_of(tracer, count, Pieces(tracer, tensor, piece), fixed))


def _split(
    tracer: Tracer, tensor: Any, split_size: Any = None, dim: int = 0, split_size_or_sections: Any = None
) -> Any:
    size = split_size_or_sections if split_size is None else split_size
    if isinstance(size, torch.Tensor) and size.dim() == 1:
        size = size.tolist()
    if isinstance(size, Series):
        lengths = size.stacked()
        ends = lengths.cumsum(0)

        def piece(whole: Any, index: Any) -> Any:
            length = size_from(tracer, lengths[index], None)
            return tracer.apply("narrow", whole, dim, ends[index].item() - length, length)

        return as_tuple(series_of(tracer, size.length(), Pieces(tracer, tensor, piece)))
    if not isinstance(size, int) or not tensor.dim() or (type(size) is int and size < 1):
        return NotImplemented
    total = tensor.shape[dim]
    if not is_dynamic(total % size) and not is_dynamic(total // size):
        return NotImplemented
    count = torch.sym_max((total + size - 1) // torch.sym_max(size, 1), 1)
    return _cut(tracer, tensor, dim, size, count, lambda: tuple(tracer.apply("split.Tensor", tensor, size, dim)))


def _chunk(tracer: Tracer, input: Any, chunks: Any, dim: int = 0) -> Any:
    if not input.dim() or not isinstance(chunks, int):
        return NotImplemented
    total = input.shape[dim]
    if is_dynamic(chunks):
        _require_pieces(tracer, chunks, "chunk")
    elif chunks < 2 or not is_dynamic(total % chunks):
        return NotImplemented
    size = (total + chunks - 1) // torch.sym_max(chunks, 1)
    # An empty axis gives as many empty pieces as were asked for.
    count = torch.sym_min(torch.sym_max((total + size - 1) // torch.sym_max(size, 1), (total == 0) * chunks), chunks)
    return _cut(tracer, input, dim, size, count, lambda: tuple(tracer.apply("chunk", input, chunks, dim)))


def _tensor_split(tracer: Tracer, input: Any, sections: Any = None, dim: int = 0, **others: Any) -> Any:
    if others or not input.dim() or not isinstance(sections, int) or not is_dynamic(sections):
        return NotImplemented
    _require_pieces(tracer, sections, "tensor_split")
    size, longer = divmod(input.shape[dim], torch.sym_max(sections, 1))

    def piece(whole: Any, index: Any) -> Any:
        start, end = (at * size + torch.sym_min(at, longer) for at in (index, index + 1))
        return tracer.apply("slice.Tensor", whole, dim, start, end)

    return as_tuple(series_of(tracer, sections, Pieces(tracer, input, piece)))


def _require_pieces(tracer: Tracer, count: Any, name: str, error: type[Exception] = RuntimeError) -> None:
    some = count > 0
    if not (tracer.guards.expect(some.node, error) if is_dynamic(some) else some):
        raise messages.failure(tracer, error, name)


_CUTTING: dict[str, Callable[..., Any]] = {
    "unbind": _unbind,
    "split": _split,
    "split_with_sizes": _split,
    "chunk": _chunk,
    "tensor_split": _tensor_split,
}


def cut(tracer: Tracer, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    return _CUTTING[name](tracer, *args, **kwargs)


# Joining a list


def _column(items: Series, if_empty: type[Exception] = RuntimeError) -> tuple[Packed, list[Any], Any, Any]:
    """The only column of a list that must have an item: its largest sizes, its data, and its shapes if it is ragged."""
    tracer, packed = items.tracer, items.packed()
    if packed.layout.form is not ...:
        raise items.refusal("this joins a list whose items are not tensors.")
    ((data, shapes),), (column,) = packed.columns, packed.layout.columns
    if packed.layout.filler:
        is_filled = packed.arrays[0].sum().item() == 0
        if not (tracer.guards.expect(is_filled.node, TypeError) if is_dynamic(is_filled) else is_filled):
            raise TypeError(f"expected a list without {packed.layout.filler[0]}")
    if column.kind is torch.Tensor:
        _require_pieces(tracer, packed.count, "a join of tensors", if_empty)
    sizes = [
        size_from(tracer, shapes[:, axis].amax(), None) if size is None else tracer.integer(size)
        for axis, size in enumerate(column.shape)
    ]
    return packed, sizes, data, shapes


def _stack(tensors: Series, dim: int = 0) -> Any:
    packed, sizes, data, shapes = _column(tensors)
    rows = data if shapes is None else data.reshape(packed.count, *sizes)
    return rows.movedim(0, dim).clone(memory_format=torch.contiguous_format)


def _cat(tensors: Series, dim: int = 0, *, axis: int | None = None, if_empty: type[Exception] = ValueError) -> Any:
    tracer, dim = tensors.tracer, dim if axis is None else axis
    packed, sizes, data, shapes = _column(tensors, if_empty)
    dim = position(tracer, dim, len(sizes))
    if shapes is None:
        return data.movedim(0, dim).flatten(dim, dim + 1).clone(memory_format=torch.contiguous_format)
    if all(type(size) is int and size == 1 for size in sizes[:dim]):
        total = size_from(tracer, shapes[:, dim].sum(), None)
        return data.reshape(*sizes[:dim], total, *sizes[dim + 1 :]).clone()
    turned = series_of(tracer, packed.count, lambda index: packed.at(index).movedim(dim, 0))
    return torch.cat(turned).movedim(0, dim).clone(memory_format=torch.contiguous_format)


def _pad_sequence(
    sequences: Series, batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Any:
    packed, sizes, data, shapes = _column(sequences)
    if shapes is not None:
        steps, lengths = torch.arange(sizes[0]), shapes[:, :1]
        filled = steps < lengths if padding_side == "right" else steps >= sizes[0] - lengths
        padded = data.new_full([packed.count, *sizes], padding_value)
        data = padded.masked_scatter(filled.reshape(packed.count, sizes[0], *[1] * len(sizes[1:])), data)
    return (data if batch_first else data.transpose(0, 1)).clone(memory_format=torch.contiguous_format)


_JOINING: dict[Any, Callable[..., Any]] = {
    torch.stack: _stack,
    **dict.fromkeys((torch.cat, torch.concat, torch.concatenate), _cat),
    private.pad_sequence: _pad_sequence,
    **dict.fromkeys((torch.vstack, torch.row_stack), lambda tensors: _cat_each(tensors, torch.atleast_2d, 0)),
    torch.hstack: lambda tensors: _cat_each(tensors, torch.atleast_1d, int(tensors.packed().at(0).dim() > 1)),
    torch.dstack: lambda tensors: _cat_each(tensors, torch.atleast_3d, 2),
    torch.column_stack: lambda tensors: _cat_each(tensors, lambda x: x if x.dim() > 1 else x.reshape(x.numel(), 1), 1),
}


def _cat_each(items: Series, shaped: Callable[[Any], Any], dim: int) -> Any:
    pieces = series_of(items.tracer, items.length(), lambda index: shaped(items.at(index)))
    return _cat(pieces, dim, if_empty=RuntimeError)


def take(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    items = args[0] if args else next(iter(kwargs.values()))
    if function in _JOINING and isinstance(items, Series) and "out" not in kwargs:
        return _JOINING[function](*args, **kwargs)
    fixed = {name: x.fixed() if isinstance(x, Series) else x for name, x in kwargs.items()}
    return function(*(x.fixed() if isinstance(x, Series) else x for x in args), **fixed)
