"""Recurrent layers, as loops over the steps of a sequence."""

from popgen.api import Tensor, require, rewrite
from popgen.helpers import loop, stacked, with_shape
from popgen.operatorfactory import op

from .building import filled, oriented


def gates(x: Tensor, size: int, count: int) -> list[Tensor]:
    return [op.slice(x, [i * size], [(i + 1) * size], [-1]) for i in range(count)]


def projected(x: Tensor, w: Tensor, r: Tensor, b: Tensor | None, side: int, backwards: bool):
    """The input's share of the gates at each step, then the recurrent weights and their bias."""
    width = w.shape[1]
    bias = op.reshape(filled(0, x.dtype, [2 * width]) if b is None else op.gather(b, side), [2, width])
    inputs = oriented(x, 0, backwards) @ op.transpose(op.gather(w, side), [1, 0]) + op.gather(bias, 0)
    return inputs, op.transpose(op.gather(r, side), [1, 0]), op.gather(bias, 1)


def first_state(initial: Tensor | None, x: Tensor, side: int, hidden_size: int) -> Tensor:
    return filled(0, x.dtype, [x.shape[1], hidden_size]) if initial is None else op.gather(initial, side)


def sides(x: Tensor, lengths: Tensor | None, direction: str) -> list[bool]:
    """For each direction of the layer, whether it runs backwards."""
    require(lengths is None, f"the target has no {x.dtype} recurrent layer over packed sequences.")
    return [False, True] if direction == "bidirectional" else [direction == "reverse"]


def side_outputs(states: list[Tensor], backwards: bool) -> list[Tensor]:
    """From each state at every step."""
    y = op.unsqueeze(oriented(states[0], 0, backwards), [1])
    return [y] + [op.unsqueeze(op.gather(state, -1), [0]) for state in states]


def joined(outputs: list[list[Tensor]]) -> list[Tensor]:
    return [op.concat([side[i] for side in outputs], 0 if i else 1) for i in range(len(outputs[0]))]


def with_one_state(cell, variant, x, w, r, b, lengths, initial, hidden_size, direction):
    outputs = []
    for side, backwards in enumerate(sides(x, lengths, direction)):
        inputs, weights, offset = projected(x, w, r, b, side, backwards)
        h = first_state(initial, x, side, hidden_size)
        for i in loop(x.shape[0]):
            h = with_shape(cell(op.gather(inputs, i), h, weights, offset, hidden_size, variant), h.shape)
            hs = stacked(h)
        outputs.append(side_outputs([hs], backwards))
    return joined(outputs)


def plain_cell(x: Tensor, h: Tensor, weights: Tensor, offset: Tensor, size: int, is_relu: bool) -> Tensor:
    total = x + h @ weights + offset
    return op.relu(total) if is_relu else op.tanh(total)


@rewrite(op.rnn, widen=True)
def rnn(x, w, r, b, lengths, initial, hidden_size, direction, activations):
    kinds = ["Tanh"] if activations is None or not activations else activations
    is_known = kinds[0] in ["Tanh", "Relu"] and kinds.count(kinds[0]) == len(kinds)
    require(is_known, f"the target has no {x.dtype} recurrent layer with {kinds}.")
    return with_one_state(plain_cell, kinds[0] == "Relu", x, w, r, b, lengths, initial, hidden_size, direction)


def gated_cell(x: Tensor, h: Tensor, weights: Tensor, offset: Tensor, size: int, linear_before_reset: bool) -> Tensor:
    given, recalled = gates(x, size, 3), gates(h @ weights + offset, size, 3)
    update, reset = op.sigmoid(given[0] + recalled[0]), op.sigmoid(given[1] + recalled[1])
    memory = reset * recalled[2] if linear_before_reset else gates((reset * h) @ weights + offset, size, 3)[2]
    return (1 - update) * op.tanh(given[2] + memory) + update * h


@rewrite(op.gru, widen=True)
def gru(x, w, r, b, lengths, initial, hidden_size, direction, linear_before_reset):
    return with_one_state(gated_cell, linear_before_reset, x, w, r, b, lengths, initial, hidden_size, direction)


@rewrite(op.lstm, widen=True)
def lstm(x, w, r, b, lengths, initial_h, initial_c, hidden_size, direction):
    outputs = []
    for side, backwards in enumerate(sides(x, lengths, direction)):
        inputs, weights, offset = projected(x, w, r, b, side, backwards)
        h, c = first_state(initial_h, x, side, hidden_size), first_state(initial_c, x, side, hidden_size)
        for i in loop(x.shape[0]):
            entry, output, forget, candidate = gates(op.gather(inputs, i) + h @ weights + offset, hidden_size, 4)
            memory = op.sigmoid(forget) * c + op.sigmoid(entry) * op.tanh(candidate)
            h = with_shape(op.sigmoid(output) * op.tanh(memory), h.shape)
            c = with_shape(memory, c.shape)
            hs = stacked(h)
            cs = stacked(c)
        outputs.append(side_outputs([hs, cs], backwards))
    return joined(outputs)
