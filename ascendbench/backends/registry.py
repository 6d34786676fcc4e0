"""Finding a backend, and opening a device through it."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ascendbench.backends import backend_names, cpu

if TYPE_CHECKING:
    import torch

    from ascendbench.backends.backend import Backend
    from ascendbench.backends.device import Device
    from ascendbench.runtime.inventory import Card


def backend_named(name: str) -> Backend:
    """Gives the backend in the file of that name."""
    backend: Backend = importlib.import_module(f"ascendbench.backends.{name}").BACKEND
    return backend


def all_backends() -> list[Backend]:
    """Gives every backend: Ascend's first, and the host's last."""
    backends = map(backend_named, backend_names())
    return sorted(backends, key=lambda backend: (backend.is_host, not backend.uses_cann))


@functools.cache
def _backend_of_type(device_type: str) -> Backend:
    return next((backend for backend in all_backends() if backend.device_type == device_type), cpu.BACKEND)


def backend_of(device: torch.device | str) -> Backend:
    """Gives the backend of a torch device or its name. A type without one, such as `meta`, gets the host's."""
    return _backend_of_type(device.partition(":")[0] if isinstance(device, str) else device.type)


def first_available_backend() -> Backend:
    """Gives the first backend whose devices this process could open now. The host's is the last resort."""
    return next(backend for backend in all_backends() if backend.is_available())


def import_modules(backend: Backend) -> None:
    """Imports what torch needs before it knows the backend's devices."""
    for module in backend.modules:
        importlib.import_module(module)


def open_device(device: torch.device | str, *, for_checks: bool = False, keep_settings: bool = False) -> None:
    """Opens a device in this process, and makes it the current one. It may be a `Device`, or a name such as `npu:0`.

    Checks, ranks, followers and stages all start with this. `for_checks` also sets what true figures need.
    In a user's own process pass `keep_settings`: the current device and torch's settings then stay as they are.
    """
    from ascendbench.backends.device import Device

    backend = device.backend if isinstance(device, Device) else backend_of(device)
    index = int(str(device).partition(":")[2] or 0)
    import_modules(backend)
    if keep_settings:
        backend.start(index)
        return
    backend.open(index)
    if for_checks:
        backend.prepare_for_checks(index)
    if isinstance(device, Device):
        device.cache_bytes = backend.cache_bytes(index)


def make_devices(backend: Backend, cards: Sequence[Card]) -> dict[int, Device]:
    """Makes a `Device` for each card that this process sees, under the card's id. None of them is open yet."""
    from ascendbench.backends.device import Device

    devices = {card.id: Device(card.id, card.name, index, backend) for index, card in enumerate(cards)}
    for card in cards:
        devices[card.id].busy = bool(card.processes)
        devices[card.id].physical_id = card.physical_id
    return devices
