"""An ONNX file keeps its meaning through `ir.load`, or is refused."""

import io

import numpy
import onnx
import pytest
import torch
from numpy.testing import assert_allclose

import popgen
from popgen import PopgenError, ir
from popgen.ir import ops
from tests.surface.test_ops import X, total


def test_a_program_comes_back_with_its_variables_sizes_and_control_flow(tmp_path):
    program = ir.Ir()
    with program.main_graph:
        x = ir.input(("n", 3), ir.float32, "x")
        w, steps = ir.variable(X[0], name="w"), ir.variable(1, name="steps")
        scale = program.create_graph(lambda t, k: ops.tanh(t * k), x, w)
        (y,) = ops.repeat(scale, steps, ops.mean(x, w, ops.init(x.shape, ir.float32)), w)
        (y,) = ops.conditional(total(y) > 0, scale, program.create_graph(ops.exp, y), [y, w], [y])
        ir.output(ops.reshape(ops.tile(y, [2, 1]), [x.shape[0] * 3, 2]), "y")
        steps += 1
    program.save(tmp_path / "mon modèle.onnx")
    loaded = ir.load(tmp_path / "mon modèle.onnx")
    assert (list(loaded.variables), str(loaded.outputs["y"].shape)) == (["w", "steps"], "(3*n, 2)")
    first, second = ir.Session(program), ir.Session(loaded)
    for data in (X, -X, X[:1]):
        assert_allclose(second.run({"x": data})["y"], first.run({"x": data})["y"], 1e-6)
    assert second.get_tensor_data("steps") == 4


@pytest.mark.parametrize("opset", [17, 20, 23])
def test_an_exported_model_loads_and_is_differentiated(opset):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(8, 8), torch.nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True)]
    model, file = torch.nn.Sequential(*layers, torch.nn.Flatten()).eval(), io.BytesIO()
    options = {"input_names": ["x"], "dynamic_shapes": ({0: "batch", 1: "seq"},), "opset_version": opset}
    popgen.export(model, (torch.randn(2, 5, 8),), file, **options)
    file.seek(0)
    program, x = ir.load(file), torch.randn(3, 4, 8, requires_grad=True)
    with program.main_graph:
        ir.output(ir.autodiff(total(ops.sin(program.outputs["output"])), program.inputs["x"]), "slope")
    found = ir.Session(program).run({"x": x.detach().numpy()})
    assert_allclose(found["output"], model(x).detach(), atol=1e-5)
    assert_allclose(found["slope"], torch.autograd.grad(model(x).sin().sum(), x)[0], atol=1e-4)


def parsed(body, opset=17):
    text = f'<ir_version: 8, opset_import: ["": {opset}]> g (float[n,2,3] x, int64[2] s) => (float[?,?] y) {{ {body} }}'
    return ir.load(io.BytesIO(onnx.parser.parse_model(text).SerializeToString()))


@pytest.mark.parametrize(("shape", "expected"), [([0, -1], (4, 6)), ([-1, 3], (8, 3)), ([24, 1], (24, 1))])
def test_a_shape_known_only_in_the_run_keeps_onnx_s_meaning(shape, expected):
    session = ir.Session(parsed("y = Reshape(x, s)"))
    assert session.run({"x": numpy.zeros((4, 2, 3), "float32"), "s": shape})["y"].shape == expected


def test_an_old_opset_keeps_its_meaning():
    session = ir.Session(parsed("t = Softmax<axis = 1>(x) y = Flatten(t)", opset=11))
    assert_allclose(session.run({"x": numpy.zeros((1, 2, 3), "float32"), "s": [0, 0]})["y"], [[1 / 6] * 6], 1e-6)


@pytest.mark.parametrize(("opset", "expected"), [(11, 1.0), (17, 0.5)])
def test_roi_align_has_the_default_coordinates_of_its_opset(opset, expected):
    image = "i = Constant<value = float[1,1,1,3] {0, 1, 2}>()"
    region = "r = Constant<value = float[1,4] {0, 0, 2, 1}>() b = Constant<value = int64[1] {0}>()"
    session = ir.Session(parsed(f"{image} {region} t = RoiAlign(i, r, b) y = Flatten(t)", opset))
    assert session.run({"x": numpy.zeros((1, 2, 3), "float32"), "s": [0, 0]})["y"].item() == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Hardmax(x)", "Hardmax node .* no such operator"),
        ("y = AveragePool<dilations = [2], kernel_shape = [2]>(x)", "dilations"),
        ('y = MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [1], strides = [3]>(x)', "pad differently"),
        ('y = Min(x, "")', "has no name"),
        ("y = ReduceL1(x, s)", "ReduceL1 node `y`: in ONNX's definition of it: .* `axes` must be a constant"),
    ],
)
def test_what_the_ir_cannot_say_is_refused(body, message):
    with pytest.raises(PopgenError, match=message):
        parsed(body, 19)


@pytest.mark.parametrize("data", [b"", b"\x08\x08\x3a\xff", None])
def test_a_missing_or_broken_file_is_one_message(data, tmp_path):
    if data is not None:
        (tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(PopgenError, match=r"Cannot load .*model\.onnx"):
        ir.load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("kind", "outputs", "attributes"),
    [("Add", ["y"], {}), ("Relu", [], {}), ("Softmax", ["y"], {"axis": "a"}), ("Cast", ["y"], {"to": 8})],
)
def test_a_malformed_node_is_refused_by_name(kind, outputs, attributes, tmp_path):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node(kind, ["x"], outputs, **attributes)], "graph", [x], [y])
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)]), tmp_path / "bad.onnx")
    with pytest.raises(PopgenError, match=f"Cannot load the {kind} node"):
        ir.load(tmp_path / "bad.onnx")
