"""Which hosts to try in pairs, and which host the results point at. No processes and no clocks here.

Round 1 pairs each host with its neighbour. Round 2 pairs each host of a bad pair with a good host. More rounds follow
only to confirm that a host is slow, or when good hosts are too few.
"""

import math
import statistics
from collections.abc import Iterable

Pair = tuple[int, int]
"""The numbers of two hosts, the lower first."""

LEAST_HOSTS = 3
"""Of two hosts that fail together, nothing tells which one is at fault."""
SLOW = 1.5
"""A pair is slow if it takes this many times the usual time. A port that has lost half of its lanes takes twice."""

_PARTNERS_TO_FAIL = 2
# Switches spread connections over their paths by a hash, so any one pair may be slow by chance.
_PARTNERS_TO_BE_SLOW = 3
_ROUNDS_WITHOUT_A_GOOD_HOST = 3
_MOST_ROUNDS = 8


def pair_of(one: int, other: int) -> Pair:
    """Gives two hosts as a `Pair`."""
    return min(one, other), max(one, other)


class HostTrials:
    """The time that each pair of hosts has taken so far. It is infinite for a pair that failed or hung."""

    def __init__(self, hosts: int) -> None:
        self._hosts = range(hosts)
        self._seconds: list[dict[int, float]] = [{} for _ in self._hosts]  # for each host, by its partner
        self.rounds = 0
        self.usual = math.inf
        """The time of a sound pair. Each host counts once, with its best, so trying a slow host often moves nothing."""
        self.good: set[int] = set()
        """The hosts that have been sound with some partner."""

    def add_round(self, seconds: dict[Pair, float]) -> None:
        """Takes the results of the pairs that `next_round` gave."""
        self.rounds += 1
        for (one, other), time in seconds.items():
            self._seconds[one][other] = self._seconds[other][one] = time
        best = [min(own.values(), default=math.inf) for own in self._seconds]
        self.usual = statistics.median_low([time for time in best if time < math.inf] or [math.inf])
        self.good = {host for host in self._hosts if not self.is_bad(best[host])}

    def is_bad(self, seconds: float) -> bool:
        """Tells whether a pair that took this time has failed or was slow."""
        return seconds == math.inf or seconds > SLOW * self.usual

    def with_good_partners(self, host: int) -> dict[int, float]:
        """Gives a host's time with each good host that it has met."""
        return {partner: time for partner, time in self._seconds[host].items() if partner in self.good}

    def _is_decided(self, host: int) -> bool:
        times = self.with_good_partners(host).values()
        needed = _PARTNERS_TO_FAIL if all(time == math.inf for time in times) else _PARTNERS_TO_BE_SLOW
        return bool(self.good) and len(times) >= min(needed, len(self.good))

    @property
    def bad(self) -> list[int]:
        """Lists the hosts that were bad with several partners, all of which were sound with others."""
        return [host for host in self._hosts if host not in self.good and self._is_decided(host)]

    @property
    def undecided(self) -> list[int]:
        """Lists the hosts that are neither cleared nor shown to be bad."""
        return [host for host in self._hosts if host not in self.good and not self._is_decided(host)]

    @property
    def bad_paths(self) -> dict[Pair, float]:
        """Gives the bad pairs that no bad host explains, with their times."""
        bad = set(self.bad)
        pairs = {pair_of(host, other): time for host in self._hosts for other, time in self._seconds[host].items()}
        return {pair: time for pair, time in sorted(pairs.items()) if self.is_bad(time) and bad.isdisjoint(pair)}

    def next_round(self) -> list[Pair]:
        """Gives the pairs to try next, all at the same time. It is empty when the search has ended."""
        # Three hosts make one pair at a time. Only all three pairs show which of them is slow.
        if not self.good or len(self._hosts) == LEAST_HOSTS:
            return self._match(self._hosts, self._hosts) if self.rounds < _ROUNDS_WITHOUT_A_GOOD_HOST else []
        suspects = sorted(self.undecided, key=lambda host: len(self._seconds[host]))
        return self._match(suspects, self.good) if self.rounds < _MOST_ROUNDS else []

    def _match(self, hosts: Iterable[int], partners: Iterable[int]) -> list[Pair]:
        """Gives each host the nearest partner that it has not met. Near hosts tend to share a switch or a super pod."""
        free, taken, pairs = set(partners), set[int](), []
        for host in hosts:
            choices = free - {host, *self._seconds[host]}
            if host not in taken and choices:
                _, partner = min((abs(each - host), each) for each in choices)
                free -= {host, partner}
                taken |= {host, partner}
                pairs.append(pair_of(host, partner))
        return pairs
