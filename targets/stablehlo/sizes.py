"""Computes dynamic sizes, by operators that StableHLO's refinement of shapes can evaluate."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from popgen.targets import DType, Size, Value

from .printer import SIZE, Operand, Printer, tensor_type

_ARITHMETIC = {"add": "add", "mul": "multiply", "min": "minimum", "max": "maximum"}


def all_fixed(sizes: Sequence[Size | int]) -> bool:
    return all(isinstance(size, int) for size in sizes)


def _at_least(size: Size | int, bound: int) -> bool:
    low = size if isinstance(size, int) else size.low
    return low is not None and low >= bound


class Sizes:
    def __init__(self, out: Printer, operand: Callable[[Value], Operand]) -> None:
        self._out, self._operand = out, operand

    def scalar(self, size: Size | int) -> Operand:
        if isinstance(size, int):
            return self._out.scalar(size, DType.int64)
        pending = [size]  # A model can nest more formulas than Python can recurse into.
        while pending:
            last = pending.pop()
            if missing := [one for one in last.operands if not isinstance(one, int) and one not in self._out.known]:
                pending += [last, *missing]
            elif last not in self._out.known:
                self._out.known[last] = self._computed(last)
        return self._out.known[size]

    def vector(self, sizes: Sequence[Size | int]) -> Operand:
        if (key := ("vector", *sizes)) not in self._out.known:
            self._out.known[key] = self.joined([self.scalar(size) for size in sizes])
        return self._out.known[key]

    def joined(self, scalars: Sequence[Operand]) -> Operand:
        kind = tensor_type(DType.int64, [len(scalars)])
        if not scalars:
            return self._out.one("constant", [], kind, f"value = dense<> : {kind}")
        pieces = [self._out.one("reshape", [one], tensor_type(DType.int64, [1])) for one in scalars]
        return self._out.one("concatenate", pieces, kind, "dimension = 0 : i64")

    def of_axis(self, value: Value, axis: int) -> Operand:
        narrow = tensor_type(DType.int32)
        size = self._out.one("get_dimension_size", [self._operand(value)], narrow, f"dimension = {axis} : i64")
        return self._out.one("convert", [size], SIZE)

    def _apply(self, name: str, *operands: Operand) -> Operand:
        return self._out.one(name, operands, SIZE)

    def _unless(self, size: Operand, number: int, other: Operand) -> Operand:
        """`size`, or `other` where that equals `number`."""
        return self._apply("select", self._out.compare(size, "EQ", self.scalar(number)), other, size)

    def _computed(self, size: Size) -> Operand:
        if size.op == "symbol":
            if size.axis is None:
                return self._apply("reshape", self._operand(size.source))
            return self.of_axis(size.source, size.axis)
        operands = [self.scalar(one) for one in size.operands]
        if size.op in _ARITHMETIC:
            return functools.reduce(functools.partial(self._apply, _ARITHMETIC[size.op]), operands)
        if size.op == "broadcast":
            return functools.reduce(lambda a, b: self._unless(a, 1, b), operands)
        a, b = operands
        if size.op in ("equal", "less_equal"):
            return self._apply("convert", self._out.compare(a, "EQ" if size.op == "equal" else "LE", b))
        if not _at_least(size.operands[1], 1):  # A branch that does not run may divide by 0, and is still refined.
            b = self._unless(b, 0, self.scalar(1))
        if all(_at_least(one, 0) for one in size.operands):
            return self._apply("divide" if size.op == "floordiv" else "remainder", a, b)
        rest = self._apply("remainder", self._apply("add", self._apply("remainder", a, b), b), b)
        return self._apply("divide", self._apply("subtract", a, rest), b) if size.op == "floordiv" else rest
