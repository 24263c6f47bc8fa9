"""Code that was written for PyTorch's exporters: `symbolic` methods, `torch.onnx.ops` and `is_in_onnx_export`."""

import io
import subprocess
import sys

import numpy
import onnx
import pytest
import torch
import torch.nn.functional as F
import torch.onnx

import popgen
from tests.trace.checking import ROWS, agrees, rows

symbolic = torch.onnx.ops.symbolic


def function(forward, lowering, backward=None):
    methods = {"forward": lambda ctx, *args: forward(*args), "symbolic": lowering}
    methods |= {"backward": backward} if backward else {}
    return type("Own", (torch.autograd.Function,), {name: staticmethod(x) for name, x in methods.items()}).apply


def outside(compute):
    """`compute`, in a form that cannot be traced."""
    return lambda x, *rest: compute(torch.from_numpy(x.detach().numpy().copy()), *rest)


def saved(result):
    result.save(file := io.BytesIO())
    onnx.checker.check_model(model := onnx.load_from_string(file.getvalue()), full_check=True)
    return model


def kinds(result):
    return [node.op_type for node in saved(result).graph.node]


def hardmax(x):
    return F.one_hot(x.argmax(1), x.shape[1]).to(x.dtype)


def constant(g, value):
    return g.op("Constant", value_t=torch.tensor(value))


def flipped_sizes(g, x):
    return g.op("Reshape", x, g.op("Gather", g.op("Shape", x), constant(g, [1, 0])))


class Hypotenuse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        result = torch.from_numpy(numpy.hypot(a.detach().numpy(), b.detach().numpy()))
        ctx.save_for_backward(a, b, result)
        return result

    @staticmethod
    def symbolic(g, a, b):
        return g.op("Sqrt", g.op("Add", g.op("Mul", a, a), g.op("Mul", b, b)))

    @staticmethod
    def backward(ctx, gradient):
        a, b, result = ctx.saved_tensors
        return 2 * gradient * a / result, gradient * b / result


LOWERINGS = {
    "not in the IR": (hardmax, lambda g, x: g.op("Hardmax", x, axis_i=1)),
    "sizes": (lambda x: x.reshape(3, -1), flipped_sizes),
    "sizes from values": (lambda x: (x > 0).nonzero().T, lambda g, x: g.op("NonZero", g.op("Relu", x))),
    "several results": (lambda x: tuple(x.topk(2)), lambda g, x: g.op("TopK", x, constant(g, [2]), outputs=2)),
    "an old opset": (
        lambda x: x.clamp(0, 1)[None],
        lambda g, x: g.op("Unsqueeze", g.op("Relu", g.op("Clip", x, max_f=1)), axes_i=[0]),
    ),
    "a newer opset": (lambda x: F.rms_norm(x, [3], eps=1e-5), lambda g, x: g.op("RMSNormalization", x, torch.ones(3))),
    "an input left out": (lambda x: x.clamp(max=0.5), lambda g, x: g.op("Clip", x, None, constant(g, 0.5))),
    "scales": (lambda x: x.repeat_interleave(2, 1), lambda g, x: g.op("Resize", x, None, constant(g, [1.0, 2.0]))),
    "a custom operator": (F.gelu, lambda g, x: g.op("com.microsoft::Gelu", x)),
    "a custom operator with a type": (
        lambda x: -F.gelu(x),
        lambda g, x: g.op("Neg", g.op("com.microsoft::Gelu", x).setType(x.type())),
    ),
}


@pytest.mark.parametrize("opset", [17, 23])
@pytest.mark.parametrize("name", LOWERINGS)
def test_a_function_that_cannot_be_traced_is_lowered_by_symbolic(name, opset):
    own = function(outside(LOWERINGS[name][0]), LOWERINGS[name][1])

    def model(x):
        result = own(x + 1)
        return result, result[0].sum(), result[0].shape[-1:]

    saved(agrees(model, *rows(2, 5, 1), dynamic_shapes=ROWS, opset_version=opset))


@pytest.mark.parametrize("name", ["not in the IR", "a custom operator"])
def test_symbolic_comes_before_a_forward_that_can_be_traced(name):
    result = agrees(function(*LOWERINGS[name]), *rows(2, 5), dynamic_shapes=ROWS)
    assert kinds(result) == ["Hardmax" if name == "not in the IR" else "Gelu"]


def test_a_size_that_is_left_open_is_not_taken_from_a_made_up_result():
    def lowering(g, x):
        return g.op("com.microsoft::Gelu", x).setType(x.type().with_sizes([None, 3]))

    own = function(lambda x: torch.zeros(7, 3), lowering)
    result = popgen.export(lambda x: own(x).shape[0], tuple(rows(2)), dynamic_shapes=ROWS)
    assert result(*rows(5)) == 5


