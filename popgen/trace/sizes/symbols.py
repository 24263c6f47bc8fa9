"""The nodes behind `torch.SymInt`, `SymBool` and `SymFloat`, with the methods that PyTorch calls on them."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from popgen.ir.dtypes import DType
from popgen.trace.locations import TraceError

if TYPE_CHECKING:
    from popgen.trace.tracer import Tracer


def example_of(size: Any) -> int | None:
    example: int | None = size if type(size) is int else size.example
    return example


class _Environment:
    """The part of a `ShapeEnv` that the helpers of PyTorch's Python decompositions use."""

    def evaluate_sym_node(self, node: Truth, size_oblivious: bool = False, fallback_value: bool | None = None) -> bool:
        return node.bool_() if fallback_value is None else node.tracer.guards.decide_or(node, fallback_value)

    def _maybe_evaluate_static(self, node: Truth) -> bool | None:
        return node.tracer.guards.known(node)


class Node:
    """What the three kinds share.

    A tensor holds its sizes in C++, where the garbage collector sees no cycle. So a node holds its tracer weakly.
    """

    __slots__ = ("_tracer",)
    _tracer: weakref.ref[Tracer]
    pytype: type
    shape_env = _Environment()
    hint = _hint = None

    @property
    def tracer(self) -> Tracer:
        if (tracer := self._tracer()) is None or tracer.ended:
            raise TraceError(
                "This number has no value: the model computed it from its inputs during an export, and stored it in a "
                "global or a cache. Clear that cache."
            )
        return tracer

    def is_stale(self) -> bool:
        return (tracer := self._tracer()) is None or tracer.ended

    def alive(self) -> Self:
        """This node, or an error if it is stale."""
        _ = self.tracer
        return self

    @property
    def expr(self) -> Node:
        return self

    @property
    def example(self) -> Any:
        raise NotImplementedError

    @property
    def constant(self) -> Any:
        """The value, if it is the same in every run."""
        raise NotImplementedError

    def is_int(self) -> bool:
        return self.pytype is int

    def is_bool(self) -> bool:
        return self.pytype is bool

    def is_float(self) -> bool:
        return self.pytype is float

    def is_constant(self) -> bool:
        return self.constant is not None

    def is_symbolic(self) -> bool:
        return self.constant is None

    def is_nested_int(self) -> bool:
        return False

    def has_hint(self) -> bool:
        """Without a hint, PyTorch takes the paths that are right for any size, and asks no questions about strides."""
        return False

    def wrap_int(self, number: int) -> Integer:
        return Integer(self.tracer, number)

    def wrap_bool(self, truth: bool) -> Truth:
        return Truth(self.tracer, int(truth))

    def wrap_float(self, number: float) -> Real:
        return Real.fixed(self.tracer, number)

    def clone(self) -> Node:
        return self

    def _graph_repr(self) -> str:
        return self.__str__()

    def _dense(self, sizes: Any, strides: Any) -> Truth:
        return self.wrap_bool(True)

    def _channels_last(self, sizes: Any, strides: Any) -> Truth:
        return self.wrap_bool(False)

    # PyTorch's own code sees every traced tensor as contiguous. `layouts` has the real strides.
    is_contiguous = is_non_overlapping_and_dense = _dense
    is_channels_last_contiguous_2d = is_channels_last_contiguous_3d = _channels_last
    is_channels_last_strides_2d = is_channels_last_strides_3d = _channels_last
    str = _graph_repr


