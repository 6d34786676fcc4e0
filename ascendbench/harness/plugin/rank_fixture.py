"""The `rank` fixture's part in a worker: a check that takes it is sent to the ranks, and not called here."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from ascendbench.backends.device import Device
from ascendbench.harness.checks.context import CURRENT
from ascendbench.harness.checks.inputs import by_level, extra_time, require
from ascendbench.harness.checks.notes import Notes
from ascendbench.harness.config.suites import suite_and_module
from ascendbench.harness.plugin.fixtures import MEASURE, NOTES
from ascendbench.harness.plugin.identity import describe, takes_ranks
from ascendbench.harness.ranks.coordinator import Coordinator
from ascendbench.harness.ranks.launcher import Launcher, RankResources
from ascendbench.harness.ranks.store import Order
from ascendbench.harness.workers.protocol import Assignment
from ascendbench.processes.child import inherited_descriptors


class RankFixture:
    def __init__(self, assignment: Assignment, devices: dict[int, Device]) -> None:
        self._assignment, self._devices = assignment, devices

    @pytest.fixture(scope="session")
    def rank(self, request: pytest.FixtureRequest) -> Iterator[Coordinator]:
        """The test runs once, in a process for each device, with the default process group set up."""
        assignment = self._assignment
        ids = list(self._devices) * (by_level(quick=2, standard=4) if assignment.backend == "cpu" else 1)
        if len(ids) < 2 and not assignment.cluster:
            pytest.skip("it needs two devices")
        require(self._devices[ids[0]], "tensors", "collectives")
        paths = {item.path for item in request.session.items if takes_ranks(item)}
        files = {suite_and_module(path)[1]: str(path) for path in paths}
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

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._assignment.cluster:  # the others would test the first host alone
            items[:] = filter(takes_ranks, items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if not isinstance(coordinator := pyfuncitem.funcargs.get("rank"), Coordinator):
            return None
        arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames if name != "rank"}
        if pyfuncitem.cls:
            raise TypeError("a check that takes `rank` must be a function at the top level of its file")
        try:
            arguments = json.loads(json.dumps(arguments))
        except TypeError as error:
            raise TypeError(f"beside `rank`, a check can take only what fits JSON: {error}") from None
        module = suite_and_module(pyfuncitem.path)[1]
        with extra_time(coordinator.most_seconds):
            endings = coordinator.run(
                Order(module, pyfuncitem.originalname, arguments, describe(pyfuncitem).id, CURRENT.level, CURRENT.seed)
            )
        notes = pyfuncitem.stash.setdefault(NOTES, Notes())
        for ending in sorted(endings, key=lambda event: -event.rank):
            notes._facts.update(ending.facts)
            notes._warnings += [warning for warning in ending.warnings if warning not in notes._warnings]
            for metric in ending.metrics:
                pyfuncitem.stash[MEASURE]._add(metric, ending.timings[metric.name])
            if ending.kind == "skipped":
                pytest.skip(ending.text)
        return True
