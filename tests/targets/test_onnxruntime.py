"""The fusions of the `onnxruntime` target: where each applies, and that what only looks alike stays right."""

import io
import math
from collections import Counter

import onnx
import pytest
import torch
import torch.nn.functional as F

import popgen

GROUPED, MULTI_HEAD, ROTARY = "GroupQueryAttention", "MultiHeadAttention", "RotaryEmbedding"


def exported(model, *inputs, axes=None, **options):
    """The verified result, and how many nodes of each kind it has."""
    file = io.BytesIO()
    result = popgen.export(model, inputs, file, target="onnxruntime", dynamic_shapes=axes, verify=True, **options)
    proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto)
    return result, Counter(node.op_type for node in proto.graph.node)


def heads(count, tokens, features=16):
    return torch.randn(2, count, tokens, features, generator=torch.Generator().manual_seed(count + tokens))


def cached(mask_of):
    def step(q, k, past, padding):
        keys = torch.cat([past, k], 2)
        values = torch.cat([past * 2, k + 1], 2)
        rows, columns = torch.arange(q.shape[2])[:, None] + past.shape[2], torch.arange(keys.shape[2])
        mask = mask_of(rows, columns, padding[:, None, None, columns])
        repeated = (x[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2) for x in (keys, values))
        return F.scaled_dot_product_attention(q, *repeated, mask), keys, values

    padding = torch.ones(2, 40, dtype=torch.bool)
    padding[1, :5] = padding[0, 2] = False
    new = {0: "batch", 2: "new"}
    return exported(
        step, heads(4, 5), heads(2, 5), heads(2, 3), padding, axes=(new, new, {0: "batch", 2: "past"}, {0: "batch"})
    )


MASKS = {
    "causal": (GROUPED, lambda i, j, p: j <= i),
    "strictly below the next": (GROUPED, lambda i, j, p: i + 1 > j),
    "window": (GROUPED, lambda i, j, p: (j <= i) & (j > i - 3)),
    "window of one": (GROUPED, lambda i, j, p: (j <= i) & (j >= i)),
    "two windows": (GROUPED, lambda i, j, p: (j <= i) & (j > i - 2) & (j > i - 4)),
    "padded": (GROUPED, lambda i, j, p: (j <= i) & p),
    "padded window": (GROUPED, lambda i, j, p: (j <= i) & (j > i - 3) & p),
    "lowest": (GROUPED, lambda i, j, p: torch.where(j <= i, 0.0, torch.finfo().min)),
    "padded lowest": (MULTI_HEAD, lambda i, j, p: torch.where((j <= i) & p, 0.0, torch.finfo().min)),
    "a small penalty": (MULTI_HEAD, lambda i, j, p: torch.where(j <= i, 0.0, -2.0)),
    "one ahead": (MULTI_HEAD, lambda i, j, p: j <= i + 1),
    "without itself": (MULTI_HEAD, lambda i, j, p: j < i),
    "backwards": (MULTI_HEAD, lambda i, j, p: j >= i),
    "or": (MULTI_HEAD, lambda i, j, p: (j <= i) | p),
    "every other": (MULTI_HEAD, lambda i, j, p: 2 * j <= i),
}


@pytest.mark.parametrize("name", MASKS)
def test_attention_is_causal_only_where_its_mask_proves_it(name):
    kernel, mask_of = MASKS[name]
    _, kinds = cached(mask_of)
    assert (kinds[kernel], kinds["Softmax"]) == (1, 0)


def test_an_empty_batch_fails_a_check_and_does_not_reach_the_kernel():
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x, is_causal=True)

    result, kinds = exported(attend, heads(2, 3), axes=({0: "batch"},))
    assert kinds[GROUPED] == 1 and "at least one token" in str(result.assumptions[0])
    with pytest.raises(popgen.PopgenError, match="at least one token"):
        result(heads(2, 3)[:0])


@pytest.mark.parametrize("dtype", [torch.bool, torch.float32])
def test_a_query_with_no_key_gives_zeros(dtype):
    mask = torch.rand(2, 1, 5, 3, generator=torch.Generator().manual_seed(0)) > 0.4
    mask[0, 0, 1] = False
    mask = mask if dtype == torch.bool else torch.where(mask, 0.5, -math.inf)
    result, kinds = exported(F.scaled_dot_product_attention, heads(2, 5), heads(2, 3), heads(2, 3, 7), mask)
    assert kinds[MULTI_HEAD] == 1 and not result(heads(2, 5), heads(2, 3), heads(2, 3, 7), mask)[0, :, 1].any()