def test_verify_finds_a_symbolic_that_disagrees_with_forward():
    with pytest.raises(popgen.PopgenError, match="differs from eager"):
        popgen.export(function(torch.sin, lambda g, x: g.op("Cos", x)), (torch.randn(3),), verify=True)


@pytest.mark.parametrize(
    "lowering",
    [
        lambda g, x: g.op("NoSuchOperator", x),
        lambda g, x: g.op("aten::sin", x),
        lambda g, x: x.node().kind(),
        lambda g, x: g.op("IsNaN", x),
        lambda g, x: g.op("Sin", g.op("own::Untyped", x)),
    ],
)
def test_a_symbolic_that_cannot_be_used_gives_way_to_forward_or_is_refused(lowering):
    with pytest.warns(UserWarning, match="`Own.symbolic` cannot be used"):
        agrees(function(torch.sin, lowering), *rows(2, 5), dynamic_shapes=ROWS)
    own = function(outside(torch.sin), lowering)
    with pytest.raises(popgen.PopgenError, match=r"(?s)test_named_operators.py.*cannot be used.*the-model-names"):
        popgen.export(lambda x: own(x), (torch.randn(3),))


def test_symbolic_takes_numbers_and_uses_the_helpers_of_pytorch():
    helper = torch.onnx.symbolic_helper

    @helper.parse_args("v", "f", "v")
    def lowering(g, x, slope, count):
        assert helper._get_tensor_sizes(x) == [None, 3]
        return g.op("Mul", g.op("LeakyRelu", x, alpha_f=slope), g.op("CastLike", count, x))

    own = function(outside(lambda x, slope, count: F.leaky_relu(x, slope) * count), lowering)
    agrees(lambda x: own(x, 0.3, x.shape[0]), *rows(2, 5), dynamic_shapes=ROWS)


@pytest.mark.parametrize("write", [torch.relu_, lambda x: (numpy.maximum(x.numpy(), 0, out=x.numpy()), x)[1]])
def test_a_function_that_writes_to_its_argument_still_does(write):
    own = function(write, lambda g, x: g.op("Relu", x))

    def model(x):
        y = x + 1
        own(y)
        return y

    agrees(model, *rows(4, 9), dynamic_shapes=ROWS)


@pytest.mark.parametrize("name", ["not in the IR", "sizes from values", "a custom operator"])
def test_named_operators_work_in_branches_and_loops(name):
    own = function(outside(LOWERINGS[name][0]), LOWERINGS[name][1])

    def model(x):
        for step in range(x.shape[0]):
            if x[step, 0] > 0:
                x = x + own(x).float().sum() / 50
        return x

    assert "Loop" in kinds(agrees(model, *rows(4, 9, 1), dynamic_shapes=ROWS))


def test_a_result_that_is_the_argument_sees_later_writes():
    own = function(lambda x: x, lambda g, x: g.op("own::Marker", x))

    def model(x):
        y = x + 1
        z = own(y)
        y.mul_(2)
        return z

    assert kinds(popgen.export(lambda x: own(x + 1).mul_(2), tuple(rows(2)))) == ["Add", "Marker", "Mul"]
    with pytest.warns(UserWarning, match="shares memory"):
        agrees(model, *rows(2))


def test_the_gradient_comes_from_backward():
    popgen.export(lambda a, b: Hypotenuse.apply(a, b).sum(), tuple(rows(2, 2)), grad=["a", "b"], verify=True)
    own = function(torch.round, lambda g, x: g.op("Round", x), lambda ctx, gradient: gradient * 3)
    popgen.export(lambda x: own(x).square().sum(), (torch.randn(9) * 3,), grad="x", verify=True)


def test_the_model_can_take_that_gradient_itself():
    def model(a, b):
        with torch.enable_grad():
            a = a.detach().requires_grad_()
            return torch.autograd.grad(Hypotenuse.apply(a.sin(), b).sum(), a)

    agrees(model, tuple(rows(2, 2)), tuple(rows(5, 5)), dynamic_shapes=ROWS * 2)


def test_a_backward_that_needs_more_of_an_untraced_forward_is_refused():
    class Scaled(Hypotenuse):
        @staticmethod
        def forward(ctx, a, b):
            ctx.largest = a.detach().numpy().max()
            return a + b

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.largest, None

    with pytest.raises(popgen.PopgenError, match=r"(?s)reads `largest`.*setup_context"):
        popgen.export(lambda a, b: Scaled.apply(a, b).sum(), tuple(rows(2, 2)), grad="a")


def test_the_path_that_names_an_operator_is_taken():
    def model(x):
        if torch.onnx.is_in_onnx_export():
            return symbolic("Hardmax", [x], {"axis": 1}, dtype=x.dtype, shape=x.shape) * x
        return hardmax(x) * x

    assert kinds(agrees(model, *rows(2, 5), dynamic_shapes=ROWS, verify=True)) == ["Hardmax", "Mul"]
    assert torch.onnx.is_in_onnx_export() is False


