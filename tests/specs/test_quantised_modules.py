"""Models from `torch.ao.quantization`: converted, dynamic and fake-quantised."""

import pytest
import torch
from torch import nn
from torch.ao import quantization as ao
from torch.ao.nn import quantized as nnq
from torch.ao.nn.quantized import dynamic
from torch.nn import functional as F

import popgen
from tests.quantised.files import as_written, assert_rounds_alike, exported, kernels, stored

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


def converted(model, x, fused=()):
    model = ao.QuantWrapper(model).eval()
    model.qconfig = ao.get_default_qconfig("x86")._replace(activation=ao.default_observer)
    for layer in model.modules():
        if isinstance(layer, nn.ConvTranspose1d | nn.ConvTranspose2d):
            layer.qconfig = ao.default_qconfig
    if fused:
        ao.fuse_modules(model.module, fused, inplace=True)
    ao.prepare(model, inplace=True)(x)
    return ao.convert(model)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.relu = nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()
        self.sum, self.join, self.gate = (nnq.FloatFunctional() for _ in range(3))
        self.head = nn.Linear(16, 5)

    def forward(self, x):
        y = self.sum.add_relu(self.relu(self.norm(self.conv(x))), x)
        y = self.join.cat([y, self.gate.mul(x, y)], 1)
        return self.head(F.adaptive_avg_pool2d(F.max_pool2d(y, 2), 1).flatten(1))


@pytest.mark.parametrize("scales", [1, 4], ids=["one scale", "one for each channel"])
def test_a_fused_convolution_of_the_largest_levels_does_not_saturate(scales):
    class Extreme(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.full((4, 8, 3, 3), 127.0))
            self.scale, self.zero = nn.Buffer(torch.ones(scales)), nn.Buffer(torch.zeros(scales, dtype=torch.int32))

        def forward(self, x):
            if scales == 1:
                weight = torch.fake_quantize_per_tensor_affine(self.weight, 1.0, 0, -128, 127)
            else:
                weight = torch.fake_quantize_per_channel_affine(self.weight, self.scale, self.zero, 0, -128, 127)
            y = F.conv2d(torch.fake_quantize_per_tensor_affine(x, 1.0, 0, 0, 255), weight)
            return torch.fake_quantize_per_tensor_affine(y, 2.0**14, 0, 0, 255)

    model, x = Extreme(), torch.full((2, 8, 5, 5), 255.0)
    result = exported(model, x)
    assert "QLinearConv" in kernels(result)
    assert torch.equal(result(x), model(x))


def test_a_converted_network_runs_on_integer_kernels():
    x = torch.randn(16, 8, 8, 8)
    model = converted(Residual(), x, [["conv", "norm", "relu"]])
    result = exported(model, x[:2], verify=True)
    assert_rounds_alike(result, model, x, 3 * x[:5])
    assert {"QLinearConv", "QLinearAdd", "QLinearMul", "MatMulInteger"} <= set(kernels(result))
    assert stored(result, 64) == ["int8", "int8"]


LAYERS = {
    "conv1d": lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 6, 3, 2, 1, 2, 2)),
    "conv3d": lambda: nn.Sequential(nn.Unflatten(1, (2, 2)), nn.Conv3d(2, 3, (1, 3, 2), padding=(0, 1, 0))),
    "reflected": lambda: nn.Conv2d(4, 3, 3, padding=1, padding_mode="reflect", bias=False),
    "transposed": lambda: nn.ConvTranspose2d(4, 3, 3, 2, 1, 1),
    "transposed1d": lambda: nn.Sequential(nn.Flatten(2), nn.ConvTranspose1d(4, 3, 3, 2, 1, 1)),
    "linear": lambda: nn.Linear(6, 3),
    "batch norm": lambda: nn.BatchNorm2d(4),
    "layer norm": lambda: nn.LayerNorm(6),
    "group norm": lambda: nn.GroupNorm(2, 4),
    "instance norm": lambda: nn.InstanceNorm2d(4, affine=True),
    "in place": lambda: nn.Sequential(nn.ReLU(inplace=True), nn.ReLU6(inplace=True), nn.Dropout()),
    **{kind.__name__: kind for kind in (nn.Hardswish, nn.ELU, nn.LeakyReLU, nn.Hardtanh, nn.GELU)},
    **{kind.__name__: kind for kind in (nn.Sigmoid, nn.Tanh, nn.Hardsigmoid)},
}


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_a_converted_layer_gives_the_levels_of_pytorch(layer):
    x = torch.randn(12, 4, 6, 6)
    model = converted(layer(), x)
    assert_rounds_alike(exported(model, x[:2]), model, x, 3 * x[:7])


