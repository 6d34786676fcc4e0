"""What the coordinator, the hosts and the ranks of a run tell each other: JSON, in one of torch's TCP stores.

A job is one set of rank processes. Its ranks take orders in turn, and answer with events, which the store numbers.
"""

import socket
from datetime import timedelta
from typing import Any, Literal

import msgspec

from ascendbench.results.model import Member, Metric

_FOR_EVER = timedelta(days=365)
_CONNECT = timedelta(seconds=600)


class Cluster(msgspec.Struct):
    address: str
    port: int
    prefix: str
    members: list[Member]

    @property
    def hosts(self) -> int:
        return self.members[-1].node + 1


class Order(msgspec.Struct):
    """With no function, the job is over."""

    module: str = ""
    function: str = ""
    arguments: dict[str, Any] = {}
    check_id: str = ""
    level: str = "quick"
    seed: int = 1
    joins: bool = True
    """Whether it needs the process group."""


class Event(msgspec.Struct):
    rank: int
    kind: Literal["ready", "step", "passed", "skipped", "failed", "error", "died", "log"]
    text: str = ""
    details: str = ""
    value: Any = None
    metrics: list[Metric] = []
    timings: dict[str, list[float]] = {}
    facts: dict[str, str] = {}
    warnings: list[str] = []


def loopback_store() -> Any:
    """A new one, which only this host can reach."""
    from torch.distributed import TCPStore

    listener = socket.create_server(("127.0.0.1", 0))
    address, port = listener.getsockname()
    options: dict[str, Any] = {"master_listen_fd": listener.detach(), "use_libuv": False}  # torch 2.6 takes only one
    return TCPStore(address, port, is_master=True, wait_for_workers=False, **options)


class RankStore:
    def __init__(self, store: Any, prefix: str) -> None:
        self.store, self._prefix = store, prefix

    @classmethod
    def of(cls, cluster: Cluster) -> "RankStore":
        from torch.distributed import TCPStore

        store = TCPStore(cluster.address, cluster.port, timeout=_CONNECT)
        store.set_timeout(_FOR_EVER)
        return cls(store, cluster.prefix)

    def within(self, name: object) -> "RankStore":
        return RankStore(self.store, self.key(name))

    def key(self, name: object) -> str:
        return f"{self._prefix}/{name}"

    def post(self, name: object, value: Any = None) -> None:
        self.store.set(self.key(name), msgspec.json.encode(value))

    def has(self, name: object) -> bool:
        return bool(self.store.check([self.key(name)]))

    def read(self, name: object, kind: Any = Any) -> Any:
        """Waits for it."""
        return msgspec.json.decode(self.store.get(self.key(name)), type=kind)

    def read_all(self, count: int) -> list[Any]:
        return list(map(msgspec.json.decode, self.store.multi_get([self.key(place) for place in range(count)])))

    def count(self, name: str, more: int = 0) -> int:
        return int(self.store.add(self.key(name), more))

    def announce(self, event: Event) -> None:
        self.post(f"event/{self.count('events', 1)}", event)
