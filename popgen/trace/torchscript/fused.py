"""The fused kernels that PyTorch's attention layers choose for inference, in plain operators.

A scripted layer takes that path whatever the tracer does, and a traced layer has taken it already.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.nn import functional

ACTS_FOR_THE_MODEL = True


def attention(
    query: Tensor, key: Tensor, value: Tensor, width: int, heads: int, weight: Tensor, bias: Tensor, *rest: Any
) -> tuple[Tensor, Tensor | None]:
    """`aten::_native_multi_head_attention`. A mask hides where it is not 0; of type 1, it has a row for each sample."""
    out_weight, out_bias, mask, need_weights, average, mask_type = rest
    q, k, v = (
        functional.linear(x, w, b).unflatten(-1, (heads, width // heads)).transpose(1, 2)
        for x, w, b in zip((query, key, value), weight.chunk(3), bias.chunk(3), strict=True)
    )
    scores = (q * (width // heads) ** -0.5) @ k.transpose(-1, -2)
    if mask is not None:
        scores = scores.masked_fill((mask[:, None, None] if mask_type == 1 else mask).bool(), float("-inf"))
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, None if not need_weights else weights.mean(1) if average else weights


def encoder_layer(x: Tensor, *arguments: Any) -> Tensor:
    """`aten::_transformer_encoder_layer_fwd`."""
    attending, (use_gelu, norm_first, eps), stored = arguments[:6], arguments[6:9], arguments[9:17]
    mask, mask_type = arguments[17:]

    def attend(y: Tensor) -> Tensor:
        return attention(y, y, y, *attending, mask, False, False, mask_type)[0]

    def feed(y: Tensor) -> Tensor:
        hidden = functional.linear(y, *stored[4:6])
        return functional.linear(functional.gelu(hidden) if use_gelu else hidden.relu(), *stored[6:])

    for step, (weight, bias) in ((attend, stored[:2]), (feed, stored[2:4])):
        if norm_first:
            x = x + step(functional.layer_norm(x, attending[:1], weight, bias, eps))
        else:
            x = functional.layer_norm(x + step(x), attending[:1], weight, bias, eps)
    return x
