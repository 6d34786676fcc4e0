"""The model that is shared, and a follower that does as it is told."""

import importlib
import time
import zlib
from collections.abc import Generator
from typing import Any

import torch

from ascendbench.dtypes import to_array
from ascendbench.sharing import init_share_memory, share_memory


class Model(torch.nn.Module):
    """It has tied weights, and buffers of two kinds."""

    probe: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second, self.tied = (torch.nn.Linear(width, width) for _ in range(3))
        self.tied.weight = self.first.weight
        self.register_buffer("counts", torch.arange(70_000, 70_016))
        self.register_buffer("probe", torch.randn(4, width), persistent=False)

    def forward(self) -> torch.Tensor:
        result: torch.Tensor = self.tied(self.second(self.first(self.probe).relu()))
        return result


def checksums(model: torch.nn.Module) -> dict[str, int]:
    return {name: zlib.crc32(to_array(tensor).tobytes()) for name, tensor in model.state_dict().items()}


def allocated(device: str) -> int:
    return 0 if device == "cpu" else int(torch.get_device_module(torch.device(device).type).memory_allocated(device))


def follow(device: str, world: int, instance: int, port: int, token: str, width: int) -> Generator[Any, str, None]:
    if device.startswith("npu"):
        importlib.import_module("torch_npu")
    torch.ones(1).to(device).cpu()  # opening the device is no part of attaching
    with torch.device("meta"):
        model = Model(width).requires_grad_(False)
    with init_share_memory(world, instance, base_port=port, token=token, device_id=0):
        order = yield "ready"
        before, began = allocated(device), time.perf_counter()
        share_memory(model, device, on_host=device == "cpu")
        order = yield {"seconds": time.perf_counter() - began, "allocated": allocated(device) - before}
        while order != "exit":
            if order == "write":
                model.second.bias.copy_(torch.full((width,), float(instance)))
            order = yield model().float().cpu().tolist() if order == "run" else checksums(model)
