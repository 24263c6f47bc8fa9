"""Python's operators on two nodes, at the corners where those of a graph differ."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Any

from popgen.trace.errors import Fix
from popgen.trace.sizes import overflow
from popgen.trace.sizes.reals import Real
from popgen.trace.sizes.symbols import COMPARISONS, Integer, Truth

ACTS_FOR_THE_MODEL = True


def in_range(result: Real, *operands: Real) -> Real:
    """Python raises an error where a function of finite numbers gives an infinity."""

    def holds() -> Any:
        overflows = result.abs().eq(result.wrap_float(math.inf))
        return reduce(Truth.sym_and, map(Real.is_finite, operands), overflows).sym_not()

    result.tracer.guards.demand(holds, OverflowError("math range error"))
    return result


def _require_real(a: Real, b: Real) -> None:
    """Python gives a complex number for a negative one to a fractional power, where a graph gives NaN."""
    guards, zero = a.tracer.guards, a.wrap_float(0.0)
    if (b.is_constant() and not b.constant % 1 > 0) or (a.is_constant() and not a.constant < 0):
        return
    is_complex = a.ratio[0].mul(a.ratio[1]).lt(a.wrap_int(0)) if a.ratio else a.lt(zero)
    if not b.is_constant() and guards.known(is_complex) is not False:
        is_complex = is_complex.sym_and(b.is_integer().sym_not() if b.ratio else b.mod(b.wrap_float(1.0)).gt(zero))
    if not guards.expect(is_complex.sym_not(), None, "else a power is complex"):
        problem = "a negative number to a fractional power is complex, and such a number must stay in a tensor."
        raise a.tracer.refuse(problem, "Compute it with a complex tensor.", Fix.VALUE)


def _real_power(a: Real, b: Real) -> Real:
    _require_real(a, b)
    zero, error = a.wrap_float(0.0), ZeroDivisionError("0 cannot be raised to a negative power")
    a.tracer.guards.demand(lambda: a.eq(zero).sym_and(b.lt(zero)).sym_not(), error)
    return in_range(a.float_pow(b), a, b)


def _power(a: Integer, b: Integer) -> Any:
    natural = b.ge(b.wrap_int(0)).bool_()
    if not natural:
        return _real_power(a.sym_float(), b.sym_float())
    overflow.guard("pow", a, b)
    return a.pow_by_natural(b)


def _shifted(direction: str, a: Integer, b: Integer) -> Integer:
    if not a.tracer.guards.expect(b.ge(b.wrap_int(0)), ValueError):
        raise ValueError("negative shift count")
    if direction == "lshift":
        overflow.guard("lshift", a, b)
        return a.lshift(b)
    # Beyond 62 places, the divisor would overflow. One place more leaves only the sign.
    most = b.wrap_int(62)
    return a.rshift(b.sym_min(most)).int_floordiv(counted(b.gt(most)).add(b.wrap_int(1)))


def of_integers(operation: str, a: Integer, b: Integer) -> Any:
    if any(node.is_constant() and not -overflow.LIMIT <= node.constant < overflow.LIMIT for node in (a, b)):
        if operation in COMPARISONS:
            return a.wrap_bool(getattr(operator, operation)(a.constant or 0, b.constant or 0))
        if operation != "int_truediv":
            raise overflow.refusal(a)
        x, y = (a.wrap_float(float(node.constant)) if node.is_constant() else node.sym_float() for node in (a, b))
        return x.float_truediv(y)
    if operation == "pow":
        return _power(a, b)
    if operation in ("lshift", "rshift"):
        return _shifted(operation, a, b)
    overflow.guard(operation, a, b)
    return getattr(a, operation)(b)


def of_reals(operation: str, a: Real, b: Real) -> Any:
    return _real_power(a, b) if operation == "pow" else getattr(a, operation)(b)


def counted(node: Any) -> Any:
    """In arithmetic, a truth is the integer 0 or 1."""
    return Integer(node.tracer, node.size) if type(node) is Truth else node
