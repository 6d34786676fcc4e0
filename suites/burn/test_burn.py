"""Every result is compared with an exact answer that the host has worked out."""

import functools
import itertools
import time

import pytest
import torch

from ascendbench.testing import (
    Device,
    Measure,
    Notes,
    extra_time,
    fits,
    random_bytes,
    random_tensor,
    run_duration,
    run_seed,
)

STRETCH_SECONDS = 1.0
SHARE_FOR_COPIES = 0.1  # the cube units rest meanwhile
PRODUCTS_IN_FLIGHT = 8
_INTEGERS = {1: torch.uint8, 2: torch.int16}


class Load:
    """Small integers, so that a product's sums are exact in any order."""

    def __init__(self, device: Device, side: int) -> None:
        a, b = ((random_tensor(side, side, dtype=torch.uint8) % 7).float() - 3 for _ in range(2))
        self.operands = [each.half().to(device) for each in (a, b)]
        self.data = device.pinned(random_bytes(8 * side * side))
        self.answers = {"product": (a @ b + 0).half(), "copy": self.data, "host copy": self.data}
        self.on_device = {name: answer.to(device, copy=True) for name, answer in self.answers.items()}
        self.products = [device.empty((side, side), torch.float16) for _ in range(PRODUCTS_IN_FLIGHT)]
        self.side, self.buffer = side, device.empty(len(self.data))
        self.back, self.operations = device.pinned(self.data), 2 * side**3

    def multiply(self, result: torch.Tensor) -> torch.Tensor:
        return torch.mm(self.operands[0], self.operands[1], out=result)

    def verify(self, what: str, result: torch.Tensor, iteration: int) -> None:
        if torch.equal(result, self.answers[what] if result.is_cpu else self.on_device[what]):
            return
        got, expected = result.cpu().flatten(), self.answers[what].flatten()
        wrong = (got != expected).nonzero().flatten()
        where = f"With seed {run_seed()}, in iteration {iteration}, "
        assert len(wrong), f"{where}the {what} is right, and the device's copy of its answer is not."
        value, wanted = (int(each.view(_INTEGERS[got.itemsize])[wrong[0]]) & 0xFFFF for each in (got, expected))
        pytest.fail(
            f"{where}{len(wrong)} of the {what}'s {len(got)} elements are wrong. The first, at {int(wrong[0])}, "
            f"is {value:#x} and should be {wanted:#x} (bits {value ^ wanted:#x})."
        )

    def iterate(self, iteration: int) -> int:
        """Gives its number of products. Each result's memory is spoilt first, so that dropped work cannot pass."""
        began, products = time.monotonic(), 0
        self.verify("copy", self.buffer.zero_().copy_(self.on_device["copy"]), iteration)
        self.buffer.zero_().copy_(self.data, non_blocking=True)
        self.verify("host copy", self.back.copy_(self.buffer), iteration)
        self.back[:: 1 << 10] += 1
        limit = began + min(STRETCH_SECONDS, (time.monotonic() - began) / SHARE_FOR_COPIES)
        while not products or time.monotonic() < limit:
            for result in [self.multiply(each.fill_(0.5)) for each in self.products]:
                self.verify("product", result, iteration)
            products += len(self.products)
        return products


def largest_load(device: Device, measure: Measure) -> Load:
    for side in measure.ladder((256, 512, 1024, 2048, 4096), lambda side: side**3):
        if side == 256 or fits(device, 64 * side**2, host=64 * side**2):
            load = Load(device, side)
            measure(functools.partial(load.multiply, load.products[0]), record=False, budget=0.05)
    return load


@pytest.mark.together
def test_burn(device: Device, measure: Measure, notes: Notes) -> None:
    """A card that is wrong only now and then, or only when hot, corrupts training without a sign."""
    load, iterations = largest_load(device, measure), itertools.count(1)
    began, operations = time.monotonic(), 0
    while (start := time.monotonic()) < began + run_duration(600):
        done = 0
        with extra_time(2 * STRETCH_SECONDS):  # so that a hang is still caught within the deadline
            while not done or time.monotonic() < start + STRETCH_SECONDS:
                done += load.iterate(next(iterations)) * load.operations
        operations += done
        notes.chart("speed, TFLOPS", time.monotonic() - began, done / (time.monotonic() - start) / 1e12)

    speed, method = operations / (time.monotonic() - began) / 1e12, "host clock; products, with the copies and checks"
    measure.record(f"sustained[{load.side}]", speed, "TFLOPS", better="higher", method=method)
