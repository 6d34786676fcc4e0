"""Exporting a tensor's storage and importing it in another process: NPU IPC, CUDA IPC, and shared host memory.

A device's storage is exported once for each importer. torch keeps a counter for each export, in a file under /dev/shm,
and holds the memory until the importer has counted it down. Host memory is an anonymous file, reached through /proc.
"""

import contextlib
import itertools
import mmap
import os
import re
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import torch

from ascendbench.backends.registry import backend_of
from ascendbench.processes.cleanup import pending_removals, remove_at_exit, remove_now
from ascendbench.processes.memory_files import new_memory_file

HOST = torch.device("cpu")
_SHARED_FOLDER = Path("/dev/shm")
# torch's file of counters has a header, and then one 64-bit counter for each export.
_COUNTERS_START = 64
_COUNTERS_IN_A_FILE = 10_000
_FILE_NAME = "ascendbench-tensors"
_ALIGNMENT = 64


class DeviceHandle(msgspec.Struct, array_like=True, tag="device"):
    """What an importer needs to open device memory. These are torch's fields, without the device's index."""

    memory: bytes
    nbytes: int
    offset: int
    counter_file: bytes
    counter_slot: int
    event: bytes
    waits_for_event: bool


class HostHandle(msgspec.Struct, array_like=True, tag="host"):
    """What an importer needs to map shared host memory: a process's open file, and a range in it."""

    process: int
    descriptor: int
    inode: int
    nbytes: int
    offset: int


Handle = DeviceHandle | HostHandle

_host_files: dict[int, tuple[int, int, int]] = {}
"""The descriptor, inode and size of each file that this process has made, by the address where it is mapped."""
_host_imports: weakref.WeakValueDictionary[tuple[int, int], mmap.mmap] = weakref.WeakValueDictionary()


def is_on_host(device: torch.device) -> bool:
    """Says whether the device's memory is the host's. That of `meta`, or of a type without a backend, is not."""
    backend = backend_of(device)
    return backend.is_host and backend.device_type == device.type


def with_index(device: torch.device) -> torch.device:
    """Gives the device with its index. Without one it means the current device."""
    if device.index is None and not backend_of(device).is_host:
        return torch.device(device.type, torch.get_device_module(device.type).current_device())
    return device


def logic_name(device: torch.device) -> str:
    """Names a device in a way that is the same in processes that see different sets of devices."""
    variable = backend_of(device).visibility_variable
    if variable is None:
        return device.type
    listed = os.environ.get(variable, "").split(",")
    entry = listed[device.index].strip() if device.index < len(listed) else ""
    return f"{device.type}:{entry or device.index}"


def only_visible(device: torch.device) -> dict[str, str]:
    """Gives the variables for a process that is to see only this device."""
    variable = backend_of(device).visibility_variable
    return {variable: logic_name(device).partition(":")[2]} if variable else {}


def synchronize(device: torch.device) -> None:
    """Waits for all of the device's streams."""
    backend_of(device).synchronize(device.index)


def _forget_file(address: int, descriptor: int) -> None:
    if _host_files.get(address, (-1,))[0] == descriptor:
        del _host_files[address]
    os.close(descriptor)


def shareable_storages(sizes: Sequence[int], device: torch.device) -> list[torch.UntypedStorage]:
    """Makes new storages that can be exported. No size may be 0.

    On the host they lie in one file, which is freed with the last of them.
    """
    if not is_on_host(device) or not sizes:
        return [torch.empty(size, dtype=torch.uint8, device=device).untyped_storage() for size in sizes]
    padded = [size + -size % _ALIGNMENT for size in sizes]
    descriptor = new_memory_file(_FILE_NAME)
    try:
        os.ftruncate(descriptor, sum(padded))
        memory = mmap.mmap(descriptor, 0)
    except OSError:
        os.close(descriptor)
        raise
    starts = itertools.accumulate(padded, initial=0)
    storages = [_part_of(memory, start, size) for start, size in zip(starts, sizes, strict=False)]
    _host_files[storages[0].data_ptr()] = descriptor, os.fstat(descriptor).st_ino, sum(padded)
    weakref.finalize(memory, _forget_file, storages[0].data_ptr(), descriptor)
    return storages


