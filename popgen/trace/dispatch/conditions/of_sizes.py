"""The rules of operators that fail on the sizes of their operands, or not at all."""

from __future__ import annotations

import math
from typing import Any

import torch

from popgen.pytorch.operators import Operator
from popgen.trace.dispatch.conditions.rules import (
    UNSAFE,
    Demands,
    every,
    family_of,
    fitting,
    rule,
    sizes_of,
)
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tensor import question_of_strides
from popgen.trace.tracer import Tracer
from popgen.trace.views import layouts


@rule("alias clone contiguous detach detach_ to _to_copy type_as lift_fresh real imag conj _conj resolve_conj")
@rule("resolve_neg t transpose swapaxes swapdims permute movedim moveaxis numpy_T mT mH matrix_H adjoint unsqueeze")
@rule("squeeze flatten ravel atleast_1d atleast_2d atleast_3d unbind flip fliplr flipud roll rot90 tril triu diagonal")
@rule("sum nansum mean nanmean prod any all count_nonzero cumsum cumprod softmax log_softmax sort argsort nonzero")
@rule("std var std_mean var_mean special_softmax special_log_softmax _safe_softmax msort argwhere nonzero_numpy")
@rule("quantized_decomposed::quantize_per_tensor quantized_decomposed::dequantize_per_tensor")
@rule("zeros_like ones_like full_like empty_like rand_like randn_like zero fill scalar_tensor")
@rule("sym_size sym_numel sym_stride sym_storage_offset sym_is_contiguous is_same_size equal _shape_as_tensor")
@rule("_has_compatible_shallow_copy_type _is_all_true _is_any_true")
@rule("profiler::_record_function_enter_new profiler::_record_function_exit")
def never_fails(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ()


def _holds(have: Any, sizes: Any) -> Demands:
    """Whether a shape, which may have a -1, is one for this many elements."""
    given = [size for size in sizes if is_dynamic(size) or size != -1]
    want = math.prod(given)
    yield from ((size >= 0, UNSAFE) for size in given)
    yield have == want if len(given) == len(sizes) else (want != 0) & (have % torch.sym_max(want, 1) == 0), RuntimeError


@rule("view reshape view_as reshape_as _unsafe_view")
def _reshape(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    if isinstance(bound[1], torch.dtype):
        yield bound[1].itemsize == bound[0].dtype.itemsize, UNSAFE
        return
    sizes = list(bound[1].shape if isinstance(bound[1], torch.Tensor) else bound[1])
    yield from _holds(bound[0].numel(), sizes)
    if "view" in operator.family and tracer.flow.is_caught(RuntimeError):
        is_view = layouts.shares_memory(tracer, tracer.apply("reshape", bound[0], sizes).place)
        yield question_of_strides(tracer) if is_view is None else is_view, RuntimeError


@rule("unflatten")
def _unflatten(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from _holds(bound[0].shape[bound[1]], bound[2])


@rule("split split_with_sizes unsafe_split unsafe_split_with_sizes")
def _split(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    length, sizes = bound[0].shape[bound[2]], bound[1]
    if isinstance(sizes, list | tuple):
        yield from ((size >= 0, RuntimeError) for size in sizes)
        yield sum(sizes) == length, RuntimeError
    else:
        yield (sizes > 0) | ((sizes == 0) & (length == 0)), RuntimeError


@rule("chunk unsafe_chunk tensor_split")
def _chunk(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    if not isinstance(bound[1], list | tuple) and not getattr(bound[1], "ndim", 0):
        yield (bound[1].item() if isinstance(bound[1], torch.Tensor) else bound[1]) > 0, RuntimeError


@rule("unfold")
def _unfold(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, axis, size, step = bound
    yield (size >= 0) & (size <= sizes_of(tensor)[axis]) & (step > 0), RuntimeError


@rule("glu")
def _glu(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield bound[0].shape[bound[1]] % 2 == 0, RuntimeError


@rule("repeat tile")
def _repeat(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((count >= 0, UNSAFE) for count in bound[1])


@rule("repeat_interleave")
def _repeat_interleave(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, counts, axis, total = (operator.argument(bound, x) for x in ("self", "repeats", "dim", "output_size"))
    length = counts.numel() if tensor is None else tensor.numel() if axis is None else sizes_of(tensor)[axis]
    is_tensor = isinstance(counts, torch.Tensor)
    if is_tensor:
        yield (counts.numel() == 1) | (counts.numel() == length), RuntimeError
    yield every(counts >= 0) if is_tensor else counts >= 0, UNSAFE
    if total is not None:
        yield total == (counts.expand(length).sum().item() if is_tensor else counts * length), UNSAFE


@rule("copy")
def _copy(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from fitting([bound[0].shape, bound[1].shape], first_is_fixed=True)


@rule("expand expand_as broadcast_to")
def _expand(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    have, wanted = bound[0].shape, bound[1].shape if operator.family == "expand_as" else bound[1]
    yield from ((size >= 0, RuntimeError) for size in wanted[: len(wanted) - len(have)])
    for old, new in zip(have[::-1], wanted[::-1], strict=False):
        yield (new == -1) | (new == old) | ((old == 1) & (new >= 0)), RuntimeError


@rule("zeros ones empty full rand randn new_zeros new_ones new_empty new_full")
def factory(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((size >= 0, RuntimeError) for size in operator.argument(bound, "size"))


@rule("eye linspace logspace")
def _counted(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    counts = (operator.argument(bound, name) for name in ("n", "m", "steps"))
    yield from ((count >= 0, RuntimeError) for count in counts if count is not None)
    yield operator.family != "logspace" or not any(isinstance(end, torch.Tensor) for end in bound), UNSAFE


@rule("arange")
def _arange(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    start, end, step = (operator.argument(bound, name) for name in ("start", "end", "step"))
    start, step = 0 if start is None else start, 1 if step is None else step
    yield ((step > 0) & (end >= start)) | ((step < 0) & (end <= start)), RuntimeError


@rule(" ".join(f"{kind}_pool{rank}d" for kind in ("avg", "max") for rank in (1, 2, 3)))
@rule("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices")
def _pool(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    rank = int(operator.family[len("max_pool")])

    def per_axis(name: str, default: Any) -> list[Any]:
        given = operator.argument(bound, name) or default
        return list(given) * (rank // len(given)) if isinstance(given, list | tuple) else [given] * rank

    kernel = per_axis("kernel_size", None)
    windows = zip(kernel, per_axis("stride", kernel), per_axis("padding", 0), per_axis("dilation", 1), strict=False)
    yield from ((size > 0, RuntimeError) for size in bound[0].shape[-rank - 1 :])
    for size, (width, stride, padding, dilation) in zip(bound[0].shape[-rank:], windows, strict=False):
        overhang = stride - 1 if operator.argument(bound, "ceil_mode") else 0
        yield size + 2 * padding + overhang > dilation * (width - 1), RuntimeError
        if operator.family == "avg_pool3d":
            yield size >= width, RuntimeError


@rule("pad constant_pad_nd")
def _pad(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    mode, shape, pads = operator.argument(bound, "mode") or "constant", bound[0].shape, bound[1]
    for size, before, after in zip(shape[::-1], pads[::2], pads[1::2], strict=False):
        if mode == "constant":
            yield size + torch.sym_min(before, 0) + torch.sym_min(after, 0) >= 0, RuntimeError
        elif mode == "circular":
            yield (before <= size) & (after <= size) & (size + before + after >= 0), RuntimeError
        else:
            yield (size + before + after > 0) | (size == 0), UNSAFE
            yield (before < size) & (after < size) if mode == "reflect" else True, RuntimeError
    if mode in ("reflect", "replicate"):
        yield from ((size > 0, RuntimeError) for size in shape[-len(pads) // 2 - 1 :])


@rule("upsample_nearest1d upsample_nearest2d upsample_nearest3d")
@rule("upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d")
def _upsample(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((size > 0, RuntimeError) for size in (*bound[0].shape[1:], *(bound[1] or ())))
    factors = operator.argument(bound, "scale_factors") or ()
    yield from ((size * factor >= 1, RuntimeError) for size, factor in zip(bound[0].shape[2:], factors, strict=False))


@rule("pixel_unshuffle")
def _pixel_unshuffle(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((size % bound[1] == 0, RuntimeError) for size in bound[0].shape[-2:])


@rule("item _local_scalar_dense is_nonzero")
def _item(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield bound[0].numel() == 1, RuntimeError


@rule("torchvision::nms torchvision::roi_align torchvision::roi_pool")
def _boxes(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield bound[0].shape == (*bound[1].shape, 4) if operator.family.endswith("nms") else bound[1].shape[1] == 5, UNSAFE


@rule("lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
def recurrent(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    """These kernels trust the layers to check sizes, so they cannot be probed."""
    given, state = bound[0], operator.argument(bound, "hx")
    weights = operator.argument(bound, "params") or bound[2:4]
    yield given.shape[-1] == weights[0].shape[1], UNSAFE
    given = given.transpose(0, 1) if operator.argument(bound, "batch_first") else given
    for index, one in enumerate(state if isinstance(state, list | tuple) else [state]):
        yield one.shape[-1] == (weights[1].shape[0] // 4 if index else weights[1].shape[1]), UNSAFE
        yield one.shape[-2] == (bound[1][0].item() if "batch_sizes" in operator.positions else given.shape[-2]), UNSAFE
        if "num_layers" in operator.positions:
            directions = 1 + operator.argument(bound, "bidirectional")
            yield one.shape[0] == operator.argument(bound, "num_layers") * directions, UNSAFE
    yield "batch_first" not in operator.positions or given.shape[0] > 0, RuntimeError


@rule("max min amax amin argmax argmin aminmax")
def _extreme(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, axes = bound[0], operator.argument(bound, "dim")
    if "other" in operator.positions:
        yield from broadcast(tracer, operator, bound)
    elif axes is None or axes == []:
        yield tensor.numel() > 0, IndexError if operator.family.startswith("arg") else RuntimeError
    elif tensor.dim():
        yield from ((tensor.shape[axis] > 0, IndexError) for axis in (axes if isinstance(axes, list) else [axes]))


@rule("topk kthvalue")
def _topk(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    length = sizes_of(bound[0])[bound[2]]
    yield operator.family == "topk" or length > 0, IndexError
    yield (bound[1] >= (operator.family != "topk")) & (bound[1] <= length), RuntimeError


@rule("vstack row_stack hstack")
def _stack_along(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    if operator.family == "hstack":
        yield from _joined([sizes_of(tensor) for tensor in bound[0]], int(bound[0][0].dim() > 1))
    else:
        yield from _joined([[1] * (2 - tensor.dim()) + list(tensor.shape) for tensor in bound[0]], 0)


@rule("stack")
def _stack(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((tensor.shape == bound[0][0].shape, RuntimeError) for tensor in bound[0])


@rule("cat concat concatenate")
def _cat(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from _joined([list(tensor.shape) for tensor in bound[0]], bound[1])


def _joined(shapes: list[list[Any]], axis: int) -> Demands:
    """An empty vector goes with any shape."""
    others = [shape for shape in shapes if len(shape) > 1]
    yield from ((shape[0] == 0, UNSAFE) for shape in shapes if len(shape) == 1 and (others or axis not in (0, -1)))
    for shape in others:
        del shape[axis]
        yield from ((a == b, RuntimeError) for a, b in zip(shape, others[0], strict=False))


@rule("matmul linalg_matmul mm bmm mv dot vdot linear")
def _product(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    a, b, bias = bound[0].shape, bound[1].shape, operator.argument(bound, "bias")
    yield a[-1] == (b[-1] if operator.family == "linear" else b[-2:][0]), RuntimeError
    yield from [(a[0] == b[0], RuntimeError)] if operator.family == "bmm" else fitting([a[:-2], b[:-2]])
    if bias is not None:
        yield from ((holds, UNSAFE) for holds, _ in fitting([[*a[:-1], *b[:-1]], bias.shape], first_is_fixed=True))


@rule("where masked_fill masked_select broadcast_tensors isclose allclose complex polar rsub floor_divide divide")
@rule("multiply subtract negative absolute fix clip greater greater_equal less less_equal not_equal")
@rule("arcsin arccos arctan arctan2 arcsinh arccosh arctanh __and__ __or__ __xor__ __lshift__ __rshift__")
@rule("gcd hardswish log_sigmoid isreal mse_loss l1_loss smooth_l1_loss huber_loss")
@rule(" ".join(f"special_{name}" for name in ("erf", "erfc", "erfinv", "exp2", "expit", "expm1", "log1p", "logit")))
@rule(" ".join(f"special_{name}" for name in ("digamma", "psi", "gammaln", "i0", "ndtr", "round", "sinc", "xlogy")))
def broadcast(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    inputs = bound[0] if operator.family == "broadcast_tensors" else bound[: len(bound) - len(operator.outs)]
    shapes = [argument.shape for argument in inputs if isinstance(argument, torch.Tensor)]
    yield from fitting(shapes, first_is_fixed=operator.in_place)
    family = family_of(operator)
    divides = family in ("remainder", "fmod", "floor_divide") or operator.argument(bound, "rounding_mode")
    if divides and not torch.result_type(*bound[:2]).is_floating_point:
        is_safe = every(bound[1] != 0) if isinstance(bound[1], torch.Tensor) else bound[1] != 0
        yield is_safe | (math.prod(n for shape in shapes for n in shape) == 0), RuntimeError
    if family == "pow" and isinstance(bound[1], int) and not torch.result_type(*bound[:2]).is_floating_point:
        yield bound[1] >= 0 or bound[0].is_complex(), RuntimeError
