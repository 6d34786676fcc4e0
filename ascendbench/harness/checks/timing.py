"""Timing a callable on a device. docs/method.md gives the reasons for each step."""

import gc
import math
import statistics
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ascendbench.backends.backend import Gate, TimingEvent, Work
from ascendbench.backends.device import Device

_SAMPLE_SECONDS = 0.005  # long enough to drown the cost of two events
_MOST_GATED_CALLS = 50  # the queue of a held stream is finite
_MOST_CALLS = 1000
_STEADY_SAMPLES, _MOST_SAMPLES = 10, 1000
_STEADY_WITHIN = 0.01
_GATE_MISSES = 3
_OTHER_STREAM_SECONDS = 0.001
# A call that keeps the host this long is no launch: it waits or computes. Each try of a gate would take many seconds.
_LONGEST_LAUNCH_SECONDS = 0.05
# Work that returns faster than this cannot have waited for a device, so it has either queued something or done nothing.
_SHORTEST_WAIT_SECONDS = 50e-6
_SHORTEST_KERNEL_SECONDS = 0.3e-6  # the smallest kernels of today's accelerators take over 1 us
_LONGEST_EVENTS_SECONDS = 50e-6
_TRIES_FOR_NOTHING = 5
_COLD_WARM_UPS, _LONGEST_COLD_CALL_SECONDS = 24, 500e-6


class Samples(NamedTuple):
    """The samples of one measurement, and how they were taken."""

    samples: list[float]
    """Seconds for one call: each is the mean over `calls` calls in a row."""
    calls: int
    method: str
    clock: Literal["device", "host"] = "host"


class Effort(NamedTuple):
    """How much one measurement may spend, and what it takes at least."""

    seconds: float
    least_warm_ups: int = 4
    least_samples: int = 5


def effort_for(device: Device, seconds: float) -> Effort:
    """Gives the effort for a budget. A rehearsal tests the code and not the speed, so it times few calls."""
    return Effort(seconds, least_warm_ups=1, least_samples=1) if device.backend.is_rehearsal() else Effort(seconds)


class _SingleCall(NamedTuple):
    """One call by itself, in seconds."""

    host: float
    device: float
    wall: float
    other_streams: float
    """How long the device went on working after the current stream had finished."""


def is_steady(samples: Sequence[float]) -> bool:
    """Says whether the median is known to within 1%.

    Its 95% interval is taken as 1.58 IQR / sqrt(n), as for the notch of a box plot.
    """
    if len(samples) < _STEADY_SAMPLES:
        return False
    first, median, third = statistics.quantiles(samples, n=4)
    return 1.58 * (third - first) / math.sqrt(len(samples)) <= _STEADY_WITHIN * median


def record_event(device: Device) -> TimingEvent:
    """Marks the point that the device's current stream has reached."""
    return device.backend.record_event(device.process_index)


def clock_of(device: Device) -> Literal["device", "host"]:
    """Says whose clock the device's events use."""
    return "host" if device.backend.is_host else "device"


def _seconds_between(start: TimingEvent, end: TimingEvent) -> float:
    end.synchronize()
    return start.elapsed_time(end) / 1e3


def _try_once(work: Work, device: Device) -> _SingleCall:
    start, began = record_event(device), time.perf_counter()
    work()
    returned, end = time.perf_counter(), record_event(device)
    end.synchronize()
    device.synchronize()
    finished, after = time.perf_counter(), record_event(device)
    return _SingleCall(returned - began, _seconds_between(start, end), finished - began, _seconds_between(end, after))


def _shortest(trials: Sequence[_SingleCall]) -> _SingleCall:
    return _SingleCall(*map(min, zip(*trials, strict=True)))


def _may_be_cold(call: _SingleCall) -> bool:
    """Says whether a cold cache could explain all of a call's time. On a busy host, several in a row can meet one."""
    is_idle = call.device < _SHORTEST_WAIT_SECONDS + call.host
    return is_idle and _SHORTEST_WAIT_SECONDS < call.host < _LONGEST_COLD_CALL_SECONDS


def _warm_up(work: Work, device: Device, effort: Effort) -> _SingleCall:
    """Finds out what a call costs.

    The shortest counts, since compiling, allocating and any disturbance only ever add time.
    """
    trials = [_try_once(work, device)]
    limit = time.perf_counter() + effort.seconds / 10
    while (
        len(trials) < effort.least_warm_ups
        or time.perf_counter() + trials[-1].wall < limit
        or (len(trials) < _COLD_WARM_UPS and _may_be_cold(_shortest(trials)))
    ):
        trials.append(_try_once(work, device))
    return _shortest(trials)


