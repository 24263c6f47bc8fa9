"""What ONNX's specification asks of a file, beyond what ONNX Runtime enforces."""

import io

import numpy
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import popgen
from popgen import ir
from popgen.ir import ops
from tests.files.stress import save
from tests.targets.default.running import OPSETS


def written(program, opset=20):
    program.save(file := io.BytesIO(), opset_version=opset)
    return onnx.load_from_string(file.getvalue())


def remainder(dtype):
    program = ir.Ir()
    with program.main_graph:
        ir.output(ops.mod(ir.input(("n", 1), dtype, "a"), ir.input(("m",), dtype, "b"), fmod=True), "y")
    return program


@pytest.mark.parametrize("opset", [opset for opset in OPSETS if opset <= onnx.defs.onnx_opset_version()])
def test_the_ir_version_covers_the_opset_and_the_metadata(opset):
    model = written(remainder(ir.float32), opset)
    assert model.graph.node[0].metadata_props
    assert model.ir_version == max(10, onnx.helper.find_min_ir_version_for(list(model.opset_import)))
    assert (model.producer_name, model.producer_version) == ("popgen", popgen.__version__)


def test_a_file_without_metadata_needs_only_its_opset_s_version():
    save(file := io.BytesIO(), 1, external=False)
    assert onnx.load_from_string(file.getvalue()).ir_version == 9


@pytest.mark.parametrize("opset", [17, 27, 28])
@pytest.mark.parametrize("dtype", ["int8", "int16", "int64", "uint8", "uint64"])
def test_integers_take_fmod_only_where_the_opset_allows(dtype, opset):
    limits = numpy.iinfo(dtype)
    a = numpy.array([n for n in (limits.min, -7, -6, -1, 0, 1, 6, 7, limits.max) if n >= limits.min], dtype)
    feeds, program = {"a": a[:, None], "b": a[a != 0]}, remainder(dtype)
    model = written(program, opset)
    assert [node.attribute[0].i for node in model.graph.node if node.op_type == "Mod"] == [opset >= 28]
    expected = [[abs(x) % abs(y) * (-1 if x < 0 else 1) for y in feeds["b"].tolist()] for x in a.tolist()]
    assert ir.Session(program, opset_version=opset).run(feeds)["y"].tolist() == expected
    with numpy.errstate(all="ignore"):
        assert ReferenceEvaluator(model).run(None, feeds)[0].tolist() == expected


def test_an_input_needs_a_name_that_utf8_can_hold():
    program = ir.Ir()
    with program.main_graph:
        ir.output(-ir.input((2,), ir.float32, "x\ud800"))
    with pytest.raises(popgen.PopgenError, match=r"cannot hold '\\ud800'"):
        written(program)
