"""Device and pinned memory: copies and fills, with their bounds checked before CANN sees them."""

import ctypes
import functools
import weakref
from typing import TYPE_CHECKING, Any

from ascendbench.cann import structs
from ascendbench.cann.calls import Call
from ascendbench.runtime.resources import Resource, run_all, whole_number
from ascendbench.runtime.scope import Scope
from ascendbench.runtime.streams import Stream

if TYPE_CHECKING:
    import numpy as np

MAX_BYTES = 2**62

# By whether the source, and then the target, is on a device.
_KINDS = (
    (structs.ACL_MEMCPY_HOST_TO_HOST, structs.ACL_MEMCPY_HOST_TO_DEVICE),
    (structs.ACL_MEMCPY_DEVICE_TO_HOST, structs.ACL_MEMCPY_DEVICE_TO_DEVICE),
)


def _host_array(data: Any, writable: bool) -> "np.ndarray[Any, Any]":
    import numpy as np

    array = data if isinstance(data, np.ndarray) else np.asarray(memoryview(data))
    if array.dtype.hasobject:
        raise TypeError("an array of Python objects cannot be copied")
    if not writable:
        return np.ascontiguousarray(array)
    if not (array.flags.c_contiguous and array.flags.writeable):
        raise ValueError("the target must be writable and C-contiguous")
    return array


class Buffer(Resource):
    """A block of `nbytes` bytes of device or pinned memory. Sizes and offsets are in bytes, and are checked.

    A copy or fill with a `stream` is queued on it. One without is done at once, and waits for no stream.
    """

    _on_device: bool

    def __init__(self, scope: Scope, address: int, nbytes: int) -> None:
        super().__init__(scope, address)
        self.nbytes = nbytes
        self._scope = scope
        self._streams: set[Stream] = set()  # that may still use it
        self._copy = scope._calls.unchecked("aclrtMemcpy")

    @functools.cached_property
    def _queue_copy(self) -> Call:
        return self._scope._calls.unchecked("aclrtMemcpyAsync")

    @functools.cached_property
    def _fill(self) -> Call:
        return self._scope._calls.unchecked("aclrtMemset")

    @functools.cached_property
    def _queue_fill(self) -> Call:
        return self._scope._calls.unchecked("aclrtMemsetAsync")

    @property
    def address(self) -> int:
        """Returns the address of its first byte, for other code that calls ACL."""
        return self._live()

    def write(self, data: Any, offset: int = 0) -> None:
        """Copies a NumPy array or any bytes-like object into it, at `offset`."""
        array = _host_array(data, writable=False)
        offset, count = self._span(offset, array.nbytes)
        self._copy_now(
            self._handle + offset, self.nbytes - offset, array.ctypes.data, count, _KINDS[0][self._on_device]
        )

    def read(self, nbytes: int | None = None, offset: int = 0) -> bytes:
        """Returns `nbytes` bytes from `offset` on, by default all of them."""
        data = bytearray(self._span(offset, nbytes)[1])
        self.read_into(data, offset)
        return bytes(data)

    def read_into(self, target: Any, offset: int = 0) -> None:
        """Fills a NumPy array or a writable bytes-like object with the bytes from `offset` on."""
        array = _host_array(target, writable=True)
        offset, count = self._span(offset, array.nbytes)
        self._copy_now(array.ctypes.data, count, self._handle + offset, count, _KINDS[self._on_device][0])

    def copy_from(
        self,
        source: "Buffer",
        nbytes: int | None = None,
        *,
        offset: int = 0,
        source_offset: int = 0,
        stream: Stream | None = None,
    ) -> None:
        """Copies `nbytes` of another buffer to `offset`: by default all of it from `source_offset` on."""
        # The usual case, a whole buffer that fits, makes no further Python call: its latency is a measured figure.
        to, start, room = self._handle or self._refuse(), source._handle or source._refuse(), self.nbytes
        if nbytes is None and not offset and not source_offset and source is not self and source.nbytes <= room:
            nbytes = source.nbytes
        else:
            source_offset, nbytes = source._span(source_offset, nbytes)
            offset, _ = self._span(offset, nbytes)
            if not nbytes:
                return
            to, start, room = to + offset, start + source_offset, room - offset
            if abs(to - start) < nbytes:
                raise ValueError("the two ranges of a copy must not overlap")
        kind = _KINDS[source._on_device][self._on_device]
        if stream is not None:
            queue = stream._handle or stream._refuse()
            self._streams.add(stream)
            source._streams.add(stream)
            if status := self._queue_copy(to, room, start, nbytes, kind, queue):
                stream._scope._retry(status, "aclrtMemcpyAsync", to, room, start, nbytes, kind, queue)
        elif source._scope is not self._scope:  # between devices, it matters which is current
            self._scope._call("aclrtMemcpy", to, room, start, nbytes, kind)
        elif status := self._copy(to, room, start, nbytes, kind):
            self._scope._retry(status, "aclrtMemcpy", to, room, start, nbytes, kind)

    def fill(self, value: int, nbytes: int | None = None, *, offset: int = 0, stream: Stream | None = None) -> None:
        """Sets bytes to `value`: by default all from `offset` on."""
        to, room = self._handle or self._refuse(), self.nbytes
        if type(value) is not int or not 0 <= value <= 255:
            value = whole_number(value, "a byte", most=255)
        if nbytes is None and not offset:
            nbytes = room
        else:
            offset, nbytes = self._span(offset, nbytes)
            if not nbytes:
                return
            to, room = to + offset, room - offset
        if stream is not None:
            if not self._on_device:
                raise ValueError("a fill of pinned memory cannot be queued: CANN would do it at once, out of order")
            queue = stream._handle or stream._refuse()
            self._streams.add(stream)
            if status := self._queue_fill(to, room, value, nbytes, queue):
                stream._scope._retry(status, "aclrtMemsetAsync", to, room, value, nbytes, queue)
        elif status := self._fill(to, room, value, nbytes):
            self._scope._retry(status, "aclrtMemset", to, room, value, nbytes)

    def _span(self, offset: int, nbytes: int | None) -> tuple[int, int]:
        self._live()
        offset = whole_number(offset, "the offset", most=self.nbytes)
        nbytes = self.nbytes - offset if nbytes is None else whole_number(nbytes, "a size", most=MAX_BYTES)
        if offset + nbytes > self.nbytes:
            raise ValueError(f"{nbytes} bytes at offset {offset} do not fit in a buffer of {self.nbytes}")
        return offset, nbytes

    def _copy_now(self, to: int, room: int, start: int, nbytes: int, kind: int) -> None:
        if not nbytes:  # not every CANN takes a count of 0
            return
        if status := self._copy(to, room, start, nbytes, kind):
            self._scope._retry(status, "aclrtMemcpy", to, room, start, nbytes, kind)

    def _before_close(self) -> None:
        """CANN frees at once, even memory that queued work is about to use."""
        run_all([stream._drain for stream in list(self._streams)])


