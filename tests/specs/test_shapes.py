"""Views, indexing and factories at dynamic sizes, and their overloads that the operator database does not reach."""

import pytest
import torch
import torch.nn.functional as F

import popgen
from popgen.trace.places import Step
from tests.specs.comparison import check, exported

aten = torch.ops.aten
ROWS = [{0: "n"}]


def function(expression):
    return eval(f"lambda x: {expression}", {"torch": torch, "aten": aten, "F": F})


def check_rows(model, *counts):
    """`model` takes a matrix of 6 columns, and is exported on the first of the row `counts`."""
    first, *others = (torch.randn(count, 6) for count in counts)
    check(model, first, others=[[x] for x in others], dynamic=ROWS)


VIEWS_OF_ANY_SIZE = [
    "aten.alias(x)",
    "aten.lift_fresh(x)",
    "aten.detach(x)",
    "aten.contiguous(x)",
    "aten._reshape_alias(x, [x.shape[0] * 6], [1])",
    "x.view(-1, 3)",
    "x.view_as(x.t())",
    "x.reshape(-1, 2)",
    "x.reshape_as(x.t())",
    "x.ravel()",
    "x.flatten()",
    "x.unflatten(1, (2, -1))",
    "x[None].squeeze(0)",
    "x[:, None].squeeze((1, 2))",
    "x.t()",
    "x.T",
    "x.mT",
    "x.mH",
    "x.H",
    "x.adjoint()",
    "x.swapaxes(0, 1)",
    "x.swapdims(0, 1)",
    "x.transpose(-1, 0)",
    "x.view(-1, 2, 3).permute(2, 0, 1)",
    "x.view(-1, 2, 3).movedim(0, 2)",
    "x.view(-1, 2, 3).movedim((0, 1), (2, 0))",
    "x.view(-1, 2, 3).moveaxis(0, 2)",
    "x.view(-1, 2, 3).moveaxis((0, 1), (2, 0))",
    "x.expand(1, -1, -1)",
    "x.expand_as(x[None])",
    "x.broadcast_to(1, x.shape[0], 6)",
    "x[2:]",
    "x[-3:-1]",
    "x[4:2]",
    "x[1::3]",
    "x[-5::2, 1::2]",
    "x[x.shape[0] - 3 :]",
    "x[:, -2]",
    "x.narrow(1, -4, 3)",
    "x.narrow(1, torch.tensor(2), 3)",
    "x.split(4, 1)[1]",
    "x.split([1, 3, 2], 1)[1]",
    "aten.split.sizes(x, [1, 3, 2], 1)[2]",
    "x.chunk(4, 1)[2]",
    "x.tensor_split(3)[1]",
    "x.tensor_split([1, -1])[1]",
    "x.tensor_split(torch.tensor([1, 3]))[1]",
    "x.tensor_split(torch.tensor(2))[1]",
    "x.unbind(1)[4]",
    "x.diagonal(-1)",
    "x.diagonal(2, 1, 0)",
    "torch.linalg.diagonal(x, offset=1)",
    "x.unfold(1, 2, 3)",
    "x.as_strided((x.shape[0], 2), (6, 2), 1)",
]


@pytest.mark.parametrize("view", [*VIEWS_OF_ANY_SIZE, "x[:1, :1].squeeze()", "x[-1]"])
def test_a_write_through_a_view_reaches_its_base(view):
    def model(x):
        base = x * 2
        part = function(view)(base)
        part.mul_(part.clone()).add_(1)
        return base, part

    check_rows(model, 5, 1, 2, 9, *[0] * (view in VIEWS_OF_ANY_SIZE))


@pytest.mark.parametrize(
    "view",
    [
        "x.split(4, 1)[1]",
        "x.split([1, 3, 2], 1)[1]",
        "aten.split.sizes(x, [1, 3, 2], 1)[2]",
        "x.chunk(4, 1)[2]",
        "x.unbind(1)[4]",
    ],
)
def test_the_inverse_of_a_cut_puts_a_piece_back(view, monkeypatch):
    """The tracer takes a shorter way, through `narrow` and `select`. A C++ program finds these in the table."""

    def steps(tracer, operator, bound, pieces):
        return [Step(operator, bound, position) for position in range(len(pieces))]

    monkeypatch.setattr("popgen.trace.dispatch.calls._steps", steps)
    test_a_write_through_a_view_reaches_its_base(view)


