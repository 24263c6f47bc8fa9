"""Chooses the scales, the zero points and the levels of a weight, from the weight alone."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy

from popgen.errors import PopgenError
from popgen.ir.dtypes import DType
from popgen.ir.graph import Weight
from popgen.passes.derived import Array, array_of

BLOCK = 32
# Into how many steps the range of a block is cut, for each grid that is tried. With more than 15, the ends are clipped.
_STEPS = (14.5, 15.0, 15.5, 16.0)
# So many elements are worked on at a time, which keeps them in the processor's cache.
_CHUNK = 1 << 16
_TINY = numpy.finfo(numpy.float32).tiny


class Rounded:
    """The parts of a quantised weight, computed when the first is read. A scale serves elements along `summed`.

    A `balanced` weight is divided by its `gains` first, and its product must multiply its other operand by them.
    """

    def __init__(self, weight: Weight, bits: int, summed: list[int], balanced: bool = False) -> None:
        self._weight, self.bits, self._summed, self.balanced = weight, bits, summed, balanced
        self._order = [axis for axis in range(len(weight.value.shape)) if axis not in summed] + summed

    def levels(self) -> Array:
        levels = self._parts[0]
        if self.bits == 4:
            levels = numpy.stack([levels & 15, levels >> 4], -1).reshape(len(levels), -1)
        sizes = self._sizes()
        return self._in_order(levels[:, : math.prod(sizes[-len(self._summed) :])].reshape(sizes))

    def scale(self) -> Array:
        return self._by_block(self._parts[1])

    def zero_point(self) -> Array:
        return self._by_block(self._parts[2])

    def gains(self) -> Array:
        return self._parts[3]

    def _sizes(self) -> list[int]:
        shape: Any = self._weight.value.shape
        return [shape[axis] for axis in self._order]

    def _in_order(self, array: Array) -> Array:
        return array.transpose(numpy.argsort(self._order))

    def _by_block(self, grid: Array) -> Array:
        """With an axis for each of the weight's. A summed one counts its blocks."""
        count = len(self._summed)
        return self._in_order(grid.reshape(self._sizes()[:-count] + [-1] + [1] * (count - 1)))

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array, Array]:
        """Levels of 4 bits are kept two in a byte."""
        value = self._weight.value
        array = array_of(self._weight).transpose(self._order)
        rows = array.reshape(math.prod(self._sizes()[: -len(self._summed)]), -1)
        step = max(1, _CHUNK // rows.shape[1])

        def chunks() -> Iterator[Array]:
            for start in range(0, len(rows), step):
                floats = _as_float32(rows[start : start + step], value.dtype)
                if not numpy.isfinite(floats).all():
                    raise PopgenError(f"The weight `{value.name}` holds a NaN or an infinity, so it has no scale.")
                yield floats

        gains = _gains(chunks()) if self.balanced else numpy.ones(rows.shape[1], numpy.float32)
        parts = [_nibbles(floats / gains) if self.bits == 4 else _bytes(floats) for floats in chunks()]
        levels, scale, zero = map(numpy.concatenate, zip(*parts, strict=True))
        return levels, scale, zero, gains


def _gains(chunks: Iterator[Array]) -> Array:
    """The spread of each column, among rows of equal length. A wide column would coarsen each block that it is in."""
    count, sums, squares = 0, numpy.zeros(()), numpy.zeros(())
    for rows in chunks:
        unit = rows / numpy.maximum(numpy.abs(rows).max(1, keepdims=True), _TINY)
        unit /= numpy.sqrt(numpy.maximum(numpy.einsum("ij,ij->i", unit, unit), 1))[:, None]
        count, sums, squares = count + len(rows), sums + unit.sum(0), squares + numpy.einsum("ij,ij->j", unit, unit)
    spread = numpy.sqrt(numpy.maximum(squares / count - (sums / count) ** 2, _TINY))
    # With at most 1 and with 8 significant bits, a gain is exact in every float dtype, and makes nothing overflow.
    fraction, exponent = numpy.frexp(numpy.maximum(spread / spread.max(), 2**-8))
    gains: Array = numpy.ldexp(numpy.rint(fraction * 256) / 256, exponent).astype(numpy.float32)
    return gains


def _as_float32(array: Array, dtype: DType) -> Array:
    if dtype is DType.bfloat16:
        return (array.astype(numpy.uint32, order="C") << 16).view(numpy.float32)
    return numpy.ascontiguousarray(array, numpy.float32)


def _bytes(rows: Array) -> tuple[Array, Array, Array]:
    """One symmetric grid for each row. Its scale is fitted to the levels by least squares."""
    scale = numpy.maximum(numpy.abs(rows).max(1, keepdims=True) / 127, _TINY)
    steps = rows / scale
    levels = numpy.rint(steps)
    fit = numpy.einsum("ij,ij->i", steps, levels) / numpy.maximum(numpy.einsum("ij,ij->i", levels, levels), 1)
    return levels.astype(numpy.int8), numpy.maximum(scale[:, 0] * fit, _TINY), numpy.zeros(len(rows), numpy.int8)


def _grids(blocks: Array) -> tuple[Array, Array]:
    """For each column, the scale and the zero point of the grid that leaves the least squared error."""
    low, high = numpy.minimum(blocks.min(0), 0), numpy.maximum(blocks.max(0), 0)
    span = numpy.maximum(high - low, 16 * _TINY)
    unit, middle = blocks / span, (high + low) / 2 / span
    best, scale, zero = numpy.zeros_like(span), numpy.full_like(span, 1 / 15), numpy.full_like(span, 8)
    for count in _STEPS:
        point = numpy.rint(7.5 - middle * count).clip(0, 15)
        steps = numpy.rint(unit * count)
        numpy.minimum(numpy.maximum(steps, -point, out=steps), 15 - point, out=steps)
        along = numpy.einsum("ij,ij->j", unit, steps)
        fit = along / numpy.maximum(numpy.einsum("ij,ij->j", steps, steps), 1)
        wins = along * fit > best  # The error is the squared length of the block, less this.
        best, scale, zero = (numpy.where(wins, *pair) for pair in ((along * fit, best), (fit, scale), (point, zero)))
    return scale * span, zero


def _nibbles(rows: Array) -> tuple[Array, Array, Array]:
    count = len(rows)
    blocks = numpy.pad(rows, [(0, 0), (0, -rows.shape[1] % BLOCK)]).reshape(-1, BLOCK).T.copy()
    scale, zero = _grids(blocks)
    levels = (numpy.rint(blocks / scale) + zero).clip(0, 15).astype(numpy.uint8)
    pairs = levels[::2] | levels[1::2] << 4
    return pairs.T.reshape(count, -1), scale.reshape(count, -1), zero.astype(numpy.uint8).reshape(count, -1)
