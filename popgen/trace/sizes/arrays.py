"""NumPy's functions of a dynamic number."""

from __future__ import annotations

from typing import Any

import numpy
import torch

from popgen.ir.dtypes import DType
from popgen.trace.errors import Fix
from popgen.trace.sizes.reals import Real
from popgen.trace.sizes.symbols import Integer

ACTS_FOR_THE_MODEL = True

_REFLECTED = {
    numpy.add: "__radd__",
    numpy.subtract: "__rsub__",
    numpy.multiply: "__rmul__",
    numpy.true_divide: "__rtruediv__",
    numpy.floor_divide: "__rfloordiv__",
    numpy.remainder: "__rmod__",
    numpy.power: "__rpow__",
    numpy.less: "__gt__",
    numpy.less_equal: "__ge__",
    numpy.greater: "__lt__",
    numpy.greater_equal: "__le__",
    numpy.equal: "__eq__",
    numpy.not_equal: "__ne__",
}


def in_dtype_of(operand: Any, result: Any) -> Any:
    """An operator on a scalar of NumPy's gives that scalar's dtype: a short float rounds, and a short integer wraps."""
    if type(result) is Real and isinstance(operand, numpy.float32 | numpy.float16):
        return result.narrowed(DType[operand.dtype.name])
    if type(result) is Integer and isinstance(operand, numpy.integer) and operand.dtype != numpy.int64:
        limits = numpy.iinfo(operand.dtype)
        low, high = result.wrap_int(limits.min), result.wrap_int(min(limits.max, 2**63 - 1))
        if not result.tracer.guards.expect(result.ge(low).sym_and(result.le(high)), OverflowError):
            problem = f"this result does not fit into NumPy's {operand.dtype}."
            raise result.tracer.refuse(problem, "Turn the NumPy scalar into an `int` first.", Fix.VALUE)
    return result


def _as_object(operand: Any) -> Any:
    if not isinstance(operand, torch.SymInt | torch.SymFloat | torch.SymBool):
        return operand
    array = numpy.empty((), object)
    array[()] = operand
    return array


def apply(dynamic: Any, ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """NumPy computes on objects with Python's operators, which forget the dtypes that it would give."""
    if method == "__call__" and not options:
        first = inputs[0][()] if type(inputs[0]) is numpy.ndarray else inputs[0]
        if ufunc in _REFLECTED and inputs[1] is dynamic and isinstance(first, numpy.integer | numpy.floating):
            return getattr(dynamic, _REFLECTED[ufunc])(first)
        if ufunc in (numpy.ceil, numpy.floor, numpy.trunc) and isinstance(dynamic, float):
            return torch.sym_float(ufunc(_as_object(dynamic)))
    return getattr(ufunc, method)(*map(_as_object, inputs), **options)
