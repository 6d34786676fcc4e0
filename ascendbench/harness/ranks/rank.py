"""The `rank` fixture, as a check's function sees it in each rank's process."""

import contextlib
import functools
import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch.distributed as dist
from msgspec.structs import replace

from ascendbench.backends.device import Device, Work
from ascendbench.harness.checks.context import CURRENT
from ascendbench.harness.checks.measure import Measure, Measurement, measurement_of, summarise
from ascendbench.harness.checks.notes import Notes
from ascendbench.harness.checks.timing import Timing
from ascendbench.harness.config.settings import LEVEL_LIMITS
from ascendbench.harness.ranks.pairing import rounds_of_pairs
from ascendbench.harness.ranks.store import Event, RankStore
from ascendbench.harness.ranks.topology import Place, why_no_group
from ascendbench.results.model import Member

_SAMPLE_SECONDS = 0.025
_MOST_CALLS, _LEAST_SAMPLES, _MOST_SAMPLES = 20, 5, 25


class Rank:
    """All ranks must call `measure`, `gather` and `pairs` alike."""

    def __init__(
        self,
        index: int,
        members: Sequence[Member],
        device: Device,
        visible: list[int],
        job: RankStore,
        order: int,
        places: Sequence[Place],
    ) -> None:
        self.index, self.world, self.device, self.notes = index, len(members), device, Notes()
        self._members, self._visible, self._job, self._places = members, visible, job, places
        self._gathers = (job.within(f"gather/{order}/{number}") for number in itertools.count())
        self._measure = Measure(device, LEVEL_LIMITS[CURRENT.level], None)
        self._failure: AssertionError | None = None

    def step(self, name: str) -> None:
        """Waits for the current stream, and says that this rank has got so far. A hang is told by its step."""
        self.device._finish_stream()
        self._job.announce(Event(self.index, "step", name))

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, as JSON and without a collective."""
        store = next(self._gathers)
        store.post(self.index, value)
        return store.read_all(self.world)

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """An assertion that fails inside fails the check at its end, so that the other ranks are not left waiting."""
        try:
            yield
        except AssertionError as error:
            self._failure = self._failure or error

    def why_refused(self, groups: Iterable[Sequence[int]]) -> str | None:
        """The reason, if the machine's wiring rules out one of these groups of ranks."""
        return next(filter(None, (why_no_group([self._places[rank] for rank in group]) for group in groups)), None)

    def pairs(self) -> Iterator[tuple[list[int], Any]]:
        """Turn by turn: this rank's pair and its process group, or `[]` and None while it sits out."""
        for every in rounds_of_pairs(self.world):
            turns = [kept for turn in every if (kept := [pair for pair in turn if not self.why_refused([pair])])]
            if not turns:
                continue
            self.step("making groups of two")
            group, _ = dist.new_subgroups_by_enumeration([pair for turn in turns for pair in turn])
            for turn in turns:
                pair = next((pair for pair in turn if self.index in pair), [])
                yield pair, group if pair else None
            if group:
                self.device.synchronize()
                dist.destroy_process_group(group)

    def measure(
        self,
        work: Work | None,
        *,
        nbytes: int,
        bus_factor: float = 1.0,
        variant: str | None = None,
        size: int | None = None,
        headline: str | None = None,
        pair: Sequence[int] = (),
        record: bool = True,
    ) -> Measurement:
        """Times a collective by its slowest rank, and gives its algorithm bandwidth. docs/mesh.md has the rest."""
        self.step(f"timing {variant or nbytes}")
        timed = self._time(work)
        slowest: dict[tuple[int, ...], tuple[Timing, str]] = {}
        for timing, ends, kind in self.gather([timed, pair, self._link_kind(pair)]):
            if timing and sum(timing[0]) >= sum(slowest.get(tuple(ends), ([[]],))[0][0]):
                slowest[tuple(ends)] = Timing(*timing), kind
        for ends, (timing, kind) in slowest.items():
            suffix = f"[{ends[0]} and {ends[1]}]" if ends else f"[{variant}]" if variant else ""
            figure = functools.partial(summarise, timing, by_mean=True)  # as nccl-tests and hccl_test do
            algbw = figure(f"algbw{suffix}", "GB/s", nbytes / 1e9)
            metrics = [replace(algbw, link=list(ends), link_kind=kind)]
            if not ends:
                busbw = figure(f"busbw{suffix}", "GB/s", bus_factor * nbytes / 1e9)
                metrics += [replace(busbw, headline=headline), figure(f"latency{suffix}", "us", 0)]
            for metric in metrics if record else []:
                self._measure._add(replace(metric, size=size), timing.samples)
        return measurement_of(algbw)

    def is_affordable(self, growth: float) -> bool:
        """Whether a call that many times as long as the last one measured would suit the level."""
        return self._measure._last_wall * growth <= LEVEL_LIMITS[CURRENT.level].longest_call

    def _time(self, work: Work | None) -> Timing | None:
        """The ranks agree on the number of calls first. Waiting for one more call then lines them up."""
        device, walls = self.device, []
        for _ in range(3):
            began = time.perf_counter()
            if work:
                work()
            device._finish_stream()
            walls.append(time.perf_counter() - began)
        wall = self._measure._last_wall = max(self.gather(min(walls)))
        if work is None:
            return None
        calls = min(_MOST_CALLS, math.ceil(_SAMPLE_SECONDS / wall))
        count = min(_MOST_SAMPLES, max(_LEAST_SAMPLES, int(LEVEL_LIMITS[CURRENT.level].budget / 4 / calls / wall)))
        work()
        device._finish_stream()
        stamps = [device._stamp()]
        for _ in range(count):
            for _ in range(calls):
                work()
            stamps.append(device._stamp())
        device._finish_stream()
        stamps[-1].synchronize()
        samples = [start.elapsed_time(end) / 1e3 / calls for start, end in itertools.pairwise(stamps)]
        return Timing(samples, calls, f"{device._clock}, ungated, the mean on the slowest of the ranks", wall)

    def _link_kind(self, pair: Sequence[int]) -> str:
        if not pair:
            return ""
        ours, theirs = self._members[self.index], self._members[sum(pair) - self.index]
        return self.device._link_kind(self._visible.index(theirs.device)) if ours.node == theirs.node else "network"

    def _conclude(self) -> None:
        self.step("its end")
        if self._failure:
            raise self._failure

    def _with_findings(self, event: Event) -> Event:
        figures = (self._measure._metrics, self._measure._timings) if self.index == 0 else ([], {})
        event.metrics, event.timings = figures
        event.facts, event.warnings = self.notes._facts, self.notes._warnings
        return event
