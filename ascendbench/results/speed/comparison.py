"""Runs before a change against runs after it."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ascendbench.errors import InputError
from ascendbench.results.model import (
    EMULATED_NOTICE,
    MISSING,
    Cause,
    Check,
    Metric,
    Report,
    Verdict,
    counted,
    stack_changes,
)
from ascendbench.results.speed import noise
from ascendbench.results.speed.decision import TEN_TIMES, bar_of
from ascendbench.results.speed.rules import Tolerance, tolerance_of
from ascendbench.results.store.history import Method
from ascendbench.results.store.migration import with_new_fields
from ascendbench.results.wording import describe_cause, figure, percent, speed_change

_MEMORY_SHARE = 0.01  # of the device's whole
_ORDER = ("fail", "inconclusive", "pass")
_Where = tuple[str, tuple[int, ...]]
_Side = dict[_Where, list[Check]]


class Change(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One finding of a comparison. `devices` says where the check ran, and blames no card."""

    check: str
    verdict: Verdict
    kind: Literal["run", "outcome", "fact", "memory", "speed"]
    devices: list[int] = []
    message: str
    cause: Cause | None = None
    """Where the check failed in a candidate run: that run's cause. The next three fields come with it."""
    cause_in_words: str = ""
    next_step: str = ""
    repeat: str = ""
    metric: str = ""
    speed: float | None = None
    """The candidate's over the baseline's: under 1 is worse."""
    slower: bool = False
    """Whether it is worse than its tolerance allows, even if noise may explain that."""
    interval: tuple[float, float] | None = None
    detectable: float | None = None


class Comparison(msgspec.Struct, kw_only=True):
    """What `compare` found. `baseline` and `candidate` name the runs, and `stack` lists the versions that changed."""

    notice: str | None
    verdict: Verdict
    baseline: list[str]
    candidate: list[str]
    stack: list[str]
    filters: list[str] = []
    """The filters that left checks out of some of the runs."""
    changes: list[Change]
    """The worst first. Every figure has one, changed or not."""


def _require_alike(reports: Sequence[Report]) -> None:
    if len({report.emulated for report in reports}) > 1:
        raise InputError("some of these runs are emulated and some are not, and the two cannot be compared")
    # A run that found no device fits any SoC, and so does a run on some of the cards of a mixed host.
    socs = {frozenset(device.name for device in report.devices) - {MISSING} for report in reports}
    widest = [names for names in socs if not any(names < other for other in socs)]
    kinds = {
        "targets": {report.target for report in reports},
        "SoCs": {" with ".join(sorted(names)) for names in widest},
        "levels": {report.level for report in reports},
    }
    for what, found in kinds.items():
        if len(found) > 1:
            raise InputError(f"these runs are of different {what}: {', '.join(sorted(found))}; give runs of one kind")


def _by_check(reports: Sequence[Report]) -> _Side:
    found = defaultdict(list)
    for report in reports:
        for check in report.checks:
            found[check.id, tuple(check.devices)].append(check)
    return dict(found)


class _Coverage:
    """Tells a check that has gone from one that a filter left out."""

    def __init__(self, reports: Sequence[Report]) -> None:
        self._runs = [(report.selection, set(_by_check([report]))) for report in reports]

    def filters_that_ran(self, where: _Where) -> set[str | None]:
        return {selection for selection, checks in self._runs if where in checks}

    def should_have_run(self, where: _Where, other: "_Coverage") -> bool:
        """Whether a run lacks the check although it had no filter, or one that let the check run on the other side."""
        telling = {None, *other.filters_that_ran(where)}
        return any(selection in telling and where not in checks for selection, checks in self._runs)


def _outcome_change(where: _Where, old: Sequence[Check], new: Sequence[Check], vanished: bool) -> Change | None:
    was = {check.outcome for check in old}
    change = Change(check=where[0], devices=list(where[1]), kind="outcome", verdict="fail", message="")
    broken = [check for check in new if check.outcome not in ("passed", "skipped")]
    skipped = [check for check in new if check.outcome == "skipped"]
    if broken:
        check = broken[0]
        change = replace(change, cause=check.cause, cause_in_words=describe_cause(check))
        change = replace(change, next_step=check.next_step, repeat=check.repeat)
        outcome = check.outcome.replace("_", " ")
        if check.outcome in was:
            return replace(change, verdict="inconclusive", message=f"It is {outcome} on both sides: {check.message}")
        return replace(change, message=f"Newly {outcome}: {check.message}")
    if "passed" in was and vanished:
        return replace(change, message="It has vanished.")
    if "passed" in was and skipped and "skipped" not in was:
        return replace(change, message=f"Newly skipped: {skipped[0].message}")
    if "passed" not in was and any(check.outcome == "passed" for check in new):
        return replace(change, verdict="pass", message="It now passes." if old else "It is new.")
    return None


