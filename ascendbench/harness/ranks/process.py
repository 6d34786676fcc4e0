"""A rank's process. Torch is imported late, after the process has been bound to its card's cores."""

import faulthandler
import inspect
import itertools
import os
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ascendbench.backends.registry import backend_named, make_devices, open_device
from ascendbench.harness.advice import explain
from ascendbench.harness.checks.context import CURRENT
from ascendbench.harness.checks.findings import RETURNED_A_VALUE, Findings
from ascendbench.harness.checks.threads import watching_threads
from ascendbench.harness.encoding import decode_exactly
from ascendbench.harness.machine.numa import bind_near
from ascendbench.harness.ranks.launcher import RankAssignment
from ascendbench.harness.ranks.store import Event, Order, RankStore
from ascendbench.harness.ranks.topology import Place, place_of
from ascendbench.harness.symptoms import symptom_of_error

if TYPE_CHECKING:
    from ascendbench.backends.device import Device
    from ascendbench.harness.ranks.rank import Rank

PROBES = "ascendbench.harness.ranks.probes"


def _load(assignment: RankAssignment, name: str, loaded: dict[str, ModuleType]) -> ModuleType:
    from ascendbench.harness.checks.spawn import load_test_module

    if name not in loaded:
        file = Path(__file__).with_name("probes.py") if name == PROBES else assignment.resources.files.get(name)
        if file is None:
            raise FileNotFoundError(f"this host was not given the file of {name}; run the same command on every host")
        loaded[name] = load_test_module(Path(file))
    return loaded[name]


def _ending(rank: int, error: BaseException) -> Event:
    import pytest

    if isinstance(error, pytest.skip.Exception):
        return Event(rank, "skipped", str(error))
    details, symptom = "".join(traceback.format_exception(error)), symptom_of_error(error)
    if symptom != "wrong":
        return Event(rank, "error", explain(error), details, symptom)
    line = traceback.extract_tb(error.__traceback__)[-1].line  # pytest has not rewritten this `assert`
    return Event(rank, "failed", explain(error) if str(error) else f"this does not hold: {line}", details, symptom)


def _join_group(rank: "Rank", assignment: RankAssignment, job: RankStore) -> None:
    import pytest
    import torch.distributed as dist

    reason = rank.why_refused([range(rank.world)])
    if reason:
        pytest.skip(reason)
    rank.step("joining the process group")
    # With a connection of its own: torch waits on it, and that would block this rank's events.
    store = dist.PrefixStore(job.key("group"), RankStore.of(assignment.cluster).tcp_store)
    dist.init_process_group(rank.device.backend.collectives, store=store, rank=rank.index, world_size=rank.world)


def _call(function: Callable[..., Any], rank: "Rank", order: Order) -> Any:
    rank.step("its start")
    value = function(rank=rank, **order.arguments)
    if inspect.isawaitable(value) or inspect.isasyncgen(value) or inspect.isgenerator(value):
        raise TypeError("a check on ranks cannot be `async` or a generator: its body would never run")
    rank.step("its end")
    return value


def _serve(assignment: RankAssignment, device: "Device", job: RankStore, places: list[Place]) -> None:
    """Carries out the job's orders, one after another."""
    import pytest
    import torch
    import torch.distributed as dist

    from ascendbench.harness.ranks.rank import Rank

    index, visible = assignment.rank, [card.id for card in assignment.resources.cards]
    loaded: dict[str, ModuleType] = {}
    for number in itertools.count():
        order = job.read(f"order/{number}", Order)
        if not order.function:
            return
        CURRENT.level, CURRENT.seed = order.level, order.seed
        torch.manual_seed(CURRENT.seed_for(order.check_id))
        findings, failures = Findings(), list[AssertionError]()
        rank = Rank(index, assignment.cluster.members, device, visible, job, number, places, findings, failures)
        try:
            function = getattr(_load(assignment, order.module, loaded), order.function)
            if order.joins and not dist.is_initialized():
                _join_group(rank, assignment, job)
            with watching_threads(findings):
                value = _call(function, rank, order)
            if value is not None and order.module != PROBES:
                findings.warnings.append(RETURNED_A_VALUE)
            event = Event(index, "passed", value=value if order.module == PROBES else None)
        except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
            event = _ending(index, error)
        if failures and event.kind in ("passed", "skipped"):  # a later skip must not hide them
            event = _ending(index, failures[0])
        event.facts, event.warnings = findings.facts, findings.warnings
        if index == 0:  # every rank has the same figures
            event.metrics, event.timings = findings.metrics, findings.timings
        job.announce(event)


def _main(assignment: RankAssignment) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # the launcher asks for the stacks of a rank that hangs
    resources, members = assignment.resources, assignment.cluster.members
    card = next(card for card in resources.cards if card.id == members[assignment.rank].device)
    bind_near(card.bus_id)  # before torch starts any thread, since threads inherit it

    import torch
    import torch.distributed as dist

    from ascendbench.mesh import destroy_parallel_state

    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))  # a fork keeps the count of its server
    device = make_devices(backend_named(resources.backend), resources.cards)[card.id]
    open_device(device, for_checks=True)
    CURRENT.tables = resources.tables
    job = RankStore.of(assignment.cluster).within(assignment.job)
    job.within("places").post(assignment.rank, place_of(members[assignment.rank].node, card))
    job.announce(Event(assignment.rank, "ready"))
    _serve(assignment, device, job, [Place(*each) for each in job.within("places").read_all(len(members))])
    if dist.is_initialized():
        destroy_parallel_state()
        dist.destroy_process_group()


if __name__ == "__main__":
    _main(decode_exactly(Path(sys.argv[1]).read_bytes(), RankAssignment))