def _part_of(memory: mmap.mmap, offset: int, nbytes: int) -> torch.UntypedStorage:
    return torch.frombuffer(memory, dtype=torch.uint8, count=nbytes, offset=offset).untyped_storage()


def _host_handle(storage: torch.UntypedStorage) -> HostHandle | None:
    for start, (descriptor, inode, size) in list(_host_files.items()):
        offset = storage.data_ptr() - start
        if 0 <= offset < size:
            return HostHandle(os.getpid(), descriptor, inode, storage.nbytes(), offset)
    return None


def is_shareable(storage: torch.UntypedStorage) -> bool:
    """Says whether the storage can be exported as it is. Host memory must come from `shareable_storages`."""
    return not is_on_host(storage.device) or _host_handle(storage) is not None


def _counter_path(handle: DeviceHandle) -> Path:
    return _SHARED_FOLDER / os.path.basename(handle.counter_file.decode())


def _remove_counters_at_exit(path: Path) -> None:
    """torch removes its file of counters when this process ends normally, but not if it is killed."""
    if path in pending_removals():
        return
    for old in pending_removals():  # each has a waiting shell, which need not stay for a file that torch has removed
        if old.parent == _SHARED_FOLDER and not old.exists():
            remove_now(old)
    remove_at_exit(path)


def export_storage(storage: torch.UntypedStorage) -> Handle:
    """Exports a storage that is not empty, for one importer. That sees all that the current stream has written."""
    if is_on_host(storage.device):
        found = _host_handle(storage)
        if found is None:
            raise ValueError("host memory can be exported only if it is from shareable_storages")
        return found
    handle = DeviceHandle(*backend_of(storage.device).export_storage(storage))
    _remove_counters_at_exit(_counter_path(handle))
    return handle


def revoke(handles: Iterable[Handle]) -> None:
    """Ends the holds of an importer that has died, or never opened the handles. Doing it again is harmless."""
    for handle in handles:
        if isinstance(handle, DeviceHandle):
            with contextlib.suppress(FileNotFoundError), _counter_path(handle).open("r+b", buffering=0) as counters:
                os.pwrite(counters.fileno(), bytes(8), _COUNTERS_START + 8 * handle.counter_slot)


def _map_exported_file(handle: HostHandle) -> mmap.mmap:
    path = f"/proc/{handle.process}/fd/{handle.descriptor}"
    memory = _host_imports.get((handle.process, handle.inode))
    if memory is None:
        # The handle came over a socket, so it may name any file that the other process has open.
        if not os.readlink(path).startswith(f"/memfd:{_FILE_NAME}") or os.stat(path).st_ino != handle.inode:
            raise ValueError(f"process {handle.process} does not share that memory")
        with open(path, "r+b") as file:
            memory = _host_imports[handle.process, handle.inode] = mmap.mmap(file.fileno(), 0)
    return memory


def import_storage(handle: Handle, device: torch.device) -> torch.UntypedStorage:
    """Opens the memory that another process has exported. `device` is the exporter's, as this process names it."""
    if isinstance(handle, HostHandle) != is_on_host(device):
        raise ValueError(f"the handle is not one of {device.type} memory")
    if isinstance(handle, HostHandle):
        return _part_of(_map_exported_file(handle), handle.offset, handle.nbytes)
    if not re.fullmatch(rb"/torch_\w+", handle.counter_file) or not 0 <= handle.counter_slot < _COUNTERS_IN_A_FILE:
        raise ValueError("the handle names no counter of torch's")
    return backend_of(device).import_storage(device.index, msgspec.structs.astuple(handle))


def view_of(
    storage: torch.UntypedStorage,
    dtype: torch.dtype,
    shape: Sequence[int],
    strides: Sequence[int] = (),
    offset: int = 0,
) -> torch.Tensor:
    """Gives a tensor over a storage, or raises `ValueError` if it would not fit. Without `strides` it is contiguous."""
    strides = strides or torch.empty(shape, device="meta").stride()
    last = offset + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    if min([offset, *shape, *strides]) < 0 or (0 not in shape and (last + 1) * dtype.itemsize > storage.nbytes()):
        raise ValueError(f"a tensor of shape {list(shape)} does not lie within its {storage.nbytes()} bytes")
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, offset, shape, strides)
