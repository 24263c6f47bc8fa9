"""PyTorch's attention layers, with the results of their fast paths.

In eval mode without gradients, these layers call fused kernels, whose results differ from those of their Python code.
A trace always takes the Python code, so each function here asks whether an eager run would not, and makes up for it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from popgen.pytorch import hooks
from popgen.pytorch.private import eagerly
from popgen.trace.constants import Recipe
from popgen.trace.tensor import has_own_handler
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True

_Forward = Callable[..., Any]


def _is_fast(src: Tensor, weights: Iterable[Any]) -> bool:
    """The conditions that all three fast paths have."""
    if not torch.backends.mha.get_fastpath_enabled() or src.dim() != 3 or torch.is_autocast_enabled():
        return False
    tensors = [src, *weights]
    if any(x is None or has_own_handler(type(x)) for x in tensors):
        return False
    return not (torch.is_grad_enabled() and any(x.requires_grad for x in tensors))


def _attention_weights(layer: Any) -> list[Any]:
    return [layer.in_proj_weight, layer.in_proj_bias, layer.out_proj.weight, layer.out_proj.bias]


def _layer_weights(layer: Any) -> Iterable[Any]:
    yield from _attention_weights(layer.self_attn)
    for part in (layer.norm1, layer.norm2, layer.linear1, layer.linear2):
        yield from (part.weight, part.bias)


def _has_fused_shape(attention: Any) -> bool:
    return bool(attention.batch_first and attention.num_heads % 2 == 0 and attention.in_proj_weight is not None)


def _is_built_causal(recipe: Recipe | None) -> bool:
    """Whether a mask was made by `triu(1)` of True or of minus infinity, and so is causal at any size."""

    def call(recipe: Any) -> tuple[str, Any]:
        made_by = getattr(recipe and recipe.function, "args", None)
        return (made_by[0].family, recipe.arguments) if made_by else ("", ())

    def is_boolean(cast: Any) -> bool:
        return any(argument is torch.bool for argument in cast)

    family, arguments = call(recipe)
    # This is how PyTorch turns a mask of flags into one of floats.
    if family == "masked_fill" and arguments[2] == -math.inf and call(arguments[0])[0] == "zeros_like":
        return _is_built_causal(arguments[1])
    is_flags = family == "to" and is_boolean(arguments)
    if is_flags:
        family, arguments = call(arguments[0])
    if family != "triu" or arguments[1] != 1:
        return False
    family, arguments = call(arguments[0])
    if family == "ones":
        return is_flags or is_boolean(arguments)
    return family == "full" and (arguments[1] is True or arguments[1] == -math.inf)


def _inspected(tracer: Tracer, mask: Tensor | None) -> tuple[bool, bool]:
    """Whether both paths are known to read a mask alike, and whether it is known to be causal."""
    if mask is None:
        return True, False
    if (known := tracer.known(mask)) is None:
        is_causal = _is_built_causal(tracer.place(mask).recipe)
        return is_causal, is_causal
    with eagerly():
        hidden = known != 0
        is_binary = known.dtype == torch.bool or torch.equal(hidden, known == -math.inf)
        return is_binary and not hidden.all(-1).any(), torch.equal(hidden, torch.ones_like(hidden).triu(1))


def _flags(mask: Tensor | None) -> Tensor | None:
    """The fused kernels hide each key whose entry in a mask is not 0. They do not add a float mask to the scores."""
    return mask if mask is None or mask.dtype == torch.bool else mask != 0


def _with_nans(result: Tensor, mask: Tensor | None, padding: Tensor | None) -> Tensor:
    """The fused kernels give NaN for a query that has no key left, in any head."""
    hidden = None if padding is None else padding[:, None, None]
    if mask is not None:
        mask = mask.unflatten(0, (result.shape[0], -1)) if mask.dim() == 3 else mask[None, None]
        hidden = mask if hidden is None else hidden | mask
    return result if hidden is None else result.masked_fill(hidden.all(-1, keepdim=True).any(1), math.nan)


def attention(
    tracer: Tracer, forward: _Forward, self: Any, query: Tensor, key: Tensor, value: Tensor,
    key_padding_mask: Any = None, need_weights: bool = True, attn_mask: Any = None, average_attn_weights: bool = True,
    is_causal: bool = False,
) -> Any:  # fmt: skip
    is_fast = (
        query is key is value
        and not (self.training or self.add_zero_attn)
        and _has_fused_shape(self)
        and self.bias_k is self.bias_v is None
        and all(mask is None or mask.dtype == torch.bool for mask in (attn_mask, key_padding_mask))
        and _is_fast(query, _attention_weights(self))
        and query.dtype == self.in_proj_weight.dtype == self.in_proj_bias.dtype
    )
    arguments = (self, query, key, value, key_padding_mask, need_weights, attn_mask, average_attn_weights)
    if not is_fast:
        return forward(*arguments, is_causal)
    is_plain, is_known_causal = _inspected(tracer, attn_mask)
    result, weights = forward(*arguments, is_causal and is_known_causal)
    if not need_weights and not (is_plain and key_padding_mask is None):
        result = _with_nans(result, attn_mask, key_padding_mask)
    return result.contiguous(), weights


def encoder_layer(
    tracer: Tracer, forward: _Forward, self: Any, src: Tensor, src_mask: Any = None, src_key_padding_mask: Any = None,
    is_causal: bool = False,
) -> Any:  # fmt: skip
    mask, padding = src_mask, src_key_padding_mask
    is_fast = (
        not self.training
        and isinstance(self.self_attn, nn.MultiheadAttention)
        and _has_fused_shape(self.self_attn)
        and self.self_attn.in_proj_bias is not None
        and self.activation_relu_or_gelu
        and self.norm1.eps == self.norm2.eps
        and not any(map(hooks.has_forward_hooks, self.modules()))
        and _is_fast(src, _layer_weights(self))
    )
    if not is_fast:
        return forward(self, src, mask, padding, is_causal)
    is_plain, is_known_causal = _inspected(tracer, mask)
    is_plain = is_plain and padding is None
    if not is_plain:
        mask, padding = _flags(mask), _flags(padding)
    result = _fused_layer(tracer, self, src, mask, padding, is_causal and is_known_causal)
    return result if is_plain else _with_nans(result, mask, padding)


def _fused_layer(tracer: Tracer, layer: Any, x: Tensor, mask: Any, padding: Any, is_causal: bool) -> Tensor:
    """The fused kernel reads the weights, and calls none of the modules or methods that a user may replace."""

    def run(name: str, function: _Forward, *args: Any, **kwargs: Any) -> Any:
        outer, tracer.module = tracer.module, f"{tracer.module}.{name}".lstrip(".")
        try:
            return function(getattr(layer, name), *args, **kwargs)
        finally:
            tracer.module = outer

    def norm(name: str, x: Tensor) -> Any:
        return run(name, lambda part: functional.layer_norm(x, part.weight.shape, part.weight, part.bias, part.eps))

    def linear(name: str, x: Tensor) -> Any:
        return run(name, lambda part: functional.linear(x, part.weight, part.bias))

    def attend(part: Any, x: Tensor) -> Tensor:
        x, (weight, bias, *out) = x.transpose(1, 0), _attention_weights(part)
        result, _ = functional.multi_head_attention_forward(
            x, x, x, part.embed_dim, part.num_heads, weight, bias, None, None, False, 0.0, out[0], out[1],
            training=False, key_padding_mask=padding, need_weights=False, attn_mask=mask, is_causal=is_causal,
        )  # fmt: skip
        return result.transpose(1, 0)

    def feed(x: Tensor) -> Any:
        activation: _Forward = functional.gelu if layer.activation_relu_or_gelu == 2 else functional.relu
        return linear("linear2", activation(linear("linear1", x)))

    if layer.norm_first:
        x = x + run("self_attn", attend, norm("norm1", x))
        return x + feed(norm("norm2", x))  # type: ignore[no-any-return]
    x = norm("norm1", x + run("self_attn", attend, x))
    return norm("norm2", x + feed(x))  # type: ignore[no-any-return]


def encoder(
    tracer: Tracer, forward: _Forward, self: Any, src: Tensor, mask: Any = None, src_key_padding_mask: Any = None,
    is_causal: bool | None = None,
) -> Any:  # fmt: skip
    """The fast path cuts the padding off each sequence, and puts zeros in its place before the final norm."""
    padding, first = src_key_padding_mask, self.layers[0]
    may_cut = padding is not None and mask is None and getattr(self, "use_nested_tensor", False)
    if not may_cut or first.training or not _is_fast(src, _layer_weights(first)):
        return forward(self, src, mask, padding, is_causal)
    padded = _flags(padding)
    assert padded is not None
    cut = torch.arange(src.shape[1]) >= (~padded).sum(1, keepdim=True)
    if getattr(self, "mask_check", True):
        # One sequence whose padding is not at its end sends the whole batch down the slow path.
        is_aligned = (cut == padded).all()
        cut = cut & is_aligned
        if padding.is_floating_point():
            padding = padding.masked_fill(cut, -math.inf)
    else:
        padding = cut
    cut = cut[..., None]
    x = src.masked_fill(cut, 0)
    for layer in self.layers:
        x = layer(x, src_mask=None, is_causal=False, src_key_padding_mask=padding)
    x = x.masked_fill(cut, 0)
    return x if self.norm is None else self.norm(x)
