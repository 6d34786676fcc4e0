"""Streams and events."""

import contextlib
from collections.abc import Iterator

from ascendbench.cann import structs
from ascendbench.runtime.latch import Latch
from ascendbench.runtime.resources import Resource, run_all
from ascendbench.runtime.scope import Scope, milliseconds


class Stream(Resource):
    """A queue of work, from `Context.stream`. The work runs in order, and later. `synchronize` raises its faults."""

    def __init__(self, scope: Scope, handle: int) -> None:
        super().__init__(scope, handle)
        self._scope = scope
        self._synchronize = scope._calls.unchecked("aclrtSynchronizeStream")
        self._latch: Latch | None = None
        self._held = False

    @property
    def handle(self) -> int:
        """Returns the `aclrtStream`, for other code that calls ACL."""
        return self._live()

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for the queued work. After `timeout` seconds it raises TimeoutError, and the work goes on."""
        handle = self._handle or self._refuse()
        if timeout is not None:
            self._scope._call("aclrtSynchronizeStreamWithTimeout", handle, milliseconds(timeout))
        elif status := self._synchronize(handle):
            self._scope._retry(status, "aclrtSynchronizeStream", handle)

    def done(self) -> bool:
        """Tells whether all queued work has ended, without waiting."""
        return bool(self._scope._call("aclrtStreamQuery", self._live()) == structs.ACL_STREAM_STATUS_COMPLETE)

    def wait(self, event: "Event") -> None:
        """Makes the work that is queued from now on wait for the event's latest record."""
        self._scope._call("aclrtStreamWaitEvent", self._live(), event._live())

    @contextlib.contextmanager
    def hold(self) -> Iterator[None]:
        """Keeps what is queued inside the block from starting until it ends. A held stream takes about 1,000 tasks."""
        if self._held:
            raise RuntimeError("the stream is held already")
        self.synchronize()
        with self._scope.current():
            self._latch = self._latch or Latch(self._scope._calls.cann)
            self._latch.hold(self._handle)
            self._held = True
        try:
            yield
        finally:
            self._let_go()

    def _let_go(self) -> None:
        if self._held and self._latch:
            with self._scope.current():
                self._held = False
                self._latch.release()

    def _drain(self) -> None:
        """Waits for the stream, before something that its work may use is freed."""
        if self._handle:
            run_all([self._let_go, self.synchronize])

    def _close_latch(self) -> None:
        if self._latch:
            with self._scope.current():
                self._latch.close()

    def _release(self, handle: int) -> None:
        run_all([self._drain, self._close_latch, lambda: self._scope._give_back("aclrtDestroyStream", handle)])


class Event(Resource):
    """A point in a stream's work, from `Context.event`. It may be recorded again and again."""

    def __init__(self, scope: Scope, handle: int) -> None:
        super().__init__(scope, handle)
        self._scope = scope
        self._record = scope._calls.unchecked("aclrtRecordEvent")
        self._synchronize = scope._calls.unchecked("aclrtSynchronizeEvent")

    @property
    def handle(self) -> int:
        """Returns the `aclrtEvent`, for other code that calls ACL."""
        return self._live()

    def record(self, stream: Stream) -> None:
        """Places the event behind the work that is now queued on the stream."""
        handle, queue = self._handle or self._refuse(), stream._handle or stream._refuse()
        if status := self._record(handle, queue):
            stream._scope._retry(status, "aclrtRecordEvent", handle, queue)

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits until the stream reaches the event. After `timeout` seconds it raises TimeoutError."""
        handle = self._handle or self._refuse()
        if timeout is not None:
            self._scope._call("aclrtSynchronizeEventWithTimeout", handle, milliseconds(timeout))
        elif status := self._synchronize(handle):
            self._scope._retry(status, "aclrtSynchronizeEvent", handle)

    def done(self) -> bool:
        """Tells whether the stream has reached the event, without waiting."""
        status = self._scope._call("aclrtQueryEventStatus", self._live())
        return bool(status == structs.ACL_EVENT_RECORDED_STATUS_COMPLETE)

    def seconds_since(self, start: "Event") -> float:
        """Waits for both events, and returns the device's time between them. Record both on one stream."""
        self.synchronize()
        start.synchronize()
        return float(self._scope._call("aclrtEventElapsedTime", start._live(), self._live())) / 1e3

    def _release(self, handle: int) -> None:
        self._scope._give_back("aclrtDestroyEvent", handle)
