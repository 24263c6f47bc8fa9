"""The operators of PT2E and of torchao give PyTorch's levels and grids."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torchao.quantization  # noqa: F401

from tests.specs.comparison import check

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

decomposed, affine = torch.ops.quantized_decomposed, torch.ops.torchao
SCALES, ZEROS = torch.tensor([0.1, 0.37, 0.02, 0.05]), torch.tensor([0, 3, 7, 1])
TIES = (torch.arange(-600, 600) / 200).view(-1, 4)
ROWS = [{0: "rows"}]


@pytest.mark.parametrize("opset", [17, 21])
@pytest.mark.parametrize(
    "grid",
    [(-128, 127, torch.int8), (0, 127, torch.uint8), (-30, 30000, torch.int16), (-(2**31), 2**31 - 1, torch.int32)],
    ids=lambda grid: str(grid[2]),
)
def test_levels_are_those_of_pytorch_even_at_ties(grid, opset):
    def function(x):
        by_numbers = decomposed.quantize_per_tensor(x, 0.1, 3, *grid)
        by_tensors = decomposed.quantize_per_tensor.tensor(x, SCALES[2:3], ZEROS[2:3], *grid)
        by_channel = decomposed.quantize_per_channel(x, SCALES, ZEROS, 1, *grid)
        return (
            (by_numbers, by_tensors, by_channel),
            decomposed.dequantize_per_tensor(by_numbers, 0.1, 3, *grid),
            decomposed.dequantize_per_tensor(by_numbers, 0.1, 0, *grid),
            decomposed.dequantize_per_tensor.tensor(by_tensors, SCALES[2:3], ZEROS[2:3], *grid),
            decomposed.dequantize_per_channel(by_channel, SCALES.double(), ZEROS, 1, *grid),
            decomposed.dequantize_per_channel(by_channel, SCALES, ZEROS / 2, 1, *grid),
            decomposed.dequantize_per_channel(by_channel, SCALES, None, 1, *grid),
            decomposed.fake_quant_per_channel(x, SCALES, ZEROS, 1, -20, 20),
        )

    check(function, TIES, others=[[9 * TIES[:7]], [TIES[:0]]], dynamic=ROWS, tolerance=1e-6, opset_version=opset)


@pytest.mark.parametrize("grid", [(-128, 127, 1e-4, torch.int8), (0, 127, 1e-4, torch.uint8)], ids=["int8", "uint8"])
def test_grids_are_chosen_as_pytorch_does(grid):
    def function(x):
        return (
            decomposed.choose_qparams.tensor(x, *grid),
            decomposed.choose_qparams_symmetric.tensor(x, *grid),
            decomposed.choose_qparams_per_token(x, torch.int8),
            decomposed.choose_qparams_per_token_asymmetric(x, torch.int8),
        )

    x = torch.randn(5, 8)
    check(function, x, others=[[x.abs()], [-x.abs()], [x * 0], [x[:1] * 1e-5]], dynamic=ROWS, tolerance=1e-7)


@pytest.mark.parametrize("opset", [20, 21])
def test_tokens_and_groups_have_their_own_grids(opset):
    scales, zeros, grid = torch.rand(6, 2) / 9 + 0.01, torch.randint(-3, 3, (6, 2)), (-8, 7, torch.int8)

    def function(x):
        tokens = decomposed.quantize_per_token(x, scales[:, :1], zeros[:, :1], *grid)
        groups = decomposed.quantize_per_channel_group(x, scales, zeros, *grid, 4)
        floats = [
            decomposed.dequantize_per_channel_group(groups, scales, zero, *grid, 4, torch.float32)
            for zero in (zeros, zeros / 2, None)
        ]
        return (
            tokens,
            groups,
            floats,
            decomposed.dequantize_per_token(tokens, scales[:, :1], zeros[:, :1], *grid, x.dtype),
        )

    check(function, torch.randn(6, 8), tolerance=1e-6, opset_version=opset)


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("mapping", ["SYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR", "ASYMMETRIC"])
def test_torchao_s_blocks_have_any_shape(mapping, keepdim):
    def rounded(x, block):
        grid = affine.choose_qparams_affine(x, mapping, block, torch.int8, -8, 7, None, None, torch.int32, keepdim)
        levels = affine.quantize_affine(x, block, *grid, torch.int8, -8, 7)
        return grid, levels, affine.dequantize_affine(levels, block, *grid, torch.int8, -8, 7, torch.float32)

    def function(x):
        blocks = [(1, 1, 8), (1, 1, 4), (1, 2, 4), (1, 6, 8), (1, 3, 1), (len(x), 6, 8), (len(x), 1, 8)]
        return [rounded(x, block) for block in blocks]

    check(function, torch.randn(3, 6, 8), tolerance=1e-6)


def test_integer_products_are_exact():
    b = torch.tensor([[127, -128, 5]] * 64, dtype=torch.int8)
    a = torch.tensor([[127] * 64, [-128] * 64], dtype=torch.int8)
    check(lambda a: torch._int_mm(a, b), a, others=[[a[:1]], [a[:0]]], dynamic=ROWS)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(("low", "high", "symmetric"), [(0, 255, False), (0, 127, False), (-128, 127, True)])
def test_an_observer_follows_the_range(low, high, symmetric, per_channel):
    def function(x, least, most):
        on, state = torch.tensor([1]), [least.clone(), most.clone(), least * 0, torch.zeros(len(least)).int()]
        y = torch.fused_moving_avg_obs_fake_quant(x, on, on, *state, 0.3, low, high, 0, per_channel, symmetric)
        return y, state

    x, ends = torch.randn(3, 9), torch.rand(3 if per_channel else 1)
    others = [[x, ends * torch.inf, -ends * torch.inf], [x.abs(), ends, ends + 1], [x * 0, ends * 0, ends * 0]]
    check(function, x, -ends, ends * 2, others=[*others, [x / 1e4, -ends / 1e4, ends / 1e3]], tolerance=1e-6)
