"""The plugin's part in the pytest that the user started. It collects nothing and opens no device: workers do."""

import contextlib
import ctypes
import os
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console

from ascendbench.emulator.build import build
from ascendbench.emulator.environment import install_variables
from ascendbench.errors import InputError, StackError
from ascendbench.harness.config.options import PREFIX
from ascendbench.harness.config.settings import resolve_settings
from ascendbench.harness.machine.targets import choose_target
from ascendbench.harness.plugin.forwarding import relay_to_benchmark_session, relay_to_pytest
from ascendbench.harness.plugin.progress import LiveProgress
from ascendbench.harness.run.local import Run, new_report_folder
from ascendbench.harness.workers.protocol import Done
from ascendbench.results.model import EMULATED_NOTICE, Report
from ascendbench.results.render.exports import EXPORTS
from ascendbench.results.render.terminal import print_summary, say

_REFUSED = {
    "numprocesses": "-n cannot be used: ascendbench starts a worker for each device itself",
    "usepdb": "--pdb cannot be used: checks run in worker processes",
    "trace": "--trace cannot be used: checks run in worker processes",
}


@contextlib.contextmanager
def torch_importable(arguments: Mapping[str, Any]) -> Iterator[None]:
    """The controller loads conftest.py too, which may import torch or torch_npu on a machine without CANN. For that
    it gets the emulator's libraries, with no device behind them."""
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    variables = {}
    with contextlib.suppress(InputError, StackError, OSError):  # each comes up again, and is reported, later
        settings = resolve_settings(arguments, PREFIX)
        if choose_target(settings).name == "emulator":
            home = build(settings.machine().cann)
            variables = {name: value for name, value in install_variables(home).items() if name not in os.environ}
            for library in sorted(home.glob("lib64/*.so")):
                ctypes.CDLL(str(library))
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (InputError, StackError) as error:
        raise pytest.UsageError(str(error)) from error


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        for option, message in _REFUSED.items():
            if config.getoption(option, None):
                raise pytest.UsageError(message)
        with _as_usage_error():
            self._settings = resolve_settings(vars(config.option), PREFIX)
        self._target = choose_target(self._settings)
        self._emulated = self._target.emulated
        self._console = Console(highlight=False)
        self._progress = LiveProgress(self._console)
        self._unjudged: dict[str, Done] = {}
        self._ending: tuple[Report, Path] | None = None

        # pytest's own listing, tracebacks and benchmark table appear when they are asked for.
        self._brief = config.option.verbose <= 0
        self._feeds_benchmark_session = (
            not self._brief
            or any(str(arg).startswith("--benchmark") for arg in config.invocation_params.args)
            or any(config.getoption(f"benchmark_{name}", None) for name in ("json", "save", "autosave", "compare"))
        ) and config.pluginmanager.has_plugin("benchmark")
        if self._brief:
            config.option.verbose, config.option.no_header = -2, True
            config.option.no_summary, config.option.tbstyle = not self._feeds_benchmark_session, "no"

    def note(self, text: str) -> None:
        say(self._console, text)

    def _announce_emulation(self) -> None:
        say(self._console, EMULATED_NOTICE, "bold black on yellow")

    def discovered(self, header: Report) -> None:
        if header.emulated and not self._emulated:
            self._emulated = True
            self._announce_emulation()
        devices = ", ".join(f"{device.id} ({device.name})" for device in header.devices) or "none"
        self.note(f"Target {header.target}, because {header.target_reason}. Level {header.level}. Devices: {devices}.")

    def result(self, nodeid: str, done: Done, total: int) -> None:
        self._session.testscollected = total
        if done.output and self._config.option.capture == "no":
            self.note(done.output)
        if self._brief:
            self._progress.advance(done.check, total)
        if done.check.metrics:
            self._unjudged[nodeid] = done
        else:
            relay_to_pytest(self._config, nodeid, done)
        if self._feeds_benchmark_session:
            relay_to_benchmark_session(self._config, done, self._emulated)

    def should_stop(self) -> bool:
        return bool(self._session.shouldfail or self._session.shouldstop)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session
        if self._emulated:
            self._announce_emulation()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        run = Run(self._settings, self._target, list(map(str, self._config.invocation_params.args)), self)
        with _as_usage_error():
            if self._config.option.collectonly:
                labels = run.collect()
                session.testscollected = len(labels)
                self.note("\n".join(labels))
                return True
            named = self._settings.out
            out = (
                Path(named)
                if named
                else new_report_folder(self._config.invocation_params.dir / "reports", self._target)
            )
            try:
                with self._progress if self._brief else contextlib.nullcontext():
                    self._ending = run.execute(out), out
            finally:
                if not named and not any(out.iterdir()):
                    out.rmdir()
        judged = {check.label: check for check in self._ending[0].checks}
        for nodeid, done in self._unjudged.items():  # only now is it known whether they have passed
            relay_to_pytest(self._config, nodeid, Done(judged[done.check.label]))
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return (report.outcome if report.when == "call" else "", "", "") if self._brief else None

    @pytest.hookimpl(optionalhook=True)
    def pytest_benchmark_update_json(self, output_json: dict[str, Any]) -> None:
        if self._emulated:
            rest = dict(output_json)
            output_json.clear()
            output_json.update(notice=EMULATED_NOTICE, **rest)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        if self._ending is None:
            return (yield)
        report, out = self._ending
        session.exitstatus = pytest.ExitCode.OK if report.verdict == "pass" else pytest.ExitCode.TESTS_FAILED
        try:
            return (yield)
        finally:
            print_summary(self._console, report, out / EXPORTS["html"].file)
