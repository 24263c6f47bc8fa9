"""Where the model would catch an operator's error, asks whether eager PyTorch raises one. The answer is a branch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from popgen.pytorch import private
from popgen.pytorch.operators import Operator
from popgen.trace.dispatch import calls, unsupported
from popgen.trace.errors import Fix
from popgen.trace.sizes.guards import Assumption
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tensor import question_of_strides
from popgen.trace.tracer import Tracer
from popgen.trace.views import layouts

Demands = Iterator[tuple[Any, type[Exception]]]  # Each condition, with the error that PyTorch raises without it.
_RULES: dict[str, Callable[[Tracer, Operator, list[Any]], Demands]] = {}
# These fail for no size, if they work for one.
_TOTAL = frozenset(
    "alias clone contiguous detach to _to_copy type_as t transpose permute movedim unsqueeze squeeze flatten slice sum "  # noqa: SIM905
    "mean prod any all cumsum softmax log_softmax flip roll sort argsort tril triu zeros_like ones_like full_like "
    "lift_fresh dropout numpy_T mT unbind nonzero".split()
)


def _rule(families: str) -> Callable[[Any], Any]:
    def register(rule: Any) -> Any:
        _RULES.update(dict.fromkeys(families.split(), rule))
        return rule

    return register


@_rule("view reshape")
def _reshape(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    if isinstance(bound[1], list | tuple):
        given = [size for size in bound[1] if is_dynamic(size) or size != -1]
        have, want = bound[0].numel(), math.prod(given)
        fits = have == want if len(given) == len(bound[1]) else (want != 0) & (have % torch.sym_max(want, 1) == 0)
        yield fits, RuntimeError
        if operator.family == "view" and tracer.flow.is_caught(RuntimeError):
            is_view = layouts.shares_memory(tracer, tracer.apply("reshape", *bound).place)
            yield question_of_strides(tracer) if is_view is None else is_view, RuntimeError


@_rule("copy copy_")
def _copy(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from _fitting([bound[0].shape, bound[1].shape], first_is_fixed=True)


@_rule("expand expand_as broadcast_to")
def _expand(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    have, wanted = bound[0].shape, bound[1].shape if operator.family == "expand_as" else bound[1]
    yield from ((size >= 0, RuntimeError) for size in wanted[: len(wanted) - len(have)])
    for old, new in zip(have[::-1], wanted[::-1], strict=False):
        yield (new == -1) | (new == old) | ((old == 1) & (new >= 0)), RuntimeError


@_rule("zeros ones empty full new_zeros new_ones new_empty new_full")
def _factory(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((size >= 0, RuntimeError) for size in operator.argument(bound, "size"))


@_rule("eye linspace logspace")
def _counted(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    counts = (operator.argument(bound, name) for name in ("n", "m", "steps"))
    yield from ((count >= 0, RuntimeError) for count in counts if count is not None)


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
            yield size + before + after > 0, RuntimeError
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


@_rule("index index_select embedding")
def _index(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, wraps = bound[0], operator.family == "index"
    pairs = enumerate(bound[1]) if wraps else [(0, bound[1]) if operator.family == "embedding" else bound[1:3]]
    skipped = 0
    for axis, index in pairs:
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            yield tensor.shape[axis + skipped :][: index.dim()] == index.shape, IndexError
            skipped += index.dim() - 1
        elif index is not None and tensor.dim():
            length = tensor.shape[axis + skipped]
            yield ((index >= (-length if wraps else 0)) & (index < length)).all().item(), IndexError


@_rule("max min amax amin argmax argmin aminmax")
def _extreme(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensor, axes = bound[0], operator.argument(bound, "dim")
    if "other" in operator.positions:
        yield from _broadcast(tracer, operator, bound)
    elif axes is None or axes == []:
        yield tensor.numel() > 0, IndexError if operator.family.startswith("arg") else RuntimeError
    elif tensor.dim():
        yield from ((tensor.shape[axis] > 0, IndexError) for axis in (axes if isinstance(axes, list) else [axes]))


@_rule("topk")
def _topk(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield (bound[1] >= 0) & (bound[1] <= (bound[0].shape[bound[2]] if bound[0].dim() else 1)), RuntimeError


@_rule("vstack row_stack hstack")
def _stack_along(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    if operator.family == "hstack":
        yield from _cat(tracer, operator, [bound[0], 1])
    else:
        rows = [tensor.shape[1:] if tensor.dim() > 1 else (tensor.numel(),) for tensor in bound[0]]
        yield from ((a == b, RuntimeError) for row in rows for a, b in zip(row, rows[0], strict=False))


@_rule("stack")
def _stack(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from ((tensor.shape == bound[0][0].shape, RuntimeError) for tensor in bound[0])


@_rule("cat")
def _cat(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    shapes = [list(tensor.shape) for tensor in bound[0] if tensor.dim() > 1]
    for shape in shapes:
        del shape[bound[1]]
        yield from ((a == b, RuntimeError) for a, b in zip(shape, shapes[0], strict=False))


@_rule("matmul mm bmm mv dot linear")
def _product(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    a, b = bound[0].shape, bound[1].shape
    yield a[-1] == (b[-1] if operator.family == "linear" else b[-2:][0]), RuntimeError
    yield from _fitting([a[:-2], b[:-2]])


@_rule("linalg_cholesky linalg_inv inverse linalg_solve")
def _factorisation(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    checked = "linalg_cholesky_ex" if operator.family == "linalg_cholesky" else "linalg_inv_ex"
    yield (tracer.apply(checked, bound[0])[1] == 0).all().item(), private.LinAlgError


def _broadcast(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    tensors = [argument for argument in bound if isinstance(argument, torch.Tensor)]
    yield from _fitting([tensor.shape for tensor in tensors], first_is_fixed=operator.in_place)
    divides = operator.family.rstrip("_") in ("remainder", "fmod", "floor_divide") or operator.argument(
        bound, "rounding_mode"
    )
    if divides and not torch.result_type(*bound[:2]).is_floating_point:
        yield (bound[1] != 0).all().item() if isinstance(bound[1], torch.Tensor) else bound[1] != 0, RuntimeError


def _fitting(shapes: list[Any], first_is_fixed: bool = False) -> Demands:
    for index, shape in enumerate(shapes):
        for other in shapes[index + 1 :]:
            for a, b in zip(shape[::-1], other[::-1], strict=False):
                yield (a == b) | (b == 1) | ((a == 1) & (index > 0 or not first_is_fixed)), RuntimeError


def demand(tracer: Tracer, operator: Operator, bound: list[Any]) -> None:
    """Raise the error of an eager run, on the side of a branch where there is one."""
    given = [tracer.lift(x) if isinstance(x, torch.Tensor) else x for x in bound]
    arguments = calls.flattened(given)
    is_dynamic_call = any(map(is_dynamic, [*arguments, *(n for x in arguments for n in getattr(x, "shape", ()))]))
    is_pointwise = "pointwise" in operator.tags or operator.family in ("floor_divide", "where", "masked_fill")
    rule = _RULES.get(operator.family, _broadcast if is_pointwise else None)
    error = unsupported.eager_error(tracer, operator, bound)
    if error and not is_dynamic_call and tracer.flow.is_caught(type(error)):
        raise error
    for holds, kind in rule(tracer, operator, given) if rule and (is_dynamic_call or not error) else ():
        if tracer.flow.is_caught(kind) and not holds:
            raise kind(f"the arguments of {operator.family} do not fit")
    if rule or operator.family in _TOTAL or not is_dynamic_call:
        return
    if error and tracer.scope.is_reached:
        raise tracer.refuse(
            f"{operator.name} fails for the example's sizes, the model catches that, and popgen cannot tell for which "
            "other sizes it fails.",
            "Test the sizes with `if`, in place of catching the error.",
            Fix.HANDLER,
        )
    tracer.unchecked.append(Assumption(f"{operator.name} accepts its arguments", tracer.here(operator.name)))
