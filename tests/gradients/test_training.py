"""An exported training step follows PyTorch's optimizers."""

import copy
import io

import onnx
import onnxruntime
import pytest
import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW

import popgen
from tests.gradients import models


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


class Regression(nn.Module):
    """It has statistics, and a tied, a frozen and an unused parameter."""

    def __init__(self):
        super().__init__()
        self.first, self.norm, self.second = nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.first.bias.requires_grad_(False)
        self.unused = nn.Parameter(torch.ones(2))

    def forward(self, x):
        y = self.second(self.norm(self.first(x)).tanh())
        return (y - x).square().mean(), y


def eager_step(model, optimizer, *inputs, limit=None):
    optimizer.zero_grad()
    result = model(*inputs)
    (result[0] if isinstance(result, tuple) else result).backward()
    if limit:
        nn.utils.clip_grad_norm_(model.parameters(), limit)
    optimizer.step()
    return result


def exported(model, optimizer, **options):
    example = torch.randn(4, 3, dtype=model.unused.dtype)
    return popgen.export_training_step(model, example, optimizer=optimizer, dynamic_shapes=({0: "n"},), **options)


def assert_same_steps(step, model, optimizer, limit=None):
    first = copy.deepcopy(model.state_dict())
    for size in (4, 7, 5, 6):
        x = torch.randn(size, 3, dtype=model.unused.dtype)
        torch.testing.assert_close(step(x), eager_step(model, optimizer, x, limit=limit), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(first | step.state_dict(), model.state_dict(), rtol=1e-4, atol=1e-5)


OPTIMIZERS = {
    "sgd": lambda ps: SGD(ps, 0.1),
    "momentum": lambda ps: SGD(ps, 0.1, momentum=0.9, dampening=0.3, weight_decay=0.1),
    "nesterov": lambda ps: SGD(ps, 0.01, momentum=0.9, nesterov=True, maximize=True),
    "adam": lambda ps: Adam(ps, 0.1, weight_decay=0.1, amsgrad=True, betas=(0.8, 0.5)),
    "adamw": lambda ps: AdamW(ps, 0.1, weight_decay=0.5, eps=1e-2),
    "groups": lambda ps: AdamW([{"params": ps[:2], "lr": 0.2, "weight_decay": 0}, {"params": ps[3:]}], 0.01),
}


@pytest.mark.parametrize("earlier", [0, 2])
@pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_step_goes_on_from_where_the_optimizer_is(make, earlier):
    model = Regression()
    optimizer = make(list(model.parameters()))
    for _ in range(earlier):
        eager_step(model, optimizer, torch.randn(4, 3))
    assert_same_steps(exported(model, optimizer), model, optimizer)


def test_parameter_that_was_frozen_keeps_its_own_count_of_steps():
    model = Regression().double()
    optimizer = AdamW(model.parameters(), 0.1)
    model.second.bias.requires_grad_(False)
    eager_step(model, optimizer, torch.randn(4, 3).double())
    model.second.bias.requires_grad_(True)
    assert_same_steps(exported(model, optimizer), model, optimizer)


def test_clipping_and_a_new_learning_rate():
    model = Regression()
    optimizer = SGD(model.parameters(), 0.1)
    step = exported(model, optimizer, max_grad_norm=0.2)
    step.set_learning_rate(0.5)
    optimizer.param_groups[0]["lr"] = 0.5
    assert_same_steps(step, model, optimizer, limit=0.2)


def test_saved_step_is_a_checkpoint_that_onnx_runtime_trains_alone():
    model, x, file = Regression(), torch.randn(4, 3), io.BytesIO()
    optimizer = AdamW(model.parameters(), 0.1)
    step = exported(model, optimizer)
    torch.testing.assert_close(step(x), eager_step(model, optimizer, x))
    step.save(file)
    proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto, full_check=True)
    assert [one.domain for one in proto.opset_import] == [""]
    session, state = onnxruntime.InferenceSession(file.getvalue()), {}
    for _ in range(3):
        results = dict(
            zip((one.name for one in proto.graph.output), session.run(None, {"x": x.numpy(), **state}), strict=True)
        )
        state = {name: results[f"{name}.updated"] for name in step.state_names}
        assert results["output_0"] == pytest.approx(eager_step(model, optimizer, x)[0].item(), rel=1e-4)


