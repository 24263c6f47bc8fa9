"""Autograd's own state, where a branch or a loop changes it."""

import pytest
import torch
from torch.nn import functional as F

import popgen

ROWS = ({0: "rows"},)
INPUTS = [sign * torch.linspace(0.2, 1.5, count * 3).view(count, 3) for count in (5, 1, 2, 4) for sign in (1, -1)]


def export_with_gradient(function):
    def model(x):
        return function(x).sin().sum()

    return model, popgen.export(model, (INPUTS[0],), dynamic_shapes=ROWS, grad=["x"])


def gradient_agrees(function, inputs=INPUTS):
    model, result = export_with_gradient(function)
    for x in inputs:
        leaf = x.clone().requires_grad_()
        torch.testing.assert_close(result(x)[1]["x"], torch.autograd.grad(model(leaf), leaf)[0])
    return result


class ChoosesFactor(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        if x.sum() > 0:
            ctx.factor = 2.0
        else:
            ctx.factor = 3.0
        return x.clone()

    @staticmethod
    def backward(ctx, seed):
        return seed * ctx.factor


class PadsOddRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.is_padded = False
        if len(x) % 2:
            ctx.is_padded = True
            x = F.pad(x, (0, 0, 0, 1))
        return x * 2

    @staticmethod
    def backward(ctx, seed):
        return seed[:-1] if ctx.is_padded else seed


class SavesOnOneSide(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        if len(x) == 1:
            ctx.is_short = True
            return x * 5
        ctx.is_short = False
        ctx.save_for_backward(x)
        return x.cumsum(0)

    @staticmethod
    def backward(ctx, seed):
        return seed if ctx.is_short else seed * ctx.saved_tensors[0]


class KeepsStates(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.states, ctx.steps, state = [], 0, torch.zeros(3)
        for row in x:
            state = (state + row).tanh()
            ctx.states.append(state)
            ctx.steps += 1
        return state.clone()

    @staticmethod
    def backward(ctx, seed):
        return torch.stack(ctx.states) * seed / ctx.steps


class MarksOneOfTwo(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        rounded = x.round()
        ctx.mark_non_differentiable(rounded)
        return rounded if x.sum() > 0 else x * 2

    @staticmethod
    def backward(ctx, seed):
        return seed * 3


@pytest.mark.parametrize("function", [ChoosesFactor, PadsOddRows, SavesOnOneSide, KeepsStates, MarksOneOfTwo])
def test_backward_reads_what_this_run_of_forward_has_stored(function):
    gradient_agrees(lambda x: function.apply(x).sum(0) + x)


class StopsLongInputs(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, seed):
        return None if len(seed) > 3 else seed


def test_a_backward_that_gives_none_keeps_its_assumption():
    result = gradient_agrees(lambda x: StopsLongInputs.apply(x) + x, [x for x in INPUTS if len(x) > 3])
    with pytest.raises(popgen.PopgenError, match="rows > 3"):
        result(torch.ones(2, 3))
