"""The steps of `torch.ao`'s dynamic recurrent layers. The tracer calls them by these names."""

from popgen.api import DType, Tensor, spec
from popgen.helpers import loop, stacked
from popgen.operatorfactory import op

from ..aten.tensors import take_at
from .levels import dequantised, quantised
from .observed import grid_for_tensor


@spec("popgen::lstm_gates", schema="(Tensor gates, Tensor memory) -> (Tensor, Tensor)")
def lstm_gates(gates: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    enter, forget, candidate, leave = op.split(gates, [memory.shape[-1]] * 4, -1)
    kept = op.sigmoid(forget) * memory + op.sigmoid(enter) * op.tanh(candidate)
    return op.sigmoid(leave) * op.tanh(kept), kept


@spec("popgen::gru_gates", schema="(Tensor of_input, Tensor of_state, Tensor state) -> Tensor")
def gru_gates(of_input: Tensor, of_state: Tensor, state: Tensor) -> Tensor:
    ours, theirs = op.split(of_input, [state.shape[-1]] * 3, -1), op.split(of_state, [state.shape[-1]] * 3, -1)
    reset, update = op.sigmoid(ours[0] + theirs[0]), op.sigmoid(ours[1] + theirs[1])
    candidate = op.tanh(ours[2] + reset * theirs[2])
    return (state - candidate) * update + candidate


def projected(state: Tensor, columns: Tensor, bias: Tensor | None, top: int) -> Tensor:
    """`top` is the highest level of the state's grid, or 0 where the state is not quantised."""
    if top:
        scale, zero = grid_for_tensor(state, 0, top)
        state = dequantised(quantised(state, scale, zero, 0, 255, DType.uint8), scale, zero)
    return state @ columns if bias is None else state @ columns + bias


@spec(
    "popgen::dynamic_recurrence",
    schema="(Tensor inputs, Tensor state, Tensor? memory, Tensor columns, Tensor? bias, int top) "
    "-> (Tensor, Tensor, Tensor)",
)
def dynamic_recurrence(inputs, state, memory, columns, bias, top):
    """An LSTM, or without `memory` a GRU. It gives the state of every step, and the last state and memory."""
    if memory is None:
        for step in loop(inputs.shape[0]):
            state = gru_gates(take_at(inputs, 0, step), projected(state, columns, bias, top), state)
            states = stacked(state)
        return states, state, state
    for step in loop(inputs.shape[0]):
        state, memory = lstm_gates(take_at(inputs, 0, step) + projected(state, columns, bias, top), memory)
        states = stacked(state)
    return states, state, memory
