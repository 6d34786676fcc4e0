"""Limits, peers and history together: one verdict for each metric, and which checks to measure again."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ascendbench.results.model import FAILURES, Check, Judgement, Metric, Report
from ascendbench.results.speed import noise
from ascendbench.results.speed.decision import Figure, decide
from ascendbench.results.speed.links import blame_for_links
from ascendbench.results.speed.peers import judge_peers, peer_groups, without_doubtful_leaders
from ascendbench.results.speed.rules import Limit, Tolerance, matches, tolerance_of
from ascendbench.results.speed.trends import baseline_runs, judge_history
from ascendbench.results.store.history import Past
from ascendbench.results.wording import describe_judgement

_TREND_RUNS = 30
_PEERS_BESIDE = 2
_MOST_EMPTY_REPEATS = 2  # A figure that this many repeats did not give will hardly come from another.
_NEXT_STEPS = {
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


def unmatched(report: Report, criteria: Criteria) -> list[str]:
    """Describes each rule whose pattern of metrics matches none of the figures of its checks."""
    socs = [device.name for device in report.devices]
    found = []
    for rule in (*criteria.limits, *criteria.tolerances):
        checks = [check for check in report.checks if matches(rule.check, check.id)]
        names = sorted({metric.name for check in checks for metric in check.metrics})
        applies = rule.applies_to_run(report.target, report.level, socs)
        all_ran = {check.outcome for check in checks} - {"skipped"} == {"passed"}
        if applies and all_ran and not any(matches(rule.metric, name) for name in names):
            found.append(f"{rule.check} has no metric {rule.metric!r}; it has {', '.join(names[:20]) or 'none'}.")
    return found


def _judged_metric(figure: Figure, judgements: list[Judgement], past: Past | None) -> Metric:
    """The worst verdict counts, and so does the judge that sees least."""
    verdicts = [judgement.verdict for judgement in judgements]
    verdict = next((each for each in ("fail", "inconclusive", "pass") if each in verdicts), "unjudged")
    if verdict == "fail":  # It is decided, and no other judge needs it measured again.
        judgements = [replace(judgement, suspect=False) for judgement in judgements]
    known = [judgement.detectable for judgement in judgements if judgement.detectable is not None]
    detectable = max(known) if known and len(known) == len(judgements) else None
    metric = replace(figure.metric, verdict=verdict, judgements=judgements, detectable=detectable)
    if past and (metric.headline or verdict == "fail"):
        metric.trend = [run.values[figure.key] for step in baseline_runs(past, figure) for run in step][-_TREND_RUNS:]
    return metric


def _failed_if_slow(check: Check) -> Check:
    """A check that failed by itself keeps its own message: a wrong result matters more than a slow one."""
    failed = [(metric, each) for metric in check.metrics for each in metric.judgements if each.verdict == "fail"]
    if not failed or check.outcome in FAILURES:
        return check
    return replace(
        check,
        outcome="failed",
        symptom="slow",
        message="\n".join(describe_judgement(metric, judgement) for metric, judgement in failed),
        next_step=_NEXT_STEPS[failed[0][1].judge],
    )


def _peers(report: Report, figures: Sequence[Figure]) -> list[list[Figure]]:
    groups = peer_groups(figures, {device.id: device.name for device in report.devices})
    return without_doubtful_leaders(groups, report.checks)


def judge_metrics(report: Report, criteria: Criteria, final: Collection[str] = ()) -> list[Check]:
    """Gives the report's checks with their metrics judged. A check with a failed metric has failed.

    The checks whose ids are in `final` will not be measured again, so none of their figures is left a suspect.
    """
    figures = _figures(report, criteria, final)
    found: dict[int, list[Judgement]] = defaultdict(list)
    for figure, judgement in (
        *_judge_limits(figures, report, criteria.limits),
        *judge_peers(_peers(report, figures)),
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
    groups = _peers(report, _figures(report, Criteria()))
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
                chosen[check.id].update({each.check.label: each.check for each in best[:_PEERS_BESIDE]})
    return {name: list(chosen[name].values()) for name in sorted(excess, key=lambda name: -excess[name])}
