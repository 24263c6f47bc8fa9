"""A slice of the sweep: architectures of each family, exported once and run at four sizes."""

import dataclasses

import pytest
import torch

from tests.models import sweep, verdicts
from tests.models.catalogue import ARCHITECTURES, SLICE, build
from tests.models.libraries import base_models
from tests.models.shortfalls import SHORTFALLS, is_expected


@pytest.mark.parametrize("architecture", SLICE)
def test_one_file_matches_eager_at_each_size(architecture):
    verdict = verdicts.judge(build(architecture))
    assert is_expected(architecture, verdict), verdict


@pytest.mark.parametrize("architecture", ["SwitchTransformersModel", "RwkvForCausalLM", "PLBartModel"])
def test_an_architecture_with_branches_or_loops_serves_every_size(architecture):
    verdict = verdicts.judge(build(architecture))
    assert is_expected(architecture, verdict), verdict


def test_an_image_model_is_also_run_at_an_odd_size_that_is_not_square():
    assert build("BitModel").runs[-1][0].shape == (5, 3, 67, 45)


def test_the_sweep_takes_names_and_its_shards_cover_it_once():
    assert [name for _, name in sweep.chosen(["SEWModel", "^Electra"])] == ["ElectraModel", "SEWModel"]
    assert sorted(name for index in (1, 2, 3) for _, name in sweep.chosen([], (index, 3))) == sorted(ARCHITECTURES)


def test_each_shortfall_is_in_the_catalogue():
    assert SHORTFALLS.keys() <= ARCHITECTURES.keys() | base_models.NAMES


@pytest.mark.parametrize("architecture", base_models.SLICE)
def test_a_base_model_that_is_shrunk_by_rule_matches_eager(architecture):
    assert verdicts.judge(base_models.build(architecture)) == verdicts.Verdict("pass")


def test_one_wrong_expert_is_noticed(monkeypatch):
    built, other = build("OlmoeForCausalLM"), build("OlmoeForCausalLM")
    with torch.no_grad():
        other.model.model.model.layers[0].mlp.experts.down_proj[1] *= 1.01
    file = verdicts.file_of(other)
    monkeypatch.setattr(verdicts, "file_of", lambda _: file)
    assert verdicts.judge(built).kind == "wrong"


def test_a_file_with_fixed_sizes_is_noticed():
    assert verdicts.judge(dataclasses.replace(build("ElectraModel"), dynamic_shapes=None)).kind == "invalid"