def test_twenty_adamw_steps_of_gpt2_follow_the_loss_of_pytorch():
    model, batches = models.WithLoss(models.gpt2()).eval(), [models.tokens(4), models.tokens(3)] * 10
    optimizer = AdamW(model.parameters(), 3e-3)
    step = popgen.export_training_step(model, batches[0], optimizer=optimizer, dynamic_shapes=[{0: "batch"}] * 3)
    wanted = [eager_step(model, optimizer, *batch).item() for batch in batches]
    assert wanted[-2] < wanted[0] - 1
    assert [step(*batch).item() for batch in batches] == pytest.approx(wanted, abs=1e-3)


def hooked(model):
    model.first.weight.register_hook(torch.neg)
    return SGD(model.parameters())


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda model: torch.optim.RMSprop(model.parameters()), {}, "not a RMSprop"),
        (lambda model: SGD(Regression().parameters()), {}, "no parameter of the model"),
        (hooked, {}, "has a hook"),
        (lambda model: SGD([model.unused]), {}, "depends on none"),
        (lambda model: SGD(model.parameters()), {"max_grad_norm": -1}, "positive number"),
        (lambda model: SGD(model.parameters()), {"input_names": ["optimizer.lr"]}, "needs the name"),
    ],
)
def test_bad_requests_are_refused(make, options, message):
    model = Regression()
    with pytest.raises(popgen.PopgenError, match=message):
        exported(model, make(model), **options)


class Reading(nn.Linear):
    """It scales its loss by what `read` makes of its state."""

    def __init__(self, read):
        super().__init__(3, 3)
        self.read = read
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))
        self.register_buffer("fixed", torch.tensor(2))

    def forward(self, x):
        self.steps += 1
        return super().forward(x).square().mean() * self.read(self)


@pytest.mark.parametrize(
    "read",
    [
        lambda m: 1 / m.weight.abs().max().item(),
        lambda m: m.bias.tolist()[0],
        lambda m: 1 / m.steps.item(),
        lambda m: int(m.steps) if m.fixed > 1 else 0,
        lambda m: 1 if m.steps < 2 else 3,
        lambda m: 1 if m.weight.sum() > 0 else 3,
    ],
)
def test_number_that_is_read_from_changing_state_is_computed_in_each_step(read):
    model, x = Reading(read), torch.randn(4, 3)
    optimizer = SGD(model.parameters(), 0.1)
    step = popgen.export_training_step(model, (x,), optimizer=optimizer)
    for _ in range(3):
        optimizer.zero_grad()
        loss = model(x)
        torch.testing.assert_close(step(x), loss)
        loss.backward()
        optimizer.step()


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda m: m.bias.requires_grad_(False).sum(), "whether a parameter has a gradient"),
        (lambda m: setattr(m.bias, "requires_grad", False), "whether a parameter has a gradient"),
    ],
)
def test_decision_that_would_hold_for_one_step_only_is_refused(read, message):
    model = Reading(read)
    with pytest.raises(popgen.PopgenError, match=message):
        popgen.export_training_step(model, (torch.randn(4, 3),), optimizer=SGD(model.parameters(), 0.1))


def test_tensors_that_share_memory_have_their_own_gradients_and_cannot_be_trained():
    class Sharing(nn.Linear):
        def __init__(self):
            super().__init__(3, 3)
            self.twin = nn.Parameter(self.bias.data)
            self.register_buffer("start", self.bias.detach())

        def forward(self, x):
            return (super().forward(x) * self.twin * self.start).sum()

    model, x = Sharing(), torch.randn(4, 3)
    gradients = popgen.export(model, (x,), grad="parameters")(x)[1]
    model(x).backward()
    torch.testing.assert_close(gradients, {name: one.grad for name, one in model.named_parameters()})
    with pytest.raises(popgen.PopgenError, match="`bias`, which shares memory with `twin`"):
        popgen.export_training_step(model, (x,), optimizer=SGD(model.parameters(), 0.1))
