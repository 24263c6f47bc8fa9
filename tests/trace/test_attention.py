"""PyTorch's attention layers give what their fast paths give, wherever an eager run takes those."""

import copy

import pytest
import torch
from torch import nn

import popgen
from tests.trace.checking import operators

pytestmark = pytest.mark.filterwarnings("ignore:.*nested.tensor", "ignore:Support for mismatched")

SIZES = {0: "batch", 1: "length"}
PADDINGS = [
    [[0, 0, 0, 1], [0, 0, 1, 1]],
    [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    [[0, 0, 0, 0, 1], [1, 1, 1, 1, 1]],
    [[1, 0], [1, 1]],
    [[0]],
]


class Calls(nn.Module):
    def __init__(self, layer, call):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x, mask):
        return self.call(self.layer, x, mask)


def layer(kind=nn.TransformerEncoderLayer, **options):
    return kind(4, 2, 8, **{"batch_first": True, "dropout": 0.0} | options)


def encoder(**options):
    return nn.TransformerEncoder(layer(), 2, **options)


def final_norm():
    norm = nn.LayerNorm(4)
    nn.init.normal_(norm.bias)
    return norm


def hooked(module):
    next(one for one in module.modules() if isinstance(one, nn.Linear)).register_forward_hook(lambda *args: None)
    return module


def matches(model, samples, axes=SIZES, **options):
    result = popgen.export(model, samples[0], dynamic_shapes=(SIZES, axes), **options)
    for sample in samples:
        with torch.no_grad():
            torch.testing.assert_close(result(*sample), model(*sample), equal_nan=True, atol=1e-4, rtol=1e-4)
    return result


def padded(floats=False):
    masks = [torch.tensor(rows).bool() for rows in PADDINGS]
    return [(torch.randn(*mask.shape, 4), mask * -2.0 if floats else mask) for mask in masks]


def with_padding(module, x, mask):
    return module(x, src_key_padding_mask=mask)


class Replaced(nn.TransformerEncoderLayer):
    def _ff_block(self, x):
        return x * 3


@pytest.mark.parametrize("floats", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: encoder().eval(),
        lambda: encoder(mask_check=False).eval(),
        lambda: encoder(norm=final_norm()).eval(),
        lambda: encoder(enable_nested_tensor=False).eval(),
        lambda: encoder().train(),
        lambda: hooked(encoder().eval()),
        lambda: layer(norm_first=True, activation=nn.GELU("tanh")).eval(),
        lambda: layer(Replaced).eval(),
        lambda: hooked(layer().eval()),
    ],
)
def test_padding_gives_the_eager_result(make, floats):
    module = make()
    matches(Calls(module, with_padding), padded(floats), training=torch.onnx.TrainingMode.PRESERVE)


def test_what_lies_in_the_padding_is_not_read():
    x, mask = padded()[0]
    matches(Calls(encoder(), with_padding).eval(), [(x.masked_fill(mask[..., None], torch.nan), mask)])


def test_a_disabled_fast_path_is_not_followed():
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        matches(Calls(encoder(), with_padding).eval(), padded(floats=True))
    finally:
        torch.backends.mha.set_fastpath_enabled(True)


def test_gradients_take_the_slow_path():
    model, (x, mask) = Calls(encoder(), lambda *args: with_padding(*args)[..., 0].sum()).eval(), padded()[0]
    loss, gradient = popgen.export(model, (x, mask), grad=["x"])(x, mask)
    want = model(x.requires_grad_(), mask)
    torch.testing.assert_close(
        [loss, gradient["x"] if isinstance(gradient, dict) else gradient],
        [want, *torch.autograd.grad(want, x)],
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("floats", [False, True])
def test_a_mask_of_a_layer_is_read_as_the_fused_kernel_reads_it(floats, is_causal):
    masks = [torch.rand(n, n) < 0.5 for n in (4, 2, 3, 1)]
    masks[0][1] = True
    samples = [(torch.randn(2, len(mask), 4), mask * -0.5 if floats else mask) for mask in masks]
    model = Calls(layer(), lambda module, x, mask: module(x, mask, is_causal=is_causal)).eval()
    matches(model, samples, {0: "length", 1: "length"})


@pytest.mark.parametrize("need_weights", [False, True])
def test_attention_without_keys_gives_nan(need_weights):
    def attend(module, x, mask):
        each_head = torch.ones(x.shape[0] * 2, x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        return module(x, x, x, mask, need_weights, each_head)[0].view(-1)

    matches(Calls(nn.MultiheadAttention(4, 2, batch_first=True), attend).eval(), padded())


@pytest.mark.parametrize(
    "call",
    [
        lambda module, x, _: module(x),
        lambda module, x, _: module(x, nn.Transformer.generate_square_subsequent_mask(x.shape[1])),
        lambda module, x, _: module(x, torch.ones(x.shape[1], x.shape[1]).triu(1).bool(), is_causal=True),
    ],
)
def test_without_padding_the_graph_is_that_of_the_slow_path(call):
    model = Calls(encoder(), call).eval()
    slow = copy.deepcopy(model)
    for one in slow.layer.layers:
        one.activation_relu_or_gelu = 0
    assert operators(matches(model, padded())) == operators(matches(slow, padded()))
