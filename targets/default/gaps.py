"""Stands in for a missing kernel by one that ONNX Runtime has for another dtype."""

from popgen.api import DType, rewrite
from popgen.helpers import identical
from popgen.operatorfactory import op

rewrite(op.non_zero, dtypes="float64")(lambda x: op.non_zero(op.cast(x, DType.bool)))


@rewrite(op.atan, dtypes="float64")
def atan(x):
    """The float32 angle, plus the tangent of its error, which is too small to differ from the error."""
    x = op.clip(x, -1e30, 1e30)
    angle = op.cast(op.atan(op.cast(x, DType.float32)), x.dtype)
    sin, cos = op.sin(angle), op.cos(angle)
    return angle - (sin - x * cos) / (cos + x * sin)


@rewrite(op.resize, dtypes=["integer", "float64"])
def nearest_by_position(x, roi, scales, sizes, mode, coordinates, nearest_mode, cubic, exclude_outside, antialias):
    """The nearest elements are found by resizing their positions."""
    if mode != "nearest" or roi is not None:
        return None
    for axis, size in enumerate(x.shape):
        if (scales is not None and scales[axis] != 1) or (sizes is not None and not identical(sizes[axis], size)):
            scale = None if scales is None else [scales[axis]]
            length = None if sizes is None else [sizes[axis]]
            places = op.cast(op.range(0, size), DType.int32)
            places = op.resize(
                places, None, scale, length, mode, coordinates, nearest_mode, cubic, exclude_outside, antialias
            )
            x = op.gather(x, places, axis)
    return x
