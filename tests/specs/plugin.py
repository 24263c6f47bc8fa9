"""A pytest plugin that fails a run of all the spec tests if a row of the generated table went untested."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

FOLDER = Path(__file__).parent


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("specs")
    group.addoption("--samples", type=int, help="samples of each operator in each mode of the operator database")
    group.addoption("--sample-seed", type=int, default=0, help="picks those samples and their values")
    group.addoption("--compare-backend", action="append", default=[], help="must write the same file for each case")


def pytest_configure(config: pytest.Config) -> None:
    # A worker of xdist sees only its share of the tests.
    if not hasattr(config, "workerinput") and _runs_all(config):
        config.pluginmanager.register(Reach())


def _runs_all(config: pytest.Config) -> bool:
    narrowing = ("keyword", "markexpr", "lf", "deselect", "ignore", "ignore_glob", "collectonly", "samples", "quick")
    if any(config.getoption(name, None) for name in narrowing):
        return False
    return any(FOLDER.is_relative_to((config.invocation_params.dir / path).resolve()) for path in config.args)


@pytest.fixture(autouse=True)
def _spec_test(request: pytest.FixtureRequest) -> Iterator[None]:
    """Reports the lowerings that built the graphs of a spec test."""
    if not request.path.is_relative_to(FOLDER):
        yield
        return
    from popgen.ir.backend import Backend
    from tests.specs import comparison

    lower, finish = Backend.lower, Backend.finish

    def recording_lower(self: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
        result = lower(self, name, *arguments, **keywords)
        vars(self).setdefault("lowered", set()).add(name)
        return result

    def recording_finish(self: Any, *arguments: Any) -> Any:
        request.node.user_properties.extend(("lowered", name) for name in vars(self).get("lowered", ()))
        return finish(self, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Backend, "lower", recording_lower)
        patch.setattr(Backend, "finish", recording_finish)
        patch.setattr(comparison, "OTHER_BACKENDS", request.config.getoption("compare_backend"))
        yield


class Reach:
    def __init__(self) -> None:
        self.reached: set[object] = set()
        self.missed: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and not report.failed:
            self.reached.update(name for key, name in report.user_properties if key == "lowered")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        from popgen.ir.backend import load_table
        from popgen.pytorch.schemas import overloads

        finished = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if finished and not session.shouldfail:
            # Gradient rules are held against autograd, in tests of their own.
            self.missed = sorted(name for name in set(load_table()) - self.reached if not name.startswith("gradient:"))
            # One release of torch may lack an operator that another has.
            operators = {name: name.removeprefix("inverse:").partition(".")[0] for name in self.missed}
            self.missed = [name for name, one in operators.items() if overloads(one) or not one.startswith("aten::")]
        if self.missed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.missed:
            terminalreporter.section(f"FAILED: no test in tests/specs reaches {len(self.missed)} overloads", red=True)
            terminalreporter.line("\n".join(self.missed))
