"""Every keyword of `torch.onnx.export` is honoured or refused."""

import inspect
import io

import onnx
import pytest
import torch
from torch import nn

import popgen

X = torch.ones(2, 3)


def test_every_default_of_torch_is_accepted():
    parameters = inspect.signature(torch.onnx.export).parameters.values()
    defaults = {one.name: one.default for one in parameters if one.kind is one.KEYWORD_ONLY}
    assert popgen.export(nn.ReLU(), (X,), **defaults)(X).equal(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"custom_translation_table": {torch.add: print}}, "Write a spec"),
        ({"report": True}, "`report=True` is not supported"),
        ({"autograd_inlining": False}, "not supported"),
        ({"operator_export_type": torch.onnx.OperatorExportTypes.ONNX_ATEN}, "must be ONNX"),
        ({"training": True}, "TrainingMode"),
        ({"opset": 20}, "no keyword `opset`"),
        ({"input_name": ["x"]}, "Did you mean `input_names`"),
        ({"opset_version": "20"}, "must be an integer"),
        ({"opset_version": 9}, "17"),
    ],
)
def test_refusals_say_what_to_do(options, message):
    with pytest.raises(popgen.PopgenError, match=message):
        popgen.export(nn.ReLU(), (X,), **options)


def test_training_mode_applies_to_the_graph_and_not_to_the_model():
    model = nn.BatchNorm1d(3)
    assert len(popgen.export(model, X).output_names) == 4
    assert len(popgen.export(model, X, training=torch.onnx.TrainingMode.EVAL).output_names) == 1
    assert len(popgen.export(model, X, dynamo=False).output_names) == 1
    assert model.training


def test_parameters_can_be_left_out():
    result = popgen.export(nn.Linear(3, 2), X, export_params=False, verify=True)
    assert {one.name for one in result.model_proto.graph.input} == {"input", "weight", "bias"}


@pytest.mark.parametrize("keyword", ["optimize", "do_constant_folding"])
def test_folding_into_weights_can_be_turned_off(keyword):
    model, x = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2)).eval(), torch.ones(1, 2, 3)
    counts = [len(popgen.export(model, x, **{keyword: on}).model_proto.graph.node) for on in (True, False)]
    assert counts == [1, 2]


def test_saves_to_a_path_a_file_object_or_with_weights_beside(tmp_path, capsys):
    model, buffer, path = nn.Linear(3, 400), io.BytesIO(), tmp_path / "modèle 1.onnx"
    result = popgen.export(model, X, path, opset_version=18, verbose=True)
    assert "input: float32[2, 3]" in capsys.readouterr().out
    result.save(buffer)
    assert buffer.getvalue() == path.read_bytes()
    assert onnx.load(path).opset_import[0].version == 18
    popgen.export(model, X, path, external_data=True)
    assert sorted(one.name for one in tmp_path.iterdir()) == [path.name, f"{path.name}.data"]


def test_bad_destination_is_refused_before_the_model_runs(tmp_path):
    for f, message in ((tmp_path, "is a folder"), (tmp_path / "a" / "b.onnx", "no folder"), (3, "must be a path")):
        with pytest.raises(popgen.PopgenError, match=message):
            popgen.export(lambda x: pytest.fail("the model ran"), X, f)


def test_bad_models_are_refused():
    for model, message in (("model.pt", "must be a module"), (lambda x: None, "returns no tensor")):
        with pytest.raises(popgen.PopgenError, match=message):
            popgen.export(model, X)


def test_unknown_back_end_is_an_error(monkeypatch):
    monkeypatch.setenv("POPGEN_BACKEND", "rust")
    with pytest.raises(popgen.PopgenError, match="must be `python` or `cpp`"):
        popgen.export(nn.ReLU(), X)


def test_untested_release_of_torch_warns(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "3.0.0")
    with pytest.warns(UserWarning, match="not on 3.0.0"):
        popgen.export(nn.ReLU(), X)
