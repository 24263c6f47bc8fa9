"""Recurrent layers, their cells, and packed sequences."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tests.specs.comparison import check, exported

LAYERS = {
    "lstm": nn.LSTM,
    "projected": partial(nn.LSTM, proj_size=2),
    "gru": nn.GRU,
    "tanh": nn.RNN,
    "relu": partial(nn.RNN, nonlinearity="relu"),
}

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


@pytest.mark.parametrize(
    "options",
    [{"bias": False}, {"num_layers": 2, "bidirectional": True, "batch_first": True}, {"dtype": torch.float64}],
    ids=["no_bias", "deep", "float64"],
)
@pytest.mark.parametrize("name", LAYERS)
def test_layers_follow_the_batch_and_the_length(name, options):
    first, *others = ([torch.randn(*shape, 3, dtype=options.get("dtype"))] for shape in ((2, 5), (1, 1), (7, 3)))
    check(LAYERS[name](3, 4, **options), *first, others=others, dynamic=[{0: "m", 1: "n"}])


def test_a_first_state_is_used():
    lstm, gru = nn.LSTM(3, 4, 2, bidirectional=True), nn.GRU(3, 4, 4)
    check(lambda x, h, c: (lstm(x, (h, c)), gru(x, h)), torch.randn(5, 2, 3), *torch.randn(2, 4, 2, 4))


@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell, nn.RNNCell, partial(nn.RNNCell, nonlinearity="relu")])
@pytest.mark.parametrize("bias", [False, True])
def test_cells(cell, bias):
    step = cell(3, 4, bias)
    check(lambda x: step(-x, step(x)), torch.randn(2, 3), others=[[torch.randn(5, 3)]], dynamic=[{0: "n"}])


@pytest.mark.parametrize("name", LAYERS)
def test_packed_sequences_take_their_lengths_in_the_run(name):
    layer = LAYERS[name](3, 4, num_layers=2, bidirectional=True)

    def tag(x, lengths):
        steps, state = layer(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
        return pad_packed_sequence(steps, padding_value=-1), pad_packed_sequence(steps, True, total_length=9), state

    first, other = [torch.randn(3, 5, 3), torch.tensor([2, 5, 3])], [torch.randn(4, 7, 3), torch.tensor([1, 6, 4, 2])]
    check(tag, *first, others=[other], dynamic=[{0: "batch", 1: "time"}, {0: "batch"}])


def test_lengths_that_are_not_sorted_fail_the_run():
    x = torch.randn(4, 2, 3)
    run = exported(lambda x, lengths: pack_padded_sequence(x, lengths).data, x, torch.tensor([3, 2]))
    assert run(x, torch.tensor([3, 2]))[0].shape == (5, 3)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(x, torch.tensor([2, 3]))


def test_training_drops_between_layers_only():
    x = torch.randn(5, 2, 3)
    check(nn.GRU(3, 4, 2, dropout=1.0), x)
    run = exported(nn.GRU(3, 16, 2, dropout=0.5), x)
    (y, h), (again, h_again) = run(x), run(x)
    assert torch.equal(h[0], h_again[0])
    assert not torch.equal(y, again)
