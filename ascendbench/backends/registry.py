"""The backends, by name."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ascendbench.runtime.inventory import Card

if TYPE_CHECKING:
    from ascendbench.backends.device import Device

_DEVICE_CLASSES = {
    "cpu": ("device", "Device"),
    "cuda": ("cuda", "CudaDevice"),
    "npu": ("npu", "NpuDevice"),
    "acl": ("acl", "AclDevice"),
}


def make_devices(backend: str, cards: Sequence[Card]) -> dict[int, "Device"]:
    """Of the cards that this process sees, by their ids."""
    module, name = _DEVICE_CLASSES[backend]
    device_class = getattr(importlib.import_module(f"ascendbench.backends.{module}"), name)
    devices = {card.id: device_class(card.id, card.name, index) for index, card in enumerate(cards)}
    for card in cards:
        devices[card.id].busy = bool(card.processes)
    return devices
