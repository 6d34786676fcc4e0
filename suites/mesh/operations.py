"""Each collective, with data that differs by rank and position, and the result that it must give."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
import torch.distributed as dist

from ascendbench.testing import Rank, assert_same_bytes

PERIOD = 4099  # a prime, so no buffer's or chunk's size is a multiple of it


class Prepared(NamedTuple):
    work: Callable[[], object]
    result: torch.Tensor
    expected: Callable[[], torch.Tensor]
    reset: Callable[[], object] = lambda: None

    def verify(self, rank: Rank) -> None:
        self.reset()
        self.work()
        with rank.checking():
            assert_same_bytes(self.result, self.expected())


class Collectives:
    """Over a group. `count` is the elements of the whole array, as nccl-tests counts them."""

    def __init__(self, rank: Rank, group: Any, count: int, dtype: torch.dtype = torch.float32) -> None:
        self.ranks = dist.get_process_group_ranks(group or dist.group.WORLD)
        self.part = max(1, count // len(self.ranks))
        self.count = self.part * len(self.ranks)
        self.nbytes = self.count * dtype.itemsize
        self._rank, self._group, self._dtype, self._place = rank, group, dtype, self.ranks.index(rank.index)

    def _data(self, owners: Sequence[int], count: int, start: int = 0, combine: Any = np.sum) -> torch.Tensor:
        """One rank's, or several combined. The numbers are so small that sums are exact in every dtype."""
        limit = max(1, 120 // len(self.ranks))
        periods = [np.random.default_rng(owner).integers(-limit, limit + 1, PERIOD) for owner in owners]
        period = torch.from_numpy(np.roll(combine(periods, axis=0), -start)).to(self._dtype)
        return period.repeat(count // PERIOD + 1)[:count]

    def _own(self, count: int) -> torch.Tensor:
        return self._data([self._rank.index], count).to(self._rank.device)

    def _in_place(self, call: Callable[[torch.Tensor], object], expected: Callable[[], torch.Tensor]) -> Prepared:
        own = self._own(self.count)
        tensor = own.clone()
        return Prepared(lambda: call(tensor), tensor, expected, lambda: tensor.copy_(own))

    def _apart(
        self, call: Callable[..., object], inputs: int, outputs: int, expected: Callable[[], torch.Tensor], **keys: Any
    ) -> Prepared:
        own, result = self._own(inputs), self._rank.device.empty(outputs, self._dtype)
        return Prepared(
            lambda: call(result, own, group=self._group, **keys), result, expected, lambda: result.fill_(127)
        )

    def all_reduce(self, operation: str = "sum") -> Prepared:
        op = getattr(dist.ReduceOp, operation.upper())
        return self._in_place(
            lambda tensor: dist.all_reduce(tensor, op, self._group),
            lambda: self._data(self.ranks, self.count, combine=getattr(np, operation)),
        )

    def broadcast(self) -> Prepared:
        root = self.ranks[-1]
        return self._in_place(lambda x: dist.broadcast(x, root, self._group), lambda: self._data([root], self.count))

    def reduce(self) -> Prepared:
        root = self.ranks[-1]
        prepared = self._in_place(
            lambda tensor: dist.reduce(tensor, root, group=self._group), lambda: self._data(self.ranks, self.count)
        )
        is_root = self._rank.index == root  # the others' buffers are left undefined
        return prepared if is_root else prepared._replace(result=torch.empty(0), expected=lambda: torch.empty(0))

    def all_gather(self) -> Prepared:
        def expected() -> torch.Tensor:
            return torch.cat([self._data([owner], self.part) for owner in self.ranks])

        return self._apart(dist.all_gather_into_tensor, self.part, self.count, expected)

    def reduce_scatter(self) -> Prepared:
        def expected() -> torch.Tensor:
            return self._data(self.ranks, self.part, self._place * self.part)

        return self._apart(dist.reduce_scatter_tensor, self.count, self.part, expected)

    def all_to_all(self) -> Prepared:
        def expected() -> torch.Tensor:
            return torch.cat([self._data([owner], self.part, self._place * self.part) for owner in self.ranks])

        return self._apart(dist.all_to_all_single, self.count, self.count, expected)

    def all_to_all_uneven(self) -> Prepared:
        """Each rank sends the same shares in another order."""
        size, place = len(self.ranks), self._place
        edges = [self.count * step * (step + 1) // (size * (size + 1)) for step in range(size + 1)]
        shares = [end - start for start, end in itertools.pairwise(edges)]
        rows = [shares[sender:] + shares[:sender] for sender in range(size)]

        def expected() -> torch.Tensor:
            pairs = zip(self.ranks, rows, strict=True)
            return torch.cat([self._data([owner], row[place], sum(row[:place])) for owner, row in pairs])

        splits = {"output_split_sizes": [row[place] for row in rows], "input_split_sizes": rows[place]}
        return self._apart(dist.all_to_all_single, self.count, self.count, expected, **splits)

    def send(self) -> Prepared:
        return self._apart(
            pass_on, self.count, self.count, lambda: self._data([self.ranks[self._place - 1]], self.count)
        )


def require_ring(rank: Rank) -> None:
    """Of all the ranks."""
    if reason := rank.why_refused([each, (each + 1) % rank.world] for each in range(rank.world)):
        pytest.skip(reason)


def pass_on(result: torch.Tensor, own: torch.Tensor, group: Any) -> None:
    """To the next rank of a ring, and from the one before."""
    ranks, place = dist.get_process_group_ranks(group or dist.group.WORLD), dist.get_rank(group)
    sending = dist.P2POp(dist.isend, own, ranks[(place + 1) % len(ranks)], group)
    for work in dist.batch_isend_irecv([sending, dist.P2POp(dist.irecv, result, ranks[place - 1], group)]):
        work.wait()


def bus_factor(name: str, size: int) -> float:
    """As nccl-tests defines it."""
    if name in ("broadcast", "reduce", "send"):
        return 1.0
    return (2 if name == "all_reduce" else 1) * (size - 1) / size
