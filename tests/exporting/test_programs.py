"""An `ExportedProgram` goes through the same tracer."""

import pytest
import torch
from torch import nn

import popgen


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 2)

    def forward(self, x, *, shift):
        with torch.no_grad():
            y = self.layer(x).reshape(x.shape[0] * 2) + shift
        return {"y": torch.cond(y.sum() > 0, lambda y: y * 2, lambda y: y - 1, (y,)), "kept": y[y > 0]}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    model, path = Gated(), tmp_path_factory.mktemp("programs") / "model.pt2"
    shapes = {"x": {0: torch.export.Dim("batch")}, "shift": None}
    torch.export.save(
        torch.export.export(model, (torch.ones(4, 3),), {"shift": torch.ones(1)}, dynamic_shapes=shapes), path
    )
    return model, torch.export.load(path)


def test_program_keeps_its_examples_and_dynamic_sizes(loaded):
    model, program = loaded
    result, x = popgen.export(program, verify=True), torch.randn(7, 3)
    assert result.input_names == ["x", "shift"]
    for shift in (9.0, -9.0):
        want = model.layer(x).flatten() + shift
        got = result(x, shift=torch.tensor([shift]))
        torch.testing.assert_close(got, {"y": want * 2 if shift > 0 else want - 1, "kept": want[want > 0]})


def test_dynamic_sizes_can_be_renamed_but_not_added(loaded):
    assert "x: float32[rows, 3]" in str(popgen.export(loaded[1], dynamic_shapes={"x": {0: "rows"}}))
    with pytest.raises(popgen.PopgenError, match="fixes axis 1 of `x` at 3"):
        popgen.export(loaded[1], dynamic_shapes={"x": {1: "width"}})
