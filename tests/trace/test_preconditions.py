"""Where the model catches an operator's error, the graph takes the handler at just the sizes where PyTorch raises."""

import warnings

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import popgen
from popgen.errors import PopgenError
from tests.trace.checking import ROWS, agrees, operators, rows

GRU = nn.GRU(4, 3)
CALLS = {
    "avg_pool1d": lambda x: F.avg_pool1d(x[0], 3),
    "avg_pool2d, ceil": lambda x: F.avg_pool2d(x, (2, 5), (1, 3), ceil_mode=True),
    "avg_pool3d, padded": lambda x: F.avg_pool3d(x[None], (1, 1, 3), padding=(0, 0, 1)),
    "max_pool1d": lambda x: F.max_pool1d(x, 3),
    "max_pool2d, dilated": lambda x: F.max_pool2d(x, 2, padding=1, dilation=(1, 4)),
    "max_pool2d, indices": lambda x: F.max_pool2d(x, 3, return_indices=True)[0],
    "constant pad": lambda x: F.pad(x, (-2, -2)),
    "constant pad, both ways": lambda x: F.pad(x, (-3, 2)),
    "circular pad": lambda x: F.pad(x, (3, 1), mode="circular"),
    "reflect pad": lambda x: F.pad(x, (1, 3), mode="reflect"),
    "replicate pad": lambda x: F.pad(x, (1, 1), mode="replicate"),
    "interpolate by a factor": lambda x: F.interpolate(x, scale_factor=0.4),
    "interpolate to a size": lambda x: F.interpolate(x, size=x.shape[2] - 2, mode="linear"),
    "pixel_unshuffle": lambda x: F.pixel_unshuffle(x, 2),
    "det": lambda x: torch.linalg.det(x[0, :, :4] * torch.eye(4, x[0, :, :4].shape[1])),
    "vstack": lambda x: torch.vstack([x[0], torch.ones(6)]),
    "hstack": lambda x: torch.hstack([x[0].T, torch.ones(6, 1)]),
    "arange": lambda x: torch.arange(3, x.shape[2]),
    "arange downwards": lambda x: torch.arange(x.shape[2], 3, -2),
    "linspace": lambda x: torch.linspace(0, 1, x.shape[2] - 3),
    "eye": lambda x: torch.eye(x.shape[2] - 3, 4),
    "one_hot": lambda x: F.one_hot(torch.tensor(x.shape[2]), 7),
    "gather": lambda x: x.gather(2, torch.full((2, 4, 1), 3)),
    "unfold": lambda x: x.unfold(2, 3, 1),
    "unflatten": lambda x: x.unflatten(2, (2, -1)),
    "split": lambda x: x.split([2, 4], 2)[1],
    "masked_scatter": lambda x: x.masked_scatter(x >= 0, torch.ones(50)),
    "broadcast_shapes": lambda x: torch.ones(()) * sum(torch.broadcast_shapes(x.shape, (6,))),
    "gru": lambda x: GRU(x.permute(2, 0, 1))[1],
}


def catching(call, kind=Exception):
    def model(*args):
        try:
            return call(*args).float().sum(), torch.tensor(False)
        except kind:
            return args[0].sum(), torch.tensor(True)

    return model


@pytest.mark.parametrize("name", CALLS)
def test_the_handler_is_taken_where_pytorch_raises(name):
    model = catching(CALLS[name], RuntimeError)
    result = popgen.export(model, (torch.rand(2, 4, 6),), dynamic_shapes=({2: "n"},))
    inputs = [torch.rand(2, 4, length) for length in range(9)]
    assert {bool(model(x)[1]) for x in inputs} == {False, True}
    for x in inputs:
        torch.testing.assert_close(result(x), model(x))


def test_values_decide_although_all_sizes_are_fixed():
    model, scores = catching(F.cross_entropy), torch.randn(2, 3)
    agrees(model, *((scores, torch.tensor([0, label])) for label in (1, 3, -1, -100)))
    model = catching(lambda x: x.index_put((x > 0,), torch.ones(2)))
    agrees(model, *map(torch.tensor, ([1.0, -1, 1], [1.0, 1, 1], [-1.0, -1, -1])))


def test_a_value_error_of_pytorchs_own_is_followed():
    agrees(
        catching(lambda x: F.batch_norm(x, None, None, training=True), ValueError), *rows(3, 1, 2), dynamic_shapes=ROWS
    )


def test_an_error_that_no_size_avoids_takes_the_handler():
    agrees(catching(lambda x: x.sum(2)), *rows(3, 1), dynamic_shapes=ROWS)
    agrees(catching(lambda x: F.avg_pool1d(x.int(), 2)), *rows(3, 1), dynamic_shapes=ROWS)


def test_a_dynamic_size_of_1_broadcasts_in_a_shape():
    agrees(lambda x: torch.ones(torch.broadcast_shapes(x.shape, (6, 1))), *rows(6, 1), dynamic_shapes=ROWS)


@pytest.mark.parametrize(
    ("call", "condition", "good", "bad"),
    [
        (lambda x: x.norm(torch.inf, 0), "rows >= 1", 1, 0),
        (lambda x: F.conv1d(x.T, torch.ones(2, 3, 4)), "rows >= 4", 4, 3),
        (lambda x: x[F.layer_norm(x.T[:, :5], (5,)).shape[0]], "== 5", 7, 4),  # Only the shape is used.
    ],
)
def test_where_less_is_known_a_run_that_would_take_the_handler_fails(call, condition, good, bad):
    result = agrees(catching(call), *rows(6, good, 20), dynamic_shapes=ROWS)
    assert any(condition in one.condition and "the model catches" in one.condition for one in result.assumptions)
    with pytest.raises(PopgenError, match="the model catches"):
        result(*rows(bad))


