"""What the emulator cannot show of `measure` and `assert_close`: how they judge a real card's kernels.

Usage: ascendbench run benchmarks/test_on_accelerator.py --target cuda
"""

from collections.abc import Callable

import pytest
import torch
from torch.nn import functional

from ascendbench.testing import Device, Measure, assert_close, random_tensor

# The decision rests on timings, so one right answer could be luck.
REPEATS = 20
BRIEFLY = 0.01
WIDTH = 1024

# Each takes two square matrices.
OPERATORS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "add": torch.add,
    "matmul": torch.mm,
    "sum": lambda a, b: a.sum(-1),
    "variance": lambda a, b: a.var(-1),
    "exp": lambda a, b: a.exp(),
    "tanh": lambda a, b: a.tanh(),
    "gelu": lambda a, b: functional.gelu(4 * a),
    "swiglu": lambda a, b: functional.silu(a) * b,
    "softmax": lambda a, b: (4 * a).softmax(-1),
    "log_softmax": lambda a, b: a.log_softmax(-1),
    "layer_norm": lambda a, b: functional.layer_norm(a, [WIDTH], b[0], b[1]),
    "convolution": lambda a, b: functional.conv2d(a.view(4, 64, 64, 64), b[:36].view(64, 64, 3, 3)),
    "attention": lambda a, b: functional.scaled_dot_product_attention(
        a.view(1, 16, WIDTH, 64), b.view(1, 16, WIDTH, 64), b.flip(0).view(1, 16, WIDTH, 64), is_causal=True
    ),
}


@pytest.mark.parametrize("kind", ["nothing", "view", "allocation"])
def test_idle_work_has_no_rate(device: Device, measure: Measure, kind: str) -> None:
    """A failure means that `measure` gives a rate to work that queues nothing."""
    data = torch.zeros(16, 16).to(device)
    work = {"nothing": lambda: None, "view": lambda: data.view(-1), "allocation": lambda: torch.empty_like(data)}[kind]
    for _ in range(REPEATS):
        for size in (data.nbytes, 1 << 30):
            with pytest.raises(ValueError, match="did nothing on the device's current stream"):
                measure(work, nbytes=size, budget=BRIEFLY, record=False)


@pytest.mark.parametrize("kind", ["add", "zero", "copy", "upload"])
def test_smallest_work_has_a_rate(device: Device, measure: Measure, kind: str) -> None:
    """A failure means that `measure` takes real work for none."""
    on_host = device.pinned(torch.ones(1))
    source, target = on_host.to(device), torch.zeros(1).to(device)
    work = {
        "add": lambda: target.add_(1),
        "zero": target.zero_,
        "copy": lambda: target.copy_(source),
        "upload": lambda: target.copy_(on_host, non_blocking=True),
    }[kind]
    for _ in range(REPEATS):
        measure(work, items=1, budget=BRIEFLY, record=False)
    measure(work, items=1)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("operator", OPERATORS)
def test_tolerance(device: Device, operator: str, dtype: str) -> None:
    """A failure means that `assert_close` refuses a right result, or accepts one with a wrong value."""
    a, b = (random_tensor(WIDTH, WIDTH, dtype=getattr(torch, dtype)) for _ in range(2))
    expected = OPERATORS[operator](a.double(), b.double())
    actual = OPERATORS[operator](a.to(device), b.to(device)).cpu().contiguous()

    assert_close(actual, expected, dtype=a.dtype)

    actual.view(-1)[expected.abs().argmax()] *= 1.25
    with pytest.raises(AssertionError, match=r"^1 of"):
        assert_close(actual, expected)
