"""Cards against the host's other cards of their kind, and links against its other links of theirs."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from ascendbench.results.model import Judgement
from ascendbench.results.speed import noise
from ascendbench.results.speed.decision import Figure, bar_of, decide


def peer_groups(figures: Sequence[Figure], socs: Mapping[int, str]) -> list[list[Figure]]:
    """A link of unknown kind has no peers: across sockets it is rightly slower than within a switch."""
    groups: dict[Hashable, list[Figure]] = defaultdict(list)
    for figure in figures:
        check, metric = figure.check, figure.metric
        if metric.link_kind:
            name = metric.name.replace(f"[{metric.link[0]} and {metric.link[1]}]", "")
            groups[check.id, name, metric.link_kind].append(figure)
        elif len(check.devices) == 1 and not metric.link and metric.peers:
            groups[check.id, metric.name, socs.get(check.devices[0])].append(figure)
    return [group for group in groups.values() if len(group) > 1]


def _norm(others: Sequence[float], of_links: bool) -> float:
    """One bad card spoils up to two thirds of the links, so theirs is nearer the best."""
    return sorted(others)[(len(others) - 1) // (4 if of_links else 2)]


def _gaps(group: Sequence[Figure]) -> list[float]:
    values = [noise.badness(each.metric, each.metric.value) for each in group]
    of_links = bool(group[0].metric.link)
    return [value - _norm(values[:place] + values[place + 1 :], of_links) for place, value in enumerate(values)]


def _pooled_noise(groups: Sequence[Sequence[Figure]], gaps: Sequence[Sequence[float]]) -> dict[str, float]:
    """How much a card's gap to its peers varies from metric to metric."""
    by_card: dict[tuple[str, int], list[float]] = defaultdict(list)
    for figure, gap in zip(itertools.chain(*groups), itertools.chain(*gaps), strict=True):
        by_card[noise.pool_of(figure.metric), -1 if figure.metric.link else figure.check.devices[0]].append(gap)
    scales: dict[str, list[float]] = defaultdict(list)
    for (pool, _), values in by_card.items():
        if len(values) >= noise.LEAST_POOL:
            scales[pool].append(noise.scale(values))
    return {pool: statistics.median(values) for pool, values in scales.items()}


def _repeated_gaps(figure: Figure, healthy: Sequence[Figure]) -> Iterator[float]:
    for round, value in enumerate(figure.metric.repeats):
        beside = [
            noise.badness(each.metric, x) for each in healthy for x in each.metric.repeats[round : round + 1] if x
        ]
        if value and beside:
            yield noise.badness(figure.metric, value) - statistics.median(beside)


def judge_peers(groups: Sequence[Sequence[Figure]]) -> Iterator[tuple[Figure, Judgement]]:
    all_gaps = list(map(_gaps, groups))
    pooled = _pooled_noise(groups, all_gaps)
    sigmas = noise.quantile(noise.FALSE_ALARMS / max(1, sum(map(len, groups))))
    for group, gaps in zip(groups, all_gaps, strict=True):
        error = math.sqrt(2 * statistics.fmean(noise.own_error(each.metric) ** 2 for each in group))
        least = sigmas * max(error, pooled.get(noise.pool_of(group[0].metric), 0))
        healthy = [each for each, gap in zip(group, gaps, strict=True) if gap <= bar_of(each.tolerance, least)]
        for figure, gap in zip(group, gaps, strict=True):
            reference = noise.value_of(figure.metric, noise.badness(figure.metric, figure.metric.value) - gap)
            repeats = _repeated_gaps(figure, [each for each in healthy if each is not figure])
            yield figure, decide("peers", reference, [gap, *repeats], least, figure.tolerance)
