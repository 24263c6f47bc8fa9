"""Reads ONNX's operators on images, which may leave their padding or their sizes to be worked out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from popgen.errors import LoweringError
from popgen.ir import runtime, sizes
from popgen.ir.dtypes import FLOAT, UNSIGNED
from popgen.ir.sizes import Size
from popgen.onnx_reader.calls import Call
from popgen.onnx_reader.operators import spread
from popgen.onnx_reader.terms import Term

_SAME = ("SAME_UPPER", "SAME_LOWER")


class _Window:
    """The attributes that convolutions and pools share. `spans` are the kernel's sizes with its dilations."""

    def __init__(self, call: Call) -> None:
        self.image = call.x.shape[2:]
        count, self.mode = len(self.image), call.take("auto_pad")
        kernel = call.take("kernel_shape")
        self.kernel = runtime.of_length(call.term(1).shape[2:] if call.value(1) else kernel, count)
        self.strides = runtime.of_length(call.take("strides", [1] * count), count)
        self.dilations = runtime.of_length(call.take("dilations", [1] * count), count)
        self.pads = runtime.of_length(call.take("pads", [0] * 2 * count), 2 * count)
        self.spans = [(size - 1) * step + 1 for size, step in zip(self.kernel, self.dilations, strict=True)]
        if self.mode not in ("NOTSET", "VALID", *_SAME):
            raise LoweringError(f"`auto_pad` cannot be {self.mode!r}")
        if self.mode != "NOTSET" and any(self.pads):
            raise LoweringError("it has both `pads` and `auto_pad`")
        if min(self.strides, default=0) < 1:
            raise LoweringError("it needs an image, and a positive stride for each of its axes")

    def shared(self, totals: list[Size]) -> list[Size]:
        """Each total as a pad before and one after. The odd element goes after only for `SAME_UPPER`."""
        less, more = [total // 2 for total in totals], [(total + 1) // 2 for total in totals]
        return less + more if self.mode == "SAME_UPPER" else more + less

    def missing(self) -> list[Size]:
        """How much each axis lacks for the `ceil(size / stride)` windows of `SAME`. It may have some to spare."""
        axes = zip(self.image, self.spans, self.strides, strict=True)
        return [span - 1 - (size - 1) % stride for size, span, stride in axes]

    def padding(self) -> list[Size]:
        if self.mode not in _SAME:
            return list(self.pads)
        return self.shared([sizes.maximum(total, 0) for total in self.missing()])


def _are_fixed(pads: list[Size]) -> bool:
    return all(isinstance(pad, int) for pad in pads)


def _padded(x: Term, pads: list[Size], number: float) -> Term:
    half = len(pads) // 2
    return x.pad([0, 0, *pads[:half], 0, 0, *pads[half:]], x.filled(number))


def _conv(call: Call) -> Any:
    window = _Window(call)
    x, pads = call.x, window.padding()
    if not _are_fixed(pads):
        x, pads = _padded(x, pads, 0), [0] * len(pads)
    return call.by_signature(x=x.value, strides=window.strides, pads=pads, dilations=window.dilations)


def _conv_transpose(call: Call) -> Any:
    window = _Window(call)
    count, wanted, pads = len(window.image), call.take("output_shape"), window.pads
    more = runtime.of_length(call.take("output_padding", [0] * count), count)
    if wanted is not None or window.mode in _SAME:
        axes = list(zip(window.image, window.spans, window.strides, more, strict=True))
        whole = [(size - 1) * stride + span + extra for size, span, stride, extra in axes]
        kept = [size * stride for size, _, stride, _ in axes] if wanted is None else wanted[-count:]
        totals = [runtime.clong(a - b) for a, b in zip(whole, runtime.of_length(kept, count), strict=True)]
        if wanted is None and min(totals) < 0:
            raise LoweringError("with `auto_pad` and a stride wider than the kernel, runtimes disagree on its size")
        pads = window.shared([max(total, 0) for total in totals])
        more = [extra + max(-total, 0) for extra, total in zip(more, totals, strict=True)]
    return call.by_signature(
        strides=window.strides, pads=pads, dilations=window.dilations, output_padding=more if any(more) else None
    )


def _pool(call: Call) -> Any:
    window, is_max = _Window(call), call.schema.name == "MaxPool"
    x, pads = call.x, window.padding()
    if window.mode == "VALID" and call.given.get("ceil_mode") and max(window.strides) > 1:
        raise LoweringError("with both `ceil_mode` and `auto_pad`, ONNX and ONNX Runtime disagree on its size")
    if window.mode in _SAME and (window.spans != window.kernel or min(map(sizes.bounds, window.missing()))[0] < -1):
        raise LoweringError("with `auto_pad` and gaps in or between its windows, ONNX and ONNX Runtime pad differently")
    if not is_max and set(window.dilations) != {1}:
        raise LoweringError("the IR's operator has no attribute `dilations`")
    if window.mode != "NOTSET":
        call.take("ceil_mode")
    if is_max and call.count < 2:
        call.take("storage_order")  # It orders only the indices.
    given = {"kernel_shape": window.kernel, "strides": window.strides, "dilations": window.dilations}
    if _are_fixed(pads):
        return call.by_signature(pads=pads, **given)
    given["pads"] = [0] * len(pads)
    if call.count > 1:
        raise LoweringError("its indices cannot be found where `auto_pad` depends on a dynamic size")
    if is_max:
        lowest = -math.inf if x.dtype.category == FLOAT else 0 if x.dtype in UNSIGNED else -(2 ** (x.dtype.bits - 1))
        return call.by_signature(x=_padded(x, pads, lowest).value, **given)
    counts_pads = call.take("count_include_pad")
    mean = Term(call.ir, call.by_signature(x=_padded(x, pads, 0).value, **given))
    inside = _padded(x.filled(1, [1, 1, *window.image]), pads, 0)
    return mean if counts_pads else mean / Term(call.ir, call.by_signature(x=inside.value, **given))


def _local_response_norm(call: Call) -> Any:
    x, size = call.x, call.take("size")
    if x.rank < 2 or size < 1:
        raise LoweringError("it needs channels, and a positive `size`")
    squares = (x * x).padded(1, (size - 1) // 2, size // 2)
    total = squares.slice([0], [x.shape[1]], [1])
    for start in range(1, size):
        total = total + squares.slice([start], [start + x.shape[1]], [1])
    return x / (total * (call.take("alpha") / size) + call.take("bias")).pow(call.take("beta"))


def _resize(call: Call) -> Any:
    x, axes = call.x, call.take("axes", list(range(call.x.rank)))
    scales = call.elements(2, "scales")
    given: dict[str, Any] = {"roi": None, "scales": spread(scales, axes, [1.0] * x.rank) if scales else None}
    given["sizes"] = spread(wanted, axes, x.shape) if call.value(3) and (wanted := call.sizes(3)) else None
    if call.given.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        roi = call.elements(1, "roi")
        given["roi"] = spread(roi[: len(axes)], axes, [0.0] * x.rank) + spread(roi[len(axes) :], axes, [1.0] * x.rank)
    else:
        call.take("extrapolation_value")
    if call.written_opset < 11:  # ONNX's converter leaves the later defaults, which mean something else.
        call.take("coordinate_transformation_mode")
        call.take("nearest_mode")
        if call.given.get("mode", "nearest") == "nearest" and min(scales, default=1) < 1:
            raise LoweringError("before opset 11, ONNX does not say which element is nearest when an image shrinks")
        given |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return call.by_signature(**given)


def _roi_align(call: Call) -> Any:
    """Opset 16 brought this attribute, and gave it another default than the earlier behaviour."""
    if call.schema.since_version < 16:
        return call.by_signature(coordinate_transformation_mode="output_half_pixel")
    return call.by_signature()


def _deform_conv(call: Call) -> Any:
    call.take("kernel_shape")  # The weights have it too.
    return call.by_signature()


READINGS: dict[str, Callable[[Call], Any]] = {
    "AveragePool": _pool,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DeformConv": _deform_conv,
    "GlobalMaxPool": lambda call: call.x.reduce_max(list(range(2, call.x.rank))),
    "LRN": _local_response_norm,
    "MaxPool": _pool,
    "Resize": _resize,
    "RoiAlign": _roi_align,
}