class Integer(Node):
    """An IR size."""

    __slots__ = ("size",)
    pytype: type = int

    def __init__(self, tracer: Tracer, size: Any) -> None:
        self._tracer, self.size = weakref.ref(tracer), size

    def __str__(self) -> str:
        return f"{self.size}"

    @property
    def example(self) -> Any:
        return example_of(self.size)

    @property
    def constant(self) -> Any:
        return self.size if type(self.size) is int else None

    def maybe_as_int(self) -> int | None:
        return self.size if type(self.size) is int else None

    def guard_int(self, file: str = "", line: int = 0) -> int:
        return self.tracer.guards.pin(self.size)

    int_ = guard_int

    def _with(self, function: str, other: Integer) -> Integer:
        return Integer(self.tracer, self.tracer.size(function, self.size, other.size))

    def add(self, other: Integer) -> Integer:
        return self._with("add", other)

    def sub(self, other: Integer) -> Integer:
        return self._with("sub", other)

    def mul(self, other: Integer) -> Integer:
        return self._with("mul", other)

    def mod(self, other: Integer) -> Integer:
        return self._with("mod", other)

    def int_floordiv(self, other: Integer) -> Integer:
        return self._with("floordiv", other)

    floordiv = int_floordiv

    def sym_min(self, other: Integer) -> Integer:
        return self._with("min", other)

    def sym_max(self, other: Integer) -> Integer:
        return self._with("max", other)

    def neg(self) -> Integer:
        return self.wrap_int(0).sub(self)

    def abs(self) -> Integer:
        return self.sym_max(self.neg())

    def pos(self) -> Integer:
        return self

    floor = ceil = trunc = pos

    def sym_sum(self, terms: list[Integer]) -> Integer:
        total = self.wrap_int(0)
        for term in terms:
            total = total.add(term)
        return total

    def _through(self, name: str, function: Callable[[int, int], int], other: Integer) -> Integer:
        """Compute on tensors what sizes have no function for."""
        a, b = (self.tracer.backend.tensor(node.size, DType.int64) for node in (self, other))
        example = None if None in (self.example, other.example) else function(self.example, other.example)
        return Integer(self.tracer, self.tracer.item(self.tracer.compute(name, a, b), example))

    def pow_by_natural(self, other: Integer) -> Integer:
        if other.constant is None or other.constant > 8:
            return self._through("pow.Tensor_Tensor", operator.pow, other)
        power = self.wrap_int(1)
        for _ in range(other.constant):
            power = power.mul(self)
        return power

    def lshift(self, other: Integer) -> Integer:
        return self.mul(
            self.wrap_int(2**other.constant) if other.is_constant() else self.wrap_int(2).pow_by_natural(other)
        )

    def rshift(self, other: Integer) -> Integer:
        return self.int_floordiv(self.wrap_int(1).lshift(other))

    def bitwise_and(self, other: Integer) -> Integer:
        return self._through("bitwise_and.Tensor", operator.and_, other)

    def bitwise_or(self, other: Integer) -> Integer:
        return self._through("bitwise_or.Tensor", operator.or_, other)

    def bitwise_xor(self, other: Integer) -> Integer:
        return self._through("bitwise_xor.Tensor", operator.xor, other)

    def sym_float(self) -> Real:
        return Real.quotient(self, self.wrap_int(1))

    def int_truediv(self, other: Integer) -> Real:
        return Real.quotient(self, other)

    truediv = int_truediv

    def eq(self, other: Integer) -> Truth:
        return Truth(self.tracer, self.tracer.size("equal", self.size, other.size), (self, "==", other))

    def ne(self, other: Integer) -> Truth:
        return self.eq(other).sym_not()

    def lt(self, other: Integer) -> Truth:
        return Truth(self.tracer, self.tracer.size("less", self.size, other.size), (self, "<", other))

    def le(self, other: Integer) -> Truth:
        return Truth(self.tracer, self.tracer.size("less_equal", self.size, other.size), (self, "<=", other))

    def gt(self, other: Integer) -> Truth:
        return self.le(other).sym_not()

    def ge(self, other: Integer) -> Truth:
        return self.lt(other).sym_not()


_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", "<=": ">", ">": "<="}


