"""Keeping a worker on the cores next to its card. Linux then takes the worker's memory from that node too."""

import contextlib
import os
from pathlib import Path


def parse_cpu_list(text: str) -> set[int]:
    """Reads a list of cores as Linux writes it, such as `0-2,8`."""
    spans = (item.partition("-") for item in text.strip().split(",") if item)
    return {cpu for first, _, last in spans for cpu in range(int(first), int(last or first) + 1)}


def local_cpus(bus_id: str | None, root: Path = Path("/")) -> set[int]:
    """Gives the card's own cores among those that this process may use. It is empty if they are unknown."""
    with contextlib.suppress(OSError, ValueError):
        if bus_id:
            listed = (root / "sys/bus/pci/devices" / bus_id / "local_cpulist").read_text()
            return parse_cpu_list(listed) & os.sched_getaffinity(0)
    return set()


def bind_near(bus_id: str | None) -> None:
    """Keeps this process on the card's own cores, where the system allows that."""
    if cpus := local_cpus(bus_id):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cpus)
