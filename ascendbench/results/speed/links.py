"""From slow links to the card that they have in common."""

from collections import defaultdict

from msgspec.structs import replace

from ascendbench.results.model import Check, Metric, Report
from ascendbench.results.verdicts import blaming_ranks


def ends_of(check: Check, metric: Metric, report: Report) -> list[int]:
    """Gives the ends of a metric's link: ranks in a run on several hosts, and devices otherwise."""
    if report.ranks or not check.devices:
        return metric.link
    return [check.devices[end % len(check.devices)] for end in metric.link]


def blame_for_links(checks: list[Check], report: Report) -> list[Check]:
    """Names a card if it has several partners, all its links to them are slow, and no other link is."""
    slow: dict[str, set[frozenset[int]]] = defaultdict(set)
    sound: dict[str, set[frozenset[int]]] = defaultdict(set)
    for check in checks:
        for metric in check.metrics:
            if metric.link:
                links = slow if metric.verdict == "fail" else sound
                links[check.id].add(frozenset(ends_of(check, metric, report)))

    def with_blame(check: Check) -> Check:
        if check.symptom != "slow" or len(slow[check.id]) < 2:
            return check
        on_a_sound_link = frozenset().union(*(sound[check.id] - slow[check.id]))
        named = sorted(frozenset.intersection(*slow[check.id]) - on_a_sound_link)
        if not named:
            return check
        return blaming_ranks(check, named, report.ranks) if report.ranks else replace(check, blames=named)

    return list(map(with_blame, checks))
