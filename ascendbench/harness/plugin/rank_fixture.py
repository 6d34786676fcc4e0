"""The `rank` fixture's part in a worker: a check that takes it is sent to the ranks, and not called here."""

import inspect
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ascendbench.backends.device import Device
from ascendbench.harness.checks.context import CURRENT
from ascendbench.harness.checks.inputs import by_level, extra_time, require
from ascendbench.harness.plugin.fixtures import FINDINGS
from ascendbench.harness.plugin.identity import CHECK, MODULE, takes_ranks
from ascendbench.harness.ranks.coordinator import Coordinator
from ascendbench.harness.ranks.launcher import Launcher, RankResources
from ascendbench.harness.ranks.store import Order
from ascendbench.harness.workers.protocol import Assignment
from ascendbench.processes.child import inherited_descriptors


class RankFixture:
    """A pytest plugin that provides `rank`. In the worker its value is the coordinator of the ranks."""

    def __init__(self, assignment: Assignment, devices: dict[int, Device]) -> None:
        self._assignment, self._devices = assignment, devices

    @pytest.fixture(scope="session")
    def rank(self, request: pytest.FixtureRequest) -> Iterator[Coordinator]:
        """The test runs once, in a process for each device, with the default process group set up."""
        assignment = self._assignment
        ids = list(self._devices)
        if self._devices[ids[0]].backend.is_host:  # the host is one device, on which several ranks can run
            ids *= by_level(quick=2, standard=4)
        if len(ids) < 2 and not assignment.cluster:
            pytest.skip("it needs two devices")
        require(self._devices[ids[0]], "tensors", "collectives")
        files = {item.stash[MODULE]: str(item.path) for item in request.session.items if takes_ranks(item)}
        resources = RankResources(assignment.backend, assignment.cards, files, CURRENT.tables)
        folder, leases = Path(assignment.log).parent, inherited_descriptors()[1:]
        coordinator = Coordinator(
            assignment.cluster or ids,
            lambda cluster: Launcher(cluster, 0, resources, os.environ, folder, leases),
            assignment.settings.check_deadline,
        )
        try:
            yield coordinator
        finally:
            with extra_time(coordinator.most_seconds):
                coordinator.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        """Has the ranks call a test that takes `rank`, and takes over what they found."""
        coordinator = pyfuncitem.funcargs.get("rank")
        if not isinstance(coordinator, Coordinator):
            return None
        if pyfuncitem.cls:
            raise TypeError("a check that takes `rank` must be a function at the top level of its file")
        check, module = pyfuncitem.stash[CHECK], pyfuncitem.stash[MODULE]
        order = Order(module, pyfuncitem.originalname, _arguments(pyfuncitem), check.id, CURRENT.level, CURRENT.seed)
        with extra_time(coordinator.most_seconds):  # the coordinator keeps the deadline itself
            endings = coordinator.run(order, is_built_in=check.kind != "user")
        findings = pyfuncitem.stash[FINDINGS]
        for ending in sorted(endings, key=lambda event: -event.rank):  # so that rank 0 has the last word
            findings.facts.update(ending.facts)
            findings.warnings += [warning for warning in ending.warnings if warning not in findings.warnings]
            for metric in ending.metrics:
                findings.add_metric(metric, ending.timings[metric.name])
            if ending.kind == "skipped":
                pytest.skip(ending.text)
        return True


def _arguments(item: pytest.Function) -> dict[str, Any]:
    """Gives the fixtures and parameters that the test takes beside `rank`, as the ranks will see them."""
    parameters = inspect.signature(item.function).parameters.values()
    names = [each.name for each in parameters if each.default is each.empty and each.name != "rank"]
    try:
        return dict(json.loads(json.dumps({name: item.funcargs[name] for name in names if name in item.funcargs})))
    except TypeError as error:
        raise TypeError(f"beside `rank`, a check can take only what fits JSON: {error}") from None
