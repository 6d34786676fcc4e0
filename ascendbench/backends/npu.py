"""An Ascend NPU, through torch_npu."""

import contextlib
import ctypes
import os
from collections.abc import Callable

import torch
import torch_npu

from ascendbench.backends.accelerator import Accelerator
from ascendbench.backends.acl import features_lacking
from ascendbench.backends.npu_gate import NpuGate
from ascendbench.cann import Cann, CannError
from ascendbench.cann.install import is_before
from ascendbench.cann.socs import family_of
from ascendbench.errors import StackError
from ascendbench.runtime.inventory import stack_versions
from ascendbench.runtime.latch import Latch

_LINK_KINDS = ("HCCS", "PIX", "PIB", "PHB", "SYS", "SIO", "HCCS_SW")  # by their bits
_FLOAT16_SCALE = 2.0**-12  # exact, and keeps sums of int8 products well inside float16's range


class NpuDevice(Accelerator):
    _kind = "npu"
    _collectives = "hccl"
    _graph_class = "NPUGraph"

    def int8_product(self, a: torch.Tensor, b: torch.Tensor) -> tuple[Callable[[], torch.Tensor], float]:
        """torch._int_mm has no NPU kernel, and would run on the host."""
        result = getattr(torch, family_of(self.name).int8_result)
        factor = 1.0 if result == torch.int32 else _FLOAT16_SCALE
        scale = torch.tensor([factor]).to(self)
        return lambda: torch_npu.npu_quant_matmul(a, b, scale, output_dtype=result), factor

    def _link_kind(self, peer_index: int) -> str:
        bits = ctypes.c_uint64()
        with contextlib.suppress(CannError, StackError):
            Cann().aclrtGetDevicesTopo(self.process_index, peer_index, ctypes.byref(bits))
        return "+".join(name for place, name in enumerate(_LINK_KINDS) if bits.value >> place & 1)

    def _why_not(self, feature: str) -> str | None:
        if feature == "graphs" and os.environ.get("TASK_QUEUE_ENABLE") == "2":
            return "torch_npu cannot capture graphs with TASK_QUEUE_ENABLE=2"
        if feature == "shared_tensors":
            return self._why_no_sharing() or self._why_not("ipc")
        return super()._why_not(feature)

    def _why_no_sharing(self) -> str | None:
        versions = stack_versions(Cann())
        if is_before(versions["cann"], 8, 3) or is_before(versions["driver"], 25, 3):
            return "sharing tensors between processes needs CANN 8.3 and driver 25.3, or later"
        if not hasattr(torch.UntypedStorage, "_share_npu_") or self.name.startswith("Ascend950DT"):
            return f"this torch_npu cannot share tensors between processes on {self.name}"
        return None

    def _missing_features(self) -> set[str]:
        return features_lacking(self.name) | (set() if hasattr(self._api, self._graph_class) else {"graphs"})

    def _open(self) -> None:
        super()._open()
        # float32 is to mean float32; convolutions default to the shorter HF32.
        self._api.matmul.allow_hf32 = False
        self._api.conv.allow_hf32 = False
        # Before the A2, torch_npu compiles each operator for each new shape, which takes many seconds.
        self._api.set_compile_mode(jit_compile=False)
        cann = Cann()
        if cann.modelled_clock:
            self._clock = "device events on the emulator's modelled clock"
        self.synchronize()  # torch_npu makes the context on first use, and the latch needs it
        self._gate = NpuGate(Latch(cann), self._api, self.process_index)  # resetting the device at exit frees the latch
