"""What the writer puts in a file, and what it leaves when it fails."""

import errno
import io
import itertools
import os
import tracemalloc

import numpy
import onnx
import onnxruntime
import pytest

from popgen import onnx_writer
from popgen.errors import PopgenError
from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import COMPLEX, WHOLE_BYTES, DType
from popgen.ir.graph import Origin, Program, Value, Weight
from popgen.ir.printer import program_text
from popgen.onnx_writer import save
from popgen.passes.derived import Scaled
from tests.ir.programs import Written, finish, floats, weight


def linear(matrix: numpy.ndarray) -> Program:
    ir = Builder()
    ir.program.origins, ir.origin = [Origin("aten::linear.default", "blocks.0.fc")], 0
    x = ir.input("x", DType.float32, [ir.program.sizes.symbol("batch"), 1, matrix.shape[1]])
    finish(ir, [op.matmul(ir, x, op.transpose(ir, weight(ir, "w", matrix), [1, 0]))])
    return ir.program


def contents(folder) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_nodes_record_their_origin_and_sizes_their_names():
    save(linear(floats(3, 2)), file := io.BytesIO())
    graph = onnx.load_from_string(file.getvalue()).graph
    recorded = {entry.key: entry.value for entry in graph.node[0].metadata_props}
    assert recorded == {"popgen.module": "blocks.0.fc", "popgen.operator": "aten::linear.default"}
    assert [dim.dim_param or dim.dim_value for dim in graph.output[0].type.tensor_type.shape.dim] == ["batch", 1, 3]


def test_the_printer_shows_a_node_a_line():
    assert program_text(linear(floats(3, 2))).splitlines() == [
        "graph(x: float32[batch, 1, 2]):",
        "    weight w.transposed: float32[2, 3]",
        "    %0: float32[batch, 1, 3] = matmul(x, w.transposed)  # aten::linear.default in blocks.0.fc",
        "    return %0",
    ]


def test_outputs_may_be_inputs_weights_constants_and_duplicates():
    ir = Builder()
    x, w = ir.input("x", DType.float32, [2]), weight(ir, "x", floats(3))
    y = op.neg(ir, x)
    got = Written(ir, [x, w, ir.constant([1.5], DType.float32, [1]), y, y]).run(x=floats(2))
    for a, b in zip(got, [floats(2), floats(3), [1.5], -floats(2), -floats(2)], strict=True):
        numpy.testing.assert_array_equal(a, b)


def test_two_ports_cannot_have_one_name():
    program = linear(floats(3, 2))
    program.output_names = ["x"]
    with pytest.raises(PopgenError, match="`x` is given to two"):
        save(program, io.BytesIO())


@pytest.mark.parametrize("opset", [17, 18, 20, 23])
def test_operands_that_moved_between_opsets(opset):
    ir = Builder()
    x = ir.input("x", DType.float32, [2, 4, 3, 1])
    mean, spectrum = Written(ir, [op.reduce_mean(ir, x, [1]), op.dft(ir, x, None, 1)], opset).run(x=floats(2, 4, 3, 1))
    numpy.testing.assert_allclose(mean, floats(2, 4, 3, 1).mean(1, keepdims=True), atol=1e-6)
    numpy.testing.assert_allclose(spectrum[..., :1], numpy.fft.fft(floats(2, 4, 3, 1), axis=1).real, atol=1e-5)


@pytest.mark.parametrize("dtype", [dtype for dtype in WHOLE_BYTES if dtype.category != COMPLEX], ids=str)
def test_constants_of_each_dtype(dtype):
    ir = Builder()
    ir.graph.outputs = [ir.constant([0, 1, -3], dtype, [3])]
    save(ir.program, file := io.BytesIO())
    stored = onnx.numpy_helper.to_array(onnx.load_from_string(file.getvalue()).graph.initializer[0])
    assert stored.dtype.name == dtype.name
    assert stored.tolist() == numpy.array([0, 1, -3]).astype(stored.dtype).tolist()


