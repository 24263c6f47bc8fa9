"""Chooses the scales, the zero points and the levels of a weight, from the weight alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy

from popgen.errors import PopgenError
from popgen.ir.graph import Weight
from popgen.passes.derived import Array, array_of, as_float32, fixed_shape

# Into how many steps the range of a block is cut, for each grid that is tried. With more than 15, the ends are clipped.
_STEPS = (14.5, 15.0, 15.5, 16.0)
_STEPS_OF_LONG_BLOCKS = (15.0, 15.6, 16.2, 17.0)
# So many elements are worked on at a time, which keeps them in the processor's cache.
_CHUNK = 1 << 16
_TINY = numpy.finfo(numpy.float32).tiny


class Rounded:
    """The parts of a quantised weight, computed when the first is read. A scale serves elements along `summed`.

    With a `block`, levels have 4 bits and each so many have a scale. The weight is divided by its `gains` first.
    """

    def __init__(
        self, weight: Weight, summed: list[int], block: int | None = None, gains: Callable[[], Array] | None = None
    ) -> None:
        self._weight, self._summed, self.block, self._gains = weight, summed, block, gains
        self._order = [axis for axis in range(len(weight.value.shape)) if axis not in summed] + summed

    def levels(self) -> Array:
        levels = self._parts[0]
        if self.block:
            levels = numpy.stack([levels & 15, levels >> 4], -1).reshape(len(levels), -1)
        sizes = self._sizes()
        return self._in_order(levels[:, : math.prod(sizes[-len(self._summed) :])].reshape(sizes))

    def scale(self) -> Array:
        return self._by_block(self._parts[1])

    def zero_point(self) -> Array:
        return self._by_block(self._parts[2])

    def _sizes(self) -> list[int]:
        shape = fixed_shape(self._weight.value)
        return [shape[axis] for axis in self._order]

    def _in_order(self, array: Array) -> Array:
        return array.transpose(numpy.argsort(self._order))

    def _by_block(self, grid: Array) -> Array:
        """With an axis for each of the weight's. A summed one counts its blocks."""
        count = len(self._summed)
        return self._in_order(grid.reshape(self._sizes()[:-count] + [-1] + [1] * (count - 1)))

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array]:
        """Levels of 4 bits are kept two in a byte."""
        gains, chunks = self._gains() if self._gains else 1, _chunks(self._weight, self._summed)
        parts = [_nibbles(rows / gains, self.block) if self.block else _bytes(rows) for rows in chunks]
        levels, scale, zero = map(numpy.concatenate, zip(*parts, strict=True))
        return levels, scale, zero


def _chunks(weight: Weight, summed: list[int]) -> Iterator[Array]:
    """A few rows at a time, in float32. A row runs along the axes `summed`."""
    array = numpy.moveaxis(array_of(weight), summed, range(-len(summed), 0))
    rows = array.reshape(math.prod(array.shape[: -len(summed)]), -1)
    step = max(1, _CHUNK // rows.shape[1])
    for start in range(0, len(rows), step):
        floats = as_float32(rows[start : start + step], weight.value.dtype)
        if not numpy.isfinite(floats).all():
            raise PopgenError(f"The weight `{weight.value.name}` holds a NaN or an infinity, so it has no scale.")
        yield floats


def gains_of(matrices: list[tuple[Weight, int]]) -> Array:
    """The spread of each column, among rows of equal length. A wide column would coarsen each block that it is in.

    Each matrix comes with the axis that its rows run along.
    """
    count, sums, squares = 0, numpy.zeros(()), numpy.zeros(())
    for rows in (rows for weight, axis in matrices for rows in _chunks(weight, [axis])):
        unit = rows / numpy.maximum(numpy.abs(rows).max(1, keepdims=True), _TINY)
        unit /= numpy.sqrt(numpy.maximum(numpy.einsum("ij,ij->i", unit, unit), 1))[:, None]
        count, sums, squares = count + len(rows), sums + unit.sum(0), squares + numpy.einsum("ij,ij->j", unit, unit)
    # A column that is nearly constant has little spread, but would be the widest if it were divided by that.
    variance = numpy.maximum(squares / count - (sums / count) ** 2, squares / count / 64)
    spread = numpy.sqrt(numpy.maximum(variance, _TINY))
    # With at most 1 and with 8 significant bits, a gain is exact in every float dtype, and makes nothing overflow.
    fraction, exponent = numpy.frexp(numpy.maximum(spread / spread.max(), 2**-8))
    gains: Array = numpy.ldexp(numpy.rint(fraction * 256) / 256, exponent).astype(numpy.float32)
    return gains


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
    for count in _STEPS if len(blocks) <= 32 else _STEPS_OF_LONG_BLOCKS:
        point = numpy.rint(7.5 - middle * count).clip(0, 15)
        steps = numpy.rint(unit * count)
        numpy.minimum(numpy.maximum(steps, -point, out=steps), 15 - point, out=steps)
        along = numpy.einsum("ij,ij->j", unit, steps)
        fit = along / numpy.maximum(numpy.einsum("ij,ij->j", steps, steps), 1)
        wins = along * fit > best  # The error is the squared length of the block, less this.
        best, scale, zero = (numpy.where(wins, *pair) for pair in ((along * fit, best), (fit, scale), (point, zero)))
    return scale * span, zero


def _nibbles(rows: Array, block: int) -> tuple[Array, Array, Array]:
    count = len(rows)
    blocks = numpy.pad(rows, [(0, 0), (0, -rows.shape[1] % block)]).reshape(-1, block).T.copy()
    scale, zero = _grids(blocks)
    levels = (numpy.rint(blocks / scale) + zero).clip(0, 15).astype(numpy.uint8)
    pairs = levels[::2] | levels[1::2] << 4
    return pairs.T.reshape(count, -1), scale.reshape(count, -1), zero.astype(numpy.uint8).reshape(count, -1)
