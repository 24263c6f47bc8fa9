"""The IR's operators agree with ONNX's, and their shape rules with ONNX Runtime."""

import itertools
import random

import onnx
import pytest
import torch
from popgen.generated.operators import OPERATORS

from popgen.errors import LoweringError
from tests.targets.default.running import OPSETS, built, run
from tests.targets.default.terms import build

STANDARD = [signature for signature in OPERATORS.values() if signature.onnx and not signature.domain]
KINDS = {"bool": "INT", "dtype": "INT", "size": "INT", "sizes": "INTS"}
each_operator = pytest.mark.parametrize("signature", STANDARD, ids=lambda signature: signature.name)


def schema_of(signature):
    return onnx.defs.get_schema(signature.onnx, max(OPSETS[-1], signature.versions[0]))


@each_operator
def test_versions_are_those_of_onnx(signature):
    schemas = onnx.defs.get_all_schemas_with_history()
    versions = sorted(
        schema.since_version for schema in schemas if (schema.name, schema.domain) == (signature.onnx, "")
    )
    assert [version for version in signature.versions if version in range(OPSETS.stop)] == [
        version for version in versions if version < OPSETS.stop
    ]


@each_operator
def test_inputs_and_outputs_fit_the_schema(signature):
    schema = schema_of(signature)
    option = onnx.defs.OpSchema.FormalParameterOption
    assert schema.min_input <= len(signature.inputs) <= schema.max_input
    assert schema.min_output <= len(signature.outputs) <= schema.max_output
    for ours, theirs in zip(signature.inputs, schema.inputs, strict=False):
        assert not ours.optional or theirs.option == option.Optional
        assert not ours.variadic or theirs.option == option.Variadic


@each_operator
def test_attributes_have_the_types_and_defaults_of_onnx(signature):
    theirs = schema_of(signature).attributes
    assert {name for name in theirs if theirs[name].required} <= {ours.name for ours in signature.attributes}
    for ours in signature.attributes:
        assert theirs[ours.name].type.name == KINDS.get(ours.kind, ours.kind.upper())
        default = theirs[ours.name].default_value
        if ours.default is not None and default.type and (signature.name, ours.name) != ("reshape", "allowzero"):
            value = onnx.helper.get_attribute_value(default)
            assert ours.default == (value.decode() if isinstance(value, bytes) else pytest.approx(value))


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_slices_have_the_length_that_onnx_runtime_gives(step):
    bounds = [-(2**63), -9, -5, -2, 0, 1, 4, 5, 9, 2**62]

    def formula(x):
        return [x.slice([start], [end], [0], [step]) for start, end in itertools.product(bounds, repeat=2)]

    for size in (0, 1, 5):
        assert len(run(formula, torch.ones(size), dynamic=[size])) == len(run(formula, torch.ones(size))) == 100


def test_slices_take_dynamic_bounds_of_either_sign():
    def formula(x, y):
        return [x.slice([y.shape[0] - 4], [y.shape[0] * 2 - 5], [0]), x.slice([0], [-y.shape[0]], [0])]

    for n in (1, 2, 3, 4, 5, 8):
        x = torch.arange(6.0)
        first, second = run(formula, x, torch.ones(n), dynamic=[6, n])
        assert (first.tolist(), second.tolist()) == (x[n - 4 : 2 * n - 5].tolist(), x[:-n].tolist())


@pytest.mark.parametrize("opset", [17, 22])
def test_pools_have_the_windows_of_pytorch(opset):
    choose = random.Random(0)
    for _ in range(40):
        kernel, stride, size = choose.randint(1, 4), choose.randint(1, 4), choose.randint(7, 11)
        pad, dilation, ceil = choose.randint(0, kernel // 2), choose.randint(1, 2), choose.random() < 0.7
        include = choose.random() < 0.5
        x = torch.randn(1, 2, size, generator=torch.Generator().manual_seed(size))

        def formula(x, window=([kernel], [stride], [pad, pad]), rest=(dilation, ceil, include)):
            return x.max_pool(*window, [rest[0]], rest[1]), x.average_pool(*window, *rest[1:])

        largest, mean = run(formula, x, opset=opset, dynamic=[size])
        torch.testing.assert_close(largest, torch.max_pool1d(x, kernel, stride, pad, dilation, ceil))
        torch.testing.assert_close(mean, torch.avg_pool1d(x, kernel, stride, pad, ceil, include))


def test_ranges_have_the_length_of_python():
    cases = list(itertools.product([-3, 0, 4], [-4, 0, 7], [1, 3, -2]))
    results = run(
        lambda x: [build(x.ir, "range", a, x.shape[0] + b, c) for a, b, c in cases], torch.ones(2), dynamic=[2]
    )
    assert [result.tolist() for result in results] == [list(range(a, 2 + b, c)) for a, b, c in cases]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x: x @ x, r"matmul: `a` of shape \[2, 3\] cannot multiply"),
        (lambda x: x.reshape([4, -1]), "cannot become"),
        (lambda x: x.transpose([0, 0]), "`perm` is"),
        (lambda x: x.squeeze([1]), "axis 1 of `x` has the size 3"),
        (lambda x: x.reduce_sum([2]), "axis 2 is out of range"),
        (lambda x: x.tile([2]), "`repeats` has 1 items"),
        (lambda x: x.split([1, 1], 1), "does not add up to 3"),
        (lambda x: x.top_k(4), "`k` is 4"),
        (lambda x: build(x.ir, "concat", [x, x.transpose([1, 0])], 0), "`xs` differ in axis 1"),
    ],
)
def test_a_wrong_call_names_its_fault(formula, message):
    with pytest.raises(LoweringError, match=message):
        built(formula, [torch.ones(2, 3)])


def test_operators_that_change_nothing_build_no_node():
    def formula(x):
        x = x.cast(x.dtype).reshape(x.shape).expand([1, 3]).transpose([0, 1]).tile([1, 1])
        x = build(x.ir, "concat", [x], 0)
        return x.slice([0], [2**63 - 1], [0]).pad([0] * 4).reduce_sum([]).reduce_max([]).squeeze([]).real()

    assert built(formula, [torch.ones(2, 3)], dynamic=[2]).graph.nodes == []
