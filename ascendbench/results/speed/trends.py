"""Figures against the machine's earlier runs: the latest ones, and the pinned ones."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

from ascendbench.results.model import Judgement, stack_changes
from ascendbench.results.speed import noise
from ascendbench.results.speed.decision import Figure, bar_of, decide
from ascendbench.results.speed.rules import matches
from ascendbench.results.store.history import Past, PastRun

WINDOW, PINNED = 20, 10
_Steps = list[list[PastRun]]


def _decided(past: Past, kind: str, figure: Figure) -> set[str]:
    decisions = (each for each in past.decisions if each.kind == kind and matches(each.check, figure.check.id))
    return {id for decision in decisions for id in decision.runs}


def baseline_runs(past: Past, figure: Figure) -> _Steps:
    """Runs that passed, split at each accepted step. The run that was accepted counts although it failed."""
    accepted, key = _decided(past, "accept", figure), figure.key
    steps: _Steps = [[]]
    for run in past.runs:
        if run.id in accepted and key in run.values:
            steps.append([run])
        elif run.passed and key in run.values:
            steps[-1].append(run)
    return list(filter(None, steps))


def _recent(steps: _Steps) -> _Steps:
    """Earlier steps lend their noise, until the last has runs enough."""
    kept: _Steps = []
    for step in reversed(steps):
        if room := WINDOW - sum(map(len, kept)):
            kept.insert(0, step[-room:])
    return kept


def _pinned(steps: _Steps, pins: set[str]) -> _Steps:
    """Those up to a pin, or else the first, once the window has begun to move away from them."""
    runs = steps[-1] if steps else []
    if ends := [place + 1 for place, run in enumerate(runs) if run.id in pins]:
        return [runs[: ends[-1]][-PINNED:]]
    return [runs[:PINNED]] if len(runs) > WINDOW else []


def _onset(
    judgement: Judgement, figure: Figure, past: Past, norm: float, bar: float, stack: dict[str, str | None]
) -> None:
    """Fills in the first of the latest runs that were all bad, and what changed just before it."""
    runs = [run for run in past.runs if figure.key in run.values]
    is_bad = [noise.badness(figure.metric, run.values[figure.key]) - norm > bar for run in runs]
    first = len(runs) - len(list(itertools.takewhile(bool, reversed(is_bad))))
    judgement.since = runs[first].started if first < len(runs) else "this run"
    if first:
        judgement.stack_changes = stack_changes(runs[first - 1].stack, runs[first].stack if runs[first:] else stack)


def judge_history(
    figures: Sequence[Figure], past: Past, stack: dict[str, str | None]
) -> Iterator[tuple[Figure, Judgement]]:
    steps = [baseline_runs(past, figure) for figure in figures]
    baselines = {
        "history": list(map(_recent, steps)),
        "drift": [_pinned(each, _decided(past, "pin", figure)) for figure, each in zip(figures, steps, strict=True)],
    }
    for judge, chosen in baselines.items():
        judged, evidence = [], []
        for figure, groups in zip(figures, chosen, strict=True):
            if groups:
                metric, key = figure.metric, figure.key
                runs = [[noise.badness(metric, run.values[key]) for run in group] for group in groups]
                now = noise.badness(metric, metric.value)
                evidence.append(noise.Evidence(runs, now, 1, noise.own_error(metric), noise.pool_of(metric)))
                judged.append(figure)
        for figure, each, least in zip(judged, evidence, noise.least_changes(evidence, remeasures=True), strict=True):
            metric, norm = figure.metric, statistics.median(each.runs[-1])
            gaps = [noise.badness(metric, value) - norm for value in (metric.value, *metric.repeats) if value]
            judgement = decide(judge, noise.value_of(metric, norm), gaps, least, figure.tolerance)
            if judgement.verdict == "fail":
                _onset(judgement, figure, past, norm, bar_of(figure.tolerance, least), stack)
            yield figure, judgement
