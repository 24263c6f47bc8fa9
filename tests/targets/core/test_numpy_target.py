"""The tutorial's target runs whole models, from a copy outside the checkout."""

import runpy
import shutil

import pytest
import torch

import popgen
from popgen._paths import ROOT
from tests.product import manual
from tests.targets import programs
from tests.targets.core.operators import NUMPY


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    return shutil.copytree(NUMPY, tmp_path_factory.mktemp("outside") / "numpy_target")


def test_it_is_short_and_uses_only_public_names():
    assert programs.line_count(NUMPY) < 300
    assert programs.popgen_imports(NUMPY) == {"popgen.targets"}


def test_the_tutorial_shows_its_files():
    blocks = [block.code for block in manual.blocks((ROOT / "docs/learn/first-target.md").read_text(encoding="utf-8"))]
    for path in programs.files(NUMPY):
        assert f"# numpy_target/{path.name}\n{path.read_text(encoding='utf-8')}" in blocks


@pytest.mark.parametrize("name", programs.MODELS)
def test_a_model_agrees_at_several_sizes(name, target):
    model, args, options = programs.MODELS[name]()
    assert popgen.export(model, args, target=target, **options).verify() < 1e-3


@pytest.mark.parametrize("name", programs.FLOWS)
def test_branches_and_loops_run(name, target):
    programs.check_flow(name, target)


def test_the_program_runs_by_itself(target, tmp_path):
    model, x = torch.nn.Linear(4, 3).bfloat16(), torch.randn(2, 4)
    popgen.export(lambda x: model(x.bfloat16()).float(), (x,), path := tmp_path / "a b é.py", target=target)
    assert "import popgen" not in path.read_text(encoding="utf-8")
    (y,) = runpy.run_path(str(path))["main"](x.numpy())
    torch.testing.assert_close(torch.from_numpy(y), model(x.bfloat16()).float(), atol=2e-2, rtol=2e-2)


def test_sizes_may_depend_on_data(target):
    def model(x):
        z = torch.complex(x, -x)
        return z[x > 0], torch.cat([x[:i] for i in range(x.shape[0])]), x.round().unique()

    popgen.export(model, (torch.randn(6),), dynamic_shapes=({0: "n"},), target=target, verify=True)
