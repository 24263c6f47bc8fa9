"""Padding. A negative amount crops."""

from popgen.api import Scalar, Size, Tensor, expand, require
from popgen.helpers import constant, provably
from popgen.operatorfactory import op


def by_axis(x: Tensor, pad: list[Size]) -> list[Size]:
    """PyTorch lists pairs from the last axis back; the IR lists all beginnings, then all ends."""
    require(len(pad) % 2 == 0 and len(pad) <= 2 * x.rank, "the padding must have a pair for some of the last axes")
    pairs = pad + [0] * (2 * x.rank - len(pad))
    return pairs[::2][::-1] + pairs[1::2][::-1]


def cropped(x: Tensor, pads: list[Size]) -> Tensor:
    """Apply the negative ones among `pads`."""
    axes = [i for i in range(x.rank) if not provably(pads[i] >= 0 and pads[i + x.rank] >= 0)]
    if not axes:
        return x
    return op.slice(x, [max(-pads[i], 0) for i in axes], [x.shape[i] + min(pads[i + x.rank], 0) for i in axes], axes)


def filled(x: Tensor, pad: list[Size], value: Scalar) -> Tensor:
    pads = by_axis(x, pad)
    return cropped(op.pad(x, [max(n, 0) for n in pads], constant(value, x.dtype)), pads)


def extended(x: Tensor, pad: list[Size], mode: str) -> Tensor:
    """`reflect` and `edge` can read what is cropped from the other end, and `wrap` cannot."""
    pads = by_axis(x, pad)
    if mode == "wrap":
        return op.pad(cropped(x, pads), [max(n, 0) for n in pads], mode=mode)
    return cropped(op.pad(x, [max(n, 0) for n in pads], mode=mode), pads)


expand("constant_pad_nd", lambda x, pad, value: filled(x, pad, value))
expand("_pad_circular", lambda x, pad: extended(x, pad, "wrap"))
for count in (1, 2, 3):
    expand(f"reflection_pad{count}d", lambda x, pad: extended(x, pad, "reflect"))
    expand(f"replication_pad{count}d", lambda x, pad: extended(x, pad, "edge"))


def pad_handler(x, pad, mode, value):
    if mode == "constant":
        return filled(x, pad, 0.0 if value is None else value)
    require(mode in ["reflect", "replicate", "circular"], f"`{mode}` is no padding mode")
    return extended(x, pad, "wrap" if mode == "circular" else "edge" if mode == "replicate" else "reflect")
