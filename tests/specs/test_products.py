"""Matrix products and contractions."""

from math import nan

import pytest
import torch
import torch.nn.functional as F

from tests.specs.comparison import check


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("b a, a C", [(2, 3), (3, 4)]),
        ("...ij,...jk->...ik", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...j,->i", [(2, 3, 4, 5), ()]),
        ("iji,jj->ij", [(3, 2, 3), (2, 2)]),
        ("iii", [(3, 3, 3)]),
        ("ij,ij->", [(3, 1), (1, 4)]),
        ("i,j,k->kij", [(2,), (3,), (4,)]),
        ("ab,bc,cd,da->ac", [(2, 3), (3, 4), (4, 5), (5, 2)]),
        (",ij->ji", [(), (2, 3)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_einsum(equation, shapes, dtype):
    check(lambda *xs: torch.einsum(equation, *xs), *[torch.randint(-3, 4, shape, dtype=dtype) for shape in shapes])


def test_einsum_follows_a_path():
    check(lambda *xs: torch.ops.aten.einsum("ab,bc,cd->ad", xs, path=[1, 2, 0, 1]), *torch.randn(3, 4, 4))


def test_a_zero_beta_ignores_nan():
    check(lambda c, a, b: torch.addmm(c, a, b, beta=0), torch.full((3,), nan), torch.randn(2, 4), torch.randn(4, 3))


def test_addmm_ignores_nan_where_a_dynamic_beta_is_zero():
    def model(a):
        return torch.addmm(torch.full((3,), nan), a, torch.ones(4, 3), beta=len(a) - 3)

    check(model, torch.randn(2, 4), others=[[torch.randn(3, 4)]], dynamic=[{0: "n"}])


def test_linear_takes_a_vector_on_either_side():
    check(lambda x, w: (F.linear(x, w), F.linear(w, x), F.linear(x, x)), torch.randn(4), torch.randn(3, 4))


@pytest.mark.filterwarnings("ignore:torch.chain_matmul is deprecated")
def test_other_names_for_products():
    check(
        lambda a, v: (torch.linalg.matmul(a, v), v.ger(v), torch.chain_matmul(a, a, a)),
        torch.randn(3, 3),
        torch.randn(3),
    )


def test_int8_products_accumulate_in_int32():
    check(torch._int_mm, *torch.randint(-128, 128, (2, 32, 32), dtype=torch.int8))


@pytest.mark.parametrize(
    ("a", "b"), [((16, 8), (3, 8, 4)), ((3, 4, 8), (8, 16)), ((4, 16), (16, 8))], ids=["rows", "columns", "inner"]
)
def test_grouped_mm_reads_its_groups_in_the_run(a, b):
    a, b = torch.randn(a), torch.randn(b)
    first, *others = ([a, b, torch.tensor(ends).int()] for ends in ([4, 12, 16], [0, 16, 16], [8, 8, 16]))
    check(torch._grouped_mm, *first, others=others)


def test_grouped_mm_of_batches_needs_no_offsets():
    check(torch._grouped_mm, torch.randn(3, 4, 8), torch.randn(3, 8, 4))


@pytest.mark.filterwarnings("ignore:Using torch.cross without")
def test_cross_finds_its_axis_in_each_run():
    check(torch.cross, *torch.randn(2, 5, 3), others=[list(torch.randn(2, 3, 3))], dynamic=[{0: "n"}] * 2)


def test_the_stand_in_for_grouped_mm_in_mixtures_of_experts():
    pytest.importorskip("transformers.integrations.moe")
    ends = torch.tensor([2, 2, 6], dtype=torch.int32)
    check(torch.ops.transformers.grouped_mm_fallback, torch.randn(6, 5), torch.randn(3, 5, 2), ends)


def test_a_contracted_axis_that_the_other_operand_broadcasts_is_summed_first():
    def contractions(a, b):
        return torch.tensordot(a, b, 1), torch.tensordot(b.T, a.T, 1), torch.einsum("ij,jk", a, b)

    a, b = torch.tensor([[0.0, 2], [-1, 2]]), torch.tensor([[torch.inf, 3]])
    check(contractions, a, b)
    others = [(a, b), (b.T, a), (a[:, :0], b), (a[:, :0], b[:0])]
    check(contractions, a, a, others=others, dynamic=[{1: "n"}, {0: "m"}])
    check(lambda a, b: torch.tensordot(b, a[a > 0], 1), -torch.ones(3), torch.ones(1))


def test_a_kronecker_product_promotes_a_0d_operand_like_any_other():
    check(torch.kron, torch.tensor(2**40), torch.tensor([[3, 4]], dtype=torch.int32))


def test_einsum_promotes_a_0d_operand_like_any_other():
    check(lambda a, b: torch.einsum(",i->i", a, b), torch.tensor(1 + 2**-40, dtype=torch.float64), torch.ones(2))
