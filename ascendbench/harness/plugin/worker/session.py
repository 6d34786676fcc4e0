"""The plugin's part in a worker's pytest: opening the devices, and running one check for each order."""

import contextlib
import gc
import time
import traceback
from bdb import BdbQuit
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from ascendbench.backends.device import Device
from ascendbench.backends.private import MissingPrivateName
from ascendbench.backends.registry import open_device
from ascendbench.harness.advice import MAX_DETAILS, RUN_AGAIN, clip, explain
from ascendbench.harness.checks.context import CURRENT
from ascendbench.harness.checks.event_clock import why_clock_is_wrong
from ascendbench.harness.checks.findings import Findings
from ascendbench.harness.plugin.fixtures import FINDINGS, Fixtures
from ascendbench.harness.plugin.identity import CHECK, KEY, SCRUBBER
from ascendbench.harness.plugin.outcomes import Test, conclude
from ascendbench.harness.plugin.subordinate import SubordinateSession, make_subordinate
from ascendbench.harness.plugin.titles import describe
from ascendbench.harness.plugin.worker.collection import Collection
from ascendbench.harness.plugin.worker.host_fixtures import HostFixtures
from ascendbench.harness.plugin.worker.preparations import Preparations
from ascendbench.harness.plugin.worker.rank_fixture import RankFixture
from ascendbench.harness.symptoms import symptom_of_error
from ascendbench.harness.workers import protocol
from ascendbench.processes.child import read_log
from ascendbench.results.model import FAILURES, Symptom


def _describe_test(item: pytest.Item) -> Test:
    return Test(describe(item).next_step, item.get_closest_marker("driver_report") is not None)


