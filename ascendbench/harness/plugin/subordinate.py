"""The pytest of a worker or a rank: what it records, and what it leaves to the controller's, which sees all results."""

import warnings
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ascendbench.harness.checks.findings import RETURNED_A_VALUE, Findings
from ascendbench.harness.config.options import WORKER
from ascendbench.harness.plugin.outcomes import Phase

_CONTROLLER_OPTIONS = ("maxfail", "collectonly", "xmlpath", "benchmark_json", "benchmark_save", "benchmark_autosave")


def subordinate_args(log: Path) -> list[str]:
    """Gives the arguments that keep such a pytest quiet, and put its temporary files beside its log."""
    return ["--color=no", "--verbosity=-2", "--no-header", "--no-summary", f"--basetemp={log.with_suffix('')}"]


def make_subordinate(config: Any, has_terminal: bool = False) -> None:
    """Turns off the controller's options. Call it before pytest is configured."""
    for option in _CONTROLLER_OPTIONS:
        setattr(config.option, option, None)
    config.option.hypothesis_seed = getattr(config.option, "hypothesis_seed", None) or "0"  # so that runs compare
    if not has_terminal:
        config.option.usepdb = config.option.trace = False
    config.option.lf = False  # see `last_failed`
    if config.pluginmanager.has_plugin("cacheprovider"):
        config.pluginmanager.register(_CacheGuard())


class _CacheGuard:
    def pytest_collection_finish(self, session: Any) -> None:
        """Keeps this pytest from saving its own failures, which would change what a later worker collects.

        Pytest saves none when it only shows its cache. By now it is too late for that option to have another effect.
        """
        session.config.option.cacheshow = True


class SubordinateSession:
    """The hooks that the plugins of a worker and of a rank have in common."""

    __name__ = WORKER  # pytest registers a plugin under this

    def __init__(self) -> None:
        self._phases: list[Phase] = []
        self._findings = Findings()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Keeps each phase of the running test with its exception, which pytest's report does not hold."""
        report = yield
        self._phases.append(Phase(report, call.excinfo.value if call.excinfo else None))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        """Keeps pytest's dots out of the log, which is the checks' own output."""
        return "", "", ""

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        """Passes on pytest's warning that a test returned its result. Pytest's own summary is not shown."""
        if isinstance(warning_message.message, pytest.PytestReturnNotNoneWarning):
            self._findings.warnings.append(RETURNED_A_VALUE)
