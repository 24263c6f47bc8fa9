"""Both back ends write the same bytes, or give the same error. `pytest --compare-backend cpp` tries all the samples."""

import io
import os
import subprocess
import sys
from unittest import mock

import pytest
import torch
import transformers

import popgen
from tests.models import catalogue, verdicts
from tests.specs.comparison import Function
from tests.specs.samples import OPERATORS, cases

SHARDS = 8
SMALL = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}

pytestmark = pytest.mark.xdist_group("cpp")


def on_both(export):
    outcomes = []
    for backend in ("python", "cpp"):
        with mock.patch.dict(os.environ, POPGEN_BACKEND=backend):
            try:
                outcomes.append(export())
            except popgen.PopgenError as error:
                outcomes.append(f"{type(error).__name__}: {error}")
    return outcomes


def file_of(model, *inputs, **options):
    popgen.export(model, inputs, file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_sample_of_each_operator_agrees(shard):
    differing, files = [], 0
    for position, op in enumerate(OPERATORS[shard::SHARDS]):
        for case in cases(op, torch.float32, 1, dynamic=position % 2 == 0) or cases(op, torch.int64, 1):
            python, cpp = on_both(case.export)
            differing += [op.full_name] * (python != cpp)
            files += isinstance(cpp, bytes)
    assert not differing
    assert files > len(OPERATORS) / SHARDS / 2


@pytest.mark.parametrize("architecture", ["bert", "llama", "gpt2"])
def test_a_transformer_with_dynamic_sizes_agrees(architecture):
    config = transformers.AutoConfig.for_model(architecture, **SMALL, use_cache=False, return_dict=True)
    model, tokens = transformers.AutoModel.from_config(config).eval(), torch.zeros(2, 5, dtype=torch.int64)
    python, cpp = on_both(lambda: file_of(model, tokens, dynamic_shapes=({0: "batch", 1: "seq"},)))
    assert isinstance(python, bytes), python
    assert python == cpp


@pytest.mark.parametrize(
    "architecture", ["MistralForCausalLM", "Qwen3MoeForCausalLM", pytest.param("EncodecModel", marks=pytest.mark.sweep)]
)
def test_a_decoder_step_a_mixture_of_experts_and_deeply_nested_sizes_agree(architecture):
    built = catalogue.build(architecture)
    python, cpp = on_both(lambda: verdicts.file_of(built)[0])
    assert isinstance(python, bytes), python
    assert python == cpp


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convolve = torch.nn.Sequential(torch.nn.Conv1d(3, 4, 3, 2), torch.nn.BatchNorm1d(4), torch.nn.MaxPool1d(2))
        self.lstm = torch.nn.LSTM(4, 4, bidirectional=True)

    def forward(self, x):
        y = self.lstm(self.convolve(x).permute(2, 0, 1))[0].clone()
        y[:, :, ::2] *= 2
        return torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,)), y[y > 0]


def test_a_model_with_writes_branches_and_sizes_from_data_agrees():
    model = Recurrent().eval()
    python, cpp = on_both(lambda: file_of(model, torch.zeros(2, 3, 20), dynamic_shapes=({0: "batch", 2: "time"},)))
    assert isinstance(python, bytes), python
    assert python == cpp


def test_a_users_spec_and_a_target_agree(tmp_path):
    (spec := tmp_path / "mine.py").write_text("from popgen.api import convert\nconvert('tanh', 1, 'softsign')\n")
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU("tanh"), torch.nn.Tanh()).eval()
    python, cpp = on_both(lambda: file_of(model, torch.zeros(2, 4), specs=[spec], target="onnxruntime"))
    assert b"Softsign" in python and b"com.microsoft" in python
    assert python == cpp


def test_gradients_agree():
    model = Function(lambda x: torch.nn.functional.layer_norm(x.relu(), [3]).floor().sum() + x.norm())
    python, cpp = on_both(lambda: file_of(model, torch.zeros(2, 3), input_names=["x"], grad=["x"]))
    assert isinstance(python, bytes), python
    assert python == cpp


def test_a_bad_call_names_the_same_line_and_cause():
    model = torch.nn.Sequential(torch.nn.Softmax(dim=3))
    python, cpp = on_both(lambda: file_of(model, torch.zeros(2, 3)))
    assert "axis 3 is out of range" in python
    assert python == cpp


def test_without_a_compiler_only_the_python_back_end_exports(tmp_path):
    script = """if True:
        import os, popgen, torch
        for os.environ["POPGEN_BACKEND"] in ("python", "cpp"):
            popgen.export(torch.nn.ReLU(), (torch.zeros(2),))
            print(os.environ["POPGEN_BACKEND"])
    """
    environment = os.environ | {"PATH": "", "POPGEN_CACHE": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["python"]
    assert "apt install" in done.stderr
