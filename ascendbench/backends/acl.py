"""An Ascend NPU under a CANN that is too old for torch_npu. Only checks that call CANN themselves can use it."""

from ascendbench.backends.device import FEATURES, Device
from ascendbench.cann.socs import family_of
from ascendbench.runtime import Runtime


class AclDevice(Device):
    _kind = "npu"

    def memory(self) -> tuple[int, int]:
        return self._context.memory()

    def synchronize(self) -> None:
        self._context.synchronize()

    def _why_not(self, feature: str) -> str | None:
        if feature == "ipc":
            return None if family_of(self.name).peer_access else f"{self.name} has no {FEATURES[feature]}"
        return None if feature == "cann" else "torch_npu needs CANN 8.2 or later"

    def _open(self) -> None:
        self._context = Runtime().device(self.process_index)

    def _select(self) -> None:
        self._context.make_current()

    def _probe(self) -> None:
        data = bytes(range(256))
        with self._context.allocate(len(data)) as buffer:
            buffer.write(data)
            if buffer.read() != data:
                raise RuntimeError("a small buffer came back changed")
