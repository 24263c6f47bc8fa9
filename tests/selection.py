"""A pytest plugin that chooses how much to run: `--quick`, the usual tests, or with `--sweep` the long ones too."""

import itertools

import pytest

QUICK_TESTS_PER_FILE = 3


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run a few tests of each file, and none that is slow")
    parser.addoption("--sweep", action="store_true", help="also run the tests that are marked `sweep`")


def pytest_configure(config):
    config.addinivalue_line("markers", "sweep: takes minutes, so it runs only with --sweep")
    config.addinivalue_line("markers", "slow: takes seconds, so --quick leaves it out")


def pytest_collection_modifyitems(config, items):
    kept = [item for item in items if config.getoption("sweep") or not item.get_closest_marker("sweep")]
    if config.getoption("quick"):
        files = [list(tests) for _, tests in itertools.groupby(filter(_is_quick, kept), lambda item: item.path)]
        kept = [item for tests in files for item in tests[:: -(-len(tests) // QUICK_TESTS_PER_FILE)]]
    chosen = set(kept)
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = kept


def _is_quick(item: pytest.Item) -> bool:
    """The tests that share the group `cpp` need the C++ back end, whose first build takes minutes."""
    return not item.get_closest_marker("slow") and not item.get_closest_marker("xdist_group")
