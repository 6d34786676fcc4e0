"""The default run on the emulator, beside what it costs to start torch_npu once."""

import time
from collections.abc import Iterator

from benchmarks.commands import emulated_python, timed_run
from benchmarks.figures import Figure


def measure() -> Iterator[Figure]:
    start = ("-c", "import torch, torch_npu; torch.ones(1).npu().cpu()")
    emulated_python(*start)  # compiles the emulator, and fills the file cache
    began = time.perf_counter()
    emulated_python(*start)
    baseline = time.perf_counter() - began
    report, seconds = timed_run("--target=emulator")
    note = f"{len(report.checks)} checks in {seconds / baseline:.1f}x the {baseline:.1f} s of starting torch_npu."
    yield Figure("quick run on the emulator, seconds", seconds, most=120, note=note)