def _fact_changes(where: _Where, old: Sequence[Check], new: Sequence[Check]) -> Iterator[Change]:
    for name, value in dict.fromkeys(fact for check in new for fact in check.facts.items()):
        known = [check.facts[name] for check in old if name in check.facts]
        if known and value not in known:
            message = f"{name} was {known[-1]!r}, and is {value!r}."
            yield Change(check=where[0], devices=list(where[1]), kind="fact", verdict="fail", message=message)
    passed = [check for check in new if check.outcome == "passed"]
    always_found = [name for name in old[-1].facts if all(name in check.facts for check in old)] if old else []
    for name in always_found if passed else []:
        if not any(name in check.facts for check in passed):
            message = f"{name} was {old[-1].facts[name]!r}, and is no longer found."
            yield Change(check=where[0], devices=list(where[1]), kind="fact", verdict="inconclusive", message=message)


def _filters(reports: Sequence[Report]) -> list[str]:
    return list(dict.fromkeys(report.selection for report in reports if report.selection))


def _left_out(side: str, reports: Sequence[Report], count: int) -> Change:
    filters = "; ".join(_filters(reports))
    message = f"{counted(count, 'check')} could not be compared, because of the {side}'s filter: {filters}"
    return Change(check="run", kind="run", verdict="inconclusive", message=message)


def _behaviour(
    baseline: Sequence[Report], candidate: Sequence[Report], before: _Side, after: _Side
) -> Iterator[Change]:
    old_runs, new_runs = _Coverage(baseline), _Coverage(candidate)
    only_before = only_after = 0
    for where in {**before, **after}:
        old, new = before.get(where, []), after.get(where, [])
        vanished = new_runs.should_have_run(where, old_runs)
        change = _outcome_change(where, old, new, vanished)
        if not new and not vanished:
            only_before += 1
        elif not old and not old_runs.should_have_run(where, new_runs) and (not change or change.verdict == "pass"):
            only_after += 1
        elif change:
            yield change
        yield from _fact_changes(where, old, new)
    if only_before:
        yield _left_out("candidate", candidate, only_before)
    if only_after:
        yield _left_out("baseline", baseline, only_after)


def _free_memory(reports: Sequence[Report], id: int) -> list[int]:
    devices = (device for report in reports for device in report.devices if device.id == id)
    return [device.memory_free_mb for device in devices if device.memory_free_mb is not None]


def _memory(baseline: Sequence[Report], candidate: Sequence[Report]) -> Iterator[Change]:
    for device in candidate[-1].devices:
        old, new = _free_memory(baseline, device.id), _free_memory(candidate, device.id)
        if old and new and not device.memory_is_hosts:
            was, now = statistics.median(old), statistics.median(new)
            if abs(was - now) > _MEMORY_SHARE * (device.memory_total_mb or was):
                message = f"{now:,.0f} MiB are free at the start, and {was:,.0f} were."
                verdict: Verdict = "fail" if now < was else "pass"
                yield Change(check="free memory", devices=[device.id], kind="memory", verdict=verdict, message=message)


class _Pair(NamedTuple):
    """One figure on both sides."""

    where: _Where
    metric: Metric
    evidence: noise.Evidence


def _by_name(checks: Sequence[Check]) -> dict[str, list[Metric]]:
    found = defaultdict(list)
    for check in checks:
        for metric in check.metrics:
            found[metric.name].append(metric)
    return found


def _pair(where: _Where, olds: Sequence[Metric], news: Sequence[Metric]) -> _Pair | None:
    """None if the two sides took the figure in different ways."""
    metric = news[-1]
    method = Method.of(metric)
    runs = [
        [noise.badness(metric.better, each.value) for each in side if method.fits(Method.of(each))]
        for side in (news, olds)
    ]
    if not runs[-1]:
        return None
    error = max(noise.own_error(olds[-1]), noise.own_error(metric))
    return _Pair(where, metric, noise.Evidence(runs, noise.middle(runs[0]), len(runs[0]), error, noise.pool_of(metric)))


