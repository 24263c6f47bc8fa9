"""The loss of connectionist temporal classification, by the forward algorithm."""

from math import inf

from popgen.api import DType, Tensor, expand, spec
from popgen.helpers import as_size, constant, loop, reduction
from popgen.operatorfactory import op

from .tensors import arange, flat, take_at, take_span

# Stands for the logarithm of 0. Minus infinity would make every derivative NaN.
IMPOSSIBLE = -1e30


def log_sum(terms: list[Tensor]) -> Tensor:
    return op.reduce_log_sum_exp(op.concat([op.unsqueeze(term, [0]) for term in terms], 0), [0], keepdims=False)


def shifted(rows: Tensor, by: int, fill: Tensor) -> Tensor:
    return take_span(op.pad(rows, [0, by, 0, 0], fill), 1, 0, rows.shape[1])


def state_labels(targets: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """Each target with a blank before, between and after its labels. The targets are padded rows, or concatenated."""
    longest = as_size(op.reduce_max(lengths, [0], keepdims=False), natural=True)
    state = arange(2 * longest + 1)
    starts = (
        op.cum_sum(lengths, 0, exclusive=True) if targets.rank == 1 else arange(targets.shape[0]) * targets.shape[1]
    )
    is_label = (op.mod(state, 2) == 1) & (state / 2 < op.unsqueeze(lengths, [1]))
    labels = op.pad(flat(op.cast(targets, DType.int64)), [1, 0], constant(blank, DType.int64))
    return op.gather(labels, op.where(is_label, op.unsqueeze(starts, [1]) + state / 2 + 1, 0))


def negative_likelihood(logs: Tensor, targets: Tensor, steps: Tensor, lengths: Tensor, blank: int) -> Tensor:
    labels = state_labels(targets, lengths, blank)
    impossible = constant(IMPOSSIBLE, logs.dtype)
    may_skip = labels != shifted(labels, 2, constant(blank, DType.int64))
    paths = op.expand(op.where(arange(labels.shape[1]) == 0, 0, impossible), labels.shape)
    for t in loop(logs.shape[0]):
        skipping = op.where(may_skip, shifted(paths, 2, impossible), impossible)
        arriving = log_sum([paths, shifted(paths, 1, impossible), skipping])
        emitted = op.gather_elements(take_at(logs, 0, t), labels, axis=1)
        paths = op.where(op.unsqueeze(steps, [1]) > t, op.max(arriving + emitted, impossible), paths)
    last = op.unsqueeze(lengths * 2, [1])
    ends = [op.gather_elements(rows, last, axis=1) for rows in [paths, shifted(paths, 1, impossible)]]
    total = op.squeeze(log_sum(ends), [1])
    return op.where(total < IMPOSSIBLE / 2, inf, -total)


def of_normalised(loss: Tensor, logs: Tensor, steps: Tensor) -> Tensor:
    """Only the gradient changes."""
    return loss


def ctc_loss(
    logs: Tensor, targets: Tensor, steps: Tensor, lengths: Tensor, blank: int, mode: int, zero_infinity: bool
) -> Tensor:
    batch = logs if logs.rank == 3 else op.unsqueeze(logs, [1])
    steps, lengths = [op.reshape(op.cast(counts, DType.int64), [batch.shape[1]]) for counts in [steps, lengths]]
    loss = of_normalised(negative_likelihood(batch, targets, steps, lengths, blank), batch, steps)
    if zero_infinity:
        loss = op.where(loss == inf, 0, loss)
    if reduction(mode) == "mean":
        loss = loss / op.cast(op.max(lengths, 1), loss.dtype)
    return op.identity_loss(loss if logs.rank == 3 else op.squeeze(loss, [0]), reduction(mode))


expand(
    "ctc_loss.Tensor",
    lambda logs, y, steps, lengths, blank, mode, zero: ctc_loss(logs, y, steps, lengths, blank, mode, zero),
)


@spec("ctc_loss.IntList")
def ctc_loss_of_lists(logs, targets, steps, lengths, blank, mode, zero_infinity):
    return ctc_loss(
        logs, targets, constant(steps, DType.int64), constant(lengths, DType.int64), blank, mode, zero_infinity
    )
