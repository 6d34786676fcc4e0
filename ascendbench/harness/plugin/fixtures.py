"""The fixtures that checks use. They exist only in a worker, so they never shadow an unrelated project's."""

import itertools
import time
from collections.abc import Generator, Iterator
from typing import Any

import pytest
import torch

from ascendbench.backends.device import Device
from ascendbench.harness.checks.context import CURRENT
from ascendbench.harness.checks.inputs import require
from ascendbench.harness.checks.measure import HOST, Measure
from ascendbench.harness.checks.notes import Notes
from ascendbench.harness.checks.spawn import Spawn
from ascendbench.harness.config.settings import LEVEL_LIMITS
from ascendbench.harness.plugin.identity import DEVICE_MARK, DeviceIds, describe, devices_of, size_of, takes_pair

MEASURE = pytest.StashKey[Measure]()
NOTES = pytest.StashKey[Notes]()


class Fixtures:
    def __init__(self, selected: list[int], devices: dict[int, Device]) -> None:
        self._selected = selected
        self._devices = devices
        self._in_use: list[Device] = []

        def synchronised_clock() -> float:
            self._synchronize()
            return time.perf_counter()

        self._clock = synchronised_clock  # one object: pytest-benchmark spends a second calibrating each new timer

    def _synchronize(self) -> None:
        for device in self._in_use:
            device.synchronize()

    @pytest.fixture(scope="session")
    def device(self, request: pytest.FixtureRequest) -> Device:
        """One device. The test runs once for each."""
        return self._devices[request.param[0]]

    @pytest.fixture(scope="session")
    def device_pair(self, request: pytest.FixtureRequest) -> tuple[Device, Device]:
        """Two devices. The test runs once for each ordered pair."""
        first, second = request.param
        return self._devices[first], self._devices[second]

    @pytest.fixture(scope="session")
    def devices(self, request: pytest.FixtureRequest) -> list[Device]:
        """All of the run's devices. The test runs once."""
        return [self._devices[id] for id in request.param]

    @pytest.fixture
    def measure(self, request: pytest.FixtureRequest) -> Measure:
        """Times a callable on the test's first device, and puts the figure in the report."""
        item: pytest.Item = request.node
        return item.stash[MEASURE]

    @pytest.fixture
    def notes(self, request: pytest.FixtureRequest) -> Notes:
        """Puts facts and warnings in the report."""
        item: pytest.Item = request.node
        return item.stash.setdefault(NOTES, Notes())

    @pytest.fixture
    def spawn(self) -> Iterator[Spawn]:
        """Runs a function in a new process that sees the same devices, and ends that process with the test."""
        with Spawn() as spawn:
            yield spawn

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "exclusive: its timing shares a host link or host cores, so it runs alone")
        config.addinivalue_line("markers", "together: it runs on all devices at once, even where they share host cores")
        config.addinivalue_line("markers", "cann: it calls CANN and not torch, so it also runs where torch_npu cannot")

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        choices: dict[str, list[tuple[int, ...]]] = {
            "device": [(id,) for id in self._selected],
            "device_pair": list(itertools.permutations(self._selected, 2)),
            "devices": [tuple(self._selected)],
            "rank": [tuple(self._selected)],
        }
        for name, groups in choices.items():
            if name in metafunc.fixturenames and self._is_ours(metafunc, name):
                params = [pytest.param(DeviceIds(ids), id=DEVICE_MARK + ",".join(map(str, ids))) for ids in groups]
                lone = pytest.param(DeviceIds(), id=DEVICE_MARK, marks=pytest.mark.skip(reason="it needs two devices"))
                metafunc.parametrize(name, params or [lone], indirect=True, scope="session")

    def _is_ours(self, metafunc: pytest.Metafunc, name: str) -> bool:
        """A project's own fixture or parameter of the same name wins, as usual in pytest."""
        for mark in metafunc.definition.iter_markers("parametrize"):
            names = mark.args[0] if mark.args else mark.kwargs["argnames"]
            if name in ([each.strip() for each in names.split(",")] if isinstance(names, str) else names):
                return False
        *_, nearest = definitions = metafunc._arg2fixturedefs[name]
        return len(definitions) == 1 or name in nearest.argnames

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._in_use = [self._devices[id] for id in devices_of(item)]
        first = self._in_use[0] if self._in_use else HOST
        for device in self._in_use:
            require(device, "cann" if item.get_closest_marker("cann") else "tensors")
        first._select()
        torch.manual_seed(CURRENT.seed_for(describe(item).id))
        link_kind = first._link_kind(self._in_use[1].process_index) if takes_pair(item) else None
        item.stash[MEASURE] = Measure(first, LEVEL_LIMITS[CURRENT.level], size_of(item), link_kind)
        if self._in_use and "benchmark" in getattr(item, "fixturenames", ()):
            marker = item.get_closest_marker("benchmark")
            options = {**(marker.kwargs if marker else {}), "timer": self._clock}
            item.add_marker(pytest.mark.benchmark(**options), append=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield
        self._synchronize()  # so that a fault in work left queued is this check's, and not the next one's
        benchmark: Any = getattr(item, "funcargs", {}).get("benchmark")
        if timed := getattr(benchmark, "stats", None):
            method = "pytest-benchmark, host clock" + (" after synchronising the device" if self._in_use else "")
            item.stash[MEASURE]._add_host_timing(timed.stats.data, timed.iterations, method)
