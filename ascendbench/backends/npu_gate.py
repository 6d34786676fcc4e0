"""Holding an NPU's stream while work is queued, without ever deadlocking work that waits for the device."""

import sys
import threading
from typing import Any

from ascendbench.backends import private
from ascendbench.backends.backend import Work
from ascendbench.runtime.latch import Latch


class NpuGate:
    """Holds the stream with a latch, and releases it early if the work turns out to wait for the device.

    Such work would wait for ever behind the latch. Two things release it:

    - A profile hook sees each call of a C function, and acts before one of those that wait. Most of them keep the GIL
      while they wait, so no other thread could step in afterwards.
    - A watchdog thread acts after ten times the expected time. It covers waits that the hook does not know.
    """

    def __init__(self, latch: Latch, npu: Any, index: int) -> None:
        self._waiting_calls = private.waiting_calls_of_torch_npu()
        self._latch = latch
        self._npu = npu
        self._index = index
        self._idle_stream = npu.Stream(index)

    def __call__(self, enqueue: Work, expected_seconds: float) -> bool:
        """Runs `enqueue` while the current stream is held. Gives False if the stream had to be released earlier."""
        once = threading.Lock()  # whoever takes it first releases the latch

        def release() -> bool:
            is_first = once.acquire(blocking=False)
            if is_first:
                self._latch.release()
            return is_first

        def before_call(frame: object, event: str, function: Any) -> None:
            if event == "c_call" and function.__name__ in self._waiting_calls:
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
