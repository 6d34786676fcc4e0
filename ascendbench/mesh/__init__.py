"""Parallel layouts and their process groups. docs/mesh.md is the guide."""

from ascendbench.mesh.layout import Layout
from ascendbench.mesh.state import (
    ParallelState,
    destroy_parallel_state,
    get_parallel_state,
    init_parallel_state,
    init_parallel_state_from_config,
    is_parallel_state_initialized,
)

__all__ = [
    "Layout",
    "ParallelState",
    "destroy_parallel_state",
    "get_parallel_state",
    "init_parallel_state",
    "init_parallel_state_from_config",
    "is_parallel_state_initialized",
]
