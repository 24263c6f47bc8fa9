"""A mistake in a target is reported. It never passes in silence, and never gives a graph that the target forbids."""

import warnings
from pathlib import Path

import pytest
import torch

import popgen
from tests.targets.folders import IMPORTS, YAML, operators, target
from tests.targets.test_folders import refusal

X = torch.tensor([[0.5, -1.0, 2.0], [1.0, 3.0, 0.0]])
DYNAMIC = {"dynamic_shapes": ({0: "m", 1: "n"},)}


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("extends: onnx\nskip: [maks]", "did you mean `masks`"),
        ("extends: onnx\ncache_option: gather_size", "no option that is a bool; did you mean `gather_sizes`"),
        ("extends: onnx\nrounds_inputs: [matmull]", "`matmull`, which is no operator; did you mean `matmul`"),
        ("extends: onnx\nafter: {tidi: [{rules: mine}]}", "did you mean `tidy`"),
        ("extends: onnx\nafter: {onnx_sizes: [{rules: fuse}]}", "`fuse` must come before `onnx_sizes`"),
        ("steps: [{rules: fuze}, legalise]", "did you mean `fuse`"),
        ("steps: [simplify]", "lacks `legalise`"),
        ("writer: onnx", "needs the step `onnx_sizes`"),
        ("options: {asume_finite: true}", "did you mean `assume_finite`"),
        ("options: {assume_finite: flase}", "is of type bool"),
        ("options: {gain: 1.5}", "a bool, a decimal integer or a string"),
        ("extends: ..", "move it out"),
        ("legal: {add: {since: 20, before: 20}}", "holds at no opset"),
    ],
)
def test_a_field_that_would_not_work_is_refused(tmp_path, yaml, message):
    found = refusal(popgen.export, torch.exp, (X,), target=target(tmp_path / "t", yaml=yaml))
    assert "target.yaml" in found and message in found


def test_a_group_can_be_skipped_again(tmp_path):
    folder = target(tmp_path / "t", yaml="extends: default\nskip: [masks]")
    assert operators(popgen.export(torch.exp, (X,), target=folder)) == ["exp"]


def test_what_a_late_stage_builds_is_made_legal_and_the_rest_is_left_alone(tmp_path):
    rules = """
        rewrite(op.neg)(lambda x: 0 - x)
        rewrite(op.exp, on="legal")(lambda x: kept() * 1)
        rewrite(op.log, stage="late")(lambda x: -op.neg(kept()))
    """
    folder = target(tmp_path / "t", rules, YAML + "after: {legalise: [{rules: late}]}")
    result = popgen.export(lambda x: x.exp().log(), (X,), target=folder, verify=True)
    assert operators(result) == ["exp", "mul", "log", "sub", "sub"]


def test_an_illegal_node_that_computes_a_size_is_refused(tmp_path):
    folder = target(tmp_path / "t", yaml="extends: onnx\nlegal: {gather: none}")
    assert "gather" not in operators(popgen.export(lambda x: x * x.shape[0], (X,), target=folder))
    message = refusal(popgen.export, lambda x: x * x.shape[0], (X,), target=folder, **DYNAMIC)
    assert "no `gather` in int64, which its step `onnx_sizes` builds" in message


def test_a_kept_node_must_be_legal(tmp_path):
    folder = target(tmp_path / "t", "rewrite(op.sin)(lambda x: kept() * 1)")
    assert "has no `sin` in float32, and no rule rewrites it. It comes from the rule `sin`" in refusal(
        popgen.export, torch.sin, (X,), target=folder
    )


def test_a_loop_that_concatenates_needs_the_step_simplify(tmp_path):
    folder = target(tmp_path / "t", yaml="extends: onnx\nsteps: [legalise, onnx_sizes]")
    message = refusal(
        popgen.export, lambda x: torch.cat([x[:i] for i in range(len(x))]), (X,), target=folder, **DYNAMIC
    )
    assert "only the step `simplify`" in message


def test_an_error_says_which_opset_the_target_takes(tmp_path):
    folder = target(tmp_path / "t", yaml="extends: onnx\nopsets: [17, 18]")
    assert "opset_version=18" in refusal(popgen.export, torch.exp, (X,), target=folder)


