"""`ir.load` on what other exporters write. A file that is loaded and saved must give what the original gives."""

import io
import itertools

import numpy
import onnx
import onnxruntime
import pytest

from popgen import InternalError, PopgenError, ir
from popgen.ir import ops
from tests.files.stress import save


def noise(*shape):
    return numpy.random.default_rng(sum(shape)).normal(size=shape).astype("float32")


def parsed(text, opset=18, ir_version=9):
    return onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": {opset}, "own": 1]> {text}')


def around(body, opset=18, dynamic=True, **feeds):
    """A model of `body`, whose outputs are those of its last line."""
    graph = parsed(f"g () => () {{ {body} }}").graph
    for name, array in feeds.items():
        shape = [-1] * array.ndim if dynamic and name == "x" else array.shape
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, shape))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in graph.node[-1].output if name)
    return onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", opset)])


def loaded(model):
    return ir.load(io.BytesIO(model.SerializeToString()))


def session(data):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(data, options)


def assert_unchanged(model, *runs):
    loaded(model).save(file := io.BytesIO())
    onnx.checker.check_model(file.getvalue(), full_check=True)
    before, after = session(model.SerializeToString()), session(file.getvalue())
    for feeds in runs:
        for got, want in zip(after.run(None, feeds), before.run(None, feeds), strict=True):
            numpy.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def constants(**arrays):
    def line(name, array):
        dtype = {"float32": "float", "float64": "float"}.get(array.dtype.name, array.dtype.name)
        shape = list(array.shape) if array.ndim else ""
        return f"{name} = Constant<value = {dtype}{shape} {{{', '.join(map(str, (array.ravel() + 0).tolist()))}}}>() "

    return "".join(line(name, numpy.array(data)) for name, data in arrays.items())


X = noise(2, 3, 4)
STEP = "step (int64 i, bool c, float[?,?,?] a) => (bool d, float[?,?,?] b"
NODES = [
    constants(a=numpy.int32(9), b=numpy.int32(2), c=numpy.int32(-3)) + "y = Range(a, b, c)",
    constants(a=0.5, b=2.1, c=0.25) + "y = Range(a, b, c)",
    constants(c=0.3) + "a = ReduceMin<keepdims = 0>(x) b = ReduceMax<keepdims = 0>(x) y = Range(a, b, c)",
    constants(r=0.5) + "y, mask = Dropout(x, r)",
    constants(k=3) + "c = CastLike(k, x) y = Mul(x, c)",
    constants(k=[3]) + "y = Pow(x, k)",
    constants(k=[2, -3, 1, 2]) + "y = Pow(x, k)",
    constants(g=X[0, 0], b=X[0, 1]) + "y, mean, scale = LayerNormalization(x, g, b)",
    constants(g=X[0]) + 'y, "", scale = LayerNormalization<axis = 1>(x, g)',
    constants(p=[1, 0, 2, 3], v=[1.5], axes=[-1, 0]) + "y = Pad(x, p, v, axes)",
    constants(s=[0, -1]) + "y = Reshape(x, s)",
    constants(s=[7]) + 'y = Resize<axes = [2], mode = "linear">(x, "", "", s)',
    constants(a=[2], b=[-9], step=[-1]) + 's = Shape(x) y = Slice(s, a, b, "", step)',
    constants(depth=3, v=[-1.0, 2.0]) + "i = ArgMax<axis = 2>(x) y = OneHot<axis = 1>(i, depth, v)",
    "r = Round(x) y = ArgMin<axis = -1, select_last_index = 1>(r)",
    "y = ReduceL2<noop_with_empty_axes = 1>(x)",
    "y = ReduceSumSquare<keepdims = 0>(x)",
    "y = ThresholdedRelu<alpha = 0.5>(x)",
    "y = LpNormalization<axis = 1, p = 1>(x)",
    "y = GlobalMaxPool(x)",
    "f = Flatten(x) y = EyeLike<k = 1>(f)",
    constants(axes=[0]) + "u = Unsqueeze(x, axes) v = Concat<axis = 1>(u, u) y = LRN<size = 3, alpha = 0.5>(v)",
    *(f'y = Einsum<equation = "{text}">(x, x)' for text in ["bik,bjk->bji", "...k,...k", "abc,dbe", "ijk,ijk->"]),
    'p = Einsum<equation = "bik,bjk->bij">(x, x) y = Einsum<equation = "bii, bij, cjk -> kc">(p, p, x)',
    # Each branch has its own `k`, and a fixed condition allows branches of different ranks.
    constants(z=0.0)
    + """m = ReduceMean(x) c = Less(m, z) y = If(c) <
        then_branch = a () => (float[?,?,?] p) <float k = {2}> { p = Mul(x, k) },
        else_branch = b () => (float[?,?,?] q) <float k = {3}> { q = Mul(x, k) }>""",
    constants(three=3)
    + """s = Shape(x) rank = Size(s) c = Equal(rank, three) y = If(c) <
        then_branch = a () => (float[?,?] p) { p = Flatten(x) },
        else_branch = b () => (float[?,?,?] q) { q = Neg(x) }>""",
    constants(n=3)
    + f"""y = Loop(n, "", x) <body = {STEP}) {{ d = Identity(c) b = Concat<axis = 1>(a, x) }}>
        s = Shape(y)""",
    constants(n=3)
    + f"""y = Loop(n, "", x) <body = {STEP}) {{ d = Identity(c) b = Transpose<perm = [1, 2, 0]>(a) }}>
        s = Flatten(y)""",
    constants(k=2)
    + f"""go = Less(k, k) t = Not(go) y, all = Loop("", t, x) <body = {STEP}, int64 e) {{
        d = Less(i, k) b = Concat<axis = 0>(a, a) e = Size(a) }}>""",
    """first = ReduceSum<keepdims = 0>(x) total, each = Scan(first, x) <
        num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1],
        body = step (float a, float[?,?] row) => (float b, float[?,?] e) {
        e = Mul(a, row) b = ReduceMean<keepdims = 0>(e) }>""",
]


