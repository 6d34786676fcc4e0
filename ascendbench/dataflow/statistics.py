"""What each node has done. Workers count in memory that the caller shares, so it can be read while they are busy."""

import mmap
import os
from typing import NamedTuple

from ascendbench.processes.memory_files import new_memory_file


class NodeStatistics(NamedTuple):
    """What one node has done since its graph started."""

    items: int
    failures: int
    seconds: float
    """The time in the node's own code, including the wait for its device."""
    queue_depth: int
    """Items in its fullest input queue, when it last looked."""
    deepest_queue: int
    device_bytes: int
    """The bytes that it copied within the device, into the buffers of its outputs."""
    host_bytes: int
    """The bytes that it copied to, from or within host memory."""


class Counters:
    """One node's row of the shared table. Without a row, it counts in private memory."""

    def __init__(self, row: "memoryview[float] | None" = None) -> None:
        self._row = [0.0] * len(NodeStatistics._fields) if row is None else row

    def add(self, name: str, amount: float) -> None:
        """Adds to the field of `NodeStatistics` that has this name."""
        self._row[NodeStatistics._fields.index(name)] += amount

    def saw_queue(self, depth: int) -> None:
        """Records how many items are now in the node's fullest input queue."""
        place = NodeStatistics._fields.index("queue_depth")
        self._row[place], self._row[place + 1] = depth, max(depth, self._row[place + 1])

    def read(self) -> NodeStatistics:
        """Returns the counts as they are now."""
        return NodeStatistics._make(
            float(value) if name == "seconds" else int(value)
            for name, value in zip(NodeStatistics._fields, self._row, strict=True)
        )


def new_table(nodes: int) -> int:
    """Makes a table of zeros with a row for each node, and returns its file descriptor. The caller closes that."""
    descriptor = new_memory_file("ascendbench-statistics")
    os.ftruncate(descriptor, 8 * nodes * len(NodeStatistics._fields))
    return descriptor


def open_table(descriptor: int) -> list[Counters]:
    """Maps a table that `new_table` made, and returns the counters of each node."""
    table, width = memoryview(mmap.mmap(descriptor, 0)).cast("d"), len(NodeStatistics._fields)
    return [Counters(table[start : start + width]) for start in range(0, len(table), width)]
