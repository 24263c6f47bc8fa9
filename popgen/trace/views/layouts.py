"""The strides that eager PyTorch would give a tensor, as far as they can be proved.

Nothing here runs until the model writes through a view or asks for strides. None means "not known" throughout.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from popgen.ir.dtypes import COMPLEX
from popgen.pytorch.operators import Operator
from popgen.pytorch.private import eagerly
from popgen.trace.places import Place, Step
from popgen.trace.sizes.symbols import example_of
from popgen.trace.tracer import Tracer


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CASTS = _names("to type_as")
_DROPOUTS = _names("dropout feature_dropout alpha_dropout feature_alpha_dropout")
_RESOLVING = _names("resolve_conj resolve_neg")
_IDENTITIES = _CASTS | _DROPOUTS | _RESOLVING | _names("contiguous to_dense conj_physical")
_RETURNING_SELF = _IDENTITIES | _names("flatten conj positive real")
_SAME_STRIDES = _IDENTITIES | _names("alias detach conj _conj _neg_view positive")
_PERMUTING = _names("t transpose permute movedim moveaxis swapaxes swapdims numpy_T mT mH matrix_H adjoint")
_MAY_COPY = _names("reshape reshape_as flatten")
_RESHAPING = _MAY_COPY | _names("view view_as unflatten squeeze unsqueeze ravel _unsafe_view")
_CUTTING = _names("split split_with_sizes chunk tensor_split hsplit vsplit dsplit")
_EXPANDING = _names("expand expand_as broadcast_to")

# How an operator lays out a new tensor: always by rows; as its operands are; or by rows where all its operands are.
_BY_ROWS = _MAY_COPY | _names(
    "linear mm bmm addmm baddbmm embedding index_select gather repeat tile ravel layer_norm softmax _softmax "
    "log_softmax new_zeros new_ones new_full new_empty zeros ones full empty eye rand randn randint one_hot"
)
_AS_OPERANDS = _IDENTITIES | _names(
    "clone _to_copy zeros_like ones_like full_like empty_like rand_like randn_like where gelu"
)
_KEEPS_ROWS = _names(
    "cat concat stack matmul sum mean amax amin prod cumsum cumprod pad constant_pad_nd tril triu flip roll "
    "conv1d conv2d conv3d convolution batch_norm group_norm rms_norm max_pool2d avg_pool2d index index_put scatter "
    "scatter_add index_add copy fill masked_fill mvlgamma"
)


class Layout(NamedTuple):
    """`offset` counts elements from the start of `owner`, the tensor that has the memory to itself."""

    strides: list[Any]
    offset: Any
    owner: Place


def _format_order(memory_format: Any, rank: int) -> tuple[int, ...]:
    rows = memory_format in (None, torch.contiguous_format, torch.preserve_format)
    return tuple(range(rank)) if rows else (0, *range(2, rank), 1)


def is_identity(view: Place) -> bool:
    """Whether a view, if it is one, is the very tensor that it was made from."""
    return view.step is not None and view.step.operator.family in _IDENTITIES


def may_copy(operator: Operator) -> bool:
    """Whether an operator that is a view by its schema copies some tensors."""
    return operator.family in _MAY_COPY or operator.family in _IDENTITIES or operator.family == "ravel"


def may_return_self(operator: Operator, argument: Place) -> bool:
    """Whether an operator can return the very object that it was given."""
    if argument.dtype.category == COMPLEX and operator.family in ("conj", "real", "mH", "matrix_H", "adjoint"):
        return False
    if not argument.shape and operator.family in ("mT", "mH", "matrix_H", "adjoint"):
        return True
    return operator.may_be_view or operator.family in _RETURNING_SELF


def is_dense(tracer: Tracer, place: Place, memory_format: Any = None) -> bool | None:
    """As `Tensor.is_contiguous`, where the answer is the same for all sizes above 0."""
    found = layout(tracer, place)
    if found is None:
        return None
    wanted = tracer.dense_strides(place.shape, _format_order(memory_format, len(place.shape)))
    differing = [i for i, size in enumerate(place.shape) if size != 1 and found.strides[i] != wanted[i]]
    if not differing or 0 in place.shape:
        return True
    return False if _fixed([*place.shape, *found.strides]) else None


def density(tracer: Tracer, place: Place, memory_format: Any = None) -> Any:
    """`Tensor.is_contiguous` as a size that is 0 or 1, for any sizes. None where the strides are not known."""
    found, size, rank = layout(tracer, place), tracer.size, len(place.shape)
    needed_rank = {torch.channels_last: 4, torch.channels_last_3d: 5}.get(memory_format, rank)
    if found is None or needed_rank != rank:
        return None if needed_rank == rank else 0
    wanted, dense = tracer.dense_strides(place.shape, _format_order(memory_format, rank)), 1
    for length, stride, other in zip(place.shape, found.strides, wanted, strict=True):
        dense = size("min", dense, size("max", size("equal", length, 1), size("equal", stride, other)))
    for length in place.shape if memory_format in (None, torch.contiguous_format) else ():
        dense = size("max", dense, size("equal", length, 0))
    return dense


def _fixed(sizes: Sequence[Any]) -> bool:
    return all(type(size) is int for size in sizes)


def shares_memory(tracer: Tracer, view: Place) -> bool | None:
    """Whether a place is a view of its parent rather than a copy."""
    assert view.step and view.parent
    operator, arguments, _ = view.step
    family, memory_format = operator.family, operator.argument(arguments, "memory_format")
    if family in ("contiguous", "ravel"):
        return is_dense(tracer, view.parent, memory_format)
    if family in _MAY_COPY:
        found = layout(tracer, view.parent)
        if view.shape == view.parent.shape or (found and _reshaped(tracer, view.parent, found, view.shape) is not None):
            return True
        return False if found and _fixed([*view.parent.shape, *found.strides]) else None
    if family in _CASTS:
        if view.dtype != view.parent.dtype or operator.argument(arguments, "copy"):
            return False
        device = operator.argument(arguments, "device")
        if device is not None and device.type != "cpu":
            return None
        return memory_format in (None, torch.preserve_format) or is_dense(tracer, view.parent, memory_format) or None
    if family in _DROPOUTS:
        return not arguments[2] or arguments[1] == 0
    if family in _RESOLVING:
        return None if is_conjugated(view.parent) else True
    if family in ("to_dense", "conj_physical"):
        return family == "to_dense" or not view.dtype.name.startswith("complex")
    return True if operator.is_view else None


def is_conjugated(place: Place | None) -> bool:
    while place and place.parent and place.step:
        if place.step.operator.family in ("conj", "_conj", "_neg_view", "mH", "matrix_H", "adjoint"):
            return True
        place = place.parent
    return False


def layout(tracer: Tracer, place: Place) -> Layout | None:
    """Derive, without recursion, the layout of a place and of all that it depends on."""
    found: dict[Place, Layout | None] = tracer.layouts
    pending = [place]
    while pending:
        top = pending[-1]
        needed = [other for other in ([top.parent] if top.parent else _sources(top)) if other not in found]
        if top in found:
            pending.pop()
        elif needed:
            pending += needed
        else:
            found[top] = _derived(tracer, top)
    return found[place]


def _sources(place: Place) -> list[Place]:
    return [] if place.step is None or place.step.operator.family in _BY_ROWS else place.sources or []


def _derived(tracer: Tracer, place: Place) -> Layout | None:
    shared = shares_memory(tracer, place) if place.parent else False
    if shared:
        assert place.parent and place.step
        base = tracer.layouts[place.parent]
        return base and _viewed(tracer, place, place.parent, base, place.step)
    if shared is None and place.step and place.step.operator.family not in ("contiguous", "ravel"):
        return None
    order = new_order(tracer, place)
    if order is None:
        return None
    return Layout(tracer.dense_strides(place.shape, order), None if shared is None else 0, place)


def new_order(tracer: Tracer, place: Place) -> tuple[int, ...] | None:
    rank = len(place.shape)
    rows = tuple(range(rank))
    if place.step is None:
        return place.order
    operator, arguments, _ = place.step
    memory_format = operator.argument(arguments, "memory_format")
    if memory_format not in (None, torch.preserve_format):
        return _format_order(memory_format, rank)
    if "strided" in operator.family or "permuted" in operator.family:
        return None
    if operator.family in _BY_ROWS or sum(size != 1 for size in place.shape) < 2:
        return rows
    follows = operator.family in _AS_OPERANDS or ("pointwise" in operator.tags and operator.family not in _KEEPS_ROWS)
    if not follows and operator.family not in _KEEPS_ROWS:
        return None
    orders = []
    for source in [place.parent] if place.parent else _sources(place):
        if (axes := _spanned_axes(tracer, source)) is None:
            return None
        orders.append([axis + rank - len(source.shape) for axis in axes])
    if all(axes == sorted(axes) for axes in orders):
        return rows
    longest = max(orders, key=len)
    agree = all(axes == [axis for axis in longest if axis in axes] for axes in orders)
    ones = [axis for axis in rows if axis not in longest]
    return (*ones, *longest) if follows and agree and all(place.shape[axis] == 1 for axis in ones) else None


def _spanned_axes(tracer: Tracer, place: Place) -> list[int] | None:
    """The axes along which a place has several elements, from the outermost."""
    found = tracer.layouts[place]
    if found is None:
        return None
    axes = [axis for axis, size in enumerate(place.shape) if size != 1 and found.strides[axis] != 0]
    if is_dense(tracer, place):
        return axes
    examples = {axis: example for axis in axes if (example := example_of(found.strides[axis])) is not None}
    return sorted(axes, key=lambda axis: -examples[axis]) if len(set(examples.values())) == len(axes) else None


def _viewed(tracer: Tracer, view: Place, parent: Place, base: Layout, step: Step) -> Layout | None:
    operator, arguments, _ = step
    family, strides, size = operator.family, list(base.strides), tracer.size
    if view.dtype != parent.dtype:
        return None
    if family in _SAME_STRIDES:
        return base
    if family in _CUTTING:
        return base._replace(offset=None)
    if family in _RESHAPING:
        reshaped = _reshaped(tracer, parent, base, view.shape)
        return None if reshaped is None else base._replace(strides=reshaped)
    if family in _PERMUTING:
        with eagerly():
            probe = torch.empty_strided([0] * len(strides), list(range(1, len(strides) + 1)))
            return base._replace(strides=[strides[i - 1] for i in operator.overload(probe, *arguments[1:]).stride()])
    if family in _EXPANDING:
        added = len(view.shape) - len(strides)
        pairs = list(zip(parent.shape, view.shape[added:], strides, strict=True))
        if any(old != new and old != 1 for old, new, _ in pairs):
            return None
        return base._replace(strides=[0] * added + [stride if old == new else 0 for old, new, stride in pairs])
    if family == "as_strided":
        return Layout(tracer.convert(arguments[2]), tracer.convert(arguments[3]), base.owner)
    if family not in ("slice", "narrow", "select", "unbind") or (
        isinstance(arguments[-2], torch.Tensor) and family != "unbind"
    ):
        return None
    axis = arguments[1] % len(strides)
    start = step.position if family == "unbind" else 0 if arguments[2] is None else tracer.convert(arguments[2])
    length, stride = parent.shape[axis], strides[axis]
    start = size("add", start, size("mul", size("less", start, 0), length))
    if family == "slice":
        start = size("min", size("max", start, 0), length)
        strides[axis] = size("mul", stride, tracer.convert(arguments[4]))
    elif family != "narrow":
        del strides[axis]
    offset = None if base.offset is None else size("add", base.offset, size("mul", start, stride))
    return Layout(strides, offset, base.owner)


def _reshaped(tracer: Tracer, parent: Place, base: Layout, shape: Sequence[Any]) -> list[Any] | None:
    """The strides of a view with `shape`. Each run of evenly spaced elements must be split on its own."""
    runs: list[tuple[Any, Any]] = []
    for length, stride in reversed(list(zip(parent.shape, base.strides, strict=True))):
        if length == 1:
            continue
        if runs and stride == tracer.size("mul", *runs[-1]):
            runs[-1] = (tracer.size("mul", runs[-1][0], length), runs[-1][1])
        else:
            runs.append((length, stride))
    runs = runs or [(1, 1)]
    strides, covered = [], 1
    for length in reversed(shape):
        if length != 1 and covered == runs[0][0] and len(runs) > 1:
            runs, covered = runs[1:], 1
        strides.append(tracer.size("mul", covered, runs[0][1]))
        covered = tracer.size("mul", covered, length)
    return strides[::-1] if len(runs) == 1 else None
