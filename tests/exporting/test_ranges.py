"""A dynamic size is held to what its `Dim` declares, and to what the model's layers take."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import popgen

LAYERS = {
    "linear": (nn.Linear(4, 2), (3, 4), 1, "n == 4"),
    "linear over sequences": (nn.Linear(4, 2), (2, 3, 4), 2, "n == 4"),
    "flattened": (nn.Sequential(nn.Flatten(), nn.Linear(12, 2)), (2, 3, 4), 2, "3*n == 12"),
    "convolution": (nn.Conv1d(4, 2, 1, groups=2), (2, 4, 3), 1, "n == 4"),
    "transposed convolution": (nn.ConvTranspose1d(4, 2, 1), (2, 4, 3), 1, "n == 4"),
    "batch norm": (nn.BatchNorm1d(4).eval(), (2, 4, 3), 1, "n == 4"),
    "layer norm": (nn.LayerNorm(4), (3, 4), 1, "n == 4"),
    "recurrent": (
        lambda x: torch.gru(
            x, torch.ones(1, 2, 2), [torch.ones(6, 4), torch.ones(6, 2)], False, 1, 0.0, False, False, False
        ),
        (3, 2, 4),
        2,
        "n == 4",
    ),
    "fixed view": (lambda x: x.view(12), (3, 4), 1, "3*n == 12"),
    "joined to a fixed tensor": (lambda x: torch.cat([x, torch.ones(1, 4)]), (3, 4), 1, "n == 4"),
    "fixed pieces": (lambda x: x.split([1, 3], 1), (3, 4), 1, "n == 4"),
}


@pytest.mark.parametrize(("model", "shape", "axis", "condition"), LAYERS.values(), ids=LAYERS)
def test_an_axis_that_a_layer_pins_is_an_assumption(model, shape, axis, condition):
    result = popgen.export(model, torch.ones(shape), dynamic_shapes=({axis: "n"},))
    assert result.assumptions[-1].condition == condition
    with pytest.raises(popgen.PopgenError, match="cannot run"):
        result(torch.ones([6 if index == axis else size for index, size in enumerate(shape)]))


def test_an_automatic_axis_that_a_layer_pins_is_fixed():
    result = popgen.export(nn.Linear(4, 2), torch.ones(3, 4), dynamic_shapes=([Dim.AUTO, Dim.AUTO],))
    assert "input: float32[input_dim_0, 4]" in str(result)
    assert not result.assumptions


@pytest.mark.parametrize(
    ("size", "lengths"),
    [
        (Dim("n"), [9, 10, 1]),
        (Dim("n", min=8, max=9), [9, 8]),
        (2 * Dim("n", max=4) + 1, [9, 8, 1]),
        (Dim.AUTO(max=9), [9, 8, 1]),
    ],
)
def test_verify_stays_in_the_declared_range(size, lengths):
    seen = []

    def model(x):
        seen.extend([] if torch.compiler.is_exporting() else [len(x)])
        return x + 1

    popgen.export(model, torch.ones(9), dynamic_shapes=({0: size},), verify=True)
    assert seen == lengths


def test_a_program_is_checked_against_its_ranges():
    class Branching(nn.Module):
        def forward(self, x):
            return x + 1 if 4 <= x.shape[0] <= 8 else -x

    program = torch.export.export(Branching(), (torch.ones(5),), dynamic_shapes=({0: Dim("n", min=4, max=8)},))
    result = popgen.export(program, dynamic_shapes=({0: "n"},), verify=True)
    assert [one.condition for one in result.assumptions] == ["n >= 4", "n <= 8"]
    assert result(torch.ones(8)).tolist() == [2] * 8
    for length in (3, 9):
        with pytest.raises(popgen.PopgenError, match="cannot run"):
            result(torch.ones(length))
