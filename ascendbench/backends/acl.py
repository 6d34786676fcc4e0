"""An Ascend NPU under a CANN that is too old for torch_npu. Only checks that call CANN themselves can use it."""

from ascendbench.backends.device import PRODUCT_DTYPES, REDUCED_DTYPES, Device
from ascendbench.cann.socs import family_of
from ascendbench.runtime import Runtime


def features_lacking(soc: str) -> set[str]:
    family = family_of(soc)
    products = {f"matmul:{name}" for name in PRODUCT_DTYPES if name not in family.products}
    others = {name for name, has in {"ipc": family.peer_access, "graphs": family.graphs}.items() if not has}
    reductions = {f"reduce:{name}" for name in REDUCED_DTYPES if name not in family.reduces}
    return {*family.lacks, *family.lacks_collectives, *products, *reductions, *others}


class AclDevice(Device):
    _kind = "npu"

    def memory(self) -> tuple[int, int]:
        return self._context.memory()

    def synchronize(self) -> None:
        self._context.synchronize()

    def _why_not(self, feature: str) -> str | None:
        return "torch_npu needs CANN 8.2 or later" if feature in ("tensors", "graphs") else super()._why_not(feature)

    def _missing_features(self) -> set[str]:
        return features_lacking(self.name)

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
