"""The suite's own rules hold: a crash is never a refusal, no skip goes unseen, and each size of run picks its tests."""

import pytest

PLUGINS = ("-p", "tests.strictness", "-p", "tests.selection", "-p", "no:cacheprovider")

CRASHES = """
import contextlib, pytest
from popgen.errors import PopgenError, reporting_crashes

@reporting_crashes()
def crash():
    {}["lost"]

def test_raises():
    with pytest.raises(PopgenError):
        crash()

def test_suppresses():
    with contextlib.suppress(PopgenError):
        crash()

@pytest.mark.xfail
def test_expects_to_fail():
    crash()

@pytest.mark.crashes
def test_means_it():
    test_raises()

def test_is_refused():
    with pytest.raises(PopgenError):
        raise PopgenError
"""
SIZES = """
import pytest

@pytest.mark.parametrize("number", range(20))
def test_usual(number): pass

@pytest.mark.slow
def test_slow(): pass

@pytest.mark.sweep
def test_long(): pass
"""


@pytest.mark.crashes
def test_a_crash_fails_a_test_that_catches_it(pytester):
    pytester.makepyfile(CRASHES)
    result = pytester.runpytest_inprocess(*PLUGINS)
    result.assert_outcomes(failed=3, passed=2)
    result.stdout.fnmatch_lines(["*KeyError: 'lost'*"])


@pytest.mark.parametrize(
    ("reason", "count", "status"),
    [("too lazy", 1, 1), *(("the list of decompositions is that of torch 2.13", n, n - 1) for n in (1, 2))],
)
def test_a_skip_that_is_not_on_record_fails_the_run(pytester, reason, count, status):
    pytester.makepyfile("import pytest\n" + "".join(f"def test_{i}(): pytest.skip({reason!r})\n" for i in range(count)))
    assert pytester.runpytest_inprocess(*PLUGINS).ret == status


@pytest.mark.parametrize(("flags", "count"), [(["--quick"], 3), ([], 21), (["--sweep"], 22)])
def test_each_size_of_run_picks_its_tests(pytester, flags, count):
    pytester.makepyfile(SIZES)
    pytester.runpytest_inprocess(*PLUGINS, *flags).assert_outcomes(passed=count)