def test_a_runner_must_give_numbers(tmp_path):
    back = "def write(graph, path): path.touch()\ndef load(path, graph): return lambda arrays: ['text']"
    result = popgen.export(torch.exp, (X,), target=target(tmp_path / "t", back=back))
    assert "holds no numbers" in refusal(result, X)


def test_an_option_has_the_type_of_its_default(tmp_path):
    rules = 'rewrite(op.neg)(lambda x: x * option("gain") if option("form") == "product" else 0 - x)'
    folder = target(tmp_path / "t", rules, YAML + "options: {form: difference, gain: -1}")
    assert operators(popgen.export(torch.neg, (X,), target=folder)) == ["sub"]
    result = popgen.export(torch.neg, (X,), target=folder, target_options={"form": "product", "gain": 3})
    assert torch.equal(result(X), X * 3)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("op.transpose(x, [1, 0])", "gives float32[n, m], but `exp` gives float32[m, n]"),
        ("op.concat([x, x], 0)", "gives float32[2*m, n]"),
        ("kept([op.concat([x, x], 0)])", "builds `exp` again on [2*m, n], in place of [m, n]"),
        ("rebuilt([op.unsqueeze(x, [0])], [x.dtype])", "builds `exp` again on [1, m, n]"),
        ("kept([None])", "builds `exp` again without its input `x`"),
        ("rebuilt([op.cast(x, DType.float64)], [x.dtype])", "with float32 and float64, where it needs one dtype"),
        ("[x][x.rank]", "out of range for a list of 1 (in the rule `exp`)"),
        ("x if option(node_operator()) else None", "a name that is written out"),
    ],
)
def test_a_faulty_rule_is_named(tmp_path, body, message):
    folder = target(tmp_path / "t", f"rewrite(op.exp, on='legal')(lambda x: {body})", "extends: onnx")
    assert message in refusal(popgen.export, torch.exp, (X,), target=folder, **DYNAMIC)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("op.softplus", "`softplus` is legal in float32, float16, so the rule is not offered"),
        ("op.softplus, dtypes='float32'", "is legal in every dtype that this rule takes"),
        ("op.softplus, dtypes='float64'", None),
        ("op.softplus, on='illegal'", None),
    ],
)
def test_a_rule_that_legal_nodes_pass_by_gets_a_warning(tmp_path, rule, message):
    (specs := tmp_path / "rules.py").write_text(f"{IMPORTS}rewrite({rule})(lambda x: op.log1p(op.exp(x)))")
    with warnings.catch_warnings(record=True, action="always") as caught:
        popgen.export(torch.exp, (X,), specs=specs)
    assert [(message in str(one.message), one.lineno) for one in caught] == ([(True, 4)] if message else [])


@pytest.mark.parametrize(
    ("rule", "message"),
    [("op.exp, dtypes='float32'", "every dtype"), ("op.exp, stage='tidy'", "no step for its stage")],
)
def test_a_rule_that_its_own_target_never_applies_gets_a_warning(tmp_path, rule, message):
    with pytest.warns(UserWarning, match=message):
        popgen.export(torch.exp, (X,), target=target(tmp_path / "t", f"rewrite({rule})(lambda x: x)"))


def giving(folder, array):
    back = f"def write(graph, path): path.touch()\ndef load(path, graph): return lambda arrays: [{array}]"
    return target(folder, back=back)


@pytest.mark.parametrize(("dtype", "spelling"), [(torch.float32, ">f4"), (torch.uint64, "ulonglong")])
def test_a_runner_may_spell_a_dtype_in_any_way(tmp_path, dtype, spelling):
    x = torch.tensor([1, 2, 300]).to(dtype)
    got = popgen.export(torch.clone, (x,), target=giving(tmp_path / "t", f"arrays[0].astype({spelling!r})"))(x)
    assert (got.dtype, got.tolist()) == (dtype, [1, 2, 300])


