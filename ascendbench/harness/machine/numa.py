"""Keeping a worker on the cores next to its card. Linux then takes the worker's memory from that node too."""

import contextlib
import os
from pathlib import Path


def parse_cpu_list(text: str) -> set[int]:
    spans = (item.partition("-") for item in text.strip().split(",") if item)
    return {cpu for first, _, last in spans for cpu in range(int(first), int(last or first) + 1)}


def local_cpus(bus_id: str | None, root: Path = Path("/")) -> set[int]:
    """The card's own cores among those that this process may use; empty where that is unknown."""
    with contextlib.suppress(OSError, ValueError):
        if bus_id:
            listed = (root / "sys/bus/pci/devices" / bus_id / "local_cpulist").read_text()
            return parse_cpu_list(listed) & os.sched_getaffinity(0)
    return set()


def bind_near(bus_id: str | None) -> None:
    if cpus := local_cpus(bus_id):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cpus)
