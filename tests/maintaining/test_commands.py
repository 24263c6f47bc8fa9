"""The commands for the authors of specs."""

import ast
import itertools
import os
import xml.etree.ElementTree as ElementTree

import pytest
import torch
from popgen.generated.operators import OPERATORS

import popgen
from popgen._paths import ROOT, STUBS
from popgen.cli import main
from popgen.codegen.driver import generate
from popgen.maintaining.explaining import sections
from popgen.maintaining.reference import reference
from popgen.maintaining.screening import accepted
from popgen.maintaining.trying import Bench, samples_of
from tests.codegen.language import write_spec

MODEL = """
import torch

@torch.library.custom_op("maintaining::odd", mutates_args=())
def odd(x: torch.Tensor) -> torch.Tensor:
    return x + 1

def model():
    def forward(x):
        for _ in range(2):
            x = odd(x)
        return odd(x).relu()
    return forward, (torch.zeros(2),)
"""


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        captured = capsys.readouterr()
        return stop.value.code, captured.out + captured.err

    return run


def test_coverage_counts_what_a_model_lacks_until_a_spec_gives_it(command, tmp_path):
    (tmp_path / "net.py").write_text(MODEL)
    status, text = command("coverage", f"{tmp_path}/net.py:model")
    assert status == 1
    assert "maintaining::odd.default: 3 calls" in text
    assert f"2 at {tmp_path}/net.py:11" in text and f"1 at {tmp_path}/net.py:12" in text
    promoted = "op.cast(x, result_type([x, 1]))"  # In PyTorch, a bool plus 1 is an int64.
    spec = write_spec(tmp_path, f'expand("maintaining::odd", lambda x: {promoted} + 1)')
    assert command("coverage", f"{tmp_path}/net.py:model", "--specs", spec) == (
        0,
        "The model lacks nothing: all its 2 operators lower.\n",
    )
    status, text = command("test", "maintaining::odd", "--specs", spec)
    assert (status, text.splitlines()[0]) == (0, "maintaining::odd torch.float32: 5 pass, 0 wrong, 0 refused")


def test_coverage_lists_refused_calls_beside_missing_operators(command, tmp_path):
    calls = "x.half().matrix_exp() + torch.linalg.lu(x, pivot=False)[1] + torch.linalg.eig(x)[0].real"
    source = f"import torch\ndef model():\n    return lambda x: {calls}, (torch.eye(3),)\n"
    (tmp_path / "refused.py").write_text(source)
    status, text = command("coverage", f"{tmp_path}/refused.py:model")
    assert status == 1 and "stopped early" not in text
    assert [line.split(" call")[0] for line in text.splitlines() if line.startswith("aten::")] == [
        f"aten::{name}: 1" for name in ("matrix_exp.default", "linalg_lu.default", "linalg_eig.default")
    ]
    assert "meaningless for 16-bit floats" in " ".join(text.split())


def test_coverage_gives_the_route_of_each_overload(command):
    lines = [line.split() for line in command("coverage")[1].splitlines()]
    assert ["spec", "aten::add.Tensor"] in lines and ["none", "aten::cudnn_convolution.default"] in lines


def test_coverage_lists_core_aten(command):
    *rows, summary, _ = command("coverage", "--core")[1].splitlines()
    assert ["spec", "aten::atan2.out"] in map(str.split, rows)
    assert summary == f"Core ATen: {len(rows)} of {len(rows)} overloads have a spec"


@pytest.mark.parametrize("name", ["aten::add", "convolution", "linalg_svd.default", "random_"])
def test_a_starting_spec_passes_the_checker(command, name, tmp_path):
    (tmp_path / "start.py").write_text(command("new", name)[1])
    generate([tmp_path / "start.py"], tmp_path / "out", ["python"])
    assert name.removeprefix("aten::") in (tmp_path / "out/python/table.py").read_text()


def test_an_unknown_operator_gets_a_suggestion(command):
    assert command("new", "sofmax") == (1, "error: PyTorch has no operator `aten::sofmax`; did you mean `softmax`?\n")


@pytest.mark.parametrize("name", ["test", "new"])
def test_an_ir_operator_is_not_looked_for_in_pytorch(command, name):
    status, text = command(name, "op.softmax")
    assert status == 1 and "`op.softmax` is an IR operator" in text


def test_test_shows_the_smallest_wrong_sample(command, tmp_path):
    spec = write_spec(tmp_path, 'expand("relu", lambda x: x if x.rank == 1 else op.relu(x))')
    status, text = command("test", "relu", "--specs", spec)
    assert status == 1
    assert "The smallest wrong sample:\n  aten.relu.default(tensor([" in text


