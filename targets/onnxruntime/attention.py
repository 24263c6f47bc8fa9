"""Fuses attention: into GroupQueryAttention where it is provably causal, and else into MultiHeadAttention."""

from math import sqrt

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import clong, fact, identical, inputs_of, is_constant, made_by, maker, note, numbers, provably, uses
from popgen.operatorfactory import op

from .heads import apart, packed, permuted, side_by_side, unrepeated
from .masks import DEEPEST, band, bias_of, is_all, opened


def misfit(q: Tensor, k: Tensor, v: Tensor) -> str:
    """Why neither kernel takes these, if so."""
    if q.dtype not in [DType.float16, DType.float32]:
        return f"ONNX Runtime has no kernel for {q.dtype}"
    if not all([is_constant(x.shape[1]) and is_constant(x.shape[3]) for x in [q, k, v]]):
        return "its heads are not of a fixed number and size"
    if any([provably(size == 0) for size in q.shape + k.shape + v.shape]):
        return "it has no elements"
    return ""


def appended(x: Tensor, q: Tensor) -> list[Tensor]:
    """The cached keys or values and the new ones, of which there is one for each query; else nothing."""
    if identical(x.shape[2], q.shape[2]):
        return [op.expand(op.cast(0.0, x.dtype), x.shape[:2] + [0, x.shape[3]]), x]
    joined = made_by(x, op.concat)
    if joined is None or len(joined[0]) != 2 or joined[1] not in [2, -2]:
        return []
    return joined[0] if identical(joined[0][1].shape[2], q.shape[2]) else []


def shared_rotation(q: Tensor, k: Tensor) -> list[Tensor]:
    """The query and the key before they were turned alike, then the rows and the tables, if the kernel takes those."""
    ours, theirs = made_by(q, op.ort_rotary_embedding), made_by(k, op.ort_rotary_embedding)
    if ours is None or theirs is None or ours[5] % 16 != 0 or not provably(q.shape[3] % 16 == 0):
        return []
    is_alike = ours[1] is theirs[1] and ours[2] is theirs[2] and ours[3] is theirs[3] and ours[4] == theirs[4]
    return [ours[0], theirs[0], ours[1], ours[2], ours[3]] if is_alike else []


def causal(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float, cap: float, window: int) -> Tensor:
    (past_key, key), (past_value, value) = appended(k, q), appended(v, q)
    turning, rotary = shared_rotation(q, key), made_by(q, op.ort_rotary_embedding)
    rows, cos, sin = turning[2] if turning else None, turning[3] if turning else None, turning[4] if turning else None
    parts = [side_by_side(x) for x in (turning[:2] if turning else [q, key]) + [value]]
    whole = packed(parts[0], parts[1], parts[2])
    is_cached = not identical(k.shape[2], q.shape[2])
    y, _, _ = op.ort_causal_attention(
        query=parts[0] if whole is None else whole,
        key=parts[1] if whole is None else None,
        value=parts[2] if whole is None else None,
        past_key=past_key,
        past_value=past_value,
        position_ids=rows,
        cos=cos,
        sin=sin,
        bias=bias,
        keys=k if is_cached else None,
        values=v if is_cached else None,
        tokens=None,
        padding=None,
        num_heads=q.shape[1],
        scale=scale,
        cap=cap,
        window=window,
        interleaved=rotary is not None and rotary[4],
    )
    return y


