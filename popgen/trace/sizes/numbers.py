"""Dynamic numbers as the model sees them.

They are PyTorch's symbolic types, so its C++ takes them. Their arithmetic is ours: PyTorch's imports sympy for some
operators, and guards on others. `isinstance(n, int)` holds as it does in an eager run.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from types import WrapperDescriptorType
from typing import Any

import numpy
import torch

from popgen.ir.dtypes import DType
from popgen.trace.locations import is_pytorchs
from popgen.trace.sizes import operations, overflow, placeholders
from popgen.trace.sizes.symbols import COMPARISONS, REAL_FUNCTIONS, Integer, Node, Truth

ACTS_FOR_THE_MODEL = True

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def number(node: Node) -> Any:
    """A Python number where the node is constant, else a dynamic one."""
    constant = node.constant
    if constant is not None:
        return constant
    dynamic = _TYPES[node.pytype](node)
    node.tracer.flow.has_dynamic_numbers = True
    if node.pytype is bool:
        node.tracer.flow.note_truth(dynamic)
    return dynamic


def opposite(truth: Any) -> Any:
    """`not truth`. PyTorch's `sym_not` imports sympy."""
    return truth.__sym_not__() if is_dynamic(truth) else not truth


def is_dynamic(value: Any) -> bool:
    return issubclass(type(value), SYMBOLIC)


def _node(like: Node, operand: Any) -> Node | None:
    if isinstance(operand, SYMBOLIC):
        node: Node = operand.node.alive()
        return node
    if isinstance(operand, bool | numpy.bool_):
        return like.wrap_bool(bool(operand))
    if isinstance(operand, int | numpy.integer):
        return like.wrap_int(int(operand))
    return like.wrap_float(float(operand)) if isinstance(operand, float | numpy.floating) else None


def plain(dynamic: Any) -> Any:
    """The Python number itself, which the graph can give only where it has few values."""
    node = dynamic.node
    return node.guard_float() if node.pytype is float else node.bool_() if type(node) is Truth else node.guard_int()


def _ask_other_operand(other: Any, name: str, dynamic: Any) -> Any:
    """A compiled method, as of `complex`, knows only plain numbers. Sequences and arrays ask a dynamic one for more."""
    method = getattr(type(other), name, None)
    if type(method) is not WrapperDescriptorType or isinstance(other, Sequence | numpy.ndarray):
        return NotImplemented
    return NotImplemented if method(other, dynamic.node.pytype(1)) is NotImplemented else method(other, plain(dynamic))


def _binary(
    on_integers: str, on_reals: str | None, mirror: str = "", reflected: bool = False
) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        a: Any = self.node
        if on_integers in ("eq", "ne") and any(isinstance(n, SYMBOLIC) and n.node.is_stale() for n in (self, other)):
            return on_integers == "ne"  # A cache that has its key from an earlier export misses.
        if isinstance(other, numpy.generic) and not on_integers.startswith("sym_"):
            return NotImplemented  # NumPy's operator then comes back to `__array_ufunc__`.
        b: Any = _node(a, other)
        if b is None:
            return _ask_other_operand(other, mirror, self)
        if reflected:
            a, b = b, a
        if on_integers in _DIVISIONS:
            zero = b.wrap_float(0.0) if b.pytype is float else b.wrap_int(0)
            if b.is_constant() and not b.constant:
                raise ZeroDivisionError("division by zero")
            a.tracer.guards.demand(lambda: b.ne(zero), ZeroDivisionError("division by zero"))
        if a.pytype is float or b.pytype is float:
            return number(operations.of_reals(on_reals, a.sym_float(), b.sym_float())) if on_reals else NotImplemented
        if type(a) is Truth and type(b) is Truth and on_integers in _LOGIC:
            return number(getattr(a, _LOGIC[on_integers])(b))
        return number(operations.of_integers(on_integers, operations.counted(a), operations.counted(b)))

    return method


