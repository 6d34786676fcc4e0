"""Kernel binaries, functions and launches. They use the rt layer, which every CANN and the simulator have."""

import ctypes
import sys
from collections.abc import Iterable
from typing import Any, Literal

from ascendbench.cann import structs
from ascendbench.runtime.buffers import Buffer, DeviceBuffer
from ascendbench.runtime.resources import Resource, run_all, whole_number
from ascendbench.runtime.scope import Scope
from ascendbench.runtime.streams import Stream

Core = Literal["ai", "vector", "cube", "cpu"]
MAGIC_BY_CORE = {
    "ai": structs.RT_DEV_BINARY_MAGIC_ELF,
    "vector": structs.RT_DEV_BINARY_MAGIC_ELF_AIVEC,
    "cube": structs.RT_DEV_BINARY_MAGIC_ELF_AICUBE,
    "cpu": structs.RT_DEV_BINARY_MAGIC_ELF_AICPU,
}
MAX_BLOCKS = 65535
_REGISTERED: set["Binary"] = set()  # the runtime reads their bytes and names, even if unregistering fails


def scalar_bytes(value: Any) -> bytes | None:
    """Returns the bytes of a ctypes or NumPy scalar, which has a width. Returns None for anything else."""
    numpy = sys.modules.get("numpy")
    if isinstance(value, ctypes._SimpleCData):
        return bytes(value)
    if numpy and isinstance(value, numpy.generic) and value.dtype.kind not in "OSU" and value.nbytes <= 8:
        return bytes(value.tobytes())
    return None


def pack_arguments(arguments: Iterable[Any]) -> bytes:
    """Lays arguments out as a C struct in which no member is narrower than 4 bytes, padded to a multiple of 8."""
    block = bytearray()
    for position, argument in enumerate(arguments):
        data = argument.address.to_bytes(8, "little") if isinstance(argument, DeviceBuffer) else scalar_bytes(argument)
        if data is None:
            raise TypeError(
                f"argument {position} is {argument!r}; give a DeviceBuffer, or a number with a width, such as "
                "numpy.int32(1) or ctypes.c_float(1)"
            )
        data = data.ljust(4, b"\0")
        block += bytes(-len(block) % len(data)) + data
    return bytes(block + bytes(-len(block) % 8))


class Binary(Resource):
    """A registered kernel binary, from `Context.load`. Closing it waits for the launches of its functions."""

    def __init__(self, scope: Scope, data: bytes, magic: int) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"a kernel binary is bytes, not {type(data).__name__}")
        if not len(data):
            raise ValueError("the kernel binary is empty")
        self._scope = scope
        self._streams: set[Stream] = set()
        self._names: list[object] = []
        self._data = ctypes.create_string_buffer(bytes(data))
        magic = whole_number(magic, "the magic number", most=2**32 - 1)
        file = structs.rtDevBinary_t(magic, 0, ctypes.addressof(self._data), len(self._data) - 1)
        with scope.current():
            super().__init__(scope, scope._calls.rtDevBinaryRegister(ctypes.byref(file)))
            _REGISTERED.add(self)

    def function(self, name: str, mode: int = 0) -> "Function":
        """Registers and returns the binary's kernel of that name. `mode` is passed to the runtime as it is."""
        return Function(self, name, mode)

    def _before_close(self) -> None:
        run_all([stream._drain for stream in list(self._streams)])

    def _release(self, handle: int) -> None:
        self._scope._give_back("rtDevBinaryUnRegister", handle)
        _REGISTERED.discard(self)


class Function(Resource):
    """A kernel that can be launched, from `Binary.function`."""

    def __init__(self, binary: Binary, name: str, mode: int) -> None:
        if not isinstance(name, str) or not name or "\0" in name:
            raise ValueError(f"{name!r} is not a function's name")
        self.name = name
        self._binary = binary
        # The runtime knows a function by the address of its name, which must therefore last as long as the binary.
        text = ctypes.create_string_buffer(name.encode())
        binary._names.append(text)
        binary._scope._call("rtFunctionRegister", binary._live(), text, text, text, whole_number(mode, "the mode"))
        super().__init__(binary, ctypes.addressof(text))

    def launch(self, stream: Stream, blocks: int, *arguments: Any) -> None:
        """Queues the kernel on the stream for that many blocks. Arguments are device buffers, and scalars with a width.

        Those are ctypes or NumPy scalars. A fault of the kernel is raised by the next `synchronize`.
        """
        block = pack_arguments(arguments)
        for argument in arguments:
            if isinstance(argument, Buffer):
                argument._streams.add(stream)
        self._launch(stream, blocks, block)

    def _launch(self, stream: Stream, blocks: int, block: bytes, l2_descriptor: int = 0) -> None:
        blocks = whole_number(blocks, "the number of blocks", 1, MAX_BLOCKS)
        block = block or bytes(8)  # the runtime refuses an empty one
        arguments = (self._live(), blocks, block, len(block), l2_descriptor, stream._live())
        self._binary._streams.add(stream)
        if status := stream._scope._calls.unchecked("rtKernelLaunch")(*arguments):
            stream._scope._retry(status, "rtKernelLaunch", *arguments)
