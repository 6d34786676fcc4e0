"""Estimates how long the default run takes on a real server, from the counts in its plan. It measures nothing."""

import math
import tempfile
from pathlib import Path

from ascendbench.harness.config.settings import Settings
from ascendbench.harness.machine.targets import choose_target, target_environment
from ascendbench.harness.run.catalogue import await_collection
from ascendbench.harness.run.request import default_request
from ascendbench.harness.workers.protocol import Assignment, Planned
from ascendbench.harness.workers.queues import Worker
from ascendbench.harness.workers.sampling import take_sample

START, CONVERSION, OPENING, CHECK = 20, 60, 2, 0.3
"""The seconds that are assumed for each."""
STARTS_IN_SERIES = 5  # workers, followers, stages, the worker for all devices, and ranks
CONVERSIONS_IN_SERIES = 2  # those of the inference suite, and that of a compiled stage


def plan_for(devices: int) -> list[Planned]:
    settings, args = Settings(target="emulator"), default_request(has_duration=False).pytest_args()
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


if __name__ == "__main__":
    for devices in (8, 16):
        checks = checks_in_series(plan_for(devices), devices)
        parts = [STARTS_IN_SERIES * START, CONVERSIONS_IN_SERIES * CONVERSION, devices * OPENING, round(checks * CHECK)]
        total = " + ".join(map(str, parts)) + f" = {sum(parts)} s"
        print(f"{devices} devices: {checks} checks in series; {total}, or about {sum(parts) / 60:.1f} minutes")
