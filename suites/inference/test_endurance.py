"""Very many calls, and calls from several threads."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

from ascendbench.errors import StackError
from ascendbench.runtime import Runtime
from ascendbench.testing import Device, by_level

from .engines import BATCHES, BINDINGS, ENGINES, assert_accurate, case, running
from .leaks import HostMemory, judge_growth

pytestmark = pytest.mark.parametrize("engine", ENGINES)
NETWORK = "linear"
CALLS = by_level(quick=1000, full=20_000)
NOISE = {"device": 1 << 20, "host": 8 << 20}  # the bytes by which memory may grow in any window of CALLS calls


def free_on_device(device: Device, engine: str) -> int:
    """Returns the free bytes of the device's own memory, or 0 if the reading would also count other programs."""
    if device.busy or not device.supports("own_memory"):
        return 0
    if engine not in BINDINGS:
        return device.memory()[0]
    with Runtime() as runtime:
        return runtime.device(device.process_index).memory()[0]


def test_no_leak(device: Device, engine: str) -> None:
    """Repeated inference leaks no memory.

    Memory that grows with each call points at CANN or torch_npu.
    """
    inputs, expected = case(NETWORK, BATCHES[-1])
    growths: dict[str, list[int]] = {"device": [], "host": []}
    with running(device, engine, NETWORK, "float16") as run:

        def read_after(calls: int) -> tuple[int, HostMemory]:
            for _ in range(calls):
                result = run(inputs)
            assert_accurate(result, expected, "float16")
            gc.collect(1)
            return free_on_device(device, engine), HostMemory.read()

        free, host = read_after(50)
        # Without growth, one window decides. Further ones run only while memory goes on growing.
        while any(judge_growth(growths[place], NOISE[place]) == "undecided" for place in growths):
            free_before, host_before = free, host
            free, host = read_after(CALLS)
            growths["device"].append(free_before - free)
            growths["host"].append(host.growth_since(host_before))
            for place, grown in growths.items():
                if judge_growth(grown, NOISE[place]) == "leak":
                    amounts = ", ".join(f"{nbytes / 2**20:.1f}" for nbytes in grown)
                    message = f"there is a leak: windows of {CALLS:,} calls took {amounts} MiB of {place} memory"
                    if place == "host":  # no card can cause this, even if it shows beside one card alone
                        raise StackError(message, "Report it to the vendor, with the versions of CANN and torch_npu.")
                    pytest.fail(message)


def test_concurrent_callers(device: Device, engine: str) -> None:
    """Inference from several threads.

    Results that belong to another thread's inputs point at CANN or torch_npu.
    """
    cases = [case(NETWORK, BATCHES[seed % len(BATCHES)], seed) for seed in range(4)] * by_level(quick=25, standard=250)
    with running(device, engine, NETWORK, "float16") as run, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, [inputs for inputs, _ in cases]))

    for result, (_, expected) in zip(results, cases, strict=True):
        assert_accurate(result, expected, "float16")
