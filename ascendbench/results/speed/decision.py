"""From a figure's gap to its reference, and the gaps of its repeats, to a judgement."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from ascendbench.results.model import Check, Judgement, Metric, Verdict, figure_key
from ascendbench.results.speed.noise import as_fraction, stands_out

LEAST_REPEATS, MOST_REPEATS = 3, 5


class Figure(NamedTuple):
    check: Check
    metric: Metric
    tolerance: float

    @property
    def key(self) -> str:
        return figure_key(self.check, self.metric)


def bar_of(tolerance: float, least: float) -> float:
    return max(math.log1p(tolerance), least)


def decide(
    judge: Any, reference: float, gaps: Sequence[float], least: float, tolerance: float, bar: float | None = None
) -> Judgement:
    """`gaps` are logarithms, with the first measurement's first. That only raises the suspicion: the repeats decide."""
    bar = bar_of(tolerance, least) if bar is None else bar
    repeats = gaps[1:]
    suspect = gaps[0] > bar and all(gap > bar / 2 for gap in repeats)
    verdict: Verdict = "inconclusive" if suspect or least > math.log1p(tolerance) else "pass"
    if suspect and len(repeats) >= LEAST_REPEATS:
        if statistics.median(repeats) <= bar:
            suspect = False
        elif judge != "peers" or stands_out(repeats):
            verdict, suspect = "fail", False
    return Judgement(
        judge=judge,
        verdict=verdict,
        reference=float(f"{reference:.6g}"),
        worse=round(math.expm1(min(statistics.median(repeats or gaps), 50)), 4),
        detectable=as_fraction(least),
        tolerance=tolerance,
        suspect=suspect,
    )
