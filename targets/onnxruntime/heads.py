"""Moves between the IR's attention, which has an axis of heads, and the kernels, which keep the heads side by side."""

from popgen.api import Tensor
from popgen.helpers import clong, identical, is_weight, made_by, stored, uses
from popgen.operatorfactory import op

from .rotary import features_of

SWAP = [0, 2, 1, 3]


def permuted(x: Tensor, order: list[int]) -> Tensor:
    inner = made_by(x, op.transpose)
    return op.transpose(x, order) if inner is None else op.transpose(inner[0], [inner[1][axis] for axis in order])


def side_by_side(x: Tensor) -> Tensor:
    """From [batch, heads, sequence, features] to [batch, sequence, heads * features]."""
    batch, heads, tokens, features = x.shape
    norm = made_by(x, op.rms_normalization)
    if norm is not None and norm[1].rank == 1 and norm[2] in [-1, 3] and uses(x) <= 3:
        x = op.rms_normalization(permuted(norm[0], SWAP), norm[1], -1, norm[3])
    else:
        x = permuted(x, SWAP)
    flat = made_by(x, op.reshape)
    return op.reshape(x if flat is None else flat[0], [batch, tokens, heads * features])


def apart(y: Tensor, heads: int, factor: Tensor | None) -> Tensor:
    """The way back, times a `factor` that broadcasts to the result."""
    y = op.reshape(y, y.shape[:2] + [heads, y.shape[2] // heads])
    return op.transpose(y if factor is None else y * op.transpose(factor, SWAP), SWAP)


def unrepeated(x: Tensor) -> Tensor:
    """The keys or values before each head was repeated for its group of queries."""
    flat = made_by(x, op.reshape, op.squeeze)
    spread = made_by(x if flat is None else flat[0], op.expand)
    if spread is None:
        return x
    ends = x.shape[:1] + x.shape[2:]
    if flat is None:
        return spread[0] if identical(spread[0].shape, ends[:1] + [1] + ends[1:]) else x
    single = made_by(spread[0], op.unsqueeze)
    if single is None or single[0].rank != 4 or flat[0].rank != 5:
        return x
    source, repeated = single[0].shape, flat[0].shape
    is_in_groups = identical(spread[0].shape, source[:2] + [1] + source[2:])
    is_in_groups = is_in_groups and identical(source, repeated[:2] + repeated[3:])
    return single[0] if is_in_groups and identical(source[:1] + source[2:], ends) else x


def linear(y: Tensor) -> list[Tensor]:
    """The input, the weight and any bias of the linear layer that gives `y`; else nothing."""
    biased = made_by(y, op.add)
    bias: list[Tensor] = []
    if biased is not None and is_weight(biased[1]) and identical(biased[1].shape, y.shape[-1:]):
        y, bias = biased[0], [biased[1]]
    product = made_by(y, op.matmul)
    weight = None if product is None else made_by(product[1], op.transpose)
    if product is None or weight is None or weight[1] != [1, 0] or not is_weight(weight[0]):
        return []
    is_whole = len(bias) == 0 or identical(bias[0].shape, y.shape[-1:])
    return [product[0], weight[0]] + bias if is_whole and uses(weight[0]) == 1 and uses(product[1]) == 1 else []


def packed(q: Tensor, k: Tensor, v: Tensor) -> Tensor | None:
    """All three side by side, where that takes no copy: they are cut from one tensor, or projected from one."""
    wide, narrow = clong(q.shape[2]), clong(k.shape[2])
    parts = [features_of(q, 0, wide, 1), features_of(k, wide, narrow, 1), features_of(v, wide + narrow, narrow, 1)]
    whole = parts[0]
    if whole is not None and all([part is not None and part is whole for part in parts]):
        return whole if identical(whole.shape[2], wide + 2 * narrow) else None
    layers = [linear(q), linear(k), linear(v)]
    first = layers[0]
    if len(first) == 0 or not all([len(layer) == len(first) and layer[0] is first[0] for layer in layers]):
        return None
    y = first[0] @ op.transpose(stored(op.concat([layer[1] for layer in layers], 0)), [1, 0])
    return y if len(first) == 2 else y + stored(op.concat([layer[2] for layer in layers], 0))
