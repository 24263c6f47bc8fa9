"""Values with operators and methods, so that a test can write a graph as a formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from popgen.generated import op as builders
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType, Number
from popgen.ir.graph import Value
from popgen.ir.sizes import Size


def build(ir: Builder, op: str, *operands: Any, **attributes: Any) -> Any:
    """The generated builder function of `op`, on terms."""
    result = getattr(builders, op)(ir, *map(_unwrapped, operands), **attributes)
    return Term(ir, result) if isinstance(result, Value) else [Term(ir, value) for value in result]


def _unwrapped(operand: Any) -> Any:
    if isinstance(operand, list):
        return [_unwrapped(item) for item in operand]
    return operand.value if isinstance(operand, Term) else operand


def _infix(op: str, flipped: bool = False) -> Callable[[Term, Term | Number | Size], Term]:
    def method(self: Term, other: Term | Number | Size) -> Term:
        result: Term = build(self.ir, op, *((other, self) if flipped else (self, other)))
        return result

    return method


class Term:
    """A value in a builder. Each IR operator is a method, whose first operand is the term."""

    __slots__ = ("ir", "value")

    def __init__(self, ir: Builder, value: Value) -> None:
        self.ir, self.value = ir, value

    def __getattr__(self, op: str) -> Callable[..., Term]:
        return lambda *operands, **attributes: build(self.ir, op, self, *operands, **attributes)

    __add__, __radd__ = _infix("add"), _infix("add", True)
    __sub__, __rsub__ = _infix("sub"), _infix("sub", True)
    __mul__, __rmul__ = _infix("mul"), _infix("mul", True)
    __truediv__, __rtruediv__ = _infix("div"), _infix("div", True)
    __lt__, __le__ = _infix("less"), _infix("less_or_equal")
    __gt__, __ge__ = _infix("greater"), _infix("greater_or_equal")
    __and__, __or__, __xor__ = _infix("logical_and"), _infix("logical_or"), _infix("logical_xor")
    __matmul__ = _infix("matmul")

    def __neg__(self) -> Term:
        return self.neg()

    def __invert__(self) -> Term:
        return self.logical_not()

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def shape(self) -> list[Size]:
        return self.value.shape

    @property
    def rank(self) -> int:
        return len(self.value.shape)

    def filled(self, number: Number, shape: Sequence[Size] = (), dtype: DType | None = None) -> Term:
        """A tensor of `number`, by default of this term's dtype."""
        return Term(self.ir, self.ir.constant([number], dtype or self.dtype, [])).expand(list(shape))
