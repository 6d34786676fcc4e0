"""Reducing a report to runs as it is read, so that thousands fit in memory."""

import math
import re
import statistics
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from ascendbench.results import wording
from ascendbench.results.model import (
    FAILURES,
    HOST_LINK,
    MISSING,
    PRESENCE,
    Check,
    Device,
    Member,
    Method,
    Metric,
    Report,
    timestamp_of,
)
from ascendbench.results.speed import noise
from ascendbench.results.speed.decision import TEN_TIMES
from ascendbench.results.speed.peers import handicaps
from ascendbench.results.speed.steadiness import is_unsteady
from ascendbench.results.standing.runs import DAY, WHOLE_RUN, Card, Column, Failure, Findings, Result, Run
from ascendbench.results.verdicts import unmet_options

_FIRST_BELIEVED = timestamp_of("2020-01-01T00:00:00+00:00")  # A clock that has lost its battery is far behind this.
_PLACEHOLDER = re.compile(r"|n/?a|none|null|unknown|default.*|not .*|to be .*|tbd|(.)\1+|0?123456789.*", re.IGNORECASE)
_COMMON_NAME = re.compile(r"|localhost(\..*)?", re.IGNORECASE)
_MOST_CHIPS = 4
_Value = TypeVar("_Value", bound=Hashable)


def _cards(devices: Sequence[Device] | Sequence[Member], is_anonymised: bool) -> Iterator[Card]:
    counts = Counter((each.serial, each.chip) for each in devices)
    for each in devices:
        serial = (each.serial or "").strip()
        is_true = not _PLACEHOLDER.fullmatch(serial) and counts[each.serial, each.chip] == 1 and each.chip < _MOST_CHIPS
        key = f"{serial} {each.chip}" if is_true and not is_anonymised else None
        if isinstance(each, Member):
            yield Card(each.device, each.name, each.serial, key)
        elif each.name != MISSING:
            host_link = each.peaks[HOST_LINK[0]].value if HOST_LINK[0] in each.peaks else None
            yield Card(each.id, each.name, each.serial, key, each.memory_total_mb, host_link)


def _settled(metric: Metric) -> float:
    return (statistics.median_low if metric.better == "lower" else statistics.median_high)(metric.measurements)


def _failing_judges(check: Check) -> set[str]:
    judgements = (each for metric in check.metrics for each in metric.judgements)
    return {each.judge for each in judgements if each.verdict == "fail"} if check.symptom == "slow" else set()


def _loss(check: Check) -> float | None:
    failed = ([each.worse for each in metric.judgements if each.verdict == "fail"] for metric in check.metrics)
    return sum(min(math.log1p(max([0, *each])), TEN_TIMES) for each in failed) if check.symptom == "slow" else None


def _failures_of(check: Check) -> Iterator[Failure]:
    """One for each card at fault, or else one without a card."""
    named = check.cards_at_fault or (check.devices if check.id == PRESENCE else [])
    devices: Sequence[int | None] = [*named] or [None]
    for device in devices:
        yield Failure(
            check=check.id,
            title=wording.title_of(check),
            devices=check.devices,
            outcome=check.outcome,
            message=check.message.partition("\n")[0],
            cause=check.cause,
            rule=check.rule,
            symptom=check.symptom,
            device=device,
            blames=check.blames,
            cause_in_words=wording.describe_cause(check),
            next_step=check.next_step,
            repeat=check.repeat,
            judges=sorted(_failing_judges(check)),
            loss=_loss(check),
            known=check.known,
        )


def _failures(report: Report) -> list[Failure]:
    bad = (check for check in report.checks if check.outcome in FAILURES or check.outcome == "not_run")
    failures = [failure for check in bad for failure in _failures_of(check)]
    whole = Failure(check=WHOLE_RUN, title="The run", devices=[], outcome="failed", message="", repeat=report.repeat)
    if not report.complete:
        failures.append(replace(whole, outcome="not_run", message="It did not finish."))
    unmet = unmet_options(report) if report.verdict == "fail" else {}
    if unmet or (report.verdict == "fail" and all(each.known for each in failures)):
        reasons = list(unmet.values()) or report.reasons or ["its report says so"]
        failures.append(replace(whole, message=f"It failed, since {wording.listed(reasons)}.", judges=list(unmet)))
    return failures


