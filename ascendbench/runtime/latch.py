"""Holding a stream until the host lets it go, in the way of the vendor's hccl_test."""

from ctypes import byref, c_void_p

from ascendbench.cann import Cann
from ascendbench.cann.structs import ACL_EVENT_SYNC


class Latch:
    """Holds a stream back until the host releases it. It must be closed in the context in which it was made.

    An event from aclrtCreateEventWithFlag(ACL_EVENT_SYNC) can be waited on before it is recorded; other kinds cannot.
    It is recorded on a stream of its own, behind which no other work can be queued.
    """

    def __init__(self, cann: Cann) -> None:
        self._cann = cann
        self._context, self._event, self._stream = c_void_p(), c_void_p(), c_void_p()
        try:
            cann.aclrtGetCurrentContext(byref(self._context))
            cann.aclrtCreateEventWithFlag(byref(self._event), ACL_EVENT_SYNC)
            cann.aclrtCreateStream(byref(self._stream))
        except BaseException:
            self.close()
            raise

    def hold(self, stream: int) -> None:
        """Work queued on `stream` from now on waits for `release`. Synchronise `stream` before holding it again."""
        self._cann.aclrtStreamWaitEvent(stream, self._event)
        try:
            self._cann.aclrtResetEvent(self._event, stream)
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        """Lets the held stream go. Call it once for each `hold`. The calling thread is left in the latch's context."""
        self._cann.aclrtSetCurrentContext(self._context)
        self._cann.aclrtRecordEvent(self._event, self._stream)

    def close(self) -> None:
        """Destroys the latch's stream and event. Closing again does nothing."""
        stream, event, self._stream, self._event = self._stream, self._event, c_void_p(), c_void_p()
        if stream:
            self._cann.aclrtSynchronizeStream(stream)
            self._cann.aclrtDestroyStream(stream)
        if event:
            self._cann.aclrtDestroyEvent(event)

    def __enter__(self) -> "Latch":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
