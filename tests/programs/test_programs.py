"""Random Python programs give the results of eager PyTorch, at other sizes and on other data than the example's."""

from collections import Counter

import pytest

from tests.programs.grammar import THEMES
from tests.programs.programs import grow
from tests.programs.verdicts import FAULTS, verdict

pytestmark = pytest.mark.filterwarnings("ignore")


def check(seeds, themes):
    counts = Counter()
    for seed in seeds:
        kind, cause, detail = verdict(grow(seed, themes))
        command = f"python -m tests.programs.search --themes {' '.join(themes)} --show {seed}"
        assert kind not in FAULTS, f"{kind}: {cause}\n{detail}\nFor the program, run: {command}"
        counts[kind] += 1
    assert counts["pass"] >= len(seeds) / 3, counts


@pytest.mark.parametrize("theme", THEMES)
def test_random_programs_of_one_theme_agree_with_eager_pytorch(theme):
    check(range(12), [theme])


@pytest.mark.slow
def test_random_programs_of_mixed_themes_agree_with_eager_pytorch():
    check(range(30), THEMES)
