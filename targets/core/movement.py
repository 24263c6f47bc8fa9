"""Pixel shuffles, and padding that repeats elements."""

from popgen.api import Size, Tensor, rewrite
from popgen.helpers import identical, with_shape
from popgen.operatorfactory import op


def pad_by_gather(x: Tensor, pads: list[Size], mode: str) -> Tensor:
    """As in PyTorch, a negative pad crops before a wrap, but after a reflection."""
    for axis, size in enumerate(x.shape):
        before, after = pads[axis], pads[x.rank + axis]
        if not (identical(before, 0) and identical(after, 0)):
            index = with_shape(op.range(-before, size + after), [size + before + after])
            if mode == "wrap":
                start = max(-before, 0)
                index = op.mod(index - start, size - start - max(-after, 0)) + start
            elif mode == "reflect":
                index = -abs(abs(index) - (size - 1)) + (size - 1)
            else:
                index = op.clip(index, 0, size - 1)
            x = op.gather(x, index, axis)
    return x


@rewrite(op.depth_to_space)
def depth_to_space(x, blocksize, mode):
    batch, channels, height, width = x.shape
    depth = channels // blocksize**2
    if mode == "DCR":
        blocks = op.transpose(op.reshape(x, [batch, blocksize, blocksize, depth, height, width]), [0, 3, 4, 1, 5, 2])
    else:
        blocks = op.transpose(op.reshape(x, [batch, depth, blocksize, blocksize, height, width]), [0, 1, 4, 2, 5, 3])
    return op.reshape(blocks, [batch, depth, height * blocksize, width * blocksize])


@rewrite(op.space_to_depth)
def space_to_depth(x, blocksize):
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = op.transpose(op.reshape(x, [batch, channels, rows, blocksize, columns, blocksize]), [0, 3, 5, 1, 2, 4])
    return op.reshape(blocks, [batch, channels * blocksize**2, rows, columns])
