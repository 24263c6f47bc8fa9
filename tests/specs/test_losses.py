"""Losses and bags of embeddings, where targets are ignored, impossible or empty."""

from math import inf

import pytest
import torch
import torch.nn.functional as F

from tests.specs.comparison import check, exported

aten = torch.ops.aten
REDUCTIONS = ("none", "mean", "sum")


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_cross_entropy_with_weights_smoothing_and_ignored_targets(smoothing):
    def losses(x, target, weight):
        options = [
            {"reduction": r, "weight": w, "label_smoothing": smoothing} for r in REDUCTIONS for w in (None, weight)
        ]
        return [F.cross_entropy(x, y, **option) for option in options for y in (target, x.flip(1).softmax(1))]

    targets = ([0, -100, 2], [-100, -100], [1], [])
    first, *others = ([torch.randn(len(y), 3), torch.tensor(y).long(), torch.rand(3)] for y in targets)
    check(losses, *first, others=others, dynamic=[{0: "n"}, {0: "n"}, None])


def test_an_ignored_target_hides_an_infinite_score():
    check(F.nll_loss, torch.tensor([[-inf, 0], [-1, -2]]), torch.tensor([-100, 1]))


@pytest.mark.parametrize("target", [-1, 3])
def test_a_target_that_is_no_class_fails_the_run(target):
    x = torch.randn(1, 3)
    run = exported(F.nll_loss, x, torch.tensor([0]))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(x, torch.tensor([target]))


@pytest.mark.parametrize("mode", [0, 1, 2])
def test_kernels_behind_nll_loss(mode):
    def losses(x, target, weight):
        rows = [f(x[:, :, 0, 0], target[:, 0, 0], weight, mode, 1) for f in (aten.nll_loss, aten.nll_loss_forward)]
        return rows, [f(x, target, weight, mode, 1) for f in (aten.nll_loss2d, aten.nll_loss2d_forward)]

    check(losses, torch.randn(4, 3, 2, 2), torch.randint(3, (4, 2, 2)), torch.rand(3))


def test_binary_cross_entropy_at_the_extremes():
    target = torch.tensor([0, 1, 1, 0.0])
    check(lambda p, y: F.binary_cross_entropy(p, y, reduction="none"), torch.tensor([0, 0, 1, 1.0]), target)
    logits = torch.tensor([-200, -200, 200, 200.0])
    check(lambda x, y: F.binary_cross_entropy_with_logits(x, y, reduction="none"), logits, target)


def test_float16_sums_of_squares_do_not_overflow():
    check(F.mse_loss, torch.full((1000,), 20.0).half(), torch.zeros(1000).half())


@pytest.mark.parametrize("zero_infinity", [False, True])
@pytest.mark.parametrize("concatenated", [False, True])
def test_ctc_with_repeated_empty_and_impossible_targets(concatenated, zero_infinity):
    def losses(logs, targets, steps, lengths):
        return [F.ctc_loss(logs, targets, steps, lengths, 2, r, zero_infinity) for r in REDUCTIONS]

    def inputs(time, steps):
        targets = [1, 1, 3, 0, 3] if concatenated else [[1, 1, 3], [0, 0, 0], [0, 3, 0]]
        return [torch.randn(time, 3, 4).log_softmax(2), *map(torch.tensor, (targets, steps, [3, 0, 2]))]

    others = [inputs(3, [3, 3, 2]), inputs(20, [20, 0, 9])]
    check(losses, *inputs(6, [6, 4, 5]), others=others, dynamic=[{0: "time"}, None, None, None])


def test_ctc_of_lists_and_of_one_sequence():
    def losses(logs, targets):
        return F.ctc_loss(logs, targets, [5, 4], [2, 1]), F.ctc_loss(logs[:, 0], targets[0], [5], [2], reduction="none")

    check(losses, torch.randn(5, 2, 4).log_softmax(2), torch.tensor([[1, 2], [3, 1]]))


@pytest.mark.parametrize("mode", [0, 1, 2])
def test_bags_that_are_empty_or_all_padding(mode):
    def bags(weight, indices, offsets):
        arguments = (weight, indices, offsets, False, mode, False, None, False)
        kernels = [kernel(*arguments, 2) for kernel in (aten._embedding_bag, aten._embedding_bag_forward_only)]
        return aten.embedding_bag(*arguments), aten.embedding_bag(*arguments, -3), kernels

    weight = torch.randn(5, 3)
    cases = (([1, 2, 4, 0, 2, 3], [0, 2, 2, 6]), ([2, 2, 1], [0, 0, 2]))
    first, other = ([weight, torch.tensor(indices), torch.tensor(offsets)] for indices, offsets in cases)
    check(bags, *first, others=[other], dynamic=[None, {0: "n"}, {0: "bags"}])
