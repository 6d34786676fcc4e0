"""CANN's runtime without torch. docs/runtime.md is the guide. Importing it loads no library."""

from ascendbench.cann.calls import has_pyacl
from ascendbench.runtime.buffers import Buffer, DeviceBuffer, PinnedBuffer
from ascendbench.runtime.contexts import Context, Device
from ascendbench.runtime.ipc import Export, IpcHandle
from ascendbench.runtime.kernels import Binary, Function
from ascendbench.runtime.resources import ClosedError
from ascendbench.runtime.root import DeviceFacts, Runtime, finalize
from ascendbench.runtime.streams import Event, Stream

__all__ = [
    "Binary",
    "Buffer",
    "ClosedError",
    "Context",
    "Device",
    "DeviceBuffer",
    "DeviceFacts",
    "Event",
    "Export",
    "Function",
    "IpcHandle",
    "PinnedBuffer",
    "Runtime",
    "Stream",
    "finalize",
    "has_pyacl",
]
