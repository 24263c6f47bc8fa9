"""Data movement in terms of gathers and simpler scatters."""

from __future__ import annotations

from typing import Any

from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from popgen.ir.legalise.terms import Term, known_as, product, repeat
from popgen.ir.sizes import Size, maximum


def pad_by_gather(x: Term, pads: list[Size], mode: str) -> Term:
    """As in PyTorch, a negative pad crops before a wrap, but after a reflection."""
    for axis, size in enumerate(x.shape):
        before, after = pads[axis], pads[x.rank + axis]
        if before == 0 and after == 0:
            continue
        index = known_as(x.counting(-before, size + after), [size + before + after])
        if mode == "wrap":
            start = maximum(-before, 0)
            index = (index - start).mod(size - start - maximum(-after, 0)) + start
        elif mode == "reflect":
            index = -(index.abs() - (size - 1)).abs() + (size - 1)
        else:
            index = index.clip(0, size - 1)
        x = x.gather(index, axis)
    return x


def resize(x: Term, scales: list[float] | None, sizes: list[Size] | None, **attributes: Any) -> Term:
    """The nearest elements are found by resizing their positions."""
    if attributes["mode"] != "nearest" or attributes["roi"] is not None:
        raise LoweringError(f"ONNX Runtime cannot interpolate {x.dtype}, and another dtype would lose precision.")
    for axis, size in enumerate(x.shape):
        if (scales and scales[axis] != 1) or (sizes and sizes[axis] != size):
            target = {"scales": scales and [scales[axis]], "sizes": sizes and [sizes[axis]]}
            x = x.gather(x.counting(0, size).cast(DType.int32).resize(**target, **attributes), axis)
    return x


def depth_to_space(x: Term, blocksize: int, mode: str) -> Term:
    batch, channels, height, width = x.shape
    depth = channels // blocksize**2
    if mode == "DCR":
        blocks = x.reshape([batch, blocksize, blocksize, depth, height, width]).transpose([0, 3, 4, 1, 5, 2])
    else:
        blocks = x.reshape([batch, depth, blocksize, blocksize, height, width]).transpose([0, 1, 4, 2, 5, 3])
    return blocks.reshape([batch, depth, height * blocksize, width * blocksize])


def space_to_depth(x: Term, blocksize: int) -> Term:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = x.reshape([batch, channels, rows, blocksize, columns, blocksize]).transpose([0, 3, 5, 1, 2, 4])
    return blocks.reshape([batch, channels * blocksize**2, rows, columns])


def scatter_nd_by_elements(x: Term, indices: Term, updates: Term, reduction: str) -> Term:
    """The addressed axes become one, and so do the others."""
    depth = indices.shape[-1]
    assert isinstance(depth, int)
    count, width = product(indices.shape[:-1]), product(x.shape[depth:])
    coordinates = indices.reshape([count, depth])
    rows = None
    for axis, size in enumerate(x.shape[:depth]):
        position = coordinates.slice([axis], [axis + 1], [1])
        position = (position < 0).where(position + size, position)
        rows = position if rows is None else rows * size + position
    assert rows is not None
    table = x.reshape([product(x.shape[:depth]), width])
    written = table.scatter_elements(rows.expand([count, width]), updates.reshape([count, width]), 0, reduction)
    return written.reshape(x.shape)


def scatter_extreme_by_loop(x: Term, indices: Term, updates: Term, axis: int, reduction: str) -> Term:
    """One slice along `axis` at a time, since no two elements of a slice meet."""

    def step(i: Term, state: list[Term]) -> list[Term]:
        places, news = (tensor.gather(i.unsqueeze([0]), axis) for tensor in (indices, updates))
        olds = state[0].gather_elements(places, axis)
        return [state[0].scatter_elements(places, olds.max(news) if reduction == "max" else olds.min(news), axis)]

    return repeat(indices.shape[axis], [x], step)[0]


def non_zero(x: Term) -> Term:
    return x.cast(DType.bool).non_zero()
