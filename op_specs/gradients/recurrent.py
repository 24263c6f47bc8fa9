"""Gradients of the IR's recurrent layers, back through time. The outputs give the gates of all steps at once."""

from popgen.api import DType, Tensor, gradient, require
from popgen.helpers import constant, loop, stacked, with_shape
from popgen.operatorfactory import op

from ..aten.recurrent import gates
from ..aten.tensors import arange, full, reverse, swap_axes, take_at, take_span
from .products import rows


def shifted(first: Tensor, states: Tensor) -> Tensor:
    """The state before each step, from those after."""
    return take_span(op.concat([op.unsqueeze(first, [0]), states], 0), 0, 0, states.shape[0])


def through_hidden(to_y: Tensor, to_h: Tensor, r: Tensor, slopes: Tensor, kept: Tensor, count: int) -> list[Tensor]:
    """The gradient of the state after each step, and that of the first state. `kept` is the share that skips `r`."""
    steps = to_y.shape[0]
    for i in loop(steps):
        t = steps - 1 - i
        total = to_h + take_at(to_y, 0, t)
        to_gates = op.tile(total, [1, count]) * take_at(slopes, 0, t)
        to_h = with_shape(to_gates @ r + total * take_at(kept, 0, t), to_h.shape)
        totals = stacked(total)
    return [op.tile(reverse(totals, [0]), [1, 1, count]), to_h]


def through_cells(
    to_y: Tensor, to_h: Tensor, to_c: Tensor, r: Tensor, inputs: Tensor, first: Tensor, going: Tensor
) -> list[Tensor]:
    """The gradients of an LSTM's gates, and of its first states."""
    steps = to_y.shape[0]
    enter, show, forget, candidate = gates(inputs, 4, 2)
    enter, show = op.sigmoid(enter) * going, op.sigmoid(show) * going
    forget, candidate = op.where(going > 0, op.sigmoid(forget), 1), op.tanh(candidate)
    added, c = enter * candidate, first
    for t in loop(steps):
        c = with_shape(take_at(forget, 0, t) * c + take_at(added, 0, t), first.shape)
        cells = stacked(c)
    shown = op.tanh(cells)
    exposure = show * (1 - shown * shown)
    by_forget = shifted(first, cells) * forget * (1 - forget)
    slopes = op.concat([added * (1 - enter), shown * show * (1 - show), by_forget, enter - added * candidate], 2)
    for i in loop(steps):
        t = steps - 1 - i
        total = to_h + take_at(to_y, 0, t)
        to_cell = to_c + total * take_at(exposure, 0, t)
        to_gates = op.concat([to_cell, total, to_cell, to_cell], 1) * take_at(slopes, 0, t)
        to_h = with_shape(to_gates @ r + total * (1 - take_at(going, 0, t)), to_h.shape)
        to_c = with_shape(to_cell * take_at(forget, 0, t), to_c.shape)
        found = stacked(to_gates)
    return [reverse(found, [0]), to_h, to_c]


