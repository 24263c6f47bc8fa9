"""The commands, on a target with its own writer."""

from pathlib import Path

import pytest
import torch

import popgen
from popgen.cli import main
from popgen.maintaining import legality
from popgen.passes.rewriting import built_in
from tests.targets.folders import operators, target

RULES = """
    @rewrite(op.neg)
    def subtracted(x):
        return 0 - x

    @rewrite(op.sigmoid)
    def wrongly(x):
        return x if option("assume_finite") else op.exp(x)
"""


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target(tmp_path / "tiny", RULES)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        captured = capsys.readouterr()
        return stop.value.code, captured.out + captured.err

    return run


def test_export_writes_and_verifies_with_the_target(command, tmp_path):
    (tmp_path / "net.py").write_text("import torch\ndef model():\n    return lambda x: -x.exp(), (torch.ones(2),)\n")
    status, text = command("export net.py:model -o net.txt --target tiny --verify --option assume_finite=false")
    assert status == 0 and "2 nodes, 8 bytes, target tiny" in text and "The runner of `tiny` agrees" in text
    assert (tmp_path / "net.txt").read_text() == "exp\nsub\n"
    assert "no option `fast`" in command("export net.py:model -o net.txt --target tiny --option fast")[1]


def test_coverage_says_what_becomes_of_each_ir_operator(command):
    lines = command("coverage --target tiny")[1].splitlines()
    assert "rewritten     op.neg" in lines and "legal         op.cast" in lines
    assert "legal         op.exp (legal in float32, float64; rewritten in float16, bfloat16)" in lines
    assert any(line.startswith("missing       op.sqrt (") for line in lines)
    assert any(line.startswith("IR operators: ") and "missing" in line for line in lines)


@pytest.mark.parametrize("name", ["core", "stablehlo"])
def test_a_bundled_target_misses_no_ir_operator(name):
    assert [row for row in legality.table(built_in(name)) if row[1] == legality.MISSING] == []


@pytest.mark.sweep
def test_explain_shows_the_rewrites_of_an_aten_or_an_ir_operator(command):
    status, text = command("explain neg --target tiny")
    assert status == 0 and "Rewrite, at tiny/rules.py:5" in text and "sub" in text.rpartition("Example graph")[2]
    status, text = command("explain op.neg --target tiny")
    assert status == 0 and "It is rewritten in" in text and "std::optional<List<Value>> subtracted(" in text
    assert "did you mean `neg`" in command("explain op.negg --target tiny")[1]


@pytest.mark.slow
def test_test_holds_a_target_against_pytorch(command, tmp_path):
    status, text = command("test sigmoid --target tiny")
    assert status == 1 and "The smallest wrong sample" in text
    target(tmp_path / "bare", yaml="")
    assert "no `runner`" in command("test sigmoid --target bare")[1]


def test_new_starts_a_target_that_runs(command, tmp_path):
    status, text = command("new --target mine")
    assert status == 0 and "`popgen test softplus --target mine`" in text
    model, x = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Softplus()), torch.randn(4, 2)
    result = popgen.export(model, (x,), tmp_path / "net.py", target="mine", verify=True)
    assert "max" in operators(result) and "numpy" in (tmp_path / "net.py").read_text()
    (tmp_path / "mine/rules.py").write_text("# Edited\n")
    assert "exists already" in command("new --target mine")[1] and "comes with" in command("new --target onnx")[1]
    assert (tmp_path / "mine/rules.py").read_text() == "# Edited\n"
    assert command("new")[0] == command("new relu --target other")[0] == 2


@pytest.mark.parametrize("where", ["--target branchy", "--target extending", "--target tiny --specs branchy/rules.py"])
def test_test_lists_the_branches_of_a_rewrite_that_no_sample_reached(command, tmp_path, where):
    rules = """\
        @rewrite(op.neg)
        def subtracted(x):
            if x.rank == 8:
                return x
            return x * -1 if x.dtype == DType.int64 else 0 - x

        rewrite(op.tanh)(lambda x: x if x.rank == 9 else None)
    """
    target(tmp_path / "branchy", rules)
    target(tmp_path / "extending", yaml="extends: ../branchy")
    status, text = command(f"test neg {where}")
    missed = text.partition("No sample reached these branches of the spec:\n")[2].splitlines()
    assert status == 0 and missed == [f"  {Path('branchy/rules.py')}:6: `x.rank == 8` was never true"]
