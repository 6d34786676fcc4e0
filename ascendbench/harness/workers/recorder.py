"""The state of a run as it goes: its report's header, its checks, and which devices are out of use."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ascendbench.harness import advice
from ascendbench.harness.workers.protocol import Done, Planned
from ascendbench.results.model import Check, Device, Report
from ascendbench.results.store.journal import Journal

_NOT_STARTED = "The run ended before they started."
_CUT_SHORT = "The run ended while this was running."


class NotRunReason(NamedTuple):
    message: str
    next_step: str


class Recorder:
    """Everything is journalled at once, in the form that it should have if the run is killed next."""

    def __init__(self, journal: Journal, header: Report, on_result: Callable[[str, Done], None]) -> None:
        self.header = header
        self.plan: list[Planned] | None = None
        self.results: dict[str, Check] = {}
        self.withdrawn: dict[int, NotRunReason] = {}
        self._journal = journal
        self._on_result = on_result
        self._began = time.monotonic()
        self.update()

    @property
    def _elapsed(self) -> float:
        return round(time.monotonic() - self._began, 3)

    def update(self, **changes: Any) -> None:
        self.header = replace(self.header, duration=self._elapsed, **changes)
        self._journal.write_header(self.header)

    def update_device(self, id: int, **changes: Any) -> None:
        def changed(device: Device) -> Device:
            return replace(device, **changes) if device.id == id else device

        self.update(devices=list(map(changed, self.header.devices)))

    def withdraw(self, device: int, reason: NotRunReason, at_fault: bool = False) -> None:
        """No further check will use the device."""
        self.withdrawn[device] = reason
        self.update_device(device, note=reason.message, **({"verdict": "fail"} if at_fault else {}))

    def why_not_run(self, devices: Iterable[int]) -> NotRunReason | None:
        return next((self.withdrawn[device] for device in devices if device in self.withdrawn), None)

    def adopt(self, plan: Sequence[Planned]) -> None:
        self.plan = list(plan)
        self._expect(plan, _NOT_STARTED)

    def begin(self, planned: Planned) -> None:
        self._expect([planned], _CUT_SHORT)

    def _expect(self, plan: Sequence[Planned], message: str) -> None:
        checks = {each.nodeid: replace(each.check, message=message, next_step=advice.RUN_AGAIN) for each in plan}
        self._journal.write_checks(checks, self._elapsed)

    def record(self, nodeid: str, done: Done) -> None:
        self.results[nodeid] = done.check
        self._journal.write_checks({nodeid: done.check}, self._elapsed)
        self._on_result(nodeid, done)

    def revise(self, checks: dict[str, Check]) -> None:
        self.results.update(checks)
        self._journal.write_checks(checks, self._elapsed)

    def note(self, text: str) -> None:
        self.update(notes=[*self.header.notes, text])

    def record_not_run(self, planned: Planned, reason: NotRunReason) -> None:
        self.record(planned.nodeid, Done(replace(planned.check, outcome="not_run", **reason._asdict())))

    def record_setup_error(
        self, name: str, message: str, next_step: str, devices: Sequence[int] = (), **fields: Any
    ) -> None:
        """A failure of the run itself. It is a check like any other, so that every output shows it."""
        check = Check(id=f"setup::{name}", suite="setup", devices=list(devices), outcome="error", **fields)
        self.record(check.label, Done(replace(check, message=message, next_step=next_step)))