@pytest.mark.parametrize(
    "expression",
    [
        "aten.lift(x), aten.lift_fresh_copy(x), aten.detach_copy(x), aten._lazy_clone(x)",
        "aten._unsafe_view(x, [-1, 2]), aten.slice_copy(x, 0, 1), aten.select_copy(x, 1, 2)",
        "aten.split_copy(x, 4, 1), aten.unsafe_split_with_sizes(x, [2, 4], 1)",
        "aten.squeeze_copy(x[:, None], [1]), aten.copy(x, x[:, :1] > 0)",
        "aten._shape_as_tensor(x), aten._dim_arange(x, 0), aten._efficientzerotensor(x.shape) + 1",
        "aten.zero(x), aten.fill(x, x.sum()), x.new_full(x.shape, x.shape[0])",
        "torch.concat([x, x.long()]), torch.concatenate([x, torch.empty(0), x], 1)",
        "x.roll(4, 0), x.roll(-x.shape[0] - 1, 1), x.roll(7), x.flip(0, 1), x.rot90()",
        "x.repeat(2, x.shape[0]), x.repeat_interleave(x.shape[0], 1)",
        "x.repeat_interleave((x[:, 0].abs() * 2).long(), 0), torch.repeat_interleave((x[:, 0] > 0).int())",
        "torch.arange(x.shape[0], -2, -2), torch.arange(0.5, x.shape[0] + 1, 0.3), torch.arange(x.shape[0]) / 2",
        "torch.eye(x.shape[0], 3), x.tril(x.shape[0] - 4), x.diag_embed(-1, 0, 2), torch.block_diag(x, x.t())",
        "torch.where(x > 0), x[x > 0], x[x[:, 0] > 0], x[:, x.sum(0) > 0], x.nonzero_static(size=7)",
        "x.view(-1, 2, 3)[:, [[0], [1]], [2, -1]], x.view(-1, 2, 1, 3)[:, [1, 0], :, [2, -1]]",
        "aten._unsafe_index(x, [None, torch.tensor([1, -1])])",
        "aten._unsafe_index_put(x, [None, torch.tensor([1, 1])], x[:, :2], True)",
        "aten._index_put_impl(x, [x > 0], x[x > 0] * 2)",
        "x.clone().fill_diagonal_(3), x.clone().fill_diagonal_(3, wrap=True)",
        "x.masked_scatter(x > 0, x.flip(0)), x.masked_select(x[:, :1] > 0)",
        "torch.nn.utils.rnn.pad_sequence([x, x[1:], x[:2]], padding_value=2.0, padding_side='left')",
        "x.scatter(1, (x[:, :2] > 0).long(), 7), torch.linspace(-1, 2, x.shape[0]), x[:, 0].unfold(0, x.shape[0], 1)",
        "torch.tril_indices(x.shape[0], 4, -1), torch.triu_indices(3, x.shape[0], 1)",
        "torch.combinations(x[:, 0]), F.one_hot((x > 0).long(), 3)",
    ],
)
def test_results_follow_a_dynamic_size_down_to_zero(expression):
    check_rows(function(f"({expression})"), 5, 0, 1, 14)


def test_channels_shuffle_natively():
    check(lambda x: torch.native_channel_shuffle(x, 2), torch.randn(2, 6, 3))


def test_integers_of_one_width_share_their_bits():
    def model(x):
        base = x.clone()
        base.view(torch.uint8).floor_divide_(2)
        return base, aten.view_copy(x, torch.uint8)

    check(model, torch.tensor([-128, -1, 0, 127], dtype=torch.int8))


@pytest.mark.parametrize("source", ["float16", "float32", "float64", "complex64", "int16", "uint8"])
def test_bytes_are_read_as_any_other_dtype(source):
    numbers = torch.tensor([[1.5, -0.0, torch.inf, 1e-40], [-3.25, 7.0, 0.1, -torch.inf]])
    x = numbers.view(getattr(torch, source))
    dtypes = [torch.uint8, torch.int16, torch.int32, torch.int64, torch.float32, torch.complex64]
    check(lambda x: [x.view(d) for d in dtypes], x, others=[[x[:0]]], dynamic=ROWS, tolerance=0, opset_version=26)


def test_a_write_to_the_bits_changes_the_floats():
    def model(x):
        base = x.clone()
        base.view(torch.int16)[:, 1::2] &= 0x7FFF
        return base, x[0, 0].view(torch.int32)

    check(model, torch.randn(3, 2), tolerance=0, opset_version=26)


@pytest.mark.parametrize("offset", [-9, -2, 0, 1, 3, 9])
def test_triangle_indices_are_counted_at_any_offset(offset):
    check(lambda x: [x + f(5, 3, offset) for f in (torch.tril_indices, torch.triu_indices)], torch.tensor(1))


def test_ranges_read_their_bounds_when_the_graph_runs():
    def model(x):
        return torch.arange(0, x.item(), 0.5), aten.range.default(0, x.item()), torch.logspace(x, x - 3, 4)

    check(model, torch.tensor(2.25), others=[[torch.tensor(4.0)]])


def test_a_dynamic_axis_splits_while_the_number_of_pieces_holds():
    check_rows(lambda x: (x.split(4), x.chunk(3)), 10, 9, 12)
    with pytest.raises(Exception, match="at most 3 pieces"):
        exported(lambda x: x.split(4), torch.randn(10, 6), dynamic=ROWS)(torch.randn(13, 6))


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("x.unbind(0)", "dynamic size `n`"),
        ("x.view(torch.int32)", "opset_version=26"),
        ("(x.unfold(1, 3, 1).mul_(2), x)", "overlap"),
        ("(x.as_strided((2, 2), (1, 1)).mul_(2), x)", "overlap"),
    ],
)
def test_what_a_graph_cannot_say_is_refused(expression, cause):
    with pytest.raises(popgen.PopgenError, match=cause):
        exported(function(expression), torch.randn(5, 6), dynamic=ROWS)


@pytest.mark.filterwarnings("ignore:torch.range is deprecated")
def test_range_with_a_step_includes_its_end():
    check(lambda x: x + torch.ops.aten.range.step(0, 4, 2), torch.randn(3))


def test_an_empty_tensor_is_not_unshuffled():
    check(lambda x: torch.pixel_unshuffle(x, 2), torch.ones(0, 1, 4, 2))
