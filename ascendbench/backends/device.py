"""The device that a check is given."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from ascendbench.backends import cpu
from ascendbench.backends.features import FEATURES

if TYPE_CHECKING:
    from ascendbench.backends.backend import Backend, Work


class Device(str):
    """One card. As a string it is torch's name for it, so `tensor.to(device)` and `device=device` work.

    That name counts the devices of this process, so it may be `npu:0` for any card. `id` is the number in options
    and reports.
    """

    id: int
    name: str
    """The SoC, such as Ascend910B3."""
    process_index: int
    """What torch and CANN call it in this process."""
    backend: Backend
    """For ascendbench's own use: the code of its target."""
    physical_id: int | None = None
    """The N of /dev/davinciN, where the driver tells it."""
    busy = False
    """Whether another process was using it when the run began, as `--allow-busy` permits."""
    cache_bytes = 0
    """The size of its L2 cache, or 0 if that is unknown."""

    def __new__(cls, id: int, name: str, index: int = 0, backend: Backend = cpu.BACKEND) -> Device:
        """Only ascendbench makes one. `index` is its number in this process."""
        self = super().__new__(cls, backend.device_type if backend.is_host else f"{backend.device_type}:{index}")
        self.id, self.name, self.process_index, self.backend = id, name, index, backend
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A backend holds streams and other objects of one process, so only its class is copied or pickled."""
        facts = {name: value for name, value in vars(self).items() if name != "backend"}
        return _restore, (self.id, self.name, self.process_index, type(self.backend)), facts

    def __repr__(self) -> str:
        return f"<device {self.id}: {self.name}>"

    def supports(self, feature: str) -> bool:
        """Says whether it has a feature: a dtype's name, `matmul:` or `reduce:` and a dtype's name, `graphs`, ...

        An unknown feature raises a ValueError that lists them all.
        """
        return why_lacking(self, feature) is None

    def can_access(self, peer: Device) -> bool:
        """Says whether copies to `peer` go directly."""
        return self.backend.can_access(self.process_index, peer.process_index)

    def memory(self) -> tuple[int, int]:
        """Gives the free and the total bytes."""
        return self.backend.memory(self.process_index)

    def release_cache(self) -> None:
        """Gives the driver the memory that torch keeps for later."""
        self.backend.release_cache(self.process_index)

    def empty(self, shape: int | tuple[int, ...], dtype: torch.dtype = torch.uint8) -> torch.Tensor:
        """Makes a tensor on the device, without setting its values."""
        return torch.empty(shape, dtype=dtype, device=self)

    def pinned(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copies a host tensor to page-locked memory."""
        return self.backend.pinned(tensor)

    def synchronize(self) -> None:
        """Waits for all of the device's streams."""
        self.backend.synchronize(self.process_index)

    def concurrently(self, first: Work, second: Work) -> None:
        """Queues the two on different streams. Later work on the current stream waits for both."""
        self.backend.concurrently(self.process_index, first, second)

    def capture(self, work: Work) -> Work:
        """Records what `work` queues as a graph, without running it, and gives the graph's replay."""
        return self.backend.capture(self.process_index, work)

    def int8_product(self, a: torch.Tensor, b: torch.Tensor) -> tuple[Callable[[], torch.Tensor], float]:
        """Gives a callable that multiplies two int8 matrices, and the factor that its result carries."""
        return self.backend.int8_product(self.name, a, b)


def _restore(id: int, name: str, index: int, kind: type[Backend]) -> Device:
    shared = getattr(sys.modules[kind.__module__], "BACKEND", None)
    return Device(id, name, index, shared if type(shared) is kind else kind())


def why_lacking(device: Device, feature: str) -> str | None:
    """Gives the reason why the device lacks a feature, or None if it has it."""
    if feature not in FEATURES:
        raise ValueError(f"{feature!r} is not a feature; choose from {', '.join(FEATURES)}")
    return device.backend.why_lacking(device.name, device.process_index, feature)