def test_test_does_not_run_the_specs_again_for_each_sample(command, tmp_path):
    code, text = command(
        "test", "relu", "--specs", write_spec(tmp_path, 'print("ran")\nexpand("relu", lambda x: op.relu(x))')
    )
    assert code == 0 and text.count("ran\n") == 2  # The second run is the one that records the branches.


@pytest.mark.crashes
def test_a_crash_on_some_samples_is_no_refusal(command, monkeypatch, tmp_path):
    exported = Bench.exported

    def crashing(bench, sample):
        if sample.tensors[0].dim():
            raise popgen.InternalError.of(KeyError("lost"))
        return exported(bench, sample)

    monkeypatch.setattr(Bench, "exported", crashing)
    status, text = command("test", "relu", "--specs", write_spec(tmp_path, 'convert("relu", 1)'))
    assert status == 1 and "1 pass, 0 wrong, 0 refused, " in text and "The smallest crashed sample" in text
    with pytest.raises(popgen.InternalError):
        list(sections("relu", Bench()))


SCALED = """
import torch

@torch.library.custom_op("drawn::scaled", mutates_args=())
def scaled(x: torch.Tensor, bias: torch.Tensor | None, by: float = 2.0, mode: str = "plain") -> torch.Tensor:
    if x.dtype != torch.float32 or mode not in ("plain", "negated"):
        raise ValueError
    y = x * by if bias is None else x * by + bias.float()
    return -y if mode == "negated" else y
"""
SCALED_SPEC = """
@spec("drawn::scaled")
def scaled(x, bias, by, mode):
    if x.rank > 8:
        refuse("too many axes")
    y = x * by if bias is None else x * by + op.cast(bias, x.dtype)
    if x.rank == 7:
        return y
    return -y if mode == "negated" else y
"""


@pytest.fixture(scope="module")
def scaled(tmp_path_factory):
    (library := tmp_path_factory.mktemp("drawn") / "scaled.py").write_text(SCALED)
    return lambda spec: ("test", "drawn::scaled", "--import", library, "--specs", spec)


@pytest.mark.parametrize(
    ("right", "wrong", "shown"),
    [("x * by if", "x if", "bias=None"), ("x * by +", "x * 2 +", "by="), ("-y if", "y if", "mode='negated'")],
)
def test_test_varies_optional_tensors_and_defaults(command, scaled, tmp_path, right, wrong, shown):
    status, text = command(*scaled(write_spec(tmp_path, SCALED_SPEC.replace(right, wrong))))
    assert status == 1 and shown in text.partition("The smallest wrong sample")[2]


def test_test_lists_the_branches_that_no_sample_reached(command, scaled, tmp_path):
    status, text = command(*scaled(write_spec(tmp_path, SCALED_SPEC)))
    (missed,) = text.partition("No sample reached these branches of the spec:\n")[2].splitlines()
    assert status == 0 and missed.endswith("rules.py:7: `x.rank == 7` was never true")


def test_each_two_optional_arguments_are_set_in_all_four_ways():
    @torch.library.custom_op("drawn::flagged", mutates_args=())
    def flagged(
        x: torch.Tensor, w: torch.Tensor | None, a: bool = False, b: bool = True, c: int = 3, d: float | None = None
    ) -> torch.Tensor:
        return x.clone()

    unset = {"w": None, "a": False, "b": True, "c": 3, "d": None}
    calls = [unset | one.arguments for one in samples_of("drawn::flagged", torch.float32)]
    for pair in itertools.combinations(unset, 2):
        assert len({tuple(call[name] is unset[name] for name in pair) for call in calls}) == 4, pair


def test_a_call_that_ends_its_process_is_no_sample():
    assert accepted([list, os.abort, lambda: 1 / 0, list]) == [True, False, False, True]


def test_test_cuts_a_large_sample_down(command, tmp_path):
    status, text = command("test", "tanh", "--specs", write_spec(tmp_path, 'convert("tanh", 1, "sigmoid")'))
    assert status == 1 and "1 of 1 elements differ" in text


def test_the_loop_works_for_an_operator_that_another_file_registers(command, tmp_path):
    (library := tmp_path / "my library.py").write_text(MODEL.replace("maintaining::", "imported::"))
    assert "with --import" in command("new", "imported::odd")[1]
    start = command("new", "imported::odd", "--import", library)[1]
    (spec := tmp_path / "start.py").write_text(start.replace('refuse("its spec is not written yet")', "return x + 2"))
    status, text = command("test", "imported::odd", "--import", library, "--specs", spec)
    assert status == 1 and "The smallest wrong sample" in text

    # The starting spec needs no registered operator.
    spec.write_text(start.replace("imported::", "absent::"))
    assert command("generate", spec, "--out", tmp_path / "out")[0] == 0