def _part_of_host(report: Report, node: int) -> Report:
    """Gives a run on several hosts as one of them saw it. A failure that names other hosts says nothing of this one."""
    members = [member for member in report.ranks if member.node == node]
    devices = {member.rank: member.device for member in members}

    def own(check: Check) -> Check:
        blames = [devices[rank] for rank in check.blames_ranks if rank in devices]
        is_of_the_first_host = bool(check.blames) or check.suite == "health"
        if not blames if check.blames_ranks else (node and is_of_the_first_host):
            return Check(id=check.id, suite=check.suite, devices=list(devices.values()), outcome="skipped")
        if node:
            check = replace(check, devices=check.devices and list(devices.values()), metrics=[], ports=[])
        return replace(check, blames=blames) if check.blames_ranks else check

    checks, name = list(map(own, report.checks)), members[0].host
    is_shared = any(member.host == name and member.node != node for member in report.ranks)
    is_explained = any(check.fails_the_run for check in report.checks)
    has_failed = any(check.fails_the_run or check.outcome == "not_run" for check in checks) or not report.complete
    others = [Device(id=each.device, name=each.name, serial=each.serial, chip=each.chip) for each in members]
    return replace(
        report,
        host=replace(
            report.host,
            name=f"{name} (host {node})" if is_shared else name,
            settings={} if node else report.host.settings,
        ),
        verdict="fail" if has_failed or (report.verdict == "fail" and not is_explained) else "pass",
        stack={**report.stack, **members[0].stack},
        devices=others if node else report.devices,
        checks=checks,
    )


def _without_judges(report: Report, ignored: frozenset[str]) -> Report:
    """A check that only those judges failed counts as passed."""
    excused = [
        check for check in report.checks if check.symptom == "slow" and set() < _failing_judges(check) <= ignored
    ]
    if not excused:
        return report
    ids = set(map(id, excused))
    checks = [replace(each, outcome="passed", cause=None) if id(each) in ids else each for each in report.checks]
    return replace(report, checks=checks, verdict="fail" if unmet_options(report) else "pass")


def id_of(report: Report, node: int = 0) -> str:
    """Gives the id of one host's part in a run. The first release stored no ids."""
    own = report.id or f"{report.started} {report.host.name}"
    return f"{own} {node}" if node else own


