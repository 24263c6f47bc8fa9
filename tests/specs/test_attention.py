"""Softmax and attention, above all where a whole row is masked."""

from math import inf, nan

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.specs.comparison import check

aten = torch.ops.aten


def test_softmax_of_rows_that_are_not_finite():
    def each(x):
        special = torch.special.softmax(x, 1), torch.special.log_softmax(x, 1, dtype=torch.float64)
        return (
            x.softmax(1),
            aten._safe_softmax(x, 1),
            aten._softmax(x, 1, False),
            aten._log_softmax(x, 1, False),
            special,
        )

    check(each, torch.tensor([[-inf, -inf, -inf], [0, -inf, 1], [nan, 0, 1], [inf, 0, 1], [1e4, 0, -1e4]]))


@pytest.mark.parametrize("opset", [17, 23])
@pytest.mark.parametrize("lead", [(), (2,), (2, 3), (2, 1, 3)])
def test_a_query_with_no_key_gives_zeros(lead, opset):
    def attend(q, k, v, mask):
        masks = (mask, torch.zeros(mask.shape).masked_fill(~mask, -inf))
        return [F.scaled_dot_product_attention(q, k, v, one, scale=0.3) for one in masks]

    def inputs(m, n):
        return [torch.randn(*lead, m, 4), *torch.randn(2, *lead, n, 4), torch.ones(m, n).tril(-2).bool()]

    queries, keys = {len(lead): "m"}, {len(lead): "n"}
    dynamic = [queries, keys, keys, {0: "m", 1: "n"}]
    # ONNX Runtime's own Attention, from opset 23 on, fails a run without keys.
    others = [inputs(1, 1), inputs(3, 0 if opset < 23 else 2)]
    check(attend, *inputs(5, 6), others=others, dynamic=dynamic, opset_version=opset)


@pytest.mark.parametrize("opset", [20, 23])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_row_of_the_lowest_number_attends_to_every_key(dtype, opset):
    mask = torch.tensor([[torch.finfo(dtype).min], [-inf], [0]], dtype=dtype)
    check(F.scaled_dot_product_attention, *torch.randn(3, 2, 2, 3, 4, dtype=dtype), mask, opset_version=opset)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("lead", [(), (2, 3)])
def test_queries_without_features_attend_evenly(lead, dtype):
    def inputs(features):
        return [*torch.randn(2, *lead, 5, features, dtype=dtype), torch.randn(*lead, 5, 4, dtype=dtype)]

    check(F.scaled_dot_product_attention, *inputs(0))
    last = {len(lead) + 1: "features"}
    check(F.scaled_dot_product_attention, *inputs(6), others=[inputs(0)], dynamic=[last, last, None])


@pytest.mark.parametrize("heads", [(6, 2, 2), (6, 3, 1)])
def test_grouped_heads_with_more_keys_than_queries(heads):
    q, k, v = (torch.randn(2, count, length, 4) for count, length in zip(heads, (3, 5, 5), strict=True))
    check(lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True), q, k, v)


def test_keys_broadcast_over_the_batch():
    check(F.scaled_dot_product_attention, torch.randn(3, 2, 4, 5), *torch.randn(2, 1, 1, 6, 5))


def test_the_flash_kernel_gives_its_normaliser():
    mask = torch.full((4, 4), -inf).triu()
    check(
        lambda m, *qkv: aten._scaled_dot_product_flash_attention_for_cpu(*qkv, attn_mask=m),
        mask,
        *torch.randn(3, 2, 2, 4, 8),
    )


@pytest.mark.filterwarnings("ignore")
def test_a_transformer_follows_its_sizes():
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True).eval()

    def translate(source, target):
        mask = nn.Transformer.generate_square_subsequent_mask(target.shape[1])
        return model(source, target, tgt_mask=mask, tgt_is_causal=True)

    first, other = ([torch.randn(b, m, 8), torch.randn(b, n, 8)] for b, m, n in ((2, 5, 4), (3, 1, 7)))
    check(translate, *first, others=[other], dynamic=[{0: "b", 1: "m"}, {0: "b", 1: "n"}])
