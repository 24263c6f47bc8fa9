"""Exports with a user's own spec files and targets."""

import io

import onnx
import pytest
import torch
import torch.nn.functional as F

import popgen
from popgen._paths import ROOT
from popgen.codegen.driver import generate
from tests.codegen.language import write_spec


@torch.library.custom_op("popgen_tests::scaled_shift", mutates_args=())
def scaled_shift(x: torch.Tensor, by: float) -> torch.Tensor:
    return x * 2 + by


def nodes(function, *inputs, **options):
    file = io.BytesIO()
    popgen.export(function, inputs, file, **options)
    model = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(model)
    return [(node.domain, node.op_type) for node in model.graph.node]


@pytest.fixture
def team(tmp_path):
    """A target whose `relu` has the name of one of ours, and another signature."""
    folder = tmp_path / "our target"
    (folder / "templates/python").mkdir(parents=True)
    entry = "relu:\n  inputs: {x: T}\n  attributes: {lanes: int}\n  dtypes: {T: [float]}\n  shape: same\n"
    (folder / "ops.yaml").write_text(entry + "  onnx: FastRelu\n  domain: example.team\n")
    write_spec(folder, 'expand("relu", lambda x: op.relu(x, lanes=8))')
    return folder


def test_a_spec_file_lowers_a_custom_operator(tmp_path):
    spec = write_spec(tmp_path, 'expand("popgen_tests::scaled_shift", lambda x, by: x * 2 + by)')
    before = sorted(path for path in (ROOT / "generated").rglob("*.cpp"))
    result = popgen.export(lambda x: scaled_shift(x, 3.0), (torch.zeros(2),), specs=[spec], verify=True)
    assert result(torch.ones(2)).tolist() == [5, 5]
    assert before == sorted(path for path in (ROOT / "generated").rglob("*.cpp"))


def test_a_custom_operator_with_a_spec_exports_inside_a_try(tmp_path):
    def model(x):
        try:
            return scaled_shift(x, 3.0)
        except RuntimeError:
            return x

    spec = write_spec(tmp_path, 'expand("popgen_tests::scaled_shift", lambda x, by: x * 2 + by)')
    result = popgen.export(model, (torch.zeros(2),), specs=[spec], dynamic_shapes=({0: "n"},))
    assert result(torch.ones(3)).tolist() == [5, 5, 5]


def test_a_spec_file_replaces_a_built_in_rule_for_its_export_only(tmp_path):
    spec = write_spec(tmp_path, 'expand("relu", lambda x: op.max(x, 0))')
    assert nodes(torch.relu, torch.zeros(2), specs=[spec])[0] != ("", "Relu")
    assert nodes(torch.relu, torch.zeros(2)) == [("", "Relu")]


def test_the_onnxruntime_target_fuses_and_agrees_with_pytorch():
    def model(x):
        return F.silu(x), F.gelu(x), F.gelu(x, approximate="tanh"), torch.baddbmm(x, x, x, beta=0, alpha=0.5).neg()

    x = torch.randn(2, 3, 3, generator=torch.Generator().manual_seed(0))
    fused = [("com.microsoft", name) for name in ("QuickGelu", "Gelu", "FastGelu", "FusedMatMul")]
    assert nodes(model, x, target="onnxruntime", dynamic_shapes=({0: "n"},), verify=True) == [*fused, ("", "Neg")]


def test_a_target_s_operator_hides_ours_and_the_rest_still_lowers(team):
    assert nodes(lambda x: x.relu().exp(), torch.zeros(2), target=team) == [("example.team", "FastRelu"), ("", "Exp")]


def test_specs_replace_the_rules_of_a_target_and_use_its_operators(team, tmp_path):
    spec = write_spec(tmp_path, 'expand("relu", lambda x: op.relu(op.relu(x, 1), 2))')
    assert nodes(torch.relu, torch.zeros(2), target=team, specs=[spec]) == [("example.team", "FastRelu")] * 2


def test_a_target_s_template_replaces_ours(team, tmp_path):
    (team / "templates/python/table.py.jinja").write_text("# {{ header }}\nCOUNT = {{ rows | length }}\n")
    generate(out=tmp_path / "out", target=team)
    assert (tmp_path / "out/python/table.py").read_text().endswith("COUNT = 1\n")


