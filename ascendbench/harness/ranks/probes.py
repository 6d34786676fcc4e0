"""What ranks run after a check has gone wrong, to find the card or link."""

from typing import Any

import torch
import torch.distributed as dist

from ascendbench.harness.ranks.rank import Rank

_ELEMENTS = 1 << 18
_ROUNDS_ALONE = 50


def alone(rank: Rank) -> None:
    """Works on the device without any other rank. So a rank that does not finish has a card that hangs."""
    for _ in range(_ROUNDS_ALONE):
        rank.device.backend.probe(rank.device.process_index)


def _is_right(rank: Rank, ranks: list[int], group: Any) -> bool:
    parts = [torch.arange(_ELEMENTS, dtype=torch.int32) * (each + 1) % 1_000_003 for each in ranks]
    own = parts[ranks.index(rank.index)].to(rank.device, copy=True)
    gathered = rank.device.empty(len(ranks) * _ELEMENTS, torch.int32)
    dist.all_gather_into_tensor(gathered, own, group=group)
    dist.all_reduce(own, group=group)
    return torch.equal(gathered.cpu(), torch.cat(parts)) and torch.equal(own.cpu(), torch.stack(parts).sum(0).int())


def own_group(rank: Rank) -> None:
    """Makes a communicator of this rank alone, and uses it. So an error is this rank's own."""
    group, _ = dist.new_subgroups_by_enumeration([[each] for each in range(rank.world)])
    assert _is_right(rank, [rank.index], group), "a collective in a group of one gave a wrong result"
    dist.destroy_process_group(group)


def wrong_groups(rank: Rank) -> list[list[int]]:
    """Lists the groups in which this rank got a wrong result: itself alone, and its pairs."""
    group, _ = dist.new_subgroups_by_enumeration([[each] for each in range(rank.world)])
    wrong = [] if _is_right(rank, [rank.index], group) else [[rank.index]]
    dist.destroy_process_group(group)
    return wrong + [pair for pair, group in rank.pairs() if pair and not _is_right(rank, pair, group)]
