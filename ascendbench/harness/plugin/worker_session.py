"""The plugin's part in a worker's pytest."""

import contextlib
import gc
import inspect
import traceback
from collections.abc import Generator
from multiprocessing.connection import Connection
from pathlib import Path

import pytest
from msgspec.structs import replace

from ascendbench.backends.device import Device
from ascendbench.harness import advice
from ascendbench.harness.advice import explain
from ascendbench.harness.checks.context import CURRENT
from ascendbench.harness.config.options import WORKER
from ascendbench.harness.config.suites import is_burn, suite_and_module, suite_rank
from ascendbench.harness.plugin.fixtures import MEASURE, NOTES, Fixtures
from ascendbench.harness.plugin.identity import command_to_repeat, describe
from ascendbench.harness.plugin.outcomes import Phase, blame_ranks, conclude, skip_reason
from ascendbench.harness.plugin.rank_fixture import RankFixture
from ascendbench.harness.ranks.diagnosis import RanksFailed
from ascendbench.harness.workers import protocol
from ascendbench.processes.child import read_log
from ascendbench.results.model import FAILURES, Check

# These act in the controller, on the results of all workers.
_CONTROLLER_OPTIONS = ("maxfail", "collectonly", "xmlpath", "benchmark_json", "benchmark_save", "benchmark_autosave")


def _plan(item: pytest.Item) -> protocol.Planned:
    timed = not {"measure", "benchmark"}.isdisjoint(getattr(item, "fixturenames", ()))
    timed = timed and item.get_closest_marker("together") is None
    return protocol.Planned(item.nodeid, describe(item), timed, item.get_closest_marker("exclusive") is not None)


class WorkerSession:
    __name__ = WORKER  # pytest registers a plugin under this

    def __init__(self, connection: Connection, assignment: protocol.Assignment, devices: dict[int, Device]) -> None:
        self._connection = connection
        self._assignment = assignment
        self._devices = devices
        self._problems: list[Check] = []
        self._ids: list[str] = []
        self._phases: list[Phase] = []
        CURRENT.level, CURRENT.tables = assignment.settings.level, assignment.settings.tables
        CURRENT.seed, CURRENT.duration = assignment.settings.seed, assignment.settings.duration
        CURRENT.postpone = lambda seconds: self._send(protocol.Postpone(seconds))

    def _send(self, reply: protocol.FromWorker) -> None:
        protocol.send(self._connection, reply)

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        for option in _CONTROLLER_OPTIONS:
            setattr(config.option, option, None)
        config.option.hypothesis_seed = getattr(config.option, "hypothesis_seed", None) or "0"  # so that runs compare
        config.pluginmanager.register(Fixtures(self._assignment.selected, self._devices))
        config.pluginmanager.register(RankFixture(self._assignment, self._devices))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._ids.append(describe(item).id)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        named = (config.invocation_params.dir / word.partition("::")[0] for word in config.args)
        if not CURRENT.duration and not any(map(is_burn, named)):
            items[:] = [item for item in items if not is_burn(item.path)]
        items.sort(key=lambda item: suite_rank(item.path))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if not report.passed:
            suite, module = suite_and_module(collector.path)
            check = Check(id=f"{module}::collection", suite=suite, devices=[], outcome="skipped")
            if report.skipped:
                self._problems.append(replace(check, message=skip_reason(report)))
            else:
                text = report.longreprtext
                cause = next((line[1:].strip() for line in reversed(text.splitlines()) if line.startswith("E ")), text)
                message = f"{collector.path} cannot be loaded: {cause}"
                self._problems.append(
                    replace(check, outcome="error", message=message, next_step=advice.BROKEN_FILE, details=text)
                )
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._phases.append(Phase(report, call.excinfo.value if call.excinfo else None))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        """Keeps pytest's dots out of the log, which is the checks' own output."""
        return "", "", ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {item.nodeid: item for item in session.items}
        self._send(protocol.Collected([_plan(item) for item in items.values()], self._problems, self._ids))
        if self._open_devices():
            while isinstance(order := protocol.receive_order(self._connection), protocol.RunCheck):
                self._send(self._run(items[order.nodeid], items.get(order.following or "")))
        return True

    def _open_devices(self) -> bool:
        memory = {}
        for id, device in self._devices.items():
            self._send(protocol.Probing(id))
            try:
                device._open()
                device._probe()
                free, total = device.memory()
                memory[id] = free >> 20, total >> 20
            except Exception as error:
                self._send(protocol.Refused(explain(error), details=traceback.format_exc()))
                return False
        self._send(protocol.Ready(memory))
        return True

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> protocol.Done:
        log = Path(self._assignment.log)
        log_start = log.stat().st_size
        self._phases = []
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)

        measure = item.stash.get(MEASURE, None)
        check = replace(describe(item), metrics=measure._metrics if measure else [])
        if notes := item.stash.get(NOTES, None):
            check = replace(check, facts=notes._facts, warnings=notes._warnings, series=notes._series())
        hint = " ".join((inspect.getdoc(getattr(item, "function", None)) or "").partition("\n\n")[0].split())
        command = command_to_repeat(item, self._assignment.settings)
        done = conclude(check, self._phases, read_log(log, log_start), hint, command)
        if failure := next((each.error for each in self._phases if isinstance(each.error, RanksFailed)), None):
            done = blame_ranks(done, failure, self._assignment.cluster, f"{hint} Repeat it with `{command}`.")
        done.timings = measure._timings if measure else {}
        self._phases = []  # a traceback holds the check's tensors
        done.must_restart = done.must_restart or (
            done.check.outcome in FAILURES and not self._still_works(done.check.devices)
        )
        if not done.must_restart and following and following.path.parent != item.path.parent:
            self._release_caches()
        return done

    def _release_caches(self) -> None:
        """What torch keeps from one suite would be missing for CANN itself, and for other processes, in the next."""
        gc.collect()
        for device in self._devices.values():
            with contextlib.suppress(RuntimeError):  # the next check shows what is wrong with the device
                device.release_cache()

    def _still_works(self, ids: list[int]) -> bool:
        try:
            for id in ids:
                self._devices[id]._probe()
        except Exception:
            return False
        return True
