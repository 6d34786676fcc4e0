"""Running the checks in workers, under deadlines kept from outside.

Each device has a worker that sees it alone, and all of those run at once. Checks on several devices, or on none, come
afterwards in one worker that sees every device still in use. A new worker probes its devices before it takes a check,
so replacing a worker after an incident is also the probe in a fresh process.
"""

from collections.abc import Callable, Collection, Sequence
from multiprocessing.connection import wait

from msgspec.structs import replace

from ascendbench.errors import InputError, StackError
from ascendbench.harness import advice
from ascendbench.harness.workers.protocol import (
    Collected,
    Done,
    FromWorker,
    Planned,
    Postpone,
    Probing,
    Ready,
    Refused,
    RunCheck,
    Stop,
)
from ascendbench.harness.workers.queues import Lane, State, Worker
from ascendbench.harness.workers.recorder import Ledger, Obstacle
from ascendbench.harness.workers.schedule import Head, Incidents, startable
from ascendbench.results.model import Outcome, name_devices
from ascendbench.runtime.inventory import Card

START_SECONDS = 300.0  # importing torch from a network file system, and collecting
_LEAST_PROBE_SECONDS = 60.0  # opening a card and loading its first operator
_STOP_SECONDS = 20.0
_HEAD_STATES = {State.IDLE: "idle", State.RUNNING: "running"}


def _telling_lines(output: str) -> list[str]:
    """The last ones; or after a crash, those before Python's dump of the stacks, and its innermost frame."""
    before, _, dump = output.partition("Fatal Python error")
    frames = [line.strip() for line in dump.partition("Current thread")[2].splitlines()[1:] if "<frozen" not in line]
    return [*before.splitlines()[-3:], *frames[:1]]


