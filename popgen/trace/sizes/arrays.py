"""NumPy's scalars, arrays and functions, where they meet a dynamic number.

The values are computed as those of Python's numbers are. NumPy itself tells the dtype of each result, from a call on
plain samples, and the result then acts as a scalar of that dtype.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
import torch

from popgen.ir.dtypes import DType
from popgen.trace.errors import Fix
from popgen.trace.locations import USER, owner
from popgen.trace.sizes.numbers import (
    DynamicBool,
    DynamicFloat,
    DynamicInt,
    in_order,
    is_dynamic,
    number,
    opposite,
    plain,
)
from popgen.trace.sizes.reals import Real
from popgen.trace.tracer import thread

ACTS_FOR_THE_MODEL = True

# By the names of Python's special methods.
_BINARY: dict[str, Any] = {
    **{"add": numpy.add, "sub": numpy.subtract, "mul": numpy.multiply, "truediv": numpy.true_divide},
    **{"floordiv": numpy.floor_divide, "mod": numpy.remainder, "pow": numpy.power},
    **{"and": numpy.bitwise_and, "or": numpy.bitwise_or, "xor": numpy.bitwise_xor},
    **{"lshift": numpy.left_shift, "rshift": numpy.right_shift},
    **{"eq": numpy.equal, "ne": numpy.not_equal, "lt": numpy.less, "le": numpy.less_equal},
    **{"gt": numpy.greater, "ge": numpy.greater_equal},
}
_UNARY: dict[str, Any] = {"neg": numpy.negative, "pos": numpy.positive, "abs": numpy.absolute, "invert": numpy.invert}
_OPERATORS = {ufunc: getattr(operator, f"__{name}__") for name, ufunc in (_BINARY | _UNARY).items()}
_OF_TRUTHS: dict[Any, Any] = {numpy.add: operator.or_, numpy.multiply: operator.and_, numpy.invert: opposite}
_OF_INTEGERS: dict[Any, Any] = {
    **{numpy.maximum: torch.sym_max, numpy.minimum: torch.sym_min},
    # A divisor of 0 gives 0.
    numpy.floor_divide: lambda a, b: a // (b + (b == 0)) * (b != 0),
    numpy.remainder: lambda a, b: a % (b + (b == 0)),
    numpy.reciprocal: lambda a: numpy.reciprocal(plain(a)),
}


def _rounded(name: str, function: Callable[[Any], Any], value: Any) -> Any:
    """A ratio of sizes rounds to a size. Any other float may not be finite, so it stays a float."""
    node = value.node
    if node.ratio:
        return function(value)
    example = None if node.example is None else float(getattr(numpy, name)(node.example))
    return number(Real(node.tracer, node.tracer.compute(name, node.value()), example))


def _power(a: Any, b: Any) -> Any:
    """NaN, where Python's is complex."""
    like = (a if is_dynamic(a) else b).node
    base, exponent = (x.node.sym_float() if is_dynamic(x) else like.wrap_float(float(x)) for x in (a, b))
    return number(base.float_pow(exponent))


_OF_FLOATS: dict[Any, Any] = {
    **{getattr(numpy, name): partial(_rounded, name, getattr(math, name)) for name in ("ceil", "floor", "trunc")},
    **{numpy.rint: partial(_rounded, "round", round), numpy.fabs: abs, numpy.isnan: lambda x: x != x},
    numpy.power: _power,
    # The first NaN is the result.
    numpy.maximum: lambda a, b: in_order(torch.sym_max, a, b) if b == b else b,
    numpy.minimum: lambda a, b: in_order(torch.sym_min, a, b) if b == b else b,
    numpy.fmax: lambda a, b: in_order(torch.sym_max, a, b) if a == a else b,
    numpy.fmin: lambda a, b: in_order(torch.sym_min, a, b) if a == a else b,
}
# These give the same on objects as on numbers. Another may not, as `nan_to_num`, so it needs plain numbers.
_TAKING_OBJECTS = frozenset(
    getattr(numpy, name)
    for name in """
    all amax amin any append argmax argmin argsort array array_equal asanyarray asarray average clip concatenate copy
    cumprod cumsum diff dot flip full inner isscalar max mean min ndim outer prod ptp ravel reshape roll shape size sort
    stack sum transpose where
    """.split()  # noqa: SIM905
)

