"""Estimates how long the default run takes on a real server from its plan and from the host's measured work."""

import math
import tempfile
from pathlib import Path
from typing import NamedTuple

from ascendbench.harness.config.settings import LEVEL_LIMITS, Settings
from ascendbench.harness.machine.targets import choose_target, target_environment
from ascendbench.harness.run.catalogue import await_collection
from ascendbench.harness.run.request import default_request
from ascendbench.harness.workers.protocol import Assignment, Planned
from ascendbench.harness.workers.queues import Worker
from ascendbench.harness.workers.sampling import take_sample
from ascendbench.harness.workers.schedule import start_of_preparations

# The seconds that are assumed for each.
START, CONVERSION, OPENING, MEMORY_PASS, MATRIX_GROUP = 20, 60, 2, 2.5, 300
STARTS_IN_SERIES = 4  # the workers, the stages, the worker for all devices, and the ranks

# The host's CPU seconds at `quick`, as `make rehearsal` measures them.
EACH_CARD, IN_EXCLUSIVE_CHECKS, REFERENCES, SOFTWARE = 35.8, 1.9, 27.2, 5.4
SLOWER_CORE = 3  # a Kunpeng 920's core, against the one that was measured
SPEED_UP_OF_REFERENCES = 4  # on their 8 threads


class Depth(NamedTuple):
    """What grows with the level."""

    rounds_of_conversions: int
    memory_passes: int
    """Each writes and reads 92% of 64 GB. Passes over a smaller share are added up."""
    host_work: int
    """Over that of `quick`. It is assumed to grow as the language model's layers do."""


DEPTHS = {"quick": Depth(1, 3, 1), "standard": Depth(3, 12, 4), "full": Depth(3, 91, 16)}


def plan_for(devices: int, level: str) -> list[Planned]:
    settings, args = Settings(target="emulator", level=level), default_request(has_duration=False).pytest_args()
    with tempfile.TemporaryDirectory() as folder:
        environment = target_environment(choose_target(settings), settings, Path(folder))
        worker = Worker(Assignment(settings, "cpu", list(range(devices)), [], args, f"{folder}/a.log"), environment, [])
        try:
            return take_sample(await_collection(worker).plan, ()).kept
        finally:
            worker.close()


def checks_in_series(plan: list[Planned], devices: int) -> int:
    """Checks that run side by side count once, and `test_pairs` counts once for each pair."""
    side_by_side = {each.check.id for each in plan if len(each.check.devices) == 1 and not each.exclusive}
    return len(side_by_side) + sum(each.check.id not in side_by_side for each in plan) + math.comb(devices, 2)


def checks_beside_conversions(plan: list[Planned]) -> int:
    """Counts the first card's checks from the start of the conversions to the first check that needs one."""
    queue = [each for each in plan if each.check.devices == [0]]
    first = next(place for place, each in enumerate(queue) if each.is_prepared)
    return first - start_of_preparations([each.exclusive for each in queue], first)


def seconds_by_part(devices: int, level: str) -> dict[str, float]:
    plan, depth, check = plan_for(devices, level), DEPTHS[level], 2 * LEVEL_LIMITS[level].budget
    groups = {each.check.id for each in plan if each.check.id.startswith("operators/matrix")}
    host = EACH_CARD + (devices - 1) * IN_EXCLUSIVE_CHECKS + SOFTWARE + REFERENCES / SPEED_UP_OF_REFERENCES
    return {
        "starts": STARTS_IN_SERIES * START + devices * OPENING,
        "conversions": max(0, depth.rounds_of_conversions * CONVERSION - checks_beside_conversions(plan) * check),
        "checks": checks_in_series(plan, devices) * check,
        "memory": depth.memory_passes * MEMORY_PASS,
        "operator matrix": len(groups) * MATRIX_GROUP,
        "host's work": depth.host_work * SLOWER_CORE * host,
    }


if __name__ == "__main__":
    for level in DEPTHS:
        for devices in (8, 16):
            parts = seconds_by_part(devices, level)
            words = ", ".join(f"{name} {seconds:.0f} s" for name, seconds in parts.items())
            print(f"{level} on {devices} devices: {sum(parts.values()) / 60:.1f} minutes ({words})")
