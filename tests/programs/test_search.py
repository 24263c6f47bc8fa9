"""The search for wrong graphs finds the faults that are planted for it."""

import os
from dataclasses import replace

import pytest

import popgen
from tests.programs.eager import Program, Run, expectations
from tests.programs.programs import grow
from tests.programs.search import Isolated
from tests.programs.shrinking import shrunk
from tests.programs.verdicts import verdict

pytestmark = pytest.mark.filterwarnings("ignore")

SOURCE = """import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
    def forward(self, x, y, ids):
        assert x.shape[0] != 4, "rejected"
        v = x.sum(0)
        r = y + 1
        self.total += 1
        v = v * 2
        return v.sum(), r
model = Model().eval()
def arguments(x, y, ids):
    return x, y, ids"""
PROGRAM = Program(0, SOURCE, (Run(2, 3, 0), Run(0, 1, 1), Run(4, 1, 2), Run(5, 2, 3)), has_gradients=True)
EXPORT = popgen.export


def export_instead(monkeypatch, old, new):
    def export(model, *args, **options):
        return EXPORT(replace(PROGRAM, source=SOURCE.replace(old, new)).instance()[0], *args, **options)

    monkeypatch.setattr(popgen, "export", export)


def test_a_seed_always_gives_the_same_program():
    assert grow(7) == grow(7) != grow(8)


def test_a_right_graph_passes():
    assert verdict(PROGRAM).kind == "pass"


@pytest.mark.parametrize(
    ("old", "new", "kind", "cause"),
    [
        ("v * 2", "v * x.shape[0]", "wrong", "a result differs"),
        ("v * 2", "v + v.detach()", "wrong", "a gradient differs"),
        ("self.total += 1", "pass", "wrong", "a written input or buffer differs"),
        ("!= 4", ">= 0", "wrong", "the file runs where the model raises"),
        ("v * 2", "v * 2 + x[0] - x[0]", "invalid", "a run fails"),
        ("!= 4", "< 4", "assumed", ""),
        ("v * 2", "v.numpy()", "refused", ""),
    ],
)
def test_a_graph_of_another_program_is_found_out(monkeypatch, old, new, kind, cause):
    export_instead(monkeypatch, old, new)
    found = verdict(PROGRAM)
    assert found.kind == kind and found.cause.startswith(cause), found


def test_a_gradient_that_overflows_must_do_so_in_both(monkeypatch):
    steep = "v * 2\n        for _ in range(15): v = v * 1024 % 7\n        v = v * 2"
    program = replace(PROGRAM, source=SOURCE.replace("v * 2", steep).replace("x.sum(0)", "x.sum(0) * 0"))
    assert expectations(program)[program.runs[0]].gradients["x"].isnan().all()
    assert verdict(program).kind == "pass"
    export_instead(monkeypatch, "x.sum(0)", "x.sum(0) * 0")
    assert verdict(program)[:2] == ("wrong", "a gradient differs")


@pytest.mark.parametrize(("rounds", "kind"), [(1, "wrong"), (3, "pass")])
def test_a_gradient_may_round_only_beside_one_that_float32_cannot_hold(monkeypatch, rounds, kind):
    steep = f"v[:1]\n        for _ in range({rounds}): v = v * 1024 % 7"
    program = replace(PROGRAM, source=SOURCE.replace("v * 2", steep))
    export_instead(monkeypatch, "v * 2", steep + "\n        v = v + (x - x.detach()).sum()")
    assert verdict(program).kind == kind


def test_a_change_to_the_model_is_wrong(monkeypatch):
    def export(model, *args, **options):
        model.left_behind = 1
        return EXPORT(model, *args, **options)

    monkeypatch.setattr(popgen, "export", export)
    assert verdict(PROGRAM)[:2] == ("wrong", "the export changed the model or its arguments")


@pytest.mark.crashes
def test_a_crash_is_no_refusal(monkeypatch):
    def export(*args, **options):
        raise popgen.InternalError.of(KeyError("lost"))

    monkeypatch.setattr(popgen, "export", export)
    assert verdict(PROGRAM).kind == "invalid"


@pytest.mark.parametrize("line", ["while v is not None: r = y", "v = v * 0.1", "v = v + 1e6"])
def test_a_program_that_does_not_end_or_that_rounds_is_left_out(line):
    assert not expectations(replace(PROGRAM, source=SOURCE.replace("v = v * 2", line)))


def test_shrinking_keeps_only_what_the_verdict_needs():
    def judge(program):
        return ("wrong" if expectations(program) and "y + 1" in program.source else "pass", "")

    source = shrunk(PROGRAM, judge).source
    assert "r = y + 1" in source and "total" not in source and "assert" not in source


def spin(*args, **options):
    while True:
        pass


@pytest.mark.parametrize(("export", "cause"), [(spin, "it does not end"), (lambda *_, **__: os._exit(3), "code 3")])
def test_the_search_survives_a_hang_or_a_death(monkeypatch, export, cause):
    monkeypatch.setattr(popgen, "export", export)
    judge = Isolated(seconds=0.5)
    assert cause in judge(PROGRAM).cause
    assert judge(replace(PROGRAM, source="")).kind == "unfit"
    judge.close()