def test_a_module_that_cannot_be_imported_is_one_message(command):
    status, text = command("new", "absent::odd", "--import", "absent_library")
    assert (status, text.count("\n")) == (1, 1) and "No module named 'absent_library'" in text


@pytest.mark.sweep
def test_the_commands_take_a_target(command, tmp_path):
    assert "= quick_gelu(" in command("explain", "silu", "--target", "onnxruntime")[1]
    write_spec(tmp_path, 'expand("poisson", lambda x: x)')
    lines = command("coverage", "--target", tmp_path)[1].splitlines()
    assert ["spec", "aten::poisson.default"] in map(str.split, lines)
    write_spec(tmp_path, 'expand("relu", lambda x: x)')
    assert command("test", "relu", "--target", tmp_path)[0] == 1


def test_the_reference_is_of_the_built_in_specs_only(command, tmp_path):
    assert command("coverage", "--target", "onnxruntime", "--reference", tmp_path / "r.md")[0] == 2


@pytest.mark.parametrize(
    ("name", "route"),
    [("relu_", "what this one writes"), pytest.param("cudnn_convolution", "popgen new", marks=pytest.mark.sweep)],
)
def test_explain_tells_the_route_of_an_operator_with_no_spec(command, name, route):
    assert route in command("explain", name)[1]


def test_explain_shows_each_stage(command):
    status, text = command("explain", "tanh")
    assert status == 0
    for part in ("aten::tanh(Tensor self)", "op_specs/aten/", "def tanh_default(", "tanh_default(Builder&", "= tanh("):
        assert part in text


@pytest.mark.sweep
def test_explain_shows_the_functions_as_they_are_generated():
    texts = {title: text for title, _, text in sections("tanh.default", Bench())}
    for title, folder in (("Python", "python"), ("C++", "cpp")):
        files = (ROOT / "generated" / folder / "aten").glob("*.*")
        assert any(f"\n\n{texts[title]}\n\n" in file.read_text(encoding="utf-8") + "\n" for file in files)


@pytest.mark.parametrize("name", ["<a&b>", 'C:\\New\\"é" &amp; ]]>\\', "<script>go()</script>"])
def test_show_draws_each_node_and_keeps_names_as_text(command, tmp_path, name):
    popgen.export(lambda x: x.tanh() + x, (torch.zeros(2),), tmp_path / "m.onnx", input_names=[name])
    assert command("show", tmp_path / "m.onnx")[0] == 0
    drawing = ElementTree.parse(tmp_path / "m.svg")
    titles = sorted(drawing.iterfind(".//{*}text[@font-weight='bold']"), key=lambda text: float(text.get("y")))
    assert [text.text for text in titles] == [name, "Tanh", "Add", "output"]
    assert drawing.find(".//{*}a").get("{http://www.w3.org/1999/xlink}title") == f"input {name}"
    assert len(drawing.findall(".//{*}g[@class='edge']")) == 4


def test_show_refuses_a_truncated_file(command, tmp_path):
    popgen.export(torch.tanh, (torch.zeros(2),), tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_bytes((tmp_path / "m.onnx").read_bytes()[:40])
    assert command("show", tmp_path / "m.onnx") == (
        1,
        f"error: {tmp_path}/m.onnx is not an ONNX file, or is truncated\n",
    )


def test_the_stubs_have_each_operator():
    functions = [node for node in ast.walk(ast.parse(STUBS.read_text())) if isinstance(node, ast.FunctionDef)]
    assert {function.name for function in functions} == set(OPERATORS)


def test_the_operator_reference_spells_out_each_limit():
    text = reference()
    rows = {row.split("`")[1]: row for row in text.splitlines() if row.startswith("| `")}
    assert "the input needs … or … axes" in rows["max_pool2d"]
    assert "checked in each run: the matrix is positive definite" in rows["linalg_cholesky_ex"]
    assert "`hstack`" in text
    assert "`sparse_coo_tensor`" not in text


@pytest.mark.skipif(not torch.__version__.startswith("2.13"), reason="the list of decompositions is that of torch 2.13")
def test_the_operator_reference_is_current():
    assert (ROOT / "docs/reference/operators.md").read_text(encoding="utf-8") == reference(), "run `make generate`"
