"""Order, overlap and time-outs. A stream that is held shows each of them without depending on anything's speed."""

import time

import pytest

from ascendbench.runtime import Context
from ascendbench.testing import assert_same_bytes, random_bytes

pytestmark = pytest.mark.cann
SIZE = 1 << 16
BRIEFLY, PATIENTLY = 0.05, 10


def test_work_runs_in_order_and_later(context: Context) -> None:
    """Work out of order points at the device's task scheduler."""
    stream, buffer, seen = context.stream(), context.allocate(SIZE), context.pinned(100 * SIZE)
    seen.fill(255)

    with stream.hold():
        for step in range(100):
            buffer.fill(step, stream=stream)
            seen.copy_from(buffer, offset=step * SIZE, stream=stream)
        time.sleep(BRIEFLY)
        assert (stream.done(), seen.read(1)) == (False, b"\xff"), "work ran although its stream was held"
    stream.synchronize()

    assert_same_bytes(seen.read(), b"".join(bytes([step]) * SIZE for step in range(100)))


def test_streams_overlap(context: Context) -> None:
    """A stream that waits for an unrelated one points at the driver."""
    held, free, buffer, other = context.stream(), context.stream(), context.allocate(SIZE), context.allocate(SIZE)

    with held.hold():
        other.fill(1, stream=held)
        buffer.fill(2, stream=free)
        try:
            free.synchronize(PATIENTLY)
        except TimeoutError:
            pytest.fail("a stream made no progress while another was held")
        time.sleep(BRIEFLY)
        assert not held.done(), "the held stream did not wait"
        assert_same_bytes(buffer.read(), bytes([2]) * SIZE)


def test_an_event_orders_two_streams(context: Context) -> None:
    """A consumer that starts early points at the device's task scheduler."""
    producer, consumer, produced = context.stream(), context.stream(), context.event()
    data, source, buffer, target = (
        random_bytes(SIZE),
        context.pinned(SIZE),
        context.allocate(SIZE),
        context.pinned(SIZE),
    )
    source.write(data.numpy())

    with producer.hold():
        buffer.copy_from(source, stream=producer)
        produced.record(producer)
        consumer.wait(produced)
        target.copy_from(buffer, stream=consumer)
        time.sleep(BRIEFLY)
        assert (produced.done(), consumer.done()) == (False, False), "the consumer did not wait for the event"
    consumer.synchronize()

    assert produced.done()
    assert_same_bytes(target.read(), data)


def test_events_keep_time(context: Context) -> None:
    """Events that lose time spoil every figure. That points at the firmware."""
    stream, start, end, buffer = context.stream(), context.event(), context.event(), context.allocate(SIZE)
    began = time.perf_counter()
    start.record(stream)
    for _ in range(20):
        buffer.fill(0, stream=stream)
    end.record(stream)
    time.sleep(BRIEFLY)

    assert 0 < end.seconds_since(start) < time.perf_counter() - began


@pytest.mark.parametrize("waited_for", ["stream", "event", "context"])
def test_time_out(context: Context, waited_for: str) -> None:
    """A wait that ignores its time-out, or spoils the stream, points at CANN's runtime."""
    stream, event, buffer = context.stream(), context.event(), context.allocate(SIZE)
    wait = {"stream": stream.synchronize, "event": event.synchronize, "context": context.synchronize}[waited_for]

    with stream.hold():
        buffer.fill(7, stream=stream)
        event.record(stream)
        began = time.perf_counter()
        with pytest.raises(TimeoutError):
            wait(BRIEFLY)
        assert BRIEFLY / 2 < time.perf_counter() - began < PATIENTLY
    wait(PATIENTLY)

    assert_same_bytes(buffer.read(), bytes([7]) * SIZE)
