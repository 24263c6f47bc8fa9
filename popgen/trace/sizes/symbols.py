"""The nodes behind `torch.SymInt` and `torch.SymBool`, with the methods that PyTorch calls on them."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable
from typing import Any, Self

from popgen._deferred import Deferred
from popgen.ir.dtypes import DType
from popgen.ir.sizes import Size
from popgen.trace.errors import Fix, TraceError
from popgen.trace.tracer import Tracer

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan")
REAL_FUNCTIONS = ("sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "erf", *_TRIGONOMETRY)
_reals = Deferred("popgen.trace.sizes.reals")  # Float nodes build on those here.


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
                f"global or a cache. Clear that cache.\n{Fix.STATE.link}"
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

    @property
    def sizes(self) -> list[Size]:
        """The sizes that the model has computed this number from."""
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

    def wrap_float(self, number: float) -> Any:
        return _reals.Real.fixed(self.tracer, number)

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

    @property
    def sizes(self) -> list[Size]:
        return [self.size]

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

    def sym_float(self) -> Any:
        return _reals.Real.quotient(self, self.wrap_int(1))

    def int_truediv(self, other: Integer) -> Any:
        return _reals.Real.quotient(self, other)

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


_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", "<=": ">", ">": "<=", "and": "or", "or": "and"}
_MOST_PARTS = 16


class Truth(Integer):
    """A size that is 0 or 1. `comparison` is how the model wrote it: two numbers compared, or two truths combined."""

    __slots__ = ("comparison",)
    pytype: type = bool

    def __init__(self, tracer: Tracer, size: Any, comparison: tuple[Node, str, Node] | None = None) -> None:
        self._tracer, self.size, self.comparison = weakref.ref(tracer), size, comparison

    def __str__(self) -> str:
        if self.comparison is None:
            return f"{self.size}"
        a, symbol, b = self.comparison
        return f"({a} or {b})" if symbol == "or" else f"{a} {symbol} {b}"

    @property
    def sizes(self) -> list[Size]:
        return [self.size] if self.comparison is None else self.comparison[0].sizes + self.comparison[2].sizes

    def implied(self) -> list[Truth]:
        """This truth, and the parts of it that hold wherever it does."""
        if self.comparison is None or self.comparison[1] != "and":
            return [self]
        a, _, b = self.comparison
        assert isinstance(a, Truth) and isinstance(b, Truth)
        return [self, *a.implied(), *b.implied()]

    @property
    def constant(self) -> Any:
        return bool(self.size) if type(self.size) is int else None

    def sym_not(self) -> Truth:
        opposite = None
        if self.comparison:
            a, symbol, b = self.comparison
            if symbol in ("and", "or") and isinstance(a, Truth) and isinstance(b, Truth):
                a, b = a.sym_not(), b.sym_not()
            opposite = a, _OPPOSITES[symbol], b
        return Truth(self.tracer, self.tracer.size("sub", 1, self.size), opposite)

    def sym_and(self, other: Truth) -> Truth:
        if self.size == 1 or other.size in (0, self.size):
            return other
        if other.size == 1 or self.size == 0:
            return self
        # A product of many truths would be multiplied out, to a polynomial of exponential length.
        both = self.tracer.size("min", self.size, other.size)
        is_short = self.parts + other.parts < _MOST_PARTS
        return Truth(self.tracer, both, (self, "and", other) if is_short else None)

    @property
    def parts(self) -> int:
        return 1 + sum(part.parts for part in self.comparison or () if isinstance(part, Truth))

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
