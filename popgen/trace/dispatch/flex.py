"""`flex_attention`, as attention over the whole matrix of scores, which is what eager PyTorch computes too.

PyTorch's own function compiles itself, and takes no gradient on the CPU. So these take its place during a trace.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from popgen.pytorch import optional, private
from popgen.trace.locations import located
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True


class _Gathering(TorchFunctionMode):
    """Indexes by positions, under the four levels of `vmap` that `levels` lists from the outside in.

    PyTorch would take a position for a number, since it has rank 0. Its batching rule for indexing needs fixed sizes.
    """

    def __init__(self, levels: list[int]) -> None:
        self._levels = levels

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__getitem__:
            indices = list(args[1]) if isinstance(args[1], tuple | list) else [args[1]]
            if any(isinstance(x, torch.Tensor) for x in indices) and all(map(_is_position, indices)):
                return self._gathered(args[0], indices)
        return func(*args, **(kwargs or {}))

    def _gathered(self, source: Any, indices: list[Any]) -> Any:
        mapped: set[int] = set()

        def unwrapped(x: Any) -> Any:
            """With a leading axis for each level, of size 1 where it is not mapped."""
            for level in reversed(self._levels):
                x, axis = private.unwrap_batched(x, level)
                mapped.update(() if axis is None else (level,))
                x = x.unsqueeze(0) if axis is None else x.movedim(axis, 0)
            return x

        indices = [x if isinstance(x, torch.Tensor) else torch.full((), x, dtype=torch.int64) for x in indices]
        rank, whole = max(x.dim() for x in indices), unwrapped(source)
        leading = []
        if mapped:
            axes = enumerate(whole.shape[: len(self._levels)])
            leading = [torch.arange(n).reshape([n] + [1] * (len(self._levels) + rank - axis - 1)) for axis, n in axes]
        source = whole if mapped else source
        indices = [unwrapped(x.reshape([1] * (rank - x.dim()) + list(x.shape))) for x in indices]
        result = torch.ops.aten.index(source, [*leading, *indices])
        for level in self._levels:
            result = private.wrap_batched(result, 0, level) if level in mapped else result.squeeze(0)
        return result


def _is_position(index: Any) -> bool:
    if isinstance(index, torch.Tensor):
        return index.dtype in (torch.int32, torch.int64)
    return isinstance(index, int | torch.SymInt) and not isinstance(index, bool)


def _at_each_position(function: Callable[..., Any], sizes: Any, *scores: Any) -> Any:
    """`function` of each score, if there are any, and of its batch, head, query and key."""

    def at_one(*args: Any) -> Any:
        # Where the tracer has made a loop of `vmap`, the positions have no level.
        with _Gathering([level for level in map(private.level_of, args[-4:]) if level > 0]):
            return function(*args)

    at_all: Any = at_one
    for axis in reversed(range(4)):
        at_all = torch.vmap(at_all, (*[0] * len(scores), *(0 if one == axis else None for one in range(4))))
    return at_all(*scores, *map(torch.arange, sizes))


def create_mask(tracer: Tracer, mod_fn: Any, B: Any, H: Any, Q_LEN: Any, KV_LEN: Any, device: Any = None) -> Any:
    sizes = [1 if B is None else B, 1 if H is None else H, Q_LEN, KV_LEN]
    if optional.modifies_scores(mod_fn):
        return ~_at_each_position(mod_fn, sizes, torch.zeros(sizes)).isneginf()
    return _at_each_position(mod_fn, sizes)


def blocks_to_grid(tracer: Tracer, counts: Any, columns: Any, width: Any) -> Any:
    """In each row, 1 at the first `counts` of `columns`."""
    listed = torch.where(torch.arange(columns.shape[-1]) < counts[..., None], columns, width).long()
    return columns.new_zeros([*columns.shape[:-1], width + 1], dtype=torch.int32).scatter(-1, listed, 1)[..., :width]


def _require(condition: Any, message: str) -> None:
    if not (condition.node.expect_true() if isinstance(condition, torch.SymBool) else condition):
        raise ValueError(f"flex_attention: {message}")


def _warn_of_ignored_blocks(tracer: Tracer, mask: Any) -> None:
    """For a mask that was made of blocks alone, eager PyTorch and a compiled kernel give different results."""
    if mask.mask_mod is not optional.flex_module().noop_mask:
        return
    counts = [tracer.known(x) for x in (mask.kv_num_blocks, mask.full_kv_num_blocks) if x is not None]
    keys, width = mask.seq_lengths[1], mask.BLOCK_SIZE[1]
    with private.eagerly():
        if type(keys) is int and all(x is not None for x in counts) and (sum(counts) * width >= keys).all():  # type: ignore[arg-type]
            return
    problem = "this block mask has no `mask_mod`, so the graph attends to every key, as eager PyTorch does."
    advice = "A compiled kernel skips the blocks that are not listed. To leave those out, give it a `mask_mod`."
    warnings.warn(located(tracer.here(), problem, advice), stacklevel=1)


def flex_attention(
    tracer: Tracer,
    query: Any,
    key: Any,
    value: Any,
    score_mod: Any = None,
    block_mask: Any = None,
    scale: Any = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Any = None,
    *,
    return_aux: Any = None,
) -> Any:
    """As in eager PyTorch, only the `mask_mod` of a block mask counts. Its blocks tell a kernel what it may skip."""
    _require(query.dim() == key.dim() == value.dim() == 4, "the query, the key and the value must have rank 4")
    _require(not return_lse or return_aux is None, "pass only one of `return_lse` and `return_aux`")
    heads, shared = query.shape[1], key.shape[1]
    _require(heads % shared == 0 if enable_gqa else heads == shared, "the numbers of heads do not fit")
    if block_mask is not None and optional.has_lengths(block_mask):
        for length, wanted in zip((query.shape[2], key.shape[2]), block_mask.seq_lengths, strict=True):
            _require(length == wanted, "the block mask was made for another length")
        _warn_of_ignored_blocks(tracer, block_mask)
    dtype = query.dtype
    if torch.is_autocast_enabled("cpu") and dtype is not torch.float64:
        dtype = torch.get_autocast_dtype("cpu")
    query, key, value = (x.to(dtype) for x in (query, key, value))
    if enable_gqa:
        key, value = (x.repeat_interleave(heads // shared, 1) for x in (key, value))
    with torch.autocast("cpu", enabled=False):
        wide = torch.promote_types(dtype, torch.float32)
        scale = 1 / torch.sym_sqrt(query.shape[3]) if scale is None else scale
        scores = query.to(wide) @ key.to(wide).mT * scale
        if score_mod is not None:
            scores = _at_each_position(score_mod, scores.shape, scores)
            scores = scores if scores.is_floating_point() else scores.to(wide)
        if block_mask is not None:
            scores = torch.where(_at_each_position(block_mask.mask_mod, scores.shape), scores, -math.inf)
        # A row that is all masked gives zeros, and takes no gradient.
        is_empty = (scores == -math.inf).all(-1, keepdim=True)
        finite = scores.masked_fill(is_empty, 0)
        output = finite.softmax(-1).masked_fill(is_empty, 0).to(dtype) @ value
        lse = None
        if return_lse or (return_aux is not None and return_aux.lse):
            lse = finite.logsumexp(-1).masked_fill(is_empty[..., 0], -math.inf)
    if return_aux is None:
        return (output, lse) if return_lse else output
    largest = scores.detach().amax(-1) if return_aux.max_scores else None
    return output, optional.flex_module().AuxOutput(lse=lse, max_scores=largest)
