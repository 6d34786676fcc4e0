"""One run, from choosing the target to writing the reports."""

import contextlib
import functools
import itertools
import os
import platform
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Protocol

from ascendbench import __version__
from ascendbench.emulator.machine import VARIABLE
from ascendbench.errors import InputError, StackError
from ascendbench.harness.config.settings import Settings
from ascendbench.harness.machine.discovery import discover
from ascendbench.harness.machine.leases import Leases
from ascendbench.harness.machine.targets import Target, target_environment
from ascendbench.harness.ranks.store import Cluster
from ascendbench.harness.ranks.torchrun import Rendezvous, torchrun_node
from ascendbench.harness.run.health_watch import record_missing, watching
from ascendbench.harness.run.remeasure import judge_and_remeasure, require_rules_to_match
from ascendbench.harness.workers.dispatch import START_SECONDS
from ascendbench.harness.workers.factory import Dispatch, worker_factory
from ascendbench.harness.workers.protocol import Assignment, Collected, Done, Planned
from ascendbench.harness.workers.recorder import NotRunReason, Recorder
from ascendbench.health.environment import examine_environment, judge_visible_devices, version_of
from ascendbench.health.watch import RUN_VARIABLE
from ascendbench.results.model import Check, Device, Host, Report, counted, name_devices
from ascendbench.results.render.exports import OF_EVERY_RUN, write_all
from ascendbench.results.store.files import load_report
from ascendbench.results.store.history import History
from ascendbench.results.store.journal import Journal
from ascendbench.runtime.inventory import VISIBLE_DEVICES, Card, Inventory

_SCRATCH = ".ascendbench-scratch"


class Observer(Protocol):
    def note(self, text: str) -> None: ...

    def discovered(self, header: Report) -> None: ...

    def result(self, nodeid: str, done: Done, total: int) -> None: ...

    def should_stop(self) -> bool: ...


def first_header(settings: Settings, target: Target) -> Report:
    return Report(
        verdict="fail",
        complete=False,
        target="emulator" if target.emulated else target.name,
        target_reason=target.reason,
        emulated=target.emulated,
        id=uuid.uuid4().hex,
        started=datetime.now().astimezone().isoformat(timespec="seconds"),
        level=settings.level,
        require_judged=settings.require_judged,
        host=Host(name=platform.node(), system=f"{platform.system()} {platform.release()}", machine=platform.machine()),
        stack={
            "torch": version_of("torch"),
            "torch_npu": version_of("torch_npu") if target.backend == "npu" else None,
            **dict.fromkeys(("cann", "driver", "firmware")),
            **{package: version_of(package) for package in ("numpy", "pytest-benchmark")},
            "python": platform.python_version(),
            "ascendbench": __version__,
        },
        devices=[],
        checks=[],
    )


def why_not_run(card: Card, leased: bool, settings: Settings) -> NotRunReason | None:
    if not leased:
        return NotRunReason(f"Another ascendbench run holds device {card.id}.", "Run later, or raise --lock-wait.")
    if card.processes and not settings.allow_busy:
        message = f"Device {card.id} is in use by process {', '.join(map(str, card.processes))}."
        return NotRunReason(message, "Stop that process, or pass --allow-busy and accept figures that it disturbs.")
    return None


def new_report_folder(parent: Path, target: Target) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{target.name}"
    for attempt in itertools.count(1):
        folder = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"cannot write reports to {parent}: {error.strerror}; set --out") from error
        break
    return folder


