"""Cards against the host's other cards of their kind, and links against its other links of theirs."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from ascendbench.results.model import Check, Judgement, Metric
from ascendbench.results.speed import noise
from ascendbench.results.speed.decision import SEVERAL_TIMES, Figure, bar_of, decide

_LINKS = -1  # Stands for a card where the noise of all links is pooled.


def name_on_any_link(metric: Metric) -> str:
    """Gives the name that a link's figure shares with the same figure of other links.

    A check that measures many links tells them apart by a variant that names the two ends.
    """
    names_its_ends = metric.variant == " and ".join(map(str, metric.link))
    return metric.base_name if names_its_ends else metric.name


def peer_groups(figures: Sequence[Figure], socs: Mapping[int, str]) -> list[list[Figure]]:
    """Groups the figures that should be equal. `socs` gives each device's SoC.

    A link of unknown kind has no peers: across sockets it is rightly slower than within a switch.
    """
    groups: dict[Hashable, list[Figure]] = defaultdict(list)
    for figure in figures:
        check, metric = figure.check, figure.metric
        if metric.link and metric.link_kind:
            groups[check.id, name_on_any_link(metric), metric.link_kind].append(figure)
        elif len(check.devices) == 1 and not metric.link and metric.peers:
            groups[check.id, metric.name, socs.get(check.devices[0])].append(figure)
    return [group for group in groups.values() if len(group) > 1]


def without_doubtful_leaders(groups: Sequence[Sequence[Figure]], checks: Sequence[Check]) -> list[list[Figure]]:
    """Drops the figures in which a card that is known to be wrong beats all the sound cards.

    Such a card may have timed itself wrongly, as with a slow event clock, so it cannot show that the others are slow.
    A card is known to be wrong if its clock is, or if it has failed an assertion that another card has passed.
    """
    on_one_card = [check for check in checks if len(check.devices) == 1]
    passed = {check.id for check in on_one_card if check.outcome == "passed"}
    wrong = {check.devices[0] for check in on_one_card if check.symptom == "wrong" and check.id in passed}
    wrong |= {check.devices[0] for check in on_one_card if check.symptom == "bad_clock"}

    def is_doubtful(figure: Figure) -> bool:
        return figure.metric.clock == "device" and not wrong.isdisjoint(figure.check.devices)

    kept = []
    for group in groups:
        sound = [each.badness(each.metric.value) for each in group if not is_doubtful(each)]
        best = min(sound, default=math.inf)
        leaders = {id(each) for each in group if is_doubtful(each) and each.badness(each.metric.value) < best}
        kept.append([each for each in group if id(each) not in leaders])
    return [group for group in kept if len(group) > 1]


def _norms(group: Sequence[Figure]) -> list[float]:
    """For each figure, the badness of the others: their median, or the better one of the middle two.

    One bad card slows up to two thirds of the links, so the norm of links is their better quartile.
    """
    values = [each.badness(each.metric.value) for each in group]
    rank = (len(group) - 2) // (4 if group[0].metric.link else 2)
    return [sorted(values[:place] + values[place + 1 :])[rank] for place in range(len(values))]


def _pooled_noise(groups: Sequence[Sequence[Figure]], gaps: Sequence[Sequence[float]]) -> dict[str, float]:
    """For each clock, how much a card's gap to its peers varies from metric to metric.

    Samples from one process hide what differs between processes. The scatter over many metrics shows it.
    """
    by_card: dict[tuple[str, int], list[float]] = defaultdict(list)
    for figure, gap in zip(itertools.chain(*groups), itertools.chain(*gaps), strict=True):
        if figure.metric.value > 0:  # Counts that are 0 everywhere would make the host look quiet.
            card = _LINKS if figure.metric.link else figure.check.devices[0]
            by_card[noise.pool_of(figure.metric), card].append(gap)
    scales: dict[str, list[float]] = defaultdict(list)
    for (pool, _), values in by_card.items():
        if len(values) >= noise.LEAST_POOL:
            scales[pool].append(noise.scale(values))
    return {pool: statistics.median(values) for pool, values in scales.items()}


def _error_of_a_gap(figures: Sequence[Figure]) -> float:
    """A gap is the difference of two figures, so it has twice the variance of one."""
    return math.sqrt(2 * statistics.fmean(noise.own_error(each.metric) ** 2 for each in figures))


def _least_gap_of_a_long_load(others: Sequence[Figure], chance: float) -> float:
    """Only the other cards tell the noise: a card that turns slow midway scatters widely, and would excuse itself.

    The samples of one load share its process and its conditions, so more of them do not make the figure surer than
    one sample is. A short load has few samples, which Student's t allows for.
    """
    counts = [len(each.metric.samples) for each in others]
    if max(counts) == 1:  # It was too short to show any noise.
        return math.inf
    variance = statistics.fmean(noise.own_error(each.metric) ** 2 * len(each.metric.samples) for each in others)
    degrees = sum(count - 1 for count in counts if count)
    return noise.quantile(chance, degrees or math.inf) * math.sqrt(2 * variance)


def _repeated_gaps(figure: Figure, healthy: Sequence[Figure], norm: float) -> Iterator[float]:
    """Each repeat is held against the peers' repeats of the same round, since the host's load changes with time."""
    for round, value in enumerate(figure.metric.repeats):
        if value is not None:
            repeats = (each.metric.repeats[round] for each in healthy if round < len(each.metric.repeats))
            beside = [figure.badness(each) for each in repeats if each is not None]
            yield figure.badness(value) - (noise.middle(beside) if beside else norm)


def judge_peers(groups: Sequence[Sequence[Figure]]) -> Iterator[tuple[Figure, Judgement]]:
    """Judges each figure of each group against the others of its group."""
    if not groups:  # spares a run with one card the import of SciPy
        return
    all_norms = list(map(_norms, groups))
    all_gaps = [
        [figure.badness(figure.metric.value) - norm for figure, norm in zip(group, norms, strict=True)]
        for group, norms in zip(groups, all_norms, strict=True)
    ]
    pooled = _pooled_noise(groups, all_gaps)
    sigmas = noise.quantile(noise.FALSE_ALARMS / max(1, sum(map(len, groups))))
    long_loads = sum(figure.once for figure in itertools.chain(*groups))
    for group, norms, gaps in zip(groups, all_norms, all_gaps, strict=True):
        # Where the host's clock has too few figures to tell its noise, it is at least as noisy as the device's.
        scatter = sigmas * pooled.get(noise.pool_of(group[0].metric), pooled.get("device", 0))
        least = max(sigmas * _error_of_a_gap(group), scatter)
        healthy = [
            each
            for each, gap in zip(group, gaps, strict=True)
            if gap <= bar_of(each.tolerance, min(least, SEVERAL_TIMES))
        ]
        for figure, norm, gap in zip(group, norms, gaps, strict=True):
            others = [each for each in healthy if each is not figure]
            own_least = least
            if figure.once:
                peers = others or [each for each in group if each is not figure]
                own_least = _least_gap_of_a_long_load(peers, noise.FALSE_ALARMS / long_loads)
            measured = [gap, *_repeated_gaps(figure, others, norm)]
            yield figure, decide("peers", figure, norm, measured, own_least, scatter=scatter)