CALLS = {
    "moves": lambda q: q.permute(0, 2, 1, 3).contiguous().view(q.size(0), -1)[:, 3::2].chunk(2, 1)[1],
    "a write through a view": lambda q: (F.relu(q[:, :2], inplace=True), q)[1],
    "adaptive average": lambda q: F.adaptive_avg_pool2d(q, 3),
    "mean": lambda q: q.mean((2, 3)),
    "mean of one axis": lambda q: q.mean(1, keepdim=True),
    "nearest": lambda q: F.interpolate(q, scale_factor=2),
    "bilinear": lambda q: F.interpolate(q, scale_factor=2, mode="bilinear"),
    "pad": lambda q: F.pad(q, (1, 2), value=0.4),
    "cat": lambda q: torch.cat([q, torch.sigmoid(q)], 1),
    "a list": lambda q: torch.quantize_per_tensor(torch.dequantize([q, q.relu()])[1], 0.03, 9, torch.quint8),
    "clamp": lambda q: q.clamp(-0.33, 1e9),
    "softmax": lambda q: torch.ops.quantized.softmax(q, 1, 1 / 256, 0),
    "matmul": lambda q: torch.ops.quantized.matmul(q, q, 0.213, 100),
    "scalars": lambda q: torch.ops.quantized.mul_scalar(torch.ops.quantized.add_scalar(q, 0.7), -1.5),
    "a large scalar": lambda q: torch.ops.quantized.add_scalar(q, 9.0),
}


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_call_on_a_quantised_tensor_gives_the_levels_of_pytorch(call, channels_last):
    def model(x):
        x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
        return call(torch.quantize_per_tensor(x, 0.03, 121, torch.quint8)).dequantize()

    x = torch.randn(9, 4, 6, 6)
    assert_rounds_alike(exported(model, x[:2]), model, x)


@pytest.mark.parametrize("zero", [120, 121])
@pytest.mark.parametrize("window", [(2,), (3, 2, 1), (3, 2, 1, False, False)], ids=str)
def test_a_pool_takes_ties_as_pytorch_does_after_a_convolution(window, zero):
    def model(x):
        x = x.contiguous(memory_format=torch.channels_last)
        return F.avg_pool2d(torch.quantize_per_tensor(x, 0.03, zero, torch.quint8), *window).dequantize()

    assert_rounds_alike(exported(model, x := torch.randn(2, 64, 6, 6)), model, x)


@pytest.mark.parametrize(
    ("call", "message"),
    [(lambda q: q, "cannot return or keep a quantised"), (lambda q: q.sort(), "cannot trace `sort` on a quantised")],
)
def test_what_has_no_rule_is_refused(call, message):
    with pytest.raises(popgen.PopgenError, match=message):
        popgen.export(lambda x: call(torch.quantize_per_tensor(x, 0.1, 0, torch.qint8)), (torch.ones(3),))


@pytest.mark.parametrize("config", [ao.default_dynamic_qconfig, ao.per_channel_dynamic_qconfig], ids=["one", "many"])
def test_dynamic_quantisation_multiplies_integers(config):
    model = ao.quantize_dynamic(nn.Sequential(nn.Linear(32, 24), nn.ReLU(), nn.Linear(24, 8)), {nn.Linear: config})
    x = torch.randn(6, 3, 32)
    result = exported(model, x[:2], verify=True)
    assert_rounds_alike(result, model, x, x.abs(), x * 0, x.sign(), x[:0])
    assert sum("MatMulInteger" in kernel for kernel in kernels(result)) == 2
    assert stored(result, 100) == ["int8", "int8"]


