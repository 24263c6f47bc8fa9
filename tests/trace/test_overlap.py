"""Tensors that share memory, or are one object, in an eager run."""

import pytest
import torch

import popgen


@pytest.mark.parametrize(
    "stretch",
    [
        lambda x: x.sum().expand(4),
        lambda x: torch.broadcast_tensors(x.sum(), x)[0],
        lambda x: torch.broadcast_tensors(x.sum(), x)[0][:3],
    ],
)
def test_a_view_whose_elements_share_memory_cannot_be_read_after_a_write(stretch):
    with pytest.raises(popgen.PopgenError, match="an earlier write may have changed"):
        popgen.export(lambda x: stretch(x).index_fill_(0, torch.tensor([0]), 2.0), (torch.zeros(4),))


@pytest.mark.filterwarnings("ignore:Tensor.mT is deprecated")
@pytest.mark.parametrize("shape", [(), (2, 2)])
def test_only_a_0d_tensor_is_the_same_object_as_its_transpose(shape):
    def model(x):
        y = x + 1
        turned = y.mT
        y.unsqueeze_(0)
        return turned

    x = torch.zeros(shape)
    assert popgen.export(model, (x,))(x).shape == model(x).shape


def test_the_difference_along_an_empty_axis_is_the_same_object_as_its_argument():
    def model(x):
        y = x + 1
        y.diff().t_()
        return y

    empty, full = torch.zeros(2, 0), torch.zeros(2, 3)
    assert popgen.export(model, (empty,))(empty).shape == model(empty).shape == (0, 2)
    result = popgen.export(model, (full,), dynamic_shapes=({1: "n"},))
    assert result(torch.zeros(2, 5)).shape == (2, 5)
    with pytest.raises(popgen.PopgenError, match="n != 0"):
        result(empty)


def test_an_einsum_may_permute_a_tensor_to_the_same_shape():
    x = torch.arange(9.0).reshape(3, 3)
    assert popgen.export(lambda x: torch.einsum("ab->ba", x), (x,))(x).equal(x.T)


def broadcast_column(x):
    column = x[:, :1] + 1
    return column, torch.broadcast_tensors(column, x)[0]


def summed_rows(x):
    rows = x + 1
    return rows, rows.sum_to_size(2, 1)


@pytest.mark.parametrize("pair", [broadcast_column, summed_rows])
def test_a_run_fails_at_the_size_where_a_result_would_be_its_argument(pair):
    def model(x):
        argument, result = pair(x)
        argument.unsqueeze_(0)
        return result

    wide, narrow = torch.zeros(2, 3), torch.zeros(2, 1)
    assert (model(wide).dim(), model(narrow).dim()) == (2, 3)
    exported = popgen.export(model, (wide,), dynamic_shapes=({1: "n"},))
    assert exported(wide).shape == model(wide).shape
    with pytest.raises(popgen.PopgenError, match=r"Check_.* != "):
        exported(narrow)
