"""Sampling an image at the points of a grid, whose coordinates run from -1 to 1."""

from popgen.api import DType, Size, Tensor, require, spec
from popgen.helpers import wide_type
from popgen.operatorfactory import op

from .tensors import along, arange, full


@spec("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x, grid, mode, padding, align_corners):
    require(0 <= mode <= 2 and 0 <= padding <= 2, "there is no such mode of interpolation or padding")
    require(mode < 2 or x.rank == 4, "bicubic sampling needs an input of four axes")
    require(
        wide_type(x.dtype) == x.dtype, "PyTorch rounds pixel positions to 16 bits, and ONNX does not; sample in float32"
    )
    modes, paddings = ["linear", "nearest", "cubic"], ["zeros", "border", "reflection"]
    if mode == 1 and padding == 2 and not align_corners:
        # PyTorch reflects before it rounds, and ONNX Runtime after, which picks the other pixel at a tie.
        grid, padding = op.where(op.abs(grid) <= 1, grid, op.abs(op.mod(grid - 1, 4) - 2) - 1), 1
    return op.grid_sample(x, grid, modes[mode], paddings[padding], align_corners)


def pixel_centres(n: Size, align_corners: bool, dtype: DType) -> Tensor:
    return op.cast(arange(n) * 2 - (n - 1), dtype) / (max(n - 1, 1) if align_corners else n)


def affine_grid_generator_handler(theta, size, align_corners):
    space, dtype = size[2:], wide_type(theta.dtype)
    count = len(space)
    coordinates = [along(pixel_centres(n, align_corners, dtype), i, count + 1) for i, n in enumerate(space)]
    columns = [op.expand(one, space + [1]) for one in reversed(coordinates)] + [full(space + [1], 1, dtype)]
    matrices = op.unsqueeze(op.transpose(op.cast(theta, dtype), [0, 2, 1]), list(range(1, count)))
    return op.cast(op.concat(columns, -1) @ matrices, theta.dtype)