def test_otherwise_the_eager_path_is_taken_unless_it_is_refused():
    agrees(lambda x: x.cos() if torch.onnx.is_in_onnx_export() else x.sin(), *rows(2))
    with pytest.warns(UserWarning, match="follows the model's path"):
        agrees(lambda x: x.sin() if torch.onnx.is_in_onnx_export() else outside(torch.sin)(x), *rows(2))


def test_only_the_model_imports_the_exporter_of_pytorch():
    script = """
import sys, torch, popgen
popgen.export(torch.sin, (torch.ones(2),))
assert not {"torch.onnx", "onnx"} & set(sys.modules)
def model(x):
    return torch.onnx.ops.symbolic("Neg", [x], dtype=1, shape=[2]) if torch.onnx.is_in_onnx_export() else x.numpy()
assert popgen.export(model, (torch.ones(2),))(torch.ones(2)).tolist() == [-1, -1]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_custom_operator_is_written_as_it_is_named():
    attributes = {"count": 2, "rate": 0.5, "mode": "a", "counts": [1, 2], "rates": [0.5], "modes": ["a", "b"]}

    def model(x):
        types = {"dtypes": [x.dtype, torch.int64], "shapes": [x.shape, [x.shape[0] * 2]]}
        return torch.onnx.ops.symbolic_multi_out("own.domain::Pair", [x, None, x], attributes, version=3, **types)

    file = saved(popgen.export(model, tuple(rows(2)), dynamic_shapes=ROWS))
    (node,) = file.graph.node
    assert (node.domain, node.op_type, node.input) == ("own.domain", "Pair", ["x", "", "x"])
    written = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
    assert written == attributes | {"mode": b"a", "modes": [b"a", b"b"]}
    assert {one.domain: one.version for one in file.opset_import}["own.domain"] == 3
    assert file.graph.output[1].type.tensor_type.shape.dim[0].dim_param == "2*rows"


def test_a_standard_operator_has_its_gradient():
    result = popgen.export(lambda x: symbolic("Sin", [x], dtype=1, shape=x.shape).sum(), tuple(rows(2)), grad="x")
    x = torch.randn(2, 3)
    torch.testing.assert_close(result(x)[1]["x"], x.cos())


@pytest.mark.parametrize(
    ("name", "attributes", "shape", "cause"),
    [
        ("Nothing", {}, [2, 3], "no such operator"),
        ("Sin", {"axis": 1}, [2, 3], "axis"),
        ("Sin", {}, [2, 4], "the call says"),
        ("SplitToSequence", {}, [2, 3], "not a tensor"),
    ],
)
def test_a_wrong_call_is_refused(name, attributes, shape, cause):
    with pytest.raises(popgen.PopgenError, match=rf"(?s){cause}.*the-model-names"):
        popgen.export(lambda x: symbolic(name, [x], attributes, dtype=x.dtype, shape=shape), tuple(rows(2)))


def test_a_mode_that_the_opset_does_not_have_is_refused():
    def model(x, axes):
        return symbolic("Pad", [x, torch.ones(2, dtype=torch.int64), None, axes], {"mode": "wrap"}, dtype=1, shape=[5])

    args = torch.arange(3.0), torch.tensor([0])
    assert popgen.export(model, args, opset_version=19)(*args).tolist() == [2, 0, 1, 2, 0]
    with pytest.raises(popgen.PopgenError, match="has no `mode` of 'wrap'"):
        popgen.export(model, args, opset_version=18)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_embedding(interleaved):
    cos, sin = torch.randn(2, 9, 2)

    def model(x):
        positions = torch.arange(x.shape[1]).expand(2, -1)
        rotate, options = torch.onnx.ops.rotary_embedding, {"interleaved": interleaved}
        flat = rotate(x, cos, sin, positions, num_heads=2, rotary_embedding_dim=4, **options)
        return flat, rotate(x.unflatten(2, (3, 4)).transpose(1, 2), cos[positions], sin[positions], **options)

    agrees(model, torch.randn(2, 3, 12), torch.randn(2, 5, 12), dynamic_shapes=({1: "length"},))


@pytest.mark.parametrize(
    "options",
    [{}, {"is_causal": True}, {"softcap": 2.0, "qk_matmul_output_mode": 2, "scale": 0.3}, {"qk_matmul_output_mode": 3}],
)
def test_attention(options):
    past = torch.randn(2, 2, 2, 3, 4)

    def model(x):
        mask = None if "is_causal" in options else torch.arange(x.shape[1] + 3).expand(x.shape[1], -1) != 1
        heads = {"q_num_heads": 4, "kv_num_heads": 2}
        return torch.onnx.ops.attention(x, x[..., :8], x[..., 8:], mask, *past, **heads, **options)

    agrees(model, torch.randn(2, 3, 16), torch.randn(2, 5, 16), dynamic_shapes=({1: "length"},))
