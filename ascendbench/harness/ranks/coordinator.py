"""The coordinator: it runs a check on all ranks, under a deadline, and keeps the ranks for the next check."""

import platform
import random
import time
from collections.abc import Callable, Sequence

from ascendbench.harness import advice
from ascendbench.harness.ranks.diagnosis import ENDINGS, RanksFailed, diagnose, name_ranks, narrow_down
from ascendbench.harness.ranks.launcher import Launcher
from ascendbench.harness.ranks.process import PROBES
from ascendbench.harness.ranks.store import Cluster, Event, Order, RankStore, loopback_store
from ascendbench.results.model import Member

START_SECONDS = 300.0
_END_SECONDS = 60.0
_GRACE_SECONDS = 3.0  # for the other ranks to say what happened to them
_ALONE_SECONDS = 30.0
_PAIRS_SECONDS = 600.0
_TICK_SECONDS = 0.005
_PORTS = range(20_000, 32_000, 32)  # below those that Linux hands out; HCCL takes 32


class Coordinator:
    def __init__(self, cluster: Cluster | list[int], make_host: Callable[[Cluster], Launcher], deadline: float) -> None:
        """Without a cluster, give the id of each rank's device."""
        if isinstance(cluster, list):
            self._server = loopback_store()
            members = [Member(rank=rank, host=platform.node(), device=id) for rank, id in enumerate(cluster)]
            cluster = Cluster(self._server.host, self._server.port, "ascendbench", members)
        self.members, self._hosts, self._deadline = cluster.members, cluster.hosts, deadline
        self._store, self._host = RankStore.of(cluster), make_host(cluster)
        self._job: RankStore | None = None
        self._narrowed: tuple[list[int], str] | None = None

    @property
    def most_seconds(self) -> float:
        """That `run` can take."""
        return 2 * (START_SECONDS + _END_SECONDS) + self._deadline + _PAIRS_SECONDS

    def run(self, order: Order) -> list[Event]:
        """How each rank ended. Raises `RanksFailed`."""
        events = self._carry_out(order, self._deadline)
        if (failure := diagnose(events, self.members, self._deadline)) is None:
            return [event for event in events if event.kind in ENDINGS]
        reason = ""
        if failure.outcome == "failed":
            self._narrowed = self._narrowed or self._try_pairs()
            failure.suspects, reason = self._narrowed
        elif failure.outcome == "timeout" and not failure.suspects:
            failure.suspects, reason = self._try_alone()
        failure.message = f"{failure.message}\n{reason}".strip()
        raise failure

    def _try_pairs(self) -> tuple[list[int], str]:
        events = self._carry_out(Order(PROBES, "wrong_groups"), _PAIRS_SECONDS)
        if failure := diagnose(events, self.members, _PAIRS_SECONDS):
            return failure.suspects, f"Trying the ranks in pairs failed too. {failure.message}"
        return narrow_down((group for event in events for group in event.value or ()), self.members)

    def _try_alone(self) -> tuple[list[int], str]:
        events = self._carry_out(Order(PROBES, "alone", joins=False), min(self._deadline, _ALONE_SECONDS))
        stuck = set(range(len(self.members))) - {event.rank for event in events if event.kind == "passed"}
        if not 0 < len(stuck) < len(self.members):
            return [], "Tried alone in new processes, no rank differs from the others."
        return sorted(stuck), f"Never arrived even when tried alone: {name_ranks(stuck, self.members)}."

    def _carry_out(self, order: Order, seconds: float) -> list[Event]:
        if self._job is None:
            self._start()
        assert self._job
        self._job.post(f"order/{self._orders}", order)
        self._orders += 1
        events = self._await(ENDINGS, seconds)
        if sum(event.kind in ENDINGS[:3] for event in events) < len(self.members):
            events += self._end(broken=True)
        return events

    def _start(self) -> None:
        running = self._store.count("job")
        number = running + 1 + running % 2  # a worker that was killed has left its job running
        self._job, self._orders, self._seen = self._store.within(number), 0, 0
        self._job.post("port", random.SystemRandom().choice(_PORTS))
        self._store.count("job", number - running)
        events = self._await(["ready"], START_SECONDS)
        if absent := set(range(len(self.members))) - {event.rank for event in events if event.kind == "ready"}:
            events += self._end(broken=True)
            failure = diagnose(events, self.members, START_SECONDS)
            assert failure
            if failure.outcome == "timeout":
                message = f"Not started after {START_SECONDS:g} s: {name_ranks(absent, self.members)}."
                raise RanksFailed("timeout", message, advice.HUNG_RANK, broke_down=True, details=failure.details)
            raise failure

    def _new_events(self) -> list[Event]:
        assert self._job
        self._host.poll()
        events = []
        while self._job.has(name := f"event/{self._seen + 1}"):
            events.append(self._job.read(name, Event))
            self._seen += 1
        return events

    def _await(self, kinds: Sequence[str], seconds: float) -> list[Event]:
        limit, waiting, events = time.monotonic() + seconds, set(range(len(self.members))), []
        while waiting and time.monotonic() < limit:
            time.sleep(_TICK_SECONDS)
            for event in self._new_events():
                events.append(event)
                if event.kind in kinds:
                    waiting.discard(event.rank)
                if event.kind in ("failed", "error", "died"):
                    limit = min(limit, time.monotonic() + _GRACE_SECONDS)
        return events

    def _end(self, broken: bool) -> list[Event]:
        """Waits until every host has ended its ranks, since the next job needs their devices and ports."""
        assert self._job
        self._job.post(*(("broken",) if broken else (f"order/{self._orders}", Order())))
        self._store.count("job", 1)
        limit, events = time.monotonic() + _END_SECONDS, []
        while self._job.count("ended") < self._hosts and time.monotonic() < limit:
            events += self._new_events()
            time.sleep(_TICK_SECONDS)
        events += self._new_events()
        self._job = None
        return [event for event in events if event.kind == "log"]

    def close(self) -> None:
        if self._job:
            self._end(broken=False)
        self._host.close()
