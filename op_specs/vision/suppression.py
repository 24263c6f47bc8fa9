"""torchvision's non-maximum suppression."""

from math import floor, log2

from popgen.api import DType, Tensor, require, spec
from popgen.helpers import constant, loop, possibly
from popgen.operatorfactory import op

from ..aten.tensors import LAST, arange, full, take_at, take_span


def float32_at_most(number: float) -> float:
    """A float32 is above `number` exactly where it is above the result. The nearest float32 may be too large."""
    if number <= 0:
        return number
    exponent = floor(log2(number))
    if 2.0**exponent > number:
        exponent = exponent - 1
    step = 2.0 ** (max(exponent, -126) - 23)
    return floor(number / step) * step


def kept_by_kernel(starts: Tensor, ends: Tensor, threshold: float) -> Tensor:
    # ONNX swaps corners that are out of order. In torchvision such a box overlaps nothing, like one of no area.
    boxes = op.unsqueeze(op.concat([starts, op.max(starts, ends)], 1), [0])
    falling = op.unsqueeze(-op.cast(arange(starts.shape[0]), DType.float32), [0, 1])
    limit = constant([float32_at_most(min(threshold, 1.0))], DType.float32)
    return take_at(op.non_max_suppression(boxes, falling, constant([LAST], DType.int64), limit), 1, 2)


def area(sides: Tensor) -> Tensor:
    return take_at(sides, 1, 0) * take_at(sides, 1, 1)


def kept_by_loop(starts: Tensor, ends: Tensor, threshold: float) -> Tensor:
    """For what ONNX's operator does not take: float64 boxes, and a negative threshold."""
    n = starts.shape[0]
    areas = area(ends - starts)
    kept = full([n], True, DType.bool)
    for i in loop(n):
        shared = area(op.max(op.min(ends, take_at(ends, 0, i)) - op.max(starts, take_at(starts, 0, i)), 0))
        overlap = op.cast(shared / (take_at(areas, 0, i) + areas - shared), DType.float64)
        kept = kept & ~(take_at(kept, 0, i) & (arange(n) > i) & (overlap > threshold))
    return op.compress(arange(n), kept, axis=0)


@spec("torchvision::nms", schema="(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
def nms(boxes, scores, threshold):
    fits = scores.rank == 1 and possibly(boxes.shape == scores.shape + [4])
    require(fits, f"boxes and scores must have the shapes [n, 4] and [n], not {boxes.shape} and {scores.shape}")
    # Sorting first settles ties and NaN scores as torchvision does. ONNX leaves both open.
    order = op.top_k(scores, scores.shape[0])[1]
    precise = boxes.dtype == DType.float64
    ranked = op.gather(boxes if precise else op.cast(boxes, DType.float32), order)
    starts, ends = take_span(ranked, 1, 0, 2), take_span(ranked, 1, 2, 2)
    if threshold >= 0 and not precise:
        return op.gather(order, kept_by_kernel(starts, ends, threshold))
    return op.gather(order, kept_by_loop(starts, ends, threshold))
