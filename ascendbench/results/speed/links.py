"""From slow links to the card that they have in common."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from ascendbench.results.model import Check, Member, Metric, Report
from ascendbench.results.verdicts import blaming_ranks

Links = set[frozenset[int]]


def ends_of(check: Check, metric: Metric, report: Report) -> list[int]:
    """Gives the ends of a metric's link: ranks in a run on several hosts, and devices otherwise."""
    if report.ranks or not check.devices:
        return metric.link
    return [check.devices[end % len(check.devices)] for end in metric.link]


def _ranks_of_the_slow_host(slow: Links, sound: Links, members: Sequence[Member]) -> list[int]:
    """Finds a host that has all the slow links, to several other hosts, and no sound link to any."""
    if not members:
        return []
    slow_hosts, sound_hosts = (
        {frozenset(members[end].node for end in link) for link in each} for each in (slow, sound)
    )
    common = frozenset.intersection(*slow_hosts)
    partners = frozenset.union(*slow_hosts) - common
    if len(partners) < 2 or any(common < hosts for hosts in sound_hosts):
        return []
    return [member.rank for member in members if member.node in common]


def blame_for_links(checks: list[Check], report: Report) -> list[Check]:
    """Names a card if it has several partners, all its links to them are slow, and no other link is.

    A host of which the same holds is named by all its ranks, with the cause `link`.
    """
    slow: dict[str, Links] = defaultdict(set)
    sound: dict[str, Links] = defaultdict(set)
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
            ranks = _ranks_of_the_slow_host(slow[check.id], sound[check.id], report.ranks)
            return replace(blaming_ranks(check, ranks, report.ranks), cause="link") if ranks else check
        return blaming_ranks(check, named, report.ranks) if report.ranks else replace(check, blames=named)

    return list(map(with_blame, checks))