@pytest.mark.parametrize("shape", [(), (2,)])
def test_onnx_runtime_gives_uint64(shape):
    x = torch.full(shape, 7)
    got = popgen.export(lambda x: x.to(torch.uint64), (x,), verify=True)(x)
    assert (got.dtype, got.tolist()) == (torch.uint64, x.tolist())


def test_a_runner_must_give_dtypes_of_the_ir(tmp_path):
    folder = giving(tmp_path / "t", "arrays[0].astype(__import__('ml_dtypes').float8_e5m2)")
    assert "float8_e5m2, which is the dtype of no output" in refusal(popgen.export(torch.exp, (X,), target=folder), X)


def test_an_error_of_the_runner_has_its_place_its_class_and_its_traceback(tmp_path):
    result = popgen.export(torch.exp, (X,), target=giving(tmp_path / "t", "{}['exp']"))
    with pytest.raises(popgen.PopgenError, match=r"cannot run the graph: .*back\.py:2: .* KeyError: 'exp'") as caught:
        result(X)
    assert isinstance(caught.value.__cause__, KeyError)


def test_a_check_that_cannot_read_its_file_is_blamed(tmp_path):
    folder = target(tmp_path / "t", yaml=YAML + "check: limits.py:check", limits="def check(graph): open('no.json')")
    assert "limits.py:1: `limits.py:check`" in refusal(popgen.export, torch.exp, (X,), target=folder)


@pytest.mark.parametrize(
    "text",
    [
        "from popgen import (\n    api,\n)\napi.rewrite('neg')(lambda x: 0 - x)",
        "from .rules import op, rewrite\n@rewrite(op.neg)\ndef negated(x):\n    return 0 - x",
        "from . import rules\nrules.rewrite(rules.op.neg)(lambda x: 0 - x)",
        "from .rules import spec\n@spec('neg')\ndef negated(x):\n    return 0 - x",
    ],
)
def test_a_rule_counts_however_its_file_imports_the_language(tmp_path, text):
    result = popgen.export(torch.neg, (X,), target=target(tmp_path / "t", more=text))
    assert operators(result) == ["sub"] and torch.equal(result(X), -X)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("op.gelu(x, 'Tanh')", "`approximate` is Tanh, but must be none or tanh"),
        ("op.bit_shift(op.cast(x, DType.uint8), 1, 'left')", "`direction` is left, but must be LEFT or RIGHT"),
        ("op.depth_to_space(x, 2, 'dcr')", "`mode` is dcr, but must be DCR or CRD"),
        ("op.resize(x, sizes=[1, 4, 3, 3], mode='bilinear')", "`mode` is bilinear"),
        ("op.resize(x, sizes=[1, 4, 3, 3], coordinate_transformation_mode='corners')", "no coordinates corners"),
        ("op.resize(x, sizes=[1, 4, 3, 3], nearest_mode='round')", "no `nearest_mode` round"),
        ("op.grid_sample(x, x, 'linear', 'reflect')", "no `padding_mode` reflect"),
    ],
)
def test_an_unknown_mode_is_not_expanded_as_another(tmp_path, body, message):
    (specs := tmp_path / "rules.py").write_text(f"{IMPORTS}spec('exp.default')(lambda x: {body})")
    assert message in refusal(popgen.export, torch.exp, (torch.ones(1, 4, 2, 2),), specs=specs, target="core")


def test_the_coordinates_of_opset_11_are_not_expanded_as_half_pixel(tmp_path):
    body = "op.resize(x, sizes=[2], coordinate_transformation_mode='tf_half_pixel_for_nn', nearest_mode='floor')"
    (specs := tmp_path / "rules.py").write_text(f"{IMPORTS}spec('exp.default')(lambda x: {body})")
    x, folder = torch.arange(4.0), Path(__file__).parents[2] / "examples/numpy_target"
    assert popgen.export(torch.exp, (x,), specs=specs, target=folder)(x).tolist() == [1, 3]


def test_a_description_with_the_short_suffix_is_not_read_as_operators(tmp_path):
    folder = target(tmp_path / "t")
    (folder / "target.yaml").rename(folder / "target.yml")
    assert "rename this file to `target.yaml`" in refusal(popgen.export, torch.exp, (X,), target=folder)