def in_order(pick: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """`torch.sym_min` or `sym_max`, which would put a dynamic number first. The order decides about NaN."""
    if is_dynamic(first) or not is_dynamic(second):
        return pick(first, second)
    return _binary(pick.__name__, pick.__name__, reflected=True)(second, first)


def _unary(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: number(getattr(operations.counted(self.node), name)(*arguments))


class _Dynamic:
    node: Any

    def __hash__(self) -> int:
        """Only rewritten code puts a dynamic key into a table, after it has compared it with the keys there."""
        node = self.node
        if node.is_stale() or node.tracer.flow.is_storing_key:
            return id(self)
        return hash(plain(self))

    def __bool__(self) -> bool:
        node = self.node
        truth = node.ne(node.wrap_int(0)) if type(node) is Integer else node
        answer = node.tracer.guards.known(truth) if type(truth) is Truth else None
        if answer is None:
            answer = node.tracer.flow.moot_answer(sys._getframe(1), type(self) is DynamicBool)
        return bool(truth.bool_()) if answer is None else answer

    def __int__(self) -> int:
        return int(self.node.trunc().guard_int())

    def __complex__(self) -> complex:
        return complex(plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.node.pytype, (plain(self),)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return self.node.tracer.ufunc(ufunc, method, inputs, options)

    @property
    def __array_struct__(self) -> Any:
        """NumPy looks for this before it puts an object into an array. Rewritten code gives the result its dtype."""
        self.node.tracer.flow.rewrite_for_numpy()
        raise AttributeError("__array_struct__")

    def __sizeof__(self) -> int:
        return int(plain(self).__sizeof__())

    def __float__(self) -> float:
        return float(self.node.sym_float().guard_float())

    def __format__(self, specification: str) -> str:
        return placeholders.written(self, str(self.node), specification)

    def __repr__(self) -> str:
        return self.__format__("")

    __str__ = __repr__

    @property
    def real(self: Any) -> Any:
        return +self

    @property
    def imag(self) -> Any:
        return 0.0 if self.node.pytype is float else 0

    def conjugate(self: Any) -> Any:
        return +self

    def __divmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __deepcopy__(self, memo: Any) -> Any:
        return self

    def __copy__(self) -> Any:
        return self


_DIVISIONS = ("mod", "int_truediv", "int_floordiv")
_LOGIC = {"bitwise_and": "sym_and", "bitwise_or": "sym_or", "bitwise_xor": "ne"}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_REFLECTED = {
    **{name: (name, name) for name in ("add", "sub", "mul", "mod", "pow")},
    **{name: (name, None) for name in ("lshift", "rshift")},
    **{name: (f"bitwise_{name}", None) for name in ("and", "or", "xor")},
    "truediv": ("int_truediv", "float_truediv"),
    "floordiv": ("int_floordiv", "float_floordiv"),
}
for _name, (_on_integers, _on_reals) in _REFLECTED.items():
    setattr(_Dynamic, f"__{_name}__", _binary(_on_integers, _on_reals, f"__r{_name}__"))
    setattr(_Dynamic, f"__r{_name}__", _binary(_on_integers, _on_reals, f"__{_name}__", reflected=True))
for _name in (*COMPARISONS, "sym_min", "sym_max"):
    setattr(_Dynamic, f"__{_name}__", _binary(_name, _name, f"__{_MIRRORED.get(_name, _name)}__"))
for _name in ("neg", "pos", "abs", "floor", "ceil", "trunc", "sym_float"):
    setattr(_Dynamic, f"__{_name}__", _unary(_name))


# NumPy computes its functions of an object by the methods of the same name.
for _name in REAL_FUNCTIONS:
    setattr(_Dynamic, _name, lambda self, name=f"sym_{_name}": number(getattr(self.node.sym_float(), name)()))


class _Whole(_Dynamic):
    denominator, numerator = 1, _Dynamic.real

    def __index__(self) -> int:
        return int(self)

    def __pow__(self: Any, exponent: Any, modulus: Any = None) -> Any:
        if modulus is None:
            return super().__pow__(exponent)  # type: ignore[misc]
        if not isinstance(exponent, int) or not isinstance(modulus, int):
            return NotImplemented
        if not modulus:
            raise ValueError("pow() 3rd argument cannot be 0")
        if (exponent := operator.index(exponent)) < 0:
            return pow(plain(self), exponent, operator.index(modulus))
        base, power = self % modulus, 1 % modulus
        overflow.guard("mul", *[operations.counted(_node(self.node, modulus))] * 2)  # No product below is larger.
        for bit in f"{exponent:b}":
            power = power * power % modulus
            power = power * base % modulus if bit == "1" else power
        return power

    def __invert__(self: Any) -> Any:
        return -1 - self

    def __round__(self: Any, digits: Any = None) -> Any:
        if digits is None or digits >= 0:
            return +self
        unit = 10**-digits
        whole, rest = divmod(self, unit)
        # A half goes to the even multiple.
        return (whole + (2 * rest + whole % 2 > unit)) * unit

    def as_integer_ratio(self: Any) -> tuple[Any, int]:
        return +self, 1

    def bit_length(self: Any) -> Any:
        tracer, size = self.node.tracer, operations.counted(self.node).abs()
        powers = tracer.backend.constant([2**power for power in range(63)], DType.int64, [63])
        below = tracer.compute("le.Tensor", powers, tracer.backend.tensor(size.size, DType.int64))
        example = None if size.example is None else size.example.bit_length()
        return number(Integer(tracer, tracer.item(tracer.compute("sum", below), example, low=0)))


class DynamicInt(_Whole, torch.SymInt):
    __class__ = int  # type: ignore[assignment]


class DynamicFloat(_Dynamic, torch.SymFloat):
    __class__ = float  # type: ignore[assignment]
    __round__ = _unary("round")
    is_integer = _unary("is_integer")


class DynamicBool(_Whole, torch.SymBool):
    # PyTorch's own code tests for `bool` before it tests for its symbolic type.
    __class__ = property(lambda self: DynamicBool if is_pytorchs(sys._getframe(1)) else bool)

    def __sym_not__(self) -> Any:
        return number(self.node.sym_not())

    def __sym_ite__(self, then: Any, otherwise: Any) -> Any:
        nodes = [_node(self.node, operand) for operand in (then, otherwise)]
        if all(isinstance(node, Integer) for node in nodes):
            return number(self.node.sym_ite(*nodes))
        return then if self else otherwise


def _of_plain_number(name: str, dynamic: Any) -> Any:
    return getattr(plain(dynamic), name)


# What else a number can do is done by the plain number, so a new method of Python's is refused rather than guessed.
if hasattr(int, "is_integer"):
    _Whole.is_integer = lambda self: True  # type: ignore[attr-defined]
for _dynamic, _kind in ((DynamicInt, int), (DynamicBool, int), (DynamicFloat, float)):
    _ours = {name for base in _dynamic.__mro__ if base.__module__ == __name__ for name in vars(base)}
    for _name in set(dir(_kind)) - set(dir(object)) - _ours:
        setattr(_dynamic, _name, property(partial(_of_plain_number, _name)))


class _DynamicShape(tuple[Any, ...]):
    """A `torch.Size`, which allows no subclass, with a `numel` that pins nothing."""

    __class__ = torch.Size  # type: ignore[assignment]

    def numel(self) -> Any:
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        return shape(tuple.__getitem__(self, index)) if type(index) is slice else tuple.__getitem__(self, index)

    def __add__(self, other: Any) -> Any:
        return shape((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return shape((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __eq__(self, other: object) -> Any:
        """One question in place of one for each axis."""
        if not isinstance(other, tuple):
            return NotImplemented
        return len(self) == len(other) and reduce(operator.and_, map(operator.eq, self, other), True)

    def __ne__(self, other: object) -> Any:
        return opposite(self == other) if isinstance(other, tuple) else NotImplemented

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"

    __hash__ = tuple.__hash__

    def __reduce__(self) -> Any:
        return shape, (tuple(self),)


def shape(sizes: Sequence[Any]) -> Any:
    return torch.Size(sizes) if all(type(size) is int for size in sizes) else _DynamicShape(sizes)


_TYPES: dict[type, Callable[[Node], Any]] = {int: DynamicInt, float: DynamicFloat, bool: DynamicBool}
EAGER_TYPES: dict[type, type] = {DynamicInt: int, DynamicFloat: float, DynamicBool: bool, _DynamicShape: torch.Size}
