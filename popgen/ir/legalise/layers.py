"""Normalisation, attention and recurrent layers in terms of simpler operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from popgen.ir.legalise.terms import Term, product, repeat
from popgen.ir.sizes import maximum


def _standardised(x: Term, axes: list[int], epsilon: float) -> Term:
    centred = x - x.reduce_mean(axes)
    return centred * ((centred * centred).reduce_mean(axes) + epsilon).sqrt().reciprocal()


def _per_channel(vector: Term, like: Term) -> Term:
    return vector.unsqueeze(list(range(1, like.rank - 1)))


def batch_normalization(x: Term, scale: Term, bias: Term, mean: Term, variance: Term, epsilon: float) -> Term:
    return (x - _per_channel(mean, x)) * _per_channel(scale / (variance + epsilon).sqrt(), x) + _per_channel(bias, x)


def instance_normalization(x: Term, scale: Term, bias: Term, epsilon: float) -> Term:
    return _standardised(x, list(range(2, x.rank)), epsilon) * _per_channel(scale, x) + _per_channel(bias, x)


def group_normalization(x: Term, scale: Term, bias: Term, num_groups: int, epsilon: float) -> Term:
    groups = x.reshape([x.shape[0], num_groups, product(x.shape[1:]) // num_groups])
    groups = groups.instance_normalization(x.vector([1] * num_groups), x.vector([0] * num_groups), epsilon)
    return groups.reshape(x.shape) * _per_channel(scale, x) + _per_channel(bias, x)


def layer_normalization(x: Term, scale: Term, bias: Term | None, axis: int, epsilon: float) -> Term:
    y = _standardised(x, list(range(axis % x.rank, x.rank)), epsilon) * scale
    return y if bias is None else y + bias


def rms_normalization(x: Term, scale: Term, axis: int, epsilon: float) -> Term:
    """ONNX Runtime fuses this spelling, with a float32 `epsilon`."""
    axes = list(range(axis % x.rank - x.rank, 0))
    if x.dtype is DType.float64:
        return x * ((x * x).reduce_mean(axes) + epsilon).sqrt().reciprocal() * scale
    return x / (x.pow(2).reduce_mean(axes) + epsilon).sqrt() * scale


def gemm(a: Term, b: Term, c: Term | None, alpha: float, beta: float, **flags: bool) -> Term:
    a, b = (x.transpose([1, 0]) if flags[name] else x for x, name in ((a, "transA"), (b, "transB")))
    y = a @ b if alpha == 1 else a @ b * alpha
    return y if c is None or beta == 0 else y + (c if beta == 1 else c * beta)


def attention(q: Term, k: Term, v: Term, mask: Term | None, is_causal: bool, scale: float | None) -> Term:
    batch, heads, queries, features = q.shape

    def for_each_head(x: Term) -> Term:
        if x.shape[1] in (1, heads):
            return x
        return x.unsqueeze([2]).expand([heads // x.shape[1], 1, 1]).reshape([batch, heads, *x.shape[2:]])

    scores = q @ for_each_head(k).transpose([0, 1, 3, 2])
    # Without features the scores are 0, and must stay so.
    scores = scores / Term(q.ir, q.ir.tensor(maximum(features, 1), q.dtype)).sqrt() if scale is None else scores * scale
    if mask is not None and mask.dtype is DType.bool:
        mask = mask.where(q.filled(0), -math.inf)
    bias = q.filled(-math.inf, [queries, k.shape[2]]).trilu(1) if is_causal else None
    if mask is not None:
        bias = mask.cast(q.dtype) if bias is None else mask.cast(q.dtype) + bias
    y = (scores if bias is None else scores + bias).softmax(-1) @ for_each_head(v)
    if mask is None or bias is None:
        return y
    # Closed rows follow from the mask alone, so all layers share that work, and only the small result is mended.
    closed = bias.equal(-math.inf)
    return (closed.reduce_min([-1]) if closed.rank else closed).where(0, y)


# Gives the next state from a step's projected input, the recurrent weights, their bias, and the state.
_Cell = Callable[[Term, Term, Term, list[Term]], list[Term]]


def _recurrent(
    cell: _Cell, tensors: Sequence[Term | None], states: int, hidden_size: int, direction: str
) -> list[Term]:
    x, w, r, b, lengths, *initial = tensors
    assert x is not None and w is not None and r is not None
    if lengths is not None:
        raise LoweringError(f"ONNX Runtime has no {x.dtype} kernel for a recurrent layer over packed sequences.")
    (steps, batch, _), width = x.shape, w.shape[1]

    def run(side: int, backwards: bool) -> list[Term]:
        def oriented(sequence: Term) -> Term:
            return sequence.slice([-1], [-(2**63)], [0], [-1]) if backwards else sequence

        bias = (x.filled(0, [2 * width]) if b is None else b.gather(side)).reshape([2, width])
        inputs = oriented(x) @ w.gather(side).transpose([1, 0]) + bias.gather(0)
        weights, offset = r.gather(side).transpose([1, 0]), bias.gather(1)
        first = [x.filled(0, [batch, hidden_size]) if one is None else one.gather(side) for one in initial[:states]]
        stacks = repeat(steps, first, lambda i, state: cell(inputs.gather(i), weights, offset, state), stack=True)
        return [oriented(stacks[0]).unsqueeze([1]), *(stack.gather(-1).unsqueeze([0]) for stack in stacks)]

    sides = [run(0, False), run(1, True)] if direction == "bidirectional" else [run(0, direction == "reverse")]
    return [one.joined(*others, axis=int(i == 0)) for i, (one, *others) in enumerate(zip(*sides, strict=True))]


def _gates(x: Term, size: int, count: int) -> list[Term]:
    return [x.slice([i * size], [(i + 1) * size], [-1]) for i in range(count)]


def rnn(*tensors: Term | None, hidden_size: int, direction: str, activations: list[str] | None) -> list[Term]:
    kinds = set(activations or ["Tanh"])
    if kinds not in ({"Tanh"}, {"Relu"}):
        raise LoweringError(f"ONNX Runtime has no float64 kernel for a recurrent layer with {activations}.")

    def cell(x: Term, weights: Term, offset: Term, state: list[Term]) -> list[Term]:
        total = x + state[0] @ weights + offset
        return [total.relu() if "Relu" in kinds else total.tanh()]

    return _recurrent(cell, tensors, 1, hidden_size, direction)


def gru(*tensors: Term | None, hidden_size: int, direction: str, linear_before_reset: bool) -> list[Term]:
    def cell(x: Term, weights: Term, offset: Term, state: list[Term]) -> list[Term]:
        given, recalled = _gates(x, hidden_size, 3), _gates(state[0] @ weights + offset, hidden_size, 3)
        update, reset = (given[0] + recalled[0]).sigmoid(), (given[1] + recalled[1]).sigmoid()
        if linear_before_reset:
            memory = reset * recalled[2]
        else:
            memory = _gates((reset * state[0]) @ weights + offset, hidden_size, 3)[2]
        return [(1 - update) * (given[2] + memory).tanh() + update * state[0]]

    return _recurrent(cell, tensors, 1, hidden_size, direction)


def lstm(*tensors: Term | None, hidden_size: int, direction: str) -> list[Term]:
    def cell(x: Term, weights: Term, offset: Term, state: list[Term]) -> list[Term]:
        entry, output, forget, candidate = _gates(x + state[0] @ weights + offset, hidden_size, 4)
        memory = forget.sigmoid() * state[1] + entry.sigmoid() * candidate.tanh()
        return [output.sigmoid() * memory.tanh(), memory]

    return _recurrent(cell, tensors, 2, hidden_size, direction)
