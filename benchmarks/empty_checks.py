"""What the harness adds to each check, beside what plain pytest needs for the same empty test."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.commands import ASCENDBENCH, output_of
from benchmarks.figures import Figure

CHECKS = 2000
ROUNDS = 5
TESTS = "import pytest\n\n@pytest.mark.parametrize('number', range({count}))\ndef test_it({fixtures}number): pass\n"


def seconds_for_each(command: Sequence[str], folder: Path, fixtures: str) -> float:
    """A run of one check is taken off, since it has all the cost of starting and ending."""
    seconds = []
    for count in (1, CHECKS + 1):
        file = folder / f"test_{count}_{len(fixtures)}.py"
        file.write_text(TESTS.format(count=count, fixtures=fixtures))
        began = time.perf_counter()
        output_of(*command, str(file))
        seconds.append(time.perf_counter() - began)
    return (seconds[1] - seconds[0]) / CHECKS


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder, plain = Path(name), [sys.executable, "-m", "pytest", "-q"]
        ours = [*ASCENDBENCH, "run", "--target=cpu", f"--out={folder / 'out'}", f"--lock-dir={folder / 'locks'}"]
        rounds = [
            (seconds_for_each(ours, folder, "device, "), seconds_for_each(plain, folder, "")) for _ in range(ROUNDS)
        ]
    harness, baseline = (1e3 * statistics.median(side) for side in zip(*rounds, strict=True))
    note = f"{harness:.2f} ms against {baseline:.2f} ms, reports included."
    yield Figure("an empty check over plain pytest", harness / baseline, most=3, note=note)