# But these order objects by comparing them, and so have no place for NaN.
_ORDERING_METHODS = ("argmax", "argmin", "argpartition", "argsort", "clip", "partition", "searchsorted", "sort")
_ORDERING = frozenset({*_ORDERING_METHODS, "amax", "amin", "max", "min", "ptp", "fmax", "fmin", "maximum", "minimum"})


class Scalar:
    """Makes a dynamic number act as NumPy's scalar of `dtype`."""

    dtype: numpy.dtype[Any]
    node: Any
    ndim, shape, size = 0, (), 1

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type

    def item(self) -> Any:
        return number(self.node)

    tolist = item

    def astype(self, dtype: Any) -> Any:
        return cast(self, numpy.dtype(dtype))


def _method(ufunc: Any, is_reflected: bool) -> Callable[..., Any]:
    def method(self: Any, *others: Any) -> Any:
        if not all(isinstance(other, int | float | numpy.generic | numpy.ndarray) for other in others):
            return NotImplemented
        return apply(ufunc, "__call__", (*others, self) if is_reflected else (self, *others), {})

    return method


for _name, _ufunc in (_BINARY | _UNARY).items():
    setattr(Scalar, f"__{_name}__", _method(_ufunc, False))
    if _ufunc.nin == 2 and _name not in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(Scalar, f"__r{_name}__", _method(_ufunc, True))
_SCALARS = {
    kind: type(base.__name__, (Scalar, base), {"__hash__": base.__hash__, "__module__": __name__})
    for kind, base in ((bool, DynamicBool), (int, DynamicInt), (float, DynamicFloat))
}


def python_number(value: Any) -> Any:
    return value.item() if isinstance(value, numpy.generic) else value


def cast(value: Any, dtype: numpy.dtype[Any]) -> Any:
    """A number as NumPy's scalar of a dtype. A short float rounds, and a short integer must fit."""
    if not is_dynamic(value) or dtype.kind not in "biuf" or dtype.itemsize > 8:
        return dtype.type(plain(value) if is_dynamic(value) else value)
    value = number(value.node)
    if dtype.kind == "f":
        node = value.node.sym_float()
        value = number(node.narrowed(DType[dtype.name]) if dtype.itemsize < 8 else node)
    elif dtype.kind == "b":
        value = value if type(value) is DynamicBool else value != 0
    else:
        value = _fitted(value.__trunc__(), dtype)
    if not is_dynamic(value):
        return dtype.type(value)
    scalar = _SCALARS[value.node.pytype](value.node)
    scalar.dtype = dtype
    return scalar


def _fitted(value: Any, dtype: numpy.dtype[Any]) -> Any:
    limits = numpy.iinfo(dtype)
    fits: Any = dtype == numpy.int64 or (value >= limits.min) & (value <= min(limits.max, 2**63 - 1))
    tracer = value.node.tracer
    with tracer.flow.uncaught():  # NumPy wraps around, and raises no error.
        if not (tracer.guards.expect(fits.node) if is_dynamic(fits) else fits):
            problem = f"this result does not fit into NumPy's {dtype}."
            raise tracer.refuse(problem, "Turn the NumPy scalar into an `int` first.", Fix.VALUE)
    return value


