"""Timing a callable on a device. docs/method.md gives the reasons for each step."""

import gc
import math
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from ascendbench.backends.device import Device, Stamp, Work

_SAMPLE_SECONDS = 0.005  # long enough to drown the cost of two events
_MOST_GATED_CALLS = 50  # a held stream's queue is finite
_MOST_CALLS = 1000
_LEAST_SAMPLES, _STEADY_SAMPLES, _MOST_SAMPLES = 5, 10, 1000
_STEADY_WITHIN = 0.01
_GATE_MISSES = 3
_STRAY_SECONDS = 0.001


class Timing(NamedTuple):
    samples: list[float]
    """Seconds for one call: each is the mean over `calls` calls in a row."""
    calls: int
    method: str
    wall_seconds: float
    """What one call costs in real time, with its wait."""


class _Trial(NamedTuple):
    """One call by itself, in seconds."""

    host: float
    device: float
    wall: float
    stray: float
    """How long the device went on working after the current stream had finished."""


def is_steady(samples: Sequence[float]) -> bool:
    """Whether the median's 95% interval, 1.58 IQR / sqrt(n) as for a box plot's notch, is within 1% of it."""
    if len(samples) < _STEADY_SAMPLES:
        return False
    first, median, third = statistics.quantiles(samples, n=4)
    return 1.58 * (third - first) / math.sqrt(len(samples)) <= _STEADY_WITHIN * median


def _between(start: Stamp, end: Stamp) -> float:
    end.synchronize()
    return start.elapsed_time(end) / 1e3


def _try_once(work: Work, device: Device) -> _Trial:
    start, began = device._stamp(), time.perf_counter()
    work()
    returned, end = time.perf_counter(), device._stamp()
    end.synchronize()
    device.synchronize()
    finished, after = time.perf_counter(), device._stamp()
    return _Trial(returned - began, _between(start, end), finished - began, _between(end, after))


def _warm_up(work: Work, device: Device, seconds: float) -> _Trial:
    """The first call may compile or allocate, so it tells nothing. Of the rest, the least is the least disturbed."""
    work()
    device.synchronize()
    limit = time.perf_counter() + seconds
    trials: list[_Trial] = []
    while len(trials) < 3 or time.perf_counter() < limit:
        trials.append(_try_once(work, device))
    return _Trial(*map(min, zip(*trials, strict=True)))


class _Batch:
    """Some calls between two stamps."""

    def __init__(self, work: Work, device: Device, calls: int, whole_device: bool = False) -> None:
        self._work, self._device, self._calls, self._whole_device = work, device, calls, whole_device

    def enqueue(self) -> None:
        work = self._work
        self._start = self._device._stamp()
        for _ in range(self._calls):
            work()
        if self._whole_device:
            self._device.synchronize()
        self._end = self._device._stamp()

    def seconds(self) -> float:
        seconds = _between(self._start, self._end)
        self._device.synchronize()
        return seconds


def _enough(samples: Sequence[float], limit: float) -> bool:
    spent = len(samples) >= _MOST_SAMPLES or (len(samples) >= _LEAST_SAMPLES and time.perf_counter() > limit)
    return spent or is_steady(samples)


def _sample_gated(work: Work, device: Device, calls: int, trial: _Trial, budget: float) -> list[float] | str:
    """The samples, or why a gate cannot time this work."""
    assert device._gate
    empty, batch = _Batch(work, device, 0), _Batch(work, device, calls)
    device._gate(empty.enqueue, 1e-4)
    floor = empty.seconds()
    expected, misses, limit = calls * trial.host + 1e-4, 0, time.perf_counter() + budget
    samples: list[float] = []
    while not _enough(samples, limit):
        held = device._gate(batch.enqueue, expected)
        seconds = batch.seconds()
        if held:
            samples.append(seconds / calls)
        elif (misses := misses + 1) == _GATE_MISSES:
            return "the work waits for the device"
        else:
            expected *= 2  # the host may only have been slow
    return samples if statistics.median(samples) * calls > 2 * floor else "the work queues next to nothing"


def _sample_ungated(batch: _Batch, calls: int, budget: float) -> list[float]:
    limit = time.perf_counter() + budget
    samples: list[float] = []
    while not _enough(samples, limit):
        batch.enqueue()
        samples.append(batch.seconds() / calls)
    return samples


def _time(work: Work, device: Device, budget: float, gate: bool, calls: int | None) -> Timing:
    trial = _warm_up(work, device, budget / 10)
    fitting = min(_SAMPLE_SECONDS / max(trial.device, 1e-9), budget / _STEADY_SAMPLES / trial.wall)
    stray = trial.stray > max(_STRAY_SECONDS, trial.device)
    how = "ungated"
    if stray:
        how = "ungated, to a synchronise of the device (the work leaves another stream running)"
    elif gate and device._gate:
        count = calls or min(math.ceil(fitting), _MOST_GATED_CALLS)
        samples = _sample_gated(work, device, count, trial, budget)
        if not isinstance(samples, str):
            return Timing(samples, count, f"{device._clock}, gated", trial.wall)
        how = f"ungated ({samples})"
    count = calls or min(math.ceil(fitting), _MOST_CALLS)
    samples = _sample_ungated(_Batch(work, device, count, stray), count, budget)
    return Timing(samples, count, f"{device._clock}, {how}" if device._gate else device._clock, trial.wall)


def time_work(work: Work, device: Device, budget: float, gate: bool = True, calls: int | None = None) -> Timing:
    device._select()
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _time(work, device, budget, gate, calls)
    finally:
        if collecting:
            gc.enable()
