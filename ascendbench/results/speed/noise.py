"""How much a figure moves by chance. All values are logarithms. docs/verdicts.md gives the reasons."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascendbench.results.model import Metric

FALSE_ALARMS = 0.01  # of whole jobs
LEAST_POOL = 8
MAD_TO_SIGMA = 1.4826
_QN_TO_SIGMA = 2.2191
_FLOOR = 1e-4
_MOST_PRIOR_DEGREES = 30
_DEGREES_OF_ONE_RUN = 5


class Evidence(NamedTuple):
    """About one metric."""

    runs: Sequence[Sequence[float]]
    """Groups within which only chance differs. The last is the baseline."""
    candidate: float
    candidate_runs: int
    error: float
    pool: str


def badness(metric: Metric, value: float) -> float:
    """Larger is worse, whichever way the metric is better."""
    return math.log(value) * (1 if metric.better == "lower" else -1)


def value_of(metric: Metric, bad: float) -> float:
    return math.exp(bad if metric.better == "lower" else -bad)


def own_error(metric: Metric) -> float:
    """The standard error of its median, going by its samples."""
    rounds = metric.seconds.get("rounds")
    return 0.93 * (metric.spread or 0) / math.sqrt(rounds if isinstance(rounds, int) and rounds > 0 else 1)


def pool_of(metric: Metric) -> str:
    """The host's clock is far noisier than a device's."""
    return "device" if metric.method.startswith("device events") else "host"


def quantile(chance: float, degrees: float = math.inf) -> float:
    """What Student's t exceeds with that chance."""
    from scipy import special

    return -float(special.ndtri(chance) if degrees == math.inf else special.stdtrit(degrees, chance))


def scale(values: Sequence[float]) -> float:
    """Rousseeuw and Croux's Qn: a standard deviation that holds when up to half of the values have moved together."""
    array = np.asarray(values)[:: 1 + len(values) // 500]
    first, second = np.triu_indices(len(array), 1)
    return _QN_TO_SIGMA * float(np.quantile(np.abs(array[first] - array[second]), 0.25))


def _variances(evidence: Sequence[Evidence], degrees: np.ndarray, trims: bool) -> np.ndarray:
    residuals = [np.concatenate([np.subtract(run, np.median(run)) for run in each.runs]) for each in evidence]
    if trims:
        spreads = [MAD_TO_SIGMA * float(np.median(np.abs(each))) for each in residuals]
        limits = 2.5 * np.maximum(spreads, np.median(spreads))
        residuals = [each.clip(-limit, limit) for each, limit in zip(residuals, limits, strict=True)]
    squares = [np.square(each - each.mean()).sum() for each in residuals]
    variances: np.ndarray = np.maximum(squares / degrees, _FLOOR**2)
    return variances


def _shrunk(variances: np.ndarray, degrees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Towards the pool's, as far as the metrics' variances are alike (Smyth's moderated t)."""
    from scipy import special

    if len(variances) < LEAST_POOL:
        return variances, degrees
    unbiased = np.log(variances) - special.digamma(degrees / 2) + np.log(degrees / 2)
    excess = max(unbiased.var(ddof=1) - special.polygamma(1, degrees / 2).mean(), 1e-3)
    prior = min(_MOST_PRIOR_DEGREES, 1 + 2 / excess)
    pooled = math.exp(unbiased.mean() + special.digamma(prior / 2) - math.log(prior / 2))
    # What is common to a whole run is seen only once a run, however many metrics there are.
    return (prior * pooled + degrees * variances) / (prior + degrees), degrees + np.minimum(prior, 3 * degrees)


def least_changes(evidence: Sequence[Evidence], remeasures: bool) -> list[float]:
    """For each metric, the change from its baseline's median that chance hardly explains, in a job of that many.

    Where a suspect will be measured again, rare outliers among the runs do not count as noise.
    """
    chance, pools = FALSE_ALARMS / max(1, len(evidence)), defaultdict(list)
    for place, each in enumerate(evidence):
        pools[each.pool, sum(map(len, each.runs)) > len(each.runs)].append(place)
    least = [math.inf] * len(evidence)
    for (_, has_repeats), places in pools.items():
        members = [evidence[place] for place in places]
        if has_repeats:
            degrees = np.array([sum(map(len, each.runs)) - len(each.runs) for each in members], float)
            variances, degrees = _shrunk(_variances(members, degrees, remeasures), degrees)
        elif len(members) >= LEAST_POOL:  # one run against one: most metrics are taken to be unchanged
            sigma = scale([each.candidate - each.runs[-1][0] for each in members]) / math.sqrt(2)
            variances = np.array([max(sigma, each.error, _FLOOR) ** 2 for each in members])
            degrees = np.full(len(members), _DEGREES_OF_ONE_RUN)
        else:
            continue
        for place, each, variance, freedom in zip(places, members, variances, degrees, strict=True):
            least[place] = quantile(chance, freedom) * math.sqrt(
                variance / each.candidate_runs + variance / len(each.runs[-1])
            )
    return least


def stands_out(gaps: Sequence[float]) -> bool:
    """Whether repeated gaps are too far from 0 for their own scatter to explain."""
    return float(np.mean(gaps)) * math.sqrt(len(gaps)) > quantile(0.001, len(gaps) - 1) * float(np.std(gaps, ddof=1))


def as_fraction(change: float) -> float | None:
    return float(f"{math.expm1(change):.4g}") if change < 10 else None
