"""`grad=` follows autograd through everything that steers it from Python."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import popgen

OUTSIDE = torch.tensor(1.5, requires_grad=True)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x, strength):
        context.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(context, gradient):
        return -context.strength * gradient, None


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(x, scale):
        return x * scale, x > 0

    @staticmethod
    def setup_context(context, inputs, outputs):
        context.save_for_backward(*inputs)

    @staticmethod
    def backward(context, gradient, _):
        x, scale = context.saved_tensors
        return gradient * scale * 3, gradient * x


class Defaulted(Scaled):
    @staticmethod
    def forward(x, scale=OUTSIDE):
        return Scaled.forward(x, scale)


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(context, gradient):
        return gradient * 5


class Nested(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        assert not torch.is_grad_enabled()
        return x, reverse(x, 2.0).sin()

    @staticmethod
    def backward(context, first, second):
        return first * 7 + reverse(second, 3.0)


reverse, defaulted, doubled, nested = Reversed.apply, Defaulted.apply, Doubled.apply, Nested.apply


def function_in_place(x):
    y = x + 1
    return doubled(y) * y


def function_under_no_grad(x):
    with torch.no_grad():
        factor = reverse(x, 0.5)
    return x * factor


def frozen_factor(x):
    with torch.no_grad():
        factor = x * 2
    return x * factor


def unseen_writes(x):
    y = x + 1
    with torch.no_grad():
        y[0].mul_(3)
    y.data[1] = 5
    return y * y


def seen_write(x):
    y = x + 1
    y[0] = y[1] * 2
    return y * y


FUNCTIONS = {
    "detach": lambda x: x * x.detach(),
    "Python numbers": lambda x: x / x.square().sum().item() + x * x[0].tolist()[1] + x * float(x[0, 0]),
    "no_grad": frozen_factor,
    "writes that autograd does not see": unseen_writes,
    "write through a view": seen_write,
    "function bound at import": lambda x: reverse(x, 0.5) * x,
    "function with a broadcast operand": lambda x: Scaled.apply(x, x.sum())[0],
    "function with a default from outside the model": lambda x: defaulted(x)[0] * Defaulted.apply(x)[0],
    "function in place": function_in_place,
    "function under no_grad": function_under_no_grad,
    "function that returns its argument and calls another": lambda x: torch.mul(*nested(x)),
    "function in a checkpoint": lambda x: checkpoint(lambda y: reverse(y, 0.5) * y, x, use_reentrant=True),
    "checkpoint that is not reentrant": lambda x: checkpoint(lambda y: reverse(y, 0.5) * y, x, use_reentrant=False),
    "checkpoint": lambda x: checkpoint(torch.sin, x, use_reentrant=True),
}


@pytest.mark.filterwarnings("ignore:None of the inputs")
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_gradient_is_that_of_autograd(function):
    result = popgen.export(lambda x: function(x).sum(), torch.randn(2, 3), grad=["x"], dynamic_shapes=({0: "n"},))
    x = torch.randn(4, 3, requires_grad=True)
    function(x).sum().backward()
    torch.testing.assert_close(result(x)[1], {"x": x.grad})


class Trained(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.norm = nn.Linear(3, 3), nn.Linear(3, 3), nn.BatchNorm1d(3, affine=False)
        self.second.weight = self.first.weight
        self.first.bias.requires_grad_(False)

    def forward(self, x):
        y = self.second(self.norm(self.first(x)))
        return y.square().mean(), y


def test_gradients_come_between_outputs_and_updates():
    model = Trained()
    result = popgen.export(model, torch.randn(4, 3), grad="parameters", dynamic_shapes=({0: "n"},), verify=True)
    assert result.output_names[2:5] == ["first.weight.grad", "second.bias.grad", "norm.running_mean.updated"]
    assert model.first.weight.grad is None


def test_tied_weight_answers_to_each_of_its_names():
    result = popgen.export(Trained(), torch.randn(4, 3), grad=["second.weight", "x"], verify=True)
    assert result.output_names[2:4] == ["second.weight.grad", "x.grad"]


@pytest.mark.parametrize(
    ("model", "grad", "message"),
    [
        (Trained(), ["first.wieght"], "Did you mean `first.weight`"),
        (nn.Tanh(), "input", "one floating-point"),
        (nn.Tanh(), "parameters", "no parameter"),
    ],
)
def test_bad_requests_are_refused(model, grad, message):
    with pytest.raises(popgen.PopgenError, match=message):
        popgen.export(model, torch.randn(4, 3), grad=grad)


def test_hook_on_a_gradient_is_refused():
    model = Trained()
    model.second.bias.register_hook(torch.neg)
    with pytest.raises(popgen.PopgenError, match=r"`second\.bias` has a hook"):
        popgen.export(model, torch.randn(4, 3), grad="parameters")