@contextlib.contextmanager
def _interruptible() -> Iterator[Callable[[], None]]:
    """SIGTERM and SIGHUP act like Ctrl-C, once. After that, or after calling what this yields, all three are ignored,
    so that the workers are ended and the reports written."""
    armed = True

    def disarm() -> None:
        nonlocal armed
        armed = False

    def interrupt(*_: object) -> None:
        if armed:
            disarm()
            raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, interrupt) for number in numbers if in_main}
    try:
        yield disarm
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Run:
    def __init__(self, settings: Settings, target: Target, pytest_args: Sequence[str], observer: Observer) -> None:
        self._settings = settings
        self._target = target
        self._pytest_args = list(pytest_args)
        self._observer = observer
        self._environment: dict[str, str] = {}
        self._cluster: Cluster | None = None

    def execute(self, out: Path) -> Report:
        """Raises `InputError`, and writes no report, if the arguments turn out to be unusable."""
        history = History(Path(self._settings.history)) if self._settings.history else None
        if history:
            history.require_writable()
        node = torchrun_node()
        self._rendezvous = Rendezvous(node) if node and node.hosts > 1 else None
        with _interruptible() as disarm, Journal(out) as journal:
            for export in OF_EVERY_RUN:  # an earlier run's would pass for this one's if this one is killed
                (out / export.file).unlink(missing_ok=True)
            self._recorder = Recorder(journal, first_header(self._settings, self._target), self._on_result)
            try:
                with self._scratch_folder(out) as self._scratch:
                    complete = self._run_checks()
                    disarm()
            except KeyboardInterrupt:
                complete = False
            except StackError as error:
                disarm()
                self._recorder.record_setup_error("stack", error.cause, error.fix)
                complete = self._recorder.plan is None
            except InputError:
                journal.path.unlink()
                raise
            self._recorder.update(complete=complete)
            report = load_report(journal.path)
            write_all(report, out)
            journal.path.unlink()
        if history and report.complete:
            history.add(report)
        if self._rendezvous:
            self._rendezvous.store.post("verdict", report.verdict)
        return report

    def collect(self) -> list[str]:
        """The checks that `execute` would run, found without leasing or opening a device."""
        with tempfile.TemporaryDirectory() as folder, Journal(Path(folder)) as journal:
            self._scratch = Path(folder)
            self._recorder = Recorder(journal, first_header(self._settings, self._target), lambda *_: None)
            cards, inventory = self._discover()
            for card in cards:
                self._recorder.withdraw(card.id, NotRunReason("", ""))
            with self._worker_factory(cards, inventory, {}) as dispatch:
                dispatch(self._recorder, lambda: self._recorder.plan is not None, self._choose, ())
            for check in load_report(journal.path).checks:
                if check.outcome == "error":
                    raise InputError(f"{check.id}: {check.message}")
            return [planned.check.label for planned in self._recorder.plan or []]

    @contextlib.contextmanager
    def _scratch_folder(self, out: Path) -> Iterator[Path]:
        """Beside the journal, so that after a kill the workers' logs are there too."""
        folder = out / _SCRATCH
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _on_result(self, nodeid: str, done: Done) -> None:
        self._observer.result(nodeid, done, len(self._recorder.plan or []))

    def _discover(self) -> tuple[list[Card], Inventory]:
        self._environment = target_environment(self._target, self._settings, self._scratch)
        self._environment[RUN_VARIABLE] = self._recorder.header.id
        inventory = discover(self._target.backend, self._environment, self._scratch)
        wanted = self._settings.devices
        cards = [card for card in inventory.cards if wanted is None or card.id in wanted]
        facts = ("id", "name", "serial", "index", "physical_id", "bus_id")
        self._recorder.update(
            target="emulator" if inventory.emulated else self._target.name,
            emulated=inventory.emulated,
            emulator=self._environment.get(VARIABLE) if inventory.emulated else None,
            stack={**self._recorder.header.stack, **inventory.versions},
            devices=[Device(**{fact: getattr(card, fact) for fact in facts}) for card in cards],
        )
        return cards, inventory

    def _run_checks(self) -> bool:
        try:
            cards, inventory = self._discover()
        finally:
            self._examine()
        self._observer.discovered(self._recorder.header)
        is_ascend = self._target.backend == "npu"
        for finding in judge_visible_devices(os.environ.get(VISIBLE_DEVICES) if is_ascend else None, None):
            self._recorder.record_setup_error("visible_devices", finding.message, finding.fix)
        self._check_count([card.id for card in inventory.cards])
        if not cards:
            return True
        with Leases(Path(self._settings.lock_dir), self._recorder.header.target) as leases:
            waited = leases.acquire(cards, self._settings.lock_wait, self._on_wait)
            if waited or any(card.processes for card in cards):  # the processes seen may have been another run's
                cards, inventory = self._discover()
            for card in cards:
                if reason := why_not_run(card, card.id in leases.held, self._settings):
                    self._recorder.withdraw(card.id, reason)
                    leases.release(card.id)
            if self._rendezvous:
                self._rendezvous.offer(cards, inventory.emulated, self._recorder.header.stack)
                self._cluster = self._rendezvous.join(self._settings.lock_wait + START_SECONDS)
                self._recorder.update(ranks=self._cluster.members)
            record_missing(self._recorder, [id for id in inventory.missing if id in (self._settings.devices or [id])])
            watch = watching(self._recorder, self._environment, self._scratch)
            with (
                watch if is_ascend else contextlib.nullcontext(),
                self._worker_factory(cards, inventory, leases.held) as dispatch,
            ):
                complete = dispatch(
                    self._recorder, self._observer.should_stop, self._choose, [card.id for card in cards]
                )
                again = functools.partial(self._measure_again, dispatch) if complete else None
                judge_and_remeasure(self._settings, self._recorder, again, self._observer.note)
            return complete

    def _examine(self) -> None:
        """What `doctor` would say of the environment. Only the checks show whether it matters."""
        if self._target.backend == "npu" and self._environment:
            for finding in examine_environment(self._environment, None, self._recorder.header.emulated):
                self._recorder.note(f"Environment: {finding}")

    def _choose(self, collected: Collected) -> list[Planned]:
        require_rules_to_match(self._settings, self._recorder.header, collected.ids)
        return collected.plan

    def _measure_again(self, dispatch: Dispatch, nodeids: Collection[str]) -> dict[str, Check]:
        with Journal(self._scratch) as journal:
            recorder = Recorder(journal, self._recorder.header, lambda *_: None)
            recorder.withdrawn.update(self._recorder.withdrawn)
            alone = {ids[0] for key in nodeids if len(ids := self._recorder.results[key].devices) == 1}
            dispatch(
                recorder, lambda: False, lambda found: [each for each in found.plan if each.nodeid in nodeids], alone
            )
        for key, check in recorder.results.items():
            if check.suite == "setup":
                self._recorder.record(key, Done(check))
        return recorder.results

    def _on_wait(self, ids: list[int]) -> None:
        self._observer.note(f"Another run holds {name_devices(ids)}; waiting up to {self._settings.lock_wait:g} s.")

    def _check_count(self, visible: list[int]) -> None:
        found = f"{counted(len(visible), 'device')} visible: {', '.join(map(str, visible))}."
        fix = "Compare with `npu-smi info`, and check ASCEND_RT_VISIBLE_DEVICES and the container's device list."
        if self._settings.expect_devices not in (None, len(visible)):
            self._recorder.record_setup_error("device_count", f"Expected {self._settings.expect_devices}; {found}", fix)
        if missing := sorted(set(self._settings.devices or ()) - set(visible)):
            self._recorder.record_setup_error("named_devices", f"Cannot find {name_devices(missing)}; {found}", fix)

    def _worker_factory(
        self, cards: list[Card], inventory: Inventory, leases: dict[int, list[int]]
    ) -> contextlib.AbstractContextManager[Dispatch]:
        assignment = Assignment(
            self._settings,
            self._target.backend,
            [card.id for card in cards],
            cards,
            self._pytest_args,
            "",
            self._cluster,
        )
        return worker_factory(assignment, self._target, inventory, self._environment, leases, self._scratch)
