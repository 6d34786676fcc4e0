"""A rank's process."""

import faulthandler
import itertools
import os
import signal
import sys
import traceback
from pathlib import Path
from types import ModuleType

import msgspec

from ascendbench.backends.registry import make_devices
from ascendbench.harness.checks.context import CURRENT
from ascendbench.harness.machine.numa import bind_near
from ascendbench.harness.ranks.launcher import RankAssignment
from ascendbench.harness.ranks.store import Event, Order, RankStore
from ascendbench.harness.ranks.topology import Place, place_of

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

    from ascendbench.harness.advice import explain

    if isinstance(error, pytest.skip.Exception):
        return Event(rank, "skipped", str(error))
    details = "".join(traceback.format_exception(error))
    if not isinstance(error, AssertionError | pytest.fail.Exception):
        return Event(rank, "error", explain(error), details)
    line = traceback.extract_tb(error.__traceback__)[-1].line
    return Event(rank, "failed", explain(error) if str(error) else f"this does not hold: {line}", details)


def _main(assignment: RankAssignment) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    cards, members = assignment.resources.cards, assignment.cluster.members
    card = next(card for card in cards if card.id == members[assignment.rank].device)
    bind_near(card.bus_id)
    device = make_devices(assignment.resources.backend, cards)[card.id]

    import pytest
    import torch
    import torch.distributed as dist

    from ascendbench.harness.ranks.rank import Rank
    from ascendbench.mesh import destroy_parallel_state

    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    device._open()
    job = RankStore.of(assignment.cluster).within(assignment.job)
    job.within("places").post(assignment.rank, place_of(members[assignment.rank].node, card))
    job.announce(Event(assignment.rank, "ready"))
    places = [Place(*each) for each in job.within("places").read_all(len(members))]
    CURRENT.tables, loaded = assignment.resources.tables, dict[str, ModuleType]()
    for number in itertools.count():
        if not (order := job.read(f"order/{number}", Order)).function:
            break
        CURRENT.level, CURRENT.seed = order.level, order.seed
        torch.manual_seed(CURRENT.seed_for(order.check_id))
        rank = Rank(assignment.rank, members, device, [card.id for card in cards], job, number, places)
        try:
            function = getattr(_load(assignment, order.module, loaded), order.function)
            if order.joins and not dist.is_initialized():
                if reason := rank.why_refused([range(rank.world)]):
                    pytest.skip(reason)
                rank.step("joining the process group")
                store = dist.PrefixStore(job.key("group"), RankStore.of(assignment.cluster).store)
                dist.init_process_group(device._collectives, store=store, rank=assignment.rank, world_size=len(members))
            rank.step("its start")
            value = function(rank=rank, **order.arguments)
            rank._conclude()
            event = Event(assignment.rank, "passed", value=value if order.module == PROBES else None)
        except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
            event = _ending(assignment.rank, error)
        job.announce(rank._with_findings(event))
    if dist.is_initialized():
        destroy_parallel_state()
        dist.destroy_process_group()


if __name__ == "__main__":
    _main(msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=RankAssignment))
