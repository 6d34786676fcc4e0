"""A CUDA card."""

import torch

from ascendbench.backends.accelerator import Accelerator
from ascendbench.backends.device import Work

_CYCLES_PER_SECOND = 3e9  # above any card's clock, so a hold is never shorter than asked


class CudaDevice(Accelerator):
    _kind = "cuda"
    _collectives = "nccl"
    _graph_class = "CUDAGraph"

    def _missing_features(self) -> set[str]:
        before_ampere = torch.cuda.get_device_capability(self.process_index) < (8, 0)
        return {"cann", "matmul:bfloat16", "matmul:int8"} if before_ampere else {"cann"}

    def _open(self) -> None:
        super()._open()
        # float32 is to mean float32.
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        self._gate = self._hold_with_kernel

    def _hold_with_kernel(self, enqueue: Work, expected_seconds: float) -> bool:
        """A kernel that spins for a set time holds the stream. It ends by itself, so nothing can deadlock."""
        self._api._sleep(int((2 * expected_seconds + 200e-6) * _CYCLES_PER_SECOND))
        opened = self._api.Event()
        opened.record()
        enqueue()
        return not opened.query()
