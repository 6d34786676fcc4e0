"""Peaks, limits, peers and history together: one verdict for each metric, and which checks to measure again."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ascendbench.results.model import FAILURES, Check, Judgement, Metric, Report, Symptom
from ascendbench.results.speed import noise
from ascendbench.results.speed.decision import Figure, decide
from ascendbench.results.speed.links import blame_for_links
from ascendbench.results.speed.peaks import TOO_FAST, judge_peaks, with_peaks
from ascendbench.results.speed.peers import judge_peers, peer_groups, without_doubtful_leaders
from ascendbench.results.speed.rules import Limit, PeakRule, Rule, Tolerance, matches, tolerance_of
from ascendbench.results.speed.trends import baseline_runs, judge_history
from ascendbench.results.store.history import Past
from ascendbench.results.wording import describe_judgement, is_timing_error

_TREND_RUNS = 30
_PEERS_MEASURED_AGAIN = 2
_MOST_EMPTY_REPEATS = 2  # A figure that this many repeats did not give will hardly come from another.
_TIMING_ERROR = "Trust no figure of this run. Run `ascendbench run runtime` to test the clock, and please report it."
_NEW_METHOD = "The method of this figure has changed. If the limit is older than that, derive it again."
_NEXT_STEPS = {
    "peak": "If all cards are slow, look at what they share: a power cap, heat, CANN's log level (it should be ERROR), "
    "a profiler, or a virtual machine. If one is, compare its clock, temperature and PCIe link with the others'.",
    "limit": "If the limit is right, compare the machine's set-up with that of the runs that it came from.",
    "peers": "Compare the temperatures, clocks, links and other users of the slow and the fast devices.",
    "history": "Undo what changed, or accept the step: `ascendbench history accept DIR --reason TEXT`.",
    "drift": "Look at the trend. To take today's level as the norm: `ascendbench history pin DIR --reason TEXT`.",
}


class Criteria(NamedTuple):
    """What the figures of a run are judged by."""

    limits: Sequence[Limit] = ()
    tolerances: Sequence[Tolerance] = ()
    past: Past | None = None
    once: Collection[str] = ()
    """The ids of the checks that are long loads, and never run twice."""
    peaks: Sequence[PeakRule] = ()


def _figures(report: Report, criteria: Criteria, final: Collection[str] = ()) -> list[Figure]:
    socs = [device.name for device in report.devices]
    tolerances = [rule for rule in criteria.tolerances if rule.applies_to_run(report.target, report.level, socs)]
    figures = []
    for check in report.checks:
        once = check.id in criteria.once
        for metric in check.metrics:
            is_final = (
                once
                or check.id in final
                or check.outcome in FAILURES
                or metric.repeats.count(None) >= _MOST_EMPTY_REPEATS
            )
            figures.append(Figure(check, metric, tolerance_of(tolerances, check.id, metric.name), is_final, once))
    return figures


def _judge_bound(figure: Figure, bound: float, better: str) -> Judgement:
    """Judges against `least` as if higher were better, and against `most` as if lower were."""
    figure = figure._replace(metric=replace(figure.metric, better=better))
    norm = figure.badness(bound)
    return decide("limit", figure, norm, figure.gaps_to(norm), 3 * noise.own_error(figure.metric))


def _judge_limits(
    figures: Sequence[Figure], report: Report, limits: Sequence[Limit]
) -> Iterator[tuple[Figure, Judgement]]:
    socs = {device.id: device.name for device in report.devices}
    for figure in figures:
        check, metric = figure.check, figure.metric
        for limit in limits:
            if not limit.covers(check.id, metric.name):
                continue
            if not limit.applies_to_run(report.target, report.level, [socs[id] for id in check.devices]):
                continue
            if limit.least is not None:
                yield figure, _judge_bound(figure, limit.least, "higher")
            if limit.most is not None:
                yield figure, _judge_bound(figure, limit.most, "lower")


def _is_for_a_dropped_size(rule: Rule, checks: Sequence[Check]) -> bool:
    """Says whether a rule names a size that a built-in check does not measure here.

    That is no mistake: an earlier release chose the sizes by the machine's speed.
    """
    name, bracket, _ = rule.metric.partition("[")
    sweeps = (metric for check in checks if check.kind != "user" for metric in check.metrics if metric.variant)
    return bool(bracket) and "*" not in rule.metric and any(matches(name, metric.base_name) for metric in sweeps)


def unmatched_rules(report: Report, criteria: Criteria) -> tuple[list[str], list[str]]:
    """Describes each rule whose pattern of metrics matches none of the figures of its checks.

    The first list has the mistakes. The second has the rules for a size that a built-in check does not measure here.
    """
    socs = [device.name for device in report.devices]
    mistakes, dropped = [], []
    for rule in (*criteria.limits, *criteria.tolerances, *criteria.peaks):
        checks = [check for check in report.checks if matches(rule.check, check.id)]
        names = sorted({metric.name for check in checks for metric in check.metrics})
        applies = rule.applies_to_run(report.target, report.level, socs)
        all_ran = {check.outcome for check in checks} - {"skipped"} == {"passed"}
        if not applies or not all_ran or any(matches(rule.metric, name) for name in names):
            continue
        if _is_for_a_dropped_size(rule, checks):
            dropped.append(f"{rule.check} {rule.metric}")
        elif not isinstance(rule, PeakRule) or rule.metric != "*":
            mistakes.append(f"{rule.check} has no metric {rule.metric!r}; it has {', '.join(names[:20]) or 'none'}.")
    return mistakes, dropped


def _is_near_its_peak(judgement: Judgement) -> bool:
    return judgement.judge == "peak" and judgement.verdict == "pass" and not judgement.warning


def _judged_metric(figure: Figure, judgements: list[Judgement], past: Past | None) -> Metric:
    """Combines the judgements of one figure: the worst verdict counts, and so does the largest `detectable`.

    A figure that is near its peak passes, even if another judge was inconclusive.
    """
    verdicts = [judgement.verdict for judgement in judgements]
    verdict = next((each for each in ("fail", "inconclusive", "pass") if each in verdicts), "unjudged")
    if verdict == "inconclusive" and any(map(_is_near_its_peak, judgements)):
        verdict = "pass"
    if verdict == "fail":  # It is decided, and no other judge needs it measured again.
        judgements = [replace(judgement, suspect=False) for judgement in judgements]
    known = [judgement.detectable for judgement in judgements if judgement.detectable is not None]
    detectable = max(known) if known and len(known) == len(judgements) else None
    metric = replace(figure.metric, verdict=verdict, judgements=judgements, detectable=detectable)
    if past and (metric.headline or verdict == "fail"):
        metric.trend = [run.values[figure.key] for step in baseline_runs(past, figure) for run in step][-_TREND_RUNS:]
    return metric


def _failed_if_slow(check: Check) -> Check:
    """Fails a check that has a failed figure. One that had failed already keeps its message, which matters more."""
    judged = [(metric, each) for metric in check.metrics for each in metric.judgements]
    warnings = [
        describe_judgement(metric, each) for metric, each in judged if each.warning and metric.verdict != "fail"
    ]
    check = replace(check, warnings=[*check.warnings, *warnings]) if warnings else check
    failed = [(metric, each) for metric, each in judged if each.verdict == "fail"]
    if not failed or check.outcome in FAILURES:
        return check
    symptom: Symptom = "slow"
    metric, judgement = failed[0]
    next_step = _NEXT_STEPS[judgement.judge]
    if any(is_timing_error(each) for _, each in failed):
        symptom, next_step = "too_fast", _TIMING_ERROR
    elif judgement.judge == "limit" and metric.revision > 1:
        next_step = f"{_NEW_METHOD} {next_step}"
    message = "\n".join(describe_judgement(metric, judgement) for metric, judgement in failed)
    return replace(check, outcome="failed", symptom=symptom, message=message, next_step=next_step)


def _comparable_groups(report: Report, figures: Sequence[Figure]) -> list[list[Figure]]:
    """Groups the figures that are peers. One that is above its peak was timed wrongly, so it is left out."""
    possible = [each for each in figures if not each.metric.peak or each.metric.value <= TOO_FAST * each.metric.peak]
    groups = peer_groups(possible, {device.id: device.name for device in report.devices})
    return without_doubtful_leaders(groups, report.checks)


def judge_metrics(report: Report, criteria: Criteria, final: Collection[str] = ()) -> list[Check]:
    """Gives the report's checks with their metrics judged. A check with a failed metric has failed.

    The checks whose ids are in `final` will not be measured again, so none of their figures is left a suspect.
    """
    report = with_peaks(report)
    figures = _figures(report, criteria, final)
    found: dict[int, list[Judgement]] = defaultdict(list)
    for figure, judgement in (
        *_judge_limits(figures, report, criteria.limits),
        *judge_peers(_comparable_groups(report, figures)),
        *judge_peaks(figures, report, criteria.peaks),
        *(judge_history(figures, criteria.past, report.stack) if criteria.past else ()),
    ):
        found[id(figure)].append(judgement)
    metrics = (_judged_metric(figure, found[id(figure)], criteria.past) for figure in figures)
    checks = [replace(check, metrics=[next(metrics) for _ in check.metrics]) for check in report.checks]
    return blame_for_links(list(map(_failed_if_slow, checks)), report)


def to_measure_again(report: Report) -> dict[str, list[Check]]:
    """Lists the checks of a judged report that have a suspect figure, by their id, the worst first.

    Where the peers raised the suspicion, the best of them are listed too, so that both sides meet the same load.
    """
    groups = _comparable_groups(report, _figures(report, Criteria()))
    peers = {id(figure.metric): group for group in groups for figure in group}
    chosen: dict[str, dict[str, Check]] = defaultdict(dict)
    excess: dict[str, float] = defaultdict(float)
    for check in report.checks:
        suspicions = [(metric, each) for metric in check.metrics for each in metric.judgements if each.suspect]
        for metric, judgement in suspicions:
            bar = max(judgement.tolerance, judgement.detectable or 0)
            excess[check.id] = max(excess[check.id], math.log1p(max(judgement.worse, 0)) / math.log1p(bar))
            chosen[check.id][check.label] = check
            if judgement.judge == "peers":
                best = sorted(peers[id(metric)], key=lambda each: each.badness(each.metric.value))
                chosen[check.id].update({each.check.label: each.check for each in best[:_PEERS_MEASURED_AGAIN]})
    return {name: list(chosen[name].values()) for name in sorted(excess, key=lambda name: -excess[name])}