class Array(numpy.ndarray[Any, Any]):
    """An array of objects, which are scalars of one dtype. The model sees that dtype."""

    @property
    def dtype(self) -> Any:
        is_for_the_model = self.size and owner(sys._getframe(1).f_code.co_filename) == USER
        return getattr(self.flat[0], "dtype", _OBJECT) if is_for_the_model else _OBJECT

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return apply(ufunc, method, inputs, options)

    def _storable(self, values: Any) -> Any:
        """An array of objects would take them as they are, where one of numbers casts them."""
        values = call(numpy.array, values) if isinstance(values, list | tuple) else values
        return _each(partial(cast, dtype=self.flat[0].dtype), values) if self.size else values

    def __setitem__(self, index: Any, values: Any) -> None:
        values = self._storable(values)
        super().__setitem__(index, values if isinstance(self[index], numpy.ndarray) else values.item())

    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:
        super().put(indices, self._storable(values), mode)

    def fill(self, value: Any) -> None:
        self[...] = value

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        return _typed(self, numpy.dtype(dtype))

    def item(self, *index: Any) -> Any:
        return python_number(super().item(*index))

    def tolist(self) -> Any:
        return _each(python_number, self).tolist()


def _ordering(name: str) -> Callable[..., Any]:
    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        _require_order((self, *args, *kwargs.values()))
        return getattr(numpy.ndarray, name)(self, *args, **kwargs)

    return method


for _name in _ORDERING_METHODS:
    setattr(Array, _name, _ordering(_name))
_OBJECT = numpy.dtype(object)


def _require_order(operands: Any) -> None:
    """Have a run fail in which one of these numbers is NaN."""
    for one in operands:
        if isinstance(one, list | tuple | numpy.ndarray):
            _require_order(one.flat if isinstance(one, numpy.ndarray) else one)
        elif not _is_number(one):
            assert thread.tracer
            problem = "this has NumPy order dynamic numbers, and one of the numbers is NaN."
            raise thread.tracer.refuse(problem, "Compute it with tensor operators.", Fix.VALUE)


def _is_number(one: Any) -> bool:
    if not isinstance(one, torch.SymFloat):
        return not isinstance(one, float | numpy.floating) or not math.isnan(one)
    real = one.node
    return bool(real.ratio or real.tracer.guards.expect(real.eq(real), None, "NumPy orders it, so it must not be NaN"))


def _as_array(value: Any) -> Any:
    if not is_dynamic(value):
        return value.view(numpy.ndarray) if type(value) is Array else numpy.asarray(value)
    array = numpy.empty((), object)
    array[()] = value
    return array


def _each(function: Callable[..., Any], *operands: Any) -> Any:
    """An array of objects. `function` gets the elements of an array as NumPy's scalars, and a number as it is."""
    arrays = numpy.broadcast_arrays(*map(_as_array, operands))
    results = numpy.empty(arrays[0].shape, object)
    for index in numpy.ndindex(results.shape):
        elements = (
            x if isinstance(x, int | float) else array[index] for x, array in zip(operands, arrays, strict=True)
        )
        results[index] = function(*elements)
    return results


def _typed(values: Any, dtype: numpy.dtype[Any]) -> Any:
    """A number or an array of objects, in a dtype. An array of truths must be plain, to serve as a mask."""
    if not isinstance(values, numpy.ndarray):
        return cast(values, dtype)
    scalars = _each(lambda value: cast(value, dtype), values)
    is_plain = dtype.kind == "b" or not any(map(is_dynamic, scalars.flat))
    return scalars.astype(dtype) if is_plain else scalars.view(Array)


def _example(value: Any) -> Any:
    return 1 if value.node.example is None else value.node.example


def _sample(value: Any, of: Callable[[Any], Any] = _example) -> Any:
    """The same with plain numbers, which `of` gives."""
    if is_dynamic(value):
        return (value.dtype.type if issubclass(type(value), Scalar) else value.node.pytype)(of(value))
    if type(value) is Array:
        return numpy.array([_sample(one, of) for one in value.flat]).reshape(value.shape)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_sample(one, of) for one in value)
    return value


def _holds_dynamic(value: Any) -> bool:
    return (
        any(map(_holds_dynamic, value))
        if isinstance(value, list | tuple)
        else is_dynamic(value) or type(value) is Array
    )


