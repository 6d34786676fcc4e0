"""Making a group does not show that it works, so each carries real collectives."""

from typing import Any

import pytest

from ascendbench.mesh import Layout, ParallelState
from ascendbench.testing import Rank, by_level, configured

from .layouts import BUILT_IN, parallel_state, why_refused
from .operations import Collectives, bus_factor

COUNT = by_level(quick=1 << 18, standard=1 << 24)
CONFIGURED = {
    ",".join(f"{name}={size}" for name, size in table.given.items()): table.given for table in configured().layout
}


def verify_pipelines(rank: Rank, state: ParallelState) -> None:
    """Sends from each stage to the next, as activations go, and then back, as gradients go."""
    collectives = Collectives(rank, state.get_group("pp"), COUNT)
    for direction, step in (("forward", 1), ("backward", -1)):
        rank.step(f"sending {direction} along the pipelines")
        prepared = collectives.along_chain(step)
        rank.measure(prepared.work, nbytes=collectives.nbytes, variant=f"pp {direction}")
        prepared.verify(rank)


def verify_groups(rank: Rank, state: ParallelState) -> None:
    """Runs an all-gather and a timed all-reduce in each distinct group of the layout, and verifies both."""
    if state.is_group_enable("pp"):
        verify_pipelines(rank, state)
    for names in state.layout.distinct():
        rank.step(f"the group {names[0]}")
        collectives = Collectives(rank, state.get_group(names[0]), COUNT)
        assert collectives.ranks == state.layout.group_of(names[0], rank.index)
        collectives.all_gather().verify(rank)

        prepared, factor = collectives.all_reduce(), bus_factor("all_reduce", len(collectives.ranks))
        rank.measure(prepared.work, nbytes=collectives.nbytes, bus_factor=factor, variant=names[0])

        prepared.verify(rank)
    for warning in state.layout.warnings:
        rank.notes.warn(f"In {state.layout}: {warning}")


@pytest.mark.parametrize("name", by_level(quick=["shard", "hybrid", "sequence", "pipeline"], standard=list(BUILT_IN)))
def test_built_in(rank: Rank, name: str) -> None:
    """Collectives in the groups of a parallel layout.

    Trouble in a sub-group alone points at HCCL's ports or memory, or at another process on a card.
    """
    with parallel_state(rank, BUILT_IN[name](rank.world)) as state:
        verify_groups(rank, state)


if CONFIGURED:

    @pytest.mark.parametrize("sizes", CONFIGURED.values(), ids=list(CONFIGURED))
    def test_yours(rank: Rank, sizes: dict[str, Any]) -> None:
        """Collectives in the groups of your layout.

        Trouble in one group points at the links that it alone uses.
        """
        if reason := why_refused(rank, Layout(rank.world, **sizes)):
            raise ValueError(reason)  # a job's layout that does not fit is an error, and is not skipped
        with parallel_state(rank, sizes) as state:
            verify_groups(rank, state)
