"""What the runtime's calls cost the host. These timings depend on host cores, so they run one at a time."""

from typing import Any

import pytest

from ascendbench.runtime import Context
from ascendbench.testing import Measure, assert_same_bytes, random_bytes

pytestmark = [pytest.mark.cann, pytest.mark.exclusive]
BATCH = 50
ON_THE_HOST: dict[str, Any] = {"clock": "host", "budget": 0.05, "peers": False}


def test_allocation(context: Context, measure: Measure) -> None:
    """Time to allocate device memory.

    A slow result points at the driver, or at fragmented device memory.
    """
    data = random_bytes(1 << 20)
    with context.current():
        measure(lambda: context.allocate(len(data)).close(), name="allocate and free", **ON_THE_HOST)

    buffer = context.allocate(len(data))
    buffer.write(data.numpy())
    assert_same_bytes(buffer.read(), data)


def test_launch_and_synchronise(context: Context, measure: Measure) -> None:
    """Time to launch a task and wait for it.

    A slow result points at the host: its clock, other load or CPU power saving.
    """
    stream, buffer, event = context.stream(), context.allocate(64), context.event()

    def launch(count: int) -> None:
        for _ in range(count):
            event.record(stream)  # the least task that there is: CANN's fill would allocate and upload first
        stream.synchronize()

    with context.current():
        measure(stream.synchronize, name="synchronise when idle", **ON_THE_HOST)
        measure(lambda: launch(1), name="launch and synchronise", revision=2, **ON_THE_HOST)
        measure(lambda: launch(BATCH), items=BATCH, name="launches", unit="tasks/s", revision=2, **ON_THE_HOST)

    buffer.fill(0x5A, stream=stream)
    launch(1)
    assert event.done(), "the stream was synchronised, and its last event has not been reached"
    assert_same_bytes(buffer.read(), b"\x5a" * 64)
