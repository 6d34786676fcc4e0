"""The two ends of an edge. Large tensors travel in buffers that both ends have mapped, and that are used again."""

import collections
import functools
import pickle
import queue
from collections.abc import Sequence
from typing import Any

import cloudpickle
import torch

from ascendbench.backends import ipc
from ascendbench.dataflow.descriptors import carried
from ascendbench.dataflow.errors import DfAbortException, DfException
from ascendbench.dataflow.mailbox import Credit, Item, Mailbox
from ascendbench.dataflow.statistics import Counters
from ascendbench.dataflow.tensor_message import encode_tensor, pack_header, unpack_header
from ascendbench.dataflow.wiring import Edge

HOST = torch.device("cpu")
_INLINE_BYTES = 64 << 10

Parcel = tuple[Item, bytes]


_read_header = functools.lru_cache(unpack_header)


@functools.lru_cache
def _header_of(dtype: torch.dtype, shape: torch.Size) -> tuple[bytes, int]:
    """With the bytes of data."""
    return pack_header(carried(dtype), shape), shape.numel() * dtype.itemsize


class Signal:
    """In place of a value: a failure, or an item that was abandoned."""

    def __init__(self, error: DfException) -> None:
        self.error, self.is_failure = error, not isinstance(error, DfAbortException)


class _Buffer:
    """It keeps its last view, since making one costs more than a small copy."""

    def __init__(self, storage: torch.UntypedStorage) -> None:
        self.storage, self._view = storage, ipc.view_of(storage, torch.uint8, [0])
        self._own_users = self._users()

    def _users(self) -> int:
        return int(torch._C._storage_Use_Count(self.storage._cdata))

    def is_shown(self) -> bool:
        """Whether a tensor from `view` is still alive."""
        return self._users() > self._own_users

    def view(self, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
        if (self._view.dtype, self._view.shape) != (dtype, tuple(shape)):
            with torch.inference_mode(False):  # or it could not be written outside that mode
                self._view = ipc.view_of(self.storage, dtype, shape)
        return self._view.detach()


class Sender:
    """`device` is where the edge's buffers are, if both ends are device nodes on the same one; and otherwise None."""

    def __init__(
        self, edge: Edge, mailbox: Mailbox, depth: int, device: torch.device | None, counters: Counters
    ) -> None:
        self.edge, self.credits = edge, depth
        self._mailbox, self._device, self._counters = mailbox, device, counters
        self._buffers: list[_Buffer] = []
        self._free: dict[int, list[int]] = collections.defaultdict(list)
        self._exported: set[int] = set()

    def take(self, credit: Credit) -> None:
        self.credits += credit.items
        for number in credit.buffers:
            self._free[self._buffers[number].storage.nbytes()].append(number)

    def pack(self, value: Any) -> Parcel:
        """A copy, so the value may change afterwards. Synchronise the device before sending it."""
        number = self.edge.number
        if isinstance(value, Signal):
            kind: Any = "failure" if value.is_failure else "abandoned"
            return Item(number, kind, code=value.error.error_code), value.error.message.encode(errors="replace")
        if not isinstance(value, torch.Tensor):
            data = cloudpickle.dumps(value)
            self._counters.add("host_bytes", len(data))
            return Item(number, "object"), data
        header, nbytes = _header_of(value.dtype, value.shape)
        self._counters.add("device_bytes" if self._device else "host_bytes", nbytes)
        if nbytes <= (0 if self._device else _INLINE_BYTES):
            return Item(number, "tensor", header), bytes(encode_tensor(value)[1])
        capacity = max(512, 1 << (nbytes - 1).bit_length())  # few sizes, so that the pool stays small
        if not self._free[capacity]:
            self._buffers += map(_Buffer, ipc.shareable_storages([capacity], self._device or HOST))
            self._free[capacity].append(len(self._buffers) - 1)
        self._buffers[self._free[capacity][-1]].view(value.dtype, value.shape).copy_(value.detach())
        return Item(number, "tensor", header, self._free[capacity].pop()), b""

    def discard(self, parcel: Parcel) -> None:
        self.take(Credit(self.edge.number, 0, [] if parcel[0].buffer is None else [parcel[0].buffer]))

    def send(self, parcel: Parcel) -> None:
        item, data = parcel
        if item.buffer is not None and item.buffer not in self._exported:
            item.handle = ipc.export_storage(self._buffers[item.buffer].storage)
            self._exported.add(item.buffer)
        self.credits -= 1
        self._mailbox.send(self.edge.consumer, item, data if item.buffer is None else None)


class Receiver:
    """`device` is as for the sender. `home` is where a device node wants its tensors, and None for any other."""

    def __init__(
        self, edge: Edge, mailbox: Mailbox, device: torch.device | None, home: torch.device | None, counters: Counters
    ) -> None:
        self.edge = edge
        self.waiting: collections.deque[Parcel] = collections.deque()
        self._mailbox, self._device, self._home, self._counters = mailbox, device, home, counters
        self._buffers: dict[int, _Buffer] = {}
        self._lent: list[int] = []
        self._taken = 0

    def take(self) -> Any:
        """The next value. A device node's may lie in the producer's buffer."""
        item, data = self.waiting.popleft()
        self._taken += 1
        if item.kind == "object":
            return pickle.loads(data)  # from one of this graph's own processes
        if item.kind != "tensor":
            return Signal((DfException if item.kind == "failure" else DfAbortException)(data.decode(), item.code))
        dtype, shape, nbytes = _read_header(item.header)
        if not self._device:
            self._counters.add("host_bytes", nbytes)
        if item.buffer is None:
            tensor = torch.frombuffer(bytearray(data), dtype=dtype.torch) if data else torch.empty(0, dtype=dtype.torch)
            return tensor.view(shape).to(self._home or HOST)
        if item.handle:
            self._buffers[item.buffer] = _Buffer(ipc.import_storage(item.handle, self._device or HOST))
        self._lent.append(item.buffer)
        tensor = self._buffers[item.buffer].view(dtype.torch, shape)
        return tensor if self._device else tensor.to(self._home or HOST, copy=True)

    def settle(self) -> None:
        """Makes room for as many items as were taken, and gives back the buffers that no tensor shows any more.

        A node may keep an input for as long as it likes. The device must have done with the others.
        """
        unused = [number for number in self._lent if not self._buffers[number].is_shown()]
        if unused or self._taken:
            self._mailbox.send(self.edge.producer, Credit(self.edge.number, self._taken, unused))
            self._lent, self._taken = [number for number in self._lent if number not in unused], 0


class InputQueue:
    """What a function with `stream_input="Queue"` is given for each input: the reading half of a `queue.Queue`."""

    def __init__(self, receiver: Receiver, mailbox: Mailbox, depth: int) -> None:
        self._receiver, self._mailbox, self.maxsize = receiver, mailbox, depth

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """A failure that comes down the queue is raised."""
        while self._mailbox.wait(lambda: self._receiver.waiting, timeout if block else 0):
            value = self._receiver.take()
            self._receiver.settle()
            if not isinstance(value, Signal):
                return value
            if value.is_failure:
                raise value.error
        raise queue.Empty

    def get_nowait(self) -> Any:
        return self.get(block=False)

    def qsize(self) -> int:
        self._mailbox.receive()
        return len(self._receiver.waiting)

    def empty(self) -> bool:
        return not self.qsize()

    def full(self) -> bool:
        return self.qsize() >= self.maxsize
