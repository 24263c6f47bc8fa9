"""The node behind `torch.SymFloat`."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Callable
from functools import partialmethod
from typing import Any

import numpy

from popgen.ir.dtypes import DType
from popgen.ir.sizes import Size
from popgen.trace.sizes import overflow
from popgen.trace.sizes.symbols import REAL_FUNCTIONS, Integer, Node, Truth
from popgen.trace.tracer import Tracer


def _arithmetic(name: str, function: Callable[..., Any]) -> Callable[..., Real]:
    def method(*operands: Real) -> Real:
        tracer, examples = operands[0].tracer, [operand.example for operand in operands]
        try:
            example = None if None in examples else float(function(*examples))
        except (ArithmeticError, ValueError, TypeError):
            example = None
        if example is not None and all(operand.is_constant() for operand in operands):
            return Real.fixed(tracer, example)
        return Real(tracer, tracer.compute(name, *[operand.value() for operand in operands]), example)

    return method


def _comparison(name: str, symbol: str) -> Callable[[Real, Real], Truth]:
    def method(a: Real, b: Real) -> Truth:
        if a.ratio and b.ratio and a.is_exact() and b.is_exact():
            truth: Truth = getattr(a.ratio[0].mul(b.ratio[1]), name)(b.ratio[0].mul(a.ratio[1]))
            return truth
        example = None if None in (a.example, b.example) else int(getattr(operator, name)(a.example, b.example))
        size = a.tracer.item(a.tracer.compute(f"{name}.Tensor", a.value(), b.value()), example, low=0)
        return Truth(a.tracer, size, (a, symbol, b))

    return method


class Real(Node):
    """A float: a 0-d float64 value, or a `ratio` of sizes, which rounds to a size that later rules can reason about."""

    __slots__ = ("_example", "_fixed", "_value", "ratio")
    pytype: type = float

    def __init__(self, tracer: Tracer, value: Any, example: float | None) -> None:
        self._tracer, self._value, self._example, self._fixed = weakref.ref(tracer), value, example, False
        self.ratio: tuple[Integer, Integer] | None = None

    @staticmethod
    def fixed(tracer: Tracer, number: float) -> Real:
        real = Real(tracer, None, number)
        real._fixed = True
        if abs(number) < 2**16 and (number * 256).is_integer():
            top, bottom = number.as_integer_ratio()
            real.ratio = Integer(tracer, top), Integer(tracer, bottom)
        return real

    @staticmethod
    def quotient(top: Integer, bottom: Integer) -> Real:
        if top.is_constant() and bottom.is_constant():
            return Real.fixed(top.tracer, top.constant / bottom.constant)
        real = Real(
            top.tracer, None, top.example / bottom.example if top.example is not None and bottom.example else None
        )
        real.ratio = top, bottom
        return real

    def __str__(self) -> str:
        if self._fixed or not self.ratio:
            return f"{self._example}" if self._fixed else "a computed float"
        return f"{self.ratio[0]}" if self.ratio[1].size == 1 else f"({self.ratio[0]}) / ({self.ratio[1]})"

    @property
    def example(self) -> Any:
        return self._example

    @property
    def constant(self) -> Any:
        return self._example if self._fixed else None

    @property
    def sizes(self) -> list[Size]:
        return [node.size for node in self.ratio or ()]

    def value(self) -> Any:
        tensor = self.tracer.backend.tensor
        if self._fixed:
            return tensor(self.example, DType.float64)
        if self.ratio is None:
            return self._value
        top, bottom = (tensor(node.size, DType.float64) for node in self.ratio)
        return top if self.ratio[1].size == 1 else self.tracer.compute("div.Tensor", top, bottom)

    def is_exact(self) -> bool:
        """Whether the float is its ratio with no rounding, so that arithmetic on the ratio gives what Python would."""
        bottom = self.ratio and self.ratio[1].constant
        return isinstance(bottom, int) and 0 < bottom <= 2**16 and bottom.bit_count() == 1

    def guard_float(self, file: str = "", line: int = 0) -> float:
        return float(self.constant) if self._fixed else self.tracer.guards.pin_float(self)

    def bool_(self) -> bool:
        return self.ne(self.wrap_float(0.0)).bool_()

    def _exactly(self, other: Real) -> tuple[Integer, Integer, Integer, Integer] | None:
        return (
            (*self.ratio, *other.ratio) if self.ratio and other.ratio and self.is_exact() and other.is_exact() else None
        )

    def add(self, other: Real) -> Real:
        if parts := self._exactly(other):
            a, b, c, d = parts
            return Real.quotient(a.mul(d).add(c.mul(b)), b.mul(d))
        return self._add(other)

    def sub(self, other: Real) -> Real:
        return self.add(other.neg()) if self._exactly(other) else self._sub(other)

    def mul(self, other: Real) -> Real:
        parts = self._exactly(other)
        return Real.quotient(parts[0].mul(parts[2]), parts[1].mul(parts[3])) if parts else self.rounded_mul(other)

    def float_truediv(self, other: Real) -> Real:
        parts = self._exactly(other)
        return Real.quotient(parts[0].mul(parts[3]), parts[1].mul(parts[2])) if parts else self._div(other)

    def neg(self) -> Real:
        return Real.quotient(self.ratio[0].neg(), self.ratio[1]) if self.ratio else self._neg()

    def pos(self) -> Real:
        return self

    def _whole(self, name: str, function: Callable[[float], int]) -> Integer:
        self.tracer.guards.demand(lambda: self.eq(self), ValueError("cannot convert float NaN to integer"))
        self.tracer.guards.demand(self.is_finite, OverflowError("cannot convert float infinity to integer"))
        example = function(self.example) if self.example is not None and math.isfinite(self.example) else None
        if self._fixed:
            return self.wrap_int(function(self.example))
        if abs(example or 0) >= overflow.LARGE:
            overflow.require_fit(self)
        rounded = self.tracer.backend.tensor(self.tracer.compute(name, self.value()), DType.int64)
        return Integer(self.tracer, self.tracer.item(rounded, example))

    def floor(self) -> Integer:
        return self.ratio[0].int_floordiv(self.ratio[1]) if self.ratio else self._whole("floor", math.floor)

    def ceil(self) -> Integer:
        if self.ratio and (self.ratio[1].constant or 0) > 0:
            return self.ratio[0].add(self.wrap_int(self.ratio[1].constant - 1)).int_floordiv(self.ratio[1])
        return self.neg().floor().neg() if self.ratio else self._whole("ceil", math.ceil)

    def trunc(self) -> Integer:
        if self.ratio and all(node.ge(self.wrap_int(0)).constant for node in self.ratio):
            return self.floor()
        return self._whole("trunc", math.trunc)

    def round(self, ndigits: int | None = None) -> Node:
        return self._whole("round", round) if ndigits is None else self.wrap_float(round(self.guard_float(), ndigits))

    def is_integer(self) -> Truth:
        if self.ratio:
            return self.ratio[0].mod(self.ratio[1]).eq(self.wrap_int(0))
        return self.mod(self.wrap_float(1.0)).eq(self.wrap_float(0.0))

    def narrowed(self, dtype: DType) -> Real:
        """Rounded to a shorter float."""
        tensor = self.tracer.backend.tensor
        example = None if self.example is None else float(getattr(numpy, dtype.name)(self.example))
        return Real(self.tracer, tensor(tensor(self.value(), dtype), DType.float64), example)

    def is_alike(self, other: Real) -> bool:
        """Whether two floats are written alike."""
        if self.ratio and other.ratio:
            return all(a.size == b.size for a, b in zip(self.ratio, other.ratio, strict=True))
        return not self.ratio and not other.ratio and not self._fixed and bool(self._value == other._value)

    def where(self, truth: Truth, otherwise: Real) -> Real:
        """This float where `truth` holds."""
        if truth.constant is not None:
            return self if truth.constant else otherwise
        flag = self.tracer.backend.tensor(truth.size, DType.bool)
        example = None if truth.example is None else (self if truth.example else otherwise).example
        return Real(self.tracer, self.tracer.compute("where.self", flag, self.value(), otherwise.value()), example)

    def sym_min(self, other: Real) -> Real:
        """As Python's `min`, which keeps the first unless the second compares less."""
        return other.where(other.lt(self), self)

    def sym_max(self, other: Real) -> Real:
        return other.where(other.gt(self), self)

    def is_finite(self) -> Truth:
        return self.abs().lt(self.wrap_float(math.inf))

    def logarithm(self, function: Callable[[float], float], base: float) -> Real:
        """`function`, which is a logarithm to `base`. At the powers of `base` it is Python's very result.

        Models round these to whole numbers, and a quotient of two logarithms may fall just short of one.
        """
        near: Real = self.sym_log().float_truediv(self.wrap_float(math.log(base)))  # type: ignore[attr-defined]
        if self._fixed or base <= 1:
            return Real.fixed(self.tracer, function(self.example)) if self._fixed else near
        tracer, reach = self.tracer, min(int(math.log(2.0**63, base)), 64)
        powers = [float(base) ** power for power in range(-reach, reach + 1)]
        table, results = (
            tracer.backend.constant(numbers, DType.float64, [len(powers)])
            for numbers in (powers, [*map(function, powers)])
        )
        hits = tracer.compute("eq.Tensor", table, self.value())
        exact = tracer.compute("sum", tracer.compute("mul.Tensor", hits, results))
        value = tracer.compute("where.self", tracer.compute("any", hits), exact, near.value())
        return Real(tracer, value, None if near.example is None else function(self.example))

    _add, _sub = _arithmetic("add.Tensor", operator.add), _arithmetic("sub.Tensor", operator.sub)
    rounded_mul, _div = _arithmetic("mul.Tensor", operator.mul), _arithmetic("div.Tensor", operator.truediv)
    _neg, abs = _arithmetic("neg", operator.neg), _arithmetic("abs", operator.abs)
    mod, float_floordiv = _arithmetic("remainder.Tensor", operator.mod), _arithmetic("floor_divide", operator.floordiv)
    pow = float_pow = _arithmetic("pow.Tensor_Tensor", operator.pow)
    truediv, sym_float, sym_int = float_truediv, pos, trunc
    eq, ne, lt = _comparison("eq", "=="), _comparison("ne", "!="), _comparison("lt", "<")
    le, gt, ge = _comparison("le", "<="), _comparison("gt", ">"), _comparison("ge", ">=")


for _name in REAL_FUNCTIONS:
    setattr(Real, f"sym_{_name}", _arithmetic(_name, getattr(math, _name)))
for _name, _base in (("log2", 2), ("log10", 10)):
    setattr(Real, f"sym_{_name}", partialmethod(Real.logarithm, getattr(math, _name), _base))
