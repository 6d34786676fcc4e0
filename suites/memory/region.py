"""A share of the free memory, in chunks of 32-bit words."""

from collections.abc import Callable

import torch

from ascendbench.errors import StackError
from ascendbench.testing import Device

WORDS = 1 << 21
_SLAB_BYTES = (1 << 30) - 512  # torch_npu adds 512 bytes, and then rounds up to 2 MiB
_LEAST_FREE = 0.1
_MOST_ERRORS = 8

Pattern = Callable[[torch.Tensor, int], torch.Tensor]
"""A chunk's words, from some base words and the chunk's number. It runs on the device, and for an error on the host."""


class Region:
    def __init__(self, device: Device, share: float) -> None:
        device.release_cache()
        self.free, total = device.memory()
        if self.free < _LEAST_FREE * total:
            cause = f"Only {self.free >> 20} of {total >> 20} MiB are free, which is too little to test."
            raise StackError(cause, "Stop what holds the memory; `npu-smi info` lists it.")
        self.nbytes = 4 * (int(share * self.free) // 4 + 1)
        sizes = [min(_SLAB_BYTES, self.nbytes - start) for start in range(0, self.nbytes, _SLAB_BYTES)]
        self._chunks = [chunk for size in sizes for chunk in device.empty(size // 4, torch.int32).split(WORDS)]
        self._device, self.numbers = device, range(len(self._chunks))
        self._errors: dict[int, str] = {}
        self._count = 0

    def use(self, base: torch.Tensor) -> None:
        self._base, self._base_on_device = base, base.to(self._device)

    def write(self, number: int, pattern: Pattern) -> None:
        chunk = self._chunks[number]
        chunk.copy_(pattern(self._base_on_device[: len(chunk)], number))

    def compare(self, number: int, pattern: Pattern) -> None:
        """Only a chunk that differs comes to the host."""
        chunk = self._chunks[number]
        if torch.equal(chunk, pattern(self._base_on_device[: len(chunk)], number)):
            return
        got, expected = chunk.cpu(), pattern(self._base[: len(chunk)], number)
        wrong, start = (got != expected).nonzero().flatten(), sum(each.nbytes for each in self._chunks[:number])
        assert len(wrong), "a comparison on the device failed, though the words are right: its own operands went wrong"
        self._count += len(wrong)
        for place in wrong[: _MOST_ERRORS - len(self._errors)].tolist():
            value, wanted = (int(words[place]) & 0xFFFFFFFF for words in (got, expected))
            self._errors[start + 4 * place] = (
                f"is {value:#010x} and should be {wanted:#010x} (bits {value ^ wanted:#010x})"
            )

    def fill_and_compare(self, pattern: Pattern) -> None:
        """All is written before any is read, so that it has left the cache, and an alias has done its harm."""
        for action in (self.write, self.compare):
            for number in self.numbers:
                action(number, pattern)

    def assert_no_errors(self) -> None:
        listed = "".join(f"\nThe word at offset {offset:#x} {what}." for offset, what in self._errors.items())
        if self._count:
            raise AssertionError(f"{self._count} reads of {self.nbytes >> 20} MiB were wrong.{listed}")
