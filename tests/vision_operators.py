"""torchvision's operators, as `vision`. Where its kernels are missing, slow definitions of ours take their names.

tests/specs/test_vision.py holds these definitions against torchvision where that is installed.
"""

import importlib.util
import itertools
import math
import sys

import torch
from torch.nn import functional as F

IS_INSTALLED = importlib.util.find_spec("torchvision") is not None


def nms(boxes, scores, threshold):
    starts, ends = boxes[:, :2], boxes[:, 2:]
    shared = (torch.minimum(ends, ends[:, None]) - torch.maximum(starts, starts[:, None])).clamp(min=0).prod(2)
    areas = (ends - starts).prod(1)
    clashes = (shared / (areas + areas[:, None] - shared)).double() > threshold
    kept = []
    for i in scores.argsort(descending=True, stable=True).tolist():
        if not clashes[i, kept].any():
            kept.append(i)
    return torch.tensor(kept, dtype=torch.int64)


def _sample_weights(start, end, bins, pixels, ratio, aligned):
    """A matrix from pixels to the sum of each bin's samples, and the number of those."""
    start, end = (start - 0.5, end - 0.5) if aligned else (start, end)
    step = (end - start).clamp(min=-math.inf if aligned else 1) / bins
    count = ratio if ratio > 0 else math.ceil(step.item())
    at = start + torch.arange(bins)[:, None] * step + (torch.arange(max(count, 0)).to(step) + 0.5) * step / count
    tents = (1 - (at.clamp(0, pixels - 1)[..., None] - torch.arange(pixels)).abs()).clamp(min=0)
    return (tents * ((at >= -1) & (at <= pixels))[..., None]).sum(1), count


def _sampled(x, rois, scale, height, width, ratio, aligned, least_count):
    result = x[:0].sum() + x.new_zeros(len(rois), x.shape[1], height, width)
    for k, (x1, y1, x2, y2) in enumerate(rois[:, 1:] * scale):
        rows, down = _sample_weights(y1, y2, height, x.shape[2], ratio, aligned)
        columns, across = _sample_weights(x1, x2, width, x.shape[3], ratio, aligned)
        result[k] = rows @ x[int(rois[k, 0])] @ columns.T / max(down * across, least_count)
    return result


def roi_align(x, rois, scale, height, width, ratio, aligned):
    return _sampled(x, rois, scale, height, width, ratio, aligned, 1)


def _own_channels(bins):
    """From all channels of each bin, those that are its own, and their numbers."""
    count, channels, height, width = bins.shape
    numbers = torch.arange(channels).view(-1, height, width).repeat(count, 1, 1, 1)
    return bins.gather(1, numbers), numbers.int()


def ps_roi_align(x, rois, scale, height, width, ratio):
    return _own_channels(_sampled(x, rois, scale, height, width, ratio, True, -math.inf))


def _spans(start, end, bins, limit, closed):
    first, last = (int(math.copysign(math.floor(abs(edge.item()) + 0.5), edge.item())) for edge in (start, end))
    cuts = torch.arange(bins + 1) * (start.new_tensor(max(last - first + closed, 1)) / bins)
    lows, highs = ((first + ends.long()).clamp(0, limit).tolist() for ends in (cuts[:-1].floor(), cuts[1:].ceil()))
    return enumerate(map(slice, lows, highs))


def _windows(x, rois, scale, height, width, closed, margin):
    """For each bin that is not empty: its index in the result, its pixels, and their places in the image."""
    places = torch.arange(x.shape[2] * x.shape[3]).view(x.shape[2:])
    for k, (x1, y1, x2, y2) in enumerate(rois[:, 1:] * scale):
        rows = _spans(y1, y2, height, x.shape[2] - margin, closed)
        for (i, down), (j, across) in itertools.product(rows, _spans(x1, x2, width, x.shape[3] - margin, closed)):
            if len(inside := places[down, across].flatten()):
                yield (k, slice(None), i, j), x[int(rois[k, 0])].flatten(1)[:, inside], inside


def roi_pool(x, rois, scale, height, width):
    result = x[:0].sum() + x.new_zeros(len(rois), x.shape[1], height, width)
    places, lowest = torch.full(result.shape, -1, dtype=torch.int32), torch.finfo(torch.float32).min
    for index, pixels, inside in _windows(x, rois, scale, height, width, True, 0):
        best, first = pixels.where(pixels > lowest, lowest).max(1)
        result[index], places[index] = best, inside[first].where(best > lowest, -1)
    return result, places


