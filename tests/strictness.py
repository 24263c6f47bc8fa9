"""A pytest plugin that keeps a crash or a skip from passing unseen."""

from collections import Counter

import pytest

from popgen import InternalError

# The reasons for which tests may be skipped, and how many at most. Any other skip fails the run.
SKIPS = {
    "no sample fits this mode": 61,  # tests/specs/refusals.py names them.
    "the list of decompositions is that of torch 2.13": 1,
    "these are new in torch 2.14": 3,
    "OpenVINO is not installed": 1,
    "torchvision is not installed": 1,
}
_CRASHES = pytest.StashKey[list[InternalError]]()


def pytest_configure(config):
    config.addinivalue_line("markers", "crashes: the test makes an InternalError on purpose")
    config.pluginmanager.register(Skips())


@pytest.fixture(autouse=True)
def _record_crashes(request):
    """An `InternalError` is a `PopgenError`, so `pytest.raises` and `except` would take it for a refusal."""
    crashes = request.node.stash[_CRASHES] = []
    initialise = InternalError.__init__

    def recording(error, *arguments, **keywords):
        initialise(error, *arguments, **keywords)
        crashes.append(error)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(InternalError, "__init__", recording)
        yield


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    crashes = item.stash.get(_CRASHES, [])
    if call.when == "call" and crashes and not report.failed and not item.get_closest_marker("crashes"):
        report.outcome = "failed"
        report.longrepr = pytest.ExceptionInfo.from_exception(_raised(crashes[0])).getrepr(style="short")
        report.longrepr.addsection("popgen crashed", "The test caught it. If that is meant, mark the test `crashes`.")
        vars(report).pop("wasxfail", None)
    return report


def _raised(error):
    """The error with a traceback, which one that was only made lacks."""
    try:
        raise error
    except InternalError:
        return error


class Skips:
    def __init__(self):
        self.counts = Counter()

    def pytest_runtest_logreport(self, report):
        if report.skipped and not hasattr(report, "wasxfail"):
            self.counts[report.longrepr[2].removeprefix("Skipped: ")] += 1

    pytest_collectreport = pytest_runtest_logreport

    def surplus(self):
        return self.counts - Counter(SKIPS)

    def pytest_sessionfinish(self, session):
        if self.surplus() and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.surplus():
            terminalreporter.section("FAILED: more skips than tests/strictness.py allows", red=True)
        for reason, count in self.surplus().items():
            terminalreporter.line(f"{count} more: {reason}")