def _speed_change(pair: _Pair, least: float, tolerance: float) -> Change:
    (id, devices), metric, evidence = pair
    norm, allowed = noise.middle(evidence.runs[-1]), math.log1p(tolerance)
    gap = max(-noise.NO_RATIO, min(noise.NO_RATIO, evidence.candidate - norm))
    verdict: Verdict = "inconclusive"
    if gap > bar_of(tolerance, min(least, TEN_TIMES)):
        verdict = "fail"
    elif least <= allowed or gap + least <= allowed:  # Noise cannot hide a change beyond the tolerance.
        verdict = "pass"
    was, now = (figure(noise.value_of(metric.better, value)) for value in (norm, evidence.candidate))
    detectable = noise.as_fraction(least)
    return Change(
        check=id,
        devices=list(devices),
        kind="speed",
        verdict=verdict,
        message=f"{metric.name} went from {was} to {now} {metric.unit}: {speed_change(math.exp(-gap))}. "
        f"The least change that could be seen is {percent(detectable)}.",
        metric=metric.name,
        speed=math.exp(-gap),
        slower=gap > allowed,
        interval=None if detectable is None else (math.exp(-gap - least), math.exp(-gap + least)),
        detectable=detectable,
    )


def _speed(before: _Side, after: _Side, tolerances: Sequence[Tolerance]) -> Iterator[Change]:
    pairs = []
    for where, old_checks in before.items():
        new_checks = after.get(where, [])
        new = _by_name(new_checks)
        for name, olds in _by_name(old_checks).items():
            pair = _pair(where, olds, new[name]) if name in new else None
            if pair:
                pairs.append(pair)
            elif any(check.outcome == "passed" for check in new_checks):
                message = f"{name} is {'now measured in another way' if name in new else 'no longer measured'}."
                yield Change(
                    check=where[0], devices=list(where[1]), kind="speed", verdict="inconclusive", message=message
                )
    leasts = noise.least_changes([pair.evidence for pair in pairs], remeasures=False)
    for pair, least in zip(pairs, leasts, strict=True):
        yield _speed_change(pair, least, tolerance_of(tolerances, pair.where[0], pair.metric.name))


def compare(
    baseline: Sequence[Report], candidate: Sequence[Report], tolerances: Sequence[Tolerance] = ()
) -> Comparison:
    """Holds the runs after a change against the runs before it. Each side is given oldest first.

    Raises `InputError` if a side is empty, or if the runs differ in target, SoC or level.
    """
    if not baseline or not candidate:
        raise InputError("a comparison needs at least one run on each side")
    baseline, candidate = list(map(with_new_fields, baseline)), list(map(with_new_fields, candidate))
    _require_alike([*baseline, *candidate])
    before, after, last = _by_check(baseline), _by_check(candidate), candidate[-1]
    socs = [device.name for device in last.devices]
    rules = [rule for rule in tolerances if rule.applies_to_run(last.target, last.level, socs)]
    changes = [
        *_behaviour(baseline, candidate, before, after),
        *_memory(baseline, candidate),
        *_speed(before, after, rules),
    ]
    if not all(report.complete for report in candidate):
        changes.append(Change(check="run", kind="run", verdict="fail", message="A candidate run is incomplete."))
    if not any(check.outcome == "passed" for where in before.keys() & after.keys() for check in before[where]):
        message = "The two sides have no check in common that passed before."
        changes.append(Change(check="run", kind="run", verdict="inconclusive", message=message))
    changes.sort(key=lambda change: (_ORDER.index(change.verdict), change.speed or 0))
    return Comparison(
        notice=EMULATED_NOTICE if last.emulated else None,
        verdict=changes[0].verdict if changes else "pass",
        baseline=list(map(_name_of, baseline)),
        candidate=list(map(_name_of, candidate)),
        stack=stack_changes(baseline[-1].stack, last.stack),
        filters=_filters([*baseline, *candidate]),
        changes=changes,
    )


def _name_of(report: Report) -> str:
    return f"{report.host.name} {report.started}"


def comparison_headline(comparison: Comparison) -> str:
    """Gives the verdict and the counts in one line."""
    worse = sum(change.verdict == "fail" for change in comparison.changes)
    unclear = [change for change in comparison.changes if change.verdict == "inconclusive"]
    slower = sum(change.slower for change in unclear)
    text = f"{comparison.verdict.upper()}: {worse} worse, {len(unclear)} inconclusive"
    return text + (f" ({slower} slower, but noise may explain it)" if slower else "")