@pytest.mark.parametrize("bias", [torch.finfo().min, -math.inf])
def test_one_query_whose_keys_all_have_the_lowest_bias(bias):
    def step(q, k, past, mask):
        keys = torch.cat([past, k], 2)
        return F.scaled_dot_product_attention(q, keys, keys, mask), (q @ keys.mT + mask).softmax(-1) @ keys

    _, kinds = exported(step, heads(2, 1), heads(2, 1) + 1, heads(2, 4), torch.full((1, 1, 1, 5), bias))
    assert kinds[MULTI_HEAD] == 2


def test_attention_takes_sizes_of_zero():
    axes = ({0: "batch", 2: "queries"}, {0: "batch", 2: "keys"})
    result, _ = exported(lambda q, k: F.scaled_dot_product_attention(q, k, k), heads(2, 5), heads(2, 3), axes=axes)
    for q, k in [(heads(2, 0), heads(2, 3)), (heads(2, 5), heads(2, 0)), (heads(2, 5)[:0], heads(2, 3)[:0])]:
        result.verify((q, k))


def test_attention_that_is_spelled_out_is_fused_too():
    _, kinds = exported(lambda q, k, b: (q @ k.mT / 3 + b).softmax(-1) @ k, heads(2, 5), heads(2, 3), torch.randn(3))
    assert (kinds[MULTI_HEAD], kinds["Softmax"]) == (1, 0)


SCORES = {
    "a soft cap": (1, lambda s, bias: ((s * 0.3 / 2).tanh() * 2 + bias).softmax(-1)),
    "a cap that also scales": (1, lambda s, bias: (s.tanh() * 5 + bias).softmax(-1)),
    "a cap after the mask": (0, lambda s, bias: ((s + bias).tanh() * 2).softmax(-1)),
    "a cap with another mask": (0, lambda s, bias: (s.tanh() + bias.mT).softmax(-1)),
    "a negative cap": (0, lambda s, bias: (s.tanh() * -2 + bias).softmax(-1)),
    "a sink": (0, lambda s, bias: F.pad(s + bias, (0, 1)).softmax(-1)[..., :-1]),
    "a softmax over the queries": (0, lambda s, bias: (s + bias).softmax(-2)),
}


@pytest.mark.parametrize("name", SCORES)
def test_capped_scores_are_fused_and_a_note_explains_any_others(name):
    count, weights = SCORES[name]

    def attend(q, k):
        index = torch.arange(q.shape[2])
        return weights(q @ k.mT, torch.where(index <= index[:, None], 0.0, -math.inf)) @ k

    result, kinds = exported(attend, heads(2, 5), heads(2, 5).flip(3), axes=({2: "tokens"},) * 2)
    assert (kinds[GROUPED], kinds[MULTI_HEAD], "is not fused" in str(result)) == (count, 0, not count)


