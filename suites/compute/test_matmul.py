"""Matrix products. Each check climbs a ladder of sizes as far as the device's speed and memory allow."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pytest
import torch

from ascendbench.testing import Device, Measure, assert_product, by_level, fits, random_tensor, require


class Shape(NamedTuple):
    """The shape of a product: an m x k matrix times a k x n one."""

    m: int
    k: int
    n: int

    def __str__(self) -> str:
        return f"{self.m}x{self.k}x{self.n}"

    @property
    def nbytes(self) -> int:
        """An upper bound on the bytes that the three matrices take."""
        return 4 * (self.m * self.k + self.k * self.n + self.m * self.n)


SQUARES = [Shape(n, n, n) for n in (256, 512, 1024, 2048, 4096, 8192) if n <= by_level(quick=4096, standard=8192)]

# Hidden and feed-forward widths: two small models, then those of 1, 7 and 70 billion parameters.
MODELS = [(256, 704), (1024, 2816), (2048, 5632), (4096, 11008), (8192, 28672)][: by_level(quick=4, full=5)]


@pytest.fixture(params=["float16", "bfloat16", "float32", "int8"])
def dtype(request: pytest.FixtureRequest, device: Device) -> str:
    """Names each dtype of the operands in turn, and skips those that the device cannot multiply."""
    require(device, f"matmul:{request.param}")
    return str(request.param)


def affordable(device: Device, measure: Measure, shapes: Iterable[Shape]) -> Iterator[Shape]:
    """Yields the shapes in order, until one would take too long or not fit. The first is always yielded."""
    for step, shape in enumerate(measure.ladder(shapes, math.prod)):
        if step > 0 and not fits(device, shape.nbytes, host=2 * shape.nbytes):
            return
        yield shape


def time_product(device: Device, measure: Measure, dtype: str, shape: Shape, **options: Any) -> float:
    """Times and verifies one product, and gives its rate. `options` go to `measure`."""
    a = random_tensor(shape.m, shape.k, dtype=getattr(torch, dtype))
    b = random_tensor(shape.k, shape.n, dtype=a.dtype)
    left, right, scale = a.to(device), b.to(device), 1.0
    if dtype == "int8":
        multiply, scale = device.int8_product(left, right)
        options["unit"] = "TOPS"
    result = device.empty((shape.m, shape.n), a.dtype)

    def work() -> None:
        nonlocal result
        result = multiply() if dtype == "int8" else torch.mm(left, right, out=result)

    rate = measure(work, operations=2 * math.prod(shape), variant=str(shape), **options).value

    assert dtype == "int8" or result.dtype == a.dtype, f"the product of {dtype} matrices is {result.dtype}"
    assert_product(result, a, b, scale=scale)
    return rate


def test_square(device: Device, measure: Measure, dtype: str) -> None:
    """Square matrix products.

    A slow result points at the core clock, heat or a power cap, and a wrong one at the cube units.
    """
    for shape in affordable(device, measure, SQUARES):
        time_product(device, measure, dtype, shape, size=shape.n, headline=f"{dtype} matrix product")


@pytest.mark.parametrize("phase", ["prefill", "decode"])
def test_llm_shaped(device: Device, measure: Measure, dtype: str, phase: str) -> None:
    """Matrix products in the shapes of an LLM.

    Trouble in prefill points at the cube units, and in decode at device memory.
    """
    shapes = [Shape(hidden // 2 if phase == "prefill" else 32, hidden, wide) for hidden, wide in MODELS]
    for shape in affordable(device, measure, shapes):
        time_product(device, measure, dtype, shape, size=shape.k)


if by_level(quick=False, full=True):

    def test_shape_search(device: Device, measure: Measure, dtype: str) -> None:
        """Search for the fastest matrix shape.

        A wrong result at only some shapes points at CANN's operator package.

        Looks for the best rate near the largest square. Sides in 5s and 3s suit 20 and 24 cores.
        """
        trial = {"budget": 0.1, "record": False}
        rates = {}
        for shape in affordable(device, measure, SQUARES):
            rates[shape] = time_product(device, measure, dtype, shape, **trial)
        eighth = max(rates).n // 8
        for m, k, n in itertools.product((4, 5, 6), (4, 8), (5, 6, 8)):
            shape = Shape(m * eighth, k * eighth, n * eighth)
            rates[shape] = time_product(device, measure, dtype, shape, **trial)

        # Measured afresh: the best of many noisy trials is too high.
        best = max(rates, key=lambda shape: rates[shape])
        time_product(device, measure, dtype, best, headline=f"{dtype} at its best shape")
