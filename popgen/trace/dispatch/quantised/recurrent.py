"""The recurrent layers of `quantize_dynamic`, which choose a new grid for their state at every step."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.pytorch.private import eagerly
from popgen.pytorch.quantised import Parts, cell_parts
from popgen.trace.dispatch.quantised.layers import Handler, dynamic_linear
from popgen.trace.dispatch.quantised.tensor import by_spec, floats, held, layer

ACTS_FOR_THE_MODEL = True


_product = partial(dynamic_linear, reduce_range=True)


def _lstm_cell(x: Any, state: Any, of_input: Any, of_state: Any, *biases: Any) -> Any:
    gates = _product(x, of_input) + _product(state[0], of_state)
    return by_spec("popgen::lstm_gates.default", gates, state[1])


def _gru_cell(x: Any, state: Any, of_input: Any, of_state: Any, *biases: Any) -> Any:
    return by_spec("popgen::gru_gates.default", _product(x, of_input), _product(state, of_state), state)


def _plain_cell(function: Callable[[Any], Any], x: Any, state: Any, of_input: Any, of_state: Any, *biases: Any) -> Any:
    return function(_product(x, of_input) + _product(state, of_state))


def _direction(x: Any, states: list[Any], cell: Any) -> tuple[Any, list[Any]]:
    """PyTorch multiplies the inputs of all steps at once, on one grid."""
    of_input, of_state, reduce_range = held(cell, partial(_unpacked, cell))
    weight, bias = layer(of_state, "linear")
    is_integer = isinstance(weight, Parts)
    columns, top = (floats(weight) if is_integer else weight.float()).T, (127 if reduce_range else 255) * is_integer
    inputs, memory = dynamic_linear(x, of_input, reduce_range), states[1] if len(states) > 1 else None
    y, *last = by_spec("popgen::dynamic_recurrence.default", inputs, states[0], memory, columns, bias, top)
    return y, last[: len(states)]


def _unpacked(cell: Any) -> tuple[Any, Any, bool]:
    with eagerly():
        return cell_parts(cell)


def _layers(x: Any, states: list[Any], cells: Any, *settings: Any, **how: Any) -> tuple[Any, ...]:
    if len(settings) != 6 or not isinstance(settings[0], bool):
        raise LoweringError("its input must be a padded tensor, not a `PackedSequence`")
    _, count, dropout, training, is_bidirectional, batch_first = settings
    if dropout and training:
        raise LoweringError("the module is in training mode")
    x = x.transpose(0, 1) if batch_first else x
    finals: list[list[Any]] = []
    for _ in range(count):
        outputs = []
        for is_backward in (False, True)[: 1 + is_bidirectional]:
            at = len(finals)
            y, last = _direction(x.flip(0) if is_backward else x, [state[at] for state in states], cells[at])
            outputs.append(y.flip(0) if is_backward else y)
            finals.append(last)
        x = torch.cat(outputs, -1)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*finals, strict=True))


CELLS: dict[str, Handler] = {
    "quantized_lstm_cell_dynamic": _lstm_cell,
    "quantized_gru_cell_dynamic": _gru_cell,
    "quantized_rnn_tanh_cell_dynamic": partial(_plain_cell, torch.tanh),
    "quantized_rnn_relu_cell_dynamic": partial(_plain_cell, torch.relu),
}
LAYERS: dict[Any, Handler] = {
    torch.ops.aten.quantized_lstm: _layers,
    torch.ops.aten.quantized_gru: lambda x, state, *args: _layers(x, [state], *args),
}