class WorkerSession(SubordinateSession):
    """A pytest plugin that replaces pytest's loop over the tests by one that follows the controller's orders."""

    def __init__(self, connection: Connection, assignment: protocol.Assignment, devices: dict[int, Device]) -> None:
        super().__init__()
        self.fatal_error: MissingPrivateName | None = None
        """An error that every further check would meet too. It ends the run with one message."""
        self.has_collected = False
        self.own_error: BaseException | None = None
        """An error of pytest itself, or of one of its plugins."""
        self._connection = connection
        self._assignment = assignment
        self._devices = devices
        self._collection = Collection(assignment)
        self._has_debugged = False
        CURRENT.level, CURRENT.tables = assignment.settings.level, assignment.settings.tables
        CURRENT.seed, CURRENT.duration = assignment.settings.seed, assignment.settings.duration
        CURRENT.postpone = lambda seconds: self._send(protocol.Postpone(float(seconds)))
        CURRENT.show_wait = lambda text: self._send(protocol.Waiting(str(text)))

    def _send(self, reply: protocol.FromWorker) -> None:
        protocol.send_reply(self._connection, reply)

    def _keep_if_fatal(self, error: BaseException | None) -> None:
        if isinstance(error, MissingPrivateName):
            self.fatal_error = error

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        """Turns off the controller's options, and adds the fixtures."""
        make_subordinate(config, has_terminal=self._assignment.settings.debug)
        config.pluginmanager.register(self._collection)
        config.pluginmanager.register(Fixtures(self._assignment.selected, self._devices))
        config.pluginmanager.register(RankFixture(self._assignment, self._devices))
        config.pluginmanager.register(HostFixtures(self._assignment.cluster))

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        """Sees each error of a collection or a test."""
        self._keep_if_fatal(call.excinfo.value if call.excinfo else None)

    def pytest_enter_pdb(self) -> None:
        """Sees that a debugger starts."""
        self._has_debugged = True

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """Sees an error that ends this pytest."""
        self.own_error = excinfo.value
        self._keep_if_fatal(excinfo.value)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        """Reports the collected tests, opens the devices, and runs checks until it is told to stop."""
        if self.fatal_error:
            return True
        items = {item.stash[KEY]: item for item in session.items}
        collected = self._collection.result(session)
        self._send(collected)
        self.has_collected = True
        is_ready = self._open_devices(will_time=any(planned.has_timer for planned in collected.plan))
        preparations = Preparations(self._devices)
        while is_ready and not self.fatal_error:
            order = protocol.receive_order(self._connection)
            if not isinstance(order, protocol.RunCheck):
                break
            preparations.begin(items[nodeid] for nodeid in order.to_prepare)
            preparations.finish_before(items[order.nodeid])
            self._run_and_reply(items[order.nodeid], items.get(order.following or ""))
        return True

    def _open_devices(self, will_time: bool) -> bool:
        """Opens and tries each device, and tells the controller. Gives False if one of them cannot be used."""
        memory, wrong_clocks = {}, {}
        for id, device in self._devices.items():
            self._send(protocol.Opening(id))
            try:
                open_device(device, for_checks=True)
                device.backend.smoke_test(device.process_index)
                free, total = device.memory()
                problem = why_clock_is_wrong(device) if will_time else None
                wrong_clocks.update({id: problem} if problem else {})
            except MissingPrivateName as error:
                self.fatal_error = error
                return False
            except Exception as error:
                self._send(protocol.SmokeTestFailed(explain(error), symptom_of_error(error), traceback.format_exc()))
                return False
            memory[id] = free >> 20, total >> 20
        self._send(protocol.Ready(memory, wrong_clocks))
        return True

    def _run_and_reply(self, item: pytest.Item, following: pytest.Item | None) -> None:
        """Runs a check and sends its result. Pytest catches the check's errors, so any other is ascendbench's own."""
        try:
            done = self._run(item, following)
            if not self.fatal_error:
                self._send(item.stash[SCRUBBER].clean(done))
        except (pytest.exit.Exception, KeyboardInterrupt) as error:
            self._send_error(item, "raised", f"The check tried to end pytest. {explain(error)}")
        except Exception as error:
            self._send_error(
                item, "host_fault" if symptom_of_error(error) == "host_fault" else "internal", explain(error)
            )

    def _send_error(self, item: pytest.Item, symptom: Symptom, message: str) -> None:
        details = clip(traceback.format_exc(), MAX_DETAILS)
        check = replace(item.stash[CHECK], outcome="error", symptom=symptom, message=message, details=details)
        self._send(protocol.Done(check, must_restart=True))

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> protocol.Done:
        """Runs one test, and makes its result from pytest's reports and from what its fixtures have recorded."""
        log = Path(self._assignment.log)
        log_start = log.stat().st_size
        self._phases = []
        findings = self._findings = item.stash[FINDINGS] = Findings()
        has_quit = not self._run_protocol(item, following)
        if has_quit and not self._assignment.settings.debug:  # the debugger has met the end of its input
            check = replace(item.stash[CHECK], outcome="error", symptom="bad_request")
            check.message = "It stopped at a breakpoint, and has no terminal. For a debugger, pass --debug."
            return protocol.Done(check, must_restart=True)
        if has_quit and not any(phase.report.failed for phase in self._phases):
            check = replace(item.stash[CHECK], message="The debugger was quit.", next_step=RUN_AGAIN)
            return protocol.Done(check, must_restart=True, stops_run=True)
        if self._assignment.settings.debug and (printed := read_log(log, log_start)):
            print(printed)

        check = replace(item.stash[CHECK], metrics=findings.metrics, facts=findings.facts, warnings=findings.warnings)
        check.casts, check.cells, check.ports = findings.casts, findings.cells, findings.ports
        check.repetitions = findings.repetitions
        check.replay = findings.replay
        check.series = {name: series.points() for name, series in findings.charts.items()}
        if findings.chart_origin is not None:
            check.series_age = round(time.monotonic() - findings.chart_origin, 3)
        done = conclude(check, self._phases, read_log(log, log_start), _describe_test(item), self._assignment.cluster)
        done.timings, done.memory_tested_bytes = findings.timings, findings.memory_tested_bytes
        done.stops_run, done.must_restart = has_quit, done.must_restart or has_quit
        self._phases = []  # a traceback holds the check's tensors
        if done.check.outcome in FAILURES and not done.must_restart and not self._still_works(check.devices):
            done.is_incident = done.must_restart = True
        if not done.must_restart and following and following.stash[CHECK].suite != check.suite:
            self._release_caches()
        return done

    def _run_protocol(self, item: pytest.Item, following: pytest.Item | None) -> bool:
        """Has pytest run a test. Gives False if the user has quit the debugger."""
        self._has_debugged = False
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        except pytest.exit.Exception:
            if self._has_debugged:
                return False
            raise
        phases, self._phases = self._phases, [each for each in self._phases if not isinstance(each.error, BdbQuit)]
        return len(phases) == len(self._phases)

    def _release_caches(self) -> None:
        """Frees the device memory that torch has cached. CANN or other processes may need it in the next suite."""
        gc.collect()
        for device in self._devices.values():
            with contextlib.suppress(RuntimeError):  # the next check shows what is wrong with the device
                device.release_cache()

    def _still_works(self, ids: list[int]) -> bool:
        try:
            for device in map(self._devices.__getitem__, ids):
                device.backend.smoke_test(device.process_index)
        except Exception:
            return False
        return True
