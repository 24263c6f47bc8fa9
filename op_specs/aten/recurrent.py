"""Recurrent layers and their cells. A kind is `lstm`, `gru`, or the activation of a plain layer: `Tanh` or `Relu`."""

from popgen.api import DType, Tensor, expand, spec
from popgen.helpers import assume, clong, loop, stacked, with_shape
from popgen.operatorfactory import op

from .dropout import dropped
from .packing import packed, step_mask, unpacked
from .tensors import permuted, reverse, take_at, take_span


def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return op.gemm(x, weight, bias, transB=True)


def gates(x: Tensor, count: int, axis: int) -> list[Tensor]:
    return op.split(x, [x.shape[axis] // count] * count, axis)


def lstm_step(inputs: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    enter, forget, candidate, show = gates(inputs, 4, 1)
    c = op.sigmoid(forget) * c + op.sigmoid(enter) * op.tanh(candidate)
    return op.sigmoid(show) * op.tanh(c), c


def gru_cell_handler(x, h, w, r, w_bias, r_bias):
    x_reset, x_update, x_new = gates(affine(x, w, w_bias), 3, 1)
    h_reset, h_update, h_new = gates(affine(h, r, r_bias), 3, 1)
    new = op.tanh(x_new + op.sigmoid(x_reset + h_reset) * h_new)
    return (h - new) * op.sigmoid(x_update + h_update) + new


expand("lstm_cell", lambda x, state, w, r, a, b: lstm_step(affine(x, w, a) + affine(state[0], r, b), state[1]))
expand("rnn_tanh_cell", lambda x, h, w, r, a, b: op.tanh(affine(x, w, a) + affine(h, r, b)))
expand("rnn_relu_cell", lambda x, h, w, r, a, b: op.relu(affine(x, w, a) + affine(h, r, b)))


def in_ir_order(weight: Tensor, kind: str) -> Tensor:
    """The IR orders the gates of an LSTM input, output, forget, cell, and those of a GRU update, reset, new."""
    order = [0, 3, 1, 2] if kind == "lstm" else [1, 0, 2] if kind == "gru" else [0]
    parts = gates(weight, len(order), 0)
    return op.concat([parts[i] for i in order], 0)


def of_directions(parameters: list[Tensor], position: int, directions: int, kind: str) -> Tensor:
    """One of a layer's parameters, for all directions."""
    chosen = parameters[position :: len(parameters) // directions]
    return op.concat([op.unsqueeze(in_ir_order(one, kind), [0]) for one in chosen], 0)


def fused_layer(
    kind: str, x: Tensor, state: list[Tensor], parameters: list[Tensor], has_biases: bool, mask: Tensor | None
) -> tuple[Tensor, list[Tensor]]:
    directions = clong(state[0].shape[0])
    w, r = of_directions(parameters, 0, directions, kind), of_directions(parameters, 1, directions, kind)
    b = op.concat([of_directions(parameters, i, directions, kind) for i in [2, 3]], 1) if has_biases else None
    lengths = None if mask is None else op.reduce_sum(op.cast(mask, DType.int32), [0], keepdims=False)
    size, direction = clong(r.shape[2]), "forward" if directions == 1 else "bidirectional"
    if kind == "lstm":
        y, h, c = op.lstm(x, w, r, b, lengths, state[0], state[1], size, direction)
        state = [h, c]
    elif kind == "gru":
        y, h = op.gru(x, w, r, b, lengths, state[0], size, direction, linear_before_reset=True)
        state = [h]
    else:
        y, h = op.rnn(x, w, r, b, lengths, state[0], size, direction, [kind] * directions)
        state = [h]
    if directions == 1:
        return op.squeeze(y, [1]), state
    return op.reshape(op.transpose(y, [0, 2, 1, 3]), x.shape[:2] + [2 * size]), state


def projected_direction(x: Tensor, h: Tensor, c: Tensor, parameters: list[Tensor], mask: Tensor | None) -> list[Tensor]:
    """The outputs and the last state of an LSTM whose `h` is projected, which the IR's operator cannot do."""
    inputs = x @ op.transpose(parameters[0], [1, 0])
    if len(parameters) == 5:
        inputs = inputs + (parameters[2] + parameters[3])
    for t in loop(x.shape[0]):
        shown, next_c = lstm_step(affine(h, parameters[1], take_at(inputs, 0, t)), c)
        next_h = with_shape(affine(shown, parameters[-1], None), h.shape)
        if mask is not None:
            going = op.unsqueeze(take_at(mask, 0, t), [1])
            next_h, next_c = op.where(going, next_h, h), op.where(going, next_c, c)
        h, c = with_shape(next_h, h.shape), with_shape(next_c, c.shape)
        y = stacked(h)
    return [y, h, c]


def projected_layer(
    x: Tensor, state: list[Tensor], parameters: list[Tensor], mask: Tensor | None
) -> tuple[Tensor, list[Tensor]]:
    each = len(parameters) // clong(state[0].shape[0])
    y, h, c = projected_direction(x, take_at(state[0], 0, 0), take_at(state[1], 0, 0), parameters[:each], mask)
    if each == len(parameters):
        return y, [op.unsqueeze(h, [0]), op.unsqueeze(c, [0])]
    first_h, first_c = take_at(state[0], 0, 1), take_at(state[1], 0, 1)
    back = projected_direction(
        reverse(x, [0]), first_h, first_c, parameters[each:], None if mask is None else reverse(mask, [0])
    )
    both = [op.concat([op.unsqueeze(a, [0]), op.unsqueeze(b, [0])], 0) for a, b in zip([h, c], back[1:])]
    return op.concat([y, reverse(back[0], [0])], 2), both


def stack(
    kind: str,
    x: Tensor,
    state: list[Tensor],
    parameters: list[Tensor],
    has_biases: bool,
    layers: int,
    p: float,
    bidirectional: bool,
    mask: Tensor | None,
) -> list[Tensor]:
    """The outputs and the last state of all layers. The axes of `x` and `mask` are time, then batch."""
    directions, each = 2 if bidirectional else 1, len(parameters) // layers
    last = state[:0]
    for layer in range(layers):
        first = [take_span(one, 0, layer * directions, directions) for one in state]
        own = parameters[layer * each : (layer + 1) * each]
        if layer > 0:
            x = dropped(x, x.shape, p)
        if each // directions % 2 == 1:
            x, after = projected_layer(x, first, own, mask)
        else:
            x, after = fused_layer(kind, x, first, own, has_biases, mask)
        last.extend(after)
    return [x] + [op.concat(last[i :: len(state)], 0) for i in range(len(state))]


def over_padded(kind, x, state, parameters, has_biases, layers, p, train, bidirectional, batch_first):
    order = [1, 0, 2] if batch_first else [0, 1, 2]
    assume(x.shape[order[0]] > 0, "a recurrent layer needs at least one step")
    results = stack(
        kind, permuted(x, order), state, parameters, has_biases, layers, p if train else 0.0, bidirectional, None
    )
    return [permuted(results[0], order)] + results[1:]


def over_packed(kind, data, batch_sizes, state, parameters, has_biases, layers, p, train, bidirectional):
    mask = step_mask(batch_sizes, state[0].shape[1])
    results = stack(
        kind, unpacked(data, mask, 0), state, parameters, has_biases, layers, p if train else 0.0, bidirectional, mask
    )
    return [with_shape(packed(results[0], mask), [data.shape[0], results[0].shape[2]])] + results[1:]


@spec("lstm.input")
def lstm(x, state, parameters, has_biases, layers, p, train, bidirectional, batch_first):
    y, h, c = over_padded("lstm", x, state, parameters, has_biases, layers, p, train, bidirectional, batch_first)
    return y, h, c


@spec("lstm.data")
def lstm_packed(data, batch_sizes, state, parameters, has_biases, layers, p, train, bidirectional):
    y, h, c = over_packed("lstm", data, batch_sizes, state, parameters, has_biases, layers, p, train, bidirectional)
    return y, h, c


for name, kind in (("gru", "gru"), ("rnn_tanh", "Tanh"), ("rnn_relu", "Relu")):

    @spec(f"{name}.input")
    def recurrent(x, h, parameters, has_biases, layers, p, train, bidirectional, batch_first):
        y, h = over_padded(kind, x, [h], parameters, has_biases, layers, p, train, bidirectional, batch_first)
        return y, h

    @spec(f"{name}.data")
    def recurrent_packed(data, batch_sizes, h, parameters, has_biases, layers, p, train, bidirectional):
        y, h = over_packed(kind, data, batch_sizes, [h], parameters, has_biases, layers, p, train, bidirectional)
        return y, h
