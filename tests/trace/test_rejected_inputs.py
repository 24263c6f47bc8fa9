"""Inputs on which a write or a recurrent layer raises an error in PyTorch make the file fail too."""

import pytest
import torch
from torch import nn

import popgen
from popgen.errors import PopgenError
from tests.trace.checking import ROWS, agrees, operators, rows

INDEX = torch.tensor([0, 1, 2])


def written(target, index, value):
    target = target.clone()
    target[index] = value
    return target


# Each with a number of rows that is too small or too large.
CALLS = {
    "an entry past the end": (lambda x: written(x, 2, 1.0), 2),
    "an entry before the start": (lambda x: written(x, -3, 1.0), 2),
    "an entry at a dynamic index": (lambda x: written(torch.ones(4, 2), len(x), 1.0), 4),
    "a longer slice": (lambda x: written(x, slice(0, 3), torch.ones(3, 3)), 1),
    "a longer value under a mask": (lambda x: written(x.T, INDEX > 0, torch.ones(3)), 1),
    "more values than indices": (lambda x: written(torch.ones(4, 3), torch.arange(len(x)), torch.ones(3, 3)), 1),
    "an addition in place": (lambda x: x.clone().add_(torch.ones(3, 3)), 1),
    "expand": (lambda x: torch.ones(3, 3).expand(len(x), 3), 1),
    "slice_scatter": (lambda x: torch.ones(5, 3).slice_scatter(x, 0, 1, 4), 2),
    "diagonal_scatter": (lambda x: torch.ones(3, 3).diagonal_scatter(x[:, 0]), 1),
    "masked_scatter": (lambda x: torch.ones(3).masked_scatter(INDEX >= 0, x[:, 0]), 1),
    "scatter": (lambda x: torch.ones(3).scatter(0, INDEX, x[:, 0]), 1),
    "index_add": (lambda x: torch.ones(4, 3).index_add(0, INDEX, x), 1),
    "group_norm": (lambda x: nn.functional.group_norm(x[None], 3), 4),
    "unique": (lambda x: x.T.unique(dim=0), 0),
    **{kind.__name__: (kind(3, 4), 0) for kind in (nn.GRU, nn.LSTM, nn.RNN)},
}


@pytest.mark.parametrize("name", CALLS)
def test_the_file_fails_where_pytorch_does(name):
    call, count = CALLS[name]
    result = agrees(call, *rows(3), dynamic_shapes=ROWS)
    with pytest.raises((RuntimeError, IndexError)):
        call(*rows(count))
    with pytest.raises(PopgenError):
        result(*rows(count))


def test_an_empty_sequence_is_stopped_whichever_input_gives_its_length():
    gru = nn.GRU(3, 4)
    result = popgen.export(lambda a, b: (a + 1, gru(b)[0]), tuple(rows(2, 2)), dynamic_shapes=ROWS * 2)
    with pytest.raises(PopgenError, match="at least one step"):
        result(*rows(0, 0))


@pytest.mark.parametrize("steps", [range, lambda n: range(1, n), lambda n: reversed(range(n))])
def test_a_write_that_the_count_of_a_loop_keeps_in_range_has_no_check(steps):
    def model(x):
        out = x.clone()
        for t in steps(len(x)):
            out[t] = out.sum(0)
        return out

    result = agrees(model, *rows(4, 0, 1), dynamic_shapes=ROWS)
    assert "loop" in operators(result) and not result.assumptions
    assert not any("message" in node.attributes for node in result.program.graph.walk())


def test_a_loop_that_writes_past_the_end_fails():
    def model(x):
        out = torch.zeros(4, 3)
        for t, row in enumerate(x):
            out[t] = row + out[0]
        return out

    result = agrees(model, *rows(3, 4), dynamic_shapes=ROWS)
    with pytest.raises(PopgenError, match="within the axis"):
        result(*rows(5))
