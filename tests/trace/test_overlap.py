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
