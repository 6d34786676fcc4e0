"""The plugin's part in a rank's pytest: running one check for each order of the coordinator."""

import contextlib
import gc
import inspect
import itertools
import traceback
from collections.abc import Generator, Sequence
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from ascendbench.backends.device import Device
from ascendbench.harness import advice
from ascendbench.harness.checks.context import CURRENT
from ascendbench.harness.checks.findings import Findings
from ascendbench.harness.config.settings import Settings
from ascendbench.harness.plugin.fixtures import FINDINGS, Fixtures
from ascendbench.harness.plugin.identity import CHECK, name_checks, name_in_file
from ascendbench.harness.plugin.outcomes import Phase
from ascendbench.harness.plugin.private import tear_down_to
from ascendbench.harness.plugin.rank.shared_fixtures import SharedFixtures
from ascendbench.harness.plugin.subordinate import SubordinateSession, make_subordinate
from ascendbench.harness.ranks import trials
from ascendbench.harness.ranks.launcher import TRIALS, RankAssignment
from ascendbench.harness.ranks.rank import Rank
from ascendbench.harness.ranks.store import Order, RankEvent, RankStore
from ascendbench.harness.ranks.topology import Place
from ascendbench.harness.symptoms import symptom_of_error
from ascendbench.processes.child import read_log

_MOST_OUTPUT = 4000
_SKIPS = (pytest.skip.Exception, pytest.xfail.Exception)


def _ending(rank: int, error: BaseException, details: str = "") -> RankEvent:
    if isinstance(error, _SKIPS):
        return RankEvent(rank, "skipped", f"expected to fail: {error}" if isinstance(error, _SKIPS[1]) else str(error))
    details, symptom = details or "".join(traceback.format_exception(error)), symptom_of_error(error)
    if symptom != "wrong":
        return RankEvent(rank, "error", advice.explain(error), details, symptom)
    line = traceback.extract_tb(error.__traceback__)[-1].line  # pytest rewrites no `assert` outside the tests' files
    text = advice.explain(error) if str(error) else f"this does not hold: {line}"
    return RankEvent(rank, "failed", text, details, symptom)


def _first_failure(phases: Sequence[Phase]) -> Phase | None:
    """It goes by the exception and not by the report, since the worker applies `xfail` to the check as a whole."""
    return next((phase for phase in phases if phase.error and not isinstance(phase.error, _SKIPS)), None)


