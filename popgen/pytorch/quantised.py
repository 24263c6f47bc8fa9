"""The plain tensors inside a quantised one, and inside the packed weights of `torch.ao`."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

LEVEL_TYPES = {torch.quint8: torch.uint8, torch.qint8: torch.int8, torch.qint32: torch.int32}
_OPERATORS: Any = torch.ops.quantized


class Parts(NamedTuple):
    """`scale` and `zero` are numbers, or else vectors along `axis`."""

    levels: Any
    scale: Any
    zero: Any
    axis: int | None = None


def parts_of(tensor: torch.Tensor) -> Parts:
    if tensor.qscheme() == torch.per_tensor_affine:
        return Parts(tensor.int_repr(), tensor.q_scale(), tensor.q_zero_point())
    scale, zero, axis = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points(), tensor.q_per_channel_axis()
    levels = tensor.int_repr()
    if tensor.dtype == torch.quint4x2:
        levels = torch.stack([levels & 15, levels >> 4], -1).flatten()[: tensor.numel()].view(tensor.shape)
    return Parts(levels, scale.float(), zero if zero.is_floating_point() else zero.to(levels.dtype), axis)


def unpacked(packed: Any, kind: str) -> tuple[torch.Tensor, torch.Tensor | None]:
    """The weight and the bias of a layer. `kind` is such as `linear`, `conv2d` or `embedding_bag`."""
    found = getattr(_OPERATORS, f"{kind}_unpack")(packed)
    weight, bias = (found, None) if isinstance(found, torch.Tensor) else found
    # Floats were packed as float16, and come back as float32.
    return weight.half() if weight.is_floating_point() else weight, bias


def conv_settings(packed: Any, rank: int) -> tuple[bool, dict[str, Any]]:
    """Whether a convolution is transposed, and its keywords. One over one axis is packed as one over two."""

    def setting(name: str) -> Any:
        return getattr(_OPERATORS, f"conv{max(rank, 2)}d_{name}")(packed)

    is_transposed = bool(setting("transpose"))
    window = ["stride", "padding", "dilation", *["output_padding"] * is_transposed]
    return is_transposed, {name: setting(name)[-rank:] for name in window} | {"groups": setting("groups")}


def cell_parts(cell: Any) -> tuple[Any, Any, bool]:
    """The two packed products of one direction of a recurrent layer, and whether they keep to 7 bits."""
    _, _, _, flags, (of_input, of_state) = cell.__getstate__()[0]
    return of_input, of_state, bool(flags and flags[0])
