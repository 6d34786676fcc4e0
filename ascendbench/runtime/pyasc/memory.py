"""Allocations and copies."""

import ctypes
from typing import Any

from ascendbench.runtime.buffers import MAX_BYTES, DeviceBuffer
from ascendbench.runtime.kernels import Binary
from ascendbench.runtime.pyasc.session import SESSION, address, number
from ascendbench.runtime.pyasc.types import MallocPolicy, MemcpyKind, Memory, MemoryType, UsageError
from ascendbench.runtime.resources import run_all
from ascendbench.runtime.scope import Scope, closing_on_error

_ALIGNMENT = 512
_MODULE_ID = 33  # an application's
_HUGE_ABOVE = 2048


class _Aligned(DeviceBuffer):
    def __init__(self, scope: Scope, start: int, nbytes: int) -> None:
        super().__init__(scope, start + -start % _ALIGNMENT, nbytes)
        self._start = start

    def _release(self, handle: int) -> None:
        super()._release(self._start)


def _allocate(size: int, memory_type: MemoryType, policy: MallocPolicy) -> _Aligned:
    size = number(size, "the size", 1, MAX_BYTES)
    kind = number(memory_type, "the memory type") | number(policy, "the policy")
    return SESSION.device._make(
        lambda scope, start: _Aligned(scope, start, size), "rtMalloc", size + _ALIGNMENT, kind, _MODULE_ID
    )


def malloc(
    size: int,
    memory_type: MemoryType = MemoryType.RT_MEMORY_DEFAULT,
    policy: MallocPolicy = MallocPolicy.RT_MEMORY_POLICY_NONE,
) -> Memory:
    """Allocates `size` bytes on the current device, aligned to 512, and returns their address."""
    return SESSION.keep(_allocate(size, memory_type, policy))


def free(mem_handle: Memory) -> None:
    """Frees what `malloc` or `copy_data_to_device` returned, after the work that was queued with it."""
    SESSION.release(SESSION.get(_Aligned, mem_handle, "an allocation"))


def free_mem() -> None:
    """Releases every binary and allocation, on every device."""
    try:
        run_all([each.close for each in (*SESSION.all(Binary), *SESSION.all(_Aligned))])
    finally:
        with SESSION.lock:
            SESSION.forget_closed()


def allocation_at(start: int) -> DeviceBuffer | None:
    """Returns our allocation that holds the address, or whose padding does. Returns None for any other address."""
    inside = (each for each in SESSION.all(_Aligned) if 0 <= start - each._handle < each.nbytes + _ALIGNMENT)
    return SESSION.find(_Aligned, start) or min(inside, key=lambda each: start - each._handle, default=None)


def _checked(handle: Any, nbytes: int, what: str) -> int:
    """Returns the address, and refuses an overrun where the size is known: our allocations, ctypes arrays and bytes."""
    start, room = address(handle, what), nbytes
    if isinstance(handle, bytes | ctypes.Array):
        room = len(handle) if isinstance(handle, bytes) else ctypes.sizeof(handle)
    elif allocation := allocation_at(start):
        room = max(0, allocation._handle + allocation.nbytes - start)
    if nbytes > room:
        raise UsageError(f"{nbytes} bytes do not fit in the {room} of {what}")
    return start


def memcpy(mem_dst_handle: Any, dst_nbytes: int, mem_src_handle: Any, src_nbytes: int, kind: MemcpyKind) -> None:
    """Copies `src_nbytes` bytes into a destination that has room for `dst_nbytes`. It waits for no stream."""
    count, room = number(src_nbytes, "the size", 1, MAX_BYTES), number(dst_nbytes, "the capacity", 1, MAX_BYTES)
    if count > room:
        raise UsageError(f"{count} bytes do not fit in a capacity of {room}")
    if isinstance(mem_dst_handle, bytes):
        raise UsageError("the destination is a bytes object, which cannot be written")
    to, start = _checked(mem_dst_handle, count, "the destination"), _checked(mem_src_handle, count, "the source")
    SESSION.device._call("aclrtMemcpy", to, room, start, count, number(kind, "the kind of copy"))


def copy_data_to_device(src_mem_handle: Any, nbytes: int) -> Memory:
    """Allocates device memory, copies `nbytes` from the host into it, and returns its address."""
    huge = number(nbytes, "the size", 1, MAX_BYTES) > _HUGE_ABOVE
    policy = MallocPolicy.RT_MEMORY_POLICY_HUGE_PAGE_ONLY if huge else MallocPolicy.RT_MEMORY_POLICY_NONE
    buffer = _allocate(nbytes, MemoryType.RT_MEMORY_HBM, policy)
    with closing_on_error(buffer):
        memcpy(buffer.address, nbytes, src_mem_handle, nbytes, MemcpyKind.RT_MEMCPY_HOST_TO_DEVICE)
    return SESSION.keep(buffer)


def copy_data_from_device(mem_dst_handle: Any, mem_src_handle: Memory, nbytes: int) -> None:
    """Copies `nbytes` from the device to a host address or ctypes array. It waits for no stream."""
    memcpy(mem_dst_handle, nbytes, mem_src_handle, nbytes, MemcpyKind.RT_MEMCPY_DEVICE_TO_HOST)
