"""A process's place among the instances that share weights."""

import atexit
import ipaddress
import math
import os
import socket
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from ascendbench.runtime.resources import whole_number
from ascendbench.sharing import messages
from ascendbench.sharing.follower import Follower
from ascendbench.sharing.leader import Leader, Prepare
from ascendbench.sharing.messages import ParametersInvalid

TOKEN_VARIABLE = "ASCENDBENCH_SHARE_TOKEN"
_Result = TypeVar("_Result")
_current: list["ShareMemoryManager"] = []


def _logic_id() -> int:
    """Of the current device, or 0 without one."""
    torch = sys.modules.get("torch")
    kind = torch and next(
        (kind for kind in ("npu", "cuda") if hasattr(torch, kind) and getattr(torch, kind).is_available()), None
    )
    if not (torch and kind):
        return 0
    from ascendbench.backends.ipc import logic_name, with_index

    device = with_index(torch.device(kind))
    number = logic_name(device).partition(":")[2]
    return int(number if number.isdecimal() else device.index)


def _resolve(address: str) -> str:
    try:
        return (
            str(socket.getaddrinfo(address, None, type=socket.SOCK_STREAM)[0][4][0])
            if ":" in address
            else socket.gethostbyname(address)
        )
    except (OSError, TypeError, UnicodeError) as error:
        raise ParametersInvalid(f"master_addr {address!r} is not an address: {error}") from error


class ShareMemoryManager:
    """All instances must make the same calls of `broadcast_handle` and `share_memory`, in the same order."""

    def __init__(
        self,
        instance_world_size: int,
        instance_id: int,
        master_addr: str = "127.0.0.1",
        base_port: int = 5555,
        *,
        timeout: float = 60.0,
        token: str | None = None,
        device_id: int | None = None,
    ) -> None:
        try:
            self.instance_world_size = whole_number(instance_world_size, "instance_world_size", 1)
            self.instance_id = whole_number(instance_id, "instance_id", most=instance_world_size - 1)
            self.device_id = _logic_id() if device_id is None else whole_number(device_id, "device_id", most=1023)
            self.base_port = whole_number(base_port, "base_port", 1 if instance_id else 0, 65535 - self.device_id)
            if not 0 < timeout < math.inf:
                raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        except (TypeError, ValueError) as error:
            raise ParametersInvalid(str(error)) from None
        self.master_addr, self.timeout, self.is_master = master_addr, timeout, instance_id == 0
        self.shared_bytes = 0
        """Of the weights that `share_memory` has offered or attached."""
        token = os.environ.get(TOKEN_VARIABLE, "") if token is None else token
        address, self.port = _resolve(master_addr), base_port and base_port + self.device_id
        if self.is_master and not token and not ipaddress.ip_address(address).is_loopback:
            warnings.warn(
                f"Anyone who can reach {master_addr} can ask for the weights' handles: give a token.", stacklevel=2
            )
        address = f"[{address}]" if ":" in address else address
        self._lock, self._process = threading.Lock(), os.getpid()
        self._end: Leader | Follower | None
        if self.is_master:
            self._end = Leader(address, self.port, instance_world_size, token)
            self.port = self._end.port
        else:
            self._end = Follower(address, self.port, instance_world_size, instance_id, token)
        atexit.register(self.cleanup)

    @property
    def followers(self) -> list[int]:
        """On the leader: the ids of those that have asked for something, and are still there."""
        return self._end.followers if isinstance(self._end, Leader) else []

    @property
    def leader_alive(self) -> bool:
        with self._lock:
            return self._end.leader_alive if isinstance(self._end, Follower) else self._end is not None

    def broadcast_handle(self, handle: Any = None) -> Any:
        """The leader's value, which is plain data. Followers pass None."""
        if not self.is_master:
            return self._take("broadcast_handle", messages.decode_value)
        content = messages.encode_value(handle)
        if len(content) > messages.MAX_BYTES - 1024:
            raise ParametersInvalid(
                f"the handle takes {len(content):,} bytes; the limit is {messages.MAX_BYTES >> 20} MiB"
            )
        self._offer("broadcast_handle", lambda: (content, lambda: None))
        return handle

    def cleanup(self) -> None:
        """Memory that is attached stays valid for as long as the leader's process lives."""
        end, self._end = self._end, None
        if end is not None and self._process == os.getpid():
            atexit.unregister(self.cleanup)
            end.close()
        if self in _current:
            _current.clear()

    close = cleanup

    def __enter__(self) -> "ShareMemoryManager":
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup()

    def _offer(self, kind: str, prepare: Prepare, wait: bool = True) -> None:
        if not isinstance(self._end, Leader):
            raise ParametersInvalid("this manager has been cleaned up")
        self._end.offer(kind, prepare, self.timeout if wait else None)

    def _take(self, kind: str, use: Callable[[msgspec.Raw], _Result]) -> _Result:
        with self._lock:
            if not isinstance(self._end, Follower):
                raise ParametersInvalid("this manager has been cleaned up")
            return self._end.take(kind, use, self.timeout)


def init_share_memory(
    instance_world_size: int, instance_id: int, master_addr: str = "127.0.0.1", base_port: int = 5555, **options: Any
) -> ShareMemoryManager:
    """Makes the process's manager, after closing any earlier one."""
    for manager in list(_current):
        manager.cleanup()
    _current.append(ShareMemoryManager(instance_world_size, instance_id, master_addr, base_port, **options))
    return _current[0]


def get_share_memory_manager() -> ShareMemoryManager:
    if not _current:
        raise ParametersInvalid("there is no manager; call init_share_memory first")
    return _current[0]
