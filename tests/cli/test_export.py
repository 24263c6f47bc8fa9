"""`popgen export` on the user's own files."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch

import popgen
from popgen.cli import main

MODELS = """
import signal

import torch


class Scaled(torch.nn.Linear):
    def forward(self, x, gain):
        return super().forward(x) * gain if x.shape[0] % 2 == 0 else x


def pair():
    return Scaled(4, 3), (torch.ones(2, 5, 4), torch.ones(2, 1, 1))


def branching():
    return lambda x: x.sin() if x.shape[0] > 3 else x.cos(), (torch.ones(2),)


def keywords():
    return {"model": torch.nn.ReLU(), "args": torch.ones(2), "output_names": ["y"], "opset_version": 18}


def two_faced():
    return lambda x: x + (1 if torch.compiler.is_exporting() else 0), (torch.ones(2),)


def as_for_export():
    return {"model": Scaled(4, 3), "args": [torch.ones(2, 4), {"gain": torch.ones(2, 1)}], "f": "x", "dynamo": False}


def shaped():
    return {"model": torch.nn.ReLU(), "args": torch.ones(2, 3), "dynamic_shapes": ({0: "n"},)}


def listed_axes():
    return {"model": torch.nn.ReLU(), "args": torch.ones(2), "dynamic_axes": [0]}


def exits():
    raise SystemExit(0)


def terminated():
    signal.raise_signal(signal.SIGTERM)


def alone():
    return Scaled(4, 3)


