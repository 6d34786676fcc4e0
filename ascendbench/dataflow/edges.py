"""The two ends of an edge. Large tensors travel in buffers that both ends have mapped, and that are used again."""

import collections
import functools
import pickle
import queue
from collections.abc import Sequence
from typing import Any

import cloudpickle
import torch

from ascendbench.backends import ipc, private
from ascendbench.backends.ipc import HOST
from ascendbench.dataflow.descriptors import carried
from ascendbench.dataflow.errors import DfAbortException, DfException
from ascendbench.dataflow.mailbox import Credit, Item, Mailbox
from ascendbench.dataflow.statistics import Counters
from ascendbench.dataflow.tensor_message import encode_tensor, pack_header, unpack_header
from ascendbench.dataflow.wiring import Edge

_INLINE_BYTES = 64 << 10

Parcel = tuple[Item, bytes]


_read_header = functools.lru_cache(unpack_header)


@functools.lru_cache
def _header_of(dtype: torch.dtype, shape: torch.Size) -> tuple[bytes, int]:
    """Returns the header of such a tensor, and its number of data bytes."""
    return pack_header(carried(dtype), shape), shape.numel() * dtype.itemsize


class NoValue:
    """What travels in place of a value when a node has failed on an item, or has dropped it."""

    def __init__(self, error: DfException) -> None:
        self.error, self.is_failure = error, not isinstance(error, DfAbortException)