class Reducer:
    """Reduces reports to runs, which share whatever they have in common."""

    def __init__(
        self, detailed: bool = False, ignored_judges: frozenset[str] = frozenset(), columns: Sequence[Column] = ()
    ) -> None:
        """`columns` are those of runs that were reduced before."""
        self.columns = list(columns)
        self._detailed, self._ignored_judges = detailed, ignored_judges
        self._numbers: dict[Hashable, int] = {
            (each.check, each.devices, each.metric, *each.method): number for number, each in enumerate(columns)
        }
        self._results: dict[Hashable, Result] = {}
        self._known: dict[Hashable, Hashable] = {}

    def _shared(self, value: _Value) -> _Value:
        return self._known.setdefault(value, value)  # type: ignore[return-value]

    def _number_of(self, check: Check, devices: tuple[int, ...], metric: Metric) -> int:
        key = (check.id, devices, metric.name, metric.unit, metric.better, metric.clock, metric.revision)
        number = self._numbers.setdefault(key, len(self.columns))
        if number == len(self.columns):
            facts = wording.title_of(check), metric.headline, metric.size, metric.peers, metric.ceiling
            self.columns.append(Column(check.id, devices, metric.name, Method.of(metric), *facts))
        return number

    def _result_of(self, check: Check, devices: tuple[int, ...], report: Report) -> Result:
        judges = frozenset(each.judge for metric in check.metrics for each in metric.judgements)
        key = (check.id, devices, check.outcome, check.kind, check.suite, check.asked_seconds, judges)
        if key not in self._results:
            # The first release stored neither kinds nor titles, and let no user's folder take the name of a suite.
            is_built_in = check.suite in report.suites and (check.kind != "user" or not check.title)
            facts = check.suite, wording.title_of(check), is_built_in, check.asked_seconds or 0, judges
            self._results[key] = Result(check.id, devices, check.outcome, *facts)
        return self._results[key]

    def _add_details(self, run: Run, report: Report) -> None:
        metrics = [metric for check in report.checks for metric in check.metrics]
        run.errors = np.array(list(map(noise.own_error, metrics)), np.float32)  # type: ignore[assignment]
        run.best_samples = {
            number: min(noise.badness(metric.better, value) for value in (metric.value, *metric.samples))
            for number, metric in zip(run.columns.tolist(), metrics, strict=True)
            if is_unsteady(metric)
        }
        run.handicaps = handicaps(report)
        run.findings = {
            check.where: self._shared(
                Findings(
                    tuple(check.facts.items()),
                    tuple(replace(each, microseconds=None) for each in check.cells),
                    check.replay,
                )
            )
            for check in report.checks
            if check.facts or check.cells or check.replay
        }
        own_memory = (each for each in report.devices if not each.memory_is_hosts)
        run.free_mb = {each.id: each.memory_free_mb for each in own_memory if each.memory_free_mb is not None}
        ports = (port for check in report.checks for port in check.ports)
        run.ports = [replace(port, address=None) if report.anonymised else port for port in ports]  # it is a stand-in

    def _run_of(self, report: Report, run_id: str) -> Run:
        at_fault = {id for check in report.checks if not check.known for id in check.cards_at_fault}
        results, columns, values, is_good = [], [], [], []
        for check in report.checks:
            devices = tuple(check.devices)
            results.append(self._result_of(check, devices, report))
            for metric in check.metrics:
                columns.append(self._number_of(check, devices, metric))
                values.append(_settled(metric) if metric.repeats else metric.value)
                is_good.append(report.complete and check.outcome == "passed" and at_fault.isdisjoint(devices))
        cards, when = self._shared(tuple(_cards(report.devices, report.anonymised))), timestamp_of(report.started)
        options = {"--strict": report.strict, "--require-judged": report.require_judged, "[require]": report.required}
        run = Run(
            id=run_id,
            has_own_id=bool(report.id),
            host=report.host.name,
            started=report.started,
            time=when,
            is_dated=_FIRST_BELIEVED < when < time.time() + DAY,
            has_own_name=not report.anonymised and not _COMMON_NAME.fullmatch(report.host.name),
            duration=report.duration,
            target=report.target,
            ran_on_the_host=all(device.memory_is_hosts for device in report.devices),
            emulated=report.emulated,
            emulation=report.emulation,
            level=report.level,
            versions=report.versions,
            host_settings=self._shared(tuple(report.host.settings.items())),
            release=self._shared((report.stack.get("ascendbench"), tuple(report.suites.items()))),
            suites=self._shared(frozenset(report.suites)),
            world=self._shared(tuple(member.serial or member.host for member in report.ranks)),
            complete=report.complete,
            passed=report.verdict == "pass" and report.complete,
            options=frozenset(name for name, is_given in options.items() if is_given),
            selection=report.selection,
            partial_suites=report.partial_suites,
            required=report.required,
            known=report.known,
            sampled=self._shared(frozenset(report.sampled)),
            named_devices=report.named_devices,
            cards=cards,
            results=self._shared(tuple(results)) if report.verdict == "pass" else tuple(results),
            failures=_failures(report),
            warnings=[f"Device {each.id}: {text}" for each in report.devices for text in each.conditions],
            columns=np.array(columns, np.int32),
            values=np.array(values, float),
            is_good=np.array(is_good, bool),
        )
        run.passed = run.passed and all(each.known for each in run.failures)
        if self._detailed:
            self._add_details(run, report)
        return run

    def runs_of(self, report: Report) -> list[Run]:
        """Gives a run for each host that took part."""
        report = _without_judges(report, self._ignored_judges) if self._ignored_judges else report
        nodes = sorted({member.node for member in report.ranks})
        parts = [_part_of_host(report, node) for node in nodes] if nodes[1:] else [report]
        return [self._run_of(part, id_of(report, node)) for node, part in enumerate(parts)]
