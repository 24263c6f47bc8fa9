"""Models from torchao: its tensor subclasses, and PT2E."""

import pytest
import torch
import torchao.quantization as ao
from torch import nn
from torchao.quantization.pt2e import allow_exported_model_train_eval
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

from tests.quantised.files import assert_rounds_alike, exported, kernels, stored

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning", "ignore::FutureWarning")

GROUPS, SHIFTED = ao.PerGroup(32), ao.MappingType.ASYMMETRIC
CONFIGS = {
    "int8": (ao.Int8WeightOnlyConfig(), "int8", "MatMulNBits"),
    "int8 groups": (ao.Int8WeightOnlyConfig(granularity=GROUPS), "int8", "MatMulNBits"),
    "int4": (ao.IntxWeightOnlyConfig(torch.int4, GROUPS), "int4", "MatMulNBits"),
    "int4 shifted": (ao.IntxWeightOnlyConfig(torch.int4, GROUPS, SHIFTED), "int4", "MatMulNBits"),
    "int3 channels": (ao.IntxWeightOnlyConfig(torch.int3, ao.PerAxis(0)), "int4", "MatMulNBits"),
    "dynamic": (ao.Int8DynamicActivationInt8WeightConfig(), "int8", "MatMulInteger"),
    "dynamic shifted": (ao.Int8DynamicActivationInt8WeightConfig(act_mapping_type=SHIFTED), "int8", "MatMulInteger"),
    "dynamic whole": (ao.Int8DynamicActivationInt8WeightConfig(granularity=ao.PerTensor()), "int8", "MatMulInteger"),
    "dynamic int4": (ao.Int8DynamicActivationIntxWeightConfig(torch.int4, GROUPS), "int4", "MatMulNBits"),
}


def layers():
    return nn.Sequential(nn.Linear(64, 96), nn.ReLU(), nn.Linear(96, 16, bias=False)).eval()


@pytest.mark.parametrize("shape", [(64,), pytest.param((3, 64), marks=pytest.mark.sweep)], ids=["rows", "sequences"])
@pytest.mark.parametrize(("config", "dtype", "kernel"), CONFIGS.values(), ids=CONFIGS)
def test_weights_keep_their_width_and_get_an_integer_kernel(config, dtype, kernel, shape):
    ao.quantize_(model := layers(), config)
    x = torch.randn(9, *shape)
    result = exported(model, x[:2], verify=True)
    assert_rounds_alike(result, model, x, 3 * x[:1])
    assert stored(result, 1000) == [dtype, dtype]
    assert sum(kernel in one for one in kernels(result)) == 2
    assert not result.control_flow


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", ["int8", "int4"])
def test_a_model_of_16_bits_is_fused_too(name, dtype):
    ao.quantize_(model := layers().to(dtype), CONFIGS[name][0])
    result = exported(model, torch.randn(2, 64, dtype=dtype), verify=True)
    assert (stored(result, 1000), kernels(result).count("MatMulNBits")) == ([name, name], 2)


@pytest.mark.parametrize("opset", [17, 21])
def test_an_embedding_dequantises_only_its_rows(opset):
    model = nn.Sequential(nn.Embedding(50, 64), nn.Linear(64, 32))
    ao.quantize_(model, CONFIGS["int4 shifted"][0], lambda module, name: name != "")
    result = exported(model, ids := torch.randint(50, (4, 3)), opset_version=opset)
    assert_rounds_alike(result, model, ids)
    assert stored(result, 1000) == ["int4" if opset == 21 else "int8"] * 2
    assert not any(node.outputs[0].shape == (50, 64) for node in result.graph.nodes if node.op != "cast")


@pytest.mark.slow
@pytest.mark.parametrize(("is_dynamic", "kernel"), [(False, "QLinearConv"), (True, "MatMulInteger")])
def test_a_pt2e_graph_runs_on_integer_kernels(is_dynamic, kernel):
    model, x = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), *layers()).eval(), torch.randn(16, 3, 6, 6)
    config = x86.get_default_x86_inductor_quantization_config(is_dynamic=is_dynamic)
    program = torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    (observed := prepare_pt2e(program.module(), x86.X86InductorQuantizer().set_global(config)))(x)
    model = allow_exported_model_train_eval(convert_pt2e(observed))
    result = exported(model, x[:2], verify=True)
    assert_rounds_alike(result, model, x, 3 * x[:5])
    assert any(kernel in one for one in kernels(result))
    assert stored(result, 1000) == ["int8", "int8"]


def test_the_onnxruntime_target_adds_no_rounding_to_a_model_that_came_quantised():
    ao.quantize_(model := layers(), CONFIGS["int4"][0])
    assert exported(model, torch.randn(4, 64), target="onnxruntime").verify() < 1e-5