class _Buffer:
    """Memory that both ends of an edge have mapped. It keeps its last view, which costs more than a small copy."""

    def __init__(self, storage: torch.UntypedStorage) -> None:
        self.storage, self._view = storage, ipc.view_of(storage, torch.uint8, [0])
        self._own_users = private.storage_use_count(storage)

    def is_in_use(self) -> bool:
        """Returns whether a tensor from `view` is still alive."""
        return private.storage_use_count(self.storage) > self._own_users

    def view(self, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
        """Returns a new tensor over the start of the buffer."""
        if (self._view.dtype, self._view.shape) != (dtype, tuple(shape)):
            with torch.inference_mode(False):  # or it could not be written outside that mode
                self._view = ipc.view_of(self.storage, dtype, shape)
        return self._view.detach()


class Sender:
    """The producer's end of an edge. It may send one item for each of its `credits`.

    If both ends are `@npu_model` nodes on one device, `device` is that one, and the buffers lie there. Otherwise it is
    None, and they lie in shared host memory.
    """

    def __init__(
        self, edge: Edge, mailbox: Mailbox, depth: int, device: torch.device | None, counters: Counters
    ) -> None:
        self.edge, self.credits = edge, depth
        self._mailbox, self._device, self._counters = mailbox, device, counters
        self._buffers: list[_Buffer] = []
        self._free: dict[int, list[int]] = collections.defaultdict(list)
        self._exported: set[int] = set()

    def add_credit(self, credit: Credit) -> None:
        """Takes back the room and the buffers that the consumer has returned."""
        self.credits += credit.items
        for number in credit.buffers:
            self._free[self._buffers[number].storage.nbytes()].append(number)

    def pack(self, value: Any) -> Parcel:
        """Copies a value into a parcel, so the value may change afterwards. Wait for the device before sending it."""
        number = self.edge.number
        if isinstance(value, NoValue):
            kind: Any = "failure" if value.is_failure else "abandoned"
            return Item(number, kind, code=value.error.error_code), value.error.message.encode(errors="replace")
        if not isinstance(value, torch.Tensor):
            data = cloudpickle.dumps(value)
            self._counters.add("host_bytes", len(data))
            return Item(number, "object"), data
        header, nbytes = _header_of(value.dtype, value.shape)
        self._counters.add("device_bytes" if self._device else "host_bytes", nbytes)
        inline_limit = 0 if self._device else _INLINE_BYTES  # a small tensor is faster inside the message itself
        if nbytes <= inline_limit:
            return Item(number, "tensor", header), bytes(encode_tensor(value)[1])
        capacity = max(512, 1 << (nbytes - 1).bit_length())  # few sizes, so that the pool stays small
        if not self._free[capacity]:
            self._buffers += map(_Buffer, ipc.shareable_storages([capacity], self._device or HOST))
            self._free[capacity].append(len(self._buffers) - 1)
        buffer = self._buffers[self._free[capacity][-1]]  # it stays free if the copy fails
        buffer.view(value.dtype, value.shape).copy_(value.detach())
        return Item(number, "tensor", header, self._free[capacity].pop()), b""

    def discard(self, parcel: Parcel) -> None:
        """Frees the buffer of a parcel that will not be sent."""
        self.add_credit(Credit(self.edge.number, 0, [] if parcel[0].buffer is None else [parcel[0].buffer]))

    def send(self, parcel: Parcel) -> None:
        """Sends a parcel, which uses one credit."""
        item, data = parcel
        if item.buffer is not None and item.buffer not in self._exported:
            item.handle = ipc.export_storage(self._buffers[item.buffer].storage)
            self._exported.add(item.buffer)
        self.credits -= 1
        self._mailbox.send(self.edge.consumer, item, data if item.buffer is None else None)


class Receiver:
    """The consumer's end of an edge. Parcels that have arrived are in `waiting`.

    `device` is the same as the sender's. `node_device` is where an `@npu_model` wants its tensors, and is None for any
    other consumer.
    """

    def __init__(
        self,
        edge: Edge,
        mailbox: Mailbox,
        device: torch.device | None,
        node_device: torch.device | None,
        counters: Counters,
    ) -> None:
        self.edge = edge
        self.waiting: collections.deque[Parcel] = collections.deque()
        self._mailbox, self._device, self._node_device, self._counters = mailbox, device, node_device, counters
        self._buffers: dict[int, _Buffer] = {}
        self._borrowed: list[int] = []
        self._taken = 0

    def take(self) -> Any:
        """Returns the next value. On an edge within a device, it is a view of the producer's buffer and not a copy."""
        item, data = self.waiting.popleft()
        self._taken += 1
        if item.kind == "object":
            return pickle.loads(data)  # from one of this graph's own processes
        if item.kind != "tensor":
            return NoValue((DfException if item.kind == "failure" else DfAbortException)(data.decode(), item.code))
        dtype, shape, nbytes = _read_header(item.header)
        if not self._device:
            self._counters.add("host_bytes", nbytes)
        if item.buffer is None:
            tensor = torch.frombuffer(bytearray(data), dtype=dtype.torch) if data else torch.empty(0, dtype=dtype.torch)
            return tensor.view(shape).to(self._node_device or HOST)
        if item.handle:
            self._buffers[item.buffer] = _Buffer(ipc.import_storage(item.handle, self._device or HOST))
        self._borrowed.append(item.buffer)
        tensor = self._buffers[item.buffer].view(dtype.torch, shape)
        return tensor if self._device else tensor.to(self._node_device or HOST, copy=True)

    def return_credit(self) -> None:
        """Tells the producer how many items were taken, and returns the buffers that no tensor uses any more.

        A node may keep an input for as long as it likes. The device must have finished reading the other inputs.
        """
        unused = [number for number in self._borrowed if not self._buffers[number].is_in_use()]
        if unused or self._taken:
            self._mailbox.send(self.edge.producer, Credit(self.edge.number, self._taken, unused))
            self._borrowed, self._taken = [number for number in self._borrowed if number not in unused], 0


class InputQueue:
    """What a function with `stream_input="Queue"` is given for each input: the reading half of a `queue.Queue`."""

    def __init__(self, receiver: Receiver, mailbox: Mailbox, depth: int) -> None:
        self._receiver, self._mailbox, self.maxsize = receiver, mailbox, depth

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """Returns the next value, or raises `queue.Empty` after `timeout` seconds.

        The failure of an earlier node is raised here.
        """
        while self._mailbox.wait(lambda: self._receiver.waiting, timeout if block else 0):
            value = self._receiver.take()
            self._receiver.return_credit()
            if not isinstance(value, NoValue):
                return value
            if value.is_failure:
                raise value.error
        raise queue.Empty

    def get_nowait(self) -> Any:
        """Returns the next value, or raises `queue.Empty` if none has arrived."""
        return self.get(block=False)

    def qsize(self) -> int:
        """Returns how many items are waiting."""
        self._mailbox.receive()
        return len(self._receiver.waiting)

    def empty(self) -> bool:
        """Returns whether no item is waiting."""
        return not self.qsize()

    def full(self) -> bool:
        """Returns whether the producer has to wait for room."""
        return self.qsize() >= self.maxsize
