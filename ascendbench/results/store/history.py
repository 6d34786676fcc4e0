"""A folder of earlier runs, and of decisions about them. Files are only ever added, each whole or not at all."""

import contextlib
import re
import uuid
from collections.abc import Hashable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from ascendbench.errors import InputError
from ascendbench.results.model import FORMAT, Report, figure_key, moment
from ascendbench.results.store.files import (
    DECISIONS,
    REPORT,
    decode_versioned,
    load_report,
    render_json,
    report_files,
    write_whole,
)

_FAULTS = re.compile(r" (\S+@\d+|fail:\S+|seed)=\S+")


class Decision(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    kind: Literal["accept", "pin"]
    runs: list[str]
    check: str = "*"
    reason: str
    made: str


class PastRun(NamedTuple):
    id: str
    started: str
    host: str
    passed: bool
    stack: dict[str, str | None]
    values: dict[str, float]


class Past(NamedTuple):
    runs: list[PastRun]
    """Oldest first."""
    decisions: list[Decision]


def machine_of(report: Report) -> Hashable:
    """Runs compare if they have this in common. A container's host name changes, so serials come first."""
    host = None if report.devices and all(device.serial for device in report.devices) else report.host.name
    cards = tuple((device.id, device.name, device.serial) for device in report.devices)
    ranks = tuple(member.serial or member.host for member in report.ranks)
    emulator = re.sub(r" (cann|driver)=\S+", "", _FAULTS.sub("", report.emulator or ""))
    return report.target, report.emulated, emulator, report.level, host, cards, ranks


class History:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problems: list[str] = []
        """Files that were passed over."""

    def _reports(self) -> Iterator[Report]:
        for file in report_files(self.folder):
            try:
                yield load_report(file)
            except InputError as error:
                self.problems.append(str(error))

    def runs(self, only: Hashable = None) -> dict[Hashable, list[PastRun]]:
        """The complete ones, by machine."""
        found: dict[Hashable, dict[str, PastRun]] = {}
        for report in self._reports():
            machine = machine_of(report)
            if report.complete and only in (None, machine):
                id = report.id or f"{report.started} {report.host.name}"
                values = {figure_key(c, m): m.value for c in report.checks for m in c.metrics if m.value > 0}
                run = PastRun(id, report.started, report.host.name, report.verdict == "pass", report.stack, values)
                found.setdefault(machine, {})[id] = run
        return {machine: sorted(runs.values(), key=lambda run: moment(run.started)) for machine, runs in found.items()}

    def decisions(self) -> list[Decision]:
        found = []
        for file in sorted((self.folder / DECISIONS).glob("*.json")):
            try:
                found.append(decode_versioned(file, Decision, "decision"))
            except InputError as error:
                self.problems.append(str(error))
        return found

    def past_of(self, report: Report) -> Past:
        return Past(self.runs(machine := machine_of(report)).get(machine, []), self.decisions())

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot keep a history in {self.folder}: {error.strerror}") from error

    def require_writable(self) -> None:
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            (probe := self.folder / f".{uuid.uuid4().hex}").touch()
            probe.unlink()

    def add(self, report: Report) -> None:
        with self._writing():
            (folder := self.folder / _new_name()).mkdir(parents=True)
            write_whole(folder / REPORT, render_json(report))

    def decide(self, kind: Literal["accept", "pin"], runs: list[PastRun], reason: str, check: str = "*") -> None:
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        decision = Decision(kind=kind, runs=[run.id for run in runs], check=check, reason=reason, made=now)
        with self._writing():
            (self.folder / DECISIONS).mkdir(exist_ok=True)
            write_whole(self.folder / DECISIONS / f"{_new_name()}.json", render_json(decision))


def _new_name() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:8]}"
