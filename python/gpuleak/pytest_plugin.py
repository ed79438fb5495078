"""`pytest --gpuleak` fails the tests that leave GPU memory behind. Without the option, this does nothing."""

import os
import sys
from typing import Any, Generator, List, Optional, Set

import pytest
from _pytest.runner import runtestprotocol

from . import _install, _leaks, _library
from ._library import Holdings

HELP = "fail the tests that leave GPU memory behind"
RESTARTED = "GPULEAK_PYTEST_RESTARTED"


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--gpuleak", action="store_true", help=HELP)
    parser.addini("gpuleak", HELP, type="bool", default=False)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    """Starts pytest again under the preload, before any of the project's code has run."""
    is_wanted = early_config.known_args_namespace.gpuleak or early_config.getini("gpuleak")
    script = sys.argv[0]
    is_module = script.endswith(os.path.join("pytest", "__main__.py"))
    is_whole_program = is_module or os.path.basename(script) in ("pytest", "py.test")
    if is_wanted and is_whole_program and not _library.is_loaded() and RESTARTED not in os.environ:
        early_config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
        arguments = getattr(sys, "orig_argv", [])[1:] or [*(["-m", "pytest"] if is_module else [script]), *sys.argv[1:]]
        variables = {"GPULEAK_QUIET": "1", "GPULEAK_KEEP": "problems", **os.environ, RESTARTED: "1"}
        os.execve(_install.command(), ["gpuleak", "run", "--", sys.executable, *arguments], variables)


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "gpuleak_allow: this test may leave GPU memory behind")
    if config.getoption("gpuleak") or config.getini("gpuleak"):
        if not _library.is_loaded():
            raise pytest.UsageError("--gpuleak needs the library loaded. Start this program with `gpuleak run`")
        config.pluginmanager.register(Checker(), "gpuleak-checker")


class Checker:
    def __init__(self) -> None:
        self.before: Holdings = {}
        # Sites whose memory outlived a test. The test during which it is freed gets no credit for that.
        self.lasting: Set[int] = set()
        self.is_in_wide_fixture = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, None, None]:
        """A fixture that many tests share is not the fault of the first."""
        if fixturedef.scope == "function" or self.is_in_wide_fixture:
            yield
            return
        self.is_in_wide_fixture, start = True, _library.holdings()
        yield
        self.is_in_wide_fixture = False
        for site, change in _leaks.changes(start, _library.holdings()).items():
            self.before[site] = self.before.get(site, 0) + change
            self.lasting.add(site)

    def left_by(self, item: Any, reports: List[Any]) -> Optional[str]:
        # A failure's traceback keeps the test's variables.
        is_judged = all(report.passed for report in reports) and not item.get_closest_marker("gpuleak_allow")
        left = _leaks.left_since(self.before, self.lasting) if is_judged else None
        if left or not is_judged:
            self.lasting.update(_leaks.changes(self.before, _library.holdings()))
        return left

    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> bool:
        """A test can be judged only once its fixtures are gone, so its reports are held back until then."""
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self.before = _library.holdings()
        reports: List[Any] = runtestprotocol(item, log=False, nextitem=nextitem)
        left = self.left_by(item, reports)
        for report in reports:
            if left and report.when == "call":
                report.outcome, report.longrepr = "failed", left
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True
