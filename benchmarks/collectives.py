"""Laying out a large world, and the mesh suite's bandwidth over that of a bare loop."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

from ascendbench.mesh import Layout
from benchmarks.commands import timed_run
from benchmarks.figures import Figure

_BYTES, _ROUNDS = 4 << 20, 61
_CALLS = 50  # about as many as the suite times; starting and ending the loop costs it a third of a call


def test_beside_a_bare_loop(rank: Any) -> None:
    import torch
    import torch.distributed as dist

    tensor = torch.zeros(_BYTES // 4, device=rank.device)

    def bare() -> float:
        dist.barrier()
        began = time.perf_counter()
        for _ in range(_CALLS):
            dist.all_reduce(tensor)
        rank.device.synchronize()
        return float(_BYTES * _CALLS / 1e9 / max(rank.gather(time.perf_counter() - began)))

    def ours() -> float:
        return float(rank.measure(lambda: dist.all_reduce(tensor), nbytes=_BYTES, record=False).value)

    rounds = [(bare(), ours(), bare()) for _ in range(_ROUNDS)]
    rank.notes.fact("ratio", statistics.median(2 * middle / (first + last) for first, middle, last in rounds))
    rank.notes.fact("itself", statistics.median(first / last for first, _, last in rounds))


def measure() -> Iterator[Figure]:
    began = time.perf_counter()
    layout = Layout(16384, fsdp=64, tp=8, ring=2, ulysses=4, ep=16, efsdp=4)
    count = sum(len(layout.groups(name)) for name in layout.names)
    yield Figure("16,384 ranks laid out, seconds", time.perf_counter() - began, most=1, note=f"{count:,} groups.")
    for target in ("emulator", "cpu"):
        facts = timed_run(__file__, f"--target={target}", "--deadline=600")[0].checks[0].facts
        note = f"The loop against itself {float(facts['itself']):.2f}."
        yield Figure(f"all-reduce bandwidth over a bare loop's, on {target}", float(facts["ratio"]), 0.95, 1.05, note)
