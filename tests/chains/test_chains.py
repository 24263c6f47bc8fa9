"""Random chains of operators, views and writes agree with eager PyTorch at sizes other than the example's."""

from collections import Counter
from dataclasses import replace

import pytest
import torch

import popgen
from tests.chains.programs import Program, grow
from tests.chains.verdicts import FAULTS, shrunk, verdict

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 300, 100))
def test_random_chains_agree_with_eager_pytorch(first):
    counts = Counter()
    for program in map(grow, range(first, first + 100)):
        kind, detail = verdict(program)
        assert kind not in FAULTS, f"{kind}: {detail}\n{shrunk(program, kind)}"
        counts[kind] += 1
    assert counts["passed"] >= 60, counts


def test_a_seed_always_gives_the_same_program():
    assert grow(7) == grow(7) != grow(8)


def test_a_lost_write_is_found_and_shrunk_to_its_lines(monkeypatch):
    lines = ("v0 = a + 1", "v1 = v0[1:]", "v2 = a * 2", "v1.neg_()")
    program = Program(0, {"a": (torch.float32, ("n",))}, lines, ("v0", "v2"), ({"n": 3}, {"n": 5}))
    assert verdict(program).kind == "passed"
    export = popgen.export

    def lossy_export(model, *args, **options):
        kept = tuple(line for line in model.program.lines if line != "v1.neg_()")
        return export(type(model)(replace(model.program, lines=kept)).eval(), *args, **options)

    monkeypatch.setattr(popgen, "export", lossy_export)
    assert verdict(program).kind == "wrong"
    assert shrunk(program, "wrong").lines == ("v0 = a + 1", "v1 = v0[1:]", "v1.neg_()")
