"""A long load on all cards together."""

import itertools
import statistics
import time

import pytest

from ascendbench.testing import Device, Measure, Notes, extra_time, fits, run_duration

from .load import ROUND_SECONDS, Load
from .throttling import Period, describe_throttling, summarise_period

SIDES = (512, 1024, 2048, 4096)  # a smaller product is over before the next is launched, and hides a slow card
PERIOD_SECONDS = 1.0
REST_SECONDS = 1.5


def largest_load(device: Device, measure: Measure) -> Load:
    """Gives the load with the largest matrices that the device's speed and memory allow."""
    for side in measure.ladder(SIDES, lambda side: side**3):
        nbytes = 64 * side**2
        if side == SIDES[0] or fits(device, nbytes, host=nbytes):
            load = Load(device, side)
            measure(load.multiply_once, record=False, budget=0.05)
    return load


@pytest.mark.exact
@pytest.mark.once
@pytest.mark.together
def test_burn(device: Device, measure: Measure, notes: Notes) -> None:
    """Sustained load, with every result verified.

    A card that is wrong now and then corrupts training without a sign, and one that throttles slows every rank.
    """
    load, iterations = largest_load(device, measure), itertools.count(1)
    time.sleep(REST_SECONDS)  # choosing the size was a load too, and the first period is to show the speed after a rest

    periods: list[Period] = []
    began = time.monotonic()
    while not periods or periods[-1].ended < run_duration(600):
        limit = time.monotonic() + PERIOD_SECONDS
        with extra_time(PERIOD_SECONDS + ROUND_SECONDS):  # a hang is still caught within the deadline
            seconds = load.iterate(next(iterations))
            while time.monotonic() < limit:
                seconds += load.iterate(next(iterations))
        periods.append(summarise_period(time.monotonic() - began, load.operations, seconds))
        notes.chart("speed, TFLOPS", periods[-1].ended, periods[-1].speed)

    throttling = describe_throttling(periods)
    if throttling and not device.busy:  # on a busy card, the other process may have taken the time
        pytest.fail(throttling)
    speeds = [period.speed for period in periods]
    measure.record(
        "sustained",
        statistics.mean(speeds),
        "TFLOPS",
        better="higher",
        method=f"{device.backend.clock_name()}, ungated; mean of each second's median product",
        variant=str(load.side),
        samples=speeds,
        clock="host" if device.backend.is_host else "device",
    )
