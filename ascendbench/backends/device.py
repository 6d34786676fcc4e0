"""The device that a check is given. This base class is the CPU; the accelerators extend it."""

import time
from collections.abc import Callable
from typing import Protocol, TypeVar

import psutil
import torch

from ascendbench.dtypes.table import DTYPES

Work = Callable[[], object]
PRODUCT_DTYPES = ("float16", "bfloat16", "float32", "int8")
REDUCED_DTYPES = ("float32", "float16", "bfloat16", "int8", "int32", "int64")
FEATURES = {
    "host_link": "host link",
    "graphs": "graphs",
    "cann": "CANN",
    "ipc": "memory that processes can share",
    "tensors": "tensors",
    "shared_tensors": "tensors that processes can share",
    "wide_all_to_all": "all-to-all among more than 4 ranks",
    "collectives": "collectives",
    **{name: f"{name} between ranks" for name in ("broadcast", "reduce", "send")},
    **{f"reduce:{name}": f"{name} reduction between ranks" for name in REDUCED_DTYPES},
    **{dtype.name: dtype.name for dtype in DTYPES},
    **{f"matmul:{name}": f"{name} matrix product" for name in PRODUCT_DTYPES},
}
_Self = TypeVar("_Self", bound="Device")


class Stamp(Protocol):
    """A point in the device's work. Torch's timing events have this shape."""

    def synchronize(self) -> None: ...

    def elapsed_time(self, end_event: "Stamp", /) -> float:
        """Milliseconds."""


class Gate(Protocol):
    def __call__(self, enqueue: Work, expected_seconds: float, /) -> bool:
        """Runs `enqueue` while the current stream is held. False if the stream had to be let go before it returned."""


class _HostStamp:
    def __init__(self) -> None:
        self._nanoseconds = time.perf_counter_ns()

    def synchronize(self) -> None:
        """The host has nothing queued."""

    def elapsed_time(self, end_event: Stamp, /) -> float:
        assert isinstance(end_event, _HostStamp)
        return (end_event._nanoseconds - self._nanoseconds) / 1e6


class Device(str):
    """As a string it is torch's name for the device, so `tensor.to(device)` and `device=device` work.

    That name counts the devices of this process. `id` is the one in options and reports.
    """

    id: int
    name: str
    process_index: int
    """What torch and CANN call it in this process."""
    busy = False
    """Whether another process was using it when the run began, as `--allow-busy` permits."""
    cache_bytes = 0
    """The size of its L2 cache; 0 if unknown."""

    _kind = "cpu"
    _clock = "host clock"
    _collectives = "gloo"
    _gate: Gate | None = None

    def __new__(cls: type[_Self], id: int, name: str, index: int = 0) -> _Self:
        self = super().__new__(cls, "cpu" if cls._kind == "cpu" else f"{cls._kind}:{index}")
        self.id, self.name, self.process_index = id, name, index
        return self

    def __repr__(self) -> str:
        return f"<device {self.id}: {self.name}>"

    def supports(self, feature: str) -> bool:
        """`feature` is a dtype's name, `matmul:` or `reduce:` and a dtype's name, or one of the other `FEATURES`."""
        return self._why_not(feature) is None

    def can_access(self, peer: "Device") -> bool:
        """Whether copies to `peer` go directly."""
        return False

    def _link_kind(self, peer_index: int) -> str:
        """Links of one kind should be equally fast. Empty if unknown."""
        return ""

    def memory(self) -> tuple[int, int]:
        """Free and total bytes."""
        host = psutil.virtual_memory()
        return host.available, host.total

    def release_cache(self) -> None:
        """Gives the driver the memory that torch keeps for later."""

    def empty(self, shape: int | tuple[int, ...], dtype: torch.dtype = torch.uint8) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self)

    def pinned(self, tensor: torch.Tensor) -> torch.Tensor:
        """A copy of a host tensor in page-locked memory."""
        return tensor.clone()

    def synchronize(self) -> None:
        """Waits for all of the device's streams."""

    def _finish_stream(self) -> None:
        """Waits for the current stream."""

    def concurrently(self, first: Work, second: Work) -> None:
        """Queues the two on different streams. Later work on the current stream waits for both."""
        first()
        second()

    def capture(self, work: Work) -> Work:
        """Records what `work` queues as a graph, without running it, and returns the graph's replay."""
        raise RuntimeError(f"{self.name} has no graphs")

    def int8_product(self, a: torch.Tensor, b: torch.Tensor) -> tuple[Callable[[], torch.Tensor], float]:
        """A callable that multiplies two int8 matrices, and the factor that its result carries."""
        return lambda: torch._int_mm(a, b), 1.0

    def _why_not(self, feature: str) -> str | None:
        if feature not in FEATURES:
            raise ValueError(f"{feature!r} is not a feature; choose from {', '.join(FEATURES)}")
        return f"{self.name} has no {FEATURES[feature]}" if feature in self._missing_features() else None

    def _missing_features(self) -> set[str]:
        return {"host_link", "graphs", "cann"}

    def _open(self) -> None:
        """Once, before any use."""

    def _select(self) -> None:
        """Makes it the thread's current device."""

    def _stamp(self) -> Stamp:
        return _HostStamp()

    def _probe(self) -> None:
        """One upload, operator and download. After an error torch_npu drops work silently, hence the comparison."""
        self._select()
        values = torch.arange(64, dtype=torch.float32)
        on_device = values.to(self)
        if not torch.equal((on_device + on_device).cpu(), values * 2):
            raise RuntimeError("adding two small vectors gave a wrong result")