class DeviceBuffer(Buffer):
    """Memory on a device, from `Context.allocate` or `Context.open`. Closing it waits for its queued work."""

    _on_device = True
    _shareable = False

    def _release(self, handle: int) -> None:
        self._scope._give_back("aclrtFree", handle)


class _PinnedMemory(Resource):
    def __init__(self, scope: Scope, address: int) -> None:
        super().__init__(scope, address)
        self._scope = scope

    def _release(self, handle: int) -> None:
        self._scope._give_back("aclrtFreeHost", handle)


class PinnedBuffer(Buffer):
    """Page-locked memory on the host, from `Context.pinned`. A queued copy with the host needs it."""

    _on_device = False

    def __init__(self, scope: Scope, address: int, nbytes: int) -> None:
        self._memory = _PinnedMemory(scope, address)
        self._viewed: weakref.ref[ctypes.Array[ctypes.c_ubyte]] | None = None
        super().__init__(scope, address, nbytes)

    def view(self) -> memoryview:
        """Returns its bytes without a copy. Memory still viewed when the buffer closes lasts as long as the context."""
        address = self._live()
        array = self._viewed() if self._viewed else None
        if array is None:
            array = (ctypes.c_ubyte * self.nbytes).from_address(address)
            self._viewed = weakref.ref(array)
        return memoryview(array).cast("B")

    def _release(self, handle: int) -> None:
        if self._viewed is None or self._viewed() is None:
            self._memory.close()