def general(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    """Keys and values that come from a cache keep their axis of heads, which saves two copies."""
    if maker(k) == "transpose" or maker(v) == "transpose" or not identical(k.shape, v.shape):
        k, v = side_by_side(k), side_by_side(v)
    return op.ort_multi_head_attention(side_by_side(q), k, v, None, None, bias, q.shape[1], scale)


def why_not_causal(q: Tensor, k: Tensor, v: Tensor) -> str:
    if not identical(k.shape, v.shape):
        return "its keys and values differ in shape"
    if fact("emptied_by_data", q):
        return "the data may leave it no tokens"
    if not provably(q.shape[3] % 8 == 0):
        return f"its heads have {q.shape[3]} features, which is no multiple of 8"
    return "" if appended(k, q) and appended(v, q) else "its keys are not those of a cache and one for each query"


def fused(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, is_causal: bool, scale: float, cap: float, zeroes_closed: bool
) -> Tensor | None:
    """A `cap` of 0 is none. With `zeroes_closed`, a query to which the mask shows no key gives zeros, and not NaN."""
    queries, keys, heads = q.shape[2], k.shape[2], clong(q.shape[1])
    is_banded, window, is_whole = provably(queries == 1) and not is_causal, -1, True
    if mask is not None:
        is_banded, window, is_whole = band(mask, queries, keys)
    if is_causal:
        is_banded = mask is None and identical(queries, keys)
    why = why_not_causal(q, unrepeated(k), unrepeated(v)) if is_banded else "it is not provably causal"
    if why != "" and (is_causal or cap > 0 or q.dtype != DType.float32 or not identical(q.shape[1], k.shape[1])):
        note(f"attention is not fused, since {why}")
        return None
    if why != "" and maker(unrepeated(k)) == "concat":
        note(f"attention copies its cache in each step, since {why}")
    bias, factor = None, None
    if mask is not None and (why != "" or not is_whole):
        shown, is_open = opened(mask, q.dtype)
        bias = bias_of(shown if zeroes_closed else mask, q.dtype, queries, keys)
        factor = is_open if zeroes_closed else None
    if why != "":
        return apart(general(q, k, v, bias, scale), heads, factor)
    return apart(causal(q, unrepeated(k), unrepeated(v), bias, scale, cap, window), heads, factor)


def is_scale(scale: float) -> bool:
    """The kernels read a scale of 0 as "none given", and some find the largest score before they scale."""
    return scale > 1e-30 and scale < 1e30


@rewrite(op.attention, stage="fuse", group="attention")
def attention(q, k, v, mask, is_causal, scale):
    why = misfit(q, k, v)
    if why == "" and scale is not None and not is_scale(scale):
        why = f"its scale is {scale}"
    if why != "":
        note(f"attention is not fused, since {why}")
        return None
    return fused(q, k, v, mask, is_causal, 1 / sqrt(clong(q.shape[3])) if scale is None else scale, 0.0, True)


def unscaled(scores: Tensor) -> tuple[Tensor, float]:
    scale = 1.0
    for _ in range(DEEPEST):
        scaled = made_by(scores, op.mul, op.div)
        if scaled is None or scaled[1].rank != 0 or not is_all(scaled[1], 1e-30, 1e30):
            return scores, scale
        number = numbers(scaled[1])[0]
        scale = scale * number if maker(scores) == "mul" else scale / number
        scores = scaled[0]
    return scores, scale


def uncapped(capped: Tensor) -> tuple[Tensor, float, float]:
    """`scores`, `scale` and `cap`, if `capped` is `cap * tanh(scores * scale / cap)`. The cap is 0 if there is none."""
    scores, outer = unscaled(capped)
    squashed = made_by(scores, op.tanh)
    if squashed is None or not is_scale(outer):
        return scores, outer, 0.0
    scores, inner = unscaled(squashed[0])
    return scores, inner * outer, outer


@rewrite(op.matmul, stage="fuse", group="attention")
def spelled_out_attention(weights, v):
    """`softmax(q @ k.mT * scale + mask) @ v`, with or without a soft cap on the scores."""
    soft = made_by(weights, op.softmax)
    is_near = soft is not None or any([maker(x) == "softmax" for x in inputs_of(weights)])
    if not is_near or weights.rank != v.rank or v.rank not in [3, 4]:
        return None
    if v.rank == 3 or v.dtype != DType.float32:
        why = "it has no axis of heads" if v.rank == 3 else f"it is spelled out in {v.dtype}"
        note(f"attention is not fused, since {why}")
        return None
    if soft is None or soft[1] not in [-1, 3]:
        note("attention is not fused, since its weights are more than a softmax over the keys")
        return None
    if uses(weights) > 1:
        note("attention is not fused, since its weights have another use")
        return None
    masked = made_by(soft[0], op.add)
    scores, scale, cap = uncapped(soft[0] if masked is None else masked[0])
    product = made_by(scores, op.matmul)
    if product is None or not is_scale(scale) or not identical(scores.shape, weights.shape):
        note("attention is not fused, since its scores are more than a scaled product and a bias")
        return None
    q, columns = product
    if q.rank != 4 or columns.rank != 4 or not all([identical(x.shape[:2], scores.shape[:2]) for x in [q, columns, v]]):
        note("attention is not fused, since it broadcasts over the batch or the heads")
        return None
    k = permuted(columns, [0, 1, 3, 2])
    why = misfit(q, k, v)
    if why != "":
        note(f"attention is not fused, since {why}")
        return None
    return fused(q, k, v, None if masked is None else masked[1], False, scale, cap, False)
