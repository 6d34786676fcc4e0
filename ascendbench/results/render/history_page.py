"""What the page of a history holds: for each machine its runs, its first bad run, and a chart for each headline."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ascendbench.results import wording
from ascendbench.results.model import EMULATED_NOTICE, Check, Metric, Report, figure_key, stack_changes
from ascendbench.results.render.plot import Mark, Owner, Plot, Point, Tick, draw, thinned
from ascendbench.results.render.view.faults import faults
from ascendbench.results.render.view.headlines import size_of
from ascendbench.results.store.history import Decision, Method, PastRun

MOST_RUNS, MOST_MACHINES = 366, 16
"""The page has each machine's latest runs, and charts for only some of the machines."""
_MOST_OTHER_CHARTS = 6


class _Figure(NamedTuple):
    """What a chart needs to know of a headline, or of a figure that has failed."""

    chart: str
    headline: str | None
    size: int
    owner: Owner
    peak: float | None


class Details(NamedTuple):
    """What the page needs of a report, beyond what the judges do."""

    machine: str
    emulated: bool
    faults: list[str]
    figures: dict[str, _Figure]
    failed: frozenset[str]
    """The keys of the figures that failed."""


def _chart_title(check: Check, metric: Metric) -> str:
    if metric.headline:
        return ", ".join(filter(None, [metric.headline, size_of(check, metric), metric.unit]))
    return f"{wording.title_of(check)}: {metric.name}, {metric.unit}"


def details_of(report: Report) -> Details:
    """Reduces a report, so that a long history fits in memory."""
    figures, failed = {}, set()
    for check in report.checks:
        for metric in check.metrics:
            if metric.verdict == "fail":
                failed.add(figure_key(check, metric))
            if metric.headline or metric.verdict == "fail":
                chart = _chart_title(check, metric)
                figure = _Figure(chart, metric.headline, metric.size or 0, tuple(sorted(check.devices)), metric.peak)
                figures[figure_key(check, metric)] = figure
    titles = [fault.title for fault in faults(report)] if report.verdict == "fail" else []
    machine = f"{wording.cards_of(report)}, target {report.target}, level {report.level}"
    return Details(machine, report.emulated, titles or report.reasons, figures, frozenset(failed))


class Night(NamedTuple):
    """One run, and what happened between it and the run before."""

    number: int
    run: PastRun
    details: Details
    stack_changes: list[str]
    letter: str
    """What marks the change of the stack in the charts. It is empty without one."""
    is_first_bad: bool
    decisions: list[Decision]

    @property
    def when(self) -> str:
        """The day and the minute at which it started."""
        return self.run.started[:16].replace("T", " ")

    @property
    def changes_in_words(self) -> str:
        """Says what changed in the stack just before it."""
        return (
            f"Just before it: {', '.join(self.stack_changes)}." if self.stack_changes else "The stack had not changed."
        )


def _nights(runs: Sequence[PastRun], details: dict[str, Details], decisions: Sequence[Decision]) -> Iterator[Night]:
    letters = ("".join(word) for size in itertools.count(1) for word in itertools.product("ABCDEFGHJK", repeat=size))
    for number, (before, run) in list(enumerate(zip([None, *runs], runs, strict=False), 1))[-MOST_RUNS:]:
        changes = stack_changes(before.stack, run.stack) if before else []
        is_first_bad = not run.passed and (before is None or before.passed)
        own = [decision for decision in decisions if run.id in decision.runs]
        yield Night(number, run, details[run.id], changes, next(letters) if changes else "", is_first_bad, own)