def _as_numpy_gives(result: Any, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The result of a call on objects, in the dtype that the call has on numbers."""
    is_array = isinstance(result, numpy.ndarray) and result.dtype == object
    if not is_array and not isinstance(result, int | float | numpy.generic):
        return result
    with numpy.errstate(all="ignore"):
        like = function(*_sample(args), **{name: _sample(value) for name, value in kwargs.items()})
    if not isinstance(like, numpy.generic | numpy.ndarray) or like.dtype.kind not in "biuf":
        return result
    return _typed(result, like.dtype)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """One of NumPy's functions. It takes a dynamic number for an object, and computes with Python's operators."""
    if not _holds_dynamic((*args, *kwargs.values())):
        return function(*args, **kwargs)
    if isinstance(function, numpy.ufunc):
        return apply(function, "__call__", args, kwargs)
    if isinstance(function, type) and issubclass(function, numpy.number | numpy.bool_) and is_dynamic(args[0]):
        return cast(args[0], numpy.dtype(function))
    if function in (numpy.round, numpy.around) and len(args) == 1 and not kwargs and isinstance(args[0], float):
        return apply(numpy.rint, "__call__", args, {})
    if function in (numpy.array, numpy.asarray) and args and isinstance(args[0], list | tuple):
        dtypes = [*args[1:], *kwargs.values()] if kwargs.keys() <= {"dtype"} else []
        if len(dtypes) == 1 and dtypes[0] is not None and numpy.dtype(dtypes[0]).kind in "iuf":
            return _typed(numpy.array(args[0], object), numpy.dtype(dtypes[0]))
    if function not in _TAKING_OBJECTS or "out" in kwargs:
        return function(*_sample(args, plain), **{name: _sample(value, plain) for name, value in kwargs.items()})
    if function.__name__ in _ORDERING:
        _require_order((*args, *kwargs.values()))
    return _as_numpy_gives(function(*args, **kwargs), function, args, kwargs)


def apply(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`__array_ufunc__`."""
    inputs = tuple(call(numpy.array, x) if isinstance(x, list | tuple) else x for x in inputs)
    outs = options.get("out", ())
    outs = outs if type(outs) is tuple else (outs,)
    if method == "__call__" and ufunc.nout == 1 and options.keys() <= {"out"}:
        results = _each(partial(_of_numbers, ufunc), *inputs)
        with numpy.errstate(all="ignore"):
            dtype = ufunc(*_sample(inputs), *map(_sample, filter(Array.__instancecheck__, outs))).dtype
        result = _typed(results if results.ndim else results[()], dtype)
        for out in (out for out in outs if out is not None):
            out[...] = result
            return out
        return result
    if ufunc.__name__ in _ORDERING:
        _require_order(inputs)
    given = options | ({"out": tuple(map(_as_array, outs))} if outs else {})
    result = getattr(ufunc, method)(*map(_as_array, inputs), **given)
    return outs[0] if outs else _as_numpy_gives(result, getattr(ufunc, method), inputs, options)


def _of_numbers(ufunc: Any, *numbers: Any) -> Any:
    dynamic = next(filter(is_dynamic, numbers), None)
    if dynamic is None:
        return ufunc(*numbers)
    with numpy.errstate(all="ignore"):
        result = ufunc(*_sample(numbers)).dtype
    dtype = result if result.kind == "f" else numpy.result_type(*_sample(numbers))
    numbers = tuple(python_number(cast(x, dtype) if dtype.kind == "f" else x) for x in numbers)
    special = _OF_TRUTHS if dtype.kind == "b" else _OF_FLOATS if dtype.kind == "f" else _OF_INTEGERS
    tracer = dynamic.node.tracer
    with tracer.flow.uncaught():  # Where Python raises an error, NumPy gives an infinity or NaN.
        if ufunc is numpy.power and dtype.kind != "f":
            is_natural = numbers[1] >= 0
            if not (tracer.guards.expect(is_natural.node) if is_dynamic(is_natural) else is_natural):
                raise ValueError("Integers to negative integer powers are not allowed.")
        if function := special.get(ufunc) or _OPERATORS.get(ufunc):
            return function(*numbers)
        return ufunc(*(_as_array(x) if is_dynamic(x) else x for x in numbers))
