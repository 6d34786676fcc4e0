"""The built-in layouts, each from the number of ranks."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from ascendbench.mesh import Layout, ParallelState, destroy_parallel_state, init_parallel_state
from ascendbench.testing import Rank

BUILT_IN: dict[str, Callable[[int], dict[str, int]]] = {
    "shard": lambda world: {},
    "hybrid": lambda world: {"fsdp": max(2, world // 2)},
    "tensor": lambda world: {"tp": 2},
    "sequence": lambda world: {"ulysses": 2, "ring": 2},
    "experts": lambda world: {"ep": 2, "efsdp": 2},
    "mixed": lambda world: {"tp": 2, "ulysses": 2, "fsdp": 2},
}
_ARGUMENT_ORDER = ("dp", "fsdp", "tp", "ring", "ulysses", "ep", "efsdp", "edp")


def why_refused(rank: Rank, layout: Layout) -> str | None:
    """Gives the reason why the server's wiring allows no such groups, or None if it allows them all."""
    return rank.why_refused(group for names in layout.distinct() for group in layout.groups(names[0]))


@contextlib.contextmanager
def parallel_state(rank: Rank, sizes: dict[str, Any]) -> Iterator[ParallelState]:
    """Makes the layout's groups, or skips the check if it does not fit.

    The groups are destroyed afterwards, since each holds device memory.
    """
    try:
        layout = Layout(rank.world, **sizes)
    except ValueError:
        pytest.skip(f"the layout does not fit {rank.world} ranks")
    if reason := why_refused(rank, layout):
        pytest.skip(reason)
    rank.step(f"making the groups of {layout}")
    arguments: list[Any] = [layout.size(name) for name in _ARGUMENT_ORDER]
    yield init_parallel_state(*arguments)
    rank.device.synchronize()
    destroy_parallel_state()
