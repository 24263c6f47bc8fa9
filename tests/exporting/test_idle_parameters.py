"""Training steps in which a branch leaves out a parameter."""

import copy
import warnings

import pytest
import torch

import popgen


class Routed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.shared, self.expert = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3, bias=False)

    def forward(self, x):
        for row in x:
            x = self.expert(self.shared(x)) if row.sum() > 0 else self.shared(x).sin()
        return x.square().mean()


def step_of(model, optimizer):
    return popgen.export_training_step(model, (torch.ones(2, 3),), optimizer=optimizer, dynamic_shapes=({0: "n"},))


def test_an_optimizer_that_would_move_an_unused_parameter_gets_a_warning():
    model = Routed()
    with pytest.warns(UserWarning, match="uses `expert.weight` on one side"):
        step_of(model, torch.optim.Adam(model.parameters()))


def test_plain_sgd_takes_the_steps_of_pytorch_with_no_warning():
    model = Routed()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        step = step_of(model, torch.optim.SGD(model.parameters(), 0.1))
    eager = copy.deepcopy(model)
    optimizer = torch.optim.SGD(eager.parameters(), 0.1)
    for x in (torch.ones(2, 3), -torch.ones(3, 3)):
        step(x)
        optimizer.zero_grad()
        eager(x).backward()
        optimizer.step()
    torch.testing.assert_close(step.state_dict(), dict(eager.state_dict()))