def ps_roi_pool(x, rois, scale, height, width, margin=1):
    result = x[:0].sum() + x.new_zeros(len(rois), x.shape[1], height, width)
    for index, pixels, _ in _windows(x, rois, scale, height, width, False, margin):
        result[index] = pixels.mean(1)
    return _own_channels(result)


def deform_conv2d(x, w, offset, mask, bias, *settings):
    stride, pad, gap, (groups, offset_groups, masked) = settings[:2], settings[2:4], settings[4:6], settings[6:]
    offsets = offset.unflatten(1, (offset_groups, *w.shape[2:], 2))

    def weights(axis):
        """From the pixels of one axis to the samples."""
        in_kernel = (torch.arange(w.shape[2 + axis]) * gap[axis]).view(-1, *[1] * (3 - axis))
        windows = (torch.arange(offset.shape[2 + axis]) * stride[axis] - pad[axis]).view(-1, *[1] * (1 - axis))
        at = (in_kernel + windows + offsets[:, :, :, :, axis])[..., None]
        low, pixels = at.floor(), torch.arange(x.shape[2 + axis])
        return (pixels == low) * (1 - (at - low)) + (pixels == low + 1) * (at - low)

    samples = torch.einsum(
        "ngijyxh,ngijyxw,ngchw->ngcijyx", weights(0), weights(1), x.unflatten(1, (offset_groups, -1))
    )
    if masked:
        samples = samples * mask.unflatten(1, (offset_groups, 1, *w.shape[2:]))
    return F.conv2d(samples.flatten(1, 4), w.flatten(1)[..., None, None], bias, groups=groups)


_POOL = "Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"
_SIZES = "stride_h stride_w pad_h pad_w dilation_h dilation_w groups offset_groups"
SCHEMAS = {
    nms: "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
    roi_align: f"({_POOL}, int sampling_ratio, bool aligned) -> Tensor",
    roi_pool: f"({_POOL}) -> (Tensor, Tensor)",
    ps_roi_align: f"({_POOL}, int sampling_ratio) -> (Tensor, Tensor)",
    ps_roi_pool: f"({_POOL}) -> (Tensor, Tensor)",
    deform_conv2d: "(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, "
    f"{', '.join(f'SymInt {name}' for name in _SIZES.split())}, bool use_mask) -> Tensor",
}


def define(namespace):
    """Registers our definitions as operators, with the gradients that torchvision gives."""
    for function, schema in SCHEMAS.items():
        name = f"{namespace}::{function.__name__}"

        def keep(ctx, inputs, output):
            ctx.inputs = inputs

        def backward(ctx, grad, *_, function=function):
            count = 5 if function is deform_conv2d else 1
            sources = [x.detach().requires_grad_() for x in ctx.inputs[:count]]
            with torch.enable_grad():
                result = function(*sources, *ctx.inputs[count:], **{"margin": 0} if function is ps_roi_pool else {})
            first = result[0] if isinstance(result, tuple) else result
            return *torch.autograd.grad(first, sources, grad, allow_unused=True), *[None] * len(ctx.inputs[count:])

        torch.library.define(name, schema)
        torch.library.impl(name, "cpu", function)
        if function is not nms:
            torch.library.register_autograd(name, backward, setup_context=keep)
    return getattr(torch.ops, namespace)


def _has_kernels():
    """The usual torchvision is built for CUDA. Beside a CPU torch its kernels do not load, and importing fails."""
    try:
        importlib.import_module("torchvision")
    except RuntimeError:
        for name in [name for name in sys.modules if name.partition(".")[0] == "torchvision"]:
            del sys.modules[name]
        return False
    return True


def _import_over_our_definitions():
    """All of torchvision's Python code then runs as it is."""
    torch.library.define("torchvision::qnms", SCHEMAS[nms])  # Its import registers a meta kernel for this.
    importlib.import_module("torchvision")
    for name in ("torchvision.extension", "torchvision.ops.roi_align"):
        sys.modules[name]._has_ops = lambda: True


IS_REAL = IS_INSTALLED and _has_kernels()
vision = torch.ops.torchvision if IS_REAL else define("torchvision")
if IS_INSTALLED and not IS_REAL:
    _import_over_our_definitions()


def boxes(count, dtype=torch.float32):
    """Crowded boxes around an image of about 12 pixels a side. Half of them lie on a grid, to hit edges exactly."""
    starts = torch.rand(count, 2, dtype=dtype) * 16 - 4
    corners = torch.cat([starts, starts + 0.5 + torch.rand(count, 2, dtype=dtype) * 12], 1)
    corners[::2] = (corners[::2] * 2).round() / 2
    return corners


def regions(count, images=2, dtype=torch.float32):
    return torch.cat([torch.randint(images, (count, 1)), boxes(count, dtype)], 1)