def test_dynamic_quantisation_to_float16_stores_16_bits():
    model = ao.quantize_dynamic(nn.Sequential(nn.Linear(32, 24)), dtype=torch.float16)
    result = exported(model, x := torch.randn(6, 32))
    assert_rounds_alike(result, model, x)
    assert stored(result, 100) == ["float16"]


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16], ids=str)
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_dynamic_recurrent_layer_takes_any_length(kind, dtype):
    layer = ao.quantize_dynamic(nn.Sequential(kind(6, 5, 2, bidirectional=True, batch_first=True)), dtype=dtype)

    def model(x):
        y, state = layer(x)
        return torch.cat([y.flatten(), *(one.flatten() for one in state)])

    result = popgen.export(model, (torch.randn(2, 3, 6),), dynamic_shapes=({0: "batch", 1: "length"},))
    assert_rounds_alike(result, model, torch.randn(3, 5, 6), torch.randn(1, 1, 6))


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_a_dynamic_cell_exports(kind):
    cell = ao.quantize_dynamic(nn.Sequential(kind(6, 5)))[0]

    def model(x):
        return cell(x, cell(x))[-1]

    assert_rounds_alike(exported(model, x := torch.randn(4, 6)), model, x)


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
def test_a_quantised_embedding_keeps_its_width(kind, bits):
    table = nn.Sequential(kind(50, 16))
    table.qconfig = ao.float_qparams_weight_only_qconfig if bits == 8 else ao.float_qparams_weight_only_qconfig_4bit
    (table,) = ao.convert(ao.prepare(table))
    if (kind, bits) == (nn.Embedding, 4):  # The conversion leaves the module with the wrong dtype.
        with pytest.raises(popgen.PopgenError, match="not packed in 8 bits"):
            exported(table, torch.tensor([1, 2]))
        table.dtype = torch.quint4x2

    def model(ids):
        return table(ids) if kind is nn.Embedding else table(ids, torch.tensor([0, 2, 2, 7, 9]))

    result = exported(model, ids := torch.randint(50, (9,)))
    assert_rounds_alike(result, model, ids)
    assert stored(result, 800) == [f"uint{bits}"]


def trained(version):
    model = ao.QuantWrapper(nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 1))).train()
    model.qconfig = ao.get_default_qat_qconfig("x86", version)
    ao.prepare_qat(model, inplace=True)(torch.randn(8, 3, 6, 6))
    return model.eval()


@pytest.mark.parametrize("version", [0, 1])
def test_fake_quantisation_becomes_real(version):
    model, x = trained(version).apply(ao.disable_observer), torch.randn(9, 3, 6, 6)
    result = exported(model, x[:2])
    assert_rounds_alike(result, model, x, 3 * x)
    assert kernels(result).count("QLinearConv") == 2
    assert (stored(result, 64), result.output_names) == (["int8", "int8"], ["output"])


def test_an_observer_that_is_on_updates_its_range():
    result = exported(trained(1), torch.randn(9, 3, 6, 6), verify=True)
    assert "quant.activation_post_process.scale.updated" in result.output_names


def test_verify_tells_a_wrong_weight_from_a_rounding():
    x = torch.randn(16, 8, 8, 8)
    model = converted(Residual(), x)
    result = exported(model, x)
    weight, bias = model.module.head._weight_bias()
    model.module.head.set_weight_bias(weight, bias + 3 * model.module.head.scale)
    assert not torch.allclose(as_written(result, x), model(x))
    with pytest.raises(popgen.PopgenError, match="differs from eager PyTorch"):
        result.verify()


def test_a_dynamic_convolution_rounds_its_result_too():
    layer = nn.Conv2d(4, 3, 3, padding=1)
    layer.qconfig = ao.default_dynamic_qconfig
    model = dynamic.Conv2d.from_float(layer)
    assert_rounds_alike(exported(model, x := torch.randn(9, 4, 6, 6)), model, x, x.abs())


def test_a_converted_model_exports_from_torchscript():
    x = torch.randn(16, 8, 8, 8)
    model = torch.jit.trace(converted(Residual(), x, [["conv", "norm", "relu"]]), x)
    assert_rounds_alike(exported(model, x[:2]), model, x)
