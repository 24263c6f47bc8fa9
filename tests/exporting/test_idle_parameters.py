"""Training steps in which a branch or a loop leaves out a parameter, against PyTorch's optimizers."""

import copy
from functools import partial

import pytest
import torch
from torch import nn, optim

import popgen

ROWS = ({0: "rows"},)
# The first leaves out what the others use, and the signs of a later one are mixed.
SIGNS = [[-1], [1, 1], [-1, -1, -1], [1], [-1, 1, -1, -1], [1, -1], [-1], [1, 1, -1]]
INPUTS = [torch.tensor(signs)[:, None] * torch.linspace(0.2, 1.5, len(signs) * 3).view(-1, 3) for signs in SIGNS]


class Model(nn.Module):
    def __init__(self, function):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b, self.shared = (nn.Linear(3, 3) for _ in range(3))
        self.function = function

    def forward(self, x):
        return self.shared(self.function(self, x)).square().mean()


def either(m, x):
    return m.a(x) if x.sum() > 0 else m.b(x)


def chooses_among_earlier_results(m, x):
    y, z = m.a(x), m.b(x)
    return y.sin() if len(x) > 1 else z.cos()


def nested(m, x):
    y = m.b(x)
    if len(x) > 1:
        y = m.a(y) if x.sum() > 0 else x * 2
    return y


def may_have_no_round(m, x):
    h = m.b(x[0])
    for row in x[1:]:
        h = m.a(h + row).tanh()
    return h


def forgets_earlier_rounds(m, x):
    h = x[0]
    for row in x:
        h = m.a(h) if row.sum() > 0 else m.b(row)
    return h


def collects(m, x):
    return torch.stack([m.a(row) if row.sum() > 0 else m.b(row) for row in x])


def picks_a_layer(m, x):
    return nn.ModuleList([m.a, m.b])[(x.sum() > 0).long().item()](x)


def gives_an_expert_no_token(m, x):
    """That is no branch, so the expert gets a gradient of zero."""
    return m.b(x) + m.a(x[x.sum(1) > 0]).sum(0)


def writes_rows(m, x):
    y = x.clone()
    for i in range(len(x)):
        if x[i, 0] > 0:
            y[i] = m.a(x[i])
    return y


def agrees(function, make, before=0, **options):
    model = Model(function)
    optimizer = make(model.parameters())

    def eager_step(x):
        optimizer.zero_grad()
        (loss := model(x)).backward()
        if options:
            nn.utils.clip_grad_norm_(model.parameters(), options["max_grad_norm"])
        optimizer.step()
        return loss.detach()

    for x in INPUTS[:before]:
        eager_step(x)
    start = copy.deepcopy(model.state_dict())
    step = popgen.export_training_step(model, (INPUTS[4],), optimizer=optimizer, dynamic_shapes=ROWS, **options)
    for x in INPUTS[before:]:
        torch.testing.assert_close(step(x), eager_step(x), atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(start | step.state_dict(), model.state_dict(), atol=1e-4, rtol=1e-4)
    return step


@pytest.mark.parametrize(
    "function",
    [
        *(either, chooses_among_earlier_results, nested, picks_a_layer, gives_an_expert_no_token),
        *(may_have_no_round, forgets_earlier_rounds, collects, writes_rows),
    ],
)
def test_a_step_skips_the_parameters_that_it_does_not_use(function):
    agrees(function, partial(optim.AdamW, lr=0.05, weight_decay=0.5))


@pytest.mark.parametrize("before", [0, 1, 3])
@pytest.mark.parametrize(
    "make",
    [
        partial(optim.SGD, lr=0.1),
        partial(optim.SGD, lr=0.1, momentum=0.9, dampening=0.5, weight_decay=0.1),
        partial(optim.Adam, lr=0.05, amsgrad=True),
    ],
)
def test_the_state_of_a_skipped_parameter_stands_still(make, before):
    agrees(either, make, before, max_grad_norm=0.5)


def test_only_a_parameter_that_can_be_left_out_counts_its_own_steps():
    counts = [name for name in agrees(either, optim.Adam).state_names if name.startswith("optimizer.step.")]
    assert counts == [f"optimizer.step.{layer}.{part}" for layer in "ab" for part in ("weight", "bias")]
