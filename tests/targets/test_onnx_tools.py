"""The forms that the `onnx` target writes for other tools keep the numbers, and the tools find them."""

from collections import Counter

import numpy
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime.quantization import quant_pre_process
from onnxruntime.transformers.optimizer import optimize_model
from torch import nn

import popgen

LOWEST = torch.finfo(torch.float32).min


class Encoder(nn.Module):
    """One layer of BERT, as `transformers` spells it."""

    def __init__(self, first_position=0):
        super().__init__()
        self.words, self.types, self.places = nn.Embedding(30, 16), nn.Embedding(2, 16), nn.Embedding(13, 16)
        self.positions = nn.Buffer(torch.arange(12)[None] + first_position)
        self.type_ids = nn.Buffer(torch.arange(13)[None] % 2)
        self.q, self.k, self.v, self.out = (nn.Linear(16, 16) for _ in range(4))
        self.before, self.after = nn.LayerNorm(16), nn.LayerNorm(16)

    def forward(self, ids, mask):
        batch, length = ids.shape
        positions = self.positions[:, :length]
        types = self.type_ids.gather(1, positions).expand(batch, length)
        x = self.before(self.words(ids) + self.types(types) + self.places(positions))
        rows, steps = torch.arange(batch)[:, None, None, None], torch.arange(length)
        keep = (steps[None, None, :, None] >= 0) & mask.bool()[rows, steps[None, None, None]]
        q, k, v = (layer(x).view(batch, length, 2, 8).transpose(1, 2) for layer in (self.q, self.k, self.v))
        weights = (q @ k.transpose(2, 3) * 8**-0.5 + torch.where(keep, 0.0, LOWEST)).softmax(-1)
        return self.after(self.out((weights @ v).transpose(1, 2).reshape(batch, length, 16)) + x)


def tokens(batch, length):
    return torch.randint(30, (batch, length)), (torch.arange(length) < length - torch.arange(batch)[:, None]).long()


def saved(model, path):
    popgen.export(model, tokens(2, 5), path, dynamic_shapes=({0: "batch", 1: "length"},) * 2, target="onnx")
    return path


def run(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    ports = session.get_inputs()
    kinds = ["int32" if port.type == "tensor(int32)" else None for port in ports]
    return session.run(None, {p.name: numpy.asarray(x, kind) for p, x, kind in zip(ports, inputs, kinds, strict=True)})


def assert_same(model, path, *inputs):
    with torch.no_grad():
        numpy.testing.assert_allclose(run(path, *inputs)[0], model(*inputs), atol=1e-4)


def operators(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def test_the_tools_of_onnx_runtime_follow_the_sizes_and_fuse_an_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = saved(model := Encoder(), "model.onnx")
    quant_pre_process(file, "prepared.onnx")
    optimize_model(file, "bert", 2, 16).save_model_to_file("fused.onnx")
    assert operators("fused.onnx")["Attention"] == operators("fused.onnx")["EmbedLayerNormalization"] == 1
    for path in (file, "prepared.onnx", "fused.onnx"):
        assert_same(model, path, *tokens(3, 12))
    with pytest.raises(Exception, match="length <= 12"):
        run(file, *tokens(3, 13))


def test_positions_that_do_not_count_from_0_are_read_as_stored(tmp_path):
    model = Encoder(first_position=1)
    assert_same(model, saved(model, tmp_path / "model.onnx"), *tokens(3, 7))


def at(x, rows, columns):
    return x[rows(torch.arange(x.shape[0])), columns(torch.arange(x.shape[1]))]


@pytest.mark.parametrize(
    ("model", "gathers"),
    [
        (lambda x: at(x, lambda i: i[:, None, None], lambda j: j[None, None]), False),
        (lambda x: at(x, lambda i: i[None], lambda j: j[:, None]), True),
        (lambda x: at(x, lambda i: i[:, None], lambda j: j[None, :-1]), True),
        (lambda x: at(x, lambda i: i[:, None], lambda j: j.flip(0)[None]), True),
    ],
)
def test_only_an_index_of_every_element_in_order_is_dropped(model, gathers, tmp_path):
    path = tmp_path / "model.onnx"
    popgen.export(model, (torch.randn(2, 3),), path, dynamic_shapes=({0: "m", 1: "n"},), target="onnx")
    assert ("GatherND" in operators(path)) == gathers
    assert_same(model, path, torch.randn(4, 5))


@pytest.mark.parametrize(
    "model",
    [
        lambda x: (x > 0).all(1),
        lambda x: (x > 0).any(0, keepdim=True),
        lambda x: (x + torch.where(torch.arange(3) >= 1, 0.0, LOWEST)).softmax(-1),
        lambda x: (x + torch.where(torch.arange(x.shape[0])[:, None] >= 0, 1.0, LOWEST)).softmax(0),
        lambda x: (x @ x.T * 0.3).softmax(-1),
    ],
)
def test_other_masks_and_scales_keep_their_numbers(model, tmp_path):
    path = tmp_path / "model.onnx"
    popgen.export(model, (torch.randn(2, 3),), path, dynamic_shapes=({0: "n"},), target="onnx")
    assert_same(model, path, torch.randn(9, 3))
