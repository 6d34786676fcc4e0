"""The built-in layouts, each from the number of ranks."""

import contextlib
import itertools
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
    "pipeline": lambda world: {"pp": 2},
    "long_pipeline": lambda world: {"pp": 4},
}
_ARGUMENT_ORDER = ("dp", "fsdp", "tp", "ring", "ulysses", "ep", "efsdp", "edp")


def why_refused(rank: Rank, layout: Layout) -> str | None:
    """Gives the reason why the server allows no such groups or sends, or None if it allows them all."""
    groups = [group for names in layout.distinct() for group in layout.groups(names[0])]
    hops = [hop for pipeline in layout.groups("pp") for hop in itertools.pairwise(pipeline)]
    if hops and not rank.device.supports("send"):
        return f"a pipeline needs sends between ranks, and {rank.device.name} has none"
    return rank.why_refused([*groups, *hops])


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
    yield init_parallel_state(*arguments, pipeline_parallel_size=layout.size("pp"))
    rank.device.synchronize()
    destroy_parallel_state()
