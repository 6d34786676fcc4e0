"""Figures against the machine's earlier runs: the latest ones, and the pinned ones."""

from collections.abc import Iterator, Sequence

from ascendbench.results.model import Judgement, stack_changes
from ascendbench.results.speed import noise
from ascendbench.results.speed.decision import SEVERAL_TIMES, Figure, Judge, bar_of, decide
from ascendbench.results.speed.rules import matches
from ascendbench.results.store.history import Method, Past, PastRun

WINDOW, PINNED = 20, 10
_Steps = list[list[PastRun]]


def _decided(past: Past, kind: str, figure: Figure) -> set[str]:
    decisions = (each for each in past.decisions if each.kind == kind and matches(each.check, figure.check.id))
    return {id for decision in decisions for id in decision.runs}


def _runs_with(past: Past, figure: Figure) -> list[PastRun]:
    """Those that took this figure in the same way. A new unit, clock or revision starts a new baseline."""
    key, method = figure.key, Method.of(figure.metric)
    return [run for run in past.runs if key in run.values and (key not in run.methods or method.fits(run.methods[key]))]


def baseline_runs(past: Past, figure: Figure) -> _Steps:
    """Gives the runs that passed, split at each accepted step. The run that was accepted counts although it failed."""
    accepted = _decided(past, "accept", figure)
    steps: _Steps = [[]]
    for run in _runs_with(past, figure):
        if run.id in accepted:
            steps.append([run])
        elif run.passed:
            steps[-1].append(run)
    return [step for step in steps if step]


def _recent(steps: _Steps) -> _Steps:
    """The latest runs. Earlier steps lend their noise, until the last step has enough runs of its own."""
    kept: _Steps = []
    for step in reversed(steps):
        room = WINDOW - sum(map(len, kept))
        if room:
            kept.insert(0, step[-room:])
    return kept


def _pinned(steps: _Steps, pins: set[str]) -> _Steps:
    """The runs up to a pin, or else the first runs, once the window has begun to move away from them.

    A window follows a slow drift and never sees it, so a fixed baseline is needed too.
    """
    runs = steps[-1] if steps else []
    ends = [place + 1 for place, run in enumerate(runs) if run.id in pins]
    if ends:
        return [runs[: ends[-1]][-PINNED:]]
    return [runs[:PINNED]] if len(runs) > WINDOW else []


def _fill_in_onset(
    judgement: Judgement, figure: Figure, past: Past, worst_good: float, stack: dict[str, str | None]
) -> None:
    """Names the first of the latest runs that were all worse than `worst_good`, and what changed just before it."""
    runs = _runs_with(past, figure)
    first = len(runs)
    while first and figure.badness(runs[first - 1].values[figure.key]) > worst_good:
        first -= 1
    is_new = first == len(runs)
    judgement.since = "this run" if is_new else runs[first].started
    if first:
        judgement.stack_changes = stack_changes(runs[first - 1].stack, stack if is_new else runs[first].stack)


def _evidence(figure: Figure, steps: _Steps) -> noise.Evidence:
    key, metric = figure.key, figure.metric
    runs = [[figure.badness(run.values[key]) for run in step] for step in steps]
    return noise.Evidence(runs, figure.badness(metric.value), 1, noise.own_error(metric), noise.pool_of(metric))


def judge_history(
    figures: Sequence[Figure], past: Past, stack: dict[str, str | None]
) -> Iterator[tuple[Figure, Judgement]]:
    """Judges each figure that has a baseline against the latest runs, and against the pinned ones."""
    steps = [baseline_runs(past, figure) for figure in figures]
    baselines: dict[Judge, list[_Steps]] = {
        "history": list(map(_recent, steps)),
        "drift": [_pinned(each, _decided(past, "pin", figure)) for figure, each in zip(figures, steps, strict=True)],
    }
    for judge, chosen in baselines.items():
        judged = [(figure, _evidence(figure, each)) for figure, each in zip(figures, chosen, strict=True) if each]
        leasts = noise.least_changes([evidence for _, evidence in judged], remeasures=True)
        for (figure, evidence), least in zip(judged, leasts, strict=True):
            norm = noise.middle(evidence.runs[-1])
            seen_before = max(evidence.runs[-1]) - norm
            judgement = decide(judge, figure, norm, figure.gaps_to(norm), least, seen_before=seen_before)
            if judgement.verdict == "fail":
                worst_good = norm + bar_of(figure.tolerance, min(least, SEVERAL_TIMES))
                _fill_in_onset(judgement, figure, past, worst_good, stack)
            yield figure, judgement
