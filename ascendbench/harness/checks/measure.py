"""The `measure` fixture: from timings to a check's metrics."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
from pytest_benchmark.stats import Stats

from ascendbench.backends.device import Device, Work
from ascendbench.harness.checks.timing import Timing, is_steady, time_work
from ascendbench.harness.config.settings import Level
from ascendbench.results.model import MAX_SAMPLES, Metric

_Rung = TypeVar("_Rung")
HOST = Device(0, "host")

# The default name and unit of each kind of rate, and how many things make one unit.
_RATES = {
    "nbytes": ("bandwidth", "GB/s", 1e9),
    "operations": ("throughput", "TFLOPS", 1e12),
    "items": ("rate", "items/s", 1),
}


@dataclass(frozen=True)
class Measurement:
    value: float
    """The rate at the median time (a collective's mean) or, with no amount given, that time in microseconds."""
    unit: str
    median: float
    """Seconds for one call."""
    p99: float
    """Seconds for one call, over the samples."""
    spread: float
    """The interquartile range over the median."""
    steady: bool
    method: str


class Measure:
    def __init__(self, device: Device, level: Level, size: int | None, link_kind: str | None = None) -> None:
        self._link_kind = link_kind
        self._device = device
        self._level = level
        self._size = size
        self._last_wall = 0.0
        self._metrics: list[Metric] = []
        self._timings: dict[str, list[float]] = {}

    def __call__(
        self,
        work: Work,
        *,
        nbytes: float | None = None,
        operations: float | None = None,
        items: float | None = None,
        name: str | None = None,
        unit: str | None = None,
        variant: str | None = None,
        size: int | None = None,
        footprint: int | None = None,
        headline: str | None = None,
        gate: bool = True,
        clock: Literal["device", "host"] = "device",
        calls: int | None = None,
        budget: float | None = None,
        record: bool = True,
        peers: bool = True,
    ) -> Measurement:
        """Times `work`, which is called many times. docs/checks.md describes the arguments."""
        given = {"nbytes": nbytes, "operations": operations, "items": items}
        amounts = {kind: amount for kind, amount in given.items() if amount is not None}
        if len(amounts) > 1:
            raise TypeError(f"measure takes one of nbytes, operations and items, not {' and '.join(amounts)}")
        if unit and not amounts:
            raise TypeError("unit names a rate, so it needs nbytes, operations or items")
        for argument, number in {**amounts, "calls": calls, "budget": budget, "size": size}.items():
            if number is not None and not 0 < number < math.inf:
                raise ValueError(f"{argument} must be a positive number, not {number!r}")

        if clock not in ("device", "host"):
            raise ValueError(f"clock is 'device' or 'host', not {clock!r}")

        timing = time_work(work, HOST if clock == "host" else self._device, budget or self._level.budget, gate, calls)
        self._last_wall = timing.wall_seconds
        kind, amount = next(iter(amounts.items()), (None, 0.0))
        default_name, default_unit, scale = _RATES[kind] if kind else ("latency", "us", 1)
        name = (name or default_name) + (f"[{variant}]" if variant else "")
        metric = summarise(timing, name, unit or default_unit, amount / scale)
        metric.size, metric.headline, metric.peers = size or self._size, headline, peers
        if footprint and footprint <= self._device.cache_bytes:
            metric.method += "; cache-resident (the data fits in L2)"
        if record:
            self._add(metric, timing.samples)
        return measurement_of(metric)

    def record(self, name: str, value: float, unit: str, *, better: Literal["higher", "lower"], method: str) -> None:
        """Adds a figure that the check worked out itself."""
        if not math.isfinite(value):
            raise ValueError(f"the metric {name} must be finite, not {value!r}")
        if better not in ("higher", "lower"):
            raise ValueError(f"better is 'higher' or 'lower', not {better!r}")
        self._add(Metric(name=name, value=float(value), unit=unit, better=better, method=method), [])

    def ladder(self, rungs: Iterable[_Rung], cost: Callable[[_Rung], float]) -> Iterator[_Rung]:
        """Yields ever larger sizes, until one call would take too long for the level, going by the last measurement.

        So one check fits a slow host and a fast card alike. The first rung is always yielded.
        """
        last_cost = None
        for rung in rungs:
            if last_cost and self._last_wall * cost(rung) / last_cost > self._level.longest_call:
                return
            last_cost = cost(rung)
            yield rung

    def _add(self, metric: Metric, samples: list[float]) -> None:
        if metric.name in self._timings:
            raise ValueError(f"this check has measured {metric.name!r} already; give each figure its own name=")
        for field in ("name", "unit", "method", "headline"):
            if not isinstance(getattr(metric, field), str | None):
                raise TypeError(f"a metric's {field} must be text, not {getattr(metric, field)!r}")
        metric.size = metric.size and int(metric.size)
        if self._link_kind is not None:
            metric.link, metric.link_kind = [0, 1], self._link_kind
        self._metrics.append(metric)
        self._timings[metric.name] = samples

    def _add_host_timing(self, samples: Sequence[float], calls: int, method: str) -> None:
        metric = summarise(Timing(list(samples), calls, method, 0), "time", "us", 0)
        metric.size = self._size
        self._add(metric, list(samples))


def measurement_of(metric: Metric) -> Measurement:
    median, p99 = float(metric.seconds["median"]), float(metric.seconds["p99"])
    return Measurement(metric.value, metric.unit, median, p99, metric.spread or 0, bool(metric.steady), metric.method)


def summarise(timing: Timing, name: str, unit: str, amount: float, by_mean: bool = False) -> Metric:
    """A rate if `amount` is not 0, else a time in microseconds."""
    stats = Stats()  # type: ignore[no-untyped-call]
    stats.data = timing.samples
    if stats.median <= 0 or (amount and stats.min <= 0):
        raise ValueError(f"the work took no measurable time ({timing.method}); does it use the device?")

    def in_unit(seconds: float) -> float:
        return float(amount / seconds if amount else seconds * 1e6)

    count = len(timing.samples)
    kept = np.linspace(0, count - 1, min(count, MAX_SAMPLES)).round().astype(int)
    seconds = stats.as_dict()  # type: ignore[no-untyped-call]
    return Metric(
        name=name,
        value=in_unit(stats.mean if by_mean else stats.median),
        unit=unit,
        better="higher" if amount else "lower",
        method=f"{timing.method}; {count} samples of {timing.calls} call{'s' if timing.calls > 1 else ''}",
        samples=[float(f"{in_unit(timing.samples[index]):.6g}") for index in kept],
        spread=stats.iqr / stats.median,
        steady=is_steady(timing.samples),
        seconds={**seconds, "iterations": timing.calls, "p99": float(np.percentile(timing.samples, 99))},
    )