def broken():
    return 1 / 0
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds `my modèls.py`. Gives the status, and all that was printed."""
    (tmp_path / "my modèls.py").write_text(MODELS, "utf-8-sig", newline="\r\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(model, *arguments):
        with pytest.raises(SystemExit) as exit:
            main(["export", model, "-o", "m.onnx", *arguments])
        return exit.value.code, "".join(capsys.readouterr())

    return run


def test_the_summary_shows_ports_and_assumptions(run):
    axes = ["--dynamic", "0=batch", "--dynamic", "x:1=steps"]
    status, text = run("my modèls.py:pair", *axes, "--control-flow", "assume", "--verify")
    assert status == 0
    for part in ("x: float32[batch, steps, 4]", "gain: float32[batch, 1, 1]", "[batch, steps, 3]", "% 2", "agrees"):
        assert part in text
    onnx.checker.check_model("m.onnx")


def test_a_function_may_return_the_keywords_of_export(run):
    assert run("my modèls.py:keywords")[0] == 0
    model = onnx.load("m.onnx")
    assert (model.graph.output[0].name, model.opset_import[0].version) == ("y", 18)


def test_those_keywords_mean_what_they_do_in_export(run):
    status, text = run("my modèls.py:as_for_export", "--dynamic", "gain:0=n")
    assert status == 0 and "gain: float32[n, 1]" in text
    assert not Path("x").exists()


def test_a_warning_of_ours_does_not_point_into_our_source(run):
    assert "\nwarning: verify found" in run("my modèls.py:pair", "--dynamic", "x:2=features", "--verify")[1]


def test_termination_is_not_taken_for_an_error_of_the_model(run):
    assert run("my modèls.py:terminated") == (143, "")


def test_an_archive_keeps_its_dynamic_sizes_unless_it_is_made_static(run):
    program = torch.export.export(
        torch.nn.Linear(4, 3), (torch.ones(2, 4),), dynamic_shapes=({0: torch.export.Dim("n")},)
    )
    torch.export.save(program, "m.pt2")
    assert run("m.pt2", "--verify")[0] == 0
    assert onnx.load("m.onnx").graph.input[0].type.tensor_type.shape.dim[0].dim_param
    assert "input: float32[2, 4]" in run("m.pt2", "--static", "--verify")[1]


def test_a_zip_file_that_is_no_archive_gets_its_cause_and_no_traceback(tmp_path):
    torch.save({"weight": torch.ones(2)}, tmp_path / "m.pt2")
    command = [sys.executable, "-m", "popgen", "export", tmp_path / "m.pt2", "-o", tmp_path / "m.onnx"]
    done = subprocess.run(command, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "is damaged, or is not an archive of `torch.export.save`: " in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resnet"], "names no model"),
        (["gone.py:f"], "there is no file gone.py"),
        (["m.onnx.pt2"], "there is no file"),
        (["my modèls.py:gone"], "has no function `gone`"),
        (["my modèls.py:alone"], "must return `(model, args)`"),
        (["my modèls.py:broken"], "return 1 / 0"),
        (["my modèls.py:exits"], "raise SystemExit(0)"),
        (["my modèls.py:shaped", "--dynamic", "1"], "add --static"),
        (["my modèls.py:listed_axes", "--dynamic", "0"], "cannot set the dynamic axes"),
        (["my modèls.py:pair", "--dynamic", "x:0=3"], "write the axes as in"),
        (["hf:./gone"], "there is no folder ./gone"),
        (["my modèls.py:two_faced", "--verify"], "differs from eager PyTorch"),
        (["my modèls.py:pair", "--dynamic", "y:0"], "the inputs are x, gain"),
        (["my modèls.py:pair", "--dynamic", "x:3"], "`x` has no axis 3"),
        (["my modèls.py:pair", "--dynamic", "batch"], "write the axes as in"),
        (["my modèls.py:pair", "--dynamic", "x:0=b", "--dynamic", "x:-3=c"], "axis 0 of `x` both `b` and `c`"),
        (["my modèls.py:pair", "-o", "./my modèls.py"], "would overwrite my modèls.py"),
        (["my modèls.py:pair", "--no-cache"], "--no-cache is only for `hf:` models"),
        (["my modèls.py:pair", "--opset", "9"], "17"),
    ],
)
def test_an_error_is_one_message_and_leaves_the_earlier_file(run, tmp_path, arguments, message):
    (tmp_path / "m.onnx").write_bytes(b"earlier")
    status, text = run(*arguments)
    assert status == 1
    assert text.startswith("error: ") and message in text and "Traceback" not in text
    assert (tmp_path / "m.onnx").read_bytes() == b"earlier"


def test_help_does_not_import_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "popgen", "--help"], capture_output=True, text=True
    )
    assert "export" in done.stdout
    assert " torch\n" not in done.stderr


def test_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit) as exit:
        main(["--version"])
    assert (exit.value.code, capsys.readouterr().out) == (0, f"popgen {popgen.__version__}\n")


@pytest.mark.crashes
@pytest.mark.parametrize("place", ["popgen.passes.remove_dead", "popgen.cli.display.summary"])
def test_a_crash_shows_its_traceback_and_has_a_status_of_its_own(run, monkeypatch, place):
    def crash(*arguments):
        raise KeyError("lost")

    monkeypatch.setattr(place, crash)
    status, text = run("my modèls.py:pair")
    assert status == 70
    assert "Traceback" in text and 'raise KeyError("lost")' in text and "\ninternal error in popgen" in text


@pytest.mark.parametrize(("version", "count"), [("1.30.1", 1), ("1.100.0", 0)])
def test_a_failed_verification_names_an_older_runtime(run, monkeypatch, version, count):
    monkeypatch.setattr("onnxruntime.__version__", version)
    status, text = run("my modèls.py:two_faced", "--verify")
    assert (status, text.count(f"ONNX Runtime {version} is installed")) == (1, count)


def test_a_branch_on_a_size_is_listed_as_control_flow_or_as_an_assumption(run):
    status, text = run("my modèls.py:branching", "--dynamic", "0=n", "--verify")
    assert status == 0 and "Assumptions  none\nControl flow " in text and "my modèls.py:" in text
    assert "If" in {node.op_type for node in onnx.load("m.onnx").graph.node}
    status, text = run("my modèls.py:branching", "--dynamic", "0=n", "--control-flow", "assume")
    assert status == 0 and "n <= 3" in text and "Control flow" not in text
