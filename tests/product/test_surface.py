"""All that was public in the last release is still there, and unchanged."""

from pathlib import Path

import pytest

from tests.product.surface import broken, facts, of_function

RELEASED = Path(__file__).with_name("released_surface.txt").read_text(encoding="utf-8").splitlines()


def test_nothing_that_was_released_is_removed_or_changed():
    assert "popgen.export(verify = False): keyword-only" in RELEASED
    assert broken(RELEASED, facts()) == []


@pytest.mark.parametrize(
    ("changed", "is_compatible"),
    [
        (lambda x, y=1, new=2, *, z=0, newer=3: 0, True),
        (lambda x, new=2, y=1, *, z=0: 0, False),
        (lambda x, y=1, *, z=0, new: 0, False),
        (lambda x, y=2, *, z=0: 0, False),
        (lambda x, *, y=1, z=0: 0, False),
        (lambda renamed, y=1, *, z=0: 0, False),
        (lambda x, y=1: 0, False),
    ],
)
def test_only_a_change_that_breaks_no_caller_keeps_the_facts(changed, is_compatible):
    assert (not broken(of_function("f", lambda x, y=1, *, z=0: 0), list(of_function("f", changed)))) == is_compatible
