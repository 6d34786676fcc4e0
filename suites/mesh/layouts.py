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
_ORDER = ("dp", "fsdp", "tp", "ring", "ulysses", "ep", "efsdp", "edp")


@contextlib.contextmanager
def parallel_state(rank: Rank, sizes: dict[str, Any]) -> Iterator[ParallelState]:
    """Skips the check if the sizes do not fit. The groups are destroyed afterwards, since each holds device memory."""
    try:
        layout = Layout(rank.world, **sizes)
    except ValueError:
        pytest.skip(f"the layout does not fit {rank.world} ranks")
    rank.step(f"making the groups of {layout}")
    arguments: list[Any] = [layout.size(name) for name in _ORDER]
    yield init_parallel_state(*arguments)
    rank.device.synchronize()
    destroy_parallel_state()
