"""Putting together the things that have a key in common."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


def joined(items: Sequence[_Item], keys_of: Callable[[_Item], Iterable[Hashable]]) -> list[list[_Item]]:
    """Groups the items that share a key, directly or through other items. The order of the items is kept."""
    leaders = list(range(len(items)))

    def leader_of(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    first_with: dict[Hashable, int] = {}
    for place, item in enumerate(items):
        for key in keys_of(item):
            leaders[leader_of(place)] = leader_of(first_with.setdefault(key, place))
    groups: dict[int, list[_Item]] = {}
    for place, item in enumerate(items):
        groups.setdefault(leader_of(place), []).append(item)
    return list(groups.values())
