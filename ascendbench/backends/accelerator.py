"""What torch.npu and torch.cuda have in common."""

import functools
from typing import Any

import torch

from ascendbench.backends.device import Device, Stamp, Work


class Accelerator(Device):
    _clock = "device events"
    _graph_class: str

    @functools.cached_property
    def _api(self) -> Any:
        return getattr(torch, self._kind)

    @functools.cached_property
    def _side_stream(self) -> Any:
        return self._api.Stream(self.process_index)

    def can_access(self, peer: Device) -> bool:
        return bool(self._api.can_device_access_peer(self.process_index, peer.process_index))

    def memory(self) -> tuple[int, int]:
        free, total = self._api.mem_get_info(self.process_index)
        cached = self._api.memory_reserved(self.process_index) - self._api.memory_allocated(self.process_index)
        return free + cached, total

    def release_cache(self) -> None:
        with self._api.device(self.process_index):
            self._api.empty_cache()

    def pinned(self, tensor: torch.Tensor) -> torch.Tensor:
        return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)

    def synchronize(self) -> None:
        self._api.synchronize(self.process_index)

    def _finish_stream(self) -> None:
        self._api.current_stream(self.process_index).synchronize()

    def concurrently(self, first: Work, second: Work) -> None:
        current = self._api.current_stream(self.process_index)
        self._side_stream.wait_stream(current)
        with self._api.stream(self._side_stream):
            second()
        first()
        current.wait_stream(self._side_stream)

    def capture(self, work: Work) -> Work:
        graph = getattr(self._api, self._graph_class)()
        with self._api.graph(graph, stream=self._side_stream):
            work()
        replay: Work = graph.replay
        return replay

    def _open(self) -> None:
        self._select()
        properties = self._api.get_device_properties(self.process_index)
        self.cache_bytes = getattr(properties, "L2_cache_size", 0)

    def _select(self) -> None:
        self._api.set_device(self.process_index)

    def _stamp(self) -> Stamp:
        event = self._api.Event(enable_timing=True)
        event.record(self._api.current_stream(self.process_index))
        stamp: Stamp = event
        return stamp
