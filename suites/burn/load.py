"""The work of a burn. Every result is compared with an exact answer that the host has worked out."""

import time

import pytest
import torch

from ascendbench.errors import StackError
from ascendbench.testing import Device, random_bytes, random_tensor, run_seed

ROUND_SECONDS = 1.0  # at most this long passes between two sets of copies
SHARE_FOR_COPIES = 0.1  # the cube units rest during copies, so these get only this share of the time
PRODUCTS_IN_FLIGHT = 8
_INTEGERS = {1: torch.uint8, 2: torch.int16}


class Load:
    """Products of two square float16 matrices, copies within the device, and copies with the host."""

    def __init__(self, device: Device, side: int) -> None:
        self.side = side
        self.operations = 2 * side**3
        self._device = device

        # The values are integers from -3 to 3, so that a product's sums are exact in any order.
        a, b = ((random_tensor(side, side, dtype=torch.uint8) % 7).float() - 3 for _ in range(2))
        self._left, self._right = a.half().to(device), b.half().to(device)
        self._products = [device.empty((side, side), torch.float16) for _ in range(PRODUCTS_IN_FLIGHT)]

        self._data = device.pinned(random_bytes(8 * side * side))
        self._buffer = device.empty(len(self._data))
        self._copied_back = device.pinned(self._data)

        # Adding 0 turns -0.0 into 0.0, as a sum that starts from 0 on the device does.
        self._answers = {"product": (a @ b + 0).half(), "copy": self._data, "host copy": self._data}
        self._answers_on_device = {name: self._answers[name].to(device, copy=True) for name in ("product", "copy")}
        self._prove_that_one_bit_is_seen()

    def _prove_that_one_bit_is_seen(self) -> None:
        """A comparison that misses a planted bit would pass a card that corrupts data too."""
        for name, answer in self._answers_on_device.items():
            planted = self._answers[name].clone()
            planted.view(torch.uint8).view(-1)[0] ^= 1
            if torch.equal(answer, planted.to(self._device)):
                cause = f"The device takes two results of a {name} that differ in one bit for equal."
                raise StackError(cause, "Report it with the versions of CANN and torch_npu.")

    def multiply_once(self) -> None:
        """Queues one product, and does not verify it."""
        torch.mm(self._left, self._right, out=self._products[0])

    def iterate(self, iteration: int) -> list[float]:
        """Does and verifies the copies, and then products. Gives the seconds that each product took on the device.

        Each result's memory is overwritten first, so that work which the device drops cannot pass.
        """
        began = time.monotonic()
        self._copy(iteration)
        copying = time.monotonic() - began

        limit = began + min(ROUND_SECONDS, copying / SHARE_FOR_COPIES)
        seconds = self._multiply(iteration)
        while time.monotonic() < limit:
            seconds += self._multiply(iteration)
        return seconds

    def _copy(self, iteration: int) -> None:
        self._buffer.zero_().copy_(self._answers_on_device["copy"])
        self._verify("copy", self._buffer, iteration)

        self._buffer.zero_().copy_(self._data, non_blocking=True)
        self._copied_back.copy_(self._buffer)
        self._verify("host copy", self._copied_back, iteration)
        self._copied_back[::1024] += 1

    def _multiply(self, iteration: int) -> list[float]:
        backend, index = self._device.backend, self._device.process_index
        events = []
        for product in self._products:
            product.fill_(0.5)
            start = backend.record_event(index)
            torch.mm(self._left, self._right, out=product)
            events.append((start, backend.record_event(index)))

        for product in self._products:
            self._verify("product", product, iteration)
        events[-1][1].synchronize()
        return [start.elapsed_time(end) / 1e3 for start, end in events]

    def _verify(self, what: str, result: torch.Tensor, iteration: int) -> None:
        """Compares where the result lies. Only a wrong one comes to the host, to be described."""
        answers = self._answers if result.is_cpu else self._answers_on_device
        if torch.equal(result, answers[what]):
            return
        got, expected = result.cpu().flatten(), self._answers[what].flatten()
        wrong = (got != expected).nonzero().flatten()
        when = f"With seed {run_seed()}, in iteration {iteration}, "
        assert len(wrong), f"{when}the {what} is right, and the device's copy of its answer is not."

        first = int(wrong[0])
        value, wanted = (int(each.view(_INTEGERS[got.itemsize])[first]) & 0xFFFF for each in (got, expected))
        pytest.fail(
            f"{when}{len(wrong)} of the {what}'s {len(got)} elements are wrong. The first, at {first}, "
            f"is {value:#x} and should be {wanted:#x} (bits {value ^ wanted:#x})."
        )
