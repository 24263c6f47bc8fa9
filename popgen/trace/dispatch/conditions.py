"""The conditions on sizes and on values under which PyTorch's operators raise no error.

The rule of an operator gives all of them, but for those that `probing.py` finds. It may take for granted that the call
works for some sizes. `tests/trace/failure_sweep.py` holds each rule against PyTorch's operator database.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from popgen.pytorch import private
from popgen.pytorch.operators import Operator, aten
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tensor import question_of_strides
from popgen.trace.tracer import Tracer
from popgen.trace.views import layouts

# Each condition, with the error that PyTorch raises without it. `UNSAFE` stands for one that it may or may not raise.
Demands = Iterator[tuple[Any, type[Exception]]]
Rule = Callable[[Tracer, Operator, list[Any]], Demands]
UNSAFE = Exception
_RULES: dict[str, Rule] = {}
_MASKS = (torch.bool, torch.uint8)
# No values make these fail, but what they ask of sizes is not on record.
_OF_FIXED_SIZES = frozenset(
    """
    _batch_norm_with_update _chunk_cat _native_batch_norm_legit _native_batch_norm_legit_no_training _weight_norm addmv
    as_strided as_strided_copy as_strided_scatter conv_tbc corrcoef diagonal_scatter empty_permuted empty_strided
    expand_copy fractional_max_pool2d fractional_max_pool3d geqrf grid_sampler_2d grid_sampler_3d
    linalg_householder_product linalg_matrix_rank narrow_copy native_batch_norm native_group_norm
    new_empty_strided nonzero_static ormqr resize resize_as split_with_sizes_copy triangular_solve unfold_copy view_copy
    quantized_decomposed::dequantize_per_channel quantized_decomposed::dequantize_per_channel_group
    quantized_decomposed::quantize_per_channel quantized_decomposed::quantize_per_channel_group
    torchao::dequantize_affine torchao::quantize_affine
    """.split()  # noqa: SIM905
)
_WEIGHTS = ("weight", "params", "w_ih", "w_hh", "b_ih", "b_hh")


def family_of(operator: Operator) -> str:
    """An in-place variant counts as the operator whose result it writes."""
    return (operator.functional or operator).family


def rule_for(operator: Operator) -> Rule | None:
    family = family_of(operator)
    usual = _never_fails if family in _OF_FIXED_SIZES else _broadcast if "pointwise" in operator.tags else None
    return _RULES.get(family, usual)


def fixed_arguments(operator: Operator) -> list[int]:
    """The positions of the arguments that must have fixed sizes, for anything to be known of a call."""
    family = family_of(operator)
    if family in _OF_FIXED_SIZES:
        return list(range(len(operator.names)))
    has_weights = family.startswith("conv") or _RULES.get(family) is _recurrent
    return [i for i, name in enumerate(operator.names) if has_weights and name in _WEIGHTS]


def of_scalars(operator: Operator, bound: list[Any]) -> Demands:
    """Any operator may reject a number that a short dtype cannot hold."""
    dtype = operator.argument(bound, "dtype") or getattr(bound[0], "dtype", None) if bound else None
    if dtype in (torch.uint8, torch.int8, torch.int16, torch.float16):
        limits = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype)
        scalars = (operator.argument(bound, name) for name in ("value", "fill_value", "s", "alpha", "min", "max"))
        yield from (((n >= limits.min) & (n <= limits.max), UNSAFE) for n in scalars if is_dynamic(n))


def further_errors(operator: Operator) -> list[type[Exception]]:
    """What an operator with no rule may raise, besides the errors of all operators."""
    return [private.LinAlgError] * any(word in operator.family for word in ("linalg", "lu_", "cholesky", "solve"))


def _rule(families: str) -> Callable[[Any], Any]:
    def register(rule: Any) -> Any:
        _RULES.update(dict.fromkeys(families.split(), rule))
        return rule

    return register


@_rule("alias clone contiguous detach detach_ to _to_copy type_as lift_fresh real imag conj _conj resolve_conj")
@_rule("resolve_neg t transpose swapaxes swapdims permute movedim moveaxis numpy_T mT mH matrix_H adjoint unsqueeze")
@_rule("squeeze flatten ravel atleast_1d atleast_2d atleast_3d unbind flip fliplr flipud roll rot90 tril triu diagonal")
@_rule("sum nansum mean nanmean prod any all count_nonzero cumsum cumprod softmax log_softmax sort argsort nonzero")
@_rule("std var std_mean var_mean special_softmax special_log_softmax _safe_softmax msort argwhere nonzero_numpy")
@_rule("quantized_decomposed::quantize_per_tensor quantized_decomposed::dequantize_per_tensor")
@_rule("zeros_like ones_like full_like empty_like rand_like randn_like zero fill scalar_tensor")
@_rule("sym_size sym_numel sym_stride sym_storage_offset sym_is_contiguous is_same_size equal _shape_as_tensor")
@_rule("_has_compatible_shallow_copy_type _is_all_true _is_any_true")
@_rule("profiler::_record_function_enter_new profiler::_record_function_exit")
def _never_fails(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ()


@_rule("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def _dropout(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield (bound[1] >= 0) & (bound[1] <= 1), RuntimeError


@_rule("_assert_async _assert_scalar")
def _assert(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    if isinstance(bound[0], torch.Tensor):
        yield bound[0].numel() == 1, RuntimeError
    yield (bound[0].item() if isinstance(bound[0], torch.Tensor) else bound[0]) != 0, RuntimeError


@_rule("slice")
def _slice(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield bound[4] > 0, UNSAFE  # A `ValueError` in a subscript, and else a `RuntimeError`.


def _holds(have: Any, sizes: Any) -> Demands:
    """Whether a shape, which may have a -1, is one for this many elements."""
    given = [size for size in sizes if is_dynamic(size) or size != -1]
    want = math.prod(given)
    yield from ((size >= 0, UNSAFE) for size in given)
    yield have == want if len(given) == len(sizes) else (want != 0) & (have % torch.sym_max(want, 1) == 0), RuntimeError


@_rule("view reshape view_as reshape_as _unsafe_view")
def _reshape(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    if isinstance(bound[1], torch.dtype):
        yield bound[1].itemsize == bound[0].dtype.itemsize, UNSAFE
        return
    sizes = list(bound[1].shape if isinstance(bound[1], torch.Tensor) else bound[1])
    yield from _holds(bound[0].numel(), sizes)
    if "view" in operator.family and tracer.flow.is_caught(RuntimeError):
        is_view = layouts.shares_memory(tracer, tracer.apply("reshape", bound[0], sizes).place)
        yield question_of_strides(tracer) if is_view is None else is_view, RuntimeError


@_rule("unflatten")
def _unflatten(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from _holds(bound[0].shape[bound[1]], bound[2])


@_rule("split split_with_sizes unsafe_split unsafe_split_with_sizes")
def _split(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    length, sizes = bound[0].shape[bound[2]], bound[1]
    if isinstance(sizes, list | tuple):
        yield from ((size >= 0, RuntimeError) for size in sizes)
        yield sum(sizes) == length, RuntimeError
    else:
        yield (sizes > 0) | ((sizes == 0) & (length == 0)), RuntimeError


@_rule("chunk unsafe_chunk tensor_split")
def _chunk(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    if not isinstance(bound[1], list | tuple) and not getattr(bound[1], "ndim", 0):
        yield (bound[1].item() if isinstance(bound[1], torch.Tensor) else bound[1]) > 0, RuntimeError


@_rule("unfold")
def _unfold(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, axis, size, step = bound
    yield (size >= 0) & (size <= _sizes(tensor)[axis]) & (step > 0), RuntimeError


@_rule("glu")
def _glu(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield bound[0].shape[bound[1]] % 2 == 0, RuntimeError


@_rule("repeat tile")
def _repeat(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((count >= 0, UNSAFE) for count in bound[1])


@_rule("repeat_interleave")
def _repeat_interleave(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, counts, axis, total = (operator.argument(bound, x) for x in ("self", "repeats", "dim", "output_size"))
    length = counts.numel() if tensor is None else tensor.numel() if axis is None else _sizes(tensor)[axis]
    is_tensor = isinstance(counts, torch.Tensor)
    if is_tensor:
        yield (counts.numel() == 1) | (counts.numel() == length), RuntimeError
    yield _all(counts >= 0) if is_tensor else counts >= 0, UNSAFE
    if total is not None:
        yield total == (counts.expand(length).sum().item() if is_tensor else counts * length), UNSAFE


@_rule("copy")
def _copy(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from _fitting([bound[0].shape, bound[1].shape], first_is_fixed=True)


@_rule("expand expand_as broadcast_to")
def _expand(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    have, wanted = bound[0].shape, bound[1].shape if operator.family == "expand_as" else bound[1]
    yield from ((size >= 0, RuntimeError) for size in wanted[: len(wanted) - len(have)])
    for old, new in zip(have[::-1], wanted[::-1], strict=False):
        yield (new == -1) | (new == old) | ((old == 1) & (new >= 0)), RuntimeError


@_rule("zeros ones empty full rand randn new_zeros new_ones new_empty new_full")
def _factory(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((size >= 0, RuntimeError) for size in operator.argument(bound, "size"))


@_rule("eye linspace logspace")
def _counted(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    counts = (operator.argument(bound, name) for name in ("n", "m", "steps"))
    yield from ((count >= 0, RuntimeError) for count in counts if count is not None)
    yield operator.family != "logspace" or not any(isinstance(end, torch.Tensor) for end in bound), UNSAFE


@_rule("arange")
def _arange(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    start, end, step = (operator.argument(bound, name) for name in ("start", "end", "step"))
    start, step = 0 if start is None else start, 1 if step is None else step
    yield ((step > 0) & (end >= start)) | ((step < 0) & (end <= start)), RuntimeError


@_rule(" ".join(f"{kind}_pool{rank}d" for kind in ("avg", "max") for rank in (1, 2, 3)))
@_rule("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices")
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


@_rule("pad constant_pad_nd")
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


@_rule("upsample_nearest1d upsample_nearest2d upsample_nearest3d")
@_rule("upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d")
def _upsample(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((size > 0, RuntimeError) for size in (*bound[0].shape[1:], *(bound[1] or ())))
    factors = operator.argument(bound, "scale_factors") or ()
    yield from ((size * factor >= 1, RuntimeError) for size, factor in zip(bound[0].shape[2:], factors, strict=False))


@_rule("pixel_unshuffle")
def _pixel_unshuffle(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((size % bound[1] == 0, RuntimeError) for size in bound[0].shape[-2:])


@_rule("linalg_det det logdet slogdet linalg_slogdet")
def _square(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield bound[0].dim() > 1 and bound[0].shape[-1] == bound[0].shape[-2], RuntimeError


@_rule("item _local_scalar_dense is_nonzero")
def _item(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield bound[0].numel() == 1, RuntimeError


@_rule("select")
def _select(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    length = bound[0].shape[bound[1]]
    yield (bound[2] >= -length) & (bound[2] < length), IndexError


@_rule("narrow")
def _narrow(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, axis, start, count = bound
    length, start = tensor.shape[axis], start.item() if isinstance(start, torch.Tensor) else start
    yield count >= 0, RuntimeError
    yield (start >= -length) & (start <= length), IndexError
    yield start + (start < 0) * length + count <= length, RuntimeError


def _sizes(tensor: Any) -> list[Any]:
    """Operators with an axis take a 0-d tensor for one of one element."""
    return list(tensor.shape) or [1]


def _all(truths: Any) -> Any:
    return truths.all().item()


def _within(index: Any, low: Any, end: Any) -> Any:
    return _all((index >= low) & (index < end))


@_rule("index index_put")
def _index(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, axis = bound[0], 0
    lookups, shapes, kept, first = [], [], [], []
    for index in bound[1]:
        if index is None:
            kept.append(tensor.shape[axis])
        elif index.dtype in _MASKS:
            yield tensor.shape[axis:][: index.dim()] == index.shape, IndexError
        else:
            lookups.append((index, tensor.shape[axis]))
        first += [] if index is None else [len(kept)]
        axis += index.dim() if index is not None and index.dtype in _MASKS else 1
    indices, values = [index for index in bound[1] if index is not None], operator.argument(bound, "values")
    if len(indices) > 1 or (values is not None and values.dim()):
        shapes = [[index.count_nonzero().item()] if index.dtype in _MASKS else index.shape for index in indices]
        yield from ((holds, IndexError) for holds, _ in _fitting(shapes))
    if values is not None and values.dim():
        place = first[0] if len(set(first)) == 1 else 0
        shape = [*kept[:place], *_broadcast_shape(shapes), *kept[place:], *tensor.shape[axis:]]
        for holds, kind in _fitting([shape, values.shape], first_is_fixed=True):
            yield from _if_certain(holds, math.prod(length for _, length in lookups) > 0, kind)
    # PyTorch may not look at the indices where the result is empty.
    is_filled = math.prod([*kept, *tensor.shape[axis:], *(n for shape in shapes for n in shape)]) > 0
    for index, length in lookups:
        yield from _if_certain(_within(index, -length, length), is_filled, IndexError)


def _if_certain(holds: Any, is_certain: Any, kind: type[Exception]) -> Demands:
    """A condition whose breach raises `kind` for certain only in some runs."""
    yield holds | is_certain, UNSAFE
    yield holds, kind


@_rule("embedding")
def _embedding(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from _if_certain(_within(bound[1], 0, bound[0].shape[0]), bound[0].numel() > 0, IndexError)


@_rule("index_select index_add index_copy index_reduce index_fill")
def _index_slices(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    sizes, axis, index, source = _sizes(bound[0]), bound[1], bound[2], operator.argument(bound, "source")
    if source is not None:
        wanted = list(sizes)
        wanted[axis] = index.numel()
        yield from ((a == b, UNSAFE) for a, b in zip(wanted, _sizes(source), strict=False))
    yield bound[0].dim() > 0 or index.numel() == 1, UNSAFE
    holds = _within(index, -sizes[axis] if family_of(operator) == "index_fill" else 0, sizes[axis])
    # The class of the error depends on the kernel.
    yield holds, IndexError if operator.family == "index_select" and not axis else UNSAFE


@_rule("gather scatter scatter_add scatter_reduce")
def _index_elements(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    sizes, index, source = _sizes(bound[0]), bound[2], operator.argument(bound, "src")
    axis, is_empty = bound[1] % len(sizes), index.numel() == 0
    is_index = len(_sizes(index)) == len(sizes) and index.dtype in (torch.int32, torch.int64)
    yield is_index or is_empty, RuntimeError
    limits = [(n, sizes[i]) for i, n in enumerate(_sizes(index)[: len(sizes)]) if i != axis]
    limits += [] if source is None else zip(_sizes(index), _sizes(source), strict=False)
    yield from (((n <= most) | is_empty, RuntimeError) for n, most in limits)
    yield _within(index, 0, sizes[axis]), RuntimeError


@_rule("take put take_along_dim")
def _take(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, index, axis, source = *bound[:2], operator.argument(bound, "dim"), operator.argument(bound, "source")
    length = tensor.numel() if axis is None else _sizes(tensor)[axis]
    yield source is None or source.numel() == index.numel(), IndexError
    if axis is not None and tensor.dim():
        others = [[n for i, n in enumerate(x.shape) if i != axis % x.dim()] for x in (tensor, index)]
        yield from _fitting(others)
    yield _within(index, 0 if operator.family == "take_along_dim" else -length, length), UNSAFE


@_rule("select_scatter slice_scatter")
def _put_part(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    view = aten("select.int" if operator.family == "select_scatter" else "slice.Tensor")
    yield from _RULES[view.family](tracer, view, [bound[0], *bound[2:]])
    yield view.overload(bound[0], *bound[2:]).shape == bound[1].shape, RuntimeError


@_rule("embedding_bag")
def _bags(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    table, indices, offsets, scales = *bound[:3], operator.argument(bound, "per_sample_weights")
    yield (table.numel() > 0) & (offsets.numel() > 0) & (scales is None or scales.shape == indices.shape), UNSAFE
    yield _within(indices, 0, table.shape[0]) & _within(offsets, 0, indices.numel() + 1), UNSAFE
    yield _all(offsets[:1] == 0) & _all(offsets[1:] >= offsets[:-1]), UNSAFE
    padding = operator.argument(bound, "padding_idx") or 0
    yield (padding >= -table.shape[0]) & (padding < table.shape[0]), UNSAFE


@_rule("searchsorted")
def _sorter(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    order = operator.argument(bound, "sorter")
    yield order is None or _within(order, 0, bound[0].shape[-1]), RuntimeError


@_rule("torchvision::nms torchvision::roi_align torchvision::roi_pool")
def _boxes(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield bound[0].shape == (*bound[1].shape, 4) if operator.family.endswith("nms") else bound[1].shape[1] == 5, UNSAFE


@_rule("masked_scatter")
def _masked_scatter(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, mask, source = bound
    yield from _fitting([tensor.shape, mask.shape], first_is_fixed=operator.in_place)
    yield mask.expand(_broadcast_shape([tensor.shape, mask.shape])).sum().item() <= source.numel(), RuntimeError


@_rule("one_hot")
def _one_hot(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, classes = bound
    if is_dynamic(classes) or classes != -1:
        yield classes != -1, UNSAFE
        yield (classes > 0) & _within(tensor, 0, classes), RuntimeError
    else:
        yield (tensor.numel() > 0) & _all(tensor >= 0), RuntimeError


@_rule("cross_entropy_loss nll_loss_nd nll_loss")
def _classes(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    scores, target, ignored = *bound[:2], operator.argument(bound, "ignore_index")
    if not target.is_floating_point():
        yield _all((target == ignored) | ((target >= 0) & (target < scores.shape[scores.dim() > 1]))), IndexError


@_rule("binary_cross_entropy bernoulli")
def _probabilities(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    chance, target, weight = (operator.argument(bound, name) for name in ("p", "target", "weight"))
    if target is not None:
        yield target.shape == bound[0].shape, UNSAFE
        yield from ((holds, UNSAFE) for holds, _ in _fitting([target.shape, getattr(weight, "shape", ())], True))
    for given in [bound[0] if chance is None else chance] if target is None else bound[:2]:
        holds = (given >= 0) & (given <= 1)
        holds = _all(holds) if isinstance(holds, torch.Tensor) else holds
        yield from _if_certain(holds, bound[0].numel() > 0, RuntimeError)


@_rule("multinomial")
def _multinomial(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    weights, count, replaces = bound[:3]
    yield weights.numel() > 0, UNSAFE
    yield (count > 0) & (weights.shape[-1] >= (1 if replaces else count)), RuntimeError
    yield _all(weights.isfinite() & (weights >= 0)) & _all(weights.sum(-1) > 0), RuntimeError


@_rule("normal normal_functional")
def _normal(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    spread = operator.argument(bound, "std")
    yield _all(spread >= 0) if isinstance(spread, torch.Tensor) else spread >= 0, UNSAFE


@_rule("randint")
def _randint(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from _factory(tracer, operator, bound)
    yield (operator.argument(bound, "low") or 0) < operator.argument(bound, "high"), UNSAFE


@_rule("bincount")
def _bincount(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield _all(bound[0] >= 0), RuntimeError


@_rule("quantile nanquantile")
def _quantile(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield _all((bound[1] >= 0) & (bound[1] <= 1)) if isinstance(bound[1], torch.Tensor) else True, RuntimeError
    yield (bound[0].numel() if bound[2] is None else _sizes(bound[0])[bound[2]]) <= 2**24, RuntimeError


@_rule("histc svd linalg_svd linalg_svdvals linalg_eigh linalg_eigvalsh linalg_pinv pinverse linalg_matrix_rank")
def _finite(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield _all(bound[0].isfinite()), UNSAFE


@_rule("norm linalg_norm linalg_matrix_norm")
def _norm(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    order, axes = operator.argument(bound, "ord"), operator.argument(bound, "dim")
    if order in ("nuc", 2, -2) and (bound[0].dim() if axes is None else len(axes)) == 2:
        yield from _finite(tracer, operator, bound)  # It takes the singular values.


@_rule("lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
def _recurrent(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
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


@_rule("_pack_padded_sequence")
def _pack(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, lengths, batch_first = bound
    yield (tensor.numel() > 0) & (lengths.shape[0] == tensor.shape[not batch_first]), RuntimeError
    yield _within(lengths, 1, tensor.shape[bool(batch_first)] + 1) & _all(lengths[1:] <= lengths[:-1]), UNSAFE


@_rule("_pad_packed_sequence")
def _unpack(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield (bound[4] <= 0) | (bound[4] >= bound[1].shape[0]), RuntimeError


@_rule("max min amax amin argmax argmin aminmax")
def _extreme(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, axes = bound[0], operator.argument(bound, "dim")
    if "other" in operator.positions:
        yield from _broadcast(tracer, operator, bound)
    elif axes is None or axes == []:
        yield tensor.numel() > 0, IndexError if operator.family.startswith("arg") else RuntimeError
    elif tensor.dim():
        yield from ((tensor.shape[axis] > 0, IndexError) for axis in (axes if isinstance(axes, list) else [axes]))


@_rule("topk kthvalue")
def _topk(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    length = _sizes(bound[0])[bound[2]]
    yield operator.family == "topk" or length > 0, IndexError
    yield (bound[1] >= (operator.family != "topk")) & (bound[1] <= length), RuntimeError


@_rule("vstack row_stack hstack")
def _stack_along(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    if operator.family == "hstack":
        yield from _joined([_sizes(tensor) for tensor in bound[0]], int(bound[0][0].dim() > 1))
    else:
        yield from _joined([[1] * (2 - tensor.dim()) + list(tensor.shape) for tensor in bound[0]], 0)


@_rule("stack")
def _stack(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((tensor.shape == bound[0][0].shape, RuntimeError) for tensor in bound[0])


@_rule("cat concat concatenate")
def _cat(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from _joined([list(tensor.shape) for tensor in bound[0]], bound[1])


def _joined(shapes: list[list[Any]], axis: int) -> Demands:
    """An empty vector goes with any shape."""
    others = [shape for shape in shapes if len(shape) > 1]
    yield from ((shape[0] == 0, UNSAFE) for shape in shapes if len(shape) == 1 and (others or axis not in (0, -1)))
    for shape in others:
        del shape[axis]
        yield from ((a == b, RuntimeError) for a, b in zip(shape, others[0], strict=False))


@_rule("matmul linalg_matmul mm bmm mv dot vdot linear")
def _product(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    a, b, bias = bound[0].shape, bound[1].shape, operator.argument(bound, "bias")
    yield a[-1] == (b[-1] if operator.family == "linear" else b[-2:][0]), RuntimeError
    yield from [(a[0] == b[0], RuntimeError)] if operator.family == "bmm" else _fitting([a[:-2], b[:-2]])
    if bias is not None:
        yield from ((holds, UNSAFE) for holds, _ in _fitting([[*a[:-1], *b[:-1]], bias.shape], first_is_fixed=True))


@_rule("_grouped_mm")
def _grouped(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    rows, weights, ends = bound[:3]
    yield (rows.dim(), weights.dim()) == (2, 3) and not any(map(is_dynamic, (rows.shape[1], *weights.shape))), UNSAFE
    yield (
        (ends.shape[0] == weights.shape[0]) & _within(ends, 0, rows.shape[0] + 1) & _all(ends[1:] >= ends[:-1]),
        UNSAFE,
    )


@_rule("linalg_cholesky cholesky linalg_inv inverse linalg_solve")
def _factorisation(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield operator.family != "cholesky" or bound[0].numel() > 0, UNSAFE
    yield from _square(tracer, operator, bound)
    matrix = bound[0].mH if operator.argument(bound, "upper") else bound[0]
    checked = "linalg_cholesky_ex" if "cholesky" in operator.family else "linalg_inv_ex"
    if operator.family == "linalg_solve":
        other, axis = bound[1].shape, -2 if bound[2] else -1
        is_vector = len(other) == 1 or (len(other) < matrix.dim() and other == matrix.shape[:-1])
        yield other[-1 if is_vector else axis] == matrix.shape[-1], RuntimeError
        yield from () if is_vector else _fitting([matrix.shape[:-2], other[:-2]])
        yield bound[1].numel() > 0, UNSAFE
    yield _all(tracer.apply(checked, matrix)[1] == 0), private.LinAlgError


@_rule("linalg_matrix_power matrix_power")
def _matrix_power(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from (_factorisation if bound[1] < 0 else _square)(tracer, operator, bound)


@_rule("linalg_cholesky_ex linalg_inv_ex")
def _reported(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from (_factorisation if operator.argument(bound, "check_errors") else _square)(tracer, operator, bound)


@_rule("where masked_fill masked_select broadcast_tensors isclose allclose complex polar rsub floor_divide divide")
@_rule("multiply subtract negative absolute fix clip greater greater_equal less less_equal not_equal")
@_rule("arcsin arccos arctan arctan2 arcsinh arccosh arctanh __and__ __or__ __xor__ __lshift__ __rshift__")
@_rule("gcd hardswish log_sigmoid isreal mse_loss l1_loss smooth_l1_loss huber_loss")
@_rule(" ".join(f"special_{name}" for name in ("erf", "erfc", "erfinv", "exp2", "expit", "expm1", "log1p", "logit")))
@_rule(" ".join(f"special_{name}" for name in ("digamma", "psi", "gammaln", "i0", "ndtr", "round", "sinc", "xlogy")))
def _broadcast(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    inputs = bound[0] if operator.family == "broadcast_tensors" else bound[: len(bound) - len(operator.outs)]
    shapes = [argument.shape for argument in inputs if isinstance(argument, torch.Tensor)]
    yield from _fitting(shapes, first_is_fixed=operator.in_place)
    family = family_of(operator)
    divides = family in ("remainder", "fmod", "floor_divide") or operator.argument(bound, "rounding_mode")
    if divides and not torch.result_type(*bound[:2]).is_floating_point:
        is_safe = _all(bound[1] != 0) if isinstance(bound[1], torch.Tensor) else bound[1] != 0
        yield is_safe | (math.prod(n for shape in shapes for n in shape) == 0), RuntimeError
    if family == "pow" and isinstance(bound[1], int) and not torch.result_type(*bound[:2]).is_floating_point:
        yield bound[1] >= 0 or bound[0].is_complex(), RuntimeError


def _fitting(shapes: list[Any], first_is_fixed: bool = False) -> Demands:
    for index, shape in enumerate(shapes):
        for other in shapes[index + 1 :]:
            for a, b in zip(shape[::-1], other[::-1], strict=False):
                yield (a == b) | (b == 1) | ((a == 1) & (index > 0 or not first_is_fixed)), RuntimeError


def _broadcast_shape(shapes: list[Any]) -> list[Any]:
    """Of shapes that fit."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if (size != 1) is True:
                result[axis] = size
            elif (result[axis] == size) is not True:
                result[axis] += (result[axis] == 1) * (size - 1)
    return result


def broadcast_sizes(tracer: Tracer, shapes: list[Any]) -> list[Any]:
    """`torch.broadcast_shapes`."""
    for holds, kind in _fitting(shapes):
        if not (tracer.guards.expect(holds.node) if is_dynamic(holds) else holds):
            raise kind("the shapes cannot be broadcast")
    return _broadcast_shape(shapes)
