"""Device memory that several processes use. Importers close first, then the export, and then the buffer."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from ascendbench.cann import structs
from ascendbench.runtime.buffers import MAX_BYTES, DeviceBuffer
from ascendbench.runtime.resources import Resource, whole_number
from ascendbench.runtime.scope import Scope, closing_on_error

PAGE_BYTES = 2 << 20
_KEY_BYTES = 65


class IpcHandle(NamedTuple):
    """Names an export. It is plain data: send it to the importer, which passes it to `Context.open`."""

    key: str
    nbytes: int


def _native(key: str) -> ctypes.Array[ctypes.c_char]:
    """CANN may read all of a key's bytes, and not only up to the NUL."""
    if not isinstance(key, str) or not 0 < len(key) < _KEY_BYTES or max(key) > "\xff":
        raise ValueError(f"{key!r} is not the key of an export")
    return ctypes.create_string_buffer(key.encode("latin-1"), _KEY_BYTES)


class Export(Resource):
    """Keeps a buffer shared, from `Context.export`. Send its `handle` to the importers. They close first."""

    def __init__(self, buffer: DeviceBuffer, importers: Sequence[int] | None) -> None:
        address, self._scope = buffer.address, buffer._scope
        if not buffer._shareable:
            raise ValueError("only a buffer from allocate(..., shareable=True) can be exported")
        flags = structs.ACL_RT_IPC_MEM_EXPORT_FLAG_DISABLE_PID_VALIDATION
        if importers is not None:
            flags = structs.ACL_RT_IPC_MEM_EXPORT_FLAG_DEFAULT
            importers = [whole_number(importer, "an importer's process id", 1) for importer in importers]
        self._key = ctypes.create_string_buffer(_KEY_BYTES)
        size = -(-buffer.nbytes // PAGE_BYTES) * PAGE_BYTES
        with self._scope.current():
            self._scope._calls.aclrtIpcMemGetExportKey(address, size, self._key, _KEY_BYTES, flags)
            super().__init__(buffer)
            self.handle = IpcHandle(self._key.raw.rstrip(b"\0").decode("latin-1"), buffer.nbytes)
            with closing_on_error(self):
                if importers:
                    listed = (ctypes.c_int32 * len(importers))(*importers)
                    self._scope._calls.cann.aclrtIpcMemSetImportPid(self._key, listed, len(listed))

    def _release(self, handle: int) -> None:
        self._scope._give_back("aclrtIpcMemClose", self._key)


class _Import(DeviceBuffer):
    def __init__(self, scope: Scope, address: int, handle: IpcHandle) -> None:
        super().__init__(scope, address, handle.nbytes)
        self._key = _native(handle.key)

    def _release(self, handle: int) -> None:
        self._scope._give_back("aclrtIpcMemClose", self._key)


def open_export(scope: Scope, handle: IpcHandle, peer: bool) -> DeviceBuffer:
    """Maps the export into the context. With `peer` it may be on another device."""
    key, nbytes = handle  # JSON makes a list of it
    handle = IpcHandle(key, whole_number(nbytes, "an export's size", 1, MAX_BYTES))
    flags = (
        structs.ACL_RT_IPC_MEM_IMPORT_FLAG_ENABLE_PEER_ACCESS if peer else structs.ACL_RT_IPC_MEM_IMPORT_FLAG_DEFAULT
    )
    return scope._make(
        lambda _, address: _Import(scope, address, handle), "aclrtIpcMemImportByKey", _native(key), flags
    )
