"""`quantize=` stores a float model's weights in 8 or 4 bits."""

from functools import partial

import pytest
import torch
from torch import nn

import popgen
from popgen.cli import main
from tests.quantised.files import as_written, exported, kernels, stored
from tests.targets.core.operators import NUMPY

each_width = pytest.mark.parametrize("width", ["int8", "int4"])
STORED = {"int8": "int8", "int4": "uint4"}
# The relative error that one layer of normally distributed weights is left with.
ERROR = {"int8": 0.008, "int4": 0.085}


def error(got, want):
    return ((got - want).norm() / want.norm()).item()


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(101, 72), nn.Linear(72, 101, bias=False)
        self.head.weight = self.table.weight

    def forward(self, ids):
        return self.head(self.table(ids))


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.experts, self.columns = nn.Parameter(torch.randn(3, 40, 64)), nn.Parameter(torch.randn(40, 33))
        self.register_buffer("table", torch.randn(33, 40))

    def forward(self, x):
        return sum(x @ self.experts[i].T for i in range(3)) @ self.columns @ self.table


@each_width
@pytest.mark.parametrize("shape", [(64,), (3, 64), (75,)], ids=str)
def test_a_linear_layer_gets_an_integer_kernel(width, shape):
    layer = nn.Linear(shape[-1], 49)
    nn.init.normal_(layer.weight)
    result = exported(layer, x := torch.randn(20, *shape), quantize=width)
    assert 0 < error(as_written(result, x), layer(x)) < ERROR[width]
    assert (stored(result, 1000), kernels(result).count("MatMulNBits")) == ([STORED[width]], 1)


def test_scales_leave_less_error_than_those_that_span_the_range():
    layer = nn.Linear(256, 64, bias=False)
    blocks = nn.init.normal_(layer.weight).detach().view(-1, 32)
    low, step = blocks.amin(1, True), (blocks.amax(1, True) - blocks.amin(1, True)) / 15
    zero = (-low / step).round()
    spanning = (((blocks / step).round() + zero).clamp(0, 15) - zero) * step
    ours = as_written(exported(layer, torch.eye(256), quantize="int4"), torch.eye(256)).T
    assert error(ours.reshape(-1, 32), blocks) < 0.97 * error(spanning, blocks)


def test_a_wide_column_does_not_coarsen_its_neighbours():
    layer, x = nn.Linear(64, 128, bias=False), torch.randn(20, 64)
    nn.init.normal_(layer.weight).data[:, ::32] *= 30
    x[:, ::32] /= 30
    assert error(as_written(exported(layer, x, quantize="int4"), x), layer(x)) < 1.1 * ERROR["int4"]


# What comes before a product, and how many `Mul` nodes its gains add.
BEFORE = {
    "a norm": (0, lambda m, x: m.last(m.norm(x))),
    "a gated layer": (0, lambda m, x: m.last(x.sigmoid() * m.first(m.norm(x)))),
    "a sum of layers": (0, lambda m, x: m.last(m.first(h := m.norm(x)) + m.second(h))),
    "a norm with another use": (1, lambda m, x: m.last(h := m.norm(x)) + h / 30),
    "a norm that is called twice": (0, lambda m, x: m.last(m.norm(m.norm(x)))),
    "a sum with an input": (1, lambda m, x: m.last(m.norm(x) + x / 30)),
    "a square": (1, lambda m, x: m.last((h := m.norm(x)) * h)),
}


@pytest.mark.parametrize("name", BEFORE)
def test_a_stored_factor_makes_up_for_wide_columns(name):
    count, function = BEFORE[name]
    layers = nn.ModuleDict({name: nn.Linear(64, 64) for name in ("first", "second", "last")})
    layers.norm, x = nn.LayerNorm(64), torch.randn(4, 5, 64)
    nn.init.normal_(layers.norm.bias)
    layers.last.weight.data *= torch.logspace(-1, 1, 64)
    result, plain = (exported(partial(function, layers), x, quantize=width) for width in ("int4", None))
    assert error(as_written(result, x), plain(x)) < 2 * ERROR["int4"]
    assert kernels(result).count("Mul") - kernels(plain).count("Mul") == count


@each_width
@pytest.mark.parametrize("target", [None, "onnxruntime"])
def test_a_tied_weight_is_stored_once(width, target):
    model, ids = Tied(), torch.randint(101, (4, 5))
    model.table.weight.data *= torch.linspace(0.7, 1.4, 72)
    result = exported(model, ids, quantize=width, target=target)
    assert error(result(ids), model(ids)) < 1.5 * ERROR[width]
    assert len(stored(result, 1000)) == 1
    assert "MatMulNBits" in kernels(result)


@each_width
def test_parameters_of_any_layout_are_quantised_and_buffers_are_not(width):
    model, x = Experts(), torch.randn(20, 64)
    result = exported(model, x, quantize=width)
    assert error(as_written(result, x), model(x)) < 1.5 * ERROR[width]
    assert set(stored(result, 1300)) == {STORED[width], "float"} and stored(result, 1300).count("float") == 1