def test_strided_empty_and_scalar_weights_keep_their_elements():
    arrays = [floats(4, 6)[::2, ::-1], floats(2, 3, 4).transpose(2, 0, 1), floats(0, 2), numpy.array(2.5)]
    arrays += [numpy.broadcast_to(floats(1), (2, 2**20 + 5))]
    ir = Builder()
    file = Written(ir, [weight(ir, f"w{index}", array) for index, array in enumerate(arrays)])
    for got, array in zip(file.run(), arrays, strict=True):
        numpy.testing.assert_array_equal(got, array, strict=True)


def test_a_weight_without_data_is_an_input():
    ir = Builder()
    ir.program.weights["w"] = Weight(w := Value(DType.float32, [2], name="w"))
    numpy.testing.assert_array_equal(Written(ir, [op.neg(ir, w)]).run(w=floats(2))[0], -floats(2))


def test_a_transposed_weight_is_written_without_a_second_copy(tmp_path):
    program = linear(matrix := floats(4000, 4000))
    tracemalloc.start()
    save(program, tmp_path / "m.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 4
    numpy.testing.assert_array_equal(
        onnx.numpy_helper.to_array(onnx.load(tmp_path / "m.onnx").graph.initializer[0]), matrix.T
    )


@pytest.mark.parametrize("factors", [(700, 1, 1), (60, 1)])
def test_a_scaled_weight_is_written_without_a_second_copy(tmp_path, factors):
    ir, source, factors = Builder(), floats(700, 60, 100), floats(*factors)
    ir.graph.outputs = [value := weight(ir, "w", source)]
    ir.program.weights["w"] = Scaled(value, ir.program.weights["w"], lambda: factors)
    tracemalloc.start()
    save(ir.program, tmp_path / "m.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    stored = onnx.numpy_helper.to_array(onnx.load(tmp_path / "m.onnx").graph.initializer[0])
    assert peak < source.nbytes / 4 and (stored == source * factors).all()


def test_weights_past_the_limit_go_to_one_file(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_writer, "MAX_BYTES", 5000)
    program, path = linear(floats(50, 40)), tmp_path / "mö del.onnx"
    with pytest.raises(PopgenError, match="allow `external_data`"):
        save(program, path, external_data=False)
    with pytest.raises(PopgenError, match="not a file object"):
        save(program, io.BytesIO())
    save(program, path)
    assert sorted(contents(tmp_path)) == ["mö del.onnx", "mö del.onnx.data"]
    onnx.checker.check_model(path)
    (got,) = onnxruntime.InferenceSession(path).run(None, {"x": floats(2, 1, 40)})
    numpy.testing.assert_allclose(got, floats(2, 1, 40) @ floats(50, 40).T, atol=1e-4)


def test_equal_programs_give_equal_bytes(tmp_path):
    save(linear(floats(50, 40)), tmp_path / "m.onnx")
    save(linear(floats(50, 40)), file := io.BytesIO())
    assert contents(tmp_path) == {"m.onnx": file.getvalue()}


@pytest.mark.parametrize("external", [False, True])
def test_a_full_disk_leaves_the_earlier_files(tmp_path, external):
    def fill_up(written, total):
        if written == total:
            raise OSError(errno.ENOSPC, "No space left on device")

    save(linear(floats(50, 40)), tmp_path / "m.onnx", external_data=external)
    before = contents(tmp_path)
    with pytest.raises(PopgenError, match="No space left"):
        save(linear(floats(60, 40)), tmp_path / "m.onnx", external_data=external, progress=fill_up)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("step", range(4))
def test_an_interrupt_between_renames_leaves_the_earlier_files(tmp_path, monkeypatch, step):
    save(linear(floats(50, 40)), tmp_path / "m.onnx", external_data=True)
    before, calls, rename = contents(tmp_path), itertools.count(), os.replace

    def interrupted(source, target):
        if next(calls) == step:
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(linear(floats(60, 40)), tmp_path / "m.onnx", external_data=True)
    assert contents(tmp_path) == before
