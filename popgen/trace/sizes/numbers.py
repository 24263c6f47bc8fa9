"""Dynamic numbers as the model sees them.

They are PyTorch's symbolic types, so its C++ takes them. Their arithmetic is ours: PyTorch's imports sympy for some
operators, and guards on others. `isinstance(n, int)` holds as it does in an eager run.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_
from typing import Any

import numpy
import torch

from popgen.trace.sizes.symbols import REAL_FUNCTIONS, Integer, Node, Real, Truth

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def number(node: Node) -> Any:
    """A Python number where the node is constant, else a dynamic one."""
    constant = node.constant
    return _TYPES[node.pytype](node) if constant is None else constant


def _node(like: Node, operand: Any) -> Node | None:
    if isinstance(operand, SYMBOLIC):
        node: Node = operand.node.alive()
        return node
    if isinstance(operand, bool):
        return like.wrap_bool(operand)
    if isinstance(operand, int | numpy.integer):
        return like.wrap_int(int(operand))
    return like.wrap_float(float(operand)) if isinstance(operand, float | numpy.floating) else None


def _power(a: Integer, b: Integer) -> Node:
    natural = b.ge(b.wrap_int(0)).bool_()
    return a.pow_by_natural(b) if natural else a.sym_float().float_pow(b.sym_float())


def _binary(on_integers: str, on_reals: str | None, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        a: Any = self.node
        if on_integers in ("eq", "ne") and any(isinstance(n, SYMBOLIC) and n.node.is_stale() for n in (self, other)):
            return on_integers == "ne"  # A cache that has its key from an earlier export misses.
        b: Any = _node(a, other)
        if b is None:
            return NotImplemented
        if reflected:
            a, b = b, a
        if type(a) is Real or type(b) is Real:
            return number(getattr(a.sym_float(), on_reals)(b.sym_float())) if on_reals else NotImplemented
        if type(a) is Truth and type(b) is Truth and on_integers in _LOGIC:
            return number(getattr(a, _LOGIC[on_integers])(b))
        return number(_power(a, b) if on_integers == "pow" else getattr(a, on_integers)(b))

    return method


def _unary(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: number(getattr(self.node, name)(*arguments))


class _Dynamic:
    node: Any

    def __hash__(self) -> int:
        """A dict with a dynamic key finds it again where the key is written alike."""
        if type(self.node) is Real:
            return hash(self.node.guard_float())
        if not self.node.is_stale():
            self.node.tracer.guards.look_up(self.node, sys._getframe(1))
        return hash(self.node.size)

    def __bool__(self) -> bool:
        node = self.node
        return bool((node.ne(node.wrap_int(0)) if type(node) is Integer else node).bool_())

    def __int__(self) -> int:
        return int(self.node.trunc().guard_int())

    def __float__(self) -> float:
        return float(self.node.sym_float().guard_float())

    def __format__(self, specification: str) -> str:
        return str(self.node)

    def __divmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __deepcopy__(self, memo: Any) -> Any:
        return self

    def __copy__(self) -> Any:
        return self


_LOGIC = {"bitwise_and": "sym_and", "bitwise_or": "sym_or", "bitwise_xor": "ne"}
_REFLECTED = {
    **{name: (name, name) for name in ("add", "sub", "mul", "mod", "pow")},
    **{name: (name, None) for name in ("lshift", "rshift")},
    **{name: (f"bitwise_{name}", None) for name in ("and", "or", "xor")},
    "truediv": ("int_truediv", "float_truediv"),
    "floordiv": ("int_floordiv", "float_floordiv"),
}
for _name, (_on_integers, _on_reals) in _REFLECTED.items():
    setattr(_Dynamic, f"__{_name}__", _binary(_on_integers, _on_reals))
    setattr(_Dynamic, f"__r{_name}__", _binary(_on_integers, _on_reals, reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "sym_min", "sym_max"):
    setattr(_Dynamic, f"__{_name}__", _binary(_name, _name))
for _name in ("neg", "pos", "abs", "floor", "ceil", "trunc", "sym_float"):
    setattr(_Dynamic, f"__{_name}__", _unary(_name))


# NumPy computes its functions of an object by the methods of the same name.
for _name in REAL_FUNCTIONS:
    setattr(_Dynamic, _name, lambda self, name=f"sym_{_name}": number(getattr(self.node.sym_float(), name)()))


class DynamicInt(_Dynamic, torch.SymInt):
    __class__ = property(lambda self: int)

    def __invert__(self) -> Any:
        return -1 - self


class DynamicFloat(_Dynamic, torch.SymFloat):
    __class__ = property(lambda self: float)
    __round__ = _unary("round")


class DynamicBool(_Dynamic, torch.SymBool):
    __sym_not__ = _unary("sym_not")

    def __int__(self) -> int:
        return int(self.node.bool_())

    __index__ = __int__

    def __hash__(self) -> int:
        return hash(bool(self))

    def __sym_ite__(self, then: Any, otherwise: Any) -> Any:
        nodes = [_node(self.node, operand) for operand in (then, otherwise)]
        if all(isinstance(node, Integer) for node in nodes):
            return number(self.node.sym_ite(*nodes))
        return then if self else otherwise


class _DynamicShape(tuple[Any, ...]):
    """A `torch.Size`, which allows no subclass, with a `numel` that pins nothing."""

    __class__ = property(lambda self: torch.Size)

    def numel(self) -> Any:
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        return shape(tuple.__getitem__(self, index)) if type(index) is slice else tuple.__getitem__(self, index)

    def __add__(self, other: Any) -> Any:
        return shape((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return shape((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __eq__(self, other: object) -> bool:
        """One question in place of one for each axis, so that shapes which differ need not differ in the same axis."""
        if not isinstance(other, tuple) or len(self) != len(other):
            return False
        truths = [truth for a, b in zip(self, other, strict=True) if (truth := a == b) is not True]
        if any(truth is False for truth in truths):
            return False
        differ = any(isinstance(truth, torch.SymBool) and truth.node.example == 0 for truth in truths)
        return bool(reduce(and_, truths)) if differ else all(truths)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __reduce__(self) -> Any:
        return shape, (tuple(self),)


def shape(sizes: Sequence[Any]) -> Any:
    return torch.Size(sizes) if all(type(size) is int for size in sizes) else _DynamicShape(sizes)


_TYPES: dict[type, Callable[[Node], Any]] = {int: DynamicInt, float: DynamicFloat, bool: DynamicBool}
EAGER_TYPES: dict[type, type] = {DynamicInt: int, DynamicFloat: float, DynamicBool: bool, _DynamicShape: torch.Size}