def _charted(nights: Sequence[Night]) -> dict[str, dict[str, _Figure]]:
    """Each headline at its largest size in the last run that has it, and then some other figures that failed."""
    figures = {key: figure for night in nights for key, figure in night.details.figures.items()}
    by_headline = {figure.headline: figure.chart for figure in figures.values() if figure.headline}  # sets the order
    for night in nights:
        smallest_first = sorted(night.details.figures.values(), key=lambda figure: figure.size)
        by_headline.update({figure.headline: figure.chart for figure in smallest_first if figure.headline})
    failed = [figures[key] for night in reversed(nights) for key in sorted(night.details.failed)]
    failed_charts = {figure.chart for figure in failed}
    # A headline that fails at its largest size tells the story of its other sizes too.
    others = dict.fromkeys(each.chart for each in failed if by_headline.get(each.headline or "") not in failed_charts)
    titles = sorted(by_headline.values(), key=lambda title: title not in failed_charts)
    charts: dict[str, dict[str, _Figure]] = {title: {} for title in [*titles, *list(others)[:_MOST_OTHER_CHARTS]]}
    for key, figure in figures.items():
        if figure.chart in charts:
            charts[figure.chart][key] = figure
    return charts


def _curve(key: str, nights: Sequence[Night], new_methods: set[int]) -> Iterator[Point | None]:
    """The line breaks where the figure's method changes. Those places are added to `new_methods`."""
    method: Method | None = None
    for place, night in enumerate(nights):
        if key in night.run.values:
            if method and not method.fits(night.run.methods[key]):
                new_methods.add(place)
                yield None
            method = night.run.methods[key]
            yield place, night.run.values[key]


def _plot(title: str, figures: dict[str, _Figure], nights: Sequence[Night]) -> Plot:
    new_methods: set[int] = set()
    curves: dict[Owner, list[Point | None]] = defaultdict(list)
    for key, figure in figures.items():
        curves[figure.owner] += [*_curve(key, nights, new_methods), None]
    failed = [night.details.failed & figures.keys() for night in nights]
    onsets = [place for place, keys in enumerate(failed) if keys and not (place and failed[place - 1])]
    marks = [Mark(place, night.letter, "none") for place, night in enumerate(nights) if night.letter]
    marks += [Mark(place, "" if nights[place].letter else "M", "none") for place in new_methods]
    marks += [Mark(place, "", "fail") for place in onsets]
    is_one_day = nights[0].when[:10] == nights[-1].when[:10]
    ticks = [Tick(place, night.when[11:] if is_one_day else night.when[5:10]) for place, night in enumerate(nights)]
    return draw(
        title,
        curves,
        (0, len(nights) - 1),
        thinned(ticks),
        noted={id for keys in failed for key in keys for id in figures[key].owner},
        marks=marks,
        peak=max(figure.peak or 0 for figure in figures.values()),
        crosses=[(place, nights[place].run.values[key]) for place in onsets for key in failed[place]],
        from_zero=False,
    )


class Machine(NamedTuple):
    """The history of one machine."""

    nights: list[Night]
    plots: list[Plot]

    @property
    def first_bad(self) -> Night | None:
        """The first of the failed runs that the history ends with."""
        bad = list(itertools.takewhile(lambda night: not night.run.passed, reversed(self.nights)))
        return bad[-1] if bad else None


class HistoryPage(NamedTuple):
    """Everything that `history.html` draws. The machines whose latest run failed come first."""

    notice: str | None
    verdict: str
    machines: list[Machine]


def history_page(
    machines: Sequence[Sequence[PastRun]], details: dict[str, Details], decisions: Sequence[Decision]
) -> HistoryPage:
    """Lays out the runs of each machine, which come oldest first. `details` has each run's, by its id."""
    drawn = []
    for number, runs in enumerate(sorted(machines, key=lambda runs: runs[-1].passed)):
        nights = list(_nights(runs, details, decisions))
        charts = _charted(nights) if number < MOST_MACHINES else {}
        drawn.append(Machine(nights, [_plot(title, figures, nights) for title, figures in charts.items()]))
    is_emulated = any(machine.nights[-1].details.emulated for machine in drawn)
    verdict = "fail" if any(machine.first_bad for machine in drawn) else "pass"
    return HistoryPage(EMULATED_NOTICE if is_emulated else None, verdict, drawn)
