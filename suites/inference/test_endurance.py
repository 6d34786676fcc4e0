"""Very many calls, and calls from several threads."""

import gc
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ascendbench.runtime import Runtime
from ascendbench.testing import Device, by_level

from .engines import BATCHES, BINDINGS, ENGINES, assert_accurate, case, running

pytestmark = pytest.mark.parametrize("engine", ENGINES)
CALLS = by_level(quick=1000, full=20_000)
DEVICE_SLACK, HOST_SLACK = 1 << 20, 8 << 20


def free_on_device(device: Device, engine: str) -> int:
    if engine not in BINDINGS:
        return 0 if device == "cpu" else device.memory()[0]
    with Runtime() as runtime:
        return runtime.device(device.process_index).memory()[0]


def test_no_leak(device: Device, engine: str) -> None:
    """Memory that grows with each call points at CANN or torch_npu."""
    inputs, expected = case("linear", BATCHES[-1])
    with running(device, engine, "linear", "float16") as run:

        def use_after(calls: int) -> tuple[int, int]:
            for _ in range(calls):
                result = run(inputs)
            assert_accurate(result, expected, "float16")
            gc.collect(1)
            return -free_on_device(device, engine), psutil.Process().memory_info().rss

        before, after = use_after(50), use_after(CALLS)

    on_device, on_host = after[0] - before[0], after[1] - before[1]
    assert on_device <= DEVICE_SLACK or device.busy, f"{CALLS} calls took {on_device >> 10} KiB of device memory"
    assert on_host <= HOST_SLACK, f"{CALLS} calls took {on_host >> 10} KiB of host memory"


def test_concurrent_callers(device: Device, engine: str) -> None:
    """Results that belong to another thread's inputs point at CANN or torch_npu."""
    cases = [case("linear", BATCHES[seed % len(BATCHES)], seed) for seed in range(4)] * by_level(quick=25, standard=250)
    with running(device, engine, "linear", "float16") as run, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, [inputs for inputs, _ in cases]))

    for result, (_, expected) in zip(results, cases, strict=True):
        assert_accurate(result, expected, "float16")
