"""Limits, peers and history together: one verdict for each metric, and which checks to measure again."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ascendbench.results.model import Check, Judgement, Metric, Report
from ascendbench.results.speed import noise
from ascendbench.results.speed.decision import Figure, decide
from ascendbench.results.speed.peers import judge_peers, peer_groups
from ascendbench.results.speed.rules import Limit, Tolerance, matches, tolerance_of
from ascendbench.results.speed.trends import baseline_runs, judge_history
from ascendbench.results.store.history import Past
from ascendbench.results.verdicts import blaming_ranks
from ascendbench.results.wording import describe_judgement

_TREND_RUNS = 30
_PEERS_BESIDE = 2
_NEXT_STEPS = {
    "limit": "If the limit is right, compare the machine's set-up with that of the runs that it came from.",
    "peers": "Look at the card's temperature, clock, PCIe link and other users; then move it to another slot.",
    "history": "Undo what changed, or accept the step: `ascendbench history accept DIR --reason TEXT`.",
    "drift": "Look at the trend. To take today's level as the norm: `ascendbench history pin DIR --reason TEXT`.",
}


class Criteria(NamedTuple):
    limits: Sequence[Limit] = ()
    tolerances: Sequence[Tolerance] = ()
    past: Past | None = None


def _figures(report: Report, criteria: Criteria) -> list[Figure]:
    socs = [device.name for device in report.devices]
    tolerances = [rule for rule in criteria.tolerances if rule.applies_to_run(report.target, report.level, socs)]
    return [
        Figure(check, metric, tolerance_of(tolerances, check.id, metric.name))
        for check in report.checks
        for metric in check.metrics
    ]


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
            logs = [math.log(max(value, 1e-300)) for value in (metric.value, *metric.repeats) if value is not None]
            for bound, sign in ((limit.least, -1), (limit.most, 1)):
                if bound:
                    gaps, error = [sign * (log - math.log(bound)) for log in logs], 3 * noise.own_error(metric)
                    judgement = decide("limit", bound, gaps, error, figure.tolerance, bar=0)
                    yield figure, replace(judgement, verdict="pass") if gaps[0] < -error else judgement


def unmatched(report: Report, criteria: Criteria) -> list[str]:
    """Patterns of metrics that match none of the figures of their checks."""
    socs, found = [device.name for device in report.devices], []
    for rule in (*criteria.limits, *criteria.tolerances):
        checks = [check for check in report.checks if matches(rule.check, check.id)]
        names = sorted({metric.name for check in checks for metric in check.metrics})
        applies = rule.applies_to_run(report.target, report.level, socs)
        all_ran = {check.outcome for check in checks} - {"skipped"} == {"passed"}
        if applies and all_ran and not any(matches(rule.metric, name) for name in names):
            found.append(f"{rule.check} has no metric {rule.metric!r}; it has {', '.join(names[:20]) or 'none'}.")
    return found


def _settled(figure: Figure, judgements: list[Judgement], past: Past | None) -> Metric:
    verdicts = [judgement.verdict for judgement in judgements]
    verdict = next((each for each in ("fail", "inconclusive", "pass") if each in verdicts), "unjudged")
    seen = [judgement.detectable for judgement in judgements]
    detectable = None if None in seen else max(filter(None, seen), default=0.0 if seen else None)
    metric = replace(figure.metric, verdict=verdict, judgements=judgements, detectable=detectable)
    if past and (metric.headline or verdict == "fail"):
        metric.trend = [run.values[figure.key] for step in baseline_runs(past, figure) for run in step][-_TREND_RUNS:]
    return metric


def _with_failures(check: Check) -> Check:
    failed = [(metric, each) for metric in check.metrics for each in metric.judgements if each.verdict == "fail"]
    if not failed:
        return check
    by_stack = all(judgement.stack_changes for _, judgement in failed)
    return replace(
        check,
        outcome="failed",
        message="\n".join(describe_judgement(*pair) for pair in failed),
        next_step=_NEXT_STEPS[failed[0][1].judge],
        implicates=len(check.devices) == 1 and not by_stack,
    )


def _blame_for_links(checks: list[Check], report: Report) -> list[Check]:
    """A card is named if it has several partners, all its links to them are slow, and no other link is."""
    slow: dict[str, set[frozenset[int]]] = defaultdict(set)
    sound: dict[str, set[frozenset[int]]] = defaultdict(set)
    for check in checks:
        for metric in check.metrics:
            if metric.link:
                ends = metric.link if report.ranks else [check.devices[end % len(check.devices)] for end in metric.link]
                (slow if metric.verdict == "fail" else sound)[check.id].add(frozenset(ends))
    blamed = []
    for check in checks:
        links = slow[check.id] if check.outcome == "failed" else set()
        common = frozenset.intersection(*links) if len(links) > 1 else frozenset()
        named = [end for end in common if not any(end in link for link in sound[check.id] - links)]
        if named and report.ranks:
            check = blaming_ranks(check, named, report.ranks)
        elif named:
            check = replace(check, blames=named)
        blamed.append(check)
    return blamed


def judge_metrics(report: Report, criteria: Criteria) -> list[Check]:
    """The report's checks, with their metrics judged. One that has a failed metric has failed."""
    figures = _figures(report, criteria)
    positive = [figure for figure in figures if figure.metric.value > 0]
    found: dict[int, list[Judgement]] = defaultdict(list)
    for figure, judgement in (
        *_judge_limits(figures, report, criteria.limits),
        *judge_peers(peer_groups(positive, {device.id: device.name for device in report.devices})),
        *(judge_history(positive, criteria.past, report.stack) if criteria.past else ()),
    ):
        found[id(figure)].append(judgement)
    settled = iter([_settled(figure, found[id(figure)], criteria.past) for figure in figures])
    checks = [replace(check, metrics=[next(settled) for _ in check.metrics]) for check in report.checks]
    return _blame_for_links(list(map(_with_failures, checks)), report)


def to_measure_again(report: Report) -> dict[str, list[Check]]:
    """By check id, the worst first: the suspects of a judged report, and beside each the best of its peers."""
    groups = peer_groups(_figures(report, Criteria()), {device.id: device.name for device in report.devices})
    peers = {id(figure.metric): group for group in groups for figure in group}
    chosen: dict[str, dict[int, Check]] = defaultdict(dict)
    excess: dict[str, float] = defaultdict(float)
    for check in report.checks:
        for metric in check.metrics:
            for judgement in metric.judgements:
                if judgement.suspect:
                    bar = max(judgement.tolerance, judgement.detectable or 0)
                    excess[check.id] = max(excess[check.id], math.log1p(judgement.worse) / math.log1p(bar))
                    beside = [each for each in peers.get(id(metric), []) if each.metric.value > 0]
                    best = sorted(beside, key=lambda each: noise.badness(each.metric, each.metric.value))
                    again = [check, *(each.check for each in best[:_PEERS_BESIDE] if judgement.judge == "peers")]
                    chosen[check.id].update({id(each): each for each in again})
    return {name: list(chosen[name].values()) for name in sorted(excess, key=lambda name: -excess[name])}
