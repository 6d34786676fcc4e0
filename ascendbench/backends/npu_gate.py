"""Holding an NPU's stream while work is queued, without ever deadlocking work that waits for the device."""

import sys
import threading
from typing import Any

from ascendbench.backends.device import Work
from ascendbench.runtime.latch import Latch

# torch_npu calls that wait for the device. Most keep the GIL while they do, so the watchdog could not step in.
_WAITING_CALLS = frozenset(
    {"synchronize", "_npu_synchronize", "elapsed_time", "recorded_time", "_npu_emptyCache", "_npu_hostEmptyCache"}
)


class NpuGate:
    def __init__(self, latch: Latch, npu: Any, index: int) -> None:
        self._latch = latch
        self._npu = npu
        self._index = index
        self._idle_stream = npu.Stream(index)

    def __call__(self, enqueue: Work, expected_seconds: float) -> bool:
        once = threading.Lock()

        def release() -> bool:
            if first := once.acquire(blocking=False):
                self._latch.release()
            return first

        def before_call(frame: object, event: str, function: Any) -> None:
            if event == "c_call" and function.__name__ in _WAITING_CALLS:
                release()

        watchdog = threading.Timer(10 * expected_seconds + 0.02, release)
        profiler = sys.getprofile()
        self._latch.hold(self._npu.current_stream(self._index).npu_stream)
        try:
            watchdog.start()
            sys.setprofile(before_call)
            try:
                enqueue()
            finally:
                sys.setprofile(profiler)
            # torch_npu hands work to CANN from a thread of its own. Synchronising any stream first waits for that
            # thread, and is the one way of doing so that lets go of the GIL.
            self._idle_stream.synchronize()
        finally:
            watchdog.cancel()
            held = release()
        watchdog.join()
        return held