class Truth(Integer):
    """A size that is 0 or 1. `comparison` is how the model wrote it."""

    __slots__ = ("comparison",)
    pytype: type = bool

    def __init__(self, tracer: Tracer, size: Any, comparison: tuple[Node, str, Node] | None = None) -> None:
        self._tracer, self.size, self.comparison = weakref.ref(tracer), size, comparison

    def __str__(self) -> str:
        return " ".join(map(str, self.comparison)) if self.comparison else f"{self.size}"

    @property
    def constant(self) -> Any:
        return bool(self.size) if type(self.size) is int else None

    def sym_not(self) -> Truth:
        opposite = self.comparison and (self.comparison[0], _OPPOSITES[self.comparison[1]], self.comparison[2])
        return Truth(self.tracer, self.tracer.size("sub", 1, self.size), opposite)

    def sym_and(self, other: Truth) -> Truth:
        if self.size == 1 or other.size == 1:
            return other if self.size == 1 else self
        return Truth(self.tracer, self.mul(other).size)

    def sym_or(self, other: Truth) -> Truth:
        return self.sym_not().sym_and(other.sym_not()).sym_not()

    and_, or_ = sym_and, sym_or

    def sym_ite(self, then: Integer, otherwise: Integer) -> Integer:
        return type(then)(self.tracer, otherwise.add(self.mul(then.sub(otherwise))).size)

    def guard_bool(self, file: str = "", line: int = 0) -> bool:
        return self.tracer.guards.decide(self)

    bool_ = guard_size_oblivious = guard_bool

    def expect_true(self, file: str = "", line: int = 0) -> bool:
        return self.tracer.guards.expect(self)

    def statically_known_true(self, file: str = "", line: int = 0) -> bool:
        return self.tracer.guards.known(self) is True

    def guard_or_false(self, file: str = "", line: int = 0) -> bool:
        return self.tracer.guards.decide_or(self, False)

    def guard_or_true(self, file: str = "", line: int = 0) -> bool:
        return self.tracer.guards.decide_or(self, True)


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
        return Real.quotient(parts[0].mul(parts[2]), parts[1].mul(parts[3])) if parts else self._mul(other)

    def float_truediv(self, other: Real) -> Real:
        parts = self._exactly(other)
        return Real.quotient(parts[0].mul(parts[3]), parts[1].mul(parts[2])) if parts else self._div(other)

    def neg(self) -> Real:
        return Real.quotient(self.ratio[0].neg(), self.ratio[1]) if self.ratio else self._neg()

    def pos(self) -> Real:
        return self

    def _whole(self, name: str, function: Callable[[float], int]) -> Integer:
        example = function(self.example) if self.example is not None and math.isfinite(self.example) else None
        if self._fixed:
            return self.wrap_int(function(self.example))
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
        return self.eq(self.floor().sym_float())

    _add, _sub = _arithmetic("add.Tensor", operator.add), _arithmetic("sub.Tensor", operator.sub)
    _mul, _div = _arithmetic("mul.Tensor", operator.mul), _arithmetic("div.Tensor", operator.truediv)
    _neg, abs = _arithmetic("neg", operator.neg), _arithmetic("abs", operator.abs)
    mod, float_floordiv = _arithmetic("remainder.Tensor", operator.mod), _arithmetic("floor_divide", operator.floordiv)
    sym_min, sym_max = _arithmetic("minimum", min), _arithmetic("maximum", max)
    pow = float_pow = _arithmetic("pow.Tensor_Tensor", operator.pow)
    truediv, sym_float, sym_int = float_truediv, pos, trunc
    eq, ne, lt = _comparison("eq", "=="), _comparison("ne", "!="), _comparison("lt", "<")
    le, gt, ge = _comparison("le", "<="), _comparison("gt", ">"), _comparison("ge", ">=")


_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan")
REAL_FUNCTIONS = ("sqrt", "exp", "log", "log2", "log10", "log1p", *_TRIGONOMETRY)
for _name in REAL_FUNCTIONS:
    setattr(Real, f"sym_{_name}", _arithmetic(_name, getattr(math, _name)))