@pytest.mark.parametrize("body", NODES, ids=range(len(NODES)))
def test_nodes_keep_their_results(body):
    assert_unchanged(around(body, x=X), {"x": X}, {"x": -noise(3, 3, 4) - 1})


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
@pytest.mark.parametrize(
    "node",
    [
        "Conv<{}>(x, w)",
        "ConvTranspose<{}>(x, w)",
        "MaxPool<{}>(x)",
        "AveragePool<{}>(x)",
        "AveragePool<{}, count_include_pad = 1>(x)",
    ],
)
def test_auto_pad(node, mode, dynamic):
    body = "y = " + node.format(f'auto_pad = "{mode}", kernel_shape = [3, 4], strides = [2, 3]')
    sizes = [(7, 8), (6, 9), (4, 7)] if dynamic else [(6, 9)]
    runs = [{"x": noise(1, 2, *size) - 2, "w": noise(2, 2, 3, 4)} for size in sizes]
    assert_unchanged(around(body, dynamic=dynamic, **runs[0]), *runs)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (9, constants(s=[1.0, 1.0, 2.5]) + 'y = Upsample<mode = "linear">(x, s)'),
        (9, constants(s=[1.0, 1.0, 1.7]) + "y = Upsample(x, s)"),
        (10, constants(s=[1.0, 1.0, 1.7]) + "y = Resize(x, s)"),
        (10, constants(s=[1.0, 1.0, 0.6]) + 'y = Resize<mode = "linear">(x, s)'),
        (9, "y = Slice<starts = [1], ends = [3], axes = [2]>(x)"),
        (9, "y = Pad<pads = [0, 1, 0, 2, 0, 1], value = 2.0>(x)"),
        (9, "y = Clip<max = 0.5>(x)"),
        (11, "y = LogSoftmax(x)"),
        (11, "y = Dropout<ratio = 0.3>(x)"),
        (12, "y = ReduceSum<axes = [1]>(x)"),
    ],
)
def test_old_opsets_keep_their_meaning(opset, body):
    assert_unchanged(around(body, opset, x=X), {"x": X})


def test_squares_of_a_local_response_norm_do_not_overflow_float16():
    body = constants(k=numpy.full((1, 5, 1, 1), 300.0)) + "h = Cast<to = 10>(k) y = LRN<size = 5>(h)"
    assert_unchanged(around(body), {})


def test_the_batch_of_an_old_scan_is_not_dropped():
    body = "step (float[?] a, float[?] row) => (float[?] b) { b = Add(a, row) }"
    with pytest.raises(PopgenError, match="batch axis"):
        loaded(around(f'y = Scan("", first, x) <num_scan_inputs = 1, body = {body}>', 8, False, first=X[:, 0], x=X))


def test_a_model_s_own_functions_are_inlined():
    model = parsed("""g (float[n] x) => (float[n] y) { t = own.Leak<slope = 0.5>(x) y = own.Leak<slope = 0.1>(t) }
        <domain: "own", opset_import: ["": 18]> Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""")
    assert_unchanged(model, {"x": X[0, 0]})


def test_sizes_with_no_name_are_not_taken_to_be_equal():
    model = parsed("g (float[a_0] a, float[a_0] b, float[a_0] c, float[a_0] d) => (int64[1] y) { y = Shape(a) }")
    a, b, c, _ = (port.type.tensor_type.shape.dim[0] for port in model.graph.input)
    a.dim_value, b.dim_param, c.dim_param = -1, "?", "?"
    assert len({tensor.shape for tensor in loaded(model).inputs.values()}) == 4