@each_width
def test_the_projections_of_attention_are_fused_one_by_one(width):
    layer, x = nn.MultiheadAttention(64, 2, batch_first=True).eval(), torch.randn(2, 5, 64)

    def model(x):
        return layer(x, x + 1, x * 2)[0]

    result = exported(model, x, quantize=width)
    assert error(as_written(result, x), model(x)) < 2 * ERROR[width]
    assert kernels(result).count("MatMulNBits") == 4


def test_a_convolution_keeps_8_bits_and_its_folded_norm():
    model = nn.Sequential(nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ConvTranspose2d(16, 8, 3)).eval()
    result = exported(model, x := torch.randn(2, 8, 5, 5), quantize="int4")
    assert error(as_written(result, x), model(x)) < 2 * ERROR["int8"]
    assert (stored(result, 1000), kernels(result)) == (["int8", "int8"], ["Conv", "ConvTranspose"])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_verify_reports_the_distance_from_the_float_model(dtype):
    model, ids = Tied().to(dtype), torch.randint(101, (4, 5))
    result = exported(model, ids, quantize="int4")
    assert result.verify() == pytest.approx((result(ids).double() - model(ids).double()).abs().max().item())
    assert f"`output` is {error(result(ids).double(), model(ids).double()):.2%} from the float model's" in str(result)
    assert "MatMulNBits" in kernels(result)


@each_width
@pytest.mark.parametrize("size", [0.0, 1e-42, 1e-30, 1e30])
def test_weights_of_any_size_keep_their_precision(width, size):
    layer = nn.Linear(64, 80, bias=False)
    layer.weight.data = torch.randn(80, 64) * size
    got = as_written(exported(layer, torch.eye(64), quantize=width), torch.eye(64)).T.double()
    assert (got - layer.weight.double()).norm() <= ERROR[width] * layer.weight.double().norm() + 1e-36


def test_a_weight_that_is_not_finite_is_named(tmp_path):
    layer = nn.Linear(64, 32)
    layer.weight.data[3, 3] = torch.nan
    with pytest.raises(popgen.PopgenError, match="`weight` holds a NaN"):
        popgen.export(layer, (torch.ones(64),), tmp_path / "model.onnx", quantize="int8")
    assert not list(tmp_path.iterdir())


def test_a_model_with_nothing_to_quantise_warns():
    with pytest.warns(UserWarning, match="has changed nothing"):
        popgen.export(nn.Linear(3, 3), (torch.ones(3),), quantize="int8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": True}, 'must be "int8" or "int4"'),
        ({"quantize": "int4", "opset_version": 20}, "Opset 20 has no dtype of 4 bits"),
        ({"quantize": "int4", "target_options": {"block_size": 48}}, "must be one of 16, 32"),
        ({"quantize": "int8", "grad": "weight"}, "cannot go with `grad`"),
        ({"quantize": "int8", "export_params": False}, "cannot go with `export_params=False`"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(options, message):
    with pytest.raises(popgen.PopgenError, match=message):
        popgen.export(nn.Linear(64, 32), (torch.ones(64),), **options)


@each_width
def test_a_target_with_the_core_alone_computes_the_same(width):
    model, ids = Tied(), torch.randint(101, (4, 5))
    result = exported(model, ids, quantize=width, target=NUMPY)
    torch.testing.assert_close(result(ids), as_written(exported(model, ids, quantize=width), ids), rtol=1e-4, atol=1e-4)
    assert any("each level takes a byte" in note for note in result.notes) == (width == "int4")


def test_the_command_quantises_and_reports_the_distance(tmp_path, capsys):
    (source := tmp_path / "layer.py").write_text(
        "import torch\ndef build():\n    return torch.nn.Linear(256, 64), (torch.randn(2, 256),)\n"
    )
    arguments = ["export", f"{source}:build", "-o", str(tmp_path / "layer.onnx"), "--quantize", "int4", "--verify"]
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    printed = capsys.readouterr().out
    assert not ended.value.code
    assert "from the float model's" in printed and "before quantisation, ONNX Runtime agrees" in printed
    assert (tmp_path / "layer.onnx").stat().st_size < 256 * 64


class Repeating(nn.Linear):
    def forward(self, x):
        if x.sum() > 0:
            x = super().forward(x)
        for _ in range(x.shape[0]):
            x = super().forward(x)
        return x


class Picking(nn.Embedding):
    def __init__(self):
        super().__init__(70, 64)
        self.experts = nn.Parameter(torch.randn(3, 64, 64))

    def forward(self, ids):
        return super().forward(ids) @ self.experts[ids[:, 0] % 3] + super().forward(ids) @ self.experts[0]


@each_width
@pytest.mark.parametrize("target", [None, "onnx", "onnxruntime"])
def test_the_fusions_of_onnx_runtime_meet_no_pattern_that_they_get_wrong(width, target):
    for model, x in ((Repeating(64, 64), torch.rand(2, 64)), (Picking(), torch.randint(70, (2, 5)))):
        assert error(exported(model, x, quantize=width, target=target)(x), model(x)) < 2.5 * ERROR[width]


def test_a_weight_of_two_products_is_not_dequantised_in_each_run():
    layer, x = nn.Linear(64, 64), torch.randn(2, 3, 64)
    result = exported(nn.Sequential(layer, nn.ReLU(), layer), x, quantize="int4")
    assert stored(result, 1000) == ["uint4"] and "DequantizeLinear" not in kernels(result)
