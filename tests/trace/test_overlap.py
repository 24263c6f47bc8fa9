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


def test_a_shape_cannot_change_in_place_where_a_transpose_may_be_the_same_object():
    def model(x):
        total = x.sum()
        turned = total.mT
        total.unsqueeze_(0)
        return turned

    with pytest.raises(popgen.PopgenError, match="may be the same object"):
        popgen.export(model, (torch.zeros(4),))
