"""Between NumPy's arrays and dtypes and the IR's."""

from __future__ import annotations

from typing import Any

import numpy

from popgen.ir.dtypes import WHOLE_BYTES, DType
from popgen.surface.graphs import BuildError

Array = numpy.ndarray[Any, Any]

_BY_NAME = {dtype.name: dtype for dtype in WHOLE_BYTES}


def ir_type(dtype: Any) -> DType:
    """An IR dtype, or anything that names a NumPy one."""
    if isinstance(dtype, DType):
        return dtype
    try:
        return _BY_NAME[dtype if isinstance(dtype, str) and dtype in _BY_NAME else numpy.dtype(dtype).name]
    except (KeyError, TypeError):
        raise BuildError(f"{dtype!r} is no dtype of the IR; use one such as `ir.float32`.") from None


def as_array(data: Any, dtype: Any = None) -> Array:
    """A copy of `data`. Python floats become float32."""
    array = numpy.asarray(data)
    if dtype is None and not isinstance(data, numpy.ndarray | numpy.generic):
        dtype = {"f": DType.float32, "c": DType.complex64}.get(array.dtype.kind)
    wanted = ir_type(array.dtype if dtype is None else dtype)
    if wanted is DType.bfloat16:
        raise BuildError("NumPy holds no bfloat16; make a float32 tensor, and cast it with `ops.cast`.")
    return array.astype(wanted.name, order="C")


def checked(data: Any, name: str, dtype: DType, shape: tuple[object, ...]) -> Array:
    """`data` for a tensor. An array must have its dtype already, so that nothing is rounded unseen."""
    array = data if isinstance(data, numpy.ndarray) else as_array(data, dtype)
    sizes = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or any(isinstance(want, int) and have != want for have, want in sizes):
        raise BuildError(f"`{name}` has the shape {list(shape)}, but the data has {list(array.shape)}.")
    if array.dtype.name != dtype.name:
        raise BuildError(f"`{name}` is {dtype}, but the data is {array.dtype}.")
    return array
