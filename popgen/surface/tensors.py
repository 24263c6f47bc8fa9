"""The tensors of a graph that is built by hand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from popgen.errors import LoweringError
from popgen.generated import op
from popgen.ir.dtypes import DType
from popgen.ir.graph import Value, Weight
from popgen.ir.sizes import Size
from popgen.surface import operands
from popgen.surface.arrays import Array, ir_type
from popgen.surface.graphs import BuildError, Graph, builder_for, current

# A larger constant is stored as a weight is, and is not folded.
_LARGEST_CONSTANT = 4096


def _infix(operator: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: apply(operator, other, self) if reflected else apply(operator, self, other)


class Tensor:
    """A value of a graph. A size in `shape` is an int, or a symbolic size that can be used in other shapes."""

    __array_ufunc__ = None  # `array + tensor` is ours to compute.

    def __init__(self, graph: Graph, value: Value, name: str = "") -> None:
        self._graph, self._value, self.name = graph, value, name
        self.meta_shape: tuple[Size, ...] = ()

    @property
    def dtype(self) -> DType:
        """The type of the elements, such as `ir.float32`."""
        return self._value.dtype

    @property
    def shape(self) -> tuple[Size, ...]:
        """The size of each axis."""
        return tuple(self._value.shape)

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self._value.shape)

    @property
    def T(self) -> Tensor:
        """The tensor with its axes in reverse order."""
        return apply("transpose", self, list(reversed(range(self.rank))))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name + ': ' if self.name else ''}{self.dtype}{list(self.shape)})"

    def __bool__(self) -> bool:
        raise BuildError("A tensor has no value while the graph is built; use `ops.conditional` or `ops.where`.")

    def __neg__(self) -> Tensor:
        return apply("neg", self)

    def __invert__(self) -> Tensor:
        return apply("logical_not", self)

    __add__, __radd__ = _infix("add"), _infix("add", True)
    __sub__, __rsub__ = _infix("sub"), _infix("sub", True)
    __mul__, __rmul__ = _infix("mul"), _infix("mul", True)
    __truediv__, __rtruediv__ = _infix("div"), _infix("div", True)
    __mod__, __rmod__ = _infix("mod"), _infix("mod", True)
    __pow__, __rpow__ = _infix("pow"), _infix("pow", True)
    __matmul__, __rmatmul__ = _infix("matmul"), _infix("matmul", True)
    __and__, __or__, __xor__ = _infix("logical_and"), _infix("logical_or"), _infix("logical_xor")
    __lt__, __le__ = _infix("less"), _infix("less_or_equal")
    __gt__, __ge__ = _infix("greater"), _infix("greater_or_equal")


def _in_place(operator: str) -> Callable[[Variable, Any], Variable]:
    return lambda self, other: self.assign(apply(operator, self, other))


class Variable(Tensor):
    """A tensor that a session keeps between runs. `assign`, `+=`, `-=`, `*=` and `/=` change it."""

    def __init__(self, graph: Graph, value: Value, data: Array) -> None:
        super().__init__(graph, value, value.name)
        self._stored, self._data = value, data

    def assign(self, tensor: Any) -> Variable:
        """Later uses in the graph, and later runs, see the new value."""
        if current() is not self._graph:
            raise BuildError(f"`{self.name}` can be changed only in its main graph; return the new value from here.")
        value = builder_for("assign").tensor(given := operand(tensor), getattr(given, "dtype", self.dtype))
        if value.dtype is not self.dtype or value.shape != self._stored.shape:
            raise BuildError(f"{self} cannot be assigned a value of {value.dtype}{value.shape}.")
        self._value = value
        return self

    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, ("add", "sub", "mul", "div"))


def constant_value(array: Array) -> Value:
    graph, dtype = current(), ir_type(array.dtype)
    if array.size <= _LARGEST_CONSTANT and dtype is not DType.uint64:
        return graph._builder.constant(array.ravel().tolist(), dtype, list(array.shape))
    value = Value(dtype, list(array.shape), name=graph.ir._unique("constant"))
    graph.ir._program.weights[value.name] = Weight(value, array.copy())
    return value


def operand(given: Any) -> Any:
    """An argument as a builder function takes it."""
    if isinstance(given, Tensor):
        here = current()
        is_constant = given._value.data is not None or given._value.name in here.ir._program.weights
        if given._graph is not here and not (is_constant and given._graph.ir is here.ir):
            raise BuildError(f"{given} belongs to another graph, `{given._graph.name}`; pass it as an input.")
        return given._value
    if isinstance(given, numpy.ndarray):
        return constant_value(given)
    if isinstance(given, list | tuple):
        return [operand(item) for item in given]
    return given.item() if isinstance(given, numpy.generic) else given


def values(tensors: Sequence[Any], what: str) -> list[Value]:
    found = [operand(tensor) for tensor in tensors]
    for given, value in zip(tensors, found, strict=True):
        if not isinstance(value, Value):
            raise BuildError(f"{what} must be a tensor, not {type(given).__name__}; use `ir.constant`.")
    return found


def apply(operator: str, *arguments: Any, **keywords: Any) -> Any:
    """Call the builder function of an IR operator in the current graph."""
    try:
        result = getattr(op, operator)(builder_for(operator), *operands.bound(operator, arguments, keywords, operand))
    except LoweringError as error:
        raise BuildError(str(error)) from None
    return Tensor(current(), result) if isinstance(result, Value) else tuple(Tensor(current(), one) for one in result)
