"""The gradients of whole models."""

import pytest
import torch
from torch import nn

import popgen
from tests.gradients import models


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("build", "training"), [*((build, False) for build in models.BATCHES), (models.resnet, True)])
def test_parameters_get_the_gradients_of_autograd_at_any_batch_size(build, training):
    model, batch = models.WithLoss(build()).train(training), models.BATCHES[build]
    example = batch(2)
    exported = popgen.export(model, example, dynamic_shapes=[{0: "batch"}] * len(example), grad="parameters")
    for size in (1, 3):
        inputs = batch(size)
        loss, found = exported(*inputs)
        model.zero_grad()
        model(*inputs).backward()
        wanted = {name: parameter.grad for name, parameter in model.named_parameters()}
        torch.testing.assert_close((loss, found), (model(*inputs), wanted), rtol=1e-3, atol=1e-5)


def test_backward_pass_drops_what_the_forward_pass_dropped():
    def dropped(x):
        y = nn.functional.dropout(x, 0.5, training=True)
        return y.sum(), y

    exported = popgen.export(dropped, torch.ones(200), grad="x")
    (_, first), found = exported(torch.ones(200))
    assert torch.equal(found["x"], first)
    assert not torch.equal(exported(torch.ones(200))[0][1], first)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.as_strided_scatter(x[0], [3], [1]), "as_strided_scatter"),
        (lambda x: torch.linalg.qr(x, "complete")[0], "complete Q"),
        (lambda x: nn.functional.embedding_bag(torch.tensor([[0, 0]]), x, scale_grad_by_freq=True), "scale_grad_by"),
    ],
)
def test_gradient_that_cannot_match_is_refused_at_its_line(function, message):
    with pytest.raises(popgen.PopgenError, match=rf"(?s)test_models.py:\d+.*{message}"):
        popgen.export(lambda x: function(x).sum(), torch.randn(4, 3), grad="x")
