"""Which ranks HCCL will join in a group. The rules are those that its source checks when it makes a communicator."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from ascendbench.cann.socs import family_of
from ascendbench.runtime.inventory import Card

_ROCE = "HCCL_INTRA_ROCE_ENABLE"


class Place(NamedTuple):
    """Where a rank's card is."""

    node: int
    soc: str
    physical_id: int
    roce: bool
    """Whether its host's cards talk through their network ports."""


def place_of(node: int, card: Card) -> Place:
    """Gives the place of a card of this host, whose number among the hosts is `node`."""
    return Place(node, card.name, card.id if card.physical_id is None else card.physical_id, os.getenv(_ROCE) == "1")


def why_no_group(places: Sequence[Place]) -> str | None:
    """Gives the reason why HCCL would refuse a group of these cards, or None if it would not.

    Some servers are wired as two halves. A group that spans both needs the same places in each.
    """
    node, soc, _, roce = places[0]
    family, cards = family_of(soc), sorted(place.physical_id for place in places)
    if any(place.node != node for place in places) or cards[-1] >= 2 * family.half:
        return None
    if family.powers_of_two and len(cards).bit_count() != 1:
        return f"HCCL joins 1, 2, 4 or 8 cards of one {soc} host, and not {len(cards)}"
    low = [card for card in cards if card < family.half]
    high = [card - family.half for card in cards[len(low) :]]
    if not low or not high or low == high or (roce and family.roce_joins_halves):
        return None
    unless = f", unless {_ROCE}=1" if family.roce_joins_halves else ""
    return (
        f"HCCL does not join the cards {', '.join(map(str, cards))}: each needs its counterpart in the server's other "
        f"{family.half}{unless}"
    )
