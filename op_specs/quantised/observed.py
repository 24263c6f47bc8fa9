"""The steps of `torch.ao`'s kernels that have no operator of their own. The tracer calls them by these names."""

from popgen.api import DType, Tensor, spec
from popgen.operatorfactory import op

from .levels import extremes, single

SMALLEST_SCALE = 6.100000246078707e-05  # 6.1e-5 as a float32.


def double(x: Tensor) -> Tensor:
    return op.cast(x, DType.float64)


@spec(
    "popgen::grid_for_range",
    schema="(Tensor least, Tensor most, int quant_min, int quant_max, bool symmetric) -> (Tensor, Tensor)",
)
def grid_for_range(least: Tensor, most: Tensor, low: int, high: int, symmetric: bool) -> tuple[Tensor, Tensor]:
    """The scales and the zero points that PyTorch's `ChooseQuantizationParams` gives for these ends."""
    below, above = op.min(least, 0), op.max(most, 0)
    if symmetric:
        half = (high - low) // 2
        step = op.max(below / (-half - 1), above / half)
        below = op.where((least < 0) & (most > 0), step * (-half - 1), below)
        above = op.where((least < 0) & (most > 0), step * half, above)
    exact = (double(above) - double(below)) / (high - low)
    exact = op.where(op.is_inf(op.reciprocal(single(exact))), 0.1, exact)
    # A range that is too small is stretched, so the zero point is that of the exact scale.
    start, end = double(below) / exact, double(above) / exact
    zero = op.where(abs(low) + start < abs(high) - end, low - start, high - end)
    if symmetric:
        zero = op.where((least < 0) & (most > 0), (low + high) / 2, zero)
    return single(op.max(exact, SMALLEST_SCALE)), op.cast(op.round(op.clip(zero, low, high)), DType.int32)


@spec("popgen::grid_for_tensor", schema="(Tensor x, int quant_min, int quant_max) -> (Tensor, Tensor)")
def grid_for_tensor(x: Tensor, low: int, high: int) -> tuple[Tensor, Tensor]:
    least, most = extremes(x, list(range(x.rank)), False)
    return grid_for_range(least, most, low, high, False)