def test_sizes_that_are_equal_by_chance_stay_free():
    model = catching(lambda a, b: torch.einsum("ij,ik->jk", a, b))
    pairs = [(torch.randn(i, j), torch.randn(i, k)) for i, j, k in [(2, 2, 2), (3, 1, 5), (1, 4, 0)]]
    agrees(model, *pairs, dynamic_shapes=({0: "i", 1: "j"}, {0: "other_i", 1: "k"}))


def test_layers_that_cannot_fail_gain_no_node():
    layers = nn.Sequential(nn.Linear(3, 4), nn.GELU(), nn.LayerNorm(4), nn.BatchNorm1d(4), nn.Softmax(1)).eval()

    def guarded(x):
        try:
            return layers(x)
        except Exception:
            return None

    state = torch.get_rng_state()
    results = [popgen.export(model, (torch.ones(2, 3),), dynamic_shapes=ROWS) for model in (layers, guarded)]
    assert operators(results[0]) == operators(results[1]) and not results[1].assumptions
    assert torch.equal(state, torch.get_rng_state())


def test_an_operator_with_unknown_errors_is_refused_unless_the_handler_changes_nothing():
    def solve(x):
        return torch.linalg.tensorinv(x, 1)

    def reworded(x):
        try:
            return solve(x)
        except RuntimeError as error:
            raise ValueError("no inverse") from error

    agrees(reworded, torch.eye(3) * 2)
    with pytest.raises(PopgenError, match=r"(?s)test_preconditions.py.*linalg_tensorinv.*out of the `try`"):
        popgen.export(catching(solve), (torch.eye(3),))


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
def test_what_is_known_of_errors_holds_for_the_operator_database():
    from tests.trace import failure_sweep

    assert failure_sweep.sweep() == []


@pytest.mark.parametrize("call", [torch.linalg.cholesky, torch.linalg.inv])
def test_a_factorisation_of_an_input_takes_the_handler_where_it_fails(call):
    agrees(catching(call), torch.eye(3) * 2, torch.zeros(3, 3), -torch.eye(3))


def raises_other_errors_again(x):
    try:
        return x[3]
    except IndexError as error:
        if "out of bounds" not in str(error).lower():
            raise
        warnings.warn(f"only {len(x)} rows: {error}", stacklevel=1)
        return x.sum(0)


def handles_only_a_lack_of_memory(x):
    try:
        return torch.linalg.matrix_exp(x.T @ x / 99)
    except RuntimeError as error:
        if "out of memory" in str(error):
            return torch.eye(3)
        raise


def unpacks_what_may_be_one_chunk(x):
    try:
        first, second = x.chunk(2)
    except ValueError:
        first = second = x
    return first.sum(0) - 2 * second.sum(0)


@pytest.mark.filterwarnings("ignore:only .* rows")
@pytest.mark.parametrize(
    "model", [raises_other_errors_again, handles_only_a_lack_of_memory, unpacks_what_may_be_one_chunk]
)
def test_usual_handlers_need_no_check(model):
    agrees(model, *rows(5, 1, 2, 4), dynamic_shapes=ROWS)


def test_result_that_depends_on_the_message_is_refused():
    def model(x):
        try:
            return x.view(-1, 6).sum(1)
        except RuntimeError as error:
            return x.sum(1) if "invalid for input" in str(error) else -x.sum(1)

    with pytest.raises(PopgenError, match="depends on the message"):
        popgen.export(model, tuple(rows(5)), dynamic_shapes=ROWS)


@pytest.mark.parametrize(
    "join",
    [torch.cat, torch.stack, torch.vstack, torch.hstack, torch.dstack, torch.column_stack, nn.utils.rnn.pad_sequence],
)
def test_a_join_of_an_empty_list_raises_the_class_that_pytorch_does(join):
    def model(x):
        try:
            return join([row for row in x if row.sum() > 0]).sum()
        except ValueError:
            return x.sum() * 2
        except RuntimeError:
            return x.sum() * 3

    result = popgen.export(model, (torch.ones(2, 3),), dynamic_shapes=ROWS)
    for x in (torch.ones(4, 3), -torch.ones(4, 3)):
        assert result(x) == model(x)


def test_result_that_depends_on_the_message_of_an_empty_stack_fails_the_run():
    def model(x):
        try:
            return torch.stack([row for row in x if row[0] > 0]).sum()
        except RuntimeError as error:
            return x.sum() if "TensorList" in str(error) else -x.sum()

    result = popgen.export(model, (torch.ones(2, 3),), dynamic_shapes=ROWS)
    with pytest.raises(PopgenError, match="failed"):
        result(-torch.ones(4, 3))


def test_result_that_depends_on_the_message_of_an_unpacking_is_refused():
    def model(x):
        try:
            first, _ = x
            return first.sum()
        except ValueError as error:
            return x.sum() if "too many" in str(error) else -x.sum()

    with pytest.raises(PopgenError, match="depends on the message"):
        popgen.export(model, (torch.ones(3, 3),), dynamic_shapes=ROWS)


def test_an_earlier_error_of_another_class_passes_the_handler():
    def model(x):
        try:
            return x.narrow(0, 2, 3)
        except RuntimeError:
            return -x

    result = agrees(model, *rows(6, 3), dynamic_shapes=ROWS)
    with pytest.raises(IndexError):
        model(torch.ones(1, 3))
    with pytest.raises(PopgenError, match="failed"):
        result(torch.ones(1, 3))
