"""Runs before a change against runs after it."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from ascendbench.errors import InputError
from ascendbench.results.model import EMULATED_NOTICE, Check, Metric, Report, Verdict, stack_changes
from ascendbench.results.speed import noise
from ascendbench.results.speed.decision import bar_of
from ascendbench.results.speed.rules import Tolerance, tolerance_of
from ascendbench.results.wording import figure, how_much, percent

_MEMORY_SHARE = 0.01  # of the device's whole
_Where = tuple[str, tuple[int, ...]]
_ORDER = ("fail", "inconclusive", "pass")


class Change(msgspec.Struct, kw_only=True, omit_defaults=True):
    check: str
    verdict: Verdict
    kind: Literal["run", "outcome", "fact", "memory", "speed"]
    devices: list[int] = []
    message: str
    metric: str = ""
    speed: float | None = None
    """The candidate's over the baseline's: under 1 is worse."""
    interval: tuple[float, float] | None = None
    detectable: float | None = None


class Comparison(msgspec.Struct, kw_only=True):
    notice: str | None
    verdict: Verdict
    baseline: list[str]
    candidate: list[str]
    stack: list[str]
    changes: list[Change]
    """The worst first. Every figure has one, changed or not."""


def _by_check(reports: Sequence[Report]) -> dict[_Where, list[Check]]:
    found = defaultdict(list)
    for report in reports:
        for check in report.checks:
            found[check.id, tuple(check.devices)].append(check)
    return dict(found)


def _outcome_change(before: Sequence[Check], after: Sequence[Check], runs: int) -> tuple[Verdict, str] | None:
    was = {check.outcome for check in before}
    if broken := next((check for check in after if check.outcome not in ("passed", "skipped")), None):
        if broken.outcome in was:
            return "inconclusive", f"It is {broken.outcome} on both sides: {broken.message}"
        return "fail", f"Newly {broken.outcome.replace('_', ' ')}: {broken.message}"
    if "passed" in was and len(after) < runs:
        return "fail", "It has vanished."
    if "passed" in was and (skipped := next((check for check in after if check.outcome == "skipped"), None)):
        return None if "skipped" in was else ("fail", f"Newly skipped: {skipped.message}")
    if "passed" not in was and any(check.outcome == "passed" for check in after):
        return "pass", "It now passes." if before else "It is new."
    return None


def _behaviour(before: dict[_Where, list[Check]], after: dict[_Where, list[Check]], runs: int) -> Iterator[Change]:
    for where in {**before, **after}:
        (id, devices), old, new = where, before.get(where, []), after.get(where, [])
        if change := _outcome_change(old, new, runs):
            yield Change(check=id, devices=list(devices), kind="outcome", verdict=change[0], message=change[1])
        for name, value in {(name, value): None for check in new for name, value in check.facts.items()}:
            if (known := [check.facts[name] for check in old if name in check.facts]) and value not in known:
                message = f"{name} was {known[-1]!r}, and is {value!r}."
                yield Change(check=id, devices=list(devices), kind="fact", verdict="fail", message=message)


def _memory(baseline: Sequence[Report], candidate: Sequence[Report]) -> Iterator[Change]:
    def free(reports: Sequence[Report], id: int) -> list[int]:
        return [each.memory_free_mb for r in reports for each in r.devices if each.id == id and each.memory_free_mb]

    for device in candidate[-1].devices if candidate[-1].target != "cpu" else ():  # the host's comes and goes
        if (old := free(baseline, device.id)) and (new := free(candidate, device.id)):
            was, now = statistics.median(old), statistics.median(new)
            if abs(was - now) > _MEMORY_SHARE * (device.memory_total_mb or was):
                message = f"{now:,.0f} MiB are free at the start, and {was:,.0f} were."
                verdict: Verdict = "fail" if now < was else "pass"
                yield Change(check="free memory", devices=[device.id], kind="memory", verdict=verdict, message=message)


def _by_name(checks: Sequence[Check]) -> dict[str, list[Metric]]:
    found = defaultdict(list)
    for metric in (metric for check in checks for metric in check.metrics if metric.value > 0):
        found[metric.name].append(metric)
    return found


def _speed(
    before: dict[_Where, list[Check]], after: dict[_Where, list[Check]], tolerances: Sequence[Tolerance]
) -> Iterator[Change]:
    subjects, evidence = [], []
    for where in before:
        id, devices = where[0], list(where[1])
        new = _by_name(after.get(where, []))
        for name, olds in _by_name(before[where]).items():
            metric = olds[-1]
            if news := [each for each in new.get(name, []) if (each.unit, each.better) == (metric.unit, metric.better)]:
                runs = [[noise.badness(metric, each.value) for each in side] for side in (news, olds)]
                error = max(map(noise.own_error, (metric, news[-1])))
                evidence.append(
                    noise.Evidence(runs, statistics.median(runs[0]), len(news), error, noise.pool_of(metric))
                )
                subjects.append((id, devices, metric))
            elif any(check.outcome == "passed" for check in after.get(where, [])):
                message = f"{name} is no longer measured."
                yield Change(check=id, devices=devices, kind="speed", verdict="inconclusive", message=message)
    leasts = noise.least_changes(evidence, remeasures=False)
    for (id, devices, metric), each, least in zip(subjects, evidence, leasts, strict=True):
        tolerance, norm = tolerance_of(tolerances, id, metric.name), statistics.median(each.runs[-1])
        gap, seen = max(-50, min(50, each.candidate - norm)), noise.as_fraction(least)
        is_clear = least <= math.log1p(tolerance) or gap + least <= math.log1p(tolerance)
        was, now = (figure(noise.value_of(metric, value)) for value in (norm, each.candidate))
        yield Change(
            check=id,
            devices=devices,
            kind="speed",
            verdict="fail" if gap > bar_of(tolerance, least) else "pass" if is_clear else "inconclusive",
            message=f"{metric.name} went from {was} to {now} {metric.unit}: {how_much(math.expm1(gap))}. "
            f"The least change that could be seen is {percent(seen)}.",
            metric=metric.name,
            speed=math.exp(-gap),
            interval=None if seen is None else (math.exp(-gap - least), math.exp(-gap + least)),
            detectable=seen,
        )


def compare(
    baseline: Sequence[Report], candidate: Sequence[Report], tolerances: Sequence[Tolerance] = ()
) -> Comparison:
    everything = [*baseline, *candidate]
    if len({report.emulated for report in everything}) > 1:
        raise InputError("some of these runs are emulated and some are not, and the two cannot be compared")
    if len(levels := {report.level for report in everything}) > 1:
        raise InputError(f"these runs are of different levels: {', '.join(sorted(levels))}")
    before, after, last = _by_check(baseline), _by_check(candidate), candidate[-1]
    socs = [device.name for device in last.devices]
    rules = [rule for rule in tolerances if rule.applies_to_run(last.target, last.level, socs)]
    changes = [*_behaviour(before, after, len(candidate)), *_memory(baseline, candidate), *_speed(before, after, rules)]
    if not all(report.complete for report in candidate):
        changes.append(Change(check="run", kind="run", verdict="fail", message="A candidate run is incomplete."))
    if not any(check.outcome == "passed" for where in before.keys() & after.keys() for check in before[where]):
        message = "The two sides have no check in common that passed before."
        changes.append(Change(check="run", kind="run", verdict="inconclusive", message=message))
    changes.sort(key=lambda change: (_ORDER.index(change.verdict), change.speed or 0))
    return Comparison(
        notice=EMULATED_NOTICE if last.emulated else None,
        verdict=changes[0].verdict if changes else "pass",
        baseline=[f"{report.host.name} {report.started}" for report in baseline],
        candidate=[f"{report.host.name} {report.started}" for report in candidate],
        stack=stack_changes(baseline[-1].stack, last.stack),
        changes=changes,
    )