class _Timed:
    """Some calls between two events."""

    def __init__(self, work: Work, device: Device, calls: int, whole_device: bool = False) -> None:
        self._work, self._device, self._calls, self._whole_device = work, device, calls, whole_device

    def enqueue(self) -> None:
        work = self._work
        self._start = record_event(self._device)
        for _ in range(self._calls):
            work()
        if self._whole_device:
            self._device.synchronize()
        self._end = record_event(self._device)

    def seconds(self) -> float:
        seconds = _seconds_between(self._start, self._end)
        self._device.synchronize()
        return seconds

    def seconds_behind(self, gate: Gate, expected: float) -> float | None:
        """Gives None if the gate had to open before all calls were queued."""
        was_held = gate(self.enqueue, expected)
        seconds = self.seconds()
        return seconds if was_held else None


def _has_enough(samples: Sequence[float], effort: Effort, limit: float) -> bool:
    is_spent = len(samples) >= _MOST_SAMPLES or (len(samples) >= effort.least_samples and time.perf_counter() > limit)
    return is_spent or is_steady(samples)


def _sample_gated(
    work: Work, device: Device, gate: Gate, calls: int, trial: _SingleCall, effort: Effort
) -> list[float] | str:
    """Gives the samples, or the reason why a gate cannot time this work."""
    if trial.host > _LONGEST_LAUNCH_SECONDS:
        return "the work keeps the host busy"
    empty, batch = _Timed(work, device, 0), _Timed(work, device, calls)
    gate(empty.enqueue, 1e-4)
    cost_of_events = empty.seconds()
    expected, misses, limit = calls * trial.host + 1e-4, 0, time.perf_counter() + effort.seconds
    samples: list[float] = []
    while not _has_enough(samples, effort, limit):
        seconds = batch.seconds_behind(gate, expected)
        if seconds is not None:
            samples.append(seconds / calls)
            continue
        misses += 1
        if misses == _GATE_MISSES:
            return "the work waits for the device"
        expected *= 2  # the host may only have been slow
    return samples if statistics.median(samples) * calls > 2 * cost_of_events else "the work queues next to nothing"


def _sample_ungated(batch: _Timed, calls: int, effort: Effort) -> list[float]:
    limit = time.perf_counter() + effort.seconds
    samples: list[float] = []
    while not _has_enough(samples, effort, limit):
        batch.enqueue()
        samples.append(batch.seconds() / calls)
    return samples


def _queues_nothing(work: Work, device: Device, gate: Gate, trial: _SingleCall) -> bool:
    """Says whether many calls behind a gate take no longer than no call at all."""
    if trial.host > _SHORTEST_WAIT_SECONDS:
        return False
    shortest = []
    for calls in (_MOST_GATED_CALLS, 0):
        batch = _Timed(work, device, calls)
        tries = []
        for _ in range(_TRIES_FOR_NOTHING):
            seconds = batch.seconds_behind(gate, calls * trial.host + 1e-4)
            if seconds is None:  # it waited for the device
                return False
            tries.append(seconds)
        shortest.append(min(tries))
    with_calls, without = shortest
    # A disturbance may have lengthened every empty batch, so their time counts only as far as events can cost.
    return with_calls - min(without, _LONGEST_EVENTS_SECONDS) < _MOST_GATED_CALLS * _SHORTEST_KERNEL_SECONDS


def _time(work: Work, device: Device, effort: Effort, use_gate: bool, calls: int | None, must_work: bool) -> Samples:
    trial = _warm_up(work, device, effort)
    gate, clock_name = device.backend.gate(device.process_index), device.backend.clock_name()
    leaves_work_running = trial.other_streams > max(_OTHER_STREAM_SECONDS, trial.device)
    if must_work and gate and not leaves_work_running and _queues_nothing(work, device, gate, trial):
        raise ValueError(
            "the work did nothing on the device's current stream, so it has no rate; "
            "if it is the host's work, pass clock='host'"
        )
    # A sample should fill `_SAMPLE_SECONDS`, and the budget should still hold enough samples.
    fitting = math.ceil(min(_SAMPLE_SECONDS / max(trial.device, 1e-9), effort.seconds / _STEADY_SAMPLES / trial.wall))
    how = "ungated"
    if leaves_work_running:
        how = "ungated, to a synchronise of the device (the work leaves another stream running)"
    elif use_gate and gate:
        count = calls or min(fitting, _MOST_GATED_CALLS)
        samples = _sample_gated(work, device, gate, count, trial, effort)
        if not isinstance(samples, str):
            return Samples(samples, count, f"{clock_name}, gated", clock_of(device))
        how = f"ungated ({samples})"
    count = calls or min(fitting, _MOST_CALLS)
    samples = _sample_ungated(_Timed(work, device, count, leaves_work_running), count, effort)
    return Samples(samples, count, f"{clock_name}, {how}" if gate else clock_name, clock_of(device))


def time_work(
    work: Work, device: Device, effort: Effort, gate: bool = True, calls: int | None = None, must_work: bool = False
) -> Samples:
    """Times `work` within the effort. With `must_work`, work that leaves the device idle is a ValueError."""
    device.backend.select(device.process_index)
    was_collecting = gc.isenabled()
    gc.disable()  # a collection in the middle of a sample would be timed with it
    try:
        return _time(work, device, effort, gate, calls, must_work)
    finally:
        if was_collecting:
            gc.enable()