class RankSession(SubordinateSession):
    """A pytest plugin that replaces pytest's loop over the tests by one that follows the job's orders."""

    def __init__(
        self, assignment: RankAssignment, devices: dict[int, Device], job: RankStore, places: Sequence[Place]
    ) -> None:
        super().__init__()
        self._assignment, self._devices, self._job = assignment, devices, job
        self._files = {name: Path(file).resolve() for name, file in assignment.resources.files.items()}
        members = assignment.cluster.members
        self._rank = Rank(
            assignment.rank, members, devices[members[assignment.rank].device], list(devices), job, places
        )
        self._shared = SharedFixtures(assignment.rank, len(members))
        self._items: dict[tuple[Path, str], pytest.Item] = {}
        self._failures: list[AssertionError] = []
        self._has_ended, self._log_start = False, 0

    @pytest.fixture(scope="session")
    def rank(self) -> Rank:
        """This process, among those that run the test together."""
        return self._rank

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        """Adds the fixtures."""
        make_subordinate(config)
        config.pluginmanager.register(Fixtures(list(self._devices), self._devices, self._rank.device))
        config.pluginmanager.register(self._shared)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Leaves out the files that have no check on ranks, which may take long to import."""
        path = collection_path.resolve()
        return None if any(file.is_relative_to(path) for file in self._files.values()) else True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """Keeps every test, whatever the filters say: the orders decide what runs."""
        name_checks(items, Settings())
        unfiltered = list(items)
        yield
        name_checks([item for item in items if CHECK not in item.stash], Settings())  # a plugin's own
        self._items = {(item.path.resolve(), name_in_file(item)): item for item in (*items, *unfiltered)}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Puts a file's failure to load in the log, which the report shows."""
        if report.failed:
            with open(self._assignment.log, "a", errors="replace") as log:
                print(report.longreprtext, file=log)

    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> None:
        """Refuses an `async` test that no plugin has taken. Some releases of pytest would only skip it."""
        if inspect.iscoroutinefunction(pyfuncitem.obj) or inspect.isasyncgenfunction(pyfuncitem.obj):
            raise TypeError("it is an `async def`, and no plugin of pytest runs those: its body would never run")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        """Marks both ends of the test as steps, so that a rank which never comes to one is named."""
        self._rank.step("its start")
        yield
        self._rank.step("its end")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        """Tells of a failure at once. A teardown with a collective in it would wait in vain for the other ranks."""
        if self._failures or _first_failure(self._phases):
            self._announce(self._conclude())
        self._shared.await_others(has_passed=self._phases[-1].error is None and not self._has_ended)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        """Carries out the job's orders, one after another."""
        CURRENT.postpone = lambda seconds: self._job.announce(
            RankEvent(self._rank.index, "postpone", value=float(seconds))
        )
        for number in itertools.count():
            self._job.announce(RankEvent(self._rank.index, "ready"))
            order = self._job.read(f"order/{number}", Order)
            if not order.function:
                break
            self._phases, self._findings, self._failures = [], Findings(), []
            self._has_ended, self._log_start = False, Path(self._assignment.log).stat().st_size
            self._rank.begin_check(number, self._findings, self._failures)
            try:
                event = self._run_trial(order) if order.module == TRIALS else self._run_test(order, number)
            except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
                event = _ending(self._rank.index, error)
            self._announce(event)
            self._phases = []  # a traceback holds the check's tensors
            if order.following is None or order.following[0] != order.module:
                self._release_cache()
        return True

    def _release_cache(self) -> None:
        """The ranks stay for later suites. Meanwhile other checks need the memory that torch keeps."""
        gc.collect()
        with contextlib.suppress(RuntimeError):  # the next check shows what is wrong with the device
            self._rank.device.release_cache()

    def _join_group(self) -> None:
        if dist.is_initialized():
            return
        rank = self._rank
        reason = rank.why_refused([range(rank.world)])
        if reason:
            pytest.skip(reason)
        rank.step("joining the process group")
        # With a connection of its own: torch waits on it, and that would block this rank's events.
        store = dist.PrefixStore(self._job.key("group"), RankStore.of(self._assignment.cluster).tcp_store)
        dist.init_process_group(rank.device.backend.collectives, store=store, rank=rank.index, world_size=rank.world)

    def _run_trial(self, order: Order) -> RankEvent:
        if order.joins:
            self._join_group()
        torch.manual_seed(CURRENT.seed_for(order.function))
        self._rank.step("its start")
        value = getattr(trials, order.function)(self._rank, **order.arguments)
        self._rank.step("its end")
        if self._failures:  # those that `rank.checking` has held back
            return _ending(self._rank.index, self._failures[0])
        return RankEvent(self._rank.index, "passed", value=value)

    def _find(self, module: str, name: str) -> pytest.Item | None:
        return self._items.get((self._files[module], name)) if module in self._files else None

    def _run_test(self, order: Order, number: int) -> RankEvent:
        item = self._find(order.module, order.function)
        if item is None:
            raise LookupError(
                f"this rank has not collected {order.module}::{order.function}. Run the same command on every host. "
                + advice.UNSTABLE_COLLECTION
            )
        tear_down_to(item)  # the check that was expected next may have been left out
        self._join_group()
        item.stash[CHECK].id, item.stash[FINDINGS] = f"{order.module}::{order.function}", self._findings
        self._shared.begin(item, self._job.within(f"fixtures/{number}"))
        item.ihook.pytest_runtest_protocol(item=item, nextitem=order.following and self._find(*order.following))
        return self._conclude()

    def _conclude(self) -> RankEvent:
        index, failure = self._rank.index, _first_failure(self._phases)
        if failure and failure.error:
            return _ending(index, failure.error, failure.report.longreprtext)
        if self._failures:  # a later skip must not hide them
            return _ending(index, self._failures[0])
        own = [phase for phase in self._phases if phase.report.when != "teardown"][-1]
        if own.error:
            return _ending(index, own.error)
        if own.report.when != "call":
            raise RuntimeError("an option or a plugin of pytest kept the test from being called")
        return RankEvent(index, "passed")

    def _announce(self, event: RankEvent) -> None:
        """Tells how the order has ended, once, with what the check has printed and found."""
        if self._has_ended:
            return
        self._has_ended = True
        logged = self._phases[-1].report.caplog if self._phases else ""
        output = f"{read_log(Path(self._assignment.log), self._log_start)}\n{logged}".strip()
        if output:
            self._job.announce(RankEvent(event.rank, "log", advice.clip(output, _MOST_OUTPUT)))
        event.facts, event.warnings = self._findings.facts, self._findings.warnings
        if event.rank == 0:  # every rank has the same figures
            event.metrics, event.timings = self._findings.metrics, self._findings.timings
        self._job.announce(event)