def one_direction(
    kind: str,
    to_y: Tensor,
    to_last: list[Tensor],
    y: Tensor,
    x: Tensor,
    weights: list[Tensor],
    first: list[Tensor],
    going: Tensor,
) -> list[Tensor]:
    """The gradients of `x`, the three weights and the first states. `going` is 0 at the steps outside a sequence."""
    w, r, b = weights
    before = shifted(first[0], op.where(going > 0, y, first[0]))
    w_bias, r_bias = gates(b, 2, 0)
    from_x, from_h = x @ swap_axes(w, 0, 1) + w_bias, before @ swap_axes(r, 0, 1) + r_bias
    to_y = to_y * going
    if kind == "lstm":
        found = through_cells(to_y, to_last[0], to_last[1], r, from_x + from_h, first[1], going)
        to_from_x, to_from_h = found[0], found[0]
    elif kind == "gru":
        x_update, x_reset, x_new = gates(from_x, 3, 2)
        h_update, h_reset, h_new = gates(from_h, 3, 2)
        update, reset = op.where(going > 0, op.sigmoid(x_update + h_update), 1), op.sigmoid(x_reset + h_reset)
        new = op.tanh(x_new + reset * h_new)
        by_new = (1 - update) * (1 - new * new)
        by_gates = [(before - new) * update * (1 - update), by_new * h_new * reset * (1 - reset)]
        slopes = op.concat(by_gates + [by_new * reset], 2)
        found = through_hidden(to_y, to_last[0], r, slopes, update, 3)
        to_from_x, to_from_h = found[0] * op.concat(by_gates + [by_new], 2), found[0] * slopes
    else:
        require(kind in ["Tanh", "Relu"], f"the activation {kind} has no gradient rule")
        slopes = (1 - y * y if kind == "Tanh" else op.cast(y > 0, y.dtype)) * going
        found = through_hidden(to_y, to_last[0], r, slopes, 1 - going, 1)
        to_from_x, to_from_h = found[0] * slopes, found[0] * slopes
    to_w = op.gemm(rows(to_from_x), rows(x), transA=True)
    to_r = op.gemm(rows(to_from_h), rows(before), transA=True)
    to_b = op.reduce_sum(op.concat([to_from_x, to_from_h], 2), [0, 1], keepdims=False)
    return [to_from_x @ w, to_w, to_r, to_b] + found[1:]


def layer_gradients(
    kinds: list[str],
    direction: str,
    grads: list[Tensor],
    y: Tensor,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    states: list[Tensor | None],
) -> list[Tensor]:
    """The gradients of `x`, `w`, `r`, `b` and the first `states`. Each direction has its kind."""
    bias = full([w.shape[0], 2 * w.shape[1]], 0, x.dtype) if b is None else b
    first = [full(grads[1].shape, 0, x.dtype) if state is None else state for state in states]
    ends = constant(x.shape[0], DType.int64) if lengths is None else op.unsqueeze(op.cast(lengths, DType.int64), [1])
    going = op.cast(op.unsqueeze(arange(x.shape[0]), [1, 2]) < ends, x.dtype)
    result = first[:0]
    for d in range(2 if direction == "bidirectional" else 1):
        flip = [0] if d == 1 or direction == "reverse" else []
        to_y, own_y = reverse(take_at(grads[0], 1, d), flip), reverse(take_at(y, 1, d), flip)
        to_last, own_first = [take_at(one, 0, d) for one in grads[1:]], [take_at(one, 0, d) for one in first]
        weights = [take_at(one, 0, d) for one in [w, r, bias]]
        found = one_direction(
            kinds[d], to_y, to_last, own_y, reverse(x, flip), weights, own_first, reverse(going, flip)
        )
        to_x, rest = reverse(found[0], flip), [op.unsqueeze(one, [0]) for one in found[1:]]
        if result:
            to_x, rest = result[0] + to_x, [op.concat([one, other], 0) for one, other in zip(result[1:], rest)]
        result = [to_x] + rest
    return result


@gradient(op.rnn)
def rnn_gradient(grads, outputs, x, w, r, b, lengths, h, size, direction, activations):
    kinds = ["Tanh", "Tanh"] if activations is None else activations
    to_x, to_w, to_r, to_b, to_h = layer_gradients(kinds, direction, grads, outputs[0], x, w, r, b, lengths, [h])
    return to_x, to_w, to_r, to_b, None, to_h


@gradient(op.gru)
def gru_gradient(grads, outputs, x, w, r, b, lengths, h, size, direction, linear_before_reset):
    require(linear_before_reset, "only a GRU with `linear_before_reset`, as in PyTorch, has a gradient rule")
    to_x, to_w, to_r, to_b, to_h = layer_gradients(["gru"] * 2, direction, grads, outputs[0], x, w, r, b, lengths, [h])
    return to_x, to_w, to_r, to_b, None, to_h


@gradient(op.lstm)
def lstm_gradient(grads, outputs, x, w, r, b, lengths, h, c, size, direction):
    found = layer_gradients(["lstm"] * 2, direction, grads, outputs[0], x, w, r, b, lengths, [h, c])
    to_x, to_w, to_r, to_b, to_h, to_c = found
    return to_x, to_w, to_r, to_b, None, to_h, to_c
