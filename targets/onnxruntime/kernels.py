"""Gives the kernels their shapes, and attention its lengths."""

from popgen.api import DType, Size, Tensor, rewrite, shape_rule
from popgen.helpers import as_size, assume, constant, note, option
from popgen.operatorfactory import op


@shape_rule("ort_multi_head_attention")
def multi_head_shape(query, key, value):
    return query.shape[:2] + [value.shape[2] if value.rank == 3 else value.shape[1] * value.shape[3]]


@shape_rule("ort_causal_attention", "ort_group_query_attention")
def grouped_shapes(query, key, value, past_key):
    batch, heads, past, features = past_key.shape
    present = [batch, heads, past + query.shape[1], features]
    return query.shape[:2] + [query.shape[2] - (2 * heads * features if key is None else 0)], present, present


@shape_rule("ort_matmul_nbits")
def packed_product_shape(a, levels):
    return a.shape[:-1] + levels.shape[:1]


def at_least(table: Tensor | None, rows: Size) -> Tensor | None:
    """The kernel wants a row for each key, though it reads only those that it is told."""
    return None if table is None else op.pad(table, [0, 0, max(rows - table.shape[0], 0), 0])


def count(mask: Tensor) -> Tensor:
    return op.cast(op.reduce_sum(mask, [1], False), DType.int32)


def last(mask: Tensor, batch: Size, new: Size) -> Tensor:
    return op.reshape(op.slice(mask, [mask.shape[1] - new], [mask.shape[1]], [1]), [batch, new])


def check_padding(flags: Tensor):
    rises = flags > op.slice(op.pad(flags, [0, 1, 0, 0], 1), [0], [flags.shape[1]], [1])
    faults = op.reduce_sum(op.cast(rises, DType.int32), [0, 1], False)
    assume(as_size(faults, True) == 0, "new tokens are padded only on the right, as a shared cache needs")


@rewrite(op.ort_causal_attention, on="any")
def with_lengths(
    q, k, v, past_key, past_value, rows, cos, sin, bias, *_, tokens, padding, num_heads, scale, cap, window, interleaved
):
    """Without `query_seqlens`, the kernel takes a batch only with an empty cache or with one new token."""
    batch, new = q.shape[:2]
    assume(batch > 0 and new > 0, "there is at least one token, as GroupQueryAttention needs")
    if padding is not None:
        check_padding(last(padding, batch, new))
    if not option("assume_finite"):
        note("GroupQueryAttention may give zeros where a score is NaN")
    if tokens is None:
        total = past_key.shape[2] + new
        lengths, fresh = (
            op.expand(constant(total, DType.int32), [batch]),
            op.expand(constant(new, DType.int32), [batch]),
        )
    else:
        total = tokens.shape[1]
        lengths, fresh = count(tokens), count(last(tokens, batch, new))
    return op.ort_group_query_attention(
        q,
        k,
        v,
        past_key,
        past_value,
        lengths - 1,
        constant(total, DType.int32),
        at_least(cos, total),
        at_least(sin, total),
        rows,
        bias,
        query_seqlens=fresh,
        num_heads=num_heads,
        kv_num_heads=past_key.shape[1],
        scale=scale,
        softcap=cap,
        local_window_size=window,
        do_rotary=cos is not None,
        rotary_interleaved=interleaved,
    )
