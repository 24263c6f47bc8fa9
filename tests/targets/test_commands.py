"""The commands, on a target with its own writer."""

import pytest

from popgen.cli import main
from tests.targets.folders import target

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
    assert any(line.startswith("missing       op.exp (legal in float32, float64;") for line in lines)
    assert any(line.startswith("IR operators: ") for line in lines)


def test_explain_shows_the_rewrites_of_an_aten_or_an_ir_operator(command):
    status, text = command("explain neg --target tiny")
    assert status == 0 and "Rewrite, at tiny/rules.py:5" in text and "sub" in text.rpartition("Example graph")[2]
    status, text = command("explain op.neg --target tiny")
    assert status == 0 and "It is rewritten in" in text and "std::optional<List<Value>> subtracted(" in text
    assert "did you mean `neg`" in command("explain op.negg --target tiny")[1]


def test_test_holds_a_target_against_pytorch(command, tmp_path):
    status, text = command("test sigmoid --target tiny")
    assert status == 1 and "The smallest wrong sample" in text
    target(tmp_path / "bare", yaml="")
    assert "no `runner`" in command("test sigmoid --target bare")[1]
