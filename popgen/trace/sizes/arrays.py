"""NumPy's functions of a dynamic number."""

from __future__ import annotations

from typing import Any

import numpy
import torch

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