@pytest.mark.parametrize(("shared", "axis", "count"), [(1, 2, 1), (1, 1, 1), (2, 2, 1), (2, 1, 0)])
def test_repeated_heads_are_cached_once_only_if_neighbours_share_them(shared, axis, count):
    def step(q, k, past):
        keys = torch.cat([past, k], 2)
        repeated = keys.unsqueeze(axis).expand(-1, shared, 4 // shared, -1, -1).flatten(1, 2)
        return F.scaled_dot_product_attention(q, repeated, repeated), keys

    assert exported(step, heads(4, 1), heads(shared, 1), heads(shared, 3))[1][GROUPED] == count


def test_the_notes_name_the_layers_that_are_not_fused():
    class Layer(torch.nn.Module):
        def forward(self, x):
            return F.scaled_dot_product_attention(x, x, x, is_causal=True)

    result, kinds = exported(torch.nn.Sequential(Layer(), torch.nn.ReLU(), Layer()), heads(2, 3, 12))
    (note,) = result.notes
    assert kinds[GROUPED] == 0 and "12 features, which is no multiple of 8" in note and note.endswith("({0,2})")


def halves(x):
    return torch.cat([-x[..., x.shape[-1] // 2 :], x[..., : x.shape[-1] // 2]], -1)


def pairs(x):
    return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)


TURNS = {
    "halves": (1, halves, lambda a: torch.cat([a, a], -1)),
    "chunks": (1, lambda x: torch.cat([-x.chunk(2, -1)[1], x.chunk(2, -1)[0]], -1), lambda a: torch.cat([a, a], -1)),
    "pairs": (1, pairs, lambda a: a.repeat_interleave(2, -1)),
    "unequal halves": (0, halves, lambda a: torch.cat([a, 2 * a], -1)),
    "pairs with a table of halves": (0, pairs, lambda a: torch.cat([a, a], -1)),
    "the other way round": (0, lambda x: torch.cat([x[..., 8:], -x[..., :8]], -1), lambda a: torch.cat([a, a], -1)),
    "a table for each head": (0, halves, lambda a: torch.cat([a, a], -1) * torch.tensor([1.0, 2.0])[:, None, None]),
}


@pytest.mark.parametrize("name", TURNS)
def test_a_rotary_embedding_is_fused_only_where_it_turns_pairs(name):
    count, turned, table = TURNS[name]

    def rotary(x, angles):
        return x * table(angles).cos() + turned(x) * table(angles).sin()

    axes = ({0: "batch", 2: "tokens"},) * 2
    result, kinds = exported(rotary, heads(2, 3), heads(1, 3, 8), axes=axes)
    assert kinds[ROTARY] == count
    result.verify((heads(2, 3)[:0], heads(1, 3, 8)[:0]))
    result.verify((heads(2, 0), heads(1, 0, 8)))


class Experts(torch.nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.first, self.second = (torch.nn.Parameter(torch.randn(3, *sizes) / 2) for sizes in [(16, 12), (12, 8)])
        self.activation = activation

    def forward(self, rows, ends):
        gate, up = torch._grouped_mm(rows, self.first.mT, ends).chunk(2, -1)
        return torch._grouped_mm(self.activation(gate) * up, self.second.mT, ends)


@pytest.mark.parametrize(("activation", "count"), [(F.silu, 1), (F.relu, 0)])
def test_gated_experts_are_one_node(activation, count):
    ends = torch.tensor([2, 2, 7], dtype=torch.int32)
    result, kinds = exported(Experts(activation), 4 * torch.randn(7, 12), ends)
    assert (kinds["MoE"], kinds["Loop"], bool(result.notes)) == (count, 2 - 2 * count, not count)


def test_experts_keep_their_gradients():
    model, ends = Experts(F.silu), torch.tensor([2, 2, 7], dtype=torch.int32)
    exported(lambda rows: torch._grouped_mm(rows, model.first.mT, ends).square().sum(), torch.randn(7, 12), grad="rows")


class Tied(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.table, self.layer = torch.nn.Embedding(50, features), torch.nn.Linear(features, features)

    def forward(self, ids):
        rows = self.table(ids)
        return rows, F.linear(self.layer(rows.flatten(0, 1)), self.table.weight)


@pytest.mark.parametrize("features", [64, 75])
def test_four_bit_products_are_packed_and_a_tied_table_is_stored_once(features):
    model, ids = Tied(features), torch.tensor([[0, 49, 7], [3, 3, 20]])
    result, kinds = exported(model, ids, quantize="int4")
    standard = popgen.export(model, (ids,), quantize="int4", target_options={"block_size": 64})
    assert kinds["MatMulNBits"] == 2 and not kinds["MatMul"] + kinds["Gemm"]
    assert sum(50 in weight.shape for weight in result.graph.weights) == 3  # The levels, scales and zero points.
    assert any("turns NaN into a number" in note for note in result.notes)
    assert result._exported.nudge == 2**-7 > standard._exported.nudge  # `verify` allows for the kernel's rounding.
    (rows, logits), (want_rows, want_logits) = result(ids), standard(ids)
    assert torch.equal(rows, want_rows) and (logits - want_logits).norm() < 0.02 * want_logits.norm()


def test_a_triangular_window_in_float16():
    def attend(q, k):
        shown = torch.ones(q.shape[2], q.shape[2], dtype=torch.bool)
        return F.scaled_dot_product_attention(q, k, k, shown.tril() & shown.triu(-2), enable_gqa=True)

    _, kinds = exported(attend, heads(4, 9).half(), heads(2, 9).half(), axes=({2: "tokens"},) * 2)
    assert kinds[GROUPED] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("connect(graph.nodes[0], 0, graph.outputs[0])", "not computed in the main graph before it is read"),
        ("give(0, graph.inputs[1])", "cannot stand for float32"),
    ],
)
def test_a_step_cannot_rewire_the_graph_into_an_invalid_one(change, message, tmp_path):
    (tmp_path / "target.yaml").write_text("extends: onnxruntime\nafter: {fuse: [{rewire: 'step.py:change'}]}\n")
    (tmp_path / "step.py").write_text(f"def change(graph, wiring):\n    wiring.{change}\n")
    with pytest.raises(popgen.PopgenError, match=message):
        popgen.export(lambda x, y: x.exp() + y, (torch.zeros(2), torch.zeros(1)), target=tmp_path)


def test_a_step_can_follow_only_one_that_the_target_has(tmp_path):
    (tmp_path / "target.yaml").write_text("extends: onnxruntime\nafter: {fusing: [tidy]}\n")
    with pytest.raises(popgen.PopgenError, match="`after` names `fusing`"):
        popgen.export(torch.relu, (torch.zeros(2),), target=tmp_path)
