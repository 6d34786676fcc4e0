"""`--help`, and what the installed plugin costs a project that has nothing to do with it."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import ASCENDBENCH
from benchmarks.figures import Figure
from benchmarks.pairs import PAIRS


def seconds(*words: str, folder: str | None = None) -> float:
    began = time.perf_counter()
    subprocess.run(words, cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - began


def measure() -> Iterator[Figure]:
    ours, bare = (
        statistics.median(seconds(*words) for _ in range(PAIRS))
        for words in ([*ASCENDBENCH, "--help"], [sys.executable, "-c", ""])
    )
    yield Figure("--help, seconds", ours, most=0.3, note=f"Python alone takes {bare:.3f}.")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text("def test_it(): pass")
        idle = [sys.executable, "-m", "pytest", "-q"]
        absent = [*idle, "-p", "no:ascendbench.harness.plugin"]
        added = [seconds(*idle, folder=folder) - seconds(*absent, folder=folder) for _ in range(PAIRS)]
    yield Figure("the idle plugin, milliseconds", 1e3 * statistics.median(added), most=50)
