"""What the terminal summary and the HTML page both say about a report."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ascendbench.results.model import FAILURES, Check, Device, Metric, Report, counted, name_devices
from ascendbench.results.wording import describe_cause, describe_judgement, figure

_READINGS_SUITE = "health"  # Its checks are skipped where a reading is denied or not offered.


class Cell(NamedTuple):
    """How one suite went on one device."""

    state: str
    """pass, fail, not_run or none."""
    text: str


class Headline(NamedTuple):
    """A row of the headline table: one figure, on each device."""

    title: str
    unit: str
    cells: dict[int, str]


class Group(NamedTuple):
    """Checks that ended for the same reason."""

    message: str
    next_step: str
    checks: list[Check]

    @property
    def cause(self) -> str:
        """The cause in words, which all of them share. It is empty unless they failed."""
        return describe_cause(self.checks[0])

    @property
    def repeat(self) -> str:
        """The command that repeats the first of them."""
        return self.checks[0].repeat

    @property
    def where(self) -> str:
        """Gives " on devices 0, 1", or nothing for checks of the host."""
        ids = sorted({device for check in self.checks for device in check.devices})
        return f" on {name_devices(ids)}" if ids else ""

    @property
    def subject(self) -> str:
        """Names the checks and their devices."""
        first, *others = dict.fromkeys(check.id for check in self.checks)
        if len(self.checks) == 1:
            return self.checks[0].label
        return first + (f" and {counted(len(others), 'other check')}" if others else "") + self.where


def suspects(report: Report) -> list[str]:
    """Describes the figures that were left undecided. Only reports of earlier releases have any."""
    return [
        f"{check.label}: {describe_judgement(metric, judgement)}"
        for check in report.checks
        for metric in check.metrics
        for judgement in metric.judgements
        if judgement.suspect
    ]


def describe_device(device: Device) -> str:
    """Names a device so that it can be found in the rack, with what was noted about it."""
    identity = ", ".join(filter(None, [device.name, device.serial, device.bus_id]))
    return " ".join(filter(None, [f"device {device.id} ({identity}).", device.note, *device.conditions]))


def _memory_line(devices: Sequence[Device]) -> str:
    shares = sorted(device.memory_tested for device in devices if device.memory_tested is not None)
    if not shares:
        return "Device memory was not tested."
    # Rounded down, so that a part never reads as the whole.
    ends = dict.fromkeys(f"{math.floor(1000 * share + 1e-6) / 10:g}%" for share in (shares[0], shares[-1]))
    others = [device.id for device in devices if device.memory_tested is None]
    rest = f", and none on {name_devices(others)}" if others else ""
    return f"Memory tested: {' to '.join(ends)} of each device{rest}."


def _unread_lines(report: Report) -> Iterator[str]:
    devices: dict[str, list[int]] = defaultdict(list)
    for check in report.checks:
        if check.suite == _READINGS_SUITE and check.outcome == "skipped" and check.devices:
            devices[check.message] += check.devices
    for message, ids in devices.items():
        yield f"Not read on {name_devices(sorted(set(ids)))}: {message}"


def coverage(report: Report) -> list[str]:
    """Says what the run left out: checks by a filter, whole devices, memory, and readings that it could not get."""
    lines = [f"Filtered run: {report.selection}"] if report.selection else []
    untested = [device.id for device in report.devices if device.verdict == "untested"]
    if untested:
        lines.append(f"Untested: no check ran on {name_devices(untested)}.")
    if report.devices:
        lines.append(_memory_line(report.devices))
    return [*lines, *_unread_lines(report)]


def counts_line(report: Report) -> str:
    """Counts the checks by their outcomes, and the metrics that got no verdict."""
    outcomes = Counter(check.outcome for check in report.checks)
    metrics = Counter(metric.verdict for check in report.checks for metric in check.metrics)
    checks = ", ".join(f"{count} {outcome.replace('_', ' ')}" for outcome, count in outcomes.most_common())
    return (
        f"{counted(len(report.checks), 'check')}{': ' if checks else ''}{checks}. "
        f"{counted(metrics.total(), 'metric')}: {metrics['unjudged']} unjudged, {metrics['inconclusive']} inconclusive."
    )


def _cell(checks: Iterable[Check]) -> Cell:
    outcomes = Counter(check.outcome for check in checks)
    failures = sum(outcomes[outcome] for outcome in FAILURES)
    parts = {"FAILED": failures, "not run": outcomes["not_run"], "passed": outcomes["passed"]}
    text = ", ".join(f"{count} {word}" for word, count in parts.items() if count)
    state = "fail" if failures else "not_run" if outcomes["not_run"] else "pass" if text else "none"
    return Cell(state, text or ("skipped" if outcomes else "-"))


def grid(report: Report) -> tuple[list[str], dict[str, list[Cell]]]:
    """Gives the suites, and a row of cells for each device. Checks on several devices have a row of their own."""
    suites = list(dict.fromkeys(check.suite for check in report.checks))
    rows: dict[str, list[Check]] = {f"device {device.id}": [] for device in report.devices}
    for check in sorted(report.checks, key=lambda check: not check.devices):
        row = name_devices(check.devices) if len(check.devices) == 1 else "between devices" if check.devices else "host"
        rows.setdefault(row, []).append(check)
    return suites, {
        row: [_cell(check for check in checks if check.suite == suite) for suite in suites]
        for row, checks in rows.items()
    }


def headlines(report: Report) -> list[Headline]:
    """Gives each headline figure at the largest size that all devices ran.

    A link counts for its sender. The worst of a device's figures is shown, so that one slow link is not hidden.
    """
    found: dict[str, dict[int, list[Metric]]] = defaultdict(lambda: defaultdict(list))
    for check in report.checks:
        for metric in check.metrics:
            if metric.headline and check.devices:
                for device in check.devices[:1] if metric.link else check.devices:
                    found[metric.headline][device].append(metric)
    lines = []
    for title, by_device in found.items():
        shared = set.intersection(*({metric.size or 0 for metric in metrics} for metrics in by_device.values()))
        cells = {}
        for device, metrics in by_device.items():
            size = max(shared or {metric.size or 0 for metric in metrics})
            values = [metric.value for metric in metrics if (metric.size or 0) == size]
            cells[device] = figure(min(values) if metrics[0].better == "higher" else max(values))
        lines.append(Headline(title, metrics[0].unit, cells))
    return lines


def _grouped(report: Report, *outcomes: str) -> list[Group]:
    groups: dict[tuple[str, str, str], list[Check]] = defaultdict(list)
    for check in report.checks:
        if check.outcome in outcomes:
            groups[check.message, check.next_step, describe_cause(check)].append(check)
    return [Group(message, next_step, checks) for (message, next_step, _), checks in groups.items()]


def failures(report: Report) -> list[Group]:
    """Groups the failed checks by their message and cause."""
    return _grouped(report, *FAILURES)


def warnings(report: Report) -> list[Group]:
    """Groups the checks by the warnings that they gave."""
    groups: dict[str, list[Check]] = defaultdict(list)
    for check in report.checks:
        for message in check.warnings:
            groups[message].append(check)
    return [Group(message, "", checks) for message, checks in groups.items()]


def not_run(report: Report) -> list[Group]:
    """Groups the checks that should have run and did not, by their reason."""
    return _grouped(report, "not_run")


def skipped(report: Report) -> list[Group]:
    """Groups the checks that do not apply here, by their reason."""
    return _grouped(report, "skipped")