class Dispatcher:
    def __init__(
        self,
        ledger: Ledger,
        cards: Sequence[Card],
        spawn: Callable[[Sequence[Card]], Worker],
        deadline: float,
        timings_share_host: bool,
        should_stop: Callable[[], bool],
        choose: Callable[[Collected], list[Planned]],
        alone: Collection[int],
    ) -> None:
        """`choose` picks from what is collected. The devices `alone` get workers of their own."""
        self._choose = choose
        self._collected: set[str] = set()
        self._ledger = ledger
        self._cards = cards
        self._spawn = spawn
        self._deadline = deadline
        self._timings_share_host = timings_share_host
        self._should_stop = should_stop
        self._incidents = Incidents()
        self._has_worked: set[int] = set()
        self._singles = {card.id: Lane([card]) for card in self._usable(cards) if card.id in alone}
        self._rest = next(iter(self._singles.values())) if len(self._singles) == len(cards) == 1 else Lane(cards)

    def run(self) -> bool:
        """False if it was stopped with checks left."""
        if not self._drive(list(self._singles.values())):
            return False
        self._rest.needs_worker = self._ledger.plan is None
        return self._drive([self._rest])

    def _usable(self, cards: Sequence[Card]) -> list[Card]:
        return [card for card in cards if card.id not in self._ledger.obstacles]

    def _drive(self, lanes: list[Lane]) -> bool:
        try:
            while active := [lane for lane in lanes if not lane.done]:
                if self._should_stop() and any(lane.queue for lane in [*lanes, self._rest]):
                    return False
                for lane in active:
                    self._listen(lane)
                    self._tend(lane)
                self._start_checks([lane for lane in active if not lane.done])
                wait([lane.worker.connection for lane in active if lane.worker], timeout=0.1)
        finally:
            for lane in lanes:
                lane.close()
        return True

    def _tend(self, lane: Lane) -> None:
        """Drops the checks that can no longer run, and starts or stops the worker to suit what is left."""
        while lane.queue and lane.state is not State.RUNNING and (obstacle := self._obstacle(lane)):
            self._ledger.record_not_run(lane.queue.popleft(), obstacle)
        if lane.state is State.ABSENT and not lane.done:
            lane.cards, lane.needs_worker = self._usable(lane.cards), False
            if lane.cards or lane.queue or self._ledger.plan is None:
                lane.worker = self._spawn(lane.cards)
                lane.enter(State.STARTING, START_SECONDS)
        elif lane.state is State.IDLE and not lane.queue and lane.worker:
            lane.worker.send(Stop())
            lane.enter(State.STOPPING, _STOP_SECONDS)

    def _obstacle(self, lane: Lane) -> Obstacle | None:
        devices = lane.queue[0].check.devices
        if self._incidents.repeated(devices):
            return Obstacle(f"Two checks on {name_devices(sorted(devices))} broke down.", advice.SUSPECT_CARDS)
        return self._ledger.obstacle_for(devices)

    def _start_checks(self, lanes: list[Lane]) -> None:
        def head(lane: Lane) -> Head:
            first = lane.queue[0] if lane.queue else None
            exclusive = first is not None and (first.exclusive or (first.timed and self._timings_share_host))
            return Head(lane.finished, exclusive, _HEAD_STATES.get(lane.state, "busy"))

        for index in startable([head(lane) for lane in lanes]):
            lane = lanes[index]
            assert lane.worker
            self._ledger.begin(lane.queue[0])
            lane.worker.send(RunCheck(lane.queue[0].nodeid, lane.queue[1].nodeid if len(lane.queue) > 1 else None))
            lane.enter(State.RUNNING, self._deadline)

    def _listen(self, lane: Lane) -> None:
        while worker := lane.worker:
            try:
                news = worker.receive()
            except EOFError as ending:
                self._on_loss(lane, "error", f"The worker {ending}.", worker.output())
                return
            if news is None:
                if lane.elapsed > lane.allowed:
                    worker.dump_stacks()
                    self._on_loss(lane, "timeout", f"No result within {round(lane.allowed, 1):g} s.", worker.output())
                return
            self._on_news(lane, news)

    def _on_news(self, lane: Lane, news: FromWorker) -> None:
        match news:
            case Collected():
                self._on_collected(news)
            case Probing(device):
                lane.probing = device
                lane.enter(State.PROBING, max(self._deadline, _LEAST_PROBE_SECONDS))
            case Ready(memory):
                for device, (free, total) in memory.items():
                    if device not in self._has_worked:
                        self._ledger.update_device(device, memory_free_mb=free, memory_total_mb=total)
                self._has_worked.update(memory)
                lane.enter(State.IDLE)
            case Postpone(seconds):
                lane.allowed += seconds
            case Done():
                self._on_done(lane, news)
            case Refused(cause, _, details) if lane.state is State.PROBING:
                self._on_failed_probe(lane, cause, details, implicates=len(self._cards) > 1)
            case Refused(cause, fix):
                raise StackError(cause, fix) if fix else InputError(cause)

    def _on_collected(self, news: Collected) -> None:
        nodeids = {each.nodeid for each in news.plan}
        if self._ledger.plan is not None:
            if nodeids != self._collected:
                raise StackError("Two workers collected different tests.", advice.UNSTABLE_COLLECTION)
            return
        self._collected, plan = nodeids, self._choose(news)
        self._ledger.adopt(plan)
        for problem in news.problems:
            self._ledger.record(problem.id, Done(problem))
        for planned in plan:
            devices = planned.check.devices
            alone = self._singles.get(devices[0]) if len(devices) == 1 else None
            (alone or self._rest).queue.append(planned)

    def _on_done(self, lane: Lane, done: Done) -> None:
        self._ledger.record(lane.queue.popleft().nodeid, done)
        lane.finished += 1
        lane.enter(State.IDLE)
        if done.spoilt:
            lane.close()
        if done.device_fault:
            lane.needs_worker = bool(done.check.devices)
            if (device := self._incidents.add(done.check.blames or done.check.devices)) is not None:
                message = f"Device {device} was retired after its second crash, time-out or device error."
                self._ledger.withdraw(device, Obstacle(message, advice.SUSPECT_CARD))

    def _on_loss(self, lane: Lane, outcome: Outcome, message: str, output: str) -> None:
        if lane.state is State.STARTING:
            last_lines = " ".join(_telling_lines(output)) if outcome == "error" else ""
            raise StackError(f"Loading torch and the tests failed. {message} {last_lines}".strip(), advice.BROKEN_STACK)
        if lane.state is State.PROBING:
            self._on_failed_probe(lane, message, output, implicates=True)
        elif lane.state is State.RUNNING:
            check = lane.queue[0].check
            next_step = advice.after_incident(check.devices) + (f" {advice.TOO_SLOW}" if outcome == "timeout" else "")
            check = replace(check, outcome=outcome, message=message, next_step=next_step, details=output)
            check = replace(check, implicates=bool(check.devices), duration=lane.elapsed)
            self._on_done(lane, Done(check, device_fault=True, spoilt=True))
        else:
            if lane.state is State.IDLE:
                ids = [card.id for card in lane.cards]
                message = f"Between two checks: {message}"
                self._ledger.record_setup_error("worker", message, advice.after_incident(ids), ids, details=output)
                if lane.queue:  # an endless series of such deaths must still get through the queue
                    self._ledger.record_not_run(lane.queue.popleft(), Obstacle(message, advice.RUN_AGAIN))
            lane.close()

    def _on_failed_probe(self, lane: Lane, cause: str, details: str, implicates: bool) -> None:
        """A device that worked before is at fault. One that never did may only show a broken stack."""
        device = lane.probing
        assert device is not None
        lane.close()
        lane.needs_worker = True  # for the lane's other devices
        worked = device in self._has_worked
        next_step = advice.SUSPECT_CARD if worked else f"{advice.BROKEN_STACK} If other devices work, suspect this one."
        self._ledger.record_setup_error(
            "probe", cause, next_step, [device], details=details, implicates=implicates or worked
        )
        message = f"Device {device} was retired: it failed a probe in a fresh process."
        self._ledger.withdraw(device, Obstacle(message, next_step), at_fault=worked)
