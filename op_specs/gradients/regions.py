"""Gradients of the pools over regions of interest. As in torchvision, the boxes get none."""

from popgen.api import Scalar, Size, Tensor, gradient
from popgen.helpers import loop, tensor_long, with_shape
from popgen.operatorfactory import op

from ..aten.tensors import along, arange, flat, full, full_like, numel
from ..vision.bins import X, Y, covered, first_rows, image_numbers, per_bin, sampled, tap, tap_count


def spread(
    grad: Tensor,
    counts: Tensor,
    x: Tensor,
    rois: Tensor,
    rows: tuple[Tensor, Tensor],
    columns: tuple[Tensor, Tensor],
    planes: Size,
) -> Tensor:
    """Hands each bin's gradient, divided by its count, back to its taps. This transposes `weighted_sums`."""
    n, channels, area = x.shape[0], grad.shape[1], x.shape[2] * x.shape[3]
    shares = op.transpose(grad, [0, 2, 3, 1]) / counts
    first = first_rows(x, rois, grad.shape[2], grad.shape[3], planes)
    table = full([n * planes * area, channels], 0, grad.dtype)
    for number in loop(tap_count(rows, columns)):
        pixel, weight = tap(rows, columns, number, x.shape[3])
        places = op.unsqueeze(first + pixel, [3])
        updates = with_shape(op.where(weight == 0, 0, weight * shares), places.shape[:3] + [channels])
        table = op.scatter_nd(table, places, updates, "add")
    return op.reshape(op.transpose(op.reshape(table, [n, planes * area, channels]), [0, 2, 1]), x.shape)


def samples_gradient(grad: Tensor, x: Tensor, rois: Tensor, scale: Scalar, ratio: int, aligned: bool, planes: Size):
    rows, down = sampled(rois, Y, scale, grad.shape[2], x.shape[2], ratio, aligned)
    columns, across = sampled(rois, X, scale, grad.shape[3], x.shape[3], ratio, aligned)
    return spread(grad, per_bin(down, across), x, rois, rows, columns, planes)


@gradient("torchvision::roi_align")
def roi_align_gradient(grad, y, x, rois, scale, height, width, ratio, aligned):
    return samples_gradient(grad, x, rois, scale, ratio, aligned, 1), None


@gradient("torchvision::ps_roi_align")
def ps_roi_align_gradient(grads, outputs, x, rois, scale, height, width, ratio):
    return samples_gradient(grads[0], x, rois, scale, ratio, True, height * width), None


@gradient("torchvision::ps_roi_pool")
def ps_roi_pool_gradient(grads, outputs, x, rois, scale, height, width):
    """Unlike its forward pass, torchvision's backward pass includes the last row and column of the image."""
    rows, down = covered(rois, Y, scale, height, x.shape[2], False)
    columns, across = covered(rois, X, scale, width, x.shape[3], False)
    return spread(grads[0], per_bin(down, across), x, rois, rows, columns, height * width), None


@gradient("torchvision::roi_pool")
def roi_pool_gradient(grads, outputs, x, rois):
    channels = along(image_numbers(rois), 0, 4) * x.shape[1] + along(arange(x.shape[1]), 1, 4)
    places = channels * (x.shape[2] * x.shape[3]) + tensor_long(op.max(outputs[1], 0))
    updates = op.reshape(op.where(outputs[1] < 0, 0, grads[0]), [numel(places)])
    return op.reshape(op.scatter_elements(full_like(flat(x), 0), flat(places), updates, 0, "add"), x.shape), None
