"""`flex_attention`, with score functions and block masks."""

import subprocess
import sys
from functools import partial

import pytest
import torch
from torch.nn.attention import flex_attention as flex
from torch.nn.attention.flex_attention import flex_attention
from torch.utils import _pytree as pytree

import popgen
from tests.trace.checking import operators

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without", "ignore:return_lse")
create_block_mask = partial(flex.create_block_mask, device="cpu")
SIZES = ({0: "batch", 2: "queries"}, {0: "batch", 2: "keys"}, {0: "batch", 2: "keys"})
SLOPES, TABLE = torch.linspace(0.1, 1, 4), torch.linspace(-2, 2, 1200).sin().view(4, 300)


@pytest.fixture(autouse=True)
def _without_compiling(monkeypatch):
    """The reference then takes milliseconds."""
    monkeypatch.setattr(flex, "_FLEX_ATTENTION_DISABLE_COMPILE_DEBUG", True)


def tensors(batch, queries, keys, shared=4):
    return torch.randn(batch, 4, queries, 8), torch.randn(batch, shared, keys, 8), torch.randn(batch, shared, keys, 6)


def same(model, example, *others, **options):
    result = popgen.export(model, example, **options)
    for args in (example, *others):
        torch.testing.assert_close(*(pytree.tree_leaves(one(*args)) for one in (result, model)))
    return result


def earlier(b, h, q, k):
    """The first query sees no key."""
    return q > k


def by_documents(q, k, v):
    documents = (q[:, 0, :, 0] > 0).cumsum(1)
    mask = create_block_mask(
        lambda b, h, i, j: documents[b, i] == documents[b][j], q.shape[0], None, q.shape[2], q.shape[2]
    )
    return flex_attention(q, q, q, block_mask=mask)


MODELS = {
    "plain": flex_attention,
    "slopes": lambda *x: flex_attention(*x, lambda s, b, h, q, k: s - SLOPES[h] * (q - k).abs() + b, scale=0.3),
    "table": lambda *x: flex_attention(*x, lambda s, b, h, q, k: 2 * (s / 2).tanh() + TABLE[h, q - k] + TABLE[0, k]),
    "reduction": lambda q, k, v: flex_attention(q, k, v, lambda s, b, h, i, j: s + (q[b, h, i] * k[b, 0, j]).sum()),
    "sizes": lambda q, k, v: flex_attention(q, k, v, lambda s, b, h, i, j: s * (j + 1) / k.shape[2]),
    "masked rows": lambda *x: flex_attention(
        *x, lambda s, *at: torch.where(earlier(*at), s, -torch.inf), return_lse=True
    ),
    "block mask": lambda q, k, v: flex_attention(
        q,
        k,
        v,
        block_mask=create_block_mask(earlier, None, None, q.shape[2], k.shape[2]),
        return_aux=flex.AuxRequest(lse=True),
    )[0],
    "documents": by_documents,
}


@pytest.mark.parametrize("name", MODELS)
def test_any_lengths(name):
    result = same(MODELS[name], tensors(2, 5, 7), tensors(3, 130, 140), tensors(1, 1, 1), dynamic_shapes=SIZES)
    assert not {"loop", "if", "top_k"} & set(operators(result))


def test_shared_heads():
    def model(q, k, v):
        return flex_attention(q, k, v, lambda s, b, h, i, j: s * SLOPES[h], enable_gqa=True)

    same(model, tensors(2, 5, 7, shared=2), tensors(1, 3, 2, shared=2), dynamic_shapes=SIZES)


def test_a_block_mask_from_outside_holds_for_its_own_lengths():
    mask = create_block_mask(flex.and_masks(earlier, lambda b, h, q, k: TABLE[h, k] < 0), None, 4, 5, 7)
    result = same(
        lambda *x: flex_attention(*x, block_mask=mask), tensors(2, 5, 7), tensors(3, 5, 7), dynamic_shapes=SIZES
    )
    with pytest.raises(popgen.PopgenError, match="queries == 5"):
        result(*tensors(2, 6, 7))
    with pytest.raises(popgen.PopgenError, match="another length"):
        popgen.export(lambda *x: flex_attention(*x, block_mask=mask), tensors(2, 6, 7))


def test_blocks_with_no_function_are_ignored_as_in_eager_pytorch_with_a_warning():
    counts, columns = torch.ones(1, 1, 2, dtype=torch.int32), torch.tensor([[[[0, 1], [1, 0]]]], dtype=torch.int32)
    mask = flex.BlockMask.from_kv_blocks(counts, columns, BLOCK_SIZE=2)
    with pytest.warns(UserWarning, match="attends to every key"):
        same(lambda *x: flex_attention(*x, block_mask=mask), tensors(1, 4, 4))


def test_gradients_reach_the_captured_tensors_and_pass_masked_rows():
    def model(q, k, v, slopes):
        mask = create_block_mask(earlier, None, None, q.shape[2], k.shape[2])
        output, lse = flex_attention(q, k, v, lambda s, b, h, i, j: s * slopes[h], mask, return_lse=True)
        return output.sin().sum() + lse[..., 1:].sum()

    def reference(q, k, v, slopes):
        scores = (q @ k.mT / 8**0.5 * slopes[:, None, None])[..., 1:, :]
        scores = scores.masked_fill(~torch.ones(scores.shape[2:], dtype=torch.bool).tril(), -torch.inf)
        return (scores.softmax(-1) @ v).sin().sum() + scores.logsumexp(-1).sum()

    names = ["q", "k", "v", "slopes"]
    result = popgen.export(model, (*tensors(2, 5, 7), SLOPES), dynamic_shapes=(*SIZES, None), grad=names)
    args = [x.clone().requires_grad_() for x in (*tensors(1, 6, 4), SLOPES)]
    want = dict(zip(names, torch.autograd.grad(reference(*args), args), strict=True))
    torch.testing.assert_close(result(*args)[1], want)


def test_the_compiled_function_and_autocast():
    compiled, x = torch.compile(flex_attention, fullgraph=True), tensors(2, 5, 7)
    torch.testing.assert_close(popgen.export(lambda *x: compiled(*x), x)(*x), flex_attention(*x))
    narrow = torch.autocast("cpu", torch.float16)(lambda *x: flex_attention(*x))
    torch.testing.assert_close(popgen.export(narrow, x)(*x), narrow(*x), atol=4e-3, rtol=0)


def test_a_model_may_import_it_late():
    script = """
import torch, popgen
def model(x):
    from torch.nn.attention.flex_attention import flex_attention
    return flex_attention(x, x, x)
x = torch.randn(1, 2, 3, 4)
torch.testing.assert_close(popgen.export(model, (x,))(x), torch.nn.functional.scaled_dot_product_attention(x, x, x))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