def test_a_target_s_table_may_have_the_rows_of_the_first_release(team):
    row = "{{ name }}: ({{ module }}, {{ function }}, {{ parameters }}),"
    table = f"LOWERINGS = {{\n{{% for name, module, function, parameters in rows %}}{row}{{% endfor %}}}}\n"
    (team / "templates/python/table.py.jinja").write_text(table)
    assert nodes(torch.relu, torch.zeros(2), target=team) == [("example.team", "FastRelu")]


def test_a_broken_template_is_a_located_error(team, tmp_path):
    (team / "templates/python/table.py.jinja").write_text("\n{% if %}")
    with pytest.raises(popgen.PopgenError, match=r"table\.py\.jinja:2: error"):
        generate(out=tmp_path / "out", target=team)


def test_the_dependency_file_lists_what_was_read(team, tmp_path):
    generate(out=tmp_path / "out", target=team, depfile=tmp_path / "rules.d")
    text = (tmp_path / "rules.d").read_text()
    assert all(name in text for name in ("our\\ target/ops.yaml", "our\\ target/rules.py", "unit.cpp.jinja"))


def test_an_unknown_target_is_refused():
    with pytest.raises(popgen.PopgenError, match="did you mean `onnxruntime`"):
        popgen.export(torch.relu, (torch.zeros(2),), target="onnxruntim")


def test_a_training_step_can_hold_a_target_s_operator():
    class Model(torch.nn.Linear):
        def forward(self, x):
            return super().forward(F.silu(x)).sum()

    model, x = Model(3, 1), torch.ones(2, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    step = popgen.export_training_step(model, (x,), optimizer=optimizer, specs=ROOT / "targets/onnxruntime")
    torch.testing.assert_close(step(x), model(x))


@torch.library.custom_op("popgen_tests::sums", mutates_args=())
def sums(x: torch.Tensor, dim: int, dims: list[int], more: list[int] | None, mode: int) -> torch.Tensor:
    return x.sum(dim, keepdim=True).sum(dims, keepdim=True).sum(more).sum()


@pytest.mark.parametrize("more", [None, [0]])
def test_helpers_read_axes_from_the_int_arguments_of_a_custom_operator(more, tmp_path):
    rules = """
        @spec("popgen_tests::sums")
        def sums(x, dim, dims, more, mode):
            x = op.reduce_sum(x, [dimension(dim, x)])
            x = op.reduce_sum(x, dimension_list(x, dims))
            return op.identity_loss(op.reduce_sum(x, dimension_list(x, more)), reduction(mode))
    """
    x = torch.ones(2, 3, 4)
    assert popgen.export(lambda x: sums(x, -1, [-2], more, 2), (x,), specs=write_spec(tmp_path, rules))(x) == 24


@pytest.mark.parametrize(
    ("file", "fix"),
    [
        ("templates/python/tabel.py.jinja", "did you mean `python/table.py.jinja`"),
        ("templates/python/table.py", "did you mean `python/table.py.jinja`"),
        ("templates/unit.cpp.jinja", "did you mean `cpp/unit.cpp.jinja`"),
        ("templates/z.jinja", "no template uses it$"),
        ("template/python/table.py.jinja", "move it into `templates/`"),
    ],
)
def test_a_template_without_effect_gets_a_warning(file, fix, team, tmp_path):
    (team / file).parent.mkdir(parents=True, exist_ok=True)
    (team / file).write_text("")
    with pytest.warns(UserWarning, match=fix) as caught:
        generate(out=tmp_path / "out", target=team)
    assert [one.filename for one in caught] == [str(team / file)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ['"./banner.jinja"', '"banner" ~ ".jinja"'])
def test_a_template_that_another_includes_is_in_use(name, team, tmp_path):
    (team / "templates/python/table.py.jinja").write_text(f"{{% include {name} %}}")
    (team / "templates/banner.jinja").write_text('{% include "licence.txt" %}')
    (team / "templates/licence.txt").write_text("# Ours")
    (team / "templates/README.md").write_text("Notes")
    generate(out=tmp_path / "out", target=team, depfile=tmp_path / "rules.d")
    assert (tmp_path / "out/python/table.py").read_text() == "# Ours"
    assert "licence.txt" in (tmp_path / "rules.d").read_text()
