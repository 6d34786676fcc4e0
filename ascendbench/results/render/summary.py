"""What the terminal summary and the HTML page both say about a report."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ascendbench.results.model import FAILURES, Check, Device, Metric, Report, counted, name_devices
from ascendbench.results.wording import describe_judgement, figure


class Cell(NamedTuple):
    state: str
    """pass, fail, not_run or none."""
    text: str


class Headline(NamedTuple):
    title: str
    unit: str
    cells: dict[int, str]


class Group(NamedTuple):
    """Checks that ended for the same reason."""

    message: str
    next_step: str
    checks: list[Check]

    @property
    def where(self) -> str:
        ids = sorted({device for check in self.checks for device in check.devices})
        return f" on {name_devices(ids)}" if ids else ""

    @property
    def subject(self) -> str:
        first, *others = dict.fromkeys(check.id for check in self.checks)
        if len(self.checks) == 1:
            return self.checks[0].label
        return first + (f" and {counted(len(others), 'other check')}" if others else "") + self.where


def suspects(report: Report) -> list[str]:
    """Figures that look bad, and that measuring again neither confirmed nor cleared."""
    return [
        f"{check.label}: {describe_judgement(metric, judgement)}"
        for check in report.checks
        for metric in check.metrics
        for judgement in metric.judgements
        if judgement.suspect
    ]


def describe_device(device: Device) -> str:
    identity = ", ".join(filter(None, [device.name, device.serial, device.bus_id]))
    return " ".join(filter(None, [f"device {device.id} ({identity}).", device.note, *device.conditions]))


def counts_line(report: Report) -> str:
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
    """The suites, and a row of cells for each device. Checks on several devices have a row of their own."""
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
    """Each at the largest size that all devices ran. A link counts for its sender, and the worst of a device's
    figures is shown, so that one slow link is not hidden."""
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
    groups: dict[tuple[str, str], list[Check]] = defaultdict(list)
    for check in report.checks:
        if check.outcome in outcomes:
            groups[check.message, check.next_step].append(check)
    return [Group(*key, checks) for key, checks in groups.items()]


def failures(report: Report) -> list[Group]:
    return _grouped(report, *FAILURES)


def warnings(report: Report) -> list[Group]:
    groups: dict[str, list[Check]] = defaultdict(list)
    for check in report.checks:
        for message in check.warnings:
            groups[message].append(check)
    return [Group(message, "", checks) for message, checks in groups.items()]


def not_run(report: Report) -> list[Group]:
    return _grouped(report, "not_run")


def skipped(report: Report) -> list[Group]:
    return _grouped(report, "skipped")