def test_dropout_in_training_drops_and_scales():
    model = around(constants(r=0.75) + "y, mask = Dropout(x, r, on)", x=X, on=numpy.array(True))
    runner, x = ir.Session(loaded(model), seed=0), numpy.ones((10, 20, 20), "float32")
    found = runner.run({"x": x, "on": True})
    assert 0.2 < found["mask"].mean() < 0.3 and (found["y"] == found["mask"] * 4).all()
    assert (runner.run({"x": x, "on": False})["y"] == 1).all()


DEFAULTS = """g (float[2] x, float[2] gain, float shift, float[n] tail, float idle) => (float[?] y)
    <float[2] gain = {1, 2}, float shift = {3}, float[1] tail = {4}, float idle = {5}> {
        p = Mul(x, gain) q = Add(p, shift) y = Concat<axis = 0>(q, tail) }"""


def test_an_input_with_a_default_may_be_given_or_left_out():
    model, x = parsed(DEFAULTS), {"x": noise(2)}
    runs = [x | {"gain": noise(2) + 1, "shift": noise(), "tail": noise(3), "idle": noise()}, x]
    assert_unchanged(model, *runs)
    runner, original = ir.Session(program := loaded(model)), session(model.SerializeToString())
    for feeds in runs:
        numpy.testing.assert_allclose(runner.run(feeds)["y"], original.run(None, feeds)[0], 1e-6)
    assert list(program.variables) == ["gain"] and len(program.inputs) == 5
    runner.write_variable_data("gain", [0, 0])
    runner.save(file := io.BytesIO())
    assert session(file.getvalue()).run(None, x)[0].tolist() == [3, 3, 4]
    assert list(loaded(parsed(DEFAULTS, ir_version=3)).inputs) == ["x"]


def test_a_default_that_must_be_a_constant_is_checked():
    text = "g (float[2,3] x, int64[1] axes) => (float[?,?] y) <int64[1] axes = {1}> { y = ReduceSum(x, axes) }"
    runner = ir.Session(loaded(parsed(text)))
    assert runner.run({"x": X[0, :2, :3]})["y"].shape == (2, 1)
    with pytest.raises(PopgenError, match="`axes` must keep its default"):
        runner.run({"x": X[0, :2, :3], "axes": [0]})


def test_a_loop_whose_body_alone_has_a_condition_is_refused():
    body = constants(n=3, k=1) + f'y = Loop(n, "", x) <body = {STEP}) {{ d = Less(i, k) b = Neg(a) }}>'
    with pytest.raises(PopgenError, match="ONNX ignores and ONNX Runtime obeys"):
        loaded(around(body, x=X))


def test_a_loaded_loop_of_fixed_sizes_has_a_gradient():
    body = constants(n=3) + f'y = Loop(n, "", x) <body = {STEP}) {{ d = Identity(c) b = Add(a, a) }}>'
    with (program := loaded(around(body, x=X))).main_graph:
        ir.output(ir.autodiff(ops.reduce_sum(program.outputs["y"], [0, 1, 2], False), program.inputs["x"]), "slope")
    assert (ir.Session(program).run({"x": X})["slope"] == 8).all()


def test_weights_are_found_through_a_link_and_never_in_the_working_folder(tmp_path, monkeypatch):
    (store := tmp_path / "store").mkdir()
    (link := tmp_path / "latest.onnx").symlink_to("store/m.onnx")
    save(link, 7)
    assert (ir.Session(ir.load(link)).run()["y7"] == -7).all()
    monkeypatch.chdir(store)
    with pytest.raises(PopgenError, match="load the model from its path"):
        ir.load(io.BytesIO(link.read_bytes()))


def test_a_save_between_reading_the_graph_and_its_weights_does_not_mix_them(tmp_path, monkeypatch):
    save(path := tmp_path / "m.onnx", 1)
    calls, read_weights = itertools.count(), onnx.load_external_data_for_model

    def overtaken(*arguments):
        if not next(calls):
            save(path, 2)
        read_weights(*arguments)

    monkeypatch.setattr(onnx, "load_external_data_for_model", overtaken)
    assert {name: y[0] for name, y in ir.Session(ir.load(path)).run().items()} == {"y2": -2}


@pytest.mark.parametrize("name", ["a\0b.onnx", "a\ud800.onnx"], ids=["nul", "surrogate"])
def test_an_impossible_path_is_refused(name):
    with pytest.raises(PopgenError, match="a path cannot hold") as caught:
        ir.load(name)
    assert not isinstance(caught.value, InternalError)


def test_a_definition_may_use_a_version_that_lacks_later_attributes():
    feeds = {"x": noise(2, 5)}
    assert_unchanged(around("y, scale, zero = DynamicQuantizeLinear(x)", **feeds), feeds)
