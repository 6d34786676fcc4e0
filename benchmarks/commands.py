"""Running the product from a benchmark."""

import contextlib
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil

from ascendbench.results import Report, load_report

ASCENDBENCH = (sys.executable, "-m", "ascendbench")
# A child's peak memory starts at its parent's. So a small process starts the command, and not this one.
_STARTER = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print()
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, status, end="")
"""


class Usage(NamedTuple):
    """What a command took, and what it gave."""

    seconds: float
    cpu_seconds: float
    mebibytes: float
    """The most that was resident."""
    has_failed: bool
    output: bytes


def usage_of(*words: object, environment: Mapping[str, str] | None = None, stderr: int | None = None) -> Usage:
    began, command = time.perf_counter(), [sys.executable, "-c", _STARTER, *map(str, words)]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=stderr, check=True)
    output, _, figures = done.stdout.rpartition(b"\n")
    cpu_seconds, kibibytes, status = map(float, figures.split())
    return Usage(time.perf_counter() - began, cpu_seconds, kibibytes / 1024, bool(status), output)


def output_of(*words: str) -> str:
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def emulated_python(*words: str) -> str:
    return output_of(*ASCENDBENCH, "emulate", "--", sys.executable, *words)


def timed_run(*words: str) -> tuple[Report, float]:
    """The report of a run that must pass, and the seconds that the command took."""
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        output_of(*ASCENDBENCH, "run", f"--out={out}", *words)
        return load_report(Path(out) / "report.json"), time.perf_counter() - began


@contextlib.contextmanager
def peak_memory() -> Iterator[list[int]]:
    """The list's one item ends up as the most resident bytes that any one descendant had."""
    peak, stop = [0], threading.Event()

    def watch() -> None:
        while not stop.wait(0.2):
            for child in psutil.Process().children(recursive=True):
                with contextlib.suppress(OSError, IndexError):
                    kibibytes = Path(f"/proc/{child.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
                    peak[0] = max(peak[0], int(kibibytes) << 10)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        try:
            yield peak
        finally:
            stop.set()
