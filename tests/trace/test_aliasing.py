"""Writes reach exactly the tensors that share memory in eager PyTorch, or are refused."""

import random

import numpy
import pytest
import torch
import torch.nn.functional as F

import popgen
from tests.trace.checking import ROWS, agrees, rows

MAYBE_VIEWS = {
    "slice": lambda x: x[1:, ::2],
    "reshape of contiguous": lambda x: x.reshape(-1),
    "reshape of transposed": lambda x: x.t().reshape(-1),
    "reshape of a row range": lambda x: x[1:3].reshape(2, 2, 2),
    "reshape of a column range": lambda x: x[:, 1:3].reshape(-1),
    "reshape of a result laid out by columns": lambda x: (x.t() + 1).t().flatten(),
    "contiguous": lambda x: x.contiguous(),
    "contiguous of transposed": lambda x: x.t().contiguous(),
    "same dtype": lambda x: x.float(),
    "other dtype": lambda x: x.double(),
    "forced copy": lambda x: x.to(torch.float32, copy=True),
    "dropout": lambda x: F.dropout(x, training=False),
    "detach": lambda x: x.detach(),
    "data": lambda x: x.data,
    "chunk": lambda x: x.chunk(2, 1)[1],
    "unbind": lambda x: x.unbind(0)[2],
    "diagonal": lambda x: x.diagonal(),
    "clone": lambda x: x.clone(),
    "as_strided of a view": lambda x: x[1].as_strided((2, 2), (4, 1)),
}


@pytest.mark.parametrize("view", MAYBE_VIEWS.values(), ids=MAYBE_VIEWS)
def test_writes_cross_a_link_only_where_it_is_a_view(view):
    def model(x):
        base = x + 1
        other = view(base)
        other.mul_(2)
        between = base.clone()
        base.add_(10)
        return between, base, other

    agrees(model, torch.randn(4, 4), torch.randn(4, 4))


def test_write_that_aliases_at_some_sizes_only_is_refused():
    def model(x):
        base = x + 1
        base.t().reshape(-1).zero_()
        return base

    with pytest.raises(popgen.PopgenError, match=r"(?s)`reshape` gave a view or a copy.*test_aliasing.py"):
        popgen.export(model, rows(4), dynamic_shapes=ROWS)


def test_unproven_aliasing_is_harmless_where_the_other_tensor_is_not_read_again():
    agrees(lambda x: (x + 1).t().reshape(-1).mul_(2), *rows(4, 1, 6), dynamic_shapes=ROWS)


def test_written_input_becomes_a_last_output():
    def model(x):
        x[0] = 5
        return x.sum()

    x = torch.zeros(2, 3)
    result = popgen.export(model, x, verify=True)
    assert result.output_names == ["output", "x.updated"]
    assert not x.any()


def test_in_place_changes_of_shape_keep_the_view():
    def model(x):
        base = x * 2
        view = base[:]
        view.t_().unsqueeze_(0)
        view[0, 1] = 7
        return base, view

    agrees(model, *rows(4, 2), dynamic_shapes=ROWS)


@pytest.mark.parametrize("same", [torch.atleast_2d, lambda x: x.flatten(-1), lambda x: x.contiguous(), torch.conj])
def test_in_place_change_of_shape_shows_under_every_name_of_the_object(same):
    def model(x):
        first, second = x + 1, x + 2
        same(first).unsqueeze_(0)
        alias = same(second)
        second.t_()
        return first, alias

    agrees(model, *rows(4, 2), dynamic_shapes=ROWS)


def test_view_keeps_the_other_arguments_that_it_was_made_with():
    def model(x, start):
        base, start = x + 1, start.clone()
        views = base.expand_as(base), base.narrow(0, start, 2)
        start.add_(1)
        base.unsqueeze_(-1).mul_(2)
        return views

    agrees(model, (torch.randn(4), torch.tensor(1)))


def test_in_place_result_keeps_the_dtype_of_its_target():
    agrees(lambda x: x.half().add_(x.double()), torch.randn(3))
    with pytest.raises(popgen.PopgenError, match="cannot be written"):
        popgen.export(lambda x: x.long().add_(x), torch.randn(3))


def test_out_variants_write_or_resize():
    def model(x):
        grown, whole = torch.empty(0), torch.zeros(2, *x.shape)
        values, indices = torch.empty(0), torch.empty(0, dtype=torch.int64)
        torch.add(x, 1, out=grown)
        torch.mul(x, x, out=whole[1])
        torch.max(x, 1, out=(values, indices))
        return grown, whole, values, indices

    agrees(model, *rows(4, 2), dynamic_shapes=ROWS)


def test_strides_are_those_of_eager_pytorch():
    def model(x):
        turned = x.t() * 2
        windows = x.as_strided((x.shape[0] - 1, 2, 3), (x.stride(0), *x.stride()))
        return windows, turned.stride(), x[1:, 1].storage_offset(), turned.as_strided((4,), (1,))

    agrees(model, *rows(4, 6), dynamic_shapes=ROWS)


def test_unknown_strides_are_refused():
    with pytest.raises(popgen.PopgenError, match="strides of this tensor are not known"):
        popgen.export(lambda x: torch.einsum("ij,jk->ki", x, x).stride(), torch.randn(3, 3))


def test_unknown_contiguity_may_only_decide_about_a_copy():
    def product(x):
        return torch.einsum("ij,jk->ki", x, x)

    agrees(lambda x: y.view(-1) if (y := product(x)).is_contiguous() else y.reshape(-1), torch.randn(3, 3))
    with pytest.raises(popgen.PopgenError, match="strides of this tensor are not known"):
        popgen.export(lambda x: x if product(x).is_contiguous() else -x, torch.randn(3, 3))


def test_write_to_buffers_that_overlap_is_refused():
    class Overlapping(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("whole", torch.zeros(4))
            self.register_buffer("part", self.whole[:2])

        def forward(self, x):
            self.part.add_(1)
            return x + self.whole

    with pytest.raises(popgen.PopgenError, match="`part`, which shares memory with `whole`"):
        popgen.export(Overlapping(), torch.randn(4))


STEPS = [
    lambda x: x.transpose(0, -1),
    lambda x: x[..., 1:] if x.shape[-1] > 1 else x,
    lambda x: x[::2],
    lambda x: x.reshape(-1),
    lambda x: x.reshape(x.shape[0], -1),
    lambda x: x.unsqueeze(1),
    lambda x: x.contiguous(),
    lambda x: x.clone(),
    lambda x: x * 2,
    lambda x: x.flip(0),
    lambda x: x.add_(1),
    lambda x: x.neg_(),
]


@pytest.mark.parametrize("seed", range(40))
def test_random_chains_of_views_and_writes_are_exact_or_refused(seed):
    def model(x):
        choose, tensors = random.Random(seed), [x + 0.5]
        for _ in range(14):
            tensors.append(choose.choice(STEPS)(choose.choice(tensors[-4:])))
        return tensors

    try:
        agrees(model, torch.randn(4, 3, 2))
    except popgen.PopgenError as error:
        assert "gave a view or a copy" in str(error)


def test_array_may_change_after_the_last_use_of_its_tensor_but_not_before():
    def model(x, late):
        array = numpy.ones(3, numpy.float32)
        view = torch.from_numpy(array)[:]
        y = x + view
        array[0] = 5
        return y * (view if late else torch.from_numpy(array))

    agrees(lambda x: model(x, False), torch.randn(3))
    with pytest.raises(popgen.PopgenError, match="NumPy array has changed"):
        popgen.export(lambda x: model(x, True), (torch.randn(3),))
